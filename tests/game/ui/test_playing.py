import numpy as np
import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.services import background_solver
from qscope.game.worlds import BadInput, open_world
from qscope.storage.preferences import get_preferences_store


@pytest.fixture
def open_small_fetch(open_app):
    def open_in_mode(mode="play"):
        app = open_app(LaunchOptions(mode, open_world("fetch:2", {"start": "0,0,2,1,0"})))
        app.wait_until_idle()
        return app

    return open_in_mode


WINNING_KEYS = ["up", "e", "right", "up"]  # forward, pick up, face south-east, slide down the wall


def get_banner(app):
    app.redraw()
    return app.workspace.viewport.scenes[0].banner


@pytest.mark.long
def test_steps_occur_only_on_key_press_and_once_per_press(open_small_fetch):
    app = open_small_fetch()
    app.run_frames(120)
    app.post_key_event(pygame.KEYUP, "left")  # a release with no press
    assert app.session.modes.current.episode.cursor == 0
    app.post_key_event(pygame.KEYDOWN, "left")
    app.post_key_event(pygame.KEYDOWN, "left")
    app.run_frames(10)
    assert app.session.modes.current.episode.cursor == 1


def test_held_key_repeats_at_fixed_rate_until_focus_is_lost(open_small_fetch):
    app = open_small_fetch()
    app.post_key_event(pygame.KEYDOWN, "left")
    app.run_frames(60)
    assert app.session.modes.current.episode.cursor == 6  # at 0 s, 0.35 s, then every 8 frames
    app.post_event(pygame.WINDOWFOCUSLOST)
    app.run_frames(60)
    assert app.session.modes.current.episode.cursor == 6


@pytest.mark.long
def test_high_scores_are_stored_per_hint_setting_and_not_after_undo(open_small_fetch):
    app = open_small_fetch()
    app.press_keys(*WINNING_KEYS, "space", *WINNING_KEYS)
    assert get_banner(app).title == "Par! A perfect game"
    app.press_keys("space", "left", "b", *WINNING_KEYS)
    assert "No record" in get_banner(app).detail
    app.press_keys("v", "space", *WINNING_KEYS)
    app.wait_until_idle()
    assert {name.split()[1]: score for name, score in get_preferences_store().read().best.items()} == {
        "values": 2,
        "blind": 1,
    }


def test_review_shows_cost_of_wasted_move(open_small_fetch):
    app = open_small_fetch()
    app.press_keys("e", *WINNING_KEYS)
    assert get_banner(app).title == "Won, 1 over par"
    best = -1 + 0.95 * (5 + 0.95 * (-1 + 0.95 * 20))
    assert f"Pick up: cost {best - (-1 + 0.95 * best):.2f}" in app.get_texts()


def test_map_and_optimal_values_are_hidden_until_episode_ends(open_small_fetch):
    app = open_small_fetch()
    assert app.workspace.viewport.overlay_caches[0].overlay.map is None and "Q*" not in app.get_texts()
    app.press_keys(*WINNING_KEYS, "b")
    app.wait_until_idle()
    assert app.workspace.viewport.overlay_caches[0].overlay.map is not None and "Q*" in app.get_texts()


@pytest.mark.long
@pytest.mark.parametrize(
    ("opponent", "keys", "expected_title"),
    [
        ("optimum", WINNING_KEYS, "A draw"),
        ("optimum", ["e"] * 4, "The agent wins"),
        ("learner", WINNING_KEYS, "You win"),
    ],
)
def test_race_ends_once_result_is_decided(open_small_fetch, opponent, keys, expected_title):
    app = open_small_fetch("race")
    app.click("agent", opponent)
    app.press_keys(*keys[:-1])
    assert get_banner(app) is None
    app.press_keys(keys[-1])
    assert get_banner(app).title == expected_title


@pytest.mark.long
def test_cartpole_waits_counts_down_alternates_and_pauses_without_focus(open_app):
    app = open_app(LaunchOptions("play", open_world("cartpole")))
    app.session.agents.select_agent("random")
    episode = app.session.modes.current.episode
    app.run_frames(30)
    app.press_keys("space")
    app.run_frames(100)
    assert get_banner(app).title == "1" and not episode.transitions
    app.wait_until(lambda: episode.cursor == 4)
    assert [transition.action for transition in episode.transitions] == [0, 1, 0, 1]
    app.press_keys("right")  # a tap between two steps
    app.wait_until(lambda: episode.cursor == 5)
    assert episode.last_transition.action == 1
    app.post_event(pygame.WINDOWFOCUSLOST)
    app.run_frames(60)
    assert episode.cursor == 5 and get_banner(app).title == "Paused"


@pytest.mark.long
def test_watch_mode_reports_loop_and_starts_new_episode(open_small_fetch):
    app = open_small_fetch("watch")
    app.click("agent", "learner")  # untrained, it always takes action 0
    app.press_keys("r")
    episode = app.session.modes.current.episode
    app.wait_until(lambda: app.session.modes.current.loop_length)
    assert get_banner(app).detail == "It would repeat 8 steps for ever."
    app.wait_until(lambda: app.session.modes.current.episode is not episode)


@pytest.mark.long
def test_dragging_ball_and_rotating_robot_update_values(open_app):
    app = open_app(LaunchOptions("watch", open_world("fetch", {"start": "1,2,1,0,0"})))
    app.press_keys("space")
    app.click("agent", "optimum")
    app.press_keys("r")
    app.wait_until_idle()
    viewport = app.workspace.viewport
    app.drag(viewport.view.get_cell_rect(0, 0).center, viewport.view.get_cell_rect(4, 1).center)
    app.find_control("scene").on_wheel(-1)
    app.wait_until_idle()
    assert viewport.scenes[0].state.tolist() == [1, 2, 2, 4, 1, 0]
    np.testing.assert_allclose(viewport.scenes[0].values, [9.8527, 9.6205, 12.8205, 9.6205, 11.1795], atol=1e-4)
    assert {"12.82", "Forward", "12.82 ★"} <= set(app.get_texts())


def test_failing_agent_error_names_line_and_window_stays_responsive(open_app, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("def q_values(state):\n    return [1 / 0] * 5\n")
    app = open_app(LaunchOptions("watch", file=path))
    app.wait_until(lambda: app.session.messages.current)
    assert "mine.py, line 2: ZeroDivisionError" in app.session.messages.current.text
    app.press_keys("f2", "left")
    assert app.session.modes.current.episode.cursor == 1


def test_race_hints_do_not_depend_on_opponent(open_small_fetch):
    app = open_small_fetch("race")
    hints = app.workspace.viewport.scenes[0].values
    app.click("agent", "learner")  # untrained, all its values are 0
    app.wait_until_idle()
    assert app.workspace.viewport.scenes[0].values.tolist() == hints.tolist() and hints.argmax() == 2


@pytest.mark.long
def test_review_excludes_automatic_actions(open_app):
    app = open_app(LaunchOptions("play", open_world("cartpole")))
    app.wait_until(lambda: app.session.modes.current.agent.policy)
    app.press_keys("space")
    app.wait_until(lambda: app.run_frames(1, 0.1) or app.session.modes.current.result)
    app.wait_until(lambda: "You chose no move" in app.get_texts())
    assert not app.session.modes.current.build_explanation().rows


def test_reference_solution_failure_is_not_retried(open_app, monkeypatch):
    def raise_bad_input(*_):
        attempts.append(1)
        raise BadInput("no reference solution")

    attempts = []
    monkeypatch.setattr(background_solver, "compute_reference_solution", raise_bad_input)
    app = open_app(LaunchOptions("learn", open_world("cliff")))
    app.wait_until(lambda: attempts)
    app.wait_until_idle()
    app.run_frames(20)
    assert len(attempts) == 1
