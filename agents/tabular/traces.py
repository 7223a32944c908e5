"""Replacing eligibility traces (Singh and Sutton, 1996), which apply each update to recent states with decay."""

from typing import Any

from qscope.agents.common.acting import Actor, make_struct_dtype
from qscope.agents.common.settings import FRACTION_STOPS, define_setting
from qscope.core.jit import inlined
from qscope.core.mdp import Array

from .base import DIVERGENCE_THRESHOLD, ValueTable

MAX_TRACES = 512
MIN_TRACE_WEIGHT = 1e-4
TRACE_DTYPE = make_struct_dtype("state action", "weight")


def create_trace_setting() -> Any:
    return define_setting(
        0,
        "Trace λ",
        "The decay rate of the eligibility traces, which apply a TD error to earlier steps.",
        ge=0,
        le=1,
        slider_stops=FRACTION_STOPS,
    )


@inlined
def update_traces(
    actor: Actor, table: ValueTable, traces: Array, count: int, state: int, action: int, change: float
) -> int:
    """Apply `change` to the first `count` traces, add one for (`state`, `action`), and return the new count."""
    decay = actor.params[0]["gamma"] * actor.params[0]["trace"]
    new_count = 0
    if decay > 0:
        for trace_index in range(1 if count == MAX_TRACES else 0, count):
            row = traces[trace_index]["state"]
            column = traces[trace_index]["action"]
            weight = traces[trace_index]["weight"] * decay
            if weight >= MIN_TRACE_WEIGHT and (row != state or column != action):
                table.q[row, column] += change * weight
                traces[new_count]["state"] = row
                traces[new_count]["action"] = column
                traces[new_count]["weight"] = weight
                new_count += 1
        traces[new_count]["state"] = state
        traces[new_count]["action"] = action
        traces[new_count]["weight"] = 1.0
        new_count += 1
        if abs(change) > DIVERGENCE_THRESHOLD:
            actor.controls.request[0]["stopped"] = 1
    return new_count
