"""The controls and the description of one variant's settings, for its card and its dialog."""

import os
from dataclasses import dataclass
from typing import Any

from pydantic.fields import FieldInfo
from pygame import FRect

from qscope.agents.common.settings import FRACTION_STOPS
from qscope.game.services.comparison import Comparison
from qscope.game.services.comparison_rows import ResolvedRow, VariantRow
from qscope.game.services.jobs import JobRunner
from qscope.game.ui.dialogs.settings import (
    POLICY_FILE_OPTION,
    SettingRow,
    draw_setting,
    draw_setting_slider,
    format_setting,
    format_slider_value,
    get_slider_stops,
    prompt_for_policy_file,
)
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.viewmodels.formatting import format_number
from qscope.game.worlds.registry import WORLD_SETTINGS
from qscope.policies.policy_files import read_policy
from qscope.training.learner_registry import get_learner_class

VARIANT_LETTERS = "ABCD"
RESET_SYMBOL = "↺"
GUTTER_WIDTH = 20  # left of each control, for its reset link
SLIDER_HEIGHT = 34
# Sliders for the settings that are often compared, but that the training panel has as text fields.
EXTRA_SLIDER_STOPS = {
    "steps": tuple(factor * 10**exponent for exponent in range(2, 8) for factor in (1, 2, 5)),
    "slip": FRACTION_STOPS,
    "chase": FRACTION_STOPS,
}


@dataclass(eq=False)
class VariantControls:
    """The settings of `row` in `comparison`. Members that read them raise BadInput if its stored text is invalid."""

    comparison: Comparison
    row: VariantRow
    index: int
    stack: LayerStack
    jobs: JobRunner

    @property
    def letter(self) -> str:
        return VARIANT_LETTERS[self.index]

    @property
    def resolved(self) -> ResolvedRow:
        return self.row.resolve_settings(self.comparison.world, self.comparison.episodes)

    def get_fields(self) -> dict[str, FieldInfo]:
        """Return the fields of the learner's and the world's settings that have a control, by name."""
        settings = self.resolved.settings
        inapplicable = get_learner_class(self.row.learner).get_inapplicable_settings(self.comparison.world)
        unused_prefix = "epsilon" if settings.exploration == "softmax" else "temperature"
        inactive_names = [name for name in settings.get_inactive_settings() if name.startswith(unused_prefix)]
        hidden_names = {*settings.unused_fields, *inapplicable, *inactive_names}
        fields = {name: field for name, field in type(settings).model_fields.items() if name not in hidden_names}
        return fields | {name: WORLD_SETTINGS[name] for name in self.resolved.world_values}

    def has_slider(self, name: str, field: FieldInfo) -> bool:
        """Return whether the setting `name`, which `field` declares, is drawn as a slider."""
        return bool(get_slider_stops(field) or name in EXTRA_SLIDER_STOPS)

    def format_changes(self) -> list[str]:
        """Return the preset and the overridden settings, each with its title and value; empty if there are none."""
        resolved = self.resolved
        values = resolved.values
        fields = type(resolved.settings).model_fields | WORLD_SETTINGS
        changes = [f"Preset {resolved.preset}"] if resolved.preset else []
        for name in self.row.get_overrides():
            if name in values:
                title = str(fields[name].title)
                changes.append(f"{title.replace('…', 'Schedule ')} {_format_value(name, values[name])}")
        return changes

    def draw_control(self, ui: UiBuilder, rect: FRect, name: str, field: FieldInfo) -> None:
        """Draw the control of the setting `name` of `field` in `rect`, with a reset link if it is overridden."""
        value = self.resolved.values[name]
        setting_row = SettingRow(name, field, value, self._update_setting, False, f"{self.letter} ")
        control_rect = FRect(rect.left + GUTTER_WIDTH, rect.top, rect.width - GUTTER_WIDTH, rect.height)
        is_overridden = name in self.row.get_overrides()
        if self.has_slider(name, field):
            stops = get_slider_stops(field) or EXTRA_SLIDER_STOPS[name]
            schedule = getattr(self.resolved.settings, f"{name}_schedule", "constant")
            value_text = self._format_slider_text(name, schedule, is_overridden)
            draw_setting_slider(ui, control_rect, setting_row, stops, schedule, self.stack, value_text)
            title_y = rect.top + 8
        else:
            draw_setting(ui, control_rect, setting_row)
            title_y = rect.centery
        if is_overridden:
            self._draw_reset_link(ui, rect.left, title_y, setting_row)

    def _format_slider_text(self, name: str, schedule: str, is_overridden: bool) -> str:
        values = self.resolved.values
        if name == "steps":
            return "no limit" if self.comparison.episodes and not is_overridden else format_setting(values[name])
        text = format_slider_value(name, values[name], schedule)
        return f"{text} → {format_number(values[f'{name}_end'])}" if schedule in ("linear", "exponential") else text

    def _draw_reset_link(self, ui: UiBuilder, x: float, y: float, setting_row: SettingRow) -> None:
        layer = ui.layer
        owner = ui.owner
        link_name = f"{setting_row.control_name} reset"

        def reset_setting() -> None:
            self.row.reset_setting(self.comparison.world, setting_row.name)
            if layer.focus == (owner, link_name):  # the link is about to be removed
                layer.set_focus((owner, setting_row.control_name), is_visible=True)

        rect = ui.canvas.draw_text(RESET_SYMBOL, x, y, 14, ui.theme.series[self.index], bold=True)
        tooltip = f"“{setting_row.field.title}” is changed. Restore its default."
        ui.add_hit_area(link_name, rect.inflate(6, 8), tooltip, on_activate=reset_setting)

    def _update_setting(self, name: str, value: Any) -> None:
        world = self.comparison.world

        def open_policy(path: str) -> None:
            self.jobs.start_job(
                lambda job: read_policy(path, world), lambda policy: self._update_setting(name, policy), "Opening"
            )

        if value is POLICY_FILE_OPTION:
            prompt_for_policy_file(self.stack, open_policy)
        else:
            self.row.update_setting(world, name, value, self.comparison.episodes)


def _format_value(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if (name, value) == ("n_step", 0):
        return format_slider_value(name, value, "constant")
    return os.path.basename(value) if name == "policy" else format_setting(value) or "none"
