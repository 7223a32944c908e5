"""Learners against exact solutions, Gymnasium and textbook results."""

import gymnasium
import numpy as np
import pytest

from qscope.agents.common.controls import STOP_AT_EPISODE_END
from qscope.game.worlds import open_world
from qscope.game.worlds.solver.optimal_values import get_transition_model, solve_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import create_run, get_q_values


def train_for_episodes(world, learner, episode_count, seed_count, **settings):
    for seed in range(seed_count):
        run = create_run(world, learner, seed, gamma=world.gamma, **settings)
        while run.episodes < episode_count:
            run.learner.learn(10**9, stop_condition=STOP_AT_EPISODE_END)
        yield run


def test_pure_exploration_with_alpha_1_finds_q_star():
    world = open_world("fetch:4")
    run = create_run(world, "q-learning", alpha=1, epsilon=1, gamma=0.95)
    run.advance_to(4_000_000)
    reachable = get_transition_model(world).reachable_mask
    assert reachable.sum() == 16 * 8 * 16 + 14 * 8
    assert np.abs(get_q_values(run) - solve_world(world, 0.95).q_values)[reachable].max() < 0.001


@pytest.mark.parametrize("learner", ["q-learning", "double-q"])
def test_off_policy_learners_find_q_star_in_a_slippery_world(learner):
    world = open_world("four-by-three")
    run = create_run(world, learner, epsilon=1, alpha=1, alpha_schedule="visits", alpha_power=0.7, alpha_end=0)
    run.advance_to(2_000_000)
    assert (
        np.abs(get_q_values(run) - solve_world(world, 0.9).q_values)[get_transition_model(world).reachable_mask].max()
        < 0.04
    )


@pytest.mark.long
@pytest.mark.parametrize("variant", ["sarsa", "traces", "expected-sarsa", "monte-carlo"])
def test_on_policy_learners_find_the_values_of_the_policy_that_they_follow(variant):
    world = open_world("four-by-three")
    model = get_transition_model(world)
    expected_q = np.zeros((world.n_states, 4))
    for _ in range(300):
        bootstrap = np.where(model.statuses > 0, 0, 0.9 * expected_q.mean(axis=1)[model.next_states])
        expected_q = np.add.reduceat(
            model.transition_probs * (model.rewards + bootstrap), model.row_offsets[:-1]
        ).reshape(-1, 4)
    run = create_run(world, variant, epsilon=1, alpha=1, alpha_schedule="visits", alpha_power=0.8, alpha_end=0)
    run.advance_to(2_000_000)
    assert np.abs(get_q_values(run) - expected_q)[model.reachable_mask].max() < 0.04


# The margins are four standard errors of the difference from the reference means, which are over 100 seeds.
@pytest.mark.long
@pytest.mark.parametrize(("learner", "mean", "std"), [("q-learning", -50, 7), ("sarsa", -28, 8)])
def test_cliff_returns_match_the_reference(learner, mean, std):
    runs = train_for_episodes(open_world("cliff"), learner, 500, 100, alpha=0.5, epsilon=0.1)
    returns = [run.curve["total_score"][400:500].mean() for run in runs]
    assert np.mean(returns) == pytest.approx(mean, abs=4 * std * 0.02**0.5)


@pytest.mark.long
@pytest.mark.parametrize(("planning", "earliest", "latest"), [(0, 21, 30), (5, 4, 7), (50, 2, 4)])
def test_dyna_maze_convergence_matches_the_reference(planning, earliest, latest):
    runs = train_for_episodes(open_world("dyna-maze"), "q-learning", 40, 100, alpha=0.1, epsilon=0.1, planning=planning)
    lengths = np.mean([run.curve["total_length"][:40] for run in runs], axis=0)
    assert earliest <= 1 + np.flatnonzero(lengths < 25)[0] <= latest


@pytest.mark.long
@pytest.mark.parametrize(("learner", "mean", "std"), [("q-learning", 29, 3.5), ("double-q", 2, 2.3)])
def test_maximization_bias_matches_the_reference(learner, mean, std):
    runs = train_for_episodes(open_world("noisy"), learner, 300, 100, alpha=0.1, epsilon=1)
    assert np.mean([get_q_values(run)[6].max() for run in runs]) == pytest.approx(mean, abs=4 * std * 0.02**0.5)


@pytest.mark.long
@pytest.mark.parametrize("learner", ["q-learning", "dqn"])
def test_default_settings_solve_built_in_and_gymnasium_cartpole(learner):
    world = open_world("cartpole")
    env = gymnasium.make("CartPole-v1")
    steps = 0
    run = Run.from_config(world, RunConfig.from_world(world, learner))
    run.learner.learn(run.total_steps)
    assert run.record_evaluation().metrics.solved
    q = run.policy
    for seed in range(20):
        (observation, _) = env.reset(seed=seed)
        done = False
        while not done:
            observation, _, terminated, truncated, _ = env.step(int(q(observation[None].astype(float)).argmax()))
            steps = steps + 1
            done = terminated or truncated
    assert steps / 20 >= 475


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("fetch", "q-learning"),
        ("fetch", "dqn"),
        ("gym:FrozenLake-v1", "q-learning"),
        ("gym:CliffWalking-v1", "q-learning"),
    ],
)
def test_default_settings_solve_the_world(name, learner):
    world = open_world(name)
    run = Run.from_config(world, RunConfig.from_world(world, learner))
    run.learner.learn(run.total_steps)
    assert run.record_evaluation(is_quick=False).metrics.solved
