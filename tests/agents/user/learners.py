"""Sample student learners: three correct versions of each algorithm, and known bugs as source edits."""

import inspect
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np


class PlainQ:
    def __init__(self, actions, alpha=0.5, gamma=0.95):
        self.q = defaultdict(lambda: [0.0] * actions)
        self.alpha = alpha
        self.gamma = gamma

    def q_values(self, state):
        return self.q[state]

    def learn(self, state, action, reward, next_state, terminated, truncated):
        next_value = max(self.q[next_state])
        target = reward + (0 if terminated else self.gamma * next_value)
        self.q[state][action] += self.alpha * (target - self.q[state][action])


class ArrayQ:
    def __init__(self, actions, seed, lr=0.1, discount=0.9, eps=1.0):
        self.random = np.random.default_rng(seed)
        self.table = self.random.normal(size=(12, 4, actions)).astype(np.float32)
        self.step_size = lr
        self.discount = discount
        self.eps = eps

    def q_values(self, state):
        x, y = state
        return self.table[x, y]

    def act(self, state):
        return self.random.integers(4) if self.random.random() < self.eps else self.table[state].argmax()

    def learn(self, *, next_state, terminated, state, action, reward):
        target = reward + self.discount * self.table[next_state].max() * (1 - terminated)
        self.table[state][action] = (1 - self.step_size) * self.table[state][action] + self.step_size * target
        self.eps = max(0.1, 0.999 * self.eps)


class ClassTableQ:
    """No arguments, and a table that belongs to the class."""

    q = {}

    def __init__(self, actions):
        self.actions = range(actions)

    def q_values(self, state):
        return (self.q.get((state, action), 1.0) for action in self.actions)

    def learn(self, state, action, reward, next_state, terminated):
        if not terminated:
            reward += 0.9 * max(self.q_values(next_state))
        old = self.q.get((state, action), 1.0)
        self.q[state, action] = old + 0.2 * (reward - old)


class PlainSarsa(PlainQ):
    def learn(self, state, action, reward, next_state, terminated, next_action):
        next_value = self.q[next_state][next_action]
        target = reward + (0 if terminated else self.gamma * next_value)
        self.q[state][action] += self.alpha * (target - self.q[state][action])


class DelayedUpdateSarsa(PlainQ):
    """Delays each update until the next action is known."""

    last = None

    def update_value(self, state, action, target):
        self.q[state][action] += self.alpha * (target - self.q[state][action])

    def learn(self, state, action, reward, next_state, terminated, truncated):
        if self.last:
            self.update_value(*self.last[:2], self.last[2] + self.gamma * self.q[state][action])
        self.last = None if terminated or truncated else (state, action, reward)
        if not self.last:
            self.update_value(state, action, reward + self.gamma * random.choice(self.q[next_state]) * (not terminated))


class SelfActingSarsa(PlainQ):
    """Selects its next action in `learn`, and returns it from `act`."""

    next_action = None

    def select_action(self, state):
        return random.randrange(4) if random.random() < 0.3 else int(np.argmax(self.q[state]))

    def act(self, state):
        return self.select_action(state) if self.next_action is None else self.next_action

    def learn(self, state, action, reward, next_state, terminated, truncated):
        next_action = self.select_action(next_state)
        target = reward + self.gamma * self.q[next_state][next_action] * (not terminated)
        self.q[state][action] += self.alpha * (target - self.q[state][action])
        self.next_action = None if terminated or truncated else next_action


class BasicExpectedSarsa:
    def __init__(self, actions, alpha=0.5, gamma=0.95, epsilon=0.1):
        self.q = defaultdict(lambda: [0.0] * actions)
        self.alpha = alpha
        self.gamma = gamma
        self.epsilon = epsilon

    def q_values(self, state):
        return self.q[state]

    def learn(self, state, action, reward, next_state, terminated):
        values = self.q[next_state]
        next_value = (1 - self.epsilon) * max(values) + self.epsilon * sum(values) / len(values)
        target = reward + (0 if terminated else self.gamma * next_value)
        self.q[state][action] += self.alpha * (target - self.q[state][action])


@dataclass
class DataclassExpectedSarsa:
    actions: int
    alpha: float = 0.1
    gamma: float = 1
    epsilon: float = 0.2

    def __post_init__(self):
        self.q = defaultdict(lambda: np.full(self.actions, 3, np.float32))

    def q_values(self, state):
        return self.q[state][None]

    def learn(self, **step):
        values = self.q[step["next_state"]]
        best = values == values.max()
        action_probs = self.epsilon / self.actions + (1 - self.epsilon) * best / best.sum()
        target = step["reward"] + (not step["terminated"]) * self.gamma * action_probs @ values
        row = self.q[step["state"]]
        row[step["action"]] += self.alpha * (target - row[step["action"]])


class DecayingExpectedSarsa(BasicExpectedSarsa):
    def learn(self, state, action, reward, next_state, terminated):
        self.alpha *= 0.99
        super().learn(state, action, reward, next_state, terminated)
        self.epsilon *= 0.98


class BasicMonteCarlo:
    def __init__(self, actions, alpha=0.1, gamma=0.95):
        self.q = defaultdict(lambda: [0.0] * actions)
        self.episode = []
        self.alpha = alpha
        self.gamma = gamma

    def q_values(self, state):
        return self.q[state]

    def learn(self, state, action, reward, terminated, truncated):
        self.episode.append((state, action, reward))
        if terminated or truncated:
            episode_return = 0
            for state, action, reward in reversed(self.episode):
                episode_return = reward + self.gamma * episode_return
                self.q[state][action] += self.alpha * (episode_return - self.q[state][action])
            self.episode = []


class AveragingMonteCarlo:
    def __init__(self, actions, gamma=0.9):
        self.actions = actions
        self.gamma = gamma
        self.returns = {}
        self.episode = []

    def q_values(self, state):
        return [np.mean(self.returns.get((state, action), [0])) for action in range(self.actions)]

    def learn(self, state, action, reward, terminated, truncated):
        self.episode.append(((state, action), reward))
        if terminated:
            pairs, rewards = zip(*self.episode, strict=True)
            for pair in set(pairs):
                later_rewards = rewards[pairs.index(pair) :]
                self.returns.setdefault(pair, []).append(
                    sum(self.gamma**age * step_reward for age, step_reward in enumerate(later_rewards))
                )
        if terminated or truncated:
            self.episode.clear()


class ForwardMonteCarlo(BasicMonteCarlo):
    def learn(self, state, action, reward, next_state, terminated, truncated):
        self.episode.append((state, action, reward))
        if terminated or truncated:
            rewards = [step[2] for step in self.episode] + [max(self.q[next_state]) * truncated]
            for time, (state, action, _) in enumerate(self.episode):
                episode_return = np.array(rewards[time:]) @ self.gamma ** np.arange(len(rewards) - time)
                self.q[state][action] += self.alpha * (episode_return - self.q[state][action])
            self.episode = []


CORRECT_LEARNERS = {
    "q-learning": (PlainQ, ArrayQ, ClassTableQ),
    "sarsa": (PlainSarsa, DelayedUpdateSarsa, SelfActingSarsa),
    "expected-sarsa": (BasicExpectedSarsa, DataclassExpectedSarsa, DecayingExpectedSarsa),
    "monte-carlo": (BasicMonteCarlo, AveragingMonteCarlo, ForwardMonteCarlo),
}
UPDATE_EXPRESSION = "self.alpha * (target - self.q[state][action])"
# (learner, old text, new text, expected part of the message)
KNOWN_BUGS = [
    (PlainQ, "self.gamma * next_value", "next_value", "no discount"),
    (PlainQ, "0 if terminated else ", "", "bootstrapping from a terminal state"),
    (PlainQ, "if terminated else", "if terminated or truncated else", "truncation treated as termination"),
    (PlainQ, "if terminated else", "if not terminated else", "terminated is inverted"),
    (PlainQ, "max(self.q[next_state])", "self.q[next_state][action]", "the action just taken"),
    (PlainQ, "max(self.q[next_state])", "np.argmax(self.q[next_state])", "argmax"),
    (PlainQ, "max(self.q[next_state])", "max(0, *self.q[next_state])", "starts from 0"),
    (PlainQ, "max(self.q[next_state])", "max(self.q[state])", "bootstraps from state"),
    (PlainQ, UPDATE_EXPRESSION, "self.alpha * target", "old value is not subtracted"),
    (PlainQ, f"+= {UPDATE_EXPRESSION}", f"= {UPDATE_EXPRESSION}", "= where += is meant"),
    (PlainQ, f"+= {UPDATE_EXPRESSION}", "= target", "no step size"),
    (PlainQ, UPDATE_EXPRESSION, "self.alpha * (self.q[state][action] - target)", "sign of the error"),
    (PlainQ, "self.q[state][action] +=", "unused =", "learn changes nothing"),
    (PlainQ, "self.q[state][action] +=", "self.q[next_state][action] +=", "it updates next_state"),
    (
        PlainQ,
        "reward + (0 if terminated else self.gamma * next_value)",
        "0 if terminated else reward + self.gamma * next_value",
        "last reward is lost",
    ),
    (PlainQ, "lambda: [0.0] * actions", "lambda: np.zeros(actions, int)", "holds integers"),
    (PlainQ, "lambda: [0.0] * actions", "lambda row=[0.0] * actions: row", "share one list"),
    (
        PlainQ,
        "= alpha\n        self.gamma = gamma",
        "= gamma\n        self.gamma = alpha",
        "alpha and gamma are swapped",
    ),
    (PlainQ, "self.gamma * next_value", "0.95 * next_value", "gamma is not used"),
    (PlainSarsa, "self.q[next_state][next_action]", "max(self.q[next_state])", "which is Q-learning"),
    (SelfActingSarsa, "else self.next_action", "else self.select_action(state)", "some other action"),
    (BasicExpectedSarsa, "(1 - self.epsilon) * max(values) + self.epsilon * sum", "sum", "unweighted mean"),
    (BasicExpectedSarsa, "sum(values) / len", "(sum(values) - max(values)) / len", "lacks its exploration probability"),
    (BasicMonteCarlo, "reversed(self.episode)", "self.episode", "go through the episode backward"),
    (BasicMonteCarlo, "reward + self.gamma * episode_return", "reward + episode_return", "no discount"),
    (BasicMonteCarlo, "reward + self.gamma * episode_return", "reward", "not added up"),
    (BasicMonteCarlo, "            self.episode = []", "", "never cleared"),
    (BasicMonteCarlo, "if terminated or truncated", "if terminated", "merged with the next"),
]
IMPORTS = "import random\nfrom collections import defaultdict\nfrom dataclasses import dataclass\nimport numpy as np\n"


def get_learner_source(learner):
    return IMPORTS + "\n".join(map(inspect.getsource, learner.__mro__[-2::-1]))


def write_learner_file(directory, learner, old_text="", new_text="", name="mine.py"):
    source = get_learner_source(learner)
    assert old_text in source
    head, _, tail = source.rpartition(old_text) if old_text else (source, "", "")
    (path := directory / name).write_text(head + new_text + tail, encoding="utf-8")
    return path


def get_reference_algorithm(learner):
    return next(algorithm for algorithm, versions in CORRECT_LEARNERS.items() if learner in versions)
