"""An environment's transition model: its published `P` if sampling confirms it, or else an empirical estimate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS, is_terminal
from qscope.game.worlds.gymnasium.runtime.runner import EnvPool
from qscope.game.worlds.gymnasium.runtime.wrappers import has_wrapper

from .explorer import TransitionExplorer


class Transition(NamedTuple):
    probability: float
    next_state: int
    reward: float
    status: int


@dataclass
class EnvModel:
    transitions: dict[tuple[int, int], list[Transition]]  # by state index and legal action
    start_probs: dict[int, float]
    is_estimated: bool  # the transition probabilities are empirical frequencies
    are_starts_estimated: bool
    is_published: bool = False
    reward_noise: float = 0.0  # the largest standard deviation of the reward of one transition

    def infer_successes(self) -> bool:
        """Mark successful terminal transitions, for an environment that does not report `is_success`.

        They are inferred from rewards that exceed every non-terminal reward. Return whether any was marked.
        """
        all_transitions = [transition for transitions in self.transitions.values() for transition in transitions]
        max_terminal_reward = max(
            (transition.reward for transition in all_transitions if is_terminal(transition.status)), default=-math.inf
        )
        max_step_reward = max(
            (transition.reward for transition in all_transitions if transition.status == RUNNING), default=-math.inf
        )
        if not (self.is_published or max_terminal_reward > max_step_reward):
            return False

        def is_success(transition: Transition) -> bool:
            return is_terminal(transition.status) and (
                transition.reward == max_terminal_reward
                or (not self.is_published and transition.reward > max(max_step_reward, 0))
            )

        for transitions in self.transitions.values():
            transitions[:] = (
                transition._replace(status=TERMINATED_SUCCESS) if is_success(transition) else transition
                for transition in transitions
            )
        return max_terminal_reward > -math.inf


def read_published_model(pool: EnvPool) -> EnvModel | None:
    """Return the model in the attribute `P` of the environment of `pool`, or None if it has no valid `P`.

    `start_probs` is empty unless the environment has `initial_state_distrib`.
    """
    env = getattr(pool.first_env, "unwrapped", pool.first_env)
    (field, *other_fields) = pool.fields
    if (
        other_fields
        or field.is_from_box
        or not hasattr(env, "P")
        or not all(isinstance(action, int) for action in pool.actions)
    ):
        return None
    low = int(field.low)
    state_count = int(field.high - field.low) + 1
    try:
        transitions_by_pair = {
            (state_index, action): [
                Transition(
                    float(probability), int(next_state) - low, float(reward), TERMINATED if terminated else RUNNING
                )
                for probability, next_state, reward, terminated in env.P[state_index + low][env_action]
            ]
            for state_index in range(state_count)
            for action, env_action in enumerate(pool.actions)
        }
        initial_probs = np.asarray(getattr(env, "initial_state_distrib", ()), float).ravel()
    except (LookupError, TypeError, ValueError):
        return None
    for transitions in transitions_by_pair.values():
        is_valid = all(
            transition.probability >= 0
            and 0 <= transition.next_state < state_count
            and math.isfinite(transition.reward)
            for transition in transitions
        )
        if not (is_valid and math.isclose(sum(transition.probability for transition in transitions), 1, abs_tol=1e-6)):
            return None
    start_probs = {}
    if len(initial_probs) == state_count:
        start_probs = {int(index): float(initial_probs[index]) for index in np.flatnonzero(initial_probs > 0)}
    return EnvModel(transitions_by_pair, start_probs, False, False, is_published=True)


def find_success_states(pool: EnvPool) -> frozenset[int]:
    """Return the observations that end an episode with the highest terminal reward of `P`, if there is one."""
    is_converted = pool.image_space or has_wrapper(pool.first_env, "ObservationWrapper")
    model = None if is_converted else read_published_model(pool)
    if model is None or not model.infer_successes():
        return frozenset()
    transitions = [transition for transitions in model.transitions.values() for transition in transitions]
    goals = {transition.next_state for transition in transitions if transition.status == TERMINATED_SUCCESS}
    return frozenset(state_index + int(pool.fields[0].low) for state_index in goals)


def _passes_chi_squared_test(count_pairs: Sequence[tuple[float, float]]) -> bool:
    """Apply Pearson's test to (observed, expected) `count_pairs`, with a margin wide enough to pass a correct model."""
    terms = [(observed - expected) ** 2 / expected for observed, expected in count_pairs if expected > 1]
    return sum(terms) <= len(terms) + 8 * math.sqrt(2 * len(terms)) + 10


def validate_model(model: EnvModel, explorer: TransitionExplorer, state_indices: list[int]) -> bool:
    """Return whether `model` agrees with the transitions that `explorer` sampled.

    `state_indices` holds the state index of each node. `model` is updated with the successes that the environment
    reported, and with empirical start probabilities if the published ones disagree with the samples.
    """
    count_pairs = []
    success_states = set()
    for node, state_index in zip(explorer.nodes, state_indices, strict=True):
        for action, outcomes in node.transition_counts.items():
            transitions = model.transitions[state_index, action]
            observed_counts = dict[tuple[int, bool], int]()
            for (next_node_index, status), outcome in outcomes.items():
                key = state_indices[next_node_index], is_terminal(status)
                published_rewards = [
                    transition.reward
                    for transition in transitions
                    if (transition.next_state, is_terminal(transition.status)) == key and transition.probability
                ]
                mean_reward = outcome.total_reward / outcome.count
                tolerance = 1e-6 * max(1, abs(outcome.first_reward))
                is_published_reward = any(
                    abs(reward - outcome.first_reward) <= tolerance for reward in published_rewards
                )
                if (
                    not is_published_reward
                    or not min(published_rewards) - tolerance <= mean_reward <= max(published_rewards) + tolerance
                ):
                    return False
                observed_counts[key] = observed_counts.get(key, 0) + outcome.count
                if status == TERMINATED_SUCCESS:
                    success_states.add(state_indices[next_node_index])
            for key in {(transition.next_state, is_terminal(transition.status)) for transition in transitions}:
                probability = sum(
                    transition.probability
                    for transition in transitions
                    if (transition.next_state, is_terminal(transition.status)) == key
                )
                if probability < 1 - 1e-9:
                    count_pairs.append((observed_counts.get(key, 0), probability * node.action_counts[action]))
    for transitions in model.transitions.values():
        transitions[:] = (
            transition._replace(status=TERMINATED_SUCCESS)
            if is_terminal(transition.status) and transition.next_state in success_states
            else transition
            for transition in transitions
        )
    start_counts = {state_indices[start]: len(seeds) for start, seeds in explorer.seeds_by_start.items()}
    reset_count = sum(start_counts.values())
    start_count_pairs = [
        (start_counts.get(state_index, 0), probability * reset_count)
        for state_index, probability in model.start_probs.items()
    ]
    if not (start_counts.keys() <= model.start_probs.keys() and _passes_chi_squared_test(start_count_pairs)):
        model.start_probs = _estimate_start_probs(explorer, state_indices)
        model.are_starts_estimated = len(start_counts) > 1
    return _passes_chi_squared_test(count_pairs)


def _estimate_start_probs(explorer: TransitionExplorer, state_indices: list[int]) -> dict[int, float]:
    reset_count = sum(map(len, explorer.seeds_by_start.values()))
    return dict(
        sorted((state_indices[start], len(seeds) / reset_count) for start, seeds in explorer.seeds_by_start.items())
    )


def estimate_model(explorer: TransitionExplorer, state_indices: list[int]) -> EnvModel:
    """Return the empirical model of the samples of `explorer`. `state_indices` holds the state index of each node."""
    transitions_by_pair: dict[tuple[int, int], list[Transition]] = {}
    for node, state_index in zip(explorer.nodes, state_indices, strict=True):
        for action, outcomes in node.transition_counts.items():
            transitions_by_pair[state_index, action] = [
                Transition(
                    outcome.count / node.action_counts[action],
                    state_indices[next_node_index],
                    outcome.total_reward / outcome.count if outcome.other_reward_witness else outcome.first_reward,
                    status,
                )
                for (next_node_index, status), outcome in outcomes.items()
            ]
    # An untried action, beyond the step limit or in a rare state, becomes a self-loop with the minimum reward.
    min_reward = min(
        0, *(transition.reward for transitions in transitions_by_pair.values() for transition in transitions)
    )
    for node, state_index in zip(explorer.nodes, state_indices, strict=True):
        for action in node.legal_actions if node.is_nonterminal else ():
            transitions_by_pair.setdefault((state_index, action), [Transition(1, state_index, min_reward, RUNNING)])
    is_estimated = explorer.has_varying_outcomes or explorer.is_step_random or explorer.untried_pair_count > 0
    variances = [
        outcome.total_squared_reward / outcome.count - (outcome.total_reward / outcome.count) ** 2
        for node in explorer.nodes
        for outcomes in node.transition_counts.values()
        for outcome in outcomes.values()
        if outcome.other_reward_witness
    ]
    are_starts_estimated = len(explorer.seeds_by_start) > 1 or explorer.is_reset_random
    reward_noise = math.sqrt(max([0, *variances]))
    return EnvModel(
        transitions_by_pair,
        _estimate_start_probs(explorer, state_indices),
        is_estimated,
        are_starts_estimated,
        reward_noise=reward_noise,
    )
