"""The evaluation of a paused run, which is displayed but not recorded."""

from contextlib import nullcontext, suppress
from typing import Any

from qscope.core.cancellation import CancelToken
from qscope.core.errors import UserCodeError
from qscope.isolation.waiting import limit_call_duration
from qscope.training.run import Run
from qscope.training.run_state import EvaluationRecord

# The preview after a failure may hang too, and must time out before the window offers Stop again.
RETRY_CALL_TIMEOUT_SECONDS = 1.5
RETRY_CALL_NAMES = frozenset({"reset", "step", "q_values"})


def _get_cache_key(run: Run) -> tuple[Any, ...]:
    settings = run.learner.settings
    return run.run_id, run.steps, *(getattr(settings, name) for name in settings.evaluation_fields)


def _compute_preview(run: Run, cancel_token: CancelToken) -> EvaluationRecord | None:
    """Return the evaluation of `run` at its current step, or None if its recorded one is as good."""
    capabilities = run.world.capabilities
    # A periodic evaluation has ten fixed episodes, so a paused run uses that of `evaluate` instead.
    if capabilities.is_external and not capabilities.is_fast and run.has_started:
        return run.compute_final_evaluation(cancel_token)
    # A quick evaluation of a large world uses only a sample of its start states.
    if capabilities.is_fast or run.steps not in run.evaluations:
        return run.compute_evaluation(cancel_token, is_quick=not capabilities.is_fast)
    return None


class PreviewCache:
    """The greedy evaluation of a run at one step."""

    def __init__(self) -> None:
        self._key: tuple[Any, ...] = ()
        self._evaluation: EvaluationRecord | None = None
        self._failed_key: tuple[Any, ...] = ()

    def is_current(self, run: Run) -> bool:
        """Return whether the evaluation at the current step of `run` has been computed or has failed."""
        return self._key == _get_cache_key(run)

    def get_evaluation(self, run: Run) -> EvaluationRecord | None:
        """Return the evaluation at the current step of `run`, if it has been computed."""
        return self._evaluation if self.is_current(run) else None

    def record_failure(self, run: Run) -> None:
        """Record that a failure paused `run` at its current step."""
        self._failed_key = _get_cache_key(run)

    def has_failed(self, run: Run) -> bool:
        """Return whether a failure paused `run` at its current step."""
        return self._failed_key == _get_cache_key(run)

    def update_evaluation(self, run: Run, cancel_token: CancelToken) -> None:
        """Evaluate `run` at its current step until `cancel_token` is cancelled, unless the result is cached."""
        if self.is_current(run):
            return
        evaluation = None
        retry_limit = limit_call_duration(RETRY_CALL_TIMEOUT_SECONDS, RETRY_CALL_NAMES)
        # A failure is cached too, so that an idle window does not repeat a hang or a crash.
        with retry_limit if self.has_failed(run) else nullcontext(), suppress(UserCodeError):
            evaluation = _compute_preview(run, cancel_token)
        self._key = _get_cache_key(run)
        self._evaluation = evaluation
