import ntpath
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from qscope.core.cancellation import CancelToken
from qscope.experiments.comparison import run_comparison
from qscope.experiments.variants import Variant, build_variants
from qscope.game.worlds import BadInput, open_world
from qscope.training.curves import METRIC_TITLES, compute_episode_series, compute_mean_series
from qscope.training.learner_registry import UserLearnerRef, get_learner_class, load_user_learner
from tests.agents.helpers import create_maze, create_run
from tests.agents.user.test_running import PlainQ
from tests.training.helpers import create_config

WORLD = open_world("fetch:2")
VARIANTS = [Variant(name, create_config(name, seed=5, steps=800, check_steps=200)) for name in ("dyna", "dqn")]


def extract_trial_data(results):
    return [
        (
            trial.seed,
            trial.curve.tolist(),
            [evaluation.metrics for evaluation in trial.evaluations],
            trial.parameters and [array.tolist() for array in trial.parameters.values()],
        )
        for result in results
        for trial in result.trials
    ]


@pytest.fixture(scope="module")
def results():
    return run_comparison(WORLD, VARIANTS, 3, cores=1)


@pytest.mark.long
def test_results_do_not_depend_on_the_core_count(results):
    fractions = []
    assert extract_trial_data(
        run_comparison(WORLD, VARIANTS, 3, cores=2, progress=fractions.append)
    ) == extract_trial_data(results)
    assert fractions == [n / 6 for n in range(1, 7)]


def test_trial_equals_a_standalone_run_with_its_seed(results):
    standalone_run = create_run(WORLD, "dyna", seed=7)
    standalone_run.advance_to(800)
    assert [trial.seed for trial in results[0].trials] == [5, 6, 7]
    assert np.array_equal(results[0].trials[2].curve, standalone_run.curve)


def test_band_is_the_95_percent_t_interval(results):
    trials = results[0].trials
    series = compute_mean_series([trial.curve for trial in trials], [trial.evaluations for trial in trials], "estimate")
    final_estimates = [trial.evaluations[-1].metrics.estimate for trial in trials]
    assert series.x.tolist() == [0, 200, 400, 600, 800]
    all_estimates = [evaluation.metrics.estimate for trial in trials for evaluation in trial.evaluations]
    interval = stats.t.interval(0.95, 2, np.mean(final_estimates), stats.sem(final_estimates))
    assert (series.low[-1], series.high[-1]) == pytest.approx(np.clip(interval, min(all_estimates), max(all_estimates)))
    assert series.low[-1] == pytest.approx(interval[0])
    series = compute_mean_series([trial.curve for trial in trials], [], "length")
    assert (series.x[0], series.y[0]) == (
        1,
        pytest.approx(np.mean([trial.curve["total_length"][0] for trial in trials])),
    )


@pytest.mark.parametrize("metric", METRIC_TITLES)
def test_every_metric_has_a_series_with_no_episode_and_one_seed(metric):
    (result,) = run_comparison(open_world("cliff"), [Variant("a", create_config("sarsa", steps=3))], 1, cores=1)
    series = compute_mean_series([result.trials[0].curve], [result.trials[0].evaluations], metric)
    assert len(series.x) == len(series.y) == (2 if metric in ("greedy", "estimate", "error", "epsilon") else 0)


def test_aggregated_curve_counts_every_episode():
    run = create_run(create_maze("SG"), "q-learning", epsilon=0.4)
    run.advance_to(300_000)
    curve = run.curve
    unfinished = run.learner.actor.envs.episodes[0]["length"]
    assert len(curve) < 7000 < run.episodes == curve["count"].sum()
    assert curve["total_length"].sum() == run.steps - unfinished
    assert curve["total_score"].sum() == 11 * run.episodes - curve["total_length"].sum()
    series = compute_episode_series(curve, "length")
    assert np.median(series.y[-20:]) == pytest.approx(1 / 0.7, abs=0.02)
    assert (series.low[-1], series.x[-1]) == (1, run.steps - unfinished)


def test_summary_counts_unsolved_and_diverged_runs():
    configs = (
        create_config("sarsa", steps=5),
        create_config("dqn", learning_rate=10, layers=(64, 64)),
        create_config("dyna", epsilon=1, steps=40_000, check_steps=500),
    )
    unsolved, diverged, solved = (
        result.compute_summary()
        for result in run_comparison(WORLD, [Variant("", config) for config in configs], 2, cores=1)
    )
    assert (unsolved["seeds"], unsolved["solved"], unsolved["solved_steps"]) == (2, 0, None)
    assert (diverged["diverged"], diverged["solved"]) == (2, 0)
    assert (solved["solved"], 0 < solved["solved_steps"] < 40_000) == (2, True)


def test_cancellation_stops_a_running_trial():
    cancel_flags = iter([False])  # False once, so that the trial is dispatched
    endless = [Variant("a", create_config("q-learning", steps=10**12))]
    cancel_token = CancelToken(condition=lambda: next(cancel_flags, True))
    assert run_comparison(WORLD, endless, 1, cores=1, cancel_token=cancel_token) is None


def test_setting_applies_only_to_learners_that_have_it():
    variants = build_variants(WORLD, ["q-learning", "sarsa"], {"planning": [0, 5]}, {"trace": 0.5})
    assert [variant.label for variant in variants] == ["q-learning planning=0", "q-learning planning=5", "sarsa"]
    assert (variants[1].config.build_settings(WORLD).planning, variants[2].config.build_settings(WORLD).trace) == (
        5,
        0.5,
    )


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"alfa": [1]}, "unknown setting"),
        ({"batch": [1]}, "belongs to dqn"),
        ({"steps": range(1, 99)}, "the limit is 64"),
    ],
)
def test_invalid_variants_are_rejected(vary, message):
    with pytest.raises(BadInput, match=message):
        build_variants(WORLD, ["sarsa"], vary, {})


def test_same_file_name_on_two_drives_gives_distinct_labels(monkeypatch):
    monkeypatch.setattr("qscope.experiments.variants.os", SimpleNamespace(path=ntpath))
    names = ["C:/a/q.py:Q", "D:/a/q.py:Q"]
    learners = [UserLearnerRef(name, get_learner_class("sarsa"), name) for name in names]
    assert [variant.label for variant in build_variants(WORLD, learners, {}, {})] == names


def test_two_classes_with_the_same_name_are_rejected():
    first, second = (type("Mine", (PlainQ,), {}) for _ in range(2))
    assert len(build_variants(WORLD, [load_user_learner(first), load_user_learner(first)], {}, {})) == 1
    with pytest.raises(BadInput, match="two learners are named Mine"):
        build_variants(WORLD, [load_user_learner(first), load_user_learner(second)], {}, {})
