"""Export an agent as a standalone ONNX graph from float32 states to Q-values or action probabilities.

Tables and tiles keep their float64 values: float32 would turn near ties into ties, and so change the greedy action.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from qscope.agents.common.masks import get_action_masks
from qscope.agents.common.policy import Policy
from qscope.agents.deep.normalization import MAX_Z_SCORE, compute_mean_and_std
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.agents.linear.tile_coding import TileCoder
from qscope.core.mdp import Array, FeatureSpec
from qscope.core.optional_imports import import_optional
from qscope.game.worlds import BadInput, World
from qscope.policies.onnx_agent import (
    FIELDS_KEY,
    FIXED_POLICY_KEY,
    GAMMA_KEY,
    MASK_INPUT,
    PROBABILITIES_OUTPUT,
    VALUE_OUTPUT,
    WORLD_KEY,
)
from qscope.storage.files import atomic_write
from qscope.training.run import Run
from qscope.training.run_state import RunState

OPSET = 17
ML_OPSET = 2
IR_VERSION = 8
Tensor = str | Array  # the output of a node, or a constant


class _GraphBuilder:
    def __init__(self) -> None:
        self.onnx = import_optional("onnx", "onnx", "exporting to ONNX")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Tensor, **attributes: Any) -> str:
        names = [tensor if isinstance(tensor, str) else self._add_constant(tensor) for tensor in inputs]
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _add_constant(self, array: Array) -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(array), f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def cast(self, tensor: Tensor, dtype: type) -> str:
        return self("Cast", tensor, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def describe_tensor(self, name: str, dtype: type, shape: list[Any]) -> Any:
        helper = self.onnx.helper
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    def add_output(self, name: str, node: str, dtype: type, shape: list[Any]) -> Any:
        self.nodes.append(self.onnx.helper.make_node("Identity", [node], [name]))
        return self.describe_tensor(name, dtype, shape)

    def add_weighted_sum(self, integers: str, weights: Array) -> str:
        return self("ReduceSum", self("Mul", self.cast(integers, np.int64), weights), np.array([1]), keepdims=0)


def _to_float32(array: Any) -> Array:
    return np.asarray(array, np.float32)


def _build_hash_lookup(graph: _GraphBuilder, states: Array, values: Array) -> str:
    """Return a look-up of `values` by a unique hash of `states`. The last row of `values` is for unknown states."""
    rng = np.random.default_rng(0)
    while True:
        weights: Any = rng.integers(2**52 // (int(np.abs(states).sum(axis=1).max()) + 1), size=states.shape[1])
        keys = states.astype(np.int64) @ weights
        if len(np.unique(keys)) == len(keys):
            break
    rows = {"keys_int64s": keys.tolist(), "values_int64s": list(range(len(keys))), "default_int64": len(keys)}
    return graph(
        "Gather",
        values,
        graph("LabelEncoder", graph.add_weighted_sum("states", weights), domain="ai.onnx.ml", **rows),
    )


def _build_bin_lookup(graph: _GraphBuilder, bins: Array, values: Array) -> str:
    lows, densities, counts = bins[1:].reshape(-1, 3).T
    coordinates = graph("Floor", graph("Mul", graph("Sub", graph.cast("states", np.float64), lows), densities))
    strides = np.append(np.cumprod(counts[:0:-1])[::-1], 1).astype(np.int64)
    clipped = graph("Min", graph("Max", coordinates, np.zeros(1)), counts - 1)
    return graph("Gather", values, graph.add_weighted_sum(clipped, strides))


def _build_tile_sum(graph: _GraphBuilder, tiles: TileCoder, weights: Array) -> str:
    """Return the sum of the rows of `weights` for the active `tiles`."""
    coordinates = graph("Mul", graph("Sub", graph.cast("states", np.float64), tiles.lows), tiles.tiles_per_unit)
    clipped = graph("Min", graph("Max", coordinates, np.zeros(1)), np.array([float(tiles.tiles_per_dimension)]))
    shifted = graph.cast(graph("Add", graph("Unsqueeze", clipped, np.array([1])), tiles.offsets), np.int64)
    tile_indices = graph("ReduceSum", graph("Mul", shifted, tiles.strides), np.array([2]), keepdims=0)
    active_tiles = graph(
        "Add",
        graph("Mod", tile_indices, np.array([tiles.tiling_size])),
        np.arange(tiles.tiling_count) * tiles.tiling_size,
    )
    return graph("ReduceSum", graph("Gather", weights.astype(np.float64), active_tiles), np.array([1]), keepdims=0)


def _build_encoding(graph: _GraphBuilder, features: FeatureSpec) -> str:
    real = np.flatnonzero(features.one_hot_sizes == 0)
    categorical = np.flatnonzero(features.one_hot_sizes)
    parts = [graph("Mul", graph("Gather", "states", real, axis=1), features.scales[real])] if len(real) else []
    if len(categorical):  # a column for each value that a field can have
        sizes = features.one_hot_sizes
        lows = features.lows
        fields = np.repeat(categorical, sizes[categorical])
        clipped = graph(
            "Min", graph("Max", graph("Sub", "states", _to_float32(lows)), _to_float32([0])), _to_float32(sizes - 1)
        )
        categories = _to_float32(np.concatenate([np.arange(size) for size in sizes[categorical]]))
        parts.append(graph.cast(graph("Equal", graph("Gather", clipped, fields, axis=1), categories), np.float32))
    return graph("Concat", *parts, axis=1)


def _build_network(graph: _GraphBuilder, features: FeatureSpec, policy: QNetworkPolicy) -> str:
    """Return the Q-values of `policy` on the inputs `features`. Each layer of its network adds its own nodes."""
    inputs = _build_encoding(graph, features)
    if policy.encoding.source_columns:
        inputs = graph("Gather", inputs, np.array(policy.encoding.source_columns, np.int64), axis=1)
    if "moments" in policy.parameters:
        mean, std = compute_mean_and_std(policy.parameters["moments"])
        z_scores = graph("Div", graph("Sub", inputs, _to_float32(mean)), _to_float32(std))
        inputs = graph("Clip", z_scores, _to_float32(-MAX_Z_SCORE), _to_float32(MAX_Z_SCORE))
    outputs = policy.network.build_onnx(graph, policy.network_parameters, inputs)
    return graph("Mul", outputs, _to_float32(policy.parameters["scale"]))


def _tabulate_values(graph: _GraphBuilder, world: World, compute_values: Callable[[Array], Array]) -> str:
    """Return a look-up of `compute_values` in every state of `world`."""
    states = world.get_representative_states()
    if states is None:
        raise BadInput(f"an agent of {world.title} cannot be written as ONNX")
    values = compute_values(states).astype(np.float64)
    if world.bin_constants is not None and (world.capabilities.is_external or not world.is_finite):
        return _build_bin_lookup(graph, world.bin_constants, values)
    unknown_values = np.full_like(values[:1], np.nan)
    if world.capabilities.is_external:  # the states that discovery missed share one row of the table
        unknown_values = compute_values(np.where(np.arange(world.state_size) < len(world.field_names), -0.5, 0)[None])
    return _build_hash_lookup(graph, states[:, : len(world.field_names)], np.concatenate([values, unknown_values]))


def _apply_mask(graph: _GraphBuilder, world: World, scores: str, illegal_score: Array) -> str:
    """Return `scores` with `illegal_score` for the actions that the mask input, or the state's known mask, forbids."""
    if not world.mask_offset:
        return scores
    legal_mask = MASK_INPUT
    if world.is_finite:  # its default is all true, and the mask of each state is stored
        stored_masks = _tabulate_values(graph, world, lambda states: get_action_masks(world, states))
        legal_mask = graph("And", legal_mask, graph.cast(stored_masks, np.bool_))
    return graph("Where", legal_mask, scores, illegal_score)


def _build_action_scores(graph: _GraphBuilder, world: World, policy: Policy) -> tuple[str, type]:
    """Return the node of the Q-values or the action probabilities of `policy`, and its dtype."""
    features = world.get_encoding(world.input_types[0]).features
    if policy.supported_states is not None:
        raise BadInput(
            f"on {world.title} a user-defined learner computes its values in Python code, which cannot be "
            "exported to ONNX"
        )
    # In a finite world with an encoding of its own, a network's values are tabulated like a table's.
    if isinstance(policy, QNetworkPolicy) and features:
        return _apply_mask(graph, world, _build_network(graph, features, policy), _to_float32(-np.inf)), np.float32
    if policy.tile_coder:
        weights = policy.parameters["weights" if policy.has_q_values else "preferences"]
        sums = _build_tile_sum(graph, policy.tile_coder, weights.reshape(-1, world.n_actions))
        scores = _apply_mask(graph, world, sums, np.array(-np.inf))
        return scores if policy.has_q_values else graph("Softmax", scores), np.float64
    scores = _apply_mask(
        graph, world, _tabulate_values(graph, world, policy), np.array(-np.inf if policy.has_q_values else 0.0)
    )
    if world.mask_offset and not policy.has_q_values:
        scores = graph("Div", scores, graph("ReduceSum", scores, np.array([1])))
    return scores, np.float64


def _build_outputs(graph: _GraphBuilder, world: World, policy: Policy) -> list[Any]:
    scores, dtype = _build_action_scores(graph, world, policy)
    outputs = [
        graph.add_output(
            "q_values" if policy.has_q_values else PROBABILITIES_OUTPUT, scores, dtype, ["batch", world.n_actions]
        )
    ]
    if policy.has_state_values and not policy.has_q_values:
        if policy.tile_coder:
            state_values = _build_tile_sum(graph, policy.tile_coder, policy.parameters["v"])
        else:
            state_values = _tabulate_values(graph, world, policy.compute_state_values)
        outputs.append(graph.add_output(VALUE_OUTPUT, state_values, np.float64, ["batch"]))
    return outputs


def _build_inputs(graph: _GraphBuilder, world: World) -> list[Any]:
    inputs = [graph.describe_tensor("states", np.float32, ["batch", len(world.field_names)])]
    if world.mask_offset:
        inputs.append(graph.describe_tensor(MASK_INPUT, np.bool_, ["mask_batch", world.n_actions]))
    if world.mask_offset and world.is_finite:  # an initializer of the same name makes the input optional
        graph.constants.append(graph.onnx.numpy_helper.from_array(np.ones((1, world.n_actions), bool), MASK_INPUT))
    return inputs


def write_onnx(path: Path, run_state: RunState) -> None:
    """Write the policy of the run in `run_state` to `path` as an ONNX model."""
    graph = _GraphBuilder()
    run = Run.from_state(run_state)
    world = run.current_world
    learner = run.learner
    policy = learner.create_policy(learner.to_saved_arrays(world, learner.get_parameters()))
    helper = graph.onnx.helper
    outputs = _build_outputs(graph, world, policy)
    inputs = _build_inputs(graph, world)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "agent", inputs, outputs, graph.constants),
        producer_name="qscope",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)],
    )
    metadata: dict[str, Any] = {
        WORLD_KEY: world.describe(),
        FIELDS_KEY: world.field_names,
        "actions": [action.label for action in world.actions],
    }
    metadata[GAMMA_KEY] = learner.settings.gamma
    if policy.target_policy_probs is not None:
        metadata[FIXED_POLICY_KEY] = True
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    with atomic_write(path) as file:
        file.write(model.SerializeToString())
