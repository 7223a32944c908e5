"""Infer from a model whether it was trained under VecNormalize, which its checkpoint does not record."""

from typing import Any

import numpy as np

from qscope.core.mdp import RUNNING, Array

from .observations import ObservationReader
from .runner import ModelInfo
from .space_specs import Batch

RANDOM_ROLLOUT_STEPS = 2000
STEP_SIZE_MARGIN = 3  # times the largest change of a field in one step of random play
START_MARGIN = 3
NORMALIZATION_EPSILON = 1e-8  # VecNormalize's default
MAX_MISS_RATE = 0.05  # of normalized observations that pass as unnormalized; above it the inference is undecided


def _flatten_batch(batch: Batch) -> Array:
    return np.hstack([np.reshape(batch[key], (len(batch[key]), -1)) for key in sorted(batch)]).astype(float)


def _sample_observations(reader: ObservationReader) -> tuple[Array, Array]:
    """Return the flattened observations of random play, and which of them start an episode."""
    world = reader.source.world
    generator = np.random.default_rng(0)
    observations = []
    is_start = [True]
    state = world.sample_start(generator)
    for _ in range(RANDOM_ROLLOUT_STEPS):
        observations.append(world.observe(state))
        state, _, status = world.step(state, int(generator.choice(world.get_legal_actions(state))), generator.random())
        is_start.append(status != RUNNING)
        if is_start[-1]:
            state = world.sample_start(generator)
    return _flatten_batch(reader.read_frames(np.array(observations))), np.array(is_start[:-1])


def _is_plausible_successor(lows: Array, previous: Array, observed: Array, sample: Array, is_start: Array) -> Array:
    """Return, per row, whether the environment of `sample` could give `observed` after `previous`, or at a reset."""
    step_sizes = np.abs(np.diff(sample, axis=0))[~is_start[1:]].max(axis=0, initial=0)
    is_integer = observed % 1 == 0
    is_near_previous = is_integer | (np.abs(observed - previous) <= STEP_SIZE_MARGIN * step_sizes)
    starts = sample[is_start]
    start_distances = np.abs(observed - starts.mean(axis=0))
    is_near_start = is_integer | (start_distances <= START_MARGIN * np.maximum(starts.std(axis=0), step_sizes))
    # Normalizing makes a field fractional or negative even if the environment never does.
    is_nonnegative = (lows >= 0) & (sample >= 0).all(axis=0)
    is_impossible = (~is_integer & ~(sample % 1).any(axis=0)) | ((observed < 0) & is_nonnegative)
    return ~is_impossible.any(axis=1) & (is_near_previous.all(axis=1) | is_near_start.all(axis=1))


def infer_normalization(info: ModelInfo, reader: ObservationReader) -> bool | None:
    """Return whether VecNormalize normalized the observations of the model of `info`, or None if undecidable.

    A checkpoint holds the last observation as the model saw it, and under VecNormalize the original one too. `reader`
    gives the world's observations for comparison.
    """
    if info.last_original_observation is None:
        return False
    if info.last_observation is None:  # `load(path, env=…)` and `set_env` discard it
        if all(spec.type_name != "Box" for spec in info.observation_specs.values()):  # the only normalized type
            return False
        return None if info.is_off_policy else True
    original = _flatten_batch(info.last_original_observation)
    observed = _flatten_batch(info.last_observation)
    if np.array_equal(original, observed) or not (observed % 1).any():
        return False
    if not info.is_off_policy or original.shape != observed.shape:  # it differs if VecFrameStack wraps VecNormalize
        return True
    # Without VecNormalize, an off-policy model keeps the previous observation there. The last one is then a start or
    # one step further.
    original, observed, lows = (
        _flatten_batch(reader.get_last_frames(batch))
        for batch in (
            info.last_original_observation,
            info.last_observation,
            {key: spec.low[None] for key, spec in info.observation_specs.items()},
        )
    )
    sample, is_start = _sample_observations(reader)
    if not _is_plausible_successor(lows, original, observed, sample, is_start).all():
        return True
    normalized = (sample - sample.mean(axis=0)) / np.sqrt(sample.var(axis=0) + NORMALIZATION_EPSILON)
    miss_rate = _is_plausible_successor(lows, sample, normalized, sample, is_start).mean() ** len(observed)
    return None if miss_rate > MAX_MISS_RATE else False


def has_initial_statistics(model: Any, normalizer: Any) -> bool:
    """Return whether `model` has been trained, and `normalizer` has seen at most the observations of one reset."""
    if not normalizer.norm_obs or getattr(model, "_last_original_obs", None) is None:
        return False
    statistics = normalizer.obs_rms.values() if isinstance(normalizer.obs_rms, dict) else [normalizer.obs_rms]
    return any(item.count < normalizer.num_envs + 1 <= model.num_timesteps for item in statistics)
