"""Optimal step counts against hand-computed returns and an exhaustive search."""

from itertools import product

import numpy as np
import pytest

from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS
from qscope.evaluation.optimal_play import compute_optimal_play_table
from qscope.evaluation.reference_solution import compute_reference_solution
from qscope.game.worlds import open_world
from qscope.game.worlds.maze.spec import parse_maze_spec
from qscope.game.worlds.maze.world import Maze

ACTIONS = {"U": 0, "R": 1, "D": 2, "L": 3}
NEAR_GOAL_CELLS = {"P": {"reward": 1, "ends": True}}


def create_maze(layout, **spec_fields):
    return Maze(parse_maze_spec({"map": layout, **spec_fields}))


def play_actions(world, actions, noise=0.99):
    states = [world.sample_start(np.random.default_rng(0))]
    episode_return = 0.0
    status = RUNNING
    for action in actions:
        state, reward, status = world.step(states[-1], action, noise)
        states.append(state)
        episode_return += reward
        if status != RUNNING:
            break
    return np.array(states), episode_return, status


def grade_route(world, route):
    actions = [ACTIONS[letter] for letter in route]
    states, episode_return, status = play_actions(world, actions)
    assert status == TERMINATED_SUCCESS and len(states) == len(actions) + 1
    return compute_optimal_play_table(world).grade_win(world.get_state_indices(states), actions, episode_return)


@pytest.mark.parametrize("gamma", [0, 0.5, 0.95, 1])
def test_optimal_route_has_the_highest_return_at_any_discount(gamma):
    world = create_maze("PS...G", step_reward=0, cells=NEAR_GOAL_CELLS)
    assert compute_reference_solution(world, gamma).get_optimal_steps(np.array([1.0, 0])) == 4
    assert grade_route(world, "RRRR").is_within_extra_moves(0)
    assert grade_route(world, "L").return_deficit == 9 and not grade_route(world, "L").is_within_extra_moves(100)
    assert not grade_route(world, "URRRR").is_within_extra_moves(0) and grade_route(
        world, "URRRR"
    ).is_within_extra_moves(1)


def test_cliff_fall_costs_more_than_one_excess_move():
    world = open_world("cliff")
    edge_route = "U" + "R" * 11 + "D"
    assert grade_route(world, "L" + edge_route).is_within_extra_moves(1)
    assert grade_route(world, "R" + edge_route) == (1, 100, 1)
    assert not grade_route(world, "R" + edge_route).is_within_extra_moves(1)


def test_reward_noise_does_not_change_the_grade():
    assert grade_route(open_world("noisy"), "UURR").is_within_extra_moves(0)
    assert grade_route(open_world("noisy"), "LUURR") == (1, pytest.approx(1), pytest.approx(1))


def test_stochastic_transitions_are_graded_by_actions():
    world = open_world("four-by-three")
    assert compute_reference_solution(world, 1).get_optimal_steps(np.array([0.0, 2])) is None
    assert grade_route(world, "UURRR").excess_moves == 0
    assert grade_route(world, "RRUUR").excess_moves == 3  # the optimal policy goes up, left and left on that row


def test_positive_cycle_has_no_optimal_step_count():
    assert compute_optimal_play_table(create_maze("SA.G", cells={"A": {"reward": 5}})).steps is None


@pytest.mark.parametrize("seed", range(6))
def test_optimal_play_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    letters = rng.permutation(list("SGPMM."))
    cells = {"P": {"reward": int(rng.integers(1, 12)), "ends": True}, "M": {"reward": -int(rng.integers(1, 9))}}
    world = create_maze("".join(letters[:3]) + "\n" + "".join(letters[3:]), step_reward=-(seed % 2), cells=cells)
    episodes = [play_actions(world, actions) for actions in product(range(4), repeat=5)]
    expected_return, negative_steps = max(
        (episode_return, 1 - len(states)) for states, episode_return, status in episodes if status == TERMINATED_SUCCESS
    )
    table = compute_optimal_play_table(world)
    start_index = world.list_starts()[0][0]
    assert (table.max_returns[start_index], table.get_steps(start_index)) == (expected_return, -negative_steps)


def test_uniform_rewards_give_the_return_of_the_shortest_route():
    world = create_maze("S#G\n...")
    table = compute_optimal_play_table(world)
    assert (table.max_returns[0], table.get_steps(0)) == (7, 4)
