"""Evaluation by sampled episodes, with an adaptive episode count."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.cancellation import CancelToken
from qscope.core.mdp import TERMINATED_SUCCESS, Array
from qscope.game.worlds import World

from .metrics import EvaluationMetrics
from .rollouts import EVALUATION_SEED, create_shared_envs, run_rollouts

# The best agent and the first solved step are selected on the episodes of EVALUATION_SEED, so reports use others.
REPORT_SEED = EVALUATION_SEED + 1
MIN_EPISODES = 1000  # unless MIN_STEPS is reached first: fewer would miss a rare outcome, with a standard error of 0
MIN_STEPS = 10_000
# Sampling continues while the standard error, as a fraction of the mean, is above the target for the steps so far.
FINE_RELATIVE_ERROR = 0.01
MAX_FINE_STEPS = 25_000
COARSE_RELATIVE_ERROR = 0.03
MAX_STEPS = 100_000
# Only a slow environment or agent reaches these before MAX_STEPS. CPU time does not depend on the machine's load.
MAX_CPU_SECONDS = 20.0
MAX_WALL_SECONDS = 120.0
# On a slow world, sampling begins with few episodes, and doubles them within a budget of steps. Only the full episode
# count can be solved, since a small sample says nothing of a rare failure.
SLOW_MIN_EPISODES = 2


@dataclass(frozen=True)
class SamplingPlan:
    episode_count: int
    seed: int = EVALUATION_SEED
    is_adaptive: bool = False  # `episode_count` doubles until the standard error is small or a budget is spent
    truncate_stalls: bool = False
    step_budget: float | None = None  # if it is given, `episode_count` is an upper limit
    confirmation_budget: float = 0  # the steps that the full `episode_count` may take, if the sample is a success


class StochasticPolicy(Policy):
    """Adds Gumbel noise to the log-probabilities of `policy`, so that the argmax is a sample from them."""

    def __init__(self, policy: Policy, seed: int) -> None:
        self._policy = policy
        self._generator = np.random.default_rng(seed)

    def __call__(self, states: Array) -> Array:
        probabilities = self._policy(states)
        with np.errstate(divide="ignore"):
            return np.log(probabilities) + self._generator.gumbel(size=probabilities.shape)


def compute_standard_error(returns: Array) -> float | None:
    # Subtracting the first return makes the error of equal returns exactly 0.
    return float((returns - returns[0]).std(ddof=1) / np.sqrt(len(returns))) if len(returns) > 1 else None


def _needs_more_episodes(results: Array, cpu_seconds: float, wall_seconds: float) -> bool:
    step_count = results["length"].sum()
    if 2 * step_count > MAX_STEPS or 2 * cpu_seconds > MAX_CPU_SECONDS or 2 * wall_seconds > MAX_WALL_SECONDS:
        return False
    if len(results) < MIN_EPISODES and step_count < MIN_STEPS:
        return True
    relative_error = FINE_RELATIVE_ERROR if 2 * step_count <= MAX_FINE_STEPS else COARSE_RELATIVE_ERROR
    return bool((compute_standard_error(results["score"]) or 0) > relative_error * abs(results["score"].mean()))


def _get_wins(world: World, results: Array) -> Array:
    return (results["status"] == TERMINATED_SUCCESS) | (results["score"] >= world.success_return)


def _compute_win_rate(world: World, results: Array) -> float:
    return float(_get_wins(world, results).mean())


def meets_criterion(world: World, mean_return: float, win_rate: float) -> bool:
    """Return whether `mean_return` or, if `world` has no reward threshold, `win_rate` counts as solved."""
    if world.evaluation.reward_threshold is not None:
        return mean_return >= world.evaluation.reward_threshold
    return win_rate >= world.evaluation.solved_success_rate


def _is_solved(world: World, results: Array) -> bool:
    return meets_criterion(world, float(results["score"].mean()), _compute_win_rate(world, results))


def sample_episodes(world: World, policy: Policy, plan: SamplingPlan, cancel_token: CancelToken) -> tuple[Array, Array]:
    """Return the first observations and the results of greedy episodes of `policy`."""
    cpu_start = time.thread_time()
    wall_start = time.monotonic()
    play_episodes = partial(
        run_rollouts,
        world,
        policy,
        cancel_token=cancel_token,
        seed=plan.seed,
        truncate_stalls=plan.truncate_stalls,
        shared_envs=create_shared_envs(world),
    )

    def needs_more_episodes(results: Array) -> bool:
        step_count = results["length"].sum()
        if plan.step_budget is not None:
            full_step_count = step_count * plan.episode_count / len(results)
            can_confirm = _is_solved(world, results) and full_step_count <= plan.confirmation_budget
            return len(results) < plan.episode_count and (can_confirm or 2 * step_count <= plan.step_budget)
        cpu_seconds = max(time.thread_time() - cpu_start, step_count * world.capabilities.step_seconds)
        return plan.is_adaptive and _needs_more_episodes(results, cpu_seconds, time.monotonic() - wall_start)

    is_budgeted = plan.step_budget is not None
    starts, results = play_episodes(min(plan.episode_count, SLOW_MIN_EPISODES) if is_budgeted else plan.episode_count)
    while needs_more_episodes(results):
        new_count = min(len(results), plan.episode_count - len(results)) if is_budgeted else len(results)
        new_starts, new_results = play_episodes(new_count, first_episode=len(results))
        starts = np.concatenate([starts, new_starts])
        results = np.concatenate([results, new_results])
    return starts, results


def evaluate_by_sampling(
    world: World, policy: Policy, plan: SamplingPlan, cancel_token: CancelToken
) -> EvaluationMetrics:
    return summarize_episodes(world, policy, *sample_episodes(world, policy, plan, cancel_token), plan.episode_count)


def summarize_episodes(
    world: World, policy: Policy, starts: Array, results: Array, required_count: int
) -> EvaluationMetrics:
    """Return the metrics of `policy` in `world` from `starts` and `results`. Solved takes `required_count` episodes."""
    returns = results["score"]
    mean_return = float(returns.mean())
    truncation_rate = float((results["length"] >= world.evaluation_limit).mean())
    is_limit_imposed = world.evaluation.is_limit_imposed or (
        truncation_rate and world.evaluation_limit > world.max_steps
    )
    return EvaluationMetrics(
        mean_return,
        solved=_is_solved(world, results) and len(results) >= required_count,
        win_rate=_compute_win_rate(world, results) if world.evaluation.has_success_signal else None,
        mean_steps=float(results["length"].mean()),
        estimate=float(policy(starts[:MIN_EPISODES]).max(axis=1).mean()) if policy.has_q_values else None,
        worst=tuple(starts[returns.argmin()].tolist())
        if world.capabilities.is_state_editable and not world.evaluation.is_score_based
        else None,
        score_error=compute_standard_error(returns),
        cut=truncation_rate if is_limit_imposed else None,
        episodes=len(returns),
    )
