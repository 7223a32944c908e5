"""The Saves dialog: runs, recordings, mazes, agents and lessons in the user's data directory."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pygame import FRect

from qscope.core.directories import get_data_directory
from qscope.game.app.file_opener import FileOpener
from qscope.game.services.jobs import JobRunner
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.ui.toolkit.layer import Layer
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.viewmodels.formatting import format_compact, format_fixed
from qscope.storage import library
from qscope.storage.library import FileInfo

from .save_prompt import SavePrompt

ROW_HEIGHT = 28
COLUMN_WEIGHTS = {"Name": 3.0, "Kind": 1.1, "World": 1.9, "Learner": 1.9, "Score": 0.9, "Steps": 0.8, "Date": 1.9}


def prompt_for_path(stack: LayerStack, opener: FileOpener) -> None:
    text = "The path of an environment, a learner, an agent, a maze, a lesson, a level, a recording or a save."
    stack.open_prompt(text, "Open", "", lambda input_text: opener.open_path(Path(input_text.strip("'\"")).expanduser()))


@dataclass(eq=False)
class SavesDialog(Dialog):
    jobs: JobRunner
    opener: FileOpener
    save_prompt: SavePrompt
    stack: LayerStack

    size = (980.0, 600.0)
    initial_focus = "list"

    def __post_init__(self) -> None:
        self.entries: list[FileInfo] | None = None
        self.selected_index = 0
        self.scroll_index = 0
        self._apply_file_change(lambda: None)

    def _apply_file_change(self, apply_change: Callable[[], object]) -> None:
        def list_files(job: object) -> list[FileInfo]:
            apply_change()
            return library.list_files()

        self.jobs.start_job(list_files, lambda entries: setattr(self, "entries", entries))

    def handle_vertical_key(self, offset: int, layer: Layer) -> None:
        self.selected_index += offset

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        theme = ui.theme
        entries = self.entries or []
        body = self.draw_title(ui, area, "Saves")
        table = FRect(body.left, body.top + ROW_HEIGHT, body.width - 10, body.height - ROW_HEIGHT - 66)
        visible_row_count = int(table.height // ROW_HEIGHT)
        self.selected_index = min(max(self.selected_index, 0), max(len(entries) - 1, 0))
        self.scroll_index = min(
            max(self.scroll_index, self.selected_index - visible_row_count + 1), self.selected_index
        )
        columns = split_columns(table.inflate(-16, 0), list(COLUMN_WEIGHTS.values()), 10)
        for heading, column in zip(COLUMN_WEIGHTS, columns, strict=True):
            ui.draw_heading(heading.upper(), column.left, body.top + ROW_HEIGHT / 2)
        entry = entries[self.selected_index] if entries else None

        def select_row(point: tuple[float, float], phase: int) -> None:
            self.selected_index = self.scroll_index + min(
                max(int((point[1] - table.top) // ROW_HEIGHT), 0), visible_row_count - 1
            )

        ui.add_hit_area(
            "list",
            table,
            on_drag=select_row,
            on_wheel=lambda offset: self.handle_vertical_key(-3 * offset, ui.layer),
            on_adjust=lambda offset: self.handle_vertical_key(offset * visible_row_count, ui.layer),
            on_activate=partial(self._open_entry, entry) if entry else None,
        )
        for index, file_info in enumerate(entries[self.scroll_index : self.scroll_index + visible_row_count]):
            row = FRect(table.left, table.top + index * ROW_HEIGHT, table.width, ROW_HEIGHT)
            if file_info is entry:
                canvas.draw_box(row, theme.hover)
            score = "" if file_info.score is None else format_fixed(file_info.score, 1)
            steps = "" if file_info.steps is None else format_compact(file_info.steps)
            date = time.strftime("%Y-%m-%d %H:%M", time.localtime(file_info.modified_time))
            cells = [file_info.name, file_info.file_type, file_info.world, file_info.learner, score, steps, date]
            if file_info.error:
                cells[2:6] = ["cannot be opened", "", "", ""]
            for text, column in zip(cells, columns, strict=True):
                canvas.draw_text(
                    text, column.left, row.centery, 13, theme.bad if file_info.error else None, width=column.width
                )
        if len(entries) > visible_row_count:
            top = table.top + table.height * self.scroll_index / len(entries)
            height = table.height * visible_row_count / len(entries)
            canvas.draw_box(FRect(table.right + 5, top, 4, max(8, height)), theme.dim, 2)
        if not entries:
            placeholder = "Looking…" if self.entries is None else "Nothing yet. Ctrl+S saves the run in training."
            canvas.draw_text(placeholder, *table.center, 14, theme.dim, align=0.5)
        note = (
            entry.error
            if entry and entry.error
            else f"In {get_data_directory()}. You can also drop a file on the window."
        )
        canvas.draw_text(
            note, body.left, body.bottom - 50, 12, theme.bad if entry and entry.error else theme.dim, width=body.width
        )
        self._draw_buttons(ui, FRect(body.left, body.bottom - 32, body.width, 32), entry)

    def _draw_buttons(self, ui: UiBuilder, row: FRect, entry: FileInfo | None) -> None:
        is_valid = bool(entry and not entry.error)
        is_run = is_valid and bool(entry and entry.file_type in ("save", "autosave"))
        buttons: list[tuple[str, Callable[[FileInfo], object], str, bool]] = [
            ("Open", self._open_entry, "Open the chosen file.", is_valid),
            (
                "Open best",
                lambda selected_entry: self._open_entry(selected_entry, use_best=True),
                "Watch the best agent that this run has seen.",
                is_run,
            ),
            ("Rename", self._rename_entry, "Give it another name. A renamed autosave is kept for good.", bool(entry)),
            ("Delete", self._delete_entry, "Delete it, after asking.", bool(entry)),
        ]
        rects = split_columns(row, (1, 1, 1, 1, 1.2, 1.3, 1.3))
        for (text, action, tooltip, enabled), rect in zip(buttons, rects, strict=False):
            style = "#accent" if text == "Open" and enabled else ""
            ui.add_button(
                text, rect, text, partial(action, entry) if entry else self.close, tooltip, style=style, enabled=enabled
            )
        ui.add_button(
            "path", rects[5], "Open a path…", self._prompt_for_path, "A save, recording, maze or .py agent anywhere."
        )
        ui.add_button("save", rects[6], "Save this run…", self._save_run, "Ctrl+S does this too.")

    def _open_entry(self, entry: FileInfo, use_best: bool = False) -> None:
        self.close()
        if entry.file_type in ("lesson", "level"):
            self.opener.open_path(entry.path)
        else:
            self.opener.open_file(entry.path, "watch" if use_best else self.opener.file_mode_name, use_best=use_best)

    def _save_run(self) -> None:
        self.close()
        self.save_prompt.open_prompt()

    def _prompt_for_path(self) -> None:
        self.close()
        prompt_for_path(self.stack, self.opener)

    def _rename_entry(self, entry: FileInfo) -> None:
        self.stack.open_prompt(
            "A new name.",
            "Rename",
            entry.name,
            lambda name: self._apply_file_change(lambda: library.rename_file(entry, name)),
        )

    def _delete_entry(self, entry: FileInfo) -> None:
        self.stack.open_confirmation(
            f"Delete “{entry.name}” for good?",
            "Delete",
            lambda: self._apply_file_change(lambda: library.delete_file(entry)),
        )
