"""Inspect an environment in its host: probe it, and discover a transition model if a reliable one exists."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qscope.core.mdp import Array
from qscope.game.worlds.validation import BadInput, validate_fields
from qscope.game.worlds.world_types import WorldError

from .discovery import search
from .discovery.env_model import EnvModel, estimate_model, find_success_states, read_published_model, validate_model
from .discovery.explorer import DiscoveryTimeoutError, EnumerationError, StateNode, TransitionExplorer, get_state_limit
from .discovery.model_cache import load_or_discover
from .discovery.probe import DEFAULT_STEP_LIMIT, ProbeResult, find_noop_actions, probe_env, run_random_rollout
from .discovery.search import DiscoveryResult
from .runtime.old_gym.adapter import find_adapter
from .runtime.runner import EnvPool, EnvRunner
from .runtime.source import EnvSource
from .runtime.state_indexer import MAX_STATES, REVISION, StateIndexer
from .world import EnvInfo

VALIDATION_STEPS = 6000  # for each of the two passes that compare `P` with `step`
MAX_DISCOVERY_STEP_SECONDS = 0.005  # the few thousand steps of the smallest model would take too long
MAX_ROWS_PER_STATE = 4  # up to this ratio, every observation of the space gets a table row


class InspectionResult(NamedTuple):
    """The result of model discovery. `model` is None if there is no transition model."""

    indexer: StateIndexer
    discovery: DiscoveryResult
    nodes: list[StateNode] = []
    model: EnvModel | None = None


class InspectedEnvironment(NamedTuple):
    """The data from which a world is built. `model` is None if there is no transition model."""

    env_info: EnvInfo
    indexer: StateIndexer
    nodes: list[StateNode] = []
    model: EnvModel | None = None


def _open_and_probe(source: EnvSource, sort_keys: bool) -> tuple[EnvPool, ProbeResult]:
    """Probe the environment of `source`, and again if it fails in a way that the old Gym allowed."""
    pool = EnvPool(source, sort_keys)
    pool.success_states = find_success_states(pool)
    try:
        return pool, probe_env(pool)
    except WorldError as error:
        kind = error.finding and error.finding.kind
        if kind == "old-api" and not source.needs_adapter:
            source.needs_adapter = True
        elif kind == "outside-space" and find_adapter(pool.first_env) and not source.has_unreliable_boxes:
            source.has_unreliable_boxes = True
        else:
            raise
    source.idle_envs.clear()
    return _open_and_probe(source, sort_keys)


def inspect_environment(
    source: EnvSource, requested_limit: int, saved_layout_fields: Mapping[str, Any] | None
) -> InspectedEnvironment:
    """Probe the environment of `source`, and discover its transition model if it has one.

    `requested_limit` is the user's step limit, or 0. `saved_layout_fields` holds the StateIndexer fields of a save or a
    recording.
    """
    sort_keys = saved_layout_fields is not None and not saved_layout_fields.get("revision")
    pool, probe = _open_and_probe(source, sort_keys)
    if not pool.source.is_construction_seeded:
        pool.free_envs.clear()
    env_info = EnvInfo(pool, list(probe.findings), probe.has_native_limit, probe.initial_state, probe.observations)
    env_info.porting_report = probe.porting_report
    saved_indexer = _restore_indexer(pool, saved_layout_fields, probe)
    if pool.time_limit and requested_limit > probe.step_limit:
        pool.extend_time_limit(requested_limit, probe.step_limit)
        probe = replace(probe, step_limit=requested_limit)
    if pool.image_space:
        return InspectedEnvironment(env_info, saved_indexer or _build_image_indexer(pool, probe))
    if not all(field.is_integer for field in pool.fields):
        env_info.noop_actions = find_noop_actions(pool)
    if saved_indexer and not saved_indexer.tabled:
        return InspectedEnvironment(env_info, saved_indexer)

    requested_limit = min(requested_limit, MAX_STATES)
    is_required = saved_indexer is not None
    inspection = _load_or_discover_model(pool, probe, requested_limit, True, is_required)
    env_info.findings += inspection.discovery.findings
    if saved_indexer and not saved_indexer.revision and not _has_same_rows(saved_indexer, inspection):
        # Revision 0 was discovered by uniform sampling alone, and a planner's save needs that model.
        inspection = _load_or_discover_model(pool, probe, requested_limit, False, is_required)
    env_info.no_model_reason = inspection.discovery.no_model_reason
    env_info.survival_policy = inspection.discovery.survival_policy
    if saved_indexer and not _has_same_rows(saved_indexer, inspection):
        env_info.no_model_reason = env_info.no_model_reason or "its states are not those that were saved"
        return InspectedEnvironment(env_info, saved_indexer)
    is_aliased = any(finding.kind == "hidden-state" for finding in env_info.findings)
    indexer = saved_indexer or inspection.indexer.model_copy(update={"aliased": is_aliased})
    if inspection.model is None:
        return InspectedEnvironment(env_info, indexer)
    return InspectedEnvironment(env_info, indexer, inspection.nodes, inspection.model)


def _has_same_rows(indexer: StateIndexer, inspection: InspectionResult) -> bool:
    discovered_indexer = inspection.indexer
    has_same_states = indexer.states == discovered_indexer.states
    return inspection.model is not None and has_same_states and indexer.counts == discovered_indexer.counts


def _get_common_fields(pool: EnvPool, step_limit: int) -> dict[str, Any]:
    return {"step_limit": step_limit, "masked": bool(pool.mask_size), "revision": REVISION}


def _build_image_indexer(pool: EnvPool, probe: ProbeResult) -> StateIndexer:
    common_fields = {**_get_common_fields(pool, probe.step_limit), "counts": []}
    if len(pool.fields) == pool.image_size:
        return StateIndexer(lows=[], highs=[], whole=[], **common_fields)
    return StateIndexer.from_bins(pool.fields[pool.image_size :], probe.observations, step_limit=1).model_copy(
        update=common_fields
    )


def _restore_indexer(
    pool: EnvPool, saved_layout_fields: Mapping[str, Any] | None, probe: ProbeResult
) -> StateIndexer | None:
    """Return the indexer of `saved_layout_fields`, and configure the action masks of `pool` to match it."""
    if saved_layout_fields is None:
        return None
    if not saved_layout_fields:
        # The first format binned every Box, ignored masks, and had a transition model only from `P`.
        pool.mask_size = 0
        fields = [field._replace(is_integer=field.is_integer and not field.is_from_box) for field in pool.fields]
        step_limit = pool.time_limit or DEFAULT_STEP_LIMIT
        observations = run_random_rollout(EnvRunner(pool), 1000, step_limit)[0]
        return StateIndexer.from_bins(
            fields, observations, step_limit=step_limit, tabled=read_published_model(pool) is not None
        )
    indexer = validate_fields(StateIndexer, saved_layout_fields)
    if len(indexer.lows) != len(pool.fields) - pool.image_size:
        raise BadInput(
            f"{pool.source.title} has {len(pool.fields) - pool.image_size} observation fields, but the save has "
            f"{len(indexer.lows)}"
        )
    pool.mask_size = 0
    if indexer.masked:
        pool.enable_action_masks()
    # The environment's own time limit may have been edited since.
    return indexer.model_copy(update={"step_limit": probe.step_limit}) if probe.has_native_limit else indexer


def _load_or_discover_model(
    pool: EnvPool, probe: ProbeResult, requested_limit: int, search_rare_outcomes: bool, is_required: bool
) -> InspectionResult:
    def run_discovery() -> tuple[InspectionResult, bool, bool]:
        inspection = _discover_model(pool, probe, requested_limit, search_rare_outcomes, is_required)
        return inspection, pool.has_success_key, pool.has_succeeded

    cache_key = search.SAMPLING_STEPS, pool.mask_size, pool.fields, probe.step_limit, requested_limit
    inspection, pool.has_success_key, pool.has_succeeded = load_or_discover(
        pool, (cache_key, search_rare_outcomes), run_discovery, lambda result: not result[0].discovery.has_timed_out
    )
    return inspection


def _stack_observations(explorer: TransitionExplorer) -> Array:
    field_count = len(explorer.runner.pool.fields)
    return np.array([node.observation[:field_count] for node in explorer.nodes], float)


def _validate_published_model(
    model: EnvModel, explorer: TransitionExplorer, indexer: StateIndexer, search_rare_outcomes: bool
) -> bool:
    explorer.sample_all_pairs(1, VALIDATION_STEPS)
    explorer.sample_all_pairs(search.get_repeat_count(explorer), VALIDATION_STEPS)
    if search_rare_outcomes and not explorer.runner.pool.is_builtin:
        search.sample_optimal_policy(explorer)
    state_indices = indexer.get_state_indices(_stack_observations(explorer)).tolist()
    return validate_model(model, explorer, state_indices) and not search.has_varying_masks(explorer)


def _discover_model(
    pool: EnvPool, probe: ProbeResult, requested_limit: int, search_rare_outcomes: bool, is_required: bool
) -> InspectionResult:
    """Discover the transition model of the environment of `pool`.

    With `is_required`, a save depends on the model, so discovery runs however slow the environment is.
    """
    model = read_published_model(pool)
    binned_indexer = StateIndexer.from_bins(
        pool.fields, probe.observations, len(pool.actions), **_get_common_fields(pool, probe.step_limit)
    )
    if model and not probe.has_native_limit:  # random episodes may be far longer than those of a useful policy
        binned_indexer = binned_indexer.model_copy(
            update={"step_limit": max(DEFAULT_STEP_LIMIT, 10 * binned_indexer.n_rows)}
        )
    if (probe.observations % 1).any():
        return InspectionResult(binned_indexer, DiscoveryResult())
    if pool.is_seeded_once and search_rare_outcomes:
        return InspectionResult(
            binned_indexer, DiscoveryResult(no_model_reason="each of its episodes depends on how many came before it")
        )
    if pool.step_seconds > MAX_DISCOVERY_STEP_SECONDS and not is_required:
        reason = f"a step takes {1000 * pool.step_seconds:.0f} ms, which is too slow to enumerate its states"
        return InspectionResult(binned_indexer, DiscoveryResult(no_model_reason=reason))
    is_single_integer = len(pool.fields) == 1 and not pool.fields[0].is_from_box
    is_indexed = is_single_integer and 0 < binned_indexer.n_rows <= get_state_limit(pool)
    explorer = TransitionExplorer(pool, binned_indexer.step_limit)
    try:
        if model and is_indexed and _validate_published_model(model, explorer, binned_indexer, search_rare_outcomes):
            result = DiscoveryResult()
            if search_rare_outcomes and not pool.is_builtin:
                result = search.detect_timeout_termination(explorer)
            if result.no_model_reason:
                return InspectionResult(binned_indexer, result)
            return InspectionResult(binned_indexer.model_copy(update={"tabled": True}), result, explorer.nodes, model)
        result = search.discover_model(
            explorer, requested_limit, probe.has_native_limit, search_rare_outcomes, is_required
        )
    except EnumerationError as error:
        has_timed_out = isinstance(error, DiscoveryTimeoutError)
        return InspectionResult(
            binned_indexer, DiscoveryResult(no_model_reason=str(error), has_timed_out=has_timed_out)
        )
    except WorldError as error:
        findings = [error.finding] if error.finding else []
        return InspectionResult(
            binned_indexer, DiscoveryResult(findings, "it failed while its states were being enumerated")
        )
    observations = _stack_observations(explorer)
    indexer = binned_indexer.model_copy(update={"step_limit": explorer.step_limit})
    has_box_fields = any(field.is_from_box for field in pool.fields)
    is_dense = not has_box_fields and binned_indexer.n_rows <= MAX_ROWS_PER_STATE * len(observations)
    if not (is_indexed or (is_dense and binned_indexer.n_rows)):
        indexer = StateIndexer.from_states(observations, **_get_common_fields(pool, explorer.step_limit))
    if result.no_model_reason:
        return InspectionResult(indexer, result)
    estimated_model = estimate_model(explorer, indexer.get_state_indices(observations).tolist())
    # With `P`, terminal states still divide into successes and failures, whatever their rewards.
    estimated_model.is_published = model is not None
    return InspectionResult(indexer.model_copy(update={"tabled": True}), result, explorer.nodes, estimated_model)
