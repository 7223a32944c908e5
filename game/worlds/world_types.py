"""The value types of a world's interface: states, actions, step results, settings and errors."""

from collections.abc import Callable
from os import PathLike
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from qscope.core.errors import UserCodeError

from .findings import Finding

State = Any
Origin = str | PathLike[str] | Callable[..., Any]  # the first argument of `open_world`
MAX_EPISODE_STEPS = 1_000_000


class WorldError(UserCodeError):
    """An environment raised an exception or returned an invalid value."""

    def __init__(self, text: str, finding: Finding | None = None) -> None:
        super().__init__(text)
        self.finding = finding


class Action(NamedTuple):
    label: str
    key: str  # left, right, up, down, use, or a digit; several joined by +; or empty, for none


class StepResult(NamedTuple):
    state: State
    reward: float
    status: int


class WorldSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    max_steps: int = Field(
        0,
        ge=0,
        le=MAX_EPISODE_STEPS,
        title="Step limit",
        description="An agent's episode is truncated after this many steps; 0 uses the world's default.",
    )


def compute_grid_step_limit(width: int, height: int) -> int:
    """Return the default episode step limit of a grid of `width` by `height` cells."""
    return max(1000, 40 * width * height)
