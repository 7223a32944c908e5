"""Which files `grade` finds, and its results for them."""

import zipfile

import pytest

import qscope
from tests.isolation.scripts.samples import (
    FATAL_TRAINING,
    IMPORTS,
    LEARNER,
    UNDISCOUNTED_LEARNER,
    format_notebook,
    write_files,
)


def test_only_real_virtual_environments_are_skipped_and_each_skip_is_named(tmp_path, caplog):
    graded = ["__ann/a.ipynb", "stevenv/a.ipynb", "venv/a.ipynb"]
    for name in [*graded, "bob/env/pyvenv.cfg", "bob/env/a.py", "cy/a.zip", ".git/a.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "di").mkdir()
    results = qscope.grade(tmp_path, like="sarsa")
    assert [result["file"] for result in results] == [str(tmp_path / name) for name in graded]
    expected = {".git": "hidden", "bob/env": "a virtual environment", "cy/a.zip": "another file type", "di": "empty"}
    assert results.skipped == {str(tmp_path / name): reason for name, reason in expected.items()}
    assert all(path in caplog.text for path in results.skipped)


@pytest.mark.long
def test_grade_and_evaluate_agree_on_a_maze_that_changes(tmp_path):
    path = tmp_path / "agent.qscope"
    qscope.train("shortcut", planning=10, bonus=0.001, epsilon=0.1, steps=20_000).save(path)
    expected = qscope.evaluate(path)
    (result,) = qscope.grade(path, world="shortcut")
    assert expected.solved and (result["passed"], result["score"]) == (True, expected.score)


@pytest.mark.long
def test_mixed_homework_has_one_row_for_each_submission(tmp_path):
    sarsa = "class SarsaAgent(QLearner):\n    def learn(self, state, action, reward, next_action): pass\n"
    files = {
        "ann/homework.py": f"import seaborn as sns\n{IMPORTS}{LEARNER}{FATAL_TRAINING}sns.lineplot(returns)",
        "bob/homework.ipynb": format_notebook("!pip install x", IMPORTS, LEARNER, FATAL_TRAINING, UNDISCOUNTED_LEARNER),
        "cy/agent.py": f"from tables import defaultdict{LEARNER}",
        "cy/tables.py": IMPORTS,
        "cy/train.py": f"{IMPORTS}from agent import Learner{FATAL_TRAINING}",
        "di/loop.py": IMPORTS + FATAL_TRAINING,
        "ed/both.py": IMPORTS + LEARNER.replace("Learner", "QLearner") + sarsa,
        "flo/agent.py": "class Learner:\n    def learn(",
    }
    write_files(tmp_path, files)
    results = qscope.grade(tmp_path, like="q-learning")
    expected = {
        "ann/homework.py": (True, "updates as", "Learner; skipped training and plots in lines 21-27"),
        "bob/homework.ipynb": (False, "no discount", "Learner; skipped training and magics in cells 2, 5"),
        "cy/agent.py": (True, "updates as", "Learner"),
        "di/loop.py": (False, "defines no class", ""),
        "ed/both.py": (True, "updates as", "QLearner"),
        "flo/agent.py": (False, "line 2: SyntaxError", ""),
    }
    assert [result["file"] for result in results] == [str(tmp_path / name) for name in expected]
    for result, (passed, reason, read_as) in zip(results, expected.values(), strict=True):
        assert (result["passed"], result["read_as"]) == (passed, read_as) and reason in result["reason"]
    assert results.skipped == {
        str(tmp_path / "cy/tables.py"): "a helper module",
        str(tmp_path / "cy/train.py"): "a script that imports a submission",
    }


@pytest.mark.long
def test_checkpoint_is_graded_only_with_trust_and_other_archives_are_skipped(tmp_path):
    from tests.policies.sb3_helpers import train_model

    train_model("DQN", qscope.make("cliff")).save(tmp_path / "ann.zip")
    zipfile.ZipFile(tmp_path / "photos.zip", "w").close()
    refused_results = qscope.grade(tmp_path, world="cliff")
    assert "--trust" in refused_results[0]["reason"] and list(refused_results.skipped) == [str(tmp_path / "photos.zip")]
    (result,) = qscope.grade(tmp_path, world="cliff", trust=True, seconds=600)
    assert result["score"] == qscope.evaluate(tmp_path / "ann.zip", "cliff", trust=True).score
    assert "as DQN" in result["read_as"]
