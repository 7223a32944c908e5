"""Greedy evaluation metrics against brute-force computation."""

import numpy as np
import pytest

from qscope.agents.common.policy import QFunction
from qscope.agents.tabular.base import QTable
from qscope.core.cancellation import CancelToken
from qscope.core.mdp import TERMINATED_SUCCESS
from qscope.evaluation.evaluator import compute_optimal_q, evaluate_policy
from qscope.evaluation.reference_solution import compute_reference_solution
from qscope.game.worlds import open_world
from qscope.game.worlds.solver.optimal_values import get_transition_model
from tests.agents.helpers import LEFT, RIGHT, UP, create_maze, create_run
from tests.isolation.user_code import read_pids, write_environment


def run_greedy_episode(world, q, state):
    """Return (return, steps, is_success) of a greedy episode in a deterministic world, or None if it cycles."""
    visited = set()
    score = 0
    while tuple(state) not in visited:
        visited.add(tuple(state))
        state, reward, status = world.step(state, int(q(state[None]).argmax()))
        score += reward
        if status:
            return score, len(visited), status == TERMINATED_SUCCESS
    return None


def create_q_table(world, actions):
    return QTable(world, np.eye(world.n_actions)[actions])


@pytest.mark.parametrize(("name", "steps"), [("fetch:3", 3000), ("fetch:3", 12_000), ("fetch-compass:4", 3000)])
def test_nontermination_rate_and_win_rate_match_brute_force(name, steps):
    run = create_run(name, "q-learning", epsilon=0.5)
    run.advance_to(steps)
    world = run.world
    q = run.policy
    model = get_transition_model(run.world)
    episodes = [run_greedy_episode(world, q, start) for start in world.states[model.start_indices]]
    win_lengths = [episode[1] for episode in episodes if episode]
    metrics = evaluate_policy(world, q, 0.9)
    assert 0 < len(win_lengths) < len(episodes)
    assert metrics.stuck == episodes.count(None) / len(episodes)
    assert (metrics.win_rate, metrics.mean_steps) == pytest.approx(
        (len(win_lengths) / len(episodes), np.mean(win_lengths))
    )
    is_optimal = [
        bool(episode) and episode[1] == min_steps
        for episode, min_steps in zip(episodes, model.min_steps_to_goal[model.start_indices], strict=True)
    ]
    assert metrics.at_par == pytest.approx(np.mean(is_optimal))
    assert run_greedy_episode(world, q, np.array(metrics.worst)) is None
    assert not metrics.solved


@pytest.mark.parametrize("limit", [1, 2, 3, 7, 8, 100])
def test_return_is_truncated_at_the_step_limit(limit):
    world = create_maze("S......G", max_steps=limit)
    winning, looping = (evaluate_policy(world, create_q_table(world, [action] * 8), 0.9) for action in (RIGHT, LEFT))
    assert (winning.score, winning.win_rate, winning.stuck) == ((4, 1, 0) if limit >= 7 else (-limit, 0, 0))
    assert (looping.score, looping.stuck) == (-limit, 1)


def test_stochastic_world_metrics_match_hand_computation():
    # Moving right succeeds with probability 0.8, and otherwise hits the edge.
    world = create_maze("SG", slip=0.2)
    metrics = evaluate_policy(world, create_q_table(world, [RIGHT] * 2), 0.9)
    assert (metrics.score, metrics.win_rate, metrics.mean_steps, metrics.stuck) == pytest.approx((9.75, 1, 1.25, 0))
    assert (metrics.value, metrics.solved) == (pytest.approx(7.8 / 0.82), True)
    metrics = evaluate_policy(world, create_q_table(world, [LEFT] * 2), 0.9)
    assert (metrics.score, metrics.win_rate, metrics.stuck, metrics.solved) == (pytest.approx(-1000), 0, 1, False)


def test_detour_is_not_solved_at_any_discount():
    world = create_maze("../SG", step_reward=0)
    detour = create_q_table(world, [RIGHT, 2, UP, UP])
    assert [evaluate_policy(world, detour, gamma).solved for gamma in (0.999, 0.9)] == [False, False]


def test_fetch_is_solved_at_a_win_rate_of_0_995():
    world = open_world("fetch")
    model = get_transition_model(world)
    q = compute_optimal_q(world, 0.95).parameters["q"]
    successors = model.next_states[model.row_offsets[:-1].reshape(q.shape)[np.arange(len(q)), q.argmax(axis=1)]]
    corruptible = np.setdiff1d(model.start_indices, successors)
    corruptible = corruptible[(world.states[corruptible, :2] != world.states[corruptible, 3:5]).any(axis=1)]
    for count, solved in (25, True), (26, False):
        corrupted_q = q.copy()
        corrupted_q[corruptible[:count], 4] = 99  # repeats the pick-up action in a cell with no ball
        metrics = evaluate_policy(world, QTable(world, corrupted_q), 0.95)
        assert (metrics.solved, metrics.stuck) == (solved, count / 5000)


def test_quick_evaluation_reports_solved_only_after_every_start():
    world = open_world("fetch:6")
    exact = compute_optimal_q(world, 0.95)
    queried_indices = set()

    def compute_q_values(states):
        queried_indices.update(world.get_state_indices(states))
        return exact(states)

    metrics = evaluate_policy(world, QFunction(compute_q_values), 0.95, is_quick=True)
    assert (metrics.solved, metrics.error, metrics.at_par) == (True, 0, 1)
    assert metrics == evaluate_policy(world, exact, 0.95)
    assert queried_indices >= set(get_transition_model(world).start_indices)


def test_error_is_the_mean_distance_from_q_star_over_reachable_states():
    world = create_maze("SG#.")
    assert evaluate_policy(world, QFunction(lambda states: np.zeros((len(states), 4))), 0.9).error == pytest.approx(
        (10 + 3 * 8) / 4
    )


def test_cartpole_is_evaluated_by_rollouts():
    world = open_world("cartpole")
    balancing = evaluate_policy(world, QFunction(lambda states: np.outer(states @ [0.1, 0.3, 3, 1], [-1, 1])), 0.99)
    constant = evaluate_policy(world, QFunction(lambda states: np.zeros((len(states), 2))), 0.99)
    assert (balancing.score, balancing.win_rate, balancing.solved) == (500, 1, True)
    assert (constant.win_rate, constant.solved) == (0, False)
    assert 8 <= constant.score <= 11  # the episode length under a constant action


def test_compiled_q_table_rollouts_match_q_function_rollouts():
    run = create_run("cartpole", "q-learning")
    run.advance_to(20_000)
    assert evaluate_policy(run.world, run.policy, 0.9) == evaluate_policy(run.world, QFunction(run.policy), 0.9)


def test_reference_solution_has_random_and_optimal_baselines():
    fetch = compute_reference_solution(open_world("fetch"), 0.95)
    pole = compute_reference_solution(open_world("cartpole"), 0.99)
    assert (fetch.random_steps, fetch.optimal_metrics.mean_steps) == pytest.approx((318.503, 7.3656), abs=1e-3)
    assert fetch.get_optimal_steps(np.array([1.0, 4, 0, 1, 4, 0])) == 1
    assert (pole.random_return, pole.optimal_q) == (pytest.approx(22, abs=1.2), None)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_unwinnable_world_has_a_warning_and_can_be_evaluated(gamma):
    world = create_maze("S#G")
    reference = compute_reference_solution(world, gamma)
    assert "no goal" in reference.warning
    assert reference.get_optimal_steps(np.zeros(2)) is None
    assert evaluate_policy(world, create_q_table(world, [UP] * 3), gamma).stuck == 1


def test_cancelled_evaluations_leak_no_environments(tmp_path):
    world = open_world(write_environment(tmp_path))
    cancel_token = CancelToken(error_type=InterruptedError)
    cancel_token.cancel()
    for _ in range(5):
        with pytest.raises(InterruptedError):
            evaluate_policy(
                world,
                QFunction(lambda states: np.zeros((len(states), 2))),
                0.9,
                is_quick=True,
                cancel_token=cancel_token,
            )
    assert len(read_pids(tmp_path, "construct")) <= 1 + 4  # the first environment, and one batch
