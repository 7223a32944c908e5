"""The Fetch view."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from pygame import FRect, Vector2

from qscope.core.mdp import Array
from qscope.game.rendering.overlays.cell_labels import MIN_CORNER_CELL_SIZE
from qscope.game.rendering.primitives import sprites
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.theme import DARK_COLOUR, GOAL_RED
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds.fetch.world import BALL_X, BALL_Y, HAS_BALL, HEADING, X, Y

from .grid import GridView

MIN_GOAL_TAG_CELL_SIZE = 56  # the smallest cell that fits the GOAL tag
SIDE_MARGIN = 50
TOP_MARGIN = 12  # for the labels of a robot at the edge; omitted if the cells would be too small
COMPASS_POINTS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
HEADING_ARROWS = "↑↗→↘↓↙←↖"
PICK_UP_SYMBOL = "●"


class FetchView(GridView):
    drag_hint = "Drag robot or ball; wheel turns"
    captions = {
        "value": "Best Q of any heading, with the ball where it is now",
        "action": "↺ ↻ turn; arrows move; ● pick up, at this heading",
        "visits": "Visits, with the ball where it is now",
        "error": "Mean |Q − Q*|, with the ball where it is now",
    }

    def __init__(self, world: Any) -> None:
        super().__init__(world)
        if world.heading_count == 1:
            self.drag_hint = "Drag robot or ball"
            self.captions = self.captions | {
                "value": "Best Q, with the ball where it is now",
                "action": "Arrows move; ● pick up, with the ball where it is now",
            }

    def get_map_note(self, state: Array) -> str:
        heading_note = f", facing {COMPASS_POINTS[int(state[HEADING])]}; ↺ ↻ turn, arrows move, ● picks up"
        return ", with the ball at B" + (heading_note if self.world.heading_count > 1 else "")

    def get_action_names(self) -> list[str] | None:
        return [action.label for action in self.world.actions] if self.world.heading_count > 1 else None

    def get_action_symbols(self, layer: int) -> list[str]:
        if self.world.heading_count == 1:
            return [*HEADING_ARROWS[::2], PICK_UP_SYMBOL]
        return ["↺", "↻", HEADING_ARROWS[layer], HEADING_ARROWS[(layer + 4) % 8], PICK_UP_SYMBOL]

    def get_map_landmarks(self, state: Array) -> dict[tuple[int, int], tuple[str, str]]:
        return {
            **dict.fromkeys(self.world.goal_cells, ("G", GOAL_RED)),
            (int(state[BALL_X]), int(state[BALL_Y])): ("B", GOAL_RED),
        }

    def get_map_key(self, state: Array) -> Hashable:
        return None if state[HAS_BALL] else (state[BALL_X], state[BALL_Y])

    def get_map_states(self, state: Array) -> tuple[Array, Array]:
        world = self.world
        states = np.tile(state, (world.height, world.width, world.heading_count, 1))
        states[..., Y], states[..., X], states[..., HEADING] = np.indices(states.shape[:3])
        nonterminal_mask = np.ones(states.shape[:3], bool)
        if state[HAS_BALL]:
            states[..., [BALL_X, BALL_Y]] = states[..., [X, Y]]
            for x, y in world.goal_cells:
                nonterminal_mask[y, x] = False
        return states, nonterminal_mask

    def get_layer_index(self, state: Array) -> int:
        return int(state[HEADING])

    def get_label_angles(self, state: Array) -> list[float | None]:
        if self.world.heading_count == 1:
            return super().get_label_angles(state)
        heading_angle = state[HEADING] * math.pi / 4
        return [heading_angle - math.pi / 2, heading_angle + math.pi / 2, heading_angle, heading_angle + math.pi, None]

    def get_board_area(self, available_rect: FRect) -> FRect:
        inner_rect = FRect(
            available_rect.left + SIDE_MARGIN,
            available_rect.top + TOP_MARGIN,
            available_rect.width - 2 * SIDE_MARGIN,
            available_rect.height - TOP_MARGIN,
        )
        cell_size = min(inner_rect.width / self.world.width, inner_rect.height / self.world.height)
        return inner_rect if cell_size >= MIN_GOAL_TAG_CELL_SIZE else available_rect

    def get_robot_radius(self) -> float:
        return self.cell_size * (0.34 if self.cell_size >= MIN_CORNER_CELL_SIZE else 0.45)

    def _get_goal_tag_rect(self, x: int, y: int) -> FRect:
        cell = self.get_cell_rect(x, y)
        return FRect(cell.centerx - 23, cell.bottom - self.cell_size / 52 - 17, 46, 17)

    def get_landmark_rects(self) -> list[FRect]:
        return [
            self._get_goal_tag_rect(x, y) if self.cell_size >= MIN_GOAL_TAG_CELL_SIZE else self.get_cell_rect(x, y)
            for x, y in self.world.goal_cells
        ]

    def draw_static_elements(self, canvas: Canvas) -> None:
        for x, y in self.world.goal_cells:
            cell = self.get_cell_rect(x, y).inflate(-self.cell_size / 26, -self.cell_size / 26)
            canvas.draw_box(cell, GOAL_RED, self.cell_size / 14, stroke=max(2, self.cell_size / 28))
            if self.cell_size >= MIN_GOAL_TAG_CELL_SIZE:
                tag = self._get_goal_tag_rect(x, y)
                canvas.draw_box(tag, GOAL_RED, 4)
                canvas.draw_text("GOAL", *tag.center, 11, DARK_COLOUR, bold=True, align=0.5)
            else:
                canvas.draw_polygon(
                    [cell.bottomleft, cell.bottomright, (cell.centerx, cell.bottom - self.cell_size / 4)], GOAL_RED
                )

    def get_other_pieces(self, state: Array) -> list[tuple[Array, float]]:
        is_separate = not state[HAS_BALL] and (state[X], state[Y]) != (state[BALL_X], state[BALL_Y])
        return [(state[[BALL_X, BALL_Y]], self.get_robot_radius() * 0.53)] if is_separate else []

    def draw_pieces(self, canvas: Canvas, scene: Scene, robot_rect: FRect, piece_rects: list[FRect]) -> None:
        state = scene.state
        centre = robot_rect.center
        size = robot_rect.width * 0.85  # leaves a margin for an adjacent ball
        degrees = None
        if self.world.heading_count > 1:
            heading_change = (
                0 if scene.previous_state is None else (state[HEADING] - scene.previous_state[HEADING] + 4) % 8 - 4
            )
            degrees = round((state[HEADING] - heading_change * (1 - scene.interpolation)) * 5) * 9 % 360
        if state[HAS_BALL]:
            heading_angle = math.radians(degrees or 0)
            ball_rect = FRect(0, 0, size * 0.46, size * 0.46)
            ball_rect.center = (
                centre[0] + math.sin(heading_angle) * size * 0.35,
                centre[1] - math.cos(heading_angle) * size * 0.35,
            )
            canvas.draw_circle(centre, size * 0.52 + 1, DARK_COLOUR, stroke=4)
            canvas.draw_circle(centre, size * 0.52, canvas.theme.best, stroke=2)
        elif piece_rects:
            ball_rect = piece_rects[0]
        else:
            ball_rect = FRect(0, 0, size * 0.56, size * 0.56)
            ball_rect.center = self.get_cell_rect(state[BALL_X], state[BALL_Y]).center
            # Offset the ball, so that it stays partly visible under the robot.
            ball_rect.move_ip(
                (Vector2(robot_rect.move(size * 0.3, -size * 0.3).center) - ball_rect.center) * scene.interpolation
            )
        canvas.draw_sprite(sprites.render_robot(max(4, canvas.to_pixels(size)), degrees), centre)
        canvas.draw_sprite(sprites.render_ball(max(4, canvas.to_pixels(ball_rect.width))), ball_rect.center)

    def find_drag_target(self, point: Point, state: Array) -> str | None:
        cell = self.get_cell_at(point)
        robot_cell_rect = self.get_cell_rect(state[X], state[Y])
        if cell == (state[BALL_X], state[BALL_Y]) and not (
            robot_cell_rect.inflate(-self.cell_size / 2, -self.cell_size / 2).collidepoint(point)
        ):
            return "ball"
        return "robot" if cell else None

    def apply_drag(self, drag_target: str, point: Point, state: Array) -> Array:
        new_state = state.copy()
        cell = self.find_nearest_cell(point)
        if drag_target == "robot":
            new_state[[X, Y]] = cell
        if drag_target == "ball" or state[HAS_BALL]:
            new_state[[BALL_X, BALL_Y]] = cell
            new_state[HAS_BALL] = drag_target == "robot" and cell not in self.world.goal_cells
        return new_state

    def apply_rotation(self, state: Array, wheel_steps: int) -> Array:
        new_state = state.copy()
        new_state[HEADING] = (state[HEADING] + wheel_steps) % self.world.heading_count
        return new_state
