"""A permutation test of the Markov property: does an outcome depend on the transition before it?

It pools all state-action pairs, so it finds hidden state that only shifts the probabilities of the outcomes.
"""

import numpy as np

from qscope.core.mdp import Array
from qscope.game.worlds.findings import Finding, format_truncated
from qscope.game.worlds.gymnasium.runtime.spaces import unflatten_observation

from .explorer import NO_PREVIOUS_PAIR, TransitionExplorer

PERMUTATION_COUNT = 20
MIN_G_EXCESS = 30  # of the G statistic over its mean under the null hypothesis
MIN_Z_SCORE = 7


def _encode_pairs(first: Array, second: Array) -> Array:
    """Return a dense id for each distinct pair of elements of `first` and `second`."""
    return np.unique(first * (second.max() + 2) + second + 1, return_inverse=True)[1]


def _compute_g_statistic(contexts: Array, outcomes: Array) -> float:
    """Return the G statistic, less the terms that a permutation within a state-action pair leaves unchanged."""
    counts = np.unique(contexts * (outcomes.max() + 1) + outcomes, return_counts=True)[1]
    return float(2 * (counts * np.log(counts)).sum())


def find_history_dependence(explorer: TransitionExplorer) -> Finding | None:
    """Return a hidden-state finding if the transitions that `explorer` logged are not those of a Markov process."""
    log = np.array(explorer.transition_log)
    log = log[np.argsort(log[:, 1], kind="stable")]
    outcomes = _encode_pairs(log[:, 1], 4 * log[:, 2] + log[:, 3])
    is_stochastic = np.bincount(outcomes)[outcomes] < np.bincount(log[:, 1])[log[:, 1]]
    log = log[is_stochastic]
    if not len(log):
        return None
    outcomes = outcomes[is_stochastic]
    pairs = log[:, 1]
    contexts = _encode_pairs(pairs, log[:, 0])
    generator = np.random.default_rng(0)
    null_statistics = [
        _compute_g_statistic(contexts, outcomes[np.argsort(pairs + generator.random(len(pairs)))])
        for _ in range(PERMUTATION_COUNT)
    ]
    excess = _compute_g_statistic(contexts, outcomes) - np.mean(null_statistics)
    if excess < max(MIN_G_EXCESS, MIN_Z_SCORE * float(np.std(null_statistics))):
        return None
    return _describe_strongest_evidence(explorer, log, contexts, outcomes)


def _describe_strongest_evidence(explorer: TransitionExplorer, log: Array, contexts: Array, outcomes: Array) -> Finding:
    cells = _encode_pairs(contexts, outcomes)
    pair_counts, context_counts, outcome_counts, cell_counts = (
        np.bincount(ids)[ids] for ids in (log[:, 1], contexts, outcomes, cells)
    )
    index = int((cell_counts * np.log(cell_counts * pair_counts / (context_counts * outcome_counts))).argmax())
    previous_pair, pair, next_state, status = log[index].tolist()
    pool = explorer.runner.pool

    def format_state(state: int) -> str:
        return format_truncated(unflatten_observation(pool.observation_space, iter(explorer.nodes[state].observation)))

    def format_pair(pair: int) -> str:
        state, action = divmod(pair, len(pool.actions))
        return f"action {pool.actions[action]} in state {format_state(state)}"

    context = (
        "at the start of an episode" if previous_pair == NO_PREVIOUS_PAIR else f"after {format_pair(previous_pair)}"
    )
    text = (
        f"the outcome of {format_pair(pair)} depends on the step before it: {context} it led to "
        f"{format_state(next_state)} in {cell_counts[index]} of {context_counts[index]} visits, and otherwise in "
        f"{outcome_counts[index] - cell_counts[index]} of {pair_counts[index] - context_counts[index]}. "
        "Add the hidden state to the observation"
    )
    state, action = divmod(pair, len(pool.actions))
    return Finding(
        "hidden-state",
        text,
        explorer.nodes[state].transition_counts[action][next_state, status].first_witness.action_sequence,
    )
