"""Present an environment with any of the old Gym's signatures as a Gymnasium environment."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from qscope.game.worlds.gymnasium.runtime.wrappers import is_gym_class, is_library_code, iterate_layers

from .results import InvalidResultError, StepTuple, has_info, parse_step
from .seeding import AttributeGenerators, GlobalGenerators, seed_global_generators
from .spaces import convert_space


def accepts_arguments(function: Any, *args: Any, **kwargs: Any) -> bool:
    """Return whether `function` is callable with `args` and `kwargs`, among other arguments."""
    try:
        inspect.signature(function).bind_partial(*args, **kwargs)
    except (TypeError, ValueError):
        return False
    return True


def has_parameter(function: Any, name: str) -> bool:
    """Return whether `function` declares the parameter `name`."""
    return callable(function) and name in inspect.signature(function).parameters


def uses_gym(env: Any) -> bool:
    """Return whether a layer or a space of `env` has a class of the `gym` package."""
    parts = *iterate_layers(env), getattr(env, "observation_space", None), getattr(env, "action_space", None)
    return any(is_gym_class(type(part)) for part in parts)


def _find_seed_method(layers: list[Any]) -> Callable[[int], Any] | None:
    for layer in layers:
        for name in "seed", "_seed":
            method = getattr(type(layer), name, None)
            if method and not is_library_code(method) and accepts_arguments(getattr(layer, name), 0):
                return getattr(layer, name)
    return None


class OldGymAdapter(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The Gymnasium interface of `env`, which needs no base class. `is_exclusive` is that of `GlobalGenerators`."""

    def __init__(self, env: Any, is_exclusive: bool) -> None:
        super().__init__(gymnasium.Env())
        self.env = env
        self.observation_space = convert_space(getattr(env, "observation_space", None))
        self.action_space = convert_space(getattr(env, "action_space", None))
        self.global_generators = GlobalGenerators(is_exclusive)
        self.has_reset_info = True  # as of the last reset
        self.step_value_count = 5  # the minimum over all steps
        self._attribute_generators = AttributeGenerators(env)
        layers = list(iterate_layers(env))
        self._seed_method = _find_seed_method(layers)
        self._accepts_seed = all(accepts_arguments(layer.reset, seed=0) for layer in layers)
        # In Gym 0.22 to 0.25, `reset` returns its info on request.
        has_optional_info = any(has_parameter(layer.reset, "return_info") for layer in layers)
        accepts_request = all(accepts_arguments(layer.reset, return_info=True) for layer in layers)
        self._reset_options: dict[str, Any] = {"return_info": True} if has_optional_info and accepts_request else {}
        render = getattr(self.unwrapped, "render", None)
        self.has_render_mode_parameter = has_parameter(render, "mode")
        self.metadata = self._convert_metadata(getattr(env, "metadata", None), render)

    @staticmethod
    def _convert_metadata(metadata: Any, render: Any) -> dict[str, Any]:
        metadata = metadata if isinstance(metadata, dict) else {}
        modes = metadata.get("render_modes") or metadata.get("render.modes") or ()
        # The module `rendering` of the old Gym needs an OpenGL window.
        needs_window = "rendering" in getattr(getattr(render, "__code__", None), "co_names", ())
        render_fps = metadata.get("render_fps") or metadata.get("video.frames_per_second")
        return {"render_modes": () if needs_window else modes, "render_fps": render_fps}

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return getattr(self.unwrapped, "spec", None)

    @property
    def render_mode(self) -> Any:  # type: ignore[override]
        return getattr(self.env, "render_mode", None)

    def _seed_generators(self, seed: int) -> None:
        self._attribute_generators.seed(seed)
        seed_global_generators(seed)
        if self._seed_method:
            self._seed_method(seed)

    def seed(self, seed: int) -> None:
        """Seed every generator that the environment may draw from with `seed`."""
        self.global_generators.call(self._seed_generators, seed)

    def _reset_env(self, seed: int | None) -> Any:
        if seed is not None:
            self._seed_generators(seed)
        seed_options: dict[str, Any] = {"seed": seed} if self._accepts_seed else {}
        return self.env.reset(**self._reset_options, **seed_options)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode that follows from `seed`. The old Gym has no `options`."""
        result = self.global_generators.call(self._reset_env, seed)
        self.has_reset_info = has_info(result, self.observation_space)
        if result is None:
            problem = "it defines no reset" if is_library_code(self.unwrapped.reset) else "reset returned None"
            raise InvalidResultError(f"{problem}; reset must return the first observation")
        return (result[0], result[1] or {}) if self.has_reset_info else (result, {})

    def step(self, action: Any) -> StepTuple:
        """Take `action`, and return Gymnasium's five values."""
        result = self.global_generators.call(self.env.step, action)
        values = parse_step(result)
        self.step_value_count = min(self.step_value_count, len(result))
        return values

    def render(self) -> Any:
        """Return the environment's image."""
        if self.has_render_mode_parameter:
            return self.unwrapped.render(mode="rgb_array")
        return self.env.render()


def find_adapter(env: Any) -> OldGymAdapter | None:
    """Return the layer of `env` that is an OldGymAdapter, if there is one."""
    return next((layer for layer in iterate_layers(env) if isinstance(layer, OldGymAdapter)), None)


def create_adapted_env(constructor: Any, is_required: bool, is_exclusive: bool, /, **args: Any) -> Any:
    """Return the environment of `constructor`, a callable or an EnvSpec, with `args`.

    It is adapted if it uses `gym`, or with `is_required`. `is_exclusive` is that of `GlobalGenerators`.
    """
    if not isinstance(constructor, EnvSpec):
        env = constructor(**args)
        return OldGymAdapter(env, is_exclusive) if is_required or uses_gym(env) else env
    spec = constructor
    creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    is_class = isinstance(creator, type)
    is_current = isinstance(creator, type) and issubclass(creator, gymnasium.Env) and not is_gym_class(creator)
    if creator and (is_required or not is_current):
        # The adapter goes inside the wrappers that `make` adds, which expect five values.
        spec = replace(spec, entry_point=partial(create_adapted_env, creator, is_required or is_class, is_exclusive))
    return gymnasium.make(spec, disable_env_checker=True, **args)
