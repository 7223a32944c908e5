"""Timing and policy evaluation, shared by all variants."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .jobs import Job, Variant


@dataclass
class RunResult:
    """Steps and seconds until first solved, and for the full run. Process times are measured from the launch."""

    solved_steps: float = math.inf
    solved_seconds: float = math.inf
    solved_process_seconds: float = math.inf
    steps: int = 0
    seconds: float = 0.0
    process_seconds: float = 0.0
    ends_solved: bool = False


class Harness:
    def __init__(self, job: Job, variant: Variant, seed: int, launch_time: float) -> None:
        self.job = job
        self.seed = seed
        self.result = RunResult()
        self._launch_time = launch_time
        self._excluded_seconds = 0.0
        self._training_start = 0.0
        self._next_evaluation_step = job.eval_interval
        # These imports count as Qscope's start-up. A peer needs them only for evaluation, so they are excluded.
        with self.pause_timer(is_counted=variant.trainer.startswith("qscope_trainer.")):
            from qscope.game.worlds import open_world
            from qscope.training.run_config import RunConfig

            self.world: Any = open_world(job.world)
            self.settings: Any = RunConfig(
                job.learner, job.preset, {**job.overrides, **variant.overrides}
            ).build_settings(self.world)

    def _get_elapsed_seconds(self) -> float:
        return time.time() - self._launch_time - self._excluded_seconds

    @contextmanager
    def pause_timer(self, is_counted: bool = False) -> Iterator[None]:
        """Exclude the block's duration from the timings, unless `is_counted` is true."""
        start_time = time.time()
        yield
        if not is_counted:
            self._excluded_seconds += time.time() - start_time

    def start_training_timer(self) -> None:
        """Record the end of start-up and the start of training."""
        self._training_start = self._get_elapsed_seconds()

    def record_progress(self, steps: int, compute_scores: Callable[[Any], Any], is_final: bool = False) -> bool:
        """Evaluate `compute_scores` if due at `steps`, and return whether to continue.

        The last call must set `is_final`.
        """
        if steps < self._next_evaluation_step and not is_final:
            return True
        result = self.result
        elapsed_seconds = self._get_elapsed_seconds()
        self._next_evaluation_step = (steps // self.job.eval_interval + 1) * self.job.eval_interval
        result.steps = steps
        result.seconds = elapsed_seconds - self._training_start
        result.process_seconds = elapsed_seconds
        if is_final or math.isinf(result.solved_steps):
            with self.pause_timer():
                from qscope.agents.common.policy import QFunction
                from qscope.evaluation.evaluator import evaluate_policy

                policy = QFunction(compute_scores)
                metrics = evaluate_policy(
                    self.world,
                    policy,
                    self.settings.gamma,
                    is_quick=self.world.name.startswith("gym:") or bool(self.world.source_path),
                )
            result.ends_solved = metrics.at_par == 1 if self.job.requires_optimal else metrics.solved
            if self.job.solved_thresholds:
                min_win_rate, min_return = self.job.solved_thresholds
                result.ends_solved = (metrics.win_rate or 0) >= min_win_rate and metrics.score >= min_return
            if result.ends_solved and math.isinf(result.solved_steps):
                result.solved_steps = steps
                result.solved_seconds = result.seconds
                result.solved_process_seconds = elapsed_seconds
        return self.job.runs_full_budget or math.isinf(result.solved_steps)
