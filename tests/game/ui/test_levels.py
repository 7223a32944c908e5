from types import SimpleNamespace

import numpy as np
import pytest

from qscope.core.mdp import RUNNING
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.course.levels import BUILTIN_LEVELS, list_levels
from qscope.game.services.players import OPPONENT_RANDOM_RATES
from qscope.game.services.preference_store import PreferenceStore
from qscope.game.viewmodels.scene import Banner
from qscope.game.worlds import open_world
from qscope.storage.preferences import get_preferences_store, get_progress_store
from tests.game.ui.screenshots import APPEARANCES, apply_appearance

KEY_NAMES = {"use": "e"}
PLAYABLE_LEVELS = [level.name for level in list_levels() if level.name in BUILTIN_LEVELS and "play" in level.objectives]


def open_level(open_app, name):
    app = open_app(LaunchOptions("play", open_world("fetch:2"), level=name))
    app.wait_until_idle()
    return app, app.workspace.levels.current


def get_greedy_action(app):
    mode = app.session.modes.current
    return int(app.session.agents.get_player("tutor").peek_action_scores(mode.episode.observation).argmax())


def play_greedy_episode(app, use_keys=True):
    """Play one episode with the trained agent's greedy actions, and return the result banner."""
    mode = app.session.modes.current
    while not mode.result:
        if mode.episode.status != RUNNING:
            app.run_frames()
        elif use_keys:
            key = mode.world.actions[get_greedy_action(app)].key
            app.press_keys(KEY_NAMES.get(key, key))
        else:
            mode.apply_action(get_greedy_action(app))
    app.run_frames()
    return mode.result


@pytest.mark.long
def test_single_keys_start_game_step_agent_and_train(open_app):
    app = open_app(LaunchOptions(show_home=True), show_panel=False)
    assert "Carry the ball home" in app.get_texts()
    app.drag((600, 20))  # a click that only gives the window keyboard focus
    app.press_keys("return")
    app.wait_until_idle()
    modes = app.session.modes
    scene = app.workspace.viewport.scenes[0]
    assert modes.name == "play" and np.ptp(scene.values) > 0 and "Step size α" not in app.get_texts()
    app.press_keys("left")
    assert modes.current.episode.cursor == 1
    expected = get_greedy_action(app)
    app.press_keys("n")
    assert modes.current.episode.last_transition.action == expected and "its Q" in app.get_texts()
    app.press_keys("t")
    app.wait_until(lambda: app.session.training.snapshot.steps)
    assert modes.name == "learn"


@pytest.mark.long
def test_first_level_awards_three_stars_that_persist(open_app):
    app, level_session = open_level(open_app, "first-steps")
    assert "without them" in play_greedy_episode(app).detail and not level_session.has_star("play")
    app.press_keys("space")
    assert app.workspace.viewport.scenes[0].values is None
    assert play_greedy_episode(app).title.startswith("★")
    app.press_keys("space")
    app.session.modes.current.rng = np.random.default_rng(0)
    while not level_session.has_star("beat"):
        app.press_keys("r")
        play_greedy_episode(app)
    app.press_keys("space", "space")
    app.wait_until(lambda: level_session.challenge_session.result)
    assert (
        not level_session.challenge_session.result.is_won
        and not level_session.has_star("train")
        and "More settings" not in app.get_texts()
    )
    app.redraw()
    assert any(text.startswith("With γ 0") for text in app.get_texts())
    app.drag(app.find_control("gamma").rect.move(-12, 0).midright)
    app.drag(app.find_control("epsilon").rect.move(12, 0).midleft)
    app.press_keys("j")
    app.wait_until(lambda: level_session.has_star("train"))
    app.press_keys("space")
    app.wait_until_idle()
    assert app.workspace.levels.current.level.name == "turning" and app.session.training.settings.gamma > 0
    assert app.workspace.viewport.scenes[0].values is None
    app.__exit__()
    assert len(get_progress_store().read().stars) == 3 and get_preferences_store().read().show_values

    reopened_app = open_app(LaunchOptions(show_home=True), show_panel=False)
    assert {"3/19", "3 of 77 stars"} <= set(reopened_app.get_texts())
    reopened_app.press_keys("return")
    reopened_app.wait_until_idle()
    assert reopened_app.workspace.levels.current.level.name == "turning"


@pytest.mark.long
@pytest.mark.parametrize("assist_keys", ["v v", "n b", "up b"])
def test_showing_values_agent_step_or_undo_forfeits_star(open_app, assist_keys):
    app, level_session = open_level(open_app, "cliff")
    app.press_keys("v", "up", *assist_keys.split())
    assert not play_greedy_episode(app).title.startswith("★") and app.session.modes.current.episode.cursor == 13
    app.press_keys("r")
    assert not level_session.has_star("play") and play_greedy_episode(app).title.startswith("★")


def test_delayed_write_does_not_store_show_values_override():
    writes = []
    preferences = PreferenceStore(SimpleNamespace(start_job=writes.append), print)
    preferences.update_preferences(show_values=True)  # as on leaving one level
    preferences.override_show_values(False)
    writes[0](None)
    assert get_preferences_store().read().show_values


@pytest.mark.long
def test_hiding_values_in_level_is_not_persisted(open_app):
    app, _ = open_level(open_app, "cliff")
    app.press_keys("v")
    app.__exit__()
    assert not app.session.preferences.current.show_values and get_preferences_store().read().show_values


def test_assisted_game_is_excluded_from_unassisted_streak(open_app):
    app, _ = open_level(open_app, "first-steps")
    play_greedy_episode(app)
    app.press_keys("space")
    assert app.session.modes.current.build_explanation().rows == (("best", "none yet"),)
    play_greedy_episode(app)
    assert app.session.modes.current.high_scores.streak == 1


def test_arrow_keys_edit_setting_only_during_challenge(open_app):
    app, _ = open_level(open_app, "first-steps")
    app.press_keys("3", "right")
    assert app.session.training.settings.gamma > 0
    app.press_keys("1", "right")
    assert app.session.modes.current.episode.cursor == 1


@pytest.mark.long
def test_beating_weaker_opponent_awards_no_star(open_app):
    app, level_session = open_level(open_app, "cliff")
    app.press_keys("2")
    app.session.agents.select_agent("random")
    app.press_keys("r")
    assert play_greedy_episode(app).title == "You win" and not level_session.has_star("beat")


@pytest.mark.long
def test_race_win_outside_level_selects_next_opponent(open_app):
    app = open_app(LaunchOptions("race", open_world("dyna-maze")))
    opponent_keys = []
    app.wait_until_idle()
    app.session.modes.current.rng = np.random.default_rng(0)
    while app.session.agents.selected_key != "tutor":
        opponent_keys.append(app.session.agents.selected_key)
        play_greedy_episode(app, use_keys=False)
        app.press_keys("space")
    assert [*dict.fromkeys(opponent_keys)] == [*OPPONENT_RANDOM_RATES] and play_greedy_episode(
        app, use_keys=False
    ).title == "A draw"


def win_duel(app):
    """Poke right repeatedly, letting the cart move between pokes, until the duel ends."""
    mode = app.session.modes.current
    while not mode.result:
        app.press_keys("right")
        for _ in range(30):
            mode.update(0.1)
    app.run_frames()


@pytest.mark.long
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.training) if name == "yard" else name for name in PLAYABLE_LEVELS]
)
def test_play_and_beat_stars_are_attainable(open_app, name):
    app, level_session = open_level(open_app, name)
    for objective in "play", "beat":
        level_session.select_objective(objective)
        app.session.preferences.override_show_values(False)
        mode = app.session.modes.current
        mode.rng = np.random.default_rng(0)
        for _ in range(20):
            mode.restart_episode()
            win_duel(app) if app.session.modes.name == "duel" else play_greedy_episode(app, use_keys=False)
            if level_session.has_star(objective):
                break
        assert level_session.has_star(objective), objective


@pytest.mark.parametrize("appearance", [APPEARANCES[1], APPEARANCES[-1]], ids=["default", "compact"])
def test_arrow_keys_reach_every_home_control(open_app, appearance):
    app = open_app(LaunchOptions(show_home=True), show_panel=False)
    apply_appearance(app, appearance)
    layer = app.workspace.stack.base_layer
    reached = set()
    pending = [layer.focus]
    while pending:
        reached.add(start := pending.pop())
        for direction in (0, 1), (0, -1), (1, 0), (-1, 0):
            layer.set_focus(start)
            layer.move_focus_toward(direction)
            pending += [layer.focus] * (layer.focus not in {*reached, *pending})
    assert reached == {key for key, control in layer.get_all_controls().items() if control.is_focusable}


@pytest.mark.long
def test_home_pauses_game_marks_completed_lesson_and_lists_opened_file(open_app, tmp_path):
    app = open_app(LaunchOptions("learn", lesson="discount"))
    app.wait_until_idle()
    app.press_keys(*["page down"] * 6, "h")
    assert "1 of 27 done: see all" in app.get_texts() and "✓" in app.get_texts()
    (tmp_path / "mine.txt").write_text("S...G")
    app.workspace.opener.open_path(tmp_path / "mine.txt")
    app.wait_until_idle()
    assert not app.session.selection.is_home_visible
    app.press_keys("f4", "h")
    app.wait_until_idle()
    cursor = app.session.modes.current.episode.cursor
    app.run_frames(30, 0.1)
    assert "mine" in app.get_texts() and app.session.modes.current.episode.cursor == cursor
    app.press_keys("escape")
    assert not app.session.selection.is_home_visible


@pytest.mark.long
def test_race_win_with_negative_return_awards_no_star(open_app):
    app, level_session = open_level(open_app, "tiny")
    level_session.select_objective("beat")
    race = app.session.modes.current
    for score, is_star_expected in (-494, False), (6, True):
        race.episode = SimpleNamespace(episode_return=score)
        race.is_won = True
        level_session._evaluate_result(race, Banner("You win"))
        assert level_session.has_star("beat") == is_star_expected
