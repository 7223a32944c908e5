"""An immutable snapshot of a run, which is the window's only view of it."""

from dataclasses import dataclass

from qscope.agents.common.explaining import EnvSnapshot
from qscope.agents.common.policy import Policy
from qscope.agents.common.settings import Settings
from qscope.agents.common.statistics import get_completed_curve
from qscope.agents.common.updates import Update
from qscope.agents.deep.analysis.step_trace import StepTrace, trace_last_step
from qscope.core.mdp import Array
from qscope.game.worlds import World
from qscope.training.curriculum import CurriculumStage
from qscope.training.learner_registry import LearnerRef
from qscope.training.run_state import EvaluationRecord

from .history import CheckpointHistory

MIN_ETA_SAMPLE_SECONDS = 4


@dataclass(frozen=True, eq=False)
class RunSnapshot:
    run_id: str
    world: World
    learner: LearnerRef
    settings: Settings
    policy: Policy
    is_warm_start: bool  # initialized from another run's parameters
    steps: int
    remaining_seconds: float | None  # at the maximum step rate; None until it can be estimated
    n_envs: int
    episodes: int
    env_snapshot: EnvSnapshot
    update: Update | None
    update_condition: str  # displayed if `update` is None
    trace: StepTrace | None  # set while a deep learner is tracing
    learner_metrics: dict[str, float]
    visit_counts: Array
    latest_evaluation: EvaluationRecord | None
    best_evaluation: EvaluationRecord | None  # of the recorded evaluations, whose agent a save holds
    stages: tuple[CurriculumStage, ...]
    # These cover the entire run, even while it is rewound.
    end_step: int
    curve: Array
    evaluations: tuple[EvaluationRecord, ...]
    setting_change_steps: tuple[int, ...]  # the steps at which settings changed
    checkpoint_steps: tuple[int, ...]  # the steps that the timeline can restore


def _estimate_remaining_seconds(history: CheckpointHistory) -> float | None:
    """Extrapolate from the second half of the run, since the first steps include loading and compilation."""
    run = history.run
    midpoint = history.find_checkpoint(history.run.steps // 2)
    seconds = run.seconds - midpoint.seconds
    steps = run.steps - midpoint.steps
    return (run.total_steps - run.steps) * seconds / steps if steps > 0 and seconds > MIN_ETA_SAMPLE_SECONDS else None


def create_snapshot(
    history: CheckpointHistory,
    stages: tuple[CurriculumStage, ...] = (),
    preview_evaluation: EvaluationRecord | None = None,
) -> RunSnapshot:
    """Return a snapshot of `history.run`. A `preview_evaluation` replaces the latest recorded evaluation."""
    run = history.run
    learner = history.run.learner
    policy = learner.snapshot_policy()
    return RunSnapshot(
        run_id=run.run_id,
        world=run.current_world,
        learner=run.learner_ref,
        settings=run.settings,
        policy=policy,
        is_warm_start=run.initial_parameters is not None,
        steps=run.steps,
        remaining_seconds=_estimate_remaining_seconds(history),
        n_envs=learner.env_count,
        episodes=run.episodes,
        env_snapshot=learner.get_env_snapshot(),
        update=learner.get_last_update(policy),
        update_condition=learner.update_condition,
        trace=trace_last_step(learner, policy),
        learner_metrics=learner.get_metrics(),
        visit_counts=learner.visit_counts.copy(),
        latest_evaluation=preview_evaluation or next(reversed(run.get_past_evaluations()), None),
        best_evaluation=run.best.evaluation if run.best else None,
        stages=stages,
        end_step=history.end_step,
        curve=get_completed_curve(history.checkpoints[-1].state_dict) if history.is_rewound else run.curve.copy(),
        evaluations=tuple(run.evaluations[steps] for steps in sorted(run.evaluations)),
        setting_change_steps=tuple(
            steps for steps, intervention in run.interventions.items() if intervention.settings and steps
        ),
        checkpoint_steps=tuple(checkpoint.steps for checkpoint in history.checkpoints),
    )
