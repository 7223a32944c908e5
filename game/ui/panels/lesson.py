"""The lesson panel: the current page's text and the navigation buttons."""

from dataclasses import dataclass

from pygame import FRect

from qscope.game.course.lesson_session import LessonManager, LessonSession
from qscope.game.course.lessons import Lesson
from qscope.game.rendering.primitives.canvas import LINE_SPACING
from qscope.game.ui.toolkit.builder import Callback, UiBuilder, split_columns
from qscope.game.ui.toolkit.layer import Layer
from qscope.game.ui.toolkit.panel import PADDING, Panel

BUTTON_ROW_SIZE = (180, 30)
MIN_WIDE_WIDTH = 420  # from this width the buttons are next to the title instead of below the text


def get_body_text_size(layer: Layer) -> float:
    return 13 if layer.widget_theme.is_compact else 14


def _compute_header_height(title: str, layer: Layer, width: float) -> float:
    line_count = 1 if width >= MIN_WIDE_WIDTH else min(2, len(layer.canvas.wrap_text(title, width, 15)))
    return 20 + line_count * 15 * LINE_SPACING


def compute_lesson_height(lesson: Lesson, layer: Layer, width: float) -> float:
    """Return the panel height that fits the longest page of `lesson` at `width`, so that paging keeps the layout."""
    width = width - 2 * PADDING
    font_size = get_body_text_size(layer)
    line_count = max(
        sum(len(layer.canvas.wrap_text(text, width, font_size)) for text in (body, page.question) if text)
        for page in lesson.pages
        for body in (page.text, page.answer)
    )
    button_row_height = 0 if width >= MIN_WIDE_WIDTH else BUTTON_ROW_SIZE[1] + 8
    return (
        _compute_header_height(lesson.title, layer, width)
        + line_count * font_size * LINE_SPACING
        + button_row_height
        + 2 * PADDING
        - 4
    )


@dataclass(eq=False)
class LessonPanel(Panel):
    lessons: LessonManager
    open_lesson_menu: Callback

    redraw_seconds = 0.5

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        lesson_session = self.lessons.current
        if lesson_session is None:
            return
        header_rect = FRect(
            area.topleft, (area.width, _compute_header_height(lesson_session.lesson.title, ui.layer, area.width))
        )
        buttons_rect = FRect(area.left, area.bottom - BUTTON_ROW_SIZE[1], area.width, BUTTON_ROW_SIZE[1])
        if area.width >= MIN_WIDE_WIDTH:
            buttons_rect = FRect((area.right - BUTTON_ROW_SIZE[0], area.top), BUTTON_ROW_SIZE)
            header_rect.width -= BUTTON_ROW_SIZE[0] + 12
        heading = f"LESSON, PART {lesson_session.page_index + 1} OF {len(lesson_session.lesson.pages)}"
        if (progress := lesson_session.training_progress) is not None:
            heading = f"TRAINING FIRST: {progress:.0%}"
        ui.draw_heading(heading, header_rect.left, header_rect.top + 6)
        tooltip = "Close the lesson, and start a fresh run with the default settings."
        ui.add_link(
            "leave", "Leave", header_rect.right, header_rect.top + 6, self.lessons.close_lesson, tooltip, align=1
        )
        title_rect = FRect(header_rect.left, header_rect.top + 16, header_rect.width, header_rect.height - 20)
        canvas.draw_paragraph(lesson_session.lesson.title, title_rect, 15, ui.theme.best_text)
        text_rect = FRect(header_rect.bottomleft, (area.width, area.bottom - header_rect.bottom))
        page = lesson_session.page
        question = (lesson_session.page.question, ui.theme.accent)
        for paragraph, colour in (
            (question, (page.answer, ui.theme.good))
            if lesson_session.is_answer_visible
            else ((page.text, None), question)
        ):
            if paragraph:
                text_rect.top = canvas.draw_paragraph(paragraph, text_rect, get_body_text_size(ui.layer), colour)
        self._draw_page_buttons(ui, buttons_rect, lesson_session)

    def _draw_page_buttons(self, ui: UiBuilder, row: FRect, lesson_session: LessonSession) -> None:
        previous_rect, next_rect = split_columns(row, (1, 1.35))
        page_index = lesson_session.page_index
        tooltip = "The part before (Page Up)."
        ui.add_button(
            "previous",
            previous_rect,
            "Previous",
            lambda: lesson_session.go_to_page(page_index - 1),
            tooltip,
            enabled=page_index > 0,
        )
        if lesson_session.page.answer and not lesson_session.is_answer_visible:
            ui.add_button("next", next_rect, "Show answer", lesson_session.go_forward, "Think first (Page Down).")
        elif page_index + 1 < len(lesson_session.lesson.pages):
            ui.add_button("next", next_rect, "Next", lesson_session.go_forward, "The next part (Page Down).")
        else:
            ui.add_button("next", next_rect, "More lessons", self.open_lesson_menu, "Choose another lesson.")
