"""One variant of the comparison form: a learner, and the overrides that the form's controls edit."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from qscope.agents.common.settings import Settings
from qscope.evaluation.fixed_policy import PolicyFile, to_setting_values
from qscope.experiments.variants import Variant
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.maze.world import Maze
from qscope.game.worlds.registry import WORLD_SETTINGS, override_world_settings
from qscope.training.learner_registry import LearnerRef, get_learner_class, get_short_name
from qscope.training.run_config import RunConfig, parse_overrides

# `parse_overrides` lowercases its text and splits it at spaces, so such values are stored as JSON strings.
QUOTED_OVERRIDE = re.compile(r'(?<!\S)(\w+)=("(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")(?!\S)')
UNQUOTED_VALUE = re.compile(r'[^\s="]*[^\s=",]')


def _format_overrides(overrides: Mapping[str, Any]) -> str:
    def format_value(value: Any) -> str:
        if isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        text = value if isinstance(value, str) else str(value).lower()
        is_plain = text == text.lower() and UNQUOTED_VALUE.fullmatch(text)
        return text if is_plain else json.dumps(text, ensure_ascii=False)

    return " ".join(f"{name}={format_value(value)}" for name, value in to_setting_values(overrides).items())


def get_world_values(world: World) -> dict[str, Any]:
    """Return the value of each setting of `world` that a variant can override, by name."""
    maze_values = {"slip": world.spec.slip, "step_reward": world.spec.step_reward} if isinstance(world, Maze) else {}
    return {name: value for name, value in (dict(world.settings) | maze_values).items() if name in WORLD_SETTINGS}


class ResolvedRow(NamedTuple):
    """The values with which a row's runs would start."""

    preset: str | None
    settings: Settings
    world_values: dict[str, Any]

    @property
    def values(self) -> dict[str, Any]:
        return dict(self.settings) | self.world_values


@dataclass
class VariantRow:
    """One row of the comparison form: a learner and its overrides. An invalid edit raises BadInput and is not made."""

    learner: LearnerRef
    settings_text: str = ""  # the overrides in their stored form, as in "preset=fast alpha=0.1 slip=0.2"
    provided_variant: Variant | None = None  # used until the user edits the row
    policy_file: PolicyFile | None = None  # what `policy=` may name; a name alone never opens a file
    _world_cache: tuple[Any, World] | None = field(default=None, init=False, repr=False, compare=False)
    _resolved_cache: tuple[Any, ResolvedRow] | None = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def from_config(cls, run_config: RunConfig, provided_variant: Variant | None = None) -> "VariantRow":
        """Return the row that describes `run_config`. If set, `provided_variant` is used until the row is edited."""
        unscheduled_overrides = {
            name: value for name, value in run_config.overrides.items() if not name.endswith("_schedule")
        }
        are_schedules_implied = (
            get_learner_class(run_config.learner).Settings.with_implied_schedules(unscheduled_overrides)
            == run_config.overrides
        )
        overrides: dict[str, Any] = {"preset": run_config.preset} if run_config.preset else {}
        overrides.update(unscheduled_overrides if are_schedules_implied else run_config.overrides)
        row = cls(run_config.learner)
        row._store_overrides(overrides)
        row.provided_variant = provided_variant
        return row

    def get_overrides(self) -> dict[str, Any]:
        """Return the preset and the learner's and the world's overrides, by name."""
        overrides: dict[str, Any] = parse_overrides(QUOTED_OVERRIDE.sub(r"\1=quoted", self.settings_text))
        overrides |= {name.lower(): json.loads(text) for name, text in QUOTED_OVERRIDE.findall(self.settings_text)}
        if self.policy_file and overrides.get("policy") == self.policy_file.name:
            overrides["policy"] = self.policy_file
        return overrides

    def build_variant(self, world: World) -> Variant:
        """Return the variant of this row in `world`. Raise BadInput if the settings text is invalid."""
        if self.provided_variant:
            return self.provided_variant
        overrides = self.get_overrides()
        label = f"{get_short_name(self.learner)} {self.settings_text}".strip()
        return Variant(label, *self._build_config(world, overrides), _select_world_overrides(overrides))

    def resolve_settings(self, world: World, episodes: int | None = None) -> ResolvedRow:
        """Return this row's values in `world` for a budget of `episodes`. Raise BadInput if they are invalid."""
        cache_key = world, episodes, get_learner_class(self.learner), self.settings_text
        if self._resolved_cache is None or self._resolved_cache[0] != cache_key:
            self._resolved_cache = cache_key, self._resolve_overrides(world, self.get_overrides(), episodes)
        return self._resolved_cache[1]

    def select_learner(self, world: World, learner: LearnerRef) -> None:
        """Select `learner`, and keep the overrides that are valid for it in `world`."""
        if learner == self.learner:
            return
        self.learner = learner
        overrides: dict[str, Any] = {}
        with suppress(BadInput):
            overrides = self.get_overrides()
        valid_overrides: dict[str, Any] = {}
        for name in [*overrides, *overrides]:  # twice, since an override may depend on a later one
            with suppress(BadInput):
                self._build_config(world, valid_overrides | {name: overrides[name]})
                valid_overrides[name] = overrides[name]
        self._store_overrides(valid_overrides)

    def select_preset(self, world: World, preset: str | None) -> None:
        """Replace all overrides with `preset` of `world`, and select its learner. None selects the defaults."""
        if preset:
            self.learner = RunConfig.from_world(world, None, preset).learner
        self._store_overrides({"preset": preset} if preset else {})

    def update_setting(self, world: World, name: str, value: Any, episodes: int | None = None) -> None:
        """Set `name` to `value` in `world`, as the training panel would. Store only the overrides that have an effect.

        `episodes` is the comparison's budget, to which the default schedules are fitted.
        """
        previous_overrides = self.get_overrides()
        overrides = previous_overrides | {name: value}
        if name not in WORLD_SETTINGS:
            config, variant_world = self._build_config(world, previous_overrides)
            config = config.with_episodes(episodes or 0).with_strict_overrides(variant_world, {name: value})
            overrides = self._remove_inactive(world, overrides | dict(config.overrides))
        resolved = self._resolve_overrides(world, overrides, episodes)
        optional_names = [other for other in overrides if other not in previous_overrides and other != name]
        if not (name == "steps" and episodes):  # there, even the default number of steps adds a limit
            optional_names.append(name)
        for optional_name in optional_names:
            candidate = {other: overrides[other] for other in overrides if other != optional_name}
            with suppress(BadInput):
                if self._resolve_overrides(world, candidate, episodes) == resolved:
                    overrides = candidate
        self._store_overrides(overrides)

    def reset_setting(self, world: World, name: str) -> None:
        """Remove the override of `name`, and the overrides that have no effect in `world` without it."""
        overrides = {other: value for other, value in self.get_overrides().items() if other != name}
        overrides = self._remove_inactive(world, overrides)
        self._build_config(world, overrides)
        self._store_overrides(overrides)

    def _store_overrides(self, overrides: Mapping[str, Any]) -> None:
        policy = overrides.get("policy")
        self.policy_file = policy if isinstance(policy, PolicyFile) else None
        self.settings_text = _format_overrides(overrides)
        self.provided_variant = None

    def _build_world(self, world: World, overrides: Mapping[str, Any]) -> World:
        world_overrides = _select_world_overrides(overrides)
        if not world_overrides:
            return world
        if self._world_cache is None or self._world_cache[0] != (world, world_overrides):
            self._world_cache = (world, world_overrides), override_world_settings(world, world_overrides)
        return self._world_cache[1]

    def _build_config(self, world: World, overrides: Mapping[str, Any]) -> tuple[RunConfig, World]:
        world = self._build_world(world, overrides)
        learner_overrides = _select_learner_overrides(overrides)
        return RunConfig.from_world(world, self.learner, overrides.get("preset"), learner_overrides), world

    def _resolve_overrides(self, world: World, overrides: Mapping[str, Any], episodes: int | None) -> ResolvedRow:
        config, world = self._build_config(world, overrides)
        settings = config.with_episodes(episodes or 0).build_settings(world)
        return ResolvedRow(config.preset, settings, get_world_values(world))

    def _remove_inactive(self, world: World, overrides: Mapping[str, Any]) -> dict[str, Any]:
        world = self._build_world(world, overrides)
        config = RunConfig.from_world(world, self.learner, overrides.get("preset"))
        settings = config.with_overrides(world, _select_learner_overrides(overrides)).build_settings(world)
        inactive_names = settings.get_inactive_settings().keys() - WORLD_SETTINGS.keys()
        return {name: value for name, value in overrides.items() if name not in inactive_names}


def _select_world_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in overrides.items() if name in WORLD_SETTINGS}


def _select_learner_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in overrides.items() if name != "preset" and name not in WORLD_SETTINGS}
