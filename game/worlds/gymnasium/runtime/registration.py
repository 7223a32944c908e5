"""Find the environment in a user's module, and the Gymnasium registration that the module makes for it."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec

from qscope.game.worlds.validation import BadInput, create_unknown_name_error

from .wrappers import extends_library_class

DEFAULT_FACTORY_NAME = "make_env"


class EntryPoint(NamedTuple):
    title: str  # the Name of FILE.py:Name
    constructor: Callable[..., Any] | EnvSpec


def _bind_entry_point(spec: EnvSpec, module: ModuleType, path: Path) -> EnvSpec:
    """Replace a "module:Name" entry point that refers to `module`, which Gymnasium would import a second time."""
    if isinstance(spec.entry_point, str):
        module_name, _, name = spec.entry_point.partition(":")
        refers_to_file = module_name in (module.__name__, "__main__") or module_name.rpartition(".")[2] == path.stem
        if refers_to_file and hasattr(module, name):
            return replace(spec, entry_point=getattr(module, name))
    return spec


def _is_defined_in(value: Any, module: ModuleType) -> bool:
    return getattr(value, "__module__", None) == module.__name__


def _needs_no_arguments(function: Any) -> bool:
    return inspect.isfunction(function) and function.__code__.co_argcount == len(function.__defaults__ or ())


def _has_observation_space(cls: type) -> bool:
    """Return whether `cls` extends `Env` or sets an observation space, unlike a game or an agent with a `step`."""
    names = getattr(getattr(cls.__init__, "__code__", None), "co_names", ())  # type: ignore[misc]
    return extends_library_class(cls, "Env") or hasattr(cls, "observation_space") or "observation_space" in names


def _apply_registration(
    name: str, constructor: Callable[..., Any], specs: list[EnvSpec], path: Path, is_saved: bool
) -> EntryPoint:
    matches = [spec for spec in specs if spec.entry_point is constructor]
    if len(matches) > 1:
        default_specs = [spec for spec in matches if not spec.kwargs]
        if len(default_specs) != 1 and not is_saved:
            env_ids = ", ".join(spec.id for spec in matches)
            raise BadInput(f"{path} registers {name} as {env_ids}; name one, as in {path.name}:{matches[0].id}")
        matches = default_specs
    return EntryPoint(name, matches[0] if matches else constructor)


def find_entry_point(
    module: ModuleType, path: Path, name: str | None, new_specs: list[EnvSpec], is_saved: bool
) -> EntryPoint:
    """Return the class, function or registered id `name` of `module`, or its only environment if `name` is None.

    `new_specs` were registered while `path` ran. With `is_saved`, `name` comes from a save and is never ambiguous.
    """
    specs = [_bind_entry_point(spec, module, path) for spec in new_specs]
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type)
        and _is_defined_in(value, module)
        and hasattr(value, "step")
        and hasattr(value, "reset")
    }
    local_specs = [spec for spec in specs if _is_defined_in(spec.entry_point, module)]
    if name:
        if callable(getattr(module, name, None)):
            return _apply_registration(name, getattr(module, name), specs, path, is_saved)
        for spec in specs:
            if spec.id == name:
                return EntryPoint(name, spec)
        raise BadInput(
            f"{path}: {create_unknown_name_error('environment', name, [*classes, *(spec.id for spec in local_specs)])}"
        )
    env_classes = [value for value in classes.values() if not extends_library_class(value, "Wrapper")]
    env_classes = list(filter(_has_observation_space, env_classes)) or env_classes
    factory = getattr(module, DEFAULT_FACTORY_NAME, None)
    if callable(factory) and not (env_classes or local_specs):  # ids that an imported package registers do not count
        return EntryPoint(DEFAULT_FACTORY_NAME, factory)
    if _needs_no_arguments(factory):  # it usually adds wrappers, which change the score
        other_name = env_classes[-1].__name__ if env_classes else local_specs[0].id
        raise BadInput(
            f"{path} defines both {DEFAULT_FACTORY_NAME} and {other_name}; "
            f"name one, as in {path.name}:{DEFAULT_FACTORY_NAME} or {path.name}:{other_name}"
        )
    candidates = local_specs if env_classes else specs
    if len(env_classes) <= 1 and len(candidates) == 1 and candidates[0].entry_point not in env_classes:
        return EntryPoint(candidates[0].id, candidates[0])  # a factory function, or a class from another file
    if len(env_classes) == 1:
        return _apply_registration(env_classes[0].__name__, env_classes[0], specs, path, is_saved)
    if not classes:
        raise BadInput(f"{path} has no Gymnasium environment; define a class with reset and step, or make_env()")
    raise BadInput(
        f"{path} has several environments; name one of {', '.join(classes)}, as in {path.name}:{[*classes][-1]}"
    )
