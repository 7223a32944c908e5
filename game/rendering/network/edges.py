"""The curves between a diagram's nodes, coloured by the sign and the size of a weight or a gradient."""

from itertools import pairwise, product

import numpy as np
import pygame

from qscope.agents.deep.analysis.units import LayerWeights, UnitId
from qscope.core.mdp import Array
from qscope.game.rendering.primitives.canvas import Canvas

from .heatmaps import NEGATIVE_COLOUR, POSITIVE_COLOUR, normalize_magnitude
from .layout import NodeColumn

POINT_COUNT = 13
MIN_STRENGTH = 0.04  # a weaker edge would be invisible
MIN_FLOW_STRENGTH = 0.3
FILTER_EDGE_STRENGTH = 0.25
MAX_WIDTH = 2.4
LINE_PITCH = 0.7  # pixels between the parallel lines of a wide curve
MAX_UNDIMMED_EDGES = 40  # in a denser layer, weak edges fade faster so that the strong ones stand out
FLOW_LAYERS_PER_SECOND = 1.4
_TIMES = np.linspace(0, 1, POINT_COUNT)
_EASING = np.column_stack([1.5 * _TIMES - 1.5 * _TIMES**2 + _TIMES**3, 3 * _TIMES**2 - 2 * _TIMES**3])  # cubic Bézier


def _draw_curves(canvas: Canvas, curves: Array, strengths: Array, colours: list[str]) -> None:
    """Draw `curves` [edge, point, xy], the strongest last. A wide curve is several parallel antialiased lines."""
    pixel_curves = curves * canvas.scale
    tangents = np.gradient(pixel_curves, axis=1)
    normals = tangents[..., ::-1] * (1, -1) / np.linalg.norm(tangents, axis=2, keepdims=True).clip(1e-6)
    order = np.argsort(strengths)
    line_counts = np.rint(MAX_WIDTH * strengths[order] ** 1.5 * canvas.scale / LINE_PITCH).clip(1).astype(int)
    edges = order.repeat(line_counts)
    offsets = np.arange(len(edges)) - (line_counts.cumsum() - (line_counts + 1) / 2).repeat(line_counts)
    lines = pixel_curves[edges] + normals[edges] * (LINE_PITCH * offsets[:, None, None])
    shades = [
        canvas.blend_colour(colour, 0.12 + 0.88 * strength)
        for colour, strength in zip(colours, strengths.tolist(), strict=True)
    ]
    for edge, points in zip(edges.tolist(), lines.tolist(), strict=True):
        pygame.draw.aalines(canvas.surface, shades[edge], False, points)


def draw_edges(
    canvas: Canvas, columns: list[NodeColumn], weights: list[LayerWeights], disabled_units: frozenset[UnitId]
) -> list[Array]:
    """Draw `weights` between `columns`, except from `disabled_units`, and return each layer's strongest curves.

    Each layer's edges are scaled to its largest visible one.
    """
    strong_curves = []
    for layer, ((sources, targets), layer_weights) in enumerate(zip(pairwise(columns), weights, strict=True)):
        pairs = list(product(sources.rects, targets.rects))
        starts = np.array([sources.rects[source].midright for source, _ in pairs])
        ends = np.array([targets.rects[target].midleft for _, target in pairs])
        curves = starts[:, None] + (ends - starts)[:, None] * _EASING
        if layer_weights.edges is None:
            strengths = np.full(len(pairs), FILTER_EDGE_STRENGTH)
            colours = [canvas.theme.dim] * len(pairs)
        else:
            values = normalize_magnitude(layer_weights.edges[np.ix_(sources.indices, targets.indices)]).ravel()
            strengths = np.abs(values) * [(layer - 1, source) not in disabled_units for source, _ in pairs]
            if len(pairs) > MAX_UNDIMMED_EDGES:
                strengths **= 2
            colours = [POSITIVE_COLOUR if value > 0 else NEGATIVE_COLOUR for value in values]
        visible = np.flatnonzero(strengths >= MIN_STRENGTH)
        _draw_curves(canvas, curves[visible], strengths[visible], [colours[index] for index in visible])
        strong_curves.append(curves[strengths >= MIN_FLOW_STRENGTH])
    return strong_curves


def draw_backward_flow(canvas: Canvas, strong_curves: list[Array], seconds: float) -> None:
    """Draw dots that travel along `strong_curves` from the outputs to the inputs, as they are at time `seconds`."""
    position = -seconds * FLOW_LAYERS_PER_SECOND % len(strong_curves)
    layer, fraction = divmod(position, 1)
    index, weight = divmod(fraction * (POINT_COUNT - 1), 1)
    curves = strong_curves[int(layer) % len(strong_curves)]
    points = (1 - weight) * curves[:, int(index)] + weight * curves[:, int(index) + 1]
    canvas.draw_circles(points.tolist(), 2.5, canvas.theme.text)
