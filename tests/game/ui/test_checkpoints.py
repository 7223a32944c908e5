"""A Stable-Baselines3 checkpoint in the window: the question before unpickling, and a recurrent model's episodes."""

from functools import partial

import gymnasium
import numpy as np
import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from tests.policies.sb3_helpers import create_vec_env, train_model, write_marker_checkpoint


def drop_file(app, path):
    app.post_event(pygame.DROPFILE, file=str(path))
    app.wait_until(lambda: app.workspace.stack.top_dialog)
    app.redraw()


@pytest.mark.long
def test_cancel_is_the_default_and_unpickles_nothing(open_app, tmp_path):
    write_marker_checkpoint(tmp_path / "model.zip", tmp_path / "marker")
    app = open_app(LaunchOptions("play", open_world("cliff")))
    for key in "return", "escape":
        drop_file(app, tmp_path / "model.zip")
        assert any("PPO after 1,000 steps" in text for text in app.get_texts())
        app.press_keys(key)
        app.wait_until_idle()
        assert not app.workspace.stack.top_dialog
    assert not (tmp_path / "marker").exists()


@pytest.mark.long
def test_recurrent_model_keeps_its_state_through_rewinds_and_restarts(open_app, tmp_path):
    from stable_baselines3.common.vec_env import VecNormalize

    normalizer = VecNormalize(create_vec_env(partial(gymnasium.make, "MountainCar-v0")))
    model = train_model("RecurrentPPO", normalizer)
    model.save(tmp_path / "model")
    (tmp_path / "elsewhere").mkdir()
    normalizer.save(tmp_path / "elsewhere" / "statistics.pkl")
    app = open_app(LaunchOptions("play", open_world("cliff")))
    drop_file(app, tmp_path / "model.zip")
    assert not app.workspace.stack.top_dialog.request.world_name  # Cliff has four actions, and the model has three
    app.click("world_name")
    app.type_text("cliff")
    app.click("yes")
    app.wait_until(lambda: app.workspace.stack.top_dialog)
    assert "do not fit" in app.workspace.stack.top_dialog.request.error
    drop_file(app, tmp_path / "elsewhere" / "statistics.pkl")
    app.click("world_name")
    app.press_keys("a", mod=pygame.KMOD_CTRL)
    app.type_text("mountain-car")
    app.click("yes")
    app.wait_until(lambda: app.session.agents.get_player().name == "model.zip")

    def assert_probabilities_follow_the_episode():
        import torch

        episode = app.session.modes.current.episode
        observations = normalizer.normalize_obs(np.array(episode.states[:-1]))
        initial_states = (torch.zeros(model.policy.lstm_hidden_state_shape),) * 2
        with torch.no_grad():
            arguments = torch.tensor(observations), initial_states, torch.zeros(len(observations))
            expected = model.policy.get_distribution(*arguments)[0].distribution.probs.numpy()
        assert np.array([step.values for step in episode.transitions]) == pytest.approx(expected, abs=1e-4)

    def play_until(cursor):
        mode.is_running = True
        app.wait_until(lambda: mode.episode.cursor >= cursor)
        mode.is_running = False

    mode = app.session.modes.current
    play_until(40)
    mode.episode.seek(35)
    mode.press_action((mode.episode.actions[35] + 1) % 3)
    play_until(45)
    assert_probabilities_follow_the_episode()
    app.press_keys("r")
    play_until(5)
    assert_probabilities_follow_the_episode()
