"""Helpers that render a scene as the viewport does, without a window."""

from functools import cache

import numpy as np
from pygame import FRect, Surface

from qscope.agents.common.policy import Policy, QFunction
from qscope.evaluation.reference_solution import compute_optimal_q
from qscope.game.course.lessons import BUILTIN_LESSONS, read_lesson
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import THEMES
from qscope.game.rendering.scene_renderer import compute_scene_map, compute_scene_path
from qscope.game.rendering.worlds.base import Overlay
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds import open_world
from qscope.game.worlds.maze.spec import parse_maze_spec
from qscope.game.worlds.maze.world import Maze

# (scale, viewport rect) by window width, for windows of 1024×640 and 1280×800.
VIEWPORTS = {1024: (0.93, FRect(10, 20, 482, 500)), 1280: (1.0, FRect(10, 20, 574, 612))}


def create_pillar_maze(side_length):
    rows = [
        "".join("#" if x % 2 and y % 2 else "X" if x % 8 == y % 6 == 4 else "." for x in range(side_length))
        for y in range(side_length)
    ]
    text = "\n".join(rows)
    return Maze(parse_maze_spec({"map": f"S{text[1:-1]}G"}))


@cache
def solve_world(name):
    """Return (world, Q*). `name` is a world name, a lesson name, "bonus", or the side length of a pillar maze."""
    if name == "bonus":
        world = Maze(parse_maze_spec({"map": "S.A..\n..X.G", "cells": {"A": {"reward": 0.5}}}))
    else:
        world = (
            create_pillar_maze(name)
            if isinstance(name, int)
            else read_lesson(name).world
            if name in BUILTIN_LESSONS
            else open_world(name)
        )
    return world, compute_optimal_q(world, 0.95)


def create_scene(world, q, state, **scene_fields):
    state = np.array(state, float)
    return Scene(
        world, state, policy=q if isinstance(q, Policy) else QFunction(q), values=q(state[None])[0], **scene_fields
    )


def render_scene(view, scene, overlay=None, window_width=1280, theme="dark", map_name="value"):
    scale, area = VIEWPORTS[window_width]
    canvas = Canvas(
        Surface((round((area.right + 10) * scale), round((area.bottom + 10) * scale)), 0, 32), scale, THEMES[theme]
    )
    canvas.surface.fill(canvas.theme.panel)
    view.draw(
        canvas, area, scene, overlay or Overlay(compute_scene_map(view, scene, map_name), compute_scene_path(scene))
    )
    return canvas
