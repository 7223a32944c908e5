"""The table and the confidence bands of a comparison."""

import gymnasium
import numpy as np
import pytest
from scipy import stats

import qscope
from qscope.experiments.comparison import run_comparison
from qscope.experiments.variants import build_variants
from qscope.game.worlds import open_world
from qscope.training.curves import compute_mean_series


class NoisyReward(gymnasium.Env):
    """One step with a normal reward, and no threshold or success signal."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return self.np_random.random(1, np.float32), self.np_random.normal(action), False, True, {}


@pytest.mark.long
def test_agents_have_standard_errors_and_solved_is_none_without_a_criterion():
    agents = [lambda state: [1, 0], lambda state: [0, 1]]
    comparison = qscope.compare(NoisyReward, [*agents, "q-learning"], seeds=1, steps=100, cores=1)
    learner_row, *agent_rows = comparison.results
    for agent, row in zip(agents, agent_rows, strict=True):
        expected = qscope.evaluate(agent, NoisyReward)
        assert (row["score"], row["score_error"], row["solved"]) == (expected.score, expected.score_error, None)
    assert learner_row["solved"] is None and learner_row["score_error"] > 0
    assert "solved" not in repr(comparison) and "standard error" in repr(comparison)


def test_the_standard_error_of_exact_scores_is_that_over_seeds():
    (row,) = qscope.compare("fetch:3", seeds=4, steps=2000, cores=1).results
    scores = [qscope.train("fetch:3", seed=seed, steps=2000).score for seed in range(4)]
    assert row["score_error"] == pytest.approx(stats.sem(scores)) and row["score_error"] > 0


def test_the_band_does_not_exceed_the_optimal_return():
    world = open_world("fetch:2")
    (result,) = run_comparison(
        world, build_variants(world, ["q-learning"], {}, {"steps": 20_000, "epsilon": 0.05}), 3, cores=1
    )
    optimal_return = qscope.solve("fetch:2").score
    unclipped = compute_mean_series([trial.curve for trial in result.trials], [], "score")
    series = result.compute_series("score")
    assert (unclipped.high > np.maximum(series.y, optimal_return)).any()
    assert series.high == pytest.approx(np.minimum(unclipped.high, np.maximum(series.y, optimal_return)))
