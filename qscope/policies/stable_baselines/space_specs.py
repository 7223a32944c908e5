"""Plain descriptions of Gymnasium spaces, which a process can unpickle without the modules of a model."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qscope.core.mdp import Array

SINGLE_KEY = ""  # the key of the only part of a space that is not a Dict
UNBOUNDED = 1e30  # environments write an infinite bound as inf or as the largest float
Batch = dict[str, Array]  # observations by key, with the batch axis first


class SpaceSpec(NamedTuple):
    """A space that is not a Dict. `low` and `high` are inclusive, and have its shape."""

    type_name: str
    dtype: str
    low: Array
    high: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.low.shape)

    def format_size(self) -> str:
        if self.type_name in ("Discrete", "MultiDiscrete"):
            return f"{self.type_name}({', '.join(map(str, (self.high - self.low + 1).astype(int).flat)):.60})"
        return f"{self.type_name}({'×'.join(map(str, self.shape))})" if self.shape else self.type_name


class FrameStack(NamedTuple):
    """The parameters of VecFrameStack for one key."""

    frame_count: int
    axis: int  # of an observation: 0 or -1


def _describe_part(space: Any) -> SpaceSpec:
    if isinstance(space, spaces.Box):
        type_name, low, high = "Box", space.low, space.high
    elif isinstance(space, spaces.Discrete):
        type_name, low, high = "Discrete", space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        type_name, low, high = "MultiDiscrete", space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        type_name, low, high = "MultiBinary", np.zeros(space.shape), np.ones(space.shape)
    else:
        type_name, low, high = type(space).__name__, np.array(math.nan), np.array(math.nan)
    low, high = (np.asarray(np.asarray(bound, float).clip(-UNBOUNDED, UNBOUNDED)) for bound in (low, high))
    return SpaceSpec(type_name, str(space.dtype), low, high)


def describe_space(space: Any) -> dict[str, SpaceSpec]:
    """Return the spec of each key of `space`, or of SINGLE_KEY if it is not a Dict."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {SINGLE_KEY: space}
    return {key: _describe_part(part) for key, part in parts.items()}


def format_specs(specs: dict[str, SpaceSpec]) -> str:
    if SINGLE_KEY in specs:
        return specs[SINGLE_KEY].format_size()
    return f"Dict({', '.join(f'{key}: {spec.format_size()}' for key, spec in specs.items())})"


def to_batch(observations: Any) -> Batch:
    """Return `observations`, which are an array or a dict of arrays, by key."""
    return dict(observations) if isinstance(observations, dict) else {SINGLE_KEY: observations}


def from_batch(batch: Batch) -> Any:
    """Return `batch` as Stable-Baselines3 takes it."""
    return batch.get(SINGLE_KEY, batch)
