"""Cooperative cancellation: long work takes a `cancel_token`, and polls it wherever it can stop."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field


@dataclass(eq=False, kw_only=True)
class CancelToken:
    """A request to stop, which any thread or signal handler may make.

    The token is cancelled after `cancel` is called, and also for as long as `condition` returns a true value.
    """

    condition: Callable[[], object] | None = None
    error_type: type[BaseException] = CancelledError
    _is_cancel_requested: bool = field(default=False, init=False)

    def cancel(self) -> None:
        self._is_cancel_requested = True

    @property
    def is_cancelled(self) -> bool:
        return self._is_cancel_requested or bool(self.condition and self.condition())

    def raise_if_cancelled(self) -> None:
        """Raise `error_type` if the token is cancelled."""
        if self.is_cancelled:
            raise self.error_type


NEVER_CANCELLED = CancelToken()  # the shared default of `cancel_token` parameters; do not cancel it
