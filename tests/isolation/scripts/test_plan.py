"""Which statements run. The truth is what Python computes from the whole file."""

import random
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from qscope.isolation.scripts.cells import ScriptError
from qscope.isolation.scripts.execution import run_definitions
from qscope.isolation.scripts.plan import Request
from tests.isolation.scripts.samples import CORRIDOR, IMPORTS, LEARNER, format_notebook

PRELUDE = f"""{IMPORTS}
import pickle, random
random.seed(0)
np.random.seed(0)

class Dice:
    def step(self, action):
        return random.randrange(4), random.random()
"""
# Each leaves `get_row(state)` reading what a loop has trained, by a different route.
TRAINED_TABLES = {
    "item": "Q = np.zeros((4, 2))\nfor _ in range(9):\n s, r = env.step(0)\n Q[s, 0] += r\nget_row = lambda s: Q[s]",
    "row alias": "Q = np.zeros((4, 2))\nfor _ in range(9):\n s, r = env.step(0)\n row = Q[s]\n row += r\n"
    "def get_row(s): return Q[s]",
    "parameter": "def train(n, table):\n for _ in range(n):\n  s, r = env.step(0)\n  table[s][0] = r\n"
    "Q = [[0, 0] for _ in range(4)]\ntrain(9, table=Q)\ndef get_row(s): return Q[s]",
    "global": "def train():\n global Q\n Q = [env.step(0) for _ in range(4)]\nQ = None\ntrain()\n"
    "def get_row(s): return Q[s]",
    "result": "def train(): return [env.step(0) for _ in range(4)]\nQ = train()\ndef get_row(s): return Q[s]",
    "owner": "class Trainer:\n def __init__(self, q): self.q = q\n def run(self):\n  for s in range(4):"
    " self.q[s] = env.step(0)\nQ = {}\ntrainer = Trainer(Q)\ntrainer.run()\ndef get_row(s): return Q[s]",
    "bound method": "Q = {}\nget_row = Q.get\nfor s in range(4): Q.update({s: env.step(0)})",
    "derived": "Q = []\nfor s in range(4): Q.append(env.step(0))\nP = np.array(Q) * 2\ndef get_row(s): return P[s]",
    "default": "Q = {}\ndef get_row(s, table=Q): return table[s]\nfor s in range(4): Q[s] = env.step(0)",
    "member": "Q = [[0, 0] for _ in range(4)]\nfor row in Q: row[:] = env.step(0)\ndef get_row(s): return Q[s]",
    "attribute": "class Box: pass\nbox = Box()\nfor _ in range(2): setattr(box, 'q', [env.step(0)] * 4)\n"
    "def get_row(s): return box.q[s]",
    "file": "Q = [env.step(0) for _ in range(4)]\nwith open('q.pkl', 'wb') as out: pickle.dump(Q, out)\n"
    "with open('q.pkl', 'rb') as saved: P = pickle.load(saved)\ndef get_row(s): return P[s]",
    "reflection": "for s in range(4): Q = env.step(0)\ndef get_row(s): return globals()['Q']",
    "getter": "Q = {}\ndef get_table(): return Q\nfor s in range(4):\n table = get_table()\n table[s] = env.step(0)\n"
    "def get_row(s): return Q[s]",
}
OPAQUE_ROUTES = ("item", "bound method", "reflection")  # a call of `get_row` may change the table, so it runs too
DEMONSTRATION = """
import matplotlib.pyplot as plt
played = []
for _ in range(3):
    state, reward = env.step(q_values(0)[0])
    played.append(reward)
plt.plot(played)
input("Press Enter")
"""


def run_file(source, role, name="homework.py"):
    namespace = {"__name__": "homework"}
    note = run_definitions(Path(name).absolute(), source.encode(), Request(role, Path.cwd()), namespace)
    return namespace, note


def run_whole(source):
    exec(source, namespace := {"__name__": "homework"})
    return namespace


@pytest.fixture(autouse=True)
def isolated_process_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    yield
    random.setstate(python_state)
    np.random.set_state(numpy_state)
    gymnasium.registry.pop("Homework-v0", None)


@pytest.mark.parametrize("role", ["agent", "environment"])
@pytest.mark.parametrize("route", TRAINED_TABLES)
def test_training_that_a_definition_reads_is_run_and_the_rest_is_skipped(route, role):
    source = f"{PRELUDE}\nenv = Dice()\n{TRAINED_TABLES[route]}\ndef q_values(state): return list(get_row(state))\n"
    source += "class TableEnv(gymnasium.Env):\n def step(self, action): return q_values(action)\n"
    if role == "environment":
        source = source.replace("class Dice", "def create_dice():\n class Dice").replace("Dice()", "create_dice()")
        source = source.replace("random.random()\n", "random.random()\n return Dice()\n")
    namespace, note = run_file(source + DEMONSTRATION, role)
    values = [namespace["q_values"](state) for state in range(4)]
    assert values == list(map(run_whole(source)["q_values"], range(4)))
    if route not in OPAQUE_ROUTES:
        assert not namespace["played"] and note.startswith("skipped training, plots and prompts")


SETUPS = [
    "REWARDS = [0] * 4\nfor index in range(4): REWARDS[index] = -index",
    "import random\nrandom.seed(3)\nunused = random.random()\nREWARDS = [random.random() for _ in range(4)]",
    "REWARDS = [1, 2, 3, 4]\nnp.random.seed(1)\nnp.random.shuffle(REWARDS)",
    "REWARDS = {}\ndef reward_for(cell):\n return lambda f: REWARDS.update({cell: f()})\n"
    "@reward_for(1)\ndef first(): return 5",
    "REWARDS = [0] * 4\nexec('REWARDS[1] = 8')",
    "REWARDS = [0] * 4\nCorridor.step = lambda self, action: (0, 11, True, False, {})",
    "try:\n from missing_config import REWARDS\nexcept ImportError:\n REWARDS = [6] * 4",
    "REWARDS = [0, 1, 0, 0]\nif __name__ == '__main__':\n REWARDS = None\nelse:\n REWARDS[1] = 2",
    "REWARDS = [0, 2, 0, 0]\nprobe = Corridor()\nprobe.reset()\nfor _ in range(2): total = probe.step(1)[1] + 3\n"
    "REWARDS = [total] * 4",
]
ROLLOUTS = "\nenv = Corridor()\nsteps = 0\nwhile steps < 5:\n env.reset()\n reward = env.step(1)[1]\n steps += 1\n"


@pytest.mark.parametrize("layout", ["{setup}", "{setup}{rollouts}", "REWARDS = [0] * 4{rollouts}{setup}"])
@pytest.mark.parametrize("setup", SETUPS)
def test_setup_code_keeps_its_effect_before_and_after_skipped_rollouts(setup, layout):
    def get_first_reward(namespace):
        env = namespace["Corridor"]()
        env.reset()
        return env.step(1)[1]

    source = IMPORTS + CORRIDOR + layout.format(setup=setup, rollouts=ROLLOUTS)
    namespace, note = run_file(source, "environment")
    assert get_first_reward(namespace) == get_first_reward(run_whole(source))
    may_depend_on_rollouts = layout.endswith("{rollouts}{setup}") and re.search("random|exec|probe", setup)
    is_skipped = "rollouts" in layout and not may_depend_on_rollouts
    assert (namespace.get("steps") == 0, bool(note)) == (is_skipped, is_skipped)


def test_library_call_in_an_argument_does_not_make_training_needed():
    rollouts = ROLLOUTS + " recorder.record(np.cumsum([reward]), gymnasium.spaces.Discrete(2))"
    namespace, _ = run_file(f"{IMPORTS}REWARDS = np.zeros(4){CORRIDOR}recorder = None{rollouts}", "environment")
    assert namespace["steps"] == 0


def test_registration_after_the_training_applies():
    registration = "LIMIT = 7\ngymnasium.register('Homework-v0', Corridor, max_episode_steps=LIMIT)"
    run_file(f"{IMPORTS}REWARDS = [0] * 4{CORRIDOR}{ROLLOUTS}{registration}", "environment")
    assert gymnasium.spec("Homework-v0").max_episode_steps == 7


GLOBAL_LEARNER = """
import gymnasium
import numpy as np
import seaborn_that_is_missing as sns
env = gymnasium.make("FrozenLake-v1")
Q = np.zeros((16, env.action_space.n))
epsilon = 1.0

class Agent:
    def get_action(self, state):
        return env.action_space.sample() if np.random.random() < epsilon else Q[state].argmax()

    def update(self, state, action, reward, next_state):
        Q[state, action] += 1

    def play_games(self):
        for _ in range(9):
            self.update(0, 0, 0, 0)
"""


@pytest.mark.parametrize(
    "training",
    [
        "agent = Agent()\nfor _ in range(9):\n agent.update(0, 0, env.step(agent.get_action(0))[1], 0)\n epsilon /= 2",
        "def main():\n global epsilon\n for _ in range(9):\n  Agent().update(0, 0, 0, 0)\n  epsilon = 0.1\nmain()",
        "agent = Agent()\ntry:\n agent.play_games()\nexcept KeyboardInterrupt:\n pass",
    ],
)
def test_learner_starts_from_its_globals_as_they_were_before_its_training(training):
    Path("q.npy").write_text("trained")
    namespace, note = run_file(
        f"{GLOBAL_LEARNER}{training}\nepsilon = 0\nnp.save('q.npy', Q)\nsns.heatmap(Q)", "learner"
    )
    assert (namespace["Q"].shape, namespace["Q"].sum(), namespace["epsilon"]) == ((16, 4), 0, 1)
    assert Path("q.npy").read_text() == "trained"
    assert note.startswith("skipped training in lines") and "seaborn_that_is_missing (not installed)" in note


def test_learner_that_reads_a_trained_teacher_gets_it():
    student = "class Student(Learner):\n def q_values(self, state): return PRIOR\n"
    training = "teacher = Learner(2)\nfor _ in range(2): teacher.learn(0, 1, 8, 0, True)\nPRIOR = list(teacher.q[0])\n"
    namespace, note = run_file(IMPORTS + LEARNER + training + student, "learner")
    assert (namespace["PRIOR"], note) == ([0, 6], "")


def test_result_file_is_not_truncated_for_training_that_is_skipped():
    Path("log.csv").write_text("results")
    training = "log = open('log.csv', 'w')\nfor _ in range(9): log.write(Learner(2).learn(0, 0, 0, 0, True))"
    _, note = run_file(IMPORTS + LEARNER + training, "learner")
    assert (Path("log.csv").read_text(), note) == ("results", "skipped file output and training in lines 16-17")


@pytest.mark.parametrize(
    ("statement", "error_type"),
    [("1 / 0", ZeroDivisionError), ("from missing_config import defaultdict", ModuleNotFoundError)],
)
def test_error_is_raised_in_a_file_without_training(statement, error_type):
    with pytest.raises(error_type):
        run_file(f"{IMPORTS}{statement}{LEARNER}", "learner")


def test_error_in_a_script_is_raised_only_if_the_class_needs_the_statement():
    script = f"{IMPORTS}rate = 1 / 0{LEARNER}for _ in range(9): Learner(2).learn(0, 0, 0, 0, True)"
    assert run_file(script, "learner")[1].endswith("line 4, which raised ZeroDivisionError: division by zero")
    with pytest.raises(ZeroDivisionError):
        run_file(script.replace("alpha=0.5", "alpha=rate"), "learner")


@pytest.mark.parametrize(
    ("role", "expected"),
    [("learner", "defines no class"), ("agent", r"return q_table\[state\]"), ("environment", "as gym:ID")],
)
def test_bare_loop_is_refused_before_it_runs(role, expected):
    with pytest.raises(ScriptError, match=expected):
        run_file("import gym\nq_table = {}\nenv = gym.make('A-v0')\nwhile True: q_table[0] = env.step(0)", role)


def test_notebook_skips_magics_and_keeps_python_that_resembles_them():
    notebook = format_notebook(
        "!pip install gymnasium \\\n  seaborn\n%matplotlib inline\npip install tqdm\nfrom google.colab import drive",
        "%%bash\nexit 1",
        "%%time\nA = (17\n% 5)\nif A:\n    !echo it's\nB = '''\n!x\n%y'''\nfiles = !ls\n%time C = A + 1\nC?",
        "drive.mount('/content/drive')\ndisplay(A)\nif __name__ == '__main__':\n    D = 4",
        "def act(state): return 'old'",
        "  def act(state): return A, B, C, D",
    )
    namespace, note = run_file(notebook, "agent", "a.ipynb")
    assert (namespace["act"](0), note) == ((2, "\n!x\n%y", 3, 4), "skipped plots and magics in cells 2-5")


def test_needed_training_runs_without_its_display_packages():
    notebook = format_notebook(
        "from google.colab.output import clear\nfrom tqdm.notebook import trange\nimport missing_package",
        "total = 0\nfor step in trange(4, disable=True):\n    clear(wait=True)\n    total += step",
        "def act(state): return total",
    )
    assert run_file(notebook, "agent", "a.ipynb")[0]["act"](0) == 6


@pytest.mark.parametrize(
    ("broken_cell", "is_needed"),
    [("Answer: it is off-policy", False), ("class Learner:\n def (", True), ("RATE = 0.1 +", True)],
)
def test_cell_with_a_syntax_error_is_skipped_only_if_it_sets_nothing_needed(broken_cell, is_needed):
    notebook = format_notebook(IMPORTS + "RATE = 1", LEARNER.replace("0.5", "RATE"), broken_cell.replace(":", " is"))
    if is_needed:
        with pytest.raises(SyntaxError, match="cell 4"):
            run_file(notebook, "learner", "a.ipynb")
    else:
        notebook = notebook.replace("off-policy", "off policy")
        assert run_file(notebook, "learner", "a.ipynb")[1] == "skipped cell 4, which has a syntax error"


@pytest.mark.parametrize("content", ["", "print(1)", "[]", '{"worksheets": []}', '{"cells": [{"cell_type": "code"}]}'])
def test_file_that_is_no_notebook_is_refused(content):
    with pytest.raises(ScriptError, match="a.ipynb is not a notebook"):
        run_file(content, "learner", "a.ipynb")
