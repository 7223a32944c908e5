"""Value iteration and policy iteration, against arithmetic by hand and the exact solver."""

from functools import cache

import numpy as np
import pytest

import qscope
from qscope.core.mdp import is_terminal
from qscope.game.viewmodels.explanation import explain_update
from qscope.game.worlds import open_world
from qscope.game.worlds.solver.optimal_values import get_transition_model, solve_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import create_maze, get_q_values, get_state_bytes

every_planner = pytest.mark.parametrize("learner", ["value-iteration", "policy-iteration"])


def create_planner_run(world, learner="value-iteration", **overrides):
    world = open_world(world) if isinstance(world, str) else world
    return Run.from_config(world, RunConfig.from_world(world, learner, overrides=overrides))


def get_state_values(run):
    return run.policy.compute_state_values(run.world.states)


def create_random_maze(seed):
    rng = np.random.default_rng(seed)
    cells = rng.choice(list("...#X"), 20)
    cells[rng.choice(20, 2, replace=False)] = "S", "G"
    rows = "/".join(map("".join, cells.reshape(4, 5)))
    return create_maze(rows, slip=rng.choice([0, 0.3]), wind=rng.integers(-1, 2, 5).tolist(), gamma=0.9)


def test_one_backup_by_hand():
    """Right reaches the goal with probability 0.8, and otherwise stays: 0.8 × 10 + 0.2 × (−1 + 0.9 × 2)."""
    run = create_planner_run(create_maze("SG", slip=0.2), gamma=0.9, initial_q=2)
    run.advance_to(1)
    assert get_state_values(run)[0] == pytest.approx(8.16)
    assert explain_update("", run.learner.get_last_update(run.policy), run.world.actions).rows == (
        ("Q", "Right = 8.160, the sum of"),
        ("", "0.8 × (10, terminal)"),
        ("", "0.2 × (−1 + 0.9 × 2.000)"),
        ("max", "1.720, 8.160, 1.720, 0.800"),
        ("V", "2.000 → 8.160"),
    )


@pytest.mark.parametrize(("in_place", "expected"), [(False, [10, -1, -1]), (True, [10, 9, 8])])
def test_only_an_in_place_sweep_reads_its_own_updates(in_place, expected):
    run = create_planner_run(create_maze("G..S"), gamma=1, in_place=in_place)
    run.advance_to(3)
    assert get_state_values(run)[1:].tolist() == expected
    assert max(run.learner.get_last_update(run.policy).terms) == expected[-1]


@pytest.mark.parametrize("seed", range(4))
def test_k_sweeps_give_k_step_v_and_k_plus_1_step_q(seed):
    world = create_random_maze(seed)

    @cache
    def compute_q(x, y, action, steps):
        transitions = [
            (world.step(np.array([x, y]), action, noise), probability) for noise, probability in world.noise_outcomes
        ]
        return sum(
            p * (reward + 0.9 * (not is_terminal(status)) * compute_v(*next_state, steps - 1))
            for (next_state, reward, status), p in transitions
        )

    def compute_v(x, y, steps):
        return max(compute_q(x, y, action, steps) for action in range(4)) if steps else 0

    run = create_planner_run(world)
    rows = world.tabular_mdp.nonterminal_states
    for k in range(1, 5):
        run.advance_to(k * len(rows))
        assert get_state_values(run)[rows] == pytest.approx([compute_v(*state, k) for state in world.states[rows]])
        assert get_q_values(run)[rows].max(axis=1) == pytest.approx(
            [compute_v(*state, k + 1) for state in world.states[rows]]
        )


@pytest.mark.long
@every_planner
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("world", [0, 1, 2, 3, "cliff", "random-walk", "fetch:2", "munch:snack", "gym:Taxi-v4"])
def test_planner_converges_to_q_star(learner, in_place, world):
    run = create_planner_run(create_random_maze(world) if isinstance(world, int) else world, learner, in_place=in_place)
    list(run.train(should_evaluate=False))
    rows = get_transition_model(run.world).reachable_mask
    exact = solve_world(run.world, run.settings.gamma).q_values
    assert run.steps < run.initial_settings.steps
    np.testing.assert_allclose(
        get_q_values(run)[rows], np.where(exact < -1e29, -np.inf, exact)[rows], rtol=1e-7, atol=1e-7
    )
    assert isinstance(world, int) or run.record_evaluation().metrics.solved


def test_policy_iteration_first_evaluates_the_random_policy():
    agent = qscope.train("two-corners", "policy-iteration", episodes=2)
    assert [agent.value([x, 0]) for x in (1, 2, 3)] == [-1.75, -2, -2]


@every_planner
def test_resuming_and_single_steps_give_identical_state(learner, tmp_path):
    overrides = {"sweeps": 2} if learner == "policy-iteration" else {}
    uninterrupted = create_planner_run("four-by-three", learner, **overrides)
    single = create_planner_run("four-by-three", learner, **overrides)
    uninterrupted.advance_to(100)
    for steps in range(1, 101):
        single.advance_to(steps)
    resumed = qscope.load(qscope.train("four-by-three", learner, steps=40, **overrides).save(tmp_path / "run")).run
    resumed.advance_to(100)
    assert get_state_bytes(uninterrupted) == get_state_bytes(single) == get_state_bytes(resumed)


@every_planner
def test_planner_solves_the_map_after_it_changes(learner):
    agent = qscope.train("shortcut", learner)
    assert agent.steps > 3000 and agent.value([3, 5]) == pytest.approx(0.95**9)
