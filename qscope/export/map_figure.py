"""Plot a policy's value map and greedy actions as a slide-sized figure."""

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.agents.tabular.q_learning import QLearningSettings
from qscope.agents.tabular.td import TDSettings
from qscope.core.mdp import Array
from qscope.game.rendering.overlays.action_labels import compute_best_action_mask
from qscope.game.rendering.overlays.value_map import ValueMap, compute_value_map
from qscope.game.rendering.primitives.theme import (
    DARK_COLOUR,
    LIGHT_COLOUR,
    VALUE_RAMP,
    apply_colour_ramp,
    get_contrast_colour,
)
from qscope.game.rendering.scene_renderer import create_view
from qscope.game.rendering.worlds.base import WorldView
from qscope.game.viewmodels.formatting import format_number, format_percent, format_significant
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.validation import create_unknown_name_error
from qscope.policies.run_agent import get_runnable_policy
from qscope.training.learner_registry import get_learner_class
from qscope.training.run import Run
from qscope.training.run_state import RunState

from .episodes import select_demo_start
from .plots import COLOURS, create_subplots, write_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LEGEND_ACTIONS = 10  # with more, the legend lists the most frequent best actions
SHOW_OPTIONS = ("both", "values", "arrows")
WIDTH_INCHES = 13.33  # the size of a slide
HEIGHT_INCHES = 7.5
MARGIN_INCHES = 1.3
WALL_COLOUR = "#5b6270"
MIN_FONT_POINTS = 4.5
DIRECTION_VECTORS = {"up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0)}


def create_map_figure(world: World, policy: Policy, title: str, show: str = "both") -> "Figure":
    """Return a figure named `title` of the value map of `policy` in `world`. `show` is one of SHOW_OPTIONS."""
    view = create_view(world)
    state = select_demo_start(world, 0)
    view.has_map = True
    if (map_states := view.get_map_states(state)) is None:
        raise BadInput(f"{world.title} has no map of values; export a rollout with --gif")
    layer_arrays = (array[:, :, [view.get_layer_index(state)]] for array in map_states)
    value_map = compute_value_map(
        world,
        next(layer_arrays),
        next(layer_arrays),
        "state" if policy.has_state_values else "value",
        policy,
        None,
        None,
    )
    row_count, column_count = value_map.cell_values.shape
    cell_inches = min(
        (WIDTH_INCHES - 2 * MARGIN_INCHES) / column_count, (HEIGHT_INCHES - MARGIN_INCHES) / row_count, 1.5
    )
    figure_size = (
        (WIDTH_INCHES, HEIGHT_INCHES)
        if view.get_map_axes()
        else (max(cell_inches * column_count + 2 * MARGIN_INCHES, 8), cell_inches * row_count + MARGIN_INCHES)
    )
    with create_subplots(title, 1, figure_size) as figure:
        figure.set_dpi(200)
        figure.texts[0].set_fontsize(min(20, 115 * figure_size[0] / len(title or " ")))
        axes = figure.axes[0]
        if policy.has_state_values:
            value_label = "V of each state"
        elif policy.has_q_values:
            value_label = "Best Q"
        else:
            value_label = "Highest action probability"
        if view.get_map_axes():
            _draw_plane(axes, world, view, value_map, value_label, view.get_map_note(state), show)
        else:
            _draw_board(axes, world, view, value_map, state, 72 * cell_inches, show)
            axes.set_title(
                ("Best actions" if show == "arrows" else value_label) + view.get_map_note(state), fontsize=14
            )
    return figure


def _colour_cells(axes: "Axes", value_map: ValueMap, value_label: str | None, edges: list[Array]) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    ramp = LinearSegmentedColormap.from_list("value", VALUE_RAMP / 255)
    cell_values = np.ma.masked_invalid(value_map.cell_values.clip(value_map.low, value_map.high))
    mesh = axes.pcolormesh(
        *edges, cell_values, cmap=ramp, vmin=value_map.low, vmax=max(value_map.high, value_map.low + 1e-12)
    )
    mesh.set_edgecolor("face")
    if value_label:
        bar = axes.figure.colorbar(mesh, ax=axes)
        bar.set_label(value_label, fontsize=16)
        bar.ax.tick_params(labelsize=14)


def _draw_plane(
    axes: "Axes", world: World, view: WorldView, value_map: ValueMap, value_label: str, note: str, show: str
) -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    (x_label, left, right), (y_label, top, bottom) = view.get_map_axes()
    edges = [
        np.linspace(left, right, value_map.cell_values.shape[1] + 1),
        np.linspace(top, bottom, len(value_map.cell_values) + 1),
    ]
    if show == "arrows":
        colours = [COLOURS[action % len(COLOURS)] for action in range(world.n_actions)]
        best_action_mask = compute_best_action_mask(np.nan_to_num(value_map.q[:, :, 0], neginf=-np.inf))
        best_actions = np.ma.masked_where(
            ~best_action_mask.any(axis=2), best_action_mask.argmax(axis=2)
        )  # blank where all are equal
        axes.pcolormesh(
            *edges, best_actions, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(colours) - 0.5, edgecolor="face"
        )
        listed_actions = list(range(world.n_actions))
        if world.n_actions > MAX_LEGEND_ACTIONS:
            cell_counts = Counter(best_actions.compressed().tolist())
            listed_actions = sorted(action for action, _ in cell_counts.most_common(MAX_LEGEND_ACTIONS))
        patches = [Patch(color=colours[action], label=world.actions[action].label) for action in listed_actions]
        if best_actions.mask.any():
            patches.append(Patch(facecolor="white", edgecolor="grey", label="All equal"))
        for text in axes.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1), fontsize=16).get_texts():
            text.set_parse_math(False)
    else:
        _colour_cells(axes, value_map, value_label, edges)
    axes.set_title(note.lstrip(", "), fontsize=14)
    axes.set_xlabel(x_label, fontsize=16, parse_math=False)
    axes.set_ylabel(y_label, fontsize=16, parse_math=False)
    axes.tick_params(labelsize=14)


def _draw_board(
    axes: "Axes", world: World, view: WorldView, value_map: ValueMap, state: Array, cell_points: float, show: str
) -> None:
    """Draw `value_map` on `axes` as a grid whose cells are `cell_points` wide."""
    from matplotlib.patches import Rectangle

    row_count, column_count = value_map.cell_values.shape
    axes.set(xlim=(0, column_count), ylim=(row_count, 0), aspect="equal", xticks=[], yticks=[], facecolor=WALL_COLOUR)
    font_size = min(cell_points / 4.2, 24)
    has_value = ~np.isnan(value_map.cell_values)
    has_numbers = show != "arrows" and font_size >= MIN_FONT_POINTS
    _colour_cells(
        axes, value_map, None if has_numbers else "Value", [np.arange(column_count + 1), np.arange(row_count + 1)]
    )
    if labels := view.get_column_labels():
        axes.set_xticks(np.arange(column_count) + 0.5, labels, fontsize=min(font_size, 16))
    if font_size >= MIN_FONT_POINTS:
        axes.hlines(range(row_count + 1), 0, column_count, "white", linewidth=1)
        axes.vlines(range(column_count + 1), 0, row_count, "white", linewidth=1)
    cell_colours = apply_colour_ramp(
        np.nan_to_num((value_map.cell_values - value_map.low) / (value_map.high - value_map.low or 1)).clip(0, 1)
    ).tolist()
    for (x, y), (text, background) in view.get_map_landmarks(state).items():
        if not has_value[y, x]:
            axes.add_patch(Rectangle((x, y), 1, 1, facecolor=background, edgecolor="white"))
        text_colour = get_contrast_colour(
            cell_colours[y][x] if has_value[y, x] else list(bytes.fromhex(background[1:]))
        )
        position = (x + 0.87, y + 0.87) if has_value[y, x] else (x + 0.5, y + 0.5)
        scale = 0.7 if has_value[y, x] else 0.72
        axes.text(
            *position,
            text if font_size >= MIN_FONT_POINTS else "",
            color=text_colour,
            size=font_size * scale,
            ha="center",
            va="center",
            weight="bold",
        )
    max_magnitude = max(abs(value_map.low), abs(value_map.high))
    has_arrows = (show != "values" and not value_map.is_fixed_policy) or show == "arrows"
    has_arrow_overrides = show != "arrows" and value_map.arrow_overrides is not None
    best_action_mask = (
        value_map.arrow_scores[:, :, 0] > 0
        if has_arrow_overrides
        else compute_best_action_mask(np.nan_to_num(value_map.q[:, :, 0], neginf=-np.inf))
    )
    symbols = view.get_action_symbols(view.get_layer_index(state))
    arrows = []
    for y, x in np.argwhere(has_value).tolist():
        text_colour = get_contrast_colour(cell_colours[y][x])
        value = value_map.cell_values[y, x]
        arrow_y = y + (0.64 if has_numbers else 0.5)
        if has_numbers:
            if value_map.is_probability_map:
                text = format_percent(value)
            elif max_magnitude >= 1000:
                text = format_number(value)
            else:
                text = format_significant(value, 2 if max_magnitude < 2 else 1)
            axes.text(
                x + 0.5,
                y + (0.2 if has_arrows else 0.5),
                text,
                color=text_colour,
                size=font_size,
                ha="center",
                va="center",
            )
        best_actions = np.flatnonzero(best_action_mask[y, x]).tolist() if has_arrows else []
        if view.has_per_action_map:
            arrows += [
                (x + 0.5, arrow_y, *DIRECTION_VECTORS[world.actions[action].key], text_colour == DARK_COLOUR)
                for action in best_actions
            ]
        elif font_size >= MIN_FONT_POINTS:
            keys = "".join(symbols[action] for action in best_actions)
            axes.text(x + 0.5, arrow_y, keys, color=text_colour, size=1.3 * font_size, ha="center", va="center")
    if arrows:
        x, y, dx, dy, is_dark = np.array(arrows).T
        style: dict[str, Any] = {
            "angles": "xy",
            "scale_units": "xy",
            "units": "x",
            "width": 0.035,
            "headwidth": 4,
            "headlength": 4,
        }
        axes.quiver(
            x, y, dx, dy, color=np.where(is_dark, DARK_COLOUR, LIGHT_COLOUR), scale=3.6 if has_numbers else 2.6, **style
        )


def write_map(path: Path, run_state: RunState, show: str = "both") -> None:
    """Write the value map of the policy in `run_state` to `path`. `show` is one of SHOW_OPTIONS."""
    if show not in SHOW_OPTIONS:
        raise create_unknown_name_error("map content", show, SHOW_OPTIONS)
    run = Run.from_state(run_state)
    world = run.current_world
    learner_class = get_learner_class(run_state.learner)
    policy = get_runnable_policy(run)
    training_text = (
        f"{learner_class.title} after {run.steps:,} steps"
        if learner_class.is_interactive
        else f"{learner_class.title} after {run.episodes:,} sweeps"
    )
    settings = run.settings
    details = [
        f"policy {os.path.basename(settings.policy)}" if isinstance(settings, TDSettings) else "",
        training_text if run.steps else "",
        "with its bonus" if isinstance(settings, QLearningSettings) and settings.bonus > 0 else "",
        "on the changed map" if world is not run.world else "",
    ]
    title = ": ".join(filter(None, (world.title, ", ".join(filter(None, details)))))
    write_figure(path, create_map_figure(world, policy, title, show))
