"""A standard Atari model gets the score of its `predict` loop under Stable-Baselines3's own wrappers."""

import zlib
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import qscope
from qscope.game.worlds.atari.standard import warp_screen
from tests.policies.sb3_helpers import create_vec_env, train_model

MAX_STEPS = 200


def test_warp_is_the_area_average_of_the_luma():
    screen = (np.arange(210 * 160 * 3) ** 2 % 251).astype(np.uint8).reshape(210, 160, 3)
    luma = screen @ [0.299, 0.587, 0.114]
    expected = luma.repeat(2, axis=0).repeat(21, axis=1).reshape(84, 5, 84, 40).mean(axis=(1, 3))
    assert np.abs(warp_screen(screen) - expected).max() < 1
    assert zlib.crc32(warp_screen(screen).tobytes()) == 1166839842  # from cvtColor and resize of OpenCV 5.1


def create_wrapped_env(game):
    import ale_py
    from stable_baselines3.common.atari_wrappers import AtariWrapper
    from stable_baselines3.common.monitor import Monitor

    gymnasium.register_envs(ale_py)
    return AtariWrapper(Monitor(gymnasium.make(game, frameskip=1, max_episode_steps=4 * MAX_STEPS)), noop_max=0)


@pytest.mark.parametrize(
    ("name", "game"),
    [
        pytest.param("DQN", "Breakout", marks=pytest.mark.long),
        pytest.param("PPO", "MsPacman", marks=pytest.mark.training),
    ],
)
def test_standard_model_scores_as_its_predict_loop(name, game, monkeypatch):
    """Breakout needs FIRE after each life, and Ms. Pac-Man has no FIRE and draws its ghosts on alternate frames."""
    from stable_baselines3.common import atari_wrappers
    from stable_baselines3.common.vec_env import VecFrameStack

    # OpenCV is not a dependency, and the test above covers its part.
    monkeypatch.setattr(atari_wrappers, "cv2", SimpleNamespace())
    monkeypatch.setattr(atari_wrappers.WarpFrame, "observation", lambda self, frame: warp_screen(frame)[:, :, None])
    model = train_model(
        name,
        VecFrameStack(create_vec_env(lambda: create_wrapped_env(f"ALE/{game}-v5")), 4),
        8,
        "CnnPolicy",
        features_extractor_kwargs={"features_dim": 16},
    )
    outputs = []
    head = model.q_net if name == "DQN" else model.policy.action_net
    head.register_forward_hook(lambda module, inputs, output: outputs.append(output.numpy().round(3).tobytes()))
    games = []
    for seed in 3, 4:
        vec_env = VecFrameStack(create_vec_env(lambda: create_wrapped_env(f"ALE/{game}-v5")), 4)
        vec_env.seed(seed)
        observations = vec_env.reset()
        monitor = vec_env.envs[0].env
        while not hasattr(type(monitor), "get_episode_rewards"):
            monitor = monitor.env
        while not monitor.get_episode_rewards():
            observations = vec_env.step(model.predict(observations, deterministic=True)[0])[0]
        games.append((monitor.get_episode_rewards()[0], -(-monitor.get_episode_lengths()[0] // 4)))
    expected_outputs = set(outputs)
    outputs.clear()
    result = qscope.evaluate(model, f"atari:{game}", max_steps=MAX_STEPS, seed=3, episodes=2)
    assert list(zip(result.episode_returns, result.episode_lengths, strict=True)) == games
    # The network has also seen the same frames.
    assert len(expected_outputs - set(outputs)) == 0 < len(expected_outputs) - 20
