"""Map an environment's observations to Q-table rows and to network features.

A save stores this mapping, since its learned values are invalid under any other.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from qscope.core.mdp import Array, Encoding, FeatureSpec
from qscope.game.worlds.discretization import build_bin_constants
from qscope.game.worlds.state_lookup import build_lookup_constants, find_state_indices
from qscope.game.worlds.world_types import MAX_EPISODE_STEPS

from . import spaces

MAX_TABLE_ROWS = 2_000_000
MAX_NARROW_ACTIONS = 64  # with more actions, a table's entries are limited instead of its rows
MAX_WIDE_TABLE_ENTRIES = 16_000_000
MAX_FEATURES = 4096
MAX_STATES = 100_000
BIN_BUDGET = 20_000
MAX_BOUNDED_RANGE = 1e6
REVISION = 1


class StateIndexer(BaseModel):
    """A mapping from observations to state indices, by binning or by enumeration. Its field names are save keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    lows: list[float]
    highs: list[float]  # exclusive for an integer field
    whole: list[bool]
    counts: list[int]  # bins per field; empty if there would be too many rows, or if the states are enumerated
    states: list[list[int]] = Field([], max_length=MAX_STATES + 1)
    step_limit: int = Field(ge=1, le=MAX_EPISODE_STEPS)
    masked: bool = False
    tabled: bool = False
    aliased: bool = False  # one observation represents several states with different transitions
    revision: int = 0  # 0 sorts the keys of a Dict space, and its model was discovered by uniform sampling alone

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        lengths = {
            len(values) for values in (self.lows, self.highs, self.whole, self.counts or self.lows, *self.states)
        }
        are_bounds_ordered = all(low < high for low, high in zip(self.lows, self.highs, strict=False))
        if (
            len(lengths) > 1
            or not are_bounds_ordered
            or min(self.counts, default=1) < 1
            or math.prod(self.counts) > MAX_TABLE_ROWS
        ):
            raise ValueError("its state layout has inconsistent lengths, bounds or bin counts")
        return self

    @classmethod
    def from_bins(
        cls, fields: list[spaces.ObservationField], observations: Array, action_count: int = 1, **model_fields: Any
    ) -> "StateIndexer":
        """Return an indexer that bins each of `fields` within its bounds, with the other attributes in `model_fields`.

        An unbounded field is binned up to its largest magnitude in `observations`. `action_count` limits the rows.
        """
        lows, highs = (np.array(bounds) for bounds in zip(*((field.low, field.high) for field in fields), strict=True))
        is_unbounded = highs - lows > MAX_BOUNDED_RANGE
        max_magnitudes = np.maximum(np.abs(observations).max(axis=0), 1e-6)
        is_integer = np.array(
            [
                field.is_integer and not (field.is_from_box and is_wide)
                for field, is_wide in zip(fields, is_unbounded, strict=True)
            ]
        )
        is_unbounded &= ~is_integer
        highs = np.where(is_unbounded, max_magnitudes, np.maximum(highs + is_integer, lows + 1e-6))
        lows = np.where(is_unbounded, -max_magnitudes, lows)
        bin_count = np.clip(2 * round(BIN_BUDGET ** (1 / max(1, (~is_integer).sum())) / 2), 2, 32)
        counts = np.where(is_integer, highs - lows, bin_count).astype(int).tolist()
        max_rows = MAX_TABLE_ROWS if action_count <= MAX_NARROW_ACTIONS else MAX_WIDE_TABLE_ENTRIES // action_count
        counts = counts if math.prod(counts) <= max_rows else []
        return cls(lows=lows.tolist(), highs=highs.tolist(), whole=is_integer.tolist(), counts=counts, **model_fields)

    @classmethod
    def from_states(cls, states: Array, **model_fields: Any) -> "StateIndexer":
        """Return an indexer that enumerates the distinct rows of `states`. `model_fields` are its other attributes."""
        unique_states = np.unique(states.astype(np.int64), axis=0)
        lows = unique_states.min(axis=0).tolist()
        highs = (unique_states.max(axis=0) + 1).tolist()
        return cls(
            lows=lows, highs=highs, whole=[True] * len(lows), counts=[], states=unique_states.tolist(), **model_fields
        )

    @property
    def n_rows(self) -> int:
        if self.states:
            return len(self.states) + 1
        return math.prod(self.counts) if self.counts else 0

    @cached_property
    def constants(self) -> Array:
        """Return the array that `find_state_index` reads."""
        if not self.states:
            return build_bin_constants(self.lows, self.highs, self.counts) if self.counts else np.zeros(1)
        return build_lookup_constants(np.array(self.states, float))

    def get_state_indices(self, states: Array) -> Array:
        return find_state_indices(self.constants, states)

    def list_states(self) -> Array:
        """Return the enumerated state or the bin center of each row, except the row for unknown states."""
        if self.states:
            return np.array(self.states, float)
        bin_positions = np.indices(self.counts).reshape(len(self.counts), -1).T + np.where(self.whole, 0, 0.5)
        return self.lows + bin_positions * (np.subtract(self.highs, self.lows) / self.counts)

    def create_encoding(self, names: Sequence[str]) -> Encoding:
        """Return the encoding of the fields `names`: continuous fields unchanged, then integer fields one-hot.

        Integer fields also stay unchanged if one-hot encoding would exceed MAX_FEATURES.
        """
        sizes = np.where(self.whole, np.subtract(self.highs, self.lows), 0)
        sizes = sizes.astype(int) * (sizes.sum() <= MAX_FEATURES)
        return FeatureSpec(np.ones(len(sizes), np.float32), np.array(self.lows), sizes).create_encoding(names)
