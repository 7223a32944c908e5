"""Tiles and policy gradients, against arithmetic by hand and the exact gradient."""

import math

import numpy as np
import pytest

from qscope.agents.linear.tile_coding import TileCoder
from qscope.evaluation.rollouts import run_rollouts
from qscope.game.worlds import open_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import RIGHT, UP, create_maze, take_actions


def create_configured_run(world, learner, **overrides):
    world = open_world(world) if isinstance(world, str) else world
    return Run.from_config(world, RunConfig.from_world(world, learner, overrides=overrides))


def test_shared_tile_count_decreases_with_distance():
    tiles = TileCoder(
        np.zeros(1), np.ones(1), tiling_count=4, tiles_per_dimension=2
    )  # half wide, and shifted by eighths
    active_tiles = tiles.get_active_tiles(np.array([[0.01], [0.14], [0.26], [0.39], [0.51]]))
    assert (active_tiles == active_tiles[0]).sum(axis=1).tolist() == [4, 3, 2, 1, 0]


def test_state_shares_a_tile_exactly_within_its_bounds():
    tiles = TileCoder(np.array([-1, 0]), np.array([1, 5]), 8, 4)
    states = np.random.default_rng(0).random((300, 2)) * (2, 5) - (1, 0)
    active_tiles = tiles.get_active_tiles(states)
    (lows, highs) = tiles.get_tile_bounds(states[0])
    assert np.array_equal(
        active_tiles == active_tiles[0], ((states[:, None] >= lows) & (states[:, None] < highs)).all(axis=2)
    )


@pytest.mark.parametrize(("learner", "steps"), [("linear-q", 1), ("linear-sarsa", 2)])
@pytest.mark.long
def test_each_active_weight_changes_by_alpha_times_the_error(learner, steps):
    run = create_configured_run("mountain-car", learner, alpha="0.5/8")
    start = run.learner.get_env_snapshot().state
    take_actions(run, *[2] * steps)
    weights = run.learner.get_parameters()["weights"]
    assert weights[weights != 0].tolist() == [-0.0625] * 8 and run.policy(start[None]).tolist() == [[0, 0, -0.5]]


def test_linear_sarsa_bootstraps_from_the_next_action_and_linear_q_from_the_maximum():
    targets = []
    for learner in "linear-sarsa", "linear-q":
        run = take_actions(create_configured_run("mountain-car", learner, alpha=0.5, tilings=1, tiles=1), 2, 2, 2)
        targets.append(run.learner.get_last_update(run.policy).target)
    assert targets == [-1 - 0.5, -1]


def test_default_step_size_decreases_with_the_tiling_count():
    assert create_configured_run("mountain-car", "linear-sarsa", tilings=32).settings.alpha == 0.5 / 32


@pytest.mark.parametrize("learner", ["linear-q", "actor-critic"])
@pytest.mark.long
def test_compiled_greedy_rollouts_match_the_policy(learner, monkeypatch):
    run = create_configured_run("cartpole", learner)
    run.learner.learn(20_000)
    compiled_result = run_rollouts(run.world, run.policy, 10)[1]
    monkeypatch.setattr(type(run.policy), "compile_greedy_selector", lambda policy: None)
    assert np.array_equal(run_rollouts(run.world, run.policy, 10)[1], compiled_result)


def test_actor_critic_by_hand():
    run = create_configured_run(
        create_maze("S.G"), "actor-critic", alpha=0.2, value_alpha=0.5, gamma=0.9, weighted=True
    )
    update = take_actions(run, RIGHT, RIGHT).learner.get_last_update(run.policy)
    learned = run.learner.get_parameters()
    assert learned["v"][:2].tolist() == [-0.5, 5]
    assert learned["preferences"][0] == pytest.approx([0.05, -0.15, 0.05, 0.05])
    assert learned["preferences"][1] == pytest.approx([-0.45, 1.35, -0.45, -0.45])  # 0.2 × 0.9 × 10 × (1 − ¼)
    assert (update.action_prob, update.size, update.new) == (0.25, pytest.approx(1.8), 5)
    assert update.new_action_prob == pytest.approx(1 / (1 + 3 * math.exp(-1.8)))


@pytest.mark.parametrize("baseline", [False, True])
def test_reinforce_update_matches_the_formula(baseline):
    run = create_configured_run(create_maze("S.G"), "reinforce", alpha=0.2, gamma=0.9, weighted=True, baseline=baseline)
    learned = run.learner.get_parameters()
    run.learner.model.value_weights[:] = 2 * baseline
    assert take_actions(run, RIGHT).learner.get_last_update(run.policy) is None
    take_actions(run, RIGHT)
    step_sizes = 0.2 * (8 - 2 * baseline), 0.2 * 0.9 * (10 - 2 * baseline)
    assert learned["preferences"][:2, RIGHT] == pytest.approx(np.multiply(step_sizes, 0.75))
    assert learned["preferences"][:2, UP] == pytest.approx(np.multiply(step_sizes, -0.25))
    assert not baseline or learned["v"][:2] == pytest.approx([2 + 0.05 * 6, 2 + 0.05 * 8])


@pytest.mark.long
@pytest.mark.parametrize("baseline", [False, True])
def test_the_mean_update_of_reinforce_is_the_exact_gradient(baseline):
    world = create_maze("S./XG", slip=0.2)
    alpha = 1e-9
    initial_logits = np.random.default_rng(0).normal(0, 0.5, (4, 4))

    def compute_start_value(logits):
        action_probs = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        transition_matrix = np.zeros((2, 2))
        rewards = np.zeros(2)
        for x, action in np.ndindex(2, 4):
            for noise, probability in world.noise_outcomes:
                next_state, reward, status = world.step(np.array([x, 0]), action, noise)
                rewards[x] += action_probs[x, action] * probability * reward
                transition_matrix[x, int(next_state[0])] += action_probs[x, action] * probability * (status == 0)
        return np.linalg.solve(np.eye(2) - 0.9 * transition_matrix, rewards)[0]

    perturbations = np.eye(16).reshape(16, 4, 4) * 1e-6
    exact = (
        np.array(
            [
                compute_start_value(initial_logits + delta) - compute_start_value(initial_logits - delta)
                for delta in perturbations
            ]
        )
        / 2e-6
    )
    run = create_configured_run(world, "reinforce", alpha=alpha, gamma=0.9, weighted=True, baseline=baseline, barrier=0)
    run.learner.model.logits[:] = initial_logits
    run.learner.learn(3_000_000)
    mean = (run.learner.model.logits - initial_logits).ravel() / alpha / run.episodes
    assert np.abs(exact).max() > 1 and mean == pytest.approx(exact, abs=0.02)
