"""Restores the save of a user's learner by replaying its steps with the learner's file, since a save holds no code."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from qscope.agents.common.policy import Arrays
from qscope.agents.common.settings import BUDGET_KEY, Settings
from qscope.agents.user.policies import has_missing_values
from qscope.core.errors import UserCodeError
from qscope.evaluation.evaluator import evaluate_policy
from qscope.game.worlds import BadInput
from qscope.game.worlds.validation import validate_fields

from .learner_registry import UserLearnerRef, get_short_name
from .run import Run
from .run_state import Intervention, RunState

if TYPE_CHECKING:
    from qscope.agents.user.learner import UserLearner


def replay_run(run_state: RunState, steps: int, progress: Callable[[float], None] = lambda fraction: None) -> Run:
    """Replay `run_state` from step 0 to `steps`, and call `progress` with the completed fraction."""
    run = Run.from_state_at_start(run_state)
    for stop_step in sorted({steps, *(step for step in run_state.interventions if step < steps)}):
        _advance_to_step(run, stop_step, lambda: progress(run.steps / steps))
    return run


def _advance_to_step(run: Run, steps: int, on_progress: Callable[[], None] = lambda: None) -> None:
    while run.steps < steps:
        run.advance_slice(steps, seconds=0.05)
        on_progress()
    for _ in range(run.interventions.get(steps, Intervention()).restart_count):
        run.learner.reset_episodes()


def _matches_saved_values(run: Run, saved: Arrays) -> bool:
    learner = cast("UserLearner", run.learner)
    parameters = learner.get_parameters()
    if run.world.is_finite:
        return np.array_equal(parameters["q"], saved["q"])
    if has_missing_values(saved):  # the visited states show whether the run took the same actions
        return np.array_equal(parameters["met"], saved["met"])
    return np.array_equal(learner.compute_values(run.world, parameters, saved["met"]), saved["q"])


def _matches_saved_return(run: Run) -> bool:
    """Return whether the evaluation return equals the saved one.

    If a save holds only some states, an edit to the code may have changed the values of the others.
    """
    saved = run.evaluations.get(run.steps)
    if saved is None or run.world.is_finite:
        return True
    if any(
        run.compute_evaluation(is_quick=is_quick).metrics.score == saved.metrics.score for is_quick in (False, True)
    ):
        return True
    final_metrics = evaluate_policy(run.current_world, run.policy, run.settings.gamma, episodes=saved.metrics.episodes)
    return final_metrics.score == saved.metrics.score


def rebuild_by_replay(run_state: RunState, learner: UserLearnerRef, progress: Callable[[float], None]) -> RunState:
    """Replay `run_state` with the code of `learner`. Raise BadInput if the result differs from the save."""

    def convert_settings(settings: Settings) -> Settings:
        model = learner.learner_class.Settings  # its arguments may have changed since the save
        names = {*model.model_fields, BUDGET_KEY}
        return validate_fields(
            model, {name: value for name, value in settings.dump_with_budget().items() if name in names}
        )

    interventions = {
        step: replace(intervention, settings=convert_settings(intervention.settings) if intervention.settings else None)
        for step, intervention in run_state.interventions.items()
    }
    initial_state = replace(
        run_state,
        learner=learner,
        initial_settings=convert_settings(run_state.initial_settings),
        interventions=interventions,
        initial_parameters=None,
    )
    steps = run_state.checkpoint.steps
    saved = run_state.checkpoint.state_dict
    run = replay_run(initial_state, max(steps - 1, 0), progress)
    run.run_id = run_state.run_id
    # If `learn` raised, the save's last step made no update, so the run resumes from the step before it.
    restored_state = run.get_state() if _matches_saved_values(run, saved) else None
    try:
        if steps:
            _advance_to_step(run, steps)
        if _matches_saved_values(run, saved):
            restored_state = run.get_state() if _matches_saved_return(run) else None
    except UserCodeError:
        if restored_state is None:
            raise
    if restored_state is None:
        cause = f"its values after those {steps:,} steps differ"
        raise BadInput(
            f"{get_short_name(learner)} does not reproduce the saved run: {cause}; "
            "specify the original version of the file"
        )
    return restored_state
