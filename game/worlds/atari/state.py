"""The state of an Atari game, compressed so that one can be stored for every step."""

import zlib
from dataclasses import dataclass

import numpy as np

from qscope.core.mdp import Array
from qscope.game.worlds.downsampling import downsample

from .emulator import EmulatorState

SCREEN_WIDTH = 160
FRAME_STACK_SIZE = 4


def compress_screen(screen: Array) -> bytes:
    return zlib.compress(screen.tobytes(), 1)


def decompress_screen(screen: bytes) -> Array:
    return np.frombuffer(zlib.decompress(screen), np.uint8).reshape(-1, SCREEN_WIDTH, 3)


def screen_to_frame(screen: Array, full_resolution: bool) -> Array:
    """Return `screen` as one flat frame of an observation."""
    return (screen if full_resolution else downsample(screen, grayscale=True)).ravel()


@dataclass(frozen=True, eq=False)
class AtariState:
    """A game state. A display-only state, such as a learner's, has an `observation` and no `emulator_state`."""

    frames: tuple[bytes, ...]  # the compressed screen of each frame of the last step
    screens: tuple[bytes, ...] = ()  # the final screen of each of the last four steps, oldest first
    emulator_state: EmulatorState | None = None
    observation: Array | None = None
