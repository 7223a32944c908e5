"""Each map's colours and symbols match its legend."""

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium import spaces
from pygame import Vector2

from qscope.agents.common.policy import ProbabilityFunction
from qscope.game.rendering.overlays.action_map import SWATCH_GAP, SWATCH_SIZE, colour_best_actions
from qscope.game.rendering.overlays.value_map import ValueMap
from qscope.game.rendering.primitives.theme import VALUE_RAMP, apply_colour_ramp
from qscope.game.rendering.scene_renderer import compute_scene_map, create_view
from qscope.game.rendering.worlds.base import Overlay
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds import open_world
from qscope.game.worlds.fetch.world import BACK, FORWARD
from tests.game.rendering.helpers import create_scene, render_scene, solve_world

DIRECTIONS = {arrow: Vector2(0, -1).rotate(45 * index) for index, arrow in enumerate("↑↗→↘↓↙←↖")}


class NarrowRangeEnv(gymnasium.Env):
    """Prices stay within 40 to 80, although the observation space allows −100 to 1,000."""

    action_names = ("sell", "hold", "buy")
    action_space = spaces.Discrete(3)
    observation_space = spaces.Box(np.float32([-100, 0]), np.float32([1000, 1]))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.sample_observation(), {}

    def sample_observation(self):
        return self.np_random.uniform([40, 0], [80, 1]).astype(np.float32)

    def step(self, action):
        self.step_count += 1
        return self.sample_observation(), 0.0, False, self.step_count >= 20, {}


class ThresholdPolicy(ProbabilityFunction):
    """Buys under a price of 60 and sells above it, both with probability 0.8. V is the price."""

    has_state_values = True

    def __init__(self):
        super().__init__(lambda states: np.where(states[:, :1] < 60, [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]))

    def compute_state_values(self, states):
        return states[:, 0]


def get_pixel(canvas, point):
    return tuple(canvas.surface.get_at([canvas.to_pixels(coordinate) for coordinate in point]))[:3]


def get_swatch_colour(canvas, label):
    rect = next(rect for text, rect in canvas.drawn_texts if text == label)
    return get_pixel(canvas, (rect.left - SWATCH_GAP - SWATCH_SIZE / 2, rect.centery))


def create_market_scene():
    world = open_world(NarrowRangeEnv)
    return Scene(world, world.get_cached_start(), policy=ThresholdPolicy())


@pytest.mark.parametrize("name", ["cartpole", "mountain-car"])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_cell_has_legend_colour_of_its_best_action(name, is_mirrored):
    world = open_world(name)
    view = create_view(world)
    top_action, bottom_action = (0, -1) if is_mirrored else (-1, 0)

    def compute_q_values(states):
        return np.eye(world.n_actions)[np.where(states[:, view.fields[1]] > 0, top_action, bottom_action)]

    canvas = render_scene(view, create_scene(world, compute_q_values, np.zeros(world.state_size)), map_name="action")
    for action, y in (top_action, view.map_rect.top + 5), (bottom_action, view.map_rect.bottom - 5):
        distances = {
            candidate.label: np.abs(
                np.subtract(get_swatch_colour(canvas, candidate.label), get_pixel(canvas, (200, y)))
            ).sum()
            for candidate in world.actions
        }
        assert min(distances, key=distances.get) == world.actions[action].label


def test_gymnasium_map_shows_action_over_visited_range():
    scene = create_market_scene()
    view = create_view(scene.world)
    canvas = render_scene(view, scene, map_name="action")
    assert [axis[1:] for axis in view.get_map_axes()] == [(40, 80), (0, 1)]
    assert scene.world.indexer.lows[0] == -100
    buy, sell = (get_swatch_colour(canvas, scene.world.actions[action].label) for action in (2, 0))
    assert buy != sell
    cell_width = view.map_rect.width / 32
    columns = [
        get_pixel(canvas, (view.map_rect.left + (x + 0.5) * cell_width, view.map_rect.top + 3)) for x in range(32)
    ]
    assert columns == [buy] * 16 + [sell] * 16


def test_axes_grow_with_new_observation_and_stale_map_is_not_drawn():
    scene = create_market_scene()
    view = create_view(scene.world)
    old_map = compute_scene_map(view, scene, "state")
    assert old_map.cell_values[0].tolist() == pytest.approx(40 + 1.25 * (np.arange(32) + 0.5))
    assert "V of each state" in dict(render_scene(view, scene, Overlay(old_map)).drawn_texts)

    scene.state = scene.world.create_display_state(np.array([133, 0.5]))
    view.track_scene(scene)
    assert view.get_map_axes()[0][1:] == (40, 140)
    assert "V of each state" not in dict(render_scene(view, scene, Overlay(old_map)).drawn_texts)


def test_named_actions_have_distinct_colours_when_actions_outnumber_colours():
    best_actions = np.append(np.arange(20), [17, 17, 19])
    value_map = ValueMap("action", np.eye(20)[best_actions][None, :, None], np.ones((1, 23)), 0, 1)
    colours, legend = colour_best_actions(value_map, [str(action) for action in range(20)])
    colour_by_label = {label: tuple(colour) for label, colour in legend}
    assert len(set(colour_by_label.values())) == len(legend)
    assert {"17", "19", "Other"} <= colour_by_label.keys()
    for action, colour in zip(best_actions, colours[0], strict=True):
        assert tuple(colour) == colour_by_label.get(str(action), colour_by_label["Other"])


@pytest.mark.parametrize("heading", range(8))
@pytest.mark.parametrize("action", [FORWARD, BACK])
def test_fetch_arrow_points_in_movement_direction_and_labels_name_actions(heading, action):
    world = solve_world("fetch:4")[0]
    view = create_view(world)
    scene = create_scene(world, lambda states: np.tile(np.eye(5)[action], (len(states), 1)), (1, 1, heading, 3, 0, 0))
    canvas = render_scene(view, scene, map_name="action")
    (arrow,) = (text for text, rect in canvas.drawn_texts if view.get_cell_rect(2, 2).contains(rect))
    movement = Vector2(*(world.step(scene.state, action).state - scene.state)[:2])
    assert DIRECTIONS[arrow].dot(movement.normalize()) == pytest.approx(1)

    texts = [text for text, _ in render_scene(view, scene, Overlay()).drawn_texts]
    assert texts[texts.index(world.actions[action].label) + 1] == "1.00 ★"
    assert not DIRECTIONS.keys() & set("".join(texts))


def test_largest_error_colour_differs_from_value_ramp():
    world, optimal_q = solve_world("cliff")
    view = create_view(world)
    scene = create_scene(world, lambda states: optimal_q(states) + 50 * (states[:, :1] == 5), (0, 0))
    canvas = render_scene(view, scene, Overlay(compute_scene_map(view, scene, "error", optimal_q)))
    colour = pygame.Vector3(get_pixel(canvas, view.get_cell_rect(5, 0).move(0, 0.35 * view.cell_size).center))
    assert (
        min(
            colour.distance_to(ramp_colour)
            for ramp_colour in apply_colour_ramp(np.linspace(0, 1, 50), VALUE_RAMP).tolist()
        )
        > 80
    )
