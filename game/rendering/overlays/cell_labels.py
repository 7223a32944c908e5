"""Value labels and arrows on the cells of a board."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pygame import FRect, Surface

from qscope.core.mdp import Array
from qscope.game.rendering.primitives import fonts
from qscope.game.rendering.primitives.canvas import Canvas, Point, render_rounded_rect
from qscope.game.rendering.primitives.theme import DARK_COLOUR, LIGHT_COLOUR, get_contrast_colour
from qscope.game.viewmodels.formatting import format_compact, format_integer_percent, format_significant

from .action_labels import ActionReadout, compute_best_action_mask
from .value_map import ValueMap

# Minimum cell sizes for an arrow, a centred value, a corner value, and a value on each wedge.
MIN_ARROW_CELL_SIZE = 14
MIN_LABEL_CELL_SIZE = 26
MIN_CORNER_CELL_SIZE = 48
MIN_WEDGE_CELL_SIZE = 84
MIN_TEXT_SIZE = 8
DIRECTIONS = ((0, -1), (1, 0), (0, 1), (-1, 0))


class CellLabel(NamedTuple):
    """A cell's pre-rendered text. A large board blits hundreds of these per frame."""

    text: str
    rect: FRect
    blit_args: tuple[Surface, tuple[int, int]]
    is_hideable: bool  # hidden when a piece needs its position
    is_arrow: bool


@lru_cache(maxsize=1024)
def _render_badge(text: str, pixel_size: int, bold: bool, text_colour: str, background: str) -> Surface:
    """Render `text` on a rounded `background`, so that it is legible over any colour."""
    lines = [fonts.render_text(line, pixel_size, bold, text_colour) for line in text.split("\n")]
    width = max(line.get_width() for line in lines) + pixel_size // 2
    line_pitch = pixel_size + pixel_size // 5
    badge = render_rounded_rect(width, line_pitch * len(lines), pixel_size // 2, background).copy()
    for row, line in enumerate(lines):
        badge.blit(line, line.get_rect(center=(width // 2, row * line_pitch + line_pitch // 2)))
    return badge


def create_cell_label(
    canvas: Canvas,
    text: str,
    centre: Point,
    size: float,
    colour: str,
    *,
    bold: bool = False,
    background: str | None = None,
    is_hideable: bool = False,
    is_arrow: bool = False,
) -> CellLabel:
    """Return `text` pre-rendered at `centre`, on a rounded badge if `background` is given."""
    scale = canvas.scale
    pixel_size = max(1, canvas.to_pixels(size))
    surface = (
        _render_badge(text, pixel_size, bold, colour, background)
        if background
        else fonts.render_text(text, pixel_size, bold, colour)
    )
    x, y = centre
    width, height = surface.get_size()
    layout_width = width / scale
    layout_height = height / scale if background else size
    top_left = round(x * scale) - width // 2, round(y * scale) - height // 2
    return CellLabel(
        text,
        FRect(x - layout_width / 2, y - layout_height / 2, layout_width, layout_height),
        (surface, top_left),
        is_hideable,
        is_arrow,
    )


def fit_text_size(canvas: Canvas, text: str, size: float, width: float, *, bold: bool = False) -> float:
    """Return the largest size up to `size` at which `text` fits `width`, or 0 if below MIN_TEXT_SIZE."""
    while size >= MIN_TEXT_SIZE and canvas.measure_text(text, size, bold) > width:
        size -= 1
    return size if size >= MIN_TEXT_SIZE else 0


def _get_wedge_centre(cell: FRect, direction: int, width: float, inset: float) -> Point:
    dx, dy = DIRECTIONS[direction]
    return cell.centerx + dx * ((cell.width - width) / 2 - inset), cell.centery + dy * cell.height * 0.36


def _get_wedge_decimals(value: float) -> int:
    """Return the number of decimals that gives `value` three digits."""
    if abs(value) < 9.995:
        return 2
    return 1 if abs(value) < 99.95 else 0


def create_wedge_labels(
    canvas: Canvas, cell: FRect, directions: Sequence[int], readout: ActionReadout
) -> list[CellLabel]:
    """Return a label from `readout` for each wedge of the agent's `cell`, in the order of `directions`."""
    labels = []
    for direction, text, is_best in zip(directions, *readout, strict=True):
        separator = "\n" if direction % 2 else " "  # the left and right wedges are too narrow for one line
        label = f"{text}{separator}★" if is_best else text
        text_colour, background = (DARK_COLOUR, canvas.theme.best) if is_best else (LIGHT_COLOUR, DARK_COLOUR)
        size = 13 if cell.width >= 110 else 12
        centre = _get_wedge_centre(cell, direction, canvas.measure_text(text, size, True) + size / 2, 1.5)
        labels.append(create_cell_label(canvas, label, centre, size, text_colour, bold=True, background=background))
    return labels


def create_cell_labels(
    canvas: Canvas,
    symbols: Sequence[str],
    board: FRect,
    value_map: ValueMap,
    layer: int,
    colours: Array,
    directions: Sequence[int],
) -> list[CellLabel]:
    """Return the labels of `value_map` that fit on `board`. `directions` maps actions to DIRECTIONS indices."""
    cell_size = board.width / value_map.cell_values.shape[1]
    if cell_size < (MIN_ARROW_CELL_SIZE if value_map.kind == "action" else MIN_LABEL_CELL_SIZE):
        return []
    max_magnitude = max(abs(value_map.low), abs(value_map.high))
    decimals = 2 if max_magnitude < 2 else 1 if max_magnitude < 100 else 0
    has_wedges = bool(directions) and value_map.kind == "value"
    # Convert to lists, since scalar indexing of NumPy arrays is slow.
    cell_values = value_map.cell_values.tolist()
    cell_colours = colours.tolist()
    labels = []
    has_policy_arrows = (
        value_map.kind == "state" and cell_size >= MIN_CORNER_CELL_SIZE and not value_map.is_fixed_policy
    )
    best_masks = (
        compute_best_action_mask((value_map.arrow_scores if has_policy_arrows else value_map.q)[:, :, layer]).tolist()
        if value_map.kind == "action" or has_policy_arrows
        else []
    )
    for y, x in np.argwhere(~np.isnan(value_map.cell_values)).tolist():
        cell = FRect(board.left + x * cell_size, board.top + y * cell_size, cell_size, cell_size)
        value = cell_values[y][x]
        if best_masks:
            arrow_rect = (
                cell.inflate(-cell_size / 3, -cell_size / 3).move(0, cell_size / 9) if has_policy_arrows else cell
            )
            labels += _create_arrow_labels(
                canvas, symbols, arrow_rect, best_masks[y][x], get_contrast_colour(cell_colours[y][x][0]), directions
            )
        if value_map.kind == "action":
            continue
        if has_wedges and cell_size >= MIN_WEDGE_CELL_SIZE:
            for direction, action_value in zip(directions, value_map.q[y, x, 0].tolist(), strict=True):
                if value_map.is_probability_map:
                    text = format_integer_percent(action_value)
                    size: float = 12
                else:
                    wedge_decimals = _get_wedge_decimals(action_value)
                    text, size = _fit_value_text(canvas, action_value, wedge_decimals, 12, cell_size / 2 - 8)
                centre = _get_wedge_centre(cell, direction, canvas.measure_text(text, size), 6)
                labels.append(
                    create_cell_label(canvas, text, centre, size, get_contrast_colour(cell_colours[y][x][direction]))
                )
        else:
            size = min(16 if value_map.kind == "state" else 12, max(9, cell_size / 4))
            inset = max(4, cell_size / 14)
            padding = 4 if has_wedges else 0
            width = cell_size - 2 * inset if cell_size >= MIN_CORNER_CELL_SIZE else cell_size - 3 - padding
            text, size = _fit_value_text(canvas, value, None if value_map.kind == "visits" else decimals, size, width)
            if value_map.is_probability_map:
                text = format_integer_percent(value)
                size = fit_text_size(canvas, text, size, width) or MIN_TEXT_SIZE
            if canvas.measure_text(text, size) > width:
                continue
            if has_wedges:
                labels.append(
                    create_cell_label(
                        canvas, text, cell.center, size, LIGHT_COLOUR, background=f"{DARK_COLOUR}c0", is_hideable=True
                    )
                )
            elif cell_size >= MIN_CORNER_CELL_SIZE:
                centre = cell.left + inset + 1 + canvas.measure_text(text, size) / 2, cell.top + inset + size / 2
                labels.append(create_cell_label(canvas, text, centre, size, get_contrast_colour(cell_colours[y][x][0])))
            else:
                labels.append(
                    create_cell_label(
                        canvas, text, cell.center, size, get_contrast_colour(cell_colours[y][x][0]), is_hideable=True
                    )
                )
    return labels


def _fit_value_text(canvas: Canvas, value: float, decimals: int | None, size: float, width: float) -> tuple[str, float]:
    """Return a text and size for `value` that fit `width`, shrinking first. `decimals` is None for a count."""
    text = format_compact(value) if decimals is None else format_significant(value, decimals)
    if fitted_size := fit_text_size(canvas, text, size, width):
        return text, fitted_size
    if abs(value) >= 0.05:
        text = format_compact(float(f"{value:.2g}"))
    elif value == 0:
        text = "0"
    else:
        text = ">0" if value > 0 else "<0"
    return text, fit_text_size(canvas, text, size, width) or MIN_TEXT_SIZE


def _create_arrow_labels(
    canvas: Canvas,
    symbols: Sequence[str],
    cell: FRect,
    best_mask: list[bool],
    text_colour: str,
    directions: Sequence[int],
) -> list[CellLabel]:
    """Return labels for the `symbols` of the actions in `best_mask`, or only of the first if `cell` is too small."""
    best_symbols = {action: symbols[action] for action, is_best in enumerate(best_mask) if is_best}
    size = min(26, cell.width / 1.7)
    text = "".join(best_symbols.values()) or "·"
    if len(best_symbols) > 1 and directions and cell.width >= MIN_LABEL_CELL_SIZE:
        size = min(22, cell.width / 2.7)
        positions = {
            symbol: cell.move([size * 0.8 * component for component in DIRECTIONS[directions[action]]]).center
            for action, symbol in best_symbols.items()
        }
        return [
            create_cell_label(canvas, symbol, position, size, text_colour, is_hideable=True, is_arrow=True)
            for symbol, position in positions.items()
        ]
    if len(best_symbols) > 1:
        fitted_size = fit_text_size(canvas, text, size, cell.width - 3)
        if fitted_size:
            size = fitted_size
        else:
            text = text[0]
    return [create_cell_label(canvas, text, cell.center, size, text_colour, is_hideable=True, is_arrow=True)]
