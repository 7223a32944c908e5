"""An Atari game as a world."""

import threading
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from qscope.core.mdp import Array, Encoding, EnvBatch, FrameSpec
from qscope.game.worlds.downsampling import compute_downsampled_size
from qscope.game.worlds.specs import Capabilities, Controls, EvaluationSpec, Presentation
from qscope.game.worlds.validation import BadInput, validate_fields
from qscope.game.worlds.world import World
from qscope.game.worlds.world_types import StepResult

from .actions import build_action
from .batch import AtariEnvs
from .cache import EmulatorCache
from .emulator import (
    FRAME_SKIP,
    GAMES_WITHOUT_KEYFRAMES,
    MAX_EPISODE_FRAMES,
    AleOptions,
    Emulator,
    EmulatorConfig,
    EmulatorState,
)
from .registration import resolve_game
from .state import FRAME_STACK_SIZE, AtariState, compress_screen, decompress_screen, screen_to_frame

OBSERVED_FRAME_COUNT = 3
FRAMES_PER_SECOND = 60
START_COUNT = 16  # `sample_start` samples the states after this many consecutive resets
RECORDING_VERSION = 1  # the first number of a packed start; 0 is a recording that reloaded a snapshot before every step
TITLES = {"ms_pacman": "Ms. Pac-Man"}


@lru_cache(maxsize=16)
def _decode_frame(screen: bytes, full_resolution: bool) -> Array:
    return screen_to_frame(decompress_screen(screen), full_resolution)


def _build_start(emulator_state: EmulatorState, screen: bytes) -> AtariState:
    return AtariState((screen,), (screen,) * FRAME_STACK_SIZE, emulator_state)


def _format_status(state: AtariState, step_count: int, score: float) -> str:
    return f"step {step_count:,}   score {score:,.0f}".replace("-", "−")


class Atari(World):
    family = "atari"
    input_types = ("pixels",)
    gamma = 0.99
    n_states = 0
    is_rewindable = True
    capabilities = Capabilities(supports_background_training=False)
    controls = Controls(steps_per_second=FRAMES_PER_SECOND / FRAME_SKIP, initial_speed=1.0, has_joystick_actions=True)
    evaluation = EvaluationSpec(
        has_success_signal=False,
        is_score_based=True,
        eval_episodes=10,
        quick_eval_episodes=2,
        has_sequential_episodes=True,
        can_stall=True,
    )
    presentation = Presentation(view_name="screen", objective="Score as much as you can", format_status=_format_status)

    def __init__(self, game: str = "", /, env_args: Any = None, **settings: Any) -> None:
        self.game = resolve_game(game or "pong")
        self.ale_options = validate_fields(AleOptions, env_args or {})
        self.name = f"atari:{self.game.replace('_', '-')}"
        self.title = TITLES.get(self.game, self.game.replace("_", " ").title())
        self._apply_settings(settings, MAX_EPISODE_FRAMES // FRAME_SKIP)
        self.config = EmulatorConfig(game=self.game, ale_options=self.ale_options, max_steps=self.max_steps)
        emulator = Emulator(self.config)
        self.action_names = emulator.action_names
        self.actions = tuple(build_action(self.game, name) for name in emulator.action_names)
        self._first_screen = emulator.get_screen()
        self._screen_shape = self._first_screen.shape
        self._emulators = EmulatorCache(self.config, emulator)
        self._starts = [_build_start(self._emulators.get_newest_state(), compress_screen(self._first_screen))]
        self._starts_lock = threading.Lock()
        self._set_frame_spec(FrameSpec(OBSERVED_FRAME_COUNT, *compute_downsampled_size(*self._screen_shape[:2]), 1))

    def _set_frame_spec(self, frames: FrameSpec) -> None:
        self.frames: FrameSpec = frames
        self.field_names = ("pixel",) * frames.size
        self.full_resolution = frames[1:] == self._screen_shape

    def with_full_resolution(self) -> "Atari":
        world = copy(self)
        world._set_frame_spec(FrameSpec(FRAME_STACK_SIZE, *self._screen_shape))
        world.downsampled_world = self
        return world

    def with_seed(self, seed: int) -> "Atari":
        """Return this game with batches whose first episode is that of v5 after `reset(seed=seed)`."""
        world = copy(self)
        world.config = self.config.model_copy(update={"seed": seed})
        return world

    def sample_start(self, rng: np.random.Generator) -> AtariState:
        return self.get_start(int(rng.integers(START_COUNT)))

    def get_start(self, reset_count: int) -> AtariState:
        """Return v5's state after `reset(seed=…)` and `reset_count` further resets."""
        with self._starts_lock:
            while len(self._starts) <= reset_count:
                previous_state = self._starts[-1].emulator_state
                assert previous_state
                self._starts.append(_build_start(*self._emulators.reset(previous_state)))
        return self._starts[reset_count]

    def step(self, state: AtariState, action: int, noise: float = 0.0) -> StepResult:
        assert state.emulator_state
        emulator_state, frames, reward, status = self._emulators.step(state.emulator_state, action, noise)
        return StepResult(AtariState(tuple(frames), (*state.screens[1:], frames[-1]), emulator_state), reward, status)

    def observe(self, state: AtariState) -> Array:
        if state.observation is not None:
            return state.observation
        return np.concatenate(
            [_decode_frame(screen, self.full_resolution) for screen in state.screens[-self.frames.count :]]
        )

    def create_display_state(self, observation: Array) -> AtariState:
        return AtariState((), observation=observation)

    def render(self, state: AtariState, interpolation: float = 1.0) -> Array | None:
        """Return the screen at the fraction `interpolation` of the last step of `state`; None without frames."""
        if not state.frames:
            return None
        frame_index = min(int(interpolation * len(state.frames)), len(state.frames) - 1)
        return decompress_screen(state.frames[frame_index])

    def pack_start(self, start: AtariState) -> Array:
        if start.emulator_state and start.emulator_state.reloads_snapshots:
            return np.zeros(1)
        return np.array([RECORDING_VERSION, self._starts.index(start)])

    def unpack_start(self, packed_start: Array) -> AtariState | None:
        if packed_start.tolist() == [0]:
            start = self.get_start(0)
            if self.game in GAMES_WITHOUT_KEYFRAMES:  # reloading corrupted only its rewards
                return start
            assert start.emulator_state
            return replace(start, emulator_state=start.emulator_state._replace(reloads_snapshots=True))
        if len(packed_start) == 2 and packed_start[0] == RECORDING_VERSION and packed_start[1] in range(START_COUNT):
            return self.get_start(int(packed_start[1]))
        return None

    def create_envs(self, count: int) -> EnvBatch:
        return AtariEnvs(count, self.config, self._first_screen, self.frames.count, self.full_resolution)

    def get_state_indices(self, states: Array) -> Array:
        return np.zeros(len(states), np.int64)

    def get_encoding(self, name: str) -> Encoding:
        return self.frames.create_encoding()

    def parse_state(self, value: Any) -> Array:
        expected_shape = (FRAME_STACK_SIZE, *self._screen_shape)
        shape_text = "×".join(map(str, expected_shape))
        message = f"a state of {self.title} is its last four screens, oldest first: {shape_text} bytes"
        try:
            array = np.asarray(value)
        except ValueError:
            raise BadInput(message) from None
        if array.shape != expected_shape or array.dtype.kind not in "iuf":
            raise BadInput(message)
        if array.dtype != np.uint8 and not ((array >= 0) & (array < 256) & (array % 1 == 0)).all():
            raise BadInput(f"{message}, with integers from 0 to 255")
        screens = array[-self.frames.count :].astype(np.uint8, copy=False)
        return np.concatenate([screen_to_frame(screen, self.full_resolution) for screen in screens])

    def to_jsonable_state(self, state: Array) -> Any:
        return state.astype(np.uint8).reshape(self.frames)

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        env_args = self.ale_options.model_dump(exclude_defaults=True)
        return (
            {**description, "settings": {**description["settings"], "env_args": env_args}} if env_args else description
        )
