"""The composition root of the user interface, and its per-frame update."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pygame
from pygame import Surface

from qscope.game.app.file_opener import FileOpener
from qscope.game.app.session import Session
from qscope.game.app.visit_tracker import VisitTracker
from qscope.game.course.catalog import HomeCatalog
from qscope.game.course.lesson_session import LessonManager
from qscope.game.course.level_session import LevelManager
from qscope.game.services.file_saver import FileSaver

from .actions.context import ActionContext
from .actions.course import open_lesson_menu
from .actions.navigation import get_continue_title, show_findings
from .actions.table import bind_action
from .dialogs.checkpoint import CheckpointDialog
from .dialogs.export_menu import ExportMenu
from .dialogs.save_prompt import SavePrompt
from .event_router import EventRouter
from .key_handler import KeyHandler
from .network.diagram_panel import DiagramPanel
from .network.map_panel import MapPanel
from .network.phase_panel import PhasePanel
from .network.stage_panel import StagePanel
from .network_model import NetworkPageModel
from .pages.compare.form import CompareForm
from .pages.compare.results import CompareResults
from .pages.home import HomeFiles, HomeLessons, HomeTitle, HomeWorlds
from .panel_manager import PanelManager
from .panels.bars import StatusBar, TopBar
from .panels.decision import DecisionPanel
from .panels.editor import EditorPanel
from .panels.learning_curve import CurvePanel
from .panels.lesson import LessonPanel
from .panels.level import LevelPanel
from .panels.run_status import RunStatusPanel, RunStatusView
from .panels.tab_bar import TabBar
from .panels.training import TrainingPanel
from .toolkit.layer_stack import LayerStack
from .toolkit.panel import Panel
from .toolkit.widget_theme import get_widget_theme
from .tooltips import TooltipManager
from .viewport import Viewport

INPUT_ACTIVE_SECONDS = 0.1  # how long widgets keep updating after keyboard or pointer input


class Workspace:
    def __init__(self, session: Session) -> None:
        self._session = session
        modes = session.modes
        training = session.training
        jobs = session.jobs
        self.lessons = LessonManager(session)
        self.levels = LevelManager(session)
        self.catalog = HomeCatalog(session.progress_store, jobs)
        opener = FileOpener(session, self.lessons, self.levels)
        self.opener = opener
        self._visit_tracker = VisitTracker(session, opener, self.lessons, self.levels)
        self.saver = FileSaver(training.worker, jobs, session.messages)
        stack = LayerStack(before_dialog=lambda: self._key_handler.release_all())
        self.stack = stack
        opener.checkpoints.ask_for_trust = lambda request: stack.open_dialog(
            CheckpointDialog(request, opener.checkpoints.open_trusted)
        )
        self.exports = ExportMenu(modes, training, self.saver, stack)
        save_prompt = SavePrompt(modes, training, self.saver, stack)
        self.save_prompt = save_prompt
        viewport = Viewport(
            modes,
            training,
            session.solver,
            session.selection,
            jobs,
            stack,
            session.preferences,
            lambda action_id: bind_action(self.action_context, action_id),
        )
        self.viewport = viewport
        self.network_page = NetworkPageModel(session, viewport)
        self.action_context: ActionContext = ActionContext(
            session=session,
            lessons=self.lessons,
            levels=self.levels,
            catalog=self.catalog,
            opener=opener,
            visit_tracker=self._visit_tracker,
            stack=stack,
            viewport=viewport,
            network_page=self.network_page,
            save_prompt=save_prompt,
            exports=self.exports,
        )
        self._key_handler: KeyHandler = KeyHandler(modes, self.action_context)
        self._tooltips = TooltipManager(viewport)
        self._router = EventRouter(stack, self._key_handler, self.action_context, self._tooltips, opener)
        self.panel_manager = PanelManager(
            self._create_panels(), stack, session.selection, self.lessons, self.levels, self.catch_errors
        )
        self._style_key: tuple[object, ...] = ()

    def _create_panels(self) -> dict[str, Panel]:
        session = self._session
        context = self.action_context
        stack = self.stack
        viewport = self.viewport
        lessons = self.lessons
        modes = session.modes
        training = session.training
        agents = session.agents
        solver = session.solver
        comparisons = session.comparisons
        selection = session.selection
        jobs = session.jobs
        run_status = RunStatusView(modes, training, solver, stack)
        phase_panel = PhasePanel(self.network_page, lambda action_id: bind_action(context, action_id))
        return {
            "top": TopBar(modes, training, comparisons, context, self.opener, stack),
            "stage": viewport,
            "lesson": LessonPanel(lessons, partial(open_lesson_menu, context)),
            "level": LevelPanel(self.levels, context),
            "worlds": HomeWorlds(self.catalog, self.opener, context),
            "chapters": HomeLessons(self.catalog, self.opener, context),
            "files": HomeFiles(self.catalog, self.opener, context),
            "title": HomeTitle(context),
            "tabs": TabBar(modes, selection, context),
            "report": RunStatusPanel(run_status),
            "card": DecisionPanel(
                modes, training, agents, solver, session.preferences, jobs, viewport, stack, selection
            ),
            "curve": CurvePanel(modes, training, agents, solver, selection),
            "editor": EditorPanel(modes, agents, solver, stack),
            "training": TrainingPanel(
                modes,
                training,
                lessons,
                self.opener,
                stack,
                run_status,
                session.user_learners,
                context,
                session.set_world,
            ),
            "network stage": StagePanel(self.network_page),
            "network": DiagramPanel(self.network_page, phase_panel),
            "network maps": MapPanel(self.network_page),
            "phases": phase_panel,
            "results": CompareResults(comparisons, lessons, jobs),
            "form": CompareForm(comparisons, lessons, training, session.user_learners, self.exports, stack, jobs),
            "footer": StatusBar(
                modes,
                training,
                comparisons,
                session.messages,
                jobs,
                session.inspector,
                session.user_learners,
                context,
                viewport,
                lambda: session.wait,
            ),
        }

    def close(self) -> None:
        """Close the session, and then record the position, which names the run's last autosave."""
        self._session.close()
        self._visit_tracker.record_visit()
        self._session.jobs.close()

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Report any exception as a status message, so that the window stays open."""
        try:
            yield
        except Exception as error:
            self._session.report_error(error)
            self.panel_manager.invalidate()

    def handle_event(self, event: pygame.Event) -> None:
        with self.catch_errors():
            if self._router.route_event(event):
                self.panel_manager.invalidate()

    def resize(self, size: tuple[int, int], density: float) -> None:
        """Recreate the layers if `size`, the pixel `density`, the theme or the text size has changed."""
        preferences = self._session.preferences.current
        style_key = size, density, preferences.theme, preferences.large_text
        if style_key != self._style_key:
            self._style_key = style_key
            self.panel_manager.reset_layout()
            self.stack.set_widget_theme(get_widget_theme(*style_key))

    def run_frame(self, seconds: float, target: Surface) -> bool:
        """Advance by `seconds`, draw on `target`, and return whether `target` changed."""
        has_changed = self._update_state(seconds)
        has_recent_input = (
            time.monotonic() < self._tooltips.last_input_time + INPUT_ACTIVE_SECONDS or self.stack.top_layer.is_typing
        )
        has_painted = self._paint_panels(has_changed)
        self.stack.update_widgets(seconds, has_recent_input)
        if not (self._tooltips.update(self.stack.top_layer) or has_painted or has_recent_input):
            return False
        self._tooltips.draw(self.stack.compose_layers(target), self.stack.top_layer)
        return True

    def _update_state(self, seconds: float) -> bool:
        training = self._session.training
        has_changed = True
        previous_status = training.status
        with self.catch_errors():
            if self._key_handler.update(seconds):
                self.panel_manager.invalidate()
            has_changed = self._session.update(seconds)
            self.lessons.update()
            has_changed |= self.network_page.sync_with_training()
            if self.levels.update():
                self.panel_manager.invalidate()
            self._visit_tracker.record_visit()
            if self._session.inspector.has_new_findings and not self.stack.top_dialog:
                show_findings(self.action_context)
                self.panel_manager.invalidate()
        if (previous_status.is_running, previous_status.completed_commands) != (
            training.status.is_running,
            training.status.completed_commands,
        ):
            self.panel_manager.invalidate()  # show the result of a command immediately
        return has_changed

    def _paint_panels(self, has_changed: bool) -> bool:
        session = self._session
        is_comparing = self._session.comparisons.is_visible
        is_home_visible = session.selection.is_home_visible
        page = "home" if is_home_visible else "compare" if is_comparing else session.modes.name
        self.panel_manager.update_layout(
            page, session.training.world.presentation.aspect_ratio, bool(get_continue_title(self.action_context))
        )
        return self.panel_manager.paint_panels(
            has_changed=has_changed,
            is_animating=is_home_visible or (session.modes.current.is_animating and not is_comparing),
            is_training=session.training.status.is_running,
            is_busy=bool(session.jobs.active_jobs),
        )
