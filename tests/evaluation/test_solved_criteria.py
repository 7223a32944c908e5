"""A policy is solved when its greedy play matches the optimal policy's."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.mazes import generate_perfect_maze
from qscope.agents.common.policy import QFunction
from qscope.agents.tabular.base import QTable
from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS
from qscope.evaluation.evaluator import compute_optimal_q, evaluate_optimum, evaluate_policy, get_solvability_warning
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.solver.optimal_values import get_transition_model
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import RIGHT, create_maze


def compute_win_statistics(world, q):
    """Return the win probability and mean winning length, by propagating the state distribution."""
    actions = q(world.states).argmax(axis=1)
    transition_matrix = np.zeros((world.n_states, world.n_states + 1))
    for row in np.flatnonzero(world.is_valid(world.states)):
        for noise, probability in world.noise_outcomes:
            next_state, _, status = world.step(world.states[row], actions[row], noise)
            if status != TERMINATED:
                transition_matrix[row, world.get_state_indices(next_state[None])[0] if status == RUNNING else -1] += (
                    probability
                )
    mass = np.bincount(*world.list_starts(), world.n_states)
    win_probs = []
    for _ in range(world.max_steps):
        *mass, win_prob = mass @ transition_matrix
        win_probs.append(win_prob)
    return sum(win_probs), sum(win_probs) and np.dot(win_probs, np.arange(1, len(win_probs) + 1)) / sum(win_probs)


@st.composite
def generate_mazes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    if draw(st.booleans()):
        letters = np.array([list(row) for row in generate_perfect_maze(draw(st.sampled_from([5, 9, 15])), rng).split()])
    else:
        letters = rng.choice(list("......##XAB"), rng.integers(2, 7, 2))
        letters.flat[rng.choice(letters.size, 2, replace=False)] = "S", "G"
    rewards = st.sampled_from([-10, -1, 0, 0.01, 1, 10, 1000])
    return create_maze(
        "/".join(map("".join, letters)),
        max_steps=draw(st.sampled_from([5, 30, 300])),
        step_reward=draw(st.sampled_from([-1, -0.04, 0, 0.01])),
        slip=draw(st.sampled_from([0, 0, 0.2, 2 / 3])),
        cells={
            "G": {"reward": draw(rewards)},
            "X": {"reward": draw(st.sampled_from([-1000, -10, 0]))},
            "A": {"reward": draw(rewards), "ends": True},
            "B": {"reward": draw(st.sampled_from([-5, 0]))},
        },
    )


GAMMAS = st.sampled_from([0, 0.1, 0.5, 0.9, 0.95, 0.999, 1])


@pytest.mark.long
@settings(max_examples=300)
@given(generate_mazes(), GAMMAS, st.sampled_from([0, 0.02, 0.2, 1]), st.integers(0, 2**32))
def test_solved_agrees_with_the_exact_win_rate_and_length(world, gamma, corruption_rate, seed):
    try:
        exact = compute_optimal_q(world, gamma)
    except BadInput:
        assume(False)
    optimal_win_rate, optimal_steps = compute_win_statistics(world, exact)
    assert evaluate_policy(world, exact, gamma).solved == (optimal_win_rate >= 1e-9)
    assert optimal_win_rate >= 0.5 or get_solvability_warning(world, gamma)

    rng = np.random.default_rng(seed)
    q = exact.parameters["q"]
    agent = QTable(world, np.where(rng.random((len(q), 1)) < corruption_rate, rng.integers(2, size=q.shape), q))
    metrics = evaluate_policy(world, agent, gamma)
    (win_rate, steps) = compute_win_statistics(world, agent)
    assert metrics.win_rate == pytest.approx(win_rate, abs=1e-9)
    if metrics.solved:
        assert win_rate >= 0.98 * optimal_win_rate - 1e-12 and win_rate > 0 and steps <= 1.05 * optimal_steps + 1e-6


@pytest.mark.long
@settings(max_examples=60)
@given(st.sampled_from([5, 21, 41]), st.integers(0, 2**32), GAMMAS, st.sampled_from([-1, 0]))
def test_exact_solution_takes_the_shortest_path_at_any_discount(side, seed, gamma, step_reward):
    world = create_maze(generate_perfect_maze(side, np.random.default_rng(seed)), step_reward=step_reward)
    metrics = evaluate_policy(world, compute_optimal_q(world, gamma), gamma)
    assert (metrics.solved, metrics.at_par) == (True, 1)
    assert not evaluate_policy(world, QFunction(lambda states: np.zeros((len(states), 4))), gamma).solved


@pytest.mark.parametrize(
    "world", [open_world("frozen-lake"), create_maze("X..S..G", step_reward=0, cells={"X": {"reward": 0}})]
)
def test_exact_solution_breaks_ties_toward_the_goal(world):
    metrics = evaluate_policy(world, compute_optimal_q(world, 1), 1)
    assert (metrics.solved, metrics.stuck) == (True, 0)
    assert metrics.win_rate == pytest.approx(14 / 17 if world.spec.slip else 1, abs=1e-6)
    assert metrics.estimate == pytest.approx(metrics.value, abs=1e-12)


def test_world_whose_optimum_never_wins_is_unsolved_with_a_warning():
    short = open_world("cliff", {"max_steps": 5})
    pit = create_maze("XS" + "." * 30 + "G")
    assert not evaluate_policy(short, compute_optimal_q(short, 1), 1).solved
    assert "a win takes 13 steps or more and the step limit is 5" in get_solvability_warning(short, 1)
    assert not evaluate_optimum(pit, 0.95).solved
    assert "never wins" in get_solvability_warning(pit, 0.95)
    assert (
        get_solvability_warning(open_world("cliff"), 0.5) is get_solvability_warning(open_world("fetch"), 0.95) is None
    )


def test_smaller_terminal_reward_at_equal_distance_is_not_solved():
    world = create_maze("A" + "." * 20 + "S" + "." * 20 + "G", step_reward=0, cells={"A": {"reward": 1, "ends": True}})
    solved_flags = [
        evaluate_policy(world, QFunction(lambda states, action=action: np.eye(4)[[action] * len(states)]), 0.5).solved
        for action in (RIGHT, 3)
    ]
    assert solved_flags == [True, False]


@pytest.mark.long
def test_reward_threshold_applies_only_if_the_optimum_reaches_it():
    lake = open_world("gym:FrozenLake8x8-v1")
    run = Run.from_config(lake, RunConfig.from_world(lake))
    list(run.train())
    scores = [evaluation.metrics.score for evaluation in run.get_past_evaluations() if evaluation.metrics.solved]
    assert min(scores) >= 0.85
    taxi = open_world("gym:Taxi-v4")
    assert evaluate_optimum(taxi, 0.99).solved
    assert "scores 7.93, under the world's reward threshold of 8" in get_solvability_warning(taxi, 0.99)


@pytest.mark.long
@pytest.mark.parametrize("step_reward", [-1, 0])
@pytest.mark.parametrize("side", [11, 21, 41])
def test_default_q_learning_finds_the_shortest_path_in_a_perfect_maze(side, step_reward):
    world = create_maze(generate_perfect_maze(side, np.random.default_rng(side)), step_reward=step_reward)
    run = Run.from_config(world, RunConfig.from_world(world))
    list(run.train(until_solved=True))
    model = get_transition_model(world)
    state = world.sample_start(np.random.default_rng(0))
    steps = 0
    status = RUNNING
    while status == RUNNING and steps < world.n_states:
        state, _, status = world.step(state, int(run.policy(state[None]).argmax()))
        steps += 1
    assert (status, steps, run.record_evaluation().metrics.solved) == (
        TERMINATED_SUCCESS,
        model.min_steps_to_goal[model.start_indices[0]],
        True,
    )


def test_default_discount_grows_with_the_goal_distance():
    assert [create_maze("S" + "." * floor + "G").gamma for floor in (43, 44)] == [0.95, 0.99]
    assert create_maze("S" + "." * 90 + "G", gamma=0.95).gamma == 0.95
