"""Antialiased drawing in layout units, at any scale."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pygame
from pygame import FRect, Rect, Surface

from . import fonts
from .theme import Theme

Point = tuple[float, float]
OVERSAMPLE = 4
LINE_SPACING = 1.36  # line pitch as a multiple of the text size


def render_antialiased(
    size: tuple[int, int], paint: Callable[[Surface], object], edge_colour: str = "#000000"
) -> Surface:
    """Call `paint` on an oversampled surface and scale it to `size`. Edges blend from `edge_colour`."""
    oversampled = Surface((size[0] * OVERSAMPLE, size[1] * OVERSAMPLE), pygame.SRCALPHA)
    oversampled.fill((*pygame.Color(edge_colour)[:3], 0))
    paint(oversampled)
    return pygame.transform.smoothscale(oversampled, size)


@lru_cache(maxsize=1024)
def render_rounded_rect(width: int, height: int, radius: int, colour: str, stroke: int = 0) -> Surface:
    """Render a rounded rectangle, in pixels. A `stroke` of 0 fills it. The result is cached and shared."""

    def paint(oversampled: Surface) -> None:
        pygame.draw.rect(oversampled, colour, oversampled.get_rect(), stroke * OVERSAMPLE, radius * OVERSAMPLE)

    return render_antialiased((width, height), paint, colour)


class Canvas:
    """Draws on `surface` in layout units of `scale` pixels each."""

    def __init__(self, surface: Surface, scale: float, theme: Theme) -> None:
        self.surface = surface
        self.scale = scale
        self.theme = theme
        self.drawn_texts: list[tuple[str, FRect]] = []  # each text and its rectangle, for layout checks

    def to_pixels(self, length: float) -> int:
        return round(length * self.scale)

    def to_pixel_rect(self, rect: FRect) -> Rect:
        scale = self.scale  # `to_pixels` is inlined, since this runs for every shape in every frame
        left = round(rect.left * scale)
        top = round(rect.top * scale)
        return Rect(left, top, round(rect.right * scale) - left, round(rect.bottom * scale) - top)

    def fill_rect(self, rect: FRect, colour: str) -> None:
        self.surface.fill(colour, self.to_pixel_rect(rect).clip(self.surface.get_clip()))

    def draw_box(self, rect: FRect, colour: str, radius: float = 6, stroke: float = 0) -> None:
        """Draw `rect` with corners of `radius`: filled, or outlined if `stroke` is a nonzero width."""
        pixel_rect = self.to_pixel_rect(rect)
        stroke_pixels = math.ceil(stroke * self.scale)
        corner_radius = min(max(self.to_pixels(radius), stroke_pixels), pixel_rect.width // 2, pixel_rect.height // 2)
        if min(pixel_rect.size) <= 0:
            return
        for corner_column, corner_row in ((0, 0), (1, 0), (0, 1), (1, 1)) if corner_radius else ():
            disc = render_rounded_rect(2 * corner_radius, 2 * corner_radius, corner_radius, colour, stroke_pixels)
            position = (
                pixel_rect.left + corner_column * (pixel_rect.width - corner_radius),
                pixel_rect.top + corner_row * (pixel_rect.height - corner_radius),
            )
            self.surface.blit(
                disc,
                position,
                (corner_column * corner_radius, corner_row * corner_radius, corner_radius, corner_radius),
            )
        horizontal_span = pixel_rect.inflate(-2 * corner_radius, 0)
        vertical_span = pixel_rect.inflate(0, -2 * corner_radius)
        if stroke_pixels:
            fill_rects = [
                Rect(horizontal_span.left, y, horizontal_span.width, stroke_pixels)
                for y in (pixel_rect.top, pixel_rect.bottom - stroke_pixels)
            ]
            fill_rects += [
                Rect(x, vertical_span.top, stroke_pixels, vertical_span.height)
                for x in (pixel_rect.left, pixel_rect.right - stroke_pixels)
            ]
        else:
            fill_rects = [
                vertical_span,
                *(
                    Rect(horizontal_span.left, y, horizontal_span.width, corner_radius)
                    for y in (pixel_rect.top, pixel_rect.bottom - corner_radius)
                ),
            ]
        for fill_rect in fill_rects:
            self.surface.fill(colour, fill_rect.clip(self.surface.get_clip()))

    def draw_circle(self, centre: Point, radius: float, colour: str, stroke: float = 0) -> None:
        self.draw_circles([centre], radius, colour, stroke)

    def draw_circles(self, centres: Sequence[Point], radius: float, colour: str, stroke: float = 0) -> None:
        """Draw a circle at each of `centres`: filled, or outlined if `stroke` is a nonzero width."""
        size = max(2, self.to_pixels(2 * radius))
        scale = self.scale
        disc = render_rounded_rect(size, size, size, colour, math.ceil(stroke * scale))
        half_size = size // 2
        self.surface.fblits([(disc, (round(x * scale) - half_size, round(y * scale) - half_size)) for x, y in centres])

    def draw_sprite(self, surface: Surface, centre: Point) -> None:
        self.surface.blit(surface, surface.get_rect(center=(self.to_pixels(centre[0]), self.to_pixels(centre[1]))))

    def draw_line(self, points: Any, colour: str, width: float = 1) -> None:
        """Draw an antialiased polyline through `points`."""
        if len(points) < 2:
            return
        pixel_points = np.asarray(points, float) * self.scale
        thickness = max(1, self.to_pixels(width))
        for offset in [(0, 0)] if thickness == 1 else [(-0.5, 0), (0.5, 0), (0, -0.5), (0, 0.5)]:
            pygame.draw.aalines(
                self.surface, colour, False, (pixel_points + np.multiply(offset, thickness - 1)).tolist()
            )
        if thickness > 2:
            pygame.draw.lines(self.surface, colour, False, pixel_points.tolist(), thickness - 1)

    def draw_hline(self, left: float, right: float, y: float, colour: str, *, dashed: bool = False) -> None:
        for x in np.arange(left, right, 9) if dashed else [left]:
            self.fill_rect(FRect(x, y, min(5, right - x) if dashed else right - left, max(1, 1 / self.scale)), colour)

    def draw_polygon(self, points: Any, colour: Any, *, antialias: bool = True) -> None:
        pixel_points = (np.asarray(points, float) * self.scale).tolist()
        pygame.draw.polygon(self.surface, colour, pixel_points)
        if antialias:
            pygame.draw.aalines(self.surface, colour, True, pixel_points)

    def blend_colour(self, colour: str, amount: float) -> pygame.Color:
        """Return the panel colour interpolated toward `colour` by `amount`, from 0 to 1."""
        return pygame.Color(self.theme.panel).lerp(colour, amount)

    def measure_text(self, text: str, size: float = 13, bold: bool = False) -> float:
        """Return the width of `text` at `size`, in layout units."""
        return fonts.measure_text(text, self.to_pixels(size), bold) / self.scale

    def select_fitting_text(self, texts: Sequence[str], width: float, size: float = 13, bold: bool = False) -> str:
        """Return the first of `texts` that fits in `width` at `size`, or else the last."""
        return next((text for text in texts if self.measure_text(text, size, bold) <= width), texts[-1])

    def draw_text(
        self,
        text: str,
        x: float,
        y: float,
        size: float = 13,
        colour: str | None = None,
        *,
        bold: bool = False,
        align: float = 0,
        width: float | None = None,
    ) -> FRect:
        """Draw `text` centred on `y`, truncated to `width`. `align` is 0 for left, 0.5 for centre and 1 for right."""
        if width is not None:
            text = fonts.truncate_text(text, self.to_pixels(size), bold, max(0, self.to_pixels(width)))
        surface = fonts.render_text(text, self.to_pixels(size), bold, colour or self.theme.text)
        text_width = surface.get_width() / self.scale
        text_rect = FRect(x - align * text_width, y - size / 2, text_width, size)
        self.surface.blit(surface, (self.to_pixels(text_rect.left), self.to_pixels(y) - surface.get_height() // 2))
        if text:
            self.drawn_texts.append((text, text_rect))
        return text_rect

    def wrap_text(self, text: str, width: float, size: float = 13) -> Sequence[str]:
        return fonts.wrap_text(text, self.to_pixels(size), False, self.to_pixels(width))

    def draw_paragraph(
        self, text: str, area: FRect, size: float = 13, colour: str | None = None, align: float = 0
    ) -> float:
        """Draw `text` wrapped and truncated to fit `area`, and return the y coordinate below it."""
        lines = list(self.wrap_text(text, area.width, size))
        line_pitch = size * LINE_SPACING
        max_line_count = max(1, int(area.height / line_pitch + 0.2))
        if len(lines) > max_line_count:
            lines[max_line_count - 1 :] = [" ".join(lines[max_line_count - 1 :])]
        for line_index, line in enumerate(lines):
            y = area.top + (line_index + 0.5) * line_pitch
            self.draw_text(line, area.left + align * area.width, y, size, colour, align=align, width=area.width)
        return area.top + len(lines) * line_pitch
