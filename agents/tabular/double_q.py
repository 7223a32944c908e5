"""Double Q-learning (van Hasselt, 2010). Tables Q₁ and Q₂ are the even and the odd rows."""

from dataclasses import replace

import numpy as np

from qscope.agents.common.acting import Actor, get_discount, get_state_index, select_action, should_continue, step_env
from qscope.agents.common.exploration import select_greedy_action
from qscope.agents.common.policy import Policy
from qscope.agents.common.rng import sample_uniform
from qscope.agents.common.updates import TDUpdate
from qscope.core.jit import compiled
from qscope.core.mdp import Array

from .base import TabularLearner, ValueTable, apply_td_update


@compiled
def run_double_q(actor: Actor, table: ValueTable, until_step: int, mean_q: Array) -> None:
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        for action in range(len(mean_q)):
            mean_q[action] = (table.q[2 * state, action] + table.q[2 * state + 1, action]) / 2
        action = select_action(actor, 0, mean_q)
        reward, next_state, status = step_env(actor, 0, action)
        table_index = int(sample_uniform(actor.rng) * 2)
        next_action, _ = select_greedy_action(table.q[2 * next_state + table_index], actor.rng)
        bootstrap = table.q[2 * next_state + 1 - table_index, next_action]
        apply_td_update(actor, table, 2 * state + table_index, action, reward, get_discount(actor, status), bootstrap)


class DoubleQ(TabularLearner):
    title = "Double Q-learning"
    loop = run_double_q
    table_count = 2

    def create_buffers(self) -> dict[str, Array]:
        return {"_mean": np.zeros(self.world_spec.n_actions)}

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        update = super().get_last_update(policy)
        if update is None:
            return None
        updated_table, other_table = ("Q₂", "Q₁") if self.get_updated_row() % 2 else ("Q₁", "Q₂")
        return replace(
            update,
            value_symbol=updated_table,
            bootstrap_symbol=f"{other_table}(s′, argmaxₐ {updated_table}(s′, a))",
            note=f"{updated_table} selects and {other_table} evaluates. Q is their mean.",
        )
