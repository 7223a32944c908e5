"""Parse the results of `reset` and `step`, in the form of any version of Gym."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

TRUNCATION_KEY = "TimeLimit.truncated"
StepTuple = tuple[Any, Any, bool, bool, dict[str, Any]]


class InvalidResultError(ValueError):
    """`reset` or `step` returned a value that no version of Gym defines."""


def _has_structure(space: Any, value: Any) -> bool:
    """Return whether the tuples and dicts of `value` are nested as those of `space`."""
    if isinstance(space, spaces.Dict):
        return isinstance(value, Mapping) and all(
            key in value and _has_structure(subspace, value[key]) for key, subspace in space.spaces.items()
        )
    if isinstance(space, spaces.Tuple):
        is_sequence = isinstance(value, tuple | list) or np.ndim(value) > 0
        return is_sequence and len(value) == len(space) and all(map(_has_structure, space.spaces, value))
    if isinstance(space, spaces.Discrete) and isinstance(value, tuple | list):
        return len(value) == 1
    return not (value is None or isinstance(value, Mapping))


def has_info(result: Any, space: Any) -> bool:
    """Return whether the `result` of `reset` is (observation, info), and not an observation of `space` alone."""
    if not (isinstance(result, tuple | list) and len(result) == 2):
        return False
    if isinstance(space, spaces.Tuple) and _has_structure(space, result):
        return False
    return result[1] is None or isinstance(result[1], dict)


def _is_flag(value: Any) -> bool:
    return value is None or (np.size(value) == 1 and value in (0, 1))


def parse_step(result: Any) -> StepTuple:
    """Return the `result` of `step` as Gymnasium's five values, or raise ValueError.

    `done` is a termination, unless `info` marks it as a truncation.
    """
    values = list(result) if isinstance(result, tuple | list) else []
    if len(values) == 3 and isinstance(values[2], bool | np.bool_ | None):  # an integer could be the reward
        values.append({})
    if len(values) == 4 and _is_flag(values[2]) and not isinstance(values[3], bool | np.bool_):
        is_truncated = isinstance(values[3], dict) and bool(values[2] and values[3].get(TRUNCATION_KEY))
        values[2:3] = bool(values[2]) and not is_truncated, is_truncated
    if len(values) != 5:
        raise InvalidResultError(
            f"step returned {result!r:.80}; return observation, reward, terminated, truncated, info, "
            "or as in the old Gym, observation, reward, done, info"
        )
    observation, reward, terminated, truncated, info = values
    return observation, reward, terminated, truncated, info if isinstance(info, dict) else {}


def to_old_step(result: StepTuple) -> tuple[Any, Any, bool, dict[str, Any]]:
    """Return Gymnasium's five values `result` as the four of the old Gym."""
    observation, reward, terminated, truncated, info = result
    if truncated:
        info = {**info, TRUNCATION_KEY: not terminated}
    return observation, reward, bool(terminated or truncated), info
