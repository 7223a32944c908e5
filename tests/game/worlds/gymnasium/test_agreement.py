"""The reported score, `agent.act` in a plain Gymnasium loop and the ONNX export in a plain loop all agree."""

import sys

import numpy as np
import onnxruntime
import pytest
from gymnasium.wrappers import TimeLimit

import qscope
from tests.game.worlds.gymnasium import generated

EPISODE_COUNT = 1500
LEARNERS = ("q-learning", "dqn", "double-q", "actor-critic")


def get_mask(env, observation, info):
    if "action_mask" in info:
        return info["action_mask"]
    if env.unwrapped.mask_convention == "method":
        return env.get_wrapper_attr("action_masks")()
    return None  # it has none, or the observation holds it


def run_plain_loop(env, select_action):
    returns = np.zeros(EPISODE_COUNT)
    for episode in range(EPISODE_COUNT):
        observation, info = env.reset(seed=episode)
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, info = env.step(select_action(observation, info))
            returns[episode] += reward
    return returns


def flatten_observation(space, observation):
    if isinstance(observation, dict):
        return np.concatenate([flatten_observation(subspace, observation[key]) for key, subspace in space.items()])
    return np.ravel(observation)


def create_onnx_policy(path, env):
    session = onnxruntime.InferenceSession(path)

    def select_action(observation, info):
        inputs = {"states": flatten_observation(env.observation_space, observation).astype(np.float32)[None]}
        if env.unwrapped.mask_convention != "none":
            inputs["action_mask"] = env.unwrapped.get_joint_mask()[None]
        index = int(session.run(None, inputs)[0].argmax())
        return np.array(divmod(index, 2)) if env.unwrapped.mask_convention == "per-dimension" else index

    return select_action


@pytest.mark.long
@pytest.mark.usefixtures("shipped_discovery_settings")
@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.training) for seed in range(5, 15))]
)
def test_reported_score_agrees_with_both_plain_loops(seed, tmp_path, monkeypatch):
    """The 15 seeds cover every pair of a mask convention and an observation type."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    generator = np.random.default_rng(seed)
    registered_arguments = {
        "seed": seed,
        "mask": generated.MASK_CONVENTIONS[seed % 5],
        "observation": generated.OBSERVATION_TYPES[seed % 3],
        "rare_probability": float(generator.choice([0, 0.004, 0.05])),
    }
    arguments = {
        "shape": (int(generator.integers(3, 6)), int(generator.integers(2, 4))),
        "wrappers": tuple(generator.permutation(list(generated.WRAPPERS))[: generator.integers(4)].tolist()),
    }
    path = generated.write_env_file(tmp_path, registered_arguments)
    agent = qscope.train(path, LEARNERS[seed % 4], steps=6400, seed=seed, env_args=arguments)
    agent.export(onnx=tmp_path / "a.onnx")
    env = TimeLimit(generated.create_env(**registered_arguments, **arguments), generated.STEP_LIMIT)

    returns = run_plain_loop(env, lambda observation, info: agent.act(observation, get_mask(env, observation, info)))

    assert run_plain_loop(env, create_onnx_policy(tmp_path / "a.onnx", env)).tolist() == returns.tolist()
    exported = qscope.evaluate(tmp_path / "a.onnx", agent.run.world)
    for result in agent, exported:
        error = np.hypot(result.score_error or 0, returns.std(ddof=1) / np.sqrt(EPISODE_COUNT))
        assert result.score == pytest.approx(returns.mean(), abs=4 * error + 1e-9)
