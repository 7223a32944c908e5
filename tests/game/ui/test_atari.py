import numpy as np
import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.training.run_config import RunConfig

STEP_SECONDS = 1 / 15


def open_atari(open_app, mode, name="atari:pong"):
    world = open_world(name, {"max_steps": 100})
    app = open_app(LaunchOptions("play", world))
    app.session.modes.enter_mode(mode)
    app.wait_until_idle()
    return app, app.session.modes.current


def hold_keys(app, keys, step_count):
    """Hold `keys` for `step_count` steps. Key events are handled in 1 ns frames, so they add no game steps."""
    for event_type, frame_count in (pygame.KEYDOWN, step_count), (pygame.KEYUP, 0):
        for name in keys:
            event = {"key": pygame.key.key_code(name), "scancode": getattr(pygame, f"KSCAN_{name.upper()}")}
            pygame.event.post(pygame.Event(event_type, **event, mod=0, unicode=""))
        app.run_frames(1, 1e-9)
        app.run_frames(frame_count, STEP_SECONDS + 1e-6)


def start_game(app, mode):
    app.press_keys("space")
    while mode.countdown_seconds > 0:
        app.run_frames(1, 0.1)


@pytest.mark.long
@pytest.mark.parametrize("name", ["play", "race"])
def test_undo_and_same_keys_reproduce_identical_frames(open_app, name):
    app, mode = open_atari(open_app, name)
    start_game(app, mode)
    hold_keys(app, ["up"], 20)

    def play_key_sequence():
        hold_keys(app, ["down", "space"], 5)
        hold_keys(app, ["up"], 4)
        hold_keys(app, [], 3)
        episodes = [mode.episode, *([mode.opponent_episode] if name == "race" else [])]
        return [
            [(transition.action, transition.state.frames) for transition in episode.transitions] for episode in episodes
        ]

    first_transitions = play_key_sequence()
    labels = [mode.world.actions[action].label for action, _ in first_transitions[0][-12:]]
    assert labels == ["Down+Fire"] * 5 + ["Up"] * 4 + ["No-op"] * 3
    hold_keys(app, ["escape"], 0)
    assert not mode.is_running
    app.press_keys(*"b" * 12)
    assert mode.episode.cursor == len(first_transitions[0]) - 12
    assert app.workspace.viewport.scenes[0].banner.title == {"play": "Undone", "race": "Paused"}[name]
    start_game(app, mode)
    assert play_key_sequence() == first_transitions


@pytest.mark.long
def test_pretrained_agent_plays_and_action_label_click_overrides_action(open_app):
    app, mode = open_atari(open_app, "watch")
    app.press_keys("space", *"n" * 30)
    assert "Q counts each reward as its square root." in app.get_texts() and "saliency" in app.get_texts()
    greedy_transition = mode.episode.last_transition
    assert greedy_transition.action == greedy_transition.values.argmax() and np.ptp(greedy_transition.values) > 0
    app.press_keys("b")
    other_action = (greedy_transition.action + 1) % 6
    app.drag(app.workspace.viewport.view._action_rects[other_action].center)
    assert (mode.episode.last_transition.action, mode.episode.last_transition.noise) == (
        other_action,
        greedy_transition.noise,
    )


@pytest.mark.long
def test_game_without_pretrained_agent_offers_learner_and_random(open_app):
    app, _ = open_atari(open_app, "race", "atari:boxing")
    assert list(app.session.agents.get_options()) == ["learner", "random"]


@pytest.mark.long
@pytest.mark.parametrize("name", ["atari:pong", "cartpole", "munch:snack", "gym:Acrobot-v1"])
def test_clicking_high_td_error_transition_shows_it_in_viewport(open_app, name):
    world = open_world(name, {"max_steps": 20})
    app = open_app(
        LaunchOptions("learn", world, RunConfig.from_world(world, "dqn", overrides={"warmup_steps": 24}), step_rate=1)
    )
    mode = app.session.modes.current
    app.press_keys(*"n" * 8)
    app.wait_until_idle()
    app.click("memory of card")
    app.wait_until_idle()
    app.click("memory 0")
    app.wait_until_idle()
    scene = app.workspace.viewport.scenes[0]
    update = mode.replay_transition.update
    assert np.array_equal(scene.observation, mode.replay_transition.state)
    assert scene.values[update.action] == pytest.approx(update.old, abs=1e-3)
    app.click("story of card")
    assert "A replayed transition" in app.get_texts()
    app.press_keys("n")
    app.wait_until_idle()
    assert mode.replay_transition is None
