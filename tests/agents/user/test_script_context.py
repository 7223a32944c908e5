"""What a learner takes from the script around it: configuration objects, and calls between episodes."""

from collections import defaultdict

import pytest

import qscope
from qscope.agents.user.introspection import inspect_learner_class
from qscope.training.learner_registry import load_user_learner

pytestmark = pytest.mark.long

CONFIGURED = """
from dataclasses import dataclass
import numpy as np

@dataclass(frozen=True)
class Config:
    learning_rate: float
    discount_factor: float

class Agent:
    def __init__(self, env, config):
        self.q = np.zeros((env.observation_space.n, env.action_space.n))
        self.config = config

    def update(self, state, action, reward, next_state, done):
        target = reward + (not done) * self.config.discount_factor * self.q[next_state].max()
        self.q[state, action] += self.config.learning_rate * (target - self.q[state, action])

def main(env):
    agent = Agent(env, Config(learning_rate=0.9, discount_factor=0.93))
"""
DICT_CONFIGURED = (
    CONFIGURED.replace("Config(learning", "dict(learning")
    .replace(".discount_factor", '["discount_factor"]')
    .replace(".learning_rate", '["learning_rate"]')
)
DELAYED = """
from collections import defaultdict

class Agent:
    def __init__(self):
        self.Q = defaultdict(float)

    def update(self, state, action, reward, done):
        self.Q[state, action] = reward

def main(env, agent):
    agent.update(0, 0, 0.0, True)
    agent.update(1, None, None, None)
"""


def write_script(directory, source):
    (path := directory / "homework.py").write_text(source)
    return path


@pytest.mark.parametrize("source", [CONFIGURED, DICT_CONFIGURED], ids=["dataclass", "dict"])
def test_fields_of_a_configuration_are_settings(tmp_path, source):
    path = write_script(tmp_path, source)
    settings = load_user_learner(path).learner_class.Settings.model_fields
    assert (settings["alpha"].default, settings["gamma"].default) == (0.9, 0.93)
    assert not qscope.check(path, like="q-learning").findings
    swapped_source = source.replace("+= self.config", "+= (1 - self.config").replace(" * (target", ") * (target")
    (finding,) = qscope.check(write_script(tmp_path, swapped_source), like="q-learning").findings
    assert "swapped" in finding["text"]


def test_update_that_a_last_call_must_finish_is_refused(tmp_path):
    with pytest.raises(qscope.BadInput, match="relies on a last call with None"):
        load_user_learner(write_script(tmp_path, DELAYED))


class TraceAgent:
    def __init__(self):
        self.q = {}
        self.traces = {}

    def learn_traces(self, state, action, reward):
        self.q[state, action] = reward

    def reset_traces(self):
        self.traces = {}

    def reset(self):
        self.q = {}


def run_experiments(env, agent):
    for _ in range(10):
        agent.reset()
        for _ in range(100):
            env.reset()
            agent.reset_traces()
            for _ in range(50):
                agent.learn_traces(0, 0, 0)


def test_only_a_reset_that_the_script_calls_in_each_episode_is_a_hook():
    assert [hook.name for hook in inspect_learner_class(TraceAgent).exploring.episode_hooks] == ["reset_traces"]


RETURNING_SARSA = """
import numpy as np

class Agent:
    def __init__(self, env, alpha=0.1, gamma=0.9, epsilon=0.3):
        self.title = env.spec.name
        self.q = np.zeros((env.observation_space.n, env.action_space.n))
        self.alpha, self.gamma, self.epsilon = alpha, gamma, epsilon

    def act(self, state):
        return np.random.randint(self.q.shape[1]) if np.random.rand() < self.epsilon else self.q[state].argmax()

    def update(self, state, action, reward, next_state, done):
        choice = self.act(next_state)
        target = reward + (not done) * self.gamma * self.q[next_state, choice]
        self.q[state, action] += self.alpha * (target - self.q[state, action])
        return choice

def run_step(agent, *transition):
    action = agent.update(*transition)
"""


def test_action_that_the_update_returns_is_taken_unless_the_script_discards_it(tmp_path):
    assert not qscope.check(write_script(tmp_path, RETURNING_SARSA), like="sarsa").findings
    path = write_script(tmp_path, RETURNING_SARSA.replace("action = agent.update", "agent.update"))
    assert "some other action" in qscope.check(path, like="sarsa").findings[0]["text"]


def test_experiment_from_a_missing_module_is_skipped(tmp_path):
    script = "from course import Trial, env\nagent = Agent(env)\ntrial = Trial(agent)\ntrial.run_sarsa(9)\n"
    source = RETURNING_SARSA.replace("self.title = env.spec.name", "super(Agent, self).__init__()") + script
    assert not qscope.check(write_script(tmp_path, source), like="sarsa").findings


class EncodingAgent:
    def __init__(self):
        self.q = defaultdict(lambda: [0.0] * 4)

    def update(self, state, action, reward, next_state):
        values = self.q[f"key {state}"]
        values[action] += 0.5 * (reward + 0.9 * max(self.q[f"key {next_state}"]) - values[action])


class UninitializedAgent:
    def __init__(self):
        self.q = None

    def update(self, state, action, reward, next_state):
        self.q[state][action] += reward


@pytest.mark.parametrize(
    ("learner", "expected_text"),
    [(EncodingAgent, "under other keys, add `def q_values"), (UninitializedAgent, "initialize q in __init__")],
)
def test_unreadable_table_gets_advice_instead_of_a_diagnosis(learner, expected_text):
    (finding,) = qscope.check(learner, like="q-learning").findings
    assert expected_text in finding["text"] and "Likely bug" not in finding["text"]


def test_class_without_an_update_method_is_named(tmp_path):
    with pytest.raises(qscope.BadInput, match="Agent has the table q, but no method that takes a transition"):
        load_user_learner(write_script(tmp_path, RETURNING_SARSA.partition("    def update")[0]))
