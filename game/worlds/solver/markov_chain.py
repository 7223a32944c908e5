"""Exact evaluation of a fixed policy in a finite world."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.jit import compiled_allocating
from qscope.core.mdp import TERMINATED_SUCCESS, Array, is_terminal

from .transition_model import TabularModel

NEAR_ONE_GAMMA = 1 - 1e-9
# Factorizing a large chain with high branching would take minutes, so it is solved iteratively.
MAX_DIRECT_SOLVE_STATES = 10_000
MAX_DIRECT_SOLVE_BRANCHING = 2.5
MAX_SOLVER_ITERATIONS = 5000


class EpisodeOutcomes(NamedTuple):
    """The outcome of following the policy from each state of a chain."""

    returns: Array  # undiscounted, up to the step limit
    lengths: Array  # up to the step limit
    is_success: Array
    is_nonterminating: Array  # the episode enters a cycle and never terminates


@compiled_allocating
def _propagate_distribution(
    row_offsets: Array,
    next_states: Array,
    transition_probs: Array,
    rewards: Array,
    statuses: Array,
    state_probs: Array,
    step_limit: int,
) -> tuple[float, float, float]:
    """Propagate `state_probs` forward; return the expected return, success rate and success rate × steps."""
    next_state_probs = np.zeros(len(state_probs))
    previous_period_probs = np.zeros(len(state_probs))
    active_states = np.empty(len(state_probs), np.int64)
    next_active_states = np.empty(len(state_probs), np.int64)
    active_count = 0
    expected_return = 0.0
    success_rate = 0.0
    success_steps = 0.0
    previous_period_return = 0.0
    for row in range(len(state_probs)):
        if state_probs[row] > 0:
            active_states[active_count] = row
            active_count += 1
    for step in range(1, step_limit + 1):
        next_active_count = 0
        for row in active_states[:active_count]:
            for edge in range(row_offsets[row], row_offsets[row + 1]):
                probability = state_probs[row] * transition_probs[edge]
                expected_return += probability * rewards[edge]
                if statuses[edge] == TERMINATED_SUCCESS:
                    success_rate = success_rate + probability
                    success_steps = success_steps + probability * step
                elif not is_terminal(statuses[edge]) and probability > 1e-18:
                    if next_state_probs[next_states[edge]] == 0:
                        next_active_states[next_active_count] = next_states[edge]
                        next_active_count += 1
                    next_state_probs[next_states[edge]] += probability
            state_probs[row] = 0
        state_probs, next_state_probs = next_state_probs, state_probs
        active_states, next_active_states = next_active_states, active_states
        active_count = next_active_count
        if active_count == 0:
            break
        if (step_limit - step) % 240 == 0:  # once the distribution is periodic, so are the rewards
            drift = 0.0
            for row in range(len(state_probs)):
                drift += abs(state_probs[row] - previous_period_probs[row])
                previous_period_probs[row] = state_probs[row]
            if drift < 1e-13 and step > 240:
                return (
                    expected_return + (expected_return - previous_period_return) * ((step_limit - step) // 240),
                    success_rate,
                    success_steps,
                )
            previous_period_return = expected_return
    return expected_return, success_rate, success_steps


def _compute_reachable_mask(transition_matrix: Any, starts: Array) -> Array:
    from scipy.sparse import csgraph  # slow to import, and most runs never need it

    return np.isfinite(
        csgraph.dijkstra(transition_matrix, indices=np.flatnonzero(starts), min_only=True, unweighted=True)
    )


@dataclass
class MarkovChain:
    """Transitions, sorted by `source_states`, among states numbered from 0 to `n_states` - 1."""

    n_states: int
    source_states: Array
    next_states: Array
    transition_probs: Array
    rewards: Array
    statuses: Array

    @classmethod
    def from_actions(cls, model: TabularModel, rows: Array, policy: Array) -> "MarkovChain":
        """Build the chain of `policy` in `model` over the states `rows`, which the policy must never leave.

        `policy` holds one action, or several equiprobable actions, for each of `rows`.
        """
        policy = policy.reshape(len(rows), -1)
        pair_indices, slots = model.get_transition_indices(np.repeat(rows, policy.shape[1]), policy.ravel())
        chain_indices = np.zeros(model.n_states, np.int64)
        chain_indices[rows] = np.arange(len(rows))
        return cls(
            len(rows),
            pair_indices // policy.shape[1],
            chain_indices[model.next_states[slots]],
            model.transition_probs[slots] / policy.shape[1],
            model.rewards[slots],
            model.statuses[slots],
        )

    @classmethod
    def from_action_probs(cls, model: TabularModel, action_probs: Array) -> "MarkovChain":
        """Build the chain over every state of `model` for the policy `action_probs` [state, action]."""
        rows, actions = np.nonzero(action_probs)
        pair_indices, slots = model.get_transition_indices(rows, actions)
        transition_probs = model.transition_probs[slots] * action_probs[rows, actions][pair_indices]
        return cls(
            model.n_states,
            rows[pair_indices],
            model.next_states[slots],
            transition_probs,
            model.rewards[slots],
            model.statuses[slots],
        )

    def compute_episode_outcomes(self, step_limit: int, cancel_token: CancelToken = NEVER_CANCELLED) -> EpisodeOutcomes:
        """Return each state's outcome within `step_limit` steps, for a chain with one transition per state.

        The stride doubles on each pass, and each pass polls `cancel_token`.
        """
        absorbing_state = self.n_states  # an additional absorbing state for terminated episodes
        successors = np.append(np.where(is_terminal(self.statuses), absorbing_state, self.next_states), absorbing_state)
        stride_totals = np.zeros((absorbing_state + 1, 3))
        stride_totals[:absorbing_state, 0] = self.rewards
        stride_totals[:absorbing_state, 1] = 1
        stride_totals[:absorbing_state, 2] = self.statuses == TERMINATED_SUCCESS
        current_states = np.arange(absorbing_state + 1)
        totals = np.zeros((absorbing_state + 1, 3))
        stride = 1
        while (step_limit or stride < absorbing_state) and successors.min() < absorbing_state:
            cancel_token.raise_if_cancelled()
            if step_limit & 1:
                totals += stride_totals.take(current_states, axis=0)
                current_states = successors[current_states]
            stride_totals += stride_totals.take(successors, axis=0)
            successors = successors[successors]
            step_limit = step_limit >> 1
            stride = 2 * stride
        if step_limit:  # one more stride finishes every episode
            totals += stride_totals.take(current_states, axis=0)
        return EpisodeOutcomes(
            totals[:absorbing_state, 0],
            totals[:absorbing_state, 1],
            totals[:absorbing_state, 2] > 0,
            successors[:absorbing_state] != absorbing_state,
        )

    def compute_expected_return(self, start_probs: Array, step_limit: int) -> tuple[float, float, float]:
        """Return the expected return, success rate and success rate × steps from `start_probs` within `step_limit`."""
        row_offsets = np.searchsorted(self.source_states, np.arange(self.n_states + 1))
        return _propagate_distribution(
            row_offsets,
            self.next_states,
            self.transition_probs,
            self.rewards,
            self.statuses,
            start_probs.copy(),
            step_limit,
        )

    def find_states_reaching(self, targets: Array) -> Array:
        """Return a mask of the states from which a state in the mask `targets` is reachable."""
        return _compute_reachable_mask(self._build_transition_matrix().T, targets) if targets.any() else targets

    def find_reachable_states(self, starts: Array) -> Array:
        return _compute_reachable_mask(self._build_transition_matrix(), starts)

    def find_nonterminating_states(self) -> Array:
        """Return a mask of the states from which the episode cannot terminate."""
        return ~self.find_states_reaching(
            np.bincount(self.source_states, is_terminal(self.statuses), self.n_states) > 0
        )

    def compute_values(self, gamma: float) -> Array:
        """Return each state's value at the discount `gamma`. At γ = 1, unending rewards give ±infinity."""
        expected_rewards = np.bincount(self.source_states, self.transition_probs * self.rewards, self.n_states)
        if gamma < 1:
            return self._solve_bellman_equation(gamma, expected_rewards, np.ones(self.n_states, bool))
        is_nonterminating = self.find_nonterminating_states()
        is_zero_value = is_nonterminating & ~self.find_states_reaching(expected_rewards != 0)
        is_unbounded = self.find_states_reaching(is_nonterminating & ~self.find_states_reaching(is_zero_value))
        values = self._solve_bellman_equation(1, expected_rewards, ~is_zero_value & ~is_unbounded)
        if is_unbounded.any():
            values[is_unbounded] = np.copysign(np.inf, self.compute_values(NEAR_ONE_GAMMA)[is_unbounded])
        return values

    def _build_transition_matrix(self) -> Any:
        from scipy.sparse import csr_matrix

        is_nonterminal = ~is_terminal(self.statuses)
        return csr_matrix(
            (
                self.transition_probs[is_nonterminal],
                (self.source_states[is_nonterminal], self.next_states[is_nonterminal]),
            ),
            (self.n_states, self.n_states),
        )

    def _solve_bellman_equation(self, gamma: float, expected_rewards: Array, unknown_mask: Array) -> Array:
        from scipy.sparse import identity, linalg

        values = np.zeros(self.n_states)
        if unknown_mask.any():
            transition_matrix = self._build_transition_matrix()[unknown_mask][:, unknown_mask]
            system = identity(transition_matrix.shape[0]) - gamma * transition_matrix
            expected_rewards = expected_rewards[unknown_mask]
            needs_direct_solve = True
            size = len(expected_rewards)
            if size > MAX_DIRECT_SOLVE_STATES and transition_matrix.nnz > MAX_DIRECT_SOLVE_BRANCHING * size:
                values[unknown_mask], needs_direct_solve = linalg.bicgstab(
                    system, expected_rewards, rtol=1e-13, atol=0, maxiter=MAX_SOLVER_ITERATIONS
                )
            if needs_direct_solve:
                values[unknown_mask] = linalg.spsolve(system.tocsc(), expected_rewards)
        return values
