"""The three encodings of a Fetch state for a neural network: features, a tensor and pixels."""

from collections.abc import Sequence

import numpy as np

from qscope.core.jit import compiled_allocating, inlined
from qscope.core.mdp import Array, Encoding

CELL_PIXELS = 5  # the side length of a cell
# The (row, column) within a cell, indexed by heading.
HEADING_MARKER_OFFSETS = np.array([(0, 2), (0, 4), (2, 4), (4, 4), (4, 2), (4, 0), (2, 0), (0, 0)])
RED, GREEN, BLUE = range(3)
FEATURE_NAMES = ("x", "y", "heading", "ball x", "ball y", "held", "x to ball", "y to ball")


@inlined
def _get_one_hot_sizes(width: int, height: int) -> tuple[int, ...]:
    return width, height, 8, width, height, 2, 2 * width - 1, 2 * height - 1


@compiled_allocating
def _encode_features(states: Array, width: int, height: int) -> Array:
    """One-hot encode the robot's position and heading, the ball's position and offset, and the held flag."""
    sizes = _get_one_hot_sizes(width, height)
    encoded = np.zeros((len(states), 4 * (width + height) + 8), np.float32)
    for row in range(len(states)):
        x, y, heading, ball_x, ball_y, held = states[row]
        fields = (x, y, heading, ball_x, ball_y, held)
        offsets = (ball_x - x + width - 1, ball_y - y + height - 1)
        segment_offset = 0
        for segment in range(8):
            encoded[row, segment_offset + int(fields[segment] if segment < 6 else offsets[segment - 6])] = 1
            segment_offset += sizes[segment]
    return encoded


def _encode_planes(states: Array, width: int, height: int) -> Array:
    """Encode two planes: 1 + heading in the robot's cell, and 1 + held in the ball's cell."""
    x, y, heading, ball_x, ball_y, held = states.astype(np.int64).T
    planes = np.zeros((len(states), 2, height, width), np.int64)
    rows = np.arange(len(states))
    planes[rows, 0, y, x] = 1 + heading
    planes[rows, 1, ball_y, ball_x] = 1 + held
    return planes


@compiled_allocating
def _encode_pixels(states: Array, width: int, height: int, goal_x: int) -> Array:
    """Render RGB images: a red goal, a blue robot with a heading marker, and a green ball (white if held)."""
    images = np.zeros((len(states), height * CELL_PIXELS, width * CELL_PIXELS, 3), np.float32)
    for row in range(len(states)):
        x, y, heading, ball_x, ball_y, held = states[row]
        image = images[row]
        image[(height - 1) * CELL_PIXELS :, goal_x * CELL_PIXELS : (goal_x + 2) * CELL_PIXELS, RED] = 0.4
        top = int(y) * CELL_PIXELS
        left = int(x) * CELL_PIXELS
        image[top + 1 : top + 4, left + 1 : left + 4, BLUE] = 1
        image[top + HEADING_MARKER_OFFSETS[int(heading), 0], left + HEADING_MARKER_OFFSETS[int(heading), 1], :] = 1
        top = int(ball_y) * CELL_PIXELS
        left = int(ball_x) * CELL_PIXELS
        for channel in range(RED if held else GREEN, BLUE):
            image[top + 2, left + 1 : left + 4, channel] = 1
            image[top + 1 : top + 4, left + 2, channel] = 1
    return images


def create_encoding(name: str, width: int, height: int, goal: Sequence[tuple[int, int]]) -> Encoding:
    """Return the encoding `name` for a grid of `width` by `height` whose goal cells are `goal`."""

    def to_float32(states: Array) -> Array:
        return np.ascontiguousarray(states, np.float32)  # a single dtype needs a single compilation

    if name == "tensor":
        return Encoding((2, height, width), lambda states: _encode_planes(states, width, height), category_count=9)
    if name == "pixels":
        shape = (height * CELL_PIXELS, width * CELL_PIXELS, 3)
        return Encoding(
            shape, lambda states: _encode_pixels(to_float32(states), width, height, goal[0][0]), patch_size=CELL_PIXELS
        )
    segments = tuple(zip(FEATURE_NAMES, _get_one_hot_sizes(width, height), strict=True))
    return Encoding(
        (4 * (width + height) + 8,),
        lambda states: _encode_features(to_float32(states), width, height),
        segments=segments,
    )
