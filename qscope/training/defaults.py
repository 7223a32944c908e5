"""Default settings and presets, which each world family defines in a file: assets/defaults/FAMILY.toml.

| key | meaning |
| --- | --- |
| `learner` | the default learner |
| `[table]`, `[net]` | the defaults for that learner family |
| `[LEARNER]` | one learner's overrides of them |
| `[when.TRAIT.LEARNER]` | its further overrides in a finite world with one of `world_traits.TRAITS` |
| `[preset.NAME]` | `about`, `learner` and `settings`; several families may define the same NAME |
| `like` | a family from which missing keys are inherited |

`grow` multiplies every setting whose name ends in "steps" by (the world's table rows / cells) ^ power, clamped to
[least, most]; with `numbers` instead of `cells`, the size is fields × actions.
The value "prize" is the maximum terminal reward, and `{ per_return = X }` is X over the cost of an episode that
never terminates. `{ per_step_cost = X }` is X over the size of a step's reward, `{ times_reward_rate = X }` X times the
reward rate, and `{ times_horizon = X, max = Y }` X times the random policy's horizon, up to Y.
A family with no file has none of these.
"""

import math
import tomllib
from collections.abc import Mapping
from itertools import chain
from typing import Any

from qscope.core.directories import ASSETS_DIRECTORY
from qscope.evaluation.world_traits import TRAITS, compute_random_horizon, compute_reward_rate, compute_step_reward_size
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.validation import create_unknown_name_error

_FAMILY_DEFAULTS = {
    path.stem: tomllib.loads(path.read_text("utf-8")) for path in sorted(ASSETS_DIRECTORY.glob("defaults/*.toml"))
}
_FAMILY_LABELS = {"table": "a maze"}  # for families whose name is not that of a world
# The families that define each preset name.
PRESET_FAMILIES = {
    name: [family for family, defaults in _FAMILY_DEFAULTS.items() if name in defaults.get("preset", {})]
    for name in chain.from_iterable(defaults.get("preset", {}) for defaults in _FAMILY_DEFAULTS.values())
}


def get_world_defaults(world: World) -> dict[str, Any]:
    family_defaults = _FAMILY_DEFAULTS.get(world.family, {})
    return {**_FAMILY_DEFAULTS.get(family_defaults.get("like", ""), {}), **family_defaults}


def get_trait_defaults(world: World, learner: str) -> dict[str, Any]:
    """Return the defaults that `learner` has because of the traits of `world`."""
    values: dict[str, Any] = {}
    by_trait = get_world_defaults(world).get("when", {})
    for trait, has_trait in TRAITS.items():
        overrides = by_trait.get(trait, {}).get(learner)
        if overrides and world.tabular is not None and has_trait(world.tabular):
            values |= {name: _resolve_default(value, world) for name, value in overrides.items()}
    return values


def get_preset_names(world: World) -> list[str]:
    """Return the names of the presets that the family of `world` defines or inherits."""
    return [*get_world_defaults(world).get("preset", {})]


def get_preset(world: World, name: str) -> dict[str, Any]:
    """Return the preset `name` for the family of `world`. Raise BadInput if that family has none."""
    if name not in PRESET_FAMILIES:
        raise create_unknown_name_error("preset", name, PRESET_FAMILIES)
    if name not in get_preset_names(world):
        families = " or ".join(_FAMILY_LABELS.get(family, family) for family in PRESET_FAMILIES[name])
        raise BadInput(f"the preset {name} is for {families}, not {world.title}")
    return get_world_defaults(world)["preset"][name]


def scale_defaults(values: Mapping[str, Any], world: World) -> dict[str, Any]:
    """Return `values` scaled to the size and the rewards of `world`."""
    scaled_values = dict(values)
    if scaling := scaled_values.pop("grow", None):
        size = (
            world.n_states / scaling["cells"]
            if "cells" in scaling
            else len(world.field_names) * world.n_actions / scaling["numbers"]
        )
        factor = size ** scaling["power"]
        factor = min(max(factor, scaling["least"]), scaling.get("most", math.inf))
        scaled_values.update(
            {
                name: int(float(f"{scaled_values[name] * factor:.3g}"))
                for name in scaled_values
                if name.endswith("steps")
            }
        )
    return {name: _resolve_default(value, world) for name, value in scaled_values.items()}


def _resolve_default(value: Any, world: World) -> Any:
    if not isinstance(value, dict):
        return world.evaluation.max_terminal_reward if value == "prize" else value
    assert world.tabular is not None
    if "times_horizon" in value:
        return int(float(f"{min(value['times_horizon'] * compute_random_horizon(world.tabular), value['max']):.2g}"))
    if "times_reward_rate" in value:
        return float(f"{value['times_reward_rate'] * compute_reward_rate(world.tabular):.2g}")
    step_cost = compute_step_reward_size(world.tabular)
    if "per_step_cost" in value:
        return float(f"{value['per_step_cost'] / (step_cost or 1):.2g}")
    return float(f"{value['per_return'] / max(1, step_cost / max(1 - world.gamma, 1 / world.max_steps)):.2g}")
