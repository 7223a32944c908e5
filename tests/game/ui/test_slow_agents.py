"""User agents that hang, or that block until the test releases them."""

import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.storage.saves import read_save
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_config import RunConfig

HANGING_SOURCES = {
    "in a loop": "def q_values(state):\n    while True: pass\n",
    "on loading": "import time\ntime.sleep(9999)\n",
    "later": "left = [1] * 5\ndef q_values(state):\n    while not left: pass\n    return [left.pop(), 0, 0, 0]\n",
}


@pytest.fixture
def blocking_agent(tmp_path):
    """Return (agent path, trigger path). The agent follows the cliff edge, and blocks until the trigger file exists."""
    path = tmp_path / "mine.py"
    trigger_path = tmp_path / "trigger"
    path.write_text(f"""import os, time
def q_values(state):
    while not os.path.exists({str(trigger_path)!r}):
        time.sleep(0.01)
    return [state[1] == 3, 0.5, state[0] == 11, 0]
""")
    return path, trigger_path


@pytest.mark.long
@pytest.mark.parametrize("hang", HANGING_SOURCES)
def test_every_mode_responds_during_agent_hang_and_closing_saves_run(open_app, tmp_path, home, hang):
    (path := tmp_path / "mine.py").write_text(HANGING_SOURCES[hang])
    world = open_world("cliff")
    app = open_app(
        LaunchOptions("learn", world, RunConfig.from_world(world, overrides={"steps": 5000}), step_rate=MAX_RATE)
    )
    app.wait_until(lambda: app.session.training.snapshot and app.session.training.snapshot.steps == 5000)
    app.post_event(pygame.DROPFILE, file=str(path))
    app.wait_until(lambda: "Waiting for mine.py to answer…" in app.get_texts())
    for key in "f2", "f3":
        app.press_keys(key, "up", "right")
        assert app.session.modes.current.episode.cursor == 2
    app.press_keys("f4")
    app.click("agent", "optimum")
    app.wait_until(
        lambda: app.workspace.viewport.overlay_caches[0].overlay.map and app.session.modes.current.episode.cursor
    )
    app.__exit__()
    assert [read_save(path).checkpoint.steps for path in (home / "autosave").glob("*.qscope")] == [5000]


@pytest.mark.long
def test_step_waits_for_agent_response(open_app, blocking_agent):
    path, trigger_path = blocking_agent
    app = open_app(LaunchOptions("watch", open_world("cliff"), file=path))
    app.press_keys("n")
    app.run_frames(30)
    assert app.session.modes.current.episode.cursor == 0
    trigger_path.touch()
    app.wait_until(lambda: app.session.modes.current.episode.cursor)
    app.run_frames(30)
    assert [transition.action for transition in app.session.modes.current.episode.transitions] == [0]


@pytest.mark.long
@pytest.mark.parametrize(("wasted_step_count", "expected_title"), [(0, "A draw"), (1, "The agent wins")])
def test_race_against_slow_opponent_is_decided_by_step_count(
    open_app, blocking_agent, wasted_step_count, expected_title
):
    path, trigger_path = blocking_agent
    app = open_app(LaunchOptions("race", open_world("cliff"), file=path))
    app.press_keys(*["left"] * wasted_step_count, "up", *["right"] * 11, "down")
    assert (app.session.modes.current.episode.is_won, app.session.modes.current.result) == (True, None)
    trigger_path.touch()
    app.wait_until(lambda: app.session.modes.current.result)
    assert app.session.modes.current.result.title == expected_title
