"""Background calls of an agent in a worker, whose results the window polls on each frame."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Generic, TypeVar

from qscope.isolation.background import BackgroundCaller

T = TypeVar("T")
MAX_CACHED_CALLS = 4


class PolledCalls(Generic[T]):
    """The most recently polled calls, by key."""

    def __init__(self) -> None:
        self.caller = BackgroundCaller()
        self._futures: dict[bytes, Future[T]] = {}

    def poll_result(self, key: bytes, function: Callable[[], T]) -> T | None:
        """Start `function` unless a call with `key` has been started, and return its result once it is ready."""
        if key not in self._futures and len(self._futures) >= MAX_CACHED_CALLS:
            oldest_key = next(iter(self._futures))
            if not self._futures[oldest_key].done():
                return None
            del self._futures[oldest_key]
        future = self._futures.pop(key, None) or self.caller.submit(function)
        self._futures[key] = future
        with suppress(CancelledError, TimeoutError):
            return future.result(0)
        return None
