"""Inspect and adjust the wrappers around an environment, at any depth."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import gymnasium

from qscope.game.worlds.validation import BadInput

# The module prefixes of an installed `gym`, and of Qscope's substitute for it.
GYM_MODULES = ("gym.", f"{__package__}.old_gym.")
LIBRARY_MODULES = ("gymnasium.", *GYM_MODULES)


def is_library_code(value: Any) -> bool:
    """Return whether the class or function `value` is defined by Gymnasium or by `gym`."""
    return str(getattr(value, "__module__", "")).startswith(LIBRARY_MODULES)


def is_gym_class(cls: type) -> bool:
    """Return whether `cls` derives from a class of `gym`."""
    return any(base.__module__.startswith(GYM_MODULES) for base in cls.__mro__)


@lru_cache(maxsize=256)  # every reset asks
def _list_library_bases(cls: Any) -> frozenset[str]:
    return frozenset(base.__name__ for base in cls.__mro__ if is_library_code(base))


def extends_library_class(cls: Any, name: str) -> bool:
    """Return whether `cls` derives from the class `name` of Gymnasium or of `gym`."""
    return name in _list_library_bases(cls)


def is_wrapper(layer: Any) -> bool:
    return isinstance(layer, gymnasium.Wrapper) or extends_library_class(type(layer), "Wrapper")


def has_attribute(layer: Any, name: str) -> bool:
    """Return whether `layer` has the attribute `name`, without evaluating a property as `hasattr` would."""
    return hasattr(type(layer), name) or name in getattr(layer, "__dict__", ())


def iterate_layers(env: Any) -> Iterator[Any]:
    """Yield `env` and every wrapper and environment inside it, outermost first."""
    yield env
    while is_wrapper(env):
        env = env.env
        yield env


def _find_wrappers(env: Any, class_name: str) -> list[Any]:
    return [layer for layer in iterate_layers(env) if extends_library_class(type(layer), class_name)]


def has_wrapper(env: Any, class_name: str) -> bool:
    return bool(_find_wrappers(env, class_name))


def holds_resources(env: Any) -> bool:
    """Return whether a layer of `env` overrides `close`, which suggests that it owns a process or a connection."""
    methods = [getattr(type(layer), "close", None) for layer in iterate_layers(env)]
    return any(method and not is_library_code(method) for method in methods)


def reject_running_statistics(env: Any, title: str) -> None:
    """Raise BadInput, naming `title`, if `env` has a normalizing wrapper.

    Each copy would keep its own running statistics, so returns would not be reproducible.
    """
    for class_name in "NormalizeObservation", "NormalizeReward":
        for layer in _find_wrappers(env, class_name):
            hint = "remove that wrapper, since dqn normalizes its inputs and values itself"
            raise BadInput(f"{title} is wrapped in {type(layer).__name__}, whose statistics change as it runs; {hint}")


def get_time_limit(env: Any) -> int | None:
    """Return the smallest step limit that any layer of `env` declares."""
    limits = [getattr(layer, "_max_episode_steps", None) for layer in iterate_layers(env)]
    spec_limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    return min((int(limit) for limit in limits if limit and math.isfinite(limit)), default=spec_limit)


def has_time_limit_expired(env: Any) -> bool:
    limits = _find_wrappers(env, "TimeLimit")
    return any((limit._elapsed_steps or 0) >= limit._max_episode_steps for limit in limits)


def scale_time_limits(env: Any, requested_limit: int, native_limit: int) -> None:
    """Scale every TimeLimit in `env`, so that episodes of `native_limit` outer steps last `requested_limit`.

    The wrappers stay, since one outside them may repeat actions or react to `truncated`.
    """
    for layer in _find_wrappers(env, "TimeLimit"):
        layer._max_episode_steps = -(-layer._max_episode_steps * requested_limit // native_limit)
