"""Serialise a learner's arrays, and validate them on loading, because compiled code does not check bounds."""

import numpy as np

from qscope.agents.common.learner import Learner
from qscope.agents.common.policy import Arrays
from qscope.core.mdp import Array

from .container import create_corrupt_file_error

MAX_COUNTER_VALUE = 2**62


def flatten_arrays(arrays: Arrays, prefix: str = "") -> dict[str, Array]:
    """Return views of `arrays` keyed by `prefix` and name, with one view for each field of a structured array."""
    flat_arrays = {}
    for name, array in arrays.items():
        for field in array.dtype.names or [""]:
            if field:
                flat_arrays[f"{prefix}{name}.{field}"] = array[field]
            else:
                flat_arrays[f"{prefix}{name}"] = array
    return flat_arrays


def unflatten_arrays(
    flat_arrays: Arrays, prefix: str, templates: Arrays, growable_names: frozenset[str] = frozenset()
) -> dict[str, Array]:
    """Invert `flatten_arrays`: return the `flat_arrays` under `prefix`, with the shapes and dtypes of `templates`.

    Arrays in `growable_names` may have fewer rows than their template.
    """
    arrays = {}
    for name, template in templates.items():
        expected_arrays = flatten_arrays({name: template}, prefix)
        for key in expected_arrays.keys() - flat_arrays.keys():
            raise create_corrupt_file_error(f"{key} is missing")
        row_count = (
            min([len(template), *flat_arrays[next(iter(expected_arrays))].shape[:1]])
            if name in growable_names
            else len(template)
        )
        arrays[name] = np.zeros_like(template[:row_count])
        for key, field_array in flatten_arrays({name: arrays[name]}, prefix).items():
            if flat_arrays[key].shape != field_array.shape or flat_arrays[key].dtype != field_array.dtype:
                raise create_corrupt_file_error(
                    f"{key} has shape {flat_arrays[key].shape} and dtype {flat_arrays[key].dtype}; "
                    f"expected {field_array.shape} and {field_array.dtype}"
                )
            if not np.isfinite(flat_arrays[key]).all():
                raise create_corrupt_file_error(f"{key} contains a non-finite value")
            field_array[...] = flat_arrays[key]
    return arrays


def parse_learner_state(flat_arrays: Arrays, prefix: str, learner: Learner) -> dict[str, Array]:
    """Return the state under `prefix` in `flat_arrays`, validated against `learner`, whose arrays are overwritten."""
    learner_arrays = learner.get_state_arrays()
    # Saves that predate `reserved_rows` have no reservations: their running episodes get a curve row when they end.
    flat_arrays = {f"{prefix}reserved_rows": np.zeros_like(learner_arrays["reserved_rows"]), **flat_arrays}
    state = unflatten_arrays(flat_arrays, prefix, learner_arrays, frozenset(learner.get_used_row_counts()))
    for name, array in state.items():
        learner_arrays[name][: len(array)] = array
    for name, row_count in learner.get_used_row_counts().items():
        if len(state[name]) != row_count:
            raise create_corrupt_file_error(f"{name} has {len(state[name])} rows, not {row_count}")
    bounds = learner.get_index_bounds()
    for name, array in flatten_arrays(state).items():
        low, high = bounds.get(name, (0, MAX_COUNTER_VALUE))
        if array.dtype.kind == "i" and array.size and not low <= int(array.min()) <= int(array.max()) <= high:
            raise create_corrupt_file_error(f"{name} has a value outside the range {low} to {high}")
    if inconsistency := learner.find_inconsistency():
        raise create_corrupt_file_error(inconsistency)
    return state
