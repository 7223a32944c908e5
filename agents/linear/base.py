"""The base of the linear learners (Sutton and Barto, chapters 9 and 10): weights and semi-gradient updates."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from qscope.agents.common.acting import Actor, get_discount, should_continue, struct_to_dict
from qscope.agents.common.exploration import compute_scheduled_alpha
from qscope.agents.common.learner import Diverged, Learner
from qscope.agents.common.masks import is_illegal
from qscope.agents.common.policy import Arrays, Policy
from qscope.agents.common.settings import define_setting
from qscope.agents.common.statistics import record_td_operands
from qscope.agents.common.updates import MAX_NEXT_Q, TDUpdate
from qscope.core.jit import inlined, specialize_function
from qscope.core.mdp import ILLEGAL_VALUE, Array, WorldSpec

from .policies import LinearPolicy, LinearUpdate, TilePolicy, TileUpdate
from .settings import DIVERGENCE_THRESHOLD, WeightSettings
from .tile_coding import TileCoder, get_active_tile

FeatureFunction = Callable[..., None] | None  # of named features; None for tiles


def _parse_feature_names(value: Any) -> Any:
    return sorted({*value.replace(",", " ").replace("+", " ").split()} - {"none"}) if isinstance(value, str) else value


class LinearSettings(WeightSettings):
    panel_fields = ("alpha", "gamma", "epsilon")
    unused_fields = ("initial_q",)
    evaluation_fields = ("gamma", "without")

    without: Annotated[tuple[str, ...], BeforeValidator(_parse_feature_names)] = define_setting(
        (), "Features off", "The features to disable, as in ghost,prey."
    )


class LinearModel(NamedTuple):
    """The weights, and x(s, a) as sparse `features` with their `weight_indices`.

    Named features have fixed indices. Tile features all have the value 1.
    """

    weights: Array
    constants: Array  # those of the named features, or the tiles' grid
    feature_mask: Array  # 1 for a feature that is on, and 0 for one that is off
    features: Array  # scratch: [action, feature], flat
    weight_indices: Array  # likewise
    values: Array  # scratch
    pending_features: Array  # of the step that awaits its update
    pending_indices: Array
    update_terms: Array  # [0] the features of the last update, and [1] their weights before it


@inlined
def compute_action_values(actor: Actor, fill_features: FeatureFunction, model: LinearModel, state: Array) -> None:
    """Write each action's features and Q-value in `state` into `model`."""
    feature_count = len(model.feature_mask)
    action_count = len(model.values)
    if fill_features is None:  # resolved at compile time
        for feature_index in range(feature_count):
            tile = get_active_tile(model.constants, state, feature_index)
            for action in range(action_count):
                model.weight_indices[action * feature_count + feature_index] = tile * action_count + action
    else:
        fill_features(model.constants, state, model.features)
    for action in range(action_count):
        value = 0.0
        for feature_index in range(action * feature_count, (action + 1) * feature_count):
            model.features[feature_index] *= model.feature_mask[feature_index - action * feature_count]
            value += model.weights[model.weight_indices[feature_index]] * model.features[feature_index]
        model.values[action] = ILLEGAL_VALUE if is_illegal(state, actor.envs.mask_offset, action) else value


@inlined
def store_pending_features(model: LinearModel, action: int) -> None:
    feature_count = len(model.feature_mask)
    for feature_index in range(feature_count):
        model.pending_features[feature_index] = model.features[action * feature_count + feature_index]
        model.pending_indices[feature_index] = model.weight_indices[action * feature_count + feature_index]


@inlined
def apply_gradient_step(
    actor: Actor, model: LinearModel, action: int, reward: float, status: int, bootstrap: float
) -> None:
    """Apply w += α × (reward + γ × bootstrap − Q(s, a)) × x(s, a) for the pending step."""
    params = actor.params[0]
    update = actor.stats.last_update[0]
    old_value = 0.0
    new_value = 0.0
    for feature_index in range(len(model.feature_mask)):
        model.update_terms[0, feature_index] = model.pending_features[feature_index]
        model.update_terms[1, feature_index] = model.weights[model.pending_indices[feature_index]]
        old_value += model.update_terms[1, feature_index] * model.update_terms[0, feature_index]
    discount = get_discount(actor, status)
    target = reward + discount * bootstrap
    alpha = compute_scheduled_alpha(params, actor.stats.counters[0])
    for feature_index in range(len(model.feature_mask)):
        model.weights[model.pending_indices[feature_index]] += (
            alpha * (target - old_value) * model.update_terms[0, feature_index]
        )
        new_value += model.weights[model.pending_indices[feature_index]] * model.update_terms[0, feature_index]
    record_td_operands(update, action, reward, discount, bootstrap, old_value, alpha)
    update["new"] = new_value


@inlined
def should_continue_training(actor: Actor, until_step: int) -> bool:
    return should_continue(actor, until_step) and abs(actor.stats.last_update[0]["target"]) < DIVERGENCE_THRESHOLD


class LinearLearner(Learner):
    """A linear learner. A subclass defines `loop(actor, fill_features, model, until_step, *buffers)`."""

    family = "linear"
    menu_category = "Function approximation"
    Settings = LinearSettings
    loop: ClassVar[Any]
    bootstrap_symbol: ClassVar[str] = MAX_NEXT_Q  # in the displayed update rule
    can_diverge = True

    @classmethod
    def validate_env(cls, world_spec: WorldSpec) -> str | None:
        is_supported = world_spec.has_named_features or world_spec.extent
        return None if is_supported else f"{world_spec.title} has neither named features nor real numbers to tile"

    @classmethod
    def get_inapplicable_settings(cls, world_spec: WorldSpec) -> dict[str, str]:
        if world_spec.has_named_features:
            return dict.fromkeys(("tilings", "tiles"), f"{world_spec.title} has named features, and no tiles")
        return {"without": f"{world_spec.title} has tiles, and no named features"}

    @classmethod
    def validate_settings(cls, world_spec: WorldSpec, settings: Any) -> str | None:
        if reason := super().validate_settings(world_spec, settings):
            return reason
        if not world_spec.has_named_features:
            return TileCoder.from_settings(world_spec, settings).validate_size(world_spec)
        names = world_spec.named_features.titles
        unknown_names = [name for name in settings.without if name not in names]
        return (
            f"{world_spec.title} has no feature {unknown_names[0]!r:.40}; choose from {', '.join(names)}"
            if unknown_names
            else None
        )

    def __init__(self, world_spec: WorldSpec, settings: LinearSettings, seed: int) -> None:
        super().__init__(world_spec, settings, seed)
        self.is_transferable = world_spec.has_named_features
        action_count = world_spec.n_actions
        self.named_features = world_spec.named_features if world_spec.has_named_features else None
        if self.named_features:
            feature_count = len(self.named_features.titles)
            weight_count = feature_count
            self._fill_features: FeatureFunction = self.named_features.fill_features
            constants = self.named_features.constants
        else:
            self.tile_coder = TileCoder.from_settings(world_spec, settings)
            weight_count = self.tile_coder.size * action_count
            feature_count = settings.tilings
            self._fill_features = None
            constants = self.tile_coder.grid
        self.model = LinearModel(
            weights=np.zeros(weight_count),
            constants=constants,
            feature_mask=np.ones(feature_count),
            features=np.ones(action_count * feature_count),
            weight_indices=np.tile(np.arange(feature_count), action_count),
            values=np.zeros(action_count),
            pending_features=np.zeros(feature_count),
            pending_indices=np.zeros(feature_count, np.int64),
            update_terms=np.zeros((2, feature_count)),
        )
        self.buffers = self.create_buffers()
        self._loop = specialize_function(
            type(self).loop, self.actor, self._fill_features, self.model, 0, *self.buffers.values()
        )
        self.update_settings(settings)

    def create_buffers(self) -> dict[str, Array]:
        """Return the loop's extra arrays. Checkpoints omit those whose name starts with an underscore."""
        return {}

    def update_settings(self, settings: LinearSettings) -> None:
        super().update_settings(settings)
        if self.named_features:
            self.model.feature_mask[:] = [name not in settings.without for name in self.named_features.titles]

    def run_training_loop(self, until_step: int) -> None:
        self._loop(self.actor, self._fill_features, self.model, until_step, *self.buffers.values())
        if not abs(self.actor.stats.last_update[0]["target"]) < DIVERGENCE_THRESHOLD:
            raise Diverged("the weights diverged; lower the step size α")

    def get_parameters(self) -> dict[str, Array]:
        return {"weights": self.model.weights, **({"used": self.model.feature_mask} if self.named_features else {})}

    def create_policy(self, parameters: Arrays) -> Policy:
        if self.named_features:
            return LinearPolicy(self.world_spec, self.named_features, parameters, self.exploration)
        return TilePolicy(self.world_spec, self.tile_coder, parameters, self.exploration)

    def get_state_arrays(self) -> dict[str, Array]:
        saved_buffers = {name: array for name, array in self.buffers.items() if not name.startswith("_")}
        return {**super().get_state_arrays(), "last": self.model.update_terms, **saved_buffers}

    def get_metrics(self) -> dict[str, float]:
        return {
            **super().get_metrics(),
            "alpha": float(compute_scheduled_alpha(self.actor.params[0], self.step_counters)),
        }

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        update = self.actor.stats.last_update[0]
        (features, old_weights) = map(tuple, self.model.update_terms.tolist())
        operands = struct_to_dict(update, "action reward discount bootstrap target old new rate")
        if not update["made"]:
            return None
        state, next_state = self.get_last_transition()
        operands |= {
            "gamma": self.settings.gamma,
            "bootstrap_symbol": self.bootstrap_symbol,
            "state": state,
            "next_states": (next_state,),
        }
        if self.named_features:
            return LinearUpdate(**operands, features=features, before=old_weights)
        note = "Nearby states change too, by that much for each shared tile."
        return TileUpdate(**operands, features=features, before=old_weights, note=note)
