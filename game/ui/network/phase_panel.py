"""The phases of one training step, each with its equation and its table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pygame import FRect

from qscope.game.rendering.primitives.canvas import LINE_SPACING
from qscope.game.rendering.primitives.chart import ChartAxis
from qscope.game.rendering.primitives.equations import draw_equation, measure_equation
from qscope.game.ui.network_model import NetworkPageModel
from qscope.game.ui.toolkit.builder import Callback, UiBuilder, split_columns
from qscope.game.ui.toolkit.layout import MIN_PHASES_HEIGHT
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.viewmodels.formatting import format_number
from qscope.game.viewmodels.network.phases import (
    PHASE_TITLES,
    SHORT_PHASE_TITLES,
    Phase,
    PhaseExplanation,
    explain_phase,
)

from .table import draw_table

BUTTON_HEIGHT = 30
PLAYBACK_WIDTH = 186
PACE_WIDTH = 140
MIN_TABLE_LAYOUT_WIDTH = 640
MAX_EQUATION_SIZE = 17
MIN_EQUATION_SIZE = 11


@dataclass(eq=False)
class PhasePanel(Panel):
    page: NetworkPageModel
    bind_action: Callable[[str], tuple[Callback, str]]  # returns the callback and the tooltip of an action ID

    redraw_seconds = 0.2

    @property
    def is_collapsed(self) -> bool:
        return self.rect.height < MIN_PHASES_HEIGHT

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        self._draw_buttons(ui, FRect(area.topleft, (area.width, BUTTON_HEIGHT)))
        if not self.is_collapsed:
            top = area.top + BUTTON_HEIGHT + 6
            self.draw_explanation(ui, FRect(area.left, top, area.width, area.bottom + 4 - top))

    def draw_explanation(self, ui: UiBuilder, body: FRect) -> None:
        """Draw the equations and the table of the selected phase in `body`."""
        page = self.page
        if page.snapshot is None or page.get_subject() is None:
            return
        phase = page.selection.phase
        explanation = explain_phase(page.snapshot, phase, page.row)
        if not explanation.equations:
            ui.canvas.draw_paragraph(explanation.note, body.move(0, body.height / 2 - 14), 14, ui.theme.dim, 0.5)
            return
        if phase <= Phase.STORE and page.inspected_phase is None:
            note = f"This is step {page.snapshot.steps:,}, and the diagram has moved on. Pause to see both together."
            explanation = replace(explanation, note=note)
        if body.width < MIN_TABLE_LAYOUT_WIDTH:
            _draw_equations(ui, body, explanation)
            return
        text_rect, table_rect = split_columns(body, (1, 1.06), 16)
        _draw_equations(ui, text_rect, explanation)
        if explanation.table:
            draw_table(
                ui, table_rect, explanation.table, page.selection.select_row if explanation.table.is_batch else None
            )
        elif phase == Phase.TARGET_UPDATE:
            self._draw_probe_chart(ui, table_rect)

    def _draw_buttons(self, ui: UiBuilder, row: FRect) -> None:
        mode = self.page.session.modes.current
        selection = self.page.selection
        playback_rect = FRect(row.right - PLAYBACK_WIDTH, row.top, PLAYBACK_WIDTH, row.height)
        pace_rect = FRect(playback_rect.left - PACE_WIDTH - 14, row.top - 3, PACE_WIDTH, row.height + 4)
        available_width = pace_rect.left - row.left - 14
        for titles, padding in (PHASE_TITLES, 24), (SHORT_PHASE_TITLES, 20), (SHORT_PHASE_TITLES, 6):
            texts = [f"{number} {title}" for number, title in enumerate(titles, 1)]
            widths = [ui.canvas.measure_text(text, 13, True) + padding for text in texts]
            if sum(widths) + 20 <= available_width:
                break
        else:
            texts = [text if phase == selection.phase else text[0] for phase, text in enumerate(texts)]
            widths = [ui.canvas.measure_text(text, 13, True) + 24 for text in texts]
        rects = split_columns(FRect(row.topleft, (sum(widths) + 20, row.height)), widths, 4)
        for phase, text, rect in zip(Phase, texts, rects, strict=True):
            style = "#accent" if phase == selection.phase else ""
            tooltip = f"{PHASE_TITLES[phase]} ({phase + 1})."
            ui.add_button(
                f"phase {phase + 1}", rect, text, partial(selection.select_phase, phase), tooltip, style=style
            )
        tooltip = "How fast it trains (+ and −)."
        ui.add_slider(
            "pace",
            pace_rect,
            "Pace",
            mode.format_step_rate(),
            mode.step_rates,
            mode.step_rate,
            mode.set_step_rate,
            tooltip,
        )
        buttons = {"previous_phase": "Back", "next_phase": "Step", "toggle": "Pause" if mode.is_running else "Run"}
        for (action_id, text), rect in zip(buttons.items(), split_columns(playback_rect, (1, 1, 1), 4), strict=True):
            ui.add_button(action_id, rect, text, *self.bind_action(action_id))

    def _draw_probe_chart(self, ui: UiBuilder, area: FRect) -> None:
        """Plot the value of one fixed state under both networks, over the displayed updates."""
        canvas = ui.canvas
        theme = ui.theme
        update = self.page.update
        series = [("online network", theme.accent)]
        if update and update.settings.target_network:
            series.append(("target network", theme.next_state))
        x = area.right
        for name, colour in reversed(series):
            x = canvas.draw_text(name, x, area.top + 8, 12, colour, bold=True, align=1).left - 12
        canvas.draw_text("max Q of one fixed state", area.left, area.top + 8, 12, theme.dim, width=x - area.left)
        points = np.array(self.page.probe_points)
        plot = FRect(area.left + 48, area.top + 26, area.width - 52, area.height - 48)
        if len(points) < 2:
            canvas.draw_text("Run or step to see it move.", *plot.center, 12, theme.dim, align=0.5)
            return
        x_axis = ChartAxis(points[0, 0], points[-1, 0], plot.left, plot.right)
        y_axis = ChartAxis(points[:, 1:].min(), points[:, 1:].max(), plot.bottom, plot.top)
        for value, y in (y_axis.low, plot.bottom), (y_axis.high, plot.top):
            canvas.draw_hline(plot.left, plot.right, y, theme.line)
            canvas.draw_text(format_number(value), plot.left - 6, y, 11, theme.dim, align=1)
        for align, number in enumerate((x_axis.low, x_axis.high)):
            canvas.draw_text(
                f"update {number:,.0f}", plot.left + align * plot.width, plot.bottom + 13, 11, theme.dim, align=align
            )
        for column, (_, colour) in enumerate(series, 1):
            positions = x_axis.to_position(points[:, 0]), y_axis.to_position(points[:, column])
            canvas.draw_line(
                np.column_stack(positions), colour, 4 if column == 1 else 2
            )  # both show where they overlap


def _draw_equations(ui: UiBuilder, area: FRect, explanation: PhaseExplanation) -> None:
    canvas = ui.canvas
    equations = explanation.equations
    note_size = 13 if area.height > 150 else 12
    note_height = min(len(canvas.wrap_text(explanation.note, area.width, note_size)), 3) * note_size * LINE_SPACING
    pitch = min((area.height - note_height - 4) / len(equations), 36)
    size = int(min(MAX_EQUATION_SIZE, pitch / 1.3))
    while size > MIN_EQUATION_SIZE and max(measure_equation(canvas, line, size) for line in equations) > area.width:
        size -= 1
    for index, equation in enumerate(equations):
        draw_equation(canvas, equation, area.left, area.top + (index + 0.5) * pitch, size)
    note_rect = FRect(area.left, area.top + len(equations) * pitch + 2, area.width, note_height)
    canvas.draw_paragraph(explanation.note, note_rect, note_size, ui.theme.dim)
