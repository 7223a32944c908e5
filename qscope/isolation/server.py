"""The main loop of a worker process."""

import atexit
import faulthandler
import gc
import io
import mmap
import os
import pickle
import signal
import sys
import traceback
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from . import user_files
from .activity import IS_DEBUGGING, RECORD_BYTES, share_record
from .messages import Response, ShutdownMessage, Sources, StartupMessage
from .notes import FileNote, redirect_notes
from .options import get_worker_options, use_worker_options

STACK_DUMP_SIGNAL: int | None = getattr(signal, "SIGUSR1", None)
# An environment that calls pygame.display.set_mode draws off screen, and opens no second window. Some environments
# draw nothing if the driver is "dummy", so that is only SDL's second choice.
WORKER_ENVIRON = {
    "SDL_VIDEODRIVER": "offscreen,dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "MPLBACKEND": "agg",  # otherwise `plt.show` blocks until its window is closed
}


@dataclass
class _WorkerState:
    is_worker: bool = False
    user_file: Path | None = None
    startup: StartupMessage | None = None
    objects: dict[int, Any] = field(default_factory=dict)


_state = _WorkerState()


def is_worker_process() -> bool:
    return _state.is_worker


def claim_process(path: Path | None, sources: Sources | None = None) -> bool:
    """Return whether this is a worker that may run the file `path`, or installed code if `path` is None.

    A worker runs one file, so that the modules that two files import stay apart. A successful claim pins `sources`.
    """
    if _state.is_worker and path:
        _state.user_file = _state.user_file or path
    is_claimed = _state.is_worker and path in (None, _state.user_file)
    if is_claimed and sources:
        user_files.pinned_sources.update(sources)
    return is_claimed


def create_startup(working_directory: Path | None, sources: Sources, niceness: int) -> StartupMessage:
    """Describe this process to a new worker. A worker passes on the state that it had before the user's code ran."""
    startup = _state.startup
    if startup is None:
        directory = os.curdir
        with suppress(OSError):  # it has been deleted
            directory = os.fspath(working_directory or Path.cwd())
        import_paths = [os.path.join(directory, path) for path in map(os.fspath, sys.path)]
        startup = StartupMessage(directory, dict(os.environ), import_paths, get_worker_options(), sources, niceness)
    return startup._replace(options=get_worker_options(), sources=sources, niceness=niceness)


def get_object(object_id: int) -> Any:
    return _state.objects[object_id]


def to_portable_error(error: BaseException) -> BaseException:
    """Return `error` in a form that the parent can unpickle without the user's modules."""
    if isinstance(error, CancelledError) or type(error).__module__.startswith("qscope."):
        return error
    portable = RuntimeError(user_files.format_user_error(error))
    portable.add_note("".join(traceback.format_exception(error)))
    return portable


def _finalize_open_files() -> None:
    """Write out the files that are still open, as the interpreter's own shutdown would."""
    buffered_types = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    objects = gc.get_objects()
    buffered_files = [value for value in objects if type(value) in buffered_types]
    # A compressed file, such as gzip's, is complete only once it is closed.
    compressed_files = [value for value in objects if type(value).__module__ in ("gzip", "bz2", "lzma", "zipfile")]
    for files, method_name in (buffered_files, "flush"), (compressed_files, "close"), (buffered_files, "flush"):
        for file in files:
            with suppress(Exception):
                getattr(file, method_name)()


def _exit_process(*_: object) -> NoReturn:
    """Run the exit handlers, which close the environments. Do not wait for threads that the user's code started."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(BaseException):
        atexit._run_exitfuncs()
    _finalize_open_files()
    os._exit(0)


def _apply_startup(startup: StartupMessage) -> None:
    _state.startup = startup
    with suppress(OSError):
        os.chdir(startup.working_directory)
    os.environ.clear()
    os.environ.update(startup.environ | WORKER_ENVIRON)
    sys.path[:] = startup.import_paths
    user_files.pinned_sources.update(startup.sources)
    user_files.install_pinning_loader()
    if startup.niceness and hasattr(os, "nice"):
        os.nice(startup.niceness)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # every fork begins with the same state
    # The inherited stream objects describe the files that the descriptors were before the fork.
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # type: ignore[misc]  # noqa: SIM115
    output = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.stdout = sys.stderr = sys.__stdout__ = sys.__stderr__ = output  # type: ignore[misc]


def _share_activity(descriptor: int) -> None:
    """Map the activity record at the start of the file `descriptor`, and append stack dumps to that file."""
    record = memoryview(mmap.mmap(descriptor, RECORD_BYTES)).cast("q")
    share_record(record)
    os.lseek(descriptor, 0, os.SEEK_END)
    faulthandler.enable(descriptor, all_threads=False)
    if sys.platform != "win32" and STACK_DUMP_SIGNAL:
        faulthandler.register(STACK_DUMP_SIGNAL, descriptor, all_threads=False)

    def detect_debugger(event: str, arguments: object) -> None:
        if event in ("builtins.breakpoint", "pdb.Pdb"):
            record[IS_DEBUGGING] = 1

    sys.addaudithook(detect_debugger)


def _handle_request(payload: bytes) -> bytes:
    result = error = None
    notes: list[FileNote] = []
    try:
        request = pickle.loads(payload)
        if isinstance(request, ShutdownMessage):
            _exit_process()
        for object_id in request.released_ids:
            _state.objects.pop(object_id, None)
        with redirect_notes(notes.append):
            result = request.function(*request.args)
        if request.result_id is not None:
            _state.objects[request.result_id] = result
            result = None
    except BaseException as raised:  # SystemExit too
        error = to_portable_error(raised)
    new_sources = user_files.unreported_sources.copy()
    user_files.unreported_sources.clear()
    try:
        return pickle.dumps(Response(result, error, new_sources, notes), pickle.HIGHEST_PROTOCOL)
    except Exception as raised:
        return pickle.dumps(Response(None, to_portable_error(raised), new_sources, notes))


def serve(connection: Any, activity_descriptor: int) -> NoReturn:
    """Answer the requests on `connection` until the parent shuts this process down, or exits."""
    _state.is_worker = True
    signal.signal(signal.SIGTERM, _exit_process)
    _share_activity(activity_descriptor)
    with suppress(EOFError, ConnectionError):
        startup = connection.recv()
        _apply_startup(startup)
        with use_worker_options(startup.options.call_timeout, startup.options.cores):
            while True:
                connection.send_bytes(_handle_request(connection.recv_bytes()))
    _exit_process()
