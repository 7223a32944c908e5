"""A substitute for the `gym` package in a worker: Gymnasium, plus what Gym had in any version and Gymnasium lacks.

It takes precedence over an installed `gym`, since no single version runs every old file, and none supports NumPy 2.
"""

import importlib
import importlib.util
import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from qscope.isolation.server import is_worker_process

from . import core, registration, seeding, spaces, wrappers

# The names that NumPy has removed, and the current name of each.
NUMPY_ALIASES = {
    "float": "float64",
    "float_": "float64",
    "int": "int64",
    "bool8": "bool_",
    "object": "object_",
    "str": "str_",
    "Inf": "inf",
    "infty": "inf",
    "NaN": "nan",
    "product": "prod",
    "alltrue": "all",
    "round_": "round",
}
_BUILTIN_ALIASES = {"float": float, "int": int, "object": object, "str": str}


def _ignore_call(*args: Any, **kwargs: Any) -> None:
    return


def _hash_seed(seed: int | None = None, max_bytes: int = 8) -> int:
    return int.from_bytes(seeding.create_generator(seed)[0].bytes(max_bytes))


_BASE_CLASSES = {
    "Env": core.Env,
    "GoalEnv": core.Env,
    "Wrapper": core.Wrapper,
    "ObservationWrapper": core.ObservationWrapper,
    "RewardWrapper": core.RewardWrapper,
    "ActionWrapper": core.ActionWrapper,
}
_REGISTRATION = {"register": registration.register, "make": registration.make, "registry": registration.Registry()}
_WRAPPERS_BY_MODULE: dict[str, dict[str, Any]] = {
    "time_limit": {"TimeLimit": wrappers.TimeLimit},
    "flatten_observation": {"FlattenObservation": wrappers.FlattenObservation},
    "frame_stack": {"FrameStack": wrappers.FrameStack},
    "transform_observation": {"TransformObservation": wrappers.TransformObservation},
    "transform_reward": {"TransformReward": wrappers.TransformReward},
    "monitor": {"Monitor": wrappers.PassiveWrapper},
    "record_video": {"RecordVideo": wrappers.PassiveWrapper},
    "record_episode_statistics": {"RecordEpisodeStatistics": wrappers.PassiveWrapper},
    "order_enforcing": {"OrderEnforcing": wrappers.PassiveWrapper},
}
# By module, the attributes that differ from those of the Gymnasium module with the same path.
OVERRIDES: dict[str, dict[str, Any]] = {
    "gym": {**_BASE_CLASSES, **_REGISTRATION, "__version__": "0.26.2"},
    "gym.core": _BASE_CLASSES,
    "gym.envs": _REGISTRATION,
    "gym.envs.registration": _REGISTRATION,
    "gym.envs.classic_control.rendering": {},  # files import it at the top, and need it only to render
    "gym.envs.toy_text.discrete": {"DiscreteEnv": core.DiscreteEnv, "categorical_sample": core.sample_categorical},
    "gym.logger": {
        **dict.fromkeys(("set_level", "setLevel", "debug", "info"), _ignore_call),
        "DEBUG": 10,
        "INFO": 20,
        "WARN": 30,
        "ERROR": 40,
        "DISABLED": 50,
    },
    "gym.spaces": {"Box": spaces.Box, "Discrete": spaces.Discrete},
    "gym.spaces.box": {"Box": spaces.Box},
    "gym.spaces.discrete": {"Discrete": spaces.Discrete},
    "gym.utils.seeding": {
        "np_random": seeding.create_generator,
        "RandomNumberGenerator": seeding.LegacyGenerator,
        "hash_seed": _hash_seed,
        "create_seed": _hash_seed,
    },
    "gym.wrappers": {name: value for members in _WRAPPERS_BY_MODULE.values() for name, value in members.items()},
    **{f"gym.wrappers.{name}": members for name, members in _WRAPPERS_BY_MODULE.items()},
}


def _import_counterpart(module_name: str) -> ModuleType | None:
    """Return the Gymnasium module with the path of `module_name`, or None if there is none."""
    name = module_name.replace("gym", "gymnasium", 1)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not name.startswith(error.name or ""):
            raise
        return None


def _get_attribute(module_name: str, name: str) -> Any:
    submodule_name = f"{module_name}.{name}"
    if submodule_name not in OVERRIDES:
        counterpart = _import_counterpart(module_name)
        if (name == "__all__" or not name.startswith("__")) and hasattr(counterpart, name):
            value = getattr(counterpart, name)
            if not (isinstance(value, ModuleType) and value.__name__.startswith("gymnasium.")):
                return value
        if name.startswith("_") or not _import_counterpart(submodule_name):
            raise AttributeError(f"{submodule_name} belongs to the old Gym, and has no equivalent in Gymnasium")
    return importlib.import_module(submodule_name)


class _GymImporter:
    """The finder and loader of `gym` and its submodules."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] == "gym" and (name in OVERRIDES or _import_counterpart(name)):
            return importlib.util.spec_from_loader(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(OVERRIDES.get(module.__name__, {}), __getattr__=partial(_get_attribute, module.__name__))
        for alias, name in NUMPY_ALIASES.items():
            vars(np).setdefault(alias, _BUILTIN_ALIASES.get(alias, getattr(np, name)))


_IMPORTER = _GymImporter()


def install_gym_substitute() -> None:
    """Make `import gym` load the substitute, if this is a worker that has not imported an installed `gym`."""
    if is_worker_process() and "gym" not in sys.modules and _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
