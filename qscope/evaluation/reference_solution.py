"""Reference results for a world: the optimal policy, optimal play and the random baseline."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.agents.tabular.base import QTable
from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.errors import UnboundedValueError
from qscope.core.mdp import Array
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.solver.optimal_values import compute_random_episode_length

from .evaluator import compute_optimal_q, evaluate_optimum, get_solvability_warning
from .fixed_policy import compute_policy_values
from .metrics import EvaluationMetrics
from .optimal_play import OptimalPlayTable, compute_optimal_play_table
from .rollouts import run_rollouts
from .sampling import SLOW_MIN_EPISODES

MAX_EXACT_RANDOM_STATES = 6000
SAMPLED_STEPS = 2_000_000


@dataclass(frozen=True, eq=False)
class ReferenceSolution:
    world: World
    gamma: float
    random_return: float  # sampled
    random_steps: float
    is_random_steps_exact: bool
    optimal_q: QTable | None = None  # Q*
    optimal_metrics: EvaluationMetrics | None = None  # of the greedy policy of Q*
    optimal_play_table: OptimalPlayTable | None = None
    warning: str | None = None  # why the world cannot be won or solved, or not always
    target_policy: Policy | None = None  # the true values of the requested target policy

    def get_true_values(self, policy: Policy | None) -> Policy | None:
        """Return the true values to which the estimates of `policy` should converge, if they are known."""
        if policy is None or policy.has_q_values:
            return self.optimal_q
        return (
            self.target_policy
            if self.target_policy and self.target_policy.target_policy_probs is policy.target_policy_probs
            else None
        )

    @property
    def is_solvable(self) -> bool:
        return self.optimal_metrics.solved if self.optimal_metrics else self.warning is None

    def get_optimal_steps(self, state: Array) -> int | None:
        """Return the fewest steps that win from `state` with the optimal return, if that count is fixed."""
        return (
            self.optimal_play_table.get_steps(self.world.get_state_indices(state[None])[0])
            if self.optimal_play_table
            else None
        )


def compute_reference_solution(
    world: World, gamma: float, cancel_token: CancelToken = NEVER_CANCELLED, action_probs: Array | None = None
) -> ReferenceSolution:
    """Return the reference results of `world` at `gamma`, with the true values of any `action_probs`."""
    reference = _compute_world_reference(world, gamma, cancel_token)
    with suppress(BadInput):  # unbounded values
        return (
            reference
            if action_probs is None
            else replace(reference, target_policy=compute_policy_values(world, action_probs, gamma).true_policy)
        )
    return reference


def _compute_world_reference(world: World, gamma: float, cancel_token: CancelToken) -> ReferenceSolution:
    episode_count = (
        max(10, min(2000, SAMPLED_STEPS // world.max_steps))
        if world.capabilities.is_fast
        else min(20, world.evaluation.eval_episodes // 2)
    )
    _, results = run_rollouts(
        world, None, 2 * SLOW_MIN_EPISODES if world.capabilities.is_slow else episode_count, cancel_token
    )
    mean_return = float(results["score"].mean())
    mean_steps = float(results["length"].mean())
    if world.tabular is None:
        return ReferenceSolution(world, gamma, mean_return, mean_steps, False)
    # The exact length ignores the step limit, so it applies only if episodes are rarely truncated.
    can_compute_exactly = (
        not world.mask_offset
        and world.n_states <= MAX_EXACT_RANDOM_STATES
        and np.mean(results["length"] >= world.max_steps) < 0.1
    )
    exact_steps = compute_random_episode_length(world.tabular) if can_compute_exactly else np.inf
    random_baseline = (mean_return, exact_steps, True) if np.isfinite(exact_steps) else (mean_return, mean_steps, False)
    optimal_play_table = (
        compute_optimal_play_table(world.tabular, cancel_token)
        if world.evaluation.has_success_signal and not world.evaluation.is_score_based
        else None
    )
    try:
        optimal_q = compute_optimal_q(world.tabular, gamma)
    except UnboundedValueError as error:
        return ReferenceSolution(
            world, gamma, *random_baseline, optimal_play_table=optimal_play_table, warning=str(error)
        )
    optimal_metrics = evaluate_optimum(world.tabular, gamma, cancel_token)
    return ReferenceSolution(
        world,
        gamma,
        *random_baseline,
        optimal_q,
        optimal_metrics,
        optimal_play_table,
        get_solvability_warning(world, gamma, cancel_token),
    )
