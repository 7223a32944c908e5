"""Estimates the number of training steps in a time slice."""

from typing import Protocol, runtime_checkable

from qscope.agents.common.learner import Learner
from qscope.core.mdp import HostedEnvBatch
from qscope.game.worlds import World

MIN_HOSTED_SLICE_SECONDS = 0.04
HOSTED_STEP_FACTOR = 1.5  # ratio of a training step's time, with resets and the update, to an environment step's
MAX_GROWTH_FACTOR = 4  # maximum ratio of a slice's steps to the steps so far, since early timings are unreliable


@runtime_checkable
class SelfTimedLearner(Protocol):
    """A learner whose loop runs in a host process, which measures the step time."""

    @property
    def step_seconds(self) -> float: ...


def _get_hosted_step_seconds(learner: Learner, world: World) -> float:
    """Return the time of a step in a loop that runs beside the user's code, or 0 for any other learner."""
    if isinstance(learner, SelfTimedLearner):
        return learner.step_seconds
    if learner.can_use_replica and isinstance(learner.envs, HostedEnvBatch) and learner.envs.prefers_hosted_loop:
        return world.capabilities.step_seconds * HOSTED_STEP_FACTOR
    return 0.0


def compute_slice_steps(learner: Learner, world: World, training_seconds: float, slice_seconds: float) -> int:
    """Return about how many steps take `slice_seconds`. The steps so far have taken `training_seconds`."""
    max_steps = MAX_GROWTH_FACTOR * learner.steps
    if step_seconds := _get_hosted_step_seconds(learner, world):
        # Each slice costs a request. Counting that as step time would shrink the slices, and so raise it again.
        return max(1, min(int(max(slice_seconds, MIN_HOSTED_SLICE_SECONDS) / step_seconds), max_steps))
    return max(learner.env_count, min(int(slice_seconds * learner.steps / (training_seconds + 1e-6)), max_steps))
