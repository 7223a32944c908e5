"""Hyperparameters, each declared once for the panel, the flags, the presets and the saves."""

import math
from collections.abc import Mapping
from copy import copy
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ModelWrapValidatorHandler, model_validator

from qscope.core.mdp import Array

from .budget import MAX_STEPS as MAX_STEPS
from .budget import SCHEDULE_LENGTHS, Budget

Schedule = Literal["constant", "linear", "exponential"]
CONSTANT, LINEAR = map(get_args(Schedule).index, ("constant", "linear"))
ScheduleUnit = Literal["steps", "episodes"]
# Compiled code also knows a third unit, for a schedule that is fitted to a budget of both steps and episodes.
IN_STEPS, IN_EPISODES, IN_EPISODES_OR_STEPS = range(3)
BUDGET_KEY = "_budget"  # in a save; no setting's name starts with an underscore


def define_setting(
    default: Any,
    title: str,
    tooltip: str,
    *,
    requires_restart: bool = False,
    slider_stops: tuple[float, ...] = (),
    **limits: Any,
) -> Any:
    """Return the pydantic field of a setting.

    `requires_restart` marks one that cannot change during a run, and `slider_stops` lists the values of its slider, if
    it has one.
    """
    return Field(
        default,
        title=title,
        description=tooltip,
        json_schema_extra={"fresh": requires_restart, "slide": list(slider_stops)},
        **limits,
    )


def create_steps_setting(title: str, tooltip: str) -> Any:
    return define_setting(100_000, title, tooltip, ge=1, le=MAX_STEPS)


def create_unit_setting() -> Any:
    return define_setting("steps", "…counted in", "The unit of the schedule's length.")


def _parse_quotient(value: Any) -> Any:
    """Parse a `value` such as "0.5/8", the textbook's notation for a step size per tiling."""
    if isinstance(value, str) and "/" in value:
        numerator, _, denominator = value.partition("/")
        return float(numerator) / (float(denominator) or math.nan)
    return value


StepSize = Annotated[float, BeforeValidator(_parse_quotient)]
FRACTION_STOPS = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    panel_fields: ClassVar[tuple[str, ...]] = ("gamma",)  # on the panel; the rest are under "More settings"
    unused_fields: ClassVar[tuple[str, ...]] = ()  # inherited, but ignored by this learner
    evaluation_fields: ClassVar[tuple[str, ...]] = ("gamma",)  # these affect an evaluation, even with no step taken
    _budget: Budget | None = None

    steps: int = create_steps_setting(
        "Steps", "The number of training steps. Schedules that you have not set are fitted to it."
    )
    gamma: float = define_setting(
        0.95,
        "Discount γ",
        "The discount factor: the weight of a reward one step later.",
        ge=0,
        le=1,
        slider_stops=(0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1),
    )
    initial_q: float = define_setting(
        0,
        "Initial Q",
        "The initial Q-value. An optimistic value encourages exploration.",
        requires_restart=True,
        ge=-1e6,
        le=1e6,
        slider_stops=(-100, -25, -10, -1, 0, 1, 5, 10, 25, 50, 100),
    )
    exploration: Literal["epsilon-greedy", "softmax"] = define_setting(
        "epsilon-greedy", "Exploration", "Act at random with probability ε, or sample from a softmax of the Q-values."
    )
    epsilon: float = define_setting(
        1, "Exploration ε", "The probability of a random action.", ge=0, le=1, slider_stops=FRACTION_STOPS
    )
    epsilon_end: float = define_setting(0.1, "Final ε", "The value of ε at the end of its schedule.", ge=0, le=1)
    epsilon_schedule: Schedule = define_setting("linear", "ε schedule", "How ε moves to its final value.")
    temperature: float = define_setting(
        5,
        "Temperature",
        "The softmax temperature: high is near uniform, low is near greedy.",
        ge=1e-6,
        le=1e6,
        slider_stops=(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50),
    )
    temperature_end: float = define_setting(
        0.5, "Final temperature", "The temperature at the end of its schedule.", ge=1e-6, le=1e6
    )
    temperature_schedule: Schedule = define_setting(
        "exponential", "Annealing", "How the temperature moves to its final value."
    )
    explore_steps: int = create_steps_setting(
        "Explore for", "How long ε or the temperature takes to reach its final value."
    )
    explore_unit: ScheduleUnit = create_unit_setting()
    hold: int = define_setting(
        1,
        "Random action repeat",
        "Repeat a random action for up to this many steps, to find distant rewards.",
        ge=1,
        le=1000,
    )
    check_steps: int = define_setting(
        1000,
        "Evaluate every",
        "The minimum steps between evaluations of the greedy policy; the interval grows later.",
        requires_restart=True,
        ge=1,
        le=MAX_STEPS,
    )

    @model_validator(mode="wrap")
    @classmethod
    def _read_budget(cls, values: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not (isinstance(values, dict) and BUDGET_KEY in values):
            return handler(values)
        settings = handler({name: value for name, value in values.items() if name != BUDGET_KEY})
        settings._budget = Budget.model_validate(values[BUDGET_KEY])
        return settings

    def __eq__(self, other: object) -> bool:
        """Compare the values alone: `budget` only records where some of them came from."""
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    @property
    def budget(self) -> Budget:
        """The budget that the schedules were fitted to. It is empty in an older save, so all count as user-set."""
        return self._budget or Budget()

    def dump_with_budget(self) -> dict[str, Any]:
        """Return the values for a save, from which `model_validate` restores `budget` too."""
        return {**self.model_dump(), BUDGET_KEY: self.budget.model_dump()}

    @classmethod
    def is_standard_setting(cls, name: str) -> bool:
        """Return whether the learner uses the setting `name` with its built-in meaning."""
        return name in cls.model_fields and name not in cls.unused_fields

    def to_struct(self) -> Array:
        """Return the settings as a one-element structured array for compiled code."""
        field_values: dict[str, float] = {}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if get_origin(field.annotation) is Literal:
                field_values[name] = self.get_option_index(name, value)
            elif isinstance(value, int | float):
                field_values[name] = float(value) if field.annotation is float else int(value)
        budget = self.budget
        field_values["episodes_per_step"] = budget.episodes / budget.steps if budget.steps else 0.0
        for name in budget.get_episode_units():
            if field_values.get(name) == IN_EPISODES:
                field_values[name] = IN_EPISODES_OR_STEPS
        dtype_fields = [(name, "f8" if isinstance(value, float) else "i8") for name, value in field_values.items()]
        return np.array([tuple(field_values.values())], dtype_fields)

    @classmethod
    def get_option_index(cls, name: str, option: str) -> int:
        """Return the index of `option` in the setting `name`, which is its value in compiled code."""
        return get_args(cls.model_fields[name].annotation).index(option)

    @classmethod
    def requires_restart(cls, name: str) -> bool:
        extra = cls.model_fields[name].json_schema_extra
        return isinstance(extra, dict) and bool(extra["fresh"])

    def get_inactive_settings(self) -> dict[str, str]:
        """Return the settings that have no effect given the others, each with the reason."""
        active_name, inactive_prefix = (
            ("temperature", "epsilon") if self.exploration == "softmax" else ("epsilon", "temperature")
        )
        reason = f"exploration is {self.exploration}, which uses {active_name}"
        inactive = {name: reason for name in type(self).model_fields if name.startswith(inactive_prefix)}
        inactive |= self._get_inactive_schedule(active_name, "explore_steps", "explore_unit")
        return inactive | dict.fromkeys(self.unused_fields, "this learner does not use it")

    def _get_inactive_schedule(self, name: str, *timing_names: str) -> dict[str, str]:
        reason = f"{name} is constant; to decay it, set {name}_end and no constant schedule"
        is_constant = getattr(self, f"{name}_schedule") == "constant"
        return dict.fromkeys((f"{name}_end", *timing_names), reason) if is_constant else {}

    def get_implied_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the additional overrides that `overrides` needs to take effect."""
        implied: dict[str, Any] = {}
        for name in (name.removesuffix("_end") for name in overrides if name.endswith("_end")):
            if getattr(self, f"{name}_schedule", None) in ("constant", "average"):
                implied[f"{name}_schedule"] = "linear"
        strategy_by_prefix = {"epsilon": "epsilon-greedy", "temperature": "softmax"}
        strategies = {
            strategy
            for prefix, strategy in strategy_by_prefix.items()
            if any(name.startswith(prefix) for name in overrides)
        }
        if len(strategies) == 1 and self.exploration not in strategies:
            implied["exploration"] = strategies.pop()
        if "steps" not in overrides:
            implied |= self._get_linked_schedule_settings(overrides)
        return implied

    def _get_linked_schedule_settings(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the current unit and lengths of each fitted schedule that `overrides` would leave in mixed units."""
        linked_settings: dict[str, Any] = {}
        for unit_name, length_names in SCHEDULE_LENGTHS.items():
            names = (unit_name, *length_names)
            if unit_name in self.budget.get_episode_units() and not overrides.keys().isdisjoint(names):
                linked_settings |= {name: getattr(self, name) for name in names}
        return linked_settings

    @classmethod
    def get_used_fields(cls) -> set[str]:
        return cls.model_fields.keys() - set(cls.unused_fields)

    @classmethod
    def with_implied_schedules(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        """Return `overrides` with each implied schedule: linear if it sets a final value, else constant."""
        implied = {
            f"{name}_schedule": "linear" if f"{name}_end" in overrides else "constant"
            for name in overrides
            if f"{name}_schedule" in cls.model_fields
        }
        return {**implied, **overrides}


EXPLORATION_SETTINGS = tuple(
    name for name in Settings.model_fields if name.startswith(("epsilon", "temperature", "explor", "hold"))
)


def create_initial_v_setting() -> Any:
    """Return the `initial_q` field, retitled for a learner of state values."""
    field = copy(Settings.model_fields["initial_q"])
    field.title = "Initial V"
    field.description = "The initial value of every state."
    return field
