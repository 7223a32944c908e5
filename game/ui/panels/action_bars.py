"""The action bars of the decision panel: each action's Q, Q* and probability."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from pygame import FRect

from qscope.agents.common.policy import Policy
from qscope.core.mdp import Array, is_terminal
from qscope.game.rendering.overlays.action_labels import MAX_VISIBLE_ACTIONS, format_readout, select_visible_actions
from qscope.game.rendering.primitives.equations import draw_equation_line, get_role_colour
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.viewmodels.equation import create_equation
from qscope.game.viewmodels.explanation import describe_scene_state
from qscope.game.viewmodels.formatting import format_number, format_percent, format_significant
from qscope.game.viewmodels.scene import Scene, get_policy_observation
from qscope.game.viewmodels.update_terms import find_state_roles

CAPTION_HEIGHT = 18
STATE_VALUE_HEIGHT = 24
MIN_ROW_HEIGHT = 15
MIN_VISIBLE_ACTIONS = 6
MAX_MEASURED_ACTIONS = 64  # with more, only the visible actions decide the widths of the columns
MAX_LABEL_FRACTION = 0.45  # of the panel's width


def compute_bar_range(values: Array, exact_values: Array | None, is_zoomed: bool) -> tuple[float, float]:
    """Return the axis limits for the finite `values` and `exact_values`, as round numbers if `is_zoomed`."""
    finite_values = np.concatenate([values, [] if exact_values is None else exact_values])
    finite_values = finite_values[np.isfinite(finite_values)]
    if not len(finite_values):
        return 0.0, 1.0
    low = float(finite_values.min())
    high = float(finite_values.max())
    if is_zoomed:  # round the limits so that they are stable under small changes
        unit = 10.0 ** math.ceil(math.log10(max(high - low, 0.5)) - 0.3)
        return (math.floor(low / unit * 2) - 0.5) * unit / 2, math.ceil(high / unit * 2) * unit / 2
    return (0.0, high or 1.0) if low >= 0 else (low - 0.15 * (high - low or 1), high)


def _get_value_colour(ui: UiBuilder, scene: Scene) -> str | None:
    """Return the colour of s or s′ if `scene` is in that state of its update, or else None."""
    roles = find_state_roles(scene.state_marks, scene.observation) if scene.state_marks else []
    return get_role_colour(ui.theme, roles[0]) if roles else None


def draw_action_bars(
    ui: UiBuilder,
    area: FRect,
    y: float,
    scene: Scene,
    *,
    exact_values: Array | None,
    reserved_height: float,
    is_hidden: bool,
    has_caption: bool,
    selected_action: int | None,
    on_select: Callable[[int], object] | None,
) -> float:
    """Draw a bar for each action of `scene` in `area`, starting at `y`, and return the y below them.

    `reserved_height` is left free below the bars. A click on a bar passes its action to `on_select`, and the bar of
    `selected_action` is outlined. With `has_caption`, a line above the bars names their state.
    """
    canvas = ui.canvas
    theme = ui.theme
    world = scene.world
    values = scene.values
    columns = {"Q": area.right}  # right edge of each column
    has_q = scene.policy is None or scene.policy.has_q_values
    for name, width, is_present in (("Q*", 50, exact_values is not None), ("π", 40, scene.probabilities is not None)):
        if is_present:
            columns = {**{other: edge - width for other, edge in columns.items()}, name: area.right}
    y += CAPTION_HEIGHT if has_caption else 0
    value_colour = _get_value_colour(ui, scene)
    max_row_count = int((area.bottom - y - reserved_height) // MIN_ROW_HEIGHT)
    max_action_count = min(
        MAX_VISIBLE_ACTIONS,
        world.n_actions if world.n_actions <= max(max_row_count, MIN_VISIBLE_ACTIONS) else max(max_row_count - 2, 4),
    )
    visible_actions = select_visible_actions(world, scene.probabilities if values is None else values, max_action_count)
    count_text = f"best {len(visible_actions)} of {world.n_actions:,}" if len(visible_actions) < world.n_actions else ""
    if has_caption:
        caption = create_equation(count_text or "Current state")
        if location := describe_scene_state(scene):
            caption = create_equation(f"{count_text or 'Actions'} ", *location)
        draw_equation_line(canvas, caption, area.left, y, 12)
    elif count_text:
        y += 16 if y < area.top + 16 else 0  # below the heading
        canvas.draw_text(count_text, area.left, y, 12, theme.dim)
    for name, edge in columns.items():
        if name == "Q" and not has_q:
            continue
        is_estimated = world.tabular is not None and world.tabular.is_model_estimated
        prefix = "≈" if name == "Q*" and is_estimated else ""
        canvas.draw_text(prefix + name, edge, y, 12, theme.good if name == "Q*" else theme.dim, bold=True, align=1)
    row_height = min(32, max(MIN_ROW_HEIGHT, (area.height - (y - area.top) - reserved_height) / len(visible_actions)))
    measured_actions = range(world.n_actions) if world.n_actions <= MAX_MEASURED_ACTIONS else visible_actions
    label_width = max(canvas.measure_text(world.actions[action].label, 13, True) for action in measured_actions)
    max_label_width = None
    if world.capabilities.is_external and label_width > MAX_LABEL_FRACTION * area.width:  # the user named them
        label_width = max_label_width = MAX_LABEL_FRACTION * area.width
    left = area.left + 6 + label_width
    is_zoomed = bool(world.controls.steps_per_second) and not world.controls.has_buffered_steering
    low, high = (0.0, 1.0) if values is None else compute_bar_range(values, exact_values, is_zoomed)
    texts, best_flags = format_readout(scene) or ((), (False,) * world.n_actions)
    max_text_width = max([54, *(canvas.measure_text(texts[action], 13, True) for action in measured_actions if texts)])
    track = FRect(left, 0, columns["Q"] - 6 - max_text_width - left, min(14, row_height - 5))

    def compute_bar_width(value: float) -> float:
        return track.width * min(max((value - low) / (high - low), 0), 1)

    for row, action_index in enumerate(visible_actions):
        track.centery = y + 12 + (row + 0.5) * row_height
        action = world.actions[action_index]
        is_best = best_flags[action_index]
        label_colour = theme.best_text if is_best else None
        canvas.draw_text(action.label, area.left, track.centery, 13, label_colour, bold=is_best, width=max_label_width)
        canvas.draw_box(track, theme.raised, 4)
        if on_select:
            row_rect = FRect(area.left - 4, track.centery - row_height / 2, area.width + 8, row_height)
            tooltip = "Click to see how this Q-value is computed."
            ui.add_hit_area(f"why {action_index}", row_rect, tooltip, on_activate=partial(on_select, action_index))
            if action_index == selected_action:
                canvas.draw_box(row_rect, theme.accent, 4, stroke=1)
        if values is None:
            placeholder = "–" if is_terminal(scene.status) or not is_hidden else "?"
            if not has_q and scene.probabilities is not None:
                placeholder = ""
            canvas.draw_text(placeholder, columns["Q"], track.centery, 13, theme.dim, align=1)
            if scene.probabilities is not None:
                probability = scene.probabilities[action_index]
                bar_colour = theme.best if is_best else theme.bar
                canvas.draw_box(FRect(track.topleft, (probability * track.width, track.height)), bar_colour, 4)
                canvas.draw_text(
                    texts[action_index] if scene.is_probability_based else format_percent(probability),
                    columns["π"],
                    track.centery,
                    13,
                    value_colour,
                    align=1,
                )
            continue
        canvas.draw_box(
            FRect(track.topleft, (compute_bar_width(values[action_index]), track.height)),
            theme.best if is_best else theme.bar,
            4,
        )
        canvas.draw_text(texts[action_index], columns["Q"], track.centery, 13, value_colour, bold=is_best, align=1)
        if exact_values is not None:
            canvas.fill_rect(
                FRect(
                    track.left + compute_bar_width(exact_values[action_index]) - 1, track.top - 2, 2, track.height + 4
                ),
                theme.good,
            )
            canvas.draw_text(
                format_significant(exact_values[action_index], 2 if abs(exact_values[action_index]) < 100 else 1),
                columns["Q*"],
                track.centery,
                12,
                theme.good,
                align=1,
            )
        if scene.probabilities is not None:
            canvas.draw_text(
                format_percent(scene.probabilities[action_index]), columns["π"], track.centery, 12, theme.dim, align=1
            )
    y += 18 + len(visible_actions) * row_height
    if is_zoomed:
        for end, align in ((low, 0), (high, 1)) if values is not None else ():
            canvas.draw_text(format_number(end), track.left + align * track.width, y - 1, 10, theme.dim, align=align)
        y += 10
    return y


def draw_state_value(ui: UiBuilder, area: FRect, y: float, scene: Scene, true_policy: Policy | None) -> float:
    """Draw the state value V of `scene` at `y`, with that of `true_policy` if given, and return the y below it."""
    assert scene.policy
    canvas = ui.canvas
    theme = ui.theme
    center_y = y + 6
    observation = get_policy_observation(scene.world, scene.state, scene.policy)[None]
    value: float | None = 0.0
    if not is_terminal(scene.status):
        value = scene.recurrent_value if scene.policy.hidden_size else scene.policy.poll_state_value(observation[0])
    left = canvas.draw_text("V", area.left, center_y, 13, bold=True).right + 8
    if value is None:  # the agent has not responded
        return y + STATE_VALUE_HEIGHT
    right = area.right
    true_value = None
    if true_policy is not None:
        true_value = float(
            true_policy.compute_state_values(observation)[0]
            if true_policy.has_state_values
            else true_policy(observation).max()
        )
    if true_value is not None:
        label = "V*" if scene.policy.has_q_values else "true"
        text = f"{label} {format_significant(true_value, 3 if abs(true_value) < 10 else 2)}"
        right = canvas.draw_text(text, right, center_y, 12, theme.good, align=1).left - 10
    text = format_significant(value, 3 if abs(value) < 10 else 2)
    right = canvas.draw_text(text, right, center_y, 13, _get_value_colour(ui, scene), bold=True, align=1).left - 8
    # Next to the Q bars, a bar with a different scale would mislead.
    if true_value is not None and not scene.policy.has_q_values:
        track = FRect(left, center_y - 6, min(right, area.centerx) - left, 12)
        value_range = 1.25 * max(abs(value), abs(true_value))
        zero_fraction = 0.5 if value * true_value < 0 else float(min(value, true_value) < 0)
        start, end, tick = (
            track.left
            + track.width * (zero_fraction + endpoint / (value_range or 1) * max(zero_fraction, 1 - zero_fraction))
            for endpoint in (0, value, true_value)
        )
        canvas.draw_box(track, theme.raised, 4)
        canvas.draw_box(FRect(min(start, end), track.top, abs(end - start), track.height), theme.bar, 4)
        canvas.fill_rect(FRect(tick - 1, track.top - 2, 2, track.height + 4), theme.good)
    return y + STATE_VALUE_HEIGHT
