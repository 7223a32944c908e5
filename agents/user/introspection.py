"""Introspection of a user's file and learner class."""

import linecache
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType

from qscope.core import learner_conventions as conventions
from qscope.core.errors import BadInput
from qscope.core.learner_conventions import assign_transition_roles, find_role, matches_pattern
from qscope.isolation.activity import USER_CODE_ERRORS
from qscope.isolation.randomness import RngState, seed_new_generators, use_rng_state
from qscope.isolation.server import claim_process
from qscope.isolation.user_files import format_user_error, run_user_file

from . import members
from .arguments import (
    CONSTRUCTOR_METHODS,
    FROM_QSCOPE,
    find_stored_arguments,
    get_keyword_parameters,
    inspect_constructor,
    list_config_hyperparameters,
    list_embedded_hyperparameters,
    list_method_hyperparameters,
    name_settings,
    to_setting_name,
)
from .code_usage import CodeUsage, get_global_variables, list_methods, trace_usage
from .members import VARIADIC_KINDS, has_role, is_number, is_required
from .script import Script
from .spec import LEARN_PARAMETERS, CallSpec, Exploring, LearnerArgument, LearnerSpec

_NATIVE_ROLES = {"actions": "action_count", "seed": "seed"}
_GLOBAL_ROLES = ("env", "action_count", "state_count")


def load_learner_spec(path: Path, name: str | None = None) -> LearnerSpec:
    """Run the file `path`, in a worker, and return its learner `name` or its only one."""
    if not path.is_file():
        raise BadInput(f"{path}: no such file; check the path")
    claim_process(path)
    linecache.checkcache(str(path))
    try:
        with use_rng_state(RngState.from_seed(0)), seed_new_generators(0):
            module = run_user_file(path, "learner", name)
    except USER_CODE_ERRORS as error:
        raise BadInput(format_user_error(error)) from None
    defined_classes = {
        key: candidate
        for key, candidate in vars(module).items()
        if isinstance(candidate, type) and (candidate.__module__ == module.__name__ or key == name)
    }
    classes = {key: candidate for key, candidate in defined_classes.items() if _is_learner_class(candidate)}
    # A class with a subclass among `classes` is not the learner.
    leaf_classes = {
        candidate: key
        for key, candidate in classes.items()
        if not any(candidate in other_class.__mro__[1:] for other_class in classes.values())
    }
    if not classes:
        problem = next(filter(None, map(members.explain_missing_update, reversed(defined_classes.values()))), None)
        hint = "define a class with q_values(self, state) and learn(self, …)"
        raise BadInput(f"{path}: {problem}" if problem else f"{path} has no learner; {hint}")
    if name not in classes and (name or len(leaf_classes) > 1):
        problem = f"no learner {name}" if name else "several learners"
        raise BadInput(f"{path} has {problem}; name one of {', '.join(classes)}, as in {path.name}:{[*classes][-1]}")
    try:
        return inspect_learner_class(classes[name] if name else next(iter(leaf_classes)), module)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _has_native_methods(cls: type) -> bool:
    return callable(getattr(cls, "learn", None)) and callable(getattr(cls, "q_values", None))


def _is_learner_class(cls: type) -> bool:
    return _has_native_methods(cls) or bool(members.list_update_methods(cls))


def inspect_learner_class(cls: type, module: ModuleType | None = None) -> LearnerSpec:
    """Return the description of `cls`, whose file ran as `module`. Raise BadInput if it is ambiguous or incomplete."""
    return _inspect_native_class(cls, module) or _inspect_conventional_class(cls, module)


def _inspect_native_class(cls: type, module: ModuleType | None) -> LearnerSpec | None:
    """Return the description of `cls` if it has Qscope's own form, and otherwise None."""
    if not _has_native_methods(cls):
        return None
    init_parameters = [item for item in get_keyword_parameters(cls) if item.kind not in VARIADIC_KINDS]
    learn_parameters = get_keyword_parameters(cls.learn)[1:]  # type: ignore[attr-defined]
    requested_names = {parameter.name for parameter in learn_parameters}
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in learn_parameters):
        requested_names.update(LEARN_PARAMETERS[:-1])
    if (
        any(is_required(item) and item.name not in _NATIVE_ROLES for item in init_parameters)
        or any(is_required(item) and item.name not in LEARN_PARAMETERS for item in learn_parameters)
        or assign_transition_roles(requested_names).keys() - set(LEARN_PARAMETERS)  # such as `done=False`
        or requested_names.isdisjoint(LEARN_PARAMETERS)
    ):
        return None
    stored = find_stored_arguments(cls)
    arguments = {
        to_setting_name(item.name): LearnerArgument(item.name, item.default, stored.get(item.name), item.name in stored)
        for item in init_parameters
        if item.name not in _NATIVE_ROLES
    }
    roles = {item.name: _NATIVE_ROLES[item.name] for item in init_parameters if item.name in _NATIVE_ROLES}
    update = CallSpec("learn", {name: name for name in LEARN_PARAMETERS if name in requested_names})
    act = CallSpec("act") if callable(getattr(cls, "act", None)) else None
    return LearnerSpec(cls, module, CallSpec("__init__", roles), arguments, update, Exploring(act))


def _find_value_sources(
    cls: type, script: Script, update: CallSpec, update_usage: CodeUsage
) -> tuple[CallSpec | None, str | None]:
    """Return the getter and the table attribute of `cls`. Raise BadInput if it has neither."""
    getter = members.find_getter(cls, script)
    tables = members.list_tables(cls, update_usage)
    if getter or len(tables) == 1:
        return getter, tables[0] if len(tables) == 1 else None
    attributes = sorted(
        name
        for name in update_usage.loads.keys() - list_methods(cls).keys()
        if not find_role(name, {**conventions.HYPERPARAMETERS, **conventions.WORLD_PARAMETERS})
    )
    if tables:
        problem = f"several tables: {', '.join(tables)}"
        expression = f"({' + '.join(f'self.{name}[state]' for name in tables)}) / {len(tables)}"
    else:
        attribute_text = ", ".join(attributes) or "none"
        problem = f"no attribute or method with a usual name for Q-values ({update.name} uses {attribute_text})"
        expression = f"self.{attributes[0]}[state]" if len(attributes) == 1 else "…"
    hint = f"add `def get_q_values(self, state): return {expression}`, with a value for each action"
    raise BadInput(f"{cls.__name__} has {problem}; {hint}")


def _find_actor(cls: type, script: Script) -> Exploring:
    """Return the acting method of `cls`, or else that of the only class in its file that acts on a given table."""
    if act := members.find_act(cls, script):
        return Exploring(act)
    explorers = [
        Exploring(act, candidate)
        for candidate in get_global_variables(cls).values()
        if isinstance(candidate, type)
        and candidate.__module__ == cls.__module__
        and script.find_calls(candidate.__name__)
        if (act := members.find_act(candidate, script)) and "table" in act.roles.values()
    ]
    return explorers[0] if len(explorers) == 1 else Exploring()


def _is_scheduled_by_qscope(
    arguments: list[LearnerArgument], script: Script, usage: CodeUsage, constructor_usage: CodeUsage, acts: bool
) -> bool:
    """Return whether the class expects ε to decay, and the methods with `usage` cannot do so by themselves."""
    decay_arguments = [argument for argument in arguments if has_role([argument.name], "epsilon_decay")]
    decays_itself = has_role(usage.stores, "epsilon") or has_role(usage.names, "epsilon_decay")
    if decays_itself:
        return not acts or any(argument.default_source == FROM_QSCOPE for argument in decay_arguments)
    return (
        bool(decay_arguments)
        or has_role(constructor_usage.stores, "epsilon_decay")
        or has_role(script.list_scheduled_attributes(), "epsilon")
    )


def _inspect_conventional_class(cls: type, module: ModuleType | None) -> LearnerSpec:
    script = Script(cls)
    update = members.find_update(cls, script)
    get_keyword_parameters(getattr(cls, update.name))
    update_usage = trace_usage(cls, [update.name])
    getter, table = _find_value_sources(cls, script, update, update_usage)
    exploring = _find_actor(cls, script)
    if exploring.act and "epsilon" in exploring.act.roles.values():  # the script owns ε and its schedule
        exploring = Exploring()
    own_act = None if exploring.explorer_class else exploring.act
    step_methods = [call.name for call in (update, getter, own_act) if call]
    hooks = members.find_hooks(cls, script, update, trace_usage(cls, step_methods))
    usage = trace_usage(cls, [*step_methods, *(hook.name for hook in hooks)])
    constructor_usage = trace_usage(cls, CONSTRUCTOR_METHODS)

    constructor = inspect_constructor(cls, script, usage, "constructor")
    arguments = list(constructor.arguments)
    if exploring.explorer_class and exploring.act:
        explorer_usage = trace_usage(exploring.explorer_class, [exploring.act.name])
        explorer = inspect_constructor(exploring.explorer_class, script, explorer_usage, "explorer")
        exploring = replace(exploring, explorer_constructor=explorer.call)
        arguments += explorer.arguments
    arguments += list_embedded_hyperparameters(cls, script, constructor, usage, module is not None)
    arguments += list_config_hyperparameters(cls, constructor, usage)
    arguments += list_method_hyperparameters(cls, script, update)
    if _is_scheduled_by_qscope(arguments, script, usage, constructor_usage, exploring.act is not None):
        hooks = [hook for hook in hooks if not has_role(trace_usage(cls, [hook.name]).stores, "epsilon")]
        arguments = [
            argument
            for argument in arguments
            if find_role(argument.name, conventions.HYPERPARAMETERS) not in ("epsilon_decay", "epsilon_min")
            if argument.target != "explorer"
        ]
        exploring = Exploring(is_scheduled_by_qscope=True)
    step_hooks = tuple(hook for hook in hooks if script.is_called_beside(hook.name, update.name))
    exploring = replace(
        exploring,
        step_hooks=step_hooks,
        episode_hooks=tuple(hook for hook in hooks if hook not in step_hooks),
        is_epsilon_learned_from=has_role([*update_usage.names, *update.roles], "epsilon"),
    )

    global_variables = get_global_variables(cls)
    global_names = sorted(usage.global_names | constructor_usage.global_names)
    functions = [name for name in update_usage.global_names if isinstance(global_variables.get(name), FunctionType)]
    literals = {*usage.literals, *constructor_usage.literals}
    literals.update(filter(is_number, map(global_variables.get, global_names)))  # type: ignore[arg-type]
    return LearnerSpec(
        cls,
        module,
        constructor.call,
        dict(name_settings(arguments)),
        update,
        exploring,
        is_native=False,
        getter=getter,
        table=table,
        is_result_stored=script.is_result_stored(update.name),
        returns_next_action=members.has_next_action_result(cls, script, update, own_act and exploring.act),
        key_functions=tuple(
            name
            for name in sorted({*functions, *(update_usage.loads.keys() & list_methods(cls).keys())})
            if matches_pattern(name, conventions.KEY_FUNCTION)
        ),
        label_variables=tuple(
            name for name in sorted({*usage.loads, *global_names}) if matches_pattern(name, conventions.ACTION_LABELS)
        ),
        world_globals={
            name: role
            for name in (global_names if module and vars(module) is global_variables else ())
            if (role := find_role(name, conventions.WORLD_PARAMETERS)) in _GLOBAL_ROLES
            if not isinstance(global_variables.get(name), ModuleType | type | FunctionType)
        },
        log_attributes=tuple(name for name, count in usage.loads.items() if usage.appends[name] == count),
        literals=tuple(sorted(literals)),
    )
