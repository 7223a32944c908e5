"""Curriculum learning: trains on easier worlds first, and advances when each is solved."""

from dataclasses import dataclass

from qscope.game.worlds import BadInput, World

from .run import Run
from .run_config import RunConfig


@dataclass(frozen=True)
class CurriculumStage:
    title: str
    steps: int
    seconds: float
    solved: bool


class Curriculum:
    def __init__(self, world: World, config: RunConfig) -> None:
        self.config = config
        self._remaining_worlds = world.build_curriculum()
        if not self._remaining_worlds:
            raise BadInput(f"{world.title} has no easier stages; --ladder is for Fetch")
        self.stages: list[CurriculumStage] = []
        self.is_done = False
        self.earlier_episodes = 0  # of the stages before the current run

    @property
    def earlier_stages(self) -> list[CurriculumStage]:
        """The stages before the current run."""
        return self.stages[:-1] if self.is_done else self.stages

    def start_first_stage(self) -> Run:
        return Run.from_config(self._remaining_worlds.pop(0), self.config)

    def advance_stage(self, run: Run) -> Run | None:
        """Record the result of `run`. If it is solved, return the next stage's run, warm-started if possible."""
        is_solved = run.record_evaluation().metrics.solved
        self.stages.append(CurriculumStage(run.world.title, run.steps, run.seconds, is_solved))
        self.is_done = not (self._remaining_worlds and is_solved)
        if self.is_done:
            return None
        self.earlier_episodes += run.episodes
        return Run.from_config(self._remaining_worlds.pop(0), self.config, run.learner.snapshot_policy().parameters)
