"""Migrate a save from an earlier format version to the current one."""

from qscope.agents.common.policy import Arrays
from qscope.agents.common.statistics import CURVE_ROW_DTYPE
from qscope.core.mdp import Array

_V2_ARRAY_RENAMES = {
    "random": "rng",
    "lanes.held": "holds.action",
    "lanes.held_for": "holds.left",
    "lanes": "episodes",
    "before": "previous_states",
    "after": "next_states",
    "move": "last_step",
    "update": "last_update",
    "episode": "trajectory",
    "tally": "counters",
}
_V2_FIELD_RENAMES = {"cell": "state", "after": "next_state", "ahead": "bootstrap"}
_OBSERVATION_ARRAYS = ("states", "previous_states", "next_states", "sampled", "ring_states")


def migrate_v1_arrays(arrays: Arrays, state_size: int) -> dict[str, Array]:
    """Return the version 1 `arrays` in the current format, with observations truncated to `state_size`.

    Version 1 had other array names, an unstructured curve, and an episode handle after each Gymnasium observation.
    """
    migrated: dict[str, Array] = {}
    for key, array in arrays.items():
        prefix, _, old_name = key.partition("/")
        name, dot, field = _V2_ARRAY_RENAMES.get(old_name, old_name).partition(".")
        if old_name not in _V2_ARRAY_RENAMES:
            name = _V2_ARRAY_RENAMES.get(name, name)
            field = _V2_FIELD_RENAMES.get(field, field)
        if name == "curve" and array.ndim == 2:
            migrated |= {
                f"{prefix}/curve.{column_name}": column
                for column_name, column in zip(CURVE_ROW_DTYPE.names or (), array.T, strict=False)
            }
        else:
            migrated[f"{prefix}/{name}{dot}{field}"] = (
                array[..., :state_size] if name in _OBSERVATION_ARRAYS and array.ndim else array
            )
    return migrated
