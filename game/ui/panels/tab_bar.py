"""The tab bar that switches the side panels in the compact layout, with the always-visible Train button."""

from dataclasses import dataclass
from functools import partial

from pygame import FRect

from qscope.game.modes.manager import ModeManager
from qscope.game.services.view_selection import ViewSelection
from qscope.game.ui.actions.context import ActionContext
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.ui.toolkit.panel import Panel

from .training import add_train_button

TAB_TOOLTIPS = {
    "decision": "Each action's value, and the last step.",
    "progress": "The learning curve and the metrics.",
    "settings": "The learner and its hyperparameters.",
}


@dataclass(eq=False)
class TabBar(Panel):
    modes: ModeManager
    selection: ViewSelection
    context: ActionContext

    has_background = False

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        canvas = ui.canvas
        theme = ui.theme
        x = area.left + 2
        for name, tooltip in TAB_TOOLTIPS.items():
            text = name.title()
            is_selected = name == self.selection.tab
            if name == "decision" and self.modes.name == "edit":
                text = "Editor"
                tooltip = "The brushes and the maze's rules."
            rect = FRect(x, area.top, canvas.measure_text(text, 13, True) + 16, 30)
            canvas.draw_text(text, *rect.center, 13, theme.accent if is_selected else theme.dim, bold=True, align=0.5)
            if is_selected:
                canvas.draw_box(FRect(rect.left + 6, rect.bottom - 3, rect.width - 12, 3), theme.accent, 1.5)
            ui.add_hit_area(f"{name} tab", rect, tooltip, on_activate=partial(self.selection.select_tab, name))
            x = rect.right
        add_train_button(ui, FRect(area.right - 92, area.top, 92, 30), self.context)
