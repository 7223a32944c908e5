"""Console output: results go to standard output, and everything else to standard error."""

import errno
import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

import numpy as np

from qscope.api.progress import log
from qscope.core.formatting import format_table
from qscope.core.signals import discard_output

_result_streams: list[TextIO] = []
_pending_notes: list[str] = []  # deferred until work starts or ends, so that an input error is the only output


def print_line(text: str) -> None:
    """Print any pending notes, and then `text` as one line of the result."""
    flush_notes()
    write_output(f"{text}\n")


def write_output(text: str) -> None:
    """Write `text` to standard output. Raise BrokenPipeError on every platform if the reader has closed it."""
    try:
        print(text, end="", file=get_result_stream(), flush=True)
    except OSError as error:
        # A closed pipe is EINVAL on Windows, and a closed terminal is EIO.
        if error.errno not in (errno.EPIPE, errno.EINVAL, errno.EIO):
            raise
        raise BrokenPipeError(*error.args) from None


@contextmanager
def redirect_user_output() -> Iterator[None]:
    """Redirect anything that user code prints to standard error."""
    _result_streams.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _result_streams.pop()


def get_result_stream() -> TextIO:
    return _result_streams[-1] if _result_streams else sys.stdout


def print_note(text: str) -> None:
    """Print `text` as one line on standard error."""
    try:
        print("qscope:", " ".join(text.splitlines()), file=sys.stderr)
    except OSError:  # a closed standard error must not end a run before it is saved
        with suppress(OSError):
            discard_output(sys.stderr.fileno())


def flush_notes() -> None:
    while _pending_notes:
        print_note(_pending_notes.pop(0))


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print_note(record.getMessage())
        elif record.getMessage() not in _pending_notes:
            _pending_notes.append(record.getMessage())


@contextmanager
def capture_log_notes() -> Iterator[None]:
    """Print the API's log records as notes: warnings immediately, and others at the next `flush_notes`."""
    handler = _NoteHandler()
    previous_level = log.level
    previous_propagate = log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # a user's environment may set up logging of its own
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(previous_level)
        log.propagate = previous_propagate
        _pending_notes.clear()


def print_json(result: Mapping[str, Any]) -> None:
    print_line(json.dumps(result, default=np.generic.item))


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    """Print `result` as one JSON object if `as_json`, and otherwise as one line for each value that is not None."""
    if as_json:
        print_json(result)
    else:
        print_line(
            format_table([(name.replace("_", " "), value) for name, value in result.items() if value is not None])
        )
