"""Waiting for a worker: reporting what a thread waits for, and cancelling the wait."""

import threading
import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken

CANCEL_GRACE_SECONDS = 0.3  # in which a request may still finish, so that a fast worker is not killed


@dataclass(eq=False)
class PendingWait:
    """One request that a thread is waiting for."""

    title: str
    pid: int | None = None
    thread: threading.Thread = field(default_factory=threading.current_thread)
    start_time: float = field(default_factory=time.monotonic)
    call_name: str = ""  # the call of the user's code that is running
    call_seconds: float = 0.0  # how long that call has run
    call_count: int = 0  # the calls that the request has made
    is_stop_requested: bool = False
    on_end: Callable[[], object] | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start_time

    def describe(self) -> str:
        if self.call_seconds >= 1:
            return f"Waiting for {self.title} to return from {self.call_name}: {self.call_seconds:.0f} s"
        return f"Running {self.title}: {self.call_count:,} calls" if self.call_count > 1 else f"Starting {self.title}"

    def request_stop(self) -> None:
        self.is_stop_requested = True


@dataclass(eq=False)
class _Scope:
    cancel_token: CancelToken
    on_wait: Callable[[PendingWait], object] | None
    grace_seconds: float
    cancel_time: float | None = None

    def has_expired(self) -> bool:
        if not self.cancel_token.is_cancelled:
            self.cancel_time = None
            return False
        self.cancel_time = self.cancel_time or time.monotonic()
        return time.monotonic() - self.cancel_time >= self.grace_seconds


class _ThreadState(threading.local):
    scopes: tuple[_Scope, ...] = ()
    cancels_only_stalls = False


_thread_state = _ThreadState()
_waits: set[PendingWait] = set()


@contextmanager
def _use_scopes(scopes: tuple[_Scope, ...]) -> Iterator[None]:
    outer_scopes = _thread_state.scopes
    _thread_state.scopes = scopes
    try:
        yield
    finally:
        _thread_state.scopes = outer_scopes


@contextmanager
def wait_scope(
    cancel_token: CancelToken = NEVER_CANCELLED,
    on_wait: Callable[[PendingWait], object] | None = None,
    grace_seconds: float = CANCEL_GRACE_SECONDS,
) -> Iterator[None]:
    """Control the calling thread's requests to workers. `on_wait` is called periodically during a long one.

    Once `cancel_token` has been cancelled for `grace_seconds`, a request kills its worker and raises CancelledError.
    """
    with _use_scopes((*_thread_state.scopes, _Scope(cancel_token, on_wait, grace_seconds))):
        yield


@contextmanager
def limit_call_duration(seconds: float, call_names: Container[str]) -> Iterator[None]:
    """Apply a timeout of `seconds` to the calls in `call_names`, for requests whose results are optional."""

    def stop_if_overdue(wait: PendingWait) -> None:
        if wait.call_name in call_names and wait.call_seconds > seconds:
            wait.request_stop()

    with wait_scope(on_wait=stop_if_overdue):
        yield


@contextmanager
def shield_from_cancellation() -> Iterator[None]:
    """Ignore the enclosing scopes, for requests without which a run could not be saved."""
    with _use_scopes(()):
        yield


@contextmanager
def cancel_only_if_stalled() -> Iterator[None]:
    """Let requests finish after a cancellation, for as long as each call of the user's code returns promptly."""
    outer_value = _thread_state.cancels_only_stalls
    _thread_state.cancels_only_stalls = True
    try:
        yield
    finally:
        _thread_state.cancels_only_stalls = outer_value


def poll_scopes(wait: PendingWait | None = None) -> None:
    """Report `wait` to the calling thread's scopes. Raise CancelledError if one of them has expired."""
    for scope in _thread_state.scopes:
        if wait and scope.on_wait:
            scope.on_wait(wait)
        is_stalled = wait is not None and wait.call_seconds > CANCEL_GRACE_SECONDS
        if scope.has_expired() and (is_stalled or not _thread_state.cancels_only_stalls):
            raise CancelledError


@contextmanager
def register_wait(title: str) -> Iterator[PendingWait]:
    _waits.add(wait := PendingWait(title))
    try:
        yield wait
    finally:
        _waits.discard(wait)
        if wait.on_end:
            wait.on_end()


def stop_stalled_waits() -> None:
    """Stop every worker whose current call has run for a second, since one fault may stall several."""
    for wait in _waits.copy():
        if wait.call_seconds >= 1:
            wait.request_stop()


def find_longest_wait() -> PendingWait | None:
    """Return the wait, of any thread, whose current call has run longest."""
    return max(_waits.copy(), key=lambda wait: (wait.call_seconds, wait.seconds), default=None)
