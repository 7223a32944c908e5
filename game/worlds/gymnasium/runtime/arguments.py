"""A lossless JSON encoding of the arguments of an environment's constructor, for saves."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qscope.game.worlds.validation import BadInput

TYPE_KEY = "$type"
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "float": float,
    "path": Path,
    "range": lambda bounds: range(*bounds),
    # Indexing with () turns a zero-dimensional array back into a NumPy scalar.
    "numpy": lambda parts: np.array(parts[2], parts[0]).reshape(parts[1])[()],
}


def _tag_value(type_name: str, value: Any) -> dict[str, Any]:
    return {TYPE_KEY: type_name, "value": value}


def _encode_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return _tag_value("numpy", [value.dtype.str, list(value.shape), _encode_value(value.ravel().tolist())])
    if isinstance(value, float) and not math.isfinite(value):
        return _tag_value("float", repr(value))
    if value is None or isinstance(value, int | float | str):
        return value
    if type(value) is list:
        return [_encode_value(item) for item in value]
    if type(value) is tuple:
        return _tag_value("tuple", _encode_value(list(value)))
    if type(value) in (set, frozenset):
        return _tag_value(type(value).__name__, _encode_value(sorted(value, key=repr)))
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != TYPE_KEY for key in value):
            return {key: _encode_value(item) for key, item in value.items()}
        return _tag_value("dict", _encode_value([list(pair) for pair in value.items()]))
    if isinstance(value, Path):
        return _tag_value("path", str(value))
    if isinstance(value, range):
        return _tag_value("range", [value.start, value.stop, value.step])
    raise BadInput(
        f"a save cannot store env_args of type {type(value).__name__}; "
        "pass a function that constructs the environment with them"
    )


def _decode_value(value: Any) -> Any:
    if type(value) is list:
        return [_decode_value(item) for item in value]
    if type(value) is not dict:
        return value
    if TYPE_KEY in value:
        return _DECODERS[value[TYPE_KEY]](_decode_value(value["value"]))
    return {key: _decode_value(item) for key, item in value.items()}


def encode_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `arguments` as JSON. A value that JSON would alter, such as a tuple, is tagged with its type."""
    return {name: _encode_value(value) for name, value in arguments.items()}


def decode_arguments(arguments: Any) -> dict[str, Any]:
    """Invert `encode_arguments`. A value of `arguments` that is not encoded is returned unchanged."""
    if not isinstance(arguments, Mapping):
        raise BadInput(f"env_args must be a mapping of constructor arguments to values, not {type(arguments).__name__}")
    try:
        return {name: _decode_value(value) for name, value in arguments.items()}
    except (LookupError, TypeError, ValueError, OverflowError):
        raise BadInput(f"env_args holds an invalid {TYPE_KEY!r} entry") from None
