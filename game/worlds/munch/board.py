"""The Munch board and its text format."""

import json
import textwrap
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from qscope.game.worlds.validation import BadInput, validate_fields

WALL, DOT, POWER, PLAYER, GHOST, EMPTY = "#.oPG "
SYMBOLS = WALL + DOT + POWER + PLAYER + GHOST + EMPTY
MAX_SIDE_CELLS = 60
MAX_GHOSTS = 8
DIRECTION_OFFSETS = ((0, -1), (1, 0), (0, 1), (-1, 0))  # up, right, down, left
_SYMBOL_ALIASES = str.maketrans("%Opg1234", "#oPGGGGG")  # .lay files may number their ghosts


def _format_location(cell: tuple[int, int]) -> str:
    return f"map row {cell[1] + 1}, column {cell[0] + 1}"


class UnreachableDotError(BadInput):
    """A board has a dot that the player cannot reach."""


class Board(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    game: Literal["munch"] = "munch"
    name: str = Field("Munch", max_length=200)
    chase: float = Field(0, ge=0, le=1)
    map: str

    @property
    def rows(self) -> list[str]:
        return self.map.split("\n")

    def find_cells(self, symbols: str) -> list[tuple[int, int]]:
        """Return the (x, y) of each cell that holds one of `symbols`, in row-major order."""
        return [(x, y) for y, row in enumerate(self.rows) for x, letter in enumerate(row) if letter in symbols]

    def _find_reachable_cells(self) -> set[tuple[int, int]]:
        floor = set(self.find_cells(SYMBOLS.replace(WALL, "")))
        visited = set(self.find_cells(PLAYER))
        frontier = visited
        while frontier := {(x + dx, y + dy) for x, y in frontier for dx, dy in DIRECTION_OFFSETS} & floor - visited:
            visited = visited | frontier
        return visited

    @model_validator(mode="after")
    def _validate_map(self) -> Self:
        rows = self.rows
        if not self.map.strip():
            raise ValueError("the map is empty")
        if max(len(rows), *map(len, rows)) > MAX_SIDE_CELLS:
            raise ValueError(f"the map is {max(map(len, rows))}×{len(rows)}; the limit is 60×60 cells")
        for y, row in enumerate(rows):
            for x, letter in enumerate(row):
                if letter not in SYMBOLS:
                    raise ValueError(
                        f"{_format_location((x, y))}: unknown letter {letter!r}; use # % . o P G or a space"
                    )
            if len(row) != len(rows[0]):
                raise ValueError(f"map row {y + 1} has {len(row)} cells, but row 1 has {len(rows[0])}")
        players = self.find_cells(PLAYER)
        ghosts = self.find_cells(GHOST)
        if not players:
            raise ValueError("the map has no player; mark one cell P")
        if len(players) > 1:
            raise ValueError(f"{_format_location(players[1])}: a second player")
        if len(ghosts) > MAX_GHOSTS:
            raise ValueError(
                f"{_format_location(ghosts[MAX_GHOSTS])}: the map has {len(ghosts)} ghosts; the limit is {MAX_GHOSTS}"
            )
        if DOT not in self.map:
            raise ValueError("the map has no dots, so it cannot be won; mark some cells with a full stop")
        reachable_cells = self._find_reachable_cells()
        for dot in self.find_cells(DOT):
            if dot not in reachable_cells:
                raise UnreachableDotError(
                    f"{_format_location(dot)}: the player cannot reach that dot; open a path or remove it"
                )
        return self

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump()

    def to_toml(self) -> str:
        name = json.dumps(self.name, ensure_ascii=False).replace("\x7f", "\\u007f")
        rows = "".join(f'    "{row}",\n' for row in self.rows)  # quotes preserve leading and trailing spaces
        return f'game = "munch"\nname = {name}\nchase = {self.chase}\nmap = [\n{rows}]\n'


def _normalize_rows(text: str) -> list[str]:
    """Split `text` into rows, without blank lines and without spaces outside the walls."""
    lines = [line for line in text.expandtabs(4).splitlines() if line.strip()]
    stripped_lines = [line.strip() for line in lines]
    if len(lines) > 2 and not stripped_lines[-1].strip("#%"):  # CS188's loader ignores surplus walls, and it has some
        stripped_lines[-1] = stripped_lines[-1][: max(map(len, stripped_lines[:-1]))]
    has_side_walls = all(line[0] in "#%" and line[-1] in "#%" for line in stripped_lines)
    has_equal_lengths = len({*map(len, lines)}) == 1
    if has_side_walls or (not has_equal_lengths and len({*map(len, stripped_lines)}) == 1):
        return stripped_lines
    return lines if has_equal_lengths else textwrap.dedent("\n".join(line.rstrip() for line in lines)).split("\n")


def parse_board(values: dict[str, Any]) -> Board:
    """Validate `values` as a board. Its map is either text, which is normalized, or a list of verbatim rows."""
    values = dict(values)
    rows = values.get("map")
    rows = _normalize_rows(rows) if isinstance(rows, str) else rows
    if isinstance(rows, list) and all(isinstance(row, str) for row in rows):
        values["map"] = "\n".join(rows).translate(_SYMBOL_ALIASES)
    if isinstance(values.get("game"), str):
        values["game"] = values["game"].strip().lower()
    return validate_fields(Board, values)
