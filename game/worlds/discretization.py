"""Discretization of continuous states into bins, for tabular learners."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qscope.core.jit import inlined
from qscope.core.mdp import Array


def build_bin_constants(lows: Sequence[float], highs: Sequence[float], counts: Sequence[int]) -> Array:
    """Return the constants of `compute_bin_index` for `counts` bins between `lows` and `highs`.

    The layout is the number of axes, then each axis's lower bound, bins per unit and bin count.
    """
    axes = [(low, count / (high - low), count) for low, high, count in zip(lows, highs, counts, strict=True)]
    return np.array([len(axes), *np.ravel(axes)], dtype=np.float64)


@inlined
def compute_bin_index(constants: Array, state: Array) -> Any:
    """Return the flat bin index of `state`. Values outside the range in `constants` are clipped."""
    index = 0.0
    for axis in range(int(constants[0])):
        low = constants[1 + 3 * axis]
        density = constants[2 + 3 * axis]
        count = constants[3 + 3 * axis]
        bin_index = np.floor((state[axis] - low) * density)
        index = index * count + np.fmin(np.fmax(bin_index, 0.0), count - 1)
    return index


def compute_bin_centers(lows: Array, highs: Array, counts: Sequence[int]) -> Array:
    """Return the centre of each of `counts` bins from `lows` to `highs`, in `compute_bin_index` order."""
    return (np.indices(counts).reshape(len(counts), -1).T + 0.5) * ((highs - lows) / counts) + lows
