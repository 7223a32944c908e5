"""The network page's Inputs tab: the encoded observation, and its saliency."""

from dataclasses import replace

import numpy as np
from pygame import FRect

from qscope.agents.deep.analysis.units import get_input_groups
from qscope.game.rendering.network.diagram_renderer import ForwardPass
from qscope.game.ui.network_model import NetworkPageModel, Subject
from qscope.game.ui.panels.network_inspector import SALIENCY_TOOLTIP, draw_network_input
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.viewmodels.equation import create_equation
from qscope.game.viewmodels.formatting import format_significant
from qscope.game.viewmodels.network.phases import Table

from .table import draw_table

NOTE_HEIGHT = 34
MAX_LISTED_INPUTS = 12  # of a one-hot group


def draw_inputs_tab(ui: UiBuilder, area: FRect, page: NetworkPageModel, subject: Subject, forward: ForwardPass) -> None:
    """Draw the inputs of `subject`, which `forward` holds, in `area`."""
    saliency = page.viewport.overlay_caches[0].get_saliency(subject.policy, subject.observation)
    body = FRect(area.left, area.top + 8, area.width, area.height - NOTE_HEIGHT - 8)
    note = SALIENCY_TOOLTIP
    if forward.activations.inputs is None or not forward.input_values:
        draw_network_input(ui, body, subject.policy, subject.observation, saliency, max_tile_size=body.height)
    else:
        sizes = [group.size for group in get_input_groups(subject.policy.encoding)]
        groups = np.split(forward.activations.inputs[0], np.cumsum(sizes))

        def format_row(index: int) -> tuple[str, ...]:
            inputs = groups[index]
            encoded = " ".join(f"{value:.0f}" for value in inputs)
            if len(inputs) == 1:
                encoded = format_significant(inputs[0], signed=True)
            elif len(inputs) > MAX_LISTED_INPUTS:
                encoded = f"1 at input {inputs.argmax() + 1} of {len(inputs)}"
            change = format_significant(saliency.changes[index]) if saliency else ""
            return *forward.input_values[index][:2], encoded, change

        table = Table(create_equation("input", "value", "as encoded", "saliency"), len(sizes), format_row)
        most_salient = int(saliency.changes.argmax()) if saliency else None
        draw_table(ui, body, replace(table, selected_row=most_salient))
        note = (
            "A real value is scaled, and an integer is one-hot encoded. "
            "Saliency is the largest change in a Q-value when that input is occluded."
        )
    ui.canvas.draw_paragraph(note, FRect(body.bottomleft, (area.width, NOTE_HEIGHT)), 12, ui.theme.dim)
