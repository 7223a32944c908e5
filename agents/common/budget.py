"""A run's budget in steps or episodes, and the schedules whose lengths are fractions of it."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

MAX_STEPS = 10**13
# Each schedule's unit setting, and the length settings that are counted in that unit.
SCHEDULE_LENGTHS = {
    "explore_unit": ("explore_steps",),
    "alpha_unit": ("alpha_steps",),
    "learning_rate_unit": ("learning_rate_steps", "learning_rate_wait_steps"),
}


class Budget(BaseModel):
    """The totals that the schedules were fitted to. A total of 0 means that the run has no such limit.

    `fractions` maps each length setting that the user did not set to its fraction of the budget.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    steps: int = Field(default=0, ge=0, le=MAX_STEPS)
    episodes: int = Field(default=0, ge=0, le=MAX_STEPS)
    fractions: dict[str, Annotated[float, Field(ge=0, le=MAX_STEPS)]] = {}

    def exclude_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return this budget without the lengths that `overrides` sets, or counts in another unit."""
        excluded = set(overrides)
        budget_unit = "episodes" if self.episodes else "steps"
        for unit_name, length_names in SCHEDULE_LENGTHS.items():
            # A length that the user gave is in steps, and the other lengths of its schedule share that unit.
            is_split = bool(self.episodes) and not overrides.keys().isdisjoint(length_names)
            if is_split or overrides.get(unit_name, budget_unit) != budget_unit:
                excluded.update(length_names)
        return self.exclude_lengths(excluded)

    def exclude_lengths(self, names: Collection[str]) -> Self:
        fractions = {name: fraction for name, fraction in self.fractions.items() if name not in names}
        return self.model_copy(update={"fractions": fractions})

    def get_episode_units(self) -> list[str]:
        """Return the unit settings of the schedules that are fitted to `episodes`."""
        if not self.episodes:
            return []
        return [unit for unit, lengths in SCHEDULE_LENGTHS.items() if all(name in self.fractions for name in lengths)]

    def compute_schedules(self) -> dict[str, Any]:
        """Return the length and unit settings of the fitted schedules."""
        episode_units = self.get_episode_units()
        schedules: dict[str, Any] = dict.fromkeys(episode_units, "episodes")
        for unit_name, length_names in SCHEDULE_LENGTHS.items():
            total = self.episodes if unit_name in episode_units else self.steps
            for name in length_names:
                if total and name in self.fractions:
                    min_length = 1 if self.fractions[name] else 0
                    schedules[name] = min(max(round(self.fractions[name] * total), min_length), MAX_STEPS)
        return schedules
