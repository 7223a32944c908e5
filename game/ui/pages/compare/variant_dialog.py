"""The dialog with every setting of one variant."""

from dataclasses import dataclass
from functools import partial

from pygame import FRect

from qscope.game.ui.dialogs.settings import COLUMN_COUNT, ROW_HEIGHT
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.ui.toolkit.layer import Layer
from qscope.training.defaults import get_preset, get_preset_names
from qscope.training.learner_registry import get_learner_class

from .variant_controls import SLIDER_HEIGHT, VariantControls

MAX_ROW_PITCH = 38
MIN_ROW_PITCH = 16
MARGIN_HEIGHT = 70  # the title and the padding


def _split_rows(heights: dict[str, float], max_height: float) -> list[list[str]]:
    """Split the names of `heights`, in order, into columns whose heights are at most `max_height`."""
    columns: list[list[str]] = [[]]
    for name, height in heights.items():
        if sum(heights[other] for other in columns[-1]) + height > max_height:
            columns.append([])
        columns[-1].append(name)
    return columns


@dataclass(eq=False)
class VariantDialog(Dialog):
    controls: VariantControls

    def compute_rect(self, layer: Layer) -> FRect:
        total_height = sum(self._compute_row_heights(MAX_ROW_PITCH).values())
        self.size = (1040, MARGIN_HEIGHT + total_height / COLUMN_COUNT + MAX_ROW_PITCH)
        return super().compute_rect(layer)

    def _compute_row_heights(self, pitch: float) -> dict[str, float]:
        return {
            name: max(pitch, SLIDER_HEIGHT) if self.controls.has_slider(name, field) else pitch
            for name, field in self.controls.get_fields().items()
        }

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        controls = self.controls
        body = self.draw_title(ui, area, f"{controls.letter}: {get_learner_class(controls.row.learner).title}", "Done")
        self._draw_presets(ui, FRect(area.right - 76 - 6 - 236, area.top, 236, 30))
        for pitch in range(MAX_ROW_PITCH, MIN_ROW_PITCH - 1, -1):
            heights = self._compute_row_heights(pitch)
            names_by_column = _split_rows(heights, body.height + 4)
            if len(names_by_column) <= COLUMN_COUNT:
                break
        fields = controls.get_fields()
        columns = split_columns(body, [1] * max(COLUMN_COUNT, len(names_by_column)), 8)
        for column, names in zip(columns, names_by_column, strict=False):
            y = column.top
            for name in names:
                height = SLIDER_HEIGHT if controls.has_slider(name, fields[name]) else min(ROW_HEIGHT, pitch - 2)
                controls.draw_control(ui, FRect(column.left, y, column.width, height), name, fields[name])
                y += heights[name]

    def _draw_presets(self, ui: UiBuilder, area: FRect) -> None:
        row = self.controls.row
        world = self.controls.comparison.world
        select_preset = partial(row.select_preset, world)
        preset_rect, reset_rect = split_columns(area, (2, 1))
        if preset_names := [
            name for name in get_preset_names(world) if get_preset(world, name)["learner"] == row.learner
        ]:
            options = {None: "No preset"} | {name: name for name in preset_names}
            preset = self.controls.resolved.preset
            tooltip = (
                get_preset(world, preset)["about"]
                if preset
                else "A preset of hyperparameters. It replaces your changes."
            )
            ui.add_dropdown("preset", preset_rect, options, preset, select_preset, tooltip)
        ui.add_button("reset", reset_rect, "Reset", partial(select_preset, None), "Restore every default setting.")
