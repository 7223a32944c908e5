"""A symbol of the update rule, its number and its state in the viewport are drawn in one colour."""

from itertools import combinations

import pygame
import pytest
from pygame import FRect

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import THEMES
from qscope.game.worlds import open_world
from qscope.training.run_config import RunConfig
from tests.game.ui.screenshots import APPEARANCES, apply_appearance
from tests.game.ui.test_layout import find_omitted_texts
from tests.game.viewmodels.test_update_equation import CASES

MARK_TEXTS = {"s", "s′"}


@pytest.fixture
def capture_texts(monkeypatch):
    """Return a function that redraws an app, and returns each text of its decision panel with its colour and size."""
    draw_text = Canvas.draw_text
    calls = []

    def record_text(self, text, x, y, size=13, colour=None, **options):
        calls.append((text, (x, y), colour or self.theme.text, size))
        return draw_text(self, text, x, y, size, colour, **options)

    def capture(app):
        app.wait_until_idle()
        calls.clear()
        app.redraw()
        rect = app.workspace.panel_manager.panels["card"].rect
        return [(text, colour, size) for text, point, colour, size in calls if rect.collidepoint(point)]

    monkeypatch.setattr(Canvas, "draw_text", record_text)
    return capture


def open_paused(open_app, world_name, learner, **overrides):
    world = open_world(world_name)
    app = open_app(LaunchOptions("play", world, RunConfig.from_world(world, learner, overrides=overrides)))
    app.press_keys("f5")
    app.wait_until_idle()
    return app


def take_steps(app, *keys):
    for key in keys:
        app.press_keys(key)
        app.wait_until_idle()
    app.run_frames(2, 0.2)


def has_outline(app, rect, colour):
    """Return whether each of the four sides of `rect` has a pixel of `colour` near its middle."""
    surface = app.workspace.stack.capture_screenshot()
    sides = (
        FRect(0, 0, 11, 11).move_to(center=point)
        for point in (rect.midleft, rect.midtop, rect.midright, rect.midbottom)
    )
    return all(pygame.mask.from_threshold(surface.subsurface(side), colour, (2, 2, 2)).count() for side in sides)


def get_mark_texts(app):
    return sorted(text for text, _ in app.workspace.viewport.drawn_texts if text in MARK_TEXTS)


@pytest.mark.long
@pytest.mark.parametrize("theme_name", THEMES)
def test_symbols_numbers_and_cells_have_equal_colours(open_app, capture_texts, theme_name):
    app = open_paused(open_app, "cliff", "q-learning", initial_q=4, alpha=0.5, gamma=0.9, alpha_schedule="constant")
    app.session.preferences.update_preferences(theme=theme_name)
    theme = THEMES[theme_name]
    take_steps(app, "up", "right", "right", "up", "left", "down")  # from (1, 1) to (1, 2), whose Right is 3.3
    take_steps(app, "right")
    texts = capture_texts(app)
    colours = {(text, colour) for text, colour, _ in texts}
    # The target is −1 + 0.9 × 4 = 2.6, so the value moves from 3.3 to 2.95.
    assert {("Q(s, a)", theme.accent), ("3.300", theme.accent), ("2.950", theme.accent)} <= colours
    assert {("r", theme.good), ("−1", theme.good)} <= colours
    assert {("maxₐ Q(s′, a)", theme.next_state), ("4.000", theme.next_state), ("4.00", theme.next_state)} <= colours
    assert "Actions in s′" in app.get_texts()
    view = app.workspace.viewport.view
    assert has_outline(app, view.get_cell_rect(1, 2), theme.accent)
    assert has_outline(app, view.get_cell_rect(2, 2), theme.next_state)
    assert not has_outline(app, view.get_cell_rect(2, 2), theme.accent)
    assert get_mark_texts(app) == ["s", "s′"]
    assert len({size for text, _, size in texts if text in ("target", "TD error", "new Q")}) == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("learner", "keys", "caption"),
    [
        ("q-learning", ["left"], "Actions in s = s′"),
        ("sarsa", ["up", "up"], "Actions a step after s′"),
        ("value-iteration", ["n"] * 3, "Actions in s"),
        ("monte-carlo", ["up"], "Current state"),
    ],
)
def test_action_bars_name_their_state(open_app, learner, keys, caption):
    app = open_paused(open_app, "cliff", learner)
    take_steps(app, *keys)
    assert any(text.startswith(caption) for text in app.get_texts())


@pytest.mark.long
@pytest.mark.parametrize("world_name", ["cartpole", "mountain-car", "gym:FrozenLake-v1", "munch:tiny", "fetch:3"])
def test_each_map_marks_both_states_only_while_learn_shows_values(open_app, world_name):
    app = open_paused(open_app, world_name, "q-learning")
    assert not get_mark_texts(app)
    take_steps(app, "n")
    app.wait_until(lambda: get_mark_texts(app) == ["s", "s′"], timeout=20)
    surface = app.workspace.stack.capture_screenshot()
    for text, rect in app.workspace.viewport.drawn_texts:
        if text in MARK_TEXTS:
            colour = THEMES["dark"].accent if text == "s" else THEMES["dark"].next_state
            assert surface.get_at((round(rect.centerx) - 7, round(rect.centery))) == pygame.Color(colour)
    take_steps(app, "v")
    assert not get_mark_texts(app)
    take_steps(app, "v", "f2")
    assert not get_mark_texts(app) and not any("α [" in text for text in app.get_texts())


@pytest.mark.long
@pytest.mark.parametrize("case", ["double-q", "sarsa-traces", "sarsa-n-step", "dqn-double", "actor-critic", "linear-q"])
def test_longest_rules_fit_in_every_appearance(open_app, case):
    world_name, learner, overrides, _ = CASES[case]
    app = open_paused(open_app, "cliff" if world_name == "maze" else "munch", learner, **overrides)
    take_steps(app, *"n" * 8)
    if case == "linear-q":
        app.click("story of card")
    panel = app.workspace.panel_manager.panels["card"]
    for appearance in APPEARANCES:
        apply_appearance(app, appearance)
        app.wait_until_idle()
        assert app.session.modes.current.build_explanation().rule and not find_omitted_texts(app), appearance
        assert all(panel.rect.contains(rect) for _, rect in panel.drawn_texts), appearance
        for (text, rect), (other_text, other_rect) in combinations(
            panel.drawn_texts + app.workspace.viewport.drawn_texts, 2
        ):
            assert not rect.inflate(-0.1, -0.1).colliderect(other_rect), (appearance, text, other_text)
