"""Views of a Q-network for the decision panel: its input, its saliency and its largest TD errors."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from pygame import FRect

from qscope.agents.deep.analysis.inspection import HighErrorTransition, SaliencyMap
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.core.mdp import Array
from qscope.game.rendering.overlays.saliency import convert_to_rgb, draw_pixels, render_saliency
from qscope.game.rendering.primitives.theme import apply_colour_ramp
from qscope.game.services.td_error_search import TdErrorReport
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.viewmodels.formatting import format_significant
from qscope.game.worlds.world_types import Action

from .linear_explanation import MIN_ROW_HEIGHT, draw_table

SALIENCY_LABEL = "saliency"
SALIENCY_TOOLTIP = "Occlusion saliency: each part of the input is masked in turn. Brighter parts change a Q-value more."
LABEL_HEIGHT = 17
MAX_TILE_SIZE = 150


def _build_input_images(policy: QNetworkPolicy, observation: Array, saliency: SaliencyMap | None) -> dict[str, Array]:
    encoding = policy.encoding
    encoded = encoding.encode(observation[None])[0]
    if encoding.frames:
        background = policy.parameters["background"]
        foreground = np.abs(encoded.astype(np.int16) - background).max(axis=0) * (
            128 / policy.parameters["contrast"][0]
        )
        tiles = {
            "input": convert_to_rgb(encoded[-1]),
            "foreground": convert_to_rgb(foreground.clip(max=255).astype(np.uint8)),
        }
        return tiles | {SALIENCY_LABEL: tiles["foreground"] // 3}
    if encoding.patch_size:
        image = (255 * encoded).astype(np.uint8)
        return {"input": image, SALIENCY_LABEL: image // 3}
    names = encoding.plane_names or [f"plane {index + 1}" for index in range(len(encoded))]
    tiles = {
        name: apply_colour_ramp(plane / max(encoding.category_count - 1, 1))
        for name, plane in zip(names, encoded, strict=True)
    }
    return tiles | {SALIENCY_LABEL: np.zeros((*encoded.shape[1:], 3), np.uint8)}


def draw_network_input(
    ui: UiBuilder,
    area: FRect,
    policy: QNetworkPolicy,
    observation: Array,
    saliency: SaliencyMap | None,
    max_tile_size: float = MAX_TILE_SIZE,
) -> None:
    """Draw `observation` as `policy` encodes it, with its `saliency` if that is available."""
    if policy.encoding.segments:
        if saliency:
            _draw_feature_saliency(ui, area, saliency)
        return
    canvas = ui.canvas
    tiles = _build_input_images(policy, observation, saliency)
    column_count = min(len(tiles), 4)
    width = area.width / column_count
    height = area.height / -(-len(tiles) // column_count)
    for index, (name, pixels) in enumerate(tiles.items()):
        available_rect = FRect(0, 0, width - 8, min(height - LABEL_HEIGHT, max_tile_size))
        tile = FRect((0, 0), pixels.shape[1::-1]).fit(available_rect)
        if tile.height <= 10:
            return
        tile.midtop = (
            area.left + (index % column_count + 0.5) * width,
            area.top + index // column_count * (tile.height + 18),
        )
        draw_pixels(canvas, tile, pixels)
        if index == len(tiles) - 1 and saliency:
            frame = canvas.to_pixel_rect(tile)
            canvas.surface.blit(render_saliency(saliency, pixels.shape, frame.size), frame)
            ui.add_hit_area(
                "looks", tile, f"{SALIENCY_TOOLTIP} The maximum is {format_significant(saliency.changes.max())}."
            )
        if policy.encoding.plane_names:
            canvas.draw_circle(tile.center, 1.5, "#ffffff")  # the player
        canvas.draw_text(name, tile.centerx, tile.bottom + 8, 11, ui.theme.dim, align=0.5, width=width - 2)


def _draw_feature_saliency(ui: UiBuilder, area: FRect, saliency: SaliencyMap) -> None:
    """Draw the most salient input features that fit in `area`, in their original order."""
    visible_indices = np.sort(
        np.argsort(-saliency.changes, kind="stable")[: max(int(area.height // MIN_ROW_HEIGHT) - 1, 1)]
    ).tolist()
    rows = [
        (saliency.names[index][:18], [format_significant(saliency.changes[index])], None) for index in visible_indices
    ]
    for index, rect in zip(visible_indices, draw_table(ui, area, ("Q change when occluded",), rows), strict=True):
        track = FRect(rect.left + 0.4 * rect.width, rect.centery - 4, 0.6 * rect.width - 56, 8)
        ui.draw_progress_bar(track, saliency.changes[index] / (saliency.changes.max() or 1), ui.theme.best)


def draw_td_errors(
    ui: UiBuilder,
    area: FRect,
    report: TdErrorReport | None,
    actions: Sequence[Action],
    selected_transition: HighErrorTransition | None,
    on_select: Callable[[HighErrorTransition], object],
) -> None:
    """Draw the transitions of `report`, highlighting `selected_transition`. A click passes one to `on_select`."""
    canvas = ui.canvas
    dim = ui.theme.dim
    if not (report and report.transitions):
        canvas.draw_paragraph(
            "The replay buffer is empty." if report else "Searching the replay buffer…", area, 12, dim
        )
        return
    footer_text = f"Top TD errors of {report.sample_count:,} transitions, step {report.steps:,}"
    visible_transitions = report.transitions[: max(int(area.height // MIN_ROW_HEIGHT) - 2, 1)]
    rows = [
        (
            actions[transition.update.action].label,
            [
                format_significant(transition.update.old),
                format_significant(transition.update.target),
                format_significant(transition.update.error, signed=True),
            ],
            ui.theme.best_text if transition is selected_transition else ui.theme.accent,
        )
        for transition in visible_transitions
    ]
    rects = draw_table(ui, FRect(area.topleft, (area.width, area.height - 14)), ("Q", "target", "TD error"), rows)
    for index, (transition, rect) in enumerate(zip(visible_transitions, rects, strict=True)):
        ui.add_hit_area(
            f"memory {index}", rect, "Show this transition in the viewport.", on_activate=partial(on_select, transition)
        )
    canvas.draw_text(footer_text, area.left, rects[-1].bottom + 8, 11, dim, width=area.width)
