"""Notes that say how a user's file was read. A worker sends them to its parent, which shows them."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class FileNote(NamedTuple):
    file_name: str  # empty if `text` names its subject
    text: str

    def __str__(self) -> str:
        return f"{self.file_name}: {self.text}" if self.file_name else self.text


class _ThreadState(threading.local):
    on_note: Callable[[FileNote], object] | None = None


_thread_state = _ThreadState()


@contextmanager
def redirect_notes(on_note: Callable[[FileNote], object]) -> Iterator[None]:
    """Pass the calling thread's notes to `on_note`, and not to the log."""
    outer_callback = _thread_state.on_note
    _thread_state.on_note = on_note
    try:
        yield
    finally:
        _thread_state.on_note = outer_callback


def report_note(note: FileNote) -> None:
    """Pass `note` to the calling thread's callback, or log it as a warning."""
    (_thread_state.on_note or logging.getLogger("qscope").warning)(note)
