"""Enumeration of the states and transitions of a Munch board whose state space is small enough."""

import numpy as np

from qscope.core.jit import compiled, inlined
from qscope.core.mdp import RUNNING, TERMINATED, Array, TransitionModel
from qscope.game.worlds.state_lookup import (
    EMPTY_SLOT,
    FIRST_SLOT,
    STATE_COUNT,
    build_lookup_constants,
    find_slot,
    find_state_index,
    get_lookup_states,
)
from qscope.isolation.activity import detachable

from .board import Board
from .dynamics import CHASE_PROB, advance_state
from .state_count import compute_min_state_count

MAX_STATES = 2_000_000
MAX_ARRAY_ELEMENTS = 40_000_000
NOISE_EPSILON = 1e-13  # the offset from the end of one outcome's noise interval into the next
WALK_COUNT = 16_000
WALK_STEPS = 50
WALK_ROUNDS = 3


@inlined
def _compute_transition(
    constants: Array, state: Array, next_state: Array, action: int, noise: float
) -> tuple[float, int, float, float]:
    """Fill `next_state`; return the reward, status, probability and the noise of the next outcome."""
    for field in range(len(state)):
        next_state[field] = state[field]
    reward, status, relative_noise, probability = advance_state(constants, next_state, action, noise)
    return reward, status, probability, noise + (1 - relative_noise) * probability + NOISE_EPSILON


@compiled
def _expand_states(constants: Array, lookup: Array, states: Array, next_state: Array, expanded_count: int) -> int:
    """Add the successors of `states` from `expanded_count` on. Return the new count, stopping when full."""
    while expanded_count < lookup[STATE_COUNT]:
        for action in range(4):
            noise = 0.0
            while noise < 1 - NOISE_EPSILON:
                _, status, _, noise = _compute_transition(constants, states[expanded_count], next_state, action, noise)
                slot = FIRST_SLOT + find_slot(lookup, next_state)
                count = int(lookup[STATE_COUNT])
                if status == RUNNING and lookup[slot] == EMPTY_SLOT:
                    if count == len(states):
                        return expanded_count
                    for field in range(len(next_state)):
                        states[count, field] = next_state[field]
                    lookup[slot] = count
                    lookup[STATE_COUNT] = count + 1
        expanded_count += 1
    return expanded_count


@compiled
def _run_random_walks(constants: Array, walk_states: Array, next_state: Array, samples: Array, lengths: Array) -> None:
    """Advance `walk_states` randomly, mostly repeating the action, and skip steps that would terminate."""
    for walk in range(len(walk_states)):
        action = 0
        for step in range(samples.shape[1]):
            choice, noise = divmod(10 * samples[walk, step], 1)
            action = int(choice) if choice < 4 else action
            if _compute_transition(constants, walk_states[walk], next_state, action, noise)[1] == RUNNING:
                lengths[walk] += 1
                for field in range(len(next_state)):
                    walk_states[walk, field] = next_state[field]


def _likely_exceeds_max_states(constants: Array, start: Array) -> bool:
    """Return whether random walks from `start` collide too rarely for at most MAX_STATES states.

    Under any distribution, n samples from MAX_STATES states have about n² / (2 × MAX_STATES) collisions or more.
    """
    walk_states = np.tile(start, (WALK_COUNT, 1))
    rng = np.random.default_rng(0)
    walk_constants = constants.copy()
    walk_constants[CHASE_PROB] = walk_constants[CHASE_PROB] == 1  # any probability below 1 reaches the same states
    for _ in range(WALK_ROUNDS):
        lengths = np.zeros(WALK_COUNT, int)
        _run_random_walks(walk_constants, walk_states, start.copy(), rng.random((WALK_COUNT, WALK_STEPS)), lengths)
        # Shorter walks are cornered, and end in few distinct states.
        keys = walk_states[lengths > 0.8 * WALK_STEPS] @ rng.random(len(start))
        expected_collisions = len(keys) ** 2 / (2 * MAX_STATES)
        if len(keys) - len(np.unique(keys)) < expected_collisions - 4 * expected_collisions**0.5:
            return True
    return False


@detachable
def enumerate_states(board: Board, constants: Array, start: Array, max_states: int) -> Array | None:
    """Return a hash table of the states reachable from `start`, or None if they exceed `max_states`.

    An additional last row represents all other states.
    """
    max_states = min(max_states, MAX_ARRAY_ELEMENTS // len(start))
    states = start[None]
    expanded_count = 0
    capacity = 20_000
    while True:
        lookup = build_lookup_constants(states, min(capacity, max_states) - len(states))
        expanded_count = _expand_states(constants, lookup, get_lookup_states(lookup), start.copy(), expanded_count)
        states = get_lookup_states(lookup)[: int(lookup[STATE_COUNT])]
        if expanded_count == len(states):
            return build_lookup_constants(states, 1)
        if capacity >= max_states:
            return None
        if capacity < 50_000 and (
            compute_min_state_count(board) > max_states or _likely_exceeds_max_states(constants, start)
        ):
            return None
        capacity *= 5


@compiled
def _fill_transitions(constants: Array, lookup: Array, states: Array, next_state: Array, model: TransitionModel) -> int:
    """Fill `model` with as many transitions as fit, and return their total number."""
    count = 0
    for pair in range(4 * len(states)):
        noise = 0.0
        while noise < 1 - NOISE_EPSILON:
            reward = 0.0
            status = TERMINATED
            probability = 1.0
            row = len(states) - 1
            if pair // 4 < row:
                reward, status, probability, noise = _compute_transition(
                    constants, states[pair // 4], next_state, pair % 4, noise
                )
                row = find_state_index(lookup, next_state) if status == RUNNING and len(model.next_states) else row
            else:
                noise = 1.0
            if count < len(model.next_states):
                model.next_states[count] = row
                model.transition_probs[count] = probability
                model.rewards[count] = reward
                model.statuses[count] = status
            count += 1
        model.row_offsets[pair + 1] = count
    return count


def tabulate_transitions(constants: Array, lookup: Array) -> TransitionModel:
    """Return the transition model of the board `constants` over the states in the hash table `lookup`."""
    states = get_lookup_states(lookup)
    size = 0
    for _ in "count", "fill":
        outcomes = (np.zeros(size, dtype) for dtype in (np.int32, float, float, np.int8))
        model = TransitionModel(np.zeros(4 * len(states) + 1, np.int32), *outcomes)
        size = _fill_transitions(constants, lookup, states, states[0].copy(), model)
    return model
