"""Find the random number generators that an environment holds."""

import random
from types import ModuleType
from typing import Any

import numpy as np

from .wrappers import iterate_layers

MAX_DEPTH = 3  # of attribute access from the environment
GYMNASIUM_GENERATOR = "_np_random"  # an attribute of environments and spaces, created on first use
GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
Reference = tuple[dict[str, Any], str]


def find_references(namespace: dict[str, Any], depth: int, visited: set[int]) -> list[Reference]:
    """Return the generators within `depth` attributes of `namespace`, except in the namespaces with `visited` ids."""
    if id(namespace) in visited:
        return []
    visited.add(id(namespace))
    references = []
    for name, value in list(namespace.items()):
        if isinstance(value, GENERATOR_TYPES) or name == GYMNASIUM_GENERATOR:
            references.append((namespace, name))
        elif depth and not callable(value) and not isinstance(value, ModuleType) and hasattr(value, "__dict__"):
            references += find_references(vars(value), depth - 1, visited)
    return references


def find_instance_references(env: Any, visited: set[int]) -> list[Reference]:
    """Return the generators in the attributes of every layer of `env`, except in the namespaces with `visited` ids."""
    namespaces = [getattr(layer, "__dict__", {}) for layer in iterate_layers(env)]
    return [reference for namespace in namespaces for reference in find_references(namespace, MAX_DEPTH, visited)]


def find_module_references(env: Any, visited: set[int]) -> list[Reference]:
    """Return the generators in the module of each layer of `env`, except in the namespaces with `visited` ids."""
    namespaces = [getattr(type(layer).step, "__globals__", {}) for layer in iterate_layers(env)]
    return [reference for namespace in namespaces for reference in find_references(namespace, 0, visited)]
