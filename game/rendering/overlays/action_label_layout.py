"""Layout of action labels: adjacent to the agent, or in a strip below the board."""

import math
from collections.abc import Sequence

from pygame import FRect

from qscope.game.rendering.primitives.canvas import Canvas

from .action_labels import LABEL_HEIGHT, NAMED_LABEL_HEIGHT, measure_action_label

COMPACT_HEIGHT = 18
MIN_HEIGHT = 14
STRIP_HEIGHT = 2 * MIN_HEIGHT + 2
GAP = 3
DEFAULT_WIDTH = 76
MIN_NAMED_WIDTH = 66
ANGLE_OFFSETS = [math.radians(degrees) for degrees in (0, 10, -10, 20, -20, 30, -30)]
WIDE_ANGLE_OFFSETS = [math.radians(degrees) for degrees in (42, -42, 55, -55)]
FALLBACK_ANGLES = [math.radians(135 + 15 * index) for index in sorted(range(-12, 12), key=abs)]


def _compute_adjacent_rect(agent_rect: FRect, angle: float, width: float, height: float) -> FRect:
    dx = math.sin(angle)
    dy = -math.cos(angle)
    clearance = max(agent_rect.width, height) / 2 + GAP  # keeps labels apart around a small agent
    distance = min((clearance + width / 2) / max(abs(dx), 1e-6), (clearance + height / 2) / max(abs(dy), 1e-6))
    return FRect(
        agent_rect.centerx + dx * distance - width / 2, agent_rect.centery + dy * distance - height / 2, width, height
    )


def layout_adjacent(
    canvas: Canvas,
    labels: Sequence[str],
    angles: Sequence[float | None],
    agent_rect: FRect,
    bounds: FRect,
    obstacles: Sequence[FRect],
) -> list[FRect] | None:
    """Return a rectangle for each of `labels` next to `agent_rect`, or None if any does not fit in `bounds`.

    `angles` are clockwise from north; None accepts any direction. No rectangle overlaps `obstacles`.
    """
    for height in (NAMED_LABEL_HEIGHT, LABEL_HEIGHT) if "\n" in labels[0] else (LABEL_HEIGHT, COMPACT_HEIGHT):
        rects: list[FRect] = []
        for label, angle in zip(labels, angles, strict=True):
            width = measure_action_label(canvas, label, height)
            for candidate_angle in (
                FALLBACK_ANGLES if angle is None else [angle + angle_offset for angle_offset in ANGLE_OFFSETS]
            ):
                rect = _compute_adjacent_rect(agent_rect, candidate_angle, width, height)
                if bounds.contains(rect) and rect.inflate(2, 2).collidelist([*obstacles, *rects]) < 0:
                    rects.append(rect)
                    break
        if len(rects) == len(labels):
            return rects
    return None


def layout_radial(
    canvas: Canvas,
    labels: Sequence[str],
    angles: Sequence[float],
    agent_rect: FRect,
    bounds: FRect,
    obstacles: Sequence[FRect],
) -> list[FRect]:
    """Return a rectangle for each of `labels` near its angle from a moving `agent_rect`, avoiding `obstacles`."""
    rects: list[FRect] = []
    for label, angle in zip(labels, angles, strict=True):
        width = measure_action_label(canvas, label, COMPACT_HEIGHT)
        candidates = (
            _compute_adjacent_rect(
                agent_rect.inflate(ring * COMPACT_HEIGHT, ring * COMPACT_HEIGHT),
                angle + angle_offset,
                width,
                COMPACT_HEIGHT,
            ).clamp(bounds)
            for ring in range(0, 40, 2)
            for angle_offset in (*ANGLE_OFFSETS, *WIDE_ANGLE_OFFSETS)
        )
        free_rects = (
            rect for rect in candidates if rect.inflate(2, 2).collidelist([agent_rect, *obstacles, *rects]) < 0
        )
        rects.append(next(free_rects, FRect(bounds.topleft, (width, COMPACT_HEIGHT))))
    return rects


def get_named_strip_height(action_count: int, width: float) -> float:
    """Return the height of a strip of `width` for labels that carry names: one row if they fit, else two."""
    row_count = 1 if action_count * (MIN_NAMED_WIDTH + GAP) <= width else 2
    return row_count * (NAMED_LABEL_HEIGHT + 1) + GAP


def layout_strip(canvas: Canvas, labels: Sequence[str], strip: FRect) -> list[FRect]:
    """Return equal-sized rectangles for `labels` in `strip`, in order, so they stay fixed as values change."""
    layouts = [(LABEL_HEIGHT, 1), (COMPACT_HEIGHT, 1), (MIN_HEIGHT, 2)]
    if "\n" in labels[0]:
        layouts = [(NAMED_LABEL_HEIGHT, int(strip.height // NAMED_LABEL_HEIGHT))]
    for height, row_count in layouts:
        column_count = math.ceil(len(labels) / row_count)
        max_width = max(measure_action_label(canvas, label, height) for label in labels)
        available_width = strip.width / column_count - GAP
        if max_width <= available_width:
            break
    width = min(available_width, max(math.ceil(max_width), DEFAULT_WIDTH))
    left = strip.centerx - (column_count * (width + GAP) - GAP) / 2
    top = strip.bottom - row_count * (height + 1)
    return [
        FRect(left + index % column_count * (width + GAP), top + index // column_count * (height + 1), width, height)
        for index in range(len(labels))
    ]
