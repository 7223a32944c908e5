"""The replay buffer's arrays, and the compiled functions that write and sample them.

The storage is a ring buffer in which each transition links to the next transition of the same episode.
"""

from typing import Any, NamedTuple

import numpy as np

from qscope.agents.common.acting import Actor, make_struct_dtype, select_action, step_env
from qscope.agents.common.rng import sample_uniform
from qscope.core.jit import compiled, inlined
from qscope.core.mdp import RUNNING, TERMINATED, Array

from .settings import MAX_N_STEP, REWARDS_SQUARE_ROOT, REWARDS_UNCHANGED

NO_INDEX = -1
# The field names of these two dtypes are keys in saves.
TRANSITION_DTYPE = np.dtype([("action", "i2"), ("status", "i2"), ("next", "i4"), ("reward", "f8")])
COUNTERS_DTYPE = make_struct_dtype("stored updates", "largest_reward loss")
SAMPLE_DTYPE = make_struct_dtype("index n_steps", "reward discount")


class TransitionStorage(NamedTuple):
    counters: Array
    latest_indices: Array  # each environment's newest transition, or NO_INDEX at the start of an episode
    transitions: Array
    observations: Array  # [index, 0] is s, and [index, 1] is s′


class Batch(NamedTuple):
    observations: Array  # [0, sample] is s, and [1, sample] is the observation n steps later
    actions: Array  # [sample, 1]
    samples: Array  # each sample's index in the storage, its n, its discounted reward sum, and γⁿ (0 if terminal)
    targets: Array  # [sample, 1], in the units of the network's outputs


def compute_capacity(size: int, env_count: int) -> int:
    """Return `size`, raised if necessary to hold the last n steps of each of `env_count` environments."""
    return max(size, 2 * env_count * (MAX_N_STEP + 1))


def create_storage(size: int, env_count: int, row_size: int) -> TransitionStorage:
    """Return storage for at least `size` transitions of `env_count` environments, `row_size` floats an observation."""
    capacity = compute_capacity(size, env_count)
    return TransitionStorage(
        np.zeros(1, COUNTERS_DTYPE),
        np.full(env_count, NO_INDEX),
        np.zeros(capacity, TRANSITION_DTYPE),
        np.zeros((capacity, 2, row_size), np.float32),
    )


@inlined
def transform_reward(params: Any, reward: float, status: int) -> float:
    """Return the reward to learn from for a step with `reward` and `status`, under the settings `params`."""
    if status == TERMINATED and params["loss_reward"] != 0:
        return params["loss_reward"]
    if params["rewards"] == REWARDS_UNCHANGED:
        return reward
    return np.sign(reward) * (np.sqrt(abs(reward)) if params["rewards"] == REWARDS_SQUARE_ROOT else 1.0)


@inlined
def add_transition(storage: TransitionStorage, env: int, action: int, reward: float, status: int) -> int:
    """Add `action`, `reward` and `status` of environment `env` to `storage`; return the index for its observations."""
    counters = storage.counters[0]
    index = counters["stored"] % len(storage.transitions)
    counters["stored"] += 1
    counters["largest_reward"] = max(counters["largest_reward"], abs(reward))
    transition = storage.transitions[index]
    transition["action"] = action
    transition["status"] = status
    transition["reward"] = reward
    transition["next"] = NO_INDEX
    if storage.latest_indices[env] != NO_INDEX:
        storage.transitions[storage.latest_indices[env]]["next"] = index
    storage.latest_indices[env] = index if status == RUNNING else NO_INDEX
    return index


@inlined
def _step_and_store_env(actor: Actor, storage: TransitionStorage, env: int, action: int) -> None:
    params = actor.params[0]
    reward, _, status = step_env(actor, env, action)
    for _ in range(params["loss_copies"] if status == TERMINATED and params["replay"] else 1):
        index = add_transition(storage, env, action, transform_reward(params, reward, status), status)
        for field in actor.envs.field_indices:
            storage.observations[index, 0, field] = actor.envs.previous_states[env, field]
            storage.observations[index, 1, field] = actor.envs.next_states[env, field]


@compiled
def act_and_store(actor: Actor, storage: TransitionStorage, q_values: Array) -> None:
    """Step each environment of `actor` with an action selected from its row of `q_values`, and add it to `storage`."""
    for env in range(len(q_values)):
        _step_and_store_env(actor, storage, env, select_action(actor, env, q_values[env]))


@compiled
def select_actions(actor: Actor, q_values: Array, actions: Array, noises: Array) -> None:
    """Fill `actions` from `q_values`, and `noises` with each step's random number, for each environment of `actor`."""
    for env in range(len(q_values)):
        actions[env] = select_action(actor, env, q_values[env])
        noises[env] = sample_uniform(actor.rng)


@compiled
def step_and_store(actor: Actor, storage: TransitionStorage, actions: Array) -> None:
    """Step each environment of `actor` with its entry of `actions`, and add the transition to `storage`."""
    for env in range(len(actions)):
        _step_and_store_env(actor, storage, env, actions[env])


@inlined
def _fill_sample(storage: TransitionStorage, batch: Batch, row: int, first: int, n_step: int, gamma: float) -> None:
    """Sum up to `n_step` rewards from index `first`, stopping at the end of an episode or the newest transition."""
    transitions = storage.transitions
    last = first
    reward_sum = transitions[first]["reward"]
    discount = gamma
    step_count = 1
    while step_count < n_step and transitions[last]["next"] != NO_INDEX:
        last = transitions[last]["next"]
        reward_sum += discount * transitions[last]["reward"]
        discount *= gamma
        step_count += 1
    sample = batch.samples[row]
    sample["index"] = first
    sample["reward"] = reward_sum
    sample["n_steps"] = step_count
    sample["discount"] = 0.0 if transitions[last]["status"] >= TERMINATED else discount
    batch.actions[row, 0] = transitions[first]["action"]
    for field in range(batch.observations.shape[2]):
        batch.observations[0, row, field] = storage.observations[first, 0, field]
        batch.observations[1, row, field] = storage.observations[last, 1, field]


@compiled
def sample_batch(params: Array, rng: Array, storage: TransitionStorage, batch: Batch, size: int) -> None:
    """Fill `batch` from the newest `size` transitions of `storage`, drawn by `rng` under the settings `params`."""
    stored_count = storage.counters[0]["stored"]
    n_step = params[0]["n_step"]
    batch_size = len(batch.samples)
    for row in range(batch_size):
        if params[0]["replay"]:
            age = 1 + int(sample_uniform(rng) * min(size, params[0]["replay_size"]))
        else:  # each environment's newest transition that has n rewards
            age = min(size, n_step * batch_size) - row
        _fill_sample(storage, batch, row, (stored_count - age) % len(storage.transitions), n_step, params[0]["gamma"])


@compiled
def gather_batch(params: Array, storage: TransitionStorage, batch: Batch, indices: Array) -> None:
    """Fill `batch` with the transitions of `storage` at `indices`, under the settings `params`."""
    for row in range(len(indices)):
        _fill_sample(storage, batch, row, indices[row], params[0]["n_step"], params[0]["gamma"])
