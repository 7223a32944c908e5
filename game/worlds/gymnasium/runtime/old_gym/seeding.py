"""Make the episodes of an environment follow from a seed, whichever generators it draws from."""

import hashlib
import random
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from qscope.game.worlds.gymnasium.runtime.generators import (
    GENERATOR_TYPES,
    GYMNASIUM_GENERATOR,
    find_instance_references,
    find_module_references,
    find_references,
)

SEED_MODULUS = 2**32  # RandomState accepts no larger seed


class LegacyGenerator(np.random.Generator):
    """A Generator that also has the methods of RandomState, such as `randint`, which Gym's had until version 0.26."""

    @cached_property
    def _random_state(self) -> np.random.RandomState:
        return np.random.RandomState(self.bit_generator)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._random_state, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return LegacyGenerator, (self.bit_generator,)

    def seed(self, seed: int | None = None) -> None:
        """Restart the stream from `seed`."""
        self.bit_generator.state = np.random.PCG64(seed).state
        vars(self).pop("_random_state", None)  # it may have cached a normal sample


def create_generator(seed: int | None = None) -> tuple[LegacyGenerator, Any]:
    """Return a generator for `seed`, and the seed that it used, as `gym.utils.seeding.np_random` does."""
    sequence = np.random.SeedSequence(seed)
    return LegacyGenerator(np.random.PCG64(sequence)), sequence.entropy


def _reseed(generator: Any, key: bytes) -> None:
    digest = hashlib.sha256(key).digest()
    if not isinstance(generator, np.random.Generator):
        generator.seed(int.from_bytes(digest[:4]))
    elif isinstance(generator.bit_generator, np.random.PCG64):  # constructing one takes longer than most resets
        words = {"state": int.from_bytes(digest[:16]), "inc": int.from_bytes(digest[16:]) | 1}
        state: Any = {"bit_generator": "PCG64", "state": words, "has_uint32": 0, "uinteger": 0}
        generator.bit_generator.state = state
        getattr(generator, "__dict__", {}).clear()  # a LegacyGenerator may have cached a normal sample
    else:
        generator.bit_generator.state = type(generator.bit_generator)(int.from_bytes(digest)).state


class AttributeGenerators:
    """The generators in the attributes, the spaces and the module of `env`."""

    def __init__(self, env: Any) -> None:
        unwrapped = getattr(env, "unwrapped", env)
        if hasattr(type(unwrapped), GYMNASIUM_GENERATOR):
            vars(unwrapped).setdefault(GYMNASIUM_GENERATOR, None)
        visited: set[int] = set()
        self._references = find_instance_references(env, visited) + find_module_references(env, visited)
        for name in "observation_space", "action_space":  # they may be class attributes
            self._references += find_references(getattr(getattr(env, name, None), "__dict__", {}), 0, visited)
        for namespace, name in self._references:
            if namespace[name] is None:  # its first use would create it from system entropy
                namespace[name] = create_generator(0)[0]

    def seed(self, seed: int) -> None:
        """Give each generator its own stream, which follows from `seed`."""
        for index, (namespace, name) in enumerate(self._references):
            if isinstance(generator := namespace.get(name), GENERATOR_TYPES):
                _reseed(generator, b"%d %d" % (seed, index))


class GlobalGenerators:
    """One environment's private state of `random` and `numpy.random`, so that its copies do not affect each other.

    With `is_exclusive`, only environments draw in this process, so the caller's state need not be restored.
    """

    _installed: ClassVar["GlobalGenerators | None"] = None  # whose state `random` has, in an exclusive process
    _lock = threading.RLock()

    def __init__(self, is_exclusive: bool) -> None:
        self._is_exclusive = is_exclusive
        self._python_state = random.Random(0).getstate()
        # Copying NumPy's state takes a hundred times as long as swapping its bit generator.
        self._bit_generator = np.random.MT19937(0)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(*args)`, during which the global generators have this state."""
        if not self._is_exclusive:
            return self._call_and_restore(function, *args)
        if (installed := GlobalGenerators._installed) is not self:
            if installed:
                installed._python_state = random.getstate()
            random.setstate(self._python_state)
            GlobalGenerators._installed = self
        # This discards a cached normal sample, so it must happen on every call, whichever copy ran last.
        np.random.set_bit_generator(self._bit_generator)
        return function(*args)

    def _call_and_restore(self, function: Callable[..., Any], *args: Any) -> Any:
        with self._lock:
            outer_state = random.getstate()
            outer_bit_generator = np.random.get_bit_generator()
            random.setstate(self._python_state)
            np.random.set_bit_generator(self._bit_generator)
            try:
                return function(*args)
            finally:
                self._python_state = random.getstate()
                random.setstate(outer_state)
                np.random.set_bit_generator(outer_bit_generator)


def seed_global_generators(seed: int) -> None:
    """Seed `random` and `numpy.random` with `seed`, as a script for the old Gym does."""
    random.seed(seed)
    np.random.seed(seed % SEED_MODULUS)
