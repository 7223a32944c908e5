"""A copy of a learner in the worker that holds its environment, so that a step needs no round trip.

The learner in Qscope's process stays complete: it takes the replica's checkpoint after every slice of training. Both
step the same environment with the same random stream, so the results are bit-identical in either.
"""

from functools import partial
from typing import Any, NamedTuple

from qscope.core.mdp import Array, EnvBatch, EnvStepError

from .controls import STOP_AT_STATE
from .policy import Arrays

MIN_RUN_STEPS = 2000  # a shorter run does not amortize loading the compiled loop in the worker
MIN_SLICE_STEPS = 10
BYTES_PER_ROUND_TRIP = 50_000  # of a checkpoint: what is copied in the time of one step's round trip


class _SliceRequest(NamedTuple):
    until_step: int
    settings: Any
    request: Array
    stop_states: Array | None
    checkpoint: Arrays | None  # None if the replica is current


def _train_slice(
    envs: EnvBatch, learner: Any, slice_request: _SliceRequest
) -> tuple[Arrays, Array, BaseException | None]:
    """Train `learner` in the worker. Return its checkpoint, request record and environment error, if any."""
    controls = learner.actor.controls
    if slice_request.checkpoint is not None:
        learner.restore_checkpoint(slice_request.checkpoint)
    if slice_request.settings != learner.settings:
        learner.update_settings(slice_request.settings)
    controls.request[:] = slice_request.request
    if slice_request.stop_states is not None:
        learner.set_stop_states(slice_request.stop_states)
    failure = None
    try:
        learner.run_training_loop(slice_request.until_step)
    except EnvStepError:
        failure = envs.get_failure()
    return learner.create_checkpoint(), controls.request, failure


class Replica:
    def __init__(self, learner_class: Any, settings: Any, seed: int) -> None:
        self._factory = partial(learner_class, settings=settings, seed=seed)
        self._handle: Any = None
        self._checkpoint_bytes = 0
        self.is_current = False

    def is_faster(self, learner: Any, until_step: int) -> bool:
        """Return whether training up to step `until_step` takes less time in the worker, with the copying."""
        if until_step < MIN_RUN_STEPS:
            return False
        if not self._checkpoint_bytes:
            self._measure_checkpoint(learner.create_checkpoint())
        return until_step - learner.steps >= MIN_SLICE_STEPS + self._checkpoint_bytes / BYTES_PER_ROUND_TRIP

    def _measure_checkpoint(self, checkpoint: Arrays) -> None:
        self._checkpoint_bytes = sum(array.nbytes for array in checkpoint.values())

    def learn(self, learner: Any, until_step: int) -> None:
        """Train `learner` up to step `until_step`. Raise EnvStepError if its environment fails."""
        envs = learner.envs
        controls = learner.actor.controls
        if self._handle is None or not self._handle.host.is_alive:
            self._handle = envs.create_in_host(self._factory)
            self.is_current = False
        stop_states = controls.stop_states if controls.request[0]["stop"] == STOP_AT_STATE else None
        checkpoint = None if self.is_current else learner.create_checkpoint()
        self.is_current = False
        slice_request = _SliceRequest(until_step, learner.settings, controls.request, stop_states, checkpoint)
        checkpoint, controls.request[:], failure = envs.call_in_host(_train_slice, self._handle, slice_request)
        learner.restore_checkpoint(checkpoint)
        self._measure_checkpoint(checkpoint)
        self.is_current = True
        if failure:
            envs.add_failure(failure)
            raise EnvStepError
