"""Animated thumbnails for the Home screen. Each depends only on time, so no world is instantiated."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from pygame import FRect, Surface, Vector2

from qscope.game.rendering.primitives.canvas import Canvas, Point, render_rounded_rect
from qscope.game.rendering.primitives.sprites import render_ball, render_robot
from qscope.game.rendering.primitives.theme import DARK_COLOUR, GOAL_RED, LIGHT_COLOUR, REWARD_GOLD, apply_colour_ramp

from . import munch_sprites

Cell = tuple[int, int]
FETCH_PATH = [(0, 2), (1, 2), (2, 2), (2, 1), (2, 1), (2, 2), (2, 3), (2, 3), (1, 3), (0, 3)]
CLIFF_PATH = [(0, 3), *((x, 2) for x in range(7)), (6, 3), (6, 3)]
MUNCH_BOARD = ("#########", "#.......#", "#.##.##.#", "#.......#", "#.##.##.#", "#.......#", "#########")
MUNCH_PATH = [
    *((x, 5) for x in range(1, 7)),
    *((7, y) for y in range(5, 1, -1)),
    *((x, 1) for x in range(7, 1, -1)),
    *((1, y) for y in range(1, 5)),
]
BRICK_COLOURS = ("#f25f5c", "#f7a05b", "#ffc857", "#5cd6a6")


@lru_cache(maxsize=64)
def _get_ramp_colour(fraction: float) -> str:
    return "#" + apply_colour_ramp(np.array(fraction)).tobytes().hex()


def _interpolate_path(path: Sequence[Cell], steps: float) -> tuple[Vector2, Vector2]:
    """Return the position after `steps` along the cyclic `path`, and the current step vector."""
    current_cell = Vector2(path[int(steps) % len(path)])
    next_cell = Vector2(path[(int(steps) + 1) % len(path)])
    step = next_cell - current_cell if current_cell.distance_to(next_cell) < 1.5 else Vector2()
    return current_cell + step * (steps % 1), step


def _layout_board(area: FRect, columns: int, rows: int) -> tuple[float, Callable[[Cell | Vector2], Point]]:
    """Return the cell size for `area`, and a function that maps a cell to its centre."""
    cell_size = min(area.width / columns, area.height / rows)
    return cell_size, lambda cell: (
        area.centerx + (cell[0] + 0.5 - columns / 2) * cell_size,
        area.centery + (cell[1] + 0.5 - rows / 2) * cell_size,
    )


def _draw_tile(canvas: Canvas, centre: Point, cell_size: float, colour: str) -> None:
    pixels = max(2, canvas.to_pixels(cell_size - 2))
    canvas.draw_sprite(render_rounded_rect(pixels, pixels, pixels // 8, colour, 0), centre)


def _draw_fetch(canvas: Canvas, area: FRect, seconds: float) -> None:
    cell_size, get_centre = _layout_board(area, 4, 4)
    steps = 2 * seconds % len(FETCH_PATH)
    is_carrying = 4 <= steps < 7
    target = (2, 3) if is_carrying else (2, 1)
    for x, y in np.ndindex(4, 4):
        _draw_tile(
            canvas, get_centre((x, y)), cell_size, _get_ramp_colour(1 - (abs(x - target[0]) + abs(y - target[1])) / 5.5)
        )
    canvas.draw_box(
        FRect(0, 0, cell_size - 2, cell_size - 2).move_to(center=get_centre((2, 3))), GOAL_RED, cell_size / 8, stroke=2
    )
    position, step = _interpolate_path(FETCH_PATH, steps)
    heading_degrees = round(Vector2(0, -1).angle_to(step or Vector2(0, 1 if is_carrying else -1))) % 360
    canvas.draw_sprite(render_robot(canvas.to_pixels(0.9 * cell_size), heading_degrees), get_centre(position))
    canvas.draw_sprite(
        render_ball(canvas.to_pixels(0.45 * cell_size)), get_centre(position + (0, 0.35) if is_carrying else (2, 1))
    )


def _draw_cartpole(canvas: Canvas, area: FRect, seconds: float) -> None:
    theme = canvas.theme
    scale = min(area.height / 130, area.width / 180)
    cart = FRect(0, 0, 54 * scale, 22 * scale)
    cart.midbottom = area.centerx + 0.25 * area.width * math.sin(1.1 * seconds), area.bottom - 12 * scale
    pole_angle = -0.13 * math.sin(1.1 * seconds) + 0.03 * math.sin(3.7 * seconds)
    pivot = Vector2(cart.midtop)
    pole_axis = Vector2(0, -88 * scale).rotate_rad(pole_angle)
    pole_normal = Vector2(3.5 * scale, 0)
    canvas.fill_rect(FRect(area.left, area.bottom - 5 * scale, area.width, 2), theme.wall)
    canvas.draw_polygon(
        [pivot - pole_normal, pivot + pole_normal, pivot + pole_normal + pole_axis, pivot - pole_normal + pole_axis],
        theme.pole,
    )
    canvas.draw_box(cart, theme.text, 5 * scale)
    canvas.draw_circles(
        [(cart.centerx + direction * 15 * scale, cart.bottom) for direction in (-1, 1)], 7 * scale, theme.dim
    )


@lru_cache(maxsize=4)
def _render_munch_walls(cell_size: int) -> Surface:
    return munch_sprites.render_walls(np.array([[symbol == "#" for symbol in row] for row in MUNCH_BOARD]), cell_size)


def _draw_munch(canvas: Canvas, area: FRect, seconds: float) -> None:
    cell_size, get_centre = _layout_board(area, 9, 7)
    steps = 3 * seconds % len(MUNCH_PATH)
    canvas.draw_sprite(_render_munch_walls(canvas.to_pixels(cell_size)), area.center)
    dots = [(x, y) for y, row in enumerate(MUNCH_BOARD) for x, symbol in enumerate(row) if symbol == "."]
    canvas.draw_circles(
        [get_centre(dot) for dot in dots if dot not in MUNCH_PATH[: int(steps + 1.4)]], cell_size / 9, REWARD_GOLD
    )
    for step_lag in 0, 4:
        position, step = _interpolate_path(MUNCH_PATH, steps + len(MUNCH_PATH) - step_lag)
        heading = round(Vector2(0, -1).angle_to(step) / 90) % 4
        size = canvas.to_pixels(cell_size)
        animation_frame = int(6 * seconds) % 2
        sprite = (
            munch_sprites.render_ghost(size, GOAL_RED, heading, False, animation_frame)
            if step_lag
            else munch_sprites.render_player(size, heading, 2 * animation_frame)
        )
        canvas.draw_sprite(sprite, get_centre(position))


def _draw_mazes(canvas: Canvas, area: FRect, seconds: float) -> None:
    cell_size, get_centre = _layout_board(area, 7, 4)
    for x, y in np.ndindex(7, 4):
        is_cliff = y == 3 and 0 < x < 6
        colour = "#6b2a1c" if is_cliff else _get_ramp_colour(1 - (6 - x + abs(3 - y)) / 11)
        _draw_tile(canvas, get_centre((x, y)), cell_size, colour)
    canvas.draw_sprite(
        render_robot(canvas.to_pixels(0.9 * cell_size), None), get_centre(_interpolate_path(CLIFF_PATH, 2 * seconds)[0])
    )


def _draw_atari(canvas: Canvas, area: FRect, seconds: float) -> None:
    screen = FRect(0, 0, 400, 330).fit(area)
    play_area = screen.inflate(-0.1 * screen.width, -0.16 * screen.height)
    phase = 0.6 * seconds
    width = play_area.width / 8
    height = play_area.height / 13
    canvas.draw_box(screen, DARK_COLOUR, 6)
    for row, column in np.ndindex(4, 8):
        if row < 3 or (3 * column + 1) % 8 >= int(phase + 0.5) % 8:
            brick = FRect(play_area.left + column * width, play_area.top + row * height, width - 1.5, height - 2)
            canvas.fill_rect(brick, BRICK_COLOURS[row])
    x = play_area.left + play_area.width * (0.1 + 0.8 * abs(0.74 * phase % 2 - 1))
    y = play_area.top + 4 * height + (8 * height - 4) * abs(2 * phase % 2 - 1)
    canvas.fill_rect(FRect(x - 2, y, 4, 4), LIGHT_COLOUR)
    canvas.fill_rect(FRect(x - 0.7 * width, play_area.bottom - height + 2, 1.4 * width, 4), LIGHT_COLOUR)


THUMBNAILS = {
    "Fetch": _draw_fetch,
    "CartPole": _draw_cartpole,
    "Munch": _draw_munch,
    "Mazes": _draw_mazes,
    "Atari": _draw_atari,
}
