"""The base view of continuous worlds: the world above a map of two state fields."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pygame
from pygame import FRect, Surface

from qscope.core.mdp import Array
from qscope.game.rendering.overlays.action_map import ActionMap, LegendEntry, draw_action_legend
from qscope.game.rendering.overlays.legend import LEGEND_HEIGHT, draw_legend
from qscope.game.rendering.overlays.state_marks import draw_mark_labels, draw_mark_outlines, layout_state_marks
from qscope.game.rendering.overlays.value_map import ValueMap
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.placement import OccupiedRegions, create_square_rect
from qscope.game.rendering.primitives.theme import DARK_COLOUR, LIGHT_COLOUR
from qscope.game.viewmodels.scene import Scene

from .base import MapAxis, Overlay, WorldView

COLUMNS = 48
ROWS = 36
MIN_SPLIT_HEIGHT = 210  # minimum height for drawing both the world and the map
MARK_RADIUS = 10
ACTIVE_TILE_BRIGHTNESS = 170  # brightness added where all active tiles overlap, out of 255


def _normalize_coordinates(axes: Sequence[MapAxis], coordinates: Array) -> Array:
    first_values, last_values = np.array([axis[1:] for axis in axes]).T
    return (coordinates - first_values) / (last_values - first_values)


def draw_active_tiles(
    canvas: Canvas, map_rect: FRect, axes: Sequence[MapAxis], fields: Sequence[int], tile_bounds: tuple[Array, Array]
) -> None:
    """Draw `tile_bounds` on `map_rect`. Brighter states share more active tiles, so updates affect them more."""
    corners = (
        np.sort([_normalize_coordinates(axes, edges[:, fields]).clip(0, 1) for edges in tile_bounds], axis=0)
        * map_rect.size
        + map_rect.topleft
    )
    rects = [canvas.to_pixel_rect(FRect(*low, *(high - low))) for low, high in zip(*corners, strict=True)]
    for rect in rects:
        canvas.surface.fill([max(ACTIVE_TILE_BRIGHTNESS // len(rects) // 2, 1)] * 3, rect, pygame.BLEND_RGB_ADD)
    for rect in rects:
        pygame.draw.rect(canvas.surface, LIGHT_COLOUR, rect, 1)


class PlaneView(WorldView):
    fields: tuple[int, int]  # the state indices of the horizontal and vertical axes
    axes: tuple[MapAxis, MapAxis]
    tick_labels: tuple[tuple[str, str, str], tuple[str, str, str]]  # the start, middle and end text of each axis
    captions: dict[str, str]
    world_height_fraction = 0.52  # applies while the map is visible

    def __init__(self, world: Any) -> None:
        super().__init__(world)
        self.world_rect = FRect()
        self.map_rect = FRect()
        self._map_cache: tuple[Hashable, Surface] | None = None
        self._action_legend: list[LegendEntry] = []

    @abstractmethod
    def draw_world(self, canvas: Canvas, scene: Scene, state: Array) -> None:
        """Draw `scene` in `world_rect`. `state` is interpolated from the previous state."""

    @abstractmethod
    def colour_actions(self, value_map: ValueMap) -> ActionMap:
        """Return the colours and the legend of the best-action map."""

    def get_map_axes(self) -> tuple[MapAxis, MapAxis]:
        return self.axes

    def _denormalize_coordinates(self, fractions: Array) -> Array:
        first_values, last_values = np.array([axis[1:] for axis in self.axes]).T
        return first_values + fractions * (last_values - first_values)

    def get_map_states(self, state: Array) -> tuple[Array, Array]:
        states = np.tile(state, (ROWS, COLUMNS, 1, 1))
        cell_centres = (np.indices((COLUMNS, ROWS)).T + 0.5) / (COLUMNS, ROWS)
        states[:, :, 0, self.fields] = self._denormalize_coordinates(cell_centres)
        return states, np.ones((ROWS, COLUMNS, 1), bool)

    def draw(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        has_map_space = overlay.map is not None and area.height > MIN_SPLIT_HEIGHT
        height = area.height * self.world_height_fraction if has_map_space else min(area.height, area.width * 0.8)
        self.world_rect = FRect(area.topleft, (area.width, height))
        self.map_rect = FRect()
        self.occupied = OccupiedRegions()
        if has_map_space and overlay.map:
            top = self.world_rect.bottom + LEGEND_HEIGHT + 4
            self.map_rect = FRect(area.left + 50, top, area.width - 50, area.bottom - top - 20)
            self._draw_map(canvas, scene, overlay.map)
        else:
            self.world_rect.centery = area.centery
        state = (
            scene.state
            if scene.previous_state is None
            else scene.previous_state + (scene.state - scene.previous_state) * scene.interpolation
        )
        self.draw_world(canvas, scene, state)

    def draw_policy(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        self.world_rect = area
        self.map_rect = FRect(
            area.left + 44, area.top + LEGEND_HEIGHT, area.width - 44, area.height - LEGEND_HEIGHT - 20
        )
        if overlay.map:
            self._draw_map(canvas, scene, overlay.map, show_active_tiles=False)

    def _to_map_points(self, states: Array) -> Array:
        return (
            self.map_rect.topleft
            + _normalize_coordinates(self.axes, states[:, self.fields]).clip(0.01, 0.98) * self.map_rect.size
        )

    def _draw_map(self, canvas: Canvas, scene: Scene, value_map: ValueMap, show_active_tiles: bool = True) -> None:
        map_rect = self.map_rect
        dim_colour = canvas.theme.dim
        pixel_rect = canvas.to_pixel_rect(self.map_rect)
        if not self._map_cache or self._map_cache[0] != (value_map, pixel_rect.size):
            if value_map.kind == "action":
                colours, self._action_legend = self.colour_actions(value_map)
            else:
                colours = value_map.get_colours(value_map.cell_values)
            unscaled_surface = pygame.surfarray.make_surface(colours.swapaxes(0, 1))
            self._map_cache = (value_map, pixel_rect.size), pygame.transform.scale(unscaled_surface, pixel_rect.size)
        canvas.surface.blit(self._map_cache[1], pixel_rect)
        if show_active_tiles and scene.policy and scene.policy.tile_coder:
            draw_active_tiles(
                canvas, map_rect, self.axes, self.fields, scene.policy.tile_coder.get_tile_bounds(scene.state)
            )
        legend_rect = FRect(self.world_rect.left, map_rect.top - LEGEND_HEIGHT, self.world_rect.width, LEGEND_HEIGHT)
        if value_map.kind == "action":
            draw_action_legend(canvas, legend_rect, self._action_legend, self.captions["action"])
        else:
            draw_legend(canvas, legend_rect, value_map.caption or self.captions[value_map.kind], value_map)
        for label, y in zip(
            self.tick_labels[1], (map_rect.top + 7, map_rect.centery, map_rect.bottom - 7), strict=True
        ):
            canvas.draw_text(label, map_rect.left - 6, y, 11, dim_colour, align=1)
        for label, fraction in zip(self.tick_labels[0], (0, 0.5, 1), strict=True):
            canvas.draw_text(
                label, map_rect.left + fraction * map_rect.width, map_rect.bottom + 12, 11, dim_colour, align=fraction
            )
        points = self._to_map_points(np.array([*scene.position_history, scene.state]))
        canvas.draw_line(points + 1, DARK_COLOUR)  # a shadow, for the light parts of the map
        canvas.draw_line(points, LIGHT_COLOUR)
        marks = layout_state_marks(
            scene.state_marks,
            lambda observation: create_square_rect(self._to_map_points(observation[None])[0], MARK_RADIUS),
            map_rect,
            [create_square_rect(points[-1], 7)],
        )
        draw_mark_outlines(canvas, marks, 2 * MARK_RADIUS)
        canvas.draw_circle(points[-1], 7, DARK_COLOUR)
        canvas.draw_circle(points[-1], 5, canvas.theme.best)
        draw_mark_labels(canvas, marks)
        self.occupied = OccupiedRegions([mark.label for mark in marks])

    def get_cell_at(self, point: Point) -> tuple[int, int] | None:
        if not self.map_rect.collidepoint(point):
            return None
        x_fraction = (point[0] - self.map_rect.left) / self.map_rect.width
        y_fraction = (point[1] - self.map_rect.top) / self.map_rect.height
        return min(int(x_fraction * COLUMNS), COLUMNS - 1), min(int(y_fraction * ROWS), ROWS - 1)

    def find_drag_target(self, point: Point, state: Array) -> str | None:
        return "map" if self.map_rect.collidepoint(point) else None

    def apply_drag(self, drag_target: str, point: Point, state: Array) -> Array:
        new_state = state.copy()
        fractions = (np.asarray(point) - self.map_rect.topleft) / self.map_rect.size
        new_state[list(self.fields)] = self._denormalize_coordinates(fractions.clip(0.005, 0.995))
        return new_state
