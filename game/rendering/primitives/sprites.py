"""Sprites of the robot and the ball, and the window icon."""

import math
from functools import lru_cache

import pygame
from pygame import Surface, Vector2

from .canvas import render_antialiased
from .theme import DARK_COLOUR, LIGHT_COLOUR, ROBOT_BLUE


def _draw_polygon(oversampled: Surface, colour: str, corners: list[tuple[float, float]], degrees: float = 0) -> None:
    radius = oversampled.get_width() / 2
    pygame.draw.polygon(
        oversampled, colour, [Vector2(corner).rotate(degrees) * radius + (radius, radius) for corner in corners]
    )


@lru_cache(maxsize=256)
def render_robot(size: int, degrees: int | None) -> Surface:
    """Render the robot at `size` pixels, facing `degrees` clockwise from north, or with no heading if None."""

    def paint(oversampled: Surface) -> None:
        centre = oversampled.get_rect().center
        radius = oversampled.get_width() / 2
        if degrees is not None:
            for side in -1, 1:
                wheel = [(side * 0.55, -0.45), (side * 0.88, -0.4), (side * 0.88, 0.4), (side * 0.55, 0.45)]
                _draw_polygon(oversampled, DARK_COLOUR, wheel, degrees)
        pygame.draw.circle(oversampled, DARK_COLOUR, centre, radius * 0.77)
        pygame.draw.circle(oversampled, LIGHT_COLOUR, centre, radius * 0.71)
        if degrees is None:
            pygame.draw.circle(oversampled, ROBOT_BLUE, centre, radius * 0.34)
        else:
            _draw_polygon(oversampled, ROBOT_BLUE, [(0, -0.68), (0.32, 0.42), (0, 0.22), (-0.32, 0.42)], degrees)

    return render_antialiased((size, size), paint)


@lru_cache(maxsize=16)
def render_ball(size: int) -> Surface:
    def paint(oversampled: Surface) -> None:
        centre = oversampled.get_rect().center
        radius = oversampled.get_width() / 2
        pygame.draw.circle(oversampled, DARK_COLOUR, centre, radius)
        pygame.draw.circle(oversampled, "#ffffff", centre, radius * 0.88)
        _draw_polygon(
            oversampled,
            DARK_COLOUR,
            [
                (0.42 * math.sin(math.tau * vertex_index / 5), -0.42 * math.cos(math.tau * vertex_index / 5))
                for vertex_index in range(5)
            ],
        )
        for patch_index in range(5):
            _draw_polygon(
                oversampled, DARK_COLOUR, [(0, -0.68), (0.26, -0.88), (0, -0.96), (-0.26, -0.88)], 72 * patch_index
            )

    return render_antialiased((size, size), paint)


def render_icon() -> Surface:
    surface = render_antialiased(
        (64, 64), lambda oversampled: pygame.draw.rect(oversampled, "#2a7a8c", oversampled.get_rect(), 0, 56)
    )
    surface.blit(render_robot(56, 45), (4, 4))
    return surface
