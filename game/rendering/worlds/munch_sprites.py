"""Sprites of Munch's walls, robot and ghosts."""

import math
from functools import lru_cache

import numpy as np
import pygame
from pygame import FRect, Surface, Vector2

from qscope.core.mdp import Array
from qscope.game.rendering.primitives.canvas import render_antialiased
from qscope.game.rendering.primitives.theme import DARK_COLOUR, LIGHT_COLOUR
from qscope.game.worlds.munch.board import DIRECTION_OFFSETS

FLOOR_COLOUR = "#11151d"
WALL_FILL = "#16254a"
WALL_EDGE = "#3f74d8"
VISOR_COLOUR = "#12305e"
EYE_COLOUR = "#6fd0ff"
GHOST_COLOURS = {
    "red": "#ef5f5a",
    "violet": "#c77dff",
    "orange": "#ffa04d",
    "cyan": "#4fd8e8",
    "pink": "#ff8fc7",
    "lime": "#a6e05a",
    "tan": "#d2b48c",
    "grey": "#aab2c0",
}
SCARED_COLOUR = "#3d5afe"
FADING_COLOUR = "#dfe6ff"


def render_walls(wall_mask: Array, cell_pixels: int) -> Surface:
    """Render `wall_mask` at `cell_pixels` pixels per cell, as a rounded outline with a smaller fill."""
    size = (wall_mask.shape[1] * cell_pixels, wall_mask.shape[0] * cell_pixels)
    is_wall = np.pad(wall_mask, ((0, 1), (0, 1))).tolist()

    def paint(oversampled: Surface) -> None:
        cell_size = oversampled.get_width() / wall_mask.shape[1]
        oversampled.fill(FLOOR_COLOUR)
        for colour, inset in (
            (WALL_EDGE, 0.22 * cell_size),
            (WALL_FILL, 0.22 * cell_size + max(0.05 * cell_size, cell_size / cell_pixels)),
        ):
            for y, x in np.argwhere(wall_mask).tolist():
                has_right_wall = is_wall[y][x + 1]
                has_lower_wall = is_wall[y + 1][x]
                spans = [(0, 0)]
                if has_right_wall:
                    spans.append((1, 0))
                if has_lower_wall:
                    spans.append((0, 1))
                if has_right_wall and has_lower_wall and is_wall[y + 1][x + 1]:
                    spans.append((1, 1))
                for extra_columns, extra_rows in spans:
                    block = FRect(
                        x * cell_size, y * cell_size, (1 + extra_columns) * cell_size, (1 + extra_rows) * cell_size
                    ).inflate(-2 * inset, -2 * inset)
                    pygame.draw.rect(oversampled, colour, block, 0, int(0.48 * cell_size - inset))

    surface = Surface(size, 0, 32)
    surface.blit(render_antialiased(size, paint, FLOOR_COLOUR), (0, 0))
    return surface


def _get_gaze_direction(heading: int) -> Vector2:
    return Vector2(DIRECTION_OFFSETS[heading] if heading >= 0 else (0, 0))


@lru_cache(maxsize=256)
def render_player(size: int, heading: int, mouth_opening: int) -> Surface:
    """Render the robot at `size` pixels, facing `heading`. `mouth_opening` ranges from 0 to 3."""

    def paint(oversampled: Surface) -> None:
        centre = Vector2(oversampled.get_rect().center)
        radius = oversampled.get_width() / 2
        pygame.draw.circle(oversampled, LIGHT_COLOUR, centre, radius * 0.98)
        face = centre + _get_gaze_direction(heading) * radius * 0.2
        visor = FRect(0, 0, 1.3 * radius, 0.62 * radius).move_to(center=face + (0, -0.16 * radius))
        pygame.draw.rect(oversampled, VISOR_COLOUR, visor, 0, int(radius * 0.31))
        for side in -1, 1:
            pygame.draw.circle(
                oversampled, EYE_COLOUR, (visor.centerx + side * 0.3 * radius, visor.centery), 0.17 * radius
            )
        mouth = FRect(0, 0, (0.5 + 0.08 * mouth_opening) * radius, (0.09 + 0.11 * mouth_opening) * radius)
        pygame.draw.rect(
            oversampled, VISOR_COLOUR, mouth.move_to(center=face + (0, 0.45 * radius)), 0, int(radius * 0.2)
        )

    return render_antialiased((size, size), paint, LIGHT_COLOUR)


@lru_cache(maxsize=512)
def render_ghost(size: int, colour: str, heading: int, is_scared: bool, rotation_frame: int) -> Surface:
    """Render a ghost at `rotation_frame` (0 to 5). It is spiked unless `is_scared`, so shape shows its state."""

    def paint(oversampled: Surface) -> None:
        centre = Vector2(oversampled.get_rect().center)
        radius = oversampled.get_width() / 2
        angles = np.linspace(0, math.tau, 16, endpoint=False) + rotation_frame * math.tau / 48
        vertex_radii = np.tile([0.98, 0.74], 8) * radius
        if is_scared:
            pygame.draw.circle(oversampled, LIGHT_COLOUR, centre, radius * 0.84)
            pygame.draw.circle(oversampled, colour, centre, radius * 0.76)
        else:
            pygame.draw.polygon(
                oversampled,
                colour,
                (np.column_stack([np.cos(angles), np.sin(angles)]) * vertex_radii[:, None] + centre).tolist(),
            )
        face_colour = DARK_COLOUR if colour == FADING_COLOUR else LIGHT_COLOUR
        for side in -1, 1:
            eye = centre + (side * 0.29 * radius, -0.12 * radius)
            pygame.draw.circle(
                oversampled, face_colour if is_scared else "#ffffff", eye, radius * (0.13 if is_scared else 0.26)
            )
            if not is_scared:
                pygame.draw.circle(
                    oversampled, DARK_COLOUR, eye + _get_gaze_direction(heading) * radius * 0.11, radius * 0.14
                )
        if is_scared:
            mouth_points = [
                centre + (step * 0.2 * radius, radius * (0.28 + 0.14 * (step % 2))) for step in range(-2, 3)
            ]
            pygame.draw.lines(oversampled, face_colour, False, mouth_points, max(1, int(radius * 0.1)))

    return render_antialiased((size, size), paint, colour)
