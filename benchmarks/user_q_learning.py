"""A minimal user-defined Q-learning class."""

from collections import defaultdict
from typing import Any


class UserQLearning:
    def __init__(self, actions: int, alpha: float = 0.1, gamma: float = 0.99) -> None:
        self.q: dict[Any, list[float]] = defaultdict(lambda: [0.0] * actions)
        self.alpha = alpha
        self.gamma = gamma

    def q_values(self, state: Any) -> list[float]:
        return self.q[state]

    def learn(self, state: Any, action: int, reward: float, next_state: Any, terminated: bool) -> None:
        target = reward + (0 if terminated else self.gamma * max(self.q[next_state]))
        self.q[state][action] += self.alpha * (target - self.q[state][action])
