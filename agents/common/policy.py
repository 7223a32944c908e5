"""Policies, which map states to action scores: Q-values or action probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from qscope.core.mdp import Array

from .exploration import fill_action_probs

Arrays = Mapping[str, Array]


class PolicyStep(NamedTuple):
    """The outputs of a policy for one step of a batch of episodes."""

    action_scores: Array
    state_values: Array | None
    hidden_states: Array  # for the next step


class Policy(ABC):
    """An immutable policy, which any thread may call."""

    has_q_values = False  # whether its action scores are Q-values, in the world's reward units
    units_note = ""  # a sentence that names the units, if they differ
    has_state_values = False  # whether it stores V(s), separately from any Q-values
    target_policy_probs: Array | None = None  # π [state index, action] of the fixed policy that V evaluates
    has_action_probs = True  # False if its exploration distribution is unknown
    is_stochastic = False  # its action scores for one state differ between calls
    # The length of the hidden state that it carries through an episode, from zeros. A plain call is a first step.
    hidden_size = 0
    code_owner: object = None  # set if it runs user code, which may be slow or hang
    supported_states: Array | None = None  # the states that it is defined on; None for all
    observe: Callable[[Any], Array] | None = None  # its observation function, if not the world's default
    tile_coder: Any = None  # its TileCoder, if any
    parameters: Arrays = {}

    @abstractmethod
    def __call__(self, states: Array) -> Array:
        """Return the action scores [state, action] for `states`. The greedy action is the first maximum."""

    def compute_state_values(self, states: Array) -> Array:
        """Return V for `states`. Requires `has_state_values`."""
        raise NotImplementedError

    def compute_arrow_scores(self, states: Array) -> Array | None:
        """Return the scores for a map's arrows in `states`, or None to use the action scores."""
        return None

    def compile_greedy_selector(self) -> tuple[Callable[..., int], Array] | None:
        """Return a compiled function (constants, state) → greedy action and its constants, or None."""
        return None

    def poll_action_scores(self, state: Array) -> Array | None:
        """Return the action scores for `state`. With a `code_owner`, return None until they are ready."""
        return self(state[None])[0]

    def poll_state_value(self, state: Array) -> float | None:
        """Return V for `state`. With a `code_owner`, it may return None until that is ready."""
        return float(self.compute_state_values(state[None])[0])

    def step_episodes(self, states: Array, hidden_states: Array, with_values: bool = False) -> PolicyStep:
        """Return the outputs for `states` after `hidden_states`, with V if `with_values`. Requires `hidden_size`."""
        raise NotImplementedError

    def poll_step(self, state: Array, hidden_state: Array) -> PolicyStep | None:
        """Return `step_episodes` for `state` and `hidden_state`, or None until it is ready. Requires `hidden_size`."""
        raise NotImplementedError

    def close(self) -> None:
        return

    def compute_action_probs(self, action_scores: Array) -> Array:
        """Return π(a|s) for one state's `action_scores`, which already are π unless they are Q-values."""
        return action_scores

    def sample_action(self, action_scores: Array, rng: np.random.Generator) -> int:
        probabilities = self.compute_action_probs(action_scores)
        return int(rng.choice(len(probabilities), p=probabilities / probabilities.sum()))


class Exploration(NamedTuple):
    strategy: int
    level: float  # ε, or the temperature


class QPolicy(Policy):
    """A policy that is greedy in its Q-values, unless `exploration` is set."""

    has_q_values = True
    exploration: Exploration | None = None

    def compute_action_probs(self, action_scores: Array) -> Array:
        probabilities = np.zeros(len(action_scores))
        if self.exploration:
            fill_action_probs(action_scores, *self.exploration, probabilities)
        else:
            probabilities[action_scores.argmax()] = 1
        return probabilities


class QFunction(QPolicy):
    """A policy that wraps a function from a batch of states to Q-values."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self._function = function

    def __call__(self, states: Array) -> Array:
        return self._function(states)


class ProbabilityFunction(Policy):
    """A policy that wraps a function from a batch of states to action probabilities."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self._function = function

    def __call__(self, states: Array) -> Array:
        return self._function(states)
