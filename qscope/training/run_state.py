"""The immutable records of a run: its interventions, evaluations and checkpoints, and the state in a save."""

from collections.abc import Mapping
from dataclasses import dataclass

from qscope.agents.common.policy import Arrays
from qscope.agents.common.settings import Settings
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.game.worlds import World

from .learner_registry import LearnerRef


@dataclass(frozen=True)
class Intervention:
    """A user's change at one step: new settings, which apply from that step on, or a forced action."""

    settings: Settings | None = None
    action: int | None = None
    # The number of times that the run resumed here with new episodes, because its state could not be fully restored.
    restart_count: int = 0


@dataclass(frozen=True)
class EvaluationRecord:
    steps: int
    seconds: float
    metrics: EvaluationMetrics
    learner_metrics: Mapping[str, float]

    @property
    def rank(self) -> tuple[bool, float]:
        return self.metrics.solved, self.metrics.score


@dataclass(frozen=True, eq=False)
class BestAgent:
    evaluation: EvaluationRecord
    parameters: Arrays


@dataclass(frozen=True, eq=False)
class Checkpoint:
    steps: int
    seconds: float
    state_dict: Arrays
    best: BestAgent | None


@dataclass(frozen=True, eq=False)
class RunState:
    """The complete, immutable state of a run at one step, as stored in a save."""

    world: World
    learner: LearnerRef
    seed: int
    initial_settings: Settings
    total_steps: int
    interventions: Mapping[int, Intervention]
    evaluations: tuple[EvaluationRecord, ...]
    checkpoint: Checkpoint
    initial_parameters: Arrays | None
    run_id: str

    @property
    def settings(self) -> Settings:
        """The settings at the checkpoint."""
        return get_settings_at_step(self.initial_settings, self.interventions, self.checkpoint.steps)


def get_settings_at_step(initial_settings: Settings, interventions: Mapping[int, Intervention], step: int) -> Settings:
    """Return the last settings that `interventions` logs up to and including `step`, or else `initial_settings`."""
    settings = initial_settings
    for intervention_step, intervention in sorted(interventions.items()):
        if intervention.settings and intervention_step <= step:
            settings = intervention.settings
    return settings
