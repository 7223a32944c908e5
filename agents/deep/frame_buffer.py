"""The replay buffer for images. Each frame is stored once, as bytes, and an observation as the indices of its frames.

The frames are too large to copy into a checkpoint. Instead the store has spare capacity, so the frames of a recent
checkpoint have not been overwritten yet. An older checkpoint, or a save, resumes with an empty buffer.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qscope.agents.common.acting import Actor, make_struct_dtype, step_env
from qscope.agents.common.policy import Arrays
from qscope.core.jit import compiled, inlined, specialize_function
from qscope.core.mdp import RUNNING, TERMINATED, Array, ImageEnvBatch, WorldSpec

from .replay_buffer import REWARD_SAMPLE_SIZE, ReplayBuffer
from .settings import DQNSettings
from .transitions import (
    NO_INDEX,
    TransitionStorage,
    add_transition,
    compute_capacity,
    create_storage,
    select_actions,
    transform_reward,
)

SPARE_FRACTION = 0.25
MIN_SPARE_FRAMES = 2000
MAX_SPARE_FRAMES = 16_000
TRANSIENT_PREFIX = "transient/"  # of the checkpoint arrays that are valid only in this process
FRAME_COUNTERS_DTYPE = make_struct_dtype(
    "frame_count oldest_transition"
)  # frames added so far; the first valid transition
_generations = itertools.count(1)


class FrameStore(NamedTuple):
    counters: Array
    current_rows: Array  # each environment's observation: its frame indices, and then its vector features
    frames: Array  # a ring buffer [frame, byte]
    stack_size: int  # frames in an observation
    window_size: int  # the maximum number of frames that the valid transitions may span


@inlined
def _add_frame(store: FrameStore, observation: Array, stack_index: int, row: Array) -> None:
    """Store frame `stack_index` of `observation`, push its index onto `row`, and copy the vector features to `row`."""
    frame_index = store.counters[0]["frame_count"] % len(store.frames)
    frame_size = store.frames.shape[1]
    store.counters[0]["frame_count"] += 1
    frame = store.frames[frame_index]
    pixels = observation[stack_index * frame_size :]
    for byte in range(frame_size):
        frame[byte] = np.int32(pixels[byte])
    for position in range(store.stack_size - 1):
        row[position] = row[position + 1]
    row[store.stack_size - 1] = frame_index
    for feature in range(len(row) - store.stack_size):
        row[store.stack_size + feature] = observation[store.stack_size * frame_size + feature]


@inlined
def _add_initial_observation(store: FrameStore, actor: Actor, env: int) -> None:
    for stack_index in range(store.stack_size):
        _add_frame(store, actor.envs.states[env], stack_index, store.current_rows[env])


@compiled
def _add_initial_observations(store: FrameStore, actor: Actor) -> None:
    for env in range(len(store.current_rows)):
        _add_initial_observation(store, actor, env)


@compiled
def _step_and_store(
    actor: Actor, storage: TransitionStorage, store: FrameStore, actions: Array, lost_life: Array
) -> None:
    params = actor.params[0]
    counters = store.counters[0]
    for env in range(len(actions)):
        reward, _, status = step_env(actor, env, actions[env])
        stored_status = TERMINATED if lost_life[env] and params["life_ends"] else status
        stored_reward = transform_reward(params, reward, stored_status)
        index = add_transition(storage, env, actions[env], stored_reward, stored_status)
        row = store.current_rows[env]
        for field in range(len(row)):
            storage.observations[index, 0, field] = row[field]
        _add_frame(store, actor.envs.next_states[env], store.stack_size - 1, row)
        for field in range(len(row)):
            storage.observations[index, 1, field] = row[field]
        if status != RUNNING:
            _add_initial_observation(store, actor, env)
    # Each reset adds a whole stack, so with short episodes the frames are overwritten before the transitions are.
    while counters["oldest_transition"] < storage.counters[0]["stored"]:
        first_frame = int(storage.observations[counters["oldest_transition"] % len(storage.transitions), 0, 0])
        if (counters["frame_count"] - first_frame) % len(store.frames) <= store.window_size:
            break
        counters["oldest_transition"] += 1


class FrameReplayBuffer(ReplayBuffer):
    """For environments with image observations, which step in parallel with the update."""

    def __init__(self, world_spec: WorldSpec, actor: Actor, settings: DQNSettings, envs: ImageEnvBatch) -> None:
        assert world_spec.frames
        stack_size = world_spec.frames.count
        env_count = settings.worlds
        row_size = stack_size + world_spec.state_size - world_spec.frames.size
        margin = 2 * env_count * (stack_size + 1) ** 2  # the frames of a few vector steps, if each ended an episode
        window_size = compute_capacity(settings.replay_size, env_count) + margin
        self._spare_frames = min(max(int(window_size * SPARE_FRACTION), MIN_SPARE_FRAMES), MAX_SPARE_FRAMES)
        capacity = window_size + self._spare_frames + 2 * margin
        super().__init__(world_spec, actor, create_storage(capacity, env_count, row_size))
        self.frame_store = FrameStore(
            np.zeros(1, FRAME_COUNTERS_DTYPE),
            np.zeros((env_count, row_size), np.float32),
            np.zeros((capacity, world_spec.frames.size // stack_size), np.uint8),
            stack_size,
            window_size,
        )
        self._frame_counters = self.frame_store.counters[0]
        self._generation = 0  # changes whenever the frame store is cleared
        self._max_frame_count = 0  # in this generation
        self._envs = envs
        self._actions = np.zeros(env_count, np.int64)
        self._noises = np.zeros(env_count)
        q_values = np.zeros((env_count, world_spec.n_actions))
        self._select_actions = specialize_function(select_actions, actor, q_values, self._actions, self._noises)
        self._step_and_store = specialize_function(
            _step_and_store, actor, self.storage, self.frame_store, self._actions, envs.has_lost_life
        )
        self._add_initial_observations = specialize_function(_add_initial_observations, self.frame_store, actor)
        self.reset_episodes()

    @property
    def size(self) -> int:
        return 0 if self.is_invalidated else int(self.counters["stored"] - self._frame_counters["oldest_transition"])

    def step_envs(self, q_values: Array, update: Callable[[], None]) -> None:
        self._select_actions(self._actor, q_values, self._actions, self._noises)
        self._envs.prefetch_steps(self._actions, self._noises)
        update()
        self._step_and_store(self._actor, self.storage, self.frame_store, self._actions, self._envs.has_lost_life)
        self._max_frame_count = max(self._max_frame_count, int(self._frame_counters["frame_count"]))

    def decode_observations(self, rows: Array) -> Array:
        stack_size = self.frame_store.stack_size
        pixels = self.frame_store.frames[rows[:, :stack_size].astype(np.intp)].reshape(len(rows), -1)
        return np.hstack([pixels, rows[:, stack_size:]]) if rows.shape[1] > stack_size else pixels

    def compute_mean_abs_reward(self) -> float:
        return float(np.abs(self.storage.transitions["reward"][self.get_newest_indices(REWARD_SAMPLE_SIZE)]).mean())

    def get_arrays(self) -> dict[str, Array]:
        return {"counters": self.storage.counters, **self._envs.arrays}

    def get_row_counts(self) -> dict[str, int]:
        return {}

    def get_index_ranges(self) -> dict[str, tuple[int, int]]:
        return {}

    def get_saved_observations(self) -> Array:
        return np.zeros((0, self._world_spec.state_size))

    def get_transient_state(self) -> Arrays:
        if self.is_invalidated or not self._world_spec.is_rewindable:
            return {}
        state = {
            "generation": np.array([self._generation]),
            "frame_counters": self.frame_store.counters,
            "current_rows": self.frame_store.current_rows,
            "latest_indices": self.storage.latest_indices,
            **self._envs.get_state(),
        }
        return {TRANSIENT_PREFIX + name: array.copy() for name, array in state.items()}

    def _contains_frames(self, checkpoint: Arrays) -> bool:
        """Return whether no frame that `checkpoint` needs has been overwritten."""
        generation = checkpoint.get(TRANSIENT_PREFIX + "generation")
        if generation is None or generation[0] != self._generation:
            return False
        frame_count = checkpoint[TRANSIENT_PREFIX + "frame_counters"][0]["frame_count"]
        return bool(self._max_frame_count - frame_count <= self._spare_frames)

    def can_reproduce(self, checkpoint: Arrays, steps: int) -> bool:
        return self._contains_frames(checkpoint) and steps - checkpoint["clock"][0]["steps"] <= self._spare_frames

    def set_transient_state(self, checkpoint: Arrays) -> None:
        self.is_invalidated = not self._contains_frames(checkpoint)
        if self.is_invalidated:
            return
        state = {name.removeprefix(TRANSIENT_PREFIX): array for name, array in checkpoint.items()}
        self.frame_store.counters[:] = state["frame_counters"]
        self.frame_store.current_rows[:] = state["current_rows"]
        self.storage.latest_indices[:] = state["latest_indices"]
        self._envs.set_state(state)
        self._relink_transitions()

    def _relink_transitions(self) -> None:
        """Rebuild the links between transitions, so that none leads past a restored checkpoint."""
        transitions = self.storage.transitions
        latest_indices = self.storage.latest_indices
        next_indices = (np.arange(len(transitions)) + len(latest_indices)) % len(transitions)
        transitions["next"] = np.where(transitions["status"] == RUNNING, next_indices, NO_INDEX)
        transitions["next"][latest_indices[latest_indices != NO_INDEX]] = NO_INDEX

    def reset_episodes(self) -> None:
        super().reset_episodes()
        if self.is_invalidated or not self._generation or self._world_spec.is_rewindable:
            self._generation = next(_generations)
            self._max_frame_count = 0
            self.is_invalidated = False
            self._frame_counters["frame_count"] = 0
            self._frame_counters["oldest_transition"] = self.counters["stored"]
        self._add_initial_observations(self.frame_store, self._actor)
