"""The variants of a comparison: each learner with each combination of the varied settings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from qscope.evaluation.fixed_policy import to_setting_values
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.registry import WORLD_SETTINGS, override_world_settings
from qscope.training.learner_registry import LearnerRef, get_learner_class, get_short_name
from qscope.training.run_config import RunConfig, validate_settings_active

MAX_VARIANTS = 64


@dataclass(frozen=True)
class Variant:
    label: str
    config: RunConfig
    world: World | None = None  # None to use the comparison's world
    varied_settings: Mapping[str, Any] = field(default_factory=dict)

    def has_metric(self, metric: str, world: World) -> bool:
        """Return whether this variant's runs on `world` record `metric`."""
        learner_class = get_learner_class(self.config.learner)
        settings = self.config.build_settings(self.world or world)
        has_values = learner_class.family != "gradient"
        learner_metrics = {
            "estimate": has_values,
            "error": has_values and world.is_finite,
            "loss": learner_class.family == "net",
        }
        exploration = None if "exploration" in settings.unused_fields else settings.exploration
        exploration_metrics = {"epsilon": exploration == "epsilon-greedy", "temperature": exploration == "softmax"}
        return {
            **learner_metrics,
            **exploration_metrics,
            "change": not learner_class.is_interactive,
            "greedy": True,
        }.get(metric, learner_class.is_interactive)

    def with_episodes(self, episodes: int, world: World) -> "Variant":
        """Return this variant with its schedules fitted to a budget of `episodes`."""
        return replace(self, config=self.config.with_episodes(episodes))

    def format_label_without(self, name: str) -> str:
        """Return the label without the setting `name`, which variants that differ only in it have in common."""
        return self.label.replace(f" {name}={self.varied_settings.get(name)}", "")


def _format_unique_name(learner: LearnerRef, configs: Sequence[RunConfig]) -> str:
    """Return the name of `learner` with enough of its path to distinguish it from same-named files in `configs`."""
    name = str(learner)
    if len({getattr(config.learner, "origin", None) for config in configs if str(config.learner) == name}) > 1:
        raise BadInput(f"two learners are named {name}; give each class a unique name")
    short_name = get_short_name(learner)
    matching_names = [str(config.learner) for config in configs if get_short_name(config.learner) == short_name]
    if len(set(matching_names)) == 1:
        return short_name
    try:
        return os.path.relpath(name, os.path.commonpath(matching_names))
    except ValueError:  # on Windows, paths on different drives have no common directory
        return name


def build_variants(
    world: World,
    learners: Sequence[LearnerRef],
    vary: Mapping[str, Sequence[Any]],
    overrides: Mapping[str, Any],
    preset: str | None = None,
    seed: int = 0,
) -> list[Variant]:
    """Return a variant for each of `learners` and each combination of the values in `vary`.

    A setting in `vary` or `overrides` applies only to the learners that have it.
    """
    learner_refs: Sequence[LearnerRef | None] = learners or (None,)
    base_configs = [RunConfig.from_world(world, learner, preset, seed=seed) for learner in learner_refs]
    supported_names = [
        get_learner_class(base_config.learner).Settings.get_used_fields() | WORLD_SETTINGS.keys()
        for base_config in base_configs
    ]
    unknown_names = (vary.keys() | overrides.keys()).difference(
        *supported_names
    )  # passed to every learner, so that validation rejects them
    variants: dict[str, Variant] = {}
    worlds: dict[tuple[Any, ...], World] = {(): world}
    for base_config, names in zip(base_configs, supported_names, strict=True):
        varied_names = [name for name in vary if name in names or name in unknown_names]
        shared_overrides = {name: value for name, value in overrides.items() if name in names or name in unknown_names}
        for values in product(*(vary[name] for name in varied_names)):
            varied_settings = dict(zip(varied_names, values, strict=True))
            label = " ".join(
                [
                    _format_unique_name(base_config.learner, base_configs),
                    *(f"{name}={value}" for name, value in varied_settings.items()),
                ]
            )
            world_overrides = tuple((name, value) for name, value in varied_settings.items() if name in WORLD_SETTINGS)
            if world_overrides not in worlds:
                worlds[world_overrides] = override_world_settings(world, dict(world_overrides))
            learner_overrides = {name: value for name, value in varied_settings.items() if name not in WORLD_SETTINGS}
            variants[label] = Variant(
                label,
                base_config.with_overrides(worlds[world_overrides], shared_overrides | learner_overrides),
                worlds[world_overrides],
                to_setting_values(varied_settings),
            )
            if len(variants) > MAX_VARIANTS:
                raise BadInput(
                    f"the comparison has {len(variants)} variants; "
                    f"the limit is {MAX_VARIANTS}, so use fewer learners or --vary values"
                )
    validate_settings_active(
        [name for name in (*vary, *overrides) if name not in WORLD_SETTINGS],
        [variant.config.build_settings(world) for variant in variants.values()],
    )
    return list(variants.values())
