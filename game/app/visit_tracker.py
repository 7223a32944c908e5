"""The Continue feature: records the open level, lesson, edited maze and run, and restores them at the next launch."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from qscope.game.course.lesson_session import LessonManager
from qscope.game.course.lessons import BUILTIN_LESSONS, Lesson, read_lesson
from qscope.game.course.level_session import LevelManager
from qscope.game.course.levels import BUILTIN_LEVELS, Level, read_level
from qscope.game.modes.editor import EditMode
from qscope.game.modes.manager import MODES
from qscope.game.services.jobs import Job
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.validation import validate_fields
from qscope.storage.container import WorldHeader
from qscope.storage.preferences import LastSession
from qscope.training.learner_registry import UserLearnerRef, load_user_learner
from qscope.training.run_state import RunState

from .file_opener import FileOpener
from .session import Session


class VisitTracker:
    def __init__(self, session: Session, opener: FileOpener, lessons: LessonManager, levels: LevelManager) -> None:
        self._session = session
        self._opener = opener
        self._lessons = lessons
        self._levels = levels
        self._recorded_fields: dict[str, Any] = {}
        self._pending_resume: tuple[RunState, int] | None = None  # the run and its resume command's sequence number
        self._edited_world: World | None = None
        self._edited_description: dict[str, Any] = {}
        # An edit starts a run that is warm-started from this run and has no autosave until its first step.
        self._source_run_id = ""
        session.autosaver.on_run_state = lambda run_state: setattr(self, "_source_run_id", run_state.run_id)
        session.on_resume = self._record_resume

    def record_visit(self) -> None:
        """Store the current state. Without a level, a lesson, an edit or a saved run, the stored state is kept."""
        self._track_resume()
        self._track_edit()
        fields = self._describe_content() | self._describe_run() | self._describe_edit()
        if fields and fields != self._recorded_fields:
            self._recorded_fields = fields
            defaults = {"kind": "run", "opens": "", "title": self._session.training.world.title}
            with suppress(ValueError):  # a path that is not valid Unicode cannot be stored as JSON
                visit = LastSession.model_validate(defaults | fields)
                visit.model_dump_json()
                self._session.progress_store.record_visit(visit)

    def _record_resume(self, run_state: RunState) -> None:
        self._pending_resume = run_state, self._session.training.worker.sent_commands

    def _track_resume(self) -> None:
        """Map the new run ID that the worker assigns to a resumed run to the file that the run was read from."""
        if self._pending_resume is None:
            return
        run_state, resume_command = self._pending_resume
        status = self._session.training.status
        run_paths = self._session.autosaver.run_paths
        self._source_run_id = run_state.run_id  # an edit may replace the run before any snapshot of it arrives
        if status.completed_commands >= resume_command:
            self._pending_resume = None
            if (
                status.snapshot
                and status.snapshot.end_step == run_state.checkpoint.steps
                and run_state.run_id in run_paths
            ):
                run_paths.setdefault(status.snapshot.run_id, run_paths[run_state.run_id])

    def _track_edit(self) -> None:
        mode = self._session.modes.current
        snapshot = self._session.training.snapshot
        if isinstance(mode, EditMode) and mode.has_edited and mode.world is not self._edited_world:
            self._set_edited_world(mode.world)
        if snapshot and not self._pending_resume and (snapshot.end_step or not snapshot.is_warm_start):
            self._source_run_id = snapshot.run_id

    def _set_edited_world(self, world: World) -> None:
        self._edited_world = world
        self._edited_description = world.describe()

    @property
    def _is_edited_world_open(self) -> bool:
        return self._session.training.target_world is self._edited_world

    def _describe_edit(self) -> dict[str, Any]:
        if not self._is_edited_world_open:
            return {}
        return {"edited_world": self._edited_description, "mode": self._session.modes.name}

    def _describe_content(self) -> dict[str, Any]:
        if level_session := self._levels.current:
            level = level_session.level
            name_or_path = level.name if level.name in BUILTIN_LEVELS else os.path.abspath(level.path)
            return {"kind": "level", "opens": name_or_path, "title": level.title, "goal": level_session.objective}
        if lesson_session := self._lessons.current:
            lesson = lesson_session.lesson
            name_or_path = lesson.name if lesson.name in BUILTIN_LESSONS else os.path.abspath(lesson.path)
            return {
                "kind": "lesson",
                "opens": name_or_path,
                "title": lesson.title,
                "part_index": lesson_session.page_index,
            }
        return {}

    def _describe_run(self) -> dict[str, Any]:
        session = self._session
        world = session.training.target_world
        run_path = session.autosaver.run_paths.get(session.run_id)
        if run_path is None and self._is_edited_world_open:
            run_path = session.autosaver.run_paths.get(self._source_run_id)
        is_rebuildable = not callable(world.origin) or bool(world.source_path)  # a factory needs a source file
        if run_path is None or not is_rebuildable:
            return {}
        learner = session.user_learners.current
        learner_origin = None
        if learner and learner.file:
            learner_origin = f"{os.path.abspath(learner.file)}:{learner.name.rpartition(':')[2]}"
        return {
            "run_path": os.path.abspath(run_path),
            "mode": session.modes.name,
            "world_origin": os.path.abspath(world.source_path) if world.source_path else world.name,
            "learner_origin": learner_origin,
        }

    def restore_visit(self, visit: LastSession) -> None:
        """Open the content, the run and the edited world of `visit`, and report the first read error."""
        errors: list[BadInput] = []

        def read_files(job: Job) -> tuple[Level | Lesson | None, RunState | None, World | None]:
            content: Level | Lesson | None = None
            run_state = None
            edited_world = None
            try:
                if visit.kind == "level":
                    content = read_level(visit.opens)
                elif visit.kind == "lesson":
                    content = read_lesson(visit.opens)
            except BadInput as error:
                errors.append(error)
            try:
                if visit.run_path:
                    run_state = self._read_run(Path(visit.run_path), visit, job)
            except BadInput as error:
                errors.append(error)
            try:
                if visit.edited_world:
                    edited_world = validate_fields(WorldHeader, visit.edited_world).restore_world(None)
            except BadInput as error:
                errors.append(error)
            return content, run_state, edited_world

        def open_files(files: tuple[Level | Lesson | None, RunState | None, World | None]) -> None:
            content, run_state, edited_world = files
            if edited_world:
                self._open_edited_visit(visit, content, run_state, edited_world)
            else:
                self._open_visit(visit, content, run_state)
            if errors:
                self._session.report_error(errors[0])

        self._session.jobs.start_job(read_files, open_files, "Opening")

    def _read_run(self, path: Path, visit: LastSession, job: Job) -> RunState:
        learner: UserLearnerRef | None = None
        if visit.learner_origin:
            with suppress(BadInput):  # the saved values open without the learner's file
                learner = load_user_learner(visit.learner_origin)
        return self._opener.read_run(path, visit.world_origin, job, learner=learner)[0]

    def _open_edited_visit(
        self, visit: LastSession, content: Level | Lesson | None, run_state: RunState | None, world: World
    ) -> None:
        """Open the edited `world`. If `run_state` predates the last edit, the learner is warm-started from it."""
        session = self._session
        training = self._session.training
        mode_name = visit.mode if visit.mode in MODES else "learn"
        self._open_visit(visit, content, None)
        content_world = training.target_world
        if run_state:
            session.resume_run(run_state, mode_name)
        elif content is None:
            session.set_world(world)
        if training.target_world.describe() != world.describe():
            training.set_edited_world(world)
        session.modes.enter_mode(mode_name)
        self._set_edited_world(training.target_world)
        # A level stays open while the editor's original world is its own, and a lesson while its config is temporary.
        if isinstance(content, Level) and isinstance(session.modes.current, EditMode):
            session.modes.current.original_world = content_world
        if isinstance(content, Lesson):
            training.mark_config_temporary()

    def _open_visit(self, visit: LastSession, content: Level | Lesson | None, run_state: RunState | None) -> None:
        mode_name = visit.mode if visit.mode in MODES and visit.mode != "edit" else "learn"
        if isinstance(content, Level) and (run_state is None or _is_run_of(run_state, content.world)):
            level_session = self._opener.start_level(content)
            if run_state:
                level_session.resume_run(replace(run_state, world=content.world), visit.goal, mode_name)
            return
        if isinstance(content, Lesson):
            page_index = min(visit.part_index, len(content.pages) - 1)
            world = content.pages[page_index].world
            if run_state is None or _is_run_of(run_state, world):
                lesson_session = self._opener.start_lesson(content)
                lesson_session.go_to_page(page_index)
                if run_state:
                    lesson_session.resume_run(replace(run_state, world=world), mode_name)
                return
        if run_state:
            self._session.resume_run(run_state, mode_name)


def _is_run_of(run_state: RunState, world: World) -> bool:
    return run_state.world.describe() == world.describe()
