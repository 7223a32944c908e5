"""Problems detected in a world, with the episodes that reproduce them."""

from dataclasses import dataclass, field
from typing import NamedTuple


class ActionSequence(NamedTuple):
    """The seed and actions that bring a Gymnasium environment to a state."""

    seed: int
    actions: tuple[int, ...] = ()


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    action_sequence: ActionSequence | None = None  # reproduces the problem in the live environment
    start_state: tuple[float, ...] | None = None  # in a finite world, where the optimal policy exhibits it


class Baseline(NamedTuple):
    """The returns of a policy that ignores its observations."""

    policy: str
    episode_returns: list[float]


@dataclass
class CheckReport:
    findings: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)  # the kinds that were searched for, and not found
    skipped: dict[str, str] = field(default_factory=dict)  # the reason for each kind that was not searched for
    baselines: list[Baseline] = field(default_factory=list)


def format_truncated(state: object) -> str:
    """Return `str(state)`, truncated to 60 characters."""
    text = str(state)
    return text if len(text) <= 60 else f"{text[:59]}…"
