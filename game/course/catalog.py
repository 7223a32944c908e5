"""The contents of the Home screen: the levels of each world, the lessons, and the user's files."""

from contextlib import suppress
from pathlib import Path

from qscope.game.services.jobs import Job, JobRunner
from qscope.game.services.progress_store import ProgressStore
from qscope.storage import library

from . import lessons, levels

MAX_LISTED_FILES = 8
FEATURED_CHAPTER = "Inside a neural network"  # it requires only Q-tables, so Home offers it out of order


class HomeCatalog:
    def __init__(self, progress_store: ProgressStore, jobs: JobRunner) -> None:
        self._progress_store = progress_store
        self._jobs = jobs
        self.levels: list[levels.LevelInfo] = []
        self.lessons: list[lessons.LessonInfo] = []
        self.files: list[library.FileInfo] = []

    def refresh(self) -> None:
        """Reload the progress, the levels and the lessons, and list the user's files in the background."""
        self._progress_store.reload()
        self.levels = levels.list_levels()
        self.lessons = lessons.list_lessons()
        self._jobs.start_job(self._list_files, lambda files: setattr(self, "files", files))

    def _list_files(self, job: Job) -> list[library.FileInfo]:
        """Return the recently opened files, the newest files in the data directory, and the latest autosave."""
        entries: list[library.FileInfo | None] = []
        for name in self._progress_store.current.files:
            with suppress(OSError):
                entries.append(library.read_file_info(Path(name)))
        user_files = library.list_files()
        entries += [entry for entry in user_files if entry.file_type != "autosave"][:MAX_LISTED_FILES]
        entries += [entry for entry in user_files if entry.file_type == "autosave"][:1]
        return [*{entry.path: entry for entry in entries if entry and not entry.error}.values()]

    def get_group_levels(self, group: str) -> list[levels.LevelInfo]:
        return [level for level in self.levels if level.group == group]

    def get_stars(self, level: levels.LevelInfo) -> list[bool]:
        """Return whether each objective of `level` has its star."""
        return [self._progress_store.has_star(level, objective) for objective in level.objectives]

    def get_next_level(self, group: str) -> levels.LevelInfo:
        """Return the first level of `group` with no star, else the first incomplete one, else the first."""

        def rank_completion(level: levels.LevelInfo) -> int:
            stars = self.get_stars(level)
            return int(any(stars)) + int(all(stars))

        return min(self.get_group_levels(group), key=rank_completion)

    def is_lesson_completed(self, lesson: lessons.LessonInfo) -> bool:
        return self._progress_store.is_lesson_completed(lesson)

    def group_by_chapter(self) -> dict[str, list[lessons.LessonInfo]]:
        chapters: dict[str, list[lessons.LessonInfo]] = {}
        for lesson in self.lessons:
            chapters.setdefault(lesson.chapter, []).append(lesson)
        return chapters

    def select_chapters(self, count: int) -> dict[str, list[lessons.LessonInfo]]:
        """Return `count` chapters from the first incomplete one on, including FEATURED_CHAPTER until it is complete."""
        chapters = self.group_by_chapter()
        names = [*chapters]
        incomplete_names = [name for name in names if not all(map(self.is_lesson_completed, chapters[name]))]
        first_index = min(names.index(incomplete_names[0]) if incomplete_names else 0, len(names) - count)
        selected_names = names[first_index:][:count]
        if FEATURED_CHAPTER in incomplete_names and FEATURED_CHAPTER not in selected_names:
            selected_names[-1] = FEATURED_CHAPTER
        return {name: chapters[name] for name in selected_names}
