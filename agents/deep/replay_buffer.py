"""Replay buffers. Each also steps the environments, so that one compiled call takes a step and stores it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from qscope.agents.common.acting import Actor
from qscope.agents.common.policy import Arrays
from qscope.core.jit import specialize_function
from qscope.core.mdp import TERMINATED_SUCCESS, Array, HostedEnvBatch, WorldSpec

from .settings import DQNSettings
from .transitions import (
    NO_INDEX,
    SAMPLE_DTYPE,
    Batch,
    TransitionStorage,
    act_and_store,
    create_storage,
    gather_batch,
    sample_batch,
    select_actions,
    step_and_store,
)

REWARD_SAMPLE_SIZE = 4096  # transitions from which the mean absolute reward is estimated


class ReplayBuffer(ABC):
    """By default it stores both observations of each transition, and a checkpoint holds all of it.

    Constructors bind their compiled functions, so that compiling is not timed as training.
    """

    is_invalidated = False  # a checkpoint was restored without the buffer's contents

    def __init__(self, world_spec: WorldSpec, actor: Actor, storage: TransitionStorage) -> None:
        self._world_spec = world_spec
        self._actor = actor
        self.storage = storage
        self.counters = storage.counters[0]
        self._sample_batch = specialize_function(
            sample_batch, actor.params, actor.rng, storage, self.create_batch(1), 0
        )

    @property
    def size(self) -> int:
        """The number of newest transitions that can be sampled."""
        return min(int(self.counters["stored"]), len(self.storage.transitions))

    @abstractmethod
    def step_envs(self, q_values: Array, update: Callable[[], None]) -> None:
        """Step each environment by its row of `q_values`, store the transitions, and call `update` once."""

    # Sampling

    def create_batch(self, batch_size: int) -> Batch:
        """Return an unfilled batch of `batch_size` samples."""
        return Batch(
            np.zeros((2, batch_size, self.storage.observations.shape[2]), np.float32),
            np.zeros((batch_size, 1), np.int64),
            np.zeros(batch_size, SAMPLE_DTYPE),
            np.zeros((batch_size, 1), np.float32),
        )

    def sample_into(self, batch: Batch) -> None:
        """Fill `batch` with uniform random transitions, or with the newest ones if replay is off."""
        self._sample_batch(self._actor.params, self._actor.rng, self.storage, batch, self.size)

    def get_batch(self, indices: Array) -> Batch:
        """Return a batch of the transitions at `indices`."""
        batch = self.create_batch(len(indices))
        gather_batch(self._actor.params, self.storage, batch, np.ascontiguousarray(indices))
        return batch

    def decode_observations(self, rows: Array) -> Array:
        """Return the observations that the stored `rows` represent."""
        return rows

    def get_newest_indices(self, count: int) -> Array:
        """Return the indices of at most `count` transitions, newest first."""
        return (self.counters["stored"] - 1 - np.arange(min(count, self.size))) % len(self.storage.transitions)

    def get_strided_indices(self, max_count: int, window_size: int) -> Array:
        """Return at most `max_count` evenly spaced indices among the newest `window_size` transitions."""
        indices = self.get_newest_indices(window_size)
        stride = math.ceil(len(indices) / max_count) | 1  # odd, so that it does not skip environments
        return indices[::stride]

    def get_rewards(self, index: int, max_count: int) -> tuple[float, ...]:
        """Return at most `max_count` consecutive rewards of one episode, from the transition at `index`."""
        transitions = self.storage.transitions
        index %= len(transitions)  # it may come from a file
        rewards: list[float] = []
        while index != NO_INDEX and len(rewards) < max_count:
            rewards.append(float(transitions[index]["reward"]))
            index = transitions[index]["next"]
        return tuple(rewards)

    def compute_mean_abs_reward(self) -> float:
        """Return the mean absolute reward of at most REWARD_SAMPLE_SIZE transitions."""
        count = min(self.counters["stored"], REWARD_SAMPLE_SIZE)
        return float(np.abs(self.storage.transitions["reward"][:count]).mean())

    # Checkpoints

    def get_arrays(self) -> dict[str, Array]:
        """Return the live arrays that a save holds, under their names in it."""
        return {
            "counters": self.storage.counters,
            "latest": self.storage.latest_indices,
            "ring": self.storage.transitions,
            "ring_states": self.storage.observations,
        }

    def get_row_counts(self) -> dict[str, int]:
        """Return the number of filled rows of each saved array that grows."""
        return {"ring": self.size, "ring_states": self.size}

    def get_index_ranges(self) -> dict[str, tuple[int, int]]:
        """Return the valid range of each saved integer field."""
        index_range = (NO_INDEX, self.size - 1)
        return {
            "ring.action": (0, self._world_spec.n_actions - 1),
            "ring.status": (0, TERMINATED_SUCCESS),
            "ring.next": index_range,
            "latest": index_range,
        }

    def get_saved_observations(self) -> Array:
        """Return every observation in the saved arrays."""
        return self.storage.observations[: self.size].reshape(-1, self._world_spec.state_size)

    def get_transient_state(self) -> Arrays:
        """Return copies of the state that a checkpoint holds in this process, and a save omits."""
        return {}

    def set_transient_state(self, checkpoint: Arrays) -> None:
        """Load the transient state in `checkpoint`."""
        return

    def can_reproduce(self, checkpoint: Arrays, steps: int) -> bool:
        """Return whether resuming from `checkpoint` reproduces the run up to step `steps`."""
        return True

    def reset_episodes(self) -> None:
        """Stop linking new transitions to the current episodes."""
        self.storage.latest_indices[:] = NO_INDEX


class SynchronousReplayBuffer(ReplayBuffer):
    """For compiled environments, which step before the update."""

    def __init__(self, world_spec: WorldSpec, actor: Actor, settings: DQNSettings) -> None:
        super().__init__(
            world_spec, actor, create_storage(settings.replay_size, settings.worlds, world_spec.state_size)
        )
        self._act_and_store = specialize_function(
            act_and_store, actor, self.storage, np.zeros((settings.worlds, world_spec.n_actions))
        )

    def step_envs(self, q_values: Array, update: Callable[[], None]) -> None:
        self._act_and_store(self._actor, self.storage, q_values)
        update()


class HostedReplayBuffer(ReplayBuffer):
    """For environments that are the user's code, which step in parallel with the update."""

    def __init__(self, world_spec: WorldSpec, actor: Actor, settings: DQNSettings, envs: HostedEnvBatch) -> None:
        super().__init__(
            world_spec, actor, create_storage(settings.replay_size, settings.worlds, world_spec.state_size)
        )
        self._envs = envs
        self._actions = np.zeros(settings.worlds, np.int64)
        self._noises = np.zeros(settings.worlds)
        q_values = np.zeros((settings.worlds, world_spec.n_actions))
        self._select_actions = specialize_function(select_actions, actor, q_values, self._actions, self._noises)
        self._step_and_store = specialize_function(step_and_store, actor, self.storage, self._actions)

    def step_envs(self, q_values: Array, update: Callable[[], None]) -> None:
        uses_replay = self._actor.params[0]["replay"]  # without replay, the update needs this step's transitions
        self._select_actions(self._actor, q_values, self._actions, self._noises)
        self._envs.prefetch_steps(self._actions, self._noises)
        if uses_replay:
            update()
        self._step_and_store(self._actor, self.storage, self._actions)
        if not uses_replay:
            update()
