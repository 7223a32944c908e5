"""`qscope.make` for Atari: Gymnasium's own ALE/…-v5, with the stacked observations that Qscope's agents take."""

import weakref
from collections import deque
from typing import Any

import gymnasium
import numpy as np

from qscope.core.mdp import Array

from .atari.registration import get_v5_id
from .atari.state import screen_to_frame
from .atari.world import Atari
from .world_env import WorldEnv


class AtariEnv(WorldEnv):
    world: Atari

    def __init__(self, world: str, **settings: Any) -> None:
        super().__init__(world, **settings)
        config = self.world.config
        self._ale_env = gymnasium.make(
            get_v5_id(config.game),
            max_episode_steps=config.max_steps,
            max_num_frames_per_episode=config.max_frames,
            disable_env_checker=True,
            **config.ale_options.model_dump(),
        )
        # nanobind reports every ALE object that is alive at exit as a leak.
        weakref.finalize(self, vars(self._ale_env.unwrapped).clear)
        self._frames: deque[Array] = deque(maxlen=self.world.frames.count)

    def _push_screen(self, screen: Array, repeat_count: int = 1) -> Array:
        """Add `screen` to the frame stack, and return the observation."""
        self._frames.extend([screen_to_frame(screen, self.world.full_resolution)] * repeat_count)
        self._state = self.world.create_display_state(np.concatenate(self._frames))
        return self._get_observation()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        gymnasium.Env.reset(self, seed=seed)
        screen, info = self._ale_env.reset(seed=seed, options=options)
        return self._push_screen(screen, self.world.frames.count), info

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < self.world.n_actions:
            raise ValueError(f"the actions are 0 to {self.world.n_actions - 1}, not {action}")
        screen, reward, terminated, truncated, info = self._ale_env.step(int(action))
        return self._push_screen(screen), float(reward), terminated, truncated, info
