"""Every generated learner that is correct passes its check, and every one with a known bug fails it."""

import runpy

import pytest

import qscope
from tests.agents.user.generated_learners import ALGORITHMS, BUGS, generate_learner

pytestmark = pytest.mark.long
FILE_INTERVAL = 25  # the others are checked as classes, which needs no worker


def check_generated(directory, seed, bug=None, like=None):
    """Return the findings for the generated learner, followed by its source for the assertion's message."""
    source, algorithm = generate_learner(seed, bug)
    (path := directory / f"student_{seed}.py").write_text(source)
    learner = path if seed % FILE_INTERVAL == 0 else runpy.run_path(str(path))["Student"]
    return qscope.check(learner, like=like or algorithm).findings, source


@pytest.mark.parametrize("first_seed", range(0, 80, 20))
def test_correct_learners_pass(tmp_path, first_seed):
    for seed in range(first_seed, first_seed + 20):
        findings, source = check_generated(tmp_path, seed)
        assert not findings, source


def test_correct_learners_fail_the_check_of_another_algorithm(tmp_path):
    for seed in range(1, 7):
        other_algorithm = ALGORITHMS[ALGORITHMS.index(generate_learner(seed).algorithm) - 1]
        findings, source = check_generated(tmp_path, seed, like=other_algorithm)
        assert [finding["kind"] for finding in findings] == ["update-differs"], source


@pytest.mark.parametrize(("bug_index", "bug"), list(enumerate(BUGS)))
def test_learners_with_a_bug_fail(tmp_path, bug_index, bug):
    for seed in range(1000 + 3 * bug_index, 1003 + 3 * bug_index):
        findings, source = check_generated(tmp_path, seed, bug)
        assert [finding["kind"] for finding in findings] == ["update-differs"], source
