"""The Munch view: interpolated pieces, action labels that avoid the ghosts, and event animations."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from pygame import FRect, Surface, Vector2

from qscope.core.mdp import TERMINATED, TERMINATED_SUCCESS, Array
from qscope.game.rendering.overlays.action_label_layout import STRIP_HEIGHT, layout_radial, layout_strip
from qscope.game.rendering.overlays.action_labels import draw_action_label, format_action_labels
from qscope.game.rendering.overlays.state_marks import draw_mark_labels, draw_mark_outlines, layout_state_marks
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.placement import OccupiedRegions, create_square_rect
from qscope.game.rendering.primitives.theme import LOOP_RED, REWARD_GOLD
from qscope.game.viewmodels.network.state_slice import StateSlice
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds.munch.board import DIRECTION_OFFSETS
from qscope.game.worlds.munch.dynamics import FIRST_GHOST, GHOST_REWARD, GHOST_SIZE, HEADING, NO_HEADING, SCARED_TIMER

from . import munch_sprites as sprites
from .base import Overlay, WorldView
from .grid import KEY_ANGLES

DOT_COLOUR = "#ffe9b0"
POWER_COLOUR = "#5cd6a6"
MIN_LABEL_CELL_SIZE = 32  # with smaller cells, labels would hide the corridors, so they are drawn below the board
MAX_CELL_SIZE = 72
EFFECT_SECONDS = 0.8
BLINK_STEPS = 8


class MunchView(WorldView):
    has_map = False
    has_path = False
    drag_hint = "Drag the robot or a ghost"

    def __init__(self, world: Any) -> None:
        super().__init__(world)
        self.board_rect = FRect()
        self.cell_size = 1.0
        self._wall_cache: tuple[Hashable, Surface | None] = None, None
        self._heading = NO_HEADING

    def create_state_slice(self, observation: Array) -> StateSlice:
        """Return `observation` with the player in each cell of the board."""
        states = np.tile(observation, (self.world.height, self.world.width, 1))
        states[..., 1], states[..., 0] = np.indices(states.shape[:2])
        return StateSlice(states, ~self.world.wall_mask, "the player's cell", is_board=True)

    def _get_cell_centre(self, cell: Any) -> Point:
        x = self.board_rect.left + (cell[0] + 0.5) * self.cell_size
        y = self.board_rect.top + (cell[1] + 0.5) * self.cell_size
        return x, y

    def _get_cell_rect(self, cell: Any) -> FRect:
        return create_square_rect(self._get_cell_centre(cell), self.cell_size / 2)

    def _interpolate_position(self, scene: Scene, state_offset: int) -> Point:
        current_centre = self._get_cell_centre(scene.state[state_offset : state_offset + 2].tolist())
        previous_centre = (
            current_centre
            if scene.previous_state is None
            else self._get_cell_centre(scene.previous_state[state_offset : state_offset + 2].tolist())
        )
        x, y = Vector2(previous_centre).lerp(current_centre, scene.interpolation)
        return (x, y) if math.dist(previous_centre, current_centre) < 1.5 * self.cell_size else current_centre

    def draw(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        world = self.world
        max_cell_size = min(area.width / world.width, area.height / world.height, MAX_CELL_SIZE)
        has_label_strip = max_cell_size < MIN_LABEL_CELL_SIZE
        if has_label_strip:
            area = FRect(area.topleft, (area.width, area.height - STRIP_HEIGHT))
            max_cell_size = min(max_cell_size, area.height / world.height)
        cell_pixels = max(1, int(max_cell_size * canvas.scale))
        self.cell_size = cell_pixels / canvas.scale
        self.board_rect = FRect(0, 0, world.width * self.cell_size, world.height * self.cell_size).move_to(
            center=area.center
        )
        if self._wall_cache[0] != (key := (world.wall_mask.tobytes(), world.width, cell_pixels)):
            self._wall_cache = key, sprites.render_walls(world.wall_mask, cell_pixels)
        assert self._wall_cache[1]
        canvas.surface.blit(self._wall_cache[1], canvas.to_pixel_rect(self.board_rect))
        if not (
            world.wall_mask[[0, -1]].all() and world.wall_mask[:, [0, -1]].all()
        ):  # the boundary also blocks movement
            canvas.draw_box(self.board_rect, sprites.WALL_EDGE, 3, stroke=1)
        # An eaten dot stays visible until the robot's animation reaches it.
        dots, powers = world.get_dots_and_powers(
            scene.previous_state if scene.previous_state is not None and scene.interpolation < 0.6 else scene.state
        )
        canvas.draw_circles([self._get_cell_centre(cell) for cell in dots], max(1, 0.09 * self.cell_size), DOT_COLOUR)
        canvas.draw_circles([self._get_cell_centre(cell) for cell in powers], 0.23 * self.cell_size, POWER_COLOUR)
        robot_rect = create_square_rect(self._interpolate_position(scene, 0), 0.43 * self.cell_size)
        self._draw_robot(canvas, scene, robot_rect)
        ghost_rects = self._draw_ghosts(canvas, scene)
        labels = format_action_labels(scene) if scene.action_scores is not None else []

        def layout_labels(obstacles: list[FRect]) -> list[FRect]:
            if not labels:
                return []
            if has_label_strip:
                return layout_strip(canvas, labels, FRect(area.left, self.board_rect.bottom, area.width, STRIP_HEIGHT))
            angles = [KEY_ANGLES[action.key] or 0 for action in world.actions]
            return layout_radial(canvas, labels, angles, robot_rect, area, [*ghost_rects, *obstacles])

        marked_rects = [self._get_cell_rect(mark.observation) for mark in scene.state_marks]
        label_rects = layout_labels(marked_rects)
        marks = layout_state_marks(
            scene.state_marks, self._get_cell_rect, area, [robot_rect, *ghost_rects], label_rects
        )
        if any(mark.label.collidelist(label_rects) >= 0 for mark in marks):
            label_rects = layout_labels([*marked_rects, *(mark.label for mark in marks)])
        draw_mark_outlines(canvas, marks)
        for rect, label in zip(label_rects, labels, strict=True):
            draw_action_label(canvas, rect, label)
        draw_mark_labels(canvas, marks)
        label_rects = [*label_rects, *(mark.label for mark in marks)]
        self._draw_events(canvas, scene, robot_rect)
        if scene.cursor:
            canvas.draw_box(self._get_cell_rect(scene.cursor), canvas.theme.best, 3, stroke=2)
        self.occupied = OccupiedRegions(
            [robot_rect.inflate(self.cell_size, self.cell_size), *ghost_rects, *label_rects], board=self.board_rect
        )

    def _draw_robot(self, canvas: Canvas, scene: Scene, robot_rect: FRect) -> None:
        previous_observation = scene.state if scene.previous_observation is None else scene.previous_observation
        displacement = tuple((scene.state[:2] - previous_observation[:2]).astype(int).tolist())
        if displacement in DIRECTION_OFFSETS:
            self._heading = DIRECTION_OFFSETS.index(displacement)
        elif scene.previous_observation is None:
            self._heading = NO_HEADING
        is_eating = scene.previous_observation is not None and self.world.get_sound_event(
            previous_observation, scene.state, scene.status
        )
        mouth_opening = round(3 * math.sin(math.pi * scene.interpolation)) if is_eating else 0
        size = robot_rect.width
        progress = min(scene.seconds_since_step / EFFECT_SECONDS, 1)
        if scene.status == TERMINATED:
            size *= 1 - 0.45 * progress
        if scene.status == TERMINATED_SUCCESS:
            size *= 1 + 0.35 * abs(math.sin(3 * math.pi * progress))
            mouth_opening = 3
        offset = Vector2()
        if scene.status == TERMINATED:  # move a caught robot to the ghost's edge, so that it stays visible
            offset = Vector2(DIRECTION_OFFSETS[self._heading]) * -0.55 * self.cell_size * progress
        canvas.draw_sprite(
            sprites.render_player(max(4, canvas.to_pixels(size)), self._heading, mouth_opening),
            (robot_rect.centerx + offset.x, robot_rect.centery + offset.y),
        )

    def _draw_ghosts(self, canvas: Canvas, scene: Scene) -> list[FRect]:
        """Draw the ghosts of `scene`, and return the rectangle that each covers during this step."""
        rects = []
        size = max(4, canvas.to_pixels(0.92 * self.cell_size))
        ghosts = self.world.get_ghosts(scene.state).tolist()
        drawn_centres = list[Point]()
        for index, (ghost, colour) in enumerate(zip(ghosts, sprites.GHOST_COLOURS.values(), strict=False)):
            centre = self._interpolate_position(scene, FIRST_GHOST + index * GHOST_SIZE)
            scared_steps = int(ghost[SCARED_TIMER])
            shift = 0.22 * self.cell_size * min(drawn_centres.count(centre), 2)  # separates overlapping ghosts
            drawn_centres.append(centre)
            centre = centre[0] + shift, centre[1] - shift
            if scared_steps:
                colour = (
                    sprites.FADING_COLOUR
                    if scared_steps <= BLINK_STEPS and scared_steps % 4 < 2
                    else sprites.SCARED_COLOUR
                )
            rotation_frame = int(6 * scene.interpolation) % 6
            canvas.draw_sprite(
                sprites.render_ghost(size, colour, int(ghost[HEADING]), scared_steps > 0, rotation_frame), centre
            )
            radius = 0.5 * self.cell_size
            rects.append(
                create_square_rect(centre, radius).union(create_square_rect(self._get_cell_centre(ghost), radius))
            )
        return rects

    def _draw_events(self, canvas: Canvas, scene: Scene, robot_rect: FRect) -> None:
        progress = min(scene.seconds_since_step / EFFECT_SECONDS, 1)
        event = (
            ""
            if scene.previous_observation is None
            else self.world.get_sound_event(scene.previous_observation, scene.state, scene.status)
        )
        if event == "caught":
            canvas.draw_circle(robot_rect.center, self.cell_size * round(2.2 - 1.3 * progress, 1), LOOP_RED, stroke=3)
        if event == "power" and progress < 0.5:
            canvas.draw_circle(robot_rect.center, self.cell_size * round(0.6 + 3 * progress, 1), POWER_COLOUR, stroke=2)
        if event == "ghost" and progress < 1:
            canvas.draw_text(
                f"+{GHOST_REWARD:g}",
                robot_rect.centerx,
                robot_rect.centery - self.cell_size * progress,
                15,
                REWARD_GOLD,
                bold=True,
                align=0.5,
            )
            canvas.drawn_texts.pop()  # exclude the intentional overlap from layout checks
        if event == "won" and progress < 1:
            for ring, colour in enumerate((REWARD_GOLD, POWER_COLOUR, DOT_COLOUR), 2):
                positions = [
                    Vector2(robot_rect.center)
                    + Vector2(ring * self.cell_size * progress, 0).rotate(30 * particle_index + 15 * ring)
                    for particle_index in range(12)
                ]
                canvas.draw_circles(
                    [(position.x, position.y) for position in positions],
                    round(0.16 * self.cell_size * (1.2 - progress)),
                    colour,
                )

    def get_cell_at(self, point: Point) -> tuple[int, int] | None:
        x = int((point[0] - self.board_rect.left) // self.cell_size)
        y = int((point[1] - self.board_rect.top) // self.cell_size)
        return (x, y) if 0 <= x < self.world.width and 0 <= y < self.world.height else None

    def find_drag_target(self, point: Point, state: Array) -> str | None:
        """Return the offset in `state` of the ghost at `point`, or else of the robot, as a string."""
        cell = self.get_cell_at(point)
        ghosts = self.world.get_ghosts(state)[:, :2].tolist()
        if cell is None:
            return None
        return str(FIRST_GHOST + GHOST_SIZE * ghosts.index([*cell]) if [*cell] in ghosts else 0)

    def apply_drag(self, drag_target: str, point: Point, state: Array) -> Array:
        cell = self.get_cell_at(point)
        state_offset = int(drag_target)
        world = self.world
        if cell is None or cell == tuple(state[state_offset : state_offset + 2]) or world.wall_mask[cell[::-1]]:
            return state
        for heading in NO_HEADING, *range(len(DIRECTION_OFFSETS)):  # the state table holds only reachable states
            new_state = state.copy()
            new_state[state_offset : state_offset + 2] = cell
            if state_offset:
                new_state[state_offset + HEADING] = heading
            if world.is_valid(new_state[None])[0] and (
                not world.is_finite or world.get_state_indices(new_state[None])[0] < world.n_states - 1
            ):
                return new_state
        return state
