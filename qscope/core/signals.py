"""Handling of termination signals, and of output to a closed terminal."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

HANGUP_SIGNAL: int | None = getattr(signal, "SIGHUP", None)
# SIGBREAK is Ctrl-Break on Windows.
STOP_SIGNALS: tuple[int, ...] = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
)


def discard_output(descriptor: int) -> None:
    """Redirect `descriptor` to the null device, so that later writes and Python's final flush succeed."""
    with suppress(OSError), open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), descriptor)


@contextmanager
def handle_signals(
    handler: Callable[[int, FrameType | None], object], signal_numbers: Iterable[int] = STOP_SIGNALS
) -> Iterator[None]:
    """Call `handler` on each of `signal_numbers`. It does nothing outside the main thread.

    After SIGHUP a write to the terminal fails with EIO, so that output is discarded. Under `nohup` it stays ignored.
    """
    terminal_descriptors = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def dispatch_signal(signal_number: int, frame: FrameType | None) -> None:
        if signal_number == HANGUP_SIGNAL:
            for descriptor in terminal_descriptors:
                if not os.isatty(descriptor):
                    discard_output(descriptor)
        handler(signal_number, frame)

    with ExitStack() as stack:
        for signal_number in signal_numbers if threading.current_thread() is threading.main_thread() else ():
            previous_handler = signal.getsignal(signal_number)
            # None is a handler that was installed outside Python, which could not be restored.
            if previous_handler is not None and not (
                signal_number == HANGUP_SIGNAL and previous_handler == signal.SIG_IGN
            ):
                signal.signal(signal_number, dispatch_signal)
                stack.callback(signal.signal, signal_number, previous_handler)
        yield
