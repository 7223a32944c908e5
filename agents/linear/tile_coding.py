"""Tile coding (Albus, 1975): several offset grids over the state space. A state activates one tile in each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qscope.core.jit import compile_action_selector, compiled, inlined
from qscope.core.mdp import Array, WorldSpec

from .settings import WeightSettings

# A grid holds this header; each field's lower bound, tiles per unit and stride; and each tiling's offset per field.
FIELD_COUNT_SLOT, TILING_COUNT_SLOT, TILE_COUNT_SLOT, TILING_SIZE_SLOT, HEADER_SIZE = range(5)
MAX_TILING_SIZE = 16_381  # a prime; beyond it, far-apart tiles share a weight
MAX_WEIGHTS = 5_000_000


@inlined
def get_active_tile(grid: Array, state: Array, tiling: int) -> int:
    field_count = int(grid[FIELD_COUNT_SLOT])
    tile = 0
    for field in range(field_count):
        low = grid[HEADER_SIZE + 3 * field]
        tiles_per_unit = grid[HEADER_SIZE + 3 * field + 1]
        stride = grid[HEADER_SIZE + 3 * field + 2]
        position = min(max((state[field] - low) * tiles_per_unit, 0.0), grid[TILE_COUNT_SLOT])
        tile += int(position + grid[HEADER_SIZE + (3 + tiling) * field_count + field]) * int(stride)
    tiling_size = int(grid[TILING_SIZE_SLOT])
    return tiling * tiling_size + (tile if tile < tiling_size else tile % tiling_size)


@compiled
def _fill_active_tiles(grid: Array, states: Array, active_tiles: Array) -> None:
    for row in range(len(states)):
        for tiling in range(active_tiles.shape[1]):
            active_tiles[row, tiling] = get_active_tile(grid, states[row], tiling)


def _select_greedy_action(constants: Array, state: Array) -> int:
    """Return the greedy action. `constants` holds the action count, the weights' offset, the grid and the weights."""
    action_count = int(constants[0])
    weights = constants[int(constants[1]) :]
    grid = constants[2:]
    max_value = -np.inf
    best_action = 0
    for action in range(action_count):
        total = 0.0
        for tiling in range(int(grid[TILING_COUNT_SLOT])):
            total += weights[get_active_tile(grid, state, tiling) * action_count + action]
        best_action = action if total > max_value else best_action
        max_value = max(max_value, total)
    return best_action


@dataclass(frozen=True, eq=False)
class TileCoder:
    lows: Array
    highs: Array
    tiling_count: int
    tiles_per_dimension: int

    @classmethod
    def from_settings(cls, world_spec: WorldSpec, settings: WeightSettings) -> "TileCoder":
        assert world_spec.extent
        return cls(*world_spec.extent, settings.tilings, settings.tiles)

    @property
    def tiling_size(self) -> int:
        """The number of weights in one tiling. An offset grid needs one extra tile per dimension."""
        return min((self.tiles_per_dimension + 1) ** len(self.lows), MAX_TILING_SIZE)

    @property
    def size(self) -> int:
        return self.tiling_count * self.tiling_size

    @property
    def tiles_per_unit(self) -> Array:
        return self.tiles_per_dimension / (self.highs - self.lows)

    @property
    def strides(self) -> Array:
        return np.array([pow(self.tiles_per_dimension + 1, field, self.tiling_size) for field in range(len(self.lows))])

    @property
    def offsets(self) -> Array:
        """The offsets [tiling, field], in tiles. Odd multiples avoid diagonal artifacts (Miller and Glanz, 1996)."""
        return (
            np.outer(np.arange(self.tiling_count), 2 * np.arange(len(self.lows)) + 1)
            % self.tiling_count
            / self.tiling_count
        )

    @cached_property
    def grid(self) -> Array:
        field_parameters = np.column_stack([self.lows, self.tiles_per_unit, self.strides]).ravel()
        return np.concatenate(
            [
                [len(self.lows), self.tiling_count, self.tiles_per_dimension, self.tiling_size],
                field_parameters,
                self.offsets.ravel(),
            ]
        )

    def validate_size(self, world_spec: WorldSpec) -> str | None:
        is_too_large = self.size * world_spec.n_actions > MAX_WEIGHTS
        return f"these tiles would have over {MAX_WEIGHTS:,} weights; use fewer tilings" if is_too_large else None

    def get_active_tiles(self, states: Array) -> Array:
        """Return the active tile indices [state, tiling] for `states`."""
        active_tiles = np.empty((len(states), self.tiling_count), np.int64)
        _fill_active_tiles(self.grid, np.array(states, float, order="C"), active_tiles)
        return active_tiles

    def get_tile_bounds(self, state: Array) -> tuple[Array, Array]:
        """Return the lower and upper bounds [tiling, field] of the tiles that `state` activates."""
        position = ((state[: len(self.lows)] - self.lows) * self.tiles_per_unit).clip(0, self.tiles_per_dimension)
        lows = self.lows + (np.floor(position + self.offsets) - self.offsets) / self.tiles_per_unit
        return lows, lows + 1 / self.tiles_per_unit

    def compile_greedy_selector(self, world_spec: WorldSpec, weights: Array) -> tuple[Callable[..., int], Array] | None:
        constants = np.concatenate([[world_spec.n_actions, 2 + len(self.grid)], self.grid, weights.ravel()])
        return None if world_spec.mask_offset else (compile_action_selector(_select_greedy_action), constants)
