"""Rendering of a neural network's input images and saliency maps."""

import numpy as np
import pygame
from pygame import FRect, Surface

from qscope.agents.deep.analysis.inspection import SaliencyMap
from qscope.core.mdp import Array
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.env_frames import array_to_surface
from qscope.game.rendering.primitives.theme import REWARD_GOLD

PLANE_COLOURS = np.array(
    [(238, 241, 247), (238, 75, 68), (76, 154, 255), (255, 200, 87), (98, 200, 128), (200, 120, 240), (70, 210, 210)]
)
MAX_SALIENCY_ALPHA = 215  # opacity of the most salient region


def convert_to_rgb(frame: Array) -> Array:
    """Convert `frame` [row, column, channel] to RGB. Unless it has 1 or 3 channels, each channel gets a colour."""
    channel_count = frame.shape[2]
    if channel_count in (1, 3):
        return np.broadcast_to(frame, (*frame.shape[:2], 3))
    intensities = frame / np.maximum(frame.max(axis=(0, 1)), 1)
    return (intensities[..., None] * np.resize(PLANE_COLOURS, (channel_count, 3))).max(axis=2).astype(np.uint8)


def draw_pixels(canvas: Canvas, rect: FRect, pixels: Array) -> None:
    """Draw the image `pixels` [row, column, channel], scaled to `rect` without smoothing."""
    pixel_rect = canvas.to_pixel_rect(rect)
    canvas.surface.blit(pygame.transform.scale(array_to_surface(pixels), pixel_rect.size), pixel_rect)


def render_saliency(saliency: SaliencyMap, input_shape: tuple[int, ...], size: tuple[int, int]) -> Surface:
    """Render `saliency` as an overlay of `size`. `input_shape` is the network input's rows and columns."""
    rows, columns = saliency.changes.shape
    heatmap = Surface((columns, rows), pygame.SRCALPHA)
    heatmap.fill(REWARD_GOLD)
    pygame.surfarray.pixels_alpha(heatmap)[:] = MAX_SALIENCY_ALPHA * saliency.changes.T / (saliency.changes.max() or 1)
    scaled_size = (
        round(size[0] * columns * saliency.region_size / input_shape[1]),
        round(size[1] * rows * saliency.region_size / input_shape[0]),
    )
    return pygame.transform.scale(heatmap, scaled_size).subsurface((0, 0), size)
