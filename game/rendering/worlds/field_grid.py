"""A 2D slice of a Gymnasium observation space: two fields vary, and the others keep their current values."""

import math
from typing import Any

import numpy as np

from qscope.core.mdp import Array

MAX_TICKS = 100
CONTINUOUS_TICKS = 32
MAX_MAP_NUMBERS = 2_560_000  # in the observations, or in the Q-values, of all cells
MAX_SELECTABLE_FIELDS = 16
MIN_VISITED_RANGE = 1e-9


def round_outward(low: float, high: float) -> tuple[float, float]:
    """Widen `low` < `high` to multiples of a round step of at most a fifth of their distance."""
    max_step = (high - low) / 5
    magnitude = 10.0 ** math.floor(math.log10(max_step))
    step = max((factor * magnitude for factor in (2, 5) if factor * magnitude <= max_step), default=magnitude)
    return math.floor(low / step) * step, math.ceil(high / step) * step


class FieldGrid:
    """A grid over two observation fields. A single integer field is wrapped into rows.

    `ranges` has each field's (low, high). An integer field spans its declared bounds, with `high` exclusive.
    A real field spans the visited values, rounded outward so that the map's axes seldom move.
    """

    def __init__(self, world: Any) -> None:
        self.world = world
        # The horizontal and vertical fields default to the first two that are not binary.
        selectable_fields = range(min(len(world.field_names), MAX_SELECTABLE_FIELDS))
        self.axes = sorted(
            selectable_fields,
            key=lambda field: (
                world.indexer.whole[field] and world.indexer.highs[field] - world.indexer.lows[field] <= 2
            ),
        )[:2]
        self._is_wrapped = len(world.field_names) == 1 and world.indexer.whole[0]
        self._max_ticks = min(MAX_TICKS, math.isqrt(MAX_MAP_NUMBERS // max(len(world.field_names), world.n_actions)))
        self.ranges: list[tuple[float, float]] = list(zip(world.indexer.lows, world.indexer.highs, strict=True))
        self._real_fields = [field for field in selectable_fields if not world.indexer.whole[field]]
        self._visited_lows = np.full(len(self._real_fields), np.inf)
        self._visited_highs = np.full(len(self._real_fields), -np.inf)
        self.include_observations(world.env_info.probe_observations)

    def include_observations(self, observations: Array) -> None:
        """Extend `ranges` to cover `observations` [step, field]. A field that never varied keeps its declared range."""
        values = observations[:, self._real_fields]
        lows = np.minimum(self._visited_lows, values.min(axis=0))
        highs = np.maximum(self._visited_highs, values.max(axis=0))
        extended_mask = (lows < self._visited_lows) | (highs > self._visited_highs)
        self._visited_lows = lows
        self._visited_highs = highs
        for index in np.flatnonzero(extended_mask & (highs - lows > MIN_VISITED_RANGE)):
            field = self._real_fields[index]
            low, high = round_outward(float(lows[index]), float(highs[index]))
            # Rounding stops at a declared bound that no observation has crossed.
            declared_bounds = self.world.pool.fields[field]
            self.ranges[field] = (
                max(low, declared_bounds.low) if lows[index] >= declared_bounds.low else low,
                min(high, declared_bounds.high) if highs[index] <= declared_bounds.high else high,
            )

    def set_axis_field(self, axis: int, field: int) -> None:
        """Assign `field` to `axis` (0 or 1). If the other axis has that field, the two are swapped."""
        if field in self.axes:
            self.axes[self.axes.index(field)] = self.axes[axis]
        self.axes[axis] = field

    def compute_ticks(self, field: int) -> Array:
        """Return the value of `field` at each cell along its axis."""
        low, high = self.ranges[field]
        if not self.world.indexer.whole[field]:
            tick_count = min(CONTINUOUS_TICKS, self._max_ticks)
            return low + (np.arange(tick_count) + 0.5) * (high - low) / tick_count
        tick_count = int(min(high - low, self._max_ticks**2 if self._is_wrapped else self._max_ticks))
        return np.linspace(low, high - 1, tick_count).round()

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        x_tick_count = len(self.compute_ticks(self.axes[0]))
        if len(self.axes) == 2:
            return len(self.compute_ticks(self.axes[1])), x_tick_count
        columns = (
            min(x_tick_count, max(16, math.ceil(math.sqrt(5 * x_tick_count)))) if self._is_wrapped else x_tick_count
        )
        return -(-x_tick_count // columns), columns

    def get_fixed_fields(self, observation: Array) -> tuple[float, ...]:
        """Return the values of the fields of `observation` that are not map axes."""
        return tuple(np.delete(observation[: len(self.world.field_names)], self.axes).tolist())

    def build_states(self, observation: Array) -> tuple[Array, Array]:
        """Return the observations [row, column] of the slice through `observation`, and their nonterminal mask."""
        world = self.world
        rows, columns = self.shape
        x_ticks = self.compute_ticks(self.axes[0])
        states = np.tile(observation, (rows * columns, 1))
        states[:, self.axes[0]] = np.resize(x_ticks, len(states))
        if len(self.axes) == 2:
            states[:, self.axes[1]] = np.repeat(self.compute_ticks(self.axes[1]), columns)
        nonterminal_mask = np.arange(len(states)) < (len(states) if len(self.axes) == 2 else len(x_ticks))
        if world.tabular is not None:
            nonterminal_mask &= world.is_valid(states) & ~self.world.terminal_mask[world.get_state_indices(states)]
            # The table's states include their action masks.
            states[nonterminal_mask] = world.states[world.get_state_indices(states[nonterminal_mask])]
        else:
            states[:, len(world.field_names) :] = 0  # every action is legal
        return states.reshape(rows, columns, -1), nonterminal_mask.reshape(rows, columns)

    def find_nearest_cell(self, observation: Array) -> tuple[int, int]:
        """Return the column and row nearest to `observation`."""
        tick_indices = [int(np.abs(self.compute_ticks(field) - observation[field]).argmin()) for field in self.axes]
        row, column = divmod(tick_indices[0], self.shape[1])
        return column, tick_indices[1] if len(tick_indices) == 2 else row
