"""Background writing of the user's saves, recordings and mazes."""

from collections.abc import Callable
from pathlib import Path

from qscope.core.directories import get_data_directory
from qscope.game.viewmodels.episode import Episode
from qscope.game.worlds import BadInput
from qscope.game.worlds.maze.world import Maze
from qscope.storage import recordings, saves
from qscope.storage.files import reserve_unique_path
from qscope.training.interactive.controller import TrainingController
from qscope.training.interactive.training_thread import TrainingThread
from qscope.training.run_state import RunState

from .autosaver import write_map_file
from .jobs import Job, JobRunner
from .messages import StatusMessages


class FileSaver:
    def __init__(self, worker: TrainingThread, jobs: JobRunner, messages: StatusMessages) -> None:
        self._worker = worker
        self._jobs = jobs
        self._messages = messages

    def start_write(self, write_file: Callable[[Job], Path], label: str = "") -> None:
        """Run `write_file` as a job named `label`, and show the path that it returns."""
        self._jobs.start_job(write_file, lambda path: self._messages.show_message(f"Saved {path}"), label)

    def start_run_write(
        self, write_file: Callable[[RunState, Job], Path], label: str = "", *, complete: bool = True
    ) -> None:
        """Fetch the run from the training thread, and pass it to `write_file` in a job named `label`.

        If `complete` is false, the run ends at the displayed step and not at its final step.
        """

        def fetch_run_state(controller: TrainingController) -> None:
            run_state = controller.get_final_run_state() if complete else controller.get_run_state()
            self._jobs.post_callback(lambda: self.start_write(lambda job: write_file(run_state, job), label))

        self._worker.send_command(fetch_run_state)

    def save_run(self, path: Path) -> None:
        def write_file(run_state: RunState, job: Job) -> Path:
            saves.write_save(path, run_state)
            return path

        self.start_run_write(write_file)

    def save_recording(self, episode: Episode) -> None:
        """Write `episode` to a new recording in the data directory. Raise BadInput if it has no transitions."""
        if not episode.transitions:
            raise BadInput("there is no episode to record yet; play or watch one first")
        recording = episode.to_recording()

        def write_file(job: Job) -> Path:
            path = reserve_unique_path(
                get_data_directory(), f"{episode.world.title}, {episode.player}", recordings.SUFFIX
            )
            recordings.write_recording(path, recording)
            return path

        self.start_write(write_file)

    def save_maze(self, maze: Maze, path: Path) -> None:
        self.start_write(lambda job: write_map_file(path, maze.spec))
