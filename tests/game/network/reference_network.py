"""Qscope's three architectures in plain torch, in float64, written from their documentation."""

import math

import numpy as np
import torch
from torch.nn import functional


class ReferenceNetwork:
    """Reads its parameters in order from the flat array `weights`. `policy` supplies the input encoding."""

    def __init__(self, policy, settings, weights):
        self.policy = policy
        self.settings = settings
        self.weights = torch.tensor(weights, dtype=torch.float64, requires_grad=True)
        self.dense_layers = []  # (weights, bias) in the last forward pass

    def read(self, *shape):
        self.offset += math.prod(shape)
        return self.weights[self.offset - math.prod(shape) : self.offset].view(shape)

    def apply_linear(self, inputs, size):
        self.dense_layers.append((self.read(inputs.shape[-1], size), self.read(size)))
        return inputs @ self.dense_layers[-1][0] + self.dense_layers[-1][1]

    def apply_activation(self, inputs):
        size = inputs.shape[-1]
        if self.settings.layer_norm:
            inputs = functional.layer_norm(inputs, [size], self.read(size), self.read(size))
        return inputs.relu()

    def read_cells(self, images):
        kernel = self.read(5, 5, 3, 16).permute(3, 2, 0, 1)
        images = images.permute(0, 3, 1, 2)
        features = functional.conv2d(images, kernel, self.read(16), stride=5).permute(0, 2, 3, 1)
        features = self.apply_activation(features) * (functional.max_pool2d(images.amax(1), 5) > 0)[..., None]
        pools = torch.cat([features.sum(2), features.sum(1), features.sum((1, 2))[:, None]], 1)
        return [features.permute(0, 3, 1, 2)], pools.flatten(1)

    def read_frames(self, images):
        count, frame_count, height, width, channel_count = images.shape
        block = max(1, round(max(height, width) / 13))
        side = 2 * block if block > 1 else 3
        statistics = self.policy.parameters
        differences = (images - torch.tensor(statistics["background"])) / statistics["contrast"][0]
        differences = differences.permute(0, 1, 4, 2, 3).flatten(1, 2)
        differences = functional.pad(differences, (0, -width % block, 0, -height % block))
        is_foreground = functional.max_pool2d(differences.abs().amax(1), side, block)[..., None] > 0
        kernel = self.read(frame_count, side, side, channel_count, 32).permute(4, 0, 3, 1, 2).flatten(1, 2)
        first = functional.conv2d(differences, kernel, stride=block).permute(0, 2, 3, 1)
        first = (first + self.read(*first.shape[1:])).relu() * is_foreground
        second = (first @ self.read(32, 32) + self.read(32)).relu() * is_foreground
        pools = torch.cat([second.sum(2).view(count, -1), second.sum(1).view(count, -1)], 1)
        return [first.permute(0, 3, 1, 2), second.permute(0, 3, 1, 2)], pools

    def __call__(self, observations, disabled_unit=None):
        """Return each hidden layer's activations, and the Q-values. `disabled_unit` is a dense (layer, unit)."""
        self.offset = 0
        self.dense_layers = []
        encoding = self.policy.encoding
        inputs = torch.tensor(np.asarray(encoding.encode(observations)), dtype=torch.float64)
        if encoding.frames:
            hidden, outputs = self.read_frames(inputs)
        elif encoding.patch_size:
            hidden, outputs = self.read_cells(inputs)
        else:
            hidden = []
            if encoding.category_count:
                inputs = functional.one_hot(inputs.long(), encoding.category_count).double()
            if "moments" in self.policy.parameters:
                mean, variance = torch.tensor(self.policy.parameters["moments"])
                inputs = ((inputs - mean) / (variance + 1e-8).sqrt()).clamp(-10, 10)
            outputs = inputs.flatten(1)
        for size in self.settings.layers:
            outputs = self.apply_activation(self.apply_linear(outputs, size))
            hidden.append(outputs)
            if disabled_unit and disabled_unit[0] == len(hidden) - 1:
                outputs = outputs * (torch.arange(size) != disabled_unit[1])
        outputs = self.apply_linear(outputs, self.policy.world_spec.n_actions)
        assert self.offset == len(self.weights)
        return hidden, outputs * self.policy.parameters["scale"][0]
