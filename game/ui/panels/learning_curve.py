"""The learning curve panel, which also serves as the timeline for seeking through a run."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np
from pygame import FRect

from qscope.evaluation.metrics import EvaluationMetrics
from qscope.evaluation.reference_solution import ReferenceSolution
from qscope.game.modes.manager import ModeManager
from qscope.game.rendering.primitives.chart import ChartSeries, ReferenceLine, draw_chart
from qscope.game.rendering.primitives.theme import Theme
from qscope.game.services.agent_selector import AgentSelector
from qscope.game.services.background_solver import BackgroundSolver
from qscope.game.services.training_client import TrainingClient
from qscope.game.services.view_selection import ViewSelection
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.viewmodels.formatting import format_compact, format_number
from qscope.training.curves import (
    EPISODE_METRIC_COLUMNS,
    compute_cumulative_series,
    compute_episode_series,
    compute_evaluation_series,
    get_metric_titles,
    get_metric_value,
)
from qscope.training.interactive.snapshot import RunSnapshot
from qscope.training.learner_registry import get_learner_class

LOG_SCALE_EPISODE_STEPS = 1000
EPISODE_METRICS = (*EPISODE_METRIC_COLUMNS, "total")


def get_reference_lines(metric: str, solution: ReferenceSolution | None, theme: Theme) -> list[ReferenceLine]:
    """Return the reference lines of `metric` for the random and the optimal policy of `solution`."""
    if solution is None:
        return []
    lines = []
    if metric == "length":
        prefix = "" if solution.is_random_steps_exact else "≈ "
        lines.append(ReferenceLine(f"random {prefix}{solution.random_steps:,.0f}", solution.random_steps, theme.dim))
    elif metric in ("score", "greedy"):
        lines.append(
            ReferenceLine(f"random ≈ {format_compact(solution.random_return)}", solution.random_return, theme.dim)
        )
    return lines + get_target_lines(metric, solution.optimal_metrics, solution.world.evaluation.reward_threshold, theme)


def get_target_lines(
    metric: str, optimum: EvaluationMetrics | None, threshold: float | None, theme: Theme
) -> list[ReferenceLine]:
    """Return the reference line for `optimum`, or for the solved `threshold` if `optimum` is None."""
    if metric == "length" and optimum and optimum.mean_steps:
        return [ReferenceLine(f"optimal {optimum.mean_steps:.1f}", optimum.mean_steps, theme.good)]
    if metric == "estimate" and optimum and optimum.estimate is not None:
        return [ReferenceLine(f"true {format_number(optimum.estimate)}", optimum.estimate, theme.good)]
    if metric in ("score", "greedy") and optimum:
        return [ReferenceLine(f"optimal {format_number(optimum.score)}", optimum.score, theme.good)]
    if metric in ("score", "greedy") and threshold is not None:
        return [ReferenceLine(f"solved {format_number(threshold)}", threshold, theme.good)]
    return []


def _get_true_value_lines(snapshot: RunSnapshot, metric: str, theme: Theme) -> list[ReferenceLine]:
    """Return the reference line for policy evaluation: the target policy's true value, not the optimal value."""
    value = snapshot.latest_evaluation.metrics.value if snapshot.latest_evaluation and metric == "estimate" else None
    return [] if value is None else [ReferenceLine(f"true {format_number(value)}", value, theme.good)]


@dataclass(eq=False)
class CurvePanel(Panel):
    modes: ModeManager
    training: TrainingClient
    agents: AgentSelector
    solver: BackgroundSolver
    selection: ViewSelection

    redraw_seconds = 0.2

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        theme = ui.theme
        snapshot = self.training.snapshot
        world = self.training.world
        uses_episode_length = world.is_finite and not world.evaluation.is_score_based
        latest_evaluation = snapshot.latest_evaluation if snapshot else None
        learner_class = get_learner_class(self.training.run_config.learner)
        default_metric = (
            "error"
            if learner_class.constant_arrays or not learner_class.is_interactive
            else "length"
            if uses_episode_length
            else "score"
        )
        metric_options = {
            name: title
            for name, title in get_metric_titles(bool(learner_class.constant_arrays)).items()
            if name == default_metric
            or (name in EPISODE_METRICS and learner_class.is_interactive)
            or (latest_evaluation and get_metric_value(latest_evaluation, name) is not None)
        }
        metric = self.selection.metric if self.selection.metric in metric_options else default_metric
        ui.draw_heading("CURVE", area.left, area.top + 10)
        dropdown_width = min(200, area.width - 50)
        dropdown_rect = FRect(area.right - dropdown_width, area.top - 3, dropdown_width, 26)
        ui.add_dropdown(
            "figure",
            dropdown_rect,
            metric_options,
            metric,
            self.selection.select_metric,
            "What the curve shows, against steps of training.",
        )
        available_rect = FRect(area.left - 4, area.top + 28, area.width + 8, area.height - 24)
        if snapshot is None or not snapshot.end_step:
            text = "Press Train, and the learner's progress is drawn here. Then drag on it to go back in time."
            canvas.draw_paragraph(
                text, FRect(area.left + 10, available_rect.centery - 30, area.width - 20, 60), 13, theme.dim, 0.5
            )
            return
        series = self._build_series(snapshot, metric, theme)
        x_range = (0, max(snapshot.end_step, 20))
        log_y = metric == "loss" or (
            metric == "length" and (uses_episode_length or world.max_steps > LOG_SCALE_EPISODE_STEPS)
        )
        axis, plot = draw_chart(
            canvas,
            available_rect,
            series,
            _get_true_value_lines(snapshot, metric, theme)
            if learner_class.constant_arrays
            else get_reference_lines(metric, self.solver.solution, theme),
            x_range=x_range,
            x_scale="root" if uses_episode_length and metric != "total" else "plain",
            log_y=log_y,
        )
        for steps in (
            *snapshot.setting_change_steps,
            *(phase_step for phase_step in self.training.target_world.phases if phase_step <= snapshot.end_step),
        ):
            x = axis.to_position(steps)
            canvas.draw_polygon([(x - 3, plot.bottom), (x + 3, plot.bottom), (x, plot.bottom - 6)], theme.best_text)
        if not self.training.world.is_rewindable:
            return
        x = axis.to_position(snapshot.steps)
        if snapshot.steps < snapshot.end_step:
            canvas.fill_rect(FRect(x - 1, plot.top, 2, plot.height), theme.text)
        canvas.draw_circle((x, plot.bottom), 4, theme.text)
        seek_steps = sorted({*snapshot.checkpoint_steps, snapshot.end_step})

        def seek_to_step(steps: float) -> None:
            if self.modes.name != "learn":
                self.agents.select_agent("learner")
            self.training.seek_to_step(int(steps))

        def seek_checkpoint(offset: int) -> None:
            index = (
                bisect_right(seek_steps, snapshot.steps) if offset > 0 else bisect_left(seek_steps, snapshot.steps) - 1
            )
            seek_to_step(seek_steps[min(max(index, 0), len(seek_steps) - 1)])

        tooltip = "Drag to view an earlier checkpoint. Nothing is lost. ▲ marks a change of settings or of map."
        ui.add_hit_area(
            "timeline",
            plot.inflate(12, 0),
            tooltip,
            on_drag=lambda point, _: seek_to_step(axis.to_value(point[0])),
            on_adjust=seek_checkpoint,
        )

    def _build_series(self, snapshot: RunSnapshot, metric: str, theme: Theme) -> list[ChartSeries]:
        if metric == "total":
            return [ChartSeries(compute_cumulative_series(snapshot.curve, snapshot.end_step), theme.accent)]
        # The evaluation of a paused run is not recorded, but the metrics show it, so the curve does too.
        evaluations_by_step = {
            evaluation.steps: evaluation
            for evaluation in (*snapshot.evaluations, snapshot.latest_evaluation)
            if evaluation
        }
        evaluations = [evaluations_by_step[steps] for steps in sorted(evaluations_by_step)]
        if metric not in EPISODE_METRIC_COLUMNS:
            return [ChartSeries(compute_evaluation_series(evaluations, metric), theme.accent)]
        series = [ChartSeries(compute_episode_series(snapshot.curve, metric), theme.accent)]
        if snapshot.policy.target_policy_probs is not None:
            return series
        if metric == "score":
            return [
                *series,
                ChartSeries(compute_evaluation_series(evaluations, "greedy"), theme.best_text, 1, "greedy"),
            ]
        greedy_series = compute_evaluation_series(
            [evaluation for evaluation in evaluations if (evaluation.metrics.win_rate or 0) >= 0.5], "mean_steps"
        )
        return (
            [*series, ChartSeries(greedy_series, theme.best_text, 1, "greedy wins")]
            if np.size(greedy_series.x)
            else series
        )
