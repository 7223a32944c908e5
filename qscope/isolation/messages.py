"""The messages between a worker and its parent. Each is pickled, and sent over a `multiprocessing` connection."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .notes import FileNote
from .options import WorkerOptions

Sources = dict[str, bytes]  # the text of the user's Python files, by path


class StartupMessage(NamedTuple):
    """The first message. It gives the worker the parent's current process state."""

    working_directory: str
    environ: dict[str, str]
    import_paths: list[str]
    options: WorkerOptions
    sources: Sources
    niceness: int


class Request(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    result_id: int | None  # if it is given, the worker keeps the result under this id
    released_ids: list[int]


class Response(NamedTuple):
    result: Any
    error: BaseException | None
    new_sources: Sources  # the files that the worker has read since its last response
    notes: list[FileNote]


class ShutdownMessage(NamedTuple):
    """The last message."""
