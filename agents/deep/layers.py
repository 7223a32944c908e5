"""The interface of a layer, and the fully connected hidden layer.

A layer holds no parameters: it declares their shapes and receives them as an argument. One layer object therefore
serves the online network, the target network and every snapshot.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from qscope.core.errors import BadInput
from qscope.core.mdp import Array

Shape = tuple[int, ...]
AddOnnxNode = Callable[..., str]  # (operator, *inputs, **attributes) -> the name of the node's output


@dataclass(frozen=True)
class Initializer:
    """Draws initial parameters from `rng`."""

    rng: np.random.Generator
    scheme: Literal["uniform", "glorot", "zeros"]

    def create_linear(self, input_size: int, output_size: int) -> list[Array]:
        """Return the weights [`input_size`, `output_size`] and the bias of a linear map."""
        if self.scheme == "zeros":
            return [np.zeros((input_size, output_size)), np.zeros(output_size)]
        is_glorot = self.scheme == "glorot"
        bound = math.sqrt(6 / (input_size + output_size) if is_glorot else 1 / input_size)
        bias = self.rng.uniform(-bound, bound, output_size)
        if is_glorot:
            bias *= 0
        return [self.rng.uniform(-bound, bound, (input_size, output_size)), bias]


class Layer(ABC):
    """A pure function of parameters and a batch of inputs."""

    shapes: list[Shape]  # of its parameters

    @abstractmethod
    def create_parameters(self, initializer: Initializer) -> list[Array]:
        """Return one array for each of `shapes`, drawn by `initializer`."""

    @abstractmethod
    def forward(self, parameters: list[Tensor], inputs: Any) -> Tensor:
        """Return the outputs [batch, unit] for `inputs` under `parameters`."""

    def build_onnx(self, add_node: AddOnnxNode, parameters: list[Array], inputs: str) -> str:
        """Express `forward` on the node `inputs` through `add_node`, with constant `parameters`; return the output."""
        raise BadInput(f"this network cannot be exported to ONNX: {type(self).__name__} does not define build_onnx")


class HiddenLayer(Layer):
    """A linear map, an optional LayerNorm, and a ReLU. Its parameters are weights, bias, and then gain and shift."""

    def __init__(self, input_size: int, output_size: int, has_layer_norm: bool) -> None:
        self.input_size = input_size
        self.output_size = output_size
        self.has_layer_norm = has_layer_norm
        self.shapes = [(input_size, output_size), (output_size,)]
        if has_layer_norm:
            self.shapes += [(output_size,), (output_size,)]

    def create_parameters(self, initializer: Initializer) -> list[Array]:
        parameters = initializer.create_linear(self.input_size, self.output_size)
        if self.has_layer_norm:
            parameters += [np.ones(self.output_size), np.zeros(self.output_size)]
        return parameters

    def forward(self, parameters: list[Tensor], inputs: Tensor) -> Tensor:
        if self.has_layer_norm:
            weights, bias, gain, shift = parameters
            return torch.layer_norm(torch.addmm(bias, inputs, weights), self.shapes[1], gain, shift).relu_()
        weights, bias = parameters
        return torch.addmm(bias, inputs, weights).relu_()

    def build_onnx(self, add_node: AddOnnxNode, parameters: list[Array], inputs: str) -> str:
        weights, bias, *norm_parameters = parameters
        outputs = add_node("Gemm", inputs, weights, bias)
        if self.has_layer_norm:
            outputs = add_node("LayerNormalization", outputs, *norm_parameters)
        return add_node("Relu", outputs)
