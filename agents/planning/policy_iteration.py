"""Policy iteration (Howard, 1960): alternate policy evaluation and greedy policy improvement.

It starts from the uniform random policy, and gives equal probability to tied actions.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qscope.agents.common.acting import Actor, should_continue
from qscope.agents.common.policy import Policy
from qscope.agents.common.settings import define_setting
from qscope.core.jit import compiled, inlined
from qscope.core.mdp import TransitionModel, WorldSpec

from .backups import BellmanBackup
from .base import (
    DynamicProgrammingLearner,
    SweepSettings,
    SweepState,
    apply_backup,
    compute_action_value,
    select_next_state,
)

TIE_TOLERANCE = 1e-9  # a relative difference this small is rounding error
BACKUPS_PER_POLICY = 10_000_000


class PolicyIterationSettings(SweepSettings):
    panel_fields = ("gamma", "sweeps", "in_place")

    sweeps: int = define_setting(
        1000,
        "Sweeps per policy",
        "The maximum number of policy evaluation sweeps, if the values do not converge sooner.",
        ge=1,
        le=10**6,
        slider_stops=(1, 2, 3, 5, 10, 30, 100, 1000),
    )


@inlined
def _evaluate_state(actor: Actor, model: TransitionModel, sweep: SweepState, state: int) -> float:
    gamma = actor.params[0]["gamma"]
    action_count = len(actor.action_probs)
    total = 0.0
    count = 0
    for action in range(action_count):
        if sweep.greedy_action_bits[state] >> action & 1:
            total = total + compute_action_value(model, sweep.source_values, gamma, state * action_count + action)
            count = count + 1
    return total / max(count, 1)


@inlined
def _improve_policy(actor: Actor, model: TransitionModel, sweep: SweepState, state: int) -> bool:
    """Make the policy greedy in `state`, and return whether it changed.

    Only a strict improvement changes it, since ties would otherwise cycle forever.
    """
    q = actor.action_probs
    max_value = -np.inf
    greedy_bits = 0
    for action in range(len(q)):
        q[action] = compute_action_value(model, sweep.source_values, actor.params[0]["gamma"], state * len(q) + action)
        max_value = max(max_value, q[action])
    for action in range(len(q)):
        greedy_bits |= (q[action] >= max_value - TIE_TOLERANCE * abs(max_value)) << action
    if sweep.greedy_action_bits[state] and not sweep.greedy_action_bits[state] & ~greedy_bits:
        return False
    sweep.greedy_action_bits[state] = greedy_bits
    return True


@compiled
def run_policy_iteration(actor: Actor, model: TransitionModel, sweep: SweepState, until_step: int) -> None:
    progress = sweep.progress[0]
    while should_continue(actor, until_step):
        if progress["place"] == 0 and actor.stats.counters[0]["steps"]:
            if progress["improving"]:
                progress["improving"] = 0
                progress["evaluating"] = 0
            elif not progress["unsettled"] or progress["evaluating"] >= actor.params[0]["sweeps"]:
                progress["improving"] = 1
                progress["evaluated"] = not progress["unsettled"]
        state = select_next_state(actor, sweep)
        progress["old_choice"] = sweep.greedy_action_bits[state]
        if not progress["improving"]:
            progress["evaluating"] += apply_backup(actor, sweep, state, _evaluate_state(actor, model, sweep, state))
            continue
        progress["unsettled"] |= _improve_policy(actor, model, sweep, state)
        change = progress["last_change"]
        is_sweep_end = apply_backup(actor, sweep, state, sweep.values[state])
        progress["last_change"] = change  # an improvement sweep does not change the values
        if is_sweep_end and progress["evaluated"] and not progress["unsettled"]:
            progress["settled"] = 1
            return


class PolicyIteration(DynamicProgrammingLearner):
    title = "Policy iteration"
    Settings = PolicyIterationSettings
    loop = run_policy_iteration
    has_explicit_policy = True

    @classmethod
    def get_default_overrides(cls, world_spec: WorldSpec, family_defaults: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **super().get_default_overrides(world_spec, family_defaults),
            "sweeps": min(max(BACKUPS_PER_POLICY // world_spec.n_states, 10), 1000),
        }

    def get_last_update(self, policy: Policy) -> BellmanBackup | None:
        if not self.steps:
            return None
        if not self.progress["improving"]:
            return BellmanBackup.from_learner(
                self, "Policy evaluation", "mean", "Bellman equation: the mean over the policy's actions."
            )
        note = "No action changed in that sweep: the policy is optimal." if self.progress["settled"] else ""
        return BellmanBackup.from_learner(self, "Policy improvement", "", note)
