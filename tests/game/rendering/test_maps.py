import numpy as np
import pytest

from qscope.game.rendering.overlays.value_map import ValueMap, unify_colour_scales
from qscope.game.rendering.primitives.theme import apply_colour_ramp
from qscope.game.rendering.scene_renderer import compute_scene_map, compute_scene_path, create_view
from qscope.game.worlds.fetch.world import HEADING, X
from tests.game.rendering.helpers import create_scene, render_scene, solve_world


@pytest.mark.parametrize("value_scale", [0.001, 1, 1000])
def test_error_intensity_is_relative_to_true_values(value_scale):
    world, q = solve_world("one-update")

    def compute_exact_q(states):
        return value_scale * q(states)

    def compute_max_intensity(error):
        scene = create_scene(
            world, lambda states: compute_exact_q(states) + value_scale * error * (states[:, :1] == 2), (0, 0)
        )
        value_map = compute_scene_map(create_view(world), scene, "error", compute_exact_q)
        return value_map.normalize_values(value_map.cell_values).max()

    assert (
        compute_max_intensity(9)
        == 1
        > compute_max_intensity(1)
        > 0.3
        > compute_max_intensity(0.1)
        > 0.01
        > compute_max_intensity(3e-7)
    )


def test_fetch_action_map_colour_uses_current_heading():
    world = solve_world("fetch:4")[0]
    view = create_view(world)

    def compute_q_values(states):
        is_high_value = (states[:, X] == 1) & (states[:, HEADING] == 2)
        return np.where(is_high_value[:, None], 20.0, -1.0) - np.arange(5)

    for heading, ramp_fraction in (0, 0.0), (2, 1.0):
        canvas = render_scene(view, create_scene(world, compute_q_values, (3, 0, heading, 3, 1, 0)), map_name="action")
        colour = canvas.surface.get_at(view.get_cell_rect(1, 1).move(-30, -30).center)[:3]
        assert list(colour) == apply_colour_ramp(np.array([ramp_fraction]))[0].tolist()


def test_no_greedy_path_until_some_action_is_best():
    world = solve_world("one-update")[0]
    assert compute_scene_path(create_scene(world, lambda states: np.zeros((len(states), 4)), (0, 0))) is None
    assert (
        compute_scene_path(
            create_scene(world, lambda states: np.tile([0, 0, 0, 1e-30], (len(states), 1)), (0, 0))
        ).loop_start_index
        == 0
    )


def test_unified_scale_is_shared_by_value_maps_but_not_probability_maps():
    def create_map(low, high, has_q=True):
        return ValueMap("value", np.zeros((1, 1, 1, 4)), np.zeros((1, 1)), low, high, has_q=has_q)

    narrow, missing, wide, probability_map = unify_colour_scales(
        [create_map(-10, -2), None, create_map(-20, -4), create_map(0, 1, has_q=False)]
    )
    assert narrow.normalize_values(np.array([-20, -11, -2])).tolist() == [0, 0.5, 1]
    assert wide.normalize_values(np.array([-20, -11, -2])).tolist() == [0, 0.5, 1]
    assert missing is None and (probability_map.low, probability_map.high) == (0, 1)
