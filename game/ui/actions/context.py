"""The context that every action handler receives."""

from dataclasses import dataclass

from qscope.game.app.file_opener import FileOpener
from qscope.game.app.session import Session
from qscope.game.app.visit_tracker import VisitTracker
from qscope.game.course.catalog import HomeCatalog
from qscope.game.course.lesson_session import LessonManager
from qscope.game.course.level_session import LevelManager
from qscope.game.ui.dialogs.export_menu import ExportMenu
from qscope.game.ui.dialogs.save_prompt import SavePrompt
from qscope.game.ui.network_model import NetworkPageModel
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.ui.viewport import Viewport


@dataclass(eq=False, kw_only=True)
class ActionContext:
    session: Session
    lessons: LessonManager
    levels: LevelManager
    catalog: HomeCatalog
    opener: FileOpener
    visit_tracker: VisitTracker
    stack: LayerStack
    viewport: Viewport
    network_page: NetworkPageModel
    save_prompt: SavePrompt
    exports: ExportMenu
    has_game_to_resume: bool = False  # whether Home was opened from a game
