"""An immutable copy of everything that a deep learner's last step computed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qscope.agents.common.learner import Learner
from qscope.agents.common.policy import Policy
from qscope.agents.deep.base import DeepQLearner
from qscope.agents.deep.policy import MAX_INPUT_ELEMENTS, QNetworkPolicy
from qscope.agents.deep.settings import DQNSettings
from qscope.core.mdp import Array, Encoding

MIN_SAMPLE_SIZE = 48
MAX_SAMPLE_SIZE = 1024


def compute_sample_size(encoding: Encoding) -> int:
    """Return how many observations in `encoding` an analysis can process several times a second."""
    return min(max(MAX_INPUT_ELEMENTS // math.prod(encoding.shape), MIN_SAMPLE_SIZE), MAX_SAMPLE_SIZE)


@dataclass(frozen=True, eq=False)
class TracedUpdate:
    """One gradient step, in reward units. Each array of the batch has a row for each transition."""

    number: int  # counted from 1
    settings: DQNSettings
    learning_rate: float
    observations: Array
    actions: Array
    rewards: Array  # discounted sums over `step_counts` steps
    step_counts: Array
    discounts: Array  # γⁿ, or 0 at a terminal state
    next_observations: Array
    ages: Array  # the number of transitions that were stored after each
    next_values: Array
    targets: Array
    loss: float
    gradient: Array  # of `loss`, flat like the weights
    online_after: QNetworkPolicy
    online_weights_before: Array
    target_weights_before: Array
    target_weights_after: Array

    @cached_property
    def online_before(self) -> QNetworkPolicy:
        return self.online_after.with_weights(self.online_weights_before)

    @cached_property
    def target_before(self) -> QNetworkPolicy:
        """The network that computed `next_values`, which is the online one if there is no target network."""
        if not self.settings.target_network:
            return self.online_before
        return self.online_after.with_weights(self.target_weights_before)

    @cached_property
    def target_after(self) -> QNetworkPolicy:
        if not self.settings.target_network:
            return self.online_after
        return self.online_after.with_weights(self.target_weights_after)

    @cached_property
    def predictions(self) -> Array:
        """Q(s, a) before the step."""
        return self._compute_action_values(self.online_before)

    @cached_property
    def new_predictions(self) -> Array:
        """Q(s, a) after the step."""
        return self._compute_action_values(self.online_after)

    @property
    def is_double(self) -> bool:
        return self.settings.double and self.settings.target_network

    def select_next_action(self, row: int) -> int:
        """Return the action a′ whose value the target of transition `row` uses."""
        selector = self.online_before if self.is_double else self.target_before
        return int(selector(self.next_observations[row : row + 1])[0].argmax())

    def _compute_action_values(self, policy: QNetworkPolicy) -> Array:
        return np.take_along_axis(policy(self.observations), self.actions[:, None], 1)[:, 0]


@dataclass(frozen=True, eq=False)
class StepTrace:
    replay_size: int  # the number of transitions that can be sampled
    replay_capacity: int
    replay_observations: Array  # of evenly spaced transitions
    update: TracedUpdate | None
    has_untraced_update: bool  # the step made an update before tracing began


def trace_last_step(learner: Learner, policy: Policy) -> StepTrace | None:
    """Return the last step of `learner`, whose current policy is `policy`, or None unless it is tracing."""
    if not (learner.is_tracing and isinstance(learner, DeepQLearner) and isinstance(policy, QNetworkPolicy)):
        return None
    buffer = learner.replay_buffer
    capacity = learner.settings.replay_size
    indices = buffer.get_strided_indices(compute_sample_size(policy.encoding), capacity)
    return StepTrace(
        min(buffer.size, capacity),
        capacity,
        buffer.decode_observations(buffer.storage.observations[indices, 0]),
        _copy_update(learner, policy),
        learner.has_untraced_update,
    )


def _copy_update(learner: DeepQLearner, policy: QNetworkPolicy) -> TracedUpdate | None:
    trace = learner.update_trace
    if trace is None:
        return None
    buffer = learner.replay_buffer
    result = learner.update_result
    samples = trace.batch.samples.copy()
    observations, next_observations = (buffer.decode_observations(rows.copy()) for rows in trace.batch.observations)
    return TracedUpdate(
        number=result.update_count,
        settings=trace.settings,
        learning_rate=trace.learning_rate,
        observations=observations,
        actions=trace.batch.actions[:, 0].copy(),
        rewards=samples["reward"],
        step_counts=samples["n_steps"],
        discounts=samples["discount"],
        next_observations=next_observations,
        ages=(buffer.counters["stored"] - 1 - samples["index"]) % len(buffer.storage.transitions),
        next_values=result.next_values,
        targets=result.targets,
        loss=result.loss,
        gradient=learner.optimizer.get_gradient() * learner.value_scale.item() ** 2,
        online_after=policy,
        online_weights_before=trace.online_weights,
        target_weights_before=trace.target_weights,
        target_weights_after=learner.target.get_state(),
    )
