"""Action labels, which display each action's key and Q-value on the scene."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pygame import FRect

from qscope.core.mdp import Array
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import DARK_COLOUR, LIGHT_COLOUR
from qscope.game.viewmodels.formatting import ZERO_TOLERANCE, format_percent, format_significant, get_key_name
from qscope.game.viewmodels.lazy_sequence import LazySequence
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds import World

LABEL_HEIGHT = 23
NAMED_LABEL_HEIGHT = 29  # for a label with the action's name above its value
TIE_TOLERANCE = 1e-9  # relative, so that it absorbs rounding error while 1e-30 still exceeds 0
MAX_SIGNIFICANT_DIGITS = 6
MAX_VISIBLE_ACTIONS = 10


def compute_best_action_mask(values: Array) -> Array:
    """Return a mask of the maxima of `values` along the last axis. It is all False where all actions tie."""
    max_values = values.max(axis=-1, keepdims=True)
    best_mask = values >= max_values * (1 - TIE_TOLERANCE * np.sign(max_values)) - ZERO_TOLERANCE
    return best_mask & ~best_mask.all(axis=-1, keepdims=True)


def select_visible_actions(world: World, values: Array | None, max_count: int = MAX_VISIBLE_ACTIONS) -> list[int]:
    """Return all actions of `world`, or, if they exceed `max_count`, the legal ones with the highest `values`."""
    sort_keys = np.zeros(world.n_actions) if values is None else -values
    top_actions = np.argsort(sort_keys, kind="stable")[:max_count]
    return sorted(
        (top_actions if world.n_actions <= max_count else top_actions[sort_keys[top_actions] < np.inf]).tolist()
    )


class ActionReadout(NamedTuple):
    """Per action, the text of its Q-value or probability and whether it has a star."""

    texts: Sequence[str]
    starred: tuple[bool, ...]


def _format_value(value: float, extra_digits: int) -> str:
    return format_significant(value, 2 if abs(value) < 99.995 else 1, extra_digits=extra_digits)


def _count_extra_digits(values: Array, best_mask: Array) -> int:
    """Return the extra digits that distinguish the best of `values` from the next, within MAX_SIGNIFICANT_DIGITS."""
    if not best_mask.any():
        return 0
    max_value = float(values.max())
    second_value = float(values[~best_mask].max())
    default_digits = sum(map(str.isdecimal, _format_value(max(abs(max_value), 1), 0)))
    for extra_digits in range(max(MAX_SIGNIFICANT_DIGITS - default_digits, 1) + 1):
        if _format_value(max_value, extra_digits) != _format_value(second_value, extra_digits):
            return extra_digits
    return 1


def _find_starred_actions(values: Array, probabilities: Array | None) -> Array:
    """Return a mask of the best actions. Within a tie, it has only those with the highest of `probabilities`."""
    best_mask = compute_best_action_mask(values)
    if probabilities is None or (values == values[0]).all():
        return best_mask
    candidate_mask = best_mask if best_mask.any() else np.ones_like(best_mask)  # all tie within the tolerance
    starred_mask = candidate_mask & (probabilities >= (1 - 1e-6) * probabilities[candidate_mask].max())
    return starred_mask & ~starred_mask.all()


def format_readout(scene: Scene) -> ActionReadout | None:
    """Return the action values as both the scene and the decision panel draw them, or None if there are none."""
    values = scene.probabilities if scene.is_probability_based else scene.values
    if values is None:
        return None
    best_mask = compute_best_action_mask(values)
    if scene.is_probability_based:
        texts = LazySequence(len(values), lambda action: format_percent(values.item(action)))
        return ActionReadout(texts, tuple(best_mask.tolist()))
    extra_digits = _count_extra_digits(values, best_mask)
    shown_values = np.where(best_mask, values.max(), values)
    texts = LazySequence(len(values), lambda action: _format_value(shown_values.item(action), extra_digits))
    return ActionReadout(texts, tuple(_find_starred_actions(values, scene.probabilities).tolist()))


def format_action_labels(
    scene: Scene, names: Sequence[str] | None = None, actions: Sequence[int] | None = None
) -> list[str]:
    """Return a label for each of `actions`, by default all, or none if `scene` has no labels.

    `names` replace the keys, on their own line.
    """
    if scene.action_scores is None or (readout := format_readout(scene)) is None:
        return []
    labels = []
    for action in range(scene.world.n_actions) if actions is None else actions:
        key = get_key_name(scene.world, action)
        prefix = f"{names[action]}\n" if names else f"{key}: " if key.isdecimal() else f"{key} "
        labels.append(f"{prefix}{readout.texts[action]}{' ★' if readout.starred[action] else ''}")
    return labels


def _get_text_size(height: float) -> int:
    return 13 if height >= 19 else 11


def _get_named_text_sizes(height: float) -> tuple[int, int]:
    """Return the text sizes of the name and of the value in a two-line label of `height`."""
    return (10, 12) if height >= NAMED_LABEL_HEIGHT else (9, 11)


def measure_action_label(canvas: Canvas, label: str, height: float = LABEL_HEIGHT) -> float:
    """Return the width of `label` when it is drawn at `height`."""
    name, _, value = label.rpartition("\n")
    if name:
        name_size, value_size = _get_named_text_sizes(height)
        return max(canvas.measure_text(name, name_size), canvas.measure_text(value, value_size, True)) + height / 3
    return canvas.measure_text(label, _get_text_size(height), True) + 0.7 * height


def draw_action_label(canvas: Canvas, rect: FRect, label: str, size: int = 0) -> None:
    """Draw `label` in `rect`, highlighted if starred. A text `size` of 0 is derived from the height."""
    text_colour, background = (DARK_COLOUR, canvas.theme.best) if label.endswith("★") else (LIGHT_COLOUR, DARK_COLOUR)
    name, _, value = label.rpartition("\n")
    canvas.draw_box(rect, background, 7 if name else rect.height / 2)
    if name:
        name_size, value_size = _get_named_text_sizes(rect.height)
        canvas.draw_text(name, rect.centerx, rect.centery - value_size / 2 - 0.5, name_size, text_colour, align=0.5)
        canvas.draw_text(
            value, rect.centerx, rect.centery + name_size / 2 + 0.5, value_size, text_colour, bold=True, align=0.5
        )
    else:
        canvas.draw_text(label, *rect.center, size or _get_text_size(rect.height), text_colour, bold=True, align=0.5)


def _layout_rows(area: FRect, scene: Scene) -> tuple[list[int], int]:
    """Return the visible actions of `scene` and the number of columns that fit in `area`."""
    visible_actions = select_visible_actions(
        scene.world, scene.probabilities if scene.is_probability_based else scene.values
    )
    return visible_actions, max(1, min(len(visible_actions), int(area.width // 104)))


def measure_label_rows(area: FRect, scene: Scene) -> float:
    """Return the height that `draw_label_rows` needs for `scene` in `area`."""
    visible_actions, column_count = _layout_rows(area, scene)
    return -(-len(visible_actions) // column_count) * (LABEL_HEIGHT + 6) + 4


def draw_label_rows(canvas: Canvas, area: FRect, scene: Scene) -> None:
    """Draw the action labels of `scene` along the bottom of `area`."""
    if scene.action_scores is None:
        return
    visible_actions, column_count = _layout_rows(area, scene)
    top = area.bottom - measure_label_rows(area, scene) + 8
    for index, label in enumerate(format_action_labels(scene, actions=visible_actions)):
        rect = FRect(
            0, top + index // column_count * (LABEL_HEIGHT + 6), measure_action_label(canvas, label), LABEL_HEIGHT
        )
        rect.centerx = area.left + (index % column_count + 0.5) * area.width / column_count
        draw_action_label(canvas, rect, label)
