"""The wrappers of the `gym` package whose Gymnasium versions would not accept four values from `step`."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from .core import ObservationWrapper, RewardWrapper, Wrapper
from .results import parse_step, to_old_step


class TimeLimit(Wrapper):
    """Truncates the episodes of `env` after `max_episode_steps`."""

    def __init__(self, env: Any, max_episode_steps: int | None = None) -> None:
        super().__init__(env)
        self._max_episode_steps = max_episode_steps or env.spec.max_episode_steps
        self._elapsed_steps = 0

    def reset(self, **kwargs: Any) -> Any:
        """Reset `env` with `kwargs`, and the step count."""
        self._elapsed_steps = 0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        """Step `env` with `action`, and report a truncation in the form of its result."""
        result = self.env.step(action)
        self._elapsed_steps += 1
        if self._elapsed_steps < self._max_episode_steps:
            return result
        observation, reward, terminated, _, info = parse_step(result)
        truncated_result = observation, reward, terminated, True, info
        return truncated_result if len(result) == 5 else to_old_step(truncated_result)


class TransformObservation(ObservationWrapper):
    """Applies `f` to each observation of `env`."""

    def __init__(self, env: Any, f: Callable[[Any], Any]) -> None:
        super().__init__(env)
        vars(self)["observation"] = f


class TransformReward(RewardWrapper):
    """Applies `f` to each reward of `env`."""

    def __init__(self, env: Any, f: Callable[[Any], Any]) -> None:
        super().__init__(env)
        vars(self)["reward"] = f


class FlattenObservation(TransformObservation):
    """Flattens each observation of `env` to a vector."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, lambda observation: spaces.flatten(env.observation_space, observation))
        self.observation_space = spaces.flatten_space(env.observation_space)


class FrameStack(ObservationWrapper):
    """Stacks the last `num_stack` observations of `env`. `lz4_compress` has no effect on them, and is ignored."""

    def __init__(self, env: Any, num_stack: int, lz4_compress: bool = False) -> None:
        super().__init__(env)
        self.num_stack = num_stack
        self.frames = deque[Any](maxlen=num_stack)
        space = env.observation_space
        low, high = (np.stack([bound] * num_stack) for bound in (space.low, space.high))
        self.observation_space = spaces.Box(low, high, dtype=space.dtype)

    def reset(self, **kwargs: Any) -> Any:
        """Reset `env` with `kwargs`, and fill the stack with its first observation."""
        self.frames.clear()
        return super().reset(**kwargs)

    def observation(self, observation: Any) -> Any:
        """Return the stack that ends with `observation`."""
        self.frames.extend([np.array(observation)] * (1 if self.frames else self.num_stack))
        return np.stack(self.frames)


class PassiveWrapper(Wrapper):
    """The substitute for a wrapper that only records or validates `env`. It ignores `args` and `kwargs`."""

    def __init__(self, env: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(env)


class OldApiView(Wrapper):
    """Presents the Gymnasium environment `env` with the signatures of Gym 0.21."""

    def reset(self, **kwargs: Any) -> Any:
        """Reset `env` with `kwargs`, and return the observation alone."""
        return self.env.reset(**kwargs)[0]

    def step(self, action: Any) -> Any:
        """Step `env` with `action`, and return four values."""
        return to_old_step(self.env.step(action))
