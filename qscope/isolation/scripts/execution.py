"""Running the planned statements of a file, and describing those that were skipped."""

import __future__

import ast
import io
import linecache
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import decode_source
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from . import names
from .cells import Cell, format_line, join_cells, parse_cells
from .dependencies import Statement
from .plan import DEPENDENT, UNUSED, Plan, Request, create_plan

MAX_ERROR_LENGTH = 80
MAX_LISTED_ERRORS = 2
_FAILED = "failed"


class DisplayStub(ModuleType):
    """Replaces a display package that is not installed. A call does nothing, and its result cannot be computed with."""

    def __getattr__(self, name: str) -> "DisplayStub":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> "DisplayStub":
        return self

    def __bool__(self) -> NoReturn:
        raise ModuleNotFoundError(f"No module named {self.__name__!r}")


def _format_ranges(noun: str, ranges: Iterable[tuple[int, int]]) -> str:
    """Return `ranges`, each a first and a last number, as in "lines 3, 7-9"."""
    merged: list[list[int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], last)
        else:
            merged.append([first, last])
    text = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in merged)
    return f"{noun} {text}" if text.isdigit() else f"{noun}s {text}"


class _Execution:
    """One run of `plan`, for the `cells` of `path`, in `namespace`."""

    def __init__(self, path: Path, plan: Plan, cells: list[Cell], namespace: dict[str, Any]) -> None:
        self._path = path
        self._plan = plan
        self._cells = cells
        self._namespace = namespace
        self._skip_reasons = dict(plan.skip_reasons)
        self._future_flags = 0
        self._missing_packages: list[str] = []
        self._errors = [f"cell {cell.number}, which has a syntax error" for cell in cells if cell.error]

    def run_statements(self) -> None:
        skipped_names: set[str] = set()
        for statement in self._plan.statements:
            undefined_names = (statement.reads & skipped_names) - self._namespace.keys()
            if statement.is_definition:  # its functions may never be called
                undefined_names &= statement.effects.reads
            if undefined_names and statement not in self._plan.required:
                self._skip_reasons.setdefault(statement, DEPENDENT)
            if statement not in self._skip_reasons:
                try:
                    self._run_statement(statement)
                except (Exception, SystemExit) as error:
                    if not self._recover(statement, error):
                        raise
            if statement in self._skip_reasons:
                skipped_names |= statement.binds

    def _run_statement(self, statement: Statement) -> None:
        node = statement.node
        if isinstance(node, ast.ImportFrom) and node.module == "tqdm.notebook":  # it needs Jupyter's widgets
            node.module = "tqdm.auto"
        code = compile(ast.Module([node], []), self._path, "exec", self._future_flags, dont_inherit=True)
        self._future_flags |= code.co_flags & __future__.annotations.compiler_flag
        exec(code, self._namespace)

    def _recover(self, statement: Statement, error: BaseException) -> bool:
        """Record that `statement` raised `error`, and return whether the file can be used without it."""
        module_name = statement.imported_module
        missing_name = error.name if isinstance(error, ModuleNotFoundError) else None
        is_missing = bool(missing_name) and names.is_in_packages(module_name, (str(missing_name),))
        if is_missing and names.is_in_packages(module_name, names.DISPLAY_PACKAGES):
            self._namespace.update(dict.fromkeys(statement.binds, DisplayStub(module_name)))
        elif statement in self._plan.required or not (is_missing or self._plan.is_script):
            return False
        else:
            self._skip_reasons[statement] = UNUSED if is_missing else _FAILED
        if is_missing:
            self._missing_packages.append(str(missing_name))
        else:
            error_text = " ".join(f"{type(error).__name__}: {error}".split())
            error_text = error_text[:MAX_ERROR_LENGTH] + "…" * (len(error_text) > MAX_ERROR_LENGTH)
            self._errors.append(f"{format_line(self._cells, statement.node.lineno)}, which raised {error_text}")
        return True

    def _is_reported(self, statement: Statement) -> bool:
        return self._skip_reasons.get(statement) not in (None, UNUSED, _FAILED)

    def _format_location(self) -> str:
        """Return the cells of a notebook, or the lines of a script, that were skipped."""
        if self._cells[0].number:
            statements = filter(self._is_reported, self._plan.statements)
            numbers = [statement.cell.number for statement in statements]
            numbers += [cell.number for cell in self._cells if cell.magic_lines]
            return _format_ranges("cell", zip(numbers, numbers, strict=True))
        ranges = [(line, line) for line in self._cells[0].magic_lines]
        for is_reported, group in groupby(self._plan.statements, self._is_reported):
            if is_reported:
                nodes = [statement.node for statement in group]
                ranges.append((nodes[0].lineno, nodes[-1].end_lineno or nodes[-1].lineno))
        return _format_ranges("line", ranges)

    def describe_skipped(self) -> str:
        """Return what was skipped on one line, or an empty string."""
        reported = filter(self._is_reported, self._plan.statements)
        reasons = dict.fromkeys(self._skip_reasons[statement] for statement in reported)
        reasons |= dict.fromkeys("magics" for cell in self._cells if cell.magic_lines)
        parts = []
        if reasons:
            *first_kinds, last_kind = [reason for reason in reasons if reason != DEPENDENT] or ["unused code"]
            kinds = " and ".join(filter(None, (", ".join(first_kinds), last_kind)))
            parts.append(f"{kinds} in {self._format_location()}")
        if packages := list(dict.fromkeys(self._missing_packages)):
            parts.append(f"the import of {', '.join(packages)} (not installed)")
        parts += self._errors[:MAX_LISTED_ERRORS]
        if len(self._errors) > MAX_LISTED_ERRORS:
            parts.append(f"{len(self._errors) - MAX_LISTED_ERRORS} more with errors")
        return f"skipped {'; '.join(parts)}" if parts else ""


def run_definitions(path: Path, content: bytes, request: Request, namespace: dict[str, Any]) -> str:
    """Run in `namespace` what `request` needs of `content`, the bytes of `path`, and describe what was skipped."""
    cells = parse_cells(path, content)
    with suppress(UnicodeDecodeError, SyntaxError):  # invalid UTF-8 in a comment, which the compiler accepts
        lines = io.StringIO(decode_source(join_cells(cells))).readlines()
        linecache.cache[str(path)] = len(content), None, lines, str(path)  # `inspect` reads source code from here
    if any(cell.number for cell in cells):
        namespace.update(dict.fromkeys(names.DISPLAY_FUNCTIONS, DisplayStub("IPython")))
    execution = _Execution(path, create_plan(path, cells, request), cells, namespace)
    execution.run_statements()
    return execution.describe_skipped()
