import os
import threading

import pygame
import pytest

import qscope
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.learner_registry import load_user_learner
from qscope.training.run_config import RunConfig
from tests.agents.user.learners import PlainQ, write_learner_file
from tests.agents.user.test_running import RoundedStateLearner
from tests.game.ui.test_layout import find_omitted_texts

UPDATE_SOURCE = """
        target = reward + (0 if terminated else max(self.q[next_state]))
        self.q[state][action] += self.alpha * (target - self.q[state][action])
"""


def wait_for_text(app, text):
    app.wait_until(lambda: text in " ".join(app.get_texts()))


def save_and_reload(app, path, source):
    path.write_text(source)
    os.utime(path, (len(source), len(source)))
    app.wait_until(lambda: app.session.user_learners.file_watcher.is_modified)
    app.redraw()
    app.click("reload")
    app.wait_until_idle()


@pytest.mark.long
def test_template_can_be_edited_into_conforming_learner(open_app, home):
    app = open_app(LaunchOptions("play", open_world("cliff")), size=(1024, 640))
    app.wait_until_idle()
    app.click("learner", "new")
    app.wait_until(lambda: app.session.user_learners.current)
    app.press_keys("escape")
    app.wait_until_idle()
    app.press_keys("up")
    wait_for_text(app, "No value of that state changed")
    template = (path := home / "my_learner.py").read_text()

    save_and_reload(app, path, template + UPDATE_SOURCE)
    app.press_keys("up")
    wait_for_text(app, "0.0000 → −0.5000")
    assert {"Q(s, ·) ← learn(s, a, r, s′, …)", "Actions in s′"} <= set(app.get_texts())
    assert [mark.observation.tolist() for mark in app.workspace.viewport.scenes[0].state_marks] == [[0, 3], [0, 2]]
    app.click("check", "q-learning")
    wait_for_text(app, "no discount")
    assert not find_omitted_texts(app)
    app.press_keys("escape")

    save_and_reload(app, path, template + UPDATE_SOURCE.replace("max(", "self.gamma * max("))
    app.click("check", "q-learning")
    wait_for_text(app, "updates as Q-learning does")


@pytest.mark.long
@pytest.mark.parametrize("hanging_statement", ["while True: pass", "import time; time.sleep(600)"])
def test_fixed_file_replaces_one_that_hangs_on_import(open_app, tmp_path, hanging_statement):
    app = open_app(LaunchOptions("play", open_world("cliff")))
    path = write_learner_file(tmp_path, PlainQ)
    valid_source = path.read_text()
    user_learners = app.session.user_learners
    path.write_text(f"open({str(tmp_path / 'started')!r}, 'w').close()\n{hanging_statement}")
    user_learners.open_learner(str(path))
    app.wait_until((tmp_path / "started").exists)
    path.write_text(valid_source)
    user_learners.open_learner(str(path))
    app.wait_until(lambda: user_learners.current)
    app.wait_until_idle()


@pytest.mark.long
def test_run_of_dropped_learner_is_restored_and_resumes(open_app, tmp_path):
    app = open_app(LaunchOptions("play", open_world("cliff")))
    training = app.session.training
    app.post_event(pygame.DROPFILE, file=str(write_learner_file(tmp_path, PlainQ)))
    app.wait_until(lambda: app.session.user_learners.current)
    app.press_keys(*"nnn")
    app.wait_until_idle()
    app.click("reset")
    app.wait_until_idle()
    app.click("last")
    app.wait_until_idle()
    app.press_keys("n")
    app.wait_until(lambda: training.snapshot and training.snapshot.steps == 4)
    app.press_keys("b", "b")
    app.wait_until(lambda: training.snapshot.steps == 2)


@pytest.mark.long
def test_hanging_learner_does_not_block_window_and_its_run_is_saved(open_app, tmp_path, home):
    class HangingLearner(RoundedStateLearner):
        def learn(self, state, action, reward, next_state, terminated):
            super().learn(state, action, reward, next_state, terminated)
            self.count = getattr(self, "count", 0) + 1
            if self.count == 500:
                hang_started.set()
                release_event.wait()

    hang_started = threading.Event()
    release_event = threading.Event()
    world = open_world("cartpole")
    app = open_app(
        LaunchOptions(
            "learn", world, RunConfig.from_world(world, load_user_learner(HangingLearner)), step_rate=MAX_RATE
        )
    )
    app.wait_until(hang_started.is_set)
    app.press_keys("f4", "f2", "left")
    assert app.session.modes.name == "play"
    app.__exit__()
    release_event.set()
    assert qscope.load(next((home / "autosave").glob("*.qscope"))).steps == 500
