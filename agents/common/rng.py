"""A run's random number generator: SplitMix64, whose state is one integer that a checkpoint stores."""

import numpy as np

from qscope.core.jit import compiled_and_inlined
from qscope.core.mdp import Array


def create_rng(seed: int) -> Array:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@compiled_and_inlined
def sample_uniform(rng: Array) -> float:
    """Advance `rng` and return a uniform sample from [0, 1)."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
