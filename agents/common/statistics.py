"""A run's statistics: counters, visit counts, the learning curve, and the last step and update."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from qscope.core.jit import inlined
from qscope.core.mdp import Array

from .structs import make_struct_dtype

# A row of the curve is one episode at first, and later a thousandth of the episodes so far.
CURVE_RESOLUTION = 1000
MAX_CURVE_ROWS = 26_000
# Episodes fill the rows in start order: among parallel environments, end order would put the shortest first.
# `episodes` is the episode count up to the end of the row, and `steps` the step at which that many had ended.
# The other fields aggregate the row's `count` finished episodes.
CURVE_ROW_DTYPE = make_struct_dtype(
    float_fields="episodes steps count total_length shortest longest total_score lowest highest"
)
COUNTERS_DTYPE = make_struct_dtype("steps episodes curve_rows curve_room")
LAST_STEP_DTYPE = make_struct_dtype("action why status length", "reward score")
# target = reward + discount × bootstrap, and new = old + rate × (target − old)
UPDATE_DTYPE = make_struct_dtype("made row action span", "reward discount bootstrap target old rate new")


class Statistics(NamedTuple):
    counters: Array
    visit_counts: Array
    curve: Array
    last_step: Array  # in the first environment
    last_update: Array
    reserved_rows: Array  # per environment, the 1-based curve row of its running episode; 0 if none is reserved


def create_statistics(n_states: int, env_count: int) -> Statistics:
    stats = Statistics(
        np.zeros(1, COUNTERS_DTYPE),
        np.zeros(n_states, np.int64),
        np.zeros(MAX_CURVE_ROWS, CURVE_ROW_DTYPE),
        np.zeros(1, LAST_STEP_DTYPE),
        np.zeros(1, UPDATE_DTYPE),
        np.zeros(env_count, np.int64),
    )
    if env_count > 1:  # a single environment's episodes end in start order, so it needs no reservation
        stats.counters["curve_rows"] = env_count
        stats.reserved_rows[:] = np.arange(1, env_count + 1)
        stats.curve["episodes"][:env_count] = stats.reserved_rows
    return stats


def get_completed_curve(arrays: Mapping[str, Array]) -> Array:
    """Return the curve in a learner's `arrays`, up to the first row that has a running episode."""
    reserved_rows = arrays["reserved_rows"]
    end = reserved_rows[reserved_rows > 0].min(initial=arrays["clock"][0]["curve_rows"] + 1)
    return arrays["curve"][: end - 1]


@inlined
def record_td_operands(
    update: Any, action: int, reward: float, discount: float, bootstrap: float, old_value: float, step_size: float
) -> None:
    """Store in the record `update` that `old_value` of `action` moves by `step_size` toward its TD target.

    The target is `reward` + `discount` × `bootstrap`.
    """
    update["made"] = 1
    update["action"] = action
    update["reward"] = reward
    update["discount"] = discount
    update["bootstrap"] = bootstrap
    update["target"] = reward + discount * bootstrap
    update["old"] = old_value
    update["rate"] = step_size


@inlined
def _reserve_row(stats: Statistics) -> int:
    """Add one episode to the last curve row, or to a new row if that is full. Return the 1-based row."""
    counters = stats.counters[0]
    episode_count = stats.curve[counters["curve_rows"] - 1]["episodes"] if counters["curve_rows"] else 0.0
    if counters["curve_room"] <= 0 and counters["curve_rows"] < MAX_CURVE_ROWS:
        counters["curve_rows"] += 1
        counters["curve_room"] = 1 + int(episode_count) // CURVE_RESOLUTION
        row = stats.curve[counters["curve_rows"] - 1]
        row["steps"] = 0
        row["count"] = 0
        row["total_length"] = 0
        row["total_score"] = 0
        row["shortest"] = 0
        row["longest"] = 0
        row["lowest"] = 0
        row["highest"] = 0
    counters["curve_room"] = max(counters["curve_room"] - 1, 0)
    stats.curve[counters["curve_rows"] - 1]["episodes"] = episode_count + 1
    return counters["curve_rows"]


@inlined
def record_episode(stats: Statistics, env_index: int, length: int, episode_return: float) -> None:
    """Record the episode that has just ended in environment `env_index`."""
    counters = stats.counters[0]
    row_number = stats.reserved_rows[env_index]
    if row_number == 0:
        row_number = _reserve_row(stats)
    row = stats.curve[row_number - 1]
    if row["count"] == 0:
        row["shortest"] = length
        row["longest"] = length
        row["lowest"] = episode_return
        row["highest"] = episode_return
    row["count"] += 1
    row["total_length"] += length
    row["total_score"] += episode_return
    row["shortest"] = min(row["shortest"], length)
    row["longest"] = max(row["longest"], length)
    row["lowest"] = min(row["lowest"], episode_return)
    row["highest"] = max(row["highest"], episode_return)

    counters["episodes"] += 1
    row_index = counters["curve_rows"] - 1
    while row_index > 0 and stats.curve[row_index - 1]["episodes"] >= counters["episodes"]:
        row_index -= 1
    stats.curve[row_index]["steps"] = counters["steps"]
    if len(stats.reserved_rows) > 1:
        stats.reserved_rows[env_index] = _reserve_row(stats)
