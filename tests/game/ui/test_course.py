"""The course's learners and a teacher's tools, in the window."""

import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_config import RunConfig
from tests.game.ui.app_driver import AppDriver

LESSON = """
title = "Mine"
world = "cliff"

[[part]]
text = "Look."
question = "How far?"
answer = "Thirteen."

[[part]]
world = "random-walk"
learner = "td"
text = "Elsewhere."
"""


def open_learn_mode(name, learner, **overrides):
    world = open_world(name)
    app = AppDriver(LaunchOptions("play", world, RunConfig.from_world(world, learner, overrides=overrides)))
    app.press_keys("f5")
    app.wait_until_idle()
    return app


def press_and_get_texts(app, *keys):
    app.press_keys(*keys)
    app.wait_until_idle()
    return app.get_texts()


@pytest.mark.long
def test_backup_steps_runs_to_sweep_end_and_rewinds():
    with open_learn_mode("two-corners", "value-iteration") as app:
        assert {"sweep 1, state 1 of 14", "0.000 → −1.000", "V* −1.000"} <= set(press_and_get_texts(app, "n"))
        app.click("run_to", "1")
        app.wait_until(lambda: app.session.training.snapshot.episodes == 1)
        assert "sweep 1, state 13 of 14" in press_and_get_texts(app, "b")
        app.session.training.set_step_rate(MAX_RATE)
        app.press_keys("space")
        app.wait_until(
            lambda: app.session.training.snapshot.episodes == 4 and not app.session.training.status.is_running
        )
        assert "Solved" in press_and_get_texts(app)


@pytest.mark.long
def test_fixed_policy_is_compared_with_its_true_values(tmp_path):
    with open_learn_mode("random-walk", "td", initial_q=0.5) as app:
        texts = press_and_get_texts(app, "right")
        assert {"true 0.667", "Error vs true V", "0.236"} <= set(texts) and not any(
            "Q" in text[:1] for text in texts[1:]
        )
        (path := tmp_path / "Right.py").write_text("def act(state):\n    return 1\n")
        app.workspace.opener.open_policy(str(path))
        app.wait_until(lambda: "true 1.000" in app.get_texts())
        app.click("reset")
        assert "true 1.000" in press_and_get_texts(app) and app.find_control("policy").text == "Right.py"


@pytest.mark.long
def test_viewport_follows_map_change_forward_and_back():
    with open_learn_mode("shortcut", "q-learning", steps=3000, planning=5) as app:
        training = app.session.training
        training.set_step_rate(MAX_RATE)
        app.press_keys("space")
        app.wait_until(lambda: training.world.max_goal_distance == 10)
        press_and_get_texts(app, "b")
        assert training.world.max_goal_distance == 16 and training.snapshot.steps == 2999
        assert 0 < len(app.workspace.viewport.scenes[0].updated_states) <= 5


@pytest.mark.long
@pytest.mark.parametrize(("name", "unsupported_learner"), [("cliff", "linear-sarsa"), ("mountain-car", "td")])
def test_learner_menu_groups_supported_learners(name, unsupported_learner):
    with open_learn_mode(name, None) as app:
        app.click("learner")
        learner_options = app.workspace.stack.top_dialog.options
        assert (
            unsupported_learner not in learner_options
            and "reinforce" in learner_options
            and "POLICY GRADIENTS" in app.get_texts()
        )


@pytest.mark.long
def test_user_lesson_is_listed_hides_answer_and_switches_world(home):
    (home / "lessons").mkdir(parents=True)
    (path := home / "lessons" / "Week 1.toml").write_text(LESSON)
    (home / "lessons" / "broken.toml").write_text("title =")
    with AppDriver() as app:
        app.click("Lessons")
        assert any(text.endswith(". broken") for text in app.get_texts())
        app.click(str(path))
        assert "How far?" in press_and_get_texts(app) and "Thirteen." not in app.get_texts()
        assert "Thirteen." in press_and_get_texts(app, "page down")
        assert "Elsewhere." in press_and_get_texts(app, "page down") and app.session.training.snapshot.learner == "td"
        assert "Thirteen." not in press_and_get_texts(app, "page up") and app.session.training.world.title == "Cliff"


@pytest.mark.long
def test_presentation_key_hides_panels_and_escape_restores_them():
    with AppDriver() as app:
        default_width = app.workspace.viewport.rect.width
        assert (
            "TRAINING" not in press_and_get_texts(app, "p") and app.workspace.viewport.rect.width > 1.5 * default_width
        )
        assert "TRAINING" in press_and_get_texts(app, "escape")


@pytest.mark.long
def test_help_shows_glossary():
    with AppDriver() as app:
        assert {"Greedy, exploration", "Episode, rollout", "Return, score"} <= set(
            press_and_get_texts(app, "f1", "down")
        )
