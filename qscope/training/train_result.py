"""The summary of a training run."""

import math
from contextlib import suppress
from dataclasses import dataclass

from qscope.core.errors import UserCodeError
from qscope.evaluation.evaluator import format_unconfirmed_note
from qscope.evaluation.metrics import EvaluationMetrics

from .curriculum import Curriculum
from .failure_notes import explain_unsolved
from .learner_registry import get_short_name
from .run import Run
from .run_state import EvaluationRecord


@dataclass(frozen=True, eq=False, repr=False)
class TrainResult:
    """The result of a run. The field names are the keys of `train --json`."""

    world: str
    learner: str
    seed: int
    steps: int
    episodes: int
    train_seconds: float
    solved: bool
    solved_steps: int | None
    solved_seconds: float | None
    score: float
    score_error: float | None
    best_score: float | None
    note: str | None  # why it is unsolved, where the cause lies in the algorithm


def _get_current_evaluation(run: Run) -> EvaluationRecord:
    """Return the evaluation at the current step, or the latest one if user code raises.

    An autosave falls between evaluations, and a run whose environment raised may not allow a new one.
    """
    if run.steps in run.evaluations:
        return run.evaluations[run.steps]
    if past_evaluations := run.get_past_evaluations():
        with suppress(UserCodeError):
            return run.compute_evaluation()
        return past_evaluations[-1]
    return run.compute_evaluation()


def create_train_result(run: Run, curriculum: Curriculum | None = None, is_scored: bool = True) -> TrainResult:
    """Summarize `run`. Counts include all stages of `curriculum`, which is solved only at its last stage.

    Without `is_scored`, nothing is evaluated and the score is NaN.
    """
    earlier_stages = curriculum.earlier_stages if curriculum else []
    steps = sum(stage.steps for stage in earlier_stages)
    seconds = sum(stage.seconds for stage in earlier_stages)
    episodes = curriculum.earlier_episodes if curriculum else 0
    metrics = (
        _get_current_evaluation(run).metrics if is_scored else EvaluationMetrics(math.nan, False, None, None, None)
    )
    is_last_stage = curriculum is None or curriculum.is_done
    first_solved = run.first_solved_evaluation if is_last_stage and (curriculum is None or metrics.solved) else None
    note = None
    if is_scored and not metrics.solved:
        note = format_unconfirmed_note(run.current_world, metrics) or explain_unsolved(run)
    return TrainResult(
        world=run.world.title,
        learner=get_short_name(run.learner_ref),
        seed=run.seed,
        steps=steps + run.steps,
        episodes=episodes + run.episodes,
        train_seconds=seconds + run.seconds,
        solved=bool(metrics.solved and is_last_stage),
        solved_steps=steps + first_solved.steps if first_solved else None,
        solved_seconds=seconds + first_solved.seconds if first_solved else None,
        score=float(metrics.score),
        score_error=metrics.score_error,
        best_score=float(run.best.evaluation.metrics.score) if run.best else None,
        note=note,
    )
