"""Derives a new run's `Budget`, and the settings for a short run, from its defaults and the requested totals."""

import math
from collections.abc import Collection
from typing import Any

from qscope.agents.common.budget import SCHEDULE_LENGTHS, Budget
from qscope.agents.common.settings import Settings
from qscope.game.worlds import World

MIN_EVALUATION_COUNT = 10
MAX_EVALUATION_SPEEDUP = 10  # an evaluation can cost more than a very short run, so its interval has a floor
WARMUP_DIVISOR = 10
ASSUMED_EPISODE_LENGTH = 50
MAX_ALPHA_END_RATIO = 0.1
MIN_ALPHA_POWER = 0.4  # below this, α stays too large to average out a stochastic world


def create_budget(defaults: Settings, declared: Collection[str], steps: int, episodes: int) -> Budget:
    """Return the budget in which each schedule keeps the fraction of the run that it has in `defaults`.

    `declared` names the settings that the defaults file or the preset gives. A total that was not given is 0.
    """
    is_default = not episodes and steps in (0, defaults.steps)
    fractions = {}
    for unit_name, length_names in SCHEDULE_LENGTHS.items():
        if not defaults.is_standard_setting(unit_name) or getattr(defaults, unit_name) != "steps":
            continue
        for name in length_names:
            fraction = getattr(defaults, name) / defaults.steps
            if is_default:
                fractions[name] = fraction
            elif name in declared or not fraction:
                fractions[name] = min(fraction, 1.0)
            else:  # the field's own default is unrelated to the world's default steps
                fractions[name] = 0.5 if name == "explore_steps" else 1.0
    return Budget(steps=defaults.steps if is_default else steps, episodes=episodes, fractions=fractions)


def compute_short_run_settings(defaults: Settings, budget: Budget, world: World) -> dict[str, Any]:
    """Return the evaluation interval, the warm-up and the decay of α for a budget below the default."""
    estimated_steps = budget.episodes * min(world.max_steps, ASSUMED_EPISODE_LENGTH)
    steps = min(total for total in (budget.steps, estimated_steps) if total)
    if steps >= defaults.steps:
        return {}
    evaluation_count = min(defaults.steps / defaults.check_steps, MIN_EVALUATION_COUNT)
    interval = max(round(steps / evaluation_count), defaults.check_steps // MAX_EVALUATION_SPEEDUP, 1)
    overrides: dict[str, Any] = {"check_steps": min(interval, defaults.check_steps)}
    if defaults.is_standard_setting("warmup_steps"):
        overrides["warmup_steps"] = min(dict(defaults)["warmup_steps"], steps // WARMUP_DIVISOR)
    if defaults.is_standard_setting("alpha_power"):
        # With few visits to each value, the default decay would stop it far from its target.
        power = dict(defaults)["alpha_power"]
        scaled_power = round(power * math.log(steps) / math.log(defaults.steps), 2)
        overrides["alpha_power"] = min(max(scaled_power, MIN_ALPHA_POWER), power)
    if defaults.is_standard_setting("alpha_end") and dict(defaults)["alpha_schedule"] == "exponential":
        # The final α that averages out noise is inversely proportional to the number of updates.
        alpha = dict(defaults)["alpha"]
        alpha_end = dict(defaults)["alpha_end"]
        overrides["alpha_end"] = float(f"{min(alpha_end * defaults.steps / steps, alpha * MAX_ALPHA_END_RATIO):.2g}")
    return overrides
