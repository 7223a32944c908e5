"""Convert an image or feature-plane Box, of any axis order and dtype, to a frame of bytes."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from qscope.core.mdp import Array, FrameSpec
from qscope.game.worlds.downsampling import compute_downsampled_size, downsample
from qscope.game.worlds.validation import BadInput

MAX_CHANNELS = 64
MAX_PIXELS = 4096 * 4096
MAX_BOUNDED_RANGE = 1e6


class ImageSpace:
    """The shape and value range of an image observation."""

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        shape = space.shape
        # Height and width are the adjacent axes whose smaller size is largest. All other axes are channels.
        height_axis = max(range(len(shape) - 1), key=lambda axis: (min(shape[axis : axis + 2]), -axis))
        self._spatial_axes = height_axis, height_axis + 1
        self.shape = height, width, channels = (
            *shape[height_axis : height_axis + 2],
            math.prod(shape[:height_axis] + shape[height_axis + 2 :]),
        )
        if channels > MAX_CHANNELS or height * width > MAX_PIXELS:
            limits = f"{MAX_CHANNELS} planes and {MAX_PIXELS:,} pixels"
            raise BadInput(f"cannot read an image of shape {shape}; the limits are {limits}")
        self.frames = FrameSpec(1, *compute_downsampled_size(height, width), channels)
        self._low = self._to_channels_last(space.low).astype(np.float32).min(axis=(0, 1))
        self._high = self._to_channels_last(space.high).astype(np.float32).max(axis=(0, 1))
        self._is_bounded = bool((self._high.astype(float) - self._low < MAX_BOUNDED_RANGE).all())
        self._has_byte_range = bool((self._low == 0).all() and (self._high == 255).all())

    def _to_channels_last(self, image: Array) -> Array:
        return np.moveaxis(image, self._spatial_axes, (0, 1)).reshape(self.shape)

    def validate_image(self, observation: Any) -> Array:
        """Return `observation` as an array, or raise ValueError if its shape is wrong or its dtype is not numeric."""
        image = np.asarray(observation)
        if image.shape != self.space.shape or image.dtype.kind not in "biuf":
            raise ValueError
        return image

    def to_bytes(self, observation: Any) -> Array:
        """Return `observation` downsampled, with the range of each channel scaled to [0, 255].

        An unbounded space is scaled by arcsinh, so quantization is coarser away from 0 and saturates at ±350.
        """
        image = self._to_channels_last(self.validate_image(observation))
        if not (self._has_byte_range and image.dtype == np.uint8):
            if self._is_bounded:
                image = (image - self._low) * (255 / np.maximum(self._high - self._low, 1e-30)) + 0.5
            else:
                image = (128.5 + 16 * np.arcsinh(4.0 * image)).clip(0, 255)
            if not 0 <= image.min() <= image.max() < 256:
                raise ValueError
        return downsample(image.astype(np.uint8, copy=False))
