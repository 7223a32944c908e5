"""Episodic semi-gradient SARSA (Sutton and Barto, section 10.1)."""

from dataclasses import replace

import numpy as np

from qscope.agents.common.acting import Actor, make_struct_dtype, sample_action, select_action, step_env
from qscope.agents.common.policy import Arrays, Policy
from qscope.agents.common.updates import SAMPLED_NEXT_Q, TDUpdate
from qscope.core.jit import compiled
from qscope.core.mdp import RUNNING, TRUNCATED, Array

from .base import (
    FeatureFunction,
    LinearLearner,
    LinearModel,
    apply_gradient_step,
    compute_action_values,
    should_continue_training,
    store_pending_features,
)

PENDING_STEP_DTYPE = make_struct_dtype("action", "reward")  # the step that waits for its next action


@compiled
def run_linear_sarsa(
    actor: Actor,
    fill_features: FeatureFunction,
    model: LinearModel,
    until_step: int,
    pending_step: Array,
    updated_state: Array,
) -> None:
    step = pending_step[0]
    while should_continue_training(actor, until_step):
        compute_action_values(actor, fill_features, model, actor.envs.states[0])
        action = select_action(actor, 0, model.values)
        actor.stats.last_update[0]["made"] = 0
        if actor.envs.episodes[0]["length"]:  # only now is its next action final: the user may have chosen it
            apply_gradient_step(actor, model, step["action"], step["reward"], RUNNING, model.values[action])
            for field in actor.envs.field_indices:
                updated_state[field] = actor.envs.previous_states[0, field]
        store_pending_features(model, action)
        reward, _, status = step_env(actor, 0, action)
        step["action"] = action
        step["reward"] = reward
        bootstrap = 0.0
        if status == TRUNCATED:
            compute_action_values(actor, fill_features, model, actor.envs.next_states[0])
            bootstrap = model.values[sample_action(actor, model.values)[0]]
        if status != RUNNING:
            apply_gradient_step(actor, model, action, reward, status, bootstrap)


class LinearSarsa(LinearLearner):
    title = "Linear SARSA"
    loop = run_linear_sarsa
    bootstrap_symbol = SAMPLED_NEXT_Q
    update_condition = "its next action"

    def create_buffers(self) -> dict[str, Array]:
        # `_updated` is the s of the last update, which is only displayed. It is NaN until a step records it.
        return {"waiting": np.zeros(1, PENDING_STEP_DTYPE), "_updated": np.full(self.world_spec.state_size, np.nan)}

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        update = super().get_last_update(policy)
        is_done = self.actor.stats.last_step[0]["status"] != RUNNING
        if is_done or update is None:
            return update
        state = self.buffers["_updated"]
        return replace(
            update,
            step_label="the step before",
            state=None if np.isnan(state).any() else tuple(state.tolist()),
            next_states=self.get_last_transition()[:1],
        )

    def restore_checkpoint(self, checkpoint: Arrays) -> None:
        super().restore_checkpoint(checkpoint)
        self.buffers["_updated"][:] = np.nan

    def get_state_arrays(self) -> dict[str, Array]:
        return {
            **super().get_state_arrays(),
            "held_features": self.model.pending_features,
            "held_places": self.model.pending_indices,
        }

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        weight_range = 0, len(self.model.weights) - 1
        return {**super().get_index_bounds(), "held_places": weight_range, "waiting.action": self.action_range}
