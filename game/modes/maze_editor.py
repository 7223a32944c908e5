"""The maze editor, which updates the exact values after each stroke."""

import string
from typing import Any

import numpy as np

from qscope.core.mdp import RUNNING, TRUNCATED
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds import BadInput
from qscope.game.worlds.maze.spec import (
    DEFAULT_CELLS,
    FLOOR,
    GOAL,
    PIT,
    START,
    WALL,
    CellSpec,
    MazeSpec,
    parse_maze_spec,
)
from qscope.game.worlds.maze.world import Maze

from .editor import EditMode

BRUSH_SYMBOLS = {"Floor": FLOOR, "Wall": WALL, "Start": START, "Goal": GOAL, "Pit": PIT}
REWARD_BRUSHES: dict[str, dict[str, bool]] = {
    "Reward": {},
    "Reward, ends": {"ends": True},
    "Restarts": {"restarts": True},
}
WIND_BRUSHES = {"Wind ↑": 1, "Wind ↓": -1}


def create_blank_maze() -> Maze:
    return Maze(parse_maze_spec({"name": "My maze", "map": "\n".join([".......G", *["........"] * 4, "S......."])}))


class MazeEditMode(EditMode):
    world: Maze
    brushes = (*BRUSH_SYMBOLS, *REWARD_BRUSHES, *WIND_BRUSHES)
    brush_reward = 5.0
    _is_start_provisional = False

    def request_start(self) -> None:
        """Select the start brush, whose first cell replaces the current start."""
        self.brush = "Start"
        self._is_start_provisional = True

    def parse_spec(self, values: dict[str, Any]) -> MazeSpec:
        return parse_maze_spec(values)

    def build_world(self, spec: MazeSpec) -> Maze:
        return Maze(spec, **self.world.settings.model_dump())

    def resize(self, width: int, height: int) -> None:
        spec = self.world.spec

        def resize_map(map_text: str) -> str:
            rows = [row[:width].ljust(width, FLOOR) for row in (map_text.splitlines() + [""] * height)[:height]]
            if START not in "".join(rows):
                rows[-1] = START + rows[-1][1:]
            return "\n".join(rows)

        map_changes = [{"step": change.step, "map": resize_map(change.map)} for change in spec.change]
        wind = (*spec.wind, *[0] * width)[:width] if spec.wind else ()
        self.update_plan(map=resize_map(spec.map), change=map_changes, wind=wind)

    def paint_cell(self, x: int, y: int) -> None:
        spec = self.world.spec
        self.cursor = [x, y]
        stroke_cell = (x, 0 if self.brush in WIND_BRUSHES else y)
        if stroke_cell in self._stroke_cells:
            return
        self._stroke_cells.add(stroke_cell)
        if self.brush in WIND_BRUSHES:
            wind = list(spec.wind or [0] * self.world.width)
            wind[x] += WIND_BRUSHES[self.brush]
            self.update_plan(wind=wind if any(wind) else ())
            return
        rows = spec.rows
        cells = spec.to_dict()["cells"]
        if self.brush in BRUSH_SYMBOLS:
            symbol = BRUSH_SYMBOLS[self.brush]
        else:
            symbol = self._allocate_symbol({"reward": self.brush_reward, **REWARD_BRUSHES[self.brush]}, cells)
        if rows[y][x] == START != symbol and spec.map.count(START) == 1:
            self.context.messages.show_message("A maze needs a start: paint another one first.")
            return
        if symbol == START and self._is_start_provisional:
            rows = [row.replace(START, FLOOR) for row in rows]
            self._is_start_provisional = False
        rows[y] = rows[y][:x] + symbol + rows[y][x + 1 :]
        self.update_plan(map="\n".join(rows), cells=cells)

    def _allocate_symbol(self, cell: dict[str, Any], cells: dict[str, Any]) -> str:
        """Add `cell` to `cells` under an equal cell's symbol, or else an unused one, and return the symbol."""
        spec = self.world.spec
        custom_symbols = [symbol for symbol in string.ascii_uppercase + string.digits if symbol not in DEFAULT_CELLS]
        matching_symbols = [symbol for symbol in custom_symbols if spec.legend.get(symbol) == CellSpec(**cell)]
        map_text = spec.map + "".join(change.map for change in spec.change)
        unused_symbols = [symbol for symbol in custom_symbols if symbol not in map_text]
        candidates = matching_symbols + unused_symbols
        if not candidates:
            raise BadInput(f"a maze can have {len(custom_symbols)} kinds of reward cell at most")
        cells[candidates[0]] = cell
        return candidates[0]

    def build_scenes(self) -> list[Scene]:
        agent = self.agent
        show_values = self.context.preferences.current.show_values
        state = np.array(self.cursor, float)
        # No path is drawn from a wall cell.
        status = TRUNCATED if self.world.cell_types[self.cursor[1], self.cursor[0]] else RUNNING
        size_text = f"{self.world.width}×{self.world.height}" + (", the first map" if self.world.spec.change else "")
        return [
            Scene(
                self.world,
                state,
                status,
                policy=agent.policy if show_values else None,
                visit_counts=agent.visit_counts,
                heading=self.world.title,
                counter_text=size_text,
            )
        ]
