"""Search of the replay buffer for the transitions with the largest TD errors."""

from typing import NamedTuple

from qscope.agents.deep.analysis.inspection import HighErrorTransition
from qscope.training.interactive.controller import TrainingController

from .training_client import TrainingClient

MAX_TRANSITIONS = 8


class TdErrorReport(NamedTuple):
    run_id: str
    steps: int
    transitions: list[HighErrorTransition]
    sample_count: int


class TdErrorSearch:
    """Runs the search on the training thread and caches its report."""

    def __init__(self, training: TrainingClient) -> None:
        self._training = training
        self._cache_key: tuple[object, ...] = ()
        self._report: TdErrorReport | None = None

    def invalidate(self) -> None:
        """Make the next `get_report` call repeat the search."""
        self._cache_key = ()

    def get_report(self) -> TdErrorReport | None:
        """Return the latest report for the current run, or None, and request a new search if it is stale.

        The search runs on the training thread, so it is not repeated while training is running.
        """
        snapshot = self._training.snapshot
        is_running = self._training.status.is_running
        if snapshot is None:
            return None
        cache_key = snapshot.run_id, None if is_running else snapshot.steps
        if cache_key != self._cache_key:
            self._cache_key = cache_key
            self._training.worker.send_command(self._run_search, coalesce_key="td error search")
        return self._report if self._report and self._report.run_id == snapshot.run_id else None

    def _run_search(self, controller: TrainingController) -> None:
        if controller.history:
            self._report = TdErrorReport(
                controller.run.run_id, controller.run.steps, *controller.find_largest_td_errors(MAX_TRANSITIONS)
            )
