"""The maze view, which draws each cell's four Q-values as wedges."""

import numpy as np
import pygame
from pygame import FRect

from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS, Array
from qscope.game.rendering.overlays.cell_labels import MIN_WEDGE_CELL_SIZE, CellLabel, create_cell_label, fit_text_size
from qscope.game.rendering.overlays.route_overlay import draw_cursor, draw_route
from qscope.game.rendering.primitives import sprites
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.theme import DARK_COLOUR, LIGHT_COLOUR, REWARD_GOLD, REWARD_OUTLINE
from qscope.game.viewmodels.formatting import format_number
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds.maze.spec import START
from qscope.game.worlds.maze.world import RESTART_CELL, WALL_CELL

from .grid import CellOutline, GridView

CELL_COLOURS = {TERMINATED_SUCCESS: "#f3f0c8", TERMINATED: "#7a1f24", RESTART_CELL: "#5c2a1c"}
CELL_SYMBOLS = {TERMINATED_SUCCESS: "★", TERMINATED: "✗", RESTART_CELL: "↺"}
MAX_MARKED_CELLS = 300
MIN_REWARD_CELL_SIZE = 34
MAX_MARKED_STARTS = 4
ROBOT_BODY_FRACTION = 0.78  # body diameter as a fraction of the sprite size


class MazeView(GridView):
    has_per_action_map = True
    drag_hint = "Drag the agent"
    captions = {
        "value": "Q of each move, as wedges",
        "action": "Best move, on its Q",
        "visits": "Visits",
        "error": "Mean |Q − Q*|",
    }

    def get_map_states(self, state: Array) -> tuple[Array, Array]:
        states = self.world.states.reshape(self.world.height, self.world.width, 1, 2)
        return states, self.world.cell_types[..., None] == 0

    @property
    def wedge_directions(self) -> list[int]:
        return self.world.action_directions

    def get_map_note(self, state: Array) -> str:
        spec = self.world.spec
        slip_note = f", with slip {format_number(spec.slip)}" if spec.slip else ""
        wind_note = "; the wind is under each column" if any(spec.wind) else ""
        return slip_note + wind_note

    def get_column_labels(self) -> list[str]:
        return [f"{'↑' if wind > 0 else '↓'}{abs(wind)}" if wind else "" for wind in self.world.spec.wind]

    def get_map_landmarks(self, state: Array) -> dict[tuple[int, int], tuple[str, str]]:
        landmarks = {(x, y): ("S", "") for y, x in np.argwhere(self.world.symbols == START).tolist()}
        landmarks = landmarks if len(landmarks) <= MAX_MARKED_STARTS else {}
        for y, x in np.argwhere(np.isin(self.world.cell_types, list(CELL_SYMBOLS))).tolist():
            reward = self.world.spec.legend[self.world.symbols[y, x]].reward
            landmarks[x, y] = (
                self.world.symbols[y, x] + ("" if reward is None else f"\nreward\n{format_number(reward)}"),
                CELL_COLOURS[self.world.cell_types[y, x]],
            )
        return landmarks

    def apply_static_colours(self, canvas: Canvas, colours: Array) -> None:
        for cell_type, colour in {**CELL_COLOURS, WALL_CELL: canvas.theme.wall}.items():
            colours[self.world.cell_types == cell_type] = pygame.Color(colour)[:3]

    def get_robot_radius(self) -> float:
        return max(14, min(self.cell_size * 0.8, 44)) * ROBOT_BODY_FRACTION / 2

    def _find_reward_cells(self) -> list[tuple[int, int]]:
        symbols = [symbol for symbol, cell in self.world.spec.legend.items() if cell.reward is not None]
        return [(x, y) for y, x in np.argwhere(np.isin(self.world.symbols, symbols))[:MAX_MARKED_CELLS].tolist()]

    def get_landmark_rects(self) -> list[FRect]:
        return [
            self.get_cell_rect(x, y)
            for y, x in np.argwhere(np.isin(self.world.cell_types, list(CELL_SYMBOLS))).tolist()
        ]

    def get_cell_outlines(self) -> list[CellOutline]:
        outlines = []
        stroke = 2 if self.cell_size >= 22 else 1
        start_mask = self.world.symbols == START
        is_every_cell_start = (
            start_mask.sum() > MAX_MARKED_STARTS and start_mask[self.world.cell_types == RUNNING].all()
        )
        for y, x in [] if is_every_cell_start else np.argwhere(start_mask)[:MAX_MARKED_CELLS].tolist():
            # Of a dark outer and a light inner outline, one is visible against any theme and value.
            outlines += [
                CellOutline(self.get_cell_rect(x, y).inflate(2 * stroke, 2 * stroke), DARK_COLOUR, 2 * stroke),
                CellOutline(self.get_cell_rect(x, y), LIGHT_COLOUR, stroke),
            ]
        for x, y in self._find_reward_cells():
            if self.world.cell_types[y, x] == TERMINATED_SUCCESS:
                outlines.append(CellOutline(self.get_cell_rect(x, y).inflate(-1, -1), REWARD_OUTLINE, stroke))
            elif self.world.cell_types[y, x] == RUNNING and self.cell_size >= 14:
                outlines += [
                    CellOutline(self.get_cell_rect(x, y), DARK_COLOUR, stroke + 1),
                    CellOutline(self.get_cell_rect(x, y), REWARD_GOLD, stroke),
                ]
        return outlines

    def create_static_labels(self, canvas: Canvas) -> list[CellLabel]:
        world = self.world
        labels = []
        size = min(15, self.cell_size / 3.3)
        for x, y in self._find_reward_cells() if self.cell_size >= 14 else ():
            cell = self.get_cell_rect(x, y)
            cell_type = int(world.cell_types[y, x])
            reward = world.spec.legend[world.symbols[y, x]].reward
            text_colour = DARK_COLOUR if cell_type == TERMINATED_SUCCESS else LIGHT_COLOUR
            reward_text = ("+" if reward > 0 else "") + format_number(reward)
            reward_size = fit_text_size(
                canvas, reward_text, size if cell_type in CELL_SYMBOLS else min(size, 11), self.cell_size - 6, bold=True
            )
            if self.cell_size < MIN_REWARD_CELL_SIZE or not reward_size:
                if cell_type in CELL_SYMBOLS:
                    labels.append(
                        create_cell_label(
                            canvas,
                            CELL_SYMBOLS[cell_type],
                            cell.center,
                            self.cell_size * 0.6,
                            text_colour,
                            is_hideable=True,
                        )
                    )
            elif cell_type in CELL_SYMBOLS:
                symbol_centre = (cell.centerx, cell.centery - size * 0.65)
                reward_centre = (cell.centerx, cell.centery + size * 0.8)
                labels.append(
                    create_cell_label(
                        canvas, CELL_SYMBOLS[cell_type], symbol_centre, size * 1.1, text_colour, is_hideable=True
                    )
                )
                labels.append(
                    create_cell_label(canvas, reward_text, reward_centre, reward_size, text_colour, bold=True)
                )
            else:
                centre = cell.centerx, cell.bottom - reward_size / 2 - 2
                if self.cell_size >= MIN_WEDGE_CELL_SIZE:  # between the labels of the left and bottom wedges
                    centre = (
                        cell.left + canvas.measure_text(reward_text, reward_size, True) / 2 + 8,
                        cell.top + self.cell_size * 0.68,
                    )
                labels.append(
                    create_cell_label(
                        canvas, reward_text, centre, reward_size, REWARD_GOLD, bold=True, background=DARK_COLOUR
                    )
                )
        for x, label in enumerate(self.get_column_labels() if self.cell_size >= 22 else ()):
            if label:
                centre = self.get_cell_rect(x, 0).centerx, self.board_rect.top - 8
                labels.append(create_cell_label(canvas, label, centre, 12, canvas.theme.text))
        return labels

    def draw_pieces(self, canvas: Canvas, scene: Scene, robot_rect: FRect, piece_rects: list[FRect]) -> None:
        draw_route(canvas, [self.get_cell_rect(*cell) for cell in scene.route])
        if scene.cursor:
            draw_cursor(canvas, self.get_cell_rect(*scene.cursor))
        canvas.draw_sprite(
            sprites.render_robot(max(4, canvas.to_pixels(robot_rect.width / ROBOT_BODY_FRACTION)), None),
            robot_rect.center,
        )

    def find_drag_target(self, point: Point, state: Array) -> str | None:
        return "agent" if self.get_cell_at(point) else None

    def apply_drag(self, drag_target: str, point: Point, state: Array) -> Array:
        x, y = self.find_nearest_cell(point)
        return np.array([x, y], float) if self.world.cell_types[y, x] == 0 else state
