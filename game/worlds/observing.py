"""A world's observation space: its fields and bounds, its encodings, and the parsing of observations from JSON."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from qscope.core.mdp import Array, Encoding, FrameSpec, NamedFeatures

from .validation import BadInput


class Observable(ABC):
    """The part of `World` that describes observations. In this interface, a state is an observation."""

    title: str
    field_names: tuple[str, ...]  # the user-facing names of a state's fields
    n_states: int  # the number of Q-table rows; 0 if the world has no tabular representation
    is_finite = False  # the states can be enumerated
    bin_constants: Array | None = None  # the constants of `compute_bin_index`, if states are discretized
    input_types: tuple[str, ...] = ("features",)
    has_named_features = False
    frames: FrameSpec | None = None  # set if observations are images
    mask_offset = 0  # the offset of the illegal-action bits in an observation; 0 if there is no action mask

    @property
    def state_size(self) -> int:
        return len(self.field_names)

    @property
    def is_integer(self) -> tuple[bool, ...]:
        """Whether each state field is an integer."""
        return (self.is_finite,) * len(self.field_names)

    @abstractmethod
    def get_state_indices(self, states: Array) -> Array:
        """Return the Q-table row index of each observation in `states`."""

    @abstractmethod
    def get_encoding(self, name: str) -> Encoding:
        """Return the encoding called `name`, which is one of `input_types`."""

    @property
    def named_features(self) -> NamedFeatures:
        raise NotImplementedError

    def get_representative_states(self) -> Array | None:
        """Return an observation for each Q-table row, or None if there is no tabular representation."""
        return None

    @property
    def extent(self) -> tuple[Array, Array] | None:
        """The relevant lower and upper bounds of each field, if some fields are continuous."""
        return None

    @property
    def bounds(self) -> tuple[Array, Array] | None:
        """The minimum and maximum of each field, if the world's dynamics guarantee that all are integers."""
        return None

    def is_valid(self, states: Array) -> Array:
        """Return which rows of `states` are valid states. The compiled dynamics do not validate their input."""
        return np.asarray((np.abs(states) < 1e30).all(axis=1))

    def parse_state(self, value: Any) -> Array:
        """Parse a state from its JSON representation `value`, or raise BadInput."""
        numbers = value if isinstance(value, list) else [value]
        is_numeric = all(isinstance(number, int | float) and abs(number) < 1e30 for number in numbers)
        if not is_numeric or len(numbers) != len(self.field_names):
            raise BadInput(
                f"invalid state {value!r:.60} of {self.title}; expected finite numbers [{', '.join(self.field_names)}]"
            )
        return np.array(numbers, float)

    def is_observable(self, states: Array) -> Array:
        """Return which rows of `states` are valid inputs for an agent."""
        return self.is_valid(states)

    def parse_states(self, values: Sequence[Any]) -> Array:
        states = np.array([self.parse_state(value) for value in values])
        valid = self.is_observable(states)
        if not valid.all():
            raise BadInput(f"{values[int(valid.argmin())]} is not a state of {self.title}")
        return states

    def to_jsonable_state(self, state: Array) -> Any:
        """Return the JSON representation of `state`."""
        return state.tolist()


def is_integer_below(states: Array, limits: Sequence[int]) -> Array:
    """Return which rows of `states` hold, in each column, an integer from 0 to below its entry of `limits`."""
    is_valid = np.ones(len(states), bool)
    for column, limit in zip(np.ascontiguousarray(states.T), limits, strict=True):
        is_valid &= (column == np.floor(column)) & (column >= 0) & (column < limit)
    return is_valid
