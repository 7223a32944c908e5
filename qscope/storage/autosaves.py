"""Automatic saves: runs, which are evicted beyond count and size limits, and edited mazes, which are permanent."""

import hashlib
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from qscope.core import directories
from qscope.game.worlds import BadInput
from qscope.training.run_state import RunState

from . import container, saves
from .files import FileStat, list_newest_first, remove_stale_temp_files

MAX_RUNS_PER_SESSION = 20
MAX_RUNS = 200
MAX_TOTAL_BYTES = 2 * 10**9
MIN_RETAINED_RUNS = 5
DEFAULT_COST_SECONDS = 60
SECONDS_PER_DAY = 24 * 3600
SESSION_ID = uuid.uuid4().hex[:4]  # identifies this process: one window session or one command
# The session id, then the hash of the run id. Other files in the directory are the user's, or edited mazes.
FILE_NAME_PATTERN = re.compile(r"autosave-([0-9a-f]{4})([0-9a-f]{8})\.qscope")


def get_autosave_directory() -> Path:
    return directories.get_data_directory() / "autosave"


def _hash_run_id(run_id: str) -> str:
    return hashlib.sha256(run_id.encode()).hexdigest()[4:12]


def _list_autosaves() -> list[FileStat]:
    return list_newest_first(
        path for path in get_autosave_directory().glob("autosave-*") if FILE_NAME_PATTERN.fullmatch(path.name)
    )


def _try_read_summary(path: Path) -> container.FileSummary | None:
    try:
        return container.read_summary(path, saves.FILE_TYPE)
    except (BadInput, OSError):
        return None


def _compute_retention_priority(autosave: FileStat) -> float:
    """Return the cost of the run in `autosave`, discounted by its age in days. The lowest is evicted first."""
    summary = _try_read_summary(autosave.path)
    cost = DEFAULT_COST_SECONDS if summary is None or summary.cost is None else summary.cost
    return cost / (1 + max(0, time.time() - autosave.modified_time) / SECONDS_PER_DAY)


def _select_evictions(run_files: list[FileStat], max_count: int) -> Iterator[FileStat]:
    remaining_count = len(run_files)
    total_bytes = sum(autosave.size_bytes for autosave in run_files)
    if remaining_count <= max_count and total_bytes <= MAX_TOTAL_BYTES:
        return
    for autosave in sorted(run_files[MIN_RETAINED_RUNS:], key=_compute_retention_priority):
        if remaining_count > max_count or total_bytes > MAX_TOTAL_BYTES:
            remaining_count -= 1
            total_bytes -= autosave.size_bytes
            yield autosave


def _evict_autosaves() -> None:
    """Delete the autosaves over the limits, applying this session's limit before the global one."""
    session_files = [
        autosave for autosave in _list_autosaves() if autosave.path.name.startswith(f"autosave-{SESSION_ID}")
    ]
    for autosave in _select_evictions(session_files, MAX_RUNS_PER_SESSION):
        autosave.path.unlink(missing_ok=True)
    for autosave in _select_evictions(_list_autosaves(), MAX_RUNS):
        autosave.path.unlink(missing_ok=True)


def write_autosave(run_state: RunState) -> Path:
    """Write `run_state` as an autosave, evict old autosaves, and return its path."""
    path = get_autosave_directory() / f"autosave-{SESSION_ID}{_hash_run_id(run_state.run_id)}{saves.SUFFIX}"
    saves.write_save(path, run_state)
    with suppress(OSError):
        _evict_autosaves()
    remove_stale_temp_files(get_autosave_directory())
    remove_stale_temp_files(directories.get_data_directory())
    return path


def find_newest_autosave(excluded_run_name: str | None = None) -> Path | None:
    """Return the newest autosave with a valid header, except that of the run `excluded_run_name`."""
    paths = (autosave.path for autosave in _list_autosaves())
    return next(
        (
            path
            for path in paths
            if not (excluded_run_name and path.stem.endswith(_hash_run_id(excluded_run_name)))
            and _try_read_summary(path)
        ),
        None,
    )


def create_maze_autosave_path() -> Path:
    """Return a unique autosave path for the maze of one editor session."""
    return get_autosave_directory() / f"Painted {time.strftime('%Y-%m-%d %H.%M')} {uuid.uuid4().hex[:6]}.toml"
