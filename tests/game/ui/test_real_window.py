"""End-to-end tests of the program in an Xvfb window, with keyboard and mouse input from xdotool."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.window.display import start_virtual_display
from qscope.evaluation.evaluator import compute_optimal_q
from qscope.game.course.levels import read_level
from qscope.game.worlds import open_world
from qscope.storage.saves import read_save
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.isolation.user_code import FATAL_FAULTS, write_environment

TIMEOUT_SECONDS = 120  # reached only if the program hangs


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        (pytest.fail if os.environ.get("QSCOPE_REQUIRE_WINDOW") else pytest.skip)("needs Xvfb and xdotool")
    with start_virtual_display() as name:
        yield name


class WindowProcess:
    def __init__(self, display, report_path, arguments):
        self.report_path = report_path
        self.environment = {**os.environ, "DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
        command = [sys.executable, Path(__file__).with_name("instrumented_app.py"), report_path, *arguments]
        self.process = subprocess.Popen(command, env=self.environment, stderr=subprocess.PIPE, text=True)

    def run_xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True, timeout=TIMEOUT_SECONDS)

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        ui_state = None
        while True:
            assert self.process.poll() is None, self.process.stderr.read()
            if self.report_path.exists() and condition(ui_state := json.loads(self.report_path.read_text())):
                return ui_state
            assert time.monotonic() < deadline, ui_state
            time.sleep(0.02)

    def click(self, name):
        x, y = self.wait_until(lambda ui_state: name in ui_state["controls"])["controls"][name]
        self.run_xdotool("mousemove", round(x), round(y), "click", 1)

    def close(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        _, stderr = self.process.communicate(timeout=TIMEOUT_SECONDS)
        assert "Traceback" not in stderr
        return self.process.returncode


@pytest.fixture
def start_window(display, tmp_path):
    windows = []

    def start_process(*arguments):
        windows.append(window := WindowProcess(display, tmp_path / "ui_state.json", arguments))
        window.wait_until(bool)
        window.run_xdotool("search", "--sync", "--onlyvisible", "--class", "qscope", "windowfocus", "--sync")
        return window

    yield start_process
    for window in windows:
        window.process.kill()
        window.process.communicate()


def play_optimally(window, world):
    optimal_q = compute_optimal_q(world, 0.95)
    keys = ["e" if action.key == "use" else action.key.title() for action in world.actions]
    ui_state = window.wait_until(lambda ui_state: ui_state["values"] and ui_state["is_idle"])
    while not ui_state["banner"]:
        state = ui_state["state"]
        window.run_xdotool("key", keys[optimal_q(np.array([state]))[0].argmax()])
        ui_state = window.wait_until(lambda ui_state, state=state: ui_state["state"] != state)
    return ui_state["banner"]


@pytest.mark.long
def test_enter_starts_game_from_home_and_t_starts_training(start_window):
    window = start_window()
    window.run_xdotool("key", "Return")
    assert play_optimally(window, read_level("first-steps").world) == "Par! A perfect game"
    untrained_hash = window.wait_until(lambda ui_state: ui_state["steps"] == 0)["parameter_hash"]
    window.run_xdotool("key", "t")
    window.wait_until(
        lambda ui_state: (
            ui_state["mode"] == "learn"
            and ui_state["parameter_hash"] != untrained_hash
            and any(ui_state["values"] or [])
        )
    )
    assert window.close() == 0


@pytest.mark.long
def test_step_undo_and_drag(start_window):
    window = start_window("play", "fetch")
    window.click("learn")
    before = window.wait_until(
        lambda ui_state: ui_state["mode"] == "learn" and ui_state["steps"] == 0 and ui_state["is_idle"]
    )
    window.run_xdotool("key", "n")
    after = window.wait_until(lambda ui_state: ui_state["steps"] == 1)
    assert after["parameter_hash"] != before["parameter_hash"]
    window.run_xdotool("key", "b")
    window.wait_until(
        lambda ui_state: (
            (ui_state["steps"], ui_state["parameter_hash"], ui_state["state"])
            == (0, before["parameter_hash"], before["state"])
        )
    )
    window.run_xdotool("key", "n")
    ui_state = window.wait_until(
        lambda ui_state: (
            (ui_state["steps"], ui_state["parameter_hash"]) == (1, after["parameter_hash"]) and ui_state["is_idle"]
        )
    )

    left, top, cell_size = ui_state["board"]
    x, y = ui_state["state"][:2]
    target_x = (x + 2) % 5
    target_y = (y + 1) % 5
    points = [
        (round(left + (column + 0.5) * cell_size), round(top + (row + 0.5) * cell_size))
        for column, row in ((x, y), (target_x, target_y))
    ]
    window.run_xdotool("mousemove", *points[0], "mousedown", 1, "mousemove", *points[1], "mouseup", 1)
    window.wait_until(lambda ui_state: ui_state["mode"] == "watch" and ui_state["state"][:2] == [target_x, target_y])


@pytest.mark.long
def test_optimal_play_never_loses_race(start_window):
    assert play_optimally(start_window("race", "fetch"), open_world("fetch")) in ("You win", "A draw")


@pytest.mark.long
@pytest.mark.parametrize(
    ("learner", "signal_number", "expected_exit_code"),
    [
        ("q-learning", signal.SIGINT, 130),
        ("dqn", signal.SIGTERM, 0),
        pytest.param("q-learning", getattr(signal, "SIGHUP", signal.SIGTERM), 0, marks=pytest.mark.long),
    ],
)
def test_signal_during_training_saves_same_parameters_as_headless_run(
    start_window, home, learner, signal_number, expected_exit_code
):
    window = start_window(
        "learn", "cartpole", "--learner", learner, "--seed", "7", "--pace", "300", "--steps", "900000000"
    )
    window.wait_until(lambda ui_state: ui_state["is_running"] and (ui_state["steps"] or 0) > 600)
    assert window.close(signal_number) == expected_exit_code
    (path,) = (home / "autosave").glob("*.qscope")
    checkpoint = read_save(path).checkpoint
    world = open_world("cartpole")
    run = Run.from_config(world, RunConfig.from_world(world, learner, overrides={"steps": 900_000_000}, seed=7))
    run.advance_to(checkpoint.steps)
    for name, array in run.learner.get_parameters().items():
        assert array.tobytes() == checkpoint.state_dict[name].tobytes()


@pytest.mark.long
def test_environment_with_own_display_trains_and_its_crash_leaves_window_open(start_window, tmp_path, home):
    setup = "import pygame; pygame.init(); pygame.display.set_mode((90, 30))"
    path = write_environment(tmp_path, FATAL_FAULTS["segfault"][0], setup)
    window = start_window("learn", path, "--env-arg", "fault_step=-1", "--learner", "q-learning", "--pace", "300")
    steps = window.wait_until(lambda ui_state: (ui_state["steps"] or 0) > 50)["steps"]
    (tmp_path / "trigger").touch()
    window.wait_until(
        lambda ui_state: "crashed with SIGSEGV in step" in ui_state["message"] and not ui_state["is_running"]
    )
    assert window.close() == 0
    (tmp_path / "trigger").unlink()
    assert read_save(next((home / "autosave").glob("*.qscope")), str(path)).checkpoint.steps >= steps
