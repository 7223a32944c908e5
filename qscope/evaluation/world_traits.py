"""Properties of a finite world's transition model that select and scale default settings."""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from qscope.core.mdp import ILLEGAL_VALUE, RUNNING, Array
from qscope.game.worlds import FiniteWorld
from qscope.game.worlds.solver.markov_chain import MarkovChain
from qscope.game.worlds.solver.optimal_values import get_transition_model

LONG_HORIZON = 500  # steps
MAX_GAMMA = 1 - 1e-6  # keeps the horizon finite where an episode may never terminate
_horizons: WeakKeyDictionary[FiniteWorld, float] = WeakKeyDictionary()


def get_uniform_policy(world: FiniteWorld) -> Array:
    """Return the probabilities [state, action] of random play over the legal actions."""
    model = get_transition_model(world)
    is_legal = model.rewards[model.row_offsets[:-1]].reshape(model.n_states, -1) > ILLEGAL_VALUE
    return is_legal / is_legal.sum(axis=1, keepdims=True)


def compute_step_reward_size(world: FiniteWorld) -> float:
    """Return the median absolute reward of the transitions that do not terminate."""
    transitions = world.tabular_mdp.transitions
    return float(np.median(np.abs(transitions.rewards[transitions.statuses == RUNNING]).tolist() or 0))


def compute_reward_rate(world: FiniteWorld) -> float:
    """Return the median size of an action's expected reward, or if that is 0, what one step's discount costs."""
    mdp = world.tabular_mdp
    transitions = mdp.transitions
    expected = np.add.reduceat(transitions.transition_probs * transitions.rewards, transitions.row_offsets[:-1])
    expected = expected.reshape(-1, world.n_actions)[mdp.nonterminal_states]
    median = float(np.median(np.abs(expected[expected > ILLEGAL_VALUE / 2]).tolist() or 0))
    return median or world.evaluation.max_terminal_reward * (1 - world.gamma)


def compute_random_horizon(world: FiniteWorld) -> float:
    """Return the expected discounted number of steps until random play terminates, with no step limit."""
    if world not in _horizons:
        model = get_transition_model(world)
        chain = MarkovChain.from_action_probs(model, get_uniform_policy(world))
        lengths = replace(chain, rewards=np.ones(len(chain.rewards))).compute_values(min(world.gamma, MAX_GAMMA))
        _horizons[world] = float(lengths[model.start_indices] @ model.start_probs)
    return _horizons[world]


def has_long_horizon(world: FiniteWorld) -> bool:
    return world.gamma > 1 - 1 / LONG_HORIZON and compute_random_horizon(world) > LONG_HORIZON


def has_free_steps(world: FiniteWorld) -> bool:
    """Return whether steps in `world` have no reward and no discount, so that cycles cost nothing."""
    return world.gamma == 1 and not compute_step_reward_size(world)


def is_stochastic(world: FiniteWorld) -> bool:
    return not get_transition_model(world).is_deterministic


def is_sparse_and_stochastic(world: FiniteWorld) -> bool:
    return is_stochastic(world) and not compute_step_reward_size(world)


# If two traits define the same setting, the later one takes precedence.
TRAITS: dict[str, Callable[[FiniteWorld], bool]] = {
    "stochastic": is_stochastic,
    "sparse-stochastic": is_sparse_and_stochastic,
    "long-horizon": has_long_horizon,
    "free-steps": has_free_steps,
}
