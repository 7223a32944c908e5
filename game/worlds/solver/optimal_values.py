"""Exact solutions of a finite world: Q*, shortest paths, and the episode length of a random policy."""

import threading
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from qscope.core.errors import UnboundedValueError
from qscope.core.jit import compiled_allocating
from qscope.core.mdp import TERMINATED, TERMINATED_SUCCESS, Array, is_terminal
from qscope.game.worlds.world import FiniteWorld
from qscope.isolation.activity import detachable

from .markov_chain import NEAR_ONE_GAMMA, MarkovChain
from .transition_model import UNREACHABLE, TabularModel

MAX_VALUE_SWEEPS = 100
MAX_POLICY_ITERATIONS = 200
TIE_TOLERANCE = 1e-9  # values within this relative tolerance differ only by rounding
TIE_BREAK_GAMMA = 0.9999  # the discount on a success when breaking ties between actions


@compiled_allocating
def _run_value_iteration(
    row_offsets: Array,
    next_states: Array,
    transition_probs: Array,
    rewards: Array,
    statuses: Array,
    gamma: float,
    values: Array,
    q: Array,
    max_sweeps: int,
) -> bool:
    """Run value iteration in place, alternating the sweep direction. Return whether it converged."""
    n_states = q.shape[0]
    n_actions = q.shape[1]
    unsigned = np.uint64  # an unsigned index needs no wraparound check
    for sweep in range(max_sweeps):
        has_converged = True
        for index in range(n_states):
            row = unsigned(index if sweep & 1 else n_states - 1 - index)
            best = -np.inf
            for action in range(unsigned(n_actions)):
                total = 0.0
                pair = row * unsigned(n_actions) + action
                for slot in range(unsigned(row_offsets[pair]), unsigned(row_offsets[pair + unsigned(1)])):
                    future_value = 0.0 if is_terminal(statuses[slot]) else gamma * values[unsigned(next_states[slot])]
                    total += transition_probs[slot] * (rewards[slot] + future_value)
                q[row, action] = total
                best = max(best, total)
            has_converged &= abs(best - values[row]) <= 1e-15 * abs(best)
            values[row] = best
        if has_converged:
            return True
    return False


@dataclass(frozen=True)
class Solution:
    gamma: float
    q_values: Array  # Q* by state index; -inf where, at γ = 1, negative rewards never end
    start_value: float
    is_shortest_path: bool  # the greedy policy succeeds in the fewest steps from every state


def compute_optimal_q(model: TabularModel, gamma: float) -> Array:
    """Return Q* of `model` at the discount `gamma`, as [state, action]."""
    q = np.zeros((model.n_states, model.n_actions))
    rows = np.arange(model.n_states)

    def run_sweeps(discount: float, values: Array, max_sweeps: int) -> bool:
        transitions = model.row_offsets, model.next_states, model.transition_probs, model.rewards, model.statuses
        return _run_value_iteration(*transitions, float(discount), values, q, max_sweeps)

    if run_sweeps(gamma, np.zeros(model.n_states), MAX_VALUE_SWEEPS):
        return q
    # Value iteration is too slow here, so use policy iteration, with sweeps in each improvement step.
    discount = min(gamma, NEAR_ONE_GAMMA)
    policy = q.argmax(axis=1)
    for _ in range(MAX_POLICY_ITERATIONS):
        values = MarkovChain.from_actions(model, rows, policy).compute_values(discount)
        run_sweeps(discount, values.copy(), 2)
        if (q.max(axis=1) - q[rows, policy] <= 1e-12 * (1e-3 + np.abs(values))).all():
            break
        run_sweeps(discount, values, MAX_VALUE_SWEEPS // 2)
        policy = q.argmax(axis=1)
    if gamma > discount:
        values = MarkovChain.from_actions(model, rows, policy).compute_values(gamma)
    with np.errstate(invalid="ignore"):  # +inf and -inf may be added
        future_value = np.where(is_terminal(model.statuses), 0, gamma * values[model.next_states])
        return np.add.reduceat(model.transition_probs * (model.rewards + future_value), model.row_offsets[:-1]).reshape(
            q.shape
        )


def _is_shortest_path_policy(model: TabularModel, q: Array) -> bool:
    if not model.is_deterministic:
        return False
    slots = np.arange(0, q.size, model.n_actions) + q.argmax(axis=1)
    status = model.statuses[slots]
    is_closer = ~is_terminal(status) & (model.min_steps_to_goal[model.next_states[slots]] < model.min_steps_to_goal)
    return bool((is_closer | (status == TERMINATED_SUCCESS) | ~model.reachable_mask).all())


def _break_ties(model: TabularModel, q: Array) -> None:
    """Lower tied entries of `q` by one ULP where the first tied action, which argmax selects, may never succeed.

    The preferred action is the optimal one of an auxiliary MDP that rewards early success.
    """
    best = q.max(axis=1, keepdims=True)
    reward_magnitudes = np.add.reduceat(model.transition_probs * np.abs(model.rewards), model.row_offsets[:-1]).reshape(
        q.shape
    )
    with np.errstate(invalid="ignore"):
        is_tied = (q >= best - TIE_TOLERANCE * (np.abs(best) + reward_magnitudes)) | (q == best)
    is_allowed = np.repeat(is_tied.ravel(), np.diff(model.row_offsets))
    tie_break_rewards = np.select(
        [~is_allowed, model.statuses == TERMINATED_SUCCESS, model.statuses == TERMINATED], [-1, 1, TIE_TOLERANCE], 0.0
    )
    tie_break_q = compute_optimal_q(
        replace(model, rewards=tie_break_rewards, statuses=np.where(is_allowed, model.statuses, np.int8(TERMINATED))),
        TIE_BREAK_GAMMA,
    )
    rows = np.arange(len(q))
    best_actions = tie_break_q.argmax(axis=1)
    is_slower = tie_break_q < tie_break_q[rows, best_actions, None] * (1 - TIE_TOLERANCE)
    needs_tie_break = is_slower[rows, q.argmax(axis=1)] & np.isfinite(best[:, 0])
    np.minimum(q, np.nextafter(q[rows, best_actions, None], -np.inf), out=q, where=is_slower & needs_tie_break[:, None])


_models: WeakKeyDictionary[FiniteWorld, TabularModel] = WeakKeyDictionary()
_solutions: WeakKeyDictionary[FiniteWorld, list[Solution]] = WeakKeyDictionary()
_solver_lock = threading.RLock()  # prevents two threads from computing the same solution


@detachable
def get_transition_model(world: FiniteWorld) -> TabularModel:
    """Return the cached transition model of `world`, computing it on first use."""
    with _solver_lock:
        if world not in _models:
            _models[world] = TabularModel.from_world(world)
        return _models[world]


@detachable
def solve_world(world: FiniteWorld, gamma: float) -> Solution:
    """Return the cached solution of `world` at `gamma`. Raise UnboundedValueError if its values are infinite."""
    with _solver_lock:
        cached_solutions = _solutions.setdefault(world, [])
        if gamma not in [solution.gamma for solution in cached_solutions]:
            cached_solutions[:] = [*cached_solutions[-1:], _compute_solution(world, gamma)]
        return next(solution for solution in cached_solutions if solution.gamma == gamma)


def _compute_solution(world: FiniteWorld, gamma: float) -> Solution:
    model = get_transition_model(world)
    q = compute_optimal_q(model, gamma)
    values = q.max(axis=1)
    if not (values[model.reachable_mask] < np.inf).all():
        raise UnboundedValueError(
            f"at γ 1 the values of {world.title} are unbounded: a cycle has positive reward; lower γ"
        )
    if np.isinf(values[model.start_indices]).any():
        cause = get_unreachable_goal_reason(world) or f"an episode of {world.title} may never end"
        raise UnboundedValueError(f"{cause}, so at γ 1 its values are unbounded below; open a path or lower γ")
    is_shortest_path = _is_shortest_path_policy(model, q)
    if not is_shortest_path:
        _break_ties(model, q)
    return Solution(gamma, q, float(values[model.start_indices] @ model.start_probs), is_shortest_path)


def get_unreachable_goal_reason(world: FiniteWorld) -> str | None:
    """Return a message if some start state of `world` cannot reach a goal, and None otherwise."""
    model = get_transition_model(world)
    blocked_starts = model.start_indices[model.min_steps_to_goal[model.start_indices] == UNREACHABLE]
    if not (len(blocked_starts) and world.has_goal):
        return None
    start = world.to_jsonable_state(world.states[blocked_starts[0]])
    return f"no goal of {world.title} can be reached from the start {start}"


def compute_random_episode_length(world: FiniteWorld) -> float:
    """Return the expected episode length of a uniform random policy in `world`, without truncation."""
    model = get_transition_model(world)
    chain = MarkovChain.from_actions(
        model, np.arange(model.n_states), np.tile(np.arange(model.n_actions), (model.n_states, 1))
    )
    steps = replace(chain, rewards=np.ones(len(chain.rewards))).compute_values(1)
    return float(steps[model.start_indices] @ model.start_probs)
