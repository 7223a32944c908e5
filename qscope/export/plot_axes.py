"""Choose the limits, scale and ticks of a plot's axes to fit its curves."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from qscope.core.mdp import Array
from qscope.training.curves import CurveSeries

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ScaleTransform = Callable[[Array], Array]
EARLY_FRACTION = 1 / 20  # the fraction of a run in which the policy may still be random
LOG_SCALE_RATIO = 8  # magnitudes that differ by more than this factor get a logarithmic axis
MARGIN_FRACTION = 0.12  # enough for a tick beyond the curves
TICK_MANTISSAS = (1, 5, 2, 3, 1.5, 7, 4)
MAX_X_TICKS = 11
MAX_Y_TICKS = 20


def fit_axes(axes: "Axes", metric: str, lines: Sequence[CurveSeries]) -> None:
    """Set the limits, scales and ticks of `axes` to fit `lines`, which are curves of `metric`."""
    from matplotlib.ticker import EngFormatter, MaxNLocator

    axes.yaxis.set_major_locator(MaxNLocator(12, steps=[1, 2, 2.5, 5, 10], min_n_ticks=6))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 2.5, 5, 10], integer=True))
    if lines := [line for line in lines if np.isfinite(line.y).any()]:
        _fit_y_axis(axes, metric, lines)
        _fit_x_axis(axes, lines)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(lambda value, _: f"{round(value, 12) + 0:,.8g}".replace("-", "−"))


def _get_y_values(lines: Sequence[CurveSeries], start_fraction: float = 0) -> Array:
    y_values = np.concatenate([line.y[line.x >= start_fraction * line.x[-1]] for line in lines])
    return y_values[np.isfinite(y_values)]


def _fit_y_axis(axes: "Axes", metric: str, lines: Sequence[CurveSeries]) -> None:
    """Clip or compress the y axis, since early returns may be 100 times the size of late ones and hide their detail."""
    y_values = _get_y_values(lines)
    late_values = _get_y_values(lines, EARLY_FRACTION)
    if metric == "score" and len(lines) > 1 and len(late_values) and np.ptp(y_values) > 2 * np.ptp(late_values) > 0:
        # As in the window, the first episodes lie outside the axis limits.
        axes.set_ylim(late_values.min() - 0.3 * np.ptp(late_values), late_values.max() + 0.1 * np.ptp(late_values))
        return
    final_magnitudes = np.abs([line.y[np.isfinite(line.y)][-1] for line in lines])
    if metric in ("length", "loss", "error") and y_values.min() > 0:
        linear_width = y_values.min() / 10
        is_wide_range = y_values.max() > LOG_SCALE_RATIO * y_values.min()
    else:
        linear_width = max(final_magnitudes.min() / 2, 1)
        threshold = LOG_SCALE_RATIO * max(final_magnitudes.min(), 5)
        is_wide_range = metric in ("score", "greedy") and np.abs(y_values).max() > threshold
    if is_wide_range:

        def apply_asinh(values: Array) -> Array:
            return np.arcsinh(values / linear_width)

        axes.set_yscale("function", functions=(apply_asinh, lambda transformed: linear_width * np.sinh(transformed)))
        span = apply_asinh(np.array([y_values.min(), y_values.max()]))
        low, high = linear_width * np.sinh(span + np.array([-MARGIN_FRACTION, MARGIN_FRACTION]) * max(np.ptp(span), 1))
        axes.set_yticks(_select_ticks(low, high, apply_asinh, MAX_Y_TICKS))
        axes.set_ylim(low, high)


def _fit_x_axis(axes: "Axes", lines: Sequence[CurveSeries]) -> None:
    """Use a cube-root x axis, as the window does, if nearly all the change in `lines` is at the start."""

    def compute_y_range(start_fraction: float) -> float:
        visible_values = (_get_y_values([line], start_fraction).clip(*axes.get_ylim()) for line in lines)
        return max(
            np.ptp(axes.yaxis.get_transform().transform(y_values)) if len(y_values) else 0
            for y_values in visible_values
        )

    x_limit = 1.05 * max(line.x[-1] for line in lines)
    if x_limit >= 100 and compute_y_range(0) > 3 * compute_y_range(EARLY_FRACTION):
        axes.set_xscale("function", functions=(np.cbrt, lambda transformed: transformed**3))
        axes.set_xticks([tick for tick in _select_ticks(0, x_limit, np.cbrt, MAX_X_TICKS) if tick.is_integer()])
        axes.set_xlim(0, x_limit)


def _select_ticks(low: float, high: float, transform: ScaleTransform, max_count: int) -> list[float]:
    """Return the roundest ticks from `low` to `high` that are 1/`max_count` of the axis apart after `transform`."""
    max_exponent = int(np.log10(max(abs(low), abs(high))))
    magnitudes = [
        mantissa * 10.0**exponent
        for mantissa in TICK_MANTISSAS
        for exponent in range(max_exponent, max_exponent - 9, -1)
    ]
    min_distance = np.ptp(transform(np.array([low, high]))) / max_count
    ticks: list[float] = []
    for tick in (0.0, *(sign * magnitude for magnitude in magnitudes for sign in (1, -1))):
        if (
            low <= tick <= high
            and (abs(transform(np.array(ticks)) - transform(np.array([tick]))) >= min_distance).all()
        ):
            ticks.append(tick)
    return sorted(ticks)
