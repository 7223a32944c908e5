"""When a run is autosaved. The caller supplies the function that writes it."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from qscope.agents.common.learner import Diverged
from qscope.game.worlds import BadInput

from .run import Run
from .run_state import RunState

AUTOSAVE_SECONDS = 60


class AutosaveTimer:
    """Times the periodic autosaves, with or without a window."""

    def __init__(self) -> None:
        self.interval_seconds = AUTOSAVE_SECONDS
        self.restart()

    def restart(self) -> None:
        self._start_time = time.perf_counter()

    @property
    def is_due(self) -> bool:
        return time.perf_counter() - self._start_time > self.interval_seconds


def train_with_autosaves(
    run: Run,
    until_solved: bool,
    episodes: int,
    write_autosave: Callable[[RunState], Path],
    on_first_autosave: Callable[[Path], object],
) -> Iterator[None]:
    """Iterate over `run.train` with `until_solved` and `episodes`, and call `write_autosave` periodically.

    `on_first_autosave` receives the path of the first periodic autosave. If the learner diverges, the run is autosaved
    as it was at its last evaluation, and Diverged names that file.
    """
    timer = AutosaveTimer()
    has_autosaved = False
    evaluated_state = None
    try:
        for _ in run.train(until_solved, episodes=episodes):
            yield
            if run.learner.can_diverge and run.steps in run.evaluations:
                evaluated_state = run.get_state()
            if timer.is_due:
                with suppress(BadInput):  # the save at the end will report a full disk
                    path = write_autosave(run.get_state())
                    if not has_autosaved:
                        on_first_autosave(path)
                    has_autosaved = True
                timer.restart()
    except Diverged as error:
        autosave_note = ""
        if evaluated_state:
            run.assign_new_id()  # do not overwrite the last autosave, which may be more recent
            with suppress(BadInput):
                path = write_autosave(replace(evaluated_state, run_id=run.run_id))
                autosave_note = f"; the run up to step {evaluated_state.checkpoint.steps:,} is saved as {path}"
        raise Diverged(f"stopped at step {run.steps:,}: {error}{autosave_note}") from None
