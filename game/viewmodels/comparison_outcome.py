"""What the Compare page draws for a finished comparison or for one in progress."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from qscope.agents.common.policy import Policy
from qscope.core.errors import UnboundedValueError
from qscope.evaluation.evaluator import evaluate_optimum
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.experiments.comparison import VariantProgress
from qscope.experiments.results import VariantResult
from qscope.experiments.trials import RunPreview
from qscope.game.worlds import World
from qscope.training.curves import METRIC_TITLES, CurveSeries
from qscope.training.run import Run


@dataclass(frozen=True, eq=False, repr=False)  # a menu identifies its entries by str(key)
class ComparisonOutcome:
    """The results of a comparison, with their curves and reference values. Each list has one item per variant."""

    world: World  # the world at the start of the runs
    episodes: int | None  # the budget of each run, if it was in episodes
    results: list[VariantResult]
    lines: dict[str, list[CurveSeries]]  # the means over the finished runs, by each metric that any run has
    summaries: list[dict[str, Any]]  # of the finished runs; if a variant has none, of its runs in progress
    previews: list[tuple[RunPreview, ...]]  # the runs in progress
    policies: list[Policy | None]  # the final policy on the first seed, if that run finished
    optimum: EvaluationMetrics | None = None  # of `world`, if it is known and applies to every variant
    threshold: float | None = None  # the return that counts as solved, under the same conditions

    @property
    def is_prediction(self) -> bool:
        return all(result.is_prediction for result in self.results)


class _VariantStatistics(NamedTuple):
    result: VariantResult
    lines: dict[str, CurveSeries]  # by metric
    summary: dict[str, Any]
    policy: Policy | None


class OutcomeBuilder:
    """Builds the successive outcomes of one comparison. It recomputes only the variants whose results changed."""

    def __init__(self, world: World, episodes: int | None) -> None:
        self._world = world
        self._episodes = episodes
        self._statistics: dict[int, _VariantStatistics] = {}  # by variant index

    def build_outcome(self, progress: Sequence[VariantProgress]) -> ComparisonOutcome:
        """Return the outcome of the variants' `progress`."""
        world = self._world
        results = [variant.result for variant in progress]
        previews = [variant.previews for variant in progress]
        statistics = [self._update_statistics(index, result) for index, result in enumerate(results)]
        all_lines = [variant.lines for variant in statistics] + [run.lines for runs in previews for run in runs]
        lines = {
            metric: [variant.lines[metric] for variant in statistics]
            for metric in METRIC_TITLES
            if any(len(lines_by_metric[metric].x) for lines_by_metric in all_lines)
        }
        summaries = [
            _summarize_previews(variant.result, runs) if runs and not variant.result.trials else variant.summary
            for variant, runs in zip(statistics, previews, strict=True)
        ]
        policies = [variant.policy for variant in statistics]
        outcome = ComparisonOutcome(world, self._episodes, results, lines, summaries, previews, policies)
        is_shared_world = not world.phases and all(result.world is world for result in results)
        if not (lines and is_shared_world) or outcome.is_prediction:
            return outcome
        return replace(outcome, optimum=_compute_optimum(world, results), threshold=world.evaluation.reward_threshold)

    def _update_statistics(self, index: int, result: VariantResult) -> _VariantStatistics:
        previous = self._statistics.get(index)
        if previous is None or previous.result is not result:
            lines = {metric: result.compute_series(metric) for metric in METRIC_TITLES}
            policy = previous.policy if previous and previous.policy else _build_final_policy(result)
            self._statistics[index] = _VariantStatistics(result, lines, result.compute_summary(), policy)
        return self._statistics[index]


def _summarize_previews(result: VariantResult, previews: Sequence[RunPreview]) -> dict[str, Any]:
    return replace(result, trials=[preview.trial for preview in previews]).compute_summary()


def _compute_optimum(world: World, results: list[VariantResult]) -> EvaluationMetrics | None:
    """Return the optimal metrics with the highest return over the variants' discounts, or None if there are none."""
    if world.tabular is None:
        return None
    gammas = sorted({result.variant.config.build_settings(world).gamma for result in results}, reverse=True)
    candidates = []
    for gamma in gammas:
        with suppress(UnboundedValueError):
            candidates.append(evaluate_optimum(world.tabular, gamma))
    metrics = max(candidates, key=lambda metrics: metrics.score, default=None)
    # The start state's true value depends on gamma, so there is no single value for several discounts.
    return replace(metrics, estimate=None) if metrics and len(gammas) > 1 else metrics


def _build_final_policy(result: VariantResult) -> Policy | None:
    if not (result.trials and (parameters := result.trials[0].parameters)):
        return None
    learner = Run.from_config(result.world, result.variant.config).learner
    if result.world.phases:
        learner.update_dynamics(result.final_world)
    return learner.create_policy(parameters)
