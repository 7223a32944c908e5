"""Flatten Gymnasium observations to lists of named numeric fields."""

import math
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qscope.core.mdp import Array
from qscope.game.worlds.validation import BadInput

MAX_VECTOR_SIZE = 8192
MAX_GRID_SIZE = 256  # a larger multidimensional Box is an image
MAX_LOOPED_FIELDS = 48  # NumPy validates more integer fields faster than a loop does
VECTOR_MARKER = "is_read_as_vector"  # the attribute of a Box that would otherwise be an image


class ObservationField(NamedTuple):
    name: str
    low: float
    high: float  # inclusive
    is_integer: bool
    is_from_box: bool = False


class IntegerBounds:
    """The bounds of those of `fields` that are integers."""

    def __init__(self, fields: list[ObservationField]) -> None:
        self._bounds = [(index, field.low, field.high) for index, field in enumerate(fields) if field.is_integer]
        indices, self._lows, self._highs = np.array(self._bounds).reshape(-1, 3).T
        self._indices = indices.astype(int)

    def contains_rows(self, observations: Array) -> Array:
        """Return which rows of `observations` have an integer within its bounds in each of these fields."""
        values = observations[:, self._indices]
        return np.asarray(((self._lows <= values) & (values <= self._highs) & (values == np.floor(values))).all(axis=1))

    def contains(self, observation: list[Any]) -> bool:
        """Return whether `observation` has an integer within its bounds in each of these fields."""
        if len(self._bounds) > MAX_LOOPED_FIELDS:
            return bool(self.contains_rows(np.array(observation, float)[None])[0])
        for index, low, high in self._bounds:
            if not (low <= observation[index] <= high and observation[index] % 1 == 0):
                return False
        return True


def is_text(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind in "US")


def list_subspaces(space: spaces.Space[Any]) -> list[tuple[Any, spaces.Space[Any]]]:
    """Return each key or index of a Dict or a Tuple with its subspace, in the space's order and without text."""
    subspaces = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)  # type: ignore[attr-defined]
    return [(key, subspace) for key, subspace in subspaces if not is_text(subspace)]


def sort_space_keys(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """Return `space` with the keys of every Dict in it sorted."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, sort_space_keys(space[key])) for key in sorted(space.spaces)])
    return spaces.Tuple(map(sort_space_keys, space.spaces)) if isinstance(space, spaces.Tuple) else space


def to_standard_space(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """Return `space` in Gymnasium's own classes, so that it can be unpickled without the user's modules."""
    if is_text(space):
        return spaces.Text(1)
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, to_standard_space(subspace)) for key, subspace in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(to_standard_space, space.spaces))
    standard_class = next(base for base in type(space).__mro__ if base.__module__.startswith("gymnasium."))
    if standard_class is type(space):
        return space
    standard_space: spaces.Space[Any] = object.__new__(standard_class)
    vars(standard_space).update({name: value for name, value in vars(space).items() if _is_plain_attribute(value)})
    return standard_space


def _is_plain_attribute(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] in ("builtins", "numpy") and not callable(value)


def list_text_keys(space: spaces.Space[Any]) -> list[str]:
    """Return the keys of the text subspaces of `space`, at any depth."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return []
    subspaces = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return [
        name for key, subspace in subspaces for name in ([str(key)] if is_text(subspace) else list_text_keys(subspace))
    ]


def is_image(space: spaces.Space[Any]) -> bool:
    """Return whether `space` is a multidimensional Box with more than MAX_GRID_SIZE elements.

    A smaller Box is read as a vector, which is lossless and may allow a transition model.
    """
    is_large_box = isinstance(space, spaces.Box) and space.low.size > MAX_GRID_SIZE and len(space.shape) > 1
    return is_large_box and not hasattr(space, VECTOR_MARKER)


def count_numbers(space: spaces.Space[Any], with_images: bool) -> int:
    """Return the size of an observation of `space`, which includes its images only `with_images`."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return sum(count_numbers(subspace, with_images) for _, subspace in list_subspaces(space))
    return 0 if is_image(space) and not with_images else math.prod(space.shape or ())


def mark_as_vector(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """Return a copy of `space` in which no Box is read as an image."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, mark_as_vector(subspace)) for key, subspace in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(mark_as_vector, space.spaces))
    marked_space = copy(space)
    setattr(marked_space, VECTOR_MARKER, True)
    return marked_space


def find_image_spaces(space: spaces.Space[Any], path: tuple[Any, ...] = ()) -> list[tuple[tuple[Any, ...], Any]]:
    """Return the key path and the subspace of each image in `space`. Each key path starts with `path`."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return [match for key, subspace in list_subspaces(space) for match in find_image_spaces(subspace, (*path, key))]
    return [(path, space)] if is_image(space) else []


def _list_subspace_fields(space: spaces.Space[Any], name: str) -> list[ObservationField]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        fields = []
        for key, subspace in list_subspaces(space):
            if isinstance(space, spaces.Dict):
                subspace_name = f"{name}.{key}".lstrip(".")
            else:
                subspace_name = f"{name}[{key}]" if name else ""
            fields += _list_subspace_fields(subspace, subspace_name)
        return fields
    if is_image(space):
        return []
    if isinstance(space, spaces.Discrete):
        bounds = [(space.start, space.start + space.n - 1)]
        is_integer = True
    elif isinstance(space, spaces.MultiDiscrete):
        bounds = list(zip(space.start.flat, (space.start + space.nvec - 1).flat, strict=True))
        is_integer = True
    elif isinstance(space, spaces.MultiBinary):
        bounds = [(0, 1)] * math.prod(space.shape)
        is_integer = True
    elif isinstance(space, spaces.Box):
        bounds = list(zip(space.low.flat, space.high.flat, strict=True))
        is_integer = space.low.dtype.kind in "iub"
    else:
        supported = "Discrete, MultiDiscrete, MultiBinary, Box, Tuple or Dict"
        raise BadInput(f"cannot read observations of type {type(space).__name__}; expected {supported}")
    return [
        ObservationField(
            f"{name}[{index}]" if name and len(bounds) > 1 else name,
            float(low),
            float(high),
            is_integer,
            isinstance(space, spaces.Box),
        )
        for index, (low, high) in enumerate(bounds)
    ]


def list_fields(space: spaces.Space[Any]) -> list[ObservationField]:
    """Return the numeric fields of `space`, excluding its image."""
    if (size := count_numbers(space, with_images=False)) > MAX_VECTOR_SIZE:
        raise BadInput(
            f"cannot read observations of {size:,} numbers; expected an image, or at most {MAX_VECTOR_SIZE:,} numbers"
        )
    fields = _list_subspace_fields(space, "state" if isinstance(space, spaces.Discrete) else "")
    if not (fields or find_image_spaces(space)):
        raise BadInput(f"the observation space {space!r:.80} has no numeric fields")
    return [field._replace(name=field.name or f"s{index}") for index, field in enumerate(fields)]


def create_flattener(space: spaces.Space[Any]) -> Callable[[Any], list[Any]]:
    """Return a fast function that flattens an observation of `space` to a list, excluding its image."""
    if is_image(space):
        return lambda observation: []
    if isinstance(space, spaces.Tuple | spaces.Dict):
        flatteners = [(key, create_flattener(subspace)) for key, subspace in list_subspaces(space)]
        return lambda observation: [number for key, flatten in flatteners for number in flatten(observation[key])]
    if isinstance(space, spaces.Discrete):
        return lambda observation: [observation] if type(observation) is int else np.ravel(observation).tolist()
    return lambda observation: (
        observation.ravel() if type(observation) is np.ndarray else np.ravel(observation)
    ).tolist()


def unflatten_observation(space: spaces.Space[Any], values: Iterator[float], image: Any = None) -> Any:
    """Consume one observation of `space` from `values`, and return its JSON form with `image` as its image."""
    if is_image(space):
        return image
    if isinstance(space, spaces.Tuple):
        return [unflatten_observation(subspace, values, image) for _, subspace in list_subspaces(space)]
    if isinstance(space, spaces.Dict):
        return {key: unflatten_observation(subspace, values, image) for key, subspace in list_subspaces(space)}
    shape = space.shape or ()
    return np.fromiter(values, float, math.prod(shape)).astype(space.dtype).reshape(shape).tolist()


def flatten_observation(space: spaces.Space[Any] | None, value: Any) -> list[Any]:
    """Return the numbers of `value`: an observation of `space`, its JSON form, or a flat list.

    Raise KeyError if `value` is a dict that lacks a key of `space`.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict) and isinstance(space, spaces.Dict):
        entries = {str(key): entry for key, entry in value.items()}  # the keys of JSON are strings
        return [
            number
            for key, subspace in list_subspaces(space)
            for number in flatten_observation(subspace, entries[str(key)])
        ]
    if not isinstance(value, list | tuple):
        return [value]
    items = [item for item in value if not isinstance(item, str)]
    subspaces: list[Any] = (
        [subspace for _, subspace in list_subspaces(space)] if isinstance(space, spaces.Tuple) else []
    )
    if len(subspaces) != len(items):
        subspaces = [None] * len(items)
    return [
        number
        for subspace, item in zip(subspaces, items, strict=True)
        for number in flatten_observation(subspace, item)
    ]
