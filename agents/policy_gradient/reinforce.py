"""REINFORCE (Williams, 1992): at the end of an episode, a policy gradient step scaled by each action's return."""

import numpy as np

from qscope.agents.common.acting import (
    Actor,
    get_state_index,
    make_struct_dtype,
    select_action_from_probs,
    should_continue,
    step_env,
)
from qscope.agents.common.exploration import compute_scheduled_alpha
from qscope.agents.common.policy import Policy
from qscope.agents.common.settings import define_setting
from qscope.agents.linear.settings import DIVERGENCE_THRESHOLD
from qscope.agents.tabular.n_step import MAX_REPORTED_STEPS, get_trajectory_length
from qscope.core.jit import compiled
from qscope.core.mdp import RUNNING, TRUNCATED, Array

from .base import (
    GradientLearner,
    GradientModel,
    GradientSettings,
    PolicyGradientUpdate,
    TileGrid,
    activate_tiles,
    apply_policy_gradient,
    fill_softmax_probs,
    record_update,
)

# At the end of the episode, each reward is replaced by its return.
TRAJECTORY_DTYPE = make_struct_dtype("state action", "reward baseline")


class ReinforceSettings(GradientSettings):
    panel_fields = ("alpha", "gamma", "baseline")

    baseline: bool = define_setting(
        True,
        "Baseline",
        "Learn V and subtract it from the return, which reduces the gradient's variance.",
        requires_restart=True,
    )

    def get_inactive_settings(self) -> dict[str, str]:
        return super().get_inactive_settings() | ({} if self.baseline else {"value_alpha": "baseline is off"})


@compiled
def run_reinforce(
    actor: Actor, grid: TileGrid, model: GradientModel, until_step: int, trajectory: Array, observations: Array
) -> None:
    params = actor.params[0]
    envs = actor.envs
    while should_continue(actor, until_step) and abs(actor.stats.last_update[0]["old"]) < DIVERGENCE_THRESHOLD:
        state_index = get_state_index(actor)
        time = envs.episodes[0]["length"]
        for field in envs.field_indices:
            observations[time, field] = envs.states[0, field]
        # Use the current V: one trained on this episode would bias the gradient.
        trajectory[time]["baseline"] = activate_tiles(grid, model, observations[time], state_index)
        fill_softmax_probs(actor, grid, model, observations[time])
        action = select_action_from_probs(actor, actor.action_probs)
        reward, next_state_index, status = step_env(actor, 0, action)
        trajectory[time]["state"] = state_index
        trajectory[time]["action"] = action
        trajectory[time]["reward"] = reward
        if status == RUNNING:
            continue
        # A truncated episode bootstraps from V, which is 0 with no baseline.
        discounted_return = (
            activate_tiles(grid, model, envs.next_states[0], next_state_index) if status == TRUNCATED else 0.0
        )
        for past_time in range(time, -1, -1):
            discounted_return = trajectory[past_time]["reward"] + params["gamma"] * discounted_return
            trajectory[past_time]["reward"] = discounted_return
        alpha = compute_scheduled_alpha(params, actor.stats.counters[0])
        discount_weight = 1.0
        for past_time in range(time + 1):
            step = trajectory[past_time]
            value = activate_tiles(grid, model, observations[past_time], step["state"])
            fill_softmax_probs(actor, grid, model, observations[past_time])
            if past_time == 0 or not abs(value) < DIVERGENCE_THRESHOLD:
                record_update(actor, model, step["action"], (step["reward"], 0.0, 0.0), value, discount_weight)
            gradient_scale = alpha * discount_weight * (step["reward"] - step["baseline"])
            value_change = params["baseline"] * params["value_alpha"] * (step["reward"] - value)
            apply_policy_gradient(actor, grid, model, step["action"], gradient_scale, value_change)
            discount_weight *= params["gamma"] if params["weighted"] else 1.0


class Reinforce(GradientLearner):
    title = "REINFORCE"
    Settings = ReinforceSettings
    loop = run_reinforce
    update_condition = "the end of the episode"

    def create_buffers(self) -> dict[str, Array]:
        max_steps = self.world_spec.max_steps
        return {
            "trajectory": np.zeros(max_steps, TRAJECTORY_DTYPE),
            "seen": np.zeros((max_steps, self.world_spec.state_size)),
        }

    @property
    def has_value_function(self) -> bool:
        return self.settings.baseline

    def get_last_update(self, policy: Policy) -> PolicyGradientUpdate | None:
        if not self.steps or self.actor.stats.last_step[0]["status"] == RUNNING:
            return None
        step_count = get_trajectory_length(self.actor)
        note = ""
        if step_count > 1:
            note = "Each later step was updated by its own return. π is shown after all of them."
        updated_states = ()
        if not self.tile_coder:
            updated_states = tuple(self.buffers["trajectory"]["state"][: min(step_count, MAX_REPORTED_STEPS)])
        return self._build_update(
            policy,
            self.buffers["seen"][0],
            is_monte_carlo=True,
            n_steps=step_count,
            note=note,
            updated_states=updated_states,
        )

    def get_used_row_counts(self) -> dict[str, int]:
        return {**super().get_used_row_counts(), **dict.fromkeys(self.buffers, get_trajectory_length(self.actor))}

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        return {
            **super().get_index_bounds(),
            "trajectory.state": self.state_range,
            "trajectory.action": self.action_range,
        }

    def get_stored_states(self) -> Array:
        return np.vstack([super().get_stored_states(), self.buffers["seen"][: get_trajectory_length(self.actor)]])
