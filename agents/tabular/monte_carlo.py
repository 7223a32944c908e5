"""On-policy Monte Carlo control (Sutton and Barto, chapter 5): update toward each return at the end of the episode."""

from dataclasses import replace
from typing import Literal

import numpy as np

from qscope.agents.common.acting import (
    Actor,
    compute_expected_value,
    get_state_index,
    make_struct_dtype,
    select_action,
    should_continue,
    step_env,
)
from qscope.agents.common.policy import Policy
from qscope.agents.common.settings import define_setting
from qscope.agents.common.updates import EXPECTED_NEXT_Q, TDUpdate
from qscope.core.jit import compiled
from qscope.core.mdp import RUNNING, TRUNCATED, Array

from .base import TableSettings, TabularLearner, ValueTable, apply_td_update

TRAJECTORY_DTYPE = make_struct_dtype("state action", "reward")


class MonteCarloSettings(TableSettings):
    visits: Literal["first", "every"] = define_setting(
        "first", "Visits", "Update on an episode's first visit to each state–action pair, or on every visit."
    )


EVERY_VISIT = MonteCarloSettings.get_option_index("visits", "every")


@compiled
def run_monte_carlo(
    actor: Actor, table: ValueTable, until_step: int, trajectory: Array, first_visit_times: Array
) -> None:
    params = actor.params[0]
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        last_time = actor.envs.episodes[0]["length"]
        action = select_action(actor, 0, table.q[state])
        reward, next_state, status = step_env(actor, 0, action)
        trajectory[last_time]["state"] = state
        trajectory[last_time]["action"] = action
        trajectory[last_time]["reward"] = reward
        if status == RUNNING:
            continue
        for time in range(last_time, -1, -1):
            first_visit_times[trajectory[time]["state"], trajectory[time]["action"]] = time
        # A truncated episode has not terminated, so its return bootstraps from the last state's value.
        discounted_return = 0.0
        discount = 1.0 if status == TRUNCATED else 0.0
        bootstrap = compute_expected_value(actor, table.q[next_state]) if status == TRUNCATED else 0.0
        for time in range(last_time, -1, -1):
            step = trajectory[time]
            discounted_return = step["reward"] + params["gamma"] * discounted_return
            discount = params["gamma"] * discount
            if params["visits"] == EVERY_VISIT or first_visit_times[step["state"], step["action"]] == time:
                apply_td_update(actor, table, step["state"], step["action"], discounted_return, discount, bootstrap)
        actor.stats.last_update[0]["span"] = last_time + 1


class MonteCarlo(TabularLearner):
    title = "Monte Carlo"
    Settings = MonteCarloSettings
    loop = run_monte_carlo
    bootstrap_symbol = EXPECTED_NEXT_Q  # of a truncated episode
    update_condition = "the end of the episode"

    def create_buffers(self) -> dict[str, Array]:
        return {
            "trajectory": np.zeros(self.world_spec.max_steps, TRAJECTORY_DTYPE),
            "_first_seen": np.zeros(self.table.q.shape, np.int32),
        }

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        update = super().get_last_update(policy)
        if update is None or self.actor.stats.last_step[0]["status"] == RUNNING:
            return None
        step_count = int(self.actor.stats.last_update[0]["span"])
        return replace(
            update,
            step_label="the episode's first step",
            note="Its later steps were updated too.",
            n_steps=step_count,
            is_monte_carlo=True,
            state=self.get_updated_row(),
            next_states=update.next_states if update.discount else (),
        )

    def get_used_row_counts(self) -> dict[str, int]:
        return {**super().get_used_row_counts(), "trajectory": int(self.actor.envs.episodes[0]["length"])}

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        return {
            **super().get_index_bounds(),
            "trajectory.state": self.state_range,
            "trajectory.action": self.action_range,
        }
