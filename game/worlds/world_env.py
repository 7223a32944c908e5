"""A Gymnasium adapter for Qscope's worlds, for user scripts."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from qscope.core.mdp import TRUNCATED, Array, is_terminal

from .findings import ActionSequence
from .gymnasium.live_world import LiveGymWorld
from .registry import open_world
from .validation import create_unknown_name_error
from .world import World
from .world_types import Origin, State

MAX_ONE_HOT_SIZE = 4096  # libraries encode a MultiDiscrete space one-hot, counting from 0


class WorldInput:
    """The observations that `make` gives for `world`: its states, or their encoding `name` for a neural network."""

    def __init__(self, world: World, name: str | None) -> None:
        if name not in (None, *world.input_types):
            raise create_unknown_name_error("input", name, world.input_types)
        self.world = world.with_full_resolution() if name is None else world
        self._encoding = None if name is None else world.get_encoding(name)
        self.space = self._create_space()

    def _create_space(self) -> spaces.Space[Array]:
        world = self.world
        if world.frames and world.is_rewindable:
            return spaces.Box(0, 255, tuple(world.frames), np.uint8)
        if self._encoding:
            return spaces.Box(-np.inf, np.inf, self._encoding.shape, np.float32)
        if not world.bounds:
            return spaces.Box(-np.inf, np.inf, (len(world.field_names),), np.float64)
        lows, highs = world.bounds
        if lows.min() >= 0 and (highs + 1).sum() <= MAX_ONE_HOT_SIZE:
            return spaces.MultiDiscrete(highs + 1)
        return spaces.Box(lows, np.maximum(highs, lows + 1), dtype=np.int64)

    def encode(self, states: Array) -> Array:
        """Return the element of `space` for each of `states`."""
        observations = self._encoding.encode(states) if self._encoding else states[:, : len(self.world.field_names)]
        return observations.astype(self.space.dtype).reshape(len(states), *self.space.shape or ())


class WorldEnv(gymnasium.Env[Array, np.int64]):
    """A world as an environment, such as `WorldEnv("fetch:8", goal_reward=10)`.

    An observation is the state, or its encoding for a neural network if `input` names one.
    """

    def __init__(
        self, world: Origin = "fetch", render_mode: None = None, input: str | None = None, **settings: Any
    ) -> None:
        self._input = WorldInput(open_world(world, settings), input)
        self.world = self._input.world
        self.action_space = spaces.Discrete(self.world.n_actions)
        self.observation_space = self._input.space
        if self.world.tabular is not None:
            self.world = self.world.tabular.live_world or self.world
        self._state: State = None
        self._step_count = 0

    def _get_observation(self) -> Array:
        return self._input.encode(self.world.observe(self._state)[None])[0]

    def action_masks(self) -> Array:
        """Return whether each action is legal, as sb3-contrib's MaskablePPO asks for it."""
        return np.isin(np.arange(self.world.n_actions), self.world.get_legal_actions(self._state))

    def _get_info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8)} if self.world.mask_offset else {}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and isinstance(self.world, LiveGymWorld):
            self._state = self.world.replay_actions(ActionSequence(seed))
        else:
            self._state = self.world.sample_start(self.np_random)
        self._step_count = 0
        return self._get_observation(), self._get_info()

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < self.world.n_actions:
            raise ValueError(f"the actions are 0 to {self.world.n_actions - 1}, not {action}")
        self._state, reward, status = self.world.step(self._state, int(action), self.np_random.random())
        self._step_count += 1
        terminated = is_terminal(status)
        truncated = status == TRUNCATED or (not terminated and self._step_count >= self.world.evaluation_limit)
        return self._get_observation(), reward, terminated, truncated, self._get_info()
