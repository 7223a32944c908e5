"""Rewinds a run: restores the checkpoint before a step, and replays to that step in cancellable time slices."""

import time

import numpy as np

from qscope.agents.user.policies import has_missing_values
from qscope.game.worlds import BadInput

from .history import CheckpointHistory

SLICE_SECONDS = 0.01
CHECKPOINT_LEAD_SECONDS = 0.005


class Rewind:
    def __init__(self, history: CheckpointHistory, target_step: int) -> None:
        self.history = history
        self.run = history.run
        self._lead_steps = (
            self.run.estimate_steps(CHECKPOINT_LEAD_SECONDS) // self.run.learner.env_count * self.run.learner.env_count
        )
        history.add_end_checkpoint()
        # Cancelling restores the origin. A short rewind is never cancelled, so it needs no checkpoint.
        is_short = (
            target_step - history.find_replay_start(target_step).steps <= 2 * self._lead_steps
            and not history.unverified_checkpoint
        )
        self.origin_step = self.run.steps
        self._origin_checkpoint = None if is_short else history.get_current_checkpoint()
        self.set_target(target_step)

    @property
    def progress(self) -> float:
        return (self.run.steps - self._start_step) / max(self.target_step - self._start_step, 1)

    @property
    def is_cancellable(self) -> bool:
        return self._origin_checkpoint is not None

    def set_target(self, target_step: int) -> None:
        self.target_step = target_step
        checkpoint = self.history.find_replay_start(target_step)
        if not checkpoint.steps <= self.run.steps < target_step:
            self.run.restore_checkpoint(checkpoint)
            self._start_step = checkpoint.steps

    def cancel(self) -> None:
        assert self._origin_checkpoint
        self.run.restore_checkpoint(self._origin_checkpoint)

    def run_slice(self) -> bool:
        """Replay for one time slice, and return whether the run has reached `target_step`."""
        run = self.run
        history = self.history
        deadline = time.perf_counter() + SLICE_SECONDS
        while time.perf_counter() < deadline:
            unverified_step = (
                history.unverified_checkpoint.steps
                if history.unverified_checkpoint
                and self._start_step < history.unverified_checkpoint.steps <= self.origin_step
                else 0
            )
            if unverified_step and run.steps == unverified_step:
                self._verify_checkpoint()
            elif run.steps >= (unverified_step or self.target_step):
                return True
            else:
                intermediate_step = self.target_step - self._lead_steps  # a checkpoint here makes the next rewind fast
                stop_step = min(
                    intermediate_step if run.steps < intermediate_step else np.inf, unverified_step or self.target_step
                )
                run.advance_slice(int(stop_step), SLICE_SECONDS)
                if run.steps == intermediate_step:
                    history.add_checkpoint()
                elif run.steps < intermediate_step:
                    history.add_checkpoint_if_due()
        return False

    def _verify_checkpoint(self) -> None:
        """Raise BadInput if the replay differs from the loaded save, as one from another machine or release may."""
        checkpoint = self.history.unverified_checkpoint
        self.history.unverified_checkpoint = None
        assert checkpoint
        learner = self.run.learner
        world = self.run.world
        replayed_arrays = learner.to_saved_arrays(world, learner.get_parameters())
        saved_arrays = learner.to_saved_arrays(world, checkpoint.state_dict)
        if "met" in saved_arrays and (has_missing_values(replayed_arrays) or has_missing_values(saved_arrays)):
            replayed_arrays = {"met": replayed_arrays["met"]}
        if not all(np.array_equal(array, saved_arrays[name]) for name, array in replayed_arrays.items()):
            self.history.set_first_checkpoint(checkpoint)
            raise BadInput(
                f"cannot rewind before step {checkpoint.steps:,}: the run was saved by another machine or "
                "release, and is not reproducible here"
            )
        self.set_target(self.target_step)
