"""Enumerate a discrete Gymnasium action space, and parse action masks in each supported convention."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from qscope.core.mdp import MASK_BITS_PER_FIELD, Array
from qscope.game.worlds.validation import BadInput

from .action_names import read_action_names
from .spaces import list_subspaces, to_standard_space

MAX_ACTIONS = 4096
MAX_COUNTED_DIMENSIONS = 64  # a message gives the exact number of combinations up to this many
MASK_KEYS = ("action_mask", "action_masks")
_BIT_VALUES = 1 << np.arange(MASK_BITS_PER_FIELD)


def _list_ranges(space: spaces.Space[Any]) -> list[range]:
    """Return the values of each dimension of `space`, or raise TypeError if it is not discrete."""
    if isinstance(space, spaces.Tuple | spaces.Dict) and len(list_subspaces(space)) == len(space):
        return [values for _, subspace in list_subspaces(space) for values in _list_ranges(subspace)]
    if isinstance(space, spaces.Discrete):
        return [range(int(space.start), int(space.start + space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return [range(start, start + size) for start, size in zip(space.start.flat, space.nvec.flat, strict=True)]
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    raise TypeError


def _build_action(space: spaces.Space[Any], values: Iterator[int]) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_build_action(subspace, values) for subspace in space.spaces)
    if isinstance(space, spaces.Dict):
        return {key: _build_action(subspace, values) for key, subspace in space.spaces.items()}
    if isinstance(space, spaces.Discrete):
        return next(values)
    shape = space.shape or ()
    return np.fromiter(values, space.dtype, math.prod(shape)).reshape(shape)


def _flatten_mask(space: spaces.Space[Any], mask: Any) -> list[Any]:
    """Concatenate the per-dimension masks of `mask`, which is in the form that `space.sample(mask)` takes."""
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        return [entry for key, subspace in space.spaces.items() for entry in _flatten_mask(subspace, mask[key])]
    if isinstance(space, spaces.Tuple) and isinstance(mask, tuple | list) and len(mask) == len(space):
        return [
            entry for subspace, item in zip(space.spaces, mask, strict=True) for entry in _flatten_mask(subspace, item)
        ]
    if isinstance(space, spaces.MultiBinary) and np.shape(mask) == space.shape:
        # 0 and 1 force that value, and 2 allows both.
        return [is_allowed for entry in np.ravel(mask).tolist() for is_allowed in (entry != 1, entry != 0)]
    if isinstance(mask, tuple | list):
        return [entry for item in mask for entry in _flatten_mask(spaces.Space(), item)]
    return np.ravel(mask).tolist()


class ActionTable:
    """The joint actions of an environment, in row-major order."""

    def __init__(self, env: Any, name: str) -> None:
        self.space = to_standard_space(env.action_space)
        try:
            ranges = _list_ranges(self.space)
        except TypeError:
            raise BadInput(f"{name} has actions {self.space}; Q-learning needs a discrete set of actions") from None
        sizes = [len(values) for values in ranges]
        if (count := math.prod(sorted(sizes)[-MAX_COUNTED_DIMENSIONS:])) > MAX_ACTIONS:
            qualifier = "at least " if len(sizes) > MAX_COUNTED_DIMENSIONS else ""
            raise BadInput(f"{name} has {qualifier}{count:,} actions; the limit is {MAX_ACTIONS:,}")
        combinations = list(itertools.product(*ranges))
        self.values = tuple(_build_action(self.space, iter(combination)) for combination in combinations)
        self.labels = tuple(
            action_name or f"Action {','.join(map(str, values))}"
            for action_name, values in zip(read_action_names(env, self.values), combinations, strict=True)
        )
        self.flat_mask_size = sum(sizes)
        # [action, dimension]: the index of each action's value in the concatenated per-dimension masks.
        self.flat_mask_indices: Array = np.indices(sizes).reshape(len(sizes), -1).T + np.cumsum([0, *sizes[:-1]])

    def parse_mask(self, mask: Any) -> Array:
        """Return whether `mask` allows each joint action, or raise ValueError.

        `mask` has one array for each dimension (Gymnasium), their concatenation (sb3-contrib), or one entry for
        each joint action. Where the last two have the same length, it is read as the concatenation.
        """
        try:
            is_discrete = isinstance(self.space, spaces.Discrete)
            entries = np.ravel(mask if is_discrete else _flatten_mask(self.space, mask))
        except (LookupError, TypeError, ValueError):
            entries = np.zeros(0)
        dimension_count = self.flat_mask_indices.shape[1]
        legal_flags = entries == 1
        if np.count_nonzero(legal_flags) + np.count_nonzero(entries == 0) < len(entries):
            raise ValueError("its entries must be 1 for a legal action and 0 for an illegal one")
        if dimension_count > 1 and len(entries) == self.flat_mask_size:
            return legal_flags[self.flat_mask_indices].all(axis=1)
        if len(entries) == len(self.values):
            return legal_flags
        expected = f"one entry for each of the {len(self.values)} actions"
        if dimension_count > 1:
            expected = f"one array for each of the {dimension_count} dimensions of {self.space}, or {expected}"
        raise ValueError(f"it must have {expected}")

    def pack_mask(self, mask: Any) -> list[int]:
        """Return the illegal actions of `mask` as the bit fields that follow an observation, or raise ValueError."""
        legal_flags = self.parse_mask(mask)
        if not np.count_nonzero(legal_flags):
            raise ValueError("it must leave at least one action legal")
        bits = np.zeros((-(-len(legal_flags) // MASK_BITS_PER_FIELD), MASK_BITS_PER_FIELD), np.int64)
        bits.ravel()[: len(legal_flags)] = ~legal_flags
        return bits.dot(_BIT_VALUES).tolist()


def get_mask_entry(container: Any) -> Any:
    """Return the mask in `container`, an `info` or a Dict observation, or None."""
    if isinstance(container, dict):
        for key in MASK_KEYS:
            if key in container:
                return container[key]
    return None
