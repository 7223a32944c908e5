"""With only a budget given, each learner does about as well as with schedules set by hand."""

from itertools import product

import pytest

from benchmarks.budgets import LEARNER_NAMES, SEEDS_BY_FACTOR, UNITS, measure_scores

pytestmark = pytest.mark.long
CASES = [
    pytest.param(learner, factor, marks=[pytest.mark.training] if factor > 1 or learner == "dqn" else [])
    for learner, factor in product(LEARNER_NAMES, SEEDS_BY_FACTOR)
]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("learner", "factor"), CASES)
def test_fitted_schedules_match_hand_set_ones(learner, factor, unit):
    fitted, hand_set = measure_scores(learner, unit, factor)
    if learner == "td":
        assert fitted <= 1.1 * hand_set
    else:
        assert fitted >= hand_set - 0.1 * abs(hand_set)
