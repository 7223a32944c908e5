"""The header of a save. Each field name here is a key in users' files, so it cannot be renamed.

`serialize_header` writes those keys, and the models validate them and convert them back.
"""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from qscope.agents.common.settings import MAX_STEPS
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.training.learner_registry import UserLearnerRef
from qscope.training.run_config import SEED_RANGE
from qscope.training.run_state import EvaluationRecord, Intervention, RunState

from .container import HeaderModel, WorldHeader

if TYPE_CHECKING:
    from qscope.agents.user.stored import LearnerMetadata


class MetricsSchema(HeaderModel):
    """The keys of `EvaluationMetrics.to_dict`."""

    score: float
    solved: bool
    win_rate: float | None
    mean_steps: float | None
    estimate: float | None
    stuck: float | None = None
    at_par: float | None = None
    value: float | None = None
    error: float | None = None
    worst: tuple[float, ...] | None = None
    score_error: float | None = None
    cut: float | None = None
    episodes: int | None = None

    def to_metrics(self) -> EvaluationMetrics:
        return EvaluationMetrics(
            score=self.score,
            solved=self.solved,
            win_rate=self.win_rate,
            mean_steps=self.mean_steps,
            estimate=self.estimate,
            stuck=self.stuck,
            at_par=self.at_par,
            value=self.value,
            error=self.error,
            worst=self.worst,
            score_error=self.score_error,
            cut=self.cut,
            episodes=self.episodes,
        )


class EvaluationSchema(HeaderModel):
    steps: int
    seconds: float
    report: MetricsSchema
    gauges: dict[str, float]

    def to_evaluation(self) -> EvaluationRecord:
        return EvaluationRecord(
            steps=self.steps, seconds=self.seconds, metrics=self.report.to_metrics(), learner_metrics=self.gauges
        )


class InterventionSchema(HeaderModel):
    steps: int = Field(ge=0)
    settings: dict[str, Any] | None
    action: int | None
    restarts: int = Field(0, ge=0, le=10_000)


class UserLearnerSchema(HeaderModel):
    title: str = Field(max_length=200)
    defaults: dict[Annotated[str, Field(pattern=r"^[^\W\d_]\w*$")], Any] = Field(max_length=200)
    fresh: frozenset[str]
    acts: bool

    def to_metadata(self) -> "LearnerMetadata":
        from qscope.agents.user.stored import LearnerMetadata  # imported late, because most commands never need it

        return LearnerMetadata(
            title=self.title, defaults=self.defaults, restart_arguments=self.fresh, has_act_method=self.acts
        )


class SaveHeader(HeaderModel):
    name: str = Field(max_length=200)
    world: WorldHeader
    learner: str
    seed: int = Field(ge=0, lt=SEED_RANGE.stop)
    settings: dict[str, Any]
    goal: int = Field(ge=1, le=MAX_STEPS)
    seconds: float = Field(ge=0)
    log: list[InterventionSchema]
    checks: tuple[EvaluationSchema, ...]
    best: EvaluationSchema | None
    inherits: bool
    own: UserLearnerSchema | None = None


def _serialize_evaluation(evaluation: EvaluationRecord) -> dict[str, Any]:
    return {
        "steps": evaluation.steps,
        "seconds": evaluation.seconds,
        "report": evaluation.metrics.to_dict(),
        "gauges": evaluation.learner_metrics,
    }


def _serialize_intervention(step: int, intervention: Intervention) -> dict[str, Any]:
    return {
        "steps": step,
        "settings": intervention.settings.dump_with_budget() if intervention.settings else None,
        "action": intervention.action,
        "restarts": intervention.restart_count,
    }


def _serialize_user_learner(metadata: "LearnerMetadata") -> dict[str, Any]:
    return {
        "title": metadata.title,
        "defaults": metadata.defaults,
        "fresh": sorted(metadata.restart_arguments),
        "acts": metadata.has_act_method,
    }


def serialize_header(run_state: RunState) -> dict[str, Any]:
    """Return the header of a save of `run_state`, with the keys of `SaveHeader`."""
    best = run_state.checkpoint.best
    header = {
        "name": run_state.run_id,
        "world": run_state.world.serialize(),
        "learner": str(run_state.learner),
        "seed": run_state.seed,
        "settings": run_state.initial_settings.dump_with_budget(),
        "goal": run_state.total_steps,
        "seconds": run_state.checkpoint.seconds,
        "log": [_serialize_intervention(step, intervention) for step, intervention in run_state.interventions.items()],
        "checks": [_serialize_evaluation(evaluation) for evaluation in run_state.evaluations],
        "best": _serialize_evaluation(best.evaluation) if best else None,
        "inherits": run_state.initial_parameters is not None,
    }
    if isinstance(run_state.learner, UserLearnerRef):
        header["own"] = _serialize_user_learner(run_state.learner.learner_class.metadata)
    return header
