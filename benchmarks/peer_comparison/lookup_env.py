"""Fetch as list lookups, so that environment steps add minimal overhead to a peer's time."""

import random
from typing import Any

import gymnasium

from qscope.core.mdp import is_terminal

TransitionTable = list[list[tuple[int, float, bool]]]


def build_transition_table(world: Any) -> TransitionTable:
    """Return (next state index, reward, terminated) for each state and action of `world`."""
    steps = ([world.step(state, action) for action in range(world.n_actions)] for state in world.states)
    return [
        [(int(world.get_state_indices(step.state[None])[0]), step.reward, is_terminal(step.status)) for step in row]
        for row in steps
    ]


class LookupEnv(gymnasium.Env[Any, Any]):
    def __init__(
        self, world: Any, transitions: TransitionTable, observations: Any, space: gymnasium.Space[Any]
    ) -> None:
        self.action_space = gymnasium.spaces.Discrete(world.n_actions)
        self.observation_space = space
        self._transitions = transitions
        self._observations = observations
        self._max_steps = world.max_steps
        self._start_indices = world.list_starts()[0].tolist()
        self._rng = random.Random()
        self._state_index = 0
        self._episode_steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng.seed(seed)
        self._state_index = self._rng.choice(self._start_indices)
        self._episode_steps = 0
        return self._observations[self._state_index], {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._state_index, reward, terminated = self._transitions[self._state_index][action]
        self._episode_steps += 1
        truncated = not terminated and self._episode_steps >= self._max_steps
        return self._observations[self._state_index], reward, terminated, truncated, {}
