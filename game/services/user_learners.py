"""Loading, reloading and conformance checks of user-defined learners, and their creation from the template."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from qscope.core.directories import ASSETS_DIRECTORY, get_data_directory
from qscope.game.worlds import BadInput, World
from qscope.grading.conformance import ConformanceResult, check_conformance
from qscope.storage.files import atomic_write, reserve_unique_path
from qscope.training.learner_registry import LearnerRef, UserLearnerRef, get_learner_class, load_user_learner
from qscope.training.run_config import RunConfig, get_supported_learners

from .file_watcher import FileWatcher
from .jobs import Job, JobRunner
from .messages import StatusMessages
from .training_client import TrainingClient

TEMPLATE_PATH = ASSETS_DIRECTORY / "templates" / "my_learner.py"


class UserLearnerManager:
    def __init__(
        self, training: TrainingClient, jobs: JobRunner, messages: StatusMessages, on_open: Callable[[], object]
    ) -> None:
        self._training = training
        self._jobs = jobs
        self._messages = messages
        self._on_open = on_open
        self.loaded_learners: dict[LearnerRef, UserLearnerRef] = {}  # the most recently loaded version of each
        self.file_watcher = FileWatcher()
        self._load_job = Job(is_done=True)
        self._watched_learner: UserLearnerRef | None = None

    @property
    def current(self) -> UserLearnerRef | None:
        """The selected learner if it is user-defined and its code is loaded, and otherwise None."""
        learner = self._training.run_config.learner
        return learner if isinstance(learner, UserLearnerRef) and learner.origin else None

    def get_learner_titles(self, world: World) -> dict[LearnerRef, str]:
        """Return the titles of the learners that `world` supports and of the loaded user learners."""
        learners: list[LearnerRef] = [*get_supported_learners(world), *self.loaded_learners.values()]
        return {learner: get_learner_class(learner).title for learner in learners}

    def update(self) -> bool:
        """Watch the current learner's source files, and return whether one has just been modified."""
        learner = self.current
        if learner is not self._watched_learner:
            self._watched_learner = learner
            self.file_watcher = FileWatcher(learner.learner_class.code.sources if learner else None)
            if learner:
                self.loaded_learners[learner] = learner
        return self.file_watcher.poll()

    def open_learner(self, origin: str) -> None:
        """Load the learner at `origin` in the background, and start a run with it."""
        self._load_job.cancel()
        self._load_job = self._jobs.start_job(lambda job: load_user_learner(origin), self._start_run, "Opening")

    def reload(self) -> None:
        self.open_learner(str(self.current))

    def _start_run(self, learner: UserLearnerRef) -> None:
        """Start a run of `learner`. After a reload or in a lesson, keep the overrides that it accepts."""
        training = self._training
        run_config = RunConfig(learner, seed=training.run_config.seed)
        should_keep_overrides = training.run_config.learner == learner or training.is_config_temporary
        if should_keep_overrides:
            for name, value in training.run_config.overrides.items():
                with suppress(BadInput):
                    run_config = run_config.with_strict_overrides(training.target_world, {name: value})
        training.start_run(run_config)
        self._on_open()
        learner_class = learner.learner_class
        self._messages.show_message(f"{learner_class.title} is ready: Space trains it, and N takes one step.")
        if learner_class.description:
            self._messages.append_note(learner_class.description)

    def create_from_template(self, on_result: Callable[[Path], object]) -> None:
        """Copy the template to the data directory, open the copy, and pass its path to `on_result`."""

        def write_template(job: Job) -> Path:
            path = reserve_unique_path(get_data_directory(), TEMPLATE_PATH.stem, ".py")
            with atomic_write(path) as file:
                file.write(TEMPLATE_PATH.read_bytes())
            return path

        def open_created_file(path: Path) -> None:
            self.open_learner(str(path))
            on_result(path)

        self._jobs.start_job(write_template, open_created_file)

    def check_conformance(self, reference_algorithm: str, on_result: Callable[[ConformanceResult], object]) -> None:
        """Check the current learner against `reference_algorithm`, and pass the result to `on_result`.

        The learner's file is loaded again, so the checked code may be newer than that of the run.
        """
        learner = self.current
        assert learner and learner.origin
        origin = learner.origin
        self._jobs.start_job(
            lambda job: check_conformance(load_user_learner(origin).learner_class.code, reference_algorithm),
            on_result,
            "Checking",
        )
