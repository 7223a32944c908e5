"""The Compare page's controls, and its results while the runs are in progress."""

from itertools import combinations

import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.services import comparison as comparison_module
from qscope.game.services.comparison_rows import VariantRow
from qscope.game.worlds import open_world
from qscope.training.run_config import get_supported_learners
from tests.game.ui.screenshots import APPEARANCES, apply_appearance

pytestmark = pytest.mark.long


def open_comparison(open_app, world_name, *rows):
    app = open_app(LaunchOptions("play", open_world(world_name)))
    app.click("Compare")
    comparison = app.session.comparisons.current
    if rows:
        comparison.rows = [VariantRow(*row) for row in rows]
    app.wait_until_idle()
    return app, comparison


def get_settings_texts(comparison):
    return [row.settings_text for row in comparison.rows]


def focus_control(app, name):
    for _ in range(100):
        app.post_key_event(pygame.KEYDOWN, "tab")
        if app.workspace.stack.top_layer.focus[1] == name:
            return
    pytest.fail(f"Tab does not reach {name}")


def find_layout_problems(app):
    stack = app.workspace.stack
    panels = app.workspace.panel_manager.panels
    problems = []
    for panel, layer in (
        (panels["form"], stack.base_layer),
        (panels["results"], stack.base_layer),
        *stack.dialogs.items(),
    ):
        widgets = [(control.text, control.rect) for control in layer.controls[panel].values() if control.widget]
        elements = [*panel.drawn_texts, *widgets]
        problems += [f"{text!r} is outside" for text, rect in elements if not panel.rect.contains(rect)]
        problems += [
            f"{text!r} overlaps {other_text!r}"
            for (text, rect), (other_text, other_rect) in combinations(elements, 2)
            if rect.inflate(-0.1, -0.1).colliderect(other_rect)
        ]
    return problems


def test_two_step_sizes_are_set_with_the_pointer(open_app):
    app, comparison = open_comparison(open_app, "cliff")
    app.click("B learner", "q-learning")
    for name, stop_index in ("A alpha", 3), ("B alpha", 7):  # of the 14 stops 0.01, 0.02, 0.05, 0.1, …, 0.4, 0.5, …
        rect = app.find_control(name).rect
        app.drag((rect.left + 6 + (rect.width - 12) * stop_index / 13, rect.centery))
    variants = [row.build_variant(comparison.world) for row in comparison.rows]
    assert [variant.label for variant in variants] == ["q-learning alpha=0.1", "q-learning alpha=0.4"]
    assert {"Step size α 0.1", "Step size α 0.4"} <= set(app.get_texts())
    app.click("A alpha reset")
    assert get_settings_texts(comparison) == ["", "alpha=0.4"] and "Default settings" in app.get_texts()
    app.click("add", "B reset")
    assert get_settings_texts(comparison) == ["", "", "alpha=0.4"]
    app.click("A remove")
    assert get_settings_texts(comparison) == ["", "alpha=0.4"]


def test_target_network_is_switched_off_by_keyboard(open_app):
    app, comparison = open_comparison(open_app, "cartpole", ("dqn",), ("dqn",))
    focus_control(app, "B more")
    app.press_keys("return")
    focus_control(app, "B target_network")
    app.press_keys("return", "escape")
    assert get_settings_texts(comparison) == ["", "target_network=false"]
    assert [app.find_control(f"{letter} target_network").text for letter in "AB"] == ["On", "Off"]
    focus_control(app, "B target_network reset")
    app.press_keys("return")
    assert get_settings_texts(comparison) == ["", ""]
    assert app.workspace.stack.top_layer.focused_control is app.find_control("B target_network")


def test_invalid_stored_text_is_explained_and_can_be_reset(open_app):
    app, comparison = open_comparison(open_app, "cliff", ("sarsa", "alfa=0.1"), ("sarsa", "alpha"))
    assert "did you mean alpha?" in app.find_control("A changes").tooltip
    app.click("A reset", "B learner", "q-learning")
    assert get_settings_texts(comparison) == ["", ""] and app.find_control("A alpha")


@pytest.mark.parametrize("world_name", ["cliff", "fetch:3"])
def test_cards_and_dialog_of_every_learner_fit(open_app, world_name):
    app, comparison = open_comparison(open_app, world_name)
    for appearance in APPEARANCES[0], APPEARANCES[-1]:
        apply_appearance(app, appearance)
        for index, learner in enumerate(get_supported_learners(comparison.world)):
            comparison.rows = [VariantRow(learner, "gamma=0.5 steps=1000000") for _ in range(2 + index % 3)]
            app.redraw()
            app.click("A more")
            assert not find_layout_problems(app), (appearance, learner)
            app.press_keys("escape")


def test_results_appear_during_the_runs_and_cancel_keeps_the_finished_ones(open_app, monkeypatch):
    monkeypatch.setattr("qscope.experiments.comparison.get_cpu_count", lambda: 2)
    monkeypatch.setattr(comparison_module, "MIN_UPDATE_SECONDS", 0)
    app, comparison = open_comparison(open_app, "cliff", ("sarsa", "steps=300"), ("q-learning", f"steps={10**12}"))
    comparison.seeds = 3
    app.press_keys("space")
    assert app.get_texts().count("0 of 3 seeds finished") == 2
    # Both workers end up in an endless run of B, before the third seed of A can start.
    expected_texts = {"A: 2 seeds", "B: seed 0 so far", "2 of 3 seeds finished"}
    expected_texts.add("0 of 3 seeds finished, 2 in progress (up to 0%)")
    app.wait_until(lambda: expected_texts <= set(app.get_texts()), timeout=120)
    assert comparison.outcome is None and not app.find_control("export").on_activate
    assert comparison.live_outcome.summaries[1]["seeds"] == 2
    for appearance in APPEARANCES[-1], APPEARANCES[0]:
        apply_appearance(app, appearance)
        assert not find_layout_problems(app)
    app.press_keys("space")
    app.wait_until_idle()
    assert comparison.live_outcome is None
    assert [len(result.trials) for result in comparison.outcome.results] == [2, 0]
    assert {"A: 2 seeds", "1 unfinished", "3 unfinished"} <= set(app.get_texts())

    earlier_outcome = comparison.outcome
    app.press_keys("space")
    app.click("outcome", str(earlier_outcome))
    assert comparison.visible_outcome is earlier_outcome
    app.click("outcome", "None")
    assert comparison.visible_outcome is comparison.live_outcome is not None
