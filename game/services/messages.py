"""The window's one-line status message."""

import time
from dataclasses import dataclass

from qscope.game.viewmodels.formatting import capitalize_first

INFO_DURATION_SECONDS = 6
ERROR_DURATION_SECONDS = 12


@dataclass(frozen=True)
class Message:
    text: str
    is_error: bool
    expiry_time: float


class StatusMessages:
    def __init__(self) -> None:
        self.current: Message | None = None

    def show_message(self, text: str, *, is_error: bool = False) -> None:
        """Replace the current message with `text`. If `is_error` is true, it is displayed for longer."""
        text = capitalize_first(text) if text.partition(" ")[0].isalpha() else text
        duration_seconds = ERROR_DURATION_SECONDS if is_error else INFO_DURATION_SECONDS
        self.current = Message(text, is_error, time.monotonic() + duration_seconds)

    def append_note(self, note: object) -> None:
        """Add `note` to the end of the current message, or show it alone."""
        current = self.current
        text = f"{current.text.rstrip('.')}. {note}" if current else str(note)
        self.current = Message(text, bool(current and current.is_error), time.monotonic() + ERROR_DURATION_SECONDS)

    def clear(self) -> None:
        self.current = None

    def clear_expired(self) -> bool:
        """Clear the current message if it has expired, and return whether it was cleared."""
        is_expired = self.current is not None and time.monotonic() > self.current.expiry_time
        if is_expired:
            self.clear()
        return is_expired
