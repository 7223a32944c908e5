"""The positions of a diagram's nodes. A layer that does not fit shows its most influential units."""

import math
from dataclasses import dataclass

import numpy as np
from pygame import FRect

from qscope.core.mdp import Array
from qscope.game.viewmodels.network.diagram import NetworkDiagram

TITLE_HEIGHT = 20
STRIP_HEIGHT = 34  # of the units that have no node, with their count
LABEL_HEIGHT = 16  # of the count of hidden inputs or actions
MAX_TILE_SIZE = 60
MAX_TILE_FRACTIONS = {1: 0.55, 2: 0.38}  # of a column's width for a tile's height, by its aspect ratio
TILE_PITCH = 46  # in a layer that is too large to draw whole
MIN_TILE_PITCH = 24
MAX_WHOLE_UNITS = 12
CARD_HEIGHT = 46
MIN_CARD_PITCH = 20
RANK_HYSTERESIS = 1.5  # a visible unit stays until another is this many times as influential


@dataclass(frozen=True, eq=False)
class NodeColumn:
    rects: dict[int, FRect]  # by the index of a visible input group, unit or action
    hidden_indices: Array
    strip: FRect  # below the nodes; it has no height if none is hidden

    @property
    def indices(self) -> list[int]:
        return list(self.rects)


def _select_nodes(scores: Array, count: int, previous: NodeColumn | None) -> Array:
    scores = scores.astype(float)
    if previous and len(previous.rects) + len(previous.hidden_indices) == len(scores):
        scores[previous.indices] *= RANK_HYSTERESIS
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def _stack_nodes(area: FRect, indices: Array, total: int, size: tuple[float, float], strip_height: float) -> NodeColumn:
    """Space nodes of at most `size` evenly in `area`, above a strip for those of `total` that are not in `indices`."""
    strip_height = strip_height if len(indices) < total else 0
    pitch = min((area.height - strip_height) / len(indices), 2.2 * size[1])
    top = area.top + (area.height - strip_height - pitch * len(indices)) / 2
    height = min(size[1], pitch - (8 if pitch > 40 else 3))
    rects = {
        index: FRect(0, 0, size[0], height).move_to(center=(area.centerx, top + (row + 0.5) * pitch))
        for row, index in enumerate(indices.tolist())
    }
    strip = FRect(area.left, area.bottom - strip_height, area.width, strip_height)
    return NodeColumn(rects, np.setdiff1d(np.arange(total), indices), strip)


def _layout_cards(area: FRect, scores: Array, card_height: float, previous: NodeColumn | None) -> NodeColumn:
    count = len(scores)
    if count * MIN_CARD_PITCH > area.height:
        count = max(1, int((area.height - LABEL_HEIGHT) // MIN_CARD_PITCH))
    indices = _select_nodes(scores, count, previous)
    return _stack_nodes(area, indices, len(scores), (area.width, card_height), LABEL_HEIGHT)


def _layout_tiles(area: FRect, scores: Array, aspect_ratio: int, previous: NodeColumn | None) -> NodeColumn:
    count = len(scores)
    height = area.height
    if count > MAX_WHOLE_UNITS or count * MIN_TILE_PITCH > height:
        height -= STRIP_HEIGHT
        count = max(1, min(count - 1, max(math.floor(height / TILE_PITCH), 3)))
    pitch = height / count
    side = min(MAX_TILE_SIZE, pitch - (8 if pitch > 40 else 3), MAX_TILE_FRACTIONS[aspect_ratio] * area.width)
    indices = _select_nodes(scores, count, previous)
    return _stack_nodes(area, indices, len(scores), (side * aspect_ratio, side), STRIP_HEIGHT)


def compute_diagram_layout(area: FRect, diagram: NetworkDiagram, previous: list[NodeColumn]) -> list[NodeColumn]:
    """Return the columns of `diagram` in `area`: the inputs, each hidden layer, and the outputs.

    Units that are visible in the `previous` layout are preferred, and disabled units always are.
    """
    layer_count = len(diagram.columns)
    previous_columns = [*previous] if len(previous) == layer_count + 2 else [None] * (layer_count + 2)
    body = FRect(area.left, area.top + TITLE_HEIGHT, area.width, area.height - TITLE_HEIGHT)
    inputs = FRect(body.topleft, (min(136, 0.19 * body.width), body.height))
    outputs = FRect(0, body.top, min(200, 0.23 * body.width), body.height).move_to(right=body.right)
    input_height = CARD_HEIGHT if diagram.input_groups else inputs.width
    columns = [_layout_cards(inputs, diagram.input_influences, input_height, previous_columns[0])]
    pitch = (outputs.left - inputs.right + MAX_TILE_SIZE) / (layer_count + 1)
    for layer, column in enumerate(diagram.columns):
        centre = inputs.right - MAX_TILE_SIZE / 2 + (layer + 1) * pitch
        column_area = FRect(0, body.top, min(0.85 * pitch, 130), body.height).move_to(centerx=centre)
        scores = column.influences.copy()
        scores[[unit for unit_layer, unit in diagram.disabled_units if unit_layer == layer]] = np.inf
        aspect_ratio = 1 if diagram.weights[layer].filters is None else 2
        columns.append(_layout_tiles(column_area, scores, aspect_ratio, previous_columns[layer + 1]))
    return [*columns, _layout_cards(outputs, diagram.q_values, CARD_HEIGHT + 8, None)]
