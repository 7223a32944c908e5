"""Runs several learners or settings on the same seeds, in parallel."""

import math
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from qscope.agents.common.settings import MAX_STEPS
from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.errors import UserCodeError
from qscope.game.worlds import BadInput, World
from qscope.isolation.options import get_cpu_count
from qscope.training.run_state import Checkpoint, RunState

from .results import Trial, TrialFailure, VariantResult, find_best_trial
from .trial_pool import TrialJob, run_jobs
from .trials import FinishedRun, RunPreview, TrialRequest, get_evaluation_episodes
from .variants import Variant

MAX_SEEDS = 1000
PREVIEW_SECONDS = 0.5


class VariantProgress(NamedTuple):
    """A variant's result so far, and the latest preview of each of its runs in progress, in seed order."""

    result: VariantResult
    previews: tuple[RunPreview, ...] = ()

    @property
    def fraction(self) -> float:
        """The fraction of the variant's training that is complete."""
        remaining_runs = self.result.unfinished_count - sum(preview.fraction for preview in self.previews)
        return 1 - remaining_runs / self.result.seed_count


class RunStore(Protocol):
    """Persists finished runs, so that a later call with the same arguments does not repeat them."""

    def load_runs(self, result: VariantResult) -> list[FinishedRun]:
        """Return the stored runs of `result.variant`. The one with the best rank has its checkpoint."""

    def store_run(self, result: VariantResult, run: FinishedRun) -> None:
        """Store `run`, which `result` already includes."""


def run_variants(
    world: World,
    variants: Sequence[Variant],
    seeds: int,
    *,
    episodes: int | None = None,
    cores: int = -1,
    progress: Callable[[float], None] = lambda fraction: None,
    cancel_token: CancelToken = NEVER_CANCELLED,
    store: RunStore | None = None,
    on_update: Callable[[list[VariantProgress]], object] | None = None,
) -> list[VariantResult]:
    """Train each of `variants` on `seeds` seeds, for its steps or for `episodes`.

    A run that fails is in its result's `failures`, and the others continue. After a cancellation the results hold
    the runs that had finished. In both cases a result's `trials` may be empty.

    `on_update` is called at the start, when a run ends, and every PREVIEW_SECONDS for each run in progress. With it,
    the variants advance together. Neither changes the results.
    """
    if not 1 <= seeds <= MAX_SEEDS:
        raise BadInput(f"seeds cannot be {seeds}: it must be from 1 to {MAX_SEEDS}")
    if episodes is not None and not 1 <= episodes <= MAX_STEPS:
        raise BadInput(f"episodes cannot be {episodes}: it must be 1 or more")
    results: list[VariantResult] = []
    jobs: list[TrialJob] = []
    preview_seconds = PREVIEW_SECONDS if on_update else math.inf
    for index, variant in enumerate(variants):
        variant = variant.with_episodes(episodes, world) if episodes else variant
        evaluation_episodes = get_evaluation_episodes(variant.config, episodes)
        result = VariantResult(variant, variant.world or world, [], evaluation_episodes, seed_count=seeds)
        for run in store.load_runs(result) if store else ():
            result = _add_run(result, run)
        results.append(result)
        finished_seeds = {trial.seed for trial in result.trials}
        jobs += [
            TrialJob(index, seed, TrialRequest(result.world, variant.config, offset, episodes, preview_seconds))
            for offset, seed in enumerate(result.seeds)
            if seed not in finished_seeds
        ]
    previews: list[dict[int, RunPreview]] = [{} for _ in results]  # by variant, then by seed
    if on_update:
        # Batches of 1, 1, 2, 4, … seeds: a worker that changes variant may have to load another world or user file.
        jobs.sort(key=lambda job: job.request.seed_offset.bit_length())
        on_update(_collect_progress(results, previews))
    with closing(run_jobs(jobs, cores if cores > 0 else get_cpu_count(), cancel_token)) as events:
        for job, event in events:
            if isinstance(event, RunPreview):
                previews[job.result_index][job.seed] = event
            else:
                previews[job.result_index].pop(job.seed, None)
                results[job.result_index] = _record_ended_run(results[job.result_index], event, store)
                run_count = seeds * len(results)
                progress((run_count - sum(result.unfinished_count for result in results)) / run_count)
            if on_update:
                on_update(_collect_progress(results, previews))
    return results


def _record_ended_run(result: VariantResult, run: FinishedRun | TrialFailure, store: RunStore | None) -> VariantResult:
    if isinstance(run, TrialFailure):
        return replace(result, failures=tuple(sorted((*result.failures, run))))
    result = _add_run(result, run)
    if store:
        store.store_run(result, run)
    return result


def _collect_progress(results: list[VariantResult], previews: list[dict[int, RunPreview]]) -> list[VariantProgress]:
    return [
        VariantProgress(result, tuple(previews_by_seed[seed] for seed in sorted(previews_by_seed)))
        for result, previews_by_seed in zip(results, previews, strict=True)
    ]


def run_comparison(world: World, variants: Sequence[Variant], seeds: int, **options: Any) -> list[VariantResult] | None:
    """Return `run_variants` for `variants` and `seeds`, but raise if a run fails and return None if cancelled."""
    results = run_variants(world, variants, seeds, **options)
    if any(result.unfinished_count for result in results):
        return None
    raise_first_failure(results)
    return results


def raise_first_failure(results: Sequence[VariantResult]) -> None:
    for result in results:
        if result.failures:
            raise UserCodeError(result.failures[0].message)


def _add_run(result: VariantResult, run: FinishedRun) -> VariantResult:
    """Return `result` with `run`, whatever the order in which runs finish."""
    result = replace(result, trials=sorted([*result.trials, run.trial], key=lambda trial: trial.seed))
    if run.checkpoint and find_best_trial(result.trials) is run.trial:
        return replace(result, best_run=_create_run_state(result, run.trial, run.checkpoint))
    return result


def _create_run_state(result: VariantResult, trial: Trial, checkpoint: Checkpoint) -> RunState:
    config = result.variant.config
    evaluations = tuple({evaluation.steps: evaluation for evaluation in trial.evaluations}.values())
    settings = config.build_settings(result.world)
    total_steps = max(checkpoint.steps, 1)
    run_id = uuid.uuid4().hex[:12]
    return RunState(
        result.world, config.learner, trial.seed, settings, total_steps, {}, evaluations, checkpoint, None, run_id
    )
