"""The spaces of the `gym` package, as Gymnasium's."""

from typing import Any

import numpy as np
from gymnasium import spaces


class _SubstituteType(type):
    """The metaclass of a substitute space, whose instances include those of the Gymnasium space that it extends."""

    def __instancecheck__(cls, instance: Any) -> bool:
        is_substitute = cls.__module__ == __name__
        return isinstance(instance, cls.__mro__[1]) if is_substitute else super().__instancecheck__(instance)


class Discrete(spaces.Discrete[Any], metaclass=_SubstituteType):
    """The substitute for `gym.spaces.Discrete`, whose size `n` could be a float."""

    def __init__(self, n: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(int(n) if isinstance(n, float) and n.is_integer() else n, *args, **kwargs)


class Box(spaces.Box, metaclass=_SubstituteType):
    """The substitute for `gym.spaces.Box`, whose bounds `low` and `high` could exceed the range of its `dtype`."""

    def __init__(self, low: Any, high: Any, shape: Any = None, dtype: Any = np.float32, seed: Any = None) -> None:
        dtype = np.dtype(dtype or np.float32)
        if dtype.kind in "iu" and not np.iinfo(dtype).min <= np.min(low) <= np.max(high) <= np.iinfo(dtype).max:
            dtype = np.dtype(np.int64)
        elif dtype.kind == "f" and np.finfo(dtype).max < max(-float(np.min(low)), float(np.max(high))) < np.inf:
            dtype = np.dtype(np.float64)
        bounds: list[Any] = [bound if np.isscalar(bound) else np.asarray(bound) for bound in (low, high)]
        super().__init__(bounds[0], bounds[1], shape, dtype.type, seed)


def convert_space(space: Any) -> Any:
    """Return the Gymnasium equivalent of `space` if it belongs to an installed `gym`, and otherwise `space` itself."""
    names = [base.__name__ for base in type(space).__mro__ if base.__module__.startswith("gym.spaces.")]
    match names[:1]:
        case ["Discrete"]:
            return spaces.Discrete(int(space.n), start=int(getattr(space, "start", 0)))
        case ["Box"]:
            return Box(space.low, space.high, space.shape, space.dtype)
        case ["MultiDiscrete"]:
            return spaces.MultiDiscrete(space.nvec)
        case ["MultiBinary"]:
            return spaces.MultiBinary(space.n)
        case ["Tuple"]:
            return spaces.Tuple(map(convert_space, space.spaces))
        case ["Dict"]:
            return spaces.Dict([(key, convert_space(subspace)) for key, subspace in space.spaces.items()])
        case ["Text"]:
            return spaces.Text(space.max_length)
    return space
