"""Display of an environment's `info` dictionary, in the decision panel and in full in a dialog."""

from collections.abc import Mapping
from typing import Any

from pygame import FRect

from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.viewmodels.formatting import format_number

ROW_HEIGHT = 17
ROWS_PER_COLUMN = 24
MAX_COLUMNS = 3


def draw_info(ui: UiBuilder, area: FRect, rows: list[tuple[str, Any]]) -> None:
    """Draw the (name, value) pairs in `rows` from the top of `area`."""
    for index, (name, value) in enumerate(rows):
        y = area.top + (index + 0.5) * ROW_HEIGHT
        text = format_number(value) if type(value) is float else str(value)
        width = max(area.width / 2, area.width - ui.canvas.measure_text(text[:80], 12) - 10)
        name_right = ui.canvas.draw_text(name, area.left, y, 12, ui.theme.dim, width=width).right
        ui.canvas.draw_text(" ".join(text[:80].split()), area.right, y, 12, align=1, width=area.right - name_right - 8)


class InfoDialog(Dialog):
    initial_focus = "close"

    def __init__(self, info: Mapping[str, Any]) -> None:
        super().__init__()
        rows = list(info.items())[: ROWS_PER_COLUMN * MAX_COLUMNS]
        self.columns = [rows[start : start + ROWS_PER_COLUMN] for start in range(0, len(rows), ROWS_PER_COLUMN)]
        self.heading = f"Info, the first {len(rows)} of {len(info)}" if len(rows) < len(info) else "Info"
        self.size = 80.0 + 300 * len(self.columns), 76.0 + ROW_HEIGHT * len(self.columns[0])

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        rects = split_columns(self.draw_title(ui, area, self.heading), [1] * len(self.columns), 24)
        for rect, rows in zip(rects, self.columns, strict=True):
            draw_info(ui, rect, rows)
