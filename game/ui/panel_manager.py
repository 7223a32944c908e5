"""Panel visibility, placement and repaint scheduling."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial

from qscope.game.course.lesson_session import LessonManager
from qscope.game.course.level_session import LevelManager
from qscope.game.services.view_selection import ViewSelection

from .panels.lesson import compute_lesson_height
from .panels.level import compute_level_height
from .toolkit import layout
from .toolkit.layer_stack import LayerStack
from .toolkit.panel import Panel

PROGRESS_REDRAW_SECONDS = 0.25  # interval between repaints that only show job progress


class PanelManager:
    """Lays out and paints `panels`, which are keyed by the names that `layout.compute_layout` returns."""

    def __init__(
        self,
        panels: Mapping[str, Panel],
        stack: LayerStack,
        selection: ViewSelection,
        lessons: LessonManager,
        levels: LevelManager,
        catch_errors: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.panels = panels
        self._stack = stack
        self._selection = selection
        self._lessons = lessons
        self._levels = levels
        self._catch_errors = catch_errors
        self.visible_panels: list[Panel] = []
        self._layout_key: tuple[object, ...] = ()
        self._is_invalidated = True

    def invalidate(self) -> None:
        """Repaint every panel in the next frame, regardless of its redraw interval."""
        self._is_invalidated = True

    def reset_layout(self) -> None:
        """Discard the current layout. Call this after the layers are recreated."""
        self.visible_panels = []
        self._layout_key = ()

    def update_layout(self, page: str, aspect_ratio: float | None, can_continue: bool) -> None:
        """Recompute the layout if `page`, the tab, the lesson or the board's `aspect_ratio` has changed.

        On Home, `can_continue` gives the initial focus to the Continue button.
        """
        base_layer = self._stack.base_layer
        selection = self._selection
        lesson_session = self._lessons.current
        level_session = self._levels.current
        objective = level_session.objective if level_session else None
        layout_key = (
            page,
            selection.tab,
            lesson_session,
            level_session,
            objective,
            aspect_ratio,
            selection.is_presenting,
            selection.is_training_visible,
            selection.network.is_visible,
        )
        # Keep a default focus, even after a click on the background: Continue, or else the first world.
        if page == "home" and (layout_key != self._layout_key or base_layer.focus is None):
            base_layer.focus = (self.panels["title"], "continue") if can_continue else (self.panels["worlds"], "Fetch")
            base_layer.is_focus_visible = True
        if layout_key == self._layout_key:
            return
        if page == "edit" and page not in self._layout_key:
            selection.select_tab("decision")  # the brushes are there
        was_challenge = "train" in self._layout_key
        self._layout_key = layout_key
        get_lesson_height: layout.HeightForWidth | None = (
            partial(compute_lesson_height, lesson_session.lesson, base_layer) if lesson_session else None
        )
        if level_session and page != "compare":
            get_lesson_height = partial(compute_level_height, level_session, base_layer)
        if page == "home":
            rects = layout.compute_home_layout(base_layer.widget_theme.area)
        elif selection.network.is_visible and page not in ("compare", "edit"):
            rects = layout.compute_network_layout(
                base_layer.widget_theme.area, page, get_lesson_height, has_top_bar=not selection.is_presenting
            )
        elif selection.is_presenting:
            rects = layout.compute_presentation_layout(base_layer.widget_theme.area, page, get_lesson_height)
        else:
            rects = layout.compute_layout(
                base_layer.widget_theme.area,
                page,
                selection.tab,
                get_lesson_height,
                aspect_ratio,
                selection.is_training_visible,
            )
        rects = {"level" if name == "lesson" and level_session else name: rect for name, rect in rects.items()}
        if page != "home" and level_session and level_session.challenge_session:  # focus the first editable setting
            first_setting = next(iter(level_session.challenge_session.challenge.editable_settings), "learner")
            base_layer.focus = (self.panels["training"], first_setting)
            base_layer.is_focus_visible = True
        elif page != "home" and (self.panels["worlds"] in self.visible_panels or was_challenge):
            base_layer.focus = None
            base_layer.is_focus_visible = False
        for name, panel in self.panels.items():
            if name in rects:
                panel.rect = rects[name]
            elif panel in self.visible_panels:
                base_layer.replace_controls(panel, {})
        base_layer.surface.fill(base_layer.widget_theme.theme.back)
        self.visible_panels = [self.panels[name] for name in rects]
        self._is_invalidated = True

    def paint_panels(self, *, has_changed: bool, is_animating: bool, is_training: bool, is_busy: bool) -> bool:
        """Paint the stale panels that are due, and return whether any was painted."""
        now = time.monotonic()
        stack = self._stack
        was_invalidated = self._is_invalidated
        self._is_invalidated = False
        has_painted = False
        has_frame_budget = True
        should_paint_all = was_invalidated or (has_changed and not is_training and not is_animating)
        for panel, layer in [*((panel, stack.base_layer) for panel in self.visible_panels), *stack.dialogs.items()]:
            elapsed_seconds = now - panel.last_draw_time
            panel.is_stale |= (
                has_changed
                or was_invalidated
                or (is_animating and panel.is_animated)
                or (is_busy and elapsed_seconds > PROGRESS_REDRAW_SECONDS)
            )
            # Paint one non-urgent panel per frame, to keep frame times even and leave the GIL to the learner.
            is_urgent = panel.is_urgent
            if panel.is_stale and (
                should_paint_all or is_urgent or (has_frame_budget and elapsed_seconds >= panel.redraw_seconds)
            ):
                panel.is_stale = False
                panel.last_draw_time = now
                has_painted = True
                has_frame_budget = has_frame_budget and is_urgent
                with self._catch_errors():
                    panel.paint(layer)
        return has_painted
