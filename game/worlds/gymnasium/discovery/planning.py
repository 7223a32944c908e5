"""Policies that are optimal for the transitions that an explorer has sampled so far."""

from dataclasses import replace

import numpy as np

from qscope.core.mdp import TERMINATED, is_terminal
from qscope.game.worlds.solver.optimal_values import compute_optimal_q
from qscope.game.worlds.solver.transition_model import TabularModel

from .explorer import Observation, TransitionExplorer
from .timeouts import SurvivalAction

GAMMA = 0.99


def _build_model(explorer: TransitionExplorer) -> TabularModel:
    """Index states as `explorer.nodes` does. An illegal or untried action terminates, with a reward of NaN."""
    action_count = len(explorer.runner.pool.actions)
    row_offsets = [0]
    transitions: list[tuple[float, int, float, int]] = []
    for state, node in enumerate(explorer.nodes):
        for action in range(action_count):
            transitions += [
                (outcome.count / node.action_counts[action], next_state, outcome.total_reward / outcome.count, status)
                for (next_state, status), outcome in node.transition_counts.get(action, {}).items()
            ] or [(1, state, np.nan, TERMINATED)]
            row_offsets.append(len(transitions))
    probabilities, next_states, rewards, statuses = np.array(transitions).T.copy()
    starts = np.array(list(explorer.seeds_by_start))
    return TabularModel(
        action_count,
        starts,
        np.full(len(starts), 1 / len(starts)),
        np.array(row_offsets, np.int32),
        next_states.astype(np.int32),
        probabilities,
        rewards,
        statuses.astype(np.int8),
    )


def _plan_actions(explorer: TransitionExplorer, model: TabularModel) -> list[int]:
    worst_return = -(np.nanmax(np.abs(model.rewards)) + 1) / (1 - GAMMA)
    q_values = compute_optimal_q(replace(model, rewards=np.nan_to_num(model.rewards, nan=worst_return)), GAMMA)
    return [
        max(node.legal_actions, key=row.__getitem__)
        for node, row in zip(explorer.nodes, q_values.tolist(), strict=True)
    ]


def plan_optimal_actions(explorer: TransitionExplorer) -> list[int]:
    """Return the legal action with the highest estimated return in each state of `explorer`."""
    return _plan_actions(explorer, _build_model(explorer))


def plan_survival_policy(explorer: TransitionExplorer) -> dict[Observation, SurvivalAction]:
    """Return the action that postpones termination longest, for each non-terminal observation of `explorer`."""
    model = _build_model(explorer)
    penalties = np.where(np.isnan(model.rewards), np.nan, -1.0 * (is_terminal(model.statuses)))
    policy = {}
    for node, action in zip(explorer.nodes, _plan_actions(explorer, replace(model, rewards=penalties)), strict=True):
        if statuses := [status for _, status in node.transition_counts.get(action, {})]:
            policy[node.observation] = SurvivalAction(action, is_terminal(max(statuses)))
    return policy
