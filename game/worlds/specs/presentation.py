"""How the window presents a world."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qscope.core.mdp import Array


@dataclass(frozen=True, kw_only=True)
class Presentation:
    view_name: str  # the key of its class in `VIEWS`
    objective: str  # the heading above the viewport
    aspect_ratio: float | None = None  # the width of its board divided by the height, if it has a board
    # (state, step_count, score): the text that replaces the default step counter
    format_status: Callable[[Any, int, float], str] | None = None
    # (previous_observation, next_state, status): the name of the step's sound, or ""
    get_sound_event: Callable[[Array, Any, int], str] | None = None
