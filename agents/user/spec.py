"""The description of a user's learner class: how to construct it, and which of its members play which part."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, NamedTuple

LEARN_PARAMETERS = ("state", "action", "reward", "next_state", "terminated", "truncated", "next_action")
ArgumentTarget = Literal["constructor", "explorer", "config", "attribute", "global", "method"]


class LearnerArgument(NamedTuple):
    """A hyperparameter of the class."""

    name: str  # in the user's code
    default: Any
    attribute: str | None  # the attribute or global variable that holds it, if known
    is_adjustable: bool  # it can change during a run
    target: ArgumentTarget = "constructor"  # what receives it
    default_source: str = ""  # where `default` comes from, if not from the class
    config_parameter: str = ""  # for the target "config", the constructor's parameter whose value holds it


@dataclass(frozen=True)
class CallSpec:
    """The arguments of a method or a constructor, other than the constructor's hyperparameters."""

    name: str
    roles: Mapping[str, str] = field(default_factory=dict)  # what Qscope passes, by parameter
    constants: Mapping[str, Any] = field(default_factory=dict)  # the script's values, by parameter


@dataclass(frozen=True)
class Exploring:
    """How actions are selected in training."""

    act: CallSpec | None = None  # None if Qscope selects them
    explorer_class: type | None = None  # a second class that has the method `act`
    explorer_constructor: CallSpec = field(default_factory=lambda: CallSpec("__init__"))
    step_hooks: tuple[CallSpec, ...] = ()  # methods to call after each step
    episode_hooks: tuple[CallSpec, ...] = ()  # methods to call after each episode
    is_scheduled_by_qscope: bool = False  # the class expects a decay of ε that its methods do not perform
    is_epsilon_learned_from: bool = False  # the update reads ε, as Expected SARSA does


@dataclass(frozen=True, eq=False)
class LearnerSpec:
    cls: type
    module: ModuleType | None  # its file's module, whose variables are part of the learner's state
    constructor: CallSpec
    arguments: dict[str, LearnerArgument]  # by the name of the setting
    update: CallSpec
    exploring: Exploring
    # It has Qscope's own form, with `q_values`, `learn` and tuple states, so the remaining fields do not apply.
    is_native: bool = True
    getter: CallSpec | None = None  # a method that returns Q-values
    table: str | None = None  # the attribute that holds the Q-values
    is_result_stored: bool = False  # `update` returns the new Q-value, and the script stores it
    returns_next_action: bool = False  # `update` selects the next action, and returns it
    key_functions: tuple[str, ...] = ()  # methods and functions that may map a state to a key of the table
    label_variables: tuple[str, ...] = ()  # attributes and global variables that may list its own actions
    world_globals: Mapping[str, str] = field(default_factory=dict)  # the role of each that describes the environment
    log_attributes: tuple[str, ...] = ()  # lists that it appends to and never reads
    literals: tuple[float, ...] = ()  # numbers in its code that may be hard-coded hyperparameters

    @property
    def title(self) -> str:
        return self.cls.__name__

    @property
    def has_act_method(self) -> bool:
        return self.exploring.act is not None

    @property
    def learn_parameters(self) -> tuple[str, ...]:
        """Those of LEARN_PARAMETERS that its update takes."""
        roles = {"terminated" if role == "done" else role for role in self.update.roles.values()}
        return tuple(name for name in LEARN_PARAMETERS if name in roles)

    @property
    def bootstraps_at_termination(self) -> bool:
        """Whether its update has no termination flag, so that it relies on terminal states' values being 0."""
        return "next_state" in self.learn_parameters and "terminated" not in self.learn_parameters

    def describe(self) -> str:
        """Return one line on how the class was interpreted, or "" if it has Qscope's own form."""
        if self.is_native:
            return ""
        exploring = self.exploring
        parameters = [
            f"{name}={role}" if role in LEARN_PARAMETERS and name != role else name
            for name, role in self.update.roles.items()
        ]
        parts = [f"it learns in {self.update.name}({', '.join(parameters)})"]
        if self.is_result_stored:
            parts[0] += ", whose result Qscope stores"
        if self.returns_next_action:
            parts[0] += ", whose result is its next action"
        parts.append(f"its values are {f'{self.getter.name}()' if self.getter else self.table}")
        if exploring.act:
            owner = f"{exploring.explorer_class.__name__}." if exploring.explorer_class else ""
            parts.append(f"it acts with {owner}{exploring.act.name}")
        else:
            parts.append("Qscope explores" + " and decays ε" * exploring.is_scheduled_by_qscope)
        for hooks, period in (exploring.step_hooks, "step"), (exploring.episode_hooks, "episode"):
            parts += [f"{hook.name} follows each {period}" for hook in hooks]
        if self.bootstraps_at_termination:
            parts.append("with no termination flag, terminal states must keep the value 0")
        for name, argument in self.arguments.items():
            is_renamed = name != argument.name.lower()
            if (is_renamed or argument.default_source) and not self.is_overridden(name):
                source = argument.default_source and f"{argument.default:g} {argument.default_source}"
                parts.append(f"{name} is {', '.join(filter(None, (argument.name * is_renamed, source)))}")
        if "gamma" not in self.arguments:
            parts.append("its discount was not found, so set gamma to it for Q*")
        return f"{self.title}: {'; '.join(parts)}"

    def is_overridden(self, setting: str) -> bool:
        """Return whether Qscope's exploration schedule replaces the argument `setting`."""
        return setting == "epsilon" and self.exploring.is_scheduled_by_qscope
