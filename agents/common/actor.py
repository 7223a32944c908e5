"""The agent–environment interaction functions that compiled training loops call."""

from typing import NamedTuple

import numpy as np

from qscope.core.jit import compiled, inlined
from qscope.core.mdp import ILLEGAL_VALUE, RUNNING, Array, EnvBatch, WorldSpec, is_terminal

from .controls import NO_ACTION, TrainingControls, create_controls, update_stop_flag
from .env_state import EnvState, advance_env_state, create_env_state, reset_env_state
from .exploration import (
    EXPLORATORY,
    FORCED,
    REPEATED,
    SAMPLED,
    compute_exploration_level,
    fill_action_probs,
    sample_categorical,
    sample_from_values,
)
from .masks import is_illegal, mask_rows
from .rng import create_rng, sample_uniform
from .settings import Settings
from .statistics import Statistics, create_statistics, record_episode
from .structs import make_struct_dtype

ACTION_REPEAT_DTYPE = make_struct_dtype("action left")  # a random action that is being repeated


class Actor(NamedTuple):
    params: Array  # the settings, as one record
    rng: Array
    action_probs: Array  # scratch
    action_repeats: Array
    maskable_q: Array | None  # a tabular learner's values [state, table, action], where the world has masks
    envs: EnvState
    controls: TrainingControls
    stats: Statistics


def create_actor(
    world_spec: WorldSpec, envs: EnvBatch, settings: Settings, seed: int, maskable_q: Array | None
) -> Actor:
    n_states = max(world_spec.n_states, 1)
    return Actor(
        settings.to_struct(),
        create_rng(seed),
        np.zeros(world_spec.n_actions),
        np.zeros(len(envs.states), ACTION_REPEAT_DTYPE),
        maskable_q,
        create_env_state(envs, world_spec),
        create_controls(n_states, world_spec.success_return),
        create_statistics(n_states, len(envs.states)),
    )


@inlined
def should_continue(actor: Actor, until_step: int) -> bool:
    return actor.stats.counters[0]["steps"] < until_step and not actor.controls.request[0]["stopped"]


@inlined
def get_state_index(actor: Actor) -> int:
    """Return the table index of the first environment's state."""
    return actor.envs.episodes[0]["state"]


@inlined
def sample_action(actor: Actor, values: Array) -> tuple[int, int]:
    """Sample an action from the behaviour policy over `values`, and return it with its source."""
    params = actor.params[0]
    level = compute_exploration_level(params, actor.stats.counters[0])
    return sample_from_values(values, params["exploration"], level, actor.action_probs, actor.rng)


@inlined
def compute_expected_value(actor: Actor, values: Array) -> float:
    """Return the expectation of `values` under the behaviour policy."""
    params = actor.params[0]
    total = 0.0
    level = compute_exploration_level(params, actor.stats.counters[0])
    fill_action_probs(values, params["exploration"], level, actor.action_probs)
    for action in range(len(values)):
        total += actor.action_probs[action] * values[action]
    return total


@inlined
def select_action(actor: Actor, env_index: int, values: Array) -> int:
    """Return the user's forced action, else a repeated random action, else a sample based on `values`."""
    repeat = actor.action_repeats[env_index]
    request = actor.controls.request[0]
    max_repeat = actor.params[0]["hold"]
    if env_index == 0 and request["action"] != NO_ACTION and values[request["action"]] <= ILLEGAL_VALUE:
        request["action"] = NO_ACTION  # the state has changed since the key press
    if env_index == 0 and request["action"] != NO_ACTION:
        action = request["action"]
        action_source = FORCED
        request["action"] = NO_ACTION
        repeat["left"] = 0
    elif repeat["left"] > 0 and values[repeat["action"]] > ILLEGAL_VALUE:
        action = repeat["action"]
        action_source = REPEATED
        repeat["left"] -= 1
    else:
        action, action_source = sample_action(actor, values)
        if max_repeat > 1 and action_source == EXPLORATORY:  # P(duration ≥ n) = 1/n
            repeat["action"] = action
            repeat["left"] = int(min(1 / (1 - sample_uniform(actor.rng)), max_repeat)) - 1
    if env_index == 0:
        actor.stats.last_step[0]["why"] = action_source
    return action


@inlined
def select_action_from_probs(actor: Actor, probabilities: Array) -> int:
    """Return the user's forced action if it is legal, else a sample from `probabilities`."""
    request = actor.controls.request[0]
    action = request["action"]
    action_source = FORCED
    if action == NO_ACTION or is_illegal(actor.envs.states[0], actor.envs.mask_offset, action):
        action = sample_categorical(probabilities, sample_uniform(actor.rng))
        action_source = SAMPLED
    request["action"] = NO_ACTION
    actor.stats.last_step[0]["why"] = action_source
    return action


@inlined
def step_env(actor: Actor, env_index: int, action: int) -> tuple[float, int, int]:
    """Apply `action` in environment `env_index`. Return the reward, the next state index and the step status."""
    episode = actor.envs.episodes[env_index]
    stats = actor.stats
    stats.visit_counts[episode["state"]] += 1
    reward, status = advance_env_state(actor.envs, env_index, action, actor.rng)
    next_state = episode["state"]
    _apply_action_mask(actor.maskable_q, actor.envs, env_index)
    stats.counters[0]["steps"] += 1
    if env_index == 0:
        last_step = stats.last_step[0]
        last_step["action"] = action
        last_step["reward"] = reward
        last_step["status"] = status
        last_step["length"] = episode["length"]
        last_step["score"] = episode["score"]
        update_stop_flag(actor.controls, next_state, status, episode["score"])
    if status != RUNNING:
        record_episode(stats, env_index, episode["length"], episode["score"])
        _reset_episode(actor, env_index)
    return reward, next_state, status


@inlined
def get_discount(actor: Actor, status: int) -> float:
    """Return the γ of `actor`, or 0 if `status` is terminated. A truncated episode still bootstraps."""
    return 0.0 if is_terminal(status) else actor.params[0]["gamma"]


@inlined
def _reset_episode(actor: Actor, env_index: int) -> None:
    reset_env_state(actor.envs, env_index, actor.rng)
    actor.action_repeats[env_index]["left"] = 0
    _apply_action_mask(actor.maskable_q, actor.envs, env_index)


@inlined
def _apply_action_mask(q: Array | None, envs: EnvState, env_index: int) -> None:
    if q is not None:  # resolved at compile time, so unmasked worlds have no overhead
        mask_rows(q[envs.episodes[env_index]["state"]], envs.states[env_index], envs.mask_offset)


@compiled
def reset_all_episodes(actor: Actor) -> None:
    for env_index in range(len(actor.action_repeats)):
        _reset_episode(actor, env_index)
