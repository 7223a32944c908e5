"""The part of a batch of environments that runs in one host."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qscope.core.mdp import RUNNING, Array
from qscope.game.worlds.callback_envs import ENTRY_HEADER_SIZE

from .runner import EnvPool, EnvRunner, flatten_info

ACTION_TYPE_CODE = "H"  # an array is pickled far faster than a list


class BatchSummary(NamedTuple):
    """The current and previous episodes of the first environment, and the success flags of the batch."""

    seed: int = 0
    actions: Sequence[int] = ()
    info: dict[str, Any] = {}
    previous_seed: int = 0
    previous_actions: Sequence[int] = ()
    has_success_key: bool = False
    has_succeeded: bool = False


class RunnerBatch:
    """The runners of one shard of a batch."""

    def __init__(self, pool: EnvPool, count: int) -> None:
        self.runners = [EnvRunner(pool) for _ in range(count)]
        self._pool = pool
        self._is_seeded = [False] * count
        self._previous_episode: tuple[int, list[int]] = 0, []

    def reset_runner(self, index: int, seed: int) -> list[Any]:
        runner = self.runners[index]
        if index == 0:
            self._previous_episode = runner.seed, runner.actions
        observation = runner.reset(seed, not (self._pool.is_seeded_once and self._is_seeded[index]))
        self._is_seeded[index] = True
        return observation

    def create_summary(self) -> BatchSummary:
        first_runner = self.runners[0]
        pool = self._pool
        previous_seed, previous_actions = self._previous_episode
        actions = array(ACTION_TYPE_CODE, first_runner.actions)
        current_episode = first_runner.seed, actions, flatten_info(first_runner.info)
        previous_episode = previous_seed, array(ACTION_TYPE_CODE, previous_actions)
        return BatchSummary(*current_episode, *previous_episode, pool.has_success_key, pool.has_succeeded)

    def _build_entries(self, headers: list[tuple[float, int]], observations: list[Any]) -> Array:
        entries = np.empty((len(headers), ENTRY_HEADER_SIZE + len(observations[0])))
        entries[:, :ENTRY_HEADER_SIZE] = headers
        entries[:, ENTRY_HEADER_SIZE:] = observations
        return entries

    def reset(self, index: int, seed: int) -> tuple[Array, BatchSummary]:
        """Reset the runner at `index` with `seed`, and return its queue entry with a summary."""
        return self._build_entries([(0, RUNNING)], [self.reset_runner(index, seed)]), self.create_summary()

    def step(
        self, indices: Sequence[int], actions: Sequence[int], seeds: Sequence[int] | None, step_limit: int
    ) -> tuple[Array, BatchSummary]:
        """Step the runners at `indices` with `actions`, and return one queue entry per step, with a summary.

        With `seeds`, a runner whose episode ends or reaches `step_limit` is reset, which adds a second entry.
        """
        headers = []
        observations = []
        for position, index in enumerate(indices):
            runner = self.runners[index]
            headers.append(runner.step(actions[position]))
            observations.append(runner.observation)
            if seeds and (headers[-1][1] != RUNNING or len(runner.actions) >= step_limit):
                headers.append((0, RUNNING))
                observations.append(self.reset_runner(index, seeds[position]))
        return self._build_entries(headers, observations), self.create_summary()

    def get_step_details(self, indices: Sequence[int]) -> list[tuple[bool, dict[str, Any]]]:
        """Return the `truncated` flag and the flattened `info` of the last step of each runner at `indices`."""
        return [(self.runners[index].is_truncated, flatten_info(self.runners[index].info)) for index in indices]

    def get_successes(self) -> list[bool]:
        return [bool(runner.info.get("is_success")) for runner in self.runners]
