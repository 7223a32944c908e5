"""Detecting whether an environment draws random numbers, by comparing the states of its generators."""

import random
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from qscope.game.worlds.gymnasium.runtime.generators import (
    GYMNASIUM_GENERATOR,
    Reference,
    find_instance_references,
    find_module_references,
)
from qscope.game.worlds.gymnasium.runtime.old_gym.adapter import find_adapter
from qscope.game.worlds.gymnasium.runtime.wrappers import iterate_layers


def _get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return str(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        _, key, *position = generator.get_state()
        return key[0], position
    if isinstance(generator, random.Random) and not isinstance(generator, random.SystemRandom):
        return generator.getstate()
    return None


def capture_instance_states(env: Any) -> list[Any]:
    """Return the state of each generator in the attributes of `env`, or None for one that has not been created."""
    return [_get_state(namespace.get(name)) for namespace, name in find_instance_references(env, set())]


class GeneratorMonitor:
    """A monitor of the global generators, and of those in the attributes and the module of an already reset `env`."""

    def __init__(self, env: Any) -> None:
        self._unwrapped = getattr(env, "unwrapped", env)
        self._adapter = find_adapter(env)
        visited: set[int] = set()
        self._references: list[Reference] = [(vars(random), "_inst"), (vars(np.random.mtrand), "_rand")]
        self._references += find_instance_references(env, visited) + find_module_references(env, visited)
        for layer in iterate_layers(env):
            namespace = getattr(layer, "__dict__", {})
            if GYMNASIUM_GENERATOR not in namespace:
                self._references.append((namespace, GYMNASIUM_GENERATOR))

    def _read_states(self) -> list[Any]:
        return [_get_state(namespace.get(name)) for namespace, name in self._references]

    def capture_states(self) -> list[Any]:
        """Return a value that changes whenever a watched generator is used."""
        return self._adapter.global_generators.call(self._read_states) if self._adapter else self._read_states()

    def capture_states_before_reset(self, seed: int) -> list[Any]:
        """Return the states from which a reset with `seed` starts. An adapter seeds all generators first."""
        if self._adapter:
            self._adapter.seed(seed)
        return self.capture_states()

    def has_reset_used_rng(self, previous_states: list[Any], seed: int) -> bool:
        """Return whether `reset(seed=seed)` drew a number, given the `previous_states` from before it."""
        seeded_state = _get_state(seeding.np_random(seed)[0])
        pairs = zip(previous_states, self.capture_states(), strict=True)
        env_state = None if self._adapter else _get_state(getattr(self._unwrapped, GYMNASIUM_GENERATOR, None))
        return env_state not in (None, seeded_state) or any(new not in (old, seeded_state) for old, new in pairs)
