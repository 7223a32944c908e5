"""Each lesson's claims, with the world and the settings read from its file."""

import numpy as np
import pytest

from qscope.agents.common.controls import STOP_AT_EPISODE_END, STOP_AT_SUCCESS
from qscope.agents.deep.analysis.inspection import compute_saliency
from qscope.game.course.lessons import read_lesson
from qscope.game.viewmodels.explanation import explain_last_update
from qscope.game.worlds.solver.optimal_values import get_transition_model, solve_world
from qscope.policies.pretrained import read_pretrained_policies
from qscope.training.interactive.controller import UNTIL_SOLVED, TrainingController
from qscope.training.interactive.snapshot import create_snapshot
from tests.agents.helpers import LEFT, RIGHT, get_q_values
from tests.training.helpers import get_final_metrics, open_lesson_controllers, run_lesson_comparison, run_until_stopped

pytestmark = pytest.mark.long


def compares_preceding_configs(lesson):
    """Return whether the last page of `lesson` compares exactly the configs of the preceding pages."""
    *preceding_pages, comparison_page = lesson.pages
    return [page.config for page in preceding_pages] == [variant.config for variant in comparison_page.variants]


def test_q_learning_propagates_the_reward_one_state_per_episode():
    lesson = read_lesson("one-update")
    assert len({repr(page.config) for page in lesson.pages}) == 1
    for controller in open_lesson_controllers(lesson, 0, 5):
        for expected in [0, 0, 0, 5], [0, 0, 2.25, 7.5]:
            for _ in range(4):
                controller.step_forward(RIGHT)
            assert get_q_values(controller.run)[:4, RIGHT].tolist() == expected
            assert get_q_values(controller.run).sum() == sum(expected)
        run = run_until_stopped(controller)
        assert get_q_values(run)[:4, RIGHT] == pytest.approx([7.29, 8.1, 9, 10], abs=0.005)
        assert run.record_evaluation().metrics.error < 0.01


def test_exploration_finds_the_reward_that_greedy_selection_misses():
    lesson = read_lesson("explore")
    assert compares_preceding_configs(lesson)
    greedy_result, *exploring_results = run_lesson_comparison(lesson, 3)
    assert get_final_metrics(greedy_result, "score")[0] == 1
    assert np.mean(get_final_metrics(greedy_result, "score") == 1) >= 0.85
    assert all((get_final_metrics(result, "score") == 10).all() for result in exploring_results)


def test_discount_factor_selects_the_near_or_the_far_reward():
    lesson = read_lesson("discount")
    assert lesson.pages[0].config == lesson.pages[1].config
    for controller in open_lesson_controllers(lesson, 0, 5):
        assert get_q_values(run_until_stopped(controller))[2, [LEFT, RIGHT]] == pytest.approx([1, 0.31], abs=0.005)
        controller.update_settings({"gamma": 0.9})
        assert get_q_values(run_until_stopped(controller))[2, [LEFT, RIGHT]] == pytest.approx([4.78, 5.9], abs=0.005)
        assert get_q_values(controller.run)[1].argmax() == RIGHT
        assert controller.run.record_evaluation().metrics.score == 10
    results = run_lesson_comparison(lesson, 2)
    assert [set(get_final_metrics(result, "score")) for result in results] == [{2}, {2}, {10}, {10}]
    assert all(get_final_metrics(result, "solved").all() for result in results)


def test_undertrained_greedy_policy_cycles_from_some_starts():
    lesson = read_lesson("loop")
    for controller in open_lesson_controllers(lesson, 0, 5):
        run = run_until_stopped(controller)
        metrics = run.record_evaluation().metrics
        lengths = run.curve["total_length"] / run.curve["count"]
        assert lengths[-50:].mean() < lengths[:50].mean() / 3
        assert metrics.stuck > 0.05
        state = np.array(metrics.worst)
        for _ in range(200):
            state, _, status = run.world.step(state, int(run.policy(state[None]).argmax()))
            assert not status
    for controller in open_lesson_controllers(lesson, 2, 5):
        metrics = run_until_stopped(controller, UNTIL_SOLVED).record_evaluation().metrics
        assert metrics.solved
        assert metrics.stuck < 0.01


def test_sarsa_has_higher_training_return_than_q_learning_on_the_cliff():
    lesson = read_lesson("cliff")
    assert compares_preceding_configs(lesson)
    q_learning, sarsa = run_lesson_comparison(lesson, 2)
    assert set(get_final_metrics(q_learning, "score")) == {-13}
    assert set(get_final_metrics(sarsa, "score")) <= {-15, -17}
    for result, score in (q_learning, -50), (sarsa, -20):
        rows = np.concatenate([trial.curve[-300:] for trial in result.trials])
        assert rows["total_score"].sum() / rows["count"].sum() == pytest.approx(score, abs=4)


def test_planning_updates_reduce_the_episodes_to_converge():
    lesson = read_lesson("planning")
    for controller in open_lesson_controllers(lesson, 0, 10):
        assert np.count_nonzero(get_q_values(run_until_stopped(controller, STOP_AT_SUCCESS))) == 1
        assert np.count_nonzero(get_q_values(run_until_stopped(controller, STOP_AT_SUCCESS))) <= 5
    for controller in open_lesson_controllers(lesson, 1, 10):
        run_until_stopped(controller, STOP_AT_SUCCESS)
        assert (
            get_q_values(run_until_stopped(controller, STOP_AT_SUCCESS)).any(axis=1).sum()
            > get_transition_model(lesson.world).reachable_mask.sum() / 2
        )
    results = run_lesson_comparison(lesson, 2)
    for result, expected_episode in zip(results, (25, 6, 3), strict=True):
        lengths = np.mean([trial.curve["total_length"][:40] for trial in result.trials], axis=0)
        assert 1 + np.flatnonzero(lengths < 25)[0] == pytest.approx(expected_episode, rel=0.2, abs=1)
    assert get_final_metrics(results[2], "solved").sum() < get_final_metrics(results[1], "solved").sum()
    assert all(
        (get_final_metrics(result, "solved") == (get_final_metrics(result, "mean_steps") == 14)).all()
        for result in results
    )


def compute_min_steps(world, start, allowed_mask):
    """Return the minimum steps from `start` to termination, using only `allowed_mask` [state, action]."""
    reached = {tuple(start)}
    for steps in range(1, world.n_states):
        transitions = [
            world.step(state, int(action))
            for state in map(np.array, reached)
            for action in np.flatnonzero(allowed_mask[world.get_state_indices(state[None])[0]])
        ]
        if any(status for _, _, status in transitions):
            return steps
        reached = {tuple(state) for state, _, _ in transitions}
    return None


def test_planning_converges_to_shortest_path_among_tried_actions():
    lesson = read_lesson("planning")
    assert lesson.pages[1].config == lesson.pages[2].variants[2].config
    unsolved_runs = [
        run
        for run in map(run_until_stopped, open_lesson_controllers(lesson, 1, 30))
        if not run.record_evaluation().metrics.solved
    ]
    assert unsolved_runs
    for run in unsolved_runs:
        metrics = run.record_evaluation().metrics
        assert (
            metrics.mean_steps
            == compute_min_steps(lesson.world, metrics.worst, run.learner.table.update_counts > 0)
            > 14
        )


def test_double_q_learning_reduces_maximization_bias():
    lesson = read_lesson("noise")
    assert compares_preceding_configs(lesson)
    assert solve_world(
        lesson.world, lesson.pages[0].config.build_settings(lesson.world).gamma
    ).start_value == pytest.approx(1.43, abs=0.005)
    results = run_lesson_comparison(lesson, 2)
    cycling_fractions = [
        np.mean((get_final_metrics(result, "stuck") == 1) & (get_final_metrics(result, "win_rate") == 0))
        for result in results
    ]
    assert cycling_fractions[0] >= 0.9
    assert cycling_fractions[1] == pytest.approx(0.5, abs=0.15)
    single_estimates, double_estimates = (get_final_metrics(result, "estimate") for result in results)
    assert (single_estimates.mean(), double_estimates.mean()) == pytest.approx((30, 1.43), abs=4)
    assert single_estimates.min() > 20
    assert abs(double_estimates[0] - 1.43) < 5


def test_monte_carlo_q_learning_and_dqn_differ_in_updated_states_and_sample_efficiency():
    lesson = read_lesson("three-ways")
    assert compares_preceding_configs(lesson)

    def get_changed_state_mask(controller, command):
        previous_q_values = get_q_values(controller.run)
        command(controller)
        return (get_q_values(controller.run) != previous_q_values).any(axis=1)

    for monte_carlo, tabular, network in zip(
        *(open_lesson_controllers(lesson, page_index, 3) for page_index in range(3)), strict=True
    ):
        assert not get_changed_state_mask(monte_carlo, TrainingController.step_forward).any()
        changed = get_changed_state_mask(
            monte_carlo, lambda controller: run_until_stopped(controller, STOP_AT_EPISODE_END)
        )
        assert np.array_equal(changed, monte_carlo.run.learner.visit_counts > 0)
        explanation = explain_last_update(create_snapshot(monte_carlo.history))
        assert dict(explanation.rows)["update"].endswith("first step")
        assert dict(explanation.rows)["sum"].startswith(f"{monte_carlo.run.steps} rewards")
        assert "later steps were updated too" in explanation.note
        assert get_changed_state_mask(tabular, TrainingController.step_forward).sum() == 1
        assert get_changed_state_mask(network, TrainingController.step_forward).all()
    monte_carlo, tabular, network = (result.compute_summary() for result in run_lesson_comparison(lesson, 3, seeds=3))
    assert monte_carlo["solved"] == tabular["solved"] == network["solved"] == 3
    assert monte_carlo["solved_steps"] > 2 * tabular["solved_steps"] > 4 * network["solved_steps"]


def test_features_outperform_a_table_in_a_large_state_space():
    lesson = read_lesson("table-runs-out")
    run = run_until_stopped(next(open_lesson_controllers(lesson, 1, 1)))
    assert (get_q_values(run) == 0).mean() > 0.9
    tabular, features = run_lesson_comparison(lesson, 2)
    assert (
        get_final_metrics(tabular, "win_rate").mean() < 0.2
        and get_final_metrics(features, "score").min() > get_final_metrics(tabular, "score").max() + 300
    )


@pytest.mark.training
def test_disabling_a_feature_lowers_the_return_or_the_win_rate():
    lesson = read_lesson("features")
    for controller in open_lesson_controllers(lesson, 0, 3):
        weights = dict(
            zip(
                lesson.world.named_features.titles,
                run_until_stopped(controller).learner.get_parameters()["weights"],
                strict=True,
            )
        )
        assert weights["ghost"] < -100
    all_features, no_prey, no_danger = run_lesson_comparison(lesson, 2)
    assert get_final_metrics(no_prey, "win_rate").mean() > get_final_metrics(all_features, "win_rate").mean() - 0.05
    assert get_final_metrics(no_prey, "score").mean() < get_final_metrics(all_features, "score").mean() - 200
    assert get_final_metrics(no_danger, "win_rate").mean() < 0.3


@pytest.mark.training
def test_dqn_return_exceeds_the_reward_for_clearing_the_board():
    lesson = read_lesson("hunter")
    dot_count = len(lesson.world.get_dots_and_powers(lesson.world.initial_state)[0])
    assert (
        9 * dot_count + 500
        < 1400
        < run_until_stopped(next(open_lesson_controllers(lesson, 1, 1))).record_evaluation().metrics.score
    )


def test_pong_saliency_is_highest_on_the_ball_and_the_agent_paddle():
    world = read_lesson("looking").world
    rng = np.random.default_rng(0)
    network = read_pretrained_policies(world)["tutor"]
    state = world.sample_start(rng)
    colours = {"ball": (236, 236, 236), "agent paddle": (92, 186, 92), "opponent paddle": (213, 130, 74)}
    saliencies = []
    max_q_values = []
    rewards = []
    ball_x = 0
    for _ in range(1200):
        observation = world.observe(state)
        object_pixels = {
            name: np.nonzero((world.render(state)[34:194] == rgb).all(axis=2)) for name, rgb in colours.items()
        }
        previous_ball_x = ball_x
        ball_x = object_pixels["ball"][1].max(initial=0)
        if ball_x > max(previous_ball_x, 80) and all(len(rows) for rows, _ in object_pixels.values()):
            saliency = compute_saliency(network, observation).changes  # each region is 16 screen pixels wide
            object_saliencies = [
                saliency[(rows + 34) // 16, columns // 16].max() for rows, columns in object_pixels.values()
            ]
            saliencies.append([*object_saliencies, saliency[0].max()])
        values = network(observation[None])[0]
        state, reward, _ = world.step(state, int(values.argmax()), rng.random())
        max_q_values.append(values.max())
        rewards.append(reward)
    ball, agent_paddle, opponent_paddle, score = np.mean(saliencies, axis=0)
    assert min(ball, agent_paddle) > max(opponent_paddle, 2 * score)
    point_steps = np.flatnonzero(np.array(rewards) > 0)
    assert (
        np.mean(np.array(max_q_values)[point_steps - 10]) > np.mean(np.array(max_q_values)[point_steps[:-1] + 10]) + 0.2
    )
