"""A comparison reports its runs while they are in progress, without changing their results."""

import numpy as np
import pytest

from qscope.core.cancellation import CancelToken
from qscope.experiments import comparison
from qscope.experiments.comparison import run_variants
from qscope.experiments.variants import Variant
from qscope.game.worlds import open_world
from tests.experiments.test_comparison import extract_trial_data
from tests.training.helpers import create_config

WORLD = open_world("fetch:2")


@pytest.fixture(autouse=True)
def preview_every_slice(monkeypatch):
    monkeypatch.setattr(comparison, "PREVIEW_SECONDS", 0)


def create_variants(*learners, steps=800):
    return [Variant(name, create_config(name, seed=5, steps=steps, check_steps=200)) for name in learners]


@pytest.mark.parametrize("episodes", [None, 6])
@pytest.mark.parametrize(
    ("cores", "learner"), [(1, "sarsa"), pytest.param(2, "dqn", marks=pytest.mark.long)], ids=["thread", "workers"]
)
def test_previews_are_prefixes_of_unchanged_results(cores, learner, episodes):
    variants = create_variants("dyna", learner)
    updates = []
    results = run_variants(WORLD, variants, 2, episodes=episodes, cores=cores, on_update=updates.append)
    expected_results = run_variants(WORLD, variants, 2, episodes=episodes, cores=1)
    assert extract_trial_data(results) == extract_trial_data(expected_results)
    for index, expected in enumerate(expected_results):
        previews = [preview for update in updates for preview in update[index].previews]
        assert {preview.trial.seed for preview in previews} == {5, 6}
        for preview in previews:
            trial = expected.trials[preview.trial.seed - 5]
            # The last evaluation is repeated on other episodes when the run ends.
            line = preview.lines["greedy"]
            point_count = min(len(line.x), len(trial.evaluations) - 1)
            expected_x = expected.eval_episodes or [evaluation.steps for evaluation in trial.evaluations]
            assert line.x[:point_count].tolist() == list(expected_x[:point_count])
            assert line.y[:point_count].tolist() == [item.metrics.score for item in trial.evaluations[:point_count]]
        fractions = [update[index].fraction for update in updates]
        assert fractions[0] == 0 and fractions[-1] == 1 and (np.diff(fractions) > -1e-12).all()
        assert updates[-1][index].previews == ()


def test_variants_advance_together_in_doubling_batches():
    updates = []
    run_variants(WORLD, create_variants("sarsa", "q-learning", steps=10), 5, cores=1, on_update=updates.append)
    counts = [tuple(len(variant.result.trials) for variant in update) for update in updates]
    assert list(dict.fromkeys(counts)) == [
        *((0, 0), (1, 0), (1, 1), (2, 1), (2, 2)),
        *((3, 2), (4, 2), (4, 3), (4, 4), (5, 4), (5, 5)),
    ]


@pytest.mark.parametrize("cores", [1, pytest.param(2, marks=pytest.mark.long)])
def test_cancellation_keeps_finished_runs_and_discards_previews(cores):
    cancel_token = CancelToken()

    def cancel_during_second_variant(progress):
        if progress[0].result.trials and progress[1].previews:
            cancel_token.cancel()

    variants = [*create_variants("sarsa"), *create_variants("q-learning", steps=10**12)]
    results = run_variants(
        WORLD, variants, 1, cores=cores, cancel_token=cancel_token, on_update=cancel_during_second_variant
    )
    assert [(len(result.trials), result.unfinished_count) for result in results] == [(1, 0), (0, 1)]
