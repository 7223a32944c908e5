"""Detection of changes to a user's file and to the modules that it imports."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

POLL_SECONDS = 0.5


class FileWatcher:
    def __init__(self, sources: Mapping[str, bytes] | None = None) -> None:
        """Watch the files in `sources`, which maps each path to its loaded content.

        The mapping grows when the user's code imports another module.
        """
        self.is_modified = False
        self._sources = {} if sources is None else sources
        self._modification_times: dict[str, int] = {}
        self._poll_time = 0.0

    def _has_changed(self, path: str, loaded_text: bytes) -> bool:
        with suppress(OSError):  # an editor may be replacing the file
            modification_time = os.stat(path).st_mtime_ns
            previous_time = self._modification_times.get(path)
            self._modification_times[path] = modification_time
            return modification_time != previous_time if previous_time else Path(path).read_bytes() != loaded_text
        return False

    def poll(self) -> bool:
        """Return True once, when a watched file is first found to be modified."""
        if self.is_modified or time.monotonic() < self._poll_time + POLL_SECONDS:
            return False
        self._poll_time = time.monotonic()
        self.is_modified = any(self._has_changed(path, text) for path, text in dict(self._sources).items())
        return self.is_modified
