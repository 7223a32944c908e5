"""An instance of a class that follows the conventions of tutorials, behind the interface of Qscope's own form."""

import copy
import inspect
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qscope.core.learner_conventions import EPISODE_START_METHOD, matches_pattern
from qscope.core.output_parsing import parse_action, parse_q_values
from qscope.isolation.activity import USER_CODE_ERRORS, timed_call

from .arguments import get_config_fields
from .code_usage import get_global_variables, trace_usage
from .instance import InstanceState, LearnerInstance
from .pickling import unpickle_object
from .spec import LEARN_PARAMETERS, ArgumentTarget, CallSpec, LearnerArgument, LearnerSpec
from .tables import TableAccess
from .world_view import ArgumentForms, EnvStandIn, State, StateFormat

BUILT_IN_KEY_FUNCTIONS: dict[str, Callable[[Any], Any]] = {"str": str, "tuple": tuple}


@dataclass(frozen=True)
class Binding:
    """The conventions that a class follows on one world. Signatures do not show them, so `probing` finds them."""

    format_index: int = 0  # into the world's state formats
    forms: ArgumentForms = field(default_factory=ArgumentForms)
    action_labels: tuple[Any, ...] = ()  # its own names for the actions, if it does not number them
    is_update_labeled: bool = True  # otherwise only its acting method uses `action_labels`
    key_function: str = ""  # maps a state to the key under which its values are found
    table_access: TableAccess | None = None  # None if its values come from a method
    stores_result: bool = False  # Qscope writes the update's result to the table
    is_done_at_truncation: bool = False  # it learns from whole episodes, so `done` must end every one


@dataclass
class AdapterState:
    binding: Binding
    env: EnvStandIn
    explorer: Any = None
    episode_number: int = 1
    selected_next: tuple[State, Any] | None = None  # a state, and the action that the last update returned for it


class AdaptedInstance(LearnerInstance):
    def __init__(
        self, learner_spec: LearnerSpec, state_formats: Sequence[StateFormat], instance_state: InstanceState
    ) -> None:
        super().__init__(learner_spec, int(state_formats[0].action_space.n), instance_state)
        self.adapter: AdapterState = instance_state.adapter
        self.state_format = state_formats[self.adapter.binding.format_index]
        self._act_labels: Sequence[Any] = self.adapter.binding.action_labels or self.actions
        self.labels = self._act_labels if self.adapter.binding.is_update_labeled else self.actions
        self._convert_state = self.state_format.convert

    @classmethod
    def create(
        cls,
        learner_spec: LearnerSpec,
        state_formats: Sequence[StateFormat],
        seed: int,
        settings: Mapping[str, Any],
        binding: Binding,
    ) -> "AdaptedInstance":
        """Return a new instance that follows `binding`. A hyperparameter that `settings` lacks has its default."""
        defaults = {name: argument.default for name, argument in learner_spec.arguments.items()}
        instance_state = InstanceState.from_seed(learner_spec, seed, {**defaults, **settings})
        instance_state.adapter = AdapterState(binding, EnvStandIn(state_formats[binding.format_index], seed))
        instance = cls(learner_spec, state_formats, instance_state)
        instance.construct(seed)
        return instance

    # Construction and settings

    def _list_changed_arguments(self, target: ArgumentTarget) -> list[tuple[LearnerArgument, Any]]:
        """Return each argument for `target` whose setting differs from its default, with that setting."""
        pairs = [(argument, self.state.settings[name]) for name, argument in self.learner_spec.arguments.items()]
        return [
            (argument, value) for argument, value in pairs if argument.target == target and value != argument.default
        ]

    def _call_constructors(self, seed: int) -> None:
        spec = self.learner_spec
        for name, role in spec.world_globals.items():
            self._set_global(name, self.adapter.env.get_value(role, ArgumentForms()))
        for argument, value in self._list_changed_arguments("global"):
            self._store_argument(argument, value)
        self.state.learner = self._call_constructor(spec.cls, spec.constructor, "constructor", seed)
        if explorer_class := spec.exploring.explorer_class:
            self.adapter.explorer = self._call_constructor(
                explorer_class, spec.exploring.explorer_constructor, "explorer", seed
            )
        for argument, value in self._list_changed_arguments("attribute"):
            self._store_argument(argument, value)
        for hook in spec.exploring.episode_hooks:
            if matches_pattern(hook.name, EPISODE_START_METHOD):
                self._call_hook(hook)

    def _call_constructor(self, cls: type, call: CallSpec, target: ArgumentTarget, seed: int) -> Any:
        forms = self.adapter.binding.forms
        provided = {name: self.adapter.env.get_value(role, forms, seed) for name, role in call.roles.items()}
        settings = {argument.name: value for argument, value in self._list_changed_arguments(target)}
        constants = copy.deepcopy(dict(call.constants))
        for argument, value in self._list_changed_arguments("config") if target == "constructor" else ():
            name = argument.config_parameter
            if name not in constants:
                constants[name] = copy.deepcopy(inspect.signature(cls).parameters[name].default)
            get_config_fields(constants[name])[argument.name] = value
        try:
            return cls(**{**constants, **provided, **settings})
        except USER_CODE_ERRORS as error:
            self.raise_user_error(error, _format_call("__init__", provided))

    def _set_global(self, name: str, value: Any) -> None:
        """Set the variable `name` of the module, which is the last namespace, whether or not this is active."""
        self.state.variables[len(self._namespaces) - 1, name] = value
        setattr(self._namespaces[-1], name, value)

    def _store_argument(self, argument: LearnerArgument, value: Any) -> None:
        if argument.target == "global":
            self._set_global(argument.name, value)
        elif argument.target == "explorer" and argument.attribute:
            setattr(self.adapter.explorer, argument.attribute, value)
        else:
            super()._store_argument(argument, value)

    def serialize(self) -> bytes:
        for name in self.learner_spec.log_attributes:  # they would make every checkpoint slower than the last
            if type(log := getattr(self.state.learner, name, None)) is list:
                log.clear()
        return super().serialize()

    # Values

    @property
    def table(self) -> Any:
        return getattr(self.state.learner, self.learner_spec.table or "")

    def get_key(self, state: State) -> Any:
        """Return the key under which the learner holds the values of `state`."""
        observation = self._convert_state(state)
        if name := self.adapter.binding.key_function:
            function = BUILT_IN_KEY_FUNCTIONS.get(name) or getattr(self.state.learner, name, None)
            return (function or get_global_variables(self.learner_spec.cls)[name])(observation)
        return observation

    def _call_getter(self, key: Any) -> Any:
        getter = self.learner_spec.getter
        assert getter
        method = getattr(self.state.learner, getter.name)
        if "action" in getter.roles.values():
            return [method(**self._build_arguments(getter, {"state": key, "action": label})) for label in self.labels]
        values = method(**self._build_arguments(getter, {"state": key}))
        return [values[label] for label in self.labels] if isinstance(values, dict) else values

    @timed_call("q_values")
    def q_values(self, state: State) -> list[float]:
        table_access = self.adapter.binding.table_access
        try:
            key = self.get_key(state)
            values = table_access.read_values(self.table, key, self.labels) if table_access else self._call_getter(key)
            return parse_q_values(values, len(self.actions))
        except USER_CODE_ERRORS as error:
            spec = self.learner_spec
            text = self.format_state(state)
            self.raise_user_error(
                error, f"{spec.getter.name}({text})" if spec.getter and not table_access else f"{spec.table}[{text}]"
            )

    # Calls

    def _get_context_value(self, role: str, legal_actions: list[int]) -> Any:
        """Return the argument for `role`, a hyperparameter or a key of METHOD_PARAMETERS."""
        if role == "legal_actions":
            return [self.labels[action] for action in legal_actions]
        if role == "action_mask":
            return np.isin(self.actions, legal_actions).astype(np.int8)
        if role == "table":
            return self.table
        values = {
            "env": self.adapter.env,
            "action_space": self.adapter.env.action_space,
            "action_count": len(self.actions),
            "episode": self.adapter.episode_number,
            "true": True,
            "false": False,
            "info": {},
        }
        return values[role] if role in values else self.state.settings[role]

    def _build_arguments(
        self, call: CallSpec, values: Mapping[str, Any], legal_actions: list[int] | None = None
    ) -> dict[str, Any]:
        arguments = dict(call.constants)
        for name, role in call.roles.items():
            arguments[name] = (
                values[role] if role in values else self._get_context_value(role, legal_actions or self.actions)
            )
        return arguments

    def _call_with_mask(
        self, method: Callable[..., Any], arguments: Mapping[str, Any], state: State, legal_actions: list[int]
    ) -> Any:
        """Return `method(**arguments)`, for which the table's maximum in `state` is that over `legal_actions`."""
        table_access = self.adapter.binding.table_access
        if table_access is None or len(legal_actions) == len(self.actions):
            return method(**arguments)
        with table_access.hide_actions(self.table, self.get_key(state), self.labels, legal_actions):
            return method(**arguments)

    @timed_call("act")
    def act(self, state: State, legal_actions: list[int] | None = None) -> int:
        """Return the user's action in `state`. If it explores outside `legal_actions`, return a random one of those."""
        call = self.learner_spec.exploring.act
        assert call
        method = getattr(self.state.learner if self.adapter.explorer is None else self.adapter.explorer, call.name)
        try:
            arguments = self._build_arguments(call, {"state": self._convert_state(state)}, legal_actions)
            if (selected_next := self.adapter.selected_next) and selected_next[0] == state:
                output = selected_next[1]
            elif legal_actions:
                output = self._call_with_mask(method, arguments, state, legal_actions)
            else:
                output = method(**arguments)
            labels = self._act_labels
            is_label = isinstance(output, int | np.integer | str | tuple) and output in labels
            action = labels.index(output) if is_label else parse_action(output, labels)
        except USER_CODE_ERRORS as error:
            self.raise_user_error(error, f"{call.name}({self.format_state(state)})")
        return action if not legal_actions or action in legal_actions else random.choice(legal_actions)

    def _build_update_arguments(self, step: tuple[Any, ...], next_legal_actions: list[int] | None) -> dict[str, Any]:
        state, action, reward, next_state, terminated, truncated, next_action = step
        values = {
            "state": self._convert_state(state),
            "action": self.labels[action],
            "reward": reward,
            "next_state": self._convert_state(next_state),
            "terminated": terminated,
            "truncated": truncated,
            "next_action": self.labels[next_action],
            "done": terminated or (truncated and self.adapter.binding.is_done_at_truncation),
        }
        return self._build_arguments(self.learner_spec.update, values, next_legal_actions)

    @timed_call("learn")
    def learn(self, step: tuple[Any, ...], next_legal_actions: list[int] | None = None) -> None:
        """Call the user's update for `step`, and then the methods that follow a step or an episode."""
        state, action, _, next_state, terminated, truncated, _ = step
        binding = self.adapter.binding
        method = getattr(self.state.learner, self.learner_spec.update.name)
        try:
            arguments = self._build_update_arguments(step, next_legal_actions)
            if next_legal_actions:
                # The mask may differ in the same state, and hiding the updated entry would lose the update.
                visible_actions = sorted({*next_legal_actions, action}) if state == next_state else next_legal_actions
                result = self._call_with_mask(method, arguments, next_state, visible_actions)
            else:
                result = method(**arguments)
            has_next_action = self.learner_spec.returns_next_action and result is not None
            self.adapter.selected_next = (
                (next_state, result) if has_next_action and not (terminated or truncated) else None
            )
            if binding.stores_result and binding.table_access:
                binding.table_access.write_value(self.table, self.get_key(state), self.labels, action, result)
        except USER_CODE_ERRORS as error:
            self.raise_user_error(error, self.format_update_call(step))
        for hook in self.learner_spec.exploring.step_hooks:
            self._call_hook(hook)
        if terminated or truncated:
            for hook in self.learner_spec.exploring.episode_hooks:
                self._call_hook(hook)
            self.adapter.episode_number += 1

    def _call_hook(self, hook: CallSpec) -> None:
        try:
            getattr(self.state.learner, hook.name)(**self._build_arguments(hook, {}))
        except USER_CODE_ERRORS as error:
            self.raise_user_error(error, hook.name)

    # Messages

    def suggest_fix(self, error: BaseException) -> str:
        spec = self.learner_spec
        if "NoneType" not in str(error):
            return ""
        used_names = trace_usage(spec.cls, [call.name for call in (spec.update, spec.exploring.act) if call]).names
        attributes = getattr(self.state.learner, "__dict__", {})
        names = sorted(name for name in used_names.intersection(attributes) if attributes[name] is None)
        return f"initialize {' and '.join(names)} in __init__, since Qscope does not run your loop" if names else ""

    def format_update_call(self, step: tuple[Any, ...]) -> str:
        update = self.learner_spec.update
        arguments = self._build_update_arguments(step, None)
        names = [name for name, role in update.roles.items() if role in (*LEARN_PARAMETERS, "done")]
        return _format_call(update.name, {name: arguments[name] for name in names})

    def format_state(self, state: State) -> str:
        return str(self._convert_state(state))


def _format_call(name: str, arguments: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{parameter}={value!r:.80}' for parameter, value in arguments.items())})"


class InstanceFactory(NamedTuple):
    """Creates and restores the instances of a class for one world."""

    action_count: int
    state_formats: Sequence[StateFormat] = ()  # empty for a class that has Qscope's own form

    def create_instance(
        self, learner_spec: LearnerSpec, seed: int, settings: Mapping[str, Any], binding: Binding | None = None
    ) -> LearnerInstance:
        """Return an instance of `learner_spec` with `seed` and `settings`. It is adapted if there is a `binding`."""
        if binding:
            return AdaptedInstance.create(learner_spec, self.state_formats, seed, settings, binding)
        instance = LearnerInstance(
            learner_spec, self.action_count, InstanceState.from_seed(learner_spec, seed, settings)
        )
        instance.construct(seed)
        return instance

    @timed_call("pickling")
    def deserialize_instance(self, learner_spec: LearnerSpec, pickled: Any) -> LearnerInstance:
        """Return the instance of `learner_spec` whose `serialize` returned `pickled`."""
        instance_state = unpickle_object(pickled)
        if instance_state.adapter:
            return AdaptedInstance(learner_spec, self.state_formats, instance_state)
        return LearnerInstance(learner_spec, self.action_count, instance_state)
