"""Translation of the symbols of other programs' text mazes into Qscope's."""

import re
import string
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from qscope.game.worlds.validation import BadInput

from .map_parser import DIGIT_SYMBOLS, FLOOR, GOAL, PIT, START, WALL

# The start and the goal. A map's letters must be those of one pair, or S and any one other.
MARKER_PAIRS = ("SG", "AB", "AG", "BE", "PG", "PE")
# A map draws its walls with the symbols of one entry.
WALL_FAMILIES = (WALL, "█▓▒■▉", "%", "+-|", "*", "W", "@", "1", PIT)
ENCLOSING_WALLS = ("W", "@", PIT)  # these have other meanings too, so they are walls only if they enclose the map
FLOOR_SYMBOLS = FLOOR + "0_-·░□"
MIN_CELLS_PER_MARKER = 3  # a line this long may have one letter that is in no table, and still be a row
PUNCTUATION = " \t,;\"'[]"
_MARKERS = frozenset(string.ascii_uppercase).difference("H", *WALL_FAMILIES)
_ROW_SYMBOLS = frozenset("".join((*MARKER_PAIRS, *WALL_FAMILIES, FLOOR_SYMBOLS, PUNCTUATION)))
_SIZE_LINE_PATTERN = re.compile(r"\s*\d{1,3}(\s*[\sxX×,]\s*\d{1,3})?\s*")
_UNDERLINE_PATTERN = re.compile(r"\s*([*_-])\1+\s*")


class Translation(NamedTuple):
    text: str
    readings: list[str]  # each is a symbol and its meaning, as in "A as the start"
    declared_size: set[int]  # the numbers of the lines before the map


def _is_row(line: str) -> bool:
    other_symbols = [symbol for symbol in line.upper() if symbol not in _ROW_SYMBOLS]
    return len(other_symbols) <= min(1, len(line.strip()) // MIN_CELLS_PER_MARKER)


def _split_size_lines(lines: list[str]) -> tuple[set[int], list[str]]:
    """Return the numbers of up to two leading lines that give the map's size, and the remaining lines."""
    numbers = set[int]()
    for _ in range(2):
        if len(lines) > 2 and _SIZE_LINE_PATTERN.fullmatch(lines[0]) and len(lines[0].strip()) < len(lines[2].strip()):
            numbers.update(map(int, re.findall(r"\d+", lines[0])))
            lines = lines[1:]
    return numbers, lines


def _find_row_indices(lines: Sequence[str]) -> list[int]:
    """Return the indices of the longest run of rows in `lines`, which blank lines do not interrupt."""
    nonblank_indices = [index for index, line in enumerate(lines) if line.strip()]
    runs = [list(run) for is_row, run in groupby(nonblank_indices, lambda index: _is_row(lines[index])) if is_row]
    indices = max(runs, key=lambda run: sum(len(lines[index]) for index in run), default=[])
    has_title = len(indices) > 1 and indices[0] > 0 and lines[indices[0] - 1].strip()
    if has_title and _UNDERLINE_PATTERN.fullmatch(lines[indices[0]]):
        is_wall = lines[indices[0]].strip()[0] in lines[indices[1]]
        return indices if is_wall else indices[1:]
    return indices


def _select_walls(body: str) -> str:
    """Return the wall symbols of `body`, or "" if it has those of no family or of several."""
    families = [family for family in WALL_FAMILIES if any(symbol in body for symbol in family.replace("-", ""))]
    if len(families) > 1 and families[-1] == PIT:
        families.pop()
    if len(families) == 1 and families[0] in ENCLOSING_WALLS:
        rows = [row.strip(PUNCTUATION) for row in body.splitlines()]
        border = rows[0] + rows[-1] + "".join(row[:1] + row[-1:] for row in rows)
        return families[0] if border.count(families[0]) >= 0.75 * len(re.findall(r"[^\s,;]", border)) else ""
    return "".join(symbol for symbol in families[0] if symbol in body) if len(families) == 1 else ""


def _select_markers(body: str, walls: str) -> dict[str, str]:
    """Return the start or goal symbol for each marker of `body` that is not already one."""
    letters = _MARKERS.intersection(body)
    if letters == {"P"} and walls == "%" and body.count(FLOOR) == 1:  # a search problem of Pac-Man, with one dot
        return {"P": START, FLOOR: GOAL}
    pairs = " E", *MARKER_PAIRS, *(START + letter for letter in sorted(letters - {START}))
    pair = next((pair for pair in pairs if set(pair.strip()) == letters), "")
    markers = {letter: symbol for letter, symbol in zip(pair, START + GOAL, strict=False) if letter in letters}
    markers = {letter: symbol for letter, symbol in markers.items() if letter != symbol}
    for letter, symbol in markers.items():
        if (count := body.count(letter)) > 1:
            meaning = "start" if symbol == START else "goal"
            raise BadInput(f"the map has {count} cells {letter!r}; if each is a {meaning}, write {symbol} for it")
    return markers


def translate_map(text: str) -> Translation:
    """Return `text` with its walls, floor, start and goal in Qscope's symbols, where each has only one reading."""
    declared_size, lines = _split_size_lines(text.strip("\r\n").splitlines())
    row_indices = _find_row_indices(lines)
    body = "\n".join(lines[index] for index in row_indices).upper()
    walls = _select_walls(body)
    markers = _select_markers(body, walls)
    floors = "".join(symbol for symbol in FLOOR_SYMBOLS if symbol in body and symbol not in walls)
    if len(floors) > 1:
        floors = ""  # one of them may mark something else
    symbols = dict.fromkeys(walls, WALL) | dict.fromkeys(floors, FLOOR) | markers
    symbols = {source: target for source, target in symbols.items() if source not in DIGIT_SYMBOLS}
    if PIT in body and not walls and symbols.keys() - {FLOOR}:
        raise BadInput(f"{PIT} may be a wall or a pit here; write {WALL} for a wall, or H for a pit")
    for index in row_indices:
        lines[index] = lines[index].upper().translate(str.maketrans(symbols))
    meanings = {START: "the start", GOAL: "the goal", WALL: "a wall", FLOOR: "floor"}
    readings = [
        f"{' '.join(sources)} as {meaning}"
        for symbol, meaning in meanings.items()
        if (sources := [source for source, target in symbols.items() if target == symbol != source])
    ]
    if PIT in body and walls not in ("", PIT):
        readings.append(f"{PIT} as a pit")
    return Translation("\n".join(lines), readings, declared_size)
