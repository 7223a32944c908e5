"""Splitting the image of a board into one patch for each cell, for an encoding that has a `patch` size."""

import numpy as np

from qscope.core.jit import compiled_allocating, inlined
from qscope.core.mdp import Array


# A loop that counts from 0 needs no check for negative indices, and runs several times as fast.
@inlined
def _sum_elements(values: Array, count: int) -> np.float32:
    total = np.float32(0)
    for index in range(count):
        total += values[index]
    return total


@inlined
def _copy_elements(source: Array, destination: Array, count: int) -> None:
    for index in range(count):
        destination[index] = source[index]


@compiled_allocating
def extract_cell_patches(images: Array, cell_size: int) -> Array:
    """Return the non-black patches of `images`, each `cell_size` pixels square, as a zero-padded [image, patch, value].

    A patch holds its pixels, and then a 1 for each pool that it belongs to: its row, its column and the whole image.
    Most cells are black, and cost no computation.
    """
    image_count = len(images)
    rows = images.shape[1] // cell_size
    columns = images.shape[2] // cell_size
    line_size = 3 * cell_size  # of one patch
    pixel_count = cell_size * line_size
    lines = images.reshape(image_count, rows, cell_size, columns * line_size)
    foreground_mask = np.zeros((image_count, rows, columns), np.bool_)
    brightness = np.empty(columns * line_size, np.float32)
    max_patch_count = 1
    for image in range(image_count):
        patch_count = 0
        for row in range(rows):
            for x in range(columns * line_size):
                brightness[x] = 0
            for y in range(cell_size):
                for x in range(columns * line_size):
                    brightness[x] += lines[image, row, y, x]
            for column in range(columns):
                foreground_mask[image, row, column] = _sum_elements(brightness[column * line_size :], line_size) > 0
                patch_count += foreground_mask[image, row, column]
        max_patch_count = max(max_patch_count, patch_count)
    patches = np.zeros((image_count, max_patch_count, pixel_count + rows + columns + 1), np.float32)
    for image in range(image_count):
        patch_count = 0
        for row in range(rows):
            for column in range(columns):
                if foreground_mask[image, row, column]:
                    patch = patches[image, patch_count]
                    patch_count += 1
                    for y in range(cell_size):
                        _copy_elements(lines[image, row, y, column * line_size :], patch[y * line_size :], line_size)
                    patch[pixel_count + row] = 1
                    patch[pixel_count + rows + column] = 1
                    patch[-1] = 1
    return patches
