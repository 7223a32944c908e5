"""NumPy structured arrays, in which compiled code stores its variables so that a checkpoint can copy them."""

from typing import Any

import numpy as np


def make_struct_dtype(int_fields: str = "", float_fields: str = "") -> np.dtype[Any]:
    return np.dtype([(name, "i8") for name in int_fields.split()] + [(name, "f8") for name in float_fields.split()])


def view_as_bytes(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Return a raw view of a structured `array`, which NumPy copies faster. Return other arrays unchanged."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array


def struct_to_dict(row: Any, names: str = "") -> dict[str, Any]:
    """Return the fields `names` of `row` (by default, all) as Python numbers."""
    return {name: row[name].item() for name in names.split() or row.dtype.names}
