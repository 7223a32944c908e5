from collections import Counter

import gymnasium
import numpy as np
import pytest

from qscope.core.errors import UnboundedValueError
from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.maze.spec import parse_maze_spec
from qscope.game.worlds.maze.world import Maze
from qscope.game.worlds.solver.optimal_values import get_transition_model, get_unreachable_goal_reason, solve_world

UP, RIGHT, DOWN, LEFT = range(4)


def create_maze(rows, **fields):
    return Maze(parse_maze_spec({"map": rows.replace("/", "\n"), **fields}))


def get_outcome_probabilities(world, state, action, sample_count=1200):
    """Return the probability of each (x, y, reward, status), over evenly spaced noise values."""
    steps = [world.step(np.array(state, float), action, (n + 0.5) / sample_count) for n in range(sample_count)]
    counts = Counter((*step.state, step.reward, step.status) for step in steps)
    return {outcome: count / sample_count for outcome, count in counts.items()}


def run_value_iteration(world, gamma):
    """Return the state values from a reference value iteration over `world.step`."""
    valid_states = [tuple(state) for state in world.states[world.is_valid(world.states)]]
    model = {
        state: [get_outcome_probabilities(world, state, action, 80) for action in range(4)] for state in valid_states
    }
    values = dict.fromkeys(valid_states, 0.0)
    for _ in range(700):
        values = {
            state: max(
                sum(p * (r + (0 if status else gamma * values[x, y])) for (x, y, r, status), p in outcomes.items())
                for outcomes in model[state]
            )
            for state in valid_states
        }
    return values


@pytest.mark.parametrize(
    ("name", "value"),
    [("cliff", -13), ("windy", -15), ("dyna-maze", 0.513342), ("frozen-lake", 0.542026), ("noisy", 1.434375)],
)
def test_start_value_matches_the_reference(name, value):
    world = open_world(name)
    assert solve_world(world, world.gamma).start_value == pytest.approx(value, abs=1e-6)


def test_four_by_three_has_the_textbooks_values():
    values = solve_world(open_world("four-by-three"), 1).q_values.max(axis=1)[[0, 1, 2, 4, 6, 8, 9, 10, 11]]
    assert values == pytest.approx([0.8516, 0.9078, 0.9578, 0.8016, 0.7003, 0.7453, 0.6953, 0.6514, 0.4279], abs=1e-4)


def test_dyna_maze_takes_14_steps():
    model = get_transition_model(open_world("dyna-maze"))
    assert model.min_steps_to_goal[model.start_indices].tolist() == [14]


def test_frozen_lake_has_gymnasiums_transition_probabilities():
    world = open_world("frozen-lake")
    model = gymnasium.make("FrozenLake-v1").unwrapped.P
    for cell in np.flatnonzero(world.cell_types.ravel() == RUNNING):
        for action in range(4):
            expected = Counter()
            for probability, next_state, reward, terminated in model[cell][3 - action]:
                expected[
                    next_state % 4,
                    next_state // 4,
                    reward,
                    terminated and (TERMINATED_SUCCESS if reward else TERMINATED),
                ] += probability
            assert get_outcome_probabilities(world, world.states[cell], action, 12) == pytest.approx(dict(expected))


def test_solver_matches_reference_value_iteration_with_all_features():
    cells = {"C": {"reward": -5, "restarts": True}, "B": {"reward": -0.2}}
    world = create_maze("S.B.G/.#C../S..X.", slip=0.2, reward_noise=2, wind=[0, 0, 1, -1, 0], cells=cells)
    exact = solve_world(world, 0.97).q_values.max(axis=1).reshape(3, 5)
    for (x, y), value in run_value_iteration(world, 0.97).items():
        assert exact[int(y), int(x)] == pytest.approx(value, abs=1e-6)


def test_slip_noise_and_restarts_are_independent():
    world = create_maze("S.S/.../CCC", slip=0.2, reward_noise=3, cells={"C": {"reward": -100, "restarts": True}})
    restarts = {(x, 0, -100 + noise, RUNNING): 0.2 for x in (0, 2) for noise in (-3, 3)}
    slips = {(x, 1, -1 + noise, RUNNING): 0.05 for x in (0, 2) for noise in (-3, 3)}
    assert get_outcome_probabilities(world, (1, 1), DOWN) == pytest.approx(restarts | slips)


def test_terminal_reward_has_no_noise():
    assert get_outcome_probabilities(create_maze("SG", reward_noise=3), (0, 0), RIGHT) == {
        (1, 0, 10, TERMINATED_SUCCESS): 1
    }


def test_wind_uses_the_source_column_and_only_the_final_cell_counts():
    world = create_maze("../.X/S.", wind=[2, 0])
    assert get_outcome_probabilities(world, (0, 2), RIGHT) == {(1, 0, -1, RUNNING): 1}
    assert get_outcome_probabilities(world, (1, 2), LEFT) == {(0, 2, -1, RUNNING): 1}


def test_walls_and_edges_block():
    world = create_maze("S#G")
    assert all(get_outcome_probabilities(world, (0, 0), action, 4) == {(0, 0, -1, RUNNING): 1} for action in range(4))


@pytest.mark.parametrize("slip", [0, 0.2])
def test_unreachable_goal_reports_the_cause(slip):
    world = create_maze("S.#G", slip=slip)
    assert get_unreachable_goal_reason(world) == "no goal of Maze can be reached from the start [0, 0]"
    assert solve_world(world, 0.95).start_value == pytest.approx(-20)
    with pytest.raises(BadInput, match="no goal of Maze can be reached.*lower γ"):
        solve_world(world, 1)


@pytest.mark.parametrize("slip", [0, 0.2])
def test_unbounded_values_report_the_cause(slip):
    with pytest.raises(UnboundedValueError, match="are unbounded: a cycle has positive reward"):
        solve_world(create_maze("BS..G", slip=slip, cells={"B": {"reward": 3}}), 1)


def test_unreachable_region_does_not_affect_values_at_gamma_1():
    assert solve_world(create_maze("S.G#..#B", cells={"B": {"reward": 3}}), 1).start_value == pytest.approx(9)


def test_zero_step_reward_at_gamma_1_gives_the_goal_reward():
    assert solve_world(create_maze("S.../.X../...G", step_reward=0, slip=0.2), 1).start_value == pytest.approx(10)


@pytest.mark.parametrize("gamma", [0.999, 1])
def test_longest_corridor_in_the_largest_maze(gamma):
    rows = ["." * 100 if y % 2 == 0 else "#" * 99 + "." if y % 4 == 1 else "." + "#" * 99 for y in range(100)]
    rows[0] = "S" + rows[0][1:]
    rows[-1] = rows[-1].replace(".", "G")
    steps = 50 * 100 + 50 - 1
    value = -sum(gamma**n for n in range(steps - 1)) + 10 * gamma ** (steps - 1)
    assert solve_world(create_maze("/".join(rows)), gamma).start_value == pytest.approx(value)
