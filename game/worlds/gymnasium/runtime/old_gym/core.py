"""The base classes of the `gym` package. They accept the signatures of every version."""

from typing import Any

import gymnasium
import numpy as np

from .results import has_info
from .seeding import create_generator
from .spaces import Discrete

# Until version 0.9, a subclass defined these methods with a leading underscore.
UNDERSCORED_METHODS = ("step", "reset", "seed", "render", "close", "observation", "reward", "action")


class Env(gymnasium.Env[Any, Any]):
    """The substitute for `gym.Env`."""

    reward_range = (-np.inf, np.inf)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in UNDERSCORED_METHODS:
            inherited = getattr(cls, name, None)
            is_default = getattr(inherited, "__module__", None) in (__name__, gymnasium.Env.__module__)
            is_underscored = getattr(inherited, "__name__", None) == f"_{name}"
            if (is_default or is_underscored) and callable(method := vars(cls).get(f"_{name}")):
                setattr(cls, name, method)

    @property
    def np_random(self) -> Any:
        if self._np_random is None:
            self._np_random = create_generator()[0]
        return self._np_random

    @np_random.setter
    def np_random(self, generator: Any) -> None:
        self._np_random = generator

    def reset(self, *, seed: int | None = None, options: Any = None, return_info: bool = False) -> Any:
        """Seed `np_random` with `seed`, if there is one. `options` and `return_info` are for a subclass."""
        if seed is not None:
            self._np_random = create_generator(seed)[0]

    def seed(self, seed: int | None = None) -> Any:
        """Ignore `seed`, as Gym's base class does."""
        return []

    def render(self, *args: Any, **kwargs: Any) -> Any:
        """Draw nothing, whatever `args` and `kwargs` request."""


class DiscreteEnv(Env):
    """The substitute for `DiscreteEnv`, with `nS` states, `nA` actions, the model `P` and the starts `isd`."""

    def __init__(self, nS: int, nA: int, P: Any, isd: Any) -> None:
        self.nS = nS
        self.nA = nA
        self.P = P
        self.isd = isd
        self.observation_space = Discrete(nS)
        self.action_space = Discrete(nA)
        self.lastaction = None
        self.s = sample_categorical(isd, self.np_random)

    @property
    def initial_state_distrib(self) -> Any:
        return self.isd

    def seed(self, seed: int | None = None) -> Any:
        """Seed `np_random` with `seed`."""
        self.np_random, seed = create_generator(seed)
        return [seed]

    def reset(self) -> Any:  # type: ignore[override]
        """Return a start state that is drawn from `isd`."""
        self.s = sample_categorical(self.isd, self.np_random)
        self.lastaction = None
        return self.s

    def step(self, action: Any) -> Any:
        """Return the four values of a transition of `action` that is drawn from `P`."""
        transitions = self.P[self.s][action]
        index = sample_categorical([transition[0] for transition in transitions], self.np_random)
        probability, self.s, reward, done = transitions[index]
        self.lastaction = action
        return int(self.s), reward, done, {"prob": probability}


def sample_categorical(probabilities: Any, generator: Any) -> int:
    """Return an index that `generator` draws with `probabilities`. A certain outcome draws no number."""
    if len(probabilities) == 1 or np.count_nonzero(probabilities) == 1:
        return int(np.argmax(probabilities))
    return int((np.cumsum(probabilities) > generator.random()).argmax())


class Wrapper(Env):
    """The substitute for `gym.Wrapper`, which unlike Gymnasium's forwards every public attribute to `env`."""

    def __init__(self, env: Any) -> None:
        self.env = env
        for name in "metadata", "spec", "render_mode", "reward_range":
            if hasattr(env, name):
                vars(self).setdefault(name, getattr(env, name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.env, name)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    @property
    def np_random(self) -> Any:
        return self.env.np_random if self._np_random is None else self._np_random

    @np_random.setter
    def np_random(self, generator: Any) -> None:
        self._np_random = generator

    def reset(self, **kwargs: Any) -> Any:
        """Reset `env` with `kwargs`."""
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        """Step `env` with `action`."""
        return self.env.step(action)

    def seed(self, seed: int | None = None) -> Any:
        """Seed `env` with `seed`, if it has a method for that."""
        return self.env.seed(seed) if callable(getattr(self.env, "seed", None)) else []

    def render(self, *args: Any, **kwargs: Any) -> Any:
        """Render `env` with `args` and `kwargs`."""
        return self.env.render(*args, **kwargs)

    def close(self) -> None:
        """Close `env`."""
        self.env.close()


class ObservationWrapper(Wrapper):
    """The substitute for `gym.ObservationWrapper`."""

    def reset(self, **kwargs: Any) -> Any:
        """Reset `env` with `kwargs`, and convert its observation."""
        result = self.env.reset(**kwargs)
        if has_info(result, self.env.observation_space):
            return self.observation(result[0]), result[1]
        return self.observation(result)

    def step(self, action: Any) -> Any:
        """Step `env` with `action`, and convert its observation."""
        observation, *other_values = self.env.step(action)
        return self.observation(observation), *other_values

    def observation(self, observation: Any) -> Any:
        """Return the converted `observation`."""
        raise NotImplementedError


class RewardWrapper(Wrapper):
    """The substitute for `gym.RewardWrapper`."""

    def step(self, action: Any) -> Any:
        """Step `env` with `action`, and convert its reward."""
        observation, reward, *other_values = self.env.step(action)
        return observation, self.reward(reward), *other_values

    def reward(self, reward: Any) -> Any:
        """Return the converted `reward`."""
        raise NotImplementedError


class ActionWrapper(Wrapper):
    """The substitute for `gym.ActionWrapper`."""

    def step(self, action: Any) -> Any:
        """Step `env` with the converted `action`."""
        return self.env.step(self.action(action))

    def action(self, action: Any) -> Any:
        """Return the converted `action`."""
        raise NotImplementedError
