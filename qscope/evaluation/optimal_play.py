"""Optimal play: the highest return of a success in a finite world, and the fewest steps that achieve it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.mdp import TERMINATED, TERMINATED_SUCCESS, Array, is_terminal
from qscope.game.worlds import BadInput, FiniteWorld
from qscope.game.worlds.solver.optimal_values import get_transition_model, solve_world
from qscope.game.worlds.solver.transition_model import UNREACHABLE, TabularModel

RETURN_TOLERANCE = 1e-9


def exceeds_return(first: float, second: float) -> bool:
    """Return whether `first` is greater than `second` by more than rounding error."""
    return bool(first > second) and not math.isclose(first, second, rel_tol=RETURN_TOLERANCE, abs_tol=RETURN_TOLERANCE)


class OptimalityGap(NamedTuple):
    """The difference between a successful episode and optimal play."""

    excess_moves: int  # excess steps or, if optimal play has no fixed step count, suboptimal actions
    return_deficit: float = 0.0  # the optimal return minus the episode's
    step_cost: float = 0.0  # the return that one ordinary extra step costs

    def is_within_extra_moves(self, move_count: int) -> bool:
        """Return whether the episode is no worse than optimal play with `move_count` ordinary extra moves."""
        return self.excess_moves <= move_count and not exceeds_return(self.return_deficit, move_count * self.step_cost)


@dataclass(frozen=True, eq=False)
class OptimalPlayTable:
    """Arrays by state index. Returns are undiscounted, as the player sees them."""

    steps: Array | None = None  # None if transitions are stochastic or returns are unbounded
    max_returns: Array | None = None  # over all wins; inf if unbounded, None if the step count alone ranks wins
    mean_rewards: Array | None = None  # [state, action]; only if transitions are deterministic
    optimal_actions: Array | None = None  # [state, action] by Q*; only if `steps` is None
    step_cost: float = 0.0

    def get_steps(self, state_index: int) -> int | None:
        return None if self.steps is None or self.steps[state_index] == UNREACHABLE else int(self.steps[state_index])

    def compute_return(self, state_indices: Array, actions: Sequence[int], sampled_return: float) -> float:
        """Return an episode's return without its reward noise, which no player controls."""
        if self.mean_rewards is None:
            return sampled_return
        return float(self.mean_rewards[state_indices[: len(actions)], list(actions)].sum())

    def grade_win(self, state_indices: Array, actions: Sequence[int], sampled_return: float) -> OptimalityGap | None:
        """Grade the won episode that took `actions` in `state_indices`. Return None if optimal play is unknown."""
        if self.optimal_actions is not None:
            return OptimalityGap(int((~self.optimal_actions[state_indices[: len(actions)], list(actions)]).sum()))
        if (optimal_steps := self.get_steps(state_indices[0])) is None:
            return None
        if self.max_returns is None:
            return OptimalityGap(len(actions) - optimal_steps)
        optimal_return = float(self.max_returns[state_indices[0]])
        episode_return = self.compute_return(state_indices, actions, sampled_return)
        deficit = optimal_return - episode_return if exceeds_return(optimal_return, episode_return) else 0.0
        return OptimalityGap(len(actions) - optimal_steps, deficit, self.step_cost)


_table_cache: WeakKeyDictionary[FiniteWorld, OptimalPlayTable] = WeakKeyDictionary()


def compute_optimal_play_table(world: FiniteWorld, cancel_token: CancelToken = NEVER_CANCELLED) -> OptimalPlayTable:
    """Return the optimal play table of `world`, which does not depend on any learner's discount."""
    if world not in _table_cache:
        _table_cache[world] = _build_table(world, cancel_token)
    return _table_cache[world]


def _build_table(world: FiniteWorld, cancel_token: CancelToken) -> OptimalPlayTable:
    model = get_transition_model(world)
    if world.is_solved_by_steps:
        return OptimalPlayTable(model.min_steps_to_goal)
    deterministic_model = _average_reward_noise(model)
    max_returns = _compute_max_returns(deterministic_model or model, cancel_token)
    if deterministic_model is None or np.isposinf(max_returns).any():
        return OptimalPlayTable(max_returns=max_returns, optimal_actions=_find_optimal_actions(world))
    rewards = deterministic_model.rewards
    statuses = deterministic_model.statuses
    action_returns = _back_up_returns(deterministic_model, max_returns)
    is_optimal = np.isclose(action_returns, max_returns.repeat(model.n_actions), RETURN_TOLERANCE, RETURN_TOLERANCE)
    optimal_model = replace(deterministic_model, statuses=np.where(is_optimal, statuses, np.int8(TERMINATED)))
    step_rewards = rewards[~is_terminal(statuses) & model.reachable_mask.repeat(model.n_actions)]
    reward_values, reward_counts = np.unique(step_rewards, return_counts=True)
    return OptimalPlayTable(
        optimal_model.min_steps_to_goal,
        max_returns,
        mean_rewards=rewards.reshape(-1, model.n_actions),
        step_cost=max(0.0, -float(reward_values[reward_counts.argmax()])) if len(step_rewards) else 0.0,
    )


def _average_reward_noise(model: TabularModel) -> TabularModel | None:
    """Return `model` with one outcome per action, at its mean reward, or None if a next state is random."""
    if model.is_deterministic:
        return model
    offsets = model.row_offsets[:-1]
    outcome_counts = np.diff(model.row_offsets)
    if any((column != column[offsets].repeat(outcome_counts)).any() for column in (model.next_states, model.statuses)):
        return None
    return replace(
        model,
        row_offsets=np.arange(len(model.row_offsets), dtype=model.row_offsets.dtype),
        next_states=model.next_states[offsets],
        transition_probs=np.ones(len(offsets)),
        rewards=np.add.reduceat(model.transition_probs * model.rewards, offsets),
        statuses=model.statuses[offsets],
    )


def _back_up_returns(model: TabularModel, max_returns: Array) -> Array:
    """Return the highest return of a win through each outcome of `model`; -inf where there is no win."""
    terminal_returns = np.where(model.statuses == TERMINATED_SUCCESS, 0.0, -np.inf)
    return model.rewards + np.where(~is_terminal(model.statuses), max_returns[model.next_states], terminal_returns)


def _compute_max_returns(model: TabularModel, cancel_token: CancelToken) -> Array:
    """Return each state's highest return over all wins, by Bellman-Ford; all inf if a cycle has a positive return."""
    offsets = model.row_offsets[: -1 : model.n_actions]
    is_reachable = model.reachable_mask.repeat(np.diff(offsets, append=len(model.rewards)))
    step_rewards = np.unique(model.rewards[is_reachable & ~is_terminal(model.statuses)])
    win_rewards = np.unique(model.rewards[is_reachable & (model.statuses == TERMINATED_SUCCESS)])
    if len(step_rewards) == len(win_rewards) == 1 and step_rewards[0] <= 0:  # the shortest win has the highest return
        shortest_returns = win_rewards[0] + step_rewards[0] * (model.min_steps_to_goal - 1)
        return np.where(model.reachable_mask & (model.min_steps_to_goal < UNREACHABLE), shortest_returns, -np.inf)
    max_rewards = np.maximum.reduceat(model.rewards, offsets)
    acyclic_bound = max_rewards[model.reachable_mask].clip(min=0).sum()
    max_returns = np.full(model.n_states, -np.inf)
    for _ in range(model.n_states + 1):
        cancel_token.raise_if_cancelled()
        updated_returns = np.maximum.reduceat(_back_up_returns(model, max_returns), offsets)
        updated_returns[~model.reachable_mask] = -np.inf
        if np.allclose(updated_returns, max_returns, rtol=1e-13, atol=0):
            return updated_returns
        if exceeds_return(updated_returns.max(), acyclic_bound):
            break
        max_returns = updated_returns
    return np.full(model.n_states, np.inf)


def _find_optimal_actions(world: FiniteWorld) -> Array | None:
    """Return a [state, action] mask of the actions that maximize Q* at `world.gamma`, or None if Q* is not exact."""
    if not world.is_model_estimated:
        with suppress(BadInput):  # Q* is unbounded
            q_values = solve_world(world, world.gamma).q_values
            return np.isclose(q_values, q_values.max(axis=1, keepdims=True), rtol=RETURN_TOLERANCE, atol=0)
    return None
