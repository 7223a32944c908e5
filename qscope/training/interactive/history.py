"""The checkpoint history of a run, which supports rewinding."""

import time
from bisect import bisect_right
from dataclasses import replace

import numpy as np

from qscope.core.mdp import Array
from qscope.training.run import Run
from qscope.training.run_state import Checkpoint

MAX_HISTORY_BYTES = 200 * 2**20
FULL_BUDGET_CHECKPOINTS = 5
MAX_CHECKPOINTS = 300
MIN_CHECKPOINTS = 3  # the first, the last, and an intermediate one for rewinding
CHECKPOINT_INTERVAL_SECONDS = 0.1
MIN_TRAIN_TO_COPY_RATIO = 5  # minimum ratio of training time to checkpoint copy time


def _compress_constant_array(array: Array) -> Array:
    """Return `array` as a broadcast scalar if all its elements are equal, as in an untrained table."""
    is_constant = array.size > 1 and not array.dtype.names and (array == array.flat[0]).all()
    return np.broadcast_to(array.flat[0], array.shape) if is_constant else array


def _get_nbytes(array: Array) -> int:
    return array.nbytes if any(array.strides) else array.itemsize


class CheckpointHistory:
    """The checkpoints of `run` in step order, evicted to stay within `max_bytes`."""

    def __init__(self, run: Run, max_bytes: int = MAX_HISTORY_BYTES) -> None:
        self.run = run
        self.max_bytes = max_bytes
        first_checkpoint = self._create_timed_checkpoint()
        self.checkpoints = [
            replace(
                first_checkpoint,
                state_dict={
                    name: _compress_constant_array(array) for name, array in first_checkpoint.state_dict.items()
                },
            )
        ]
        # The checkpoint of a loaded save, until a replay has reproduced it.
        self.unverified_checkpoint: Checkpoint | None = None

    def _create_timed_checkpoint(self) -> Checkpoint:
        start_time = time.thread_time()
        checkpoint = self.run.create_checkpoint()
        self._copy_seconds = time.thread_time() - start_time
        return checkpoint

    @property
    def end_step(self) -> int:
        """The highest step that the run has reached."""
        return max(self.run.steps, self.checkpoints[-1].steps)

    @property
    def is_rewound(self) -> bool:
        return self.run.steps < self.end_step

    @property
    def nbytes(self) -> int:
        array_groups = [checkpoint.state_dict for checkpoint in self.checkpoints] + [
            checkpoint.best.parameters for checkpoint in self.checkpoints if checkpoint.best
        ]
        return sum({id(array): _get_nbytes(array) for arrays in array_groups for array in arrays.values()}.values())

    def _find_index(self, steps: int) -> int:
        return bisect_right(self.checkpoints, steps, key=lambda checkpoint: checkpoint.steps) - 1

    def find_checkpoint(self, steps: int) -> Checkpoint:
        """Return the last checkpoint at or before `steps`."""
        return self.checkpoints[max(self._find_index(steps), 0)]

    def find_replay_start(self, steps: int) -> Checkpoint:
        """Return the checkpoint from which to replay to step `steps`.

        For a learner that is tracing, it is before that step if possible, since no checkpoint holds a trace.
        """
        learner = self.run.learner
        earlier_checkpoint = self.find_checkpoint(steps - 1)
        is_loaded_step = self.unverified_checkpoint is not None and self.unverified_checkpoint.steps == steps
        if learner.is_tracing and not is_loaded_step and learner.can_replay_run(earlier_checkpoint.state_dict, steps):
            return earlier_checkpoint
        return self.find_checkpoint(steps)

    def get_current_checkpoint(self) -> Checkpoint:
        checkpoint = self.find_checkpoint(self.run.steps)
        return checkpoint if checkpoint.steps == self.run.steps else self.run.create_checkpoint()

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Resume from a save's `checkpoint`, and keep the run's first checkpoint in the history."""
        self.checkpoints.append(checkpoint)
        self.unverified_checkpoint = checkpoint
        self.run.restore_checkpoint(checkpoint)

    def set_first_checkpoint(self, first_checkpoint: Checkpoint) -> None:
        self.checkpoints = [
            first_checkpoint,
            *(checkpoint for checkpoint in self.checkpoints if checkpoint.steps > first_checkpoint.steps),
        ]

    def add_checkpoint_if_due(self) -> None:
        """Add a checkpoint if enough time, or a large enough fraction of the steps, has passed since the last."""
        run = self.run
        last_checkpoint = self.find_checkpoint(self.run.steps)
        is_far = run.steps > max(
            1.1 * last_checkpoint.steps, last_checkpoint.steps + run.initial_settings.check_steps / 8
        )
        elapsed_seconds = run.seconds - last_checkpoint.seconds
        is_cheap = self._copy_seconds < 0.001 or elapsed_seconds > MIN_TRAIN_TO_COPY_RATIO * self._copy_seconds
        if is_cheap and (is_far or elapsed_seconds > CHECKPOINT_INTERVAL_SECONDS):
            self.add_checkpoint()

    def add_checkpoint(self) -> None:
        index = self._find_index(self.run.steps)
        if self.checkpoints[index].steps < self.run.steps:
            self.checkpoints.insert(index + 1, self._create_timed_checkpoint())
            while len(self.checkpoints) > MIN_CHECKPOINTS and self._is_over_capacity():
                del self.checkpoints[min(range(1, len(self.checkpoints) - 1), key=self._compute_retention_priority)]

    def _is_over_capacity(self) -> bool:
        """Return whether eviction is needed. The limit is half of `max_bytes`, unless there are few checkpoints."""
        count = len(self.checkpoints)
        return count > MAX_CHECKPOINTS or self.nbytes > self.max_bytes / (1 if count <= FULL_BUDGET_CHECKPOINTS else 2)

    def _compute_retention_priority(self, index: int) -> float:
        """Return the priority of `checkpoints[index]`. The lowest is evicted first.

        It is the step gap between its neighbours, divided by its distance from step 0 or the current step.
        """
        previous_step, step, next_step = (checkpoint.steps for checkpoint in self.checkpoints[index - 1 : index + 2])
        return (next_step - previous_step) / (1 + min(step, abs(self.run.steps - step)))

    def jump_to_step(self, steps: int) -> None:
        """Restore the checkpoint nearest to `steps`."""
        self.add_end_checkpoint()
        self.run.restore_checkpoint(min(self.checkpoints, key=lambda checkpoint: abs(checkpoint.steps - steps)))

    def roll_back(self) -> None:
        """Restore the last checkpoint before the current step, and discard all later history."""
        self.run.restore_checkpoint(self.find_checkpoint(self.run.steps - 1))
        self.discard_future()

    def add_end_checkpoint(self) -> None:
        if not self.is_rewound:
            self.add_checkpoint()

    def get_end_checkpoint(self) -> Checkpoint:
        """Return a checkpoint of the run's last step, even if the run is rewound."""
        return self.checkpoints[-1] if self.is_rewound else self.run.create_checkpoint()

    def discard_future(self) -> None:
        del self.checkpoints[self._find_index(self.run.steps) + 1 :]
        self.run.discard_future()
        if self.unverified_checkpoint and self.unverified_checkpoint.steps > self.run.steps:
            self.unverified_checkpoint = None
