"""The base class of the board editors: painting by strokes, with undo."""

from abc import abstractmethod
from typing import Any

import numpy as np

from qscope.game.services.autosaver import PendingMapWrite
from qscope.game.services.players import Player
from qscope.game.worlds.maze.spec import DIRECTIONS, MazeSpec
from qscope.game.worlds.maze.world import DIRECTION_DX, DIRECTION_DY
from qscope.game.worlds.munch.board import Board
from qscope.storage.autosaves import create_maze_autosave_path

from .base import Mode
from .context import ModeContext


class EditMode(Mode):
    world: Any
    brushes: tuple[str, ...]

    def __init__(self, context: ModeContext) -> None:
        super().__init__(context)
        self.original_world = context.training.target_world
        self.has_edited = False
        self.brush = "Wall"
        self.cursor = self.episode.start[:2].astype(int).tolist()
        self.undo_stack: list[MazeSpec | Board] = []
        self._stroke_cells: set[tuple[int, int]] = set()
        self._displayed_agent = Player("", 0)
        self._autosave_path = create_maze_autosave_path()

    @property
    def agent(self) -> Player:
        """The displayed agent, which is replaced only when new values are ready, to avoid flicker."""
        latest_agent = self.context.agents.get_player()
        if latest_agent.policy or not latest_agent.pending_message:
            self._displayed_agent = latest_agent
        return self._displayed_agent

    @abstractmethod
    def parse_spec(self, values: dict[str, Any]) -> Any:
        """Return the board specification with the field `values`, or raise BadInput."""

    @abstractmethod
    def build_world(self, spec: Any) -> Any:
        """Return the world for `spec`."""

    @abstractmethod
    def resize(self, width: int, height: int) -> None:
        """Resize the board to `width` by `height` cells."""

    @abstractmethod
    def paint_cell(self, x: int, y: int) -> None:
        """Apply the current brush to the cell (`x`, `y`), at most once per stroke."""

    def _apply_spec(self, spec: MazeSpec | Board) -> None:
        world = self.build_world(spec)
        if (world.width, world.height) != (self.world.width, self.world.height):
            self._displayed_agent = Player("", 0)
        self.world = world
        self.has_edited = True
        self.cursor = [min(self.cursor[0], world.width - 1), min(self.cursor[1], world.height - 1)]
        self.context.training.set_edited_world(world)
        self.context.autosaver.autosave(PendingMapWrite(self._autosave_path, spec))

    def update_plan(self, **changes: Any) -> None:
        """Apply `changes` to the board specification. All changes of one stroke form one undo step."""
        spec = self.parse_spec({**self.world.spec.to_dict(), **changes})
        if spec != self.world.spec:
            if not self.context.training.has_pending_edit:
                self.undo_stack.append(self.world.spec)
            self._apply_spec(spec)

    def finish_stroke(self) -> None:
        """End the current stroke and apply its edits to the training run."""
        self._stroke_cells.clear()
        self.context.training.apply_pending_edit()

    def extend_stroke(self, x: int, y: int) -> None:
        """Paint every cell from the cursor to (`x`, `y`), since fast pointer motion skips cells."""
        origin = self.cursor if self._stroke_cells else [x, y]
        cell_count = max(abs(x - origin[0]), abs(y - origin[1])) + 1
        for column, row in np.linspace(origin, (x, y), cell_count).round().astype(int).tolist():
            self.paint_cell(column, row)

    def press_action(self, action: int) -> None:
        direction = DIRECTIONS.index(self.world.actions[action].key)
        x = self.cursor[0] + DIRECTION_DX[direction]
        y = self.cursor[1] + DIRECTION_DY[direction]
        if 0 <= x < self.world.width and 0 <= y < self.world.height:
            self.cursor = [x, y]

    def toggle_running(self) -> None:
        self.paint_cell(*self.cursor)
        self.finish_stroke()

    def step_back(self) -> None:
        if self.undo_stack:
            self._apply_spec(self.undo_stack.pop())
            self.finish_stroke()

    def get_buttons(self) -> list[tuple[str, str]]:
        return [("Undo", "back"), ("Save maze", "save_maze")]

    def get_key_hints(self) -> list[str]:
        return [
            "Click or drag to paint",
            "Arrows move",
            "Space paint",
            "B undo",
            "M map",
            "V values",
            "Kept in Saves as you paint",
        ]
