import re

import numpy as np
import pytest

import qscope
from qscope.core.mdp import TERMINATED, TRUNCATED, is_terminal
from qscope.game.worlds import open_world
from qscope.grading.reference_updates import ReferenceUpdateRule, Transition, apply_updates
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.user.learners import CORRECT_LEARNERS, KNOWN_BUGS, PlainQ, get_reference_algorithm, write_learner_file


@pytest.mark.long
@pytest.mark.parametrize("learner", [learner for versions in CORRECT_LEARNERS.values() for learner in versions])
def test_correct_learner_conforms_only_to_its_algorithm(tmp_path, learner):
    path = write_learner_file(tmp_path, learner)
    assert [algorithm for algorithm in CORRECT_LEARNERS if not qscope.check(path, like=algorithm).findings] == [
        get_reference_algorithm(learner)
    ]


@pytest.mark.long
@pytest.mark.parametrize(("learner", "old_text", "new_text", "message"), KNOWN_BUGS)
def test_known_bug_is_diagnosed(tmp_path, learner, old_text, new_text, message):
    (finding,) = qscope.check(
        write_learner_file(tmp_path, learner, old_text, new_text), like=get_reference_algorithm(learner)
    ).findings
    assert finding["kind"] == "update-differs" and message in finding["text"]


def test_finding_shows_the_expected_and_actual_targets(tmp_path):
    # By hand, at α 0.25: Q[1][2] goes 0, 2.5, 3.625; then 3 + 0.8 × 3.625 is the first target that bootstraps.
    text = qscope.check(
        write_learner_file(tmp_path, PlainQ, "self.gamma * next_value", "next_value"), like="Q_Learning"
    ).findings[0]["text"]
    assert "3 + 0.8 × 3.625 = 5.9" in text and "3 + 1 × 3.625 = 6.625" in text
    assert "0 + 0.25 × (5.9 − 0) = 1.475" in text


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        (
            "next_value = max(",
            "next_value = 1 / 0 + max(",
            r"mine.py, line \d+: ZeroDivisionError.*learn\(state=\(0, 1\)",
        ),
        ("return self.q[state]", "return max(self.q[state])", r"q_values\(\(0, 0\)\) returned a float"),
        ("next_value = max(", "exit(); next_value = max(", "SystemExit"),
    ],
)
def test_exception_in_a_step_is_a_finding(tmp_path, old_text, new_text, message):
    (finding,) = qscope.check(write_learner_file(tmp_path, PlainQ, old_text, new_text), like="q-learning").findings
    assert finding["kind"] == "raises" and re.search(message, finding["text"])


@pytest.mark.long
@pytest.mark.parametrize("algorithm", CORRECT_LEARNERS)
def test_reference_rules_match_the_built_in_learners(algorithm):
    world = open_world("frozen-lake", {"max_steps": 9})
    overrides = {"alpha": 0.3, "gamma": 0.8, "epsilon": 0.4, "initial_q": 1}
    run = Run.from_config(world, RunConfig.from_world(world, algorithm, overrides=overrides))
    style = {"sarsa": ("blind", "late"), "monte-carlo": ("first", "backward", "cuts by mean")}.get(algorithm, ())
    rule = ReferenceUpdateRule(algorithm, 0.3, 0.8, 0.4, style)
    statuses = set()

    def get_q_table():
        return dict(zip(map(tuple, world.states.tolist()), run.policy(world.states).tolist(), strict=True))

    for _ in range(400):
        before = get_q_table()
        run.advance(run.steps + 1)
        last_step = run.learner.get_env_snapshot().last_step
        after = np.array([*get_q_table().values()])
        transition = Transition(
            tuple(last_step.observation),
            last_step.action,
            last_step.reward,
            tuple(last_step.next_state),
            is_terminal(last_step.status),
            last_step.status == TRUNCATED,
            0,
        )
        statuses.add(last_step.status)
        candidates = [
            np.array([*apply_updates(before, candidate).values()])
            for candidate in rule.compute_candidate_updates(transition, before)
        ]
        assert any(np.allclose(candidate, after) for candidate in candidates), run.steps
    assert {TERMINATED, TRUNCATED} <= statuses
