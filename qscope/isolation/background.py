"""Threads that wait for the user's code, so that the window's main thread never does."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import TypeVar

from qscope.core.cancellation import CancelToken

from .activity import get_active_call_number
from .waiting import wait_scope

T = TypeVar("T")
FAST_CALL_SECONDS = 0.02
FAST_TIMEOUT_SECONDS = 0.1
SLOW_TIMEOUT_SECONDS = 0.002
DETACH_SECONDS = 0.5


_cancel_tokens = [CancelToken()]  # the one that new calls observe


def cancel_background_calls() -> None:
    """Stop the workers that the calls submitted so far are still waiting for."""
    _cancel_tokens[0].cancel()
    _cancel_tokens[0] = CancelToken()


class BackgroundCaller:
    """An executor that runs each call in a thread, and waits briefly for it only if the previous call was fast."""

    def __init__(self) -> None:
        self._was_fast = True

    def submit(self, function: Callable[[], T], fast_timeout: float = FAST_TIMEOUT_SECONDS) -> "Future[T]":
        """Start `function`. If the previous call was fast, wait up to `fast_timeout` seconds for its result."""
        future: Future[T] = Future()
        done = threading.Event()
        cancel_token = _cancel_tokens[0]

        def run_call() -> None:
            start_time = time.monotonic()
            try:
                with wait_scope(cancel_token):
                    future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
            self._was_fast = time.monotonic() - start_time < FAST_CALL_SECONDS
            done.set()

        timeout = fast_timeout if self._was_fast else SLOW_TIMEOUT_SECONDS
        self._was_fast = False
        threading.Thread(target=run_call, daemon=True).start()
        done.wait(timeout)
        return future


def join_threads(threads: Mapping[T, threading.Thread]) -> list[T]:
    """Join `threads`, which have been asked to end. Return the keys of those that stay in one marked call.

    That is a detachable computation, or code that the caller gave as a class, which runs in this process.
    """
    first_seen: dict[tuple[T, int], float] = {}
    detached: list[T] = []
    while running := [key for key, thread in threads.items() if thread.is_alive() and key not in detached]:
        now = time.monotonic()
        for key in running:
            call_number = get_active_call_number(threads[key])
            if call_number and now - first_seen.setdefault((key, call_number), now) > DETACH_SECONDS:
                detached.append(key)
        threads[running[0]].join(DETACH_SECONDS / 20)
    return detached
