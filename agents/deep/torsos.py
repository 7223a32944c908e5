"""Torsos, which map observations to features: an input layer that suits the encoding, and then hidden layers."""

import math
from abc import abstractmethod
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qscope.agents.common.policy import Arrays
from qscope.core.mdp import Array, Encoding

from .cell_patches import extract_cell_patches
from .foreground import KernelGeometry, compute_foreground_mask, extract_patches
from .layers import AddOnnxNode, HiddenLayer, Initializer, Layer
from .normalization import normalize_inputs
from .settings import DQNSettings
from .torch_utils import copy_to_tensor

CELL_CHANNELS = 16
FRAME_CHANNELS = 32


class InputLayer(Layer):
    """The first layer of a torso."""

    output_size: int

    @abstractmethod
    def prepare_inputs(self, observations: Array, encoded: Array, statistics: Arrays) -> Any:
        """Return the inputs of `forward` for `observations`, given their `encoded` form and the input `statistics`.

        The result has a `chunk` method that splits the batch, as a tensor does.
        """

    def compute_feature_maps(self, parameters: list[Tensor], inputs: Any) -> list[Tensor]:
        """Return the outputs [image, channel, row, column] of each convolution for `inputs` under `parameters`."""
        return []


class FlatInput(InputLayer):
    """Passes features or planes on as one vector. It has no parameters."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self.shapes = []
        self.output_size = math.prod(encoding.shape) * max(encoding.category_count, 1)

    def create_parameters(self, initializer: Initializer) -> list[Array]:
        return []

    def prepare_inputs(self, observations: Array, encoded: Array, statistics: Arrays) -> Tensor:
        if "moments" in statistics:
            encoded = normalize_inputs(encoded, statistics["moments"])
        inputs = copy_to_tensor(encoded)
        if self._encoding.category_count:
            return functional.one_hot(inputs, self._encoding.category_count).flatten(1).float()
        return inputs.flatten(1) if self._encoding.plane_names else inputs

    def forward(self, parameters: list[Tensor], inputs: Tensor) -> Tensor:
        return inputs

    def build_onnx(self, add_node: AddOnnxNode, parameters: list[Array], inputs: str) -> str:
        return inputs


class CellConvolution(InputLayer):
    """Reads the RGB image of a board, with a convolution whose kernel size and stride are one cell.

    Its outputs are sum-pooled by row, by column and over the image, so that they generalize across cells.
    """

    def __init__(self, encoding: Encoding, has_layer_norm: bool) -> None:
        self._cell_size = encoding.patch_size
        self._patch_layer = HiddenLayer(3 * encoding.patch_size**2, CELL_CHANNELS, has_layer_norm)
        self.shapes = self._patch_layer.shapes
        self._row_count = encoding.shape[0] // encoding.patch_size
        pool_count = (encoding.shape[0] + encoding.shape[1]) // encoding.patch_size + 1
        self.output_size = pool_count * CELL_CHANNELS

    def create_parameters(self, initializer: Initializer) -> list[Array]:
        return self._patch_layer.create_parameters(initializer)

    def prepare_inputs(self, observations: Array, encoded: Array, statistics: Arrays) -> Tensor:
        return copy_to_tensor(extract_cell_patches(encoded, self._cell_size))

    def _compute_patch_features(self, parameters: list[Tensor], inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features [image, patch, channel], and the pools [image, patch, pool] that they belong to."""
        patch_size = self._patch_layer.input_size
        features = self._patch_layer.forward(parameters, inputs[:, :, :patch_size].flatten(0, 1))
        return features.view(len(inputs), -1, CELL_CHANNELS), inputs[:, :, patch_size:]

    def forward(self, parameters: list[Tensor], inputs: Tensor) -> Tensor:
        features, pool_membership = self._compute_patch_features(parameters, inputs)
        return torch.bmm(pool_membership.mT, features).flatten(1)

    def compute_feature_maps(self, parameters: list[Tensor], inputs: Tensor) -> list[Tensor]:
        features, pool_membership = self._compute_patch_features(parameters, inputs)
        rows = pool_membership[:, :, : self._row_count]
        columns = pool_membership[:, :, self._row_count : -1]
        return [torch.einsum("ipk,ipr,ipc->ikrc", features, rows, columns)]


class PatchBatch(NamedTuple):
    """The foreground patches of a batch of images, as `extract_patches` returns them."""

    pixels: Tensor
    indices: Array
    image_count: int
    kernel: KernelGeometry
    vector_features: Tensor | None

    def chunk(self, chunk_count: int) -> list["PatchBatch"]:
        """Split the images into `chunk_count` equal batches, like `Tensor.chunk`."""
        size = self.image_count // chunk_count
        boundaries = np.searchsorted(self.indices[0], np.arange(chunk_count + 1) * size * self.kernel.rows).tolist()
        index_strides = np.array([[self.kernel.rows], [self.kernel.columns], [0]])
        chunks = []
        for chunk_index, (start, end) in enumerate(pairwise(boundaries)):
            offset = chunk_index * size
            indices = self.indices[:, start:end] - index_strides * offset
            features = None if self.vector_features is None else self.vector_features[offset : offset + size]
            chunks.append(PatchBatch(self.pixels[start:end], indices, size, self.kernel, features))
        return chunks


class FrameConvolution(InputLayer):
    """Reads stacked frames, with a sparse convolution over the patches that differ from the background.

    Each patch passes through two layers, the first of which has a bias for each kernel position. The outputs are
    sum-pooled by row and by column, so that they generalize across positions.
    """

    def __init__(self, encoding: Encoding) -> None:
        assert encoding.frames
        frames = encoding.frames
        kernel = KernelGeometry.from_frames(frames)
        self._kernel = kernel
        self._image_size = frames.size
        self._vector_encoding = encoding.vector_features
        self._patch_size = kernel.pixel_size**2 * frames.count * frames.channels
        self._position_count = kernel.rows * kernel.columns
        self.shapes = [
            (self._patch_size, FRAME_CHANNELS),
            (self._position_count, FRAME_CHANNELS),
            (FRAME_CHANNELS, FRAME_CHANNELS),
            (FRAME_CHANNELS,),
        ]
        vector_size = encoding.vector_features.shape[0] if encoding.vector_features else 0
        self.output_size = (kernel.rows + kernel.columns) * FRAME_CHANNELS + vector_size

    def create_parameters(self, initializer: Initializer) -> list[Array]:
        rng = initializer.rng
        first_bound = math.sqrt(1 / self._patch_size)
        second_bound = math.sqrt(1 / FRAME_CHANNELS)
        return [
            rng.uniform(-first_bound, first_bound, self.shapes[0]),
            np.tile(rng.uniform(-first_bound, first_bound, FRAME_CHANNELS), (self._position_count, 1)),
            rng.uniform(-second_bound, second_bound, self.shapes[2]),
            rng.uniform(-second_bound, second_bound, self.shapes[3]),
        ]

    def prepare_inputs(self, observations: Array, encoded: Array, statistics: Arrays) -> PatchBatch:
        images = np.require(encoded, requirements=["C", "W"])
        background = statistics["background"]
        mask = compute_foreground_mask(images, background, self._kernel)
        pixels = torch.empty(int(np.count_nonzero(mask)), self._patch_size, dtype=torch.float32, device="cpu")
        indices = extract_patches(images, background, statistics["contrast"][0], self._kernel, mask, pixels.numpy())
        features = None
        if self._vector_encoding:
            features = torch.tensor(self._vector_encoding.encode(observations[:, self._image_size :]), device="cpu")
        return PatchBatch(pixels, indices, len(images), self._kernel, features)

    def _compute_patch_features(self, parameters: list[Tensor], inputs: PatchBatch) -> tuple[Tensor, Tensor]:
        """Return the outputs [patch, channel] of both layers."""
        first_weights, position_biases, second_weights, second_bias = parameters
        biases = position_biases.index_select(0, torch.from_numpy(inputs.indices[2]))
        features = torch.addmm(biases, inputs.pixels, first_weights).relu_()
        return features, torch.addmm(second_bias, features, second_weights).relu_()

    def compute_feature_maps(self, parameters: list[Tensor], inputs: PatchBatch) -> list[Tensor]:
        rows, _, positions = torch.from_numpy(inputs.indices)
        feature_maps = []
        for features in self._compute_patch_features(parameters, inputs):
            grid = features.new_zeros(inputs.image_count, self._position_count, FRAME_CHANNELS)
            grid[rows // self._kernel.rows, positions] = features
            feature_maps.append(grid.mT.unflatten(2, (self._kernel.rows, self._kernel.columns)))
        return feature_maps

    def forward(self, parameters: list[Tensor], inputs: PatchBatch) -> Tensor:
        rows, columns, _ = torch.from_numpy(inputs.indices)
        _, features = self._compute_patch_features(parameters, inputs)
        outputs = []
        for pool_indices, pool_count in ((rows, self._kernel.rows), (columns, self._kernel.columns)):
            pools = features.new_zeros(inputs.image_count * pool_count, FRAME_CHANNELS)
            outputs.append(pools.index_add_(0, pool_indices, features).view(-1, pool_count * FRAME_CHANNELS))
        if inputs.vector_features is not None:
            outputs.append(inputs.vector_features)
        return torch.cat(outputs, 1)


class Torso(NamedTuple):
    """Every layer of a network but its head."""

    input_layer: InputLayer
    hidden_layers: list[Layer]
    output_size: int


def create_torso(encoding: Encoding, settings: DQNSettings) -> Torso:
    """Return the torso that reads `encoding`, with the hidden layers that `settings` specifies."""
    input_layer: InputLayer
    if encoding.frames:
        input_layer = FrameConvolution(encoding)
    elif encoding.patch_size:
        input_layer = CellConvolution(encoding, settings.layer_norm)
    else:
        input_layer = FlatInput(encoding)
    sizes = [input_layer.output_size, *settings.layers]
    return Torso(input_layer, [HiddenLayer(*pair, settings.layer_norm) for pair in pairwise(sizes)], sizes[-1])
