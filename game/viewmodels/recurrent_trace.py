"""The outputs of a policy with a hidden state, along an episode that can be rewound and branched."""

import time
from dataclasses import dataclass

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.mdp import Array

from .episode import Episode, Transition
from .scene import get_policy_observation

HIDDEN_STATE_INTERVAL = 32  # steps between retained hidden states, which are large for a stack of images
CATCH_UP_SECONDS = 0.01  # for each poll


@dataclass(eq=False)
class TraceStep:
    previous_transition: Transition | None
    action_scores: Array
    state_value: float | None
    next_hidden_state: Array | None


class RecurrentTrace:
    """The steps of `policy` in one episode, by cursor."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._steps: list[TraceStep] = []

    def _discard_replaced_steps(self, episode: Episode) -> None:
        steps = self._steps
        del steps[len(episode.transitions) + 1 :]
        while len(steps) > 1 and steps[-1].previous_transition is not episode.transitions[len(steps) - 2]:
            steps.pop()

    def _append_step(self, episode: Episode) -> bool:
        """Compute the first missing step, and return whether the policy has responded."""
        steps = self._steps
        while steps and steps[-1].next_hidden_state is None:
            steps.pop()
        cursor = len(steps)
        hidden_state = steps[-1].next_hidden_state if steps else np.zeros(self.policy.hidden_size)
        assert hidden_state is not None
        observation = get_policy_observation(episode.world, episode.get_state_at(cursor), self.policy)
        output = self.policy.poll_step(observation, hidden_state)
        if output is None:
            return False
        if cursor % HIDDEN_STATE_INTERVAL:
            steps[-1].next_hidden_state = None
        transition = episode.transitions[cursor - 1] if cursor else None
        value = None if output.state_values is None else float(output.state_values[0])
        steps.append(TraceStep(transition, output.action_scores[0], value, output.hidden_states[0]))
        return True

    def poll_step(self, episode: Episode) -> TraceStep | None:
        """Return the step at the cursor of `episode`, or None while it or an earlier one is being computed."""
        self._discard_replaced_steps(episode)
        deadline = time.perf_counter() + CATCH_UP_SECONDS
        while len(self._steps) <= episode.cursor:
            if time.perf_counter() > deadline or not self._append_step(episode):
                return None
        return self._steps[episode.cursor]
