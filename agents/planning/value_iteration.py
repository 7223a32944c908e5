"""Value iteration (Bellman, 1957): V(s) ← max over a of Σ p(s′, r | s, a) × (r + γ V(s′))."""

import numpy as np

from qscope.agents.common.acting import Actor, should_continue
from qscope.agents.common.policy import Policy
from qscope.core.jit import compiled
from qscope.core.mdp import TransitionModel

from .backups import BellmanBackup
from .base import DynamicProgrammingLearner, SweepState, apply_backup, compute_action_value, select_next_state


@compiled
def run_value_iteration(actor: Actor, model: TransitionModel, sweep: SweepState, until_step: int) -> None:
    gamma = actor.params[0]["gamma"]
    action_count = len(actor.action_probs)
    progress = sweep.progress[0]
    while should_continue(actor, until_step):
        state = select_next_state(actor, sweep)
        max_value = -np.inf
        best_action = 0
        for action in range(action_count):
            q = compute_action_value(model, sweep.source_values, gamma, state * action_count + action)
            best_action = action if q > max_value else best_action
            max_value = max(max_value, q)
        if max_value != sweep.values[state]:  # only the action that changed the value is known to make progress
            sweep.greedy_action_bits[state] = 1 << best_action
        if apply_backup(actor, sweep, state, max_value) and not progress["unsettled"]:
            progress["settled"] = 1
            return


class ValueIteration(DynamicProgrammingLearner):
    title = "Value iteration"
    loop = run_value_iteration

    def get_last_update(self, policy: Policy) -> BellmanBackup | None:
        note = "That sweep changed nothing: these are the optimal values." if self.progress["settled"] else ""
        return BellmanBackup.from_learner(self, "Bellman backup", "max", note) if self.steps else None
