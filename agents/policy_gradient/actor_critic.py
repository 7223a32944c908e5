"""One-step actor–critic (Barto, Sutton and Anderson, 1983): a policy gradient step scaled by each TD error."""

import numpy as np

from qscope.agents.common.acting import (
    Actor,
    get_discount,
    get_state_index,
    select_action_from_probs,
    should_continue,
    step_env,
)
from qscope.agents.common.policy import Policy
from qscope.agents.linear.settings import DIVERGENCE_THRESHOLD
from qscope.core.jit import compiled
from qscope.core.mdp import Array

from .base import (
    GradientLearner,
    GradientModel,
    PolicyGradientUpdate,
    TileGrid,
    activate_tiles,
    apply_policy_gradient,
    fill_softmax_probs,
    record_update,
)


@compiled
def run_actor_critic(
    actor: Actor, grid: TileGrid, model: GradientModel, until_step: int, discount_weight: Array
) -> None:
    params = actor.params[0]
    envs = actor.envs
    while should_continue(actor, until_step) and abs(actor.stats.last_update[0]["old"]) < DIVERGENCE_THRESHOLD:
        state_index = get_state_index(actor)
        discount_weight[0] = (
            discount_weight[0] * params["gamma"] if envs.episodes[0]["length"] and params["weighted"] else 1.0
        )
        activate_tiles(grid, model, envs.states[0], state_index)
        fill_softmax_probs(actor, grid, model, envs.states[0])
        action = select_action_from_probs(actor, actor.action_probs)
        reward, next_state_index, status = step_env(actor, 0, action)
        discount = get_discount(actor, status)
        bootstrap = activate_tiles(grid, model, envs.next_states[0], next_state_index)
        value = activate_tiles(grid, model, envs.previous_states[0], state_index)
        record_update(actor, model, action, (reward, discount, bootstrap), value, discount_weight[0])
        td_error = reward + discount * bootstrap - value
        apply_policy_gradient(
            actor,
            grid,
            model,
            action,
            model.last_gradient_step[0]["alpha"] * discount_weight[0] * td_error,
            params["value_alpha"] * td_error,
        )


class ActorCritic(GradientLearner):
    title = "Actor–critic"
    loop = run_actor_critic

    def create_buffers(self) -> dict[str, Array]:
        return {"weight": np.ones(1)}

    def get_last_update(self, policy: Policy) -> PolicyGradientUpdate | None:
        if not self.steps:
            return None
        note = "An action with a positive TD error becomes more probable."
        state = self.actor.envs.previous_states[0]
        return self._build_update(policy, state, next_states=self.get_last_transition()[1:], note=note)
