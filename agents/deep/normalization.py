"""Input normalization by running moments: an array [2, feature] of the mean and the variance."""

import numpy as np

from qscope.core.mdp import Array

MAX_Z_SCORE = 10  # normalized inputs are clipped to this many standard deviations


def create_moments(feature_count: int) -> Array:
    """Return a mean of 0 and a variance of 1 for each of `feature_count` features."""
    return np.array([np.zeros(feature_count), np.ones(feature_count)])


def update_moments(moments: Array, inputs: Array, previous_count: int) -> None:
    """Merge the batch `inputs` into `moments`, which summarize `previous_count` inputs and the initial values."""
    mean, variance = moments
    weight = len(inputs) / (previous_count + len(inputs) + 1)
    squared_deviation = np.square(inputs - mean).mean(axis=0)
    variance += weight * ((1 - weight) * squared_deviation + weight * inputs.var(axis=0) - variance)
    mean += weight * (inputs.mean(axis=0) - mean)


def compute_mean_and_std(moments: Array) -> tuple[Array, Array]:
    """Return the mean and a strictly positive standard deviation from `moments`."""
    mean, variance = moments
    return mean, np.sqrt(np.abs(variance) + 1e-8)


def normalize_inputs(inputs: Array, moments: Array) -> Array:
    """Return the clipped z-scores of `inputs` under `moments`, as float32."""
    mean, std = compute_mean_and_std(moments)
    return ((inputs - mean) / std).clip(-MAX_Z_SCORE, MAX_Z_SCORE).astype(np.float32)
