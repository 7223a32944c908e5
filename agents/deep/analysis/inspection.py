"""Read-only analyses of a Q-network: occlusion saliency, and the replayed transitions with the largest TD errors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qscope.agents.common.updates import TDUpdate
from qscope.agents.deep.dqn import DQN
from qscope.agents.deep.foreground import KernelGeometry
from qscope.agents.deep.policy import MAX_INPUT_ELEMENTS, QNetworkPolicy
from qscope.agents.deep.reporting import get_bootstrap_symbol
from qscope.core.mdp import Array, Encoding

MAX_SEARCHED_ELEMENTS = 20_000_000  # transitions × input size, in one search for TD errors
MIN_SEARCHED_TRANSITIONS = 1000


@dataclass(frozen=True, eq=False)
class SaliencyMap:
    """For each region of the input, the largest change in any action's Q-value when that region is occluded."""

    changes: Array  # [row, column] for an image or planes; otherwise one for each of `names`
    names: tuple[str, ...] = ()
    region_size: int = 1  # the side length of a region, in pixels


@dataclass(frozen=True, eq=False)
class HighErrorTransition:
    """A transition from the replay buffer, with its TD error under the current network."""

    state: Array
    update: TDUpdate


def _label_regions(encoding: Encoding) -> tuple[Array, int]:
    """Return the region index of each input element of `encoding`, and the side length of a region."""
    if encoding.segments:
        return np.repeat(np.arange(len(encoding.segments)), [length for _, length in encoding.segments]), 1
    region_size = (
        KernelGeometry.from_frames(encoding.frames).block_size if encoding.frames else encoding.patch_size or 1
    )
    is_channels_last = bool(encoding.frames or encoding.patch_size)
    rows, columns = np.indices(encoding.shape[-3:-1] if is_channels_last else encoding.shape[-2:]) // region_size
    labels = rows * (columns.max() + 1) + columns
    return labels[:, :, None] if is_channels_last else labels, region_size


def compute_saliency(policy: QNetworkPolicy, observation: Array) -> SaliencyMap:
    """Return the occlusion saliency of `policy` at `observation`.

    An occluded region is replaced by the background in an image, by the mean in a normalized input, and otherwise by 0.
    """
    encoding = policy.encoding
    parameters = policy.parameters
    encoded = encoding.encode(observation[None])[0]
    labels, region_size = _label_regions(encoding)
    baseline = parameters.get("background", parameters["moments"][0] if "moments" in parameters else 0)
    q_values = policy(observation[None])[0]
    is_legal = np.isfinite(q_values)
    changes = np.zeros(labels.max() + 1)
    active_regions = np.unique(np.broadcast_to(labels, encoded.shape)[encoded != baseline])
    batch_size = max(1, MAX_INPUT_ELEMENTS // encoded.size)
    for start in range(0, len(active_regions), batch_size):
        regions = active_regions[start : start + batch_size]
        occluded = np.where(labels == regions.reshape(-1, *[1] * encoded.ndim), baseline, encoded).astype(encoded.dtype)
        observations = np.broadcast_to(observation, (len(regions), len(observation)))
        occluded_q_values = policy.compute_q_values(observations, occluded)
        changes[regions] = np.abs(occluded_q_values[:, is_legal] - q_values[is_legal]).max(axis=1)
    if encoding.segments:
        return SaliencyMap(changes, tuple(name for name, _ in encoding.segments))
    return SaliencyMap(changes.reshape(math.ceil(labels.shape[0] / region_size), -1), region_size=region_size)


def find_largest_td_errors(learner: DQN, count: int) -> tuple[list[HighErrorTransition], int]:
    """Return the `count` transitions of `learner` with the largest absolute TD errors, and the number searched.

    No two of them start from the same observation.
    """
    input_size = math.prod(learner.network.encoding.shape)
    max_searched = max(MAX_SEARCHED_ELEMENTS // input_size, MIN_SEARCHED_TRANSITIONS)
    indices = learner.replay_buffer.get_strided_indices(max_searched, learner.settings.replay_size)
    if not len(indices):
        return [], 0
    largest: dict[bytes, HighErrorTransition] = {}
    for batch_indices in np.array_split(indices, math.ceil(len(indices) * input_size / MAX_INPUT_ELEMENTS)):
        largest |= _search_batch(learner, batch_indices, count, largest)
    return sorted(largest.values(), key=lambda transition: -abs(transition.update.error))[:count], len(indices)


def _search_batch(
    learner: DQN, indices: Array, count: int, previous: Mapping[bytes, HighErrorTransition]
) -> dict[bytes, HighErrorTransition]:
    """Return, by observation, the `count` largest errors at `indices` that exceed their entries in `previous`."""
    batch = learner.replay_buffer.get_batch(indices)
    with learner.network.isolate_torch():
        observations, inputs, next_inputs = learner.prepare_batch(batch)
        next_values, targets = learner.compute_targets(batch, observations[1], next_inputs)
        q_values = learner.network.predict(learner.online, inputs) * learner.value_scale
    predictions = np.take_along_axis(q_values, batch.actions, 1)[:, 0]
    largest: dict[bytes, HighErrorTransition] = {}
    for row in np.argsort(-np.abs(targets - predictions)):
        sample = batch.samples[row]
        update = TDUpdate(
            action=int(batch.actions[row, 0]),
            reward=float(sample["reward"]),
            discount=float(sample["discount"]),
            bootstrap=float(next_values[row]),
            target=float(targets[row]),
            old=float(predictions[row]),
            new=None,
            gamma=learner.settings.gamma,
            bootstrap_symbol=get_bootstrap_symbol(learner.settings),
            n_steps=int(sample["n_steps"]),
        )
        observation = observations[0, row].astype(float)
        key = observation.tobytes()
        duplicate = largest.get(key) or previous.get(key)
        if duplicate is None or abs(update.error) > abs(duplicate.update.error):
            largest[key] = HighErrorTransition(observation, update)
        if len(largest) == count:
            break
    return largest
