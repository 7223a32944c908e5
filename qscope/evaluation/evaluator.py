"""Evaluates a greedy policy: exactly on the transition model of a finite world, and otherwise by rollouts."""

import math
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.agents.tabular.base import QTable
from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.errors import UnboundedValueError
from qscope.core.mdp import ILLEGAL_VALUE, Array, is_terminal
from qscope.game.worlds import BadInput, FiniteWorld, World
from qscope.game.worlds.solver.markov_chain import MarkovChain
from qscope.game.worlds.solver.optimal_values import (
    Solution,
    get_transition_model,
    get_unreachable_goal_reason,
    solve_world,
)
from qscope.game.worlds.solver.transition_model import TabularModel

from .fixed_policy import compute_policy_values
from .metrics import EvaluationMetrics
from .rollouts import EVALUATION_SEED, run_rollouts
from .sampling import REPORT_SEED, SamplingPlan, StochasticPolicy, evaluate_by_sampling, meets_criterion
from .solved_criteria import format_optimum_warning, has_near_optimal_return, matches_optimum

MAX_QUICK_STARTS = 5000
STATE_BATCH_SIZE = 1024
MODEL_EPISODES = 1000  # simulated to find the spread of returns that the model predicts
SLOW_EVALUATION_SECONDS = 30  # of stepping, outside a run
CONFIRMATION_SECONDS = 15  # of stepping, which may be spent beyond the budget to confirm a success
MAX_Z_SCORE = 6  # of the difference between two estimates of one mean return
ESTIMATED_MODEL_TOLERANCE = 0.05  # as a fraction of the return or of the largest reward
_optimum_cache: WeakKeyDictionary[FiniteWorld, dict[float, EvaluationMetrics]] = WeakKeyDictionary()


def _sample_indices(count: int) -> Array:
    if count <= MAX_QUICK_STARTS:
        return np.arange(count)
    return np.sort(np.random.default_rng(EVALUATION_SEED).choice(count, MAX_QUICK_STARTS, replace=False))


def evaluate_policy(
    world: World,
    policy: Policy,
    gamma: float,
    *,
    is_quick: bool = False,
    is_preview: bool = False,
    episodes: int | None = None,
    step_budget: float | None = None,
    must_confirm: bool = False,
    cancel_token: CancelToken = NEVER_CANCELLED,
) -> EvaluationMetrics:
    """Evaluate `policy` greedily on `world` at `gamma`. If it is sampled, `episodes` fixes the episode count.

    With `is_quick`, a small sample comes first, and the evaluation continues only to confirm a solved result.
    `is_quick` and `is_preview` use the episodes on which training selects agents; otherwise they are independent.
    On a slow world the evaluation is limited to about `step_budget` steps. It exceeds them to confirm a success
    with `must_confirm`, or if that is quick and this is no preview.
    """
    if is_quick or is_preview:
        plan = SamplingPlan(episodes or world.evaluation.eval_episodes, truncate_stalls=True)
    else:
        plan = SamplingPlan(
            episodes or world.evaluation.eval_episodes,
            REPORT_SEED,
            is_adaptive=world.capabilities.is_external and not episodes,
        )
    real_world = world.tabular.live_world if world.tabular and world.tabular.live_world else world
    if real_world.capabilities.is_slow and not episodes:
        step_seconds = real_world.capabilities.step_seconds
        step_budget = SLOW_EVALUATION_SECONDS / step_seconds if step_budget is None else step_budget
        confirmation_seconds = 0 if is_preview else CONFIRMATION_SECONDS
        confirmation_budget = math.inf if must_confirm else step_budget + confirmation_seconds / step_seconds
        plan = replace(plan, step_budget=step_budget, confirmation_budget=confirmation_budget)
    if policy.target_policy_probs is not None:
        metrics = compute_policy_values(world, policy.target_policy_probs, gamma).evaluate_estimates(policy)
        if is_quick or not (
            world.tabular is not None and world.tabular.live_world and world.tabular.is_return_estimated
        ):
            return metrics
        sampled = evaluate_by_sampling(
            world.tabular.live_world, StochasticPolicy(policy, plan.seed), plan, cancel_token
        )
        return _merge_sampled(world.tabular, metrics, sampled)
    if world.tabular is not None:
        return _evaluate_on_model(world.tabular, policy, gamma, is_quick, plan, cancel_token)
    if is_quick and world.evaluation.quick_eval_episodes and not world.capabilities.is_slow:
        metrics = evaluate_by_sampling(
            world, policy, replace(plan, episode_count=world.evaluation.quick_eval_episodes), cancel_token
        )
        if not metrics.solved:
            return metrics
    return evaluate_by_sampling(world, policy, plan, cancel_token)


def _evaluate_on_model(
    world: FiniteWorld, policy: Policy, gamma: float, is_quick: bool, plan: SamplingPlan, cancel_token: CancelToken
) -> EvaluationMetrics:
    def evaluate_without_model() -> EvaluationMetrics:
        def evaluate_plan(plan: SamplingPlan) -> EvaluationMetrics:
            sampled = evaluate_by_sampling(world.live_world or world, policy, plan, cancel_token)
            return set_sampled_solved_flag(world, gamma, sampled, cancel_token)

        metrics = evaluate_plan(plan)
        # The sampler does not know the optimum, so it may have stopped before a success had its full episode count.
        is_partial = plan.step_budget is not None and metrics.episodes != plan.episode_count
        return (
            evaluate_plan(replace(plan, step_budget=None, is_adaptive=False))
            if metrics.solved and is_partial
            else metrics
        )

    if world.invalid_model_reason or policy.hidden_size:
        return evaluate_without_model()
    evaluator = _ModelEvaluator(world, policy, gamma, cancel_token)
    start_count = len(evaluator.model.start_indices)
    if is_quick and start_count > MAX_QUICK_STARTS:
        metrics = with_solved_flag(world, gamma, evaluator.compute_metrics(_sample_indices(start_count)), cancel_token)
        if not (metrics.solved or evaluator.takes_illegal_action):
            return metrics
    metrics = with_solved_flag(world, gamma, evaluator.compute_metrics(np.arange(start_count)), cancel_token)
    # One output per state does not describe a stochastic policy, and the model has only legal actions.
    if policy.is_stochastic or evaluator.takes_illegal_action:
        return evaluate_without_model()
    if not world.evaluation.has_success_signal:
        metrics = replace(metrics, win_rate=None, at_par=None, stuck=metrics.stuck if world.has_goal else None)
    if world.live_world and not is_quick:
        sampled = evaluate_by_sampling(world.live_world, policy, plan, cancel_token)
        if not _is_consistent(world, QTable(world, evaluator.action_scores), metrics, sampled, cancel_token):
            returns = f"{metrics.score:.4g} in the model and {sampled.score:.4g} in the environment"
            world.invalid_model_reason = (
                f"a policy's return is {returns}, so the transition model of {world.title} is discarded"
            )
            return set_sampled_solved_flag(world, gamma, sampled, cancel_token)
        return _merge_sampled(world, metrics, sampled)
    return metrics


def set_sampled_solved_flag(
    world: FiniteWorld, gamma: float, sampled: EvaluationMetrics, cancel_token: CancelToken
) -> EvaluationMetrics:
    """Return `sampled` with `solved` set by comparison with the optimum of `world`."""
    try:
        optimal_metrics = evaluate_optimum(world, gamma, cancel_token)
    except UnboundedValueError:
        return replace(sampled, solved=False)
    if world.invalid_model_reason:
        meets_threshold = world.evaluation.reward_threshold is not None
        return replace(
            sampled,
            solved=sampled.solved and (meets_threshold or has_near_optimal_return(world, sampled, optimal_metrics)),
        )
    # The sample's discounted value is unknown, so it is excluded from the solved test.
    assumed_metrics = replace(sampled, value=optimal_metrics.value)
    return replace(sampled, solved=with_solved_flag(world, gamma, assumed_metrics, cancel_token).solved)


def _is_consistent(
    world: FiniteWorld,
    policy: QTable,
    predicted: EvaluationMetrics,
    sampled: EvaluationMetrics,
    cancel_token: CancelToken,
) -> bool:
    """Return whether the model could have produced the `sampled` mean return.

    The tolerance comes from the model's spread: a rare outcome that the model lacks would inflate the sample's own.
    """
    model = get_transition_model(world)
    episode_count = sampled.episodes or 1
    scale = max(np.abs(model.rewards[model.rewards > ILLEGAL_VALUE]).max(initial=0), abs(predicted.score))
    tolerance = 1e-6 * max(1, abs(predicted.score))
    if world.is_return_estimated or not model.is_deterministic or len(model.start_indices) > 1:
        return_std = run_rollouts(world, policy, MODEL_EPISODES, cancel_token)[1]["score"].std()
        if world.is_model_estimated:  # its rewards are means, so it understates the spread
            tolerance += ESTIMATED_MODEL_TOLERANCE * scale + MAX_Z_SCORE * world.reward_noise * np.sqrt(
                (sampled.mean_steps or 1) / episode_count
            )
        tolerance += MAX_Z_SCORE * return_std / np.sqrt(episode_count) + 10 * scale / episode_count
    return bool(abs(sampled.score - predicted.score) <= tolerance)


def _merge_sampled(world: FiniteWorld, predicted: EvaluationMetrics, sampled: EvaluationMetrics) -> EvaluationMetrics:
    """Return the `predicted` metrics, with the `sampled` return and win rate unless the model is exact."""
    assert world.live_world
    has_success_signal = world.live_world.evaluation.has_success_signal and world.live_world.success_return == np.inf
    if has_success_signal and (world.is_return_estimated or predicted.win_rate is None):
        predicted = replace(predicted, win_rate=sampled.win_rate)
    if world.is_return_estimated:
        predicted = replace(predicted, score=sampled.score, score_error=sampled.score_error, episodes=sampled.episodes)
    return replace(predicted, cut=sampled.cut)


def compute_optimal_q(world: FiniteWorld, gamma: float) -> QTable:
    return QTable(world, solve_world(world, gamma).q_values)


def evaluate_optimum(
    world: FiniteWorld, gamma: float, cancel_token: CancelToken = NEVER_CANCELLED
) -> EvaluationMetrics:
    """Return the cached metrics of the greedy policy of Q* on `world` at `gamma`."""
    metrics_by_gamma = _optimum_cache.setdefault(world, {})
    if gamma not in metrics_by_gamma:
        evaluator = _ModelEvaluator(world, compute_optimal_q(world, gamma), gamma, cancel_token)
        optimal_metrics = evaluator.compute_metrics(np.arange(len(evaluator.model.start_indices)))
        metrics_by_gamma[gamma] = replace(
            optimal_metrics, solved=matches_optimum(world, optimal_metrics, optimal_metrics)
        )
    return metrics_by_gamma[gamma]


def with_solved_flag(
    world: FiniteWorld, gamma: float, metrics: EvaluationMetrics, cancel_token: CancelToken = NEVER_CANCELLED
) -> EvaluationMetrics:
    """Return `metrics` with `solved` set by comparison with the optimum of `world` at `gamma`."""
    try:
        has_success = not world.has_goal or bool(metrics.win_rate)
        return replace(
            metrics,
            solved=has_success and matches_optimum(world, metrics, evaluate_optimum(world, gamma, cancel_token)),
        )
    except UnboundedValueError:  # there is no optimum to match
        return replace(metrics, solved=False)


def get_solvability_warning(world: World, gamma: float, cancel_token: CancelToken = NEVER_CANCELLED) -> str | None:
    """Return a warning that qualifies the solved test on `world` at `gamma`, or None."""
    if world.tabular is None:
        has_criterion = world.evaluation.has_success_signal or world.evaluation.is_score_based
        return None if has_criterion else f"{world.title} defines no success signal and no reward threshold for solved"
    if world.tabular.invalid_model_reason or world.tabular.unsolvable_reason:
        return world.tabular.invalid_model_reason or world.tabular.unsolvable_reason
    try:
        solution = solve_world(world.tabular, gamma)
        model = get_transition_model(world.tabular)
    except UnboundedValueError as error:
        return str(error)
    if (
        solution.is_shortest_path
        and world.evaluation.reward_threshold is None
        and model.min_steps_to_goal[model.start_indices].max() <= world.max_steps
    ):
        return None  # it succeeds from every start state, which is slow to evaluate on a large world
    return get_unreachable_goal_reason(world.tabular) or format_optimum_warning(
        world.tabular, gamma, evaluate_optimum(world.tabular, gamma, cancel_token)
    )


def format_truncation_note(world: World, metrics: EvaluationMetrics) -> str | None:
    """Return a note if Qscope's step limit on `world` truncated episodes of `metrics`, or None."""
    if not metrics.cut:
        return None
    limit = f"Qscope's own limit of {world.evaluation_limit:,} steps, since {world.title} declares none"
    return f"{100 * metrics.cut:.3g}% of the episodes were truncated at {limit}; --max-steps sets it"


def format_unconfirmed_note(world: World, metrics: EvaluationMetrics) -> str | None:
    """Return a note if `metrics` is unsolved only because its sample of the slow `world` is too small, or None."""
    episode_count = world.evaluation.eval_episodes
    is_partial = world.tabular is None and metrics.episodes is not None and metrics.episodes < episode_count
    if metrics.solved or not (is_partial and meets_criterion(world, metrics.score, metrics.win_rate or 0)):
        return None
    return (
        f"it may be solved: these {metrics.episodes} episodes meet the criterion, but that takes {episode_count}; "
        f"evaluate --episodes {episode_count} decides it"
    )


class _ModelEvaluator:
    """Evaluates a policy on the transition model. It queries each state at most once, and only if needed."""

    def __init__(self, world: FiniteWorld, policy: Policy, gamma: float, cancel_token: CancelToken) -> None:
        self.world = world
        self.policy = policy
        self.gamma = gamma
        self.cancel_token = cancel_token
        self.model: TabularModel = get_transition_model(world)
        self.solution: Solution | None = None
        with suppress(BadInput):  # unbounded values: there is no Q* to compare with
            self.solution = solve_world(world, gamma)
        self.action_scores = np.zeros((world.n_states, world.n_actions))
        self.is_cached = np.zeros(world.n_states, bool)
        self.takes_illegal_action = False  # in a state that greedy play reaches

    def _get_action_scores(self, state_indices: Array) -> Array:
        uncached_indices = state_indices[~self.is_cached[state_indices]]
        for offset in range(0, len(uncached_indices), STATE_BATCH_SIZE):
            self.cancel_token.raise_if_cancelled()
            batch_indices = uncached_indices[offset : offset + STATE_BATCH_SIZE]
            self.action_scores[batch_indices] = self.policy(self.world.states[batch_indices])
        self.is_cached[uncached_indices] = True
        return self.action_scores[state_indices]

    def _build_greedy_chain(self, starts: Array) -> tuple[Array, MarkovChain]:
        model = self.model
        is_visited = np.zeros(self.world.n_states, bool)
        frontier = np.flatnonzero(model.reachable_mask) if model.n_states <= 3 * MAX_QUICK_STARTS else starts
        while len(frontier):
            is_visited[frontier] = True
            _, transition_indices = model.get_transition_indices(
                frontier, self._get_action_scores(frontier).argmax(axis=1)
            )
            self.cancel_token.raise_if_cancelled()
            next_states = model.next_states[transition_indices][~is_terminal(model.statuses[transition_indices])]
            frontier = np.unique(next_states[~is_visited[next_states]])
        self.cancel_token.raise_if_cancelled()
        state_indices = np.flatnonzero(is_visited)
        return state_indices, MarkovChain.from_actions(
            model, state_indices, self.action_scores[state_indices].argmax(axis=1)
        )

    def _compute_q_error(self) -> float | None:
        if self.solution is None or not self.policy.has_q_values:
            return None
        state_indices = np.flatnonzero(self.model.reachable_mask)
        state_indices = state_indices[_sample_indices(len(state_indices))]
        with np.errstate(invalid="ignore"):
            errors = np.abs(self._get_action_scores(state_indices) - self.solution.q_values[state_indices])
        return float(errors[np.isfinite(errors)].mean())

    def compute_metrics(self, selected_starts: Array) -> EvaluationMetrics:
        """Return the metrics over the start states that `selected_starts` indexes, with `solved` False."""
        world = self.world
        model = self.model
        starts = model.start_indices[selected_starts]
        start_probs = model.start_probs[selected_starts]
        state_indices, chain = self._build_greedy_chain(starts)
        self.cancel_token.raise_if_cancelled()
        start_positions = np.searchsorted(state_indices, starts)
        min_steps = model.min_steps_to_goal[starts]
        if (is_illegal := chain.rewards <= ILLEGAL_VALUE).any():
            is_reached = chain.find_reachable_states(np.isin(state_indices, starts))
            self.takes_illegal_action = bool(is_reached[chain.source_states[is_illegal]].any())

        def average_over_starts(values: Array) -> float:
            return float(np.average(values, weights=start_probs / start_probs.max()))

        shortest_path_rate = None
        value = None
        if model.is_deterministic:
            returns, steps, successes, is_nonterminating = (
                column[start_positions] for column in chain.compute_episode_outcomes(world.max_steps, self.cancel_token)
            )
            mean_return = average_over_starts(returns)
            win_rate = average_over_starts(successes)
            win_steps = average_over_starts(steps * successes)
            shortest_path_rate = average_over_starts(successes & (steps == min_steps))
            shortfall = np.where(successes, steps - min_steps, world.max_steps + 1 / min_steps)
        else:
            is_nonterminating = chain.find_states_reaching(chain.find_nonterminating_states())[start_positions]
            mean_return, win_rate, win_steps = chain.compute_expected_return(
                np.bincount(start_positions, start_probs / start_probs.sum(), len(state_indices)), world.max_steps
            )
            shortfall = np.zeros(len(starts))
        mean_steps = win_steps / win_rate if win_rate else None
        if self.solution and not world.is_solved_by_steps:
            start_values = chain.compute_values(self.gamma)[start_positions]
            optimal_values = self.solution.q_values[starts].max(axis=1)
            with np.errstate(invalid="ignore"):  # at γ 1, inf - inf may occur
                value = average_over_starts(start_values)
                shortfall = optimal_values - start_values
        self.cancel_token.raise_if_cancelled()
        worst_start = starts[np.lexsort((shortfall, is_nonterminating))[-1]]
        return EvaluationMetrics(
            mean_return,
            False,
            win_rate,
            mean_steps,
            average_over_starts(self.action_scores[starts].max(axis=1)) if self.policy.has_q_values else None,
            average_over_starts(is_nonterminating),
            shortest_path_rate,
            value if value is not None and np.isfinite(value) else None,
            self._compute_q_error(),
            tuple(world.states[worst_start].tolist()),
        )
