import csv

import pytest

import qscope
from tests.agents.user.learners import PlainQ, write_learner_file

EDIT_ANCHOR = "next_value = max("
LEARNERS = {
    "right.py": ("", "", "updates as q-learning does"),
    "talks.py": (EDIT_ANCHOR, f"print('x' * 999); {EDIT_ANCHOR}", "updates as q-learning does"),
    "=1+1.py": ("self.gamma * next_value", "next_value", "no discount"),
    "crashes.py": (EDIT_ANCHOR, f"1 / 0; {EDIT_ANCHOR}", "ZeroDivisionError"),
    "exits.py": (EDIT_ANCHOR, f"import os; os._exit(3); {EDIT_ANCHOR}", "ended its process, with status 3"),
    "asks.py": (EDIT_ANCHOR, f"input(); {EDIT_ANCHOR}", "EOFError"),
    "handed-in.ipynb": ("", "", "is not a notebook"),
    "unfinished.py": (EDIT_ANCHOR, "next_value = ((", "SyntaxError"),
}


def test_each_learner_has_a_row_and_formulas_are_escaped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (old_text, new_text, _) in LEARNERS.items():
        write_learner_file(tmp_path, PlainQ, old_text, new_text, name)
    qscope.grade(".", like="q-learning", out="marks.csv")
    with open("marks.csv", encoding="utf-8") as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    assert "'=1+1.py" in rows and len(rows) == len(LEARNERS)
    for name, row in rows.items():
        assert LEARNERS[name.lstrip("'")][2] in row["reason"]
        assert row["passed"] == ("true" if name in ("right.py", "talks.py") else "false")


@pytest.mark.long
def test_submission_over_the_time_or_memory_limit_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr("qscope.api.grading.MAX_MEMORY_BYTES", 2**29 + 2**27)  # above what a worker inherits
    allocating_path = write_learner_file(
        tmp_path,
        PlainQ,
        EDIT_ANCHOR,
        f"buffer = b'x' * (2**29 + 2**28); __import__('time').sleep(99); {EDIT_ANCHOR}",
        "allocates.py",
    )
    (sleeping_path := tmp_path / "sleeps.py").write_text("import time; time.sleep(99)")
    (allocating_result,) = qscope.grade(allocating_path, like="sarsa")
    (sleeping_result,) = qscope.grade(sleeping_path, world="cliff", seconds=1)
    assert "of memory" in allocating_result["reason"] and "still loading" in sleeping_result["reason"]


def test_an_agent_passes_if_it_solves_the_world(tmp_path):
    (tmp_path / "a.py").write_text("def act(state): return 2 if state[0] == 11 else 0 if state[1] == 3 else 1")
    (tmp_path / "b.py").write_text("def q_values(state): return [1, 0, 0, 0]")
    write_learner_file(tmp_path, PlainQ, name="c.py")
    qscope.solve("cliff").save(tmp_path / "d.qscope")
    results = qscope.grade(tmp_path, world="cliff")
    assert [(result["passed"], result["score"]) for result in results] == [
        (True, -13),
        (False, -1920),
        (False, None),
        (True, -13),
    ]


def test_results_replace_only_a_results_file(tmp_path):
    (roster_path := tmp_path / "class.csv").write_text("name,mark\n")
    with pytest.raises(qscope.BadInput, match="will not replace"):
        qscope.grade(write_learner_file(tmp_path, PlainQ), like="sarsa", out=roster_path)


def test_agent_is_evaluated_at_its_stored_discount_in_any_format(tmp_path):
    agent = qscope.solve("cliff", gamma=0.9)
    agent.save(tmp_path / "best.qscope")
    agent.export(onnx=tmp_path / "best.onnx")
    results = qscope.grade(tmp_path, world="cliff")
    assert [(result["gamma"], round(result["error"], 4)) for result in results] == [(0.9, 0)] * 2


@pytest.mark.long
def test_hang_in_learn_is_not_reported_as_a_load_timeout(tmp_path):
    path = write_learner_file(tmp_path, PlainQ, EDIT_ANCHOR, f"import time; time.sleep(99); {EDIT_ANCHOR}")
    assert qscope.grade(path, like="q-learning", seconds=8)[0]["reason"] == "it was stopped after 8 seconds"


@pytest.mark.parametrize("option", ["like", "world"])
def test_empty_reference_algorithm_or_world_is_rejected(tmp_path, option):
    with pytest.raises(qscope.BadInput, match="specify either"):
        qscope.grade(tmp_path / "a.py", **{option: ""})
