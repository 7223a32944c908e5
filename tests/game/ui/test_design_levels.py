"""The design challenges in the window, from the first key to the race against the trained agent."""

import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.course.levels import read_level
from qscope.game.course.reward_design_mode import RewardDesignMode
from qscope.game.worlds import open_world
from tests.game.ui.test_continue import open_idle_app
from tests.game.ui.test_level_modes import get_level_text
from tests.game.ui.test_levels import open_level

pytestmark = pytest.mark.long
INPUTS_LEVEL_TOML = """
title = "Mine"
world = "cartpole"
[beat]
[train]
text = "Any network within the limit wins."
steps = 128
seeds = 2
settings = { without_inputs = ["velocity", "angular velocity"] }
max_inputs = 2
measure = "score"
at_least = 1
"""


def evaluate_design(app, key="j"):
    challenge_session = app.workspace.levels.current.challenge_session
    app.press_keys(key)
    app.wait_until(lambda: challenge_session.result)
    app.run_frames(2)
    return challenge_session.result


def click_cell(app, x, y):
    app.drag(app.workspace.viewport.view.get_cell_rect(x, y).center)


def test_rewards_are_hacked_then_fixed_then_raced_by_keyboard(open_app):
    app, level_session = open_level(open_app, "detour")
    assert "Rewards: −1 a step, +20 at a goal." in get_level_text(app)
    app.press_keys("right", "right", "space")
    assert not evaluate_design(app).is_won and "Reward hacking: it loops to collect the +5" in get_level_text(app)
    app.press_keys("space", "n", "n", "n", "down", "space", "left", "up", "left", "left", "left")
    app.press_keys("down", "space", "down", "space")
    assert level_session.challenge_session.rewards == {(2, 1): -10, (0, 1): -10, (0, 2): -10}
    assert evaluate_design(app).is_won and level_session.has_star("train")
    app.press_keys("space", *["right"] * 6, *["down"] * 4, *["left"] * 6)
    race = app.session.modes.current
    app.wait_until(lambda: race.result)
    assert (race.opponent.name, race.result.title, race.opponent_episode.episode_return) == ("Your agent", "A draw", 5)
    app.press_keys("3")
    assert isinstance(app.session.modes.current, RewardDesignMode) and len(app.session.modes.current.rewards) == 3
    app.press_keys("page down")
    app.wait_until_idle()
    assert (app.workspace.levels.current.level.name, app.session.modes.name) == ("breadcrumbs", "play")


def test_placement_obeys_limits_and_restarts_training(open_app):
    app, level_session = open_level(open_app, "detour")
    challenge_session = level_session.challenge_session
    app.click("edit")  # which must not open the unrestricted editor
    app.press_keys("t")
    app.wait_until(lambda: app.session.training.snapshot.steps)
    for cell in (1, 1), (0, 0), (0, 4), (1, 0), (2, 0), (3, 0), (4, 0):  # a wall, the start, the goal and four floors
        click_cell(app, *cell)
    assert [*challenge_session.rewards] == [(1, 0), (2, 0), (3, 0)]
    assert "3 rewards at most" in app.session.messages.current.text
    app.wait_until_idle()
    snapshot = app.session.training.snapshot
    assert snapshot.steps == 0 and not snapshot.policy(snapshot.world.states).any()
    app.press_keys("r")
    assert app.session.training.world is level_session.level.world
    app.press_keys("b", "b")
    assert [*challenge_session.rewards] == [(1, 0), (2, 0)]


def test_continue_restores_placed_rewards(open_app):
    app, _ = open_level(open_app, "detour")
    app.press_keys("right", "space", "t")
    app.wait_until(lambda: app.session.training.snapshot and app.session.training.snapshot.steps)
    app.__exit__()
    app = open_idle_app(open_app, LaunchOptions(show_home=True))
    app.click("continue")
    app.wait_until_idle()
    app.wait_until_idle()
    assert app.session.modes.current.rewards == {(1, 0): 5}


def test_selected_inputs_win_and_own_race_earns_no_star(open_app, tmp_path):
    (tmp_path / "mine.toml").write_text(INPUTS_LEVEL_TOML)
    app = open_app(LaunchOptions("learn", open_world("cliff")))
    level_session = app.workspace.opener.start_level(read_level(str(tmp_path / "mine.toml")))
    app.press_keys("3", "return", "left", "return")
    app.wait_until(lambda: app.session.training.snapshot and app.session.training.are_settings_applied)
    assert app.session.training.settings.without_inputs == ("position", "velocity")
    assert evaluate_design(app).is_won
    app.press_keys("space")
    race = app.session.modes.current
    assert race.opponent.policy.encoding.shape == (2,) and level_session.objective == "train"
    while not race.result:
        race.apply_action(0)
        app.run_frames()
    app.run_frames(2)
    assert race.result.detail == "R races again. Space goes on to Home."
    app.press_keys("2")
    assert app.session.agents.selected_key == "rookie" and not level_session.has_star("beat")


def test_layer_sliders_resize_and_remove_layers(open_app):
    app, _ = open_level(open_app, "small-brain")
    sizes = app.session.training.settings.layers
    app.press_keys("right")
    app.wait_until_idle()
    assert app.session.training.settings.layers == (sizes[0] + 1, *sizes[1:])
    assert f"{sum(sizes) + 1}, 1 too many" in app.get_texts()
    app.drag(app.find_control("layer 2").rect.move(2, 0).midleft)
    app.wait_until_idle()
    assert app.session.training.settings.layers == (sizes[0] + 1, *sizes[2:])


def test_every_start_of_first_race_takes_at_least_nine_moves(open_app):
    app, level_session = open_level(open_app, "first-steps")
    starts = level_session.level.race_starts
    assert min(map(app.session.solver.solution.get_optimal_steps, starts)) >= 9
    for key in "2", "r", "f3", "r":
        app.press_keys(key)
        assert app.session.modes.current.episode.start.tolist() in [start.tolist() for start in starts]
