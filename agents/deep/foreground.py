"""Extracting the patches of stacked frames that differ from the background, for a sparse convolution."""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from qscope.core.jit import compiled_allocating, inlined
from qscope.core.mdp import Array, FrameSpec

BLOCKS_PER_SIDE = 13  # approximately, along an image's longer side
MIN_CONTRAST = 1.0


class KernelGeometry(NamedTuple):
    """The geometry of a square convolution kernel whose stride is one block."""

    block_size: int  # in pixels
    kernel_size: int  # in blocks
    rows: int  # of kernel positions
    columns: int

    @classmethod
    def from_frames(cls, frames: FrameSpec) -> "KernelGeometry":
        """Return the kernel for images with the dimensions of `frames`."""
        block_size = max(1, round(max(frames.height, frames.width) / BLOCKS_PER_SIDE))
        kernel_size = 2 if block_size > 1 else 3
        rows = max(math.ceil(frames.height / block_size) - kernel_size + 1, 1)
        columns = max(math.ceil(frames.width / block_size) - kernel_size + 1, 1)
        return cls(block_size, kernel_size, rows, columns)

    @property
    def pixel_size(self) -> int:
        """The kernel's side length in pixels."""
        return self.block_size * self.kernel_size


def estimate_background(images: Array) -> tuple[Array, float]:
    """Return the median frame of `images`, and the contrast: the root mean square of the nonzero differences to it."""
    frames = images.reshape(-1, *images.shape[2:])
    background = np.sort(frames, axis=0)[len(frames) // 2]
    differences = (frames.astype(np.float32) - background)[frames != background]
    return background, max(float(np.sqrt(np.square(differences).sum() / max(len(differences), 1))), MIN_CONTRAST)


# Indices are unsigned, which removes numba's check for negative ones and lets the loops be vectorized.
@compiled_allocating
def compute_foreground_mask(images: Array, background: Array, kernel: KernelGeometry) -> Array:
    """Return whether `images` differ from `background` at each position of `kernel`, as [image, row, column]."""
    image_count, stack_size, height, width, channels = images.shape
    block_size, kernel_size, rows, columns = kernel
    frames = images.reshape(image_count, stack_size, -1)
    background_bytes = background.ravel()
    line_size = width * channels
    mask = np.zeros((image_count, rows, columns), np.bool_)
    changed = np.empty(len(background_bytes), np.uint8)
    for image in range(image_count):
        changed[:] = 0
        for frame in frames[image]:
            for offset in range(len(background_bytes)):
                changed[offset] |= frame[offset] ^ background_bytes[offset]
        for block_row in range(-(-height // block_size)):
            # Reduce the lines of this row of blocks into its first line.
            first_line = uint64(block_row * block_size * line_size)
            for y in range(1, min(block_size, height - block_row * block_size)):
                line = first_line + uint64(y * line_size)
                for x in range(uint64(line_size)):
                    changed[first_line + x] |= changed[line + x]
            any_change = np.uint8(0)
            for x in range(uint64(line_size)):
                any_change |= changed[first_line + x]
            for x in range(uint64(line_size if any_change else 0)):
                if changed[first_line + x]:
                    block_column = np.int64(x) // (block_size * channels)
                    for row in range(max(block_row - kernel_size + 1, 0), min(block_row + 1, rows)):
                        for column in range(max(block_column - kernel_size + 1, 0), min(block_column + 1, columns)):
                            mask[image, row, column] = True
    return mask


@compiled_allocating
def extract_patches(
    images: Array, background: Array, contrast: float, kernel: KernelGeometry, mask: Array, patches: Array
) -> Array:
    """Fill `patches` with (`images` − `background`) / `contrast` at each position of `kernel` that is set in `mask`.

    Return the indices [3, patch] of each patch's row and column within the batch, and its position within its image.
    """
    image_count, stack_size, height, width, channels = images.shape
    block_size, kernel_size, rows, columns = kernel
    patch_height = block_size * kernel_size
    patch_line_size = patch_height * channels
    line_size = width * channels
    scale = np.float32(1 / contrast)
    flat_images = images.reshape(image_count, -1)
    flat_patches = patches.ravel()
    background_bytes = background.ravel()
    # The differences are zero-padded on the right and at the bottom.
    padded_line_size = (columns + kernel_size) * block_size * channels
    padded_height = (rows + kernel_size) * block_size
    differences = np.zeros(stack_size * padded_height * padded_line_size, np.float32)
    indices = np.empty((3, len(patches)), np.int64)
    patch_index = 0
    for image in range(image_count):
        pixels = flat_images[image]
        next_line = 0  # the first whose differences have not been computed
        for row in range(rows):
            top = row * block_size
            for column in range(columns):
                if not mask[image, row, column]:
                    continue
                for y in range(max(next_line, top), min(top + patch_height, height)):
                    for frame in range(stack_size):
                        destination = uint64((frame * padded_height + y) * padded_line_size)
                        source = uint64((frame * height + y) * line_size)
                        reference = uint64(y * line_size)
                        for x in range(uint64(line_size)):
                            difference = np.int32(pixels[source + x]) - np.int32(background_bytes[reference + x])
                            differences[destination + x] = np.float32(difference) * scale
                next_line = top + patch_height
                destination = uint64(patch_index * stack_size * patch_height * patch_line_size)
                for frame in range(stack_size):
                    source = uint64((frame * padded_height + top) * padded_line_size + column * block_size * channels)
                    for _ in range(patch_height):
                        _copy_elements(differences, source, flat_patches, destination, patch_line_size)
                        source += uint64(padded_line_size)
                        destination += uint64(patch_line_size)
                indices[0, patch_index] = image * rows + row
                indices[1, patch_index] = image * columns + column
                indices[2, patch_index] = row * columns + column
                patch_index += 1
    return indices


@inlined
def _copy_elements(source: Array, source_offset: int, destination: Array, destination_offset: int, count: int) -> None:
    """Copy `count` elements. Eight loads followed by eight stores compile to one vector move."""
    for _ in range(count // 8):
        lanes = (
            source[source_offset],
            source[source_offset + uint64(1)],
            source[source_offset + uint64(2)],
            source[source_offset + uint64(3)],
            source[source_offset + uint64(4)],
            source[source_offset + uint64(5)],
            source[source_offset + uint64(6)],
            source[source_offset + uint64(7)],
        )
        destination[destination_offset] = lanes[0]
        destination[destination_offset + uint64(1)] = lanes[1]
        destination[destination_offset + uint64(2)] = lanes[2]
        destination[destination_offset + uint64(3)] = lanes[3]
        destination[destination_offset + uint64(4)] = lanes[4]
        destination[destination_offset + uint64(5)] = lanes[5]
        destination[destination_offset + uint64(6)] = lanes[6]
        destination[destination_offset + uint64(7)] = lanes[7]
        source_offset = source_offset + uint64(8)
        destination_offset = destination_offset + uint64(8)
    for index in range(uint64(count % 8)):
        destination[destination_offset + index] = source[source_offset + index]
