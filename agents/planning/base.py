"""The base of the dynamic programming planners: state order, Bellman backups and the convergence test."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qscope.agents.common.acting import Actor, make_struct_dtype
from qscope.agents.common.controls import update_stop_flag
from qscope.agents.common.explaining import EnvSnapshot
from qscope.agents.common.learner import Learner
from qscope.agents.common.masks import apply_action_mask
from qscope.agents.common.policy import Arrays, Policy, QPolicy
from qscope.agents.common.settings import EXPLORATION_SETTINGS, Settings, create_initial_v_setting, define_setting
from qscope.core.jit import compiled, inlined, specialize_function
from qscope.core.mdp import (
    ILLEGAL_VALUE,
    RUNNING,
    TRUNCATED,
    Array,
    TransitionModel,
    WorldSpec,
    is_terminal,
)

# `place` is the next index in the state order. `state` is the last backed-up state, and `old` and `old_choice` are
# its previous value and actions. `unsettled` (not converged) and `change` describe the current sweep. In policy
# iteration, `evaluating` counts evaluation sweeps, `improving` marks an improvement sweep, and `evaluated` is 1 if the
# evaluation converged.
PROGRESS_DTYPE = make_struct_dtype(
    "place state unsettled settled evaluating evaluated improving old_choice", "old change last_change"
)
MAX_DEFAULT_SWEEPS = 20_000
MAX_DEFAULT_STEPS = 2 * 10**9


class SweepSettings(Settings):
    panel_fields = ("gamma", "initial_q", "in_place")
    unused_fields = EXPLORATION_SETTINGS

    initial_q: float = create_initial_v_setting()
    in_place: bool = define_setting(
        False,
        "In place",
        "Use each new value immediately. If off, a sweep reads only the previous sweep's values.",
        requires_restart=True,
    )
    tolerance: float = define_setting(
        1e-10,
        "Tolerance θ",
        "The values have converged once a sweep changes none by more than this fraction.",
        ge=0,
        le=1,
    )


class SweepState(NamedTuple):
    state_order: Array
    values: Array
    source_values: Array  # what a backup reads: `values` itself, or the last sweep's copy of it
    greedy_action_bits: Array  # each state's greedy actions, as a bit mask
    is_source_stale: Array  # [0] is 1 while `source_values` lags `values`
    progress: Array


@inlined
def compute_action_value(model: TransitionModel, values: Array, gamma: float, pair_index: int) -> float:
    """Return Q(s, a) = Σ p(s′, r | s, a) × (r + γ V(s′)), where `pair_index` is s × n_actions + a."""
    total = 0.0
    unsigned = np.uint64  # an unsigned index needs no wraparound check
    for transition_index in range(
        unsigned(model.row_offsets[unsigned(pair_index)]), unsigned(model.row_offsets[unsigned(pair_index + 1)])
    ):
        discounted_value = (
            0.0
            if is_terminal(model.statuses[transition_index])
            else gamma * values[unsigned(model.next_states[transition_index])]
        )
        total += model.transition_probs[transition_index] * (model.rewards[transition_index] + discounted_value)
    return total


@inlined
def select_next_state(actor: Actor, sweep: SweepState) -> int:
    progress = sweep.progress[0]
    if progress["place"] == 0:
        progress["unsettled"] = 0
        progress["change"] = 0.0
        if not actor.params[0]["in_place"]:
            for state in range(len(sweep.values)):
                sweep.source_values[state] = sweep.values[state]
    # The state count may shrink in a world that changes.
    return sweep.state_order[min(progress["place"], len(sweep.state_order) - 1)]


@inlined
def apply_backup(actor: Actor, sweep: SweepState, state: int, value: float) -> bool:
    """Set V(`state`) to `value` and count the step. Return whether the sweep has ended."""
    progress = sweep.progress[0]
    counters = actor.stats.counters[0]
    old_value = sweep.values[state]
    sweep.values[state] = value
    progress["state"] = state
    progress["old"] = old_value
    progress["unsettled"] |= abs(value - old_value) > actor.params[0]["tolerance"] * abs(value)
    progress["change"] = max(progress["change"], abs(value - old_value))
    actor.stats.visit_counts[state] += 1
    counters["steps"] += 1
    is_sweep_end = progress["place"] + 1 >= len(sweep.state_order)
    progress["place"] = 0 if is_sweep_end else progress["place"] + 1
    progress["settled"] = 0
    sweep.is_source_stale[0] = not is_sweep_end
    if is_sweep_end:
        counters["episodes"] += 1
        progress["last_change"] = progress["change"]
    update_stop_flag(actor.controls, state, TRUNCATED if is_sweep_end else RUNNING, -np.inf)
    return is_sweep_end


@compiled
def fill_q_values(model: TransitionModel, values: Array, gamma: float, states: Array, q: Array) -> None:
    for row in range(len(states)):
        for action in range(q.shape[1]):
            q[row, action] = compute_action_value(model, values, gamma, states[row] * q.shape[1] + action)


def unpack_action_bits(action_bits: Array, n_actions: int) -> Array:
    return (action_bits[..., None] >> np.arange(n_actions) & 1).astype(bool)


class LookaheadPolicy(QPolicy):
    """A policy that stores V, and derives Q by one-step lookahead in the transition model."""

    has_state_values = True
    has_action_probs = False

    def __init__(self, learner: "DynamicProgrammingLearner", parameters: Arrays) -> None:
        self.parameters = parameters
        self._world_spec = learner.world_spec
        self._transition_model = learner.mdp.transitions
        self._gamma = float(learner.settings.gamma)
        self._has_explicit_policy = learner.has_explicit_policy

    def _get_greedy_mask(self, rows: Array) -> Array:
        return unpack_action_bits(self.parameters["choices"][rows], self._world_spec.n_actions)

    def __call__(self, states: Array) -> Array:
        rows = self._world_spec.get_state_indices(states)
        q = np.empty((len(states), self._world_spec.n_actions))
        is_source_stale = "source" in self.parameters and self.parameters["lagging"][0]
        fill_q_values(
            self._transition_model, self.parameters["source" if is_source_stale else "v"], self._gamma, rows, q
        )
        # At γ = 1 a no-op may tie with progress. Argmax takes the first, so lower the other ties by one ULP.
        is_max = q == q.max(axis=1, keepdims=True, initial=-np.inf)
        is_greedy = self._get_greedy_mask(rows)
        is_other_tie = is_max & ~is_greedy & (is_max & is_greedy).any(axis=1, keepdims=True) & (self._gamma == 1)
        return apply_action_mask(self._world_spec, states, np.where(is_other_tie, np.nextafter(q, -np.inf), q))

    def compute_state_values(self, states: Array) -> Array:
        return self.parameters["v"][self._world_spec.get_state_indices(states)]

    def compute_arrow_scores(self, states: Array) -> Array | None:
        return (
            self._get_greedy_mask(self._world_spec.get_state_indices(states)).astype(float)
            if self._has_explicit_policy
            else None
        )


class DynamicProgrammingLearner(Learner):
    """A planner whose step is one state's backup, and whose episode is a sweep.

    A subclass defines `loop(actor, model, sweep, until_step)`.
    """

    family = "sweeps"
    menu_category = "Dynamic programming"
    is_interactive = False
    Settings: ClassVar[type[SweepSettings]] = SweepSettings
    loop: ClassVar[Any]
    has_explicit_policy: ClassVar[bool] = False  # whether `choices` is a policy, and not only a tie-break

    @classmethod
    def validate_env(cls, world_spec: WorldSpec) -> str | None:
        return (
            None
            if world_spec.is_finite
            else f"the states of {world_spec.title} cannot be listed, so they cannot be swept"
        )

    @classmethod
    def get_default_overrides(cls, world_spec: WorldSpec, family_defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return defaults in which `steps` is only an upper limit, since planning stops at convergence."""
        return {
            "steps": min(MAX_DEFAULT_SWEEPS * world_spec.n_states, MAX_DEFAULT_STEPS),
            "check_steps": world_spec.n_states,
        }

    def __init__(self, world_spec: WorldSpec, settings: SweepSettings, seed: int) -> None:
        super().__init__(world_spec, settings, seed)
        mdp = world_spec.tabular_mdp
        self.mdp = mdp
        values = np.full(world_spec.n_states, float(settings.initial_q))
        values[mdp.terminal_states] = 0
        is_legal = (
            mdp.transitions.rewards[mdp.transitions.row_offsets[:-1]].reshape(world_spec.n_states, -1) > ILLEGAL_VALUE
        )
        action_bits = is_legal @ (1 << np.arange(world_spec.n_actions))
        source = values if settings.in_place else values.copy()
        self.sweep = SweepState(
            mdp.nonterminal_states, values, source, action_bits, np.zeros(1, np.int64), np.zeros(1, PROGRESS_DTYPE)
        )
        self.progress = self.sweep.progress[0]
        self.progress["state"] = mdp.nonterminal_states[0]
        self._loop = specialize_function(type(self).loop, self.actor, mdp.transitions, self.sweep, 0)

    def update_dynamics(self, world_spec: WorldSpec) -> None:
        self.mdp = world_spec.tabular_mdp
        self.sweep = self.sweep._replace(state_order=self.mdp.nonterminal_states)

    def run_training_loop(self, until_step: int) -> None:
        self._loop(self.actor, self.mdp.transitions, self.sweep, until_step)

    @property
    def convergence_step(self) -> int | None:
        return self.steps - len(self.sweep.state_order) if self.progress["settled"] else None

    def get_parameters(self) -> dict[str, Array]:
        sweep = self.sweep
        source_arrays = {} if self.settings.in_place else {"source": self.sweep.source_values}
        return {
            "v": sweep.values,
            "choices": sweep.greedy_action_bits,
            "lagging": sweep.is_source_stale,
            **source_arrays,
        }

    def create_policy(self, parameters: Arrays) -> Policy:
        return LookaheadPolicy(self, parameters)

    def warm_start(self, parameters: Arrays) -> None:
        super().warm_start(parameters)
        self.sweep.is_source_stale[0] = 0

    def get_env_snapshot(self) -> EnvSnapshot:
        state_count = len(self.sweep.state_order)
        order_index = int(self.progress["place"])
        progress_text = (
            f"sweep {self.episodes + (order_index > 0):,}, state {order_index or state_count:,} of {state_count:,}"
        )
        state = self.mdp.states[self.progress["state"]].copy()
        return EnvSnapshot(state, 0, 0.0, None, None, progress_text if self.steps else f"{state_count:,} states")

    def get_source_values(self) -> Array:
        """Return V as the last backup read it."""
        if not self.settings.in_place:
            return self.sweep.source_values
        source_values = self.sweep.source_values.copy()
        source_values[self.progress["state"]] = self.progress["old"]
        return source_values

    def get_metrics(self) -> dict[str, float]:
        return {"change": float(self.progress["last_change"])} if self.episodes else {}

    def get_state_arrays(self) -> dict[str, Array]:
        return {**super().get_state_arrays(), "progress": self.sweep.progress}

    def get_stored_states(self) -> Array:
        return self.actor.envs.states

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        bits = dict.fromkeys(("choices", "progress.old_choice"), (-(2**63), 2**63 - 1))
        return {**super().get_index_bounds(), **bits, "progress.state": self.state_range}
