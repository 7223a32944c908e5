"""The Q-network, a torso followed by a head, and the parameters that it is applied to."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qscope.agents.common.policy import Arrays
from qscope.core.mdp import Array, Encoding

from .heads import Head
from .layers import AddOnnxNode, Initializer, Layer
from .torch_utils import copy_to_tensor, isolate_torch
from .torsos import Torso

LayerParameters = list[list[Tensor]]  # [layer][parameter]


class Parameters:
    """A network's parameters: one flat `vector`, and `by_layer`, a view of it for each parameter of each layer.

    At these sizes torch's time is per-call overhead, not arithmetic. With a flat vector an Adam step, a target update
    and a snapshot are one call each.
    """

    @isolate_torch()
    def __init__(self, layers: Sequence[Layer], weights: Array) -> None:
        self._layers = layers
        self.vector = copy_to_tensor(weights)
        self.by_layer = self.split_by_layer(self.vector)

    def split_by_layer(self, vector: Tensor) -> LayerParameters:
        """Return views of `vector`, which has this object's size, in the shapes of each layer's parameters."""
        shapes = [shape for layer in self._layers for shape in layer.shapes]
        segments = vector.split([math.prod(shape) for shape in shapes])
        views = (segment.view(shape) for segment, shape in zip(segments, shapes, strict=True))
        return [list(islice(views, len(layer.shapes))) for layer in self._layers]

    def apply_polyak_update(self, source: "Parameters", tau: float) -> None:
        """Move the fraction `tau` of the way to `source` (Polyak averaging)."""
        self.vector.lerp_(source.vector, tau)

    def compute_root_mean_square(self) -> float:
        """Return the root mean square of all parameters."""
        return float(torch.linalg.vector_norm(self.vector)) / math.sqrt(len(self.vector))

    def get_state(self) -> Array:
        """Return a copy of the parameters as a flat array."""
        return self.vector.cpu().numpy().copy()

    @isolate_torch()
    def set_state(self, weights: Array) -> None:
        """Overwrite the parameters with the flat array `weights`."""
        self.vector.copy_(torch.from_numpy(weights.copy()))


class QNetwork:
    """The architecture that maps observations in `encoding` to an output for each action. It holds no parameters."""

    isolate_torch = staticmethod(isolate_torch)  # for callers that must not import torch at module level

    def __init__(self, encoding: Encoding, torso: Torso, head: Head) -> None:
        self.encoding = encoding
        self.torso = torso
        self.head = head
        self.layers = [torso.input_layer, *torso.hidden_layers, head]
        self.parameter_count = sum(math.prod(shape) for layer in self.layers for shape in layer.shapes)

    def create_weights(self, initializer: Initializer, head_initializer: Initializer, initial_output: float) -> Array:
        """Return flat initial weights from `initializer` and `head_initializer`, centred on `initial_output`."""
        arrays = [array for layer in self.layers[:-1] for array in layer.create_parameters(initializer)]
        head_arrays = self.head.create_parameters(head_initializer)
        self.head.shift_outputs(head_arrays, initial_output)
        return np.concatenate([array.ravel() for array in arrays + head_arrays]).astype(np.float32)

    def load_parameters(self, weights: Array) -> Parameters:
        """Return parameters for this network that hold a copy of the flat array `weights`."""
        return Parameters(self.layers, weights)

    def prepare_inputs(self, observations: Array, statistics: Arrays, encoded: Array | None = None) -> Any:
        """Return the inputs for `observations` under the input `statistics`. `encoded` overrides their encoding."""
        if encoded is None:
            encoded = self.encoding.encode(observations)
        return self.torso.input_layer.prepare_inputs(observations, encoded, statistics)

    def forward(self, parameters: LayerParameters, inputs: Any) -> Tensor:
        """Return the outputs [batch, action] for `inputs` under `parameters`."""
        activations = inputs
        for index, layer in enumerate(self.layers):
            activations = layer.forward(parameters[index], activations)
        return activations

    def predict(self, parameters: Parameters, inputs: Any) -> Array:
        """Return the outputs for `inputs` under `parameters` as an array, with no gradient."""
        return self.forward(parameters.by_layer, inputs).numpy()

    def scale_outputs(self, parameters: Parameters, factor: float) -> None:
        """Change `parameters` in place, so that every output is multiplied by `factor`."""
        self.head.scale_outputs(parameters.by_layer[-1], factor)

    def build_onnx(self, add_node: AddOnnxNode, parameters: Parameters, inputs: str) -> str:
        """Express the network on the node `inputs` through `add_node`, under `parameters`; return the output node."""
        activations = inputs
        for layer, tensors in zip(self.layers, parameters.by_layer, strict=True):
            activations = layer.build_onnx(add_node, [tensor.numpy() for tensor in tensors], activations)
        return activations
