"""A host runs functions where the user's code lives: in a worker process, or in the caller's own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.errors import BadInput

from .server import get_object

T = TypeVar("T")


def return_argument(value: T) -> T:
    """Return `value`. Pass this function to `Host.create_object` to store `value` itself in the host."""
    return value


@dataclass(eq=False)
class PendingCall:
    is_done: bool = False
    result: Any = None
    error: BaseException | None = None

    def pop_error(self) -> BaseException:
        error = self.error
        assert error
        self.error = CancelledError()
        return error


class Host(ABC):
    """A process that runs picklable functions on picklable arguments. A Handle argument is resolved to its object."""

    is_local: bool
    is_alive = True

    @abstractmethod
    def submit(self, function: Callable[..., Any], *args: Any) -> PendingCall:
        """Start `function(*args)`. A worker runs it in parallel with the caller."""

    @abstractmethod
    def submit_creation(self, function: Callable[..., T], *args: Any) -> tuple["Handle[T]", PendingCall]:
        """Start `function(*args)`, and keep its result in the host for as long as the returned handle exists."""

    def wait_for_result(self, pending: PendingCall, cancel_token: CancelToken = NEVER_CANCELLED) -> Any:
        """Return the result of `pending`. Cancelling `cancel_token` cancels REQUEST_CANCEL_TOKEN in the call."""
        if isinstance(pending.error, BadInput):
            raise pending.error
        if pending.error:  # a cancellation is frequent, and in a reference cycle would keep its environments in use
            raise pending.pop_error()
        return pending.result

    def call(self, function: Callable[..., T], *args: Any) -> T:
        return self.wait_for_result(self.submit(function, *args))

    def create_object(self, function: Callable[..., T], *args: Any) -> "Handle[T]":
        handle, pending = self.submit_creation(function, *args)
        self.wait_for_result(pending)
        return handle

    def release(self, object_id: int) -> None:
        return

    def close(self) -> None:
        return


class Handle(Generic[T]):
    """A reference to an object in a host."""

    def __init__(self, host: Host, object_id: int = 0, local_object: Any = None) -> None:
        self.host = host
        self.object_id = object_id
        self.local_object: T = local_object  # None in a worker's handle

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(object, *args)`."""
        return self.host.call(function, self, *args)

    def __reduce__(self) -> tuple[Any, ...]:
        return get_object, (self.object_id,)

    def __del__(self) -> None:
        self.host.release(self.object_id)


class LocalHost(Host):
    """A host that calls functions directly in this process, with no timeout."""

    is_local = True

    def submit(self, function: Callable[..., Any], *args: Any) -> PendingCall:
        try:
            return PendingCall(True, function(*[arg.local_object if type(arg) is Handle else arg for arg in args]))
        except Exception as error:
            return PendingCall(True, error=error)

    def submit_creation(self, function: Callable[..., T], *args: Any) -> tuple[Handle[T], PendingCall]:
        pending = self.submit(function, *args)
        return Handle(self, local_object=pending.result), PendingCall(True, error=pending.error)


LOCAL_HOST = LocalHost()
