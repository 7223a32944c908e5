"""Two encodings of a Munch state for function approximation: named features, and planes centred on the player."""

import numpy as np

from qscope.core.jit import compiled_allocating, inlined
from qscope.core.mdp import MASK_BITS_PER_FIELD, Array, Encoding

from . import dynamics
from .dynamics import (
    BIT_CELLS_OFFSET,
    DOT_COUNT,
    FIRST_GHOST,
    GHOST_SIZE,
    HEADING,
    MAX_DISTANCE,
    NEXT_CELL,
    NO_INDEX,
    SCARED_TIMER,
    WIDTH,
    get_bits_offset,
    get_cell,
    get_cell_field,
    get_distance,
    is_bit_set,
)

# Each feature describes the cell that an action leads to.
FEATURE_TITLES = {
    "bias": "always on",
    "ghost": "ghost a step away",
    "dot": "eats a dot",
    "way": "way to next dot",
    "prey": "scared ghost near",
    "ghost-2": "ghost two away",
    "cornered": "cornered",
}
FEATURE_COUNT = len(FEATURE_TITLES)
BIAS, GHOST_NEAR, EATS_DOT, DOT_DISTANCE, SCARED_GHOST_NEAR, GHOST_TWO_AWAY, CORNERED = range(FEATURE_COUNT)
DOT_DISTANCE_SCALE = 100  # the distance to the nearest dot at which that feature is 0.5
ESCAPE_STEPS = 5  # the player is cornered unless it can safely move this many steps
PLANE_NAMES = ("walls", "dots", "powers", "ghosts", "scared", "came from", "way")
WALL_PLANE, DOT_PLANE, POWER_PLANE, GHOST_PLANE, SCARED_GHOST_PLANE, GHOST_PREVIOUS_PLANE, PATH_PLANE = range(
    len(PLANE_NAMES)
)
VIEW_RADIUS = 3
VIEW_SIZE = 2 * VIEW_RADIUS + 1
PLANE_COUNT = len(PLANE_NAMES)


@inlined
def _find_nearest_dot(constants: Array, state: Array, cell: int) -> tuple[int, float]:
    """Return the dot nearest to `cell` and its distance, or `cell` and 0 if no dot remains."""
    for action in -1, 0, 3, 1, 2:  # check adjacent cells first, in row-major order as below, to avoid a full search
        other_cell = cell if action < 0 else get_cell_field(constants, cell, NEXT_CELL + action)
        bit = get_cell_field(constants, other_cell, dynamics.BIT_INDEX)
        if bit < constants[DOT_COUNT] and is_bit_set(constants, state, bit):
            return other_cell, 0.0 if other_cell == cell else 1.0
    nearest_cell = cell
    min_distance = float(MAX_DISTANCE)
    bits_offset = get_bits_offset(constants)
    for word in range(int(constants[dynamics.DOT_WORD_COUNT])):
        bits = int(state[bits_offset + word])
        bit = word * MASK_BITS_PER_FIELD
        while bits:
            if bits & 1:
                other_cell = int(constants[int(constants[BIT_CELLS_OFFSET]) + bit])
                if get_distance(constants, cell, other_cell) < min_distance:
                    nearest_cell = other_cell
                    min_distance = get_distance(constants, cell, other_cell)
            bits = bits >> 1
            bit = bit + 1
    return nearest_cell, min_distance if min_distance < MAX_DISTANCE else 0.0


@inlined
def _compute_threat_distance(constants: Array, state: Array, cell: int) -> float:
    """Return the minimum number of steps in which a ghost can reach `cell` and not be scared."""
    min_distance = float(MAX_DISTANCE)
    for ghost in range(FIRST_GHOST, get_bits_offset(constants), GHOST_SIZE):
        min_distance = min(
            min_distance,
            max(get_distance(constants, cell, get_cell(constants, state, ghost)), state[ghost + SCARED_TIMER]),
        )
    return min_distance


@inlined
def _is_cornered(constants: Array, state: Array, cell: int) -> bool:
    """Return whether a ghost is near `cell` and would be first to every cell at distance ESCAPE_STEPS."""
    if _compute_threat_distance(constants, state, cell) > ESCAPE_STEPS + 2:
        return False
    center_y, center_x = divmod(cell, int(constants[WIDTH]))
    for y in range(max(center_y - ESCAPE_STEPS, 0), min(center_y + ESCAPE_STEPS + 1, int(constants[dynamics.HEIGHT]))):
        for x in range(max(center_x - ESCAPE_STEPS, 0), min(center_x + ESCAPE_STEPS + 1, int(constants[WIDTH]))):
            other_cell = y * int(constants[WIDTH]) + x
            is_escape_cell = (
                get_cell_field(constants, other_cell, dynamics.FLOOR_INDEX) != NO_INDEX
                and get_distance(constants, cell, other_cell) == ESCAPE_STEPS
            )
            if is_escape_cell and _compute_threat_distance(constants, state, other_cell) > ESCAPE_STEPS + 1:
                return False
    return True


def compute_features(constants: Array, state: Array, features: Array) -> None:
    """Fill `features` with the FEATURE_COUNT features of each action in `state`, in action order."""
    for action in range(4):
        cell = get_cell_field(constants, get_cell(constants, state, 0), NEXT_CELL + action)
        action_features = features[action * FEATURE_COUNT :]
        action_features[BIAS] = 1
        action_features[GHOST_NEAR] = 0
        action_features[SCARED_GHOST_NEAR] = 0
        action_features[GHOST_TWO_AWAY] = 0
        for ghost in range(FIRST_GHOST, get_bits_offset(constants), GHOST_SIZE):
            distance = get_distance(constants, cell, get_cell(constants, state, ghost))
            if state[ghost + SCARED_TIMER] > distance + 1:  # the ghost is still scared on arrival
                action_features[SCARED_GHOST_NEAR] = max(action_features[SCARED_GHOST_NEAR], 1 / (1 + distance))
            else:
                action_features[GHOST_NEAR] += distance <= 1
                action_features[GHOST_TWO_AWAY] += distance == 2
        distance = _find_nearest_dot(constants, state, cell)[1]
        bit = get_cell_field(constants, cell, dynamics.BIT_INDEX)
        action_features[EATS_DOT] = (
            bit < constants[DOT_COUNT] and is_bit_set(constants, state, bit) and not action_features[GHOST_NEAR]
        )
        action_features[DOT_DISTANCE] = distance / (distance + DOT_DISTANCE_SCALE)
        action_features[CORNERED] = _is_cornered(constants, state, cell)


@inlined
def _mark_cell(constants: Array, plane: Array, state: Array, cell: int, value: float) -> None:
    """Raise the entry of `plane` for `cell` to `value`. A cell out of view is clamped to the border."""
    y, x = divmod(cell, int(constants[WIDTH]))
    row = min(max(y - int(state[1]) + VIEW_RADIUS, 0), VIEW_SIZE - 1)
    column = min(max(x - int(state[0]) + VIEW_RADIUS, 0), VIEW_SIZE - 1)
    plane[row, column] = max(plane[row, column], value)


@compiled_allocating
def _encode_planes(constants: Array, states: Array) -> Array:
    encoded = np.zeros((len(states), PLANE_COUNT, VIEW_SIZE, VIEW_SIZE), np.float32)
    width = int(constants[WIDTH])
    for index in range(len(states)):
        state = states[index]
        planes = encoded[index]
        current_cell = get_cell(constants, states[index], 0)
        for row in range(VIEW_SIZE):
            for column in range(VIEW_SIZE):
                x = int(state[0]) + column - VIEW_RADIUS
                y = int(state[1]) + row - VIEW_RADIUS
                is_inside = 0 <= x < width and 0 <= y < constants[dynamics.HEIGHT]
                if not is_inside or get_cell_field(constants, y * width + x, dynamics.FLOOR_INDEX) == NO_INDEX:
                    planes[WALL_PLANE, row, column] = 1
                elif get_cell_field(constants, y * width + x, dynamics.BIT_INDEX) < constants[DOT_COUNT]:
                    planes[DOT_PLANE, row, column] = is_bit_set(
                        constants, state, get_cell_field(constants, y * width + x, dynamics.BIT_INDEX)
                    )
        first_power_bit = int(constants[dynamics.DOT_WORD_COUNT]) * MASK_BITS_PER_FIELD
        for bit in range(first_power_bit, int(constants[dynamics.BIT_COUNT])):
            if is_bit_set(constants, state, bit):
                power_cell = int(constants[int(constants[BIT_CELLS_OFFSET]) + bit])
                _mark_cell(constants, planes[POWER_PLANE], state, power_cell, 1)
        for ghost in range(FIRST_GHOST, get_bits_offset(constants), GHOST_SIZE):
            cell = get_cell(constants, state, ghost)
            scared_steps = state[ghost + SCARED_TIMER]
            is_out_of_view = max(abs(state[ghost] - state[0]), abs(state[ghost + 1] - state[1])) > VIEW_RADIUS
            _mark_cell(constants, planes[SCARED_GHOST_PLANE], state, cell, min(scared_steps / 10, 1))
            _mark_cell(
                constants, planes[GHOST_PLANE], state, cell, (scared_steps <= 2) * (0.3 if is_out_of_view else 1)
            )
            if state[ghost + HEADING] >= 0 and not is_out_of_view:
                previous_cell = get_cell_field(constants, cell, NEXT_CELL + (int(state[ghost + HEADING]) ^ 2))
                _mark_cell(constants, planes[GHOST_PREVIOUS_PLANE], state, previous_cell, 1)
        dot, distance = _find_nearest_dot(constants, state, current_cell)
        for _ in range(min(int(distance), VIEW_RADIUS)):  # mark the start of the path to the nearest dot
            next_cell = current_cell
            for action in range(4):
                neighbour = get_cell_field(constants, current_cell, NEXT_CELL + action)
                if get_distance(constants, dot, neighbour) < get_distance(constants, dot, next_cell):
                    next_cell = neighbour
            current_cell = next_cell
            _mark_cell(constants, planes[PATH_PLANE], state, current_cell, 1)
    return encoded


def create_plane_encoding(constants: Array) -> Encoding:
    def encode(states: Array) -> Array:
        # a single dtype needs a single compilation
        return _encode_planes(constants, np.ascontiguousarray(states, np.float32))

    return Encoding((PLANE_COUNT, VIEW_SIZE, VIEW_SIZE), encode, plane_names=PLANE_NAMES)
