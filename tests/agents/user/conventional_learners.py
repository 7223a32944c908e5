"""Correct Q-learning and SARSA classes in the styles of tutorials and homework."""

import random
from collections import defaultdict
from dataclasses import dataclass

import gymnasium
import numpy as np


class EnvAgent:
    """It keeps `env`, has required arguments, logs its errors, and decays ε in a method."""

    def __init__(self, env, learning_rate, start_epsilon, epsilon_decay=0.01, final_epsilon=0.1, discount_factor=0.9):
        self.env = env
        self.q_values = defaultdict(lambda: np.zeros(env.action_space.n))
        self.lr = learning_rate
        self.discount_factor = discount_factor
        self.epsilon = start_epsilon
        self.epsilon_decay = epsilon_decay
        self.final_epsilon = final_epsilon
        self.errors = []

    def get_action(self, obs):
        if np.random.random() < self.epsilon:
            return self.env.action_space.sample()
        return int(np.argmax(self.q_values[obs]))

    def update(self, obs, action, reward, terminated, next_obs):
        target = reward if terminated else reward + self.discount_factor * self.q_values[next_obs].max()
        self.errors.append(target - self.q_values[obs][action])
        self.q_values[obs][action] += self.lr * (target - self.q_values[obs][action])

    def decay_epsilon(self):
        self.epsilon = max(self.final_epsilon, self.epsilon - self.epsilon_decay)


class SizedAgent:
    """It indexes an array by an integer, and has a greedy `act` beside the method that explores."""

    def __init__(self, state_size, action_size, lr=0.5, gamma=0.9, exploration_rate=0.3, episodes=500, steps=99):
        self.Q = np.zeros((state_size, action_size))
        self.lr = lr
        self.gamma = gamma
        self.exploration_rate = exploration_rate
        self.episodes = episodes
        self.steps = steps

    def act(self, s):
        return self.Q[s].argmax()

    def choose_action(self, s):
        return random.randrange(self.Q.shape[1]) if random.random() < self.exploration_rate else self.act(s)

    def learn(self, s, a, r, s_, done):
        self.Q[s, a] += self.lr * (r + self.gamma * self.Q[s_].max() * (1 - done) - self.Q[s, a])


class PairAgent:
    """It takes a list of actions, fixes its hyperparameters, and has a getter and no termination flag."""

    def __init__(self, actions):
        self.actions = actions
        self.memory = {}
        self.alpha = 0.5
        self.gamma = 0.9
        self.epsilon = 0.3

    def get_q_value(self, state, action):
        return self.memory.get((state, action), 0.0)

    def select_action(self, state):
        if random.random() < self.epsilon:
            return random.choice(self.actions)
        return max(self.actions, key=lambda action: self.get_q_value(state, action))

    def update_q_table(self, state, action, reward, new_state):
        old = self.get_q_value(state, action)
        best = max(self.get_q_value(new_state, other) for other in self.actions)
        self.memory[state, action] = old + self.alpha * (reward + self.gamma * best - old)


class PairTableAgent(PairAgent):
    """Its dict has the usual name of a table."""

    def __init__(self, actions):
        super().__init__(actions)
        self.q_table = self.memory

    def get_q_value(self, state, action):
        return self.q_table.get((state, action), 0.0)


class GridAgent:
    """It indexes an array by a tuple."""

    def __init__(self, width, height, n_actions=4, alpha=0.5, gamma=0.9):
        self.q_table = np.zeros((width, height, n_actions))
        self.alpha = alpha
        self.gamma = gamma

    def update(self, state, action, reward, next_state, done):
        x, y = state
        future = 0 if done else self.q_table[next_state[0], next_state[1]].max()
        self.q_table[x, y, action] += self.alpha * (reward + self.gamma * future - self.q_table[x, y, action])


class LabelAgent:
    """It names its actions, and derives the keys of a nested plain dict from the states."""

    actions = ("north", "east", "south", "west")

    def __init__(self, alpha=0.5, gamma=0.9, epsilon=0.3):
        self.q = {}
        self.alpha, self.gamma, self.epsilon = alpha, gamma, epsilon

    def get_key(self, state):
        return f"cell {state}"

    def get_row(self, state):
        return self.q.setdefault(self.get_key(state), dict.fromkeys(self.actions, 0.0))

    def choose_action(self, state):
        row = self.get_row(state)
        return random.choice(self.actions) if random.random() < self.epsilon else max(row, key=row.get)

    def train(self, state, action, reward, next_state, done):
        row = self.get_row(state)
        row[action] += self.alpha * (
            reward + self.gamma * max(self.get_row(next_state).values()) * (not done) - row[action]
        )


@dataclass
class DataclassAgent:
    """It takes spaces, and ε belongs to its training loop."""

    observation_space: object
    action_space: object
    learning_rate: float = 0.5
    discount: float = 0.9

    def __post_init__(self):
        self.qtable = [[0.0] * self.action_space.n for _ in range(self.observation_space.n)]

    def take_action(self, state, epsilon):
        return self.action_space.sample() if random.random() < epsilon else int(np.argmax(self.qtable[state]))

    def step(self, state, action, reward, next_state, terminated):
        target = reward + self.discount * max(self.qtable[next_state]) * (not terminated)
        self.qtable[state][action] += self.learning_rate * (target - self.qtable[state][action])


class DerivedAgent(SizedAgent):
    def __init__(self, *args, name="derived", **kwargs):
        super().__init__(*args, **kwargs)


class LetterAgent(SizedAgent):
    """It returns a letter as its action, which its script turns into an index."""

    action_names = ("U", "R", "D", "L")

    def choose_action(self, s):
        return self.action_names[super().choose_action(s)]


class SarsaAgent(SizedAgent):
    def learn(self, s, a, r, s_, a_, done):
        self.Q[s, a] += self.lr * (r + self.gamma * self.Q[s_, a_] * (1 - done) - self.Q[s, a])


class PlannedSarsaAgent(SizedAgent):
    """Its update selects the next action, which `act` then returns."""

    def start_episode(self):
        self.planned = None

    def choose_action(self, s):
        return random.randrange(self.Q.shape[1]) if random.random() < self.exploration_rate else self.Q[s].argmax()

    def act(self, s):
        return self.choose_action(s) if self.planned is None else self.planned

    def learn(self, s, a, r, s_, done):
        self.planned = self.choose_action(s_)
        self.Q[s, a] += self.lr * (r + self.gamma * self.Q[s_, self.planned] * (1 - done) - self.Q[s, a])


class MonteCarloAgent:
    def __init__(self, nA, alpha=0.2, gamma=0.9):
        self.Q = defaultdict(lambda: np.zeros(nA))
        self.trajectory = []
        self.alpha = alpha
        self.gamma = gamma

    def update(self, state, action, reward, done):
        self.trajectory.append((state, action, reward))
        episode_return = 0
        while done and self.trajectory:
            state, action, reward = self.trajectory.pop()
            episode_return = reward + self.gamma * episode_return
            self.Q[state][action] += self.alpha * (episode_return - self.Q[state][action])


class ConstantEnv(gymnasium.Env):
    """Every step terminates in the start state. `index` selects the type of the observation."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, index=0):
        discrete = gymnasium.spaces.Discrete(3, start=1)
        self.observation_space, self.observation = (
            (discrete, 2),
            (gymnasium.spaces.Tuple([discrete, discrete]), (2, 3)),
            (gymnasium.spaces.Box(-1, 1, (3,)), np.full(3, 0.5, np.float32)),
        )[index]

    def reset(self, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, 1.0, True, False, {}


class MaskedCorridorEnv(gymnasium.Env):
    """Three steps with the reward -1, in each of which one of the two actions is legal."""

    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(2)

    def get_info(self):
        return {"action_mask": np.eye(2, dtype=np.int8)[self.position % 2]}

    def reset(self, seed=None, options=None):
        self.position = 0
        return 0, self.get_info()

    def step(self, action):
        assert action == self.position % 2
        self.position += 1
        return self.position, -1.0, self.position == 3, False, self.get_info()


Q_LEARNERS = (EnvAgent, SizedAgent, PairAgent, GridAgent, LabelAgent, DataclassAgent, DerivedAgent, LetterAgent)

# Its update returns the new value for the script to store, and a second class explores.
TWO_CLASS_SOURCE = """
from typing import NamedTuple
import gymnasium
import numpy as np

class Config(NamedTuple):
    rate: float
    gamma: float
    epsilon: float

config = Config(rate=0.75, gamma=0.85, epsilon=0.35)
rng = np.random.default_rng(7)
env = gymnasium.make("FrozenLake-v1", is_slippery=False)

class Table:
    def __init__(self, learning_rate, gamma, state_size, action_size):
        self.shape = state_size, action_size
        self.learning_rate = learning_rate
        self.gamma = gamma
        self.clear()

    def clear(self):
        self.qtable = np.zeros(self.shape)

    def update(self, state, action, reward, new_state):
        old = self.qtable[state, action]
        return old + self.learning_rate * (reward + self.gamma * self.qtable[new_state].max() - old)

class Explorer:
    def __init__(self, epsilon):
        self.epsilon = epsilon

    def choose_action(self, action_space, state, qtable):
        if rng.random() < self.epsilon:
            return action_space.sample()
        return rng.choice(np.flatnonzero(qtable[state] == qtable[state].max()))

def run(step_count):
    learner = Table(config.rate, config.gamma, env.observation_space.n, env.action_space.n)
    explorer = Explorer(epsilon=config.epsilon)
    env.action_space.seed(0)
    state, _ = env.reset()
    for _ in range(step_count):
        action = explorer.choose_action(env.action_space, state, learner.qtable)
        new_state, reward, terminated, truncated, _ = env.step(action)
        learner.qtable[state, action] = learner.update(state, action, reward, new_state)
        state = env.reset()[0] if terminated or truncated else new_state
    return learner.qtable
"""

# Its class reads the script's `env` and constants, and the script decays ε after every step.
GLOBALS_SOURCE = """
import gymnasium
import numpy as np

env = gymnasium.make("Blackjack-v1")
GAMMA = 0.7
total_steps = 1000

class Agent:
    def __init__(self, lr, epsilon, epsilon_decay):
        self.q_table = np.zeros((env.observation_space.n, env.action_space.n))
        self.lr = lr
        self.epsilon = epsilon
        self.epsilon_decay = epsilon_decay

    def get_action(self, obs):
        return env.action_space.sample() if np.random.rand() < self.epsilon else self.q_table[obs].argmax()

    def update(self, obs, action, reward, done, next_obs):
        target = reward + GAMMA * self.q_table[next_obs].max() * (not done)
        self.q_table[obs, action] += self.lr * (target - self.q_table[obs, action])

    def decay_epsilon(self):
        self.epsilon -= self.epsilon_decay

if __name__ == "__main__":
    first_epsilon = 1.0
    agent = Agent(0.3, first_epsilon, epsilon_decay=first_epsilon / (2 * total_steps))
    obs, _ = env.reset()
    for _ in range(total_steps):
        action = agent.get_action(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        agent.update(obs, action, reward, terminated, next_obs)
        agent.decay_epsilon()
        obs = env.reset()[0] if terminated or truncated else next_obs
"""

TORCH_SOURCE = """
import torch

class Agent:
    def __init__(self, n_states, n_actions, alpha=0.5, gamma=0.9):
        self.q_table = torch.zeros(n_states, n_actions, dtype=torch.float64)
        self.alpha, self.gamma = alpha, gamma

    def update(self, state, action, reward, next_state, done):
        target = reward + self.gamma * self.q_table[next_state].max() * (not done)
        self.q_table[state, action] += self.alpha * (target - self.q_table[state, action])
"""

# pandas is no dependency, so `Frame` has the few members of a DataFrame that such a learner and Qscope use.
FRAME_SOURCE = """
import numpy as np

class Index(list):
    get_loc = list.index

class Frame:
    def __init__(self):
        self.index, self.iloc = Index(), []

class Agent:
    def __init__(self, actions, learning_rate=0.5, reward_decay=0.9):
        self.actions, self.lr, self.gamma = actions, learning_rate, reward_decay
        self.q_table = Frame()

    def get_row(self, label):
        if label not in self.q_table.index:
            self.q_table.index.append(label)
            self.q_table.iloc.append(np.zeros(len(self.actions)))
        return self.q_table.iloc[self.q_table.index.get_loc(label)]

    def learn(self, s, a, r, s_):
        self.get_row(s)[a] += self.lr * (r + self.gamma * self.get_row(s_).max() - self.get_row(s)[a])
"""
