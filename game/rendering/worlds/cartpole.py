"""The CartPole view, with a map of pole angle against angular velocity."""

import math

import numpy as np
from pygame import FRect, Vector2

from qscope.core.mdp import TERMINATED, Array
from qscope.game.rendering.overlays.action_labels import (
    LABEL_HEIGHT,
    draw_action_label,
    format_action_labels,
    measure_action_label,
)
from qscope.game.rendering.overlays.action_map import ActionMap, LegendEntry
from qscope.game.rendering.overlays.value_map import ValueMap
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.theme import DIVERGING_RAMP, ROBOT_BLUE, apply_colour_ramp
from qscope.game.viewmodels.formatting import format_fixed
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds.classic_control.cartpole import MAX_ANGLE, MAX_POSITION

from .base import MapAxis
from .plane import PlaneView

POSITION, VELOCITY, ANGLE, ANGULAR_VELOCITY = range(4)
MAX_ANGULAR_VELOCITY = 2.0
MAX_THUMBNAIL_WIDTH = 295


class CartPoleView(PlaneView):
    default_map = "action"
    drag_hint = "Click by the pole to poke it"
    fields = (ANGLE, ANGULAR_VELOCITY)
    pivot = (0.0, 0.0)
    axes = (
        MapAxis("angle, rad", -MAX_ANGLE, MAX_ANGLE),
        MapAxis("angular velocity, rad/s", MAX_ANGULAR_VELOCITY, -MAX_ANGULAR_VELOCITY),
    )
    tick_labels = ("−12°", "angle", "12°"), ("2 rad/s", "ω", "−2")
    captions = {
        "value": "Best Q, at this position and velocity",
        "action": "Best action, at this position and velocity",
        "visits": "Visits, at this position and velocity",
    }

    def get_map_note(self, state: Array) -> str:
        return ", with the cart near the middle and nearly at rest"

    def format_state_fields(self, state: Array) -> list[tuple[str, str]]:
        return [
            ("Position", f"{format_fixed(state[POSITION], signed=True)} m"),
            ("Velocity", f"{format_fixed(state[VELOCITY], signed=True)} m/s"),
            ("Angle", f"{format_fixed(math.degrees(state[ANGLE]), 1, signed=True)}°"),
            ("Angular velocity", f"{format_fixed(state[ANGULAR_VELOCITY], signed=True)} rad/s"),
        ]

    def draw_world(self, canvas: Canvas, scene: Scene, state: Array) -> None:
        theme = canvas.theme
        track = self.world_rect
        # A narrow track leaves space for the action labels beside the cart, unless it is only a thumbnail.
        scale = min(1.0, track.width / (520 if track.width > MAX_THUMBNAIL_WIDTH else 290), track.height / 220)
        cart = FRect(0, 0, 84 * scale, 32 * scale)
        ground_y = track.bottom - 10
        max_offset = track.width / 2 - cart.width / 2 - 6
        cart.midbottom = (
            track.centerx + np.clip(state[POSITION] / MAX_POSITION, -1, 1) * max_offset,
            ground_y - 10 * scale,
        )
        self.pivot = cart.midtop
        pivot = Vector2(self.pivot)
        pole_length = min(cart.top - track.top - 8, cart.width * 2.6)
        limit_points = [pivot + Vector2(0, -pole_length - 6).rotate_rad(side * MAX_ANGLE) for side in (-1, 1)]
        canvas.draw_polygon([pivot, *limit_points], canvas.blend_colour(theme.accent, 0.2))
        canvas.fill_rect(FRect(track.left, ground_y, track.width, 3), theme.wall)
        for x in (track.left, track.right - 4):
            canvas.draw_box(FRect(x, ground_y - 28 * scale, 4, 28 * scale + 3), theme.bad, 2)
        pole_axis = Vector2(0, -pole_length).rotate_rad(state[ANGLE])
        pole_normal = Vector2(4.5 * scale, 0).rotate_rad(state[ANGLE])
        pole_corners = [
            pivot - pole_normal,
            pivot + pole_normal,
            pivot + pole_normal + pole_axis,
            pivot - pole_normal + pole_axis,
        ]
        canvas.draw_polygon(pole_corners, theme.bad if scene.status == TERMINATED else theme.pole)
        canvas.draw_box(cart, theme.text, 7 * scale)
        for side in (-1, 1):
            canvas.draw_circle((cart.centerx + side * 25 * scale, ground_y - 9 * scale), 9 * scale, theme.dim)
        canvas.draw_circle(self.pivot, 7 * scale, ROBOT_BLUE)
        if scene.action_scores is not None:
            labels = format_action_labels(scene)
            for side, label in zip((-1, 1), labels, strict=True):
                rect = FRect(0, 0, measure_action_label(canvas, label), LABEL_HEIGHT)
                rect.center = cart.centerx + side * (cart.width / 2 + 12 + rect.width / 2), cart.centery
                if not track.inflate(-12, 0).contains(rect):  # at the track's end, move above the other label
                    rect.center = 2 * cart.centerx - rect.centerx, rect.centery - LABEL_HEIGHT - 5
                draw_action_label(canvas, rect, label)

    def colour_actions(self, value_map: ValueMap) -> ActionMap:
        """Colour `value_map` by best action, fading to the tie colour as the two Q-values converge."""
        difference = value_map.q[:, :, 0, 1] - value_map.q[:, :, 0, 0]
        scale = np.median(np.abs(difference[difference != 0])) if difference.any() else 1
        left, right = (action.label for action in self.world.actions)
        legend = [
            LegendEntry(label, colour) for label, colour in zip((left, "Near tie", right), DIVERGING_RAMP, strict=True)
        ]
        return ActionMap(apply_colour_ramp(0.5 + 0.5 * np.tanh(difference / scale), DIVERGING_RAMP), legend)

    def find_drag_target(self, point: Point, state: Array) -> str | None:
        if self.world_rect.collidepoint(point):
            return "poke" if point[1] < self.pivot[1] else "cart"
        return super().find_drag_target(point, state)

    def apply_drag(self, drag_target: str, point: Point, state: Array) -> Array:
        new_state = state.copy()
        track = self.world_rect
        if drag_target == "poke":
            new_state = self.world.controls.apply_impulse(state, 1 if point[0] < self.pivot[0] else -1)
        elif drag_target == "cart":
            new_state[POSITION] = (
                np.clip((point[0] - track.centerx) / (track.width / 2 - 48), -0.98, 0.98) * MAX_POSITION
            )
        else:
            return super().apply_drag(drag_target, point, state)
        return new_state
