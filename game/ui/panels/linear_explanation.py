"""Tables that decompose a linear agent's Q-value into features or tiles and their weights."""

from collections.abc import Callable, Sequence
from functools import partial

from pygame import FRect

from qscope.agents.common.updates import Update
from qscope.agents.linear.policies import LinearPolicy, LinearUpdate, TilePolicy, TileUpdate
from qscope.core.mdp import Array
from qscope.game.rendering.primitives.equations import get_role_colour
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.viewmodels.equation import Role
from qscope.game.viewmodels.formatting import format_number, format_significant

MAX_ROW_HEIGHT = 19
MIN_ROW_HEIGHT = 14
MIN_TEXT_ROW_HEIGHT = 11.5  # below this, rows overlap
COLUMN_WIDTH = 56


def _format_weight(weight: float) -> str:
    return format_number(weight) if abs(weight) >= 0.1 else format_significant(weight, 3)


def draw_table(
    ui: UiBuilder,
    area: FRect,
    headings: tuple[str, ...],
    rows: Sequence[tuple[str, list[str], str | None]],
    first_column_colour: str | None = None,
) -> list[FRect]:
    """Draw `rows` of (name, cells, colour) under `headings` in `area`, and return each row's rectangle.

    `first_column_colour` overrides the colour of the first heading and of each first cell.
    """
    canvas = ui.canvas
    row_height = min(MAX_ROW_HEIGHT, area.height / (len(rows) + 1))
    rects = [FRect(area.left, area.top + row * row_height, area.width, row_height) for row in range(len(rows) + 1)]
    for rect, (name, cells, colour) in zip(rects, [("", list(headings), ui.theme.dim), *rows], strict=True):
        font_size = 11 if not name or row_height < 15 else 12
        canvas.draw_text(name, area.left, rect.centery, font_size, colour)
        for column, text in enumerate(reversed(cells)):
            cell_colour = (first_column_colour if column == len(cells) - 1 else None) or colour
            canvas.draw_text(text, area.right - column * COLUMN_WIDTH, rect.centery, font_size, cell_colour, align=1)
    return rects[1:]


def draw_feature_contributions(
    ui: UiBuilder,
    area: FRect,
    policy: LinearPolicy,
    state: Array,
    action: int,
    label: str,
    on_toggle: Callable[[str], object] | None,
) -> None:
    """Draw the feature × weight terms of Q(`state`, `action`). A click passes a feature name to `on_toggle`."""
    features = policy.compute_features(state[None])[0, action]
    weights = policy.parameters["weights"]
    used = policy.parameters["used"]
    contributions = features * weights
    rows = []
    for title, feature, weight, contribution, is_used in zip(
        policy.named_features.titles.values(), features, weights, contributions, used, strict=True
    ):
        colour = (
            ui.theme.dim
            if not feature
            else ui.theme.bad
            if contribution < 0 and contribution <= -contributions.max()
            else None
        )
        cells = (
            [format_number(round(feature, 3)), _format_weight(weight), format_significant(contribution, 2)]
            if is_used
            else ["off"]
        )
        rows.append((title, cells, colour))
    total = f"Q({label})", [format_significant(contributions.sum(), 2)], ui.theme.best_text
    *rects, total_rect = draw_table(ui, area, ("feature", "× weight", "= adds"), [*rows, total])
    ui.canvas.draw_hline(area.left, area.right, total_rect.top, ui.theme.line)
    if on_toggle:
        for name, rect in zip(policy.named_features.titles, rects, strict=True):
            ui.add_hit_area(
                f"feature {name}", rect, f"Click to switch {name} off or on.", on_activate=partial(on_toggle, name)
            )


def draw_tile_weights(ui: UiBuilder, area: FRect, policy: TilePolicy, state: Array, action: int, label: str) -> None:
    """Draw the weights of the active tiles of `policy`, which sum to Q(`state`, `action`)."""
    active_tiles = policy.tile_coder.get_active_tiles(state[None])[0]
    weights = policy.weights[active_tiles, action]
    max_row_count = max(int(area.height // MIN_ROW_HEIGHT) - 2, 2)
    visible_count = len(active_tiles) if len(active_tiles) <= max_row_count else max_row_count - 1
    rows: list[tuple[str, list[str], str | None]] = [
        (
            f"tiling {index + 1}",
            [str(active_tiles[index] % policy.tile_coder.tiling_size), format_significant(weights[index], 2)],
            None,
        )
        for index in range(visible_count)
    ]
    if visible_count < len(active_tiles):
        rows.append(
            (f"{len(active_tiles) - visible_count} more", [format_significant(weights[visible_count:].sum(), 2)], None)
        )
    total = f"Q({label})", [format_significant(weights.sum(), 2)], ui.theme.best_text
    total_rect = draw_table(ui, area, ("active tile", "weight"), [*rows, total])[-1]
    ui.canvas.draw_hline(area.left, area.right, total_rect.top, ui.theme.line)


def measure_weight_updates(update: Update | None) -> float:
    """Return the least height that `draw_weight_updates` needs for `update`, or 0 if it has no named features."""
    if not isinstance(update, LinearUpdate) or isinstance(update, TileUpdate):
        return 0
    return MIN_ROW_HEIGHT * (1 + sum(map(bool, update.features)))


def draw_weight_updates(ui: UiBuilder, area: FRect, policy: LinearPolicy, update: LinearUpdate) -> None:
    """Draw the largest weight changes of `update` that fit in `area`. Each is α × TD error × a nonzero feature."""
    weight_updates = list(
        zip(policy.named_features.titles.values(), update.features, update.before, update.new_weights, strict=True)
    )
    indices = [index for index, feature in enumerate(update.features) if feature]
    max_row_count = max(int(area.height // MIN_TEXT_ROW_HEIGHT) - 1, 2)
    visible_count = len(indices) if len(indices) <= max_row_count else max_row_count - 1
    visible_indices = sorted(sorted(indices, key=lambda index: -abs(update.features[index]))[:visible_count])
    rows: list[tuple[str, list[str], str | None]] = [
        (
            title,
            [
                format_number(round(feature, 3)),
                format_significant(new_weight - old_weight, 3, signed=True),
                _format_weight(new_weight),
            ],
            None,
        )
        for title, feature, old_weight, new_weight in (weight_updates[index] for index in visible_indices)
    ]
    if visible_count < len(indices):
        rows.append((f"{len(indices) - visible_count} more", [], ui.theme.dim))
    draw_table(ui, area, ("x(s, a)", "moves by", "weight"), rows, get_role_colour(ui.theme, Role.STATE))
