"""The training thread. The window sends it commands and reads its latest status; no other state is shared."""

import queue
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass

from qscope.agents.deep.dqn import DQN
from qscope.core.cancellation import CancelToken
from qscope.game.worlds import BadInput
from qscope.isolation.background import join_threads
from qscope.isolation.notes import redirect_notes
from qscope.isolation.randomness import replace_rng_lock
from qscope.isolation.waiting import wait_scope
from qscope.training.autosaving import AutosaveTimer
from qscope.training.run_state import RunState

from .controller import TrainingController
from .snapshot import RunSnapshot, create_snapshot

Command = Callable[[TrainingController], object]
PUBLISH_SECONDS = 1 / 20


@dataclass(frozen=True, eq=False)
class TrainingStatus:
    snapshot: RunSnapshot | None = None
    is_running: bool = False
    vector_step_rate: float = 0.0  # vector steps per second
    completed_commands: int = 0
    rewind_progress: float | None = None  # the completed fraction of a slow rewind, which `snapshot` predates


class _PreemptedError(Exception):
    """Raised to interrupt a time slice when a command is pending."""


def format_error(error: BaseException) -> str:
    """Return the user-facing message for `error`. Unless it is BadInput, also print its traceback to stderr."""
    if isinstance(error, BadInput):
        return str(error)
    traceback.print_exception(error)
    return f"Internal error ({type(error).__name__}: {error})"


class TrainingThread:
    def __init__(self, autosave: Callable[[RunState], None], report_error: Callable[[str], None]) -> None:
        self.status = TrainingStatus()
        self.sent_commands = 0
        self.error_count = 0
        self._controller = TrainingController(autosave)
        self._report_error = report_error
        self._commands: queue.SimpleQueue[tuple[Command, str | None] | None] = queue.SimpleQueue()
        self._completed_count = 0
        self._next_publish_time = 0.0
        self._autosave_timer = AutosaveTimer()
        self._dequeued_count = 0
        self._published_key: tuple[object, ...] = ()
        self._latest_commands: dict[str, Command] = {}
        self._urgent_command_number = 0  # the number of the last command that need not wait for the user's code
        self._is_closing = False
        self._thread = threading.Thread(target=self._run_thread, name="training", daemon=True)

    @property
    def is_synced(self) -> bool:
        """Whether the status reflects every command sent."""
        return self.status.completed_commands == self.sent_commands and self.status.rewind_progress is None

    def start(self) -> None:
        self._thread.start()

    def send_command(self, command: Command, coalesce_key: str | None = None, is_urgent: bool = False) -> None:
        """Queue `command`. Of pending commands with the same `coalesce_key`, as in a drag, only the latest runs.

        With `is_urgent`, any call to user code that delays the command is cancelled.
        """
        self.sent_commands += 1
        if is_urgent:
            self._urgent_command_number = self.sent_commands
        if coalesce_key:
            self._latest_commands[coalesce_key] = command
        self._commands.put((command, coalesce_key))

    def close(self) -> None:
        """Autosave the run and join the thread, since exiting while it is inside torch would abort the process."""
        if self._thread.is_alive():
            self._is_closing = True
            self._commands.put(None)
            if join_threads({"training": self._thread}):
                replace_rng_lock()
                self._call_guarded(TrainingController.abandon_run)

    def _is_cancelled(self) -> bool:
        return self._is_closing or self._dequeued_count < self._urgent_command_number

    def _run_thread(self) -> None:
        cancel_token = CancelToken(condition=self._is_cancelled)
        with wait_scope(cancel_token), redirect_notes(lambda note: self._report_error(str(note))):
            self._serve_commands()

    def _serve_commands(self) -> None:
        wait_seconds: float | None = None
        while True:
            # The timeout also applies when idle, so that a paused run is autosaved.
            timeout = self._autosave_timer.interval_seconds if wait_seconds is None else wait_seconds
            try:
                queue_item = self._commands.get(timeout=timeout)
            except queue.Empty:
                wait_seconds = self._call_guarded(self._run_slice)
            else:
                if queue_item is None:
                    self._call_guarded(TrainingController.autosave_if_changed)
                    return
                command, coalesce_key = queue_item
                self._dequeued_count += 1
                if coalesce_key is None or self._latest_commands[coalesce_key] is command:
                    self._call_guarded(command)
                self._completed_count = self._dequeued_count
                wait_seconds = 0
                self._published_key = ()
                self._next_publish_time = 0.0
            if wait_seconds is None:
                self._next_publish_time = 0.0
            if self._commands.empty() or self._published_key:
                self._call_guarded(self._publish_status)

    def _call_guarded(self, action: Callable[[TrainingController], object]) -> float | None:
        try:
            result = action(self._controller)
        except _PreemptedError:
            return 0
        except CancelledError:
            self._controller.pause()
            return None
        except Exception as error:  # report any error to the user, and keep the run
            was_running = self._controller.is_running
            if was_running:
                self._controller.pause_after_failure()
            self.error_count += 1
            self._report_error(format_error(error))
            return 0 if was_running else None  # the paused run still needs its preview evaluation
        return result if isinstance(result, int | float) else None

    def _run_slice(self, controller: TrainingController) -> float | None:
        if self._autosave_timer.is_due:
            self._autosave_timer.restart()
            controller.autosave_if_changed()
        return controller.run_slice(CancelToken(condition=self._has_pending_command, error_type=_PreemptedError))

    def _has_pending_command(self) -> bool:
        return not self._commands.empty()

    def _publish_status(self, controller: TrainingController) -> None:
        start_time = time.perf_counter()
        history = controller.history
        if history is None:
            self.status = TrainingStatus(completed_commands=self._completed_count)
            return
        if controller.rewind:
            self.status = TrainingStatus(
                self.status.snapshot,
                completed_commands=self._completed_count,
                rewind_progress=controller.rewind.progress,
            )
            self._published_key = ("rewinding",)
            return
        status_key = (
            history.run.run_id,
            history.run.steps,
            len(history.run.evaluations),
            controller.is_running,
            controller.preview_evaluation,
            isinstance(history.run.learner, DQN) and history.run.learner.has_untraced_update,
        )
        is_low_rate = controller.vector_step_rate <= 60 and self._next_publish_time - start_time < PUBLISH_SECONDS
        if status_key != self._published_key and (
            start_time >= self._next_publish_time or is_low_rate or not controller.is_running
        ):
            snapshot = create_snapshot(
                history,
                tuple(controller.curriculum.stages) if controller.curriculum else (),
                controller.preview_evaluation,
            )
            self.status = TrainingStatus(
                snapshot, controller.is_running, controller.vector_step_rate, self._completed_count
            )
            self._published_key = status_key
            now = time.perf_counter()
            # A large table is slow to copy, so it is published less often.
            self._next_publish_time = now + max(PUBLISH_SECONDS, 20 * (now - start_time))
