"""After a restart, Continue restores the run and its level or lesson."""

import numpy as np
import pytest

import qscope
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.storage import autosaves
from qscope.storage.preferences import get_progress_store

ENVIRONMENT_SOURCE = """
import gymnasium

class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(9), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return self.x, {}

    def step(self, action):
        self.x = max(0, self.x + 2 * int(action) - 1)
        return self.x, -1.0, self.x == 8, False, {}
"""


def open_idle_app(open_app, launch):
    app = open_app(launch)
    app.wait_until_idle()
    return app


def take_steps(app, step_count):
    app.press_keys("f5", *["n"] * step_count)
    app.wait_until_idle()


def restart_and_continue(open_app, app):
    """Close `app`, click Continue in a new window, assert that the run is restored, and return the new driver."""
    expected = app.session.training.snapshot
    app.__exit__()
    restarted = open_idle_app(open_app, LaunchOptions(show_home=True))
    restarted.click("continue")
    restarted.wait_until_idle()
    snapshot = restarted.session.training.snapshot
    assert (snapshot.steps, dict(snapshot.settings)) == (expected.steps, dict(expected.settings)) and snapshot.steps
    assert np.array_equal(snapshot.policy(snapshot.world.states), expected.policy(expected.world.states))
    assert "Not started" not in restarted.get_texts()
    return restarted


@pytest.mark.long
def test_run_continues_across_several_restarts(open_app):
    app = open_idle_app(open_app, LaunchOptions("play", open_world("cliff")))
    for expected_steps in 3, 6:
        take_steps(app, 3)
        app = restart_and_continue(open_app, app)
        assert (app.session.modes.name, app.session.training.snapshot.steps) == ("learn", expected_steps)
    restart_and_continue(open_app, app)  # with no new step, and so no new autosave


@pytest.mark.long
def test_session_without_progress_preserves_last_visit(open_app):
    app = open_idle_app(open_app, LaunchOptions("play", open_world("cliff")))
    take_steps(app, 2)
    app.__exit__()
    open_idle_app(open_app, LaunchOptions("play", open_world("windy"))).__exit__()
    restart_and_continue(open_app, app)


@pytest.mark.long
@pytest.mark.parametrize("objective_keys", [["1"], ["3", "right"]])
def test_continue_restores_level_objective_settings_and_run(open_app, objective_keys):
    app = open_idle_app(open_app, LaunchOptions("play", open_world("cliff"), level="two-prizes"))
    app.press_keys(*objective_keys)
    app.wait_until_idle()
    take_steps(app, 3)
    expected_objective = app.workspace.levels.current.objective
    app = restart_and_continue(open_app, app)
    assert (app.workspace.levels.current.objective, app.session.modes.name) == (expected_objective, "learn")
    take_steps(app, 1)
    assert app.session.training.snapshot.steps == 4


@pytest.mark.long
def test_continue_restores_lesson_page_and_run(open_app):
    app = open_idle_app(open_app, LaunchOptions("learn", open_world("cliff"), lesson="explore"))
    app.press_keys("page down")
    take_steps(app, 3)
    for _ in range(2):  # the second launch follows a session with no step
        app = restart_and_continue(open_app, app)
        assert app.workspace.lessons.current.page_index == 1


def paint_wall(app):
    app.press_keys("up", "space")
    app.wait_until_idle()


def take_steps_in_editor(app):
    for _ in range(3):
        app.session.training.step()
    app.wait_until_idle()


@pytest.mark.long
@pytest.mark.parametrize(
    ("content", "actions"),
    [
        ({"level": "cliff"}, [paint_wall, take_steps_in_editor, paint_wall]),
        ({}, [take_steps_in_editor, paint_wall]),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ({}, [paint_wall]),
                ({"level": "cliff"}, [paint_wall]),
                ({"level": "cliff"}, [paint_wall, take_steps_in_editor]),
                ({"lesson": "explore"}, [take_steps_in_editor, paint_wall]),
            ]
        ),
    ],
)
def test_continue_restores_edited_maze_and_values(open_app, content, actions):
    app = open_idle_app(open_app, LaunchOptions("play", open_world("cliff"), **content))
    original_spec = app.session.training.world.spec
    app.click("edit")
    for action in actions:
        action(app)
    expected = app.session.training.snapshot
    expected_values = expected.policy(expected.world.states)
    assert expected.world.spec != original_spec
    for _ in range(2):  # the second launch follows a session with no edit and no step
        app.__exit__()
        app = open_idle_app(open_app, LaunchOptions(show_home=True))
        app.click("continue")
        app.wait_until_idle()
        assert app.session.training.world.describe() == expected.world.describe()
        snapshot = app.session.training.snapshot
        assert (snapshot.steps, app.session.modes.name) == (expected.steps, "edit")
        assert np.array_equal(snapshot.policy(snapshot.world.states), expected_values)
        assert bool(app.workspace.levels.current or app.workspace.lessons.current) == bool(content)


@pytest.mark.long
def test_continue_restores_values_of_save_edited_without_steps(open_app, tmp_path):
    save_path = tmp_path / "cliff.qscope"
    qscope.train("cliff", steps=300).save(save_path)
    app = open_idle_app(open_app, LaunchOptions("play", open_world("cliff")))
    app.workspace.opener.open_path(save_path)
    app.wait_until_idle()
    app.click("edit")
    paint_wall(app)
    expected = app.session.training.snapshot
    expected_values = expected.policy(expected.world.states)
    assert expected.is_warm_start and not expected.end_step and expected_values.any()
    app.__exit__()
    app = open_idle_app(open_app, LaunchOptions(show_home=True))
    app.click("continue")
    app.wait_until_idle()
    snapshot = app.session.training.snapshot
    assert snapshot.world.describe() == expected.world.describe()
    assert np.array_equal(snapshot.policy(snapshot.world.states), expected_values)


@pytest.mark.long
def test_invalid_edited_maze_is_reported_and_level_opens(open_app, home):
    visit = '{"kind": "level", "opens": "cliff", "title": "The cliff", "edited_world": {"plan": 3}}'
    (home / "progress.json").write_text(f'{{"last": {visit}}}')
    app = open_idle_app(open_app, LaunchOptions(show_home=True))
    app.click("continue")
    app.wait_until_idle()
    assert app.workspace.levels.current and app.session.messages.current.is_error


@pytest.mark.long
def test_level_opens_when_autosave_is_missing(open_app):
    app = open_idle_app(open_app, LaunchOptions("play", open_world("cliff"), level="two-prizes"))
    take_steps(app, 1)
    app.__exit__()
    autosaves.find_newest_autosave().unlink()
    app = open_idle_app(open_app, LaunchOptions(show_home=True))
    app.click("continue")
    app.wait_until_idle()
    assert app.workspace.levels.current and "cannot read" in app.session.messages.current.text.lower()


@pytest.mark.long
def test_last_visit_without_run_opens_level(open_app, home):
    (home / "progress.json").write_text('{"last": {"kind": "level", "opens": "cliff", "title": "The cliff"}}')
    app = open_idle_app(open_app, LaunchOptions(show_home=True))
    app.click("continue")
    app.wait_until_idle()
    assert app.workspace.levels.current.level.name == get_progress_store().read().last.opens == "cliff"


@pytest.mark.long
def test_user_environment_and_learner_continue_from_another_directory(open_app, tmp_path, monkeypatch, home):
    (tmp_path / "corridor.py").write_text(ENVIRONMENT_SOURCE)
    monkeypatch.chdir(tmp_path)
    app = open_idle_app(open_app, LaunchOptions("play", open_world("corridor.py")))
    app.session.user_learners.create_from_template(lambda path: None)
    app.wait_until_idle()
    while app.workspace.stack.top_dialog:
        app.press_keys("escape")
    take_steps(app, 3)
    app.__exit__()
    monkeypatch.chdir(home)
    app = restart_and_continue(open_app, app)
    assert app.session.user_learners.current
