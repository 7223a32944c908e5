"""Finding the hyperparameters of a learner class, and a value for each required argument of its constructor."""

import ast
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from qscope.core.errors import BadInput
from qscope.core.learner_conventions import HYPERPARAMETER_DEFAULTS, HYPERPARAMETERS, WORLD_PARAMETERS, find_role

from .code_usage import CodeUsage, get_global_variables, list_definitions, list_methods, trace_usage
from .members import METHOD_HYPERPARAMETERS, VARIADIC_KINDS, is_number, is_required
from .script import Script, UnknownValueError, list_assignments, parse_function
from .settings import is_serializable, is_usable_name
from .spec import ArgumentTarget, CallSpec, LearnerArgument

FROM_SCRIPT = "in the script"
FROM_QSCOPE = "by Qscope's default"
CONSTRUCTOR_METHODS = ("__init__", "__post_init__")


class Constructor(NamedTuple):
    call: CallSpec
    arguments: list[LearnerArgument]


def get_keyword_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return the parameters of `function`. Raise BadInput if one cannot be passed by keyword."""
    parameters = list(inspect.signature(function).parameters.values())
    if any(parameter.kind == parameter.POSITIONAL_ONLY and parameter.name != "self" for parameter in parameters):
        raise BadInput(
            f"{function.__name__} has positional-only parameters; arguments are passed by keyword, so remove the /"
        )
    return parameters


def to_setting_name(name: str) -> str:
    return name.strip("_").lower()


def find_stored_arguments(cls: type) -> dict[str, str]:
    """Return the attribute of each argument that `cls.__init__` only stores, as in `self.alpha = alpha`."""
    if dataclasses.is_dataclass(cls) and not hasattr(cls, "__post_init__"):
        return {field.name: field.name for field in dataclasses.fields(cls)}
    tree = parse_function(cls.__init__)  # type: ignore[misc]
    stored = {
        value.id: target.attr
        for target, value in list_assignments(tree)
        if isinstance(target, ast.Attribute) and isinstance(value, ast.Name)
    }
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
    attributes = [node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    return {
        name: attribute for name, attribute in stored.items() if names.count(name) == attributes.count(attribute) == 1
    }


def _list_attribute_assignments(cls: type) -> dict[str, ast.expr]:
    """Return the expression that the constructors of `cls` and its bases last assign to each attribute."""
    return {
        target.attr: value
        for name in CONSTRUCTOR_METHODS
        for function in reversed(list_definitions(cls, name))
        for target, value in list_assignments(parse_function(function))
        if isinstance(target, ast.Attribute) and getattr(target.value, "id", None) == "self"
    }


def _list_constructor_parameters(cls: type) -> list[inspect.Parameter]:
    """Return the named parameters of the constructor of `cls`, and of each base to which `**kwargs` passes them."""
    parameters = get_keyword_parameters(cls)
    definitions = list_definitions(cls, "__init__")
    for function, base_function in zip(definitions, definitions[1:], strict=False):
        if not function.__code__.co_flags & inspect.CO_VARKEYWORDS:
            break
        names = {"self", *(parameter.name for parameter in parameters)}
        parameters += [item for item in get_keyword_parameters(base_function) if item.name not in names]
    return [parameter for parameter in parameters if parameter.kind not in VARIADIC_KINDS]


def inspect_constructor(cls: type, script: Script, usage: CodeUsage, target: ArgumentTarget) -> Constructor:
    """Return what to pass to the constructor of `cls`, whose methods in training have `usage`.

    Its hyperparameters get `target`. Raise BadInput if a required argument that matters has no known value.
    """
    parameters = _list_constructor_parameters(cls)
    script_values = script.find_arguments(cls.__name__, [parameter.name for parameter in parameters])
    only_stored = find_stored_arguments(cls)
    constructor_loads = trace_usage(cls, CONSTRUCTOR_METHODS).loads
    assignments = _list_attribute_assignments(cls)
    roles = {}
    constants = {}
    arguments = []
    for parameter in parameters:
        name = parameter.name
        if role := find_role(name, WORLD_PARAMETERS):
            roles[name] = role
            continue
        # Of `self.epsilon_start = self.epsilon = epsilon_start`, the attribute that decays is the current value.
        attributes = [attribute for attribute, value in assignments.items() if getattr(value, "id", None) == name]
        attribute = only_stored.get(name) or min(attributes, key=lambda item: item not in usage.stores, default=None)
        hyperparameter = find_role(name, HYPERPARAMETERS)
        is_adjustable = name in only_stored and attribute not in constructor_loads
        is_unused = is_adjustable and attribute not in usage.loads and not hyperparameter
        default = parameter.default
        source = ""
        if is_number(script_values.get(name)):
            source = FROM_SCRIPT if script_values[name] != default else ""
            default = script_values[name] if isinstance(script_values[name], int) else float(script_values[name])
        elif is_required(parameter) and (name in script_values or is_unused):
            constants[name] = script_values.get(name)
            continue
        elif is_required(parameter) and hyperparameter:
            default = HYPERPARAMETER_DEFAULTS[hyperparameter]
            source = FROM_QSCOPE
        elif is_required(parameter):
            raise BadInput(
                f"the argument {name} of {cls.__name__} has no default, and the file gives it no single value; "
                f"write `{name}=…` in __init__, with the value to use"
            )
        if source:
            constants[name] = default
        if not is_unused:
            arguments.append(LearnerArgument(name, default, attribute, is_adjustable, target, source))
    return Constructor(CallSpec("__init__", roles, constants), arguments)


def list_embedded_hyperparameters(
    cls: type, script: Script, constructor: Constructor, usage: CodeUsage, has_module: bool
) -> list[LearnerArgument]:
    """Return the α, γ and ε that `usage` reads from attributes that no argument sets, as in `self.alpha = 0.1`.

    With `has_module`, the file's variables belong to the learner, so its global constants count too.
    """
    variables = {
        "kwargs": {},
        **{item.name: item.default for item in constructor.arguments},
        **constructor.call.constants,
    }
    argument_attributes = {argument.attribute for argument in constructor.arguments}
    assignments = _list_attribute_assignments(cls)
    arguments = []
    for name in sorted(usage.loads.keys() - argument_attributes):
        if find_role(name, HYPERPARAMETERS) in METHOD_HYPERPARAMETERS:
            with suppress(UnknownValueError):
                value = (
                    script.evaluate(assignments[name], variables) if name in assignments else getattr(cls, name, None)
                )
                arguments.append(LearnerArgument(name, value, name, True, "attribute"))
    global_variables = get_global_variables(cls)
    for name in sorted(usage.global_names) if has_module else ():
        if find_role(name, HYPERPARAMETERS) in METHOD_HYPERPARAMETERS:
            arguments.append(LearnerArgument(name, global_variables.get(name), name, True, "global"))
    return [argument for argument in arguments if is_number(argument.default)]


def get_config_fields(config: Any) -> dict[str, Any]:
    """Return the mutable dict that holds the fields of `config`, which is a dict or any other object."""
    return config if isinstance(config, dict) else getattr(config, "__dict__", {})


def list_config_hyperparameters(cls: type, constructor: Constructor, usage: CodeUsage) -> list[LearnerArgument]:
    """Return the α and γ that `usage` reads from an object that is passed to `constructor`, as in `self.config.lr`."""
    values = {parameter.name: parameter.default for parameter in _list_constructor_parameters(cls)}
    return [
        LearnerArgument(name, value, None, False, "config", config_parameter=parameter)
        for parameter, config in (values | dict(constructor.call.constants)).items()
        if not isinstance(config, type)
        for name, value in get_config_fields(config).items()
        if name in usage.names | usage.keys
        and is_number(value)
        and find_role(name, HYPERPARAMETERS) in ("alpha", "gamma")
    ]


def list_method_hyperparameters(cls: type, script: Script, call: CallSpec) -> list[LearnerArgument]:
    """Return the α, γ and ε that are parameters of the method `call`."""
    parameters = list_methods(cls)[call.name]
    script_values = script.find_arguments(call.name, [parameter.name for parameter in parameters])
    arguments = []
    for parameter in parameters:
        if (role := call.roles.get(parameter.name)) in METHOD_HYPERPARAMETERS:
            sources = {FROM_SCRIPT: script_values.get(parameter.name), "": parameter.default}
            source = next((source for source, value in sources.items() if is_number(value)), FROM_QSCOPE)
            default = sources.get(source, HYPERPARAMETER_DEFAULTS[role])
            arguments.append(LearnerArgument(parameter.name, default, None, True, "method", source))
    return arguments


def _find_hyperparameter(argument: LearnerArgument) -> str | None:
    """Return which of α, γ and ε `argument` is, if any."""
    role = find_role(argument.name, HYPERPARAMETERS)
    # An attribute does not identify ε: `self.epsilon = e_greedy` often holds the probability of the greedy action.
    if role is None and (attribute_role := find_role(argument.attribute or "", HYPERPARAMETERS)) != "epsilon":
        role = attribute_role
    is_in_range = is_number(argument.default) and (role == "alpha" or 0 <= argument.default <= 1)
    return role if role in METHOD_HYPERPARAMETERS and is_in_range else None


def name_settings(arguments: Iterable[LearnerArgument]) -> Mapping[str, LearnerArgument]:
    """Return `arguments` by the name of their setting: alpha, gamma or epsilon for any alias, and otherwise their own.

    An argument that cannot be a setting is left out, and keeps its value.
    """
    arguments = list(arguments)
    settings = {}
    for role in METHOD_HYPERPARAMETERS:
        candidates = [argument for argument in arguments if _find_hyperparameter(argument) == role]
        # Of `max_epsilon` and `epsilon`, the shorter name is the current value.
        same_target = [argument for argument in candidates if argument.target == candidates[0].target]
        if same_target:
            settings[role] = min(same_target, key=lambda argument: len(argument.name))
    for argument in arguments:
        name = to_setting_name(argument.name)
        is_new = name not in (*settings, *METHOD_HYPERPARAMETERS) and argument not in settings.values()
        is_passed = argument.target in ("constructor", "explorer")
        if is_new and is_passed and is_serializable(argument.default) and is_usable_name(name, argument.default):
            settings[name] = argument
    return settings
