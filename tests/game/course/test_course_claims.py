"""The claims of the lessons on sweeps, prediction, planning, tiles and policy gradients, and the book's figures."""

import numpy as np
import pytest

from qscope.agents.common.controls import NO_STOP, STOP_AT_EPISODE_END, STOP_AT_SUCCESS
from qscope.api.book import read_figure_specs, run_figure_comparison
from qscope.core.cancellation import CancelToken
from qscope.game.course.lessons import read_lesson
from qscope.training.run import Run
from tests.agents.helpers import DOWN, RIGHT, get_q_values
from tests.training.helpers import get_final_metrics, open_lesson_controllers, run_lesson_comparison, run_until_stopped

pytestmark = pytest.mark.long


def run_to_stop(controller, stop):
    controller.start_training(stop)
    while controller.is_running:
        controller.run_slice()
    return controller.run


def compute_state_values(run):
    return run.policy.compute_state_values(run.world.states)


def get_episode_lengths(result):
    """Return the episode lengths of `result`, indexed by [seed, episode]."""
    return np.array([trial.curve["total_length"] for trial in result.trials])


def test_value_iteration_converges_faster_in_place():
    lesson = read_lesson("sweeps")
    controller = next(open_lesson_controllers(lesson, 0, 1))
    assert set(compute_state_values(run_to_stop(controller, STOP_AT_EPISODE_END))[1:-1]) == {-1}
    assert [compute_state_values(run_to_stop(controller, STOP_AT_EPISODE_END))[3] for _ in range(2)] == [-2, -3]
    assert run_to_stop(controller, NO_STOP).episodes == 4
    controller = next(open_lesson_controllers(lesson, 1, 1))
    controller.step_forward()
    assert len(controller.run.learner.get_last_update(controller.run.policy).transition_probs) > 1
    run = run_to_stop(controller, NO_STOP)
    assert run.record_evaluation().metrics.error < 1e-9 and run.first_solved_evaluation.steps < run.steps / 4
    synchronous, in_place = run_lesson_comparison(lesson, 2)
    assert get_final_metrics(in_place, "error") < get_final_metrics(synchronous, "error") / 2


def test_policy_iteration_converges_with_truncated_evaluation():
    lesson = read_lesson("policy-iteration")
    controller = next(open_lesson_controllers(lesson, 0, 1))
    run = run_to_stop(controller, NO_STOP)
    assert (
        compute_state_values(run)[:4] == pytest.approx([0, -14, -20, -22], abs=0.005)
        and run.record_evaluation().metrics.solved
    )
    assert run.policy.compute_arrow_scores(run.world.states).all() and lesson.pages[0].config == lesson.pages[1].config
    first_arrow_scores = run_to_stop(controller, STOP_AT_EPISODE_END).policy.compute_arrow_scores(run.world.states)
    assert compute_state_values(run_to_stop(controller, NO_STOP))[:4] == pytest.approx([0, -1, -2, -3])
    assert np.array_equal(run.policy.compute_arrow_scores(run.world.states), first_arrow_scores)
    page = lesson.pages[2]
    truncated_run, converged_run = (
        Run.from_config(page.world, config) for config in (page.config, page.config.merge_overrides({"sweeps": 1000}))
    )
    for run in truncated_run, converged_run:
        list(run.train())
        assert run.record_evaluation().metrics.error < 1e-8
    assert truncated_run.episodes < converged_run.episodes


def test_td_prediction_has_lower_error_than_monte_carlo():
    lesson = read_lesson("prediction")
    for controller in open_lesson_controllers(lesson, 0, 5):
        left, *inner_values, right = compute_state_values(run_to_stop(controller, STOP_AT_EPISODE_END))
        assert left == right == 0 and inner_values.count(0.5) == 4
    for controller in open_lesson_controllers(lesson, 1, 5):
        run = run_to_stop(controller, STOP_AT_EPISODE_END)
        assert np.array_equal(compute_state_values(run)[1:-1] != 0.5, run.learner.visit_counts[1:-1] > 0)
    td_result, *monte_carlo_results = run_lesson_comparison(lesson, 2)
    assert get_final_metrics(td_result, "error").mean() == pytest.approx(0.037, abs=0.005)
    assert all(
        get_final_metrics(result, "error").mean() > 1.9 * get_final_metrics(td_result, "error").mean()
        for result in monte_carlo_results
    )


def test_n_step_returns_and_traces_shorten_early_episodes():
    lesson = read_lesson("n-steps")
    controller = next(open_lesson_controllers(lesson, 0, 1))
    for action in [RIGHT] * 7 + [DOWN] * 2:
        controller.step_forward(action)
    q_values = get_q_values(controller.run)
    assert sorted(q_values[q_values != 0]) == pytest.approx([3.645, 4.05, 4.5, 5])
    results = run_lesson_comparison(lesson, 1)
    one_step, four_step, with_trace = (get_episode_lengths(result)[:, 1:6].mean() for result in results)
    assert get_final_metrics(results[0], "solved").sum() > max(
        get_final_metrics(result, "solved").sum() for result in results[1:]
    )
    assert max(four_step, with_trace) < 0.6 * one_step


def test_only_dyna_q_plus_finds_the_new_shortest_path():
    lesson = read_lesson("short-cut")
    assert lesson.world.max_goal_distance == 16 and lesson.world.phases[3000].max_goal_distance == 10
    dyna_q, dyna_q_plus = run_lesson_comparison(lesson, 2)
    assert not get_final_metrics(dyna_q, "solved").any()
    assert all(trial.curve["total_length"][-20:].min() <= 12 for trial in dyna_q_plus.trials)
    assert dyna_q_plus.compute_series("total").y[-1] == pytest.approx(365, rel=0.06)
    assert dyna_q.compute_series("total").y[-1] == pytest.approx(297, rel=0.06)


def test_prioritized_sweeping_learns_faster_than_dyna():
    lesson = read_lesson("priority")
    for controller in open_lesson_controllers(lesson, 1, 5):
        run = run_to_stop(controller, STOP_AT_SUCCESS)
        assert run.learner.table.update_counts.sum() == len(run.learner.get_last_update(run.policy).updated_states) == 5
    dyna, prioritized = run_lesson_comparison(lesson, 2)
    assert get_episode_lengths(prioritized)[:, 1].mean() < get_episode_lengths(dyna)[:, 1].mean() / 2


def test_eight_tilings_give_shorter_episodes_than_one():
    eight_tilings, one_tiling = run_lesson_comparison(read_lesson("tiles"), 2)
    assert get_episode_lengths(eight_tilings)[:, -50:].mean() == pytest.approx(120, rel=0.1)
    assert get_episode_lengths(one_tiling)[:, -50:].mean() > 1.5 * get_episode_lengths(eight_tilings)[:, -50:].mean()


def test_reinforce_finds_the_optimum_more_often_with_a_baseline():
    lesson = read_lesson("reinforce")
    controller = next(open_lesson_controllers(lesson, 0, 1))
    controller.step_forward(0)
    update = controller.run.learner.get_last_update(controller.run.policy)
    assert (update.action_prob, round(update.new_action_prob, 2)) == (0.5, 0.71)
    without_baseline, with_baseline = run_lesson_comparison(lesson, 2)
    assert np.mean(get_final_metrics(without_baseline, "score") != 10) == pytest.approx(0.25, abs=0.08)
    assert np.mean(get_final_metrics(with_baseline, "score") == 10) >= 0.9


def test_actor_critic_follows_the_td_error_and_solves_its_worlds():
    lesson = read_lesson("actor-critic")
    for controller in open_lesson_controllers(lesson, 0, 5):
        controller.step_forward()
        update = controller.run.learner.get_last_update(controller.run.policy)
        assert update.error == -0.04 and update.new_action_prob < update.action_prob
        assert run_until_stopped(controller).record_evaluation().metrics.solved
    for controller in open_lesson_controllers(lesson, 1, 5):
        run = run_until_stopped(controller)
        assert run.curve["total_length"][0] < 100 and run.record_evaluation(is_quick=False).metrics.solved


def test_book_cliff_and_dyna_figures():
    sarsa, q_learning = run_figure_comparison(read_figure_specs()["cliff"], CancelToken(), seeds=20)
    assert sarsa.compute_series("score").y[-20:].mean() > -32 > -40 > q_learning.compute_series("score").y[-20:].mean()
    convergence_episodes = [
        (get_episode_lengths(result).mean(axis=0) < 30).argmax()
        for result in run_figure_comparison(read_figure_specs()["dyna"], CancelToken(), 20)
    ]
    assert convergence_episodes[0] > 15 > 8 > convergence_episodes[1] > convergence_episodes[2]
