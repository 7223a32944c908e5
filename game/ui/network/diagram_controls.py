"""The experiments on a diagram: switching a unit off, and changing an input."""

from functools import partial

import numpy as np

from qscope.core.mdp import Array
from qscope.game.rendering.network.diagram_renderer import ForwardPass, get_strip_grid
from qscope.game.rendering.network.layout import NodeColumn
from qscope.game.rendering.primitives.canvas import Point
from qscope.game.ui.network_model import NetworkPageModel
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.ui.toolkit.layer import DRAG_START
from qscope.game.viewmodels.formatting import format_significant
from qscope.game.viewmodels.network.diagram import NetworkDiagram, describe_unit
from qscope.game.viewmodels.network.inputs import shift_field

REAL_STEP_DISTANCE = 4  # of a drag, in layout units
INTEGER_STEP_DISTANCE = 18


class DiagramControls:
    def __init__(self, page: NetworkPageModel) -> None:
        self._page = page
        self._drag_start: tuple[Point, Array] | None = None
        self._described_diagram: NetworkDiagram | None = None
        self._descriptions: dict[tuple[int, int], str] = {}

    def add_controls(
        self, ui: UiBuilder, columns: list[NodeColumn], diagram: NetworkDiagram, forward: ForwardPass
    ) -> None:
        """Add a control for each editable input and each hidden unit in `columns`."""
        inputs, *hidden, _ = columns
        for index, rect in inputs.rects.items() if forward.input_values else ():
            name, _, field = forward.input_values[index]
            if field is not None:
                ui.add_hit_area(
                    f"input {name}",
                    rect,
                    f"Drag sideways, or press ← or →, to change {name} in a copy of the state.",
                    on_drag=partial(self._drag_input, forward.observation, field),
                    on_adjust=partial(self._shift_input, forward.observation, field),
                    on_wheel=partial(self._shift_input, forward.observation, field),
                )
        if diagram is not self._described_diagram:
            self._described_diagram = diagram
            self._descriptions = {}
        for layer, nodes in enumerate(hidden):
            outputs = forward.activations.hidden[layer][0]
            for unit, rect in nodes.rects.items():
                if (layer, unit) not in self._descriptions:
                    self._descriptions[layer, unit] = describe_unit(diagram, layer, unit)
                tooltip = self._descriptions[layer, unit]
                if outputs.ndim == 1 and not diagram.gradients:
                    tooltip += f" Here its output is {format_significant(float(outputs[unit]))}."
                toggle_unit = partial(self._page.selection.toggle_unit, (layer, unit))
                ui.add_hit_area(f"unit {layer} {unit}", rect, tooltip, on_activate=toggle_unit)
            if len(nodes.hidden_indices):
                tooltip = "The less influential units, brighter where they are active. Click one to switch it off."
                on_drag = partial(self._click_strip, layer, nodes)
                ui.add_hit_area(f"strip {layer}", get_strip_grid(nodes)[0], tooltip, on_drag=on_drag)

    def _shift_input(self, observation: Array, field: int, step_count: int) -> None:
        world = self._page.session.training.world
        self._page.selection.edited_observation = shift_field(world, observation, field, step_count)

    def _drag_input(self, observation: Array, field: int, point: Point, phase: int) -> None:
        if phase == DRAG_START or self._drag_start is None:
            self._drag_start = point, observation
        start_point, start_observation = self._drag_start
        is_integer = self._page.session.training.world.is_integer[field]
        step_count = round((point[0] - start_point[0]) / (INTEGER_STEP_DISTANCE if is_integer else REAL_STEP_DISTANCE))
        if step_count or self._page.selection.edited_observation is not None:
            self._shift_input(start_observation, field, step_count)

    def _click_strip(self, layer: int, nodes: NodeColumn, point: Point, phase: int) -> None:
        rect, row_count, column_count = get_strip_grid(nodes)
        column, row = (np.subtract(point, rect.topleft) / rect.size * (column_count, row_count)).astype(int)
        if phase == DRAG_START and (index := row * column_count + column) < len(nodes.hidden_indices):
            self._page.selection.toggle_unit((layer, int(nodes.hidden_indices[index])))
