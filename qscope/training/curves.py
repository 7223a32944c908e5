"""Computes the chart series of a run, or of several seeds of one configuration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qscope.core.mdp import Array

from .run_state import EvaluationRecord

METRIC_TITLES = {
    "length": "Steps per episode",
    "score": "Episode return",
    "total": "Cumulative reward",
    "greedy": "Evaluation return",
    "estimate": "Best Q at the start",
    "error": "Error against Q*",
    "loss": "Loss",
    "epsilon": "Exploration ε",
    "temperature": "Temperature",
    "change": "Largest change",
}
PREDICTION_TITLES = {"greedy": "Policy return", "estimate": "V at the start", "error": "Error against true V"}
EPISODE_METRIC_COLUMNS = {
    "length": ("total_length", "shortest", "longest"),
    "score": ("total_score", "lowest", "highest"),
}


def get_metric_titles(is_prediction: bool) -> dict[str, str]:
    """Return the chart titles by metric. `is_prediction` selects those for a fixed policy's values."""
    return METRIC_TITLES | PREDICTION_TITLES if is_prediction else METRIC_TITLES


class CurveSeries(NamedTuple):
    x: Array
    y: Array
    low: Array | None = None
    high: Array | None = None


def _compute_bin_starts(points: int) -> Array:
    """Return the start of each bin as a fraction of the run. Early bins are narrower, as most change is early."""
    return np.linspace(0, 1, points, endpoint=False) ** 2


def compute_episode_series(curve: Array, metric: str, points: int = 100) -> CurveSeries:
    """Return the mean, minimum and maximum of `metric` against steps, in up to `points` bins of `curve`."""
    total_column, min_column, max_column = EPISODE_METRIC_COLUMNS[metric]
    if not len(curve):
        return CurveSeries(np.zeros(0), np.zeros(0))
    steps = curve["steps"]
    bin_steps = _compute_bin_starts(points) * steps[-1]
    bin_starts = np.unique(np.searchsorted(steps, bin_steps).clip(max=len(curve) - 1))
    sums, counts = (np.add.reduceat(curve[column], bin_starts) for column in (total_column, "count"))
    # A bin with few episodes is averaged with the preceding bins.
    cumulative_counts = np.cumsum(counts)
    window_starts = np.minimum(
        np.searchsorted(cumulative_counts, cumulative_counts - np.minimum(cumulative_counts // 2, 60), "right"),
        np.arange(len(cumulative_counts)),
    )
    sums, counts = (np.cumsum(column) - (np.cumsum(column) - column)[window_starts] for column in (sums, counts))
    x = steps[np.append(bin_starts[1:], len(curve)) - 1]
    return CurveSeries(
        x,
        sums / counts,
        np.minimum.reduceat(curve[min_column], bin_starts),
        np.maximum.reduceat(curve[max_column], bin_starts),
    )


def compute_cumulative_series(curve: Array, end_step: int, points: int = 100) -> CurveSeries:
    """Return the cumulative return of `curve` from step 0 to `end_step`.

    The value at a step is the summed return of the first n episodes to start, where n episodes had ended by that step.
    """
    x = np.linspace(0, end_step, points + 1 if len(curve) else 0)
    return CurveSeries(x, np.append(0, np.cumsum(curve["total_score"]))[np.searchsorted(curve["steps"], x, "right")])


def get_metric_value(evaluation: EvaluationRecord, metric: str) -> float | None:
    return (
        evaluation.metrics.score
        if metric == "greedy"
        else evaluation.metrics.to_dict().get(metric, evaluation.learner_metrics.get(metric))
    )


def compute_evaluation_series(evaluations: Sequence[EvaluationRecord], metric: str) -> CurveSeries:
    points = [
        (evaluation.steps, value)
        for evaluation in evaluations
        if (value := get_metric_value(evaluation, metric)) is not None
    ]
    return CurveSeries(*np.array(points, float).reshape(-1, 2).T)


def compute_mean_series(
    curves: Sequence[Array], evaluations: Sequence[Sequence[EvaluationRecord]], metric: str, points: int = 100
) -> CurveSeries:
    """Return the mean of `metric` over seeds, with its 95% confidence interval, up to the shortest run's end.

    `curves` and `evaluations` have one item per seed. Episode metrics are plotted against episodes, and others against
    steps.
    """
    observed_values = None
    if metric in EPISODE_METRIC_COLUMNS:
        observed_values = np.concatenate(
            [curve[column] for curve in curves for column in EPISODE_METRIC_COLUMNS[metric][1:]]
        )
        row_count = min(map(len, curves))
        if not row_count:
            return CurveSeries(np.zeros(0), np.zeros(0))
        bin_starts = np.unique((_compute_bin_starts(points) * row_count).astype(int))
        seed_values = np.array(
            [
                np.add.reduceat(curve[EPISODE_METRIC_COLUMNS[metric][0]][:row_count], bin_starts)
                / np.add.reduceat(curve["count"][:row_count], bin_starts)
                for curve in curves
            ]
        )
        x = curves[0]["episodes"][np.append(bin_starts[1:], row_count) - 1]
    else:
        end_step = min(seed_evaluations[-1].steps for seed_evaluations in evaluations)
        seed_series = (
            [compute_cumulative_series(curve, end_step) for curve in curves]
            if metric == "total"
            else [compute_evaluation_series(seed_evaluations, metric) for seed_evaluations in evaluations]
        )
        x = min((series.x for series in seed_series), key=len)
        seed_values = np.array([series.y[: len(x)] for series in seed_series])
    return compute_mean_with_interval(x, seed_values, observed_values)


def compute_mean_with_interval(x: Array, seed_values: Array, observed_values: Array | None = None) -> CurveSeries:
    """Return the mean of `seed_values` [seed, x] with its 95% confidence interval.

    Few seeds give a wide interval, so it is clipped to the range of `observed_values`.
    """
    from scipy.special import stdtrit

    mean = seed_values.mean(axis=0)
    seed_count = len(seed_values)
    if seed_count == 1 or not len(x):
        return CurveSeries(x, mean)
    half_width = stdtrit(seed_count - 1, 0.975) * seed_values.std(axis=0, ddof=1) / np.sqrt(seed_count)
    observed_values = seed_values if observed_values is None else observed_values
    return CurveSeries(
        x,
        mean,
        (mean - half_width).clip(min=observed_values.min()),
        (mean + half_width).clip(max=observed_values.max()),
    )
