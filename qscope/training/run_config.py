"""Resolves a learner name, a preset and the user's overrides into complete settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic.fields import FieldInfo

from qscope.agents.common.budget import Budget
from qscope.agents.common.settings import BUDGET_KEY, Settings
from qscope.agents.registry import LEARNERS
from qscope.evaluation.fixed_policy import to_setting_values
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.validation import create_unknown_name_error, validate_fields

from .budget_fitting import compute_short_run_settings, create_budget
from .defaults import get_preset, get_trait_defaults, get_world_defaults, scale_defaults
from .learner_registry import LearnerRef, get_learner_class, get_short_name

SEED_RANGE = range(2**63)
VARIANT_HINTS = {
    "dyna": "q-learning with --planning 5",
    "dyna-q": "q-learning with --planning 5",
    "dyna-q+": "q-learning with --planning 5 --bonus 0.001",
    "prioritized-sweeping": "q-learning with --planning 5 --priority",
    "n-step-sarsa": "sarsa with --n-step 4",
    "sarsa-lambda": "sarsa with --trace 0.8",
    "td-lambda": "td with --trace 0.8",
}


def get_learner_fields() -> dict[str, FieldInfo]:
    """Return the setting fields of all built-in learners, by name."""
    return {
        name: field
        for learner_class in LEARNERS.values()
        for name, field in learner_class.Settings.model_fields.items()
    }


def get_supported_learners(world: World) -> dict[str, str]:
    """Return the title of each learner that supports `world`, by name."""
    return {
        name: learner_class.title for name, learner_class in LEARNERS.items() if not learner_class.validate_env(world)
    }


def get_unsupported_error(world: World, learner: LearnerRef) -> BadInput | None:
    """Return an error that says why `learner` does not support `world`, or None if it does."""
    reason = get_learner_class(learner).validate_env(world)
    return (
        BadInput(f"{get_short_name(learner)} cannot run here: {reason}; use {get_default_learner(world)}")
        if reason
        else None
    )


def get_default_learner(world: World) -> str:
    supported_learners = get_supported_learners(world)
    learner_name = get_world_defaults(world).get("learner")
    return learner_name if learner_name in supported_learners else next(iter(supported_learners))


def parse_overrides(text: str) -> dict[str, str]:
    """Parse `text`, such as `alpha=0.1 planning=5`, into values by setting name."""
    overrides = {}
    for token in " ".join(text.lower().split()).replace(" =", "=").replace("= ", "=").replace(", ", " ").split():
        name, separator, value = token.partition("=")
        if not separator:
            raise BadInput(f"cannot read the setting {token!r}; write name=value, as in alpha=0.1")
        overrides[name.strip("-").replace("-", "_")] = value
    return overrides


def validate_settings_active(names: Iterable[str], settings: Sequence[Settings]) -> None:
    """Raise BadInput unless each of `names` has an effect in at least one of `settings`."""
    for name in names:
        reasons = [candidate.get_inactive_settings().get(name) for candidate in settings if hasattr(candidate, name)]
        if all(reasons):
            raise BadInput(f"{name} would have no effect: {reasons[0]}")


def _normalize_name(name: str) -> str:
    return name.strip().lower().replace("_", "-")


@dataclass(frozen=True)
class RunConfig:
    """The learner, preset, overrides and seed from which a run's settings are built."""

    learner: LearnerRef
    preset: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    episodes: int = 0  # the budget in episodes, or 0 for none
    # The budget of a started run. Its fractions replace the default ones, and other settings are not fitted again.
    run_budget: Budget | None = field(default=None, compare=False)

    @classmethod
    def from_world(
        cls,
        world: World,
        learner: LearnerRef | None = None,
        preset: str | None = None,
        overrides: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> "RunConfig":
        """Return a configuration of `learner`, `preset`, `overrides` and `seed` that is validated for `world`."""
        if isinstance(learner, str):
            learner = _normalize_name(learner)
            if learner in VARIANT_HINTS:
                raise BadInput(f"{learner} is a setting of another learner: use {VARIANT_HINTS[learner]}")
            if learner not in LEARNERS:
                raise create_unknown_name_error("learner", learner, [*LEARNERS, "FILE.py"])
        if seed not in SEED_RANGE:
            raise BadInput(f"seed cannot be {seed}: it must be an integer from 0 to 2^63 - 1")
        if preset is not None:
            preset = _normalize_name(preset)
            preset_learner = get_preset(world, preset)["learner"]
            if learner not in (None, preset_learner):
                raise BadInput(f"the preset {preset} is for {preset_learner}, not {learner}")
            learner = preset_learner
        return cls(learner or get_default_learner(world), preset, seed=seed).with_strict_overrides(
            world, overrides or {}
        )

    @classmethod
    def from_settings(cls, world: World, learner: LearnerRef, settings: Settings, seed: int) -> "RunConfig":
        """Return the configuration of `learner` that builds exactly `settings` on `world`."""
        base = cls(learner, seed=seed, episodes=settings.budget.episodes, run_budget=settings.budget)
        defaults = base.build_settings(world)
        return replace(base, overrides={name: value for name, value in settings if value != getattr(defaults, name)})

    def with_episodes(self, episodes: int, *, limit_steps: bool = True) -> "RunConfig":
        """Return a copy with a budget of `episodes`. A started run keeps its step budget if `limit_steps`."""
        if self.run_budget is None:
            return replace(self, episodes=episodes)
        totals = {"episodes": episodes, "steps": self.run_budget.steps if limit_steps else 0}
        return replace(self, episodes=episodes, run_budget=self.run_budget.model_copy(update=totals))

    def merge_overrides(self, overrides: Mapping[str, Any]) -> "RunConfig":
        """Return a copy with `overrides` added. Raise BadInput if one belongs only to other learners."""
        model = get_learner_class(self.learner).Settings
        for name in overrides.keys() & get_learner_fields().keys() - model.model_fields.keys():
            owners = [owner for owner, learner_class in LEARNERS.items() if name in learner_class.Settings.model_fields]
            raise BadInput(f"{get_short_name(self.learner)} has no setting {name}; it belongs to {', '.join(owners)}")
        config = replace(self, overrides={**self.overrides, **model.with_implied_schedules(dict(overrides))})
        if self.run_budget is None or "steps" not in overrides:
            return config
        steps = validate_fields(Settings, {"steps": overrides["steps"]}).steps
        if steps == self.run_budget.steps:
            return config
        return replace(config, episodes=0, run_budget=Budget(steps=steps, fractions=self.run_budget.fractions))

    def with_overrides(self, world: World, overrides: Mapping[str, Any]) -> "RunConfig":
        """Return a copy with `overrides` and the settings that they imply, such as softmax for a temperature."""
        config = self.merge_overrides({**self.build_settings(world).get_implied_overrides(overrides), **overrides})
        config.build_settings(world)
        return config

    def with_strict_overrides(self, world: World, overrides: Mapping[str, Any]) -> "RunConfig":
        """Return `with_overrides(world, overrides)`, but raise BadInput if an override has no effect."""
        config = self.with_overrides(world, overrides)
        validate_settings_active(overrides, [config.build_settings(world)])
        return config

    def without_inactive_overrides(self, world: World) -> "RunConfig":
        """Return a copy without the overrides that later ones have made inactive on `world`."""
        inactive_settings = self.build_settings(world).get_inactive_settings()
        return replace(
            self, overrides={name: value for name, value in self.overrides.items() if name not in inactive_settings}
        )

    def build_settings(self, world: World) -> Settings:
        """Return the validated settings for `world`: the defaults, then the preset, then the overrides."""
        if error := get_unsupported_error(world, self.learner):
            raise error
        learner_class = get_learner_class(self.learner)
        learner_name = str(self.learner)
        world_defaults = get_world_defaults(world)
        family_defaults = world_defaults.get(learner_class.family, {})
        values = {
            **family_defaults,
            **learner_class.get_default_overrides(world, family_defaults),
            **world_defaults.get(learner_name, {}),
        }
        values = {"gamma": world.gamma, **scale_defaults(values, world), **get_trait_defaults(world, learner_name)}
        if self.preset:
            values |= learner_class.Settings.with_implied_schedules(
                scale_defaults(get_preset(world, self.preset)["settings"], world)
            )
        values = {**values, **self._fit_to_budget(world, values), **to_setting_values(self.overrides)}
        settings = validate_fields(learner_class.Settings, values)
        if reason := learner_class.validate_settings(world, settings):
            raise BadInput(reason)
        return settings

    def _fit_to_budget(self, world: World, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the budget, and the settings that replace the default `values` to fit it."""
        learner_class = get_learner_class(self.learner)
        budget = self.run_budget
        short_run_settings: dict[str, Any] = {}
        if budget is None:
            defaults = validate_fields(learner_class.Settings, values)
            steps = (
                validate_fields(Settings, {"steps": self.overrides["steps"]}).steps if "steps" in self.overrides else 0
            )
            budget = create_budget(defaults, values, steps, self.episodes)
            if learner_class.is_interactive:  # dynamic programming is evaluated once a sweep, whatever the budget
                short_run_settings = compute_short_run_settings(defaults, budget, world)
        budget = budget.exclude_overrides(self.overrides)
        return {**short_run_settings, **budget.compute_schedules(), BUDGET_KEY: budget}
