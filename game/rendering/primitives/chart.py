"""Line charts, with bands, reference lines and log axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pygame import FRect

from qscope.core.mdp import Array
from qscope.game.viewmodels.formatting import format_compact
from qscope.training.curves import CurveSeries

from .canvas import Canvas

AxisScale = Literal["plain", "root", "log"]
# Each scale's transform and inverse. The cube root expands the early steps and still starts at 0.
SCALE_TRANSFORMS: dict[AxisScale, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "plain": (np.positive, np.positive),
    "root": (np.cbrt, lambda transformed: transformed**3),
    "log": (np.log, np.exp),
}
MIN_MAGNITUDE = 1e-300
MAX_MAGNITUDE = 1e300  # clamps the axis limits, so that arithmetic on them does not overflow
MAX_TICKS = 200
LABEL_SIZE = 11
LABEL_HEIGHT = 12
LABEL_OFFSET = 9  # from a line to the centre of a label above or below it
LABEL_POSITION_COUNT = 32  # candidate positions along a line
# Costs per column that a label overlaps. A label's displacement costs 1 per layout unit.
CURVE_COST = 200
REFERENCE_LINE_COST = 20
BAND_COST = 0.3


@dataclass(frozen=True)
class ChartAxis:
    low: float
    high: float
    start: float  # canvas position of `low`
    end: float
    scale: AxisScale = "plain"

    def _get_limits(self) -> tuple[float, float]:
        """Return `low` and `high`, clamped to the range that the scale supports."""
        lower_bound = MIN_MAGNITUDE if self.scale == "log" else -MAX_MAGNITUDE
        low = min(max(float(self.low), lower_bound), MAX_MAGNITUDE)
        high = min(max(float(self.high), lower_bound), MAX_MAGNITUDE)
        return low, high

    def to_position(self, values: Any, extrapolate: bool = False) -> Any:
        """Return the canvas positions of `values`. With `extrapolate`, a linear scale extends past its limits."""
        transform = SCALE_TRANSFORMS[self.scale][0]
        low, high = self._get_limits()
        overshoot = (high - low) * 20 if extrapolate and self.scale == "plain" else 0.0
        clipped_values = np.clip(values, low - overshoot, high + overshoot)
        fraction = (transform(clipped_values) - transform(low)) / (transform(high) - transform(low) or 1)
        return self.start + fraction * (self.end - self.start)

    def to_value(self, position: float) -> float:
        """Return the value at the canvas `position`, clamped to the axis limits."""
        transform, inverse = SCALE_TRANSFORMS[self.scale]
        low, high = self._get_limits()
        fraction = min(max((position - self.start) / (self.end - self.start or 1), 0), 1)
        return float(inverse(transform(low) + fraction * (transform(high) - transform(low))))

    def compute_ticks(self, gap: float) -> list[float]:
        """Return round tick values that are at least `gap` apart on the canvas."""
        low, high = self._get_limits()
        max_tick_count = min(max(1.0, abs(self.end - self.start) / gap), MAX_TICKS)
        if high - low <= max(MIN_MAGNITUDE, 1e-12 * abs(high)):  # the range is below floating-point resolution
            return [low]
        if (self.scale == "root" and high >= 1) or (self.scale == "log" and high >= 12 * low):
            ticks = [0.0] if self.scale == "root" and low <= 0 else []
            min_exponent = math.floor(math.log10(low)) if self.scale == "log" else 0
            powers_of_ten = [10.0**exponent for exponent in range(math.ceil(math.log10(high)), min_exponent - 1, -1)]
            for tick in [*powers_of_ten, *(3 * power_of_ten for power_of_ten in powers_of_ten if self.scale == "root")]:
                if low <= tick <= high and all(abs(self.to_position(tick) - self.to_position(ticks)) >= gap):
                    ticks.append(tick)
            return ticks
        min_step = (high - low) / max_tick_count * (2 if self.scale == "log" else 1)
        magnitude = 10.0 ** math.floor(math.log10(min_step))
        step = next((factor * magnitude for factor in (1, 2, 2.5, 5) if factor * magnitude >= min_step), 10 * magnitude)
        return [multiple * step for multiple in range(math.ceil(low / step), math.floor(high / step) + 1)]


@dataclass(frozen=True)
class ChartSeries:
    line: CurveSeries
    colour: str
    width: float = 2
    label: str = ""  # drawn near the line's end, so that the series is identifiable without colour


@dataclass(frozen=True)
class ReferenceLine:
    label: str
    value: float
    colour: str


class _LabelLayout:
    """Assigns each label the candidate rectangle with the lowest cost of displacement and overlap."""

    def __init__(self, plot: FRect, bounds: FRect) -> None:
        self._plot = plot
        self._bounds = bounds
        self._column_edges = bounds.left + np.arange(math.ceil(bounds.width) + 2)
        self._obstacles: list[tuple[Array, Array, Array]] = []  # per column: top, bottom and cost
        self.labels: list[tuple[str, str, FRect]] = []  # text, colour and rectangle

    def add_obstacle(self, upper_points: Array, lower_points: Array, cost: float) -> None:
        """Add the region between two polylines. `cost` doubles from the oldest column to the newest."""
        tops = self._compute_extents(upper_points)[0]
        bottoms = self._compute_extents(lower_points)[1]
        self._obstacles.append((tops, bottoms, cost * np.linspace(1, 2, len(tops))))

    def add_series_label(self, series: ChartSeries, width: float, points: Array) -> None:
        """Position the label after the last of `points`, or else directly above or below the polyline."""
        plot = self._plot
        points = points[np.isfinite(points).all(axis=1)]
        if not len(points):
            return
        end_x = points[-1, 0]
        end_y = np.clip(points[-1, 1], plot.top, plot.bottom)
        candidates: list[tuple[float, float, float]] = [
            (end_x + 3, end_y + shift, abs(shift)) for shift in range(-14, 15)
        ]
        tops, bottoms = self._compute_extents(points)
        lefts = np.linspace(end_x - width, points[0, 0] - width / 2, LABEL_POSITION_COUNT)
        lefts = np.maximum(lefts, plot.left + 2)
        for left, columns in zip(lefts, self._get_columns(lefts, width), strict=True):
            cost = 15 + abs(end_x - width - left) / 2
            for y in tops[columns].min() - LABEL_OFFSET, bottoms[columns].max() + LABEL_OFFSET:
                if np.isfinite(y):
                    candidates.append((left, y, cost + abs(y - end_y) / 2))
        self._add_label(series.label, series.colour, width, candidates)

    def add_reference_label(self, reference: ReferenceLine, width: float, y: float) -> None:
        """Position the label along the horizontal line at `y`, preferring its left end."""
        lefts = np.linspace(self._plot.left + 4, self._plot.right - width, LABEL_POSITION_COUNT)
        candidates = [
            (left, y + shift, abs(left - lefts[0]) / 20 + 5 * abs(shift))
            for shift in (-8, 9, -21, 22)
            for left in lefts
        ]
        self._add_label(reference.label, reference.colour, width, candidates)

    def _compute_extents(self, points: Array) -> tuple[Array, Array]:
        """Return the polyline's minimum and maximum y in each column; inf and -inf in columns that it does not span."""
        edges = self._column_edges
        tops = np.full(len(edges), np.inf)
        bottoms = np.full(len(edges), -np.inf)
        x, y = points[np.isfinite(points).all(axis=1)].T
        if len(x):
            crossed = np.flatnonzero((edges > x[0]) & (edges <= x[-1]))
            crossing_y = np.interp(edges[crossed], x, y)
            columns = np.concatenate([(x - edges[0]).astype(int), crossed, crossed - 1]).clip(0, len(edges) - 1)
            heights = np.concatenate([y, crossing_y, crossing_y])
            np.minimum.at(tops, columns, heights)
            np.maximum.at(bottoms, columns, heights)
        return tops, bottoms

    def _get_columns(self, lefts: Array, width: float) -> Array:
        """Return one row of column indices for each label that starts at one of `lefts`."""
        first_columns = (lefts - self._bounds.left).astype(int) - 1
        return (first_columns[:, None] + np.arange(math.ceil(width) + 3)).clip(0, len(self._column_edges) - 1)

    def _add_label(self, text: str, colour: str, width: float, candidates: list[tuple[float, float, float]]) -> None:
        """Add the label at the cheapest of `candidates` (left, centre y, cost) that fits, or omit it."""
        lefts, centres, costs = np.array(candidates, float).T
        columns = self._get_columns(lefts, width)
        clearance = LABEL_HEIGHT / 2 + 1
        for tops, bottoms, column_costs in self._obstacles:
            starts_above = tops[columns] < centres[:, None] + clearance
            ends_below = bottoms[columns] > centres[:, None] - clearance
            overlaps = starts_above & ends_below
            costs += (overlaps * column_costs[columns]).sum(axis=1)
        occupied = [rect.inflate(6, 0) for _, _, rect in self.labels]
        for index in np.argsort(costs, kind="stable"):
            rect = FRect(lefts[index], centres[index] - LABEL_HEIGHT / 2, width, LABEL_HEIGHT)
            if self._bounds.contains(rect) and rect.collidelist(occupied) < 0:
                self.labels.append((text, colour, rect))
                return


def _draw_hline_with_gaps(
    canvas: Canvas, plot: FRect, y: float, colour: str, gaps: list[FRect], *, dashed: bool = False
) -> None:
    """Draw a horizontal line across `plot`, except inside `gaps`."""
    left = plot.left
    for gap in sorted((gap for gap in gaps if gap.top <= y <= gap.bottom), key=lambda gap: gap.left):
        if gap.left > left:
            canvas.draw_hline(left, min(gap.left, plot.right), y, colour, dashed=dashed)
        left = max(left, gap.right)
    if left < plot.right:
        canvas.draw_hline(left, plot.right, y, colour, dashed=dashed)


def draw_chart(
    canvas: Canvas,
    area: FRect,
    series: Sequence[ChartSeries],
    reference_lines: Sequence[ReferenceLine] = (),
    *,
    x_range: tuple[float, float],
    x_scale: AxisScale = "plain",
    log_y: bool = False,
    y_range: tuple[float, float] | None = None,
) -> tuple[ChartAxis, FRect]:
    """Draw `series` and `reference_lines` in `area`, and return the x axis and the plot rectangle."""
    theme = canvas.theme
    plot = FRect(area.left + 38, area.top + 6, area.width - 50, area.height - 26)
    plot.size = max(plot.width, 0), max(plot.height, 0)
    x_axis = ChartAxis(x_range[0], max(x_range[1], x_range[0] + 1), plot.left, plot.right, x_scale)
    if min(plot.size) < 1:
        return x_axis, plot
    y_values = np.concatenate([*(curve.line.y for curve in series), [reference.value for reference in reference_lines]])
    y_values = y_values[np.isfinite(y_values) & ((y_values > 0) | (not log_y))]
    low, high = np.clip(
        y_range or ((y_values.min(), y_values.max()) if len(y_values) else (1, 10)), -MAX_MAGNITUDE, MAX_MAGNITUDE
    )
    margin = 0.1 * (high - low) or 0.1 * abs(high) or 1
    bounds = (low / 1.6, high * 1.6) if log_y else (max(low - margin, 0) if low >= 0 else low - margin, high + margin)
    y_axis = ChartAxis(*bounds, plot.bottom, plot.top, "log" if log_y else "plain")
    # Labels may use the right margin, and stay above the timeline's handle.
    layout = _LabelLayout(plot, FRect(plot.left - 1, area.top, area.right - plot.left + 2, plot.height + 3))
    curves = [
        np.column_stack([x_axis.to_position(curve.line.x), y_axis.to_position(curve.line.y, extrapolate=True)])
        for curve in series
    ]
    for curve, points in zip(series, curves, strict=True):
        layout.add_obstacle(points, points, CURVE_COST)
        x, _, lower_bound, upper_bound = curve.line
        if lower_bound is not None and upper_bound is not None and len(x) > 1:
            lower, upper = (
                np.column_stack([points[:, 0], y_axis.to_position(limit)]) for limit in (lower_bound, upper_bound)
            )
            layout.add_obstacle(upper, lower, BAND_COST)
            canvas.draw_polygon(
                np.concatenate([lower, upper[::-1]]), canvas.blend_colour(curve.colour, 0.14), antialias=False
            )
    for reference in reference_lines:
        endpoints = np.array([(x, y_axis.to_position(reference.value)) for x in (plot.left, plot.right - 2)])
        layout.add_obstacle(endpoints, endpoints, REFERENCE_LINE_COST)
    for curve, points in zip(series, curves, strict=True):
        if curve.label:
            layout.add_series_label(curve, canvas.measure_text(curve.label, LABEL_SIZE), points)
    for reference in reference_lines:
        layout.add_reference_label(
            reference, canvas.measure_text(reference.label, LABEL_SIZE), y_axis.to_position(reference.value)
        )
    gaps = [rect.inflate(4, 0) for _, _, rect in layout.labels]
    for tick in y_axis.compute_ticks(26):
        _draw_hline_with_gaps(canvas, plot, y_axis.to_position(tick), theme.line, gaps)
        canvas.draw_text(format_compact(tick), plot.left - 6, y_axis.to_position(tick), 11, theme.dim, align=1)
    for tick in (tick for tick in x_axis.compute_ticks(40) if tick % 1 == 0):  # x is a step or episode count
        canvas.draw_text(format_compact(tick), x_axis.to_position(tick), plot.bottom + 13, 11, theme.dim, align=0.5)
    for reference in reference_lines:
        _draw_hline_with_gaps(canvas, plot, y_axis.to_position(reference.value), reference.colour, gaps, dashed=True)
    for text, colour, rect in layout.labels:  # before the curves, so that an unavoidable overlap hides no data
        canvas.draw_text(text, rect.left, rect.centery, LABEL_SIZE, colour)
    previous_clip = canvas.surface.get_clip()
    canvas.surface.set_clip(canvas.to_pixel_rect(plot.inflate(6, 4)).clip(previous_clip))
    for curve, points in zip(series, curves, strict=True):
        canvas.draw_line(points, curve.colour, curve.width)
        if len(points) == 1:
            canvas.draw_circle(points[0], 2, curve.colour)
    canvas.surface.set_clip(previous_clip)
    return x_axis, plot
