"""The decision panel's explanation: a title, an update rule, labelled rows and a note."""

from collections.abc import Sequence
from typing import NamedTuple

from pygame import FRect

from qscope.game.rendering.primitives.canvas import LINE_SPACING, Canvas
from qscope.game.rendering.primitives.equations import draw_equation_line, wrap_equation
from qscope.game.viewmodels.equation import Equation, create_equation
from qscope.game.viewmodels.explanation import UpdateExplanation

WIDEST_LABEL = "TD error"  # reserving its width keeps the rows from moving between steps
LABEL_GAP = 7
RULE_INDENT = 14  # of a continuation line
RULE_PADDING = 5
MIN_RULE_SIZE = 12  # a rule shrinks to this size if that saves a line break
BOTTOM_MARGIN = 6


class _Style(NamedTuple):
    text_size: float
    line_pitch: float
    row_gap: float

    @property
    def note_size(self) -> float:
        return min(self.text_size, 12)


ROOMY_STYLE = _Style(13, 17, 7)
# From the most spacious to the densest.
STYLES = (_Style(13, 17, 3), _Style(13, 16, 0), _Style(12, 14.5, 0), _Style(11, 13, 0))
MIN_ROOMY_HEIGHT = 190


class _Layout(NamedTuple):
    style: _Style
    title_lines: Sequence[str]
    rule_lines: list[tuple[float, Equation]]  # each with its indent
    rule_size: float
    label_width: float
    rows: list[tuple[str, tuple[Equation, ...]]]
    height: float


def _wrap_rule(canvas: Canvas, rule: Sequence[Equation], width: float, size: float) -> list[tuple[float, Equation]]:
    return [
        (RULE_INDENT if index else 0.0, line)
        for equation in rule
        for index, line in enumerate(wrap_equation(canvas, equation, width - 2 * RULE_PADDING, size, RULE_INDENT))
    ]


def _create_layout(canvas: Canvas, explanation: UpdateExplanation, width: float, style: _Style) -> _Layout:
    size, line_pitch, row_gap = style
    title = explanation.title
    title_lines: Sequence[str] = ()
    if title:
        bold_width_ratio = canvas.measure_text(title, size, True) / canvas.measure_text(title, size)
        title_lines = canvas.wrap_text(title, 0.96 * width / bold_width_ratio, size)  # some letters widen more
    rule_size = size
    rule_lines = _wrap_rule(canvas, explanation.rule, width, size)
    if len(rule_lines) > len(explanation.rule) and size > MIN_RULE_SIZE:
        smaller_lines = _wrap_rule(canvas, explanation.rule, width, MIN_RULE_SIZE)
        if len(smaller_lines) < len(rule_lines):
            rule_size = MIN_RULE_SIZE
            rule_lines = smaller_lines
    labels = [label for label, _ in explanation.rows]
    label_width = max(canvas.measure_text(label, size) for label in (WIDEST_LABEL, *labels)) + LABEL_GAP
    row_terms = explanation.row_terms or [create_equation(text) for _, text in explanation.rows]
    rows = [
        (label, wrap_equation(canvas, terms, width - label_width, size))
        for label, terms in zip(labels, row_terms, strict=True)
    ]
    line_count = len(title_lines) + len(rule_lines) + sum(len(lines) for _, lines in rows)
    note_line_count = len(canvas.wrap_text(explanation.note, width, style.note_size))
    height = (
        line_count * line_pitch
        + (bool(title_lines) + len(rows)) * row_gap
        + (2 * RULE_PADDING + row_gap if rule_lines else 0)
        + note_line_count * style.note_size * LINE_SPACING
        + 2
    )
    return _Layout(style, title_lines, rule_lines, rule_size, label_width, rows, height)


def _fit_layout(canvas: Canvas, explanation: UpdateExplanation, width: float, height: float) -> _Layout:
    """Return the most spacious layout of `explanation` that fits `width` and `height`, or else the densest."""
    is_roomy = height > MIN_ROOMY_HEIGHT and not explanation.rule
    for style in (ROOMY_STYLE, *STYLES) if is_roomy else STYLES:
        layout = _create_layout(canvas, explanation, width, style)
        if layout.height <= height:
            break
    return layout


def draw_explanation(canvas: Canvas, area: FRect, explanation: UpdateExplanation, reserved_height: float = 0) -> float:
    """Draw `explanation` in `area`, leaving `reserved_height` free if possible, and return the y below it."""
    layout = _fit_layout(canvas, explanation, area.width, area.height - reserved_height)
    size, line_pitch, row_gap = layout.style
    y = area.top + 1
    for title_line in layout.title_lines:
        canvas.draw_text(title_line, area.left, y + line_pitch / 2, size, bold=True, width=area.width)
        y += line_pitch
    y += row_gap if layout.title_lines else 0
    if layout.rule_lines:
        box = FRect(area.left, y + 1, area.width, len(layout.rule_lines) * line_pitch + 2 * RULE_PADDING - 4)
        canvas.draw_box(box, canvas.theme.raised, 5)
        y += RULE_PADDING - 1
        for indent, line in layout.rule_lines:
            draw_equation_line(canvas, line, area.left + RULE_PADDING + indent, y + line_pitch / 2, layout.rule_size)
            y += line_pitch
        y += RULE_PADDING + 1 + row_gap
    for label, lines in layout.rows:
        canvas.draw_text(label, area.left, y + line_pitch / 2, size, canvas.theme.dim)
        for line in lines:
            draw_equation_line(canvas, line, area.left + layout.label_width, y + line_pitch / 2, size)
            y += line_pitch
        y += row_gap
    if explanation.note and area.bottom - y >= layout.style.note_size:
        note_rect = FRect(area.left, y + 1, area.width, area.bottom - y - 1)
        y = canvas.draw_paragraph(explanation.note, note_rect, layout.style.note_size, canvas.theme.dim)
    return y + BOTTOM_MARGIN
