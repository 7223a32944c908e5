"""A Q-network as layers of units: their activations, their weights, and a copy with some of them disabled.

A unit is one output of a fully connected layer, or one channel of a convolution.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qscope.agents.common.masks import apply_action_mask
from qscope.agents.deep.foreground import KernelGeometry
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.core.mdp import Array, Encoding

UnitId = tuple[int, int]  # the index of a hidden layer, and of a unit in it


class InputGroup(NamedTuple):
    """Consecutive inputs that encode one field or one plane."""

    name: str
    size: int


class Activations(NamedTuple):
    inputs: Array | None  # [observation, input] as the first layer receives them; None for an image
    hidden: list[Array]  # [observation, unit], or [observation, channel, row, column] for a convolution
    q_values: Array  # [observation, action]


class LayerWeights(NamedTuple):
    """The parameters of the connections into one layer, or their gradients."""

    edges: Array | None  # [previous unit or input group, unit]; None if the layer has `filters`
    biases: Array
    filters: Array | None = None  # [channel, frame, row, column, colour]


def get_input_groups(encoding: Encoding) -> list[InputGroup]:
    """Return the groups of the inputs of `encoding`, or an empty list if it is an image."""
    if encoding.frames or encoding.patch_size:
        return []
    if len(encoding.shape) == 1:
        return [InputGroup(*segment) for segment in encoding.segments]
    names = encoding.plane_names or [f"plane {index + 1}" for index in range(encoding.shape[0])]
    return [InputGroup(name, math.prod(encoding.shape[1:]) * max(encoding.category_count, 1)) for name in names]


def compute_activations(policy: QNetworkPolicy, observations: Array) -> Activations:
    """Return the output of every layer of `policy` for `observations`."""
    network = policy.network
    input_parameters, *hidden_parameters, head_parameters = policy.network_parameters.by_layer
    with network.isolate_torch():
        inputs = network.prepare_inputs(observations, policy.parameters)
        feature_maps = network.torso.input_layer.compute_feature_maps(input_parameters, inputs)
        hidden = list(feature_maps)
        outputs = network.torso.input_layer.forward(input_parameters, inputs)
        for layer, parameters in zip(network.torso.hidden_layers, hidden_parameters, strict=True):
            outputs = layer.forward(parameters, outputs)
            hidden.append(outputs)
        outputs = network.head.forward(head_parameters, outputs)
    q_values = apply_action_mask(policy.world_spec, observations, outputs.numpy() * policy.parameters["scale"])
    return Activations(None if feature_maps else inputs.numpy(), [tensor.numpy() for tensor in hidden], q_values)


def _split_by_layer(policy: QNetworkPolicy, vector: Array) -> list[list[Array]]:
    """Return views of the flat `vector` in the shapes of each layer's parameters."""
    layers = policy.network.layers
    sizes = [math.prod(shape) for layer in layers for shape in layer.shapes]
    segments = iter(np.split(vector, np.cumsum(sizes)))
    return [[next(segments).reshape(shape) for shape in layer.shapes] for layer in layers]


def _get_outgoing_weights(policy: QNetworkPolicy, vector: Array) -> list[Array]:
    """Return views [pool, unit, next unit] of `vector` for each hidden layer. Only a convolution has several pools."""
    convolution, first_dense, *later_dense = _split_by_layer(policy, vector)
    outgoing = [parameters[0][None] for parameters in later_dense]
    if not convolution:
        return outgoing
    vector_features = policy.encoding.vector_features
    pooled_weights = first_dense[0][: len(first_dense[0]) - (vector_features.shape[0] if vector_features else 0)]
    outgoing.insert(0, pooled_weights.reshape(-1, convolution[0].shape[1], pooled_weights.shape[1]))
    return [convolution[2][None], *outgoing] if policy.encoding.frames else outgoing


def _get_filters(encoding: Encoding, weights: Array) -> Array:
    if encoding.frames:
        side = KernelGeometry.from_frames(encoding.frames).pixel_size
        return weights.T.reshape(-1, encoding.frames.count, side, side, encoding.frames.channels)
    return weights.T.reshape(-1, 1, encoding.patch_size, encoding.patch_size, 3)


def summarize_weights(policy: QNetworkPolicy, vector: Array, inputs: Array | None) -> list[LayerWeights]:
    """Return each hidden layer's and then the head's part of `vector`, the flat weights of `policy` or their gradient.

    The edge from a group of several inputs is its weighted sum for `inputs` [input]; for a one-hot group, that is the
    weight of its active input. The edge from a pooled channel is the sum of its weights over the pools.
    """
    convolution, *dense = _split_by_layer(policy, vector)
    edges = [weights.sum(axis=0) for weights in _get_outgoing_weights(policy, vector)]
    biases = [parameters[1] for parameters in dense]
    if inputs is not None:
        sizes = np.array([group.size for group in get_input_groups(policy.encoding)])
        factors = np.where(np.repeat(sizes == 1, sizes), 1, inputs)
        first_layer = LayerWeights(np.add.reduceat(factors[:, None] * dense[0][0], sizes.cumsum() - sizes), biases[0])
        biases = biases[1:]
    elif policy.encoding.frames:  # the first layer has a bias for each kernel position
        first_layer = LayerWeights(None, convolution[1].sum(axis=0), _get_filters(policy.encoding, convolution[0]))
        biases.insert(0, convolution[3])
    else:
        first_layer = LayerWeights(None, convolution[1], _get_filters(policy.encoding, convolution[0]))
    return [first_layer, *map(LayerWeights, edges, biases)]


def disable_units(policy: QNetworkPolicy, unit_ids: Iterable[UnitId]) -> QNetworkPolicy:
    """Return a copy of `policy` in which the outputs of `unit_ids` reach no later layer."""
    weights = policy.parameters["weights"].copy()
    outgoing = _get_outgoing_weights(policy, weights)
    for layer, unit in unit_ids:
        outgoing[layer][:, unit] = 0
    return policy.with_weights(weights)
