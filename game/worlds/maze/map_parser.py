"""Parsing of maze maps written as letters, spaces, digits, spreadsheet cells or list literals."""

import ast
import csv
import re
from collections.abc import Collection, Sequence
from typing import Any

from qscope.game.worlds.validation import BadInput

MAX_SIDE_CELLS = 100
FLOOR, WALL, START, GOAL, PIT = ".#SGX"
DIGIT_SYMBOLS = {"0": FLOOR, "1": WALL}
EMPTY = " "  # an empty cell
_FLOOR_SYMBOLS = {FLOOR, "F", "0"}
_NON_FLOOR_SYMBOLS = {WALL, START, GOAL, PIT, "H", "1"}
_SINGLE_CELL_PATTERN = re.compile(r'[^"]?|".?"')
_CODE_FENCE_PATTERN = re.compile(r"\s*```\w*\s*")  # a Markdown fence around a pasted map
_UNDERLINE_PATTERN = re.compile(r"\s*([=~_-])\1{2,}\s*")  # the underline of a title
_QUOTED_ROW_PATTERN = re.compile(r"""\s*(["'])([^"']*)\1\s*,?\s*""")


def parse_map(raw_map: str | list[Any], symbols: Collection[str]) -> str:
    """Return `raw_map` with one upper-case symbol per cell and one line per row.

    `symbols`, the characters that the maze defines, are never treated as punctuation.
    """
    rows = _parse_list_rows(raw_map) if isinstance(raw_map, list) else _parse_text_rows(raw_map, symbols)
    text = "\n".join(rows).upper()
    for digit, letter in DIGIT_SYMBOLS.items():
        if digit in text and digit not in symbols:
            if letter in text:
                raise _create_ambiguity_error(
                    f"it has both {digit} and {letter}, so {digit} may mean {letter} or something else",
                    f"use one of them, or define {digit} under [cells] in a .toml file",
                )
            text = text.replace(digit, letter)
    return text.replace(EMPTY, FLOOR)


def _create_ambiguity_error(reason: str, hint: str = f"type {FLOOR} for each floor cell") -> BadInput:
    return BadInput(f"the map can be read two ways: {reason}; {hint}")


def _remove_whitespace(lines: Sequence[str]) -> list[str]:
    return [row for line in lines if (row := "".join(line.split()))]


def _have_equal_length(rows: Sequence[str]) -> bool:
    return len(set(map(len, rows))) <= 1


def _are_aligned(rows: Sequence[str]) -> bool:
    """Return whether all `rows` have their symbols in the same columns."""
    return len({re.sub(r"\S", WALL, row.rstrip()) for row in rows if row.strip()}) <= 1


def _has_floor_symbol(rows: Sequence[str]) -> bool:
    return not _FLOOR_SYMBOLS.isdisjoint("".join(rows).upper())


def _pad_rows(rows: Sequence[str], width: int) -> list[str]:
    if max(width, len(rows)) > MAX_SIDE_CELLS:
        raise BadInput(f"the map is {width}×{len(rows)}; the limit is 100×100 cells")
    return [row[:width].ljust(width) for row in rows]


def _parse_text_rows(text: str, symbols: Collection[str]) -> list[str]:
    if "[" not in symbols and (list_start := re.search(r"""\[(?=\s*(?:#.*\n\s*)?["'[])""", text)):
        return _parse_list_rows(_parse_list_literal(text[list_start.start() : text.rfind("]") + 1 or None]))
    all_lines = [
        "" if "`" not in symbols and _CODE_FENCE_PATTERN.fullmatch(line) else line for line in text.splitlines()
    ]
    nonblank_indices = [line_index for line_index, line in enumerate(all_lines) if line.strip()]
    body_indices = [
        line_index for line_index in nonblank_indices if not _is_caption(all_lines[line_index], symbols)
    ] or nonblank_indices
    if not body_indices:
        return []
    # The map lies between any title above it and any notes below it.
    title_indices = [line_index for line_index in nonblank_indices if line_index < body_indices[0]]
    note_indices = [line_index for line_index in nonblank_indices if line_index > body_indices[-1]]
    lines = all_lines[title_indices[-1] + 1 if title_indices else 0 : note_indices[0] if note_indices else None]
    rows = _parse_body_rows(lines, symbols, has_title=bool(title_indices), has_notes=bool(note_indices))
    for line_index in {*title_indices, *note_indices} & {body_indices[0] - 1, body_indices[-1] + 1}:
        if rows and _could_be_row(all_lines[line_index], len(rows[0]), symbols):
            raise _create_ambiguity_error(
                f"line {line_index + 1}, {all_lines[line_index].strip()!r:.40}, may be a caption or a row of the map",
                "set a caption apart with a blank line, and put no words on a row",
            )
    return rows


def _is_caption(line: str, symbols: Collection[str]) -> bool:
    """Return whether `line` is prose, not a row with a typo: most of its letters are not in `symbols`."""
    words = re.sub(r"^\s*#+\s|\s#+\s*$", "", line).upper()
    unknown_letters = [letter for letter in words if letter.isalpha() and letter not in symbols]
    if _UNDERLINE_PATTERN.fullmatch(line) and line.strip()[0] not in symbols:
        return True
    has_word = re.search(r"\b[A-Z][a-z]{2}", line) and len(set(unknown_letters)) > 0 and " " in line.strip()
    return bool(has_word) or (
        len(set(unknown_letters)) > 1 and len(unknown_letters) > sum(letter in symbols for letter in words)
    )


def _could_be_row(line: str, width: int, symbols: Collection[str]) -> bool:
    cells = re.split(r"[,;\t]", line)
    if len(cells) > 1:
        return len(cells) == width and any(map(str.strip, cells[1:]))
    compacted = "".join(line.split())
    known_symbols = {*symbols, *DIGIT_SYMBOLS, EMPTY}
    return len(compacted) == width or any(
        known_symbols.issuperset(text[:width].upper()) for text in (compacted, line.strip())
    )


def _parse_body_rows(lines: list[str], symbols: Collection[str], *, has_title: bool, has_notes: bool) -> list[str]:
    nonblank_lines = [line for line in lines if line.strip()]
    text = "\n".join(lines)
    quoted_rows = [
        match[2]
        for line in nonblank_lines
        if (match := _QUOTED_ROW_PATTERN.fullmatch(line)) and match[1] not in symbols
    ]
    if len(quoted_rows) == len(nonblank_lines):
        return _parse_list_rows(quoted_rows)
    if delimiters := [delimiter for delimiter in ",;" if delimiter in text and delimiter not in symbols]:
        rows = _join_cells(_split_cells(nonblank_lines, max(delimiters, key=text.count)))
    elif "\t" in text and all(
        _SINGLE_CELL_PATTERN.fullmatch(cell.strip()) for line in nonblank_lines for cell in line.split("\t")
    ):
        rows = _join_cells(_split_cells([line for line in lines if line.strip() or "\t" in line], "\t"))
        if _are_tabs_spacing(rows):
            return _remove_whitespace(rows)
    else:
        return _parse_spaced_rows(lines)
    rows = _normalize_spreadsheet_rows(rows)
    if rows and ((has_title and not rows[0].strip()) or (has_notes and not rows[-1].strip())):
        raise _create_ambiguity_error(
            "the empty row beside the caption may be a gap or floor", f"delete it, or type {FLOOR} in its cells"
        )
    return rows


def _parse_list_literal(source: str) -> Sequence[Any]:
    source = re.sub(r"""(["'])[ \t]*\n(?=\s*["'])""", r"\1,\n", source)  # Python would join rows that lack a comma
    try:
        return ast.literal_eval(f"({source})")
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise BadInput('cannot read the list of rows; write one list, as in ["S.#", "..G"]') from None


def _parse_list_rows(rows: Sequence[Any]) -> list[str]:
    if all(isinstance(row, list | tuple) for row in rows):
        return _join_cells([[str(cell) for cell in row] for row in rows])
    if not all(isinstance(row, str) for row in rows):
        raise BadInput('each row of the map must be in quotes, as in ["S.#", "..G"]')
    # Quotes show where a row begins and ends, so spaces there are not indentation.
    is_space_separated = all(not row[1::2].strip() for row in rows)
    if _have_equal_length(rows) and not _has_floor_symbol(rows) and not is_space_separated:
        return list(rows)
    return _parse_spaced_rows(rows)


def _split_cells(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise BadInput(f"cannot read the cells: {error}") from None


def _join_cells(table: Sequence[Sequence[str]]) -> list[str]:
    for row_number, cells in enumerate(table, 1):
        for column, cell in enumerate(cells, 1):
            if len(cell.strip()) > 1:
                raise BadInput(f"map row {row_number}, column {column} holds {cell!r:.40}; a cell takes one letter")
    return ["".join(cell.strip() or EMPTY for cell in cells) for cells in table]


def _are_tabs_spacing(rows: Sequence[str]) -> bool:
    """Return whether the tabs of `rows` only indent or separate symbols, and denote no empty cells."""
    if not _have_equal_length(_remove_whitespace(rows)):
        return False
    nonblank_lines = [row for row in rows if row.strip()]
    is_spreadsheet = _have_equal_length(nonblank_lines) and not _are_aligned(nonblank_lines)
    if _has_floor_symbol(rows) and is_spreadsheet:
        raise _create_ambiguity_error("its extra tabs may be spacing or empty cells")
    return _has_floor_symbol(rows) or not (is_spreadsheet or any(EMPTY in row.strip() for row in nonblank_lines))


def _normalize_spreadsheet_rows(rows: list[str]) -> list[str]:
    """Keep empty cells of `rows` as floor, except for a margin around a fully populated map."""
    if _has_floor_symbol(rows):
        stripped_rows = [row.strip() for row in "\n".join(rows).strip().splitlines()]
        if _are_aligned(rows) and not any(EMPTY in row for row in stripped_rows):
            if not all(stripped_rows):
                raise _create_ambiguity_error(
                    "an empty row may be a gap or floor", f"delete it, or type {FLOOR} in its cells"
                )
            return stripped_rows
        if not any(EMPTY in row for row in rows):
            return rows
    return _pad_rows(rows, max(map(len, rows)))


def _parse_spaced_rows(lines: Sequence[str]) -> list[str]:
    """Parse `lines`. Spaces are floor only without another floor symbol, unless they indent or separate."""
    compacted = _remove_whitespace(lines)
    nonblank_lines = [line for line in lines if line.strip()]
    if _has_floor_symbol(compacted):
        return compacted
    trimmed = [line.strip() for line in nonblank_lines]
    gaps = {gap for row in trimmed for gap in re.findall(r"\s+", row)}
    is_rectangular = _have_equal_length(nonblank_lines) and not _are_aligned(nonblank_lines)
    if not gaps and not is_rectangular:
        return compacted
    if _have_equal_length(compacted):
        # a custom symbol may denote the floor
        has_custom_symbols = not _NON_FLOOR_SYMBOLS.issuperset("".join(compacted).upper())
        is_evenly_spaced = len(gaps) <= 1 and not any(re.search(r"\S\S", row) for row in trimmed)
        if not is_rectangular and (has_custom_symbols or (is_evenly_spaced and gaps == {" "})):
            return compacted
        if has_custom_symbols or is_evenly_spaced or not gaps:
            raise _create_ambiguity_error("its spaces may be floor or only spacing")
    if len({column % 2 for line in nonblank_lines for column, letter in enumerate(line) if letter.strip()}) == 1:
        raise _create_ambiguity_error("every second column is blank, which may be floor or only spacing")
    return _parse_spaces_as_floor(lines)


def _parse_spaces_as_floor(lines: Sequence[str]) -> list[str]:
    nonblank_lines = [line for line in lines if line.strip()]
    indents = {line[: -len(line.lstrip())] for line in nonblank_lines}
    if any(re.search(r"[^\S ]", line.strip() if len(indents) == 1 else line.rstrip()) for line in nonblank_lines):
        raise _create_ambiguity_error(
            "its tabs do not separate single letters, so each may be any number of cells",
            f"put one letter at most between tabs, or type {FLOOR} for each floor cell",
        )
    left = min(map(len, indents))
    right = max(len(line.rstrip()) for line in nonblank_lines)
    has_left_wall = all(line[left] == WALL for line in nonblank_lines)
    has_right_wall = all(line.rstrip().endswith(WALL) for line in nonblank_lines)
    if (left and not has_left_wall) or (min(map(len, nonblank_lines)) > right and not has_right_wall):
        raise _create_ambiguity_error("the spaces down its side may be floor or a margin")
    if (
        has_left_wall
        and has_right_wall
        and not (_have_equal_length(nonblank_lines) and len(nonblank_lines[0]) == right)
    ):
        return [line[left:].rstrip() for line in nonblank_lines]  # a short row between walls is a typo, reported later
    if has_left_wall:
        return _pad_rows([line[left:] for line in nonblank_lines], right - left)
    row_indices = [line_index for line_index, line in enumerate(lines) if line.strip() or len(line) >= right]
    if len(row_indices) <= row_indices[-1] - row_indices[0]:
        raise _create_ambiguity_error("a blank line in it may be a gap or a row of floor")
    return _pad_rows([lines[line_index].replace("\t", EMPTY) for line_index in row_indices], right)
