"""Construction of a finite world's transition model by calling its step function on every state."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qscope.core.jit import compiled_allocating
from qscope.core.mdp import TERMINATED, Array


@compiled_allocating
def tabulate_transitions(
    step: Callable[..., Any],
    get_state_index: Callable[..., Any],
    constants: Array,
    states: Array,
    is_valid: Array,
    n_actions: int,
    noise_outcomes: Array,
) -> tuple[Array, Array, Array, Array, Array]:
    """Return the arrays of a `TransitionModel` by calling `step` on `states` with each of `noise_outcomes`.

    States for which `is_valid` is False terminate with reward 0.
    """
    capacity = len(states) * n_actions * len(noise_outcomes)
    row_offsets = np.zeros(len(states) * n_actions + 1, np.int32)
    next_states = np.empty(capacity, np.int32)
    statuses = np.empty(capacity, np.int8)
    transition_probs = np.empty(capacity)
    rewards = np.empty(capacity)
    state = np.empty(states.shape[1])
    count = 0
    for pair in range(len(row_offsets) - 1):
        row, action = divmod(pair, n_actions)
        for outcome in range(len(noise_outcomes)):
            for field in range(len(state)):
                state[field] = states[row, field]
            reward, status = (
                step(constants, state, action, noise_outcomes[outcome, 0]) if is_valid[row] else (0.0, TERMINATED)
            )
            next_state = get_state_index(constants, state)
            slot = row_offsets[pair]
            while slot < count and (next_states[slot] != next_state or statuses[slot] != status):
                slot += 1
            if slot == count:
                next_states[slot] = next_state
                statuses[slot] = status
                transition_probs[slot] = 0.0
                rewards[slot] = reward
                count += 1
            if noise_outcomes[outcome, 1] > 0:  # outcomes that differ only in reward are merged, with their mean reward
                transition_probs[slot] += noise_outcomes[outcome, 1]
                rewards[slot] += (reward - rewards[slot]) * noise_outcomes[outcome, 1] / transition_probs[slot]
        row_offsets[pair + 1] = count
    return row_offsets, next_states[:count], transition_probs[:count], rewards[:count], statuses[:count]
