"""The colour legend of a value map."""

from functools import lru_cache

import numpy as np
import pygame
from pygame import FRect

from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import get_contrast_colour
from qscope.game.viewmodels.formatting import format_compact, format_percent, format_significant

from .value_map import ValueMap

LEGEND_HEIGHT = 24
GRADIENT_STEPS = 56
ZERO_BAND_STEPS = 8


@lru_cache(maxsize=4)
def _render_colour_bar(value_map: ValueMap, size: tuple[int, int]) -> tuple[pygame.Surface, float, str]:
    """Return the colour bar of `value_map`, and the relative position and text colour of its zero block."""
    if value_map.kind == "visits":
        values = np.expm1(np.linspace(0, np.log1p(value_map.high), GRADIENT_STEPS))
    else:
        values = np.linspace(value_map.low, value_map.high, GRADIENT_STEPS)
    negative_values = values[values < 0]
    if value_map.has_zero_gap:
        values = np.concatenate([negative_values, np.zeros(ZERO_BAND_STEPS), values[values > 0]])
    colours = value_map.get_colours(values)
    surface = pygame.transform.scale(pygame.surfarray.make_surface(colours[:, None]), size)
    text_colour = get_contrast_colour(colours[min(len(negative_values), len(values) - 1)].tolist())
    return surface, (len(negative_values) + ZERO_BAND_STEPS / 2) / len(values), text_colour


def _format_limit(value_map: ValueMap, limit: float) -> str:
    if value_map.kind == "visits":
        return format_compact(limit)
    if value_map.is_probability_map:
        return format_percent(limit)
    return format_significant(limit, 1 if value_map.high - value_map.low > 5 else 2)


def draw_legend(canvas: Canvas, area: FRect, caption: str, value_map: ValueMap) -> None:
    """Draw the colour bar and limits of `value_map` in `area`, with as much of `caption` as fits."""
    dim_colour = canvas.theme.dim
    y = area.centery
    width = max(0, min(110, area.width / 5))
    low_text = _format_limit(value_map, value_map.low)
    high_text = _format_limit(value_map, value_map.high)
    bar_rect = FRect(
        canvas.draw_text(high_text, area.right, y, 11, dim_colour, align=1).left - 6 - width, y - 5, width, 10
    )
    surface, zero_position, text_colour = _render_colour_bar(value_map, canvas.to_pixel_rect(bar_rect).size)
    # Draw a border, since one end of the ramp is close to each theme's panel colour.
    canvas.surface.fill(canvas.theme.wall, canvas.to_pixel_rect(bar_rect).inflate(2, 2))
    canvas.surface.blit(surface, canvas.to_pixel_rect(bar_rect))
    if value_map.has_zero_gap and value_map.low < 0 < value_map.high:
        canvas.draw_text("0", bar_rect.left + zero_position * width, y, 10, text_colour, align=0.5)
    left = canvas.draw_text(
        ("≤ " if value_map.is_clipped else "") + low_text, bar_rect.left - 6, y, 11, dim_colour, align=1
    ).left
    if canvas.measure_text(caption, 11) > left - area.left - 10:
        caption = caption.partition(",")[0]
    if canvas.measure_text(caption, 11) <= left - area.left - 10:
        canvas.draw_text(caption, area.left, y, 11, dim_colour)
