"""The user's stars, completed lessons and last session, updated in memory and written in the background."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from qscope.storage.preferences import ContentIdentity, LastSession, Progress, get_progress_store

from .jobs import JobRunner

MAX_RECENT_FILES = 8


class CourseItem(Protocol):
    """A level or a lesson, either loaded or only listed."""

    @property
    def name(self) -> str: ...

    @property
    def title(self) -> str: ...

    @property
    def path(self) -> Path: ...


def _identify_content(content: CourseItem) -> ContentIdentity:
    return ContentIdentity(title=content.title, path=os.path.abspath(content.path).encode(errors="replace").decode())


def _merge_progress(stored: Progress, current: Progress) -> Progress:
    """Return the union of `stored` and `current`, so that no star or completed lesson is lost."""
    changes: dict[str, object] = {
        "stars": [*dict.fromkeys(current.stars + stored.stars)],
        "lessons": [*dict.fromkeys(current.lessons + stored.lessons)],
        "files": [*dict.fromkeys(current.files + stored.files)][:MAX_RECENT_FILES],
        "last": current.last or stored.last,
        "owners": current.owners | stored.owners,
    }
    return stored.model_copy(update=changes)


class ProgressStore:
    def __init__(self, jobs: JobRunner, report_warning: Callable[[str], object]) -> None:
        self._jobs = jobs
        self._file = get_progress_store(report_warning)
        self.current = self._file.read()

    def reload(self) -> None:
        """Merge in the progress that another window has stored."""
        self.current = _merge_progress(self._file.read(), self.current)

    def _update_progress(self, **changes: object) -> None:
        previous_progress = self.current
        self.current = self.current.model_copy(update=changes)
        if self.current != previous_progress:
            self._jobs.start_job(lambda job: self._file.update(lambda stored: _merge_progress(stored, self.current)))

    def _get_key(self, content: CourseItem, content_type: str) -> str:
        """Return the progress key of `content`: its name, plus its title if an unrelated file owns that name."""
        owner = self.current.owners.get(f"{content_type} {content.name}")
        if owner is None or owner.title == content.title or owner.path == _identify_content(content).path:
            return content.name
        return f"{content.name}/{content.title}"

    def _reserve_key(self, content: CourseItem, content_type: str) -> str:
        if content.name.startswith("own/"):
            self._update_progress(
                owners={f"{content_type} {content.name}": _identify_content(content), **self.current.owners}
            )
        return self._get_key(content, content_type)

    def has_star(self, level: CourseItem, objective: str) -> bool:
        return f"{self._get_key(level, 'level')} {objective}" in self.current.stars

    def award_star(self, level: CourseItem, objective: str) -> None:
        self._update_progress(
            stars=[*dict.fromkeys([*self.current.stars, f"{self._reserve_key(level, 'level')} {objective}"])]
        )

    def is_lesson_completed(self, lesson: CourseItem) -> bool:
        return self._get_key(lesson, "lesson") in self.current.lessons

    def complete_lesson(self, lesson: CourseItem) -> None:
        self._update_progress(lessons=[*dict.fromkeys([*self.current.lessons, self._reserve_key(lesson, "lesson")])])

    def record_visit(self, visit: LastSession) -> None:
        self._update_progress(last=visit)

    def add_recent_file(self, path: Path) -> None:
        """Move `path` to the front of the recent files, unless it is not valid Unicode."""
        name = str(path.absolute())
        if name.encode(errors="replace").decode() == name:  # JSON requires valid Unicode
            self._update_progress(files=[*dict.fromkeys([name, *self.current.files])][:MAX_RECENT_FILES])
