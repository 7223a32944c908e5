"""The dialog base class and the generic dialogs: menu, confirmation and text prompt."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from pygame import FRect

from .builder import UiBuilder, split_columns
from .layer import Layer, MenuHeading
from .layout import STATUS_BAR_HEIGHT
from .panel import Panel

ROW_HEIGHT = 28


class Dialog(Panel):
    size = (440.0, 170.0)
    has_backdrop = True
    initial_focus = ""
    on_close: Callable[["Dialog"], object]  # set by `LayerStack.open_dialog`

    def compute_rect(self, layer: Layer) -> FRect:
        window = layer.widget_theme.area
        rect = FRect(
            0, 0, min(self.size[0], window.width - 24), min(self.size[1], window.height - STATUS_BAR_HEIGHT - 8)
        )
        rect.center = window.centerx, (window.height - STATUS_BAR_HEIGHT + 8) / 2  # keep the status bar visible
        return rect

    def draw_background(self, ui: UiBuilder) -> None:
        ui.canvas.fill_rect(self.rect, "#00000000")
        ui.canvas.draw_box(self.rect, ui.theme.panel, 10)
        ui.canvas.draw_box(self.rect, ui.theme.line, 10, stroke=1)

    def close(self) -> None:
        self.on_close(self)

    def handle_vertical_key(self, offset: int, layer: Layer) -> None:
        """Handle the Up (`offset` -1) or Down (`offset` 1) key by moving the focus in `layer`."""
        layer.move_focus(offset)

    def handle_dropped_file(self, path: Path) -> bool:
        """Return whether the dialog has taken the dropped file `path`, which the window otherwise opens."""
        return False

    def draw_title(self, ui: UiBuilder, area: FRect, text: str, close_label: str = "Close") -> FRect:
        """Draw the title `text` and a close button, and return the rest of `area`."""
        ui.canvas.draw_text(text, area.left, area.top + 15, 17, bold=True, width=area.width - 90)
        ui.add_button(
            "close", FRect(area.right - 76, area.top, 76, 30), close_label, self.close, "Esc closes this too."
        )
        return FRect(area.left, area.top + 42, area.width, area.height - 42)


def flatten_menu_groups(groups: Mapping[str, Mapping[Any, str]]) -> dict[Any, str]:
    """Flatten `groups` into menu options, with a MenuHeading key before each non-empty group."""
    sections = [{MenuHeading(f"heading {name}"): name, **entries} for name, entries in groups.items() if entries]
    return {key: text for entries in sections for key, text in entries.items()}


class Menu(Dialog):
    has_backdrop = False

    def __init__(
        self,
        anchor_rect: FRect,
        options: Mapping[Any, str],
        current: Any,
        on_select: Callable[[Any], object],
    ) -> None:
        super().__init__()
        self.anchor_rect = anchor_rect
        self.options = options
        self.current = current
        self.on_select = on_select
        self.initial_focus = str(
            current if current in options else next(key for key in options if type(key) is not MenuHeading)
        )
        self._columns: list[list[Any]] = []

    def _split_columns(self, max_row_count: int) -> list[list[Any]]:
        """Split the keys into columns of up to `max_row_count`. A group starts a new column to avoid a split."""
        keys = list(self.options)
        columns = [list[Any]()]
        for index, key in enumerate(keys):
            group_size = len(list(takewhile(lambda next_key: type(next_key) is not MenuHeading, keys[index + 1 :]))) + 1
            if len(columns[-1]) + (min(group_size, max_row_count) if type(key) is MenuHeading else 1) > max_row_count:
                columns.append([])
            columns[-1].append(key)
        return columns

    def compute_rect(self, layer: Layer) -> FRect:
        window = layer.widget_theme.area
        anchor_rect = self.anchor_rect
        available_height = max(window.bottom - anchor_rect.bottom, anchor_rect.top) - 16
        self._columns = self._split_columns(max(int(available_height // ROW_HEIGHT), 1))
        max_text_width = max(layer.canvas.measure_text(text) for text in self.options.values())
        width = min(max(anchor_rect.width / len(self._columns), max_text_width + 46), 460) * len(self._columns)
        rect = FRect(
            anchor_rect.left,
            anchor_rect.bottom + 3,
            min(width, window.width),
            ROW_HEIGHT * max(map(len, self._columns)) + 10,
        )
        if rect.bottom > window.bottom:
            rect.bottom = anchor_rect.top - 3
        return rect.clamp(window)

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        columns = split_columns(self.rect.inflate(-10, -10), [1] * len(self._columns), 0)
        for column, keys in zip(columns, self._columns, strict=True):
            for index, key in enumerate(keys):
                self._draw_entry(ui, FRect(column.left, column.top + index * ROW_HEIGHT, column.width, ROW_HEIGHT), key)

    def _draw_entry(self, ui: UiBuilder, row: FRect, key: Any) -> None:
        canvas = ui.canvas
        text = self.options[key]
        if type(key) is MenuHeading:
            canvas.draw_text(
                text.upper(), row.left + 6, row.centery + 3, 11, ui.theme.dim, bold=True, width=row.width - 10
            )
            return
        if row.collidepoint(ui.layer.widget_theme.pointer_position):
            canvas.draw_box(row, ui.theme.hover)
        canvas.draw_text("✓" if key == self.current else "", row.left + 6, row.centery, 12, ui.theme.accent)
        canvas.draw_text(text, row.left + 24, row.centery, width=row.width - 28)
        ui.add_hit_area(str(key), row, on_activate=partial(self._select_entry, key))

    def _select_entry(self, key: Any) -> None:
        self.close()
        self.on_select(key)


class ConfirmDialog(Dialog):
    initial_focus = "no"

    def __init__(self, text: str, confirm_label: str, on_confirm: Callable[[], object]) -> None:
        super().__init__()
        self.text = text
        self.confirm_label = confirm_label
        self.on_confirm = on_confirm

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        ui.canvas.draw_paragraph(self.text, FRect(area.left, area.top + 6, area.width, area.height - 48), 14)
        self.draw_buttons(ui, area)

    def draw_buttons(self, ui: UiBuilder, area: FRect) -> None:
        cancel_rect, confirm_rect = split_columns(FRect(area.right - 210, area.bottom - 32, 210, 32), (1, 1))
        ui.add_button("no", cancel_rect, "Cancel", self.close, "Leave things as they are.")
        ui.add_button("yes", confirm_rect, self.confirm_label, self.confirm, f"{self.confirm_label}.", style="#accent")

    def confirm(self) -> None:
        self.close()
        self.on_confirm()


class PromptDialog(ConfirmDialog):
    initial_focus = "text"
    size = (480.0, 176.0)

    def __init__(self, text: str, confirm_label: str, input_text: str, on_result: Callable[[str], object]) -> None:
        super().__init__(text, confirm_label, lambda: on_result(self.input_text.strip()))
        self.input_text = input_text

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        ui.canvas.draw_paragraph(self.text, FRect(area.left, area.top + 4, area.width, 58), 14)
        line = FRect(area.left, area.top + 68, area.width, 32)
        ui.add_text_field(
            "text", line, self.input_text, partial(setattr, self, "input_text"), "Enter accepts it.", self.confirm
        )
        self.draw_buttons(ui, area)
