"""TD targets and losses, as pure functions of a batch.

Targets need no gradient, so they are compiled functions of arrays: NumPy's per-call overhead slows a step measurably.
"""

from typing import TYPE_CHECKING

import numpy as np

from qscope.core.jit import compiled_allocating
from qscope.core.mdp import Array

if TYPE_CHECKING:
    from torch import Tensor


@compiled_allocating
def compute_double_q_values(selector_q_values: Array, evaluator_q_values: Array) -> Array:
    """Return, for each row, the entry of `evaluator_q_values` at the greedy action of `selector_q_values`.

    See van Hasselt et al. (2016), "Deep Reinforcement Learning with Double Q-learning". With one array as both
    arguments, this is the maximum of Q-learning.
    """
    values = np.empty(len(selector_q_values))
    for row in range(len(values)):
        greedy_action = 0
        for action in range(1, selector_q_values.shape[1]):
            if selector_q_values[row, action] > selector_q_values[row, greedy_action]:
                greedy_action = action
        values[row] = evaluator_q_values[row, greedy_action]
    return values


@compiled_allocating
def compute_td_targets(rewards: Array, discounts: Array, next_values: Array) -> Array:
    """Return the n-step TD targets, `rewards` + `discounts` × `next_values`.

    `rewards` are discounted sums over n steps, and `discounts` are γⁿ, or 0 at a terminal state. See Sutton and Barto
    (2018), "Reinforcement Learning: An Introduction", chapter 7.
    """
    targets = np.empty(len(rewards))
    for row in range(len(targets)):
        targets[row] = rewards[row] + discounts[row] * next_values[row]
    return targets


def gather_action_values(q_values: "Tensor", actions: Array) -> "Tensor":
    """Return Q(s, a) as [batch, 1], from `q_values` [batch, action] and `actions` [batch, 1]."""
    import torch

    return q_values.gather(1, torch.from_numpy(actions))


def compute_mse_loss(predictions: "Tensor", targets: Array) -> "Tensor":
    """Return the mean squared TD error between `predictions` and `targets`.

    See Mnih et al. (2015), "Human-level control through deep reinforcement learning".
    """
    import torch

    return torch.nn.functional.mse_loss(predictions, torch.from_numpy(targets))
