"""The settings of a user's learner: the standard ones, and one for each constructor argument."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, ClassVar, cast

from pydantic import BeforeValidator, create_model

from qscope.agents.common.settings import EXPLORATION_SETTINGS, FRACTION_STOPS, Settings, define_setting
from qscope.agents.tabular.base import TableSettings
from qscope.core.errors import BadInput
from qscope.core.mdp import Array

SHARED_SETTINGS = ("gamma", "epsilon", "epsilon_end", "temperature", "temperature_end", "initial_q")
# The options of the commands, and the settings of worlds.
RESERVED_NAMES = {
    *("help", "json", "out", "learner", "agent", "preset", "resume", "ladder", "world", "pace", "progress", "vary"),
    *("seeds", "cores", "call_timeout", "tensorboard", "like", "until_solved", "env_arg", "env_args", "unused"),
    *("max_steps", "start", "step_reward", "pick_reward", "goal_reward", "chase", "episodes", "slip", "figure"),
    *("trust", "vecnormalize"),
}
MAX_PANEL_SETTINGS = 4


class UserLearnerSettings(Settings):
    arguments: ClassVar[tuple[str, ...]] = ()

    def to_standard(self) -> Settings:
        """Return the built-in settings alone, so that one compiled loop serves every class."""
        standard = Settings.model_construct(**{name: getattr(self, name) for name in Settings.model_fields})
        standard._budget = self._budget
        return standard

    def to_struct(self) -> Array:
        return self.to_standard().to_struct()

    @classmethod
    def is_standard_setting(cls, name: str) -> bool:
        return name not in cls.arguments and super().is_standard_setting(name)

    def get_inactive_settings(self) -> dict[str, str]:
        inactive = super().get_inactive_settings() | dict.fromkeys(
            self.unused_fields, "the learner does not ask for it"
        )
        return {name: reason for name, reason in inactive.items() if name not in self.arguments}

    def get_implied_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return super().get_implied_overrides(
            {name: value for name, value in overrides.items() if name not in self.arguments}
        )

    @classmethod
    def with_implied_schedules(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        standard_overrides = {name: value for name, value in overrides.items() if name not in cls.arguments}
        return {**Settings.with_implied_schedules(standard_overrides), **overrides}


def _parse_literal(value: Any) -> Any:
    """Parse a string `value` as a Python literal if it is one. Return any other value unchanged."""
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError, TypeError):
            value = None if value.lower() == "none" else ast.literal_eval(value)
    return value


def _parse_tuple(value: Any) -> Any:
    value = _parse_literal(value)
    return tuple(value) if isinstance(value, list) else value


def _compute_slider_stops(default: float) -> tuple[float, ...]:
    if isinstance(default, float) and 0.01 <= default <= 1:
        return tuple(sorted({*FRACTION_STOPS, default}))
    scaled_stops = [factor * (default or 10) for factor in (0, 0.1, 0.2, 0.5, 1, 2, 5, 10)]
    return tuple(
        sorted({default, *(round(stop) if isinstance(default, int) else float(f"{stop:.3g}") for stop in scaled_stops)})
    )


def _create_field(name: str, default: Any, requires_restart: bool) -> tuple[Any, Any]:
    tooltip = f"Your learner's argument {name}."
    is_number = type(default) in (int, float)
    if name in SHARED_SETTINGS or (name == "alpha" and is_number):
        if not is_number:
            raise BadInput(f"constructor argument {name} has the default {default!r:.40}; expected a number")
        standard_field = TableSettings.model_fields[name]
        limits = {"ge": 0, "le": 1} if name in ("gamma", "epsilon") else {"ge": 1e-6} if name == "temperature" else {}
        stops = tuple(cast(Any, standard_field.json_schema_extra)["slide"])
        return float, define_setting(
            float(default),
            standard_field.title or name,
            tooltip,
            requires_restart=requires_restart,
            slider_stops=stops,
            **limits,
        )
    annotations = {
        bool: bool,
        float: float,
        str: str,
        int: int | float,
        tuple: Annotated[Any, BeforeValidator(_parse_tuple)],
    }
    annotation = annotations.get(type(default), Annotated[Any, BeforeValidator(_parse_literal)])
    return annotation, define_setting(
        default,
        name,
        tooltip,
        requires_restart=requires_restart,
        slider_stops=_compute_slider_stops(default) if is_number else (),
    )


def is_serializable(default: Any) -> bool:
    """Return whether a save can store `default`. Other arguments are not settings, and keep their defaults."""
    if isinstance(default, list | tuple):
        return all(map(is_serializable, default))
    return default is None or type(default) in (bool, int, str) or (type(default) is float and abs(default) < 1e300)


def _is_reserved_name(name: str) -> bool:
    is_standard_name = name in Settings.model_fields and name not in SHARED_SETTINGS
    return (
        is_standard_name
        or name in RESERVED_NAMES
        or name in dir(UserLearnerSettings)
        or name.startswith(("model_", "no_"))
    )


def is_usable_name(name: str, default: Any) -> bool:
    """Return whether an argument with `default` can be the setting `name`."""
    return (
        name[:1].isalpha()
        and not _is_reserved_name(name)
        and (name not in SHARED_SETTINGS or type(default) in (int, float))
    )


def create_settings_class(
    defaults: Mapping[str, Any], restart_arguments: frozenset[str], has_act_method: bool
) -> type[UserLearnerSettings]:
    """Return the settings class for a constructor with `defaults`.

    `restart_arguments` cannot change during a run. With `has_act_method`, the learner does its own exploration.
    """
    for name in defaults:
        if _is_reserved_name(name):
            raise BadInput(f"its argument {name} has the name of one of Qscope's own options; rename it")
    fields: dict[str, Any] = {
        name: _create_field(name, default, name in restart_arguments) for name, default in defaults.items()
    }
    if "epsilon" in defaults or has_act_method:
        fields["epsilon_schedule"] = _create_constant_schedule("epsilon_schedule")
    model = create_model("OwnSettings", __base__=UserLearnerSettings, **fields)
    # If the learner takes ε, it is constant, so that the learner and Qscope use the same value.
    unused_names = ["initial_q"]
    if has_act_method:
        unused_names.extend(EXPLORATION_SETTINGS)
    elif "epsilon" in defaults:
        unused_names.extend(name for name in EXPLORATION_SETTINGS if name != "hold")
    model.arguments = tuple(defaults)
    model.unused_fields = tuple(name for name in unused_names if name not in defaults)
    panel_names = list(defaults)
    if not has_act_method and "epsilon" not in defaults:
        panel_names.append("epsilon")
    model.panel_fields = tuple(panel_names[:MAX_PANEL_SETTINGS]) if panel_names else ("gamma",)
    return model


@cache
def _create_constant_schedule(name: str) -> tuple[Any, Any]:
    standard_field = Settings.model_fields[name]
    return standard_field.annotation, define_setting(
        "constant", standard_field.title or name, standard_field.description or ""
    )
