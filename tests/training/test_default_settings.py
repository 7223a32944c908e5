"""Defaults that follow a world's traits, and the notes for worlds that an algorithm cannot solve."""

import numpy as np
import pytest

import qscope
from qscope.evaluation.world_traits import compute_random_horizon, compute_reward_rate
from qscope.game.worlds import open_world
from qscope.training.defaults import get_world_defaults
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import RIGHT, create_maze, take_actions

HELD_OUT_SEEDS = (3000, 3001)


def test_the_horizon_of_a_random_walk_is_the_product_of_its_distances_to_the_ends():
    assert compute_random_horizon(open_world("random-walk")) == pytest.approx(3 * 3, rel=1e-4)


@pytest.mark.parametrize(("name", "expected"), [("cliff", 1), ("noisy", 1), ("frozen-lake", 0.01)])
def test_reward_rate_ignores_noise_and_falls_back_on_the_discount(name, expected):
    assert compute_reward_rate(open_world(name)) == pytest.approx(expected)


def test_a_users_maze_gets_the_defaults_of_its_traits():
    # Random play needs n (n + 1) steps to cross a corridor of n cells.
    corridor = create_maze("S" + "." * 29 + "G", gamma=1.0, actions=["left", "right"])
    assert RunConfig("td").build_settings(corridor).steps == pytest.approx(20_000 * 30 * 31, rel=0.03)
    assert RunConfig("reinforce").build_settings(corridor).gamma == 0.95
    assert RunConfig("reinforce").build_settings(create_maze("S.G", gamma=1.0)).gamma == 1
    assert RunConfig("dqn").build_settings(create_maze("S.G", gamma=1.0, step_reward=0)).gamma == 0.95
    assert RunConfig("dqn").build_settings(corridor).gamma == 1


def test_the_log_barrier_moves_the_logits_toward_uniform():
    world = create_maze("S..G")
    logits = []
    for barrier in (0, 2):
        run = Run.from_config(
            world, RunConfig.from_world(world, "actor-critic", overrides={"alpha": 0.1, "barrier": barrier})
        )
        run.learner.model.logits[0] = np.log([0.7, 0.1, 0.1, 0.1])
        logits.append(take_actions(run, RIGHT).learner.model.logits[0])
    assert logits[1] - logits[0] == pytest.approx(0.1 * 2 * np.array([-0.45, 0.15, 0.15, 0.15]))


def test_sarsa_on_the_cliff_has_a_safe_path_note():
    assert "that policy scores -17, and the optimum -13" in qscope.train("cliff", "sarsa", steps=20_000).note


@pytest.mark.parametrize(
    ("world", "learner", "steps"),
    [("windy", "sarsa", 100), ("cliff", "q-learning", 100), ("mountain-car", "sarsa", 100)],
)
def test_a_run_that_is_only_too_short_has_no_note(world, learner, steps):
    agent = qscope.train(world, learner, steps=steps)
    assert (agent.solved, agent.note) == (False, None)


@pytest.mark.long
def test_network_with_no_win_in_the_default_budget_has_a_note(monkeypatch):
    monkeypatch.setitem(get_world_defaults(open_world("munch:citadel"))["net"], "steps", 128)
    assert qscope.train("munch:citadel", "dqn", steps=64).note is None
    assert "won an episode" in qscope.train("munch:citadel", "dqn").note


@pytest.mark.long
def test_reinforce_with_constant_returns_has_a_note():
    assert "all 10 were truncated" in qscope.train("mountain-car", "reinforce", steps=2000).note


@pytest.mark.long
def test_one_step_table_on_mountain_car_has_a_discretization_note():
    assert "1,024 bins" in qscope.train("mountain-car", "q-learning").note


@pytest.mark.training
@pytest.mark.parametrize(
    ("world", "learner"),
    [
        *((world, learner) for world in ("cliff", "windy") for learner in ("actor-critic", "reinforce")),
        ("frozen-lake", "actor-critic"),
        ("cliff", "td"),
        ("mountain-car", "monte-carlo"),
        ("random-walk", "dqn"),
        ("shortcut", "dqn"),
    ],
)
def test_the_defaults_solve_worlds_that_need_their_traits(world, learner):
    assert all(qscope.train(world, learner, seed=seed).solved for seed in HELD_OUT_SEEDS)
