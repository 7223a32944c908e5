"""Random maze generation."""

import numpy as np


def generate_perfect_maze(side: int, rng: np.random.Generator) -> str:
    """Return a `side`×`side` depth-first maze with exactly one path between any two cells."""
    cells = np.full((side, side), "#")
    stack = [(1, 1)]
    cells[1, 1] = "S"
    while stack:
        y, x = stack[-1]
        neighbors = [(y + 2 * dy, x + 2 * dx) for dy, dx in ((0, 1), (1, 0), (0, -1), (-1, 0))]
        neighbors = [
            neighbor for neighbor in neighbors if min(neighbor) > 0 and max(neighbor) < side and cells[neighbor] == "#"
        ]
        if neighbors:
            neighbor = neighbors[rng.integers(len(neighbors))]
            stack.append(neighbor)
            cells[neighbor] = "."
            cells[(y + neighbor[0]) // 2, (x + neighbor[1]) // 2] = "."
        else:
            stack.pop()
    cells[-2, -2] = "G"
    return "\n".join(map("".join, cells))
