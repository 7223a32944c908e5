"""Parsing a script or a notebook into cells of Python statements."""

import ast
import json
import re
import textwrap
import threading
import warnings
from pathlib import Path
from typing import NamedTuple

from qscope.core.errors import BadInput
from qscope.core.paths import NOTEBOOK_SUFFIX

# These magics time or capture ordinary Python code, which still defines its variables.
_WRAPPING_LINE_MAGIC = re.compile(rb"(\s*)%time\s+(?=\S)")
_WRAPPING_CELL_MAGICS = ("time", "capture", "prun")
_MAGIC_LINE = re.compile(
    rb"\s*(?:[!%?]|[\w, ]+=\s*[!%]|[\w.]+\?\??\s*$|(?:pip3?|conda|apt|apt-get|cd|ls|mkdir)\s+[\w./~-])"
)
_PARSE_LOCK = threading.Lock()  # in Python 3.11, concurrent calls of `ast.parse` can raise SystemError


class ScriptError(BadInput):
    """A script or a notebook cannot be used. The message names the file."""


class Cell(NamedTuple):
    """A notebook's code cell, or a whole script. A notebook is compiled as one script of all its valid cells."""

    number: int  # the position among all of the notebook's cells, from 1; 0 for a script
    source: bytes  # with `pass` for each magic
    statements: list[ast.stmt]
    magic_lines: list[int]  # the numbers of the lines that only IPython can run
    error: SyntaxError | None = None  # of a notebook's cell, which then has no statements
    line_offset: int = 0  # the lines before it, which the line numbers of `statements` include


def _parse_cell(filename: str, number: int, source: bytes) -> Cell:
    """Parse `source`. A line is a magic only if Python rejects it, so `%` in a string or an expression is kept."""
    lines = source.splitlines(keepends=True)
    magic_lines: list[int] = []
    while True:
        source = b"".join(lines)
        try:
            with _PARSE_LOCK, warnings.catch_warnings(action="ignore"):
                return Cell(number, source, ast.parse(source, filename).body, magic_lines)
        except ValueError as error:  # a null byte, in early releases of Python 3.11
            raise SyntaxError(str(error), (filename, 1, 0, "")) from None
        except SyntaxError as error:
            error.filename = filename
            error.lineno = error.lineno or 1
            index = error.lineno - 1
            line = lines[index] if index < len(lines) else b""
            if not _MAGIC_LINE.match(line):
                raise
        if match := _WRAPPING_LINE_MAGIC.match(line):
            lines[index] = match[1] + line[match.end() :]
            continue
        magic_lines.append(index + 1)
        lines[index] = line[: len(line) - len(line.lstrip())] + b"pass\n"
        while line.rstrip().endswith(b"\\") and (index := index + 1) < len(lines):
            line = lines[index]
            lines[index] = b"\n"


def _parse_notebook_cell(path: Path, number: int, text: str) -> Cell:
    filename = f"{path}, cell {number}"
    if match := re.match(r"(\s*)%%(\w+).*", text):
        if match[2] not in _WRAPPING_CELL_MAGICS:
            return Cell(number, b"", [], [1])
        text = "\n" * match[1].count("\n") + text[match.end() :]
    source = textwrap.dedent(re.sub(r"\r\n?", "\n", text) + "\n").encode(errors="replace")
    try:
        return _parse_cell(filename, number, source)
    except SyntaxError as error:
        return Cell(number, source, [], [], error)


def parse_cells(path: Path, content: bytes) -> list[Cell]:
    """Return the code cells in `content`, the bytes of the script or notebook `path`.

    Raise SyntaxError for a script that Python rejects, and ScriptError for a file that is not a notebook.
    """
    if path.suffix.lower() != NOTEBOOK_SUFFIX:
        return [_parse_cell(str(path), 0, content)]
    try:
        texts = {
            number: "".join(cell["source"])
            for number, cell in enumerate(json.loads(content)["cells"], 1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, RecursionError) as error:
        raise ScriptError(f"{path} is not a notebook: its JSON is invalid ({error})") from None
    except (KeyError, TypeError):
        raise ScriptError(f"{path} is not a notebook of format 4; open it in Jupyter and save it again") from None
    cells = []
    line_offset = 0
    for number, text in texts.items():
        cell = _parse_notebook_cell(path, number, text)._replace(line_offset=line_offset)
        for statement in cell.statements:
            ast.increment_lineno(statement, line_offset)
        line_offset += 0 if cell.error else cell.source.count(b"\n")
        cells.append(cell)
    return cells


def join_cells(cells: list[Cell]) -> bytes:
    """Return the script that the line numbers of the statements in `cells` refer to."""
    return b"".join(cell.source for cell in cells if not cell.error)


def format_line(cells: list[Cell], line_number: int) -> str:
    """Return `line_number` of the joined `cells` as the user sees it, as in "line 7" or "cell 3, line 2"."""
    earlier_cells = [cell for cell in cells if cell.number and cell.line_offset < line_number]
    if not earlier_cells:
        return f"line {line_number}"
    return f"cell {earlier_cells[-1].number}, line {line_number - earlier_cells[-1].line_offset}"


def parse_module(path: Path, content: bytes) -> ast.Module:
    """Return the statements of every cell of `path` as one module. Arguments and errors are as in `parse_cells`."""
    return ast.Module([statement for cell in parse_cells(path, content) for statement in cell.statements], [])
