"""The Compare page's chart: each variant's mean over its finished runs, and a thin line for each run in progress."""

import numpy as np
from pygame import FRect, Surface

from qscope.game.rendering.primitives.chart import AxisScale, ChartSeries, draw_chart
from qscope.game.ui.panels.learning_curve import get_target_lines
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.viewmodels.comparison_outcome import ComparisonOutcome
from qscope.training.curves import CurveSeries

from .variant_controls import VARIANT_LETTERS

MAX_PREVIEW_LINES = 3  # for each variant; more would hide the means and cost frames
DIVERGENT_GROWTH_FACTOR = 30
LABEL_OVERHANG = 14  # how far a tick's label may extend beyond the chart's sides


def _format_seed_count(seed_count: int) -> str:
    return "1 seed" if seed_count == 1 else f"{seed_count} seeds"


def _get_common_seed_count(outcome: ComparisonOutcome) -> int | None:
    """Return the number of seeds behind every curve of `outcome`, or None if it varies or runs are in progress."""
    seed_counts = {len(result.trials) for result in outcome.results}
    return seed_counts.pop() if len(seed_counts) == 1 and not any(outcome.previews) else None


def format_chart_heading(outcome: ComparisonOutcome, metric: str, is_live: bool) -> str:
    """Return the heading of the chart of `metric` in `outcome`. If `is_live`, its runs are still in progress."""
    seed_count = None if is_live else _get_common_seed_count(outcome)
    if seed_count == 1:
        content = "1 seed"
    else:
        content = f"mean of {seed_count} seeds, 95% band" if seed_count else "mean and 95% band"
    return f"{content}, by {outcome.results[0].get_x_label(metric)}".upper()


def _build_series(ui: UiBuilder, outcome: ComparisonOutcome, metric: str, is_live: bool) -> list[ChartSeries]:
    """Return the non-empty series of `metric`. Their labels give the seed counts unless the heading does."""
    has_counts = is_live or _get_common_seed_count(outcome) is None
    preview_series = []
    mean_series = []
    for index, mean_line in enumerate(outcome.lines[metric]):
        letter = VARIANT_LETTERS[index]
        colour = ui.theme.series[index]
        previews = [preview for preview in outcome.previews[index] if len(preview.lines[metric].x)]
        for rank, preview in enumerate(previews[:MAX_PREVIEW_LINES]):
            label = "" if rank or len(mean_line.x) else f"{letter}: seed {preview.trial.seed} so far"
            preview_series.append(ChartSeries(preview.lines[metric], colour, 1, label))
        if len(mean_line.x):
            label = f"{letter}: {_format_seed_count(len(outcome.results[index].trials))}" if has_counts else letter
            mean_series.append(ChartSeries(mean_line, colour, 2, label))
    return preview_series + mean_series


def _compute_x_limit(outcome: ComparisonOutcome, metric: str, lines: list[CurveSeries]) -> float:
    """Return the end of the x axis. It is the budget of a run in progress, so that the axis holds still."""
    limits = [float(line.x.max()) for line in lines]
    is_in_steps = outcome.results[0].get_x_label(metric) == "Steps"
    for result, previews in zip(outcome.results, outcome.previews, strict=True):
        # A mean already spans the budget, and dynamic programming usually converges long before its budget ends.
        if previews and not result.trials and result.get_x_label("score") != "Sweeps":
            if outcome.episodes and not is_in_steps:
                limits.append(outcome.episodes)
            elif is_in_steps and not outcome.episodes:
                limits.append(previews[0].total_steps)
    return max(limits)


def _compute_y_range(metric: str, lines: list[CurveSeries], targets: list[float]) -> tuple[float, float] | None:
    if metric not in ("score", "greedy"):
        return None
    # The first episodes are often outliers, which would compress the rest of the curve.
    y_values = np.concatenate([*(line.y[line.x >= line.x[-1] / 20] for line in lines), targets])
    if metric == "greedy":
        y_values = np.append(y_values, [line.high.max() for line in lines if line.high is not None])
    return y_values.min() - 0.3 * np.ptp(y_values), y_values.max()


class ComparisonChart:
    """Keeps the chart's pixels, since the page is repainted on every frame of a slider's drag."""

    def __init__(self) -> None:
        self._cache_key: object = None
        self._image = Surface((0, 0))
        self._drawn_texts: list[tuple[str, FRect]] = []

    def draw(self, ui: UiBuilder, area: FRect, outcome: ComparisonOutcome, metric: str, is_live: bool) -> None:
        """Draw the curves of `metric` of `outcome` in `area`. If `is_live`, its runs are still in progress."""
        canvas = ui.canvas
        pixel_rect = canvas.to_pixel_rect(area.inflate(2 * LABEL_OVERHANG, 0)).clip(canvas.surface.get_clip())
        cache_key = outcome, metric, is_live, pixel_rect, canvas.scale, ui.theme
        if cache_key == self._cache_key:
            canvas.surface.blit(self._image, pixel_rect)
            canvas.drawn_texts.extend(self._drawn_texts)
        else:
            text_count = len(canvas.drawn_texts)
            _draw_curves(ui, area, outcome, metric, is_live)
            self._cache_key = cache_key
            self._image = canvas.surface.subsurface(pixel_rect).copy()
            self._drawn_texts = list(canvas.drawn_texts)[text_count:]
        if is_live:
            tooltip = "A thick line is the mean of the finished seeds. A thin line is one run in progress."
            ui.add_hit_area("chart", area, tooltip)


def _has_divergent_line(lines: list[CurveSeries]) -> bool:
    """Return whether one of `lines` grows so far beyond its start that a linear axis would flatten the others."""
    return any(len(line.y) and line.y.max() > DIVERGENT_GROWTH_FACTOR * line.y[0] > 0 for line in lines)


def _draw_curves(ui: UiBuilder, area: FRect, outcome: ComparisonOutcome, metric: str, is_live: bool) -> None:
    canvas = ui.canvas
    theme = ui.theme
    series = _build_series(ui, outcome, metric, is_live)
    lines = [curve.line for curve in series]
    reference_lines = get_target_lines(metric, outcome.optimum, outcome.threshold, theme)
    x_limit = _compute_x_limit(outcome, metric, lines)
    x_scale: AxisScale = "plain" if metric in ("score", "total") or outcome.episodes else "root"
    axis, plot = draw_chart(
        canvas,
        area,
        series,
        reference_lines,
        x_range=(0, x_limit),
        x_scale=x_scale,
        log_y=metric in ("length", "loss") or (metric == "error" and _has_divergent_line(lines)),
        y_range=_compute_y_range(metric, lines, [reference_line.value for reference_line in reference_lines]),
    )
    for step in outcome.world.phases if outcome.results[0].get_x_label(metric) == "Steps" else ():
        if step < x_limit:
            canvas.fill_rect(FRect(axis.to_position(step), plot.top, 1, plot.height), theme.dim)
            canvas.draw_text("the map changes", axis.to_position(step) - 5, plot.bottom - 10, 11, theme.dim, align=1)
    if missing_letters := [
        VARIANT_LETTERS[index]
        for index, line in enumerate(outcome.lines[metric])
        if outcome.results[index].trials and not len(line.x)
    ]:
        text = f"Not charted, as this metric is missing: {', '.join(missing_letters)}"
        canvas.draw_text(text, plot.right, plot.bottom - 10, 11, theme.dim, align=1)
