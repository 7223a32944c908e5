"""The dynamics of Munch.

A state is the player's x and y; each ghost's x, y, heading and scared; and a bit for each dot and then each power
dot, in words that float32 holds exactly.
"""

from typing import Any

import numpy as np

from qscope.core.jit import compiled_allocating, inlined
from qscope.core.mdp import MASK_BITS_PER_FIELD, RUNNING, TERMINATED, TERMINATED_SUCCESS, Array
from qscope.game.worlds.state_lookup import find_state_index

from .board import DIRECTION_OFFSETS, DOT, GHOST, PLAYER, POWER, WALL, Board

STEP_REWARD = -1.0
DOT_REWARD = 10.0
WIN_REWARD = 500.0
GHOST_REWARD = 200.0
CAUGHT_REWARD = -500.0
SCARED_STEPS = 40
X, Y, HEADING, SCARED_TIMER, GHOST_SIZE = range(5)
FIRST_GHOST = 2
NO_HEADING = -1
NO_INDEX = -1
MAX_DISTANCE = 10_000
# The header of the constants array. Each *_OFFSET field holds the start of a section.
(
    WIDTH,
    HEIGHT,
    GHOST_COUNT,
    FLOOR_COUNT,
    DOT_COUNT,
    DOT_WORD_COUNT,
    BIT_COUNT,
    CHASE_PROB,
    START_OFFSET,
    CELLS_OFFSET,
    BIT_CELLS_OFFSET,
    DISTANCES_OFFSET,
    LOOKUP_OFFSET,
    HEADER_SIZE,
) = range(14)
# For each cell: its index among the floor cells, the bit index of its dot, and each action's next cell.
FLOOR_INDEX = 0
BIT_INDEX = 1
NEXT_CELL = 2
CELL_SIZE = 6


@inlined
def get_cell_field(constants: Array, cell: int, field: int) -> int:
    return int(constants[int(constants[CELLS_OFFSET]) + cell * CELL_SIZE + field])


@inlined
def get_cell(constants: Array, state: Array, offset: int) -> int:
    """Return the cell index of the player or ghost whose fields start at `offset` in `state`."""
    return int(state[offset + Y] * constants[WIDTH] + state[offset + X])


@inlined
def get_distance(constants: Array, source_cell: int, target_cell: int) -> float:
    """Return the path length from `source_cell` to `target_cell`, or MAX_DISTANCE if there is no path."""
    row = get_cell_field(constants, source_cell, FLOOR_INDEX)
    column = get_cell_field(constants, target_cell, FLOOR_INDEX)
    pair = row * int(constants[FLOOR_COUNT]) + column
    return constants[int(constants[DISTANCES_OFFSET]) + pair]


@inlined
def get_bits_offset(constants: Array) -> int:
    return FIRST_GHOST + GHOST_SIZE * int(constants[GHOST_COUNT])


@inlined
def is_bit_set(constants: Array, state: Array, bit: int) -> bool:
    return (
        bit != NO_INDEX
        and int(state[get_bits_offset(constants) + bit // MASK_BITS_PER_FIELD]) >> bit % MASK_BITS_PER_FIELD & 1 == 1
    )


@inlined
def _set_position(constants: Array, state: Array, offset: int, cell: int) -> None:
    state[offset + Y], state[offset + X] = divmod(cell, int(constants[WIDTH]))


@inlined
def _resolve_collision(constants: Array, state: Array, ghost: int) -> float:
    """Return the reward of a collision with the ghost at offset `ghost`, or 0. Respawn an eaten ghost."""
    if state[ghost + X] != state[X] or state[ghost + Y] != state[Y]:
        return 0.0
    if state[ghost + SCARED_TIMER] == 0:
        return CAUGHT_REWARD
    for field in range(ghost, ghost + GHOST_SIZE):
        state[field] = constants[int(constants[START_OFFSET]) + field]
    return GHOST_REWARD


@inlined
def _move_ghost(constants: Array, state: Array, ghost: int, noise: float) -> tuple[float, float]:
    """Move the ghost at offset `ghost`. Return `noise` rescaled to be uniform again, and the move's probability."""
    cell = get_cell(constants, state, ghost)
    player_cell = get_cell(constants, state, 0)
    heading = int(state[ghost + HEADING])
    direction_bits = 0
    count = 0
    for direction in range(4):
        is_open = get_cell_field(constants, cell, NEXT_CELL + direction) != cell
        if is_open and (heading == NO_HEADING or direction != heading ^ 2):
            direction_bits = direction_bits | 1 << direction
            count = count + 1
    if count == 0:
        if heading == NO_HEADING:  # the ghost is enclosed by walls
            return noise, 1.0
        direction_bits = 1 << (heading ^ 2)
        count = 1
    chase_prob = constants[CHASE_PROB] if state[ghost + SCARED_TIMER] == 0 else 0.0
    chase_direction = NO_INDEX
    min_distance = 2.0 * MAX_DISTANCE
    for direction in range(4 if chase_prob else 0):
        if direction_bits >> direction & 1:
            distance = get_distance(constants, player_cell, get_cell_field(constants, cell, NEXT_CELL + direction))
            if distance < min_distance:
                chase_direction = direction
                min_distance = distance
    selected_direction = 0
    move_probability = 1.0
    remaining_noise = noise
    for direction in range(4):
        is_allowed = direction_bits >> direction & 1
        probability = ((1 - chase_prob) / count + chase_prob * (direction == chase_direction)) * is_allowed
        if probability > 0 and remaining_noise >= 0:
            selected_direction = direction
            move_probability = probability
            noise = remaining_noise
            remaining_noise = remaining_noise - probability
    _set_position(constants, state, ghost, get_cell_field(constants, cell, NEXT_CELL + selected_direction))
    state[ghost + HEADING] = selected_direction
    return min(noise / move_probability, 1.0), move_probability


@inlined
def advance_state(constants: Array, state: Array, action: int, noise: float) -> tuple[float, int, float, float]:
    """Apply `action` to `state` in place.

    Return the reward, the status, the relative position of `noise` in the outcome's interval, and the outcome's
    probability, which is the length of that interval.
    """
    cell = get_cell_field(constants, get_cell(constants, state, 0), NEXT_CELL + action)
    bits_offset = get_bits_offset(constants)
    _set_position(constants, state, 0, cell)
    reward = STEP_REWARD
    bit = get_cell_field(constants, cell, BIT_INDEX)
    probability = 1.0
    if is_bit_set(constants, state, bit):
        state[bits_offset + bit // MASK_BITS_PER_FIELD] -= 1 << bit % MASK_BITS_PER_FIELD
        if bit < constants[DOT_COUNT]:
            reward = reward + DOT_REWARD
            remaining_dot_bits = 0.0
            for word in range(bits_offset, bits_offset + int(constants[DOT_WORD_COUNT])):
                remaining_dot_bits += state[word]
            if remaining_dot_bits == 0:
                return reward + WIN_REWARD, TERMINATED_SUCCESS, noise, probability
        else:
            for ghost in range(FIRST_GHOST, bits_offset, GHOST_SIZE):
                state[ghost + SCARED_TIMER] = SCARED_STEPS
    for is_ghost_phase in range(2):
        for ghost in range(FIRST_GHOST, bits_offset, GHOST_SIZE):
            if is_ghost_phase and int(state[ghost + SCARED_TIMER]) % 2 == 0:
                noise, move_probability = _move_ghost(constants, state, ghost, noise)
                probability *= move_probability
            state[ghost + SCARED_TIMER] = max(state[ghost + SCARED_TIMER] - is_ghost_phase, 0)
            collision_reward = _resolve_collision(constants, state, ghost)
            reward += collision_reward
            if collision_reward == CAUGHT_REWARD:
                return reward, TERMINATED, noise, probability
    return reward, RUNNING, noise, probability


def reset(constants: Array, state: Array, noise: Array) -> None:
    for field in range(len(state)):
        state[field] = constants[int(constants[START_OFFSET]) + field]


def step(constants: Array, state: Array, action: int, noise: float) -> tuple[float, int]:
    reward, status, _, _ = advance_state(constants, state, action, noise)
    return reward, status


def get_state_index(constants: Array, state: Array) -> Any:
    return find_state_index(constants[int(constants[LOOKUP_OFFSET]) :], state)


@compiled_allocating
def _compute_distances(neighbours: Array) -> Array:
    count = len(neighbours)
    distances = np.full((count, count), float(MAX_DISTANCE))
    queue = np.zeros(count, np.int64)
    for start in range(count):
        queue[0] = start
        distances[start, start] = 0
        queue_head = 0
        queue_tail = 1
        while queue_head < queue_tail:
            for direction in range(4):
                neighbour = neighbours[queue[queue_head], direction]
                if distances[start, neighbour] == MAX_DISTANCE:
                    distances[start, neighbour] = distances[start, queue[queue_head]] + 1
                    queue[queue_tail] = neighbour
                    queue_tail = queue_tail + 1
            queue_head += 1
    return distances


def list_bit_cells(board: Board) -> list[tuple[int, int] | None]:
    """Return the cell of each state bit of `board`, or None for padding. Power dots start a new word."""
    dots = board.find_cells(DOT)
    powers = board.find_cells(POWER)
    return [
        *dots,
        *[None] * (-len(dots) % MASK_BITS_PER_FIELD),
        *powers,
        *[None] * (-len(powers) % MASK_BITS_PER_FIELD),
    ]


def pack_bits(bits: Any) -> Array:
    return np.reshape(bits, (-1, MASK_BITS_PER_FIELD)) @ 2.0 ** np.arange(MASK_BITS_PER_FIELD)


def build_constants(board: Board) -> Array:
    """Return the constants array for `board`.

    It ends with a placeholder lookup that maps every state to row 0, which is replaced if the states are enumerated.
    """
    floor = np.array([[letter != WALL for letter in row] for row in board.rows])
    height, width = floor.shape
    bits = list_bit_cells(board)
    ghost_starts = board.find_cells(GHOST)
    cells = np.full((floor.size, CELL_SIZE), NO_INDEX)
    cell_indices = np.arange(floor.size)
    cells[floor.ravel(), FLOOR_INDEX] = np.arange(floor.sum())
    bit_cell_indices = np.array([NO_INDEX if cell is None else cell[1] * width + cell[0] for cell in bits])
    cells[bit_cell_indices[bit_cell_indices != NO_INDEX], BIT_INDEX] = np.flatnonzero(bit_cell_indices != NO_INDEX)
    # The padding blocks movement off a board without an outer wall.
    for direction, (dx, dy) in enumerate(DIRECTION_OFFSETS):
        is_open = np.pad(floor, 1)[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width].ravel()
        cells[:, NEXT_CELL + direction] = cell_indices + is_open * (dy * width + dx)
    ghosts = [value for ghost_start in ghost_starts for value in (*ghost_start, NO_HEADING, 0)]
    start = [*board.find_cells(PLAYER)[0], *ghosts, *pack_bits(bit_cell_indices != NO_INDEX)]
    neighbours = np.ascontiguousarray(cells[cells[floor.ravel(), NEXT_CELL:], FLOOR_INDEX])
    sections: list[Any] = [start, cells.ravel(), bit_cell_indices, _compute_distances(neighbours).ravel(), [0]]
    dot_count = board.map.count(DOT)
    header = (
        width,
        height,
        len(ghost_starts),
        floor.sum(),
        dot_count,
        -(-dot_count // MASK_BITS_PER_FIELD),
        len(bits),
        board.chase,
    )
    return np.concatenate([header, np.cumsum([HEADER_SIZE, *map(len, sections[:-1])]), *sections], dtype=float)
