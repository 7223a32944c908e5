"""The top navigation bar, and the status bar with key hints and messages."""

from collections.abc import Callable
from dataclasses import dataclass

from pygame import FRect

from qscope.agents.deep.policy import QNetworkPolicy
from qscope.game.app.file_opener import FileOpener
from qscope.game.modes.manager import ModeManager
from qscope.game.services.comparison_registry import ComparisonRegistry
from qscope.game.services.env_inspector import EnvInspector
from qscope.game.services.jobs import JobRunner
from qscope.game.services.messages import StatusMessages
from qscope.game.services.training_client import TrainingClient
from qscope.game.services.user_learners import UserLearnerManager
from qscope.game.ui.actions.context import ActionContext
from qscope.game.ui.actions.table import ACTIONS, add_action_button
from qscope.game.ui.toolkit.builder import Callback, UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import flatten_menu_groups
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.ui.viewport import Viewport
from qscope.game.viewmodels.formatting import format_count
from qscope.game.worlds.munch.world import BOARD_PATHS
from qscope.game.worlds.registry import MAZE_PATHS, WORLD_CLASSES
from qscope.isolation.waiting import PendingWait, stop_stalled_waits

PAGE_ACTION_IDS = ("Lessons", "Compare", "Saves", "Export", "Help")
OTHER_WORLD = "other"
WORLD_MENU = flatten_menu_groups(
    {
        "Games": {
            **{f"fetch:{side}x{side}": f"Fetch {side}×{side}" for side in (2, 3, 5, 8, 16)},
            **{name: name.replace("-", " ").capitalize() for name in WORLD_CLASSES if name != "fetch"},
            "cartpole": "CartPole",
            "munch": "Munch…",
        },
        "Atari": {"atari:pong": "Pong", "atari:breakout": "Breakout", "atari:ms-pacman": "Ms. Pac-Man"},
        "Mazes": {name: name.replace("-", " ").capitalize() for name in MAZE_PATHS} | {"shortcut": "Short cut"},
        "More": {
            "gym:FrozenLake-v1": "Gymnasium FrozenLake",
            "gym:Acrobot-v1": "Gymnasium Acrobot",
            OTHER_WORLD: "Another size, file or gym:ID…",
        },
    }
)


@dataclass(eq=False)
class TopBar(Panel):
    modes: ModeManager
    training: TrainingClient
    comparisons: ComparisonRegistry
    context: ActionContext
    opener: FileOpener
    stack: LayerStack

    has_background = False
    redraw_seconds = 0.5

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        row = FRect(area.left, area.centery - 15, area.width, 30)
        home_rect = FRect(row.topleft, (52 if ui.is_compact else 70, row.height))
        add_action_button(ui, self.context, "Home", home_rect)
        row = FRect(home_rect.right + 4, row.top, row.right - home_rect.right - 4, row.height)
        left_rect = FRect(row.topleft, (min(530, row.width * 0.58), row.height))
        width = min(420, row.width - left_rect.width - 14)
        widths = [ui.canvas.measure_text(ACTIONS[action_id].title) + 30 for action_id in PAGE_ACTION_IDS]
        page_rects = split_columns(FRect(row.right - width, row.top, width, row.height), widths, 4)
        world_rect, *mode_rects = split_columns(left_rect, (3.4, *[1] * len(self.modes.available_modes)), 4)
        world_rect.width -= 10
        ui.add_dropdown(
            "world",
            world_rect,
            WORLD_MENU,
            self.training.target_world.name,
            self._select_world,
            "The world to play and learn.",
            text=self.training.world.title,
        )
        ui.controls["world"].on_adjust = lambda offset: None
        for name, rect in zip(self.modes.available_modes, mode_rects, strict=True):
            style = "#accent" if name == self.modes.name and not self.comparisons.is_visible else ""
            add_action_button(ui, self.context, name, rect, style=style)
        for action_id, rect in zip(PAGE_ACTION_IDS, page_rects, strict=True):
            style = "#accent" if action_id == "Compare" and self.comparisons.is_visible else ""
            add_action_button(ui, self.context, action_id, rect, style=style)

    def _select_world(self, name: str) -> None:
        if name == "munch":
            levels = {f"munch:{board}": f"{level}. {board.capitalize()}" for level, board in enumerate(BOARD_PATHS, 1)}
            self.stack.open_menu_under("world", levels, self.opener.open_world_by_name)
            return
        if name != OTHER_WORLD:
            self.opener.open_world_by_name(name)
            return
        text = "A world: fetch:6x3 (2 to 16 a side), atari:seaquest, gym:Taxi-v4, or a maze, .lay or .py file."
        self.stack.open_prompt(text, "Open", "", self.opener.open_world_by_name)


def _draw_progress(ui: UiBuilder, area: FRect, label: str, progress: float, cancel: Callback) -> float:
    """Draw `label`, a bar at `progress` and a Cancel button at the right of `area`, and return their left edge."""
    ui.add_button("cancel", FRect(area.right - 70, area.centery - 13, 70, 26), "Cancel", cancel, "Stop this.")
    ui.draw_progress_bar(FRect(area.right - 180, area.centery - 3, 100, 6), progress, ui.theme.good)
    return ui.canvas.draw_text(label, area.right - 188, area.centery, align=1).left - 16


@dataclass(eq=False)
class StatusBar(Panel):
    modes: ModeManager
    training: TrainingClient
    comparisons: ComparisonRegistry
    messages: StatusMessages
    jobs: JobRunner
    inspector: EnvInspector
    user_learners: UserLearnerManager
    context: ActionContext
    viewport: Viewport
    get_wait: Callable[[], PendingWait | None]

    has_background = False

    @property
    def is_animated(self) -> bool:  # type: ignore[override]
        return not self.context.session.selection.is_home_visible

    def _draw_user_file_buttons(self, ui: UiBuilder, area: FRect) -> float:
        """Draw the buttons for the user's environment and learner, and return their left edge."""
        inspector = self.inspector
        rect = FRect(area.right - 104, area.centery - 13, 104, 26)
        if modified_source := next(
            (source for source in (inspector, self.user_learners) if source.file_watcher.is_modified), None
        ):
            tooltip = "Its file has been saved since. Open it again; the run so far is kept in Saves."
            ui.add_button("reload", rect, "Reload file", modified_source.reload, tooltip, style="#accent")
            rect = rect.move(-110, 0)
        if ACTIONS["check"].is_enabled(self.context):
            add_action_button(ui, self.context, "check", rect)
            rect = rect.move(-110, 0)
        if ACTIONS["findings"].is_enabled(self.context):
            add_action_button(ui, self.context, "findings", rect, text=format_count(len(inspector.findings), "finding"))
            rect = rect.move(-110, 0)
        return rect.right

    def _adapt_to_network(self, hints: list[str]) -> list[str]:
        """Return `hints` with the keys of the network page, if it is open or the agent has a network."""
        page = self.context.network_page
        if page.has_phases:
            return ["Space run/pause", "N next phase", "B back", "↑ ↓ choose a transition", "+ − pace", "I close"]
        if page.is_visible:
            return [*hints, "I close"]
        has_network = isinstance(self.modes.current.agent.policy, QNetworkPolicy) and not self.comparisons.is_visible
        return [*hints, "I network"] if has_network else hints

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        theme = ui.theme
        message = self.messages.current
        right = area.right
        job = next((job for job in self.jobs.active_jobs if job.label and not job.is_cancelled), None)
        if self.training.status.rewind_progress is not None:
            right = _draw_progress(
                ui,
                area,
                "Replaying to the step before",
                self.training.status.rewind_progress,
                self.training.cancel_rewind,
            )
        elif wait := self.get_wait():
            tooltip = "Stop this call of your code. The run so far is kept."
            ui.add_button(
                "stop-call", FRect(right - 70, area.centery - 13, 70, 26), "Stop", stop_stalled_waits, tooltip
            )
            right = canvas.draw_text(wait.describe(), right - 80, area.centery, align=1, width=area.width / 2).left - 16
        elif job:
            right = _draw_progress(ui, area, job.label, job.progress, job.cancel)
        else:
            right = self._draw_user_file_buttons(ui, area)
        x = area.left + 4
        if message:
            line_count = min(2, len(canvas.wrap_text(message.text, right - x)))
            available_rect = FRect(x, area.centery - line_count * 8.8, right - x, 36)
            canvas.draw_paragraph(message.text, available_rect, 13, theme.bad if message.is_error else theme.good)
            return
        hints = ["Space run", "Tab next control"] if self.comparisons.is_visible else self.modes.current.get_key_hints()
        if (level_session := self.context.levels.current) and not self.comparisons.is_visible:
            hints = [
                "Space go on" if level_session.next_action and hint.startswith("Space") else hint for hint in hints
            ]
            hints.append("1 2 3 the stars")
        hints = self._adapt_to_network(hints)
        if self.context.session.selection.is_home_visible:
            hints = ["Arrows choose", "Enter open", "L levels"]
        hints = [hint for hint in hints if hint != "M map" or self.viewport.view.has_map]
        drag_hint = (
            self.viewport.view.drag_hint if self.modes.current.is_draggable and not self.comparisons.is_visible else ""
        )
        if self.context.session.selection.is_home_visible or self.context.network_page.has_phases:
            drag_hint = ""
        for hint in filter(None, [*hints, "F1 help", drag_hint]):
            if x + canvas.measure_text(hint) <= right:
                x = canvas.draw_text(hint, x, area.centery, 13, theme.dim).right + (14 if ui.is_compact else 20)
