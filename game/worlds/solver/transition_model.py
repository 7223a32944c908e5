"""The transition model of a finite world, and the quantities derived from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qscope.core.jit import compiled_allocating
from qscope.core.mdp import TERMINATED, TERMINATED_SUCCESS, Array, is_terminal
from qscope.game.worlds.world import FiniteWorld

UNREACHABLE = np.iinfo(np.int32).max
MAX_SWEEPS = 2000


@compiled_allocating
def _compute_reachable_mask(
    row_offsets: Array, next_states: Array, statuses: Array, n_actions: int, starts: Array
) -> Array:
    visited = np.zeros((len(row_offsets) - 1) // n_actions, np.bool_)
    queue = np.empty(len(row_offsets), np.int32)
    queue_head = 0
    queue_tail = 0
    for row in starts:
        visited[row] = True
        queue[queue_tail] = row
        queue_tail += 1
    while queue_head < queue_tail:
        for slot in range(row_offsets[queue[queue_head] * n_actions], row_offsets[(queue[queue_head] + 1) * n_actions]):
            if not is_terminal(statuses[slot]) and not visited[next_states[slot]]:
                visited[next_states[slot]] = True
                queue[queue_tail] = next_states[slot]
                queue_tail += 1
        queue_head += 1
    return visited


@compiled_allocating
def _compute_min_steps(row_offsets: Array, next_states: Array, statuses: Array, n_actions: int) -> Array:
    n_states = (len(row_offsets) - 1) // n_actions
    steps = np.full(n_states, UNREACHABLE, np.int64)
    changed = True
    backward = False
    while changed:
        changed = False
        backward = not backward
        for index in range(n_states):
            row = n_states - 1 - index if backward else index
            previous_steps = steps[np.uint64(row)]  # an unsigned index needs no wraparound check
            min_steps = previous_steps
            for slot in range(np.uint64(row_offsets[row * n_actions]), np.uint64(row_offsets[(row + 1) * n_actions])):
                remaining_steps = steps[np.uint64(next_states[slot])]
                if statuses[slot] == TERMINATED_SUCCESS:
                    remaining_steps = 0
                elif statuses[slot] == TERMINATED:
                    remaining_steps = UNREACHABLE
                min_steps = min(min_steps, 1 + remaining_steps)
            steps[np.uint64(row)] = min_steps
            changed = changed | (min_steps < previous_steps)
    return steps


@dataclass(eq=False)
class TabularModel:
    """Transitions in CSR format: those of state s and action a start at `row_offsets[s * n_actions + a]`."""

    n_actions: int
    start_indices: Array
    start_probs: Array
    row_offsets: Array
    next_states: Array
    transition_probs: Array
    rewards: Array
    statuses: Array

    @classmethod
    def from_world(cls, world: FiniteWorld) -> "TabularModel":
        return cls(world.n_actions, *world.list_starts(), *world.transition_table)

    @property
    def n_states(self) -> int:
        return (len(self.row_offsets) - 1) // self.n_actions

    @property
    def is_deterministic(self) -> bool:
        """Whether each action has one outcome."""
        return len(self.next_states) == len(self.row_offsets) - 1

    @cached_property
    def reachable_mask(self) -> Array:
        """A mask of the nonterminal states that are reachable from a start state."""
        return _compute_reachable_mask(
            self.row_offsets, self.next_states, self.statuses, self.n_actions, self.start_indices
        )

    @cached_property
    def min_steps_to_goal(self) -> Array:
        """The minimum number of steps from each state to a success, over all outcomes, or UNREACHABLE."""
        return _compute_min_steps(self.row_offsets, self.next_states, self.statuses, self.n_actions)

    def compute_max_success_probs(self) -> Array:
        """Return a close lower bound on each state's maximum success probability over all policies."""
        success_probs = np.zeros(self.n_states)
        is_nonterminal = ~is_terminal(self.statuses)
        if self.is_deterministic:
            return (self.min_steps_to_goal < UNREACHABLE).astype(float)
        for _ in range(MAX_SWEEPS):
            weighted_probs = self.transition_probs * np.where(
                is_nonterminal, success_probs[self.next_states], self.statuses == TERMINATED_SUCCESS
            )
            previous_probs = success_probs
            success_probs = (
                np.add.reduceat(weighted_probs, self.row_offsets[:-1]).reshape(self.n_states, -1).max(axis=1)
            )
            if np.allclose(success_probs, previous_probs, rtol=1e-4, atol=0):
                break
        return success_probs

    def get_transition_indices(self, rows: Array, actions: Array) -> tuple[Array, Array]:
        """Return, for each transition of `actions` in `rows`, its index in those arrays and in the model."""
        pairs = rows * self.n_actions + actions
        counts = self.row_offsets[pairs + 1] - self.row_offsets[pairs]
        pair_indices = np.repeat(np.arange(len(pairs)), counts)
        return pair_indices, np.arange(len(pair_indices)) + (self.row_offsets[pairs] - (np.cumsum(counts) - counts))[
            pair_indices
        ]
