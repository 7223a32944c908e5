"""Q(s, a) = w · x(s, a), over named features or over tiles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qscope.agents.common.masks import apply_action_mask
from qscope.agents.common.policy import Arrays, Exploration, QPolicy
from qscope.agents.common.updates import TDUpdate
from qscope.core.jit import compiled
from qscope.core.mdp import Array, NamedFeatures, WorldSpec

from .tile_coding import TileCoder


@compiled
def _fill_feature_batch(fill_features: Callable[..., None], constants: Array, states: Array, features: Array) -> None:
    for row in range(len(states)):
        fill_features(constants, states[row], features[row])


@dataclass(frozen=True)
class LinearUpdate(TDUpdate):
    """A semi-gradient update: each weight changes by α × TD error × its feature."""

    features: tuple[float, ...] = ()
    before: tuple[float, ...] = ()

    @property
    def new_weights(self) -> tuple[float, ...]:
        return tuple(
            weight + self.weight_delta * feature for weight, feature in zip(self.before, self.features, strict=True)
        )

    @property
    def weight_delta(self) -> float:
        return (self.rate or 0) * (self.target - self.old)

    def format_rule(self) -> list[str]:
        return [self.format_error_rule(), "w ← w + α δ {features:x(s, a)}"]

    def format_rows(self) -> list[tuple[str, str]]:
        return [*self.format_error_rows(), ("α δ", "{rate:plain} × {error} = {weight_delta:plain}")]


@dataclass(frozen=True)
class TileUpdate(LinearUpdate):
    """A semi-gradient update over tiles, where every active feature is 1."""

    def format_rule(self) -> list[str]:
        return [self.format_error_rule(), "w ← w + α δ, for each active tile of {features:s}"]

    def format_rows(self) -> list[tuple[str, str]]:
        return [
            self.format_subject_row(),
            *self.format_error_rows(),
            ("per tile", "{rate:plain} × {error} = {weight_delta:plain}"),
            ("new Q", f"{{old}} + {len(self.features)} × {{weight_delta:plain}} = {{new}}"),
        ]


class LinearPolicy(QPolicy):
    def __init__(
        self, world_spec: WorldSpec, named_features: NamedFeatures, parameters: Arrays, exploration: Exploration
    ) -> None:
        self.named_features = named_features
        self.parameters = parameters
        self.exploration = exploration
        self._action_count = world_spec.n_actions

    def compute_features(self, states: Array) -> Array:
        """Return the features [state, action, feature] of `states`, with 0 for disabled features."""
        features = np.zeros((len(states), self._action_count * len(self.named_features.titles)))
        _fill_feature_batch(
            self.named_features.fill_features,
            self.named_features.constants,
            np.array(states, float, order="C"),
            features,
        )
        return (
            features.reshape(len(states), self._action_count, len(self.named_features.titles)) * self.parameters["used"]
        )

    def __call__(self, states: Array) -> Array:
        return (self.compute_features(states) * self.parameters["weights"]).sum(axis=2)


class TilePolicy(QPolicy):
    tile_coder: TileCoder

    def __init__(
        self, world_spec: WorldSpec, tile_coder: TileCoder, parameters: Arrays, exploration: Exploration
    ) -> None:
        self.tile_coder = tile_coder
        self.parameters = parameters
        self.exploration = exploration
        self._world_spec = world_spec
        self.weights = parameters["weights"].reshape(tile_coder.size, world_spec.n_actions)

    def __call__(self, states: Array) -> Array:
        return apply_action_mask(
            self._world_spec, states, self.weights[self.tile_coder.get_active_tiles(states)].sum(axis=1)
        )

    def compile_greedy_selector(self) -> tuple[Callable[..., int], Array] | None:
        return self.tile_coder.compile_greedy_selector(self._world_spec, self.weights)
