"""The part of a network's diagram that is slow to compute: weights, and each unit's activation over many states."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from qscope.agents.deep.analysis.step_trace import compute_sample_size
from qscope.agents.deep.analysis.units import (
    InputGroup,
    LayerWeights,
    UnitId,
    compute_activations,
    disable_units,
    get_input_groups,
    summarize_weights,
)
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.core.mdp import Array
from qscope.game.viewmodels.formatting import format_fixed, format_significant
from qscope.game.worlds import World

from .state_slice import StateSlice

MIN_DEAD_SAMPLE_SIZE = 200  # or a full sample; with fewer states, an inactive unit is not called dead
MAX_DESCRIBED_TERMS = 4
_state_samples: WeakKeyDictionary[World, Array] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class HiddenColumn:
    """One hidden layer. Each array has an entry for each unit."""

    title: str
    is_convolution: bool
    maps: Array | None  # [unit, row, column] over the slice; None for a convolution, or without a map
    peaks: Array  # the largest activation
    dead_mask: Array
    influences: Array  # the standard deviation of its activation, times the norm of its outgoing weights


@dataclass(frozen=True, eq=False)
class NetworkDiagram:
    policy: QNetworkPolicy
    disabled_units: frozenset[UnitId]
    input_groups: list[InputGroup]
    input_influences: Array
    inputs: Array | None  # at the observation that `weights` is summarized for
    columns: list[HiddenColumn]
    weights: list[LayerWeights]  # into each column, and then into the outputs
    gradients: list[LayerWeights] | None
    q_values: Array  # at that observation
    state_slice: StateSlice
    state_count: int  # of the states that `dead_mask` is based on
    q_map: Array  # [row, column, action] with `disabled_units` disabled
    original_q_map: Array


def _sample_finite_states(world: World, count: int) -> Array:
    assert world.tabular is not None
    if world not in _state_samples:
        states = world.tabular.states
        states = states[np.random.default_rng(0).choice(len(states), min(len(states), 4096), replace=False)]
        _state_samples[world] = states[world.is_valid(states)]
    return _state_samples[world][:count]


def build_diagram(
    world: World,
    policy: QNetworkPolicy,
    observation: Array,
    state_slice: StateSlice | None,
    visited_observations: Array,
    disabled_units: frozenset[UnitId] = frozenset(),
    gradient: Array | None = None,
) -> NetworkDiagram:
    """Return the diagram of `policy` at `observation`, as a copy with `disabled_units` computes it.

    Units are mapped over `state_slice`. They are ranked on it and on `visited_observations`, or, in a finite `world`,
    on a sample of all states. `gradient` is flat like the weights.
    """
    sample_size = compute_sample_size(policy.encoding)
    sample = visited_observations if world.tabular is None else _sample_finite_states(world, sample_size)
    is_sample_sufficient = world.tabular is not None or len(sample) >= min(MIN_DEAD_SAMPLE_SIZE, 0.75 * sample_size)
    if state_slice is None or not state_slice.mask.any():  # every state around a terminal one may be terminal
        state_slice = StateSlice.from_sample(observation, sample)
        sample = sample[:0]
    slice_observations = state_slice.valid_observations
    slice_size = len(slice_observations)
    observations = np.vstack([slice_observations, sample, observation[None].astype(slice_observations.dtype)])
    activations = compute_activations(disable_units(policy, disabled_units), observations)
    inputs = None if activations.inputs is None else activations.inputs[-1]
    weights = summarize_weights(policy, policy.parameters["weights"], inputs)

    columns = []
    for outputs, outgoing in zip(activations.hidden, weights[1:], strict=True):
        assert outgoing.edges is not None
        is_convolution = outputs.ndim > 2
        unit_count = outputs.shape[1]
        outputs = outputs.reshape(len(outputs), unit_count, -1)
        peaks = outputs.max(axis=(0, 2))
        has_maps = not (is_convolution or state_slice.is_sample)
        columns.append(
            HiddenColumn(
                f"{unit_count} {'channels' if is_convolution else 'ReLU'}",
                is_convolution,
                state_slice.to_grid(outputs[:slice_size, :, 0]).transpose(2, 0, 1) if has_maps else None,
                peaks,
                (peaks <= 0) & is_sample_sufficient,
                outputs.sum(axis=2).std(axis=0) * np.linalg.norm(outgoing.edges, axis=1),
            )
        )
    first_edges = weights[0].edges
    q_map = state_slice.to_grid(activations.q_values[:slice_size])
    return NetworkDiagram(
        policy=policy,
        disabled_units=disabled_units,
        input_groups=get_input_groups(policy.encoding),
        input_influences=np.ones(1) if first_edges is None else np.linalg.norm(first_edges, axis=1),
        inputs=inputs,
        columns=columns,
        weights=weights,
        gradients=None if gradient is None else summarize_weights(policy, gradient, inputs),
        q_values=activations.q_values[-1],
        state_slice=state_slice,
        state_count=len(observations),
        q_map=q_map,
        original_q_map=state_slice.to_grid(policy(slice_observations)) if disabled_units else q_map,
    )


def describe_diagram(diagram: NetworkDiagram) -> str:
    """Return a caption for `diagram`, whose first sentence can stand alone."""
    if diagram.gradients:
        return (
            "An edge is the gradient of its weight, and a tile that of its unit's bias. "
            "The step lowers those that are orange (positive), and raises those that are blue."
        )
    if diagram.weights[0].filters is not None:
        tiles = "A channel shows its filter and its feature map, and a unit is brighter when it is active."
    elif not diagram.columns:
        tiles = "There is no hidden layer, so each Q-value is a weighted sum of the inputs."
    elif diagram.state_slice.is_sample:
        tiles = "Each tile is one unit, and is brighter when it is active."
    else:
        tiles = f"Each tile is one unit's activation over {diagram.state_slice.caption}."
    return f"{tiles} Edges are weights: orange if positive, blue if negative."


def describe_unit(diagram: NetworkDiagram, layer: int, unit: int) -> str:
    """Return what `unit` of the hidden `layer` of `diagram` computes, with its largest terms."""
    column = diagram.columns[layer]
    name = f"{'Channel' if column.is_convolution else 'Unit'} {unit + 1} of layer {layer + 1}"
    if diagram.gradients:
        return f"{name}: ∂loss/∂bias = {format_significant(diagram.gradients[layer].biases[unit], signed=True)}."
    if column.dead_mask[unit]:
        return f"{name} is dead: its output is 0 in all {diagram.state_count:,} sampled states, so it gets no gradient."
    edges, biases, _ = diagram.weights[layer]
    if edges is None:
        return f"{name} slides its filter (left) over the image. Its feature map (right) is bright where they match."
    if column.is_convolution or (layer and diagram.columns[layer - 1].is_convolution):
        return f"{name} is max(0, a weighted sum of the previous layer's feature maps)."
    weights = edges[:, unit]
    sources = np.sort(np.argsort(-np.abs(weights))[:MAX_DESCRIBED_TERMS]).tolist()
    terms = []
    for source in sources:
        group = InputGroup(f"unit {source + 1}", 1) if layer else diagram.input_groups[source]
        weight = format_fixed(weights[source])
        terms.append(f"{weight} × {group.name}" if group.size == 1 else f"{weight} for {group.name}")
    if len(weights) > len(sources):
        terms.append("…")
    total = " + ".join([*terms, format_fixed(biases[unit])]).replace("+ −", "− ")
    if len(diagram.policy.network.torso.hidden_layers[-1].shapes) > 2:
        total = f"LayerNorm({total})"
    is_scaled = layer == 0 and any(group.size == 1 for group in diagram.input_groups)
    return f"{name} computes max(0, {total}){', on the encoded values of the Inputs tab' if is_scaled else ''}."
