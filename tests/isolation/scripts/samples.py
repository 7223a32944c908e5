"""The parts of homework scripts and notebooks."""

import json

LEARNER = """
class Learner:
    def __init__(self, actions, alpha=0.5, gamma=0.95):
        self.q = defaultdict(lambda: [0.0] * actions)
        self.alpha, self.gamma = alpha, gamma

    def q_values(self, state):
        return self.q[state]

    def learn(self, state, action, reward, next_state, terminated):
        target = reward + (0 if terminated else self.gamma * max(self.q[next_state]))
        self.q[state][action] += self.alpha * (target - self.q[state][action])
"""
UNDISCOUNTED_LEARNER = LEARNER.replace("self.gamma * ", "")
IMPORTS = "from collections import defaultdict\nimport gymnasium\nimport numpy as np\n"
# It ends the process, so a result proves that it was skipped, at any speed of the machine.
FATAL_TRAINING = """
env = gymnasium.make("FrozenLake-v1")
agent = Learner(env.action_space.n)
returns = []
for episode in range(100_000):
    __import__("os")._exit(7)
    state, _ = env.reset()
    next_state, reward, terminated, truncated, _ = env.step(0)
    agent.learn(state, 0, reward, next_state, terminated)
    returns.append(reward)
"""
CORRIDOR = """
class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.position = 0
        return 0, {}

    def step(self, action):
        self.position = max(self.position + 2 * action - 1, 0)
        return self.position, REWARDS[self.position], self.position == 3, False, {}
"""


def format_notebook(*sources):
    """Return a notebook with a Markdown cell and then a code cell for each of `sources`, so the first is cell 2."""
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["# Homework 3\n", "class Learner: …"]}]
    for source in sources:
        lines = source.strip("\n").splitlines(keepends=True)
        cells.append({"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": lines})
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, indent=1)


def write_files(directory, files):
    """Write each text of `files` under `directory`, and return the path of the first."""
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return directory / next(iter(files))
