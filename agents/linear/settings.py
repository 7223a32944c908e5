"""The settings that linear and gradient learners share."""

from collections.abc import Mapping
from typing import Any

from qscope.agents.common.settings import (
    Schedule,
    ScheduleUnit,
    Settings,
    StepSize,
    create_steps_setting,
    create_unit_setting,
    define_setting,
)

DIVERGENCE_THRESHOLD = 1e12  # a value this large has diverged
STEP_SIZE_STOPS = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


class WeightSettings(Settings):
    """The settings of a learner that may use tile coding."""

    alpha: StepSize = define_setting(
        0.005, "Step size α", "The step size of each weight update.", gt=0, le=10, slider_stops=STEP_SIZE_STOPS
    )
    alpha_end: StepSize = define_setting(0.0002, "Final α", "The value of α at the end of its schedule.", ge=0, le=10)
    alpha_schedule: Schedule = define_setting("constant", "α schedule", "How α moves to its final value.")
    alpha_steps: int = create_steps_setting("α decays for", "How long α takes to reach its final value.")
    alpha_unit: ScheduleUnit = create_unit_setting()
    tilings: int = define_setting(
        8,
        "Tilings",
        "The number of offset grids that cover the state space.",
        requires_restart=True,
        ge=1,
        le=64,
        slider_stops=(1, 2, 4, 8, 16, 32),
    )
    tiles: int = define_setting(
        8,
        "Tiles per field",
        "The number of tiles along each dimension of the state.",
        requires_restart=True,
        ge=1,
        le=100,
        slider_stops=(1, 2, 4, 6, 8, 12, 16),
    )

    def get_inactive_settings(self) -> dict[str, str]:
        return super().get_inactive_settings() | self._get_inactive_schedule("alpha", "alpha_steps", "alpha_unit")

    def get_implied_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Scale α inversely with `tilings` in `overrides`, since each active tile's weight moves by α."""
        implied = super().get_implied_overrides(overrides)
        tilings = str(overrides.get("tilings", ""))
        if tilings.isdecimal() and int(tilings) and "alpha" not in overrides:
            step_sizes = {name: value for name, value in self if name.endswith(("alpha", "alpha_end"))}
            implied |= {name: step_size * self.tilings / int(tilings) for name, step_size in step_sizes.items()}
            implied.setdefault("alpha_schedule", self.alpha_schedule)
        return implied
