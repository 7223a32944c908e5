"""The base of the policy gradient learners: a softmax policy over a table or tiles, and its gradient step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qscope.agents.common.acting import Actor, make_struct_dtype, struct_to_dict
from qscope.agents.common.exploration import compute_scheduled_alpha, count_equal
from qscope.agents.common.learner import Diverged, Learner
from qscope.agents.common.masks import apply_action_mask, is_illegal
from qscope.agents.common.policy import Arrays, Policy
from qscope.agents.common.settings import EXPLORATION_SETTINGS, StepSize, define_setting
from qscope.agents.common.statistics import record_td_operands
from qscope.agents.common.updates import NEXT_V, TDTarget, format_reward_symbols
from qscope.agents.linear.settings import DIVERGENCE_THRESHOLD, STEP_SIZE_STOPS, WeightSettings
from qscope.agents.linear.tile_coding import TileCoder, get_active_tile
from qscope.core.jit import inlined, specialize_function
from qscope.core.mdp import Array, WorldSpec

# For the recorded update: α, γᵗ, and the action's probability before it.
GRADIENT_STEP_DTYPE = make_struct_dtype(float_fields="alpha weight odds")
TileGrid = Array | None  # of the tiles; None for a table


class GradientSettings(WeightSettings):
    panel_fields = ("alpha", "value_alpha", "gamma")
    unused_fields = (*EXPLORATION_SETTINGS, "initial_q")

    value_alpha: StepSize = define_setting(
        0.1,
        "Step size of V",
        "The step size of the value function's weights.",
        gt=0,
        le=1,
        slider_stops=STEP_SIZE_STOPS,
    )
    barrier: float = define_setting(
        0,
        "Log barrier",
        "Pulls the action probabilities toward uniform, so that none reaches 0 early. It is in reward units.",
        ge=0,
        le=1e6,
    )
    weighted: bool = define_setting(
        True,
        "Weight by γᵗ",
        "Scale step t's update by γᵗ, as the true policy gradient does. If off, all steps count equally.",
    )


class GradientModel(NamedTuple):
    logits: Array  # θ [row or tile, action]
    value_weights: Array  # V's weights [row or tile]
    active_tiles: Array  # scratch: the one row, or the tiles, of a state
    last_gradient_step: Array


@inlined
def activate_tiles(grid: TileGrid, model: GradientModel, state: Array, state_index: int) -> float:
    """Store the weight indices of `state` in `model.active_tiles`, and return its V."""
    if grid is None:  # resolved at compile time
        model.active_tiles[0] = state_index
        return model.value_weights[state_index]
    value = 0.0
    for tiling in range(len(model.active_tiles)):
        model.active_tiles[tiling] = get_active_tile(grid, state, tiling)
        value += model.value_weights[model.active_tiles[tiling]]
    return value


@inlined
def _count_active_tiles(grid: TileGrid, model: GradientModel) -> int:
    if grid is None:  # resolved at compile time, so a table needs no loop
        return 1
    return len(model.active_tiles)


@inlined
def fill_softmax_probs(actor: Actor, grid: TileGrid, model: GradientModel, state: Array) -> None:
    """Write π(a|s), the softmax of the summed logits of the active tiles, into `actor.action_probs`."""
    action_probs = actor.action_probs
    max_logit = -np.inf
    total = 0.0
    first_logits = model.logits[model.active_tiles[0]]
    for action in range(len(action_probs)):
        logit = first_logits[action]
        for tile_index in range(1, _count_active_tiles(grid, model)):
            logit += model.logits[model.active_tiles[tile_index], action]
        action_probs[action] = -np.inf if is_illegal(state, actor.envs.mask_offset, action) else logit
        max_logit = max(max_logit, action_probs[action])
    for action in range(len(action_probs)):
        action_probs[action] = 1.0 if action_probs[action] == max_logit else math.exp(action_probs[action] - max_logit)
        total += action_probs[action]
    normalizer = 1 / total
    for action in range(len(action_probs)):
        action_probs[action] *= normalizer


@inlined
def apply_log_barrier(actor: Actor, grid: TileGrid, model: GradientModel) -> None:
    """θ += α × barrier × ∇ of the mean of ln π over the legal actions, which is 1 / legal_count − π."""
    action_probs = actor.action_probs
    legal_count = len(action_probs) - count_equal(action_probs, 0.0)
    step_size = compute_scheduled_alpha(actor.params[0], actor.stats.counters[0]) * actor.params[0]["barrier"]
    for tile_index in range(_count_active_tiles(grid, model)):
        logits = model.logits[model.active_tiles[tile_index]]
        for action in range(len(action_probs)):
            if action_probs[action]:
                logits[action] += step_size * (1 / legal_count - action_probs[action])


@inlined
def apply_policy_gradient(
    actor: Actor, grid: TileGrid, model: GradientModel, action: int, gradient_scale: float, value_change: float
) -> None:
    """Apply θ += gradient_scale × ∇ ln π(action) and the log barrier. Add `value_change` to V's active weights."""
    action_probs = actor.action_probs
    if actor.params[0]["barrier"]:
        apply_log_barrier(actor, grid, model)
    for tile_index in range(_count_active_tiles(grid, model)):
        logits = model.logits[model.active_tiles[tile_index]]
        model.value_weights[model.active_tiles[tile_index]] += value_change
        for other_action in range(len(action_probs)):
            logits[other_action] += gradient_scale * ((other_action == action) - action_probs[other_action])


@inlined
def record_update(
    actor: Actor, model: GradientModel, action: int, terms: tuple[float, float, float], old_value: float, weight: float
) -> None:
    """Record an update before its gradient step. `terms` is the (reward, discount, bootstrap) of its target."""
    update = actor.stats.last_update[0]
    gradient_step = model.last_gradient_step[0]
    (reward, discount, bootstrap) = terms
    record_td_operands(update, action, reward, discount, bootstrap, old_value, actor.params[0]["value_alpha"])
    gradient_step["alpha"] = compute_scheduled_alpha(actor.params[0], actor.stats.counters[0])
    gradient_step["weight"] = weight
    gradient_step["odds"] = actor.action_probs[action]


@dataclass(frozen=True, kw_only=True)
class PolicyGradientUpdate(TDTarget):
    """A policy gradient step, which changes an action's probability by its advantage over V."""

    rate: float  # αʷ, the step size of V
    alpha: float
    weight: float  # γᵗ, or 1 unless `is_weighted`
    is_weighted: bool
    action_prob: float
    new_action_prob: float
    active_tile_count: int  # the number of weights that sum to V; 0 if there is no V
    is_monte_carlo: bool = False  # the target is `reward`, the return of the episode's first step
    barrier: float = 0

    @property
    def size(self) -> float:
        return self.alpha * self.weight * self.error

    @property
    def new(self) -> float:
        return self.old + self.active_tile_count * self.rate * self.error

    def format_rule(self) -> list[str]:
        advantage = "δ" if self.active_tile_count else "{reward:G}"
        weight = "γᵗ " if self.is_weighted else ""
        barrier = " + barrier" if self.barrier else ""
        policy_rule = f"θ ← θ + α {weight}{advantage} ∇ln {{action_prob:π(a|s)}}{barrier}"
        if not self.active_tile_count:
            return [f"return {{reward:G}} = {format_reward_symbols(self.n_steps)}", policy_rule]
        error_rule = "error δ = {reward:G} − {old:V(s)}" if self.is_monte_carlo else self.format_error_rule()
        if self.active_tile_count > 1:
            return [error_rule, policy_rule, "w ← w + αʷ δ, for each active tile of {old:s}"]
        return [error_rule, policy_rule, "{new:V(s)} ← {old:V(s)} + αʷ δ"]

    def format_rows(self) -> list[tuple[str, str]]:
        if self.is_monte_carlo:
            rows = [("return", "{reward}, from the first step")]
            rows += [("error", "{reward} − {old} = {error:signed}")] if self.active_tile_count else []
        else:
            rows = [self.format_target_row(), ("TD error", "{target} − {old} = {error:signed}")]
        weight = "{weight:plain} (γᵗ) × " if self.weight != 1 else ""
        advantage = "{error}" if self.active_tile_count else "{reward}"
        rows.append(("step", f"{{alpha:plain}} × {weight}{advantage} = {{size:signed}}"))
        if self.barrier:
            rows.append(("barrier", "{alpha:plain} × {barrier:plain}, toward uniform"))
        rows.append(("π(a|s)", "{action:action}: {action_prob:share} → {new_action_prob:share}"))
        if self.active_tile_count:
            tile_count = f"{self.active_tile_count} × " if self.active_tile_count > 1 else ""
            rows.append(("new V", f"{{old}} + {tile_count}{{rate:plain}} × {{error}} = {{new}}"))
        return rows


class SoftmaxPolicy(Policy):
    def __init__(self, world_spec: WorldSpec, tile_coder: TileCoder | None, parameters: Arrays) -> None:
        self._world_spec = world_spec
        self.tile_coder = tile_coder
        self.parameters = parameters
        self.has_state_values = "v" in parameters

    def _get_active_tiles(self, states: Array) -> Array:
        return (
            self.tile_coder.get_active_tiles(states)
            if self.tile_coder
            else self._world_spec.get_state_indices(states)[:, None]
        )

    def __call__(self, states: Array) -> Array:
        logits = apply_action_mask(
            self._world_spec, states, self.parameters["preferences"][self._get_active_tiles(states)].sum(axis=1)
        )
        action_probs = np.exp(logits - logits.max(axis=1, keepdims=True))
        return action_probs / action_probs.sum(axis=1, keepdims=True)

    def compute_state_values(self, states: Array) -> Array:
        return self.parameters["v"][self._get_active_tiles(states)].sum(axis=1)

    def compile_greedy_selector(self) -> tuple[Callable[..., int], Array] | None:
        if self.tile_coder is None:
            return None
        return self.tile_coder.compile_greedy_selector(self._world_spec, self.parameters["preferences"])


class GradientLearner(Learner):
    """A policy gradient learner. A subclass defines `loop(actor, grid, model, until_step, *buffers)`."""

    family = "gradient"
    menu_category = "Policy gradients"
    Settings: ClassVar[type[GradientSettings]] = GradientSettings
    loop: ClassVar[Any]
    can_diverge = True

    @classmethod
    def validate_env(cls, world_spec: WorldSpec) -> str | None:
        is_supported = world_spec.extent or world_spec.n_states
        return (
            None if is_supported else f"{world_spec.title} has too many states for a table, and no real numbers to tile"
        )

    @classmethod
    def get_inapplicable_settings(cls, world_spec: WorldSpec) -> dict[str, str]:
        return (
            {}
            if world_spec.extent
            else dict.fromkeys(("tilings", "tiles"), f"{world_spec.title} has a table, and no tiles")
        )

    @classmethod
    def validate_settings(cls, world_spec: WorldSpec, settings: Any) -> str | None:
        if reason := super().validate_settings(world_spec, settings):
            return reason
        return TileCoder.from_settings(world_spec, settings).validate_size(world_spec) if world_spec.extent else None

    def __init__(self, world_spec: WorldSpec, settings: GradientSettings, seed: int) -> None:
        super().__init__(world_spec, settings, seed)
        self.tile_coder = TileCoder.from_settings(world_spec, settings) if world_spec.extent else None
        self._grid = self.tile_coder.grid if self.tile_coder else None
        row_count = self.tile_coder.size if self.tile_coder else world_spec.n_states
        active_tile_count = self.tile_coder.tiling_count if self.tile_coder else 1
        self.model = GradientModel(
            np.zeros((row_count, world_spec.n_actions)),
            np.zeros(row_count),
            np.zeros(active_tile_count, np.int64),
            np.zeros(1, GRADIENT_STEP_DTYPE),
        )
        self.buffers = self.create_buffers()
        self._loop = specialize_function(type(self).loop, self.actor, self._grid, self.model, 0, *self.buffers.values())

    def create_buffers(self) -> dict[str, Array]:
        return {}

    @property
    def has_value_function(self) -> bool:
        return True

    def run_training_loop(self, until_step: int) -> None:
        self._loop(self.actor, self._grid, self.model, until_step, *self.buffers.values())
        if not abs(self.actor.stats.last_update[0]["old"]) < DIVERGENCE_THRESHOLD:
            raise Diverged("the values diverged; lower the step size of V")

    def get_parameters(self) -> dict[str, Array]:
        return {
            "preferences": self.model.logits,
            **({"v": self.model.value_weights} if self.has_value_function else {}),
        }

    def create_policy(self, parameters: Arrays) -> Policy:
        return SoftmaxPolicy(self.world_spec, self.tile_coder, parameters)

    def get_state_arrays(self) -> dict[str, Array]:
        return {**super().get_state_arrays(), "last_push": self.model.last_gradient_step, **self.buffers}

    def get_metrics(self) -> dict[str, float]:
        return {"alpha": float(compute_scheduled_alpha(self.actor.params[0], self.step_counters))}

    def _build_update(self, policy: Policy, state: Array, **extra_fields: Any) -> PolicyGradientUpdate:
        """Return the recorded update, which was made in `state`."""
        update = self.actor.stats.last_update[0]
        gradient_step = self.model.last_gradient_step[0]
        operands = struct_to_dict(update, "action reward discount bootstrap target old rate")
        operands |= struct_to_dict(gradient_step, "alpha weight")
        new_action_prob = float(policy(state[None])[0, update["action"]])
        operands["barrier"] = self.settings.barrier
        return PolicyGradientUpdate(
            **operands,
            gamma=self.settings.gamma,
            value_symbol="V",
            bootstrap_symbol=NEXT_V,
            state=tuple(state.tolist()),
            is_weighted=self.settings.weighted or operands["weight"] != 1,
            action_prob=float(gradient_step["odds"]),
            new_action_prob=new_action_prob,
            active_tile_count=len(self.model.active_tiles) if self.has_value_function else 0,
            **extra_fields,
        )
