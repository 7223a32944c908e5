"""The results of a comparison, and their summary statistics."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from qscope.agents.common.policy import Arrays
from qscope.core.errors import UnboundedValueError
from qscope.core.mdp import Array
from qscope.evaluation.evaluator import evaluate_optimum
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.game.worlds import World
from qscope.training.curves import EPISODE_METRIC_COLUMNS, CurveSeries, compute_evaluation_series, compute_mean_series
from qscope.training.learner_registry import get_learner_class, get_short_name
from qscope.training.run_state import EvaluationRecord, RunState

from .variants import Variant


@dataclass(frozen=True, eq=False)
class Trial:
    """The run of one variant with one seed."""

    seed: int
    curve: Array
    evaluations: tuple[EvaluationRecord, ...]
    has_diverged: bool
    parameters: Arrays | None  # stored only for the first seed

    @property
    def is_solved(self) -> bool:
        return self.evaluations[-1].metrics.solved and not self.has_diverged

    @property
    def rank(self) -> tuple[bool, float, float]:
        metrics = self.evaluations[-1].metrics
        return self.is_solved, metrics.score, -(metrics.error or 0)

    def compute_mean(self, metric: str) -> float:
        """Return the mean of `metric` over all episodes, or over the evaluations after the first; NaN if absent."""
        if metric == "total":
            return float(self.curve["total_score"].sum())
        if metric in EPISODE_METRIC_COLUMNS:
            episode_count = self.curve["count"].sum()
            return (
                float(self.curve[EPISODE_METRIC_COLUMNS[metric][0]].sum() / episode_count) if episode_count else np.nan
            )
        values = compute_evaluation_series(self.evaluations[1:], metric).y
        return float(values.mean()) if len(values) else np.nan


class TrialFailure(NamedTuple):
    """A run that raised, timed out or ended its process."""

    seed: int
    message: str


def find_best_trial(trials: Iterable[Trial]) -> Trial | None:
    """Return the trial with the highest rank that did not diverge; among equals, that with the lowest seed."""
    candidates = (trial for trial in trials if not trial.has_diverged)
    return max(candidates, key=lambda trial: (trial.rank, -trial.seed), default=None)


def has_solved_criterion(world: World, evaluation_metrics: Iterable[EvaluationMetrics]) -> bool:
    """Return whether an optimum, a reward threshold or a success signal defines "solved".

    A success signal may have been seen only by the process that computed `evaluation_metrics`.
    """
    is_defined = world.is_finite or world.evaluation.reward_threshold is not None or world.evaluation.has_success_signal
    return is_defined or any(metrics.solved or metrics.win_rate is not None for metrics in evaluation_metrics)


@dataclass(frozen=True, eq=False)
class VariantResult:
    variant: Variant
    world: World
    trials: list[Trial]  # the finished runs, by seed
    eval_episodes: tuple[int, ...] = ()  # the episode counts of the evaluations, if the budget is in episodes
    best_run: RunState | None = None  # the run with the best final evaluation
    seed_count: int = 1  # as requested
    failures: tuple[TrialFailure, ...] = ()

    @property
    def seeds(self) -> range:
        return range(self.variant.config.seed, self.variant.config.seed + self.seed_count)

    @property
    def unfinished_count(self) -> int:
        """The number of runs that were cancelled or not started."""
        return self.seed_count - len(self.trials) - len(self.failures)

    @property
    def is_prediction(self) -> bool:
        return bool(get_learner_class(self.variant.config.learner).constant_arrays)

    @property
    def final_world(self) -> World:
        """The world's phase at the end of the first seed's run."""
        return self.world.get_phase(self.trials[0].evaluations[-1].steps if self.trials else 0)

    def get_x_label(self, metric: str) -> str:
        """Return the x-axis label of the series of `metric`."""
        by_episodes = metric in EPISODE_METRIC_COLUMNS or (self.eval_episodes and metric != "total")
        is_interactive = get_learner_class(self.variant.config.learner).is_interactive
        return ("Episodes" if is_interactive else "Sweeps") if by_episodes else "Steps"

    def compute_series(self, metric: str) -> CurveSeries:
        """Return the mean of `metric` over the trials, with its confidence interval."""
        if not self.trials:
            return CurveSeries(np.zeros(0), np.zeros(0))
        evaluations = [trial.evaluations for trial in self.trials]
        if self.eval_episodes and metric != "total":
            evaluations = [
                tuple(
                    replace(evaluation, steps=episode)
                    for evaluation, episode in zip(trial_evaluations, self.eval_episodes, strict=False)
                )
                for trial_evaluations in evaluations
            ]
        series = compute_mean_series([trial.curve for trial in self.trials], evaluations, metric)
        if series.high is None or metric not in ("score", "greedy"):
            return series
        limits = self._compute_return_limits(series.x if self.get_x_label(metric) == "Steps" else None)
        return series._replace(high=np.minimum(series.high, np.maximum(limits, series.y)))

    def _compute_return_limits(self, steps: Array | None) -> Array | float:
        """Return the optimal return at each of `steps`, or with None its maximum over the run; inf if unknown."""
        gamma = self.variant.config.build_settings(self.world).gamma
        phases = {0: self.world, **self.world.phases}
        worlds = [
            world.tabular
            for world in phases.values()
            if world.tabular is not None and not world.tabular.invalid_model_reason
        ]
        if len(worlds) < len(phases):
            return np.inf
        try:
            returns = np.array([evaluate_optimum(world, gamma).score for world in worlds])
        except UnboundedValueError:
            return np.inf
        # The policy that is optimal at `gamma` need not have the highest undiscounted return.
        all_metrics = (evaluation.metrics for trial in self.trials for evaluation in trial.evaluations)
        highest_return = max(metrics.score - 4 * (metrics.score_error or 0) for metrics in all_metrics)
        if highest_return > returns.max() and not np.isclose(highest_return, returns.max()):
            return np.inf
        return returns.max() if steps is None else returns[np.searchsorted(list(phases), steps, "right") - 1]

    def compute_summary(self) -> dict[str, Any]:
        """Return the variant's table row. The statistics cover the finished runs, and are None if there are none."""
        all_metrics = [trial.evaluations[-1].metrics for trial in self.trials]
        returns = [metrics.score for metrics in all_metrics]
        score_sd = float(np.std(returns, ddof=1)) if len(returns) > 1 else 0.0
        return {
            "label": self.variant.label,
            "learner": get_short_name(self.variant.config.learner),
            "seeds": len(self.trials),
            "solved": sum(trial.is_solved for trial in self.trials)
            if has_solved_criterion(self.world, all_metrics)
            else None,
            "diverged": sum(trial.has_diverged for trial in self.trials),
            "score": _compute_mean(returns),
            "score_sd": score_sd if returns else None,
            "solved_steps": self._compute_median_until_solved(lambda evaluation: evaluation.steps),
            "solved_seconds": self._compute_median_until_solved(lambda evaluation: evaluation.seconds),
            "earned": _compute_mean(trial.compute_mean("score") for trial in self.trials),
            "error": _compute_mean(metrics.error for metrics in all_metrics),
            "score_error": self._compute_score_error(score_sd),
            "failed": len(self.failures),
            "unfinished": self.unfinished_count,
            "failure": f"seed {self.failures[0].seed}: {self.failures[0].message}" if self.failures else None,
        }

    def _compute_median_until_solved(self, get_cost: Callable[[EvaluationRecord], float]) -> float | None:
        """A run that never solves counts as infinite, so the median is None if half or more never do."""
        values = [
            next((get_cost(evaluation) for evaluation in trial.evaluations if evaluation.metrics.solved), np.inf)
            for trial in self.trials
        ]
        value = median(values or [np.inf])
        return None if value == np.inf else value

    def _compute_score_error(self, score_sd: float) -> float | None:
        """Return the standard error of the mean score.

        All seeds are evaluated on the same episodes, so that sampling error does not shrink with more seeds.
        """
        sampling_error = _compute_mean(trial.evaluations[-1].metrics.score_error for trial in self.trials)
        if len(self.trials) < 2:
            return sampling_error
        return float(np.hypot(score_sd / np.sqrt(len(self.trials)), sampling_error or 0))


def _compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None; None if there are none, or if one is NaN."""
    numbers = [value for value in values if value is not None]
    return None if not numbers or np.isnan(numbers).any() else float(np.mean(numbers))
