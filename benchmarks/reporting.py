"""Shared benchmark helpers: CPU affinity, timing and Markdown tables."""

import math
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def use_one_core() -> None:
    """Restrict this process and its child processes to one CPU core."""
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def measure_seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def describe_hardware() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    model_match = re.search(r"model name\s*:\s*(.+)", cpuinfo_path.read_text()) if cpuinfo_path.exists() else None
    cpu_name = model_match[1] if model_match else platform.processor() or platform.machine()
    return f"{cpu_name}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


def format_number(value: float) -> str:
    """Format `value` to three significant digits. Infinity denotes a run that was never solved."""
    if math.isinf(value):
        return "never"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def format_median_range(values: Sequence[float]) -> str:
    """Format the median of `values`, followed by the minimum and maximum."""
    median_value = format_number(statistics.median(values))
    if min(values) in (math.inf, max(values)):
        return median_value
    return f"{median_value} ({format_number(min(values))}–{format_number(max(values))})"


def format_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


def write_section(page: str, name: str, text: str) -> None:
    """Write `text` between the markers <!-- `name` --> and <!-- /`name` --> in the docs file `page`."""
    path = ROOT / "docs" / page
    start_marker = f"<!-- {name} -->"
    end_marker = f"<!-- /{name} -->"
    prefix, remainder = path.read_text(encoding="utf-8").split(start_marker)
    path.write_text(f"{prefix}{start_marker}\n{text}\n{end_marker}{remainder.split(end_marker)[1]}", encoding="utf-8")
