"""Background jobs for work that must not block a frame."""

import queue
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from qscope.agents.common.policy import Policy
from qscope.core.cancellation import CancelToken
from qscope.game.worlds.world_types import WorldError
from qscope.isolation.background import join_threads
from qscope.isolation.notes import FileNote, redirect_notes
from qscope.isolation.waiting import wait_scope
from qscope.training.interactive.training_thread import format_error

T = TypeVar("T")
MAX_INLINE_SECONDS = 0.002
STALE_SECONDS = 0.3
MAX_CALLBACKS_PER_POLL = 20


@dataclass(eq=False)
class Job(CancelToken):
    """The cancel token of a background job, with its progress."""

    label: str = ""  # if not empty, the job is displayed with its progress and a cancel control
    progress: float = 0.0
    is_done: bool = False

    def set_progress(self, progress: float) -> None:
        """Set `progress`, a fraction from 0 to 1. Raise CancelledError if the job is cancelled."""
        self.progress = progress
        self.raise_if_cancelled()


class JobRunner:
    """Runs each job on its own thread. Result and error callbacks run on the main thread, in `poll`."""

    def __init__(self, report_error: Callable[[BaseException], None]) -> None:
        self.report_error = report_error
        self.report_note: Callable[[FileNote], object] = lambda note: None  # it follows the job's own message
        self.active_jobs: dict[Job, threading.Thread] = {}
        self._callbacks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    def post_callback(self, callback: Callable[[], object]) -> None:
        """Queue `callback` to run on the main thread. This method is thread-safe."""
        self._callbacks.put(callback)

    def start_job(
        self, function: Callable[[Job], T], on_result: Callable[[T], object] = lambda result: None, label: str = ""
    ) -> Job:
        """Run `function` on a new thread, and pass its result to `on_result` unless the job is cancelled.

        A job with a `label` is displayed with its progress and a cancel control.
        """
        job = Job(label)
        notes: list[FileNote] = []

        def finish_job(result: Any, error: Exception | None) -> None:
            self.active_jobs.pop(job, None)
            job.is_done = True
            if isinstance(error, CancelledError) or (job.is_cancelled and isinstance(error, WorldError)):
                return
            if error is not None:
                self.report_error(error)
            elif not job.is_cancelled:
                on_result(result)
            for note in notes:
                self.report_note(note)

        def run_job() -> None:
            result = None
            job_error = None
            try:
                with wait_scope(job), redirect_notes(notes.append):
                    result = function(job)
            except Exception as error:
                job_error = error
            self.post_callback(lambda: finish_job(result, job_error))

        self.active_jobs[job] = threading.Thread(target=run_job, daemon=True)
        self.active_jobs[job].start()
        return job

    @property
    def is_idle(self) -> bool:
        return not self.active_jobs and self._callbacks.empty()

    def poll(self) -> bool:
        """Run up to MAX_CALLBACKS_PER_POLL queued callbacks, and return whether any ran."""
        callback_count = min(self._callbacks.qsize(), MAX_CALLBACKS_PER_POLL)
        for _ in range(callback_count):
            self._callbacks.get()()
        return callback_count > 0

    def close(self) -> None:
        """Cancel all jobs, and wait for those that do not check for cancellation, such as saves."""
        while not self.is_idle:
            for job in self.active_jobs:
                job.cancel()
            for job in join_threads(self.active_jobs):
                del self.active_jobs[job]
            try:
                self.poll()
            except Exception as error:
                format_error(error)


class AsyncValue(Generic[T]):
    """The latest result of a repeated computation, which runs inline while it is fast and otherwise in a job."""

    def __init__(self, jobs: JobRunner) -> None:
        self._jobs = jobs
        self._job = Job(is_done=True)
        self._last_duration_seconds = MAX_INLINE_SECONDS
        self._cache_key: Hashable = None
        self._request_time = 0.0
        self._code_owner: object = None
        self.value: T | None = None

    def get_latest_result(self, cache_key: Hashable, compute: Callable[[], T], source: Policy) -> T | None:
        """Return the latest result of `compute`, and recompute it if `cache_key` has changed.

        `source` is the policy that `compute` queries. User code may block in any call, so it never runs inline.
        """

        def compute_and_time(job: Job | None = None) -> T:
            start_time = time.thread_time()  # CPU time, which excludes waiting for the GIL
            value = compute()
            self._last_duration_seconds = time.thread_time() - start_time
            return value

        is_user_code = source.code_owner is not None
        if source.code_owner is not self._code_owner:
            self._job.cancel()
            self._job = Job(is_done=True)
            self.value = None
            self._code_owner = source.code_owner
        if cache_key != self._cache_key and self._job.is_done:
            self._cache_key = cache_key
            self._request_time = time.monotonic()
            if self._last_duration_seconds < MAX_INLINE_SECONDS and not is_user_code:
                self.value = compute_and_time()
            else:
                self._job = self._jobs.start_job(compute_and_time, lambda value: setattr(self, "value", value))
        if is_user_code and not self._job.is_done and time.monotonic() > self._request_time + STALE_SECONDS:
            self.value = None  # it belongs to a previous `cache_key`, and the new result is overdue
        return self.value
