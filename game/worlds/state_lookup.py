"""A hash table from states to row indices, stored in a constants array that compiled dynamics can read."""

import numpy as np

from qscope.core.jit import compiled, inlined
from qscope.core.mdp import Array

from .discretization import compute_bin_index

# Layout of the constants: −1, these header fields, the row index in each hash slot, and the states.
STATE_SIZE, SLOT_COUNT, STATE_COUNT, FIRST_SLOT = range(1, 5)
EMPTY_SLOT = -1


@inlined
def find_slot(constants: Array, state: Array) -> int:
    """Return the hash slot in `constants` that holds `state`, or the empty slot where it would be inserted."""
    state_size = int(constants[STATE_SIZE])
    slot_count = int(constants[SLOT_COUNT])
    hash_value = 0
    for field in range(state_size):
        hash_value = ((hash_value + (int(state[field]) & 0xFFFFFF)) * 1_103_515_245 >> 7) & 0xFFFFFFF
    slot = hash_value & (slot_count - 1)
    while constants[FIRST_SLOT + slot] != EMPTY_SLOT:
        offset = FIRST_SLOT + slot_count + int(constants[FIRST_SLOT + slot]) * state_size
        is_equal = True
        for field in range(state_size):
            is_equal &= constants[offset + field] == state[field]
        if is_equal:
            break
        slot = (slot + 1) & (slot_count - 1)
    return slot


@inlined
def find_state_index(constants: Array, state: Array) -> int:
    """Return the row index of `state`, by discretization or lookup. Unknown states share the last row."""
    if constants[0] >= 0:
        return int(compute_bin_index(constants, state))
    row = constants[FIRST_SLOT + find_slot(constants, state)]
    return int(constants[STATE_COUNT] if row == EMPTY_SLOT else row)


@compiled
def _fill_slots(constants: Array, states: Array) -> None:
    for row in range(len(states)):
        constants[FIRST_SLOT + find_slot(constants, states[row])] = row


@compiled
def _fill_indices(constants: Array, states: Array, rows: Array) -> None:
    for index in range(len(states)):
        rows[index] = find_state_index(constants, states[index])


def build_lookup_constants(states: Array, spare_capacity: int = 0) -> Array:
    """Build the hash table for `states`, with `spare_capacity` additional rows filled with −1."""
    slot_count = 1 << (2 * (len(states) + spare_capacity)).bit_length()
    state_size = states.shape[1]
    header = [-1, state_size, slot_count, len(states)]
    constants = np.concatenate(
        [header, np.full(slot_count, EMPTY_SLOT), states.ravel(), np.full(spare_capacity * state_size, -1)], dtype=float
    )
    _fill_slots(constants, np.ascontiguousarray(states, float))
    return constants


def get_lookup_states(constants: Array) -> Array:
    """Return a view of the states in `constants`, including the spare rows."""
    return constants[FIRST_SLOT + int(constants[SLOT_COUNT]) :].reshape(-1, int(constants[STATE_SIZE]))


def find_state_indices(constants: Array, states: Array) -> Array:
    rows = np.zeros(len(states), np.int64)
    _fill_indices(constants, np.ascontiguousarray(states, float), rows)
    return rows
