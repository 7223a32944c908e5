"""The view of a Gymnasium environment: its rendered frame or fields, action labels and a state map."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pygame
from pygame import FRect

from qscope.agents.linear.tile_coding import TileCoder
from qscope.core.mdp import Array
from qscope.game.rendering.overlays.action_labels import draw_label_rows, measure_label_rows
from qscope.game.rendering.overlays.action_map import ActionMap, colour_best_actions, draw_action_legend
from qscope.game.rendering.overlays.legend import LEGEND_HEIGHT, draw_legend
from qscope.game.rendering.overlays.saliency import draw_pixels
from qscope.game.rendering.overlays.state_marks import draw_mark_labels, draw_mark_outlines, layout_state_marks
from qscope.game.rendering.overlays.value_map import MAP_TITLES, ValueMap
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.env_frames import EnvFrameRenderer
from qscope.game.rendering.primitives.placement import OccupiedRegions
from qscope.game.rendering.primitives.theme import DARK_COLOUR
from qscope.game.viewmodels.formatting import format_compact, format_number
from qscope.game.viewmodels.network.state_slice import StateSlice
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds.world_types import State

from .base import DropdownSpec, MapAxis, Overlay, WorldView
from .field_grid import MAX_SELECTABLE_FIELDS, FieldGrid
from .plane import draw_active_tiles

MAX_MAP_HEIGHT = 110
DROPDOWN_HEIGHT = 32
MAX_CELL_SIZE = 90
FIELD_WIDTH = 150
FIELD_PITCH = 20
MAX_FIELD_ROWS = 3


class GymView(WorldView):
    def __init__(self, world: Any) -> None:
        super().__init__(world)
        is_finite = world.tabular is not None
        self.has_map = is_finite or not world.can_render
        # Without a transition model, the masks of the other states are unknown.
        self._mask_note = ", without the action mask" if world.mask_offset and not is_finite else ""
        self.drag_hint = "Click the map to go to a state" if is_finite else ""
        self.grid = FieldGrid(world)
        self.map_rect = FRect()
        self._agent_rect = FRect()
        self._observation = np.zeros(world.state_size)
        self._renderer = EnvFrameRenderer()
        self._action_map: tuple[ValueMap, ActionMap] | None = None

    def track_scene(self, scene: Scene) -> None:
        observations = *scene.position_history, scene.observation
        self.grid.include_observations(np.array([observation[:MAX_SELECTABLE_FIELDS] for observation in observations]))

    def get_map_key(self, state: State) -> Hashable:
        is_finite = self.world.tabular is not None
        return *self.get_map_axes(), *(self.grid.get_fixed_fields(state) if is_finite else ())

    def get_map_states(self, state: State) -> tuple[Array, Array] | None:
        if not self.has_map:
            return None
        states, nonterminal_mask = self.grid.build_states(self.world.observe(state))
        return states[:, :, None], nonterminal_mask[:, :, None]

    def create_state_slice(self, observation: Array) -> StateSlice:
        caption = " and ".join(self.world.field_names[field] for field in self.grid.axes)
        return StateSlice(*self.grid.build_states(observation), caption).subsample()

    def get_map_note(self, state: Array) -> str:
        return (", with the other fields as at a start" if len(self.world.field_names) > 2 else "") + self._mask_note

    def get_map_axes(self) -> tuple[MapAxis, MapAxis]:
        rows, columns = self.grid.shape
        axes = [self._get_axis(field) for field in self.grid.axes]
        if len(axes) == 2:
            return axes[0], axes[1]
        if rows > 1:
            axes = [MapAxis(f"{axes[0].name}, wrapped into rows of {columns}", -0.5, columns - 0.5)]
        return axes[0], MapAxis("row", -0.5, rows - 0.5)

    def _get_axis(self, field: int) -> MapAxis:
        low, high = self.grid.ranges[field]
        offset = 0.5 if self.world.indexer.whole[field] else 0.0  # an integer is at the centre of its cell
        return MapAxis(self.world.field_names[field], low - offset, high - offset)

    def _format_fields(self, observation: Array, max_count: int) -> list[tuple[str, str]]:
        return [
            (name, format_number(round(value, 3)))
            for name, value in zip(self.world.field_names[:max_count], observation, strict=False)
        ]

    def format_state_fields(self, state: Array) -> list[tuple[str, str]]:
        return self._format_fields(state, 6) if self.world.can_render else []

    def draw(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        self._observation = scene.observation
        self.map_rect = FRect()
        self.dropdowns = []
        self.is_stale = False
        available_rect = area.copy()
        value_map = overlay.map if overlay.map and overlay.map.axes == self.get_map_axes() else None
        tile_coder = scene.policy.tile_coder if scene.policy and value_map else None
        if self.world.can_render and overlay.map and area.height > 300:
            rows, columns = self.grid.shape
            height = min(MAX_MAP_HEIGHT, area.width / columns * rows) + LEGEND_HEIGHT + self._dropdown_height
            available_rect.height -= height + 8
            self._draw_map(canvas, FRect(area.left, area.bottom - height, area.width, height), value_map, tile_coder)
        labels_area = available_rect.copy()
        available_rect.height -= measure_label_rows(labels_area, scene)
        if self.world.can_render:
            self._draw_env_frame(canvas, available_rect, scene.state)
        else:
            self._draw_map(canvas, self._draw_fields(canvas, available_rect), value_map, tile_coder)
        agent_rects = [self._agent_rect, *self._draw_state_marks(canvas, scene)] if self.map_rect else []
        fields_rect = FRect(area.topleft, (area.width, 0 if self.world.can_render else self.map_rect.top - area.top))
        legend_rect = FRect(
            area.left, self.map_rect.bottom, area.width, LEGEND_HEIGHT if value_map and self.map_rect else 0
        )
        self.occupied = OccupiedRegions(
            [*agent_rects, *(dropdown.rect for dropdown in self.dropdowns)],
            [fields_rect, legend_rect],
            board=self.map_rect,
        )
        draw_label_rows(canvas, labels_area, scene)

    def _draw_state_marks(self, canvas: Canvas, scene: Scene) -> list[FRect]:
        """Draw the state marks of `scene` on the map, and return the rectangles of their labels."""
        agent_centre = self._agent_rect.inflate(-self._agent_rect.width / 2, -self._agent_rect.height / 2)
        marks = layout_state_marks(scene.state_marks, self.get_state_rect, self.map_rect.inflate(0, 6), [agent_centre])
        draw_mark_outlines(canvas, marks, 2)
        draw_mark_labels(canvas, marks)
        return [mark.label for mark in marks]

    def get_state_rect(self, observation: Array) -> FRect:
        """Return the rectangle of the map cell that is nearest to `observation`."""
        rows, columns = self.grid.shape
        column, row = self.grid.find_nearest_cell(observation)
        width = self.map_rect.width / columns
        height = self.map_rect.height / rows
        return FRect(self.map_rect.left + column * width, self.map_rect.top + row * height, width, height)

    def _draw_fields(self, canvas: Canvas, available_rect: FRect) -> FRect:
        """Draw the observation fields in `available_rect`, and return the remaining rectangle below them."""
        column_count = max(1, int(available_rect.width // FIELD_WIDTH))
        row_count = min(MAX_FIELD_ROWS, max(1, int(available_rect.height // FIELD_PITCH)))
        fields = self._format_fields(self._observation, column_count * row_count)
        if hidden_count := len(self.world.field_names) - len(fields):
            fields[-1] = f"and {hidden_count + 1:,} more", ""
        width = available_rect.width / column_count
        for index, (name, text) in enumerate(fields):
            x = available_rect.left + index % column_count * width
            y = available_rect.top + 8 + index // column_count * FIELD_PITCH
            x = canvas.draw_text(
                name, x, y, 13, canvas.theme.dim, width=width - 24 - canvas.measure_text(text, 13, True)
            ).right
            canvas.draw_text(text, x + 8, y, 13, bold=True)
        height = -(-len(fields) // column_count) * FIELD_PITCH + 4
        return FRect(
            available_rect.left, available_rect.top + height, available_rect.width, available_rect.height - height
        )

    def _draw_env_frame(self, canvas: Canvas, available_rect: FRect, state: State) -> None:
        if not self._renderer.draw(canvas, available_rect, self.world, state, self.caller):
            observation = self.world.to_jsonable_state(self.world.observe(state))
            text = f"There is no image of this state: {observation!s:.200}"
            text_rect = FRect(available_rect.left, available_rect.centery - 30, available_rect.width, 90)
            canvas.draw_paragraph(text, text_rect, 14, canvas.theme.dim, 0.5)
        self.is_stale = self._renderer.is_stale

    @property
    def _dropdown_height(self) -> int:
        return DROPDOWN_HEIGHT if len(self.grid.axes) == 2 else 0

    def _format_range(self, field: int) -> str:
        low, high = self.grid.ranges[field]
        max_value = high - 1 if self.world.indexer.whole[field] else high
        return f"{format_compact(low)} to {format_compact(max_value)}"

    def _create_axis_dropdowns(self, row: FRect) -> None:
        width = min(210, row.width / 2 - 3)
        self.dropdowns = [
            DropdownSpec(
                FRect(row.left + axis * (width + 6), row.top, width, DROPDOWN_HEIGHT - 6),
                {
                    index: f"{arrow} {name}" + (f", {self._format_range(index)}" if width > 200 else "")
                    for index, name in enumerate(self.world.field_names[:MAX_SELECTABLE_FIELDS])
                },
                self.grid.axes[axis],
                partial(self.grid.set_axis_field, axis),
                f"The field that grows {direction} the map. The others stay as they are now.",
            )
            for axis, (arrow, direction) in enumerate((("→", "across"), ("↓", "down")))
        ]

    def _draw_map(self, canvas: Canvas, area: FRect, value_map: ValueMap | None, tile_coder: TileCoder | None) -> None:
        """Draw the map and the agent's cell in `area`. The cell is drawn even if `value_map` is None."""
        rows, columns = self.grid.shape
        if self._dropdown_height:
            self._create_axis_dropdowns(area)
        available_rect = FRect(area.left, area.top + self._dropdown_height, area.width, 0)
        available_rect.height = max(1, area.bottom - LEGEND_HEIGHT - available_rect.top)
        size = min(available_rect.width, columns * MAX_CELL_SIZE), min(available_rect.height, rows * MAX_CELL_SIZE)
        map_rect = FRect((0, 0), size).move_to(center=available_rect.center)
        self.map_rect = map_rect
        width = map_rect.width / columns
        height = map_rect.height / rows
        canvas.fill_rect(map_rect, canvas.theme.raised)
        if value_map:
            self._draw_cells(canvas, value_map, FRect(area.left, map_rect.bottom, area.width, LEGEND_HEIGHT))
        if min(width, height) >= 20:
            for row in range(1, rows):
                canvas.fill_rect(
                    FRect(map_rect.left, round(map_rect.top + row * height), map_rect.width, 1), canvas.theme.panel
                )
            for column in range(1, columns):
                canvas.fill_rect(
                    FRect(round(map_rect.left + column * width), map_rect.top, 1, map_rect.height), canvas.theme.panel
                )
        if tile_coder and len(self.grid.axes) == 2:
            draw_active_tiles(
                canvas, map_rect, self.get_map_axes(), self.grid.axes, tile_coder.get_tile_bounds(self._observation)
            )
        agent_rect = self.get_state_rect(self._observation)
        self._agent_rect = agent_rect
        canvas.draw_box(agent_rect.inflate(2, 2), DARK_COLOUR, 3, stroke=4)
        canvas.draw_box(agent_rect, canvas.theme.best, 2, stroke=2)
        if (radius := min(width, height) / 4) >= 5:
            canvas.draw_circle(agent_rect.center, radius + 2, DARK_COLOUR)
            canvas.draw_circle(agent_rect.center, radius, canvas.theme.best)

    def _draw_cells(self, canvas: Canvas, value_map: ValueMap, legend_rect: FRect) -> None:
        caption = (
            MAP_TITLES["action"] if value_map.kind == "action" else value_map.caption or MAP_TITLES[value_map.kind]
        )
        if not self._dropdown_height:
            caption += f", by {self.world.field_names[0]} from {self._format_range(0)}"
        caption += self._mask_note
        if value_map.kind == "action":
            if not self._action_map or self._action_map[0] is not value_map:
                action_labels = [action.label for action in self.world.actions]
                self._action_map = value_map, colour_best_actions(value_map, action_labels)
            colours, entries = self._action_map[1]
            draw_action_legend(canvas, legend_rect, entries, caption)
        else:
            colours = value_map.get_colours(value_map.cell_values)
            draw_legend(canvas, legend_rect, caption, value_map)
        colours[np.isnan(value_map.cell_values)] = pygame.Color(canvas.theme.panel)[:3]
        draw_pixels(canvas, self.map_rect, colours)

    def get_cell_at(self, point: Point) -> tuple[int, int] | None:
        if not self.map_rect.collidepoint(point):
            return None
        rows, columns = self.grid.shape
        column = int((point[0] - self.map_rect.left) / self.map_rect.width * columns)
        row = int((point[1] - self.map_rect.top) / self.map_rect.height * rows)
        return (column, row) if self.grid.build_states(self._observation)[1][row, column] else None

    def get_cell_state_mask(self, cell: tuple[int, int]) -> Array:
        state = self.grid.build_states(self._observation)[0][cell[1], cell[0]]
        axes = self.grid.axes
        return (self.world.states[:, axes] == state[axes]).all(axis=1)

    def find_drag_target(self, point: Point, state: Array) -> str | None:
        return "state" if self.get_cell_at(point) else None

    def apply_drag(self, drag_target: str, point: Point, state: Array) -> Array:
        cell = self.get_cell_at(point)
        return self.grid.build_states(self._observation)[0][cell[1], cell[0]] if cell else state
