"""Distributes the runs of a comparison over worker processes."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, NamedTuple

from qscope.core.cancellation import CancelToken
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.registry import restore_world
from qscope.isolation.host import Handle, return_argument
from qscope.isolation.waiting import wait_scope
from qscope.isolation.worker import Worker, WorkerConfig
from qscope.training.learner_registry import UserLearnerRef, get_learner_class, get_short_name
from qscope.training.run_config import RunConfig

from .results import TrialFailure
from .trials import FinishedRun, RunPreview, TrialRequest, run_trial

NICENESS = 10  # the window has priority
POLL_SECONDS = 0.1  # a wait with no timeout cannot be interrupted on Windows


class TrialJob(NamedTuple):
    result_index: int
    seed: int
    request: TrialRequest


TrialEvent = RunPreview | FinishedRun | TrialFailure  # a cancelled run has neither of the last two


def _start_in_worker(world: World, config: RunConfig, *arguments: Any) -> Iterator[RunPreview | FinishedRun]:
    return run_trial(TrialRequest(world, config, *arguments))


class _TrialWorker:
    """Owns one worker process, which is replaced after a failure or when a job needs different user code."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._code_key: object = None
        self._config_handles: dict[int, Handle[RunConfig]] = {}
        self._world_handles: dict[World, Handle[World]] = {}

    def _get_worker(self, request: TrialRequest) -> Worker:
        learner = request.config.learner
        is_user_learner = isinstance(learner, UserLearnerRef)
        code_key = learner if is_user_learner else None, request.world.origin
        if self._worker is None or not self._worker.is_alive or code_key != self._code_key:
            self.close()
            title = get_short_name(learner) if is_user_learner else request.world.title
            torch_modules = ["qscope.agents.deep.optimizer"] if get_learner_class(learner).family == "net" else []
            self._worker = Worker(WorkerConfig(title, [__name__, *torch_modules], niceness=NICENESS))
            self._code_key = code_key
        return self._worker

    def run_job(self, job: TrialJob) -> Iterator[RunPreview | FinishedRun]:
        request = job.request
        world = job.request.world
        worker = self._get_worker(request)
        # The config is sent first: a worker executes one file, and a learner's loop must run in its code's process.
        if job.result_index not in self._config_handles:
            self._config_handles = {job.result_index: worker.create_object(return_argument, request.config)}
        if world not in self._world_handles:
            # A pickled environment keeps its transition model, which is slow to discover.
            args = (return_argument, world) if world.capabilities.is_external else (restore_world, world.serialize())
            self._world_handles = {world: worker.create_object(*args)}
        handles = self._world_handles[world], self._config_handles[job.result_index]
        arguments = request.seed_offset, request.episodes, request.preview_seconds
        event_iterator = worker.create_object(_start_in_worker, *handles, *arguments)
        while event := event_iterator.call(next, None):
            yield event

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._config_handles = {}
        self._world_handles = {}


def _run_job(
    job: TrialJob, run: Callable[[TrialJob], Iterator[RunPreview | FinishedRun]], cancel_token: CancelToken
) -> Iterator[tuple[TrialJob, TrialEvent]]:
    events = run(job)
    try:
        while True:
            with wait_scope(cancel_token):  # the scope must not cover the caller's code, so it ends before the yield
                event = next(events, None)
            if event is None or (isinstance(event, RunPreview) and cancel_token.is_cancelled):
                return
            yield job, event
    except BadInput as error:
        if not cancel_token.is_cancelled:  # a second Ctrl-C is a cancellation, not a failure of the run
            yield job, TrialFailure(job.seed, str(error))
    except CancelledError:
        return


def run_jobs(
    jobs: Sequence[TrialJob], core_count: int, cancel_token: CancelToken
) -> Generator[tuple[TrialJob, TrialEvent], None, None]:
    """Yield each of `jobs` with each of its events. With a `core_count` of 1, they run in the calling thread."""
    if core_count > 1:
        yield from _run_in_parallel(jobs, min(core_count, len(jobs)), cancel_token)
        return
    for job in jobs:
        if cancel_token.is_cancelled:
            return
        yield from _run_job(job, lambda job: run_trial(job.request, cancel_token), cancel_token)


def _run_in_parallel(
    jobs: Sequence[TrialJob], thread_count: int, cancel_token: CancelToken
) -> Generator[tuple[TrialJob, TrialEvent], None, None]:
    remaining_jobs = deque(jobs)
    events: queue.SimpleQueue[tuple[TrialJob, TrialEvent] | Exception | None] = queue.SimpleQueue()
    pool_token = CancelToken(condition=lambda: cancel_token.is_cancelled)

    def serve_jobs() -> None:
        worker = _TrialWorker()
        try:
            while not pool_token.is_cancelled:
                try:
                    job = remaining_jobs.popleft()
                except IndexError:
                    return
                for job_event in _run_job(job, worker.run_job, pool_token):
                    events.put(job_event)
        except Exception as error:
            events.put(error)
        finally:
            worker.close()
            events.put(None)

    for _ in range(thread_count):
        threading.Thread(target=serve_jobs, daemon=True).start()
    try:
        while thread_count:
            with suppress(queue.Empty):
                item = events.get(timeout=POLL_SECONDS)
                if isinstance(item, Exception):
                    raise item
                if item is None:
                    thread_count -= 1
                else:
                    yield item
    finally:
        pool_token.cancel()
