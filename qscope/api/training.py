"""Train without a window, with autosaves so that a run survives an interruption or a failure."""

from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from qscope.agents.common.settings import MAX_STEPS
from qscope.core import directories
from qscope.core.cancellation import CancelToken
from qscope.core.errors import UserCodeError
from qscope.core.formatting import format_value
from qscope.evaluation.evaluator import format_truncation_note
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.export.tensorboard import TensorBoardLogger
from qscope.game.worlds import BadInput, World
from qscope.isolation.waiting import CANCEL_GRACE_SECONDS, wait_scope
from qscope.storage import autosaves, saves
from qscope.storage.files import reserve_unique_path
from qscope.training.autosaving import train_with_autosaves
from qscope.training.curriculum import Curriculum
from qscope.training.learner_registry import UserLearnerRef, get_short_name
from qscope.training.run import Run
from qscope.training.run_state import RunState
from qscope.training.train_result import TrainResult, create_train_result

from .arguments import (
    NewRunOptions,
    Overrides,
    WorldLike,
    parse_integer,
    resolve_run_config,
    resolve_world,
    split_settings,
)
from .exact_solution import validate_solvability
from .progress import log, open_progress_bar, report_evaluation
from .resume import load_state_for_resume, resume_run

EVALUATION_GRACE_SECONDS = 5  # after an interruption, unless the world is slow


def _describe_sample(world: World, metrics: EvaluationMetrics) -> str | None:
    """Return a note on the sample size of `metrics` if `world` is slow, where it may be as low as 2 episodes."""
    if not (world.capabilities.is_slow and metrics.episodes and metrics.score_error is not None):
        return None
    sample = f"the mean of {metrics.episodes:,} episodes, with a standard error of {metrics.score_error:.3g}"
    return f"{world.title} is slow, so the score is {sample}; evaluate --episodes N plays N"


def _describe_progress(run: Run) -> str:
    if not run.evaluations:
        return f"{run.steps:,} steps"
    score = run.evaluations[max(run.evaluations)].metrics.score
    return f"{run.steps:,} steps, score {format_value(round(score, 1))}"


class TrainingJob:
    """A training run. The constructor validates the arguments, and `execute` trains."""

    def __init__(
        self,
        world: WorldLike | None,
        settings: Overrides,
        options: NewRunOptions,
        *,
        resume: Path | RunState | None,
        out: Path | None,
        episodes: int | None = None,
        tensorboard: Path | None = None,
    ) -> None:
        world_settings, overrides = split_settings(settings)
        if episodes is not None and (options.ladder or not 1 <= parse_integer("episodes", episodes) <= MAX_STEPS):
            raise BadInput(f"episodes cannot be {episodes}: it must be 1 or more, and cannot be combined with --ladder")
        self._is_episode_budget = episodes is not None and "steps" not in overrides
        self._max_episodes = int(episodes or MAX_STEPS)
        self._tensorboard_directory = tensorboard
        self.curriculum: Curriculum | None = None
        self.output_path = out
        self.is_interrupted = False
        if resume:
            run_state = load_state_for_resume(resume, world, options, world_settings)
            self.run = self._resume_run(run_state, overrides, episodes)
            validate_solvability(self.run.world, self.run.settings.gamma)
            return
        if not world:
            raise BadInput("name a world, as in: qscope train fetch; or a save, with --resume")
        resolved_world = resolve_world(world, world_settings)
        config = resolve_run_config(resolved_world, options.learner, options.preset, options.seed, overrides)
        config = config.with_episodes(int(episodes or 0))
        self.curriculum = Curriculum(resolved_world, config) if options.ladder else None
        validate_solvability(resolved_world, config.build_settings(resolved_world).gamma)
        self.run = self.curriculum.start_first_stage() if self.curriculum else Run.from_config(resolved_world, config)

    def _resume_run(self, run_state: RunState, overrides: Overrides, episodes: int | None) -> Run:
        """Resume `run_state` to its stored budget, or fit its schedules to the new budget from the current step."""
        budget = run_state.settings.budget
        episode_count = run_state.checkpoint.state_dict["clock"][0]["episodes"]
        if episodes is None and "steps" not in overrides and episode_count < budget.episodes:
            self._max_episodes = budget.episodes
            self._is_episode_budget = not budget.steps
        run = resume_run(replace(run_state, total_steps=MAX_STEPS) if self._is_episode_budget else run_state, overrides)
        if episodes is not None:
            config = run.config.with_episodes(int(episodes), limit_steps=not self._is_episode_budget)
            settings = config.build_settings(run.world)
            if settings.budget != run.settings.budget:
                run.add_intervention(settings=settings)
        return run

    def execute(self, until_solved: bool, cancel_token: CancelToken, progress: bool = True) -> TrainResult:
        """Train until the budget is spent, `cancel_token` is cancelled or, with `until_solved`, the world is solved.

        Return the result of the final evaluation. `progress` enables the progress bar.
        """
        if self.run.episodes >= self._max_episodes:
            raise BadInput(f"the run already has {self.run.episodes:,} episodes; --episodes is the total")
        self.run.total_steps = MAX_STEPS if self._is_episode_budget else self.run.total_steps
        logger = TensorBoardLogger(self._tensorboard_directory) if self._tensorboard_directory else None
        metrics = None
        try:
            is_responsive = False
            with suppress(CancelledError), wait_scope(cancel_token):
                self._train_all_stages(until_solved, cancel_token, progress, logger)
                is_responsive = True
            self.is_interrupted = cancel_token.is_cancelled
            self.run.total_steps = max(self.run.steps, 1) if self._is_episode_budget else self.run.total_steps
            metrics = self._evaluate_run(cancel_token) if is_responsive else None
            if logger:
                logger.log_evaluations(self.run)
        except UserCodeError as error:
            if not self.run.steps:
                raise
            path = self.save_run()
            raise UserCodeError(f"{error}; the run up to step {self.run.steps:,} is saved as {path}") from None
        finally:
            if logger:
                logger.close()
        world = self.run.world
        notes = [format_truncation_note(world, metrics), _describe_sample(world, metrics)] if metrics else []
        for text in filter(None, (*notes, getattr(world, "invalid_model_reason", ""))):
            log.warning(text)
        return create_train_result(self.run, self.curriculum, is_scored=metrics is not None)

    def _evaluate_run(self, cancel_token: CancelToken) -> EvaluationMetrics | None:
        """Return the final evaluation, or None if `cancel_token` is cancelled and its grace period expires first."""
        world = self.run.world
        grace_seconds = CANCEL_GRACE_SECONDS if world.capabilities.is_slow else EVALUATION_GRACE_SECONDS
        try:
            with wait_scope(cancel_token, grace_seconds=grace_seconds), report_evaluation(world) as status_token:
                return self.run.record_evaluation(status_token, is_quick=self.is_interrupted).metrics
        except CancelledError:
            self.is_interrupted = True
            return None

    def format_resume_command(self, path: Path | str) -> str:
        """Return the command that resumes the save at `path`. It names any user code, which a save alone cannot run."""
        world = self.run.world
        learner = self.run.learner_ref
        command = f'qscope train --resume "{path}"'
        if world.source_path or (world.name.startswith("gym:") and world.name.count(":") > 1):
            command += f' --world "{world.name}"'
        return f'{command} --learner "{learner}"' if isinstance(learner, UserLearnerRef) and learner.file else command

    def save_run(self) -> Path:
        """Write the run to `output_path`, or else to a new file in the data directory, and return the path."""
        run_state = self.run.get_state()
        name = f"{run_state.world.title.replace('×', 'x')} {get_short_name(run_state.learner).rpartition(':')[2]}"
        path = self.output_path or reserve_unique_path(directories.get_data_directory(), name, saves.SUFFIX)
        try:
            saves.write_save(path, run_state)
        except BadInput as error:
            autosave_note = ""
            with suppress(BadInput):
                autosave_note = f"; the run is saved as {autosaves.write_autosave(run_state)}"
            raise BadInput(f"{error}{autosave_note}") from None
        return path

    def _train_all_stages(
        self, until_solved: bool, cancel_token: CancelToken, progress: bool, logger: TensorBoardLogger | None
    ) -> None:
        while True:
            self._train_stage(until_solved or self.curriculum is not None, cancel_token, progress, logger)
            if cancel_token.is_cancelled or not self.curriculum:
                return
            next_run = self.curriculum.advance_stage(self.run)
            if next_run is None:
                return
            self.run = next_run

    def _train_stage(
        self, until_solved: bool, cancel_token: CancelToken, progress: bool, logger: TensorBoardLogger | None
    ) -> None:
        run = self.run

        def report_autosave(path: Path) -> None:
            if progress:
                log.warning(f"autosaving each minute; after a crash: {self.format_resume_command(path)}")

        slices = train_with_autosaves(run, until_solved, self._max_episodes, autosaves.write_autosave, report_autosave)
        with open_progress_bar(run.world.title, progress) as show_progress:
            for _ in slices:
                if logger:
                    logger.log_evaluations(run)
                if cancel_token.is_cancelled:
                    return
                fraction = max(run.steps / run.total_steps, run.episodes / self._max_episodes)
                show_progress(fraction, _describe_progress(run))
