from collections import Counter

import numpy as np
import pytest

from qscope.agents.common.exploration import (
    EPSILON_GREEDY,
    EXPLORATORY,
    GREEDY,
    REPEATED,
    SOFTMAX,
    TIE_BREAK,
    fill_action_probs,
    sample_from_values,
)
from qscope.agents.common.rng import create_rng, sample_uniform
from tests.agents.helpers import TABULAR_LEARNERS, create_maze, create_run

CASES = [
    (EPSILON_GREEDY, 0.2, [1, 3, 2, 0], [0.05, 0.85, 0.05, 0.05]),
    (EPSILON_GREEDY, 0.2, [3, 1, 3, 0], [0.45, 0.05, 0.45, 0.05]),
    (EPSILON_GREEDY, 0, [0, 0, 0, 0], [0.25] * 4),
    (SOFTMAX, 2, 2 * np.log([1, 2, 3, 4]), [0.1, 0.2, 0.3, 0.4]),
    (SOFTMAX, 1e-6, [1e6, -1e6, 1e6, 0], [0.5, 0, 0.5, 0]),
    (SOFTMAX, 1e-6, [-1e6] * 4, [0.25] * 4),
]


@pytest.mark.parametrize(("strategy", "level", "values", "expected"), CASES)
def test_sampled_actions_match_the_reported_probabilities(strategy, level, values, expected):
    values = np.array(values, float)
    probabilities = np.zeros(4)
    rng = create_rng(0)
    fill_action_probs(values, strategy, level, probabilities)
    assert probabilities == pytest.approx(expected)
    samples = [sample_from_values(values, strategy, level, probabilities, rng)[0] for _ in range(10_000)]
    assert np.bincount(samples, minlength=4) / 10_000 == pytest.approx(expected, abs=0.02)  # four standard errors


@pytest.mark.parametrize("strategy", [EPSILON_GREEDY, SOFTMAX])
@pytest.mark.parametrize(("values", "greedy_source"), [([0, 1, 0], GREEDY), ([1, 1, 0], TIE_BREAK)])
def test_action_source_matches_the_action(strategy, values, greedy_source):
    rng = create_rng(0)
    samples = {sample_from_values(np.array(values, float), strategy, 0.5, np.zeros(3), rng) for _ in range(300)}
    assert {source for _, source in samples} == {greedy_source, EXPLORATORY}
    assert all(values[action] == 1 for action, source in samples if source != EXPLORATORY)


@pytest.mark.parametrize("learner", TABULAR_LEARNERS)
def test_ties_are_broken_uniformly(learner):
    run = create_run(
        create_maze("..G../...../G.S.G/...../..G..", max_steps=2, step_reward=0, cells={"G": {"reward": 0}}),
        learner,
        epsilon=0,
    )
    run.advance_to(8000)
    visits = run.learner.visit_counts.reshape(5, 5)
    assert visits[[1, 2, 3, 2], [2, 3, 2, 1]] == pytest.approx(1000, abs=110)  # four standard errors


@pytest.mark.parametrize(
    ("name", "settings", "levels"),
    [
        ("epsilon", {"epsilon_schedule": "constant"}, [0.8, 0.8, 0.8, 0.8]),
        ("epsilon", {"epsilon_schedule": "linear"}, [0.8, 0.5, 0.2, 0.2]),
        ("epsilon", {"epsilon_schedule": "exponential"}, [0.8, 0.4, 0.2, 0.2]),
        ("temperature", {"exploration": "softmax", "temperature_schedule": "exponential"}, [9, 3, 1, 1]),
        ("epsilon", {"epsilon_schedule": "linear", "explore_unit": "episodes"}, [0.8, 0.65, 0.5, 0.35]),
    ],
)
def test_exploration_level_follows_its_schedule(name, settings, levels):
    endpoints = {"epsilon": 0.8, "epsilon_end": 0.2, "temperature": 9, "temperature_end": 1, "explore_steps": 40}
    run = create_run(create_maze("S", max_steps=2), "q-learning", **endpoints, **settings)
    for steps, level in zip((0, 20, 40, 60), levels, strict=True):
        run.advance_to(steps)
        assert run.learner.get_metrics()[name] == pytest.approx(level)


@pytest.mark.long
def test_random_action_repeats_at_least_n_steps_with_probability_1_over_n():
    run = create_run(create_maze("S", max_steps=100_000), "q-learning", epsilon=1, hold=4)
    repeats = []
    last_step = run.learner.actor.stats.last_step[0]
    for steps in range(1, 12_000):
        run.advance_to(steps)
        if last_step["why"] != REPEATED:
            repeats.append([])
        repeats[-1].append(int(last_step["action"]))
    assert all(len(set(repeat)) == 1 for repeat in repeats)
    fractions = {length: count / len(repeats) for length, count in Counter(map(len, repeats)).items()}
    assert fractions == pytest.approx({1: 1 / 2, 2: 1 / 6, 3: 1 / 12, 4: 1 / 4}, abs=0.027)


def test_rng_is_splitmix64():
    rng = np.array([1234567], np.uint64)
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [sample_uniform(rng) for _ in published] == [(bits >> 11) / 2**53 for bits in published]
