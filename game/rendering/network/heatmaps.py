"""Small heatmaps: activations, filters and maps over a slice of states."""

import numpy as np
import pygame
from pygame import FRect

from qscope.core.mdp import Array
from qscope.game.rendering.overlays.saliency import draw_pixels
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.theme import DARK_COLOUR, DIVERGING_RAMP, LIGHT_COLOUR, apply_colour_ramp
from qscope.game.viewmodels.network.state_slice import StateSlice

POSITIVE_COLOUR = "#f0a854"
NEGATIVE_COLOUR = "#4a82e0"
NEUTRAL_COLOUR = f"#{bytes(DIVERGING_RAMP[1].tolist()).hex()}"
MASKED_COLOUR = (70, 77, 94)
_PALETTE = np.vstack([apply_colour_ramp(np.linspace(0, 1, 255), DIVERGING_RAMP), MASKED_COLOUR]).astype(np.uint8)


def colour_signed(values: Array) -> Array:
    """Return the RGB colours of `values`: blue at −1, dark at 0, orange at 1, and grey at NaN."""
    return _PALETTE[np.where(np.isnan(values), 255, np.rint(127 * (values.clip(-1, 1) + 1))).astype(np.intp)]


def normalize_magnitude(values: Array, limit: float | None = None) -> Array:
    """Return `values` divided by `limit`, which is by default their largest magnitude."""
    return values / ((np.nanmax(np.abs(values), initial=0) if limit is None else limit) or 1)


def colour_filter(weights: Array) -> Array:
    """Return an image of the filter `weights` [frame, row, column, colour], with its frames in a square grid."""
    frame_count, height, width, colour_count = weights.shape
    side = int(np.ceil(np.sqrt(frame_count)))
    frames = np.zeros((side * side, height, width, colour_count))
    frames[:frame_count] = normalize_magnitude(weights)
    image = frames.reshape(side, side, height, width, -1).swapaxes(1, 2).reshape(side * height, side * width, -1)
    if colour_count == 3:
        return (127.5 * (image + 1)).astype(np.uint8)
    return colour_signed(image.mean(axis=2))


def fit_slice(area: FRect, state_slice: StateSlice) -> FRect:
    """Return the part of `area` that a map over `state_slice` fills."""
    rows, columns = state_slice.mask.shape
    return FRect(0, 0, columns, rows).fit(area) if state_slice.is_board else area


def get_cell_centres(rect: FRect, state_slice: StateSlice, observations: Array) -> list[Point]:
    """Return the point in `rect`, a map over `state_slice`, of each of `observations`."""
    cells = np.column_stack(state_slice.find_cells(observations)[::-1])
    return [(x, y) for x, y in (rect.topleft + (cells + 0.5) / state_slice.mask.shape[::-1] * rect.size).tolist()]


def draw_markers(canvas: Canvas, points: list[Point], radius: float = 3, colour: str = LIGHT_COLOUR) -> None:
    """Draw a dot of `radius` and `colour` at each of `points`, outlined so that it shows on any map."""
    canvas.draw_circles(points, radius + 1, DARK_COLOUR)
    canvas.draw_circles(points, radius, colour)


def draw_framed_pixels(canvas: Canvas, rect: FRect, pixels: Array) -> None:
    """Draw the RGB image `pixels` in `rect`, with an outline."""
    draw_pixels(canvas, rect, pixels)
    pygame.draw.rect(canvas.surface, canvas.theme.line, canvas.to_pixel_rect(rect).inflate(2, 2), 1)
