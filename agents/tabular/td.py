"""Policy evaluation (Sutton and Barto, chapters 5 to 7 and 12): TD(0), n-step TD, TD(λ) and Monte Carlo."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, model_validator

from qscope.agents.common.acting import (
    Actor,
    get_discount,
    get_state_index,
    select_action_from_probs,
    should_continue,
    step_env,
)
from qscope.agents.common.masks import apply_action_mask
from qscope.agents.common.policy import Arrays, Policy
from qscope.agents.common.settings import EXPLORATION_SETTINGS, create_initial_v_setting, define_setting
from qscope.agents.common.updates import NEXT_V, TDUpdate
from qscope.core.jit import compiled
from qscope.core.mdp import RUNNING, Array, WorldSpec

from .base import TableSettings, TabularLearner, ValueTable, apply_td_update
from .n_step import (
    annotate_n_step_update,
    apply_n_step_updates,
    create_n_step_setting,
    create_trajectory_buffers,
    get_trajectory_length,
    store_step,
    validate_n_step_and_trace,
)
from .traces import MAX_TRACES, TRACE_DTYPE, create_trace_setting, update_traces

BUILTIN_POLICIES = ("random", "optimum")
FULL_EPISODE = 0


def _normalize_policy_name(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) and value.strip().lower() in BUILTIN_POLICIES else value


class TDSettings(TableSettings):
    panel_fields = ("policy", "alpha", "n_step", "trace")
    unused_fields = EXPLORATION_SETTINGS

    initial_q: float = create_initial_v_setting()
    policy: Annotated[str, BeforeValidator(_normalize_policy_name)] = define_setting(
        "random", "Policy", "The fixed policy to evaluate: random, optimum, or an agent's file.", requires_restart=True
    )
    n_step: int = create_n_step_setting(
        "The number of rewards in a TD target before it bootstraps; 0 is Monte Carlo.", minimum=0
    )
    trace: float = create_trace_setting()

    _validate_n_step_and_trace = model_validator(mode="after")(validate_n_step_and_trace)


@compiled
def run_td_prediction(
    actor: Actor,
    table: ValueTable,
    until_step: int,
    policy: Array,
    traces: Array,
    trace_count: Array,
    trajectory: Array,
    oldest_update: Array,
) -> None:
    n_steps = actor.params[0]["n_step"]
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        time = actor.envs.episodes[0]["length"]
        reward, next_state, status = step_env(actor, 0, select_action_from_probs(actor, policy[state]))
        discount = get_discount(actor, status)
        bootstrap = table.q[next_state, 0]
        if n_steps == 1:
            change = apply_td_update(actor, table, state, 0, reward, discount, bootstrap)
            trace_count[0] = update_traces(actor, table, traces, trace_count[0] if time else 0, state, 0, change)
            continue
        store_step(trajectory, time, state, 0, reward)
        start_time = 0 if n_steps == FULL_EPISODE else time - n_steps + 1
        actor.stats.last_update[0]["made"] = 0
        if status != RUNNING:
            apply_n_step_updates(
                actor, table, (trajectory, oldest_update), (max(start_time, 0), time + 1, time), (discount, bootstrap)
            )
        elif n_steps != FULL_EPISODE and start_time >= 0:
            apply_n_step_updates(
                actor, table, (trajectory, oldest_update), (start_time, start_time + 1, time), (discount, bootstrap)
            )


class TargetPolicy(Policy):
    """A fixed policy with its estimated state values."""

    target_policy_probs: Array
    has_state_values = True

    def __init__(self, world_spec: WorldSpec, action_probs: Array, value_table: Array) -> None:
        self.world_spec = world_spec
        self.target_policy_probs = action_probs
        self.value_table = value_table
        self.parameters = {"v": value_table}

    def __call__(self, states: Array) -> Array:
        return self.target_policy_probs[self.world_spec.get_state_indices(states)]

    def compute_state_values(self, states: Array) -> Array:
        return self.value_table[self.world_spec.get_state_indices(states)]


class TD(TabularLearner):
    title = "TD prediction"
    family = "prediction"
    menu_category = "Policy evaluation"
    Settings = TDSettings
    loop = run_td_prediction
    value_symbol = "V"
    bootstrap_symbol = NEXT_V
    constant_arrays = ("policy",)
    update_note = "It follows a fixed policy, and only estimates its value."

    @classmethod
    def validate_env(cls, world_spec: WorldSpec) -> str | None:
        return (
            None
            if world_spec.is_finite
            else f"the states of {world_spec.title} cannot be listed, so it has no true values"
        )

    def create_buffers(self) -> dict[str, Array]:
        n_steps = self.settings.n_step
        world_spec = self.world_spec
        self.table.q[world_spec.tabular_mdp.terminal_states] = 0
        self.update_condition = "the end of the episode" if n_steps == FULL_EPISODE else f"{n_steps} rewards"
        return {
            "policy": np.full((world_spec.n_states, world_spec.n_actions), 1 / world_spec.n_actions),
            "traces": np.zeros(MAX_TRACES, TRACE_DTYPE),
            "traced": np.zeros(1, np.int64),
            **create_trajectory_buffers(0 if n_steps == 1 else world_spec.max_steps),
        }

    @property
    def can_diverge(self) -> bool:  # type: ignore[override]
        return self.settings.trace > 0

    def get_parameters(self) -> dict[str, Array]:
        return {"v": self.table.q[:, 0]}

    def create_policy(self, parameters: Arrays) -> Policy:
        return TargetPolicy(self.world_spec, self.buffers["policy"], parameters["v"])

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        update = super().get_last_update(policy)
        if update and self.settings.n_step != 1:
            update = annotate_n_step_update(update, self.actor, self.buffers["trajectory"], lag=0)
            if self.settings.n_step != FULL_EPISODE:
                return update
            return replace(update, is_monte_carlo=True, next_states=update.next_states if update.discount else ())
        traced_states = self.buffers["traces"]["state"][: self.get_used_row_counts()["traces"]].tolist()
        if update is None:
            return None
        updated_states = tuple(traced_states) or (self.get_updated_row(),)
        return replace(update, trace=self.settings.trace, updated_states=updated_states)

    def get_used_row_counts(self) -> dict[str, int]:
        trajectory_length = 0 if self.settings.n_step == 1 else get_trajectory_length(self.actor)
        return {
            **super().get_used_row_counts(),
            "traces": int(self.buffers["traced"][0]),
            "trajectory": trajectory_length,
        }

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        states = dict.fromkeys(("traces.state", "trajectory.state"), self.state_range)
        return {**super().get_index_bounds(), **states, **dict.fromkeys(("traces.action", "trajectory.action"), (0, 0))}

    def find_inconsistency(self) -> str | None:
        action_probs = self.buffers["policy"]
        states = self.world_spec.get_representative_states()
        state_probs = action_probs[self.world_spec.get_state_indices(states)]
        masked_probs = apply_action_mask(self.world_spec, states, state_probs, 0)
        is_valid = (
            (action_probs >= 0).all()
            and np.allclose(action_probs.sum(axis=1), 1)
            and np.array_equal(masked_probs, state_probs)
        )
        return (
            super().find_inconsistency()
            if is_valid
            else "its policy's action probabilities are not a distribution over the legal actions"
        )
