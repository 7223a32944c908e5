"""The outlines and labels of s and s′, the states of the displayed update."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pygame import FRect

from qscope.core.mdp import Array
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.equations import get_role_colour
from qscope.game.viewmodels.equation import Role
from qscope.game.viewmodels.update_terms import STATE_SYMBOLS, StateMark

LABEL_SIZE = (18, 16)
TEXT_SIZE = 13
MIN_OUTLINE_SIZE = 14
MIN_COVERABLE_SIZE = 28  # a label would hide a smaller outline
MIN_INNER_LABEL_SIZE = 44  # a label fits inside an outline of this size
OUTLINE_STROKE = 2.5
NESTING_GAP = 4  # between the outlines of s and s′ on one cell


class PlacedMark(NamedTuple):
    role: Role
    outline: FRect
    label: FRect


def _list_label_rects(outline: FRect) -> list[FRect]:
    """Return the positions for the label of `outline`, in order of preference."""
    label = FRect((0, 0), LABEL_SIZE)
    corners = ("topleft", "topright", "bottomleft", "bottomright")
    rects = []
    if min(outline.size) >= MIN_INNER_LABEL_SIZE:
        rects += [label.move_to(**{corner: getattr(outline, corner)}) for corner in corners]
    if min(outline.size) >= MIN_COVERABLE_SIZE:
        rects += [label.move_to(center=getattr(outline, point)) for point in ("midtop", "midbottom", *corners)]
    return [
        *rects,
        label.move_to(midbottom=outline.midtop),
        label.move_to(midtop=outline.midbottom),
        label.move_to(midright=outline.midleft),
        label.move_to(midleft=outline.midright),
        *(
            label.move_to(**{corner: getattr(outline, opposite)})
            for corner, opposite in zip(corners, corners[::-1], strict=True)
        ),
    ]


def _compute_covered_area(rect: FRect, obstacles: Sequence[FRect]) -> float:
    overlaps = [rect.clip(obstacles[index]) for index in rect.collidelistall(obstacles)]
    return sum(overlap.width * overlap.height for overlap in overlaps)


def layout_state_marks(
    marks: Sequence[StateMark],
    get_rect: Callable[[Array], FRect],
    bounds: FRect,
    obstacles: Sequence[FRect] = (),
    text_rects: Sequence[FRect] = (),
    hideable_rects: Sequence[FRect] = (),
) -> list[PlacedMark]:
    """Return an outline for each of `marks` at `get_rect(observation)`, and a label for it.

    The labels stay within `bounds`. In descending priority, they avoid `text_rects`, `hideable_rects` (texts that the
    caller omits if they are covered) and `obstacles`.
    """
    outlines: list[tuple[Role, FRect]] = []
    for role, observation in marks:
        rect = get_rect(observation)
        rect = rect.inflate(max(MIN_OUTLINE_SIZE - rect.width, 0), max(MIN_OUTLINE_SIZE - rect.height, 0))
        coincident_roles = [
            other_role
            for other_role, other in outlines
            if max(abs(other.centerx - rect.centerx), abs(other.centery - rect.centery)) < NESTING_GAP
        ]
        if role in coincident_roles:
            continue
        if coincident_roles:
            growth = -2 * NESTING_GAP if min(rect.size) >= MIN_INNER_LABEL_SIZE else 2 * NESTING_GAP
            rect = rect.inflate(growth, growth)
        outlines.append((role, rect))
    placed_marks: list[PlacedMark] = []
    for role, outline in outlines:
        # A label inside another mark's outline would seem to name that one.
        outline_rects = [other for _, other in outlines if not other.contains(outline) and not outline.contains(other)]
        if min(outline.size) < MIN_COVERABLE_SIZE:
            outline_rects.append(outline)
        label_rects = [*text_rects, *(mark.label for mark in placed_marks)]
        label = min(
            (rect.clamp(bounds) for rect in _list_label_rects(outline)),
            key=lambda rect: (
                rect.collidelist(label_rects) >= 0,
                len(rect.collidelistall(hideable_rects)),
                round(_compute_covered_area(rect, obstacles) + _compute_covered_area(rect, outline_rects)),
            ),
        )
        placed_marks.append(PlacedMark(role, outline, label))
    return placed_marks


def draw_mark_outlines(canvas: Canvas, marks: Sequence[PlacedMark], radius: float = 4) -> None:
    """Draw the outlines of `marks` with corners of `radius`, on a border that is visible against any map colour."""
    for mark in marks:
        canvas.draw_box(mark.outline.inflate(2, 2), canvas.theme.panel, radius + 1, stroke=OUTLINE_STROKE + 2)
    for mark in marks:
        canvas.draw_box(mark.outline, get_role_colour(canvas.theme, mark.role), radius, stroke=OUTLINE_STROKE)


def draw_mark_labels(canvas: Canvas, marks: Sequence[PlacedMark]) -> None:
    """Draw the label of each of `marks`."""
    for role, _, label in marks:
        canvas.draw_box(label, get_role_colour(canvas.theme, role), 4)
        canvas.draw_text(
            STATE_SYMBOLS[role],
            label.centerx,
            label.centery - 1,
            TEXT_SIZE,
            canvas.theme.on_accent,
            bold=True,
            align=0.5,
        )
