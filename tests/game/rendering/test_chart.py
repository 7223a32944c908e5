import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pygame import Color, FRect, Surface, surfarray

from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.chart import (
    MAX_TICKS,
    SCALE_TRANSFORMS,
    ChartAxis,
    ChartSeries,
    ReferenceLine,
    draw_chart,
)
from qscope.game.rendering.primitives.theme import THEMES
from qscope.training.curves import CurveSeries

CURVE_COLOUR = "#ff0000"

pytestmark = pytest.mark.filterwarnings("error")
finite_floats = st.floats(allow_nan=False, allow_infinity=False)
ranges = st.tuples(finite_floats, finite_floats).map(sorted)
scales = st.sampled_from(list(SCALE_TRANSFORMS))
lengths = st.sampled_from([-500, -1, 0, 26, 26.5, 50, 51, 300, 20_000])


@pytest.mark.long
@given(ranges, lengths | st.floats(-1e12, 1e12), scales)
@example([5, 5], 300, "plain")
@example([-1.7e308, 1.7e308], 300, "plain")
@example([0, 5e-324], 0, "log")
def test_ticks_are_bounded_and_finite_for_any_range_and_length(bounds, length, scale):
    axis = ChartAxis(*bounds, 0, length, scale)
    ticks = axis.compute_ticks(26)
    assert len(ticks) <= 4 * MAX_TICKS
    assert np.isfinite([*axis.to_position(ticks), axis.to_value(10)]).all()


@pytest.mark.long
@given(ranges, ranges, lengths, lengths, scales, st.booleans())
def test_chart_is_drawn_in_any_area(xs, ys, width, height, scale, log_y):
    canvas = Canvas(Surface((64, 64)), 1, THEMES["dark"])
    line = CurveSeries(*np.array([xs, ys, ys, ys]))
    series = [ChartSeries(line, "#ffffff", label="run")]
    reference_lines = [ReferenceLine("best", ys[0], "#ffffff")]
    _, plot = draw_chart(
        canvas, FRect(0, 0, width, height), series, reference_lines, x_range=xs, x_scale=scale, log_y=log_y
    )
    assert min(plot.size) >= 0


def test_ticks_are_round_numbers():
    assert ChartAxis(-3, 104, 0, 150).compute_ticks(26) == [0, 20, 40, 60, 80, 100]
    assert ChartAxis(2e-13, 5e-11, 0, 150, "log").compute_ticks(26) == [1e-11, 1e-12]


def draw_labelled_chart(size, series, reference_lines=()):
    """Return the canvas, the plot rectangle and the x axis of a chart with x from 0 to 100."""
    canvas = Canvas(Surface(size), 1, THEMES["dark"])
    x_axis, plot = draw_chart(canvas, FRect((0, 0), size), series, reference_lines, x_range=(0, 100), y_range=(0, 100))
    return canvas, plot, x_axis


def get_curve_pixels(canvas):
    """Return the coordinates of the pixels in `CURVE_COLOUR`."""
    return np.argwhere((surfarray.array3d(canvas.surface) == Color(CURVE_COLOUR)[:3]).all(axis=2))


@pytest.mark.parametrize("end_x", [10, 40, 100])
def test_series_label_is_beside_end_of_its_curve(end_x):
    series = [
        ChartSeries(CurveSeries(np.array([0, x]), np.array([0, 90])), "#ffffff", label=label)
        for label, x in zip("ABCD", (100, end_x, 100, 100), strict=True)
    ]
    canvas, plot, x_axis = draw_labelled_chart((600, 200), series)
    rects = dict(canvas.drawn_texts)
    assert set("ABCD") <= rects.keys()
    end_point = x_axis.to_position(end_x), ChartAxis(0, 110, plot.bottom, plot.top).to_position(90)
    assert math.dist(rects["B"].center, end_point) < 25


@pytest.mark.parametrize("final_y", [12, 28, 72, 88])
def test_labels_do_not_overlap_a_curve(final_y):
    curve = ChartSeries(CurveSeries(np.array([0, 30, 100]), np.array([50, final_y, final_y])), CURVE_COLOUR, 3)
    greedy = ChartSeries(CurveSeries(np.array([0, 100]), np.array([80, 80])), "#ffffff", 1, "greedy")
    reference_lines = [ReferenceLine("random ≈ 20", 20, THEMES["dark"].dim)]
    expected_pixels = get_curve_pixels(draw_labelled_chart((230, 150), [curve])[0])
    canvas, _, _ = draw_labelled_chart((230, 150), [curve, greedy], reference_lines)
    assert len(expected_pixels)
    for label in "greedy", "random ≈ 20":
        rect = dict(canvas.drawn_texts)[label]
        assert not any(rect.collidepoint(*pixel) for pixel in expected_pixels.tolist()), label
