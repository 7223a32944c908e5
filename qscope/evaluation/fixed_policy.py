"""The target policy that `td` evaluates: its action probabilities and its true state values."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.agents.common.settings import Settings
from qscope.agents.tabular.base import QTable
from qscope.agents.tabular.td import TargetPolicy, TDSettings
from qscope.core.mdp import TERMINATED_SUCCESS, Array, is_terminal
from qscope.game.worlds import BadInput, FiniteWorld, World
from qscope.game.worlds.solver.markov_chain import MarkovChain
from qscope.game.worlds.solver.optimal_values import get_transition_model, solve_world

from .metrics import EvaluationMetrics
from .rollouts import EVALUATION_SEED
from .world_traits import get_uniform_policy

STATE_BATCH_SIZE = 4096
CACHE_SIZE = 3
MAX_EXACT_OPERATIONS = 3e8  # transitions × steps; above this, a policy's return is sampled
SAMPLED_EPISODES = 1000
ROUNDING_TOLERANCE = 1e-13  # relative to the largest value: the residue when positive and negative rewards cancel
SOLVED_RELATIVE_ERROR = 0.02  # the maximum RMS error for solved, relative to the RMS of the true values


@dataclass(frozen=True)
class PolicyFile:
    """An agent file's name and the action probabilities read from it. A plain string never opens a file.

    It is a value of `overrides["policy"]`, and is compared by name. The validated settings hold the name alone.
    """

    name: str
    action_probs: Array = field(compare=False, repr=False)
    states: Array = field(compare=False, repr=False)

    @classmethod
    def from_action_probs(cls, name: str, world: World, action_probs: Array) -> "PolicyFile":
        """Return the policy called `name` that has `action_probs` in the states of `world`."""
        assert world.tabular is not None
        return cls(name, action_probs, world.tabular.states)

    def __str__(self) -> str:
        return self.name

    def matches_world(self, world: World) -> bool:
        same_states = world.tabular is not None and np.array_equal(self.states, world.tabular.states)
        return same_states and self.action_probs.shape[1] == world.n_actions


def to_setting_values(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides` with each `PolicyFile` replaced by its name."""
    return {setting: value.name if isinstance(value, PolicyFile) else value for setting, value in overrides.items()}


def compute_action_probs(world: FiniteWorld, agent: Policy) -> Array:
    """Return the action probabilities [state, action] of `agent` on `world`; greedy if it has Q-values."""
    action_probs = get_uniform_policy(world)
    state_indices = world.tabular_mdp.nonterminal_states
    for offset in range(0, len(state_indices), STATE_BATCH_SIZE):
        batch_indices = state_indices[offset : offset + STATE_BATCH_SIZE]
        outputs = agent(world.states[batch_indices])
        legal_probs = (np.eye(world.n_actions)[outputs.argmax(axis=1)] if agent.has_q_values else outputs) * (
            action_probs[batch_indices] > 0
        )
        if not (totals := legal_probs.sum(axis=1, keepdims=True)).all():
            state = world.to_jsonable_state(world.states[batch_indices[totals.argmin()]])
            raise BadInput(f"the target policy selects an illegal action in state {state}")
        action_probs[batch_indices] = legal_probs / totals
    return action_probs


def resolve_target_probs(world: World, settings: Settings, overrides: Mapping[str, Any]) -> Array:
    """Return the action probabilities on `world` of the target policy that `settings` names.

    Unless it is built in, `overrides["policy"]` must be a `PolicyFile` for `world`.
    """
    assert world.tabular is not None and isinstance(settings, TDSettings)
    if settings.policy == "random":
        return get_uniform_policy(world.tabular)
    if settings.policy == "optimum":
        return compute_action_probs(world.tabular, QTable(world, solve_world(world.tabular, settings.gamma).q_values))
    policy_file = overrides["policy"]
    if not (isinstance(policy_file, PolicyFile) and policy_file.matches_world(world)):
        raise BadInput(
            f"the policy {settings.policy!r:.80} has not been opened for {world.title}; choose random or optimum"
        )
    return policy_file.action_probs


@dataclass(frozen=True, eq=False)
class PolicyValues:
    gamma: float
    true_policy: TargetPolicy
    reachable_indices: Array  # the indices of the states that the policy can reach
    metrics: EvaluationMetrics

    def evaluate_estimates(self, policy: Policy) -> EvaluationMetrics:
        """Return the metrics of the values that `policy` estimates. The error is the RMS over reachable states."""
        world = self.true_policy.world_spec
        true_values = self.true_policy.value_table[self.reachable_indices]
        assert isinstance(world, FiniteWorld)
        starts, start_probs = world.list_starts()
        error = float(
            np.sqrt(np.mean((policy.compute_state_values(world.states[self.reachable_indices]) - true_values) ** 2))
        )
        estimate = float(policy.compute_state_values(world.states[starts]) @ start_probs)
        return replace(
            self.metrics,
            estimate=estimate,
            error=error,
            solved=bool(error <= SOLVED_RELATIVE_ERROR * np.sqrt(np.mean(true_values**2))),
        )


_values_cache: WeakKeyDictionary[FiniteWorld, list[tuple[float, Array, Array, Array, EvaluationMetrics]]] = (
    WeakKeyDictionary()
)
_cache_lock = threading.Lock()


def compute_policy_values(world: World, action_probs: Array, gamma: float) -> PolicyValues:
    """Return the true values of `action_probs` on `world` at `gamma`. Raise BadInput if they are unbounded."""
    assert world.tabular is not None
    with _cache_lock:
        entries = _values_cache.setdefault(world.tabular, [])
        matches = [
            entry
            for entry in entries
            if entry[0] == gamma and (entry[1] is action_probs or np.array_equal(entry[1], action_probs))
        ]
        if not matches:
            matches = [(gamma, action_probs, *_solve_policy(world.tabular, action_probs, gamma))]
            entries[:] = [*entries[1 - CACHE_SIZE :], *matches]
    values, reachable_indices, metrics = matches[0][2:]
    return PolicyValues(gamma, TargetPolicy(world, action_probs, values), reachable_indices, metrics)


def _solve_policy(world: FiniteWorld, action_probs: Array, gamma: float) -> tuple[Array, Array, EvaluationMetrics]:
    model = get_transition_model(world)
    chain = MarkovChain.from_action_probs(model, action_probs)
    start_probs = np.bincount(model.start_indices, model.start_probs, model.n_states)
    values = chain.compute_values(gamma)
    reachable_indices = np.flatnonzero(chain.find_reachable_states(start_probs > 0))
    if not np.isfinite(values[reachable_indices]).all():
        raise BadInput(f"on {world.title} that policy may never terminate, so at γ 1 its values are unbounded; lower γ")
    rounding_error = ROUNDING_TOLERANCE * np.abs(values[reachable_indices]).max()
    values[
        ~world.get_nonterminal_mask()
        | (np.abs(values) < rounding_error) & (values[reachable_indices].min() < 0 < values[reachable_indices].max())
    ] = 0
    error = None
    if len(chain.next_states) * world.max_steps <= MAX_EXACT_OPERATIONS:
        mean_return, win_rate, win_steps = chain.compute_expected_return(start_probs, world.max_steps)
    else:
        returns, steps, successes = _sample_episodes(chain, start_probs, world.max_steps)
        mean_return = float(returns.mean())
        win_rate = float(successes.mean())
        win_steps = float((successes * steps).mean())
        error = float(returns.std(ddof=1) / np.sqrt(SAMPLED_EPISODES))
    reported_win_rate = win_rate if world.evaluation.has_success_signal else None
    mean_steps = win_steps / win_rate if win_rate else None
    value = float(values[model.start_indices] @ model.start_probs)
    return (
        values,
        reachable_indices,
        EvaluationMetrics(mean_return, False, reported_win_rate, mean_steps, None, value=value, score_error=error),
    )


def _sample_episodes(chain: MarkovChain, start_probs: Array, step_limit: int) -> tuple[Array, Array, Array]:
    """Return the return, the length and the success flag of each of SAMPLED_EPISODES episodes."""
    generator = np.random.default_rng(EVALUATION_SEED)
    active_indices = np.arange(SAMPLED_EPISODES)
    returns, steps, successes = np.zeros((3, SAMPLED_EPISODES))
    state_indices = generator.choice(chain.n_states, SAMPLED_EPISODES, p=start_probs)
    edge_offsets = np.searchsorted(chain.source_states, np.arange(chain.n_states + 1))
    cumulative_probs = np.cumsum(chain.transition_probs)  # each state's transitions sum to 1
    while len(active_indices) and steps[active_indices[0]] < step_limit:
        edges = np.searchsorted(cumulative_probs, state_indices + generator.random(len(state_indices))).clip(
            edge_offsets[state_indices], edge_offsets[state_indices + 1] - 1
        )
        returns[active_indices] += chain.rewards[edges]
        steps[active_indices] += 1
        successes[active_indices] = chain.statuses[edges] == TERMINATED_SUCCESS
        is_running = ~is_terminal(chain.statuses[edges])
        active_indices = active_indices[is_running]
        state_indices = chain.next_states[edges[is_running]]
    return returns, steps, successes
