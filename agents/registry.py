"""The registry of built-in learners. None imports the game, and only planners read a transition model."""

from .common.learner import Learner
from .deep.dqn import DQN
from .linear.q_learning import LinearQ
from .linear.sarsa import LinearSarsa
from .planning.policy_iteration import PolicyIteration
from .planning.value_iteration import ValueIteration
from .policy_gradient.actor_critic import ActorCritic
from .policy_gradient.reinforce import Reinforce
from .tabular.double_q import DoubleQ
from .tabular.expected_sarsa import ExpectedSarsa
from .tabular.monte_carlo import MonteCarlo
from .tabular.q_learning import QLearning
from .tabular.sarsa import Sarsa
from .tabular.td import TD

LEARNERS: dict[str, type[Learner]] = {
    "q-learning": QLearning,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "double-q": DoubleQ,
    "monte-carlo": MonteCarlo,
    "linear-q": LinearQ,
    "linear-sarsa": LinearSarsa,
    "dqn": DQN,
    "actor-critic": ActorCritic,
    "reinforce": Reinforce,
    "value-iteration": ValueIteration,
    "policy-iteration": PolicyIteration,
    "td": TD,
}
