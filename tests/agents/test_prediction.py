"""`td`, n-step SARSA and the planners, against arithmetic by hand and the book's exact values."""

import numpy as np
import pytest

import qscope
from qscope.game.worlds import open_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import DOWN, LEFT, RIGHT, UP, create_maze, create_run, get_q_values, take_actions


def create_td_run(world, **overrides):
    return Run.from_config(
        world, RunConfig.from_world(world, "td", overrides={"alpha": 0.5, "gamma": 0.9, "initial_q": 2, **overrides})
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, [1.4, 1.4, 6]),  # 2 + 0.5 × (−1 + 0.9 × 2 − 2), and 2 + 0.5 × (10 − 2)
        ({"n_step": 2}, [0.86, 5, 6]),  # the first target is −1 − 0.9 + 0.81 × 2, and the second −1 + 0.9 × 10
        ({"n_step": 0}, [4.1, 5, 6]),  # the first return is −1 − 0.9 + 8.1
        ({"trace": 0.5}, [1.4 - 0.6 * 0.45 + 4 * 0.45**2, 1.4 + 4 * 0.45, 6]),
    ],
)
def test_td_update_matches_the_formula(overrides, expected):
    run = take_actions(create_td_run(create_maze("S..G"), **overrides), RIGHT, RIGHT, RIGHT)
    assert run.policy.compute_state_values(run.world.states[:3]) == pytest.approx(expected)


def test_monte_carlo_bootstraps_on_truncation_and_updates_every_visit():
    run = take_actions(create_td_run(create_maze("S..G", max_steps=2), n_step=0), UP, RIGHT)
    first = 2 + 0.5 * (-1.9 + 0.81 * 2 - 2)
    assert run.policy.compute_state_values(run.world.states[:1]) == pytest.approx(first + 0.5 * (0.8 - first))


def test_policy_values_match_the_textbook():
    corners, walk = (qscope.solve(name, policy="random") for name in ("two-corners", "random-walk"))
    assert [corners.value([x, 0]) for x in (1, 2, 3)] == pytest.approx([-14, -20, -22])
    assert [corners.value([x, 1]) for x in range(4)] == pytest.approx([-14, -18, -20, -20])
    assert [walk.value([x, 0]) for x in range(1, 6)] == pytest.approx(np.arange(1, 6) / 6)
    assert (walk.actions, walk.start_value, walk.solved) == (("Left", "Right"), pytest.approx(0.5), True)


def test_error_is_the_rms_against_the_true_policy_values():
    metrics = qscope.evaluate(qscope.train("random-walk", "td", initial_q=0.5, steps=1))
    assert (metrics.error, metrics.score, metrics.solved) == (
        pytest.approx((10 / 36 / 5) ** 0.5),
        pytest.approx(0.5),
        False,
    )


def test_policy_file_is_evaluated_and_its_save_is_self_contained(tmp_path):
    path = tmp_path / "Leans Right.py"
    path.write_text("def probabilities(state):\n    return [0.25, 0.75]\n")
    agent = qscope.train("random-walk", "td", policy=path, steps=200_000, alpha=0.002, out=tmp_path / "run")
    path.unlink()
    win_probability = (1 - 3.0**-3) / (1 - 3.0**-6)  # gambler's ruin
    assert agent.value([3, 0]) == pytest.approx(win_probability, abs=0.02)
    assert qscope.evaluate(qscope.train(resume=agent.saved, steps=200_100)).value == pytest.approx(win_probability)
    with pytest.raises(qscope.BadInput, match="has not been opened"):  # a path in a save is never executed
        Run.from_config(agent.run.world, qscope.load(agent.saved).run.config)
    with pytest.raises(qscope.BadInput, match="has no Q-values"):
        agent.q_values([3, 0])


def test_optimal_and_saved_policies_are_evaluated_on_visited_states(tmp_path):
    for policy in "Optimum", qscope.solve("cliff").save(tmp_path / "best.qscope"):
        agent = qscope.train("cliff", "td", policy=policy, steps=5000)
        assert agent.solved and agent.value([0, 3]) == pytest.approx(-13)


def test_nonterminating_policy_is_rejected_at_gamma_1(tmp_path):
    (path := tmp_path / "up.py").write_text("def act(state):\n    return 0\n")
    with pytest.raises(qscope.BadInput, match="may never terminate"):
        qscope.train("cliff", "td", policy=path)


def test_stochastic_act_is_rejected_and_terminal_values_are_zero(tmp_path):
    (path := tmp_path / "stochastic.py").write_text("import random\ndef act(state):\n    return random.randrange(4)\n")
    with pytest.raises(qscope.BadInput, match="define probabilities"):
        qscope.solve("two-corners", policy=path, gamma=0.9)
    for agent in (
        qscope.solve("random-walk", policy="random"),
        qscope.train("random-walk", "td", initial_q=0.5, steps=9),
    ):
        assert agent.value([0, 0]) == agent.value([6, 0]) == 0
    assert qscope.solve("cliff", policy=qscope.solve("cliff")).start_value == pytest.approx(-13)


def test_agent_is_rejected_in_a_maze_with_another_action_order():
    agent = qscope.solve(create_maze("XSG", actions=["left", "right"]))
    with pytest.raises(qscope.BadInput, match="states or actions"):
        qscope.evaluate(agent, create_maze("XSG", actions=["right", "left"]))


def test_n_step_sarsa_by_hand():
    run = take_actions(create_run(create_maze("S...G"), "sarsa", n_step=2, initial_q=2), RIGHT, RIGHT)
    assert run.learner.get_last_update(run.policy) is None
    update = take_actions(run, RIGHT).learner.get_last_update(run.policy)
    assert (update.step_label, update.updated_states, update.rewards) == ("2 steps ago", (0,), (-1, -1))
    assert get_q_values(run)[:4, RIGHT] == pytest.approx([0.86, 2, 2, 2])
    assert get_q_values(take_actions(run, RIGHT))[:4, RIGHT] == pytest.approx([0.86, 0.86, 5, 6])


def test_dyna_q_plus_plans_untried_actions_with_their_bonus():
    """After one step, an untried action has age 1. Its model is a self-loop, so its value nears κ / (1 − γ)."""
    run = take_actions(
        create_run(create_maze("S.G"), "q-learning", planning=1000, bonus=0.1, alpha=1, gamma=0.5), RIGHT
    )
    assert get_q_values(run)[0, [UP, DOWN, LEFT, RIGHT]] == pytest.approx([0.2, 0.2, 0.2, -1])


@pytest.mark.long
def test_prioritized_sweeping_propagates_backward_from_the_td_error():
    run = create_run(create_maze("S...G", step_reward=0), "q-learning", planning=3, priority=True, alpha=1)
    assert take_actions(run, RIGHT, RIGHT, RIGHT).learner.get_last_update(run.policy) is None
    assert take_actions(run, RIGHT).learner.get_last_update(run.policy).updated_states == (3, 2, 1)
    assert get_q_values(run)[:4, RIGHT] == pytest.approx([0, 8.1, 9, 10])
    assert get_q_values(take_actions(run, UP))[0, [RIGHT, UP]] == pytest.approx([7.29, 6.561])


def test_map_change_is_consistent_across_checkpoints_and_saves(tmp_path):
    spec_fields = {"change": {"step": 2, "map": "S#G"}}
    run = take_actions(create_run(create_maze("S.G", **spec_fields), "q-learning"), RIGHT)
    before = run.create_checkpoint()
    assert take_actions(run, LEFT, RIGHT).learner.get_env_snapshot().state.tolist() == [0, 0]
    run.restore_checkpoint(before)
    assert take_actions(run, RIGHT).episodes == 1
    agent = qscope.train("shortcut", planning=50, bonus=0.001, alpha=1, epsilon=0.1, steps=9000, out=tmp_path / "run")
    assert (
        qscope.load(agent.saved).run.current_world.max_goal_distance == 10
        and open_world("shortcut").max_goal_distance == 16
    )


@pytest.mark.parametrize(
    ("world", "learner", "settings", "message"),
    [
        ("cartpole", "value-iteration", {}, "cannot be swept; use dqn"),
        ("mountain-car", "td", {}, "no true values; use linear-sarsa"),
        ("cliff", "linear-sarsa", {}, "use q-learning"),
        ("munch", "reinforce", {}, "use linear-q"),
        ("cliff", "sarsa", {"n_step": 3, "trace": 0.5}, "n_step and trace are mutually exclusive"),
        ("cliff", "q-learning", {"bonus": 0.1}, "planning is 0"),
        ("cliff", "q-learning", {"priority": True}, "set planning too"),
        ("cliff", "actor-critic", {"epsilon": 0.1}, "does not use it"),
        ("cliff", "reinforce", {"tiles": 4}, "has a table"),
        ("cliff", "td", {"policy": "greedy"}, "random, optimum, or an existing agent file"),
    ],
)
def test_unsupported_configuration_is_rejected(world, learner, settings, message):
    with pytest.raises(qscope.BadInput, match=message):
        qscope.train(world, learner, **settings)


@pytest.mark.long
@pytest.mark.parametrize("gamma", [0.95, 1])
def test_policy_values_satisfy_the_bellman_equation_on_a_large_board(gamma):
    agent = qscope.solve("fetch:7", policy="random", gamma=gamma)
    world = agent.run.world
    rng = np.random.default_rng(0)
    for state in (world.sample_start(rng) for _ in range(20)):
        steps = [world.step(state, action) for action in range(5)]
        targets = [reward + (status == 0) * gamma * agent.value(next_state) for next_state, reward, status in steps]
        assert agent.value(state) == pytest.approx(np.mean(targets), rel=1e-9)


def test_a_sampled_score_is_near_the_exact_one(monkeypatch):
    exact = qscope.solve("four-by-three", policy="random")
    monkeypatch.setattr("qscope.evaluation.fixed_policy.MAX_EXACT_OPERATIONS", 0)
    sampled = qscope.solve("four-by-three", policy="random")
    assert exact.score_error is None and sampled.score == pytest.approx(exact.score, abs=4 * sampled.score_error)
