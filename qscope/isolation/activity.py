"""Track the active call of the user's code in each thread. A worker's parent reads this to enforce the timeout."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from qscope.core.cancellation import CancelToken

Function = TypeVar("Function", bound=Callable[..., Any])

# The slots of an activity record, each a 64-bit integer.
ACTIVE_CALL, CALL_COUNT, IS_DEBUGGING, IS_CANCELLED, SLOT_COUNT = range(5)
RECORD_BYTES = 8 * SLOT_COUNT
# The values of ACTIVE_CALL. The first two are not the user's code, and have no timeout.
CALL_NAMES = (
    *("", "computation"),
    *("its import", "its constructor", "reset", "step", "render", "action_masks", "close"),
    *("q_values", "probabilities", "act", "learn", "pickling"),
)
FIRST_TIMED_CALL = 2

_records: WeakKeyDictionary[threading.Thread, Any] = WeakKeyDictionary()


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.record: Any = _records.setdefault(threading.current_thread(), [0] * SLOT_COUNT)


_thread_state = _ThreadState()


class CallInterruptedError(BaseException):
    """A second Ctrl-C inside the user's code. It is not an Exception, so the user's handlers do not catch it."""

    def __str__(self) -> str:
        return "it did not return, and was stopped"


USER_CODE_ERRORS = (Exception, SystemExit, CallInterruptedError)


def share_record(record: memoryview) -> None:
    """Make the calling thread write its activity to `record`."""
    _thread_state.record = _records[threading.current_thread()] = record


def timed_call(name: str) -> Callable[[Function], Function]:
    """Return a decorator for a function that makes one call of the user's code. `name` is one of CALL_NAMES."""
    index = CALL_NAMES.index(name)

    def decorate(function: Function) -> Function:
        @wraps(function)
        def record_call(*args: Any, **kwargs: Any) -> Any:
            record = _thread_state.record
            outer_call = record[ACTIVE_CALL]
            record[ACTIVE_CALL] = index
            record[CALL_COUNT] += 1
            try:
                return function(*args, **kwargs)
            finally:
                record[ACTIVE_CALL] = outer_call

        return cast(Function, record_call)

    return decorate


def detachable(function: Function) -> Function:
    """Mark `function` as a long computation that cannot be cancelled and writes no file, so shutdown can skip it."""
    return timed_call("computation")(function)


def get_active_call_number(thread: threading.Thread) -> int:
    """Return the serial number of the marked call that `thread` is in, or 0."""
    record = _records.get(thread)
    return record[CALL_COUNT] if record and record[ACTIVE_CALL] else 0


def is_in_user_call() -> bool:
    return bool(_thread_state.record[ACTIVE_CALL] >= FIRST_TIMED_CALL)


def _is_request_cancelled() -> bool:
    return bool(_thread_state.record[IS_CANCELLED])


# The token to send to a worker. There it is cancelled with the token of `Host.wait_for_result`.
REQUEST_CANCEL_TOKEN = CancelToken(condition=_is_request_cancelled)
