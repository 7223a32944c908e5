"""The `register` and `make` functions of the `gym` package, on Gymnasium's registry."""

import importlib
import linecache
import re
import sys
from collections import UserDict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from .wrappers import OldApiView, TimeLimit

SHARED_OPTIONS = ("reward_threshold", "nondeterministic", "max_episode_steps", "kwargs")
LIMIT_TAG = "wrapper_config.TimeLimit.max_episode_steps"
# Code for Gym 0.26 unpacks five values from `step` or two from `reset`, or declares a seed for `reset`.
_NEW_API_PATTERN = re.compile(
    r"^[ \t]*(\w+, *){4}\w+ *=.*\.step\(|^[ \t]*\w+, *\w+ *=.*\.reset\(|\.reset\(.*\)\[0\]|def reset\(.*\boptions\b",
    re.MULTILINE,
)


class Registry(UserDict[str, EnvSpec]):
    """Gymnasium's registry, with the members that Gym's had before it became a dict."""

    def __init__(self) -> None:
        self.data = gymnasium.registry
        self.env_specs = gymnasium.registry

    def all(self) -> Iterable[EnvSpec]:
        """Return every registration."""
        return self.data.values()


def register(id: str, entry_point: Any = None, **options: Any) -> None:
    """Register `entry_point` as `id`, with those of `options` that Gymnasium also has."""
    if old_limit := options.get("timestep_limit") or (options.get("tags") or {}).get(LIMIT_TAG):
        options.setdefault("max_episode_steps", old_limit)
    gymnasium.register(id, entry_point, **{name: options[name] for name in SHARED_OPTIONS if name in options})


def make(id: str, max_episode_steps: int | None = None, disable_env_checker: Any = None, **args: Any) -> Any:
    """Return the environment `id` with `args` and `max_episode_steps`. `disable_env_checker` has no effect.

    One of Gymnasium's own environments has the signatures of Gym 0.21, unless the calling file uses those of 0.26.
    """
    module_name, _, env_id = id.rpartition(":")
    if module_name:
        importlib.import_module(module_name)
    spec = gymnasium.spec(env_id)
    creator: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    env = creator(**{**deepcopy(spec.kwargs), **args})
    limit = max_episode_steps or spec.max_episode_steps
    getattr(env, "unwrapped", env).spec = replace(spec, max_episode_steps=limit)
    if type(env).__module__.startswith(("gymnasium.", "ale_py.")):
        calling_source = "".join(linecache.getlines(sys._getframe(1).f_code.co_filename))
        env = env if _NEW_API_PATTERN.search(calling_source) else OldApiView(env)
    return TimeLimit(env, limit) if limit else env
