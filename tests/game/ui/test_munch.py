import numpy as np
import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.modes.turn_buffer import TurnBuffer
from qscope.game.ui.toolkit.sound import SOUND_NOTES, synthesize_waveform
from qscope.game.worlds import open_world
from tests.game.ui.test_layout import find_omitted_texts
from tests.game.worlds.test_munch import DOWN, LEFT, RIGHT, UP, create_world

STEP_SECONDS = 1 / 6
LOOP_ROWS = "#########", "#.......#", "#.###.#.#", "#P......#", "#########"


@pytest.fixture
def loop_game(open_app):
    app = open_app(LaunchOptions("play", create_world(*LOOP_ROWS, most=0)))
    app.wait_until_idle()
    return app, app.session.modes.current


def get_position(play):
    return play.episode.state[:2].astype(int).tolist()


def run_until_step(app, play, cursor):
    while play.episode.cursor < cursor:
        app.run_frames(seconds=STEP_SECONDS / 10)


@pytest.mark.long
def test_robot_keeps_moving_and_early_key_turns_at_next_opening(loop_game):
    app, play = loop_game
    app.press_keys("right")
    run_until_step(app, play, 2)
    app.press_keys("up")
    run_until_step(app, play, 6)
    assert [transition.action for transition in play.episode.transitions] == [RIGHT] * 4 + [UP] * 2


@pytest.mark.long
def test_slightly_late_key_still_takes_opening(loop_game):
    app, play = loop_game
    app.press_keys("right")
    run_until_step(app, play, 5)
    app.press_keys("up")
    assert (get_position(play), play.episode.cursor) == ([5, 2], 5)


@pytest.mark.long
def test_early_double_turn_is_buffered(loop_game):
    app, play = loop_game
    app.press_keys("right")
    run_until_step(app, play, 3)
    app.press_keys("up", "left")
    run_until_step(app, play, 7)
    assert [transition.action for transition in play.episode.transitions] == [RIGHT] * 4 + [UP] * 2 + [LEFT]


@pytest.mark.long
def test_two_keys_within_one_step_are_both_applied():
    turn_buffer = TurnBuffer()
    turn_buffer.queue_action(UP)
    turn_buffer.queue_action(LEFT)
    assert [turn_buffer.select_action(lambda action: action != DOWN, [], RIGHT)[0] for _ in range(2)] == [UP, LEFT]


@pytest.mark.long
def test_step_back_shows_losing_action_and_best_action(open_app):
    app = open_app(LaunchOptions("play", create_world("#######", "#.P  G#", "#######")))
    app.wait_until(lambda: app.session.solver.solution)
    play = app.session.modes.current
    play.set_step_rate(0)
    app.press_keys("right", "right")
    assert play.result.title == "Caught"
    app.press_keys("b")
    app.wait_until(lambda: "It lost the game. Left was best" in " ".join(app.get_texts()))


@pytest.mark.long
def test_linear_explanation_sums_to_q_and_click_disables_feature(open_app):
    app = open_app(LaunchOptions("learn", open_world("munch"), step_rate=float("inf")))
    training = app.session.training
    app.wait_until(lambda: training.snapshot and training.snapshot.steps == training.settings.steps)
    app.wait_until_idle()
    app.click("why 3")
    app.redraw()
    texts = app.get_texts()
    values = app.workspace.viewport.scenes[0].values
    assert float(texts[texts.index("Q(Left)") + 1].replace("−", "-")) == pytest.approx(values[LEFT], abs=0.006)
    app.click("feature dot")
    app.wait_until_idle()
    assert training.settings.without == ("dot",) and "off" in app.get_texts() and not find_omitted_texts(app)


@pytest.mark.long
def test_action_labels_never_overlap_ghosts(open_app):
    app = open_app(LaunchOptions("watch", open_world("munch:hunters")), size=(1024, 640))
    app.wait_until(lambda: app.workspace.viewport.scenes[0].values is not None)
    view = app.workspace.viewport.view
    near_ghost_count = 0
    for _ in range(150):
        app.press_keys("n")
        robot, *other_rects = view.occupied.pieces
        ghosts = other_rects[:2]
        action_labels = other_rects[2:]
        near_ghost_count += robot.inflate(40, 40).collidelist(ghosts) >= 0
        assert all(label.collidelist(ghosts) < 0 for label in action_labels)
    assert near_ghost_count


@pytest.mark.long
def test_editor_paints_rejects_invalid_edit_and_resizes(open_app, home):
    app = open_app(LaunchOptions("edit", create_world("#####", "#P .#", "#####")))
    app.wait_until_idle()
    editor = app.session.modes.current
    view = app.workspace.viewport.view
    app.drag(view.board_rect.center)
    assert "no longer reach every dot" in app.session.messages.current.text
    app.click("Ghost")
    app.drag(view.board_rect.center)
    editor.resize(6, 4)
    editor.finish_stroke()
    app.wait_until_idle()
    assert editor.world.spec.rows == ["######", "#PG. #", "#    #", "######"]
    assert open_world(next((home / "autosave").glob("*.toml"))).spec == editor.world.spec


@pytest.mark.long
def test_each_event_plays_one_sound_unless_muted(loop_game, monkeypatch):
    app, play = loop_game
    played_sounds = []
    monkeypatch.setattr(
        "qscope.game.ui.toolkit.sound.SoundPlayer.play_sound", lambda sound_player, name: played_sounds.append(name)
    )
    play.set_step_rate(0)
    app.press_keys("right", "right", "down")
    app.click("sound")
    app.press_keys("right")
    assert played_sounds == ["dot", "dot", ""]
    assert all(1000 < np.abs(synthesize_waveform(notes)).max() < 2**14 for notes in SOUND_NOTES.values())


@pytest.mark.long
@pytest.mark.parametrize(("world", "is_below"), [("cliff", True), ("munch", True), ("fetch", False)])
def test_wide_board_places_decision_panel_below_viewport(open_app, world, is_below):
    panels = open_app(LaunchOptions("play", open_world(world))).workspace.panel_manager.panels
    assert (panels["card"].rect.top > panels["stage"].rect.bottom) == is_below
    assert pygame.FRect(0, 0, 1280, 800).contains(panels["card"].rect)
