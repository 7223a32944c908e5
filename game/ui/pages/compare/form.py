"""The Compare page's form: a card for each variant, the budget, and the Run and Export buttons."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pygame import FRect

from qscope.game.course.lesson_session import LessonManager
from qscope.game.services.comparison import MAX_VARIANTS, MIN_VARIANTS, Comparison
from qscope.game.services.comparison_registry import ComparisonRegistry
from qscope.game.services.jobs import JobRunner
from qscope.game.services.training_client import TrainingClient
from qscope.game.services.user_learners import UserLearnerManager
from qscope.game.ui.dialogs.export_menu import ExportMenu
from qscope.game.ui.dialogs.settings import get_main_setting_names
from qscope.game.ui.panels.training import build_learner_menu
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.worlds import BadInput
from qscope.training.learner_registry import get_learner_class

from .variant_controls import GUTTER_WIDTH, SLIDER_HEIGHT, VariantControls
from .variant_dialog import VariantDialog

SEED_COUNTS = (2, 3, 5, 10, 20, 30, 50, 100)
EPISODE_COUNTS = (0, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
RUN_CONTROLS_HEIGHT = 90
ADD_LINK_HEIGHT = 20
MIN_CARD_HEIGHT = 68  # the learner's menu, one line of changes, and the links
MAX_CARD_HEIGHT = 270
CHANGES_LINE_HEIGHT = 17
MAX_CONTROL_COUNT = 4  # on one card
MIN_CONTROL_PITCH = 35
MAX_CONTROL_PITCH = 42


@dataclass(eq=False)
class CompareForm(Panel):
    comparisons: ComparisonRegistry
    lessons: LessonManager
    training: TrainingClient
    user_learners: UserLearnerManager
    exports: ExportMenu
    stack: LayerStack
    jobs: JobRunner

    def __post_init__(self) -> None:
        self._varied_names: tuple[Comparison | None, list[str]] = (None, [])

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        comparison = self.comparisons.current
        if comparison is None:
            return
        y = area.top - 8 if self.lessons.current else self._draw_cards(ui, area, comparison)
        sliders_rect = FRect(area.left, y + 8, area.width, 34)
        seeds_rect, episodes_rect = split_columns(sliders_rect, (1, 1.6), 16)
        ui.add_slider(
            "episodes",
            episodes_rect,
            "Episodes" if any(get_learner_class(row.learner).is_interactive for row in comparison.rows) else "Sweeps",
            f"{comparison.episodes:,}" if comparison.episodes else "by steps",
            EPISODE_COUNTS,
            comparison.episodes or 0,
            lambda count: setattr(comparison, "episodes", count or None),
            "How long each run lasts. By steps, each takes its own number of steps.",
        )
        ui.add_slider(
            "seeds",
            seeds_rect,
            "Seeds",
            str(comparison.seeds),
            SEED_COUNTS,
            comparison.seeds,
            lambda count: setattr(comparison, "seeds", count),
            "How many runs of each. All use the same seeds.",
        )
        run_rect, export_rect = split_columns(FRect(area.left, sliders_rect.bottom + 12, area.width, 36), (1, 1))
        ui.add_button(
            "run",
            run_rect,
            "Run" if comparison.job.is_done else "Cancel",
            self.comparisons.toggle_run,
            "Train them all, on every core (Space). Runs that finished earlier are not repeated.",
            style="#accent",
        )
        ui.add_button(
            "export",
            export_rect,
            "Export",
            lambda: self.exports.export_comparison(comparison),
            "Write the table, the curves and each best agent.",
            enabled=bool((outcome := comparison.visible_outcome) and outcome.lines and outcome is comparison.outcome),
        )

    def _reset_rows(self, comparison: Comparison) -> None:
        comparison.rows = Comparison.create_default(
            comparison.world, self.training.run_config, self.training.initial_config
        ).rows

    def _draw_cards(self, ui: UiBuilder, area: FRect, comparison: Comparison) -> float:
        """Draw the heading and a card for each row of `comparison` in `area`, and return the y below them."""
        rows = comparison.rows
        ui.draw_heading("COMPARE", area.left, area.top + 8)
        tooltip = "Replace these variants with the training panel's learner and settings."
        ui.add_link(
            "reset", "From the panel", area.right, area.top + 8, lambda: self._reset_rows(comparison), tooltip, 1
        )
        y = area.top + 24
        can_add = len(rows) < MAX_VARIANTS
        available_height = area.bottom - RUN_CONTROLS_HEIGHT - ADD_LINK_HEIGHT * can_add - y
        card_height = min(available_height / len(rows), MAX_CARD_HEIGHT)
        cards = [VariantControls(comparison, row, index, self.stack, self.jobs) for index, row in enumerate(rows)]
        varied_names = self._update_varied_names(comparison)
        for card in cards:
            self._draw_card(ui, FRect(area.left, y, area.width, card_height), card, varied_names)
            y += card_height
        if can_add:
            tooltip = "Add a copy of the last variant. There can be up to four."
            ui.add_link("add", "Add a variant", area.left, y + 8, lambda: rows.append(replace(rows[-1])), tooltip)
        return y + ADD_LINK_HEIGHT * can_add

    def _update_varied_names(self, comparison: Comparison) -> list[str]:
        """Return the settings in which the rows of `comparison` have differed.

        A name is removed only when another is added, so that its control remains if the user makes the rows equal.
        """
        names = self._varied_names[1] if self._varied_names[0] is comparison else []
        with suppress(BadInput):  # the row's card shows the error
            all_overrides = [row.get_overrides() for row in comparison.rows]
            current_names = [
                name
                for overrides in all_overrides
                for name, value in overrides.items()
                if any(other.get(name) != value for other in all_overrides)
            ]
            if not set(current_names) <= set(names):
                names = [name for name in dict.fromkeys([*names, *current_names]) if name in current_names]
        self._varied_names = comparison, names
        return names

    def _draw_card(self, ui: UiBuilder, area: FRect, card: VariantControls, varied_names: list[str]) -> None:
        """Draw the learner of `card`, its changes, its links, and as many of its controls as fit in `area`."""
        row = card.row
        world = card.comparison.world
        colour = ui.theme.series[card.index]
        control_count = min(int(max(area.height - MIN_CARD_HEIGHT, 0) // MIN_CONTROL_PITCH), MAX_CONTROL_COUNT)
        spare_height = area.height - MIN_CARD_HEIGHT - control_count * MIN_CONTROL_PITCH
        menu_rect = FRect(area.left + GUTTER_WIDTH, area.top, area.width - GUTTER_WIDTH, 26)
        ui.canvas.draw_text(card.letter, area.left, menu_rect.centery, 15, colour, bold=True)
        ui.add_dropdown(
            f"{card.letter} learner",
            menu_rect,
            build_learner_menu(self.user_learners.get_learner_titles(world)),
            row.learner,
            partial(row.select_learner, world),
            "The learner. Changed settings that it also has are kept.",
            text=get_learner_class(row.learner).title,
        )
        line_count = 2 if spare_height >= CHANGES_LINE_HEIGHT else 1
        changes_rect = FRect(menu_rect.left, menu_rect.bottom + 2, menu_rect.width, line_count * CHANGES_LINE_HEIGHT)
        try:
            changes = card.format_changes()
        except BadInput as error:  # the stored text is invalid, or does not suit this version of the world
            self._draw_changes(ui, changes_rect, card, [str(error)], ui.theme.bad)
            self._draw_links(ui, changes_rect.bottom + 9, menu_rect, card, is_valid=False)
            return
        self._draw_changes(ui, changes_rect, card, changes or ["Default settings"], colour if changes else ui.theme.dim)
        spare_height -= (line_count - 1) * CHANGES_LINE_HEIGHT
        pitch = min(MIN_CONTROL_PITCH + spare_height / (control_count + 2), MAX_CONTROL_PITCH)
        y = changes_rect.bottom + 1
        fields = card.get_fields()
        main_names = get_main_setting_names(card.resolved.settings)
        visible_names = [name for name in dict.fromkeys([*varied_names, *main_names]) if name in fields][:control_count]
        for name in dict.fromkeys([*main_names, *varied_names]):
            if name in visible_names:
                rect = FRect(area.left, y, area.width, SLIDER_HEIGHT)
                card.draw_control(
                    ui, rect if card.has_slider(name, fields[name]) else rect.inflate(0, -8), name, fields[name]
                )
                y += pitch
        self._draw_links(ui, y + 8, menu_rect, card, is_valid=True)

    def _draw_changes(self, ui: UiBuilder, rect: FRect, card: VariantControls, texts: list[str], colour: str) -> None:
        """Draw as many of `texts` as fit in `rect`, and the number of the others. Its tooltip lists them all."""
        for count in range(len(texts), 0, -1):
            text = ", ".join(texts[:count]) + (f", +{len(texts) - count} more" if count < len(texts) else "")
            if len(ui.canvas.wrap_text(text, rect.width, 12)) * CHANGES_LINE_HEIGHT <= rect.height:
                break
        ui.canvas.draw_paragraph(text, rect, 12, colour)
        ui.add_hit_area(f"{card.letter} changes", rect, ", ".join(texts))

    def _draw_links(self, ui: UiBuilder, y: float, column: FRect, card: VariantControls, *, is_valid: bool) -> None:
        row = card.row
        rows = card.comparison.rows
        if is_valid:
            open_dialog = partial(self.stack.open_dialog, VariantDialog(card))
            tooltip = "The presets, all the learner's hyperparameters and the world's settings."
            ui.add_link(f"{card.letter} more", "All settings", column.left, y, open_dialog, tooltip)
        right = column.right
        if len(rows) > MIN_VARIANTS:
            remove_row = partial(self._remove_row, card)
            right = ui.add_link(f"{card.letter} remove", "Remove", right, y, remove_row, "Remove this variant.", 1).left
            right -= 14
        reset_row = partial(row.select_preset, card.comparison.world, None)
        ui.add_link(f"{card.letter} reset", "Reset", right, y, reset_row, "Restore this variant's defaults.", 1)

    def _remove_row(self, card: VariantControls) -> None:
        rows = card.comparison.rows
        if len(rows) > MIN_VARIANTS:  # two clicks may arrive before the form is repainted
            rows[:] = [row for row in rows if row is not card.row]
