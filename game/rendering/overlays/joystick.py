"""Action labels around a joystick, and a chart of recent Q-values."""

import numpy as np
from pygame import FRect

from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import GOAL_RED
from qscope.game.viewmodels.formatting import format_number, format_significant, get_key_name
from qscope.game.viewmodels.scene import MAX_TRACE_STEPS, Scene
from qscope.game.worlds import World

from .action_labels import draw_action_label, format_action_labels

WIDTH = 264
ROW_HEIGHT = 21
LABEL_HEIGHT = 19
KEY_DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}


def _get_direction(key: str) -> tuple[int, int]:
    x, y = np.sum([KEY_DIRECTIONS.get(part, (0, 0)) for part in key.split("+")], axis=0).tolist()
    return x, y


def _count_rows(world: World) -> tuple[int, float]:
    """Return the number of label rows above the joystick and in total. Both are lower without vertical actions."""
    return (2, 7) if any(_get_direction(action.key)[1] for action in world.actions) else (0, 3.4)


def get_joystick_height(world: World) -> float:
    return ROW_HEIGHT * _count_rows(world)[1]


def draw_joystick(canvas: Canvas, area: FRect, scene: Scene) -> dict[int, FRect]:
    """Draw the joystick in `area` at the last action of `scene`, and return each action's label rectangle."""
    world = scene.world
    theme = canvas.theme
    upper_row_count, row_count = _count_rows(world)
    row_pitch = area.height / row_count
    centre = np.array([area.centerx, area.top + (upper_row_count + 1) * row_pitch])
    pressed_key = "" if scene.action is None else world.actions[scene.action].key
    knob_centre = centre + 11 * np.array(_get_direction(pressed_key))
    canvas.draw_circle((*centre,), 19, theme.raised)
    canvas.draw_line([centre, knob_centre], theme.dim, 4)
    canvas.draw_circle((*knob_centre,), 9, GOAL_RED if pressed_key.endswith("use") else theme.text)
    labels = [get_key_name(world, action) for action in range(world.n_actions)]
    if scene.action_scores is not None:
        labels = format_action_labels(scene)
    keys = [action.key for action in world.actions]
    rects = {}
    for action, key in enumerate(keys):
        x, y = _get_direction(key)
        is_fire = key.endswith("use")
        is_paired = (key.removesuffix("use").strip("+") if is_fire else f"{key}+use".strip("+")) in keys
        pair_offset = 0.5 if is_fire else -0.5  # separates an action from its variant with the fire button
        column: float
        if x or y:
            column = x
            row = upper_row_count + 2 * y + 1 + (pair_offset if is_paired else 0)
        else:  # the joystick occupies the centre, so use the bottom row
            column = 1.3 * pair_offset if is_paired else 0
            row = row_count - 0.5
        rect = FRect(0, 0, area.width / (3 if x or y else 2.5) - 3, min(LABEL_HEIGHT, row_pitch - 2))
        rects[action] = rect
        rect.center = area.centerx + column * area.width / 3, area.top + row * row_pitch
        draw_action_label(canvas, rect, labels[action], 11)
    return rects


def draw_trace(canvas: Canvas, area: FRect, scene: Scene) -> None:
    """Plot the maximum Q, the Q range and the nonzero rewards of the recent steps of `scene` in `area`."""
    theme = canvas.theme
    steps = [step for step in scene.trace if step.values is not None]
    if len(steps) < 2 or scene.policy is None or scene.is_probability_based:
        return
    canvas.draw_text("Best Q, and rewards", area.left, area.top + 6, 12, theme.dim, width=area.width)
    plot = FRect(area.left + 34, area.top + 22, area.width - 34, area.height - 28)
    canvas.draw_box(plot.inflate(0, 8), theme.raised, 4)
    values = np.array([step.values for step in steps])
    max_values = values.max(axis=1)
    min_values = np.where(np.isfinite(values), values, max_values[:, None]).min(axis=1)  # an excluded action has −∞
    low = min(min_values.min(), 0)
    high = max(max_values.max(), 0)
    xs = plot.right - 4 - np.arange(len(steps))[::-1] * (plot.width - 8) / MAX_TRACE_STEPS
    upper_ys, lower_ys, (zero_y,) = (
        plot.bottom - (series - low) / (high - low or 1) * plot.height
        for series in (max_values, min_values, np.zeros(1))
    )
    canvas.draw_polygon(
        [*zip(xs, upper_ys, strict=True), *zip(xs[::-1], lower_ys[::-1], strict=True)], theme.line, antialias=False
    )
    canvas.draw_hline(plot.left, plot.right, zero_y, theme.dim, dashed=True)
    canvas.draw_line(np.column_stack([xs, upper_ys]), theme.best_text, 2)
    for limit, y in ((high, plot.top + 2), (low, plot.bottom - 2)):
        text = format_number(round(limit)) if abs(limit) >= 10 else format_significant(limit, 1)
        canvas.draw_text(text, plot.left - 4, y, 11, theme.dim, align=1)
    for step_x, step_y, step in zip(xs.tolist(), upper_ys.tolist(), steps, strict=True):
        if step.reward:
            canvas.draw_circle((step_x, step_y), 3, theme.good if step.reward > 0 else theme.bad)
