"""A grid of observations over which activations and Q-values are mapped."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qscope.core.mdp import Array

MAX_SIDE = 50  # in cells; a larger grid is subsampled


@dataclass(frozen=True, eq=False)
class StateSlice:
    observations: Array  # [row, column, field]
    mask: Array  # [row, column]; false at walls and terminal states
    caption: str  # names the axes, as in "ΔQ over `caption`"
    is_board: bool = False  # its cells are square
    is_sample: bool = False  # its cells are unrelated observations, of which the first is the current one

    @classmethod
    def from_sample(cls, observation: Array, sample: Array) -> "StateSlice":
        """Return a grid of `observation` and the rows of `sample`, for a world that has no map."""
        count = len(sample) + 1
        column_count = math.ceil(math.sqrt(count))
        indices = np.arange(math.ceil(count / column_count) * column_count).reshape(-1, column_count)
        observations = np.vstack([observation[None].astype(sample.dtype), sample])
        return cls(observations[indices % count], indices < count, f"{count} sampled states", True, True)

    def subsample(self) -> "StateSlice":
        """Return this slice with at most MAX_SIDE cells a side."""
        stride = math.ceil(max(self.mask.shape) / MAX_SIDE)
        return replace(self, observations=self.observations[::stride, ::stride], mask=self.mask[::stride, ::stride])

    @property
    def valid_observations(self) -> Array:
        return self.observations[self.mask]

    def to_grid(self, values: Array) -> Array:
        """Return `values`, a row for each of `valid_observations`, as [row, column, …] with NaN in other cells."""
        grid = np.full((*self.mask.shape, *values.shape[1:]), np.nan, np.float32)
        grid[self.mask] = values
        return grid

    @cached_property
    def _axis_fields(self) -> tuple[int, int]:
        """The first field that varies along a row, and the first that varies along a column."""
        first_row = self.observations[0]
        first_column = self.observations[:, 0]
        return int((first_row != first_row[0]).any(0).argmax()), int((first_column != first_column[0]).any(0).argmax())

    def find_cells(self, observations: Array) -> tuple[Array, Array]:
        """Return the row and the column nearest to each of `observations`, ignoring the fields that are not axes."""
        if self.is_sample:
            return np.zeros(len(observations), int), np.zeros(len(observations), int)

        def find_nearest(ticks: Array, field: int) -> Array:
            return np.abs(observations[:, field, None] - ticks[:, field]).argmin(axis=1)

        x_field, y_field = self._axis_fields
        if x_field == y_field:  # a single field, which may be wrapped into rows
            indices = find_nearest(self.observations.reshape(self.mask.size, -1), x_field)
            return np.divmod(indices, self.mask.shape[1])
        return find_nearest(self.observations[:, 0], y_field), find_nearest(self.observations[0], x_field)
