"""The controls of the design challenges: a network's inputs, its layer sizes, and the rewards to place."""

from functools import partial

from pygame import FRect

from qscope.agents.deep.settings import MAX_HIDDEN_LAYERS, DQNSettings
from qscope.game.course.challenge_session import ChallengeSession
from qscope.game.course.reward_design_mode import RewardDesignMode
from qscope.game.course.reward_text import format_reward
from qscope.game.services.training_client import TrainingClient
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns

BUTTON_PITCH = 32
SLIDER_PITCH = 40
PLACED_HEIGHT = 38


def _draw_usage(ui: UiBuilder, row: FRect, title: str, count: int, limit: int) -> None:
    ui.draw_heading(title, row.left, row.centery)
    text = f"{count} of {limit}" if count <= limit else f"{count}, {count - limit} too many"
    ui.canvas.draw_text(text, row.right, row.centery, 13, ui.theme.bad if count > limit else None, bold=True, align=1)


def _draw_input_buttons(
    ui: UiBuilder, row: FRect, names: list[str], settings: DQNSettings, training: TrainingClient
) -> float:
    control_names = ["without_inputs", *(f"input {name}" for name in names[1:])]

    def toggle_input(name: str) -> None:
        training.update_settings({"without_inputs": tuple(sorted({*settings.without_inputs} ^ {name}))})

    def move_focus(index: int, offset: int) -> None:
        ui.layer.set_focus((ui.owner, control_names[(index + offset) % len(names)]), is_visible=True)

    columns = split_columns(FRect(row.left, row.bottom + 4, row.width, BUTTON_PITCH - 4), (1, 1), 4)
    for index, (name, control_name) in enumerate(zip(names, control_names, strict=True)):
        rect = columns[index % 2].move(0, index // 2 * BUTTON_PITCH)
        is_on = name not in settings.without_inputs
        tooltip = f"The network {'has' if is_on else 'does not have'} this input. Click or press Enter to change that."
        label = name.replace("-", " ")
        ui.add_button(control_name, rect, label, partial(toggle_input, name), tooltip, style="#accent" * is_on)
        ui.controls[control_name].on_adjust = partial(move_focus, index)
    return rect.bottom


def _draw_layer_sliders(
    ui: UiBuilder, row: FRect, max_units: int, settings: DQNSettings, training: TrainingClient
) -> float:
    sizes = [*settings.layers, *[0] * MAX_HIDDEN_LAYERS][:MAX_HIDDEN_LAYERS]

    def resize_layer(index: int, size: float) -> None:
        training.update_settings({"layers": tuple(filter(None, [*sizes[:index], int(size), *sizes[index + 1 :]]))})

    columns = split_columns(FRect(row.left, row.bottom + 4, row.width, 34), (1, 1), 16)
    for index, size in enumerate(sizes):
        rect = columns[index % 2].move(0, index // 2 * SLIDER_PITCH)
        ui.add_slider(
            f"layer {index + 1}" if index else "layers",
            rect,
            f"Layer {index + 1}",
            str(size or "none"),
            range(max_units + 1),
            size,
            partial(resize_layer, index),
            "The number of units in this hidden layer. At 0 the layer is removed.",
            commit_on_release=True,
        )
    return rect.bottom


def draw_network_design(
    ui: UiBuilder, row: FRect, challenge_session: ChallengeSession, training: TrainingClient
) -> float:
    """Draw the network controls of `challenge_session` below `row`, for the run of `training`; return the y below."""
    challenge = challenge_session.challenge
    settings = training.settings
    y = row.bottom
    if not isinstance(settings, DQNSettings):
        return y
    if max_inputs := challenge.spec.max_inputs:
        heading_row = FRect(row.left, y + 4, row.width, 20)
        _draw_usage(ui, heading_row, "INPUTS", challenge.count_inputs(settings), max_inputs)
        y = _draw_input_buttons(ui, heading_row, challenge.input_names, settings, training)
    if max_units := challenge.spec.max_units:
        heading_row = FRect(row.left, y + 4, row.width, 20)
        _draw_usage(ui, heading_row, "HIDDEN UNITS", sum(settings.layers), max_units)
        y = _draw_layer_sliders(ui, heading_row, max_units, settings, training)
    return y


def draw_reward_design(ui: UiBuilder, area: FRect, mode: RewardDesignMode) -> None:
    """Draw in `area` the reward values that `mode` can place, and its instructions."""
    spec = mode.design.spec
    _draw_usage(ui, FRect(area.topleft, (area.width, 16)), "YOUR REWARDS", len(mode.rewards), spec.count)
    row = FRect(area.left, area.top + 24, area.width, 30)
    for value, rect in zip(spec.values, split_columns(row, [1] * len(spec.values), 5), strict=True):
        ui.add_button(
            f"reward {value:g}",
            rect,
            format_reward(value),
            partial(setattr, mode, "brush_reward", value),
            "The reward that a click places (N selects the next).",
            style="#accent" * (value == mode.brush_reward),
        )
    text_area = FRect(area.left, row.bottom + 12, area.width, area.bottom - row.bottom - 12)
    placed_text = ", ".join(f"{format_reward(value)} at [{x}, {y}]" for (x, y), value in mode.rewards.items())
    ui.canvas.draw_paragraph(
        placed_text or "None placed yet.", FRect(text_area.topleft, (area.width, PLACED_HEIGHT)), 13
    )
    text_area = FRect(area.left, text_area.top + PLACED_HEIGHT, area.width, text_area.height - PLACED_HEIGHT)
    for text in (
        "Click a floor cell to place the reward, and again to remove it. Or use the arrows and Space.",
        "A step that ends on that cell has your reward in place of the step reward.",
        "The agent never sees the route. It learns from the rewards alone.",
        "T trains it. Its greedy path is drawn in white, and in red where it loops.",
    ):
        top = ui.canvas.draw_paragraph(text, text_area, 13, ui.theme.dim) + 8
        text_area = FRect(area.left, top, area.width, area.bottom - top)
