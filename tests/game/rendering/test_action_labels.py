import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qscope.game.rendering.overlays.action_labels import compute_best_action_mask, format_action_labels
from qscope.game.rendering.primitives.theme import VALUE_RAMP, apply_colour_ramp
from qscope.game.viewmodels.formatting import format_compact, format_fixed, format_percent, format_significant
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds import open_world


def get_labels(world_name, values, probabilities=None):
    scene = Scene(open_world(world_name), None, values=np.array(values, float))
    scene.probabilities = None if probabilities is None else np.array(probabilities)
    return format_action_labels(scene)


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [(None, [1, 2]), ([0.05, 0.45, 0.45, 0.05], [1, 2]), ([0.05, 0.05, 0.85, 0.05], [2]), ([1, 0, 0, 0], [1, 2])],
)
def test_starred_actions_have_equal_probabilities(probabilities, expected):
    labels = get_labels("cliff", [-24.9, -23.39 - 1e-12, -23.39, -30], probabilities)
    assert [action for action, label in enumerate(labels) if label.endswith("★")] == expected


def test_greedy_action_is_starred_when_values_differ_only_by_rounding_error():
    assert get_labels("cartpole", [50 - 1e-12, 50], [0.05, 0.95]) == ["← 50.00", "→ 50.00 ★"]
    assert get_labels("cartpole", [50, 50], [1, 0]) == ["← 50.00", "→ 50.00"]


def test_best_label_is_starred_and_has_enough_decimals_to_differ():
    assert get_labels("cartpole", [98.612, 98.614]) == ["← 98.612", "→ 98.614 ★"]
    assert get_labels("cartpole", [0, 0]) == ["← 0.00", "→ 0.00"]


@pytest.mark.parametrize(
    ("values", "expected_actions"),
    [
        ([1, 3, 3, 2], [1, 2]),
        ([-13, -13 - 1e-12, -14], [0, 1]),
        ([13, 13 + 1e-6, 2], [1]),
        ([0, 1e-30, 0], [1]),
        ([0, -1e-30, 0], [0, 2]),
        ([0.3, 0.1 + 0.2], []),
        ([-math.inf, -math.inf], []),
        ([-math.inf, -5, -5], [1, 2]),
        ([math.inf, 5, math.inf], [0, 2]),
        ([math.nan, 1], []),
    ],
)
def test_every_best_action_is_starred_unless_all_tie(values, expected_actions):
    assert np.flatnonzero(compute_best_action_mask(np.array(values, float))).tolist() == expected_actions


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([2.25 - 1e-12, 2.25 + 1e-12, 0, 1], ["↑ 2.25 ★", "→ 2.25 ★", "↓ 0.00", "← 1.00"]),
        ([0.50001, 0.50004, 0, 0], ["↑ 0.50001", "→ 0.50004 ★", "↓ 0.00000", "← 0.00000"]),
        ([1.2e-7, 1.4e-7, 0, 0], ["↑ 1.2e−7", "→ 1.4e−7 ★", "↓ 0.000", "← 0.000"]),
    ],
)
def test_labels_show_equal_values_only_if_stars_match(values, labels):
    assert get_labels("cliff", values) == labels


@given(st.floats(allow_nan=False), st.integers(0, 3))
def test_only_zero_is_formatted_as_zero(value, decimals):
    text = format_significant(value, decimals)
    assert (float(text.replace("−", "-").replace(",", "").replace("∞", "inf")) == 0) == (abs(value) < 1e-300)


def test_small_values_are_formatted_compactly():
    values = (0, 0.126, 0.004, -0.00096, 3e-12)
    assert [format_significant(value) for value in values] == ["0.00", "0.13", "0.004", "−0.001", "3e−12"]
    assert format_compact(2.5e-9) == "2.5e−9"
    assert format_compact(math.inf).startswith("∞")


def test_value_that_rounds_up_uses_next_unit():
    assert [format_compact(value) for value in (999, 999.9, 999_400, 999_999, -999_999)] == [
        "999",
        "1k",
        "999k",
        "1M",
        "−1M",
    ]


def test_value_ramp_luminance_is_monotonic():
    assert (np.diff(apply_colour_ramp(np.linspace(0, 1, 20), VALUE_RAMP) @ [0.2126, 0.7152, 0.0722]) > 0).all()


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (format_percent(0.9996), ">99.9%"),
        (format_percent(0.996), "99.6%"),
        (format_percent(0.0002), "<0.1%"),
        (format_fixed(-0.001), "0.00"),
    ],
)
def test_percent_never_rounds_to_0_or_100_and_zero_has_no_sign(actual, expected):
    assert actual == expected
