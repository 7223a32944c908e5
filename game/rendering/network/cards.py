"""The first and the last column of a diagram: a card for each input group and for each action."""

from collections.abc import Sequence

import numpy as np
from pygame import FRect

from qscope.core.mdp import Array, Encoding
from qscope.game.rendering.overlays.saliency import convert_to_rgb
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.viewmodels.network.inputs import InputValue

from .heatmaps import colour_signed, draw_framed_pixels
from .layout import NodeColumn

MIN_TWO_LINE_HEIGHT = 36
MIN_TIGHT_TWO_LINE_HEIGHT = 25
PADDING = 8


def draw_card_backgrounds(canvas: Canvas, column: NodeColumn) -> None:
    """Draw the boxes of `column`, and the count of its hidden nodes."""
    for rect in column.rects.values():
        canvas.draw_box(rect, canvas.theme.raised)
    if len(column.hidden_indices):
        canvas.draw_text(f"{len(column.hidden_indices)} more", *column.strip.center, 11, canvas.theme.dim, align=0.5)


def _draw_labelled_value(
    canvas: Canvas, rect: FRect, y: float, label: str, text: str, label_colour: str, colour: str
) -> None:
    size = 13 if rect.height >= 24 and rect.width >= 130 else 11
    value_rect = canvas.draw_text(text, rect.right - PADDING + 2, y, size, colour, bold=True, align=1)
    width = value_rect.left - rect.left - PADDING - 2
    canvas.draw_text(label, rect.left + PADDING - 1, y, size, label_colour, width=width)


def draw_input_values(canvas: Canvas, column: NodeColumn, values: Sequence[InputValue], colour: str) -> None:
    """Draw the name and, in `colour`, the text of each of `values` that is visible in `column`."""
    for index, rect in column.rects.items():
        name, text, _ = values[index]
        if rect.height < MIN_TIGHT_TWO_LINE_HEIGHT:
            _draw_labelled_value(canvas, rect, rect.centery, name, text, canvas.theme.dim, colour)
            continue
        x = rect.left + PADDING
        width = rect.width - PADDING - 2
        is_tight = rect.height < MIN_TWO_LINE_HEIGHT
        offset = 6 if is_tight else 8
        name_size = 11 if is_tight or width <= 100 else 12
        canvas.draw_text(name, x, rect.centery - offset, name_size, canvas.theme.dim, width=width)
        canvas.draw_text(text, x, rect.centery + offset, 11 if is_tight else 13, colour, bold=True, width=width)


def draw_input_images(canvas: Canvas, column: NodeColumn, encoding: Encoding, observation: Array) -> None:
    """Draw `observation` in `column` as `encoding` gives it: one image, or several planes."""
    encoded = encoding.encode(observation[None])[0]
    if encoding.frames or encoding.patch_size:
        pixels = convert_to_rgb(encoded[-1]) if encoding.frames else (255 * encoded).astype(np.uint8)
        draw_framed_pixels(canvas, FRect((0, 0), pixels.shape[1::-1]).fit(column.rects[0].inflate(-8, -8)), pixels)
        return
    for index, rect in column.rects.items():
        plane = encoded[index]
        tile = FRect((0, 0), plane.shape[::-1]).fit(FRect(0, 0, rect.height, rect.height - 6))
        tile.midright = rect.right - 4, rect.centery
        draw_framed_pixels(canvas, tile, colour_signed(np.sqrt(plane / max(encoding.category_count - 1, 1))))
        name = encoding.plane_names[index] if encoding.plane_names else f"plane {index + 1}"
        canvas.draw_text(name, rect.left + 6, rect.centery, 11, canvas.theme.dim, width=tile.left - rect.left - 8)


def draw_outputs(
    canvas: Canvas,
    column: NodeColumn,
    labels: Sequence[str],
    texts: Sequence[str],
    fractions: Array,
    colours: Sequence[str | None],
) -> None:
    """Draw each visible action of `column`: its label, text and bar. Those with a colour are emphasized in it."""
    theme = canvas.theme
    for action, rect in column.rects.items():
        colour = colours[action]
        is_tall = rect.height >= MIN_TWO_LINE_HEIGHT
        y = rect.centery - (9 if is_tall else 1)
        _draw_labelled_value(canvas, rect, y, labels[action], texts[action], theme.text, colour or theme.text)
        bar = FRect(rect.left + PADDING, rect.centery + 5 if is_tall else rect.bottom - 3, 0, 9 if is_tall else 2)
        bar.width = (rect.width - 2 * PADDING) * fractions[action]
        canvas.draw_box(bar, theme.best if colour == theme.best_text else colour or theme.bar, bar.height / 2)
