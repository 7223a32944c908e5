"""The change that one update made to an action's Q-value in many states."""

import math
from dataclasses import dataclass

import numpy as np

from qscope.agents.deep.analysis.step_trace import TracedUpdate
from qscope.core.mdp import Array

from .state_slice import StateSlice

MIN_RATE = 1e-7  # a schedule may end at 0
LINEAR_FRACTION = 0.001  # of the limit; the scale is logarithmic above it


@dataclass(frozen=True, eq=False)
class Generalization:
    update: TracedUpdate
    row: int
    state_slice: StateSlice
    changes: Array  # ΔQ [row, column] of the transition's action; NaN in masked cells

    @property
    def td_error(self) -> float:
        return float(self.update.targets[self.row] - self.update.predictions[self.row])

    @property
    def changed_count(self) -> int:
        return int((np.abs(self.changes) > 0).sum())

    @property
    def limit(self) -> float:
        """The ΔQ at the end of the colour scale. It is 1 or 3 times a power of ten, set by the learning rate."""
        update = self.update
        # Adam moves each weight by about the learning rate, so an output moves further in a wider network.
        output_change = max(update.learning_rate, MIN_RATE) * 2 * math.sqrt(sum(update.settings.layers) + 1)
        half_decades = math.ceil(2 * math.log10(output_change * update.online_after.parameters["scale"].item()))
        return float(10.0 ** (half_decades // 2) * (3 if half_decades % 2 else 1))

    def normalize_changes(self, changes: Array) -> Array:
        """Return the position of each of `changes` on the colour scale, on which ±1 is ±`limit`."""
        magnitudes = np.log1p(np.abs(changes) / (LINEAR_FRACTION * self.limit)) / math.log1p(1 / LINEAR_FRACTION)
        return np.sign(changes) * magnitudes


def compute_generalization(update: TracedUpdate, row: int, state_slice: StateSlice) -> Generalization:
    """Return what `update` changed over `state_slice`, for the action of its transition `row`."""
    observations = state_slice.valid_observations
    before, after = (
        policy(observations)[:, update.actions[row]] for policy in (update.online_before, update.online_after)
    )
    with np.errstate(invalid="ignore"):  # the action is masked in some states
        return Generalization(update, row, state_slice, state_slice.to_grid(after - before))
