"""With `seed`, episode i is that of a plain loop after `reset(seed=seed + i)`."""

import csv
from functools import partial

import gymnasium
import numpy as np
import pytest

import qscope

FIRST_SEED = 2**31 + 5


def select_action(observation, action_count):
    return int(abs(np.sum(observation, dtype=float)) * 1001) % action_count


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def run_plain_loop(env, seed):
    observation, _ = env.reset(seed=seed)
    rewards = []
    while True:
        observation, reward, terminated, truncated, _ = env.step(select_action(observation, env.action_space.n))
        rewards.append(reward)
        if terminated or truncated:
            return sum(rewards), len(rewards)


@pytest.mark.parametrize(
    ("world", "settings", "env_id"),
    [
        ("cartpole", {}, None),
        ("cliff", {"slip": 0.5, "max_steps": 30}, None),
        pytest.param("gym:CartPole-v1", {}, "CartPole-v1", marks=pytest.mark.long),
        pytest.param("gym:CartPole-v1", {}, None, marks=pytest.mark.long),
        pytest.param("gym:FrozenLake-v1", {}, "FrozenLake-v1", marks=pytest.mark.long),
        pytest.param("atari:space-invaders", {"max_steps": 200}, None, marks=pytest.mark.long),
    ],
)
def test_episodes_are_those_of_a_plain_loop(world, settings, env_id, tmp_path):
    env = gymnasium.make(env_id) if env_id else qscope.make(world, **settings)
    seeds = list(range(FIRST_SEED, FIRST_SEED + (3 if "atari" in world else 60)))
    expected = [run_plain_loop(env, seed) for seed in seeds]
    act = partial(select_action, action_count=int(env.action_space.n))
    agent = type("Agent", (), {"act": staticmethod(act)})()
    result = qscope.evaluate(agent, world, seed=FIRST_SEED, episodes=len(seeds), **settings)
    assert len(set(expected)) > 1
    assert list(zip(result.episode_returns, result.episode_lengths, strict=True)) == expected
    assert (result.episode_seeds, result.score) == (seeds, pytest.approx(np.mean(result.episode_returns)))
    qscope.evaluate(agent, world, seed=FIRST_SEED, episodes=2, trace=tmp_path / "trace.csv", **settings)
    rows = read_rows(tmp_path / "trace.csv")
    rewards = [[float(row["reward"]) for row in rows if int(row["episode_seed"]) == seed] for seed in seeds[:2]]
    assert [(sum(episode), len(episode)) for episode in rewards] == expected[:2]


def test_optimal_and_fixed_policies_keep_their_solved_criteria():
    assert qscope.evaluate(qscope.solve("cliff"), seed=0, episodes=2).solved
    result = qscope.evaluate(qscope.solve("random-walk", policy="random"), seed=0, episodes=50)
    assert result.solved and len(set(result.episode_returns)) == 2


def test_negative_seed_is_rejected():
    with pytest.raises(qscope.BadInput, match="seed cannot be -1"):
        qscope.evaluate(lambda state: [0, 1], "cartpole", seed=-1)
