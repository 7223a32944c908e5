import csv
from pathlib import Path

import numpy as np
import pytest

from qscope.storage.saves import read_save


@pytest.mark.long
def test_results_do_not_depend_on_the_core_count(qscope):
    line = "compare cliff --learner sarsa --learner q-learning --vary alpha=0.1,0.5 --seeds 3 --steps 5000 --json"
    single_core, dual_core = (qscope(f"{line} --cores {cores} --out {cores}").json["results"] for cores in (1, 2))
    assert [row | {"solved_seconds": 0} for row in single_core] == [row | {"solved_seconds": 0} for row in dual_core]
    assert Path("1/curves.csv").read_bytes() == Path("2/curves.csv").read_bytes()
    with open("1/curves.csv", encoding="utf-8") as file:
        runs = {(row["learner"], row["alpha"], row["seed"]) for row in csv.DictReader(file)}
    assert runs == {
        (name, alpha, seed) for name in ("sarsa", "q-learning") for alpha in ("0.1", "0.5") for seed in "012"
    }
    assert Path("1/curves.png").read_bytes().startswith(b"\x89PNG")


def test_default_output_is_a_new_directory(qscope, home):
    stdout = qscope("compare noisy --seeds 1 --steps 1 --cores 1").stdout
    assert str(home / "comparison") in stdout
    assert {path.name for path in home.rglob("*.*")} == {
        "curves.csv",
        "curves.png",
        "table.csv",
        "01 q-learning.qscope",
    }


@pytest.mark.long
def test_large_tables_are_transferred_intact_from_workers(qscope):
    for cores in 1, 2:
        assert qscope(f"compare fetch:12 --seeds 2 --steps 20000 --cores {cores} --out {cores}").exit_code == 0
    single_core, dual_core = (read_save(next(Path(cores).glob("agents/*"))).checkpoint.state_dict for cores in "12")
    assert single_core.keys() == dual_core.keys() and all(
        np.array_equal(single_core[name], dual_core[name]) for name in single_core
    )
