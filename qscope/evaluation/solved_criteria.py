"""The solved test for a finite world: the greedy policy must match the optimal policy's metrics."""

from qscope.core.mdp import TERMINATED_SUCCESS
from qscope.game.worlds import FiniteWorld
from qscope.game.worlds.solver.optimal_values import get_transition_model

from .metrics import EvaluationMetrics

MIN_WIN_RATE = 1e-9  # a lower win rate counts as 0
RELIABLE_WIN_RATE = 0.95
MIN_DETERMINISTIC_WIN_RATIO = 0.995
MIN_STOCHASTIC_WIN_RATIO = 0.98
MAX_LENGTH_RATIO = 1.05
VALUE_TOLERANCE = 0.02
MIN_VALUE_TOLERANCE = 0.01
RETURN_TOLERANCE = 0.05


def has_near_optimal_return(world: FiniteWorld, metrics: EvaluationMetrics, optimal_metrics: EvaluationMetrics) -> bool:
    """Return whether the undiscounted return of `metrics` is within RETURN_TOLERANCE of `optimal_metrics`."""
    model = get_transition_model(world)
    max_terminal_reward = abs(model.rewards[model.statuses == TERMINATED_SUCCESS]).max(initial=0)
    return bool(
        metrics.score >= optimal_metrics.score - RETURN_TOLERANCE * max(abs(optimal_metrics.score), max_terminal_reward)
    )


def matches_optimum(world: FiniteWorld, metrics: EvaluationMetrics, optimal_metrics: EvaluationMetrics) -> bool:
    """Return whether `metrics` is near `optimal_metrics` in win rate, episode length, return and value."""
    model = get_transition_model(world)
    if world.unsolvable_reason:
        return False
    if world.has_goal:
        if (
            (optimal_metrics.win_rate or 0) < MIN_WIN_RATE
            or optimal_metrics.mean_steps is None
            or metrics.mean_steps is None
        ):
            return False
        has_win_rate = (metrics.win_rate or 0) >= (optimal_metrics.win_rate or 0) * (
            MIN_DETERMINISTIC_WIN_RATIO if model.is_deterministic else MIN_STOCHASTIC_WIN_RATIO
        )
        # As in Blackjack, where an equally good policy may win less often.
        is_success_inferred = world.is_model_estimated and not world.evaluation.has_success_signal
        if not (
            is_success_inferred
            or (has_win_rate and metrics.mean_steps <= MAX_LENGTH_RATIO * optimal_metrics.mean_steps)
        ):
            return False
    if world.is_solved_by_steps:
        return True
    if (
        world.evaluation.reward_threshold is not None
        and metrics.score < world.evaluation.reward_threshold <= optimal_metrics.score
    ):
        return False
    # Discounting can reduce a distant reward to almost 0, so the undiscounted return is compared too.
    if not has_near_optimal_return(world, metrics, optimal_metrics):
        return False
    if metrics.value is None or optimal_metrics.value is None:
        return optimal_metrics.value is None
    return optimal_metrics.value - metrics.value <= max(
        VALUE_TOLERANCE * abs(optimal_metrics.value), MIN_VALUE_TOLERANCE
    )


def format_optimum_warning(world: FiniteWorld, gamma: float, optimal_metrics: EvaluationMetrics) -> str | None:
    """Return a warning if `optimal_metrics` shows that the optimal policy underperforms at `gamma`, or None."""
    model = get_transition_model(world)
    min_steps = model.min_steps_to_goal[model.start_indices]
    win_rate = (optimal_metrics.win_rate or 0) if world.has_goal else 1
    if win_rate < MIN_WIN_RATE and min_steps.min() > world.max_steps:
        cause = f"a win takes {min_steps.min():,} steps or more and the step limit is {world.max_steps:,}"
        return f"{cause}, so nothing counts as solved; raise the limit"
    if win_rate < MIN_WIN_RATE:
        cause = f"at γ {gamma:g} the optimal policy on {world.title} never wins within the step limit"
        return f"{cause}, so nothing counts as solved; change γ or the rewards"
    if world.evaluation.reward_threshold is not None and optimal_metrics.score < world.evaluation.reward_threshold:
        threshold_text = f"under the world's reward threshold of {world.evaluation.reward_threshold:g}"
        subject = "the estimated optimum" if world.is_return_estimated else "the optimum"
        cause = f"at γ {gamma:g} even {subject} scores {optimal_metrics.score:.3g}, {threshold_text}"
        return f"{cause}; solved means doing as well as it"
    if win_rate < RELIABLE_WIN_RATE and world.evaluation.has_success_signal:
        return (
            f"at γ {gamma:g} the optimal policy wins {100 * win_rate:.3g}% of the time; solved means playing as it does"
        )
    return None
