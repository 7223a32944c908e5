"""The dialog that compares a user's learner with a reference algorithm."""

from pygame import FRect

from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.ui.toolkit.layer import Layer
from qscope.game.viewmodels.formatting import capitalize_first
from qscope.grading.conformance import ConformanceResult

WIDTH = 720.0
LINE_HEIGHT = 18
GAP = 10
COLUMN_WEIGHTS = (1, 5, 5)


class ConformanceDialog(Dialog):
    initial_focus = "close"

    def __init__(self, learner_title: str, reference_title: str, result: ConformanceResult) -> None:
        super().__init__()
        self.result = result
        self.heading = (
            f"{learner_title} differs from {reference_title}"
            if result.finding_kind
            else f"{learner_title} updates as {reference_title} does"
        )
        difference_text = " ".join(result.summary.replace("\n", ":", 1).split())
        step_count = result.matched_step_count
        success_text = f"All {step_count} steps gave the textbook's values, including terminated and truncated steps."
        self.summary = (
            f"{capitalize_first(difference_text)}."
            if result.finding_kind == "update-differs"
            else result.summary or success_text
        )

    def compute_rect(self, layer: Layer) -> FRect:
        width = min(WIDTH, layer.widget_theme.area.width - 24) - 50
        wrap_text = layer.canvas.wrap_text
        row_line_counts = [
            max(len(wrap_text(text, width * 0.43)) for text in row[1:]) for row in self.result.comparison_rows
        ]
        paragraph_line_count = sum(
            len(wrap_text(text, width)) for text in (self.summary, self.result.known_bug) if text
        )
        line_count = paragraph_line_count + sum(row_line_counts) + bool(row_line_counts)
        self.size = WIDTH, 96 + LINE_HEIGHT * line_count + GAP * (len(row_line_counts) + 1)
        return super().compute_rect(layer)

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        theme = ui.theme
        result = self.result
        body = self.draw_title(ui, area, self.heading)
        y = canvas.draw_paragraph(self.summary, body, 13, None if result.finding_kind else theme.good) + GAP
        label, *columns = split_columns(body, COLUMN_WEIGHTS, GAP)
        colours = theme.good, theme.bad
        if result.comparison_rows:
            for column, name, colour in zip(columns, ("TEXTBOOK", "YOURS"), colours, strict=True):
                canvas.draw_text(name, column.left, y + LINE_HEIGHT / 2, 11, colour, bold=True)
            y += LINE_HEIGHT
        for name, *formulas in result.comparison_rows:
            canvas.draw_text(name, label.left, y + LINE_HEIGHT / 2, 13, theme.dim)
            cells = (FRect(column.left, y, column.width, body.bottom - y) for column in columns)
            y = max(map(canvas.draw_paragraph, formulas, cells)) + GAP
        if result.known_bug:
            canvas.draw_paragraph(
                result.known_bug, FRect(body.left, y, body.width, body.bottom - y), 13, theme.best_text
            )
