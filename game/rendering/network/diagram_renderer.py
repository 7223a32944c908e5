"""Drawing of a network's diagram. What changes only with the weights is cached as an image."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from pygame import FRect, Surface

from qscope.agents.deep.analysis.units import Activations, UnitId
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.core.mdp import Array
from qscope.game.rendering.overlays.action_labels import compute_best_action_mask, format_readout
from qscope.game.rendering.overlays.saliency import draw_pixels
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.equations import get_role_colour
from qscope.game.rendering.primitives.theme import DARK_COLOUR, LIGHT_COLOUR, LOOP_RED, get_contrast_colour
from qscope.game.rendering.worlds.base import WorldView
from qscope.game.viewmodels.equation import Role
from qscope.game.viewmodels.formatting import format_compact, format_fixed, format_significant
from qscope.game.viewmodels.network.diagram import HiddenColumn, NetworkDiagram
from qscope.game.viewmodels.network.inputs import InputValue, describe_inputs
from qscope.game.viewmodels.scene import Scene

from . import cards, heatmaps
from .edges import draw_backward_flow, draw_edges
from .heatmaps import colour_signed, draw_framed_pixels, normalize_magnitude
from .layout import LABEL_HEIGHT, TITLE_HEIGHT, NodeColumn, compute_diagram_layout

MIN_LABELLED_TILE_SIZE = 34
MIN_LABEL_MARGIN = 16  # beside a tile, for its activation
MAX_STRIP_CELL_SIZE = 9


@dataclass(frozen=True, eq=False)
class ForwardPass:
    """The part of a diagram that changes with every observation."""

    observation: Array
    activations: Activations  # of a batch of one
    input_values: Sequence[InputValue]  # empty for images and planes
    action_labels: Sequence[str]
    value_texts: Sequence[str]  # of each action
    role: Role = Role.STATE
    marked_action: int | None = None  # the action whose Q-value is a term of the equation


def create_forward_pass(
    view: WorldView, policy: QNetworkPolicy, observation: Array, activations: Activations
) -> ForwardPass:
    """Return the `activations` of `policy` at `observation`, formatted as `view` formats them."""
    world = view.world
    input_values: Sequence[InputValue] = []
    if policy.encoding.segments and activations.inputs is not None:
        field_texts = view.format_state_fields(observation)
        input_values = describe_inputs(world, policy.encoding, observation, activations.inputs[0], field_texts)
    readout = format_readout(Scene(world, None, values=activations.q_values[0]))
    assert readout
    return ForwardPass(
        observation, activations, input_values, [action.label for action in world.actions], readout.texts
    )


def get_strip_grid(column: NodeColumn) -> tuple[FRect, int, int]:
    """Return the rectangle, the row count and the column count of the grid of hidden units of `column`."""
    count = len(column.hidden_indices)
    area = FRect(column.strip.left, column.strip.top + 2, column.strip.width, column.strip.height - LABEL_HEIGHT - 2)
    row_count = max(1, round(math.sqrt(count * area.height / area.width)))
    column_count = math.ceil(count / row_count)
    side = min(area.width / column_count, area.height / row_count, MAX_STRIP_CELL_SIZE)
    return FRect(0, 0, side * column_count, side * row_count).move_to(center=area.center), row_count, column_count


def _get_bar_fractions(values: Array) -> Array:
    """Return bar lengths for `values`, measured from 0 if all are positive and otherwise from below the lowest."""
    finite_values = values[np.isfinite(values)]
    low = finite_values.min(initial=0)
    span = finite_values.max(initial=0) - low
    return np.nan_to_num((values - low + 0.05 * span * (low < 0)) / (1.05 * span or 1), neginf=0).clip(0, 1)


class DiagramRenderer:
    def __init__(self) -> None:
        self.columns: list[NodeColumn] = []  # of the last frame
        self._cache_key: Hashable = None
        self._background = Surface((0, 0))
        self._background_texts: list[tuple[str, FRect]] = []
        self._strong_curves: list[Array] = []

    def draw(
        self, canvas: Canvas, area: FRect, diagram: NetworkDiagram, forward: ForwardPass, seconds: float = 0
    ) -> None:
        """Draw `diagram` with `forward` in `area`. `seconds` is the time in the animation of its gradients."""
        pixel_rect = canvas.to_pixel_rect(area)
        cache_key = diagram, tuple(pixel_rect), canvas.scale, canvas.theme.panel
        if cache_key == self._cache_key:
            canvas.surface.blit(self._background, pixel_rect)
            canvas.drawn_texts += self._background_texts
        else:
            text_count = len(canvas.drawn_texts)
            self._draw_background(canvas, area, diagram)
            self._cache_key = cache_key
            self._background = canvas.surface.subsurface(pixel_rect).copy()
            self._background_texts = canvas.drawn_texts[text_count:]
        inputs, *hidden, outputs = self.columns
        role_colour = get_role_colour(canvas.theme, forward.role)
        if forward.input_values:
            cards.draw_input_values(canvas, inputs, forward.input_values, role_colour)
        else:
            cards.draw_input_images(canvas, inputs, diagram.policy.encoding, forward.observation)
        if diagram.gradients:
            draw_backward_flow(canvas, self._strong_curves, seconds)
            self._draw_output_gradients(canvas, diagram, forward.action_labels)
            return
        cell_centre = heatmaps.get_cell_centres(FRect(0, 0, 1, 1), diagram.state_slice, forward.observation[None])[0]
        for layer, nodes in enumerate(hidden):
            self._draw_activations(canvas, nodes, diagram, layer, forward.activations.hidden[layer][0], cell_centre)
        q_values = forward.activations.q_values[0]
        colours = [canvas.theme.best_text if is_best else None for is_best in compute_best_action_mask(q_values)]
        if forward.marked_action is not None:
            colours = [role_colour if action == forward.marked_action else None for action in range(len(colours))]
        fractions = _get_bar_fractions(q_values)
        cards.draw_outputs(canvas, outputs, forward.action_labels, forward.value_texts, fractions, colours)

    def _draw_background(self, canvas: Canvas, area: FRect, diagram: NetworkDiagram) -> None:
        self.columns = compute_diagram_layout(area, diagram, self.columns)
        inputs, *hidden, outputs = self.columns
        weights = diagram.gradients or diagram.weights
        self._strong_curves = draw_edges(canvas, self.columns, weights, diagram.disabled_units)
        titles = ["input", *(column.title for column in diagram.columns), "∂loss/∂Q" if diagram.gradients else "Q"]
        for title, nodes in zip(titles, self.columns, strict=True):
            y = next(iter(nodes.rects.values())).top - TITLE_HEIGHT / 2 - 2
            canvas.draw_text(title, nodes.strip.centerx, y, 12, canvas.theme.dim, align=0.5)
        cards.draw_card_backgrounds(canvas, inputs)
        cards.draw_card_backgrounds(canvas, outputs)
        for layer, (nodes, column) in enumerate(zip(hidden, diagram.columns, strict=True)):
            filters = weights[layer].filters
            for unit, rect in nodes.rects.items():
                if filters is not None:
                    filter_rect = FRect(rect.topleft, (rect.height - 3, rect.height))
                    draw_framed_pixels(canvas, filter_rect, heatmaps.colour_filter(filters[unit]))
                if column.maps is not None and not diagram.gradients:
                    pixels = colour_signed(normalize_magnitude(column.maps[unit]))
                    draw_framed_pixels(canvas, heatmaps.fit_slice(rect, diagram.state_slice), pixels)
            if len(nodes.hidden_indices):
                dead_count = column.dead_mask[nodes.hidden_indices].sum()
                text = f"{len(nodes.hidden_indices)} more"
                if dead_count:
                    text = canvas.select_fitting_text((f"{text}, {dead_count} dead", text), nodes.strip.width, 11)
                y = nodes.strip.bottom - LABEL_HEIGHT / 2
                canvas.draw_text(text, nodes.strip.centerx, y, 11, canvas.theme.dim, align=0.5)
            if diagram.gradients:
                _draw_bias_gradients(canvas, nodes, weights[layer].biases)

    def _draw_activations(
        self,
        canvas: Canvas,
        nodes: NodeColumn,
        diagram: NetworkDiagram,
        layer: int,
        outputs: Array,
        cell_centre: tuple[float, float],
    ) -> None:
        column = diagram.columns[layer]
        unit_outputs = outputs.reshape(len(outputs), -1).max(axis=1)
        levels = unit_outputs / np.maximum(np.maximum(column.peaks, unit_outputs), 1e-30)
        _draw_strip(canvas, nodes, levels)
        markers = []
        units = list(nodes.rects)
        tile_values = levels[units, None, None]
        if column.is_convolution:  # each feature map has its own scale
            tile_values = outputs[units] / np.maximum(unit_outputs[units, None, None], 1e-30)
        for (unit, rect), pixels in zip(nodes.rects.items(), colour_signed(tile_values), strict=True):
            tile = _get_output_tile(rect)
            if column.maps is None:
                draw_framed_pixels(canvas, tile, pixels)
            if not _draw_status(canvas, tile, column, (layer, unit), diagram, unit_outputs[unit]):
                if column.maps is not None:
                    map_rect = heatmaps.fit_slice(tile, diagram.state_slice)
                    markers.append(tuple(map_rect.topleft + np.multiply(cell_centre, map_rect.size)))
                if not column.is_convolution and nodes.strip.right - tile.right >= MIN_LABEL_MARGIN:
                    text = format_fixed(outputs[unit], 2 if outputs[unit] < 10 else 0)
                    canvas.fill_rect(FRect(tile.right + 2, tile.top, 26, 12), canvas.theme.panel)
                    canvas.draw_text(text, tile.right + 4, tile.top + 6, 10, canvas.theme.dim)
        heatmaps.draw_markers(canvas, markers, 2.5)

    def _draw_output_gradients(self, canvas: Canvas, diagram: NetworkDiagram, labels: Sequence[str]) -> None:
        assert diagram.gradients
        gradients = diagram.gradients[-1].biases / diagram.policy.parameters["scale"]  # an output is Q / scale
        texts = [format_significant(gradient, signed=True) for gradient in gradients]
        fractions = np.abs(normalize_magnitude(gradients))
        cards.draw_outputs(canvas, self.columns[-1], labels, texts, fractions, [None] * len(labels))


def _get_output_tile(rect: FRect) -> FRect:
    """Return the square at the right of a unit's `rect`. A filter may be at its left."""
    return FRect(rect.right - rect.height, rect.top, rect.height, rect.height)


def _draw_status(
    canvas: Canvas, tile: FRect, column: HiddenColumn, unit_id: UnitId, diagram: NetworkDiagram, output: float
) -> bool:
    """Mark `tile` if its unit is disabled or dead, and return whether it is."""
    is_disabled = unit_id in diagram.disabled_units
    if not (is_disabled or (column.dead_mask[unit_id[1]] and output <= 0)):
        return False
    if is_disabled:
        canvas.fill_rect(tile, DARK_COLOUR)
    text, colour = ("off", LIGHT_COLOUR) if is_disabled else ("dead", LOOP_RED)
    canvas.draw_text(text, *tile.center, 11 if tile.width >= 30 else 9, colour, bold=True, align=0.5)
    return True


def _draw_strip(canvas: Canvas, nodes: NodeColumn, levels: Array) -> None:
    if len(nodes.hidden_indices):
        rect, row_count, column_count = get_strip_grid(nodes)
        cells = np.full(row_count * column_count, np.nan)
        cells[: len(nodes.hidden_indices)] = levels[nodes.hidden_indices]
        pixels = colour_signed(cells)
        pixels[np.isnan(cells)] = canvas.blend_colour(canvas.theme.panel, 0)[:3]
        draw_pixels(canvas, rect, pixels.reshape(row_count, column_count, 3))


def _draw_bias_gradients(canvas: Canvas, nodes: NodeColumn, gradients: Array) -> None:
    levels = normalize_magnitude(gradients)
    _draw_strip(canvas, nodes, levels)
    for unit, rect in nodes.rects.items():
        tile = _get_output_tile(rect)
        pixels = colour_signed(levels[None, unit : unit + 1])
        draw_framed_pixels(canvas, tile, pixels)
        if tile.height >= MIN_LABELLED_TILE_SIZE:
            text = format_compact(float(f"{gradients[unit]:.2g}"))
            if canvas.measure_text(text, 10) <= tile.width:
                canvas.draw_text(text, *tile.center, 10, get_contrast_colour(pixels[0, 0].tolist()), align=0.5)
