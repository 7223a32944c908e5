"""Explains algorithmic causes of an unsolved run. Each note requires evidence from the run."""

from contextlib import suppress

import numpy as np

from qscope.agents.common.exploration import EPSILON_GREEDY
from qscope.agents.tabular.base import QTable
from qscope.core.mdp import Array, is_terminal
from qscope.evaluation.evaluator import evaluate_optimum, evaluate_policy
from qscope.evaluation.world_traits import MAX_GAMMA, get_uniform_policy
from qscope.game.worlds import BadInput, FiniteWorld
from qscope.game.worlds.solver.markov_chain import MarkovChain
from qscope.game.worlds.solver.optimal_values import get_transition_model

from .learner_registry import get_learner_class
from .run import Run
from .run_config import RunConfig, get_default_learner

ON_POLICY_LEARNERS = ("sarsa", "expected-sarsa", "monte-carlo")
MONTE_CARLO_LEARNERS = ("monte-carlo", "reinforce")
MAX_STATE_COUNT = 20_000
MAX_POLICY_ITERATIONS = 50
MIN_EPISODE_COUNT = 10


def explain_unsolved(run: Run) -> str | None:
    """Return the reason why the unsolved `run` cannot be expected to solve its world, or None if none is known."""
    with suppress(BadInput):  # unbounded values: there is no optimum to compare with
        return (
            _explain_constant_returns(run)
            or _explain_on_policy_optimum(run)
            or _explain_state_aggregation(run)
            or _explain_missing_wins(run)
        )
    return None


def _has_default_budget(run: Run) -> bool:
    return run.steps >= RunConfig(run.learner_ref).build_settings(run.world).steps


def _explain_constant_returns(run: Run) -> str | None:
    if run.learner_ref not in MONTE_CARLO_LEARNERS or run.episodes < MIN_EPISODE_COUNT:
        return None
    if run.curve["shortest"].min() < run.world.max_steps or run.curve["lowest"].min() < run.curve["highest"].max():
        return None
    return (
        f"{run.learner_ref} learns from the returns of whole episodes, and all {run.episodes:,} were truncated "
        f"with the same return of {run.curve['lowest'][0]:g}; use {get_default_learner(run.world)}, which bootstraps"
    )


def _explain_on_policy_optimum(run: Run) -> str | None:
    world = run.current_world
    if run.learner_ref not in ON_POLICY_LEARNERS or world.tabular is None:
        return None
    exploration, epsilon = run.learner.exploration
    if exploration != EPSILON_GREEDY or not epsilon or world.n_states > MAX_STATE_COUNT:
        return None
    gamma = run.settings.gamma
    limit_metrics = evaluate_policy(
        world, QTable(world, compute_epsilon_greedy_optimum(world.tabular, gamma, epsilon)), gamma, is_quick=True
    )
    if limit_metrics.solved or not (optimal_metrics := evaluate_optimum(world.tabular, gamma)).solved:
        return None
    return (
        f"{run.learner_ref} is on-policy, so it converges to the best policy that still explores with "
        f"ε {epsilon:.3g}. Played greedily that policy scores {limit_metrics.score:.3g}, "
        f"and the optimum {optimal_metrics.score:.3g}; "
        "q-learning is off-policy and converges to the optimum"
    )


def _explain_state_aggregation(run: Run) -> str | None:
    world = run.world
    if (
        get_learner_class(run.learner_ref).family != "table"
        or world.extent is None
        or world.evaluation.reward_threshold is None
    ):
        return None
    if not _has_default_budget(run):
        return None
    return (
        f"a table gives all the states in one of its {world.n_states:,} bins the same values, so {run.learner_ref} "
        f"need not converge to the optimum; {get_default_learner(world)} resolves states more finely"
    )


def _explain_missing_wins(run: Run) -> str | None:
    alternative = get_default_learner(run.world)
    if run.learner_ref not in ("dqn", "monte-carlo") or run.learner_ref == alternative:
        return None
    evaluations = run.get_past_evaluations()
    if any(evaluation.metrics.win_rate != 0 for evaluation in evaluations) or not _has_default_budget(run):
        return None
    if run.world.tabular is not None and not evaluate_optimum(run.world.tabular, run.settings.gamma).solved:
        return None
    return (
        f"none of the {len(evaluations):,} evaluations of {run.learner_ref} won an episode. "
        "It learns the reward for a win "
        f"only from the wins that its exploration reaches; try {alternative}"
    )


def compute_epsilon_greedy_optimum(world: FiniteWorld, gamma: float, epsilon: float) -> Array:
    """Return Q [state, action] of the best ε-greedy policy, found by policy iteration."""
    model = get_transition_model(world)
    gamma = min(gamma, MAX_GAMMA)
    uniform = get_uniform_policy(world)
    policy = uniform
    for _ in range(MAX_POLICY_ITERATIONS):
        values = MarkovChain.from_action_probs(model, policy).compute_values(gamma)
        targets = model.rewards + gamma * np.where(~is_terminal(model.statuses), values[model.next_states], 0)
        q_values = np.add.reduceat(model.transition_probs * targets, model.row_offsets[:-1]).reshape(uniform.shape)
        improved = epsilon * uniform + (1 - epsilon) * np.eye(world.n_actions)[q_values.argmax(axis=1)]
        if np.array_equal(improved, policy):
            break
        policy = improved
    return q_values
