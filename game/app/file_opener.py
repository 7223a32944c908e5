"""Opening of worlds, lessons, levels, runs, recordings and agents. Files are read in background jobs."""

import os
from contextlib import suppress
from pathlib import Path

from qscope.core.directories import get_data_directory
from qscope.core.paths import PYTHON_SUFFIXES
from qscope.game.course.lesson_session import LessonManager, LessonSession
from qscope.game.course.lessons import Lesson, read_lesson
from qscope.game.course.level_session import LevelManager, LevelSession
from qscope.game.course.levels import Level, read_level
from qscope.game.modes.maze_editor import MazeEditMode
from qscope.game.modes.watch import WatchMode
from qscope.game.services.env_inspector import build_finding_episode
from qscope.game.services.jobs import Job
from qscope.game.services.players import Player
from qscope.game.viewmodels.episode import Episode
from qscope.game.viewmodels.formatting import capitalize_first
from qscope.game.worlds import BadInput, World, open_world
from qscope.game.worlds.findings import Finding
from qscope.game.worlds.maze.files import UnplacedStartError
from qscope.game.worlds.maze.spec import MAZE_SUFFIXES
from qscope.game.worlds.maze.world import Maze
from qscope.game.worlds.python_files import detect_python_file_type
from qscope.game.worlds.world_types import Origin
from qscope.policies import onnx_agent
from qscope.policies.agent_files import AgentFormat, LoadedAgent, WorldDescription, get_agent_format, load_agent_file
from qscope.policies.policy_files import read_policy
from qscope.policies.run_agent import get_runnable_policy
from qscope.policies.stable_baselines.checkpoints import find_checkpoint
from qscope.policies.user_agent import UserAgent, validate_agent_file
from qscope.storage import autosaves, recordings, saves
from qscope.storage.container import read_world_name
from qscope.storage.library import detect_toml_file_type
from qscope.training.learner_registry import UserLearnerRef
from qscope.training.run import Run
from qscope.training.run_replay import rebuild_by_replay
from qscope.training.run_state import RunState

from .checkpoint_opener import CheckpointOpener
from .session import Session


class FileOpener:
    def __init__(self, session: Session, lessons: LessonManager, levels: LevelManager) -> None:
        self._session = session
        self._lessons = lessons
        self._levels = levels
        self.checkpoints = CheckpointOpener(session)

    @property
    def file_mode_name(self) -> str:
        """The mode in which to open a file: the current mode if it is Race or Learn, and otherwise Watch."""
        name = self._session.modes.name
        return name if name in ("race", "learn") else "watch"

    def open_path(self, path: Path) -> None:
        """Open the file at `path` by its type. A file outside the data directory is added to the recent files."""
        if os.path.isfile(path) and not path.absolute().is_relative_to(get_data_directory()):
            self._session.progress_store.add_recent_file(path)
        file_type = detect_toml_file_type(path)
        if file_type == "lesson":
            self.open_lesson(str(path))
        elif file_type:
            self.open_level(str(path))
        else:
            self.open_file(path, self.file_mode_name)

    def open_lesson(self, name: str) -> None:
        self._session.jobs.start_job(lambda job: read_lesson(name), self.start_lesson)

    def start_lesson(self, lesson: Lesson) -> LessonSession:
        """Close any open level, start `lesson`, and return its session."""
        self._levels.close_level()
        return self._lessons.start_lesson(lesson)

    def open_level(self, name: str) -> None:
        self._session.jobs.start_job(lambda job: read_level(name), self.start_level)

    def start_level(self, level: Level) -> LevelSession:
        """Close any open lesson, start `level`, and return its session."""
        self._lessons.close_lesson()
        return self._levels.start_level(level)

    def open_world_by_name(self, name: str) -> None:
        """Open the world `name`, and say how it was read. A maze file with no start opens in the editor."""
        session = self._session

        def read_world(job: Job) -> tuple[World, bool]:
            try:
                return open_world(name), True
            except UnplacedStartError as error:
                return Maze(error.draft), False

        def show_world(result: tuple[World, bool]) -> None:
            world, has_start = result
            session.set_world(world)
            if not has_start:
                self._request_start()
            elif notes := world.get_notes():
                session.messages.append_note(capitalize_first("; ".join(notes)))

        session.jobs.start_job(read_world, show_world, "Opening")

    def _request_start(self) -> None:
        self._session.show_mode("edit")
        if isinstance(editor := self._session.modes.current, MazeEditMode):
            editor.request_start()
        self._session.messages.clear()
        self._session.messages.append_note("This maze has no start, so its first floor cell is one. Click to move it.")

    def open_policy(self, name: str) -> None:
        """Load the policy `name`, and start a run in which the `td` learner evaluates it."""
        training = self._session.training
        self._session.jobs.start_job(
            lambda job: read_policy(name, training.target_world),
            lambda policy: training.start_run(training.run_config.merge_overrides({"policy": policy})),
            "Opening",
        )

    def replay_finding(self, finding: Finding) -> None:
        """Build an episode that reproduces `finding`, and replay it in Watch."""
        world = self._session.training.world
        gamma = self._session.inspector.gamma
        self._session.jobs.start_job(lambda job: build_finding_episode(world, finding, gamma), self._replay_episode)

    def _get_trusted_origin(self, path: Path, file_type: str, trusted_world: World | None) -> Origin | None:
        """Return the origin whose code the file at `path` may run: that of `trusted_world`, or the open world's."""
        current_world = self._session.training.world
        if (
            trusted_world is None
            and current_world.source_path
            and read_world_name(path, file_type) == current_world.name
        ):
            trusted_world = current_world
        return trusted_world.origin if trusted_world else None

    def read_run(
        self,
        path: Path,
        origin: Origin | None,
        job: Job,
        *,
        use_best: bool = False,
        learner: UserLearnerRef | None = None,
    ) -> tuple[RunState, Player]:
        """Return the run and the agent saved at `path`. Only the environment that `origin` names may run code.

        If `use_best` is true, the agent is the best checkpoint. A user learner's run is rebuilt by replay with
        `learner`, or with the loaded learner of that name, and reports its progress to `job`.
        """
        run_state = saves.read_save(path, origin)
        if user_learner := learner or self._session.user_learners.loaded_learners.get(run_state.learner):
            job.label = "Replaying the run"
            try:
                run_state = rebuild_by_replay(run_state, user_learner, job.set_progress)
            except BadInput:
                # The learner's file has changed. In a finite world, the saved values can still be watched.
                if not run_state.world.is_finite:
                    raise
        run = Run.from_state(run_state)
        name = f"{path.stem}, best" if use_best else path.stem
        agent = Player(name, run.settings.gamma, get_runnable_policy(run, use_best), run.learner.visit_counts)
        self._session.autosaver.run_paths[run_state.run_id] = path
        return run_state, agent

    def _open_run(
        self,
        path: Path,
        mode_name: str,
        *,
        use_best: bool = False,
        trusted_world: World | None = None,
        activate_agent: bool = True,
    ) -> None:
        """Resume the run saved at `path`. If `activate_agent` is true, select its agent for Play, Race and Watch."""

        def read_saved_run(job: Job) -> tuple[RunState, Player]:
            return self.read_run(
                path, self._get_trusted_origin(path, saves.FILE_TYPE, trusted_world), job, use_best=use_best
            )

        def show_run(result: tuple[RunState, Player]) -> None:
            run_state, agent = result
            self._session.resume_run(run_state, mode_name)
            self._session.agents.set_active_agent(agent if activate_agent else None)
            self._session.messages.show_message(f"Opened {path.name}")

        self._session.jobs.start_job(read_saved_run, show_run)

    def open_last_run(self) -> None:
        """Resume the most recent run other than the current one. Raise BadInput if there is none."""
        snapshot = self._session.training.status.snapshot
        current_run_id = snapshot.run_id if snapshot else None
        in_memory_runs = self._session.autosaver.in_memory_runs
        unsaved_runs = [run_state for run_state in in_memory_runs if run_state.run_id != current_run_id]
        if unsaved_runs:
            self._session.resume_run(unsaved_runs[-1], "learn")
        elif path := autosaves.find_newest_autosave(current_run_id):
            self._open_run(path, "learn", activate_agent=False)
        else:
            raise BadInput("there is no earlier run yet")

    def open_file(
        self,
        path: Path,
        mode_name: str = "watch",
        *,
        use_best: bool = False,
        trusted_world: World | None = None,
        statistics_name: str = "",
    ) -> None:
        """Open the learner, agent, recording, world or save at `path`, in the mode `mode_name` where it applies.

        `use_best` selects a save's best checkpoint. `trusted_world` is the world whose code the file may run. For a
        Stable-Baselines3 checkpoint, the question offers that world and the VecNormalize file `statistics_name`.
        """
        suffix = path.suffix.lower()
        file_type = detect_python_file_type(path, preferred="learner" if mode_name == "learn" else None)
        if file_type == "learner":
            self._session.user_learners.open_learner(str(path))
            return
        validate_agent_file(path)
        agent_mode_name = "watch" if mode_name in ("learn", "edit") else mode_name
        if checkpoint_path := find_checkpoint(path):
            self.checkpoints.request_trust(checkpoint_path, agent_mode_name, trusted_world is not None, statistics_name)
        elif file_type == "agent":
            self._open_user_agent(path, agent_mode_name)
        elif get_agent_format(path) is AgentFormat.ONNX:
            self._open_onnx(path, agent_mode_name)
        elif suffix == recordings.SUFFIX:
            self._open_recording(path, trusted_world)
        elif suffix in (*MAZE_SUFFIXES, *PYTHON_SUFFIXES):
            self.open_world_by_name(str(path))
        else:
            self._open_run(
                path, "watch" if mode_name == "edit" else mode_name, use_best=use_best, trusted_world=trusted_world
            )

    def _open_user_agent(self, path: Path, mode_name: str) -> None:
        observed_world = self._session.training.world.with_full_resolution()
        user_agent = UserAgent(path, observed_world)
        user_agent.observe = observed_world.observe if observed_world.frames else None
        self._session.show_mode(mode_name)
        self._session.agents.set_active_agent(Player(path.name, self._session.training.world.gamma, user_agent))
        self._session.jobs.start_job(lambda job: user_agent.wait_until_loaded())

    def _open_onnx(self, path: Path, mode_name: str) -> None:
        session = self._session
        current_world = self._session.training.world

        def select_world(description: WorldDescription | None) -> World:
            with suppress(BadInput):  # the model names no world, or a world that would run code
                model_world = onnx_agent.restore_model_world(description, path)
                if model_world.describe() != current_world.describe():
                    return model_world
            return current_world

        def show_agent(agent: LoadedAgent) -> None:
            world = agent.world
            if world is not session.training.world:
                session.set_world(world)
            session.show_mode(mode_name)
            session.agents.set_active_agent(Player(agent.name, world.gamma, agent.policy))

        session.jobs.start_job(lambda job: load_agent_file(path, select_world), show_agent)

    def _open_recording(self, path: Path, trusted_world: World | None) -> None:
        current_world = self._session.training.world

        def read_episode(job: Job) -> Episode:
            recording = recordings.read_recording(
                path, self._get_trusted_origin(path, recordings.FILE_TYPE, trusted_world)
            )
            return Episode.from_recording(
                recording, current_world if current_world.describe() == recording.world.describe() else recording.world
            )

        self._session.jobs.start_job(read_episode, self._replay_episode)

    def _replay_episode(self, episode: Episode) -> None:
        if episode.world is not self._session.training.world:
            self._session.set_world(episode.world)
        self._session.show_mode("watch")
        if isinstance(self._session.modes.current, WatchMode):
            self._session.modes.current.show_episode(episode, is_replaying=True)
