"""Progress bars, status lines and stop signals for long operations."""

import logging
import math
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from types import FrameType
from typing import Any

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.signals import HANGUP_SIGNAL, STOP_SIGNALS, handle_signals
from qscope.game.viewmodels.formatting import format_duration
from qscope.game.worlds import World
from qscope.isolation.activity import CallInterruptedError, is_in_user_call
from qscope.isolation.waiting import PendingWait, wait_scope

from .notebook import get_notebook_shell

log = logging.getLogger("qscope")
INTERRUPT_GRACE_SECONDS = 3
LOG_INTERVAL_SECONDS = 60
STATUS_DELAY_SECONDS = 1.5  # a shorter wait gets no status line
STATUS_REFRESH_SECONDS = 0.2
SLOW_CALL_SECONDS = 10


def _create_progress_logger(title: str) -> Callable[..., None]:
    start_time = time.monotonic()
    log_time = start_time
    initial_fraction: float | None = None  # a resumed run does not begin at 0

    def log_progress(fraction: float, detail: str = "") -> None:
        nonlocal log_time, initial_fraction
        now = time.monotonic()
        initial_fraction = fraction if initial_fraction is None else initial_fraction
        if now > log_time + LOG_INTERVAL_SECONDS and initial_fraction < fraction < 1:
            log_time = now
            remaining_time = format_duration((now - start_time) * (1 - fraction) / (fraction - initial_fraction))
            log.warning(", ".join(filter(None, (f"{title}: {fraction:.0%}", detail, f"about {remaining_time} left"))))

    return log_progress


def _is_interactive() -> bool:
    return bool(get_notebook_shell() or sys.stderr and sys.stderr.isatty())


def _create_bar(**options: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # tqdm warns if a notebook has no widgets
        from tqdm.auto import tqdm

    return tqdm(leave=False, **options)


class StatusLine:
    """A status line for work of unknown duration. Without a terminal or notebook, it logs one line a minute."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._log_time = self._start_time
        self._refresh_time = self._start_time + STATUS_DELAY_SECONDS
        self._bar: Any = None

    def show_text(self, text: str, is_urgent: bool = False) -> None:
        """Display `text`. Without a terminal, the first text with `is_urgent` is logged immediately."""
        now = time.monotonic()
        if now < self._refresh_time:
            return
        self._refresh_time = now + STATUS_REFRESH_SECONDS
        if _is_interactive():
            self._bar = self._bar if self._bar is not None else _create_bar(bar_format="{desc} {elapsed}")
            self._bar.set_description_str(text)
        elif now > self._log_time + LOG_INTERVAL_SECONDS or (is_urgent and self._log_time == self._start_time):
            self._log_time = now
            log.warning(text[0].lower() + text[1:])

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def report_waits(is_enabled: bool = True) -> Iterator[None]:
    """If `is_enabled`, show a status line during each long request that the calling thread makes to a worker."""
    lines: dict[PendingWait, StatusLine] = {}

    def show_wait(wait: PendingWait) -> None:
        if wait.thread is threading.current_thread() and wait.on_end is None:  # no enclosing scope shows it
            lines[wait] = StatusLine()
            wait.on_end = lambda: lines.pop(wait).close()
        if line := lines.get(wait):
            line.show_text(wait.describe(), is_urgent=wait.call_seconds > SLOW_CALL_SECONDS)

    with wait_scope(on_wait=show_wait if is_enabled else None):
        yield


@contextmanager
def report_evaluation(world: World) -> Iterator[CancelToken]:
    """Yield a token that is never cancelled. If `world` is slow, each poll of it refreshes a status line."""
    with closing(StatusLine()) as line:
        status_token = CancelToken(condition=lambda: line.show_text(f"Evaluating on {world.title}"))
        yield status_token if world.capabilities.is_slow else NEVER_CANCELLED


@contextmanager
def open_progress_bar(title: str, is_enabled: bool = True) -> Iterator[Callable[..., None]]:
    """Yield a callback `(fraction, detail)` that updates a progress bar named `title`, if `is_enabled`.

    Without a terminal or notebook, the callback logs one line a minute.
    """
    if not (is_enabled and _is_interactive()):
        yield _create_progress_logger(title) if is_enabled else lambda fraction, detail="": None
        return
    bar_format = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with _create_bar(desc=title, total=1, bar_format=bar_format) as bar:

        def show_progress(fraction: float, detail: str = "") -> None:
            bar.set_postfix_str(detail, refresh=False)
            bar.update(min(fraction, 1) - bar.n)

        yield show_progress


@contextmanager
def handle_stop_signals(*, is_cli: bool = False) -> Iterator[CancelToken]:
    """Yield a token that Ctrl-C cancels, so that work can stop at a step boundary.

    With `is_cli`, SIGTERM and SIGHUP also cancel it. A second Ctrl-C interrupts user code that blocks in this process.
    """
    cancel_token = CancelToken()
    first_signal_time = math.inf

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        nonlocal first_signal_time
        is_repeated = cancel_token.is_cancelled
        first_signal_time = min(first_signal_time, time.monotonic())
        cancel_token.cancel()
        # Closing a terminal sends SIGHUP twice: from the shell, and from the kernel when the shell exits.
        if is_repeated and signal_number != HANGUP_SIGNAL and is_in_user_call():
            raise CallInterruptedError
        if not is_cli and time.monotonic() - first_signal_time > INTERRUPT_GRACE_SECONDS:
            raise KeyboardInterrupt

    with handle_signals(handle_signal, STOP_SIGNALS if is_cli else (signal.SIGINT,)):
        yield cancel_token
