"""The specification of a maze, and its TOML form."""

import json
import re
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from qscope.game.worlds.validation import BadInput, normalize_keys, validate_fields

from .map_parser import FLOOR, GOAL, MAX_SIDE_CELLS, PIT, START, WALL, parse_map

MAZE_SUFFIXES = (".txt", ".csv", ".toml", ".lay")
DIRECTIONS: tuple[Any, ...] = ("up", "right", "down", "left")
MAX_MAP_CHANGES = 20
MAX_RESTART_STARTS = 50  # each start adds an outcome to every step in the transition model


class NoStartError(BadInput):
    """A map is valid, except that it has no start."""


class CellSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    reward: float | None = Field(default=None, ge=-1e6, le=1e6)
    ends: bool = False
    restarts: bool = False


DEFAULT_CELLS = {
    FLOOR: CellSpec(),
    "F": CellSpec(),
    WALL: CellSpec(),
    START: CellSpec(),
    GOAL: CellSpec(reward=10, ends=True),
    PIT: CellSpec(reward=-10, ends=True),
    "H": CellSpec(reward=-10, ends=True),
}


class MapChange(BaseModel):
    """A map that replaces the current one at a training step."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    step: int = Field(ge=1, le=10**13)
    map: str


class MazeSpec(BaseModel):
    """The content of a maze file. The map is normalized: upper case, without spaces or blank lines."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: str = Field("Maze", max_length=200)
    step_reward: float = Field(-1, ge=-1e6, le=1e6)
    slip: float = Field(0, ge=0, le=1, title="Slip", description="In a maze, the probability of moving sideways.")
    gamma: float | None = Field(None, ge=0, le=1)  # None derives it from the path length
    reward_noise: float = Field(0, ge=0, le=1e6)
    wind: tuple[int, ...] = ()
    map: str
    cells: dict[str, CellSpec] = {}
    actions: tuple[Literal["up", "right", "down", "left"], ...] = Field(DIRECTIONS, min_length=2)
    change: tuple[MapChange, ...] = Field((), max_length=MAX_MAP_CHANGES)

    @property
    def rows(self) -> list[str]:
        return self.map.splitlines()

    @property
    def legend(self) -> dict[str, CellSpec]:
        """The specification of each symbol. An entry of `cells` overrides only the fields that it sets."""
        legend = dict(DEFAULT_CELLS)
        for letter, cell in self.cells.items():
            overrides = cell.model_dump(exclude_unset=True)
            if cell.restarts:
                overrides.setdefault("ends", False)
            legend[letter] = legend.get(letter, CellSpec()).model_copy(update=overrides)
        return legend

    @model_validator(mode="after")
    def _validate_map(self) -> Self:
        rows = self.rows
        legend = self.legend
        if not rows:
            raise ValueError("the map is empty")
        if max(len(rows), len(rows[0])) > MAX_SIDE_CELLS:
            raise ValueError(f"the map is {len(rows[0])}×{len(rows)}; the limit is 100×100 cells")
        for letter, cell in legend.items():
            if len(letter) != 1 or (cell.ends and cell.restarts):
                raise ValueError(
                    f"[cells] {letter!r} must be a single character, and cannot set both ends and restarts"
                )
        for row_number, row in enumerate(rows, 1):
            if len(row) != len(rows[0]):
                raise ValueError(f"map row {row_number} has {len(row)} cells, but row 1 has {len(rows[0])}")
            for column, letter in enumerate(row, 1):
                if letter not in legend:
                    location = f"map row {row_number}, column {column}"
                    is_munch_symbol = letter in "%POo"
                    munch_hint = '. A board of Munch is a .lay file, or says game = "munch"' if is_munch_symbol else ""
                    raise ValueError(
                        f"{location}: unknown letter {letter!r}; use one of {' '.join(legend)}{munch_hint}"
                    )
        start_count = self.map.count(START)
        if not start_count:
            raise NoStartError("the map has no start; mark one cell S")
        if start_count > MAX_RESTART_STARTS and any(legend[letter].restarts for letter in set(self.map) - {"\n"}):
            raise ValueError(
                f"the map has {start_count} start cells; the limit is {MAX_RESTART_STARTS} if a cell sets restarts"
            )
        if self.wind and (len(self.wind) != len(rows[0]) or max(map(abs, self.wind)) > MAX_SIDE_CELLS):
            raise ValueError(f"wind needs one number from -100 to 100 for each of the {len(rows[0])} columns")
        if len(set(self.actions)) < len(self.actions):
            raise ValueError(f"actions contains a duplicate: {list(self.actions)}")
        if [map_change.step for map_change in self.change] != sorted({map_change.step for map_change in self.change}):
            raise ValueError(
                "the steps of [[change]] must be strictly increasing, not "
                f"{[map_change.step for map_change in self.change]}"
            )
        for change in self.change:
            try:
                changed_rows = self.apply_change(change).rows
            except BadInput as error:
                raise ValueError(f"the change at step {change.step}: {error}") from None
            if (len(changed_rows), len(changed_rows[0])) != (len(rows), len(rows[0])):
                raise ValueError(f"the map at step {change.step} must be {len(rows[0])}×{len(rows)}, as the first is")
        return self

    def apply_change(self, change: MapChange) -> "MazeSpec":
        return validate_fields(MazeSpec, {**dict(self), "map": change.map, "change": ()})

    def to_dict(self) -> dict[str, Any]:
        cells = {letter: cell.model_dump(exclude_unset=True) for letter, cell in self.cells.items()}
        # High scores are keyed by a hash of this dict, so unused optional fields are excluded.
        unused = {name for name in ("actions", "change") if getattr(self, name) == MazeSpec.model_fields[name].default}
        return {**self.model_dump(mode="json", exclude=unused), "cells": cells}

    def to_toml(self) -> str:
        def format_value(value: Any) -> str:
            return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

        def format_map(text: str) -> list[str]:
            return ['map = """', *(format_value(row)[1:-1] for row in text.splitlines()), '"""']

        values = self.to_dict()
        cells = values.pop("cells")
        initial_map = values.pop("map")
        changes = values.pop("change", ())
        lines = [f"{key} = {format_value(value)}" for key, value in values.items() if value not in ([], None)]
        lines += [*format_map(initial_map), "", "[cells]"]
        for letter, cell in cells.items():
            fields = ", ".join(f"{key} = {format_value(value)}" for key, value in cell.items() if value is not None)
            lines.append(f"{letter if re.fullmatch('[A-Z0-9]', letter) else format_value(letter)} = {{ {fields} }}")
        for change in changes:
            lines += ["", "[[change]]", f"step = {change['step']}", *format_map(change["map"])]
        return "\n".join(lines) + "\n"


class TranslatedMazeSpec(MazeSpec):
    """The content of a file whose symbols needed interpreting."""

    reading: str = Field(exclude=True)  # how they were interpreted


def parse_maze_spec(values: dict[str, Any]) -> MazeSpec:
    """Normalize and validate `values`, the keys of a maze file, or raise BadInput."""
    values = normalize_keys(values)
    letters = set(DEFAULT_CELLS)
    if isinstance(values.get("cells"), dict):
        values["cells"] = {
            key: normalize_keys(cell) for key, cell in normalize_keys(values["cells"], upper=True).items()
        }
        for key in values["cells"].keys() & map(str.upper, MazeSpec.model_fields):
            raise BadInput(f"{key.lower()} is under [cells]; move it above that line")
        letters |= values["cells"].keys()
    if isinstance(values.get("map"), str | list):
        values["map"] = parse_map(values["map"], letters)
    if isinstance(action_names := values.get("actions"), str | list):
        action_names = action_names.replace(",", " ").split() if isinstance(action_names, str) else action_names
        values["actions"] = [entry.strip().lower() if isinstance(entry, str) else entry for entry in action_names]
    if isinstance(changes := values.get("change"), dict | list):
        values["change"] = [normalize_keys(entry) for entry in (changes if isinstance(changes, list) else [changes])]
        for change in values["change"]:
            for key in change.keys() & MazeSpec.model_fields.keys() - {"map"} if isinstance(change, dict) else ():
                raise BadInput(f"{key} is under [[change]], which takes only step and map; move it above that line")
            if isinstance(change, dict) and isinstance(change.get("map"), str | list):
                change["map"] = parse_map(change["map"], letters)
    return validate_fields(MazeSpec, values)
