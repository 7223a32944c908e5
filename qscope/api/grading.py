"""Grade many learners or agents, each in a separate process."""

import os
import time
from collections.abc import Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from qscope.agents.user.loader import LearnerCode
from qscope.agents.user.spec import LearnerSpec
from qscope.core.cancellation import CancelToken
from qscope.core.formatting import format_value
from qscope.evaluation.evaluator import evaluate_policy, get_solvability_warning
from qscope.export.tables import write_records
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.python_files import parse_file_reference
from qscope.grading.conformance import check_conformance, parse_reference_algorithm
from qscope.grading.submissions import find_learner_name, find_submissions
from qscope.isolation.notes import FileNote, redirect_notes
from qscope.isolation.options import DEFAULT_CALL_TIMEOUT, get_worker_options
from qscope.isolation.waiting import PendingWait, wait_scope
from qscope.isolation.worker import preload_modules
from qscope.policies.agent_files import AgentFormat, LoadedAgent, get_agent_format
from qscope.policies.stable_baselines.checkpoints import CheckpointOptions, find_checkpoint, read_checkpoint
from qscope.policies.user_agent import UserAgent, validate_agent_file
from qscope.storage.outputs import GRADES_FORMAT, validate_outputs

from .agent_loading import open_agent
from .arguments import Overrides, PathLike, WorldLike, parse_path, parse_settings, resolve_world
from .progress import handle_stop_signals, log, open_progress_bar
from .worker_options import accepts_worker_options

MAX_MEMORY_BYTES = 2**30
MIN_CONCURRENCY = 4
MEMORY_POLL_SECONDS = 0.05
CALL_TIMEOUT_SECONDS = 10.0  # the default of `call_timeout` during grading
METRIC_COLUMNS = {"like": ("updates",), "world": ("score", "score_error", "win_rate", "mean_steps", "error", "gamma")}
# Most homework imports Gymnasium. Workers are forked with these modules, so each file does not import them again.
LEARNER_WORKER_MODULES = (check_conformance.__module__, "qscope.game.worlds.gymnasium.factory")
GradeResult = dict[str, Any]


class GradeResults(list[GradeResult]):
    """The result of `grade`: one row for each graded file."""

    def __init__(self, results: list[GradeResult], interrupted: bool, skipped: dict[str, str]) -> None:
        super().__init__(results)
        self.interrupted = interrupted
        self.skipped = skipped  # the reason, by path


class _ResourceMonitor:
    """Cancels the grading of a file that exceeds its time or memory limit, and records the reason."""

    def __init__(self, seconds: float, interrupt_token: CancelToken) -> None:
        self._timeout_seconds = seconds
        self._interrupt_token = interrupt_token
        self._start_time = time.monotonic()
        self._memory_poll_time = 0.0
        call_timeout = get_worker_options().call_timeout
        self._call_timeout = CALL_TIMEOUT_SECONDS if call_timeout == DEFAULT_CALL_TIMEOUT else call_timeout
        self.pid: int | None = None
        self.is_loaded = False
        self.cancel_reason = ""
        self.cancel_token = CancelToken(condition=lambda: self.cancel_reason or interrupt_token.is_cancelled)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def _is_over_memory_limit(self) -> bool:
        import psutil

        if self.pid and time.monotonic() > self._memory_poll_time:
            self._memory_poll_time = time.monotonic() + MEMORY_POLL_SECONDS
            with suppress(psutil.Error):
                process = psutil.Process(self.pid)
                processes = process, *process.children(recursive=True)
                return bool(sum(member.memory_info().rss for member in processes) > MAX_MEMORY_BYTES)
        return False

    def _find_cancel_reason(self) -> str:
        if self._is_over_memory_limit():
            return f"it used over {MAX_MEMORY_BYTES >> 30} GB of memory, and was stopped"
        if not self.is_loaded and self.elapsed_seconds > self._timeout_seconds / 2:
            load_timeout = self._timeout_seconds / 2
            return f"it was still loading after {load_timeout:g} seconds; move work under if __name__ == '__main__'"
        if self.elapsed_seconds > self._timeout_seconds:
            return f"it was stopped after {self._timeout_seconds:g} seconds"
        return "interrupted" if self._interrupt_token.is_cancelled else ""

    def _is_cancelled(self) -> bool:
        self.cancel_reason = self.cancel_reason or self._find_cancel_reason()
        return bool(self.cancel_reason)

    def _observe_wait(self, wait: PendingWait) -> None:
        self.pid = self.pid or wait.pid
        if self.is_loaded and wait.call_seconds > self._call_timeout:
            wait.request_stop()

    def enforce_limits(self) -> AbstractContextManager[None]:
        return wait_scope(CancelToken(condition=self._is_cancelled), self._observe_wait, grace_seconds=0)


def _describe_learner(learner_spec: LearnerSpec) -> str:
    return learner_spec.describe() or learner_spec.title


def _grade_learner(name: str, like: str, monitor: _ResourceMonitor) -> GradeResult:
    path, class_name = parse_file_reference(name) or (None, None)
    if path is None or not path.is_file():
        return {"passed": False, "reason": "it is not a .py or .ipynb file" if path is None else "no such file"}
    code = LearnerCode.from_file(path, class_name or find_learner_name(path, like), is_quiet=True)
    description = ""
    try:
        with monitor.enforce_limits(), closing(code.get_learner_spec().host):
            monitor.is_loaded = True
            description = code.call(_describe_learner)
            result = check_conformance(code, like)
    except (BadInput, CancelledError) as error:
        return {"passed": False, "reason": monitor.cancel_reason or str(error), "read_as": description}
    return {
        "passed": not result.single_line_text,
        "reason": result.single_line_text or f"it updates as {like} does",
        "updates": result.matched_step_count,
        "read_as": description,
    }


def _open_submitted_agent(
    path: Path, world: World, options: CheckpointOptions, cleanup: ExitStack
) -> tuple[LoadedAgent, str]:
    """Return the agent at `path` in `world`, and how it was read. `cleanup` closes it, even if it fails to load."""
    validate_agent_file(path)
    if checkpoint_path := find_checkpoint(path):
        from qscope.policies.stable_baselines.loading import open_checkpoint  # it imports Gymnasium, which is slow

        model = open_checkpoint(read_checkpoint(checkpoint_path), lambda: world, options)
        cleanup.callback(model.agent.policy.close)
        return model.agent, model.description
    if get_agent_format(path) is AgentFormat.PYTHON:
        world = world.with_full_resolution()
        agent = cleanup.enter_context(closing(UserAgent(path, world, is_quiet=True)))
        agent.wait_until_loaded()
        description = "a function that returns " + ("Q-values" if agent.has_q_values else "actions or probabilities")
        return LoadedAgent(path.name, world, agent, world.gamma), description
    description = "an ONNX model" if get_agent_format(path) is AgentFormat.ONNX else "a save"
    return open_agent(path, world, {}, False, keep_saved_settings=False), description


def _grade_agent(name: str, world: World, options: CheckpointOptions, monitor: _ResourceMonitor) -> GradeResult:
    description = ""
    try:
        with monitor.enforce_limits(), ExitStack() as cleanup:
            agent, description = _open_submitted_agent(Path(name), world, options, cleanup)
            monitor.pid = getattr(agent.policy.code_owner, "pid", None)
            monitor.is_loaded = True
            metrics = evaluate_policy(agent.world, agent.policy, agent.gamma, cancel_token=monitor.cancel_token)
    except (BadInput, CancelledError) as error:
        return {"passed": False, "reason": monitor.cancel_reason or str(error) or "interrupted", "read_as": description}
    reason = (
        f"it {'solves' if metrics.solved else 'does not solve'} {world.title}, scoring {format_value(metrics.score)}"
    )
    row = {"passed": bool(metrics.solved), "reason": reason, "gamma": agent.gamma, "read_as": description}
    return metrics.to_dict() | row


@accepts_worker_options
def grade(
    files: Iterable[PathLike] | PathLike,
    *,
    like: str | None = None,
    world: WorldLike | None = None,
    out: PathLike | None = None,
    seconds: float = 60,
    trust: bool = False,
    progress: bool = True,
    **settings: Any,
) -> GradeResults:
    """Grade each of `files`, as `qscope grade` does. Ctrl-C returns the results so far.

    This runs the files with your permissions. It is not a sandbox.

    Args:
        files: The submissions, or directories that contain them.
        like: For learners, the built-in algorithm whose updates they must match.
        world: For agents, the world that they must solve. Give either `like` or `world`.
        out: The path of a CSV file for the results.
        seconds: The timeout for each file.
        trust: Allow Stable-Baselines3 checkpoints to be unpickled, which can run any code.
        progress: Whether to show a progress bar.
        **settings: The world's settings. Also `call_timeout`.
    """
    return grade_files(files, like, world, out, seconds, settings, trust=trust, progress=progress)


def grade_files(
    files: Iterable[PathLike] | PathLike,
    like: str | None,
    world: WorldLike | None,
    out: PathLike | None,
    seconds: float,
    settings: Overrides,
    *,
    trust: bool = False,
    progress: bool = True,
    is_cli: bool = False,
) -> GradeResults:
    """Grade `files`. `is_cli` is passed to `handle_stop_signals`; the other parameters are those of `grade`."""
    if bool(like) == bool(world) or (like and settings):
        raise BadInput("specify either a reference algorithm, as in --like sarsa, or a --world for agents")
    if not isinstance(seconds, int | float) or not 0 < seconds <= 10**6:
        raise BadInput(f"seconds cannot be {seconds!r}: it must be above 0")
    checkpoint_options = CheckpointOptions(trust)
    paths = map(parse_path, [files] if isinstance(files, str | os.PathLike) else files)
    names, skipped = find_submissions(paths, "learner" if like else "agent")
    path = parse_path(out) if out else None
    if path:
        validate_outputs({path: GRADES_FORMAT})
    if like:
        like = parse_reference_algorithm(like)
        preload_modules(LEARNER_WORKER_MODULES)
    resolved_world = resolve_world(world, parse_settings(settings)) if world else None
    if resolved_world and (warning := get_solvability_warning(resolved_world, resolved_world.gamma)):
        log.warning(warning)
    for reason in dict.fromkeys(skipped.values()):
        log.warning(f"skipped ({reason}): {', '.join(name for name in skipped if skipped[name] == reason)}")
    columns = "file", "passed", "reason", *METRIC_COLUMNS["like" if like else "world"], "seconds", "read_as"

    def grade_file(name: str) -> GradeResult | None:
        if cancel_token.is_cancelled:
            return None
        monitor = _ResourceMonitor(seconds, cancel_token)
        notes: list[FileNote] = []
        with redirect_notes(notes.append):
            row = (
                _grade_agent(name, resolved_world, checkpoint_options, monitor)
                if resolved_world
                else _grade_learner(name, str(like), monitor)
            )
        note_texts = [note.text if note.file_name == os.path.basename(name) else str(note) for note in notes]
        read_as = "; ".join(filter(None, (row.get("read_as"), *note_texts)))
        row |= {"file": name, "read_as": read_as, "seconds": round(monitor.elapsed_seconds, 2)}
        return None if row["reason"] == "interrupted" else {column: row.get(column) for column in columns}

    # The worker count may exceed the core count, so that blocked submissions do not delay the others.
    worker_count = max(MIN_CONCURRENCY, os.cpu_count() or 1)
    with handle_stop_signals(is_cli=is_cli) as cancel_token:
        with open_progress_bar("Grading", progress) as show_progress, ThreadPoolExecutor(worker_count) as pool:
            futures = [pool.submit(grade_file, name) for name in names]
            for done_count, _ in enumerate(as_completed(futures), 1):
                show_progress(done_count / len(names))
        results = [result for future in futures if (result := future.result())]
        if path:
            write_records(path, columns, results)
    if cancel_token.is_cancelled:
        log.warning(f"interrupted, with {len(results)} of {len(names)} files graded")
    return GradeResults(results, cancel_token.is_cancelled, skipped)
