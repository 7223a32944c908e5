"""Heads, which map a torso's features to one output for each action.

To add one, subclass `Head` and return it from `create_head` in a subclass of `DQN`.
"""

from abc import abstractmethod

import torch
from torch import Tensor

from qscope.core.mdp import Array

from .layers import AddOnnxNode, Initializer, Layer


class Head(Layer):
    """The last layer of a Q-network."""

    @abstractmethod
    def shift_outputs(self, parameters: list[Array], offset: float) -> None:
        """Change the initial `parameters` in place, so that every output increases by `offset`."""

    @abstractmethod
    def scale_outputs(self, parameters: list[Tensor], factor: float) -> None:
        """Change `parameters` in place, so that every output is multiplied by `factor`."""


class LinearHead(Head):
    """A linear map. Its parameters are weights and bias."""

    def __init__(self, feature_count: int, action_count: int) -> None:
        self.shapes = [(feature_count, action_count), (action_count,)]

    def create_parameters(self, initializer: Initializer) -> list[Array]:
        return initializer.create_linear(*self.shapes[0])

    def forward(self, parameters: list[Tensor], inputs: Tensor) -> Tensor:
        weights, bias = parameters
        return torch.addmm(bias, inputs, weights)

    def shift_outputs(self, parameters: list[Array], offset: float) -> None:
        parameters[1] += offset

    def scale_outputs(self, parameters: list[Tensor], factor: float) -> None:
        for parameter in parameters:
            parameter.mul_(factor)

    def build_onnx(self, add_node: AddOnnxNode, parameters: list[Array], inputs: str) -> str:
        return add_node("Gemm", inputs, *parameters)
