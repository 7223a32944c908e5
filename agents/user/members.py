"""Finding the members of a learner class that update, hold the values, act and decay, by their conventional names."""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping, Sequence

from qscope.core import learner_conventions as conventions
from qscope.core.errors import BadInput
from qscope.core.learner_conventions import assign_transition_roles, find_role, is_update_method, matches_pattern

from .code_usage import CodeUsage, list_definitions, list_methods, trace_usage
from .script import Script, list_assignments, parse_function
from .spec import CallSpec

VARIADIC_KINDS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
METHOD_HYPERPARAMETERS = ("alpha", "gamma", "epsilon")
_EXPLORATION_WORDS = re.compile("rand|rng|sample|choice|eps|explor|softmax|ucb|count|visit|sqrt", re.IGNORECASE)
_LEARN_SIGNATURE = "def learn(self, state, action, reward, next_state, terminated)"
_MOVE_UPDATE_HINT = (
    f"Qscope runs the episodes, so move the update of one step into `{_LEARN_SIGNATURE}:`, and leave out terminated "
    "if the update does not use it"
)
_TABLE_PATTERN = conventions.TABLE_ATTRIBUTES[0]


class UnknownParameterError(Exception):
    """A required parameter, the exception's argument, has no conventional meaning and no value in the script."""


def is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind not in VARIADIC_KINDS


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def list_update_methods(cls: type) -> list[str]:
    """Return the methods of `cls` whose name and parameters are those of an update.

    If there are none, return those of any name that take a whole transition and use a Q-table.
    """
    methods = {name: [parameter.name for parameter in parameters] for name, parameters in list_methods(cls).items()}
    return [name for name in methods if is_update_method(name, methods[name])] or [
        name
        for name in methods
        if {"state", "action", "reward", "next_state"}.issubset(assign_transition_roles(methods[name]).values())
        if list_tables(cls, trace_usage(cls, [name]))
    ]


def _build_call(
    name: str, parameters: Sequence[inspect.Parameter], roles: Mapping[str, str], script: Script
) -> CallSpec:
    """Return the call of the method `name`, with a role or a value for the `parameters` that `roles` lacks."""
    script_values = script.find_arguments(name, [parameter.name for parameter in parameters])
    all_roles = {}
    constants = {}
    for parameter in parameters:
        role = roles.get(parameter.name) or find_role(parameter.name, conventions.METHOD_PARAMETERS)
        hyperparameter = find_role(parameter.name, conventions.HYPERPARAMETERS)
        if hyperparameter in METHOD_HYPERPARAMETERS and parameter.default is not None:
            role = role or hyperparameter
        if role and parameter.kind not in VARIADIC_KINDS:
            all_roles[parameter.name] = role
        elif is_number(script_values.get(parameter.name)):
            constants[parameter.name] = script_values[parameter.name]
        elif is_required(parameter):
            raise UnknownParameterError(parameter.name)
    return CallSpec(name, all_roles, constants)


def _exclude_callees(cls: type, names: Sequence[str]) -> list[str]:
    """Return those of the methods `names` that none of the others calls."""
    callees = {callee for name in names for callee in trace_usage(cls, [name]).loads if callee != name}
    return [name for name in names if name not in callees]


def _format_forwarding_hint(name: str, parameters: Sequence[inspect.Parameter]) -> str:
    """Return the advice to add a `learn` that calls the method `name`, with … for each argument that is unknown."""
    roles = assign_transition_roles(parameter.name for parameter in parameters)
    arguments = [
        f"{parameter.name}={roles.get(parameter.name, '…').replace('done', 'terminated')}"
        for parameter in parameters
        if parameter.name in roles or is_required(parameter)
    ]
    extra_parameters = "".join(f", {role}" for role in ("truncated", "next_action") if role in roles.values())
    signature = f"{_LEARN_SIGNATURE[:-1]}{extra_parameters})"
    if name == "learn":
        return f"rename it to learn_step, and add `{signature}: self.learn_step({', '.join(arguments)})`"
    return f"add `{signature}: self.{name}({', '.join(arguments)})`"


def explain_missing_update(cls: type) -> str | None:
    """Return why no method of `cls` counts as its update, or None if it has no such name and no Q-table."""
    methods = {
        name: parameters
        for name, parameters in list_methods(cls).items()
        if matches_pattern(name, conventions.UPDATE_METHOD) and name != "step"
    }
    if not methods:
        tables = [name for name in trace_usage(cls, ["__init__"]).stores if matches_pattern(name, _TABLE_PATTERN)]
        problem = f"{cls.__name__} has the table {min(tables, default='')}, but no method that takes a transition"
        return f"{problem}; {_MOVE_UPDATE_HINT}" if tables else None
    name = max(methods, key=lambda name: len(assign_transition_roles(item.name for item in methods[name])))
    names = [parameter.name for parameter in methods[name]]
    roles = assign_transition_roles(names).values()
    problem = f"{cls.__name__}.{name}({', '.join(names)}) does not name a state, an action and a reward"
    if "reward" not in roles or ("action" not in roles and len(names) == len(roles)) or len(names) < 3:
        return f"{problem}; {_MOVE_UPDATE_HINT}"
    return f"{problem}; {_format_forwarding_hint(name, methods[name])}"


def find_update(cls: type, script: Script) -> CallSpec:
    """Return the method of `cls` that learns from a transition, or raise BadInput."""
    names = list_update_methods(cls)
    if not names:
        raise BadInput(explain_missing_update(cls) or f"{cls.__name__} has no update method; add `{_LEARN_SIGNATURE}:`")
    methods = list_methods(cls)
    names = _exclude_callees(cls, names) or names
    preferences = (
        [name for name in names if name == "learn"],
        [name for name in names if script.find_calls(name)],
        [name for name in names if name in conventions.UPDATE_METHOD_NAMES],
        names,
    )
    name = next((preferred[0] for preferred in preferences if len(preferred) == 1), None)
    if name is None:
        hint = _format_forwarding_hint(names[0], methods[names[0]])
        raise BadInput(f"{cls.__name__} has several update methods: {', '.join(names)}; to select one, {hint}")
    roles = assign_transition_roles(parameter.name for parameter in methods[name])
    if "next_state" not in roles.values() and script.is_called_with_none(name):
        raise BadInput(
            f"{cls.__name__}.{name} relies on a last call with None to finish an episode, which Qscope does not make; "
            f"move the update of one step into `{_LEARN_SIGNATURE[:-1]}, next_action):`"
        )
    try:
        return _build_call(name, methods[name], roles, script)
    except UnknownParameterError as error:
        hint = _format_forwarding_hint(name, methods[name])
        raise BadInput(f"{cls.__name__}.{name} has an unknown parameter {error}; {hint}") from None


def _build_state_call(name: str, parameters: Sequence[inspect.Parameter], script: Script) -> CallSpec | None:
    """Return the call of the method `name` for one state, or None if its `parameters` do not allow one."""
    roles = assign_transition_roles(parameter.name for parameter in parameters)
    if "state" not in roles.values():  # its first other parameter is the state, whatever its name
        names = [item.name for item in parameters if not find_role(item.name, conventions.METHOD_PARAMETERS)]
        if not names or names[0] in roles or find_role(names[0], conventions.HYPERPARAMETERS):
            return None
        roles[names[0]] = "state"
    try:
        call = _build_call(name, parameters, roles, script)
    except UnknownParameterError:
        return None
    return call if set(roles.values()) <= {"state", "action"} else None


def find_getter(cls: type, script: Script) -> CallSpec | None:
    """Return the method of `cls` that returns the Q-values of a state, or the Q-value of a state and an action."""
    calls = [
        call
        for name, parameters in list_methods(cls).items()
        if matches_pattern(name, conventions.VALUE_GETTER) and (call := _build_state_call(name, parameters, script))
        if set(call.roles.values()) <= {"state", "action"}
    ]
    return min(calls, key=lambda call: (call.name != "q_values", len(call.roles)), default=None)


def list_tables(cls: type, update_usage: CodeUsage) -> list[str]:
    """Return the attributes in `update_usage` that have the most conventional names of a Q-table."""
    attributes = sorted(update_usage.loads.keys() - list_methods(cls).keys())
    matches = (
        [name for name in attributes if matches_pattern(name, pattern)] for pattern in conventions.TABLE_ATTRIBUTES
    )
    return next(filter(None, matches), [])


def find_act(cls: type, script: Script) -> CallSpec | None:
    """Return the method of `cls` that selects an action with its own exploration, if it has one."""
    methods = list_methods(cls)
    names = [name for pattern in conventions.ACT_METHODS for name in methods if matches_pattern(name, pattern)]
    calls = [
        call
        for name in dict.fromkeys(names)
        if not re.search("random|best|max", name, re.IGNORECASE)
        if (call := _build_state_call(name, methods[name], script)) and "action" not in call.roles.values()
        if _has_exploration(trace_usage(cls, [name]).names)
    ]
    # A method that only breaks ties at random also passes `_has_exploration`, so prefer one that reads ε.
    outer_names = _exclude_callees(cls, [call.name for call in calls])
    return min(calls, key=lambda call: (not _reads_epsilon(cls, call), call.name not in outer_names), default=None)


def has_next_action_result(cls: type, script: Script, update: CallSpec, act: CallSpec | None) -> bool:
    """Return whether the method `update` returns the result of `act`, which the script does not discard."""
    if not act or "next_action" in update.roles.values() or script.is_result_discarded(update.name):
        return False
    tree = parse_function(list_definitions(cls, update.name)[0])
    act_targets = {
        ast.unparse(target)
        for target, value in list_assignments(tree)
        if isinstance(value, ast.Call) and getattr(value.func, "attr", None) == act.name
    }
    return any(
        isinstance(node, ast.Return) and node.value and ast.unparse(node.value) in act_targets
        for node in ast.walk(tree)
    )


def _has_exploration(names: Iterable[str]) -> bool:
    return any(map(_EXPLORATION_WORDS.search, names))


def _reads_epsilon(cls: type, call: CallSpec) -> bool:
    return "epsilon" in call.roles.values() or has_role(trace_usage(cls, [call.name]).names, "epsilon")


def has_role(names: Iterable[str], hyperparameter: str) -> bool:
    """Return whether one of `names` is a name of `hyperparameter`."""
    return any(find_role(name, conventions.HYPERPARAMETERS) == hyperparameter for name in names)


def find_hooks(cls: type, script: Script, update: CallSpec, step_usage: CodeUsage) -> list[CallSpec]:
    """Return the methods of `cls` that a training loop calls between steps, such as the decay of ε.

    Those in `step_usage` are left out, and so are those that the script's own loop around `update` never calls.
    """
    methods = list_methods(cls)
    has_training_loop = script.is_called_in_loop(update.name)
    names = [
        name
        for name in methods
        if matches_pattern(
            name, f"{conventions.DECAY_METHOD}|{conventions.EPISODE_END_METHOD}|{conventions.EPISODE_START_METHOD}"
        )
        if name not in ("update", "step", update.name) and name not in step_usage.loads
        if script.find_calls(name) or not has_training_loop
        if not matches_pattern(name, conventions.RESET_METHOD) or script.is_called_per_episode(name, update.name)
    ]
    hooks = []
    for name in sorted(
        _exclude_callees(cls, names), key=lambda name: matches_pattern(name, conventions.EPISODE_START_METHOD)
    ):
        try:
            hook = _build_call(name, methods[name], {}, script)
        except UnknownParameterError:
            continue
        if not set(hook.roles.values()).intersection(METHOD_HYPERPARAMETERS):  # otherwise it is a setter
            hooks.append(hook)
    return hooks
