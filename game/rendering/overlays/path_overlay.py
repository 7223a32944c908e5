"""The greedy path on a board, drawn behind the cell labels."""

import math
from collections.abc import Sequence
from itertools import pairwise

from pygame import FRect, Surface, Vector2

from qscope.core.mdp import RUNNING
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.placement import create_square_rect
from qscope.game.rendering.primitives.theme import DARK_COLOUR, LIGHT_COLOUR, LOOP_RED

from .value_map import GreedyPath


class PathOverlay:
    """The geometry of a path, computed once per path and map and drawn on every frame."""

    def __init__(
        self, path: GreedyPath, board: FRect, cell_size: float, label_rects: Sequence[FRect], is_solid: bool
    ) -> None:
        cells = [state[:2].tolist() for state in path.states]
        points = [(board.left + (x + 0.5) * cell_size, board.top + (y + 0.5) * cell_size) for x, y in cells]
        # End the path at the edge of a terminal cell, before its label.
        if (
            path.status != RUNNING
            and len(points) > 1
            and create_square_rect(points[-1], cell_size / 6).collidelist(label_rects) >= 0
        ):
            edge_point = Vector2(points[-1]).move_towards(points[-2], cell_size * 0.42)
            points[-1] = edge_point.x, edge_point.y
        self.radius = min(2.6, max(1, cell_size / 12))
        self.ring_radius = max(6, cell_size * 0.37)
        self.line_points = points if is_solid else []
        self.colour = LIGHT_COLOUR if path.loop_start_index is None else LOOP_RED
        self.ring_centres = [] if path.loop_start_index is None else list(set(points[path.loop_start_index :]))
        self.dots_by_colour: dict[str, list[Point]] = {LIGHT_COLOUR: [], LOOP_RED: []}
        covered_rects = [create_square_rect(centre, self.ring_radius + 2) for centre in self.ring_centres]
        for segment_index, (start, end) in enumerate(pairwise(points)):
            if is_solid:
                if label_rects:
                    covered_rects.append(create_square_rect(start, 5).union(create_square_rect(end, 5)))
                continue
            colour = (
                LOOP_RED
                if path.loop_start_index is not None and segment_index >= path.loop_start_index
                else LIGHT_COLOUR
            )
            dot_count = round(math.dist(start, end) / min(15, max(5, cell_size / 2.5)))
            if cell_size < 45 and label_rects:  # ensures a dot between adjacent labels
                dot_count = 2 * round(math.dist(start, end) / cell_size)
            for dot_index in range(1, dot_count + 1):
                position = (
                    start[0] + (end[0] - start[0]) * dot_index / dot_count,
                    start[1] + (end[1] - start[1]) * dot_index / dot_count,
                )
                if create_square_rect(position, self.radius + 2).collidelist(label_rects) < 0:
                    self.dots_by_colour[colour].append(position)
        self.crossed_labels = [rect.inflate(2, 2) for rect in label_rects if rect.collidelist(covered_rects) >= 0]

    def draw(self, canvas: Canvas, board_surface: Surface, top_left: tuple[int, int]) -> None:
        """Draw the path, then restore the background of crossed labels from `board_surface`, at `top_left`."""
        canvas.draw_line(self.line_points, DARK_COLOUR, 2 * self.radius + 2)
        canvas.draw_line(self.line_points, self.colour, 2 * self.radius - 1)
        for colour, positions in self.dots_by_colour.items():
            canvas.draw_circles(positions, self.radius + 1, DARK_COLOUR)
            canvas.draw_circles(positions, self.radius, colour)
        if self.ring_centres:
            canvas.draw_circles(self.ring_centres, self.ring_radius + 1, DARK_COLOUR, stroke=4.5)
            canvas.draw_circles(self.ring_centres, self.ring_radius, LOOP_RED, stroke=2.5)
        for rect in map(canvas.to_pixel_rect, self.crossed_labels):
            canvas.surface.blit(board_surface, rect, rect.move(-top_left[0], -top_left[1]))
