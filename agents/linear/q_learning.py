"""Q-learning with linear function approximation."""

from qscope.agents.common.acting import Actor, select_action, step_env
from qscope.agents.common.exploration import get_max_value
from qscope.core.jit import compiled

from .base import (
    FeatureFunction,
    LinearLearner,
    LinearModel,
    apply_gradient_step,
    compute_action_values,
    should_continue_training,
    store_pending_features,
)


@compiled
def run_linear_q(actor: Actor, fill_features: FeatureFunction, model: LinearModel, until_step: int) -> None:
    while should_continue_training(actor, until_step):
        compute_action_values(actor, fill_features, model, actor.envs.states[0])
        action = select_action(actor, 0, model.values)
        store_pending_features(model, action)
        reward, _, status = step_env(actor, 0, action)
        compute_action_values(actor, fill_features, model, actor.envs.next_states[0])
        apply_gradient_step(actor, model, action, reward, status, get_max_value(model.values))


class LinearQ(LinearLearner):
    title = "Linear Q"
    loop = run_linear_q
