"""The MountainCar view, with a map of position against velocity."""

import math

import numpy as np
from pygame import FRect, Vector2

from qscope.core.mdp import Array
from qscope.game.rendering.overlays.action_labels import (
    LABEL_HEIGHT,
    draw_action_label,
    format_action_labels,
    measure_action_label,
)
from qscope.game.rendering.overlays.action_map import ActionMap, colour_best_actions
from qscope.game.rendering.overlays.value_map import ValueMap
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.theme import DIVERGING_RAMP, GOAL_RED, ROBOT_BLUE
from qscope.game.viewmodels.formatting import format_fixed
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds.classic_control.mountain_car import GOAL_POSITION, MAX_POSITION, MAX_SPEED, MIN_POSITION

from .base import MapAxis
from .plane import PlaneView

POSITION, VELOCITY = range(2)
ACTION_PALETTE = np.array([DIVERGING_RAMP[0], (150, 156, 168), DIVERGING_RAMP[2]], np.uint8)  # per action
SKY_HEIGHT = 40  # space above the terrain
LABEL_ROW_HEIGHT = LABEL_HEIGHT + 10  # space below the terrain


class MountainCarView(PlaneView):
    drag_hint = "Drag the car, or the dot on the map"
    fields = (POSITION, VELOCITY)
    world_height_fraction = 0.42
    axes = MapAxis("position", MIN_POSITION, MAX_POSITION), MapAxis("velocity", MAX_SPEED, -MAX_SPEED)
    tick_labels = ("−1.2", "position", "0.6"), ("0.07", "velocity", "−0.07")
    captions = {"value": "Best Q", "action": "Best action", "visits": "Visits"}

    def format_state_fields(self, state: Array) -> list[tuple[str, str]]:
        return [
            ("Position", format_fixed(state[POSITION], 3, signed=True)),
            ("Velocity", format_fixed(state[VELOCITY], 4, signed=True)),
        ]

    @property
    def _terrain_rect(self) -> FRect:
        """The terrain's rectangle. It has the map's width, so that the car aligns with its map marker."""
        left = self.map_rect.left if self.map_rect else self.world_rect.left
        sky_height = min(SKY_HEIGHT, self.world_rect.height / 6)
        return FRect(
            left,
            self.world_rect.top + sky_height,
            self.world_rect.right - left,
            self.world_rect.height - sky_height - LABEL_ROW_HEIGHT - 8,
        )

    def _get_ground_point(self, position: float) -> Vector2:
        terrain_rect = self._terrain_rect
        fraction = (position - MIN_POSITION) / (MAX_POSITION - MIN_POSITION)
        return Vector2(
            terrain_rect.left + fraction * terrain_rect.width,
            terrain_rect.centery - math.sin(3 * position) * terrain_rect.height / 2,
        )

    def draw_world(self, canvas: Canvas, scene: Scene, state: Array) -> None:
        theme = canvas.theme
        terrain_rect = self._terrain_rect
        ground_points = [
            tuple(self._get_ground_point(position)) for position in np.linspace(MIN_POSITION, MAX_POSITION, 60)
        ]
        canvas.draw_polygon(
            [
                *ground_points,
                (terrain_rect.right, terrain_rect.bottom + 8),
                (terrain_rect.left, terrain_rect.bottom + 8),
            ],
            theme.raised,
        )
        canvas.draw_line(ground_points, theme.dim, 2)
        scale = min(1.0, terrain_rect.width / 480, terrain_rect.height / 90)
        flag_base = self._get_ground_point(GOAL_POSITION)
        flag_top = flag_base - (0, 36 * scale)
        canvas.draw_line([tuple(flag_base), tuple(flag_top)], theme.text, 2)
        canvas.draw_polygon([flag_top, flag_top + Vector2(20, 7) * scale, flag_top + Vector2(0, 14) * scale], GOAL_RED)
        car_position = self._get_ground_point(state[POSITION])
        tangent = (
            self._get_ground_point(state[POSITION] + 0.01) - self._get_ground_point(state[POSITION] - 0.01)
        ).normalize() * scale
        normal = Vector2(tangent.y, -tangent.x)
        body_outline = ((-19, 6), (19, 6), (19, 14), (10, 16), (6, 24), (-9, 24), (-13, 16), (-19, 14))
        canvas.draw_polygon([car_position + tangent * x + normal * y for x, y in body_outline], ROBOT_BLUE)
        for x in (-11, 11):
            wheel = car_position + tangent * x + normal * 6
            canvas.draw_circle((wheel.x, wheel.y), 5.5 * scale, theme.text)
        if scene.action_scores is not None:
            for index, label in enumerate(format_action_labels(scene)):
                rect = FRect(
                    0, self.world_rect.bottom - LABEL_HEIGHT - 2, measure_action_label(canvas, label), LABEL_HEIGHT
                )
                rect.centerx = terrain_rect.centerx + (index - 1) * min(terrain_rect.width / 3, 140)
                draw_action_label(canvas, rect, label)

    def colour_actions(self, value_map: ValueMap) -> ActionMap:
        return colour_best_actions(value_map, [action.label for action in self.world.actions], ACTION_PALETTE)

    def find_drag_target(self, point: Point, state: Array) -> str | None:
        return "car" if self.world_rect.collidepoint(point) else super().find_drag_target(point, state)

    def apply_drag(self, drag_target: str, point: Point, state: Array) -> Array:
        fraction = (point[0] - self._terrain_rect.left) / self._terrain_rect.width
        new_state = (
            np.array([MIN_POSITION + fraction * (MAX_POSITION - MIN_POSITION), 0])
            if drag_target == "car"
            else super().apply_drag(drag_target, point, state)
        )
        new_state[POSITION] = min(max(new_state[POSITION], MIN_POSITION), GOAL_POSITION - 0.01)
        return new_state
