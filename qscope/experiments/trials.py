"""One run of a comparison, in this process or in a worker process."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qscope.agents.common.learner import Diverged
from qscope.agents.common.settings import MAX_STEPS
from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.game.worlds import World
from qscope.isolation.options import use_worker_options
from qscope.training.curves import METRIC_TITLES, CurveSeries
from qscope.training.learner_registry import get_learner_class
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from qscope.training.run_state import BestAgent, Checkpoint, EvaluationRecord

from .results import Trial, VariantResult
from .variants import Variant

# Evaluations per run, if its budget is in episodes.
EVALUATION_COUNT = 25
PREDICTION_EVALUATION_COUNT = 100


class FinishedRun(NamedTuple):
    trial: Trial
    checkpoint: Checkpoint | None  # None if the run diverged


class RunPreview(NamedTuple):
    """The results so far of a run in progress. The run's own process computes the series."""

    trial: Trial
    lines: dict[str, CurveSeries]  # by metric
    total_steps: int  # the step budget
    fraction: float  # of the budget that has been used


@dataclass(frozen=True)
class TrialRequest:
    world: World
    config: RunConfig
    seed_offset: int
    episodes: int | None
    preview_seconds: float = math.inf  # the interval between previews


def get_evaluation_episodes(config: RunConfig, episodes: int | None) -> tuple[int, ...]:
    """Return the episode counts at which a run of `episodes` is evaluated; empty if its budget is in steps."""
    evaluation_count = (
        PREDICTION_EVALUATION_COUNT if get_learner_class(config.learner).constant_arrays else EVALUATION_COUNT
    )
    return (
        tuple(np.unique(np.linspace(0, episodes, evaluation_count + 1).round().astype(int)).tolist())
        if episodes
        else ()
    )


def _train_run(run: Run, evaluation_episodes: tuple[int, ...], evaluations: list[EvaluationRecord]) -> Iterator[None]:
    """Append an evaluation to `evaluations` at each of `evaluation_episodes`. Yield after each slice of training."""
    for episodes in evaluation_episodes or (MAX_STEPS,):
        yield from run.train(episodes=episodes, should_evaluate=not evaluation_episodes)
        evaluations.append(
            run.record_evaluation(is_quick=bool(evaluation_episodes) and episodes < evaluation_episodes[-1])
        )


def _create_preview(request: TrialRequest, run: Run, evaluations: tuple[EvaluationRecord, ...]) -> RunPreview:
    trial = Trial(run.seed, run.curve.copy(), evaluations, False, None)
    evaluation_episodes = get_evaluation_episodes(request.config, request.episodes)
    result = VariantResult(Variant("", request.config), request.world, [trial], evaluation_episodes)
    lines = {metric: result.compute_series(metric) for metric in METRIC_TITLES}
    fraction = max(run.steps / max(run.total_steps, 1), run.episodes / (request.episodes or math.inf))
    return RunPreview(trial, lines, run.total_steps, min(fraction, 1.0))


def _compute_trial(request: TrialRequest, cancel_token: CancelToken) -> Iterator[RunPreview | FinishedRun]:
    world = request.world
    config = request.config
    evaluation_episodes = get_evaluation_episodes(config, request.episodes)
    episode_evaluations: list[EvaluationRecord] = []
    run = Run.from_config(world, replace(config, seed=config.seed + request.seed_offset))
    if request.episodes and "steps" not in config.overrides:
        run.total_steps = MAX_STEPS

    def get_evaluations() -> tuple[EvaluationRecord, ...]:
        return tuple(episode_evaluations) if evaluation_episodes else run.get_past_evaluations()

    preview_time = time.monotonic() + request.preview_seconds
    try:
        for _ in _train_run(run, evaluation_episodes, episode_evaluations):
            if cancel_token.is_cancelled:
                return
            if time.monotonic() >= preview_time and (evaluations := get_evaluations()):
                yield _create_preview(request, run, evaluations)
                preview_time = time.monotonic() + request.preview_seconds
    except Diverged:
        yield FinishedRun(Trial(run.seed, run.curve.copy(), get_evaluations(), True, None), None)
        return
    learner = run.learner
    checkpoint = run.create_checkpoint()
    best = None
    if checkpoint.best:
        best = BestAgent(checkpoint.best.evaluation, learner.to_saved_arrays(world, checkpoint.best.parameters))
    parameters = None if request.seed_offset else learner.to_saved_arrays(world, learner.get_parameters())
    yield FinishedRun(
        Trial(run.seed, run.curve.copy(), get_evaluations(), False, parameters),
        replace(checkpoint, state_dict=learner.to_saved_arrays(world, checkpoint.state_dict), best=best),
    )


def run_trial(request: TrialRequest, cancel_token: CancelToken = NEVER_CANCELLED) -> Iterator[RunPreview | FinishedRun]:
    """Yield previews of the run of `request`, and then the finished run unless `cancel_token` is cancelled.

    The run uses one core, since other runs use the rest.
    """
    with use_worker_options(cores=1):
        yield from _compute_trial(request, cancel_token)
