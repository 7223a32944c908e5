from itertools import combinations

import numpy as np
import pytest
from pygame import FRect, Surface, Vector2

from qscope.game.rendering.overlays.action_label_layout import STRIP_HEIGHT, layout_strip
from qscope.game.rendering.overlays.action_labels import measure_action_label
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import THEMES
from qscope.game.rendering.scene_renderer import create_view
from qscope.game.rendering.worlds.base import Overlay
from qscope.game.worlds.fetch.world import HEADING
from tests.game.rendering.helpers import VIEWPORTS, create_scene, render_scene, solve_world

WORLDS = ["discount", "cliff", "planning", "windy", 21, "fetch:4", "fetch:5", "fetch:16", "fetch-compass:5"]


def iterate_layouts(name, window_width, map_name=None):
    """Yield (view, state, agent rect, action label rects) for up to 40 sampled states."""
    world, q = solve_world(name)
    view = create_view(world)
    states = world.states[world.cell_types.ravel() == 0] if world.presentation.view_name == "maze" else world.states
    for state in np.random.default_rng(0).permutation(states)[:40]:
        render_scene(
            view, create_scene(world, q, state), None if map_name else Overlay(), window_width, map_name=map_name
        )
        yield view, state, view.occupied.pieces[0], view.occupied.pieces[-world.n_actions :]


def is_strip(view, label_rects):
    is_ordered = [rect.left for rect in label_rects] == sorted(rect.left for rect in label_rects)
    return (
        is_ordered
        and len({rect.top for rect in label_rects}) == 1
        and 0 < label_rects[0].top - view.board_rect.bottom < 15
    )


def get_action_directions(world, state):
    """Return the direction of each action: where a move leads, or the side to which a turn rotates."""
    if world.presentation.view_name == "maze" or world.heading_count == 1:
        return [Vector2(0, -1).rotate(degrees) for degrees in (0, 90, 180, 270)]
    return [Vector2(0, -1).rotate(45 * state[HEADING] + degrees) for degrees in (-90, 90, 0, 180)]


@pytest.mark.long
@pytest.mark.parametrize("window_width", VIEWPORTS)
@pytest.mark.parametrize("name", WORLDS)
def test_without_map_labels_adjoin_agent_in_action_direction_or_form_strip(name, window_width):
    is_adjacent = []
    for view, state, agent_rect, label_rects in iterate_layouts(name, window_width):
        assert all(
            VIEWPORTS[window_width][1].contains(rect) and rect.collidelist(view.get_landmark_rects()) < 0
            for rect in label_rects
        )
        assert not any(first.colliderect(second) for first, second in combinations(view.occupied.pieces, 2)), state
        is_adjacent.append(not is_strip(view, label_rects))
        if is_adjacent[-1]:
            assert all(rect.colliderect(agent_rect.inflate(20, 20)) for rect in label_rects), state
            for rect, direction in zip(label_rects, get_action_directions(view.world, state), strict=False):
                assert (Vector2(rect.center) - agent_rect.center).normalize().dot(direction) > 0.85, state
    assert np.mean(is_adjacent) > (0.8 if name in ("fetch:4", "fetch:5") else 0.25)


@pytest.mark.long
@pytest.mark.parametrize("window_width", VIEWPORTS)
@pytest.mark.parametrize("map_name", ["value", "action"])
@pytest.mark.parametrize("name", ["cliff", "planning", "fetch:4"])
def test_with_map_labels_form_stationary_strip(name, map_name, window_width):
    centres = set()
    for view, _, _, label_rects in iterate_layouts(name, window_width, map_name):
        assert is_strip(view, label_rects)
        centres.add(tuple(round(coordinate) for coordinate in label_rects[0].unionall(label_rects).center))
    assert len(centres) == 1


@pytest.mark.parametrize("width", [210, 330, 480])
def test_narrow_strip_fits_every_label(width):
    canvas = Canvas(Surface((1, 1)), 1, THEMES["dark"])
    strip = FRect(5, 100, width, STRIP_HEIGHT)
    labels = ["← −12.3", "→ −12.3", "↑ −9.3 ★", "↓ −12.3", "E −12.3"]
    label_rects = layout_strip(canvas, labels, strip)
    for rect, label in zip(label_rects, labels, strict=True):
        assert strip.contains(rect) and rect.width >= measure_action_label(canvas, label, rect.height)
    assert not any(first.colliderect(second) for first, second in combinations(label_rects, 2))
