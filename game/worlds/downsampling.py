"""Downsampling of image and plane observations to a few thousand bytes, for the network and the replay buffer."""

import numpy as np
from numba import uint64

from qscope.core.jit import compiled_allocating
from qscope.core.mdp import Array

MAX_SIDE_PIXELS = 56
# Luma coefficients.
RED_WEIGHT = 0.299
GREEN_WEIGHT = 0.587
BLUE_WEIGHT = 0.114


def compute_downsample_factor(height: int, width: int) -> int:
    return -(-max(height, width) // MAX_SIDE_PIXELS)


def compute_downsampled_size(height: int, width: int) -> tuple[int, int]:
    factor = compute_downsample_factor(height, width)
    return -(-height // factor), -(-width // factor)


@compiled_allocating
def _compute_block_means(image: Array, factor: int, grayscale: bool) -> Array:
    height, width, channels = image.shape
    pixels = image.ravel()
    row_size = width * channels
    column_count = -(-width // factor)
    means = np.empty((-(-height // factor), column_count, 1 if grayscale else channels), np.uint8)
    column_sums = np.empty((column_count + 1) * factor * channels, np.int32)
    pixel_weight = np.float32(1 / factor**2)
    sums = np.empty(column_count * factor * channels, np.int32)
    # Unsigned indices avoid the check for negative indices, which lets the loops vectorize.
    for row in range(len(means)):
        column_sums[:] = 0
        sums[:] = 0
        for y in range(row * factor, min((row + 1) * factor, height)):
            for x in range(uint64(row_size)):
                column_sums[x] += pixels[uint64(y * row_size) + x]
        for shift in range(factor):
            for x in range(uint64(len(sums))):
                sums[x] += column_sums[x + uint64(shift * channels)]
        for column in range(column_count):
            offset = column * factor * channels
            if grayscale:
                means[row, column, 0] = (
                    RED_WEIGHT * sums[offset] + GREEN_WEIGHT * sums[offset + 1] + BLUE_WEIGHT * sums[offset + 2]
                ) * pixel_weight + 0.5
            for channel in range(0 if grayscale else channels):
                means[row, column, channel] = sums[offset + channel] * pixel_weight + 0.5
    return means


def downsample(image: Array, grayscale: bool = False) -> Array:
    """Return the block means of `image`, a uint8 array [height, width, channels], optionally in `grayscale`.

    Blocks that extend past an edge are padded with zeros.
    """
    factor = compute_downsample_factor(*image.shape[:2])
    if factor == 1 and not grayscale:
        return image
    return _compute_block_means(np.require(image, requirements=["C", "W"]), factor, grayscale)
