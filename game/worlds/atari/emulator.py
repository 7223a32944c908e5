"""One emulator, reset and stepped as Gymnasium's ALE/…-v5 does it.

ALE's snapshots are incomplete: they omit the video chip's progress through an unfinished frame, for example. So an
emulator never continues directly from one: `set_state` replays from an earlier snapshot and verifies the result.
"""

import os
import weakref
import zlib
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from qscope.core.mdp import RUNNING, TERMINATED, TRUNCATED, Array
from qscope.game.worlds.validation import BadInput
from qscope.game.worlds.world_types import WorldError

from .registration import import_ale

FRAME_SKIP = 4
MAX_EPISODE_FRAMES = 108_000
KEYFRAME_INTERVAL = 64  # frames; a restore replays one to two intervals
# ALE serializes this game's score counters as booleans, which a replay does not repair and a checksum cannot detect.
GAMES_WITHOUT_KEYFRAMES = {"miniature_golf"}


class AleOptions(BaseModel):
    """The arguments of Gymnasium's ALE environment that Qscope's emulator also supports."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    repeat_action_probability: float = Field(0.25, ge=0, le=1)
    full_action_space: bool = False
    mode: int | None = None
    difficulty: int | None = None


class EmulatorConfig(BaseModel):
    model_config = ConfigDict(frozen=True)

    game: str
    ale_options: AleOptions
    max_steps: int
    seed: int | None = None  # if it is set, sticky actions are those of v5 after `reset(seed=seed)`, and not replayable

    @property
    def max_frames(self) -> int:
        """v5's frame limit, which also counts the frames that select a game mode; 0 if `max_steps` raises the limit."""
        return MAX_EPISODE_FRAMES if self.max_steps * FRAME_SKIP <= MAX_EPISODE_FRAMES else 0


class Keyframe(NamedTuple):
    snapshot: bytes
    frame_count: int
    score: int


class EmulatorState(NamedTuple):
    reset_snapshot: bytes  # taken just before the episode's reset
    frame_actions: bytearray  # append-only and shared within an episode; the first `frame_count` belong to this state
    frame_count: int
    keyframe: Keyframe | None
    checksum: int
    reloads_snapshots: bool = False  # the episode is from a recording that reloaded its snapshot before every step
    lives: int = 0


class Emulator:
    """An ALE instance, initially in the state that v5 has after `reset(seed=…)`."""

    def __init__(self, config: EmulatorConfig) -> None:
        ale_py = import_ale()
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._config = config
        self._ale = ale_py.ALEInterface()
        self._parse_snapshot = ale_py.ALEState
        weakref.finalize(self, vars(self).clear)  # nanobind reports every ALE object that is alive at exit as a leak
        # `step` applies sticky actions from its `noise`, so that they can be replayed.
        self._repeat_probability = config.ale_options.repeat_action_probability
        self._ale.setFloat("repeat_action_probability", 0)
        self._ale.setInt("random_seed", 0)
        if config.seed is not None:
            self._ale.setFloat("repeat_action_probability", self._repeat_probability)
            self._ale.setInt("random_seed", np.random.SeedSequence(config.seed).generate_state(2).astype(np.int32)[1])
            self._repeat_probability = 0
        self._ale.setInt("max_num_frames_per_episode", config.max_frames)
        self._load_rom()
        actions = (
            self._ale.getLegalActionSet() if config.ale_options.full_action_space else self._ale.getMinimalActionSet()
        )
        self.action_names: list[str] = [action.name for action in actions]
        self._actions = [*actions, ale_py.Action.NOOP]  # the last is the sticky action after a reset
        self._screen_shape = (*self._ale.getScreenDims(), 3)
        self.reset()

    def _load_rom(self) -> None:
        ale = self._ale
        options = self._config.ale_options
        ale.loadROM(os.fspath(import_ale().roms.get_rom_path(self._config.game)))
        for name, value, available, set_value in (
            ("mode", options.mode, ale.getAvailableModes(), ale.setMode),
            ("difficulty", options.difficulty, ale.getAvailableDifficulties(), ale.setDifficulty),
        ):
            if value not in (None, *available):
                raise BadInput(f"{name} cannot be {value}: this game has {', '.join(map(str, available))}")
            if value is not None:
                set_value(value)

    @property
    def lives(self) -> int:
        return int(self._ale.lives())

    @property
    def step_count(self) -> int:
        return len(self._frame_actions) // FRAME_SKIP

    @property
    def status(self) -> int:
        if self._ale.game_over(with_truncation=False):
            return TERMINATED
        return TRUNCATED if self._ale.game_truncated() and not self._reloads_snapshots else RUNNING

    def get_screen(self) -> Array:
        screen = np.empty(self._screen_shape, np.uint8)
        self._ale.getScreenRGB(screen)
        return screen

    def reset(self) -> None:
        """Start the next episode. The console's RAM and random number generator carry over from the previous one."""
        self._reset_snapshot = self._take_snapshot()
        self._ale.reset_game()
        self._frame_actions = bytearray()
        self._keyframes: deque[Keyframe | None] = deque([None, None], maxlen=2)
        self._score = 0
        self._reloads_snapshots = False

    def step(self, action: int, noise: float, on_frame: Callable[[], object] | None = None) -> float:
        """Apply `action` for FRAME_SKIP frames, calling `on_frame` after each, and return the reward.

        Depending on `noise`, the previous action repeats for n frames with probability repeat_action_probability**n.
        """
        previous_action = self._frame_actions[-1] if self._frame_actions else len(self._actions) - 1
        previous_score = self._score
        repeat_probability = 1.0
        for _ in range(FRAME_SKIP):
            repeat_probability *= self._repeat_probability
            self._emulate_frame(previous_action if noise < repeat_probability else action)
            if on_frame:
                on_frame()
        return float(self._score - previous_score)

    def _emulate_frame(self, action: int) -> None:
        if self._reloads_snapshots and len(self._frame_actions) % FRAME_SKIP == 0:
            self._reload_snapshot()
        self._score += self._ale.act(self._actions[action])
        self._frame_actions.append(action)
        frame_count = len(self._frame_actions)
        if frame_count % KEYFRAME_INTERVAL == 0 and self._config.game not in GAMES_WITHOUT_KEYFRAMES:
            self._keyframes.append(Keyframe(self._take_snapshot(), frame_count, self._score))

    def _reload_snapshot(self) -> None:
        """Reproduce the effect of a reload in a version 0 recording, whose emulator had already taken one step."""
        snapshot = self._take_snapshot()
        if not self._frame_actions:
            for _ in range(FRAME_SKIP):
                self._ale.act(self._actions[0])
        self._load_snapshot(snapshot)

    def _take_snapshot(self) -> bytes:
        return self._ale.cloneState().serialize()

    def _load_snapshot(self, snapshot: bytes) -> None:
        self._ale.restoreState(self._parse_snapshot(snapshot))

    def _compute_checksum(self) -> int:
        return zlib.crc32(self._take_snapshot() + self._ale.getScreen().tobytes() + str(self._score).encode())

    def get_state(self) -> EmulatorState:
        return EmulatorState(
            self._reset_snapshot,
            self._frame_actions,
            len(self._frame_actions),
            self._keyframes[0],
            self._compute_checksum(),
            self._reloads_snapshots,
            self.lives,
        )

    def set_state(self, state: EmulatorState) -> None:
        """Replay from `state.keyframe`, or from the episode's reset if that does not reproduce `state.checksum`."""
        if (state.keyframe and self._replay_to(state, state.keyframe)) or self._replay_to(state, None):
            return
        self._load_rom()  # clears whatever a snapshot does not overwrite
        if not self._replay_to(state, None):
            step = state.frame_count // FRAME_SKIP
            raise WorldError(f"ale-py cannot restore step {step:,} of this episode of {self._config.game} exactly")

    def _replay_to(self, state: EmulatorState, keyframe: Keyframe | None) -> bool:
        """Return whether the replay reproduced `state`."""
        if keyframe:
            self._load_snapshot(keyframe.snapshot)
            self._frame_actions = state.frame_actions[: keyframe.frame_count]
            self._keyframes.extend([None, keyframe])
            self._score = keyframe.score
        else:
            self._load_snapshot(state.reset_snapshot)
            self.reset()
        self._reset_snapshot = state.reset_snapshot
        self._reloads_snapshots = state.reloads_snapshots
        for action in state.frame_actions[len(self._frame_actions) : state.frame_count]:
            self._emulate_frame(action)
        return self._compute_checksum() == state.checksum
