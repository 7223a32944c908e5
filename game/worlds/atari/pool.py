"""The emulators of a batch of environments. A pool may be hosted in a worker, to run in parallel with the learner."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from qscope.core.mdp import RUNNING, TRUNCATED, Array

from .emulator import Emulator, EmulatorConfig, EmulatorState
from .state import screen_to_frame

StepRequest = tuple[int, int, float]  # environment index, action and noise
PoolState = dict[int, EmulatorState | None]  # by environment index; None stands for a new emulator


class EmulatorStepResult(NamedTuple):
    frame: Array
    reward: float
    status: int
    has_lost_life: bool
    screen: Array | None  # for environment 0 only


class EmulatorPool:
    def __init__(self, config: EmulatorConfig, full_resolution: bool) -> None:
        self._config = config
        self._full_resolution = full_resolution
        self._emulators: dict[int, Emulator] = defaultdict(partial(Emulator, config))

    def step(
        self, pending_states: Mapping[int, EmulatorState | None], requests: Sequence[StepRequest]
    ) -> list[EmulatorStepResult]:
        """Apply `pending_states`, then step once for each request."""
        for env, state in pending_states.items():
            if state is None:
                self._emulators.pop(env, None)
            else:
                self._emulators[env].set_state(state)
        return [self._step_env(*request) for request in requests]

    def _step_env(self, env: int, action: int, noise: float) -> EmulatorStepResult:
        emulator = self._emulators[env]
        previous_lives = emulator.lives
        reward = emulator.step(action, noise)
        status = emulator.status
        if status == RUNNING and emulator.step_count >= self._config.max_steps:
            status = TRUNCATED
        return self._build_result(env, reward, status, emulator.lives < previous_lives)

    def reset(self, env: int) -> EmulatorStepResult:
        self._emulators[env].reset()
        return self._build_result(env, 0.0, RUNNING, False)

    def _build_result(self, env: int, reward: float, status: int, lost_life: bool) -> EmulatorStepResult:
        screen = self._emulators[env].get_screen()
        frame = screen_to_frame(screen, self._full_resolution)
        return EmulatorStepResult(frame, reward, status, lost_life, screen if env == 0 else None)

    def get_state(self) -> PoolState:
        return {env: emulator.get_state() for env, emulator in self._emulators.items()}
