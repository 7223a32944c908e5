"""Computation of the value map and the greedy path."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS, Array
from qscope.game.rendering.primitives.theme import ERROR_RAMP, VALUE_RAMP, apply_colour_ramp
from qscope.game.worlds import FiniteWorld, World

from .action_labels import TIE_TOLERANCE

MAP_TITLES = {
    "value": "Value",
    "state": "State value",
    "action": "Best action",
    "visits": "Visits",
    "error": "Error vs Q*",
}
CAPTIONS_WITHOUT_Q = {"value": "Action probabilities", "action": "Most probable action", "error": "|V − true V|"}
MAX_PATH_STEPS = 600
MAX_FINITE_VALUE = 1e14  # excludes infinities and their sentinel values in a saved solution
ZERO_COLOUR_GAP = 0.25  # fraction of the ramp that separates the smallest nonzero value from zero
MIN_ERROR_SCALE = 0.25  # fraction of the mean true magnitude, so that errors fade as they shrink


@dataclass(frozen=True, eq=False)
class ValueMap:
    kind: str
    q: Array  # [row, column, layer, action]; a layer is one of the states that share a cell
    cell_values: Array  # [row, column]: the value that determines each cell's colour, or NaN
    low: float
    high: float
    has_zero_gap: bool = False  # some cell is exactly zero, so the ramp is discontinuous at zero
    is_clipped: bool = False  # some cell lies below `low`
    has_q: bool = True  # otherwise `q` holds action probabilities
    is_fixed_policy: bool = False  # the values belong to a fixed policy
    arrow_overrides: Array | None = None  # scores that determine the arrows instead of `q`
    axes: Hashable = None  # the view's `get_map_axes()` when the map was computed

    @property
    def arrow_scores(self) -> Array:
        return self.q if self.arrow_overrides is None else self.arrow_overrides

    @property
    def is_probability_map(self) -> bool:
        return not self.has_q and self.kind in ("value", "action")

    @property
    def caption(self) -> str | None:
        """The caption that replaces a view's Q-value caption where that does not apply, or None."""
        if self.kind == "state":
            return "V of each state" + (", under the policy" if self.is_fixed_policy else "")
        return None if self.has_q else CAPTIONS_WITHOUT_Q.get(self.kind)

    def get_layer_values(self, layer: int) -> Array:
        """Return each cell's value. A best-action map uses the maximum Q of `layer` only."""
        return self.q[:, :, layer].max(axis=2) if self.kind == "action" else self.cell_values

    def get_colours(self, values: Array) -> Array:
        """Return the RGB colours of `values`. Errors use ERROR_RAMP, since the top of VALUE_RAMP means best."""
        return apply_colour_ramp(self.normalize_values(values), ERROR_RAMP if self.kind == "error" else VALUE_RAMP)

    def normalize_values(self, cell_values: Array) -> Array:
        """Return the position of each of `cell_values` on the colour ramp, from 0 to 1."""
        if self.kind == "visits":
            normalized = np.log1p(np.nan_to_num(cell_values)) / np.log1p(max(self.high, 1))
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                normalized = np.nan_to_num(
                    (cell_values - self.low) / (self.high - self.low or np.inf), posinf=1, neginf=0
                )
        if not self.has_zero_gap:
            return normalized
        negative_gap_count = int(self.low < 0)
        positive_gap_count = int(self.high > 0)
        gap_counts = negative_gap_count + np.sign(np.nan_to_num(cell_values))
        return np.clip(
            np.clip(normalized, 0, 1) * (1 - ZERO_COLOUR_GAP * (negative_gap_count + positive_gap_count))
            + ZERO_COLOUR_GAP * gap_counts,
            0,
            1,
        )


def compute_value_map(
    world: World,
    states: Array,
    nonterminal_mask: Array,
    kind: str,
    policy: Policy,
    reference_policy: Policy | None,
    visit_counts: Array | None,
    is_per_action: bool = False,
) -> ValueMap:
    """Return the `kind` map of `policy` over `states` [row, column, layer], where `nonterminal_mask` is set.

    A "visits" map needs `visit_counts`, an "error" map `reference_policy`, and a "state" map a policy with state
    values; otherwise a "value" map is returned. With `is_per_action`, its scale spans every action's value.
    """
    nonterminal_states = states[nonterminal_mask]
    shape = (*nonterminal_mask.shape, world.n_actions)
    values = np.full(shape, np.nan)
    values[nonterminal_mask] = policy(nonterminal_states)
    layer_values = np.full(nonterminal_mask.shape, np.nan)
    min_high = 0.0
    if kind == "visits" and visit_counts is not None:
        layer_values[nonterminal_mask] = visit_counts[world.get_state_indices(nonterminal_states)]
        cell_values = layer_values.sum(axis=2)
    elif kind == "state" and policy.has_state_values:
        layer_values[nonterminal_mask] = policy.compute_state_values(nonterminal_states)
        cell_values = layer_values.max(axis=2)
    elif kind == "error" and reference_policy is not None:
        with np.errstate(invalid="ignore"):
            if policy.has_q_values:
                estimates = values[nonterminal_mask]
                true_values = reference_policy(nonterminal_states)
            else:
                estimates = policy.compute_state_values(nonterminal_states)[:, None]
                true_values = reference_policy.compute_state_values(nonterminal_states)[:, None]
            errors = np.abs(estimates - true_values)
            legal_mask = ~(np.isneginf(estimates) & np.isneginf(true_values))
            errors = np.where(errors < TIE_TOLERANCE * np.abs(estimates), 0, errors)
            layer_values[nonterminal_mask] = errors.mean(axis=1, where=legal_mask)
        cell_values = layer_values.mean(axis=2)
        magnitudes = np.abs(true_values[np.abs(true_values) < MAX_FINITE_VALUE])
        min_high = MIN_ERROR_SCALE * float(magnitudes.mean()) if len(magnitudes) else 0.0
    else:
        kind = kind if kind == "action" else "value"
        cell_values = values.max(axis=(2, 3))
    if kind == "action":
        scale_values = values.max(axis=3)
    else:
        scale_values = values if is_per_action and kind == "value" else cell_values
    finite_values = scale_values[np.abs(scale_values) < MAX_FINITE_VALUE]
    low = float(finite_values.min()) if len(finite_values) else 0.0
    high = float(finite_values.max()) if len(finite_values) else 0.0
    if kind in ("visits", "error"):
        low = 0.0
        high = max(high, min_high)
    unclipped_low = low
    has_zero_gap = kind != "error" and bool((finite_values == 0).any())
    if is_per_action and kind == "value" and len(finite_values):
        # Clip outliers, such as a step off a cliff, so that they do not compress the colour scale.
        low = max(low, 2 * float(np.percentile(finite_values, 15)) - high)
        if has_zero_gap and low >= 0:  # keep zero on the scale, with negative values below it
            low = float(np.median(finite_values[finite_values < 0])) if unclipped_low < 0 else 0.0
    if not policy.has_q_values and kind in ("value", "action"):
        low = 0.0
        high = 1.0
        unclipped_low = 0.0
        has_zero_gap = False
    arrow_overrides = None
    if (arrow_scores := policy.compute_arrow_scores(nonterminal_states)) is not None:
        arrow_overrides = np.zeros(shape)
        arrow_overrides[nonterminal_mask] = arrow_scores
    return ValueMap(
        kind,
        values,
        cell_values,
        low,
        high,
        has_zero_gap,
        unclipped_low < low,
        policy.has_q_values,
        policy.target_policy_probs is not None,
        arrow_overrides,
    )


def unify_colour_scales(maps: Sequence[ValueMap | None]) -> list[ValueMap | None]:
    """Return `maps` with a common colour scale for those that display the same quantity."""

    def widen_scale(value_map: ValueMap) -> ValueMap:
        similar_maps = [
            similar_map
            for similar_map in maps
            if similar_map
            and (similar_map.kind, similar_map.is_probability_map) == (value_map.kind, value_map.is_probability_map)
        ]
        return replace(
            value_map,
            low=min(similar_map.low for similar_map in similar_maps),
            high=max(similar_map.high for similar_map in similar_maps),
            has_zero_gap=any(similar_map.has_zero_gap for similar_map in similar_maps),
            is_clipped=any(similar_map.is_clipped for similar_map in similar_maps),
        )

    return [widen_scale(value_map) if value_map else None for value_map in maps]


@dataclass(frozen=True, eq=False)
class GreedyPath:
    states: list[Array]
    status: int
    loop_start_index: int | None  # index in `states` of the cycle's first state
    is_deterministic: bool  # if False, the path follows the most likely transitions
    has_success_signal: bool = True

    @property
    def summary(self) -> tuple[str, bool]:
        """A description of the greedy rollout's outcome, and whether that outcome is a success."""
        step_count = len(self.states) - 1
        prefix = "From here" if self.is_deterministic else "With no slips,"
        if self.loop_start_index is not None:
            return f"{prefix} greedy play is stuck in a loop of {step_count - self.loop_start_index}.", False
        if self.status == RUNNING:
            return f"{prefix} greedy play goes on past {step_count} steps.", False
        if not self.has_success_signal:
            return f"{prefix} greedy play ends in {step_count}.", True
        is_success = self.status == TERMINATED_SUCCESS
        return f"{prefix} greedy play {'wins' if is_success else 'loses'} in {step_count}.", is_success


def compute_greedy_path(world: FiniteWorld, policy: Policy, state: Array) -> GreedyPath:
    """Return the most likely greedy path of `policy` from `state`, up to a cycle or MAX_PATH_STEPS steps."""
    states = [state]
    visit_indices = {state.tobytes(): 0}
    status = RUNNING
    is_deterministic = True
    while status == RUNNING and len(states) <= MAX_PATH_STEPS:
        action = int(policy(states[-1][None])[0].argmax())
        (state, _, status), is_step_deterministic = world.get_most_likely_step(states[-1], action)
        is_deterministic = is_deterministic and is_step_deterministic
        states.append(state)
        if status == RUNNING and state.tobytes() in visit_indices:
            return GreedyPath(states, status, visit_indices[state.tobytes()], is_deterministic)
        visit_indices[state.tobytes()] = len(states) - 1
    return GreedyPath(states, status, None, is_deterministic, world.evaluation.has_success_signal)
