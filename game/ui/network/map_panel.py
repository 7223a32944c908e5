"""Two maps over the states: what an update or an experiment changed, or else the policy and its values."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from pygame import FRect

from qscope.agents.deep.analysis.step_trace import TracedUpdate
from qscope.core.mdp import Array
from qscope.game.rendering.network import heatmaps
from qscope.game.rendering.overlays.action_map import colour_best_actions, draw_action_legend
from qscope.game.rendering.overlays.value_map import ValueMap
from qscope.game.rendering.primitives.canvas import Point
from qscope.game.rendering.primitives.theme import apply_colour_ramp
from qscope.game.services.jobs import AsyncValue
from qscope.game.ui.network_model import NetworkPageModel
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.viewmodels.formatting import format_compact
from qscope.game.viewmodels.network.diagram import NetworkDiagram
from qscope.game.viewmodels.network.generalization import Generalization, compute_generalization
from qscope.game.viewmodels.network.phases import Phase
from qscope.game.viewmodels.network.state_slice import StateSlice

LINE_HEIGHT = 18
MIN_CELL_SIZE = 7  # the changed cell of a table is drawn at least this large


class MapImage(NamedTuple):
    pixels: Array
    captions: tuple[str, ...]  # from the longest to the shortest


@dataclass(eq=False)
class MapPanel(Panel):
    page: NetworkPageModel

    redraw_seconds = 0.2
    is_animated = True

    def __post_init__(self) -> None:
        self._generalization: AsyncValue[Generalization] = AsyncValue(self.page.session.jobs)
        self.generalization: Generalization | None = None  # of the last frame

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        page = self.page
        subject = page.get_subject()
        diagram = page.latest_diagram
        self.generalization = None
        if subject is None or diagram is None:
            return
        body = FRect(area.left, area.top + 20, area.width, area.height - 16 - LINE_HEIGHT)
        footer = FRect(area.left, body.bottom, area.width, LINE_HEIGHT)
        is_update_visible = (page.inspected_phase or 0) >= Phase.SAMPLE and not page.selection.has_experiment
        if page.update and is_update_visible:
            ui.draw_heading("WHAT THIS UPDATE CHANGED", area.left, area.top + 6)
            self._draw_generalization(ui, body, footer, page.update)
            return
        headings = f"POLICY OVER {diagram.state_slice.caption.upper()}", "POLICY"
        if diagram.disabled_units:
            headings = "WHAT THE EXPERIMENT CHANGED", "THE EXPERIMENT"
        ui.draw_heading(ui.canvas.select_fitting_text(headings, area.width, 12, True), area.left, area.top + 6)
        rects = _draw_maps(ui, body, diagram.state_slice, self._create_policy_maps(ui, footer, diagram))
        for index, rect in enumerate(rects):
            heatmaps.draw_markers(
                ui.canvas, heatmaps.get_cell_centres(rect, diagram.state_slice, subject.observation[None])
            )
            self._add_drag_area(ui, index, rect, diagram.state_slice)

    def _create_policy_maps(self, ui: UiBuilder, legend_rect: FRect, diagram: NetworkDiagram) -> list[MapImage]:
        labels = [action.label for action in self.page.viewport.view.world.actions]
        mask = diagram.state_slice.mask

        def colour_actions(q_map: Array, has_legend: bool) -> Array:
            value_map = ValueMap("action", q_map[:, :, None], q_map.max(axis=2), 0, 0)
            pixels, legend = colour_best_actions(value_map, labels)
            if has_legend:
                draw_action_legend(ui.canvas, legend_rect, legend)
            return np.where(mask[..., None], pixels, heatmaps.MASKED_COLOUR)

        original = colour_actions(diagram.original_q_map, True)
        if diagram.disabled_units:
            changed = colour_actions(diagram.q_map, False)
            return [MapImage(original, ("Best action before", "Before")), MapImage(changed, ("After",))]
        values = diagram.q_map.max(axis=2)
        low, high = np.nanmin(values), np.nanmax(values)
        pixels = apply_colour_ramp(np.nan_to_num((values - low) / (high - low or 1)))
        pixels[~mask] = heatmaps.MASKED_COLOUR
        range_text = f"{format_compact(low)} to {format_compact(high)}"
        return [MapImage(original, ("Best action",)), MapImage(pixels, (f"max Q: {range_text}", range_text, "max Q"))]

    def _draw_generalization(self, ui: UiBuilder, area: FRect, footer: FRect, update: TracedUpdate) -> None:
        page = self.page
        row = page.row
        assert page.snapshot and page.snapshot.trace
        state_slice = page.viewport.view.create_state_slice(update.observations[row].astype(float))
        state_slice = state_slice or StateSlice.from_sample(
            update.observations[row], page.snapshot.trace.replay_observations
        )
        result = self._generalization.get_latest_result(
            (update, row), partial(compute_generalization, update, row, state_slice), update.online_after
        )
        if result is None or result.update.online_after.world_spec is not update.online_after.world_spec:
            return
        self.generalization = result
        state_slice = result.state_slice
        empty_map = np.where(state_slice.mask, 0, np.nan)
        count_text = f"Network: {result.changed_count:,}"
        maps = [
            MapImage(heatmaps.colour_signed(empty_map), ("Table: 1 state",)),
            MapImage(
                heatmaps.colour_signed(result.normalize_changes(result.changes)), (f"{count_text} states", count_text)
            ),
        ]
        table_rect, network_rect = _draw_maps(ui, area, state_slice, maps)
        observations = result.update.observations[result.row : result.row + 1]
        cell_size = np.maximum(np.divide(table_rect.size, state_slice.mask.shape[::-1]), MIN_CELL_SIZE)
        cell = FRect((0, 0), cell_size).move_to(
            center=heatmaps.get_cell_centres(table_rect, state_slice, observations)[0]
        )
        table_change = result.normalize_changes(np.full((1, 1), result.td_error))
        heatmaps.draw_framed_pixels(ui.canvas, cell.clamp(table_rect), heatmaps.colour_signed(table_change))
        heatmaps.draw_markers(ui.canvas, heatmaps.get_cell_centres(network_rect, state_slice, observations))
        self._add_drag_area(ui, 1, network_rect, state_slice)
        limit = format_compact(result.limit)
        x = ui.canvas.draw_text(f"+{limit}", footer.right, footer.centery, 11, ui.theme.dim, align=1).left - 4
        bar = FRect(x - 44, footer.centery - 4, 44, 8)
        heatmaps.draw_framed_pixels(ui.canvas, bar, heatmaps.colour_signed(np.linspace(-1, 1, 33)[None]))
        x = ui.canvas.draw_text(f"−{limit}", bar.left - 4, footer.centery, 11, ui.theme.dim, align=1).left - 8
        label = page.snapshot.world.actions[result.update.actions[result.row]].label
        text = ui.canvas.select_fitting_text((f"ΔQ(·, {label})", "ΔQ(·, a)"), x - footer.left, 12)
        ui.canvas.draw_text(text, footer.left, footer.centery, 12, ui.theme.dim)
        tooltip = (
            f"The change in Q(·, {label}) over {state_slice.caption}, on a fixed logarithmic scale. For each "
            "transition, a table would change only the entry of its own state, here by the whole TD error."
        )
        ui.add_hit_area("change legend", footer, tooltip)

    def _add_drag_area(self, ui: UiBuilder, index: int, rect: FRect, state_slice: StateSlice) -> None:
        def select_cell(point: Point, phase: int) -> None:
            fractions = (np.subtract(point, rect.topleft) / rect.size).clip(0, 0.999)
            column, row = (fractions * state_slice.mask.shape[::-1]).astype(int)
            if state_slice.mask[row, column]:
                self.page.selection.edited_observation = state_slice.observations[row, column].astype(float)

        if not state_slice.is_sample:
            tooltip = f"A map over {state_slice.caption}. Click a state to give it to a copy of the network."
            ui.add_hit_area(f"map {index}", rect, tooltip, on_drag=select_cell)


def _draw_maps(ui: UiBuilder, area: FRect, state_slice: StateSlice, maps: list[MapImage]) -> list[FRect]:
    """Draw `maps` over `state_slice` side by side in `area`, and return their rectangles."""
    rects = []
    for column, (pixels, captions) in zip(split_columns(area, (1, 1), 12), maps, strict=True):
        rects.append(
            heatmaps.fit_slice(FRect(column.topleft, (column.width, column.height - LINE_HEIGHT - 2)), state_slice)
        )
        heatmaps.draw_framed_pixels(ui.canvas, rects[-1], pixels)
        caption = ui.canvas.select_fitting_text(captions, column.width + 8, 12)
        ui.canvas.draw_text(caption, column.centerx, rects[-1].bottom + LINE_HEIGHT / 2 + 2, 12, align=0.5)
    return rects
