"""An Atari game as the DQN paper observes it: the maximum of two frames, in greyscale at 84×84."""

from collections import deque
from functools import cache
from typing import Any

import numpy as np

from qscope.core.mdp import RUNNING, TRUNCATED, Array, EnvBatch, FrameSpec
from qscope.game.worlds.callback_envs import RESET_ACTION, REWARD, STATUS, CallbackEnvs
from qscope.game.worlds.validation import BadInput

from .emulator import Emulator, EmulatorConfig
from .state import AtariState, decompress_screen
from .world import Atari

FRAME_SIDE = 84
FRAME_SHAPE = (FRAME_SIDE, FRAME_SIDE, 1)
POOLED_FRAME_COUNT = 2
GREY_WEIGHTS = np.array([9798, 19235, 3735], np.int32)  # OpenCV's, in units of 2**-GREY_SHIFT
GREY_SHIFT = 15


@cache
def _compute_taps(size: int) -> tuple[Array, Array]:
    """Return the source indices and the weights, each [tap, pixel], that average `size` pixels to FRAME_SIDE."""
    scale = size / FRAME_SIDE
    starts = np.arange(FRAME_SIDE) * scale
    indices = np.floor(starts) + np.arange(np.ceil(scale) + 1)[:, None]
    overlaps = np.minimum(indices + 1, starts + scale) - np.maximum(indices, starts)
    return indices.astype(int).clip(max=size - 1), (overlaps * (overlaps > 1e-3) / scale).astype(np.float32)


def _resize_rows(image: Array) -> Array:
    indices, weights = _compute_taps(len(image))
    return np.asarray(sum(image[rows] * tap[:, None] for rows, tap in zip(indices, weights, strict=True)))


def warp_screen(screen: Array) -> Array:
    """Return the RGB `screen` in greyscale at 84×84, rounded as by OpenCV's RGB2GRAY and INTER_AREA."""
    grey = (screen @ GREY_WEIGHTS + (1 << GREY_SHIFT - 1)) >> GREY_SHIFT
    return np.rint(_resize_rows(_resize_rows(grey.T.astype(np.float32)).T)).astype(np.uint8)


def _build_observation(screens: Any, lives: int) -> Array:
    return np.append(warp_screen(np.maximum(screens[0], screens[-1])), float(lives))


class _StandardEnvs(CallbackEnvs):
    """Environments for evaluation. Each plays consecutive episodes in one emulator."""

    def __init__(self, count: int, config: EmulatorConfig, state_size: int) -> None:
        super().__init__(count, state_size, np.zeros(1))
        rows = {row.ctypes.data: (Emulator(config), row) for row in self.states}
        failures = self._failures
        constants = self.constants

        def advance_env(emulator: Emulator, row: Array, action: int, noise: float) -> None:
            screens: deque[Array] = deque(maxlen=POOLED_FRAME_COUNT)
            if action == RESET_ACTION:
                if emulator.step_count:
                    emulator.reset()
                screens.append(emulator.get_screen())
            else:
                constants[REWARD] = emulator.step(action, noise, lambda: screens.append(emulator.get_screen()))
                is_truncated = emulator.status == RUNNING and emulator.step_count >= config.max_steps
                constants[STATUS] = TRUNCATED if is_truncated else emulator.status
            row[:] = _build_observation(screens, emulator.lives)

        def handle_callback(pointer: int, action: int, noise: float) -> None:
            try:
                if not failures:
                    advance_env(*rows[pointer], action, noise)
            except BaseException as error:
                failures.append(error)

        self._set_callback(handle_callback)

    def get_world_state(self, observation: Array, is_episode_end: bool = False) -> AtariState:
        return AtariState((), observation=observation)


class StandardAtari(Atari):
    """The game of `world` for an external agent. An observation is one frame, and then the count of lives."""

    def __init__(self, world: Atari) -> None:
        vars(self).update(vars(world))
        self.downsampled_world = world.downsampled_world or world
        self._set_frame_spec(FrameSpec(1, *FRAME_SHAPE))
        self.field_names = (*self.field_names, "lives")

    def get_images(self, states: Array) -> Array:
        return states[:, :-1].astype(np.uint8).reshape(-1, *FRAME_SHAPE)

    def get_lives(self, states: Array) -> Array:
        return states[:, -1].astype(int)

    def observe(self, state: AtariState) -> Array:
        assert state.emulator_state
        screens = [decompress_screen(frame) for frame in state.frames[-POOLED_FRAME_COUNT:]]
        return _build_observation(screens, state.emulator_state.lives)

    def create_envs(self, count: int) -> EnvBatch:
        return _StandardEnvs(count, self.config, self.state_size)

    def parse_state(self, value: Any) -> Array:
        raise BadInput(f"this agent reads frames of {self.title} between the four screens of a state; use evaluate")
