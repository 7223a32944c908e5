"""The claims of the lessons on neural networks, with the world and the settings read from each file."""

import numpy as np
import pytest

from qscope.agents.deep.analysis.step_trace import trace_last_step
from qscope.agents.deep.analysis.units import compute_activations, disable_units
from qscope.evaluation.reference_solution import compute_reference_solution
from qscope.game.course.lessons import read_lesson
from qscope.game.worlds.solver.optimal_values import solve_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import DOWN, RIGHT, UP
from tests.training.helpers import get_final_metrics, open_lesson_controllers, run_lesson_comparison

pytestmark = pytest.mark.long


def open_trained_runs(lesson, page_index, seed_count):
    """Yield the page's run on each of `seed_count` seeds, after its `trained_steps`."""
    for controller in open_lesson_controllers(lesson, page_index, seed_count):
        controller.run.advance_to(lesson.pages[page_index].trained_steps)
        yield controller.run


def trace_updates(run, update_count):
    """Train `run` for `update_count` updates, and return the trace of each."""
    run.learner.is_tracing = True
    updates = []
    for _ in range(update_count):
        run.advance_to(run.steps + 1)
        updates.append(trace_last_step(run.learner, run.learner.snapshot_policy()).update)
    return updates


def compute_progress_fractions(updates):
    """Return the fraction of its TD error that each transition's Q-value moved in `updates`."""
    return np.concatenate(
        [(update.new_predictions - update.predictions) / (update.targets - update.predictions) for update in updates]
    )


def test_units_output_the_relu_of_a_weighted_sum():
    lesson = read_lesson("pole")
    assert lesson.pages[0].agent == "random"
    assert compute_reference_solution(lesson.world, 0.99).random_return == pytest.approx(22, abs=1.2)
    # test_teaching_preset.py covers this configuration's return.
    assert all(page.config == RunConfig("dqn", "teaching") for page in lesson.pages[1:5])
    observations = np.random.default_rng(0).uniform(*lesson.world.extent, (500, 4))
    for run in open_trained_runs(lesson, 2, 3):
        policy = run.learner.snapshot_policy()
        weights = policy.parameters["weights"]
        first, second = compute_activations(policy, observations).hidden
        inputs = policy.encoding.encode(observations)
        assert first == pytest.approx(np.maximum(0, inputs @ weights[:24].reshape(4, 6) + weights[24:30]), abs=1e-3)
        assert second == pytest.approx(np.maximum(0, first @ weights[30:66].reshape(6, 6) + weights[66:72]), abs=1e-3)
        assert policy(observations) == pytest.approx(second @ weights[72:84].reshape(6, 2) + weights[84:], abs=1e-2)
        assert (first == 0).any(axis=0)[first.any(axis=0)].any()  # a tile has both a dark and a bright side
        for layer in range(2):
            q_values = disable_units(policy, frozenset((layer, unit) for unit in range(6)))(observations)
            assert np.ptp(q_values, axis=0).max() < 1e-4


def test_default_network_balances_and_pushes_toward_the_fall():
    lesson = read_lesson("pole")
    assert lesson.pages[5].config == lesson.pages[6].config
    for controller in open_lesson_controllers(lesson, 6, 3):
        assert controller.run.settings.layers == (32, 32)
        controller.run.learner.learn(lesson.pages[6].trained_steps)
        assert controller.run.record_evaluation().metrics.score >= 475
        rightward, leftward = controller.run.policy(np.outer([1, -1], [0, 0, 0.1, 0.8]))
        assert min(rightward[1] - rightward[0], leftward[0] - leftward[1]) > 10


def test_update_moves_q_partly_toward_the_target_and_finds_the_shortest_path():
    lesson = read_lesson("dqn-update")
    assert [page.phase for page in lesson.pages] == [*range(6)]
    assert all((page.config, page.trained_steps) == (lesson.pages[0].config, 200) for page in lesson.pages)
    for run in open_trained_runs(lesson, 0, 3):
        updates = trace_updates(run, 50)
        for update in updates:
            next_values = update.target_before(update.next_observations).max(axis=1)
            expected_targets = update.rewards + np.where(abs(update.rewards) == 10, 0, 0.9 * next_values)
            assert len(update.actions) == 4 and update.targets == pytest.approx(expected_targets, abs=1e-4)
            assert update.loss == pytest.approx(np.mean((expected_targets - update.predictions) ** 2), rel=1e-2)
            expected_weights = 0.95 * update.target_weights_before + 0.05 * update.online_after.parameters["weights"]
            assert update.target_weights_after == pytest.approx(expected_weights, abs=1e-5)
        fractions = compute_progress_fractions(updates)
        assert np.mean(fractions > 0) > 0.5 and np.median(fractions[fractions > 0]) < 0.5
        run.advance_to(run.total_steps)
        assert (run.steps, run.record_evaluation().metrics.score) == (2500, 6)


def test_update_changes_nearly_every_state_and_often_moves_q_away_from_its_target():
    lesson = read_lesson("generalization")
    observations = np.random.default_rng(0).uniform(*lesson.world.extent, (500, 4))
    for run in open_trained_runs(lesson, 0, 3):
        assert run.learner.network.parameter_count == 86
        updates = trace_updates(run, 50)
        for update in updates:
            changes = update.online_after(observations) - update.online_before(observations)
            assert np.mean(changes[:, update.actions[0]] != 0) > 0.9
        assert np.mean(compute_progress_fractions(updates) < 0) > 0.2


def test_network_forgets_the_pit_unless_it_replays():
    lesson = read_lesson("generalization")
    assert lesson.pages[2].config == lesson.pages[3].config

    def walk_both_routes(controller):
        """Return Q(·, Right) [route, cell] in the top left and bottom left cells, after ten walks of each route."""
        q_values = []
        for first_action in UP, DOWN:
            for action in [first_action, RIGHT] * 10:
                controller.step_forward(action)
            q_values.append(controller.run.policy(np.array([[0.0, 0], [0, 2]]))[:, RIGHT])
        return q_values

    no_replay, replay = (
        np.array([walk_both_routes(controller) for controller in open_lesson_controllers(lesson, page_index, 8)])
        for page_index in (2, 4)
    )
    assert no_replay[:, 0, 0] == pytest.approx(-10, abs=4)
    assert no_replay[:, 0, 1].max() < -3
    assert (no_replay[:, 1] - no_replay[:, 0]).min() > 5
    assert replay[:, 1, 0].max() < -2.5
    assert replay[:, 1, 0].mean() < no_replay[:, 1, 0].mean() - 5


def test_values_explode_without_a_target_network_and_stay_in_range_with_a_frozen_one():
    lesson = read_lesson("replay-and-target")
    world = lesson.world
    assert solve_world(world, 0.99).q_values.max() <= 25
    states = world.states[world.is_valid(world.states)][::20]
    for run in open_trained_runs(lesson, 0, 3):
        updates = trace_updates(run, 250)
        assert np.median(np.max([update.online_after(states).max(axis=1) for update in updates[::10]], axis=0)) > 100
        changes = [
            (
                (update.new_predictions - update.predictions).mean(),
                update.target_after(update.next_observations).max(axis=1).mean() - update.next_values.mean(),
            )
            for update in updates[::5]
        ]
        assert np.corrcoef(np.transpose(changes))[0, 1] > 0.8  # Q(s′) moves with Q(s, a)
    for run in open_trained_runs(lesson, 1, 3):
        updates = trace_updates(run, 250)
        copy_numbers = [
            update.number for update in updates if (update.target_weights_after != update.target_weights_before).any()
        ]
        assert copy_numbers == [50, 100, 150, 200, 250]
        assert max(np.median(update.online_after(states).max(axis=1)) for update in updates[::10]) < 35


def test_dqn_fails_without_a_target_network():
    lesson = read_lesson("replay-and-target")
    assert lesson.pages[0].config == lesson.pages[2].variants[1].config
    assert lesson.pages[2].variants[0].config.build_settings(lesson.world).target_rate == 0.05
    with_target, without_target = run_lesson_comparison(lesson, 2, seeds=3)
    assert get_final_metrics(with_target, "error").max() < 1 < 10 < get_final_metrics(without_target, "error").min()


@pytest.mark.training
def test_frozen_target_network_keeps_values_in_range_for_the_whole_run():
    for run in open_trained_runs(read_lesson("replay-and-target"), 1, 3):
        run.advance_to(run.total_steps)
        assert max(evaluation.metrics.estimate for evaluation in run.get_past_evaluations()) < 35


@pytest.mark.training
def test_dqn_needs_a_large_batch_from_replay_or_parallel_environments():
    lesson = read_lesson("replay-and-target")
    batch_sizes = [
        Run.from_config(lesson.world, variant.config).learner.batch.samples.size for variant in lesson.pages[3].variants
    ]
    assert batch_sizes == [128, 8, 8, 128]
    results = run_lesson_comparison(lesson, 3, seeds=3)
    replay, no_replay, small_batch, many_envs = (np.median(get_final_metrics(result, "win_rate")) for result in results)
    assert max(no_replay, small_batch) < 0.5 < 0.95 < min(replay, many_envs)
    replay, no_replay, small_batch, many_envs = (get_final_metrics(result, "score").mean() for result in results)
    assert max(no_replay, small_batch) < 0 < min(replay, many_envs)


def test_double_dqn_reduces_overestimation():
    lesson = read_lesson("overestimation")
    assert [page.config for page in lesson.pages[1:3]] == [variant.config for variant in lesson.pages[3].variants]
    assert solve_world(lesson.world, 0.95).start_value == pytest.approx(1.43, abs=0.005)
    results = run_lesson_comparison(lesson, 3)
    single_estimates, double_estimates = (get_final_metrics(result, "estimate") for result in results)
    assert single_estimates.min() > 5 * 1.43
    assert abs(double_estimates - 1.43).mean() < (single_estimates - 1.43).mean() / 2
    assert not any(get_final_metrics(result, "solved").all() for result in results)


def test_double_dqn_often_selects_an_action_that_the_target_network_does_not_maximize():
    for run in open_trained_runs(read_lesson("overestimation"), 2, 3):
        updates = trace_updates(run, 50)
        gaps = [update.target_before(update.next_observations).max(axis=1) - update.next_values for update in updates]
        assert np.mean(np.array(gaps) > 1e-3) > 0.2
