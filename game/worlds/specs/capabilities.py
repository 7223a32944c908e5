"""What a world's implementation supports, and what its steps cost."""

from dataclasses import dataclass

SLOW_STEP_SECONDS = 0.002


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    is_external: bool = False  # the dynamics are a Gymnasium environment's code, which may have changed since a save
    is_state_editable: bool = False  # every observation is a state, so the user can drag the scene to one
    supports_background_training: bool = True  # an agent can be trained while the user plays
    is_fast: bool = False  # a million steps take well under a second
    step_seconds: float = 0.0  # the median duration of a step, if it runs the user's code

    @property
    def is_slow(self) -> bool:
        """Whether probing and evaluation must be limited to few steps."""
        return self.step_seconds > SLOW_STEP_SECONDS
