"""A run's progress and metrics, shown in the training panel, in a separate panel or in a dialog."""

from dataclasses import dataclass

import numpy as np
from pygame import FRect

from qscope.game.app import run_status as status_model
from qscope.game.app.run_status import MetricRow
from qscope.game.modes.manager import ModeManager
from qscope.game.services.background_solver import BackgroundSolver
from qscope.game.services.training_client import TrainingClient
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.ui.toolkit.panel import Panel

MIN_ROW_HEIGHT = 17
MAX_ROW_HEIGHT = 26
FOOTER_HEIGHT = 19
BAR_HEIGHT = 6
BAR_GAP = 5


@dataclass(eq=False)
class RunStatusView:
    modes: ModeManager
    training: TrainingClient
    solver: BackgroundSolver
    stack: LayerStack

    def get_metrics(self) -> list[MetricRow]:
        return status_model.build_metric_rows(self.training, self.solver.solution)

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        bar = FRect(area.left, area.top + 2, area.width, BAR_HEIGHT)
        available_rect = FRect(
            area.left, bar.bottom + 3, area.width, area.height - BAR_HEIGHT - BAR_GAP - FOOTER_HEIGHT
        )
        rows = self.get_metrics()
        visible_rows = status_model.select_by_priority(rows, int(available_rect.height // MIN_ROW_HEIGHT))
        _draw_metrics(ui, available_rect, visible_rows)
        y = area.bottom - 8
        if worst_start := status_model.get_worst_start(self.training):
            tooltip = "Go to the start state in which the greedy policy does worst."
            ui.add_link(
                "worst",
                "Worst start",
                area.left,
                y,
                lambda: self.modes.watch_from_state(np.array(worst_start)),
                tooltip,
            )
        if hidden_count := len(rows) - len(visible_rows):
            tooltip = "The metrics that do not fit here."
            ui.add_link(
                "figures",
                f"{hidden_count} more",
                area.right,
                y,
                lambda: self.stack.open_dialog(MetricsDialog(self)),
                tooltip,
                align=1,
            )
        if snapshot := status_model.get_started_snapshot(self.training.snapshot):
            ui.draw_progress_bar(bar, snapshot.steps / snapshot.settings.steps, ui.theme.good)
            ui.add_hit_area("progress", bar.inflate(0, 4), f"{snapshot.steps:,} of {snapshot.settings.steps:,} steps.")


def _draw_metrics(ui: UiBuilder, area: FRect, rows: list[MetricRow]) -> None:
    canvas = ui.canvas
    theme = ui.theme
    row_height = min(MAX_ROW_HEIGHT, area.height / len(rows))
    y = area.top
    gap = min(10, area.height - row_height * len(rows))
    for index, metric in enumerate(rows):
        row = FRect(area.left, y if metric.value else y + gap, area.width, row_height)
        if metric.value:
            colour = theme.good if metric.is_success else None
            value_rect = canvas.draw_text(metric.value, row.right, row.centery, 13, colour, bold=True, align=1)
            canvas.draw_text(metric.name, row.left, row.centery, 13, theme.dim, width=value_rect.left - row.left - 6)
        else:
            canvas.draw_text(metric.name, row.left, row.centery + 1, 11, theme.dim, bold=True)
        ui.add_hit_area(f"figure {index}", row, metric.tooltip)
        y = row.bottom


@dataclass(eq=False)
class RunStatusPanel(Panel):
    run_status: RunStatusView

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        self.run_status.draw(ui, area)


@dataclass(eq=False)
class MetricsDialog(Dialog):
    run_status: RunStatusView

    size = (380.0, 480.0)
    initial_focus = "close"

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        _draw_metrics(ui, self.draw_title(ui, area, "All metrics"), self.run_status.get_metrics())
