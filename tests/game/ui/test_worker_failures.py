"""After a crash, an exit or a hang in the user's code, the window stays responsive and the run is saved."""

import gc

import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.storage.saves import read_save
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.learner_registry import load_user_learner
from qscope.training.run_config import RunConfig
from tests.isolation.user_code import FATAL_FAULTS, is_running, read_pids, write_environment, write_learner

WAIT_FOR_TRIGGER = "while (DIRECTORY / 'trigger').exists(): time.sleep(0.01)"


def get_steps(app):
    return app.session.training.snapshot.steps if app.session.training.snapshot else 0


def get_message(app):
    return app.session.messages.current.text if app.session.messages.current else ""


def read_saved_steps(home, origin=None):
    return [read_save(path, origin).checkpoint.steps for path in (home / "autosave").glob("*.qscope")]


@pytest.fixture(params=["environment", "learner"])
def train_until_fault(request, open_app, tmp_path):
    """Return a function that trains, triggers `fault`, and returns (app, steps before the fault, world origin)."""

    def start_training(fault):
        if request.param == "environment":
            world = open_world(write_environment(tmp_path, fault), {"env_args": {"fault_step": -1}})
            run_config = RunConfig.from_world(world, "q-learning", overrides={"steps": 10**9})
        else:
            world = open_world("cliff")
            overrides = {"steps": 10**9, "fault_step": -1}
            run_config = RunConfig.from_world(
                world, load_user_learner(write_learner(tmp_path, fault)), overrides=overrides
            )
        app = open_app(LaunchOptions("learn", world, run_config, step_rate=MAX_RATE))
        app.wait_until(lambda: get_steps(app) > 100 and app.session.jobs.is_idle)
        steps = get_steps(app)
        (tmp_path / "trigger").touch()
        return app, steps, world.origin

    return start_training


@pytest.mark.long
@pytest.mark.parametrize("fault", ["segfault", pytest.param("exit", marks=pytest.mark.long)])
def test_crash_is_reported_and_training_can_resume(train_until_fault, tmp_path, home, fault):
    statement, expected = FATAL_FAULTS[fault]
    app, steps, origin = train_until_fault(statement)
    app.wait_until(lambda: expected in get_message(app) and not app.session.training.status.is_running)
    (tmp_path / "trigger").unlink()
    assert get_steps(app) >= steps
    steps = get_steps(app)
    app.press_keys("space")
    app.wait_until(lambda: get_steps(app) > steps + 100)
    app.__exit__()
    assert read_saved_steps(home, origin)[0] > steps + 100


@pytest.mark.long
def test_hang_is_reported_and_can_be_stopped(train_until_fault):
    app, steps, _ = train_until_fault(FATAL_FAULTS["holds_gil"][0])
    app.wait_until(lambda: any(" to return from " in text for text in app.get_texts()))
    app.wait_until(lambda: app.session.wait and app.session.wait.thread.name == "training")
    app.click("stop-call")
    app.wait_until(lambda: "did not return" in get_message(app) and ".py, line" in get_message(app))
    assert get_steps(app) >= steps


@pytest.mark.long
@pytest.mark.parametrize("exit_action", ["close", "change world"])
def test_every_mode_responds_during_hang_and_leaving_saves_run(train_until_fault, tmp_path, home, exit_action):
    app, steps, origin = train_until_fault(FATAL_FAULTS["sleeps"][0])
    app.wait_until(lambda: app.session.wait)
    for key, mode in ("f2", "play"), ("f4", "watch"), ("f5", "learn"):
        app.press_keys(key, "1")
        assert app.session.modes.name == mode
    if exit_action == "change world":
        app.session.set_world(open_world("windy"), RunConfig("sarsa"))
        app.wait_until(lambda: app.session.training.snapshot)
    app.__exit__()
    (tmp_path / "trigger").unlink()
    assert max(read_saved_steps(home, origin)) >= steps


@pytest.mark.long
def test_delayed_step_returns_actual_observation(open_app, tmp_path):
    world = open_world(write_environment(tmp_path, WAIT_FOR_TRIGGER), {"env_args": {"fault_step": -1}})
    app = open_app(LaunchOptions("play", world))
    play = app.session.modes.current
    play.set_step_rate(0)
    (tmp_path / "trigger").touch()
    app.press_keys("1")
    app.wait_until(lambda: "Waiting for Walk to answer…" in app.get_texts())
    assert play.episode.cursor == 0
    (tmp_path / "trigger").unlink()
    app.wait_until(lambda: play.episode.cursor == 1)
    assert play.episode.observation[0] == pytest.approx(play.episode.start.observation[0] + 0.5)


@pytest.mark.long
def test_environment_that_opens_display_is_playable_and_its_workers_exit(open_app, tmp_path):
    path = write_environment(
        tmp_path, setup="import pygame; pygame.init(); pygame.display.set_mode((90, 30)); pygame.quit()"
    )
    app = open_app(LaunchOptions("play", open_world("cliff")))
    app.post_event(pygame.DROPFILE, file=str(path))
    app.wait_until(lambda: app.session.training.world.title == "Walk")
    app.session.modes.current.set_step_rate(0)
    app.press_keys("1")
    app.wait_until(lambda: app.session.modes.current.episode.cursor == 1)
    gc.freeze()  # as the commands do after an import
    try:
        app.session.set_world(open_world("cliff"))
        app.wait_until_idle()
        app.wait_until(lambda: not any(map(is_running, read_pids(tmp_path, "construct"))), timeout=30)
    finally:
        gc.unfreeze()


@pytest.mark.long
def test_editing_imported_module_offers_reload(open_app, tmp_path):
    (tmp_path / "config.py").write_text("")
    app = open_app(
        LaunchOptions("learn", open_world(write_environment(tmp_path, setup="import config")), RunConfig("sarsa"))
    )
    app.run_frames(3)
    assert not app.session.inspector.file_watcher.is_modified
    (tmp_path / "config.py").write_text("SIZE = 2")
    app.wait_until(lambda: app.session.inspector.file_watcher.is_modified, timeout=30)


def test_crash_in_dropped_file_preserves_current_run(open_app, tmp_path):
    world = open_world("cliff")
    app = open_app(
        LaunchOptions("learn", world, RunConfig.from_world(world, overrides={"steps": 5000}), step_rate=MAX_RATE)
    )
    app.wait_until(lambda: get_steps(app) == 5000)
    app.post_event(pygame.DROPFILE, file=str(write_environment(tmp_path, setup=FATAL_FAULTS["segfault"][0])))
    app.wait_until(lambda: "crashed with" in get_message(app))
    assert "in its constructor" in get_message(app) and get_steps(app) == 5000
