"""The user's preferences and high scores, updated in memory immediately and written in the background."""

from collections.abc import Callable
from typing import Any

from qscope.storage.preferences import Preferences, get_preferences_store

from .jobs import JobRunner


class PreferenceStore:
    def __init__(self, jobs: JobRunner, report_warning: Callable[[str], object]) -> None:
        self._jobs = jobs
        self._file = get_preferences_store(report_warning)
        self.current = self._file.read()
        self._stored_overrides: dict[
            str, Any
        ] = {}  # values to store; `override_show_values` may mask them in `current`
        self.is_in_level = False  # in a level, `show_values` is game state and not a preference

    def update_preferences(self, **changes: Any) -> None:
        """Set the preference fields in `changes` and write them in the background."""
        self.current = self.current.model_copy(update=changes)
        self._stored_overrides.update(changes)

        def apply_latest_values(stored: Preferences) -> Preferences:  # concurrent writes may finish in any order
            return stored.model_copy(update={name: self._stored_overrides[name] for name in changes})

        self._jobs.start_job(lambda job: self._file.update(apply_latest_values))

    def override_show_values(self, show_values: bool) -> None:
        """Apply the `show_values` of a lesson or a level without storing it."""
        self.current = self.current.model_copy(update={"show_values": show_values})

    def toggle_values(self) -> None:
        """Toggle the display of values. The change is stored unless a level is open."""
        show_values = not self.current.show_values
        if self.is_in_level:
            self.override_show_values(show_values)
        else:
            self.update_preferences(show_values=show_values)

    def record_high_score(self, key: str, score: float) -> None:
        """Store `score` under `key`, unless a higher score is already stored."""

        def apply_score(stored: Preferences) -> Preferences:
            return stored.model_copy(update={"best": {**stored.best, key: max(score, stored.best.get(key, score))}})

        self.current = apply_score(self.current)
        self._jobs.start_job(lambda job: self._file.update(apply_score))
