from itertools import combinations

import pytest

from qscope.game.app import run_status
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.viewmodels.explanation import UpdateExplanation
from qscope.game.worlds import open_world
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_config import RunConfig
from tests.game.ui.screenshots import APPEARANCES, apply_appearance, render_screens

# User-supplied text and file paths may be truncated; built-in labels may not.
TRUNCATABLE_SCREENS = ("saves", "delete-confirmation", "compare")
ELLIPSIS_LABELS = {"Run to…", "Another size, file or gym:ID…", "Open a lesson file…", "Munch…"}
ELLIPSIS_LABELS |= {"A learner of your own…", "Write a new learner…"}


def join_panel_texts(panel):
    return " ".join(text for text, _ in panel.drawn_texts)


def find_omitted_texts(app):
    """Return the texts that the decision and run status panels neither draw nor make available through a link."""
    workspace = app.workspace
    session = app.session
    visible_panel_names = {
        name
        for name, panel in workspace.panel_manager.panels.items()
        if panel in workspace.panel_manager.visible_panels
    }
    missing = []
    if "card" in visible_panel_names and not workspace.panel_manager.panels["card"].is_inspector_visible:
        explanation = session.modes.current.build_explanation()
        expected_texts = [explanation.title, *(text for _, text in explanation.rows), explanation.note]
        missing += [
            text
            for text in expected_texts
            if text.strip() not in join_panel_texts(workspace.panel_manager.panels["card"])
        ]
    if ("report" if workspace.stack.base_layer.widget_theme.is_compact else "training") in visible_panel_names:
        hidden_names = [
            row.name
            for row in run_status.build_metric_rows(session.training, session.solver.solution)
            if row.name not in app.get_texts()
        ]
        missing += [name for name in hidden_names if name.startswith(("EVALUATED", "Wins", "Stuck", "Steps"))]
        missing += hidden_names if f"{len(hidden_names)} more" not in app.get_texts() else []
    return missing


def find_layout_problems(app, screen_name):
    """Return a message for each element on the screen that overlaps another, leaves its panel or is truncated."""
    workspace = app.workspace
    problems = []
    for first, second in combinations(workspace.panel_manager.visible_panels, 2):
        if first.rect.inflate(-0.1, -0.1).colliderect(second.rect):
            problems.append(f"{screen_name}: {first} overlaps {second}")
    for panel, layer in [
        *((panel, workspace.stack.base_layer) for panel in workspace.panel_manager.visible_panels),
        *workspace.stack.dialogs.items(),
    ]:
        widgets = [(control.text, control.rect) for control in layer.controls[panel].values() if control.widget]
        elements = [*panel.drawn_texts, *widgets]
        assert elements and layer.widget_theme.area.inflate(0.1, 0.1).contains(panel.rect), screen_name
        problems += [f"{screen_name}: {text!r} is outside" for text, rect in elements if not panel.rect.contains(rect)]
        problems += [
            f"{screen_name}: {text!r} overlaps {other_text!r}"
            for (text, rect), (other_text, other_rect) in combinations(elements, 2)
            if rect.inflate(-0.1, -0.1).colliderect(other_rect)
        ]
        if not screen_name.startswith(TRUNCATABLE_SCREENS):
            truncated_texts = [text for text, _ in elements if text.endswith("…") and text not in ELLIPSIS_LABELS]
            problems += [f"{screen_name}: {text!r} is truncated" for text in truncated_texts]
        names_without_tooltip = [
            name for name, control in layer.controls[panel].items() if control.widget and not control.tooltip
        ]
        problems += [f"{screen_name}: {name} has no tooltip" for name in names_without_tooltip]
    return problems


@pytest.mark.long
def test_elements_stay_inside_panels_and_do_not_overlap(open_app):
    app = open_app()
    problems = []
    screen_count = 0
    for screen_name in render_screens(app):
        screen_count += 1
        problems += [f"{screen_name}: {text!r} is omitted" for text in find_omitted_texts(app)]
        problems += find_layout_problems(app, screen_name)
    assert screen_count > 200
    assert not problems, "\n".join(problems)


@pytest.mark.long
def test_large_text_is_at_least_25_percent_larger_at_every_window_size(open_app):
    app = open_app()
    for size in (1024, 640), (1024, 768), (1280, 720), (1280, 800), (1366, 700), (1920, 1080):
        heights = []
        for is_large_text in False, True:
            apply_appearance(app, (size, is_large_text))
            heights.append(app.workspace.stack.base_layer.canvas.to_pixels(13))
        assert heights[1] >= 1.25 * heights[0], size


@pytest.mark.long
@pytest.mark.parametrize("appearance", [APPEARANCES[0], APPEARANCES[-1]], ids=["normal", "large"])
def test_long_sum_wraps_without_truncation_at_default_font_size(open_app, monkeypatch, appearance):
    app = open_app(LaunchOptions("watch"))
    app.press_keys("f5")
    sum_text = "−1 + 0.95 × (−1) + 0.9025 × (−1) + 0.8574 × 20 + 0.8145 × 13.94 = 25.65"
    rows = ("target", sum_text), ("error", "25.65 − 3.94 = +21.71"), ("Q", "3.94 → 4.20, loss 0.1")
    explanation = UpdateExplanation(
        "Last step: Turn right, still exploring", rows, "Updated Turn left, four steps ago. Looks ahead."
    )
    monkeypatch.setattr(app.session.modes.current, "build_explanation", lambda: explanation)
    apply_appearance(app, appearance)
    app.wait_until_idle()
    decision_panel = app.workspace.panel_manager.panels["card"]
    line_rects = [rect for text, rect in decision_panel.drawn_texts if len(text) > 8 and text in sum_text]
    assert not find_omitted_texts(app)
    assert len(line_rects) > 1 and all(rect.height == 13 and decision_panel.rect.contains(rect) for rect in line_rects)


@pytest.mark.long
def test_run_status_appears_after_first_step_and_labels_evaluation_step(open_app):
    world = open_world("fetch:3")
    app = open_app(
        LaunchOptions("play", world, RunConfig.from_world(world, overrides={"check_steps": 1000}), step_rate=MAX_RATE)
    )
    app.wait_until_idle()
    assert app.session.training.snapshot.latest_evaluation
    assert "Not started" in app.get_texts()
    assert not {"Wins", "Stuck in a loop", "Best checkpoint", "Worst start"} & set(app.get_texts())
    app.press_keys("f5", "n", "n", "n")
    app.wait_until(lambda: "EVALUATED AT STEP 3" in app.get_texts())
    texts = app.get_texts()
    assert texts[texts.index("Steps") - 1] == "3"
    assert texts.index("Steps") < texts.index("EVALUATED AT STEP 3") < texts.index("Wins")


@pytest.mark.long
def test_overflowing_metrics_are_shown_on_click(open_app):
    app = open_app(LaunchOptions("learn", open_world("fetch:3"), use_curriculum=True, step_rate=MAX_RATE))
    app.wait_until_idle()
    app.wait_until(lambda: not app.session.training.status.is_running)
    apply_appearance(app, APPEARANCES[-1])
    app.click("progress tab")
    names = {row.name for row in run_status.build_metric_rows(app.session.training, app.session.solver.solution)}
    assert not names <= set(app.get_texts()) and not find_omitted_texts(app)
    app.click("figures")
    assert names <= set(app.get_texts())
