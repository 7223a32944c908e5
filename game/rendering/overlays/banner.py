"""Banners, positioned to cover as little of the scene as possible."""

import numpy as np
from pygame import FRect

from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.placement import BOARD_COST, OccupiedRegions, compute_overlap_costs
from qscope.game.viewmodels.scene import Banner

from .legend import LEGEND_HEIGHT

COMPACT_HEIGHT = 26
_NO_REGIONS = OccupiedRegions()


def _compute_banner_rect(area: FRect, sizes: list[tuple[float, float]], occupied: OccupiedRegions) -> FRect:
    """Return the rectangle in `area` with the lowest overlap cost. The earlier of `sizes` wins a tie."""
    regions = occupied.get_overlapping(area)
    candidates = []
    for size_index, (width, height) in enumerate(sizes):
        top = area.top + height / 2
        edges = [occupied.board.top - height / 2 - 20, occupied.board.bottom + height / 2 + 20, top]
        ys = np.concatenate([edges, np.unique(regions[:, 3]) + height / 2 + 1.5])
        ys = np.clip(ys, top, max(top, area.bottom - LEGEND_HEIGHT - height / 2))
        costs = compute_overlap_costs(regions, np.array([area.centerx]), ys, width, height + 2)[:, 0]
        rect = FRect(area.centerx - width / 2, ys[costs.argmin()] - height / 2, width, height)
        candidates.append((costs.min() + size_index * BOARD_COST / 2, rect))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def draw_banner(canvas: Canvas, area: FRect, banner: Banner, occupied: OccupiedRegions = _NO_REGIONS) -> FRect:
    """Draw `banner` in `area` where it overlaps `occupied` least, and return its rectangle."""
    colour = getattr(canvas.theme, banner.tone)
    text_count = len(canvas.drawn_texts)
    width = min(
        area.width, 40 + max(canvas.measure_text(banner.title, 19, True), canvas.measure_text(banner.detail, 13))
    )
    sizes = [(width, 46.0 + 18 * len(canvas.wrap_text(banner.detail, width - 24)))]
    compact_width = 24 + canvas.measure_text(banner.title, 15, True)
    if banner.detail:
        compact_width += 10 + canvas.measure_text(banner.detail, 12)
    if compact_width <= area.width:
        sizes.append((compact_width, COMPACT_HEIGHT))
    box = _compute_banner_rect(area, sizes, occupied)
    canvas.draw_box(box, canvas.theme.back, 10)
    canvas.draw_box(box, colour, 10, stroke=2)
    if box.height == COMPACT_HEIGHT:
        title_rect = canvas.draw_text(banner.title, box.left + 12, box.centery, 15, colour, bold=True)
        canvas.draw_text(banner.detail, title_rect.right + 10, box.centery, 12)
    else:
        canvas.draw_text(banner.title, box.centerx, box.top + 22, 19, colour, bold=True, align=0.5, width=width - 16)
        canvas.draw_paragraph(banner.detail, FRect(box.left + 12, box.top + 37, width - 24, box.height - 40), align=0.5)
    del canvas.drawn_texts[text_count:]  # exclude the intentional overlap from layout checks
    return box
