"""The base view of Fetch and the mazes: a board with a value map, a greedy path and action labels."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pygame
from pygame import FRect, Surface, Vector2

from qscope.core.mdp import RUNNING, Array
from qscope.game.rendering.overlays.action_label_layout import (
    STRIP_HEIGHT,
    get_named_strip_height,
    layout_adjacent,
    layout_strip,
)
from qscope.game.rendering.overlays.action_labels import draw_action_label, format_action_labels, format_readout
from qscope.game.rendering.overlays.cell_labels import (
    MIN_LABEL_CELL_SIZE,
    MIN_WEDGE_CELL_SIZE,
    CellLabel,
    create_cell_labels,
    create_wedge_labels,
)
from qscope.game.rendering.overlays.legend import LEGEND_HEIGHT, draw_legend
from qscope.game.rendering.overlays.path_overlay import PathOverlay
from qscope.game.rendering.overlays.state_marks import (
    PlacedMark,
    draw_mark_labels,
    draw_mark_outlines,
    layout_state_marks,
)
from qscope.game.rendering.overlays.value_map import ValueMap
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.grid_cells import render_grid
from qscope.game.rendering.primitives.placement import OccupiedRegions, create_square_rect, find_piece_rect
from qscope.game.rendering.primitives.theme import DARK_COLOUR
from qscope.game.viewmodels.scene import Scene

from .base import Overlay, WorldView

KEY_ANGLES = {"up": 0.0, "right": math.pi / 2, "down": math.pi, "left": -math.pi / 2, "use": None}
MAX_CELL_SIZE = 150
T = TypeVar("T")


class CellOutline(NamedTuple):
    """An outline around a cell."""

    rect: FRect
    colour: str
    stroke: float


class StaticElements(NamedTuple):
    outlines: list[CellOutline]
    cell_labels: list[CellLabel]
    landmarks: list[FRect]


class RenderedBoard(NamedTuple):
    surface: Surface
    cell_labels: list[CellLabel]


class PieceLayout(NamedTuple):
    """The positions of the pieces and labels after the step animation ends."""

    robot: FRect
    other_pieces: list[FRect]
    cell_labels: list[CellLabel]
    action_labels: list[tuple[FRect, str]]
    occupied: OccupiedRegions
    state_marks: Sequence[PlacedMark] = ()


def _remove_overlapping(rects: list[FRect], cell_labels: list[CellLabel]) -> list[CellLabel]:
    return [cell_label for cell_label in cell_labels if cell_label.rect.collidelist(rects) < 0]


class GridView(WorldView):
    captions: dict[str, str]

    def __init__(self, world: Any) -> None:
        super().__init__(world)
        self.board_rect = FRect()
        self.cell_size = 1.0
        self._cache: dict[str, tuple[Hashable, Any]] = {}

    @property
    def wedge_directions(self) -> list[int]:
        """The wedge index of each action, or an empty list if the value map has no wedges."""
        return []

    @abstractmethod
    def get_robot_radius(self) -> float:
        """Return the robot's radius when no label constrains it."""

    @abstractmethod
    def get_landmark_rects(self) -> list[FRect]:
        """Return the rectangles of goals and hazards, which must not be covered."""

    @abstractmethod
    def draw_pieces(self, canvas: Canvas, scene: Scene, robot_rect: FRect, piece_rects: list[FRect]) -> None:
        """Draw the agent of `scene` in `robot_rect`, and the other pieces in `piece_rects`."""

    def get_other_pieces(self, state: Array) -> list[tuple[Array, float]]:
        """Return the cell and radius of each piece of `state` that is separate from the agent."""
        return []

    def get_cell_outlines(self) -> list[CellOutline]:
        return []

    def create_static_labels(self, canvas: Canvas) -> list[CellLabel]:
        """Return the cell labels that do not depend on the map."""
        return []

    def draw_static_elements(self, canvas: Canvas) -> None:
        """Draw the remaining static elements on `canvas`."""

    def apply_static_colours(self, canvas: Canvas, colours: Array) -> None:
        """Overwrite the entries of `colours` [row, column, wedge] that do not depend on the map."""

    def get_label_angles(self, state: Array) -> list[float | None]:
        """Return the angle from the agent of each action's label in `state`, or None for any angle."""
        return [KEY_ANGLES[action.key] for action in self.world.actions]

    def get_board_area(self, available_rect: FRect) -> FRect:
        """Return the part of `available_rect` that the board may fill."""
        return available_rect

    def get_cell_rect(self, x: float, y: float) -> FRect:
        """Return the canvas rectangle of the cell in column `x` and row `y`."""
        return FRect(
            self.board_rect.left + x * self.cell_size,
            self.board_rect.top + y * self.cell_size,
            self.cell_size,
            self.cell_size,
        )

    def find_nearest_cell(self, point: Point) -> tuple[int, int]:
        """Return the column and row of the cell at `point`, clamped to the board."""
        x = int((point[0] - self.board_rect.left) // self.cell_size)
        y = int((point[1] - self.board_rect.top) // self.cell_size)
        return min(max(x, 0), self.world.width - 1), min(max(y, 0), self.world.height - 1)

    def get_cell_at(self, point: Point) -> tuple[int, int] | None:
        return self.find_nearest_cell(point) if self.board_rect.collidepoint(point) else None

    def _get_cached(self, name: str, key: Hashable, factory: Callable[[], T]) -> T:
        """Return the cached result of `factory` for `name`, recomputed when `key` changes."""
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = key, factory()
        value: T = self._cache[name][1]
        return value

    def draw(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        # Reserve the strip's height even while it is empty, so that the board does not move.
        height = area.height - LEGEND_HEIGHT - self._get_strip_height(area.width)
        self._fit_board(canvas, self.get_board_area(FRect(area.topleft, (area.width, height))))
        self._draw_board(canvas, area, scene, overlay, format_action_labels(scene, self.get_action_names()))

    def _get_strip_height(self, width: float) -> float:
        return get_named_strip_height(self.world.n_actions, width) if self.get_action_names() else STRIP_HEIGHT

    def draw_policy(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        self._fit_board(canvas, FRect(area.topleft, (area.width, area.height - LEGEND_HEIGHT)))
        self._draw_board(canvas, area, scene, overlay, [])

    def _fit_board(self, canvas: Canvas, available_rect: FRect) -> None:
        columns = self.world.width
        rows = self.world.height
        max_cell_size = min(available_rect.width / columns, available_rect.height / rows, MAX_CELL_SIZE)
        self.cell_size = max(1, int(max_cell_size * canvas.scale)) / canvas.scale
        self.board_rect = FRect(0, 0, columns * self.cell_size, rows * self.cell_size)
        self.board_rect.center = available_rect.center

    def _draw_board(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay, labels: list[str]) -> None:
        value_map = overlay.map
        path = overlay.path
        bounds = FRect(area.topleft, (area.width, area.height - LEGEND_HEIGHT))
        layer = self.get_layer_index(scene.state) if value_map and value_map.kind in ("action", "state") else 0

        layout_key = self.world, tuple(area), tuple(self.board_rect), canvas.scale, canvas.theme.panel
        map_key = layout_key, value_map, layer
        state_key = (
            map_key,
            *labels,
            *(keyed_state is not None and keyed_state.tobytes() for keyed_state in (scene.state, scene.previous_state)),
            *((role, observation.tobytes()) for role, observation in scene.state_marks),
        )
        static_elements = self._get_cached(
            "static_elements",
            layout_key,
            lambda: StaticElements(
                self.get_cell_outlines(), self.create_static_labels(canvas), self.get_landmark_rects()
            ),
        )
        surface, cell_labels = self._get_cached(
            "board", map_key, lambda: self._render_board(canvas, value_map, layer, static_elements)
        )
        piece_layout = self._get_cached(
            "piece_layout",
            state_key,
            lambda: self._add_state_marks(
                self._layout_pieces(canvas, bounds, scene, labels, value_map, cell_labels, static_elements),
                scene,
                bounds,
            ),
        )

        top_left = canvas.to_pixel_rect(self.board_rect).topleft
        canvas.surface.blit(surface, top_left)
        if path and scene.status == RUNNING:
            # Use a solid line where the label badges would leave too few dots visible.
            is_solid = self.has_per_action_map and self.cell_size < (
                MIN_WEDGE_CELL_SIZE if self._has_wedges(value_map) else MIN_LABEL_CELL_SIZE
            )
            path_overlay = self._get_cached(
                "path_overlay",
                (map_key, path),
                lambda: PathOverlay(
                    path, self.board_rect, self.cell_size, [cell_label.rect for cell_label in cell_labels], is_solid
                ),
            )
            path_overlay.draw(canvas, surface, top_left)
        for outline in static_elements.outlines:
            canvas.draw_box(outline.rect, outline.colour, self.cell_size / 14, outline.stroke)
        self.draw_static_elements(canvas)
        for x, y in {(state[0], state[1]) for state in scene.updated_states}:
            updated_rect = self.get_cell_rect(x, y).inflate(-1, -1)
            canvas.draw_box(updated_rect, DARK_COLOUR, self.cell_size / 14, stroke=min(4, self.cell_size / 7))
            canvas.draw_box(updated_rect, canvas.theme.best, self.cell_size / 14, stroke=min(2.5, self.cell_size / 10))
        draw_mark_outlines(canvas, piece_layout.state_marks, self.cell_size / 14)
        canvas.surface.fblits([cell_label.blit_args for cell_label in piece_layout.cell_labels])
        self.draw_pieces(canvas, scene, self._interpolate_rect(scene, piece_layout.robot), piece_layout.other_pieces)
        draw_mark_labels(canvas, piece_layout.state_marks)
        canvas.drawn_texts += [cell_label[:2] for cell_label in piece_layout.cell_labels]
        for rect, label in piece_layout.action_labels:
            draw_action_label(canvas, rect, label)
        self.occupied = piece_layout.occupied
        if value_map:
            legend_rect = FRect(
                0, bounds.bottom + 2, max(self.board_rect.width - 4, min(area.width, 420)), LEGEND_HEIGHT - 2
            )
            legend_rect.centerx = area.centerx
            draw_legend(canvas, legend_rect, value_map.caption or self.captions[value_map.kind], value_map)

    def _interpolate_rect(self, scene: Scene, robot_rect: FRect) -> FRect:
        if scene.previous_state is None:
            return robot_rect
        previous_offset = Vector2(*(scene.previous_state[:2] - scene.state[:2]).tolist())
        if max(abs(previous_offset.x), abs(previous_offset.y)) <= 3:
            return robot_rect.move(previous_offset * self.cell_size * (1 - scene.interpolation))
        return robot_rect

    def _has_wedges(self, value_map: ValueMap | None) -> bool:
        return bool(value_map and self.has_per_action_map and value_map.kind == "value")

    def _render_board(
        self, canvas: Canvas, value_map: ValueMap | None, layer: int, static_elements: StaticElements
    ) -> RenderedBoard:
        has_wedges = self._has_wedges(value_map)
        value_mask = np.zeros((self.world.height, self.world.width), bool)
        colours = np.empty((*value_mask.shape, 4, 3), np.uint8)
        colours[:] = pygame.Color(canvas.theme.floor)[:3]
        if value_map:
            value_mask = ~np.isnan(value_map.cell_values)
            cell_values = value_map.q[:, :, 0] if has_wedges else value_map.get_layer_values(layer)[..., None]
            cell_colours = colours[value_mask]
            cell_colours[:, self.wedge_directions if has_wedges else slice(None)] = value_map.get_colours(
                cell_values[value_mask]
            )
            colours[value_mask] = cell_colours
        self.apply_static_colours(canvas, colours)
        surface = render_grid(colours, canvas.to_pixels(self.cell_size), value_mask & has_wedges, canvas.theme.panel)
        symbols = self.get_action_symbols(layer)
        cell_labels = (
            create_cell_labels(canvas, symbols, self.board_rect, value_map, layer, colours, self.wedge_directions)
            if value_map
            else []
        )
        return RenderedBoard(surface, cell_labels + static_elements.cell_labels)

    def _layout_pieces(
        self,
        canvas: Canvas,
        bounds: FRect,
        scene: Scene,
        labels: list[str],
        value_map: ValueMap | None,
        cell_labels: list[CellLabel],
        static_elements: StaticElements,
    ) -> PieceLayout:
        has_map_labels = len(cell_labels) > len(static_elements.cell_labels)
        cell = self.get_cell_rect(*scene.state[:2])
        radius = self.get_robot_radius()
        robot_rect = None
        if (
            labels
            and self._has_wedges(value_map)
            and self.cell_size >= MIN_WEDGE_CELL_SIZE
            and (readout := format_readout(scene))
        ):
            wedge_labels = create_wedge_labels(canvas, cell, self.wedge_directions, readout)
            merged_labels = wedge_labels + _remove_overlapping(
                [cell_label.rect for cell_label in wedge_labels], cell_labels
            )
            if robot_rect := self._find_piece_rect(cell, radius, merged_labels):
                cell_labels = merged_labels
                labels = []
        robot_rect = (
            robot_rect or self._find_piece_rect(cell, radius, cell_labels) or create_square_rect(cell.center, radius)
        )
        piece_rects = [
            self._find_piece_rect(self.get_cell_rect(*position), size, cell_labels)
            or create_square_rect(self.get_cell_rect(*position).center, size)
            for position, size in self.get_other_pieces(scene.state)
        ]
        pieces = [robot_rect, *piece_rects]
        cell_labels = _remove_overlapping(pieces, cell_labels)
        occupied = OccupiedRegions(
            pieces,
            [cell_label.rect for cell_label in cell_labels if not cell_label.is_arrow] + static_elements.landmarks,
            [cell_label.rect for cell_label in cell_labels if cell_label.is_arrow],
            self.board_rect,
        )
        if not labels:
            return PieceLayout(robot_rect, piece_rects, cell_labels, [], occupied)

        rects = None
        if not has_map_labels:  # between map labels they would fit intermittently, and so change position often
            rects = layout_adjacent(
                canvas, labels, self.get_label_angles(scene.state), robot_rect, bounds, [*pieces, *occupied.required]
            )
        strip = FRect(bounds.left, self.board_rect.bottom, bounds.width, self._get_strip_height(bounds.width))
        rects = rects or layout_strip(canvas, labels, strip)
        action_labels = list(zip(rects, labels, strict=True))
        return PieceLayout(
            robot_rect, piece_rects, cell_labels, action_labels, occupied._replace(pieces=pieces + rects)
        )

    def _add_state_marks(self, layout: PieceLayout, scene: Scene, bounds: FRect) -> PieceLayout:
        """Return `layout` with the state marks of `scene`, and without the cell labels that their labels cover."""
        if not scene.state_marks:
            return layout
        occupied = layout.occupied
        marks = layout_state_marks(
            scene.state_marks,
            lambda observation: self.get_cell_rect(*observation[:2]).inflate(-1, -1),
            bounds,
            [*occupied.pieces, *occupied.required],
            [rect for rect, _ in layout.action_labels],
            [cell_label.rect for cell_label in layout.cell_labels],
        )
        label_rects = [mark.label for mark in marks]
        return layout._replace(
            cell_labels=_remove_overlapping(label_rects, layout.cell_labels),
            occupied=occupied._replace(pieces=[*occupied.pieces, *label_rects]),
            state_marks=marks,
        )

    def _find_piece_rect(self, cell: FRect, radius: float, cell_labels: list[CellLabel]) -> FRect | None:
        label_rects = [label.rect for label in cell_labels if cell.colliderect(label.rect) and not label.is_hideable]
        return find_piece_rect(cell, radius, label_rects)
