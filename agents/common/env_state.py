"""The state of a learner's environments, and of the current episode in each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qscope.core.jit import inlined
from qscope.core.mdp import FAILED, RESET_NOISE_SIZE, RUNNING, TRUNCATED, Array, EnvBatch, EnvStepError, WorldSpec

from .rng import sample_uniform
from .structs import make_struct_dtype

EPISODE_DTYPE = make_struct_dtype("state length", "score")  # `state` is the current state index


class EnvState(NamedTuple):
    reset: Callable[..., None]
    step: Callable[..., tuple[float, int]]
    index: Callable[..., int]
    constants: Array
    max_steps: int
    mask_offset: int
    reset_noise: Array
    field_indices: Array  # 0, 1, … for each field of a state
    states: Array
    previous_states: Array  # each environment's state before its last step
    next_states: Array  # its state after that step, before any reset
    episodes: Array


def create_env_state(envs: EnvBatch, world_spec: WorldSpec) -> EnvState:
    env_count, state_size = envs.states.shape
    return EnvState(
        *envs.dynamics,
        constants=envs.constants,
        max_steps=world_spec.max_steps,
        mask_offset=world_spec.mask_offset,
        reset_noise=np.zeros(RESET_NOISE_SIZE),
        field_indices=np.arange(state_size, dtype=np.uint32),
        states=envs.states,
        previous_states=np.zeros((env_count, state_size)),
        next_states=np.zeros((env_count, state_size)),
        episodes=np.zeros(env_count, EPISODE_DTYPE),
    )


@inlined
def reset_env_state(envs: EnvState, env_index: int, rng: Array) -> None:
    for noise_index in range(RESET_NOISE_SIZE):
        envs.reset_noise[noise_index] = sample_uniform(rng)
    envs.reset(envs.constants, envs.states[env_index], envs.reset_noise)
    episode = envs.episodes[env_index]
    episode["state"] = envs.index(envs.constants, envs.states[env_index])
    episode["length"] = 0
    episode["score"] = 0.0


@inlined
def advance_env_state(envs: EnvState, env_index: int, action: int, rng: Array) -> tuple[float, int]:
    """Apply `action` in environment `env_index`, and return the reward and the step status."""
    episode = envs.episodes[env_index]
    state = envs.states[env_index]
    # Over a range these copies become vector loads, which stall on numbers just written one by one.
    for field in envs.field_indices:
        envs.previous_states[env_index, field] = state[field]
    reward, status = envs.step(envs.constants, state, action, sample_uniform(rng))
    if status == FAILED:
        raise EnvStepError
    for field in envs.field_indices:
        envs.next_states[env_index, field] = state[field]
    episode["state"] = int(envs.index(envs.constants, state))
    episode["length"] = episode["length"] + 1
    episode["score"] = episode["score"] + reward
    return reward, TRUNCATED if status == RUNNING and episode["length"] >= envs.max_steps else status
