"""Batches of environments that are written in Python, and that compiled code calls back into."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from qscope.core.callbacks import Callback, call_python
from qscope.core.jit import compile_dynamics, inlined
from qscope.core.mdp import FAILED, Array, Dynamics, EnvStepError

from .state_lookup import find_state_index

RESET_ACTION = -1  # the sentinel action that requests a reset
# A batch's constants: the address of its callback, the result of the last step, the bounds of the queue's unread
# entries, the layout's constants, and the queue. An entry is the reward, the status and the observation of a step or a
# reset that has been prefetched. Compiled code calls Python only when the queue is empty.
CALLBACK_ADDRESS, REWARD, STATUS, QUEUE_READ, QUEUE_END, LAYOUT_OFFSET = range(6)
ENTRY_HEADER_SIZE = 2


@inlined
def _read_or_call(constants: Array, state: Array, action: int, noise: float) -> None:
    if constants[QUEUE_READ] == constants[QUEUE_END]:
        constants[STATUS] = FAILED  # unless the call returns a result
        call_python(int(constants[CALLBACK_ADDRESS]), state, action, noise)
    if constants[QUEUE_READ] < constants[QUEUE_END]:
        offset = int(constants[QUEUE_READ])
        constants[REWARD] = constants[offset]
        constants[STATUS] = constants[offset + 1]
        for field in range(len(state)):
            state[field] = constants[offset + ENTRY_HEADER_SIZE + field]
        constants[QUEUE_READ] += ENTRY_HEADER_SIZE + len(state)


def _reset(constants: Array, state: Array, noise: Array) -> None:
    _read_or_call(constants, state, RESET_ACTION, noise[0])


def _step(constants: Array, state: Array, action: int, noise: float) -> tuple[float, int]:
    _read_or_call(constants, state, action, noise)
    return constants[REWARD], int(constants[STATUS])


def _get_state_index(constants: Array, state: Array) -> Any:
    return find_state_index(constants[LAYOUT_OFFSET:], state)


class CallbackEnvs:
    """A batch in which only each environment's step runs as Python, so the learner's loop stays compiled."""

    is_lost = False

    def __init__(self, count: int, state_size: int, layout: Array, queue_capacity: int = 0) -> None:
        self.dynamics = compile_dynamics(Dynamics(_reset, _step, _get_state_index))
        self.states = np.zeros((count, state_size))
        queue = np.zeros(queue_capacity * (ENTRY_HEADER_SIZE + state_size))
        self.constants = np.concatenate([np.zeros(LAYOUT_OFFSET), layout, queue])
        self.has_lost_life = np.zeros(count, np.bool_)
        self.arrays = dict[str, Array]()
        self._failures: list[BaseException] = []

    def _set_callback(self, handler: Callable[[int, int, float], None]) -> None:
        """Register `handler`, which receives the address of a row of `states`, the action and the noise.

        `handler` must not reference this batch: the cycle would keep the environments alive until garbage collection.
        """
        self._callback = Callback(handler)
        self.constants[CALLBACK_ADDRESS] = self._callback.address

    def get_failure(self) -> BaseException:
        return self._failures.pop() if self._failures else EnvStepError()

    def prefetch_steps(self, actions: Array, noises: Array) -> None:
        return

    def get_state(self) -> Mapping[str, Array]:
        return {}

    def set_state(self, state_dict: Mapping[str, Array]) -> None:
        return
