"""Scripts and notebooks in workers, through the API."""

import pytest

import qscope
from qscope.game.services.file_watcher import FileWatcher
from qscope.game.worlds.python_files import detect_python_file_type
from qscope.storage.fingerprints import Fingerprint
from qscope.training.learner_registry import load_user_learner
from tests.isolation.scripts.samples import (
    CORRIDOR,
    FATAL_TRAINING,
    IMPORTS,
    LEARNER,
    UNDISCOUNTED_LEARNER,
    format_notebook,
    write_files,
)

BOTH = f"{IMPORTS}REWARDS = [-1, -1, -1, 5]{CORRIDOR}{LEARNER}{FATAL_TRAINING}"
TUTORIAL_LEARNER = "import gymnasium\nclass A:\n def update(self, obs, action, reward, next_obs): pass\nq_values = {}\n"


@pytest.mark.parametrize(
    ("source", "entry_name", "preferred", "expected"),
    [
        (TUTORIAL_LEARNER, "", None, "learner"),
        (TUTORIAL_LEARNER + "class Grid:\n def step(self, a): pass\n def reset(self): pass", "", None, "learner"),
        (TUTORIAL_LEARNER + "class B(A): pass", ":B", None, "learner"),
        (TUTORIAL_LEARNER + "act = A().get_action", "", None, "agent"),
        (CORRIDOR + "    def update(self, x, y, z): pass", "", None, "world"),
        (BOTH, "", None, "world"),
        (BOTH, "", "learner", "learner"),
        (BOTH, ":Learner", None, "learner"),
        (BOTH, ":Corridor", "learner", "world"),
        ("import gymnasium\ndef q_values(state): pass", "", None, "agent"),
        ("from walk import Walk\ndef make_env(): pass", "", None, "world"),
    ],
)
def test_file_type_of_a_script_and_of_a_notebook(tmp_path, source, entry_name, preferred, expected):
    for name, text in ("a.py", source), ("a.ipynb", format_notebook("!pip install x", source)):
        assert detect_python_file_type(f"{write_files(tmp_path, {name: text})}{entry_name}", preferred) == expected


@pytest.mark.long
def test_notebook_is_an_environment_and_a_learner_and_its_note_is_logged_once_for_each(tmp_path, caplog):
    path = write_files(tmp_path, {"both.ipynb": format_notebook("%matplotlib inline", BOTH)})
    results = qscope.compare(path, f"{path}:Learner", seeds=2, steps=2000, epsilon=0.3, cores=2).results
    assert results[0]["score"] == -1 - 1 + 5
    assert caplog.text.count("both.ipynb: skipped training and magics in cells 2-3") == 2


@pytest.mark.long
@pytest.mark.parametrize(
    ("statement", "expected"),
    [("1 / 0", "a.ipynb, cell 4, line 3: ZeroDivisionError"), ("os.abort()", "a.ipynb, cell 4, line 3")],
)
def test_error_and_crash_name_the_cell_and_its_line(tmp_path, statement, expected):
    notebook = format_notebook(
        "!ls\nimport os", "not python at all", f"# policy\ndef act(state):\n    {statement}", "1"
    )
    with pytest.raises(qscope.BadInput, match=expected):
        qscope.evaluate(write_files(tmp_path, {"a.ipynb": notebook}), "cliff")


@pytest.mark.long
@pytest.mark.parametrize(
    ("import_line", "base"),
    [("from first import Learner", "Learner"), ("import first", "first.Learner"), ("from second import *", "Learner")],
)
def test_training_in_an_imported_module_is_skipped(tmp_path, caplog, import_line, base):
    files = {
        "mine.py": f"{import_line}\nclass Mine({base}): pass",
        "first.py": IMPORTS + LEARNER + FATAL_TRAINING,
        "second.py": "from first import *",
    }
    assert not qscope.check(write_files(tmp_path, files), like="q-learning").findings
    assert "first.py: skipped training in lines 20-25" in caplog.text


CLIFF_TRAINING = """
import gymnasium
from table import ROUTE
env = gymnasium.make("CliffWalking-v1")
state, _ = env.reset()
for action in [0] + [1] * 11 + [2]:
    ROUTE[state % 12, state // 12] = action
    state = env.step(action)[0]
"""


@pytest.mark.long
@pytest.mark.parametrize("imports", ["from trainer import ROUTE", "import trainer\nfrom table import ROUTE"])
def test_agent_gets_the_table_that_an_imported_module_trains(tmp_path, imports):
    agent = f"{imports}\ndef act(state): return ROUTE.get(tuple(state), 0)"
    files = {"agent.ipynb": format_notebook(agent), "trainer.py": CLIFF_TRAINING, "table.py": "ROUTE = {}"}
    assert qscope.evaluate(write_files(tmp_path, files), "cliff").score == -13


@pytest.mark.long
def test_open_notebook_keeps_its_version_and_an_edit_is_noticed(tmp_path):
    path = write_files(tmp_path, {"a.ipynb": format_notebook(IMPORTS, UNDISCOUNTED_LEARNER, LEARNER)})
    learner = load_user_learner(path)
    path.write_text(format_notebook(IMPORTS, LEARNER.replace("self.alpha *", "0 *")))
    assert FileWatcher(learner.learner_class.code.sources).poll()
    assert qscope.compare("cliff", learner, seeds=2, steps=10_000, epsilon=0.1, cores=2).results[0]["score"] == -13


def test_fingerprint_covers_the_modules_that_a_notebook_imports(tmp_path):
    digests = set()
    for alpha in 1, 2:
        files = {"a.ipynb": format_notebook("!ls\nimport rates"), "rates.py": f"ALPHA = {alpha}"}
        (fingerprint := Fingerprint()).add_file(write_files(tmp_path, files))
        digests.add(fingerprint.get_digest())
    assert len(digests) == 2


@pytest.mark.long
def test_learner_and_agent_may_import_the_old_gym(tmp_path):
    learner = "import gym\n" + IMPORTS + LEARNER.replace("actions,", "actions: gym.Space,")
    assert not qscope.check(write_files(tmp_path, {"learner.py": learner}), like="q-learning").findings
    agent = CLIFF_TRAINING.replace("gymnasium", "gym").replace("state, _ = env.reset()", "env.reset()\nstate = 36")
    files = {"agent.py": f"{agent}def act(state): return ROUTE.get(tuple(state), 0)", "table.py": "ROUTE = {}"}
    assert qscope.evaluate(write_files(tmp_path, files), "cliff").score == -13
