"""Drawing of equations whose terms are coloured by role."""

from collections.abc import Iterator
from functools import lru_cache

from pygame import FRect

from qscope.game.viewmodels.equation import Equation, Role, join_terms, slice_equation

from . import fonts
from .canvas import Canvas
from .theme import Theme

OPERATORS = ("+ ", "− ", "= ", "← ", "→ ")
MIN_LINE_FILL = 0.3  # of the width, for a line that ends at a preferred break


def get_role_colour(theme: Theme, role: Role) -> str:
    """Return the colour of `role` in `theme`."""
    colours = {Role.STATE: theme.accent, Role.REWARD: theme.good, Role.NEXT_STATE: theme.next_state}
    return colours.get(role, theme.text)


def measure_equation(canvas: Canvas, equation: Equation, size: float) -> float:
    """Return the width of `equation` at the text `size`."""
    return sum(canvas.measure_text(term.text, size) for term in equation)


def draw_equation(canvas: Canvas, equation: Equation, x: float, y: float, size: float, align: float = 0) -> float:
    """Draw `equation` at `x`, centred on `y`, and return its right edge. `align` is as in `Canvas.draw_text`."""
    if align:
        x -= align * measure_equation(canvas, equation, size)
    for text, role in equation:
        x = canvas.draw_text(text, x, y, size, get_role_colour(canvas.theme, role)).right
    return x


def draw_equation_line(canvas: Canvas, equation: Equation, x: float, y: float, size: float) -> None:
    """Draw `equation` at `x` and `y` in the text `size`, and record it in `canvas.drawn_texts` as one text."""
    text_count = len(canvas.drawn_texts)
    right = draw_equation(canvas, equation, x, y, size)
    canvas.drawn_texts[text_count:] = [(join_terms(equation), FRect(x, y - size / 2, right - x, size))]


def _list_breaks(text: str) -> Iterator[tuple[int, int]]:
    """Yield the index of each space in `text`, and the cost of a line break there."""
    depth = 0
    for index, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == " " and index:
            is_boundary = text.startswith(OPERATORS, index + 1) or text[index - 1] in ",;"
            yield index, depth + (0 if is_boundary else 3)


@lru_cache(maxsize=512)
def _wrap_equation(equation: Equation, pixel_size: int, width: int, indent: int) -> tuple[Equation, ...]:
    def measure(terms: Equation) -> int:
        return sum(fonts.measure_text(term.text, pixel_size, False) for term in terms)

    if measure(equation) <= width:
        return (equation,)
    text = join_terms(equation)
    ranked_breaks: list[tuple[bool, int, int]] = []
    for index, cost in _list_breaks(text):
        line_width = measure(slice_equation(equation, 0, index))
        if line_width > width and ranked_breaks:
            break
        ranked_breaks.append((line_width < MIN_LINE_FILL * width, cost, -index))
    if not ranked_breaks:
        return (equation,)
    index = -min(ranked_breaks)[2]
    remainder = slice_equation(equation, len(text) - len(text[index:].lstrip()), len(text))
    return slice_equation(equation, 0, index), *_wrap_equation(remainder, pixel_size, width - indent, 0)


def wrap_equation(
    canvas: Canvas, equation: Equation, width: float, size: float, indent: float = 0
) -> tuple[Equation, ...]:
    """Split `equation` into lines of at most `width` at the text `size`, less `indent` after the first line.

    A line preferably ends before an operator, and outside brackets.
    """
    return _wrap_equation(equation, canvas.to_pixels(size), canvas.to_pixels(width), canvas.to_pixels(indent))
