"""The Munch board editor, which rejects strokes that would make the board invalid."""

import re
from typing import Any

from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds import BadInput
from qscope.game.worlds.munch.board import DOT, EMPTY, GHOST, PLAYER, POWER, WALL, Board, UnreachableDotError
from qscope.game.worlds.munch.world import Munch, open_board
from qscope.game.worlds.validation import validate_fields

from .editor import EditMode

BRUSH_SYMBOLS = {"Wall": WALL, "Empty": EMPTY, "Dot": DOT, "Power dot": POWER, "Player": PLAYER, "Ghost": GHOST}
MAX_ENUMERATED_STATES = 20_000  # enumerating this many takes at most about two frames


class BoardEditMode(EditMode):
    world: Munch
    brushes = tuple(BRUSH_SYMBOLS)

    def parse_spec(self, values: dict[str, Any]) -> Board:
        return validate_fields(Board, {**values, "name": re.sub("^Munch: ", "My ", values["name"])})

    def build_world(self, spec: Board) -> Munch:
        return open_board(spec, "munch", {"max_steps": self.world.settings.max_steps}, MAX_ENUMERATED_STATES)

    def resize(self, width: int, height: int) -> None:
        """Resize the board to `width` by `height`. A wall along the right or bottom edge moves with that edge."""
        rows = self.world.spec.rows
        right_wall = WALL if {row[-1] for row in rows} == {WALL} else ""
        has_bottom_wall = set(rows[-1]) == {WALL}
        inner_width = width - len(right_wall)
        rows = [
            row[: min(len(row), width) - len(right_wall)].ljust(inner_width, WALL if set(row) == {WALL} else EMPTY)
            + right_wall
            for row in rows
        ]
        left_wall = WALL if all(row[0] == WALL for row in rows) else ""
        bottom_rows = rows[-1:] if has_bottom_wall else []
        retained_rows = rows[: min(len(rows), height) - len(bottom_rows)]
        added_rows = [left_wall.ljust(inner_width) + right_wall] * (height - len(bottom_rows) - len(retained_rows))
        self.update_plan(map="\n".join([*retained_rows, *added_rows, *bottom_rows]))

    def paint_cell(self, x: int, y: int) -> None:
        self.cursor = [x, y]
        symbol = BRUSH_SYMBOLS[self.brush]
        if (x, y) in self._stroke_cells:
            return
        self._stroke_cells.add((x, y))
        spec = self.world.spec
        rows = (spec.map.replace(PLAYER, EMPTY) if symbol == PLAYER else spec.map).split("\n")
        rows[y] = rows[y][:x] + symbol + rows[y][x + 1 :]
        try:
            if "\n".join(rows) != spec.map:
                self.update_plan(map="\n".join(rows))
            self.context.messages.clear()
        except BadInput as error:
            cause = "the robot could no longer reach every dot" if isinstance(error, UnreachableDotError) else error
            self.context.messages.show_message(f"Not painted: {cause}.", is_error=True)

    def build_scenes(self) -> list[Scene]:
        world = self.world
        x, y = self.cursor
        return [
            Scene(
                world,
                world.initial_state,
                heading=world.title,
                counter_text=f"{world.width}×{world.height}",
                cursor=(x, y),
            )
        ]

    def get_key_hints(self) -> list[str]:
        return [hint for hint in super().get_key_hints() if hint != "V values"]
