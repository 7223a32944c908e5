"""Plain-text formatting of values and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def format_value(value: Any) -> str:
    """Format `value` for a table cell: booleans as yes or no, None as a dash, and numbers with separators."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:,.6g}"
    return "-" if value is None else str(value)


def format_table(rows: Sequence[Sequence[Any]]) -> str:
    """Format `rows` as left-aligned columns."""
    cells = [[format_value(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
