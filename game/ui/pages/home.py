"""The Home page: animated world thumbnails, lessons, the user's files and the Continue button."""

import time
from dataclasses import dataclass
from functools import partial

import pygame
from pygame import FRect

from qscope.core.paths import PYTHON_SUFFIXES
from qscope.game.app.file_opener import FileOpener
from qscope.game.course.catalog import HomeCatalog
from qscope.game.course.lessons import LessonInfo
from qscope.game.rendering.worlds.thumbnails import THUMBNAILS
from qscope.game.ui.actions.context import ActionContext
from qscope.game.ui.actions.course import open_lesson_menu, open_level_menu
from qscope.game.ui.actions.navigation import get_continue_title, show_saves
from qscope.game.ui.actions.table import add_action_button, show_help
from qscope.game.ui.dialogs.saves import prompt_for_path
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.viewmodels.formatting import format_compact
from qscope.storage.library import FileInfo

GAP = 14
HEADING_HEIGHT = 30
WORLD_DESCRIPTIONS = {
    "Fetch": "Carry the ball home",
    "CartPole": "Keep the pole up",
    "Munch": "Dots and ghosts",
    "Mazes": "Cliffs, wind and ice",
    "Atari": "Pong and more",
}
FILE_TYPE_LABELS = {"world": "environment", "save": "run", "autosave": "last run"}


@dataclass(eq=False)
class HomeTitle(Panel):
    context: ActionContext

    has_background = False

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        rect = FRect(area.right - 84, area.centery - 17, 84, 34)
        tooltip = "What the numbers mean, the keys and the appearance (F1)."
        ui.add_button("Help", rect, "Help", partial(show_help, self.context), tooltip)
        if title := get_continue_title(self.context):
            text = f"Continue: {title}"
            width = min(canvas.measure_text(text, 13, True) + 40, 0.34 * area.width)
            rect = FRect(rect.left - 10 - width, rect.top, width, rect.height)
            add_action_button(ui, self.context, "continue", rect, text=text, style="#accent")
        name = canvas.draw_text("Qscope", area.left, area.centery, 26 if ui.is_compact else 32, bold=True)
        description = "Play a world, then watch a machine learn it."
        font_size = 13 if ui.is_compact else 16
        if name.right + 16 + canvas.measure_text(description, font_size) < rect.left - 10:
            canvas.draw_text(description, name.right + 16, area.centery + 4, font_size, ui.theme.dim)


@dataclass(eq=False)
class HomeWorlds(Panel):
    catalog: HomeCatalog
    opener: FileOpener
    context: ActionContext

    has_background = False
    redraw_seconds = 1 / 8
    is_animated = True

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        heading = ui.draw_heading("WORLDS", area.left, area.top + 12)
        stars = [star for level in self.catalog.levels for star in self.catalog.get_stars(level)]
        ui.canvas.draw_text(f"{sum(stars)} of {len(stars)} stars", heading.right + GAP, area.top + 12, 13, ui.theme.dim)
        row = FRect(area.left + 3, area.top + HEADING_HEIGHT, area.width - 6, area.height - HEADING_HEIGHT - 3)
        tiles = dict(zip(THUMBNAILS, split_columns(row, [1] * len(THUMBNAILS), GAP), strict=True))
        for group, tile in tiles.items():
            level = self.catalog.get_next_level(group)
            tooltip = f"Play “{level.title}”."
            ui.add_hit_area(group, tile, tooltip, on_activate=partial(self.opener.open_level, str(level.path)))
        for group, tile in tiles.items():
            self._draw_tile(ui, tile, group)

    def _draw_tile(self, ui: UiBuilder, tile: FRect, group: str) -> None:
        canvas = ui.canvas
        theme = ui.theme
        is_full_size = not ui.is_compact
        content_rect = tile.inflate(-28 if is_full_size else -18, -24 if is_full_size else -16)
        row_height = 27 if is_full_size else 20
        canvas.draw_box(tile, theme.panel, 10)
        if tile.collidepoint(ui.layer.widget_theme.pointer_position) and pygame.mouse.get_focused():
            canvas.draw_box(tile, theme.accent, 10, stroke=2)
        THUMBNAILS[group](
            canvas,
            FRect(content_rect.topleft, (content_rect.width, content_rect.height - 2 * row_height - 4)),
            time.monotonic(),
        )
        y = content_rect.bottom - 1.4 * row_height
        levels = self.catalog.get_group_levels(group)
        stars = [star for level in levels for star in self.catalog.get_stars(level)]
        canvas.draw_text(group, content_rect.left, y, 18 if is_full_size else 14, bold=True)
        progress_label = canvas.draw_text(
            f"{sum(stars)}/{len(stars)}", content_rect.right, y, 13 if is_full_size else 12, theme.dim, align=1
        )
        canvas.draw_text(
            "★",
            progress_label.left - 4,
            y,
            15 if is_full_size else 12,
            theme.best_text if any(stars) else theme.line,
            align=1,
        )
        tooltip = "All its levels."
        open_menu = partial(open_level_menu, self.context, group)
        link = ui.add_link(f"{group} levels", "Levels", content_rect.right, y + row_height, open_menu, tooltip, align=1)
        if canvas.measure_text(WORLD_DESCRIPTIONS[group]) < link.left - content_rect.left - 6:
            canvas.draw_text(WORLD_DESCRIPTIONS[group], content_rect.left, y + row_height, 13, theme.dim)


@dataclass(eq=False)
class HomeLessons(Panel):
    catalog: HomeCatalog
    opener: FileOpener
    context: ActionContext

    has_background = False

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        catalog = self.catalog
        y = area.top + 12
        heading = ui.draw_heading("LESSONS", area.left, y)
        completed_count = sum(map(catalog.is_lesson_completed, catalog.lessons))
        progress_label = f"{completed_count} of {len(catalog.lessons)} done: see all"
        ui.add_link(
            "Lessons",
            progress_label,
            heading.right + GAP,
            y,
            partial(open_lesson_menu, self.context),
            "Every lesson, by chapter.",
        )
        column_count = 3 if area.width > 620 else 2
        row = FRect(area.left + 3, area.top + HEADING_HEIGHT, area.width - 6, area.height - HEADING_HEIGHT)
        for (name, lessons), card in zip(
            catalog.select_chapters(column_count).items(), split_columns(row, [1] * column_count, GAP), strict=False
        ):
            self._draw_chapter(ui, card, name, lessons)

    def _draw_chapter(self, ui: UiBuilder, card: FRect, name: str, lessons: list[LessonInfo]) -> None:
        canvas = ui.canvas
        theme = ui.theme
        content_rect = card.inflate(-28, -16 if ui.is_compact else -24)
        canvas.draw_box(card, theme.panel, 10)
        canvas.draw_text(
            name,
            content_rect.left,
            content_rect.top + 12,
            14 if ui.is_compact else 16,
            bold=True,
            width=content_rect.width,
        )
        max_row_count = int((content_rect.height - 28) // 24)
        visible_lessons = lessons
        if len(lessons) > max_row_count:
            first_index = next(
                (index for index, lesson in enumerate(lessons) if not self.catalog.is_lesson_completed(lesson)), 0
            )
            visible_lessons = lessons[min(first_index, len(lessons) - max_row_count + 1) :][: max_row_count - 1]
        row_height = min(42, (content_rect.height - 28) / (len(visible_lessons) + (visible_lessons != lessons)))
        for row_index, lesson in enumerate(visible_lessons):
            row = FRect(
                content_rect.left, content_rect.top + 28 + row_index * row_height, content_rect.width, row_height
            )
            is_completed = self.catalog.is_lesson_completed(lesson)
            canvas.draw_circle(
                (row.left + 9, row.centery), 9, theme.good if is_completed else theme.wall, 0 if is_completed else 1.5
            )
            if is_completed:
                canvas.draw_text("✓", row.left + 9, row.centery, 11, theme.panel, bold=True, align=0.5)
            colour = theme.dim if is_completed else None
            font_size = 13 if ui.is_compact else 14
            canvas.draw_text(lesson.title, row.left + 27, row.centery, font_size, colour, width=row.width - 27)
            ui.add_hit_area(
                f"lesson {lesson.path}",
                row.inflate(8, -4),
                on_activate=partial(self.opener.open_lesson, str(lesson.path)),
            )
        if visible_lessons != lessons:
            link_text = f"{len(lessons) - len(visible_lessons)} more"
            ui.add_link(
                f"more of {name}",
                link_text,
                content_rect.left,
                content_rect.bottom - row_height / 2,
                partial(open_lesson_menu, self.context),
                "Every lesson.",
            )


@dataclass(eq=False)
class HomeFiles(Panel):
    catalog: HomeCatalog
    opener: FileOpener
    context: ActionContext

    has_background = False

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        theme = ui.theme
        ui.draw_heading("YOURS", area.left, area.top + 12)
        open_saves = partial(show_saves, self.context)
        ui.add_link("Saves", "All saves", area.right - 3, area.top + 12, open_saves, "Open, rename and delete.", 1)
        card = FRect(area.left, area.top + HEADING_HEIGHT, area.width - 3, area.height - HEADING_HEIGHT)
        canvas.draw_box(card, theme.panel, 10)
        content_rect = card.inflate(-28, -20 if ui.is_compact else -28)
        drop_rect = FRect(content_rect.topleft, (content_rect.width, 36 if ui.is_compact else 92))
        canvas.draw_box(drop_rect, theme.line, 8, stroke=1.5)
        y = drop_rect.centery if ui.is_compact else drop_rect.centery - 12
        canvas.draw_text(
            "Drop a file here, or open one", drop_rect.centerx, y, 13 if ui.is_compact else 15, bold=True, align=0.5
        )
        file_types = "an environment, a learner, an agent, a maze or a save"
        if not ui.is_compact:
            canvas.draw_text(file_types, drop_rect.centerx, y + 25, 12, theme.dim, align=0.5, width=drop_rect.width - 8)
        open_prompt = partial(prompt_for_path, self.context.stack, self.opener)
        ui.add_hit_area("open", drop_rect, f"Type the path of {file_types}.", on_activate=open_prompt)
        row_height = 24 if ui.is_compact else 40
        for index, entry in enumerate(
            self.catalog.files[: int((content_rect.bottom - drop_rect.bottom - 6) // row_height)]
        ):
            self._draw_file_row(
                ui,
                FRect(content_rect.left, drop_rect.bottom + 8 + index * row_height, content_rect.width, row_height),
                entry,
            )

    def _draw_file_row(self, ui: UiBuilder, row: FRect, entry: FileInfo) -> None:
        unit = "step" if entry.steps == 1 else "steps"
        description = FILE_TYPE_LABELS.get(entry.file_type, entry.file_type)
        if entry.steps:
            description += f", {format_compact(entry.steps)} {unit}"
        if entry.file_type == "autosave":
            name = entry.world
        elif entry.path.suffix.lower() in PYTHON_SUFFIXES:
            name = entry.path.name
        else:
            name = entry.name
        description_rect = ui.canvas.draw_text(description, row.right, row.centery, 12, ui.theme.dim, align=1)
        ui.canvas.draw_text(
            name, row.left, row.centery, 13 if ui.is_compact else 14, width=description_rect.left - row.left - 8
        )
        ui.add_hit_area(
            f"file {entry.path}",
            row.inflate(8, -4),
            str(entry.path),
            on_activate=partial(self.opener.open_path, entry.path),
        )
