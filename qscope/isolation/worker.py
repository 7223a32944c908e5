"""The parent's side of a worker process: sending requests, and waiting with a timeout for the responses."""

import atexit
import itertools
import mmap
import os
import pickle
import sys
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.errors import BadInput, UserCodeError

from . import activity
from .activity import ACTIVE_CALL, CALL_COUNT, IS_CANCELLED, IS_DEBUGGING, RECORD_BYTES
from .failures import describe_exit, describe_timeout, parse_stack_location
from .host import Handle, Host, PendingCall
from .messages import Request, Response, ShutdownMessage, Sources, StartupMessage
from .notes import report_note
from .options import get_worker_options
from .process import Process
from .server import STACK_DUMP_SIGNAL, create_startup
from .waiting import PendingWait, poll_scopes, register_wait

if sys.platform == "win32":
    from . import windows as platform
else:
    from . import posix as platform

T = TypeVar("T")
POLL_SECONDS = 0.02
MAX_POLL_SECONDS = 0.5  # a longer gap between two polls is a suspension, and does not count toward the timeout
EXIT_CODE_TIMEOUT_SECONDS = 5.0
STACK_DUMP_TIMEOUT_SECONDS = 1.0
CRASH_KIND = "crashes"
TIMEOUT_KIND = "hangs"


def _create_default_error(text: str, kind: str) -> Exception:
    return UserCodeError(text)


@dataclass
class WorkerConfig:
    """The configuration of a worker. Workers that share one run the same version of the user's files."""

    title: str  # how messages name the user's code
    module_names: Sequence[str] = ()  # the modules of Qscope that the worker needs
    create_error: Callable[[str, str], Exception] = _create_default_error  # takes the message and the *_KIND
    is_quiet: bool = False  # it has no standard input, and its output is discarded
    working_directory: Path | None = None
    niceness: int = 0
    sources: Sources = field(default_factory=dict)


def preload_modules(module_names: Sequence[str]) -> None:
    platform.preload_modules(module_names)


class _Channel:
    """The process, and the file in which it records its activity and the stack of a crash."""

    def __init__(self, config: WorkerConfig) -> None:
        self.owner_pid = os.getpid()
        self.is_stopped = False
        self.is_busy = False
        try:
            with tempfile.TemporaryFile() as file:
                file.truncate(RECORD_BYTES)
                self.descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self.descriptor).atexit = False
            self.record = memoryview(mmap.mmap(self.descriptor, RECORD_BYTES)).cast("q")
            self.process: Process = platform.WorkerProcess(config.module_names, self.descriptor, config.is_quiet)
        except OSError as error:
            raise BadInput(f"cannot start a worker process for {config.title}: {error}") from None
        _channels.add(self)

    def send(self, payload: bytes) -> None:
        with suppress(OSError):  # the process has ended, which the next wait reports
            self.process.connection.send_bytes(payload)

    def read_stack_location(self) -> str:
        size = os.fstat(self.descriptor).st_size
        with mmap.mmap(self.descriptor, size) as contents:
            return parse_stack_location(contents[RECORD_BYTES:].decode(errors="replace"))

    def locate_running_call(self) -> str:
        if STACK_DUMP_SIGNAL is None or self.process.pid is None:
            return ""
        with suppress(OSError):
            os.kill(self.process.pid, STACK_DUMP_SIGNAL)
        deadline = time.monotonic() + STACK_DUMP_TIMEOUT_SECONDS
        while os.fstat(self.descriptor).st_size == RECORD_BYTES and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        time.sleep(POLL_SECONDS)
        return self.read_stack_location()

    def stop(self) -> None:
        if self.is_stopped or self.owner_pid != os.getpid():  # a fork of this process does not own the worker
            return
        self.is_stopped = True
        if not self.is_busy:
            self.send(pickle.dumps(ShutdownMessage()))
        self.process.stop(is_idle=not self.is_busy)


_channels: weakref.WeakSet[_Channel] = weakref.WeakSet()


@atexit.register
def _stop_all_workers() -> None:
    for channel in list(_channels):
        channel.stop()
    platform.wait_for_stopped_processes()


class Worker(Host):
    """A thread-safe worker process that runs one request at a time. It stops when it is garbage collected."""

    is_local = False

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._channel = _Channel(config)
        self._lock = threading.Lock()
        self._pending: PendingCall | None = None
        self._wait: PendingWait | None = None  # of the pending request, which threads that wait for the lock share
        self._first_call_count = 0  # of the pending request
        self._failure: tuple[str, str] | None = None  # the arguments of `create_error`
        self._object_ids = itertools.count(1)
        self._released_ids: deque[int] = deque()
        weakref.finalize(self, self._channel.stop)
        self._startup: StartupMessage | None = create_startup(config.working_directory, config.sources, config.niceness)

    @property
    def is_alive(self) -> bool:  # type: ignore[override]
        return not self._channel.is_stopped and self._channel.owner_pid == os.getpid()

    @property
    def pid(self) -> int | None:
        return self._channel.process.pid

    def submit(self, function: Callable[..., Any], *args: Any) -> PendingCall:
        return self._send_request(function, args, None)

    def submit_creation(self, function: Callable[..., T], *args: Any) -> tuple[Handle[T], PendingCall]:
        object_id = next(self._object_ids)
        pending = self._send_request(function, args, object_id)
        return Handle(self, object_id), pending

    def release(self, object_id: int) -> None:
        self._released_ids.append(object_id)

    def close(self) -> None:
        """Stop the process. A thread that waits for it gets CancelledError."""
        self._channel.stop()

    def _acquire_lock(self) -> threading.Lock:
        while not self._lock.acquire(timeout=POLL_SECONDS):
            poll_scopes(self._wait)
        return self._lock

    def _send_request(self, function: Callable[..., Any], args: tuple[Any, ...], result_id: int | None) -> PendingCall:
        poll_scopes()
        released_ids = [self._released_ids.popleft() for _ in range(len(self._released_ids))]
        try:
            request = Request(function, args, result_id, released_ids)
            # Only a creation may hold a class of the caller's, which needs the slower pickler.
            payload = (pickle if result_id is None else cloudpickle).dumps(request, pickle.HIGHEST_PROTOCOL)
        except (AttributeError, TypeError, ValueError, pickle.PicklingError) as error:
            fix = "put the code in a .py file, and give its path"
            raise BadInput(f"cannot send {self._config.title} to a worker process ({error}); {fix}") from None
        lock = self._acquire_lock()
        try:
            return self._start_call(payload)
        finally:
            lock.release()

    def _start_call(self, payload: bytes) -> PendingCall:
        if self._pending:
            self._receive_response(NEVER_CANCELLED)
        if not self.is_alive:
            return PendingCall(True, error=self._create_error())
        channel = self._channel
        self._pending = PendingCall()
        self._first_call_count = channel.record[CALL_COUNT]
        channel.is_busy = True
        channel.record[IS_CANCELLED] = 0
        try:
            if self._startup:
                channel.send(pickle.dumps(self._startup))
                self._startup = None
            channel.send(payload)
        except BaseException:  # the message is incomplete
            channel.stop()
            raise
        return self._pending

    def wait_for_result(self, pending: PendingCall, cancel_token: CancelToken = NEVER_CANCELLED) -> Any:
        if not pending.is_done:
            lock = self._acquire_lock()
            try:
                if not pending.is_done:
                    self._receive_response(cancel_token)
            except BaseException:  # a cancellation or Ctrl-C, and the call may never return
                self._channel.stop()
                raise
            finally:
                lock.release()
        return super().wait_for_result(pending)

    def _create_error(self) -> BaseException:
        return self._config.create_error(*self._failure) if self._failure else CancelledError()

    def _receive_response(self, cancel_token: CancelToken) -> None:
        """Complete the pending call, with an error if the worker fails first."""
        pending = self._pending
        assert pending
        connection = self._channel.process.connection
        response = cancellation = None
        try:
            if not self._channel.process.poll(POLL_SECONDS):
                cancellation = self._monitor_request(cancel_token)
            if self.is_alive:
                response = connection.recv_bytes()
        except (EOFError, OSError):
            self._record_exit()
        self._pending = self._wait = None
        pending.is_done = True
        if response is None:
            pending.error = self._create_error()
            return
        self._channel.is_busy = False
        message: Response = pickle.loads(response)
        self._config.sources.update(message.new_sources | self._config.sources)
        for note in message.notes:
            report_note(note)
        pending.result = message.result
        pending.error = cancellation if cancellation and isinstance(message.error, CancelledError) else message.error

    def _monitor_request(self, cancel_token: CancelToken) -> Exception | None:
        """Wait until the response arrives or the worker is stopped. Return what `cancel_token` raised."""
        channel = self._channel
        cancellation = None
        poll_time = time.monotonic()
        with register_wait(self._config.title) as wait:
            self._wait = wait
            while self.is_alive and not channel.process.poll(POLL_SECONDS):
                elapsed = min(time.monotonic() - poll_time, MAX_POLL_SECONDS)
                poll_time = time.monotonic()
                self._update_wait(wait, elapsed)
                poll_scopes(wait)
                if not cancellation:
                    try:
                        cancel_token.raise_if_cancelled()
                    except Exception as error:
                        cancellation = error.with_traceback(None)
                        channel.record[IS_CANCELLED] = 1
                if channel.process.get_exit_code() is not None:  # a process that it forked holds the connection open
                    self._record_exit()
                elif wait.is_stop_requested or wait.call_seconds > get_worker_options().call_timeout:
                    self._record_timeout(wait)
        return cancellation

    def _update_wait(self, wait: PendingWait, elapsed: float) -> None:
        record = self._channel.record
        call_count = record[CALL_COUNT] - self._first_call_count
        wait.call_name = self._get_call_name()
        is_same_call = wait.call_name and call_count == wait.call_count and not record[IS_DEBUGGING]
        wait.call_seconds = wait.call_seconds + elapsed if is_same_call else 0.0
        wait.call_count = call_count
        wait.pid = self.pid

    def _get_call_name(self) -> str:
        index = self._channel.record[ACTIVE_CALL]
        return activity.CALL_NAMES[index] if index >= activity.FIRST_TIMED_CALL else ""

    def _record_exit(self) -> None:
        if self.is_alive:
            exit_code = self._channel.process.get_exit_code(EXIT_CODE_TIMEOUT_SECONDS)
            location = self._channel.read_stack_location()
            self._failure = describe_exit(self._config.title, exit_code, self._get_call_name(), location), CRASH_KIND
            self._channel.stop()

    def _record_timeout(self, wait: PendingWait) -> None:
        timeout = get_worker_options().call_timeout
        seconds = min(wait.call_seconds, timeout)
        text = describe_timeout(self._config.title, seconds, wait.call_name, self._channel.locate_running_call())
        if not wait.is_stop_requested:
            text += "; --call-timeout (call_timeout= in Python) sets that limit"
        self._failure = text, TIMEOUT_KIND
        self._channel.stop()
