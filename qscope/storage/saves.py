"""Saves: the complete state of a run in one file."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from qscope.agents.common.policy import Arrays
from qscope.agents.common.settings import Settings
from qscope.agents.registry import LEARNERS
from qscope.evaluation.evaluator import with_solved_flag
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.validation import create_unknown_name_error, validate_fields
from qscope.game.worlds.world_types import Origin
from qscope.training.learner_registry import LearnerRef, UserLearnerRef, get_learner_class
from qscope.training.run import Run
from qscope.training.run_state import (
    BestAgent,
    Checkpoint,
    EvaluationRecord,
    Intervention,
    RunState,
    get_settings_at_step,
)

from . import container
from .container import FileSummary, create_corrupt_file_error
from .learner_state import flatten_arrays, parse_learner_state, unflatten_arrays
from .migrations import migrate_v1_arrays
from .schemas import InterventionSchema, SaveHeader, serialize_header

SUFFIX = ".qscope"
FILE_TYPE = "save"


def write_save(path: Path, run_state: RunState) -> None:
    """Write `run_state` to `path`. Raise BadInput if any of its values is not finite."""
    checkpoint = run_state.checkpoint
    best = run_state.checkpoint.best
    header = serialize_header(run_state)
    learner_class = get_learner_class(run_state.learner)
    state = learner_class.to_saved_arrays(run_state.world, checkpoint.state_dict)
    arrays = flatten_arrays(state, "state/")
    for prefix, parameters in (
        ("best/", best.parameters if best else None),
        ("inherited/", run_state.initial_parameters),
    ):
        if parameters:
            parameters = learner_class.to_saved_arrays(run_state.world, parameters)
        # Parameters that equal the latest are not stored twice.
        if parameters and not all(np.array_equal(array, state[name]) for name, array in parameters.items()):
            arrays |= flatten_arrays(parameters, prefix)
    try:
        header = json.loads(json.dumps(header, allow_nan=False, default=np.generic.item))
        is_finite = all(np.isfinite(array).all() for array in arrays.values())
    except ValueError:
        is_finite = False
    if not is_finite:
        raise BadInput(f"{path} was not written: the values have diverged; rewind, or lower the learning rate")
    is_evaluation_recent = bool(run_state.evaluations) and run_state.evaluations[-1].steps >= 0.9 * checkpoint.steps
    intervention_count = sum(
        intervention.settings is not None or intervention.action is not None
        for intervention in run_state.interventions.values()
    )
    summary = FileSummary(
        world=run_state.world.title,
        learner=learner_class.title,
        score=run_state.evaluations[-1].metrics.score if is_evaluation_recent else None,
        steps=checkpoint.steps,
        cost=checkpoint.seconds + intervention_count,
    )
    container.write_container(path, FILE_TYPE, summary, header, arrays)


def read_save(path: Path, trusted_origin: Origin | None = None) -> RunState:
    """Return the validated run state in the save at `path`. Only the world `trusted_origin` may import a module."""
    with container.prefix_errors_with_path(path):
        header, arrays, version = container.read_container(path, FILE_TYPE, SaveHeader)
        learner = _parse_learner(header)
        world = header.world.restore_world(trusted_origin)
        settings = validate_fields(get_learner_class(learner).Settings, header.settings)
        run = Run(world, learner, settings, header.seed)
        if version == 1:
            arrays = migrate_v1_arrays(arrays, world.state_size)
        state = parse_learner_state(arrays, "state/", run.learner)
        evaluations = [schema.to_evaluation() for schema in header.checks]
        best_evaluation = header.best.to_evaluation() if header.best else None
        event_steps = [evaluation.steps for evaluation in (*evaluations, best_evaluation) if evaluation]
        event_steps += [intervention.steps for intervention in header.log]
        if not all(0 <= steps <= run.steps for steps in event_steps):
            raise create_corrupt_file_error(
                f"the step of an evaluation or an intervention is outside the range 0 to {run.steps:,}"
            )
        _validate_worst_starts(filter(None, (*evaluations, best_evaluation)), world)

        def read_parameters(prefix: str) -> Arrays:
            templates = run.learner.get_parameters()
            is_stored = any(name.startswith(prefix) for name in arrays)
            return (
                unflatten_arrays(arrays, prefix, templates) if is_stored else {name: state[name] for name in templates}
            )

        interventions = {
            intervention.steps: _parse_intervention(intervention, world, settings) for intervention in header.log
        }

        def migrate_evaluation(evaluation: EvaluationRecord) -> EvaluationRecord:
            """Recompute `solved` in `evaluation` for version 1, which used only a finite world's discounted value."""
            if version > 1 or not (evaluation.metrics.solved and world.tabular is not None):
                return evaluation
            gamma = get_settings_at_step(settings, interventions, evaluation.steps - 1).gamma
            return replace(evaluation, metrics=with_solved_flag(world.tabular, gamma, evaluation.metrics))

        best = BestAgent(migrate_evaluation(best_evaluation), read_parameters("best/")) if best_evaluation else None
        return RunState(
            world,
            learner,
            header.seed,
            settings,
            header.goal,
            interventions,
            tuple(map(migrate_evaluation, evaluations)),
            Checkpoint(run.steps, header.seconds, state, best),
            read_parameters("inherited/") if header.inherits else None,
            header.name,
        )


def _parse_learner(header: SaveHeader) -> LearnerRef:
    if header.own:
        from qscope.agents.user.stored import StoredLearner  # most commands never need it

        return UserLearnerRef(header.learner, StoredLearner.create_subclass(header.own.to_metadata()))
    if header.learner not in LEARNERS:
        raise create_unknown_name_error("learner", header.learner, LEARNERS)
    return header.learner


def _parse_intervention(intervention: InterventionSchema, world: World, initial_settings: Settings) -> Intervention:
    settings = None if intervention.settings is None else validate_fields(type(initial_settings), intervention.settings)
    for name, value in settings or ():
        if initial_settings.requires_restart(name) and value != getattr(initial_settings, name):
            raise create_corrupt_file_error(f"{name} changes in the middle of the run")
    if intervention.action is not None and not 0 <= intervention.action < world.n_actions:
        raise create_corrupt_file_error(f"{world.title} has no action {intervention.action}")
    return Intervention(settings, intervention.action, intervention.restarts)


def _validate_worst_starts(evaluations: Iterable[EvaluationRecord], world: World) -> None:
    """Raise BadInput unless the worst start of each of `evaluations` is a state of `world`; the window can show it."""
    starts = [evaluation.metrics.worst for evaluation in evaluations if evaluation.metrics.worst is not None]
    if starts and (
        {len(start) for start in starts} != {world.state_size} or not world.is_valid(np.array(starts)).all()
    ):
        raise create_corrupt_file_error(f"an evaluation names a state that {world.title} does not have")
