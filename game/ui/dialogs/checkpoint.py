"""The question before a Stable-Baselines3 checkpoint is unpickled, with its world and its statistics."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pygame import FRect

from qscope.game.app.checkpoint_opener import CheckpointRequest
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.ui.toolkit.layer import Layer
from qscope.policies.stable_baselines.checkpoints import find_checkpoint
from qscope.policies.stable_baselines.companion_files import is_statistics_file

WIDTH = 620.0
LINE_HEIGHT = 18
PARAGRAPH_GAP = 8
FIELD_HEIGHT = 56
LABEL_WIDTH = 130
FIXED_HEIGHT = 116 + 2 * FIELD_HEIGHT
MAX_ERROR_LENGTH = 700
WARNING = "It is a pickle, so opening it can run any code with your permissions. Open it only if you trust its source."


class CheckpointDialog(Dialog):
    initial_focus = "no"

    def __init__(self, request: CheckpointRequest, on_confirm: Callable[[CheckpointRequest], object]) -> None:
        super().__init__()
        self.request = request
        self._on_confirm = on_confirm

    def _list_paragraphs(self) -> list[str]:
        checkpoint = self.request.checkpoint
        summary = (
            f"Stable-Baselines3 {checkpoint.algorithm} after {checkpoint.step_count:,} steps, "
            f"with {checkpoint.spaces_text}."
        )
        return [summary, WARNING, *filter(None, [self.request.error[:MAX_ERROR_LENGTH]])]

    def compute_rect(self, layer: Layer) -> FRect:
        line_counts = [len(layer.canvas.wrap_text(text, WIDTH - 50)) for text in self._list_paragraphs()]
        self.size = WIDTH, FIXED_HEIGHT + LINE_HEIGHT * sum(line_counts) + PARAGRAPH_GAP * len(line_counts)
        return super().compute_rect(layer)

    def _set_field(self, name: str, text: str) -> None:
        self.request = replace(self.request, **{name: text.strip().strip("'\"")})  # type: ignore[arg-type]

    def handle_dropped_file(self, path: Path) -> bool:
        if find_checkpoint(path):
            self.close()
            return False
        self._set_field("statistics_name" if is_statistics_file(path) else "world_name", str(path))
        return True

    def _draw_field(self, ui: UiBuilder, row: FRect, name: str, label: str, note: str) -> None:
        ui.canvas.draw_text(label, row.left, row.top + 15, 13, bold=True)
        field = FRect(row.left + LABEL_WIDTH, row.top, row.width - LABEL_WIDTH, 30)
        ui.add_text_field(name, field, getattr(self.request, name), partial(self._set_field, name), note)
        ui.canvas.draw_text(note, field.left, field.bottom + 10, 11, ui.theme.dim, width=field.width)

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        title = f"Open {self.request.checkpoint.path.name}?"
        ui.canvas.draw_text(title, area.left, area.top + 15, 17, bold=True, width=area.width)
        y = area.top + 38
        for text, colour in zip(self._list_paragraphs(), (None, None, ui.theme.bad), strict=False):
            text_rect = FRect(area.left, y, area.width, area.bottom - y)
            y = ui.canvas.draw_paragraph(text, text_rect, colour=colour) + PARAGRAPH_GAP
        row = FRect(area.left, area.bottom - 38 - 2 * FIELD_HEIGHT, area.width, FIELD_HEIGHT)
        self._draw_field(
            ui, row, "world_name", "World", "A name such as cartpole, gym:ID or atari:GAME, or drop a file."
        )
        found_path = self.request.found_statistics
        note = (
            f"If empty, {found_path.name} is opened where needed; none turns that off."
            if found_path
            else "Type or drop its .pkl file, if it was trained with one; none turns it off."
        )
        self._draw_field(ui, row.move(0, FIELD_HEIGHT), "statistics_name", "VecNormalize", note)
        cancel_rect, confirm_rect = split_columns(FRect(area.right - 260, area.bottom - 32, 260, 32), (1, 1.4))
        ui.add_button("no", cancel_rect, "Cancel", self.close, "Load nothing.", style="#accent")
        ui.add_button("yes", confirm_rect, "Trust and open", self._confirm_trust, "Unpickle it in a worker process.")

    def _confirm_trust(self) -> None:
        self.close()
        self._on_confirm(self.request)
