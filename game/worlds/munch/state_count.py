"""A lower bound on a board's number of states, in time linear in its area."""

from .board import DIRECTION_OFFSETS, DOT, EMPTY, GHOST, PLAYER, POWER, Board

MIN_OPEN_AREA_CELLS = 50
BLOCKED_CELLS_PER_GHOST = 5  # the player cannot be on a ghost's cell, and perhaps not beside it
Cell = tuple[int, int]


def _get_neighbours(cell: Cell) -> list[Cell]:
    return [(cell[0] + dx, cell[1] + dy) for dx, dy in DIRECTION_OFFSETS]


def _find_open_area(board: Board) -> set[Cell]:
    """Return the cells of the empty 2×2 blocks that are connected to the player's by shared edges."""
    empty_cells = set(board.find_cells(EMPTY + PLAYER + GHOST))
    blocks = {(x, y): {(x, y), (x + 1, y), (x, y + 1), (x + 1, y + 1)} for x, y in empty_cells}
    blocks = {corner: cells for corner, cells in blocks.items() if cells <= empty_cells}
    player = board.find_cells(PLAYER)[0]
    stack = sorted(corner for corner, cells in blocks.items() if player in cells)[:1]
    open_area: set[Cell] = set()
    while stack:
        if cells := blocks.pop(corner := stack.pop(), None):
            open_area |= cells
            stack += _get_neighbours(corner)
    return open_area


def compute_min_state_count(board: Board) -> int:
    """Return a lower bound on the reachable states of `board`, whose player can survive the first step; 0 if unknown.

    In an area that is two or more cells wide, the player and a randomly moving ghost can pass each other and circle,
    and the player can wait against a wall. They reach every pair of cells, after any subset of the adjacent dots.
    """
    open_area = _find_open_area(board)
    ghosts = board.find_cells(GHOST)
    if len(open_area) < MIN_OPEN_AREA_CELLS or not open_area.issuperset(ghosts) or (ghosts and board.chase == 1):
        return 0
    boundary = {neighbour for cell in open_area for neighbour in _get_neighbours(cell)} - open_area
    if boundary <= set(board.find_cells(EMPTY + DOT + POWER)):  # there is no wall to wait against
        return 0
    dot_subsets = max(1, 2 ** len(boundary.intersection(board.find_cells(DOT))) - 1)
    power_subsets = 2 ** len(boundary.intersection(board.find_cells(POWER)))
    ghost_states = (
        sum(neighbour in open_area for cell in open_area for neighbour in _get_neighbours(cell)) if ghosts else 1
    )
    return dot_subsets * power_subsets * ghost_states * (len(open_area) - BLOCKED_CELLS_PER_GHOST * len(ghosts))
