"""A table that scrolls to keep its selected row visible."""

from collections.abc import Callable
from functools import partial

from pygame import FRect

from qscope.game.rendering.primitives.equations import get_role_colour
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.viewmodels.equation import Role
from qscope.game.viewmodels.network.phases import Table

MIN_ROW_HEIGHT = 18
MAX_ROW_HEIGHT = 28
FOOTER_HEIGHT = 18
COLUMN_GAP = 8


def draw_table(ui: UiBuilder, area: FRect, table: Table, on_select: Callable[[int], object] | None = None) -> None:
    """Draw the page of `table` that holds its selected row in `area`. A click passes a row's index to `on_select`."""
    canvas = ui.canvas
    theme = ui.theme
    height = area.height - FOOTER_HEIGHT
    page_size = min(table.row_count, max(1, int(height // MIN_ROW_HEIGHT) - 1))
    row_height = min(MAX_ROW_HEIGHT, height / (page_size + 1))
    first_row = (table.selected_row or 0) // page_size * page_size
    rows = range(first_row, min(first_row + page_size, table.row_count))
    cells = [table.format_row(row) for row in rows]
    size = 13 if area.width > 480 and row_height > 20 else 11
    widths = [
        max(canvas.measure_text(text, size) for text in column) + COLUMN_GAP
        for column in zip([heading.text for heading in table.headings], *cells, strict=True)
    ]
    spare_width = area.width - 16 - sum(widths)
    if spare_width < 0:  # a name gives way to the numbers
        widths[table.is_batch] += spare_width
    lefts = [
        area.left + 10 + sum(widths[:index]) + max(spare_width, 0) * index / len(widths) for index in range(len(widths))
    ]
    for heading, x, width in zip(table.headings, lefts, widths, strict=True):
        colour = theme.dim if heading.role == Role.PLAIN else get_role_colour(theme, heading.role)
        canvas.draw_text(heading.text, x, area.top + row_height / 2, min(size, 12), colour, width=width)
    for position, (row, texts) in enumerate(zip(rows, cells, strict=True), 1):
        rect = FRect(area.left, area.top + position * row_height, area.width, row_height)
        if row == table.selected_row:
            canvas.draw_box(rect, theme.raised)
        for text, x, width in zip(texts, lefts, widths, strict=True):
            canvas.draw_text(text, x, rect.centery, size, width=width)
        if on_select:
            selected_row = table.selected_row or 0
            ui.add_hit_area(
                f"transition {position}",
                rect,
                on_drag=partial(lambda row, *_: on_select(row), row),
                on_wheel=partial(lambda row, offset: on_select(row - offset), selected_row),
            )
    y = area.bottom - FOOTER_HEIGHT / 2 + 2
    right = canvas.draw_text(table.footer, area.right - 6, y, size, bold=True, align=1).left
    if page_size < table.row_count:
        text = f"{rows[0] + 1} to {rows[-1] + 1} of {table.row_count:,}"
        canvas.draw_text(text, area.left + 10, y, 11, theme.dim, width=right - area.left - 16)
