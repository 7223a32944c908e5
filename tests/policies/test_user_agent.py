import numpy as np
import pytest

from qscope.evaluation.evaluator import evaluate_policy
from qscope.game.worlds import BadInput, open_world
from qscope.policies.user_agent import UserAgent


@pytest.fixture
def create_agent(tmp_path):
    def create_agent(source, world="cliff"):
        path = tmp_path / "my agent.py"
        path.write_bytes(source.encode())
        return UserAgent(path, open_world(world))

    return create_agent


def test_agent_is_evaluated_against_the_exact_solution(create_agent):
    agent = create_agent("\ufeffdef q_values(state):\r\n    x, y = state\r\n    return [y == 3, 0.5, x == 11, 0]\r\n")
    metrics = evaluate_policy(agent.world, agent, 1)
    assert (metrics.score, metrics.solved, metrics.at_par) == (-13, True, 1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("world", "condition"),
    [
        ("fetch", "[type(part) for part in state] == [int] * 6"),
        ("cartpole", "[type(part) for part in state] == [float] * 4"),
        ("gym:FrozenLake-v1", "state == 0 and type(state) is int"),
        ("gym:Blackjack-v1", "[type(part) for part in state] == [int] * 3"),
    ],
)
def test_agent_receives_plain_python_states(create_agent, world, condition):
    agent = create_agent(f"def q_values(state): return [{condition}] * {open_world(world).n_actions}", world)
    assert agent(agent.world.observe(agent.world.sample_start(np.random.default_rng(0)))[None]).all()


def test_agent_may_print_unencodable_characters(create_agent, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    agent = create_agent("def q_values(state):\n    print('ε')\n    return [1, 2, 3, 4]")
    assert agent(np.array([[0, 3]])).tolist() == [[1, 2, 3, 4]]


def test_agent_imports_a_sibling_module(create_agent, tmp_path):
    (tmp_path / "agents.py").write_text("W = [1, 2, 3, 4]")  # a name that Qscope has too
    assert create_agent("import agents\ndef q_values(state): return agents.W")(np.zeros((1, 2))).tolist() == [
        [1, 2, 3, 4]
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def helper():\n    return 1 / 0\ndef q_values(state):\n    return helper()", "line 2: ZeroDivisionError"),
        ("\nimport not_installed_anywhere", "line 2: ModuleNotFoundError"),
        ("\n\ndef q_values(state:", "line 3: SyntaxError"),
        ("def q_values(state):\n    raise SystemExit(3)", "line 2: SystemExit"),
        ("def q_values(state):\n    raise ValueError('two\\nlines')", "ValueError: two lines"),
        ("import os\ndef q_values(state): os._exit(7)", "ended its process, with status 7"),
        ("def q_values(state): return input()", "line 1: EOFError"),
        ("x = 1", "no function q_values"),
        ("def q_values(state): return [1, 2]", "4 finite numbers"),
        ("def q_values(state): return [float('nan')] * 4", "4 finite numbers"),
        ("def q_values(state): pass", "returned a NoneType"),
        ("def q_values(state): return {0: 9, 1: 0}", "returned a dict"),
    ],
)
def test_error_names_file_and_line(create_agent, source, message):
    with pytest.raises(BadInput, match=f"my agent.py.*{message}"):
        create_agent(source)(np.zeros((1, 2)))


def test_missing_file_is_rejected(tmp_path):
    with pytest.raises(BadInput, match="no such file"):
        UserAgent(tmp_path / "gone.py", open_world("cliff"))


BEST_ACTION = "(2 if state[0] == 11 else 0 if state[1] == 3 else 1)"


@pytest.mark.parametrize(
    ("source", "has_q"),
    [
        (f"def act(state): return {BEST_ACTION}", False),
        (f"import numpy\ndef act(state): return numpy.array([{BEST_ACTION}]), None", False),
        (
            f"def probabilities(state): return [0.7 if action == {BEST_ACTION} else 0.1 for action in range(4)]",
            False,
        ),
        (
            f"def q_values(state): return [[0 if action == {BEST_ACTION} else float('-inf') for action in range(4)]]",
            True,
        ),
    ],
)
def test_act_and_probabilities_agents_have_no_value_estimate(create_agent, source, has_q):
    agent = create_agent(source)
    metrics = evaluate_policy(agent.world, agent, 1)
    assert (metrics.score, metrics.solved, metrics.estimate is not None) == (-13, True, has_q)


@pytest.mark.long
def test_stochastic_agent_is_evaluated_by_rollouts(create_agent):
    source = "import random\nrandom.seed(0)\n"
    source += f"def act(state): return {BEST_ACTION} if state[1] > 2 or random.random() < 0.5 else 3"
    agent = create_agent(source)
    metrics = evaluate_policy(agent.world, agent, 1)
    assert metrics.score < -30 and metrics.score_error > 0 and not metrics.solved


@pytest.mark.parametrize(
    ("source", "message"),
    [("def act(state): return 4", "from 0 to 3"), ("def probabilities(state): return [2, 1, 0, -1]", "sum to 1")],
)
def test_invalid_action_or_probabilities_are_rejected(create_agent, source, message):
    with pytest.raises(BadInput, match=message):
        create_agent(source)(np.zeros((1, 2)))
