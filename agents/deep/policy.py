"""The policy of a Q-network with fixed parameters."""

import math
from typing import TYPE_CHECKING

import numpy as np

from qscope.agents.common.masks import apply_action_mask
from qscope.agents.common.policy import Arrays, Exploration, QPolicy
from qscope.core.mdp import Array, WorldSpec

if TYPE_CHECKING:
    from .networks import QNetwork

MAX_INPUT_ELEMENTS = 400_000  # in one forward pass; a larger batch is split


class QNetworkPolicy(QPolicy):
    """Holds its own copy of the weights in `parameters`."""

    exploration: Exploration

    def __init__(
        self, world_spec: WorldSpec, network: "QNetwork", parameters: Arrays, exploration: Exploration, units: str
    ) -> None:
        self.parameters = parameters
        self.exploration = exploration
        self.units_note = units
        self.network = network
        self.network_parameters = network.load_parameters(parameters["weights"])
        self.encoding = network.encoding
        self.world_spec = world_spec
        self._max_batch_size = max(1, MAX_INPUT_ELEMENTS // max(math.prod(network.encoding.shape), 100))

    def with_weights(self, weights: Array) -> "QNetworkPolicy":
        """Return a copy of this policy that has the flat array `weights`."""
        parameters = {**self.parameters, "weights": weights}
        return QNetworkPolicy(self.world_spec, self.network, parameters, self.exploration, self.units_note)

    def __call__(self, states: Array) -> Array:
        """Return the Q-values [state, action] of `states`."""
        size = self._max_batch_size
        if len(states) <= size:
            return self.compute_q_values(states)
        starts = range(0, len(states), size)
        return np.concatenate([self.compute_q_values(states[start : start + size]) for start in starts])

    def compute_q_values(self, observations: Array, encoded: Array | None = None) -> Array:
        """Return the Q-values of `observations` from one forward pass. `encoded` overrides their encoding."""
        with self.network.isolate_torch():
            inputs = self.network.prepare_inputs(observations, self.parameters, encoded)
            outputs = self.network.predict(self.network_parameters, inputs)
        return apply_action_mask(self.world_spec, observations, outputs * self.parameters["scale"])
