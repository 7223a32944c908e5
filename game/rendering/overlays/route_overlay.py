"""The route of a reward design challenge, drawn as a border around its cells so that it covers no label."""

from collections.abc import Sequence

from pygame import FRect

from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import DARK_COLOUR, LIGHT_COLOUR

ROUTE_PINK = "#ff7ad9"


def draw_route(canvas: Canvas, cell_rects: Sequence[FRect]) -> None:
    """Draw on `canvas` each side of the consecutive `cell_rects` that the route does not cross."""
    sides = []
    for index, rect in enumerate(cell_rects):
        neighbours = cell_rects[max(index - 1, 0) : index + 2]
        for dx, dy in (0, -1), (1, 0), (0, 1), (-1, 0):
            outside_point = rect.centerx + dx * rect.width, rect.centery + dy * rect.height
            if not any(neighbour.collidepoint(outside_point) for neighbour in neighbours):
                side = FRect(0, 0, abs(dy) * rect.width, abs(dx) * rect.height)
                side.center = rect.centerx + dx * rect.width / 2, rect.centery + dy * rect.height / 2
                sides.append(side)
    for colour, stroke in (DARK_COLOUR, 5), (ROUTE_PINK, 3):
        for side in sides:
            canvas.fill_rect(side.inflate(stroke, stroke), colour)


def draw_cursor(canvas: Canvas, cell_rect: FRect) -> None:
    """Draw the editor's cursor on `canvas`, as a bracket in each corner of `cell_rect`."""
    rect = cell_rect.inflate(-6, -6)
    length = rect.width / 4
    for colour, stroke in (DARK_COLOUR, 5), (LIGHT_COLOUR, 3):
        for x, arm_left in (rect.left, rect.left), (rect.right, rect.right - length):
            for y, arm_top in (rect.top, rect.top), (rect.bottom, rect.bottom - length):
                canvas.fill_rect(FRect(arm_left, y, length, 0).inflate(stroke, stroke), colour)
                canvas.fill_rect(FRect(x, arm_top, 0, length).inflate(stroke, stroke), colour)
