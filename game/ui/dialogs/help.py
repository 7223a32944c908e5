"""The Help dialog: symbols, keys, the glossary and the appearance preferences."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

from pygame import FRect

from qscope.core.directories import ASSETS_DIRECTORY
from qscope.game.services.preference_store import PreferenceStore
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.ui.toolkit.layer import Layer

SYMBOL_DEFINITIONS = {
    "Q": "Action value: the expected discounted return of taking an action. The best has a ★.",
    "Q*": "Optimal Q, solved from the Bellman optimality equation: the tick on each bar. A learner never sees it.",
    "V": "State value: the expected discounted return from a state. With Q-values, it is their maximum.",
    "π": "The policy: the agent's action probabilities in each state.",
    "α": "The step size (learning rate): the fraction of the TD error by which an update moves a value.",
    "γ": "The discount factor: the weight of a reward one step later. Near 0, only immediate rewards count.",
    "ε": "The exploration rate: the probability that an ε-greedy agent takes a random action.",
    "Par": "The fewest steps that win from this start with the highest return.",
}
# A name in braces is an action ID, and is replaced by that action's key.
KEY_DESCRIPTIONS = {
    "Arrows, WASD": "act; E or Enter picks up",
    "{run_or_advance}": "run or pause; in Atari, fire",
    "{step}, {back}": "step; step back or undo",
    "{restart}": "new episode",
    "{faster}, {slower}": "pace",
    "{next_map}, {values}": "next map; hide the values",
    "{network}": "inside the neural network",
    "{train}": "train or pause, in any mode",
    "{Home}, {levels}, {objective_1} to {objective_3}": "Home; levels; a level's stars",
    "{play} to {learn}": "Play, Race, Watch, Learn",
    "Tab, Enter, Esc": "reach and press a control; close",
    "{save}, {Saves}": "save; open",
    "{presentation}, F11": "viewport only; full screen",
    "Page Down, Up": "a lesson's answer, and its parts",
}
INTRODUCTION = (
    "Each level has three stars: play it, beat an agent at it, and train one. Lessons take one idea at a time."
)


@cache
def load_glossary() -> dict[str, dict[str, str]]:
    """Return the glossary as a mapping from page title to term to definition."""
    return tomllib.loads((ASSETS_DIRECTORY / "glossary.toml").read_text("utf-8"))


def _draw_glossary_page(ui: UiBuilder, body: FRect, definitions: dict[str, str]) -> None:
    rows_per_column = -(-len(definitions) // 2)
    font_size = 14 if body.height > 490 else 12
    columns = split_columns(body.move(0, 4), (1, 1), 28)
    for index, (term, definition) in enumerate(definitions.items()):
        column = columns[index // rows_per_column]
        top = column.top + index % rows_per_column * body.height / rows_per_column
        ui.canvas.draw_text(term, column.left, top + 8, font_size, ui.theme.best_text, bold=True)
        ui.canvas.draw_paragraph(
            definition,
            FRect(column.left, top + font_size + 3, column.width, body.height / rows_per_column - font_size - 3),
            font_size,
        )


@dataclass(eq=False)
class HelpDialog(Dialog):
    preferences: PreferenceStore
    key_labels: Mapping[str, str]  # by action ID

    size = (940.0, 570.0)
    initial_focus = "close"

    def __post_init__(self) -> None:
        self._page_index = 0  # page 0 is the overview, and the others are the glossary

    def handle_vertical_key(self, offset: int, layer: Layer) -> None:
        self._page_index = (self._page_index + offset) % (len(load_glossary()) + 1)

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        body = self.draw_title(ui, area, "Help")
        names = ["Start here", *load_glossary()]
        row = FRect(area.left + 56, area.top, area.width - 144, 30)
        tabs = split_columns(row, [ui.canvas.measure_text(name) + 24 for name in names], 4)
        for page, (name, rect) in enumerate(zip(names, tabs, strict=True)):
            select_page = partial(setattr, self, "_page_index", page)
            style = "#accent" if page == self._page_index else ""
            ui.add_button(f"page {page}", rect, name, select_page, "↑ and ↓ turn the pages too.", style=style)
        if self._page_index:
            _draw_glossary_page(ui, body, load_glossary()[names[self._page_index]])
        else:
            self._draw_overview(ui, body)

    def _draw_overview(self, ui: UiBuilder, body: FRect) -> None:
        canvas = ui.canvas
        theme = ui.theme
        font_size, gap, row_height = (14, 14, 27) if body.height > 490 else (13, 7, 20)
        canvas.draw_text(INTRODUCTION, body.left, body.top + 4, font_size, width=body.width)
        symbols_rect, keys_rect = split_columns(
            FRect(body.left, body.top + 32, body.width, body.height - 32), (1.55, 1), 28
        )
        ui.draw_heading("SYMBOLS", symbols_rect.left, symbols_rect.top + 8)
        y = symbols_rect.top + 26
        for symbol, definition in SYMBOL_DEFINITIONS.items():
            canvas.draw_text(symbol, symbols_rect.left, y + 10, 16, theme.best_text, bold=True)
            text_rect = FRect(symbols_rect.left + 44, y, symbols_rect.width - 44, 60)
            y = canvas.draw_paragraph(definition, text_rect, font_size) + gap
        ui.draw_heading("KEYS", keys_rect.left, keys_rect.top + 8)
        for index, (template, description) in enumerate(KEY_DESCRIPTIONS.items()):
            key = template.format_map(self.key_labels)
            canvas.draw_text(key, keys_rect.left, keys_rect.top + 36 + row_height * index, bold=True)
            canvas.draw_text(description, keys_rect.left + 118, keys_rect.top + 36 + row_height * index, 13, theme.dim)
        ui.draw_heading("APPEARANCE", keys_rect.left, keys_rect.bottom - 52)
        is_light_theme = self.preferences.current.theme == "light"
        is_large_text = self.preferences.current.large_text
        left, right = split_columns(FRect(keys_rect.left, keys_rect.bottom - 34, keys_rect.width, 32), (1, 1))
        ui.add_button(
            "theme",
            left,
            "Dark theme" if is_light_theme else "Light theme",
            lambda: self.preferences.update_preferences(theme="dark" if is_light_theme else "light"),
            "Light suits a projector.",
        )
        ui.add_button(
            "size",
            right,
            "Normal text" if is_large_text else "Large text",
            lambda: self.preferences.update_preferences(large_text=not is_large_text),
            "Large text suits a projector. The side panels then become tabs.",
        )
