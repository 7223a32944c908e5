"""Placement of overlays so that they do not cover labels, pieces or hazards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pygame import FRect

from qscope.core.mdp import Array

from .canvas import Point

MIN_PIECE_RADIUS = 8
# The cost of overlapping each type of region, in layout units of displacement.
PIECE_COST = 1e7
REQUIRED_COST = 1e4
OPTIONAL_COST = 60
BOARD_COST = 28


class OccupiedRegions(NamedTuple):
    """The occupied rectangles of the viewport, in descending order of overlap cost."""

    pieces: Sequence[FRect] = ()
    required: Sequence[FRect] = ()  # value labels, goals and hazards
    optional: Sequence[FRect] = ()
    board: FRect = FRect()

    def get_overlapping(self, area: FRect) -> Array:
        """Return the left, top, right, bottom and cost of each region that overlaps `area`."""
        groups = (
            (self.pieces, PIECE_COST),
            (self.required, REQUIRED_COST),
            (self.optional, OPTIONAL_COST),
            ([self.board], BOARD_COST),
        )
        rows = [
            (rect.left, rect.top, rect.right, rect.bottom, cost)
            for rects, cost in groups
            for rect in (rects[index] for index in area.collidelistall(rects))
        ]
        return np.array(rows).reshape(-1, 5)


def compute_overlap_costs(regions: Array, xs: Array, ys: Array, width: float, height: float) -> Array:
    """Return the cost [y, x] of the `regions` that a `width` by `height` box covers at each of `ys` and `xs`."""
    left, top, right, bottom, cost = regions.T[:, :, None]
    overlaps_x = (xs > left - width / 2) & (xs < right + width / 2)
    overlaps_y = (ys > top - height / 2) & (ys < bottom + height / 2)
    return overlaps_y.T @ (overlaps_x * cost)


def create_square_rect(centre: Point, radius: float) -> FRect:
    """Return the square of side 2 × `radius` around `centre`."""
    return FRect(centre[0] - radius, centre[1] - radius, 2 * radius, 2 * radius)


def find_piece_rect(cell: FRect, radius: float, label_rects: Sequence[FRect]) -> FRect | None:
    """Return the largest square on the vertical axis of `cell` that avoids `label_rects`, or None."""
    if not label_rects:
        return create_square_rect(cell.center, radius)
    for size in np.arange(radius, MIN_PIECE_RADIUS - 1, -1).tolist():
        for shift in range(int(cell.height / 2 - size) + 1):
            for offset in (shift, -shift):
                rect = create_square_rect((cell.centerx, cell.centery + offset), size)
                if rect.inflate(2, 2).collidelist(label_rects) < 0:
                    return rect
            if len(label_rects) > 2:  # with four wedge labels, an off-centre position would be ambiguous
                break
    return None
