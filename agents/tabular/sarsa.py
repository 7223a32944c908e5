"""SARSA (Rummery and Niranjan, 1994), with eligibility traces when λ is above 0, or with n-step returns."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import model_validator

from qscope.agents.common.acting import (
    Actor,
    get_discount,
    get_state_index,
    make_struct_dtype,
    sample_action,
    select_action,
    should_continue,
    step_env,
)
from qscope.agents.common.policy import Policy
from qscope.agents.common.updates import SAMPLED_NEXT_Q, TDUpdate
from qscope.core.jit import compiled, inlined
from qscope.core.mdp import RUNNING, TRUNCATED, Array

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

# The step that waits for its next action, and how many traces there are.
PENDING_STEP_DTYPE = make_struct_dtype("waits state action traces", "reward")


class SarsaSettings(TableSettings):
    panel_fields = ("alpha", "gamma", "epsilon", "trace")

    trace: float = create_trace_setting()
    n_step: int = create_n_step_setting("The number of rewards in a TD target before it bootstraps.", minimum=1)

    _validate_n_step_and_trace = model_validator(mode="after")(validate_n_step_and_trace)


@inlined
def _update_pending_step(
    actor: Actor, table: ValueTable, pending_step: Array, traces: Array, discount: float, bootstrap: float
) -> None:
    """Apply the TD update of `pending_step`, and propagate its change along `traces`."""
    step = pending_step[0]
    change = apply_td_update(actor, table, step["state"], step["action"], step["reward"], discount, bootstrap)
    if actor.params[0]["trace"] > 0 or step["traces"]:
        step["traces"] = update_traces(actor, table, traces, step["traces"], step["state"], step["action"], change)


@inlined
def _sample_final_bootstrap(actor: Actor, table: ValueTable, state: int, status: int) -> float:
    return table.q[state, sample_action(actor, table.q[state])[0]] if status == TRUNCATED else 0.0


@compiled
def run_sarsa(actor: Actor, table: ValueTable, until_step: int, pending_step: Array, traces: Array) -> None:
    step = pending_step[0]
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        action = select_action(actor, 0, table.q[state])
        value = table.q[state, action]  # read now, since the step may mask it
        reward, next_state, status = step_env(actor, 0, action)
        if step["waits"]:  # only now is its next action final: the user may have chosen it
            _update_pending_step(actor, table, pending_step, traces, get_discount(actor, RUNNING), value)
        step["waits"] = status == RUNNING
        step["state"] = state
        step["action"] = action
        step["reward"] = reward
        if status != RUNNING:
            bootstrap = _sample_final_bootstrap(actor, table, next_state, status)
            _update_pending_step(actor, table, pending_step, traces, get_discount(actor, status), bootstrap)
            step["traces"] = 0


@compiled
def run_n_step_sarsa(actor: Actor, table: ValueTable, until_step: int, trajectory: Array, oldest_update: Array) -> None:
    n_steps = actor.params[0]["n_step"]
    buffers = (trajectory, oldest_update)
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        time = actor.envs.episodes[0]["length"]
        action = select_action(actor, 0, table.q[state])
        value = table.q[state, action]
        reward, next_state, status = step_env(actor, 0, action)
        store_step(trajectory, time, state, action, reward)
        actor.stats.last_update[0]["made"] = 0
        if time >= n_steps:
            apply_n_step_updates(
                actor,
                table,
                buffers,
                (time - n_steps, time - n_steps + 1, time - 1),
                (get_discount(actor, RUNNING), value),
            )
        if status != RUNNING:
            bootstrap_terms = get_discount(actor, status), _sample_final_bootstrap(actor, table, next_state, status)
            apply_n_step_updates(actor, table, buffers, (max(time - n_steps + 1, 0), time + 1, time), bootstrap_terms)


class Sarsa(TabularLearner):
    title = "SARSA"
    Settings = SarsaSettings
    loop = run_sarsa
    bootstrap_symbol = SAMPLED_NEXT_Q

    def select_loop(self) -> Any:
        return run_sarsa if self.settings.n_step == 1 else run_n_step_sarsa

    def create_buffers(self) -> dict[str, Array]:
        if (n_steps := self.settings.n_step) > 1:
            self.update_condition = f"{n_steps} rewards and the action after them"
            return create_trajectory_buffers(self.world_spec.max_steps)
        self.update_condition = "its next action"
        return {"last": np.zeros(1, PENDING_STEP_DTYPE), "traces": np.zeros(MAX_TRACES, TRACE_DTYPE)}

    @property
    def can_diverge(self) -> bool:  # type: ignore[override]
        return self.settings.trace > 0

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        update = super().get_last_update(policy)
        if update and self.settings.n_step > 1:
            update = replace(update, note="On-policy: a′ is the action just taken.")
            return annotate_n_step_update(update, self.actor, self.buffers["trajectory"], lag=1)
        if update is None:
            return None
        update = replace(update, trace=self.settings.trace)
        if not self.buffers["last"][0]["waits"]:
            return update
        if self.actor.stats.last_step[0]["length"] == 1:
            return None
        traced_states = tuple(self.buffers["traces"]["state"][: self.get_used_row_counts()["traces"]].tolist())
        return replace(
            update,
            step_label="the step before",
            note="On-policy: a′ is the action just taken.",
            state=self.get_updated_row(),
            next_states=self.get_last_transition()[:1],
            updated_states=traced_states,
        )

    def get_used_row_counts(self) -> dict[str, int]:
        if self.settings.n_step > 1:
            return {**super().get_used_row_counts(), "trajectory": get_trajectory_length(self.actor)}
        return {**super().get_used_row_counts(), "traces": int(self.buffers["last"][0]["traces"])}

    def reset_episodes(self) -> None:
        super().reset_episodes()
        if self.settings.n_step == 1:
            self.buffers["last"][:] = 0

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        buffer_names = "last", "traces", "trajectory"
        states = {f"{name}.state": self.state_range for name in buffer_names}
        return {
            **super().get_index_bounds(),
            **states,
            **{f"{name}.action": self.action_range for name in buffer_names},
        }
