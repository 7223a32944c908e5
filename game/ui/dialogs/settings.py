"""The controls that are generated from settings models, and the Settings dialog of the learner and the world."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo
from pygame import FRect

from qscope.agents.common.settings import Settings
from qscope.agents.tabular.td import BUILTIN_POLICIES, TDSettings
from qscope.game.services.training_client import TrainingClient
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.ui.toolkit.layer import Layer
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.viewmodels.formatting import format_number
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.registry import override_world_settings
from qscope.training.learner_registry import get_learner_class

COLUMN_COUNT = 3
ROW_HEIGHT = 31
RESTART_SYMBOL = "↻"
POLICY_FILE_OPTION = object()  # the menu option that prompts for a policy file
SEED_FIELD = FieldInfo(
    annotation=int, title="Seed", description="The same seed and settings give the same run, bit for bit."
)
CURRICULUM_FIELD = FieldInfo(
    annotation=bool, title="Curriculum", description="Solve easier boards first, one after another."
)


def format_setting(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return f"{value:.10g}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def normalize_input(input_text: str, current_value: Any) -> str:
    """Return `input_text` in the form that the settings model parses for the type of `current_value`."""
    input_text = (input_text if isinstance(current_value, str) else input_text.lower()).strip().replace("−", "-")
    return input_text.replace(",", "").replace(" ", "") if isinstance(current_value, int) else input_text


class SettingRow(NamedTuple):
    name: str
    field: FieldInfo
    value: Any
    on_change: Callable[[str, Any], object]
    requires_restart: bool = True
    control_prefix: str = ""  # distinguishes the controls of a panel that shows one setting several times

    @property
    def control_name(self) -> str:
        return self.control_prefix + self.name

    @property
    def title(self) -> str:
        return f"{self.field.title} {RESTART_SYMBOL}" if self.requires_restart else str(self.field.title)

    @property
    def tooltip(self) -> str:
        return (self.field.description or "") + (" Needs a fresh start." if self.requires_restart else "")


def get_slider_stops(field: FieldInfo) -> Sequence[float]:
    """Return the slider stops that `field` declares; empty if it has no slider."""
    extra: Any = field.json_schema_extra
    return extra["slide"] if extra else ()


def get_main_setting_names(settings: Settings) -> list[str]:
    """Return the names of the panel fields of `settings`, with the temperature instead of ε under softmax."""
    is_softmax = settings.exploration == "softmax"
    return ["temperature" if name == "epsilon" and is_softmax else name for name in settings.panel_fields]


def format_slider_value(name: str, value: float, schedule: str) -> str:
    """Return the text of the slider of the setting `name`, which has `value` and follows `schedule`."""
    if (name, value) == ("n_step", 0):
        return "Monte Carlo"
    return {"visits": "by visits", "average": "1/n"}.get(schedule) or format_number(float(f"{value:.3g}"))


def draw_setting_slider(
    ui: UiBuilder,
    rect: FRect,
    row: SettingRow,
    stops: Sequence[float],
    schedule: str,
    stack: LayerStack,
    value_text: str | None = None,
) -> None:
    """Draw `row`, which follows `schedule`, as a slider over `stops` in `rect`. `value_text` overrides its text.

    A click on its title opens a prompt for any value on `stack`.
    """
    value = row.value
    on_change = partial(row.on_change, row.name)
    tooltip = row.tooltip
    if schedule != "constant" and not row.requires_restart:
        tooltip += " It follows a schedule until you set it."

    def prompt_for_value() -> None:
        stack.open_prompt(
            f"{row.field.title}. {tooltip}",
            "Set",
            str(value) if isinstance(value, int) else f"{value:.4g}",
            lambda input_text: on_change(normalize_input(input_text, value)),
        )

    ui.add_slider(
        row.control_name,
        rect,
        row.title,
        value_text or format_slider_value(row.name, value, schedule),
        stops,
        value,
        on_change,
        tooltip,
        on_edit=prompt_for_value,
        commit_on_release=row.requires_restart,
    )


def prompt_for_policy_file(stack: LayerStack, on_result: Callable[[str], object]) -> None:
    """Open a prompt on `stack` for the path of a policy to evaluate, and pass it to `on_result`."""
    stack.open_prompt("The path of a save, an .onnx file or a .py agent, to evaluate.", "Open", "", on_result)


def draw_setting(ui: UiBuilder, rect: FRect, row: SettingRow) -> None:
    """Draw the title of `row` in `rect`, with a toggle, a dropdown or a text field for its value."""
    name = row.control_name
    field = row.field
    value = row.value
    on_change = partial(row.on_change, row.name)
    label, control = split_columns(rect, (1.25, 1))
    tooltip = row.tooltip
    ui.canvas.draw_text(row.title, label.left, label.centery, 13, ui.theme.dim)
    ui.add_hit_area(f"{name} label", label, tooltip)
    if field.annotation is bool:
        ui.add_button(
            name,
            control,
            "On" if value else "Off",
            lambda: on_change(not value),
            tooltip,
            style="#accent" if value else "",
        )
    elif field is TDSettings.model_fields["policy"]:
        policy_options = dict(
            zip((*BUILTIN_POLICIES, POLICY_FILE_OPTION), (*BUILTIN_POLICIES, "an agent's file…"), strict=True)
        )
        ui.add_dropdown(name, control, policy_options, value, on_change, tooltip, text=os.path.basename(value))
    elif get_origin(field.annotation) is Literal:
        options = {option: option.replace("epsilon", "ε") for option in get_args(field.annotation)}
        ui.add_dropdown(name, control, options, value, on_change, tooltip)
    else:
        ui.add_text_field(
            name,
            control,
            format_setting(value),
            lambda input_text: on_change(normalize_input(input_text, value)),
            tooltip,
        )


@dataclass(eq=False)
class SettingsDialog(Dialog):
    training: TrainingClient
    set_world: Callable[[World], object]
    update_setting: Callable[[str, Any], object]

    def compute_rect(self, layer: Layer) -> FRect:
        self.size = (1000, 100 + 40 * -(-len(self._build_rows()) // COLUMN_COUNT))
        return super().compute_rect(layer)

    def _build_rows(self) -> list[SettingRow]:
        settings = self.training.settings
        world = self.training.target_world
        learner_class = get_learner_class(self.training.run_config.learner)
        hidden_names = (*settings.unused_fields, *learner_class.get_inapplicable_settings(world))
        rows = [
            SettingRow(name, field, getattr(settings, name), self.update_setting, settings.requires_restart(name))
            for name, field in type(settings).model_fields.items()
            if name not in hidden_names
        ]
        rows.append(SettingRow("seed", SEED_FIELD, self.training.run_config.seed, self._set_seed))
        if world.build_curriculum():
            rows.append(
                SettingRow(
                    "ladder",
                    CURRICULUM_FIELD,
                    self.training.use_curriculum,
                    lambda _, is_enabled: self.training.set_curriculum(is_enabled),
                )
            )
        for name, field in world.Settings.model_fields.items():
            rows.append(SettingRow(name, field, getattr(world.settings, name), self._set_world_setting))
        return rows

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        body = self.draw_title(ui, area, "Settings")
        rows = self._build_rows()
        rows_per_column = -(-len(rows) // COLUMN_COUNT)
        columns = split_columns(body, [1] * COLUMN_COUNT, 22)
        row_height = min(40, (body.height - 26) / rows_per_column)
        for index, row in enumerate(rows):
            column = columns[index // rows_per_column]
            draw_setting(
                ui,
                FRect(
                    column.left,
                    column.top + index % rows_per_column * row_height,
                    column.width,
                    min(ROW_HEIGHT, row_height - 3),
                ),
                row,
            )
        note = f"{RESTART_SYMBOL} needs a fresh start; the old run is kept. The rest apply while it runs."
        ui.canvas.draw_text(note, area.left, area.bottom - 8, 12, ui.theme.dim, width=area.width)

    def _set_world_setting(self, name: str, value: Any) -> None:
        self.set_world(override_world_settings(self.training.target_world, {name: value}))

    def _set_seed(self, name: str, input_text: str) -> None:
        if not (input_text.isdecimal() and len(input_text) < 19):
            raise BadInput(f"seed cannot be {input_text!r}: it must be a non-negative integer")
        self.training.start_run(replace(self.training.run_config, seed=int(input_text)))
