"""The batch of environments of a world whose dynamics are compiled."""

import numpy as np

from qscope.core.jit import compile_dynamics
from qscope.core.mdp import (
    Array,
    Dynamics,
    EnvStepError,
)


class ArrayEnvs:
    """A batch of environments that use the compiled dynamics of an `ArrayWorld`."""

    is_lost = False

    def __init__(self, dynamics: Dynamics, constants: Array, state_size: int, count: int) -> None:
        self.dynamics = compile_dynamics(dynamics)
        self.constants = constants
        self.states = np.zeros((count, state_size))

    def get_failure(self) -> BaseException:
        return EnvStepError()

    def get_world_state(self, observation: Array, is_episode_end: bool = False) -> Array:
        return observation.copy()
