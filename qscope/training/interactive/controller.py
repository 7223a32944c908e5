"""The training thread's state machine: it executes user commands, and trains in time slices between them."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from qscope.agents.common.controls import NO_STOP
from qscope.agents.common.learner import Diverged
from qscope.agents.deep.analysis.inspection import HighErrorTransition, find_largest_td_errors
from qscope.agents.deep.dqn import DQN
from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.errors import UserCodeError
from qscope.core.mdp import Array
from qscope.game.worlds import BadInput, World
from qscope.training.curriculum import Curriculum
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from qscope.training.run_state import EvaluationRecord, RunState

from .history import CheckpointHistory
from .preview import PreviewCache
from .rewind import Rewind
from .step_rate import AUTO_RATE, compute_vector_step_rate

SLICE_SECONDS = 0.01
BLOCKING_REWIND_SECONDS = 0.2
# A warm-started run with less training than this, as between two edits of a maze, gets no separate autosave.
MIN_AUTOSAVE_TRAINING_SECONDS = 5
UNTIL_SOLVED = -1  # a stop condition in addition to those of the acting loop


class TrainingController:
    """Controls one run. It is single-threaded, so that tests can call it directly.

    `autosave` is called with the state of any run that is about to be discarded.
    """

    def __init__(self, autosave: Callable[[RunState], None] = lambda run_state: None) -> None:
        self.autosave = autosave
        self.history: CheckpointHistory | None = None
        self.curriculum: Curriculum | None = None
        self.is_running = False
        self.step_rate = AUTO_RATE
        self.stop_condition = NO_STOP
        self._pause_step: int | None = None  # set by `train_to_step`
        self._step_budget = 0.0
        self._last_refill_time = 0.0
        self.rewind: Rewind | None = None  # the rewind in progress
        self._preview = PreviewCache()
        self._stored_version: tuple[Any, ...] = ()
        self._autosaved_versions: dict[str, tuple[Any, ...]] = {}  # the last autosaved version, by run id
        self._is_tracing = False
        self._traced_key: tuple[Any, ...] = ()  # the run id and the step that was last replayed for its trace
        self._is_from_file = False  # the run was loaded, and an autosave with its id may hold different data

    @property
    def active_history(self) -> CheckpointHistory:
        if self.history is None:
            raise BadInput("there is no run; Reset starts one, and Last run restores the previous one")
        return self.history

    @property
    def run(self) -> Run:
        return self.active_history.run

    def _set_run(self, run: Run | None) -> None:
        self.cancel_rewind()
        self.autosave_if_changed()
        self.history = CheckpointHistory(run) if run else None
        self._stored_version = self._get_version()
        self._is_from_file = False
        self._preview = PreviewCache()
        self.set_tracing(self._is_tracing)

    def set_tracing(self, is_enabled: bool) -> None:
        """Set whether snapshots of a deep learner, in this run and later ones, describe its last step in full."""
        self._is_tracing = is_enabled
        self._traced_key = ()
        if self.history:
            self.run.learner.is_tracing = is_enabled and isinstance(self.run.learner, DQN)

    def _replay_untraced_step(self) -> bool:
        """Replay to the current step if its update has no trace, and return whether it did. No bit changes."""
        run = self.run
        learner = run.learner
        key = run.run_id, run.steps
        if not (isinstance(learner, DQN) and learner.is_tracing and learner.has_untraced_update):
            return False
        if key == self._traced_key or not run.world.is_rewindable or learner.has_lost_replay:
            return False
        if self.active_history.find_replay_start(run.steps).steps == run.steps:
            return False
        self._traced_key = key  # so that a cancelled replay does not start again
        self._start_rewind(run.steps)
        return True

    def _get_version(self) -> tuple[Any, ...]:
        return (
            (self.run.run_id, self.active_history.end_step, [*self.run.interventions.items()]) if self.history else ()
        )

    def autosave_if_changed(self) -> None:
        """Pass the run to `autosave` if it has changed since it was last stored."""
        if self.history and self.history.end_step and self._get_version() != self._stored_version:
            if self._is_from_file:
                self.run.assign_new_id()
            self.autosave(self.run.get_state(self.history.get_end_checkpoint()))
            self._stored_version = self._autosaved_versions[self.run.run_id] = self._get_version()
            self._is_from_file = False

    def abandon_run(self) -> None:
        """Autosave and discard a run that is blocked inside a step."""
        self.is_running = False
        self.rewind = None
        if self.history:
            self.run.learner.discard_partial_vector_step()
        self._set_run(None)

    def start_run(
        self, world: World, config: RunConfig, use_curriculum: bool = False, warm_start: bool = False
    ) -> None:
        """Replace the run with a new one of `config` on `world`.

        `use_curriculum` starts at the first curriculum stage. `warm_start` reuses the current parameters if they fit.
        """
        self.cancel_rewind()
        initial_parameters = None
        if warm_start and self.history and self.run.has_started:
            initial_parameters = self.run.learner.snapshot_policy().parameters
        reused_run_id = self.run.run_id if initial_parameters and self._is_short_warm_start else None
        self.is_running = self.is_running and warm_start
        self._set_run(None)
        self.curriculum = Curriculum(world, config) if use_curriculum else None
        self._set_run(
            self.curriculum.start_first_stage()
            if self.curriculum
            else Run.from_config(world, config, initial_parameters)
        )
        if reused_run_id and self.run.initial_parameters:
            self.run.run_id = reused_run_id

    @property
    def _is_short_warm_start(self) -> bool:
        seconds = max(self.run.seconds, self.active_history.checkpoints[-1].seconds)
        return (
            self.run.initial_parameters is not None
            and not self._is_from_file
            and seconds < MIN_AUTOSAVE_TRAINING_SECONDS
        )

    def load_run(self, run_state: RunState) -> None:
        """Replace the run with the paused run that `run_state` holds."""
        self.is_running = False
        self.curriculum = None
        self._set_run(None)
        self._set_run(
            Run.from_state_at_start(run_state) if run_state.world.is_rewindable else Run.from_state(run_state)
        )
        if run_state.world.is_rewindable and run_state.checkpoint.steps:
            self.active_history.load_checkpoint(run_state.checkpoint)
        self._stored_version = self._get_version()
        self._is_from_file = self._autosaved_versions.get(run_state.run_id) != self._stored_version

    def get_run_state(self) -> RunState:
        """Return the state of the run up to the current step."""
        self.cancel_rewind()
        if self.preview_evaluation and not self.run.world.capabilities.is_fast:
            self.run.evaluations.setdefault(self.run.steps, self.preview_evaluation)
        # A slow world or a failing learner must not prevent saving the run.
        if self.run.world.capabilities.is_fast or self.run.steps in self.run.evaluations:
            with suppress(UserCodeError):
                self.run.record_evaluation()
        return self.run.get_state()

    def get_final_run_state(self) -> RunState:
        """Return the state of the run at its last step, even if it is rewound."""
        return (
            self.run.get_state(self.active_history.get_end_checkpoint())
            if self.active_history.is_rewound
            else self.get_run_state()
        )

    @property
    def preview_evaluation(self) -> EvaluationRecord | None:
        """The unrecorded greedy evaluation at the current step of a paused run, if it has been computed."""
        return self._preview.get_evaluation(self.run)

    def find_largest_td_errors(self, count: int) -> tuple[list[HighErrorTransition], int]:
        """Return `inspection.find_largest_td_errors` for `count`; empty unless the learner is DQN."""
        learner = self.run.learner
        return find_largest_td_errors(learner, count) if isinstance(learner, DQN) and not self.rewind else ([], 0)

    def start_training(self, stop_condition: int = NO_STOP, states: Array | None = None) -> None:
        """Train until `stop_condition` holds, with `states` as the stop states. Extend a finished run's budget."""
        self.cancel_rewind()
        run = self.run
        if run.steps >= run.total_steps:
            run.total_steps = run.steps + run.initial_settings.steps
        if states is not None:
            run.learner.set_stop_states(states)
        self.is_running = True
        self.stop_condition = stop_condition
        self._pause_step = None
        run.stops_when_solved = stop_condition == UNTIL_SOLVED
        self._step_budget = 1.0
        self._last_refill_time = time.perf_counter()

    def train_to_step(self, step: int) -> None:
        """Train at the maximum rate up to `step`, and pause. A run that has reached `step` is left as it is."""
        if self.run.steps < min(step, self.run.total_steps):
            self.start_training()
            self._pause_step = step

    def pause(self) -> None:
        self.is_running = False

    def pause_after_failure(self) -> None:
        self.is_running = False
        if self.history:
            self._preview.record_failure(self.run)

    def set_step_rate(self, step_rate: float) -> None:
        self.step_rate = step_rate
        self._step_budget = min(self._step_budget, 1.0)

    def step_forward(self, action: int | None = None) -> None:
        """Pause and take one vector step, with `action` if it is given."""
        self.is_running = False
        if (
            self.rewind
            and action is None
            and self.rewind.target_step + self.run.learner.env_count < self.rewind.origin_step
        ):
            self.rewind.set_target(self.rewind.target_step + self.run.learner.env_count)
            return
        if self.cancel_rewind() and action is None:
            return
        if action is not None and self.run.learner.is_interactive:
            self._branch_history()
            self.run.add_intervention(action=action)
        self._advance_run(self.run.steps + 1, NO_STOP)

    def step_back(self) -> None:
        """Undo one step of every environment. If that takes long, `run_slice` continues the rewind."""
        self._pause_for_rewind()
        target_step = (self.rewind.target_step if self.rewind else self.run.steps) - self.run.learner.env_count
        if target_step < self.active_history.checkpoints[0].steps:
            return
        if not self.run.learner.can_replay_run(
            self.active_history.find_checkpoint(target_step).state_dict, target_step
        ):
            raise BadInput(
                f"Cannot rewind to step {target_step:,}: its frames are no longer in the replay buffer. The "
                "timeline has earlier checkpoints."
            )
        if self.rewind:
            self.rewind.set_target(target_step)
        else:
            self._start_rewind(target_step)

    def _start_rewind(self, target_step: int) -> None:
        self.rewind = Rewind(self.active_history, target_step)
        deadline = time.perf_counter() + BLOCKING_REWIND_SECONDS
        while self.rewind and (time.perf_counter() < deadline or not self.rewind.is_cancellable):
            self._run_rewind_slice(self.rewind)

    def _run_rewind_slice(self, rewind: Rewind) -> None:
        try:
            self.rewind = None if rewind.run_slice() else rewind
        except (BadInput, Diverged) as error:
            self.cancel_rewind()
            raise BadInput(str(error)) from None

    def cancel_rewind(self) -> bool:
        """Cancel the rewind in progress, and return whether there was one."""
        rewind = self.rewind
        self.rewind = None
        if rewind:
            rewind.cancel()
        return rewind is not None

    def jump_to_step(self, steps: int) -> None:
        """Pause and restore the checkpoint nearest to `steps`."""
        self._pause_for_rewind()
        self.cancel_rewind()
        self.active_history.jump_to_step(steps)
        self._traced_key = ()

    def _pause_for_rewind(self) -> None:
        if not self.run.world.is_rewindable:
            raise BadInput(f"{self.run.world.title} cannot be restored to an earlier state")
        self.is_running = False

    def update_settings(self, overrides: dict[str, Any]) -> None:
        """Apply `overrides`, none of which may require a restart."""
        self.cancel_rewind()
        run = self.run
        settings = run.build_updated_settings(overrides)
        if self.curriculum:
            self.curriculum.config = self.curriculum.config.with_overrides(run.world, overrides)
        run.total_steps = settings.steps
        if settings != run.settings:
            self._branch_history()
            self.active_history.add_checkpoint()  # the rollback point if the new settings diverge
            run.add_intervention(settings=settings)

    def _branch_history(self) -> None:
        """If the run is rewound, autosave the old branch under its id and continue under a new id."""
        if self.active_history.is_rewound:
            if self._is_from_file:  # the user may overwrite the file with the new branch
                self._stored_version = ()
            self.autosave_if_changed()
            self.active_history.discard_future()
            self.run.assign_new_id()

    @property
    def vector_step_rate(self) -> float:
        """Vector steps per second. In a vector step, every environment takes one step."""
        run = self.run
        if self.is_running and self.stop_condition != NO_STOP and self.step_rate == AUTO_RATE:
            return math.inf
        if self.is_running and self._pause_step:
            return math.inf
        return compute_vector_step_rate(
            self.step_rate, run.steps // run.learner.env_count, max(1, run.total_steps // run.learner.env_count)
        )

    def run_slice(self, cancel_token: CancelToken = NEVER_CANCELLED) -> float | None:
        """Run one time slice. Return the seconds until more work is due, or None if there is none."""
        if self.history is None:
            return None
        if self.rewind:
            self._run_rewind_slice(self.rewind)
            return 0
        run = self.run
        if self._pause_step and run.steps >= self._pause_step:
            self.is_running = False
        if not self.is_running and self._replay_untraced_step():
            return 0
        if not self.is_running and self._preview.has_failed(run):
            self._preview.update_evaluation(run, cancel_token)
            return None
        is_finished = self.is_running and run.steps >= run.total_steps
        if run.is_evaluation_due or is_finished:
            self._handle_evaluation(run.record_evaluation(cancel_token).metrics.solved, is_finished)
            return 0
        if not self.is_running:
            self._preview.update_evaluation(run, cancel_token)
            return None
        rate = self.vector_step_rate
        now = time.perf_counter()
        max_vector_steps = run.estimate_steps(SLICE_SECONDS) // run.learner.env_count
        if rate == math.inf:
            self._step_budget = max_vector_steps
        else:
            self._step_budget = min(self._step_budget + rate * (now - self._last_refill_time), 1 + rate / 10)
        self._last_refill_time = now
        vector_steps = min(int(self._step_budget), max_vector_steps)
        start_step = run.steps
        end_step = min(run.total_steps, self._pause_step or run.total_steps)
        if vector_steps and self._advance_run(
            min(end_step, start_step + vector_steps * run.learner.env_count), max(self.stop_condition, NO_STOP)
        ):
            self.is_running = False
        self._step_budget -= (run.steps - start_step) // run.learner.env_count
        if vector_steps and run.steps in run.evaluations:  # recorded before a rewind, so it is not due again
            self._handle_evaluation(run.evaluations[run.steps].metrics.solved, run.steps >= run.total_steps)
            return 0
        if (
            self._step_budget >= 1
            or rate == math.inf
            or run.is_evaluation_due
            or run.steps >= run.total_steps
            or not self.is_running
        ):
            return 0
        return max((1 - self._step_budget) / rate, SLICE_SECONDS)

    def _handle_evaluation(self, is_solved: bool, is_finished: bool) -> None:
        if not self.is_running:
            return
        if self.curriculum and not self.curriculum.is_done and (is_solved or is_finished):
            next_run = self.curriculum.advance_stage(self.run)
            self.is_running = next_run is not None
            if next_run:
                self._set_run(next_run)
        elif is_finished or (is_solved and self.stop_condition == UNTIL_SOLVED):
            self.is_running = False

    def _advance_run(self, target_step: int, stop_condition: int) -> bool:
        if self.run.learner.has_lost_replay:
            self._branch_history()
        start_step = self.run.steps
        try:
            is_stopped = self.run.advance(target_step, stop_condition)
        except UserCodeError as error:
            if self.run.steps >= start_step:
                raise
            raise UserCodeError(f"{error}; the run is back at step {self.run.steps:,}") from None
        except Diverged as divergence:
            self.is_running = False
            divergence_step = self.run.steps
            self.active_history.roll_back()
            self.run.assign_new_id()  # an autosave may hold more steps of the old branch
            raise BadInput(
                f"Stopped at step {divergence_step:,}: {divergence}. The run is back at step {self.run.steps:,}."
            ) from None
        self.active_history.add_checkpoint_if_due()
        if not self.active_history.is_rewound:
            self.run.stop_if_converged()
        return is_stopped
