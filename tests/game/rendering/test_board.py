from dataclasses import replace
from itertools import combinations

import numpy as np
import pygame
import pytest

from qscope.core.mdp import TERMINATED_SUCCESS
from qscope.game.rendering.overlays.banner import draw_banner
from qscope.game.rendering.overlays.value_map import GreedyPath, compute_greedy_path
from qscope.game.rendering.primitives.theme import THEMES, apply_colour_ramp, get_contrast_colour
from qscope.game.rendering.scene_renderer import compute_scene_map, compute_scene_path, create_view
from qscope.game.rendering.worlds.base import Overlay
from qscope.game.viewmodels.scene import Banner
from qscope.game.worlds.fetch.world import BALL_X, BALL_Y, X, Y
from tests.game.rendering.helpers import VIEWPORTS, create_scene, render_scene, solve_world

LESSON_WORLDS = ["one-update", "explore", "discount", "cliff", "planning", "noise"]
WORLDS = [*LESSON_WORLDS, "four-by-three", "windy", "bonus", 17, 21, "fetch:2", "fetch:5", "fetch:8", "fetch:16"]


def get_pixels(canvas, rect):
    return pygame.surfarray.array3d(canvas.surface.subsurface(canvas.to_pixel_rect(rect)))


def is_number(text):
    return text[-1].isdecimal()


def compute_contrast_ratio(first, second):
    channels = np.array([pygame.Color(first)[:3], pygame.Color(second)[:3]]) / 255
    luminances = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]
    return (luminances.max() + 0.05) / (luminances.min() + 0.05)


@pytest.mark.long
@pytest.mark.parametrize("window_width", VIEWPORTS)
@pytest.mark.parametrize("name", WORLDS)
def test_nothing_covers_numbers_or_terminal_cells_in_any_state(name, window_width):
    world, q = solve_world(name)
    view = create_view(world)
    is_maze = world.presentation.view_name == "maze"
    states = world.states[world.cell_types.ravel() == 0] if is_maze else world.states
    for index, state in enumerate(np.random.default_rng(0).permutation(states)[:24]):
        scene = create_scene(world, q, state)
        value_map = compute_scene_map(view, scene, "value")
        path = compute_greedy_path(world, q, scene.state)
        if index % 3 == 0:
            path = GreedyPath(path.states[:3], 0, 0, True)  # a loop, which is drawn as rings
        offscreen_state = scene.state.copy()
        offscreen_state[[0, 1] if is_maze else [X, BALL_X]] = -50
        baseline_canvas = render_scene(
            view, replace(scene, state=offscreen_state, values=None), Overlay(value_map), window_width
        )
        canvas = render_scene(view, scene, Overlay(value_map, path), window_width)
        # A sprite may hide its cell's number only if the action labels show it, or the cell is too small for both.
        sprite_cells = [state] if is_maze else [state[[X, Y]], state[[BALL_X, BALL_Y]]] * (view.cell_size < 48)
        occupied_rects = [view.get_cell_rect(*position) for position in sprite_cells]
        for text, rect in baseline_canvas.drawn_texts:
            if is_number(text) and (text[0] == "+" or not any(cell.contains(rect) for cell in occupied_rects)):
                assert (text, rect) in canvas.drawn_texts, (state, text)
                inner = rect.inflate(-2, -2)
                assert np.array_equal(get_pixels(canvas, inner), get_pixels(baseline_canvas, inner)), (state, text)
        assert not any(
            first.inflate(-0.1, -0.1).colliderect(second)
            for (_, first), (_, second) in combinations(canvas.drawn_texts, 2)
        ), state
        assert not any(first.colliderect(second) for first, second in combinations(view.occupied.pieces, 2)), state
        terminal_rects = (
            [view.get_cell_rect(x, y).inflate(-1, -1) for y, x in np.argwhere(world.cell_types >= 1)] if is_maze else []
        )
        assert all(label_rect.collidelist(terminal_rects) < 0 for label_rect in view.occupied.pieces[1:]), state
        starred_count = sum(text.endswith("★") and text != "★" for text, _ in canvas.drawn_texts)
        assert starred_count == np.isclose(scene.values, scene.values.max(), 1e-9, 0).sum() % world.n_actions, state


def create_q_function(world, entries):
    values = np.zeros((world.n_states, 4))
    for (row, action), value in entries.items():
        values[row, action] = value
    return lambda states: values[world.get_state_indices(states)]


@pytest.mark.parametrize("window_width", VIEWPORTS)
def test_first_lesson_draws_action_values_in_wedges_beside_updated_cell(window_width):
    world = solve_world("one-update")[0]
    view = create_view(world)
    canvas = render_scene(
        view,
        create_scene(world, create_q_function(world, {(2, 1): 2.25, (3, 1): 5}), (3, 0)),
        window_width=window_width,
    )
    cell_texts = [
        [text for text, rect in canvas.drawn_texts if view.get_cell_rect(x, 0).contains(rect)] for x in (2, 3, 4)
    ]
    assert cell_texts == [["0.00", "2.25", "0.00", "0.00"], ["0.00", "5.00\n★", "0.00", "0.00"], ["★", "+10"]]


@pytest.mark.parametrize("window_width", VIEWPORTS)
@pytest.mark.parametrize("name", [*LESSON_WORLDS, "four-by-three", "windy", "fetch:2", "fetch:5", "fetch:8"])
def test_winning_agent_and_banner_do_not_cover_numbers(name, window_width):
    world, q = solve_world(name)
    view = create_view(world)
    start = world.states[world.list_starts()[0][0]]
    scene = create_scene(
        world, q, compute_scene_path(create_scene(world, q, start)).states[-1], status=TERMINATED_SUCCESS
    )
    canvas = render_scene(view, scene, window_width=window_width)
    banner_rect = draw_banner(
        canvas, VIEWPORTS[window_width][1], Banner("Won", "7 moves, return 13. Space plays again."), view.occupied
    )
    assert banner_rect.collidelist([rect for _, rect in canvas.drawn_texts] + list(view.occupied.pieces)) < 0
    assert any(
        is_number(text) and view.get_cell_rect(*scene.state[:2]).contains(rect) for text, rect in canvas.drawn_texts
    ) or (
        world.presentation.view_name == "fetch"  # Fetch draws no value on the goal cell in the terminal state
    )
    assert view.board_rect.height > 400 or not banner_rect.colliderect(view.board_rect)


def test_action_map_shows_every_tied_arrow():
    world = solve_world("planning")[0]
    view = create_view(world)
    q = create_q_function(world, {(4, 1): 1e-30, (4, 2): 1e-30, (5, 3): 1})
    canvas = render_scene(view, create_scene(world, q, (0, 5)), map_name="action")
    cell_texts = [
        [text for text, rect in canvas.drawn_texts if view.get_cell_rect(x, 0).contains(rect)] for x in (3, 4, 5)
    ]
    assert cell_texts == [["·"], ["→", "↓"], ["←"]]


@pytest.mark.parametrize(("small", "large"), [(3e-12, 1), (-3e-12, -1), (-3e-12, 1), (3e-12, -1), (-1, -1)])
def test_small_value_differs_from_zero_in_text_colour_and_legend(small, large):
    world = solve_world("planning")[0]
    view = create_view(world)
    q = create_q_function(world, {(5, 0): large} | {(4, action): small for action in range(4)})
    canvas = render_scene(view, create_scene(world, q, (0, 5)))
    assert [text for text, rect in canvas.drawn_texts if view.get_cell_rect(4, 0).contains(rect)] != ["0.00"]
    zero_colour, nonzero_colour = (
        canvas.surface.get_at(view.get_cell_rect(x, 0).move(0, -18).center)[:3] for x in (3, 4)
    )
    assert compute_contrast_ratio(zero_colour, nonzero_colour) > 1.6
    y = round(VIEWPORTS[1280][1].bottom - 11)
    legend = np.array([canvas.surface.get_at((x, y))[:3] for x in range(canvas.surface.get_width())])
    assert all(np.abs(legend - colour).max(axis=1).min() <= 6 for colour in (zero_colour, nonzero_colour))


@pytest.mark.parametrize("theme", THEMES)
def test_start_goal_and_cells_have_sufficient_contrast(theme):
    world, q = solve_world("discount")
    view = create_view(world)
    colours = THEMES[theme]
    canvas = render_scene(view, create_scene(world, q, (5, 0)), Overlay(), theme=theme)
    for x in (2, 8):
        cell = view.get_cell_rect(x, 0)
        edge_colours = [canvas.surface.get_at((int(cell.centerx), int(cell.top) + offset)) for offset in range(-3, 4)]
        assert max(compute_contrast_ratio(colour, colours.panel) for colour in edge_colours) >= 3
    assert compute_contrast_ratio(colours.floor, colours.panel) >= 1.5
    assert compute_contrast_ratio(colours.wall, colours.floor) >= 2
    assert min(compute_contrast_ratio(colour, colours.panel) for colour in (colours.wall, colours.pole)) >= 3


def test_text_has_sufficient_contrast_on_every_map_colour():
    assert all(
        compute_contrast_ratio(get_contrast_colour(colour), colour) >= 4
        for colour in apply_colour_ramp(np.linspace(0, 1, 101)).tolist()
    )
