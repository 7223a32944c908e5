"""A comparison with failed runs, and the cache from which it resumes."""

import csv
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import qscope
from qscope.experiments import run_cache, trials
from qscope.storage.fingerprints import Fingerprint

LEARNER = """
import os
from collections import defaultdict
from pathlib import Path
import learner_constants

class Learner:
    def __init__(self, actions, seed, alpha=0.5):
        self.q, self.alpha, self.seed = defaultdict(lambda: [0.0] * actions), alpha, seed
        self.scale = float((Path(__file__).parent / "scale.txt").read_text()) * learner_constants.SCALE
    def q_values(self, state):
        return self.q[state]
    def learn(self, state, action, reward, next_state):
        if self.alpha == 0.9 and self.seed > 0:
            raise ZeroDivisionError("alpha is 0.9")
        self.q[state][action] += self.alpha * (self.scale * reward + max(self.q[next_state]) - self.q[state][action])
"""
OPTIONS = {"vary": {"alpha": [0.5, 0.9]}, "seeds": 2, "steps": 300, "epsilon": 0.1, "cores": 1}


@pytest.fixture
def learner_path(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "learner_constants", raising=False)
    (tmp_path / "learner_constants.py").write_text("SCALE = 1")
    (tmp_path / "scale.txt").write_text("1")
    (tmp_path / "learner.py").write_text(LEARNER)
    return tmp_path / "learner.py"


@pytest.fixture
def started_runs(monkeypatch):
    """The learner's class name, alpha and seed of every run that is trained."""
    runs = []
    compute_trial = trials._compute_trial

    def record_run(request, cancel_token):
        config = request.config
        runs.append(
            (str(config.learner).rpartition(":")[2], config.overrides["alpha"], config.seed + request.seed_offset)
        )
        return compute_trial(request, cancel_token)

    monkeypatch.setattr(trials, "_compute_trial", record_run)
    return runs


@pytest.mark.long
def test_a_failed_run_has_a_row_and_only_it_is_repeated(learner_path, started_runs):
    first = qscope.compare("cliff", ["sarsa", learner_path], **OPTIONS)
    assert [(row["seeds"], row["failed"]) for row in first.results] == [(2, 0), (2, 0), (2, 0), (1, 1)]
    assert "seed 1" in first.results[3]["failure"] and "line 15: ZeroDivisionError" in first.results[3]["failure"]
    started_runs.clear()
    second = qscope.compare("cliff", ["sarsa", learner_path], **OPTIONS)
    assert started_runs == [("Learner", 0.9, 1)]
    assert (second.results, second.curves) == (first.results, first.curves)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("learner.py", "* reward", "* -reward"), ("learner_constants.py", "1", "20"), ("scale.txt", "1", "2")],
)
def test_an_edit_repeats_the_runs_that_depend_on_the_file(learner_path, started_runs, name, old, new):
    qscope.compare("cliff", ["sarsa", learner_path], **OPTIONS)
    path = learner_path.with_name(name)
    path.write_text(path.read_text().replace(old, new))
    started_runs.clear()
    qscope.compare("cliff", ["sarsa", learner_path], **OPTIONS)
    assert started_runs == [("Learner", alpha, seed) for alpha in (0.5, 0.9) for seed in (0, 1)]


@pytest.mark.long
@pytest.mark.parametrize("change", [{"step_reward": -2}, {"epsilon": 0.2}, {"steps": 301}, {"episodes": 2}])
def test_a_changed_setting_repeats_every_run(learner_path, started_runs, change):
    qscope.compare("cliff", learner_path, **OPTIONS)
    qscope.compare("cliff", learner_path, **OPTIONS | change)
    assert started_runs[4:] == started_runs[:4]


@pytest.mark.long
def test_an_edited_maze_repeats_every_run(learner_path, started_runs, tmp_path):
    for text in ("S..G", "S..G", "S.G."):
        (tmp_path / "maze.txt").write_text(text)
        qscope.compare(tmp_path / "maze.txt", learner_path, **OPTIONS)
    assert len(started_runs) == 4 + 1 + 4


ENVIRONMENT = """
import gymnasium, numpy as np
from pathlib import Path

class FileRewardEnv(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    def __init__(self):
        self.price = float(next(Path(__file__).parent.glob("*.price")).read_text())
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}
    def step(self, action):
        return self.np_random.random(1, np.float32), 1 * action * self.price, True, False, {}
"""


@pytest.mark.long
@pytest.mark.parametrize("is_file", [True, False])
def test_an_environments_changed_code_or_data_repeats_every_run(learner_path, started_runs, tmp_path, is_file):
    path = tmp_path / "market.py"
    run_counts = []
    for price, factor in ((1, 1), (1, 1), (2, 1), (2, 3)):
        (tmp_path / "today.price").write_text(str(price))
        path.write_text(ENVIRONMENT.replace("1 * action", f"{factor} * action"))
        namespace = {"__name__": "notebook", "__file__": str(path)}
        exec(path.read_text(), namespace)
        started_runs.clear()
        qscope.compare(path if is_file else namespace["FileRewardEnv"], learner_path, **OPTIONS)
        run_counts.append(len(started_runs))
    assert run_counts == [4, 1, 4, 4]


def test_a_file_that_env_args_names_is_covered(tmp_path):
    path = tmp_path / "prices.csv"
    description = {"settings": {"env_args": {"sources": [str(path)]}}}
    world = SimpleNamespace(serialize=lambda: description, origin="market", source_path=None)
    digests = []
    for content in ("1", "1", "2"):
        path.write_text(content)
        run_cache._add_world(fingerprint := Fingerprint(), world)
        digests.append(fingerprint.get_digest())
    assert digests[0] == digests[1] != digests[2]


def test_the_source_of_a_package_installed_with_target_is_not_read(tmp_path):
    for name in ("target/library/__init__.py", "target/library/module.py", "target/library-1.dist-info/RECORD"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    fingerprint = Fingerprint()
    fingerprint.add_module("library", tmp_path / "target")
    assert list(fingerprint._file_statuses) == [tmp_path.resolve() / "target/library/__init__.py"]


@pytest.mark.long
def test_corrupt_cache_files_are_ignored(learner_path, started_runs, home):
    first = qscope.compare("cliff", learner_path, **OPTIONS)
    for path in home.rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    assert qscope.compare("cliff", learner_path, **OPTIONS).curves == first.curves
    assert len(started_runs) == 8


def test_a_comparison_in_which_every_run_fails_raises(learner_path):
    with pytest.raises(qscope.BadInput, match="ZeroDivisionError"):
        qscope.compare("cliff", learner_path, alpha=0.9, seed=1, seeds=2, steps=10, cores=1)


@pytest.mark.long
def test_cached_runs_save_the_same_agents_and_no_stale_file_remains(learner_path, tmp_path):
    options = OPTIONS | {"seed": 1}  # every run of the last row fails
    qscope.compare("cliff", ["sarsa", learner_path], **options)
    directory = qscope.compare("cliff", ["sarsa", learner_path], **options).save(tmp_path / "out")
    rows = list(csv.DictReader((directory / "table.csv").read_text().splitlines()))
    assert (rows[3]["failed"], rows[3]["score"], rows[3]["agent"]) == ("2", "", "")
    expected = qscope.train("cliff", "sarsa", alpha=0.9, epsilon=0.1, steps=300, seed=int(rows[1]["best_seed"]))
    actual = qscope.load(directory / rows[1]["agent"])
    assert all(
        np.array_equal(array, actual.run.learner.get_state_arrays()[name])
        for name, array in expected.run.learner.get_parameters().items()
    )
    expected.save(directory / "agents" / "mine.qscope")
    qscope.compare("cliff", ["q-learning", directory / rows[0]["agent"]], seeds=1, steps=10, cores=1).save(directory)
    assert {path.name for path in directory.rglob("*.*")} == {
        *("table.csv", "curves.csv", "curves.png", "01 q-learning.qscope"),
        *("mine.qscope", "01 sarsa alpha=0.5.qscope"),  # not outputs: the user's own file, and an input
    }


@pytest.mark.long
def test_a_run_that_ends_its_process_fails_alone(learner_path):
    learner_path.write_text(LEARNER.replace('raise ZeroDivisionError("alpha is 0.9")', "os._exit(0)"))
    rows = qscope.compare("cliff", learner_path, **OPTIONS | {"vary": {"alpha": [0.9, 0.5]}, "cores": 2}).results
    assert [(row["seeds"], row["failed"]) for row in rows] == [(1, 1), (2, 0)]
    assert rows[0]["failure"] == "seed 1: learner.py:Learner ended its process, with status 0 in learn"


@pytest.mark.long
def test_a_comparison_runs_inside_a_daemon_process(tmp_path, run_users_script):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, qscope\n"
        "def get_curves(cores): return qscope.compare('cliff', seeds=2, steps=500, cores=cores).curves\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.Pool(2) as pool: curves = pool.map(get_curves, [2, 2])\n"
        "    assert curves == [get_curves(1)] * 2\n"
    )
    run_users_script(tmp_path / "script.py")


CLASS_SOURCE = """
REWARD = 1
NAMES = {"left", "right", "up"}
def get_reward(): return REWARD
class Base:
    size = 3
class Environment(Base):
    def __init__(self, limit=10): super().__init__()
    @property
    def reward(self): return get_reward() + len(NAMES) + 0.5
"""


def compute_class_digest(source):
    namespace = {"__name__": "notebook"}
    exec(source, namespace)
    fingerprint = Fingerprint()
    fingerprint.add_value(namespace["Environment"])
    return fingerprint.get_digest()


@pytest.mark.parametrize(("old", "new"), [("= 1\n", "= 2\n"), ("3", "4"), ("10", "11"), ("0.5", "0.6"), ("+ l", "- l")])
def test_the_digest_of_a_class_covers_its_code_and_the_variables_that_it_reads(old, new):
    assert compute_class_digest(CLASS_SOURCE) == compute_class_digest(f"\n# a comment\n{CLASS_SOURCE}")
    assert compute_class_digest(CLASS_SOURCE) != compute_class_digest(CLASS_SOURCE.replace(old, new))


@pytest.mark.long
def test_the_digest_of_a_class_is_the_same_in_another_process():
    script = f"from {__name__} import *; print(compute_class_digest(CLASS_SOURCE))"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=qscope.ROOT, text=True)
    assert output.strip() == compute_class_digest(CLASS_SOURCE)
