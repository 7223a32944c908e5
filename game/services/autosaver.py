"""Autosaving of runs and edited maps before they are replaced."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from qscope.game.worlds import BadInput
from qscope.game.worlds.maze.spec import MazeSpec
from qscope.game.worlds.munch.board import Board
from qscope.storage import autosaves
from qscope.storage.files import atomic_write
from qscope.training.run_state import RunState

from .jobs import Job, JobRunner


class PendingMapWrite(NamedTuple):
    """An edited map that is queued to be written to `path`."""

    path: Path
    plan: MazeSpec | Board


def write_map_file(path: Path, map_spec: MazeSpec | Board) -> Path:
    """Write `map_spec` to `path` atomically as TOML, and return `path`."""
    with atomic_write(path) as file:
        file.write(map_spec.to_toml().encode())
    return path


class Autosaver:
    """Writes one file at a time in request order, so that the newest version of each file is written last."""

    def __init__(self, jobs: JobRunner) -> None:
        self._jobs = jobs
        self._pending_writes = deque[RunState | PendingMapWrite]()
        self.unsaved_run: RunState | None = None  # the last run whose write failed
        self.error_message = ""
        self.run_paths: dict[str, Path] = {}  # by run ID, the file that it was last read from or autosaved to
        self.on_run_state: Callable[[RunState], object] = lambda run_state: None

    def autosave(self, item: RunState | PendingMapWrite) -> None:
        """Queue `item` for writing. This method may be called from any thread."""
        if isinstance(item, RunState):
            self.on_run_state(item)
        self._jobs.post_callback(lambda: self._enqueue_write(item))

    @property
    def in_memory_runs(self) -> list[RunState]:
        """The runs that are not yet on disk, oldest first."""
        return [item for item in (self.unsaved_run, *self._pending_writes) if isinstance(item, RunState)]

    def _enqueue_write(self, item: RunState | PendingMapWrite) -> None:
        last_item = self._pending_writes[-1] if len(self._pending_writes) > 1 else None  # the first is being written
        if isinstance(item, PendingMapWrite) and isinstance(last_item, PendingMapWrite) and item.path == last_item.path:
            self._pending_writes.pop()
        self._pending_writes.append(item)
        if len(self._pending_writes) == 1:
            self._jobs.start_job(self._write_pending)

    def _write_pending(self, job: Job) -> None:
        item = self._pending_writes[0]
        try:
            if isinstance(item, PendingMapWrite):
                write_map_file(*item)
            else:
                self.run_paths[item.run_id] = autosaves.write_autosave(item)
                self.unsaved_run = None
                self.error_message = ""
        except BadInput as error:
            if isinstance(item, RunState):
                self.unsaved_run = item
            self.error_message = f"could not autosave: {error}"
            raise BadInput(self.error_message) from None
        finally:
            self._jobs.post_callback(self._start_next_write)

    def _start_next_write(self) -> None:
        self._pending_writes.popleft()
        if self._pending_writes:
            self._jobs.start_job(self._write_pending)
