"""User requests to a training loop: a forced action, or a stop condition."""

from typing import NamedTuple

import numpy as np

from qscope.core.jit import inlined
from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS, Array

from .structs import make_struct_dtype

NO_STOP, STOP_AT_EPISODE_END, STOP_AT_SUCCESS, STOP_AT_STATE = range(4)
NO_ACTION = -1
REQUEST_DTYPE = make_struct_dtype("action stop stopped")


class TrainingControls(NamedTuple):
    request: Array
    stop_states: Array  # a mask, for STOP_AT_STATE
    success_return: float


def create_controls(n_states: int, success_return: float) -> TrainingControls:
    return TrainingControls(
        np.array([(NO_ACTION, NO_STOP, 0)], REQUEST_DTYPE), np.zeros(n_states, np.bool_), float(success_return)
    )


@inlined
def update_stop_flag(controls: TrainingControls, state: int, status: int, episode_return: float) -> None:
    request = controls.request[0]
    if request["stop"] == STOP_AT_STATE:
        request["stopped"] = controls.stop_states[state]
    elif request["stop"] != NO_STOP and status != RUNNING:
        request["stopped"] = (
            request["stop"] == STOP_AT_EPISODE_END
            or status == TERMINATED_SUCCESS
            or episode_return >= controls.success_return
        )
