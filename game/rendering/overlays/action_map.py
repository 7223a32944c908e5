"""A best-action map that has one colour per action, and its legend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pygame import FRect

from qscope.core.mdp import Array
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.theme import ACTION_COLOURS, TIE_COLOUR

from .action_labels import compute_best_action_mask
from .value_map import ValueMap

TIE_INDEX = -1
SWATCH_SIZE = 10
SWATCH_GAP = 4
ENTRY_GAP = 10
TEXT_SIZE = 11
ROW_PITCH = 12


class LegendEntry(NamedTuple):
    label: str
    colour: Array  # RGB


class ActionMap(NamedTuple):
    colours: Array  # [row, column, channel]
    legend: list[LegendEntry]


def find_best_actions(value_map: ValueMap) -> Array:
    """Return each cell's best action [row, column], or TIE_INDEX where none is the single best."""
    best_mask = compute_best_action_mask(value_map.q[:, :, 0])
    return np.where(best_mask.sum(axis=2) == 1, best_mask.argmax(axis=2), TIE_INDEX)


def colour_best_actions(value_map: ValueMap, labels: Sequence[str], palette: Array = ACTION_COLOURS) -> ActionMap:
    """Colour each cell by its best action. `labels` has one entry per action.

    With more actions than `palette` has colours, the most frequent get their own and the rest share the last.
    """
    best_actions = find_best_actions(value_map)
    cell_counts = np.bincount(best_actions[best_actions != TIE_INDEX], minlength=len(labels))
    legend_actions = np.arange(len(labels))
    if len(labels) > len(palette):
        frequent_actions = np.argsort(-cell_counts, kind="stable")[: len(palette) - 1]
        legend_actions = np.sort(frequent_actions[cell_counts[frequent_actions] > 0])
    colour_by_action = np.vstack([np.tile(palette[-1], (len(labels), 1)), TIE_COLOUR])
    colour_by_action[legend_actions] = palette[: len(legend_actions)]

    legend = [LegendEntry(labels[action], colour_by_action[action]) for action in legend_actions.tolist()]
    if cell_counts[legend_actions].sum() < cell_counts.sum():
        legend.append(LegendEntry("Other", palette[-1]))
    if ((best_actions == TIE_INDEX) & ~np.isnan(value_map.cell_values)).any():
        legend.append(LegendEntry("Tie", TIE_COLOUR))
    return ActionMap(colour_by_action[best_actions], legend)


def draw_action_legend(canvas: Canvas, area: FRect, entries: Sequence[LegendEntry], caption: str = "") -> None:
    """Draw `entries` on one row of `area`, or on two if they do not fit, and `caption` if it fits."""
    padding = SWATCH_SIZE + SWATCH_GAP + ENTRY_GAP
    widths = [canvas.measure_text(entry.label, TEXT_SIZE) + padding for entry in entries]
    available_width = area.width + ENTRY_GAP
    row_count = 1 if sum(widths) <= available_width else 2
    for row, indices in enumerate(np.array_split(np.arange(len(entries)), row_count)):
        scale = min(1, available_width / max(sum(widths[index] for index in indices), 1))
        x = area.left
        y = area.centery + (row - (row_count - 1) / 2) * ROW_PITCH
        for index in indices:
            label, colour = entries[index]
            swatch = FRect(x, y - SWATCH_SIZE / 2, SWATCH_SIZE, SWATCH_SIZE)
            canvas.fill_rect(swatch.inflate(2, 2), canvas.theme.wall)  # TIE_COLOUR is close to the dark theme's panel
            canvas.fill_rect(swatch, f"#{bytes(colour.tolist()).hex()}")
            max_width = None if scale == 1 else scale * widths[index] - padding + ENTRY_GAP / 2
            canvas.draw_text(label, swatch.right + SWATCH_GAP, y, TEXT_SIZE, canvas.theme.dim, width=max_width)
            x += scale * widths[index]
    if sum(widths) + canvas.measure_text(caption, TEXT_SIZE) <= area.width:
        canvas.draw_text(caption, area.right, area.centery, TEXT_SIZE, canvas.theme.dim, align=1)
