"""The training panel: the learner, its main hyperparameters, the Train button and the run's metrics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pygame import FRect

from qscope.agents.registry import LEARNERS
from qscope.game.app import run_status as status_model
from qscope.game.app.file_opener import FileOpener
from qscope.game.course.challenge_session import ChallengeSession
from qscope.game.course.lesson_session import LessonManager
from qscope.game.modes.manager import ModeManager
from qscope.game.services.training_client import TrainingClient
from qscope.game.services.user_learners import UserLearnerManager
from qscope.game.ui.actions.context import ActionContext
from qscope.game.ui.actions.learners import create_learner, prompt_for_learner, update_setting
from qscope.game.ui.actions.table import add_action_button
from qscope.game.ui.dialogs.settings import (
    SettingRow,
    SettingsDialog,
    draw_setting,
    draw_setting_slider,
    get_main_setting_names,
    get_slider_stops,
)
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.dialog import flatten_menu_groups
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.ui.toolkit.layout import GAME_MODES
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.worlds import World
from qscope.training.defaults import get_preset, get_preset_names
from qscope.training.learner_registry import LearnerRef, get_learner_class
from qscope.training.run_config import RunConfig

from .design import draw_network_design
from .run_status import RunStatusView

EXPLORATION_LABELS = {"epsilon-greedy": "ε-greedy", "softmax": "Softmax"}
CHANGED_PRESET = "Changed"
OPEN_LEARNER = "own"
NEW_LEARNER = "new"
SLIDER_ROW_HEIGHT = 50


def build_learner_menu(learners: Mapping[LearnerRef, str], user_options: Mapping[str, str] = {}) -> dict[Any, str]:
    """Return menu options for `learners` and `user_options` (key to title), grouped by category."""
    groups: dict[str, dict[LearnerRef, str]] = {}
    for key, title in (*learners.items(), *user_options.items()):
        groups.setdefault(get_learner_class(key).menu_category if key in LEARNERS else "Your own", {})[key] = title
    return flatten_menu_groups(groups)


def add_train_button(ui: UiBuilder, rect: FRect, context: ActionContext) -> None:
    """Add the button in `rect` that starts or pauses the training run of `context`."""
    text = status_model.get_train_label(context.session.training)
    add_action_button(ui, context, "train", rect, text=text, style="#accent")


@dataclass(eq=False)
class TrainingPanel(Panel):
    modes: ModeManager
    training: TrainingClient
    lessons: LessonManager
    opener: FileOpener
    stack: LayerStack
    run_status: RunStatusView
    user_learners: UserLearnerManager
    context: ActionContext
    set_world: Callable[[World], object]

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        ui.draw_heading("TRAINING", area.left, area.top + 8)
        if self.modes.name in GAME_MODES:
            hide_panel = self.context.session.selection.toggle_training_panel
            tooltip = "Hide this panel to enlarge the game."
            ui.add_link("panel", "hide", area.right, area.top + 8, hide_panel, tooltip, align=1)
        row = FRect(area.left, area.top + 24, area.width, 29)
        level_session = self.context.levels.current
        challenge_session = level_session.challenge_session if level_session else None
        if challenge_session:
            y = self._draw_challenge_learner(ui, row, challenge_session) + 12
        else:
            y = self._draw_dropdowns(ui, row) + 12
        names = self._get_editable_settings(challenge_session) if challenge_session else self._get_visible_settings()
        row_height = max(
            37, min(SLIDER_ROW_HEIGHT, area.height * (0.52 if ui.is_compact else 0.28) / max(len(names), 1))
        )
        for name in names:
            self._draw_setting(ui, FRect(area.left, y, area.width, 34), name)
            y += row_height
        if not challenge_session:
            tooltip = "All the learner's hyperparameters and the world's settings."
            ui.add_link("more", "More settings", area.left, y + 6, self._open_settings, tooltip)
            tooltip = "Bring back the run before this one."
            ui.add_link("last", "Last run", area.right, y + 6, self.opener.open_last_run, tooltip, align=1)
        reset_rect = FRect(area.left, y if challenge_session else y + 22, area.width, 36)
        if not ui.is_compact:  # in the compact layout, these are in the tab bar and a separate panel
            train_rect, reset_rect = split_columns(reset_rect, (1.5, 1))
            add_train_button(ui, train_rect, self.context)
            self.run_status.draw(
                ui, FRect(area.left, train_rect.bottom + 6, area.width, area.bottom - train_rect.bottom - 6)
            )
        ui.add_button(
            "reset",
            reset_rect,
            "Reset",
            self.training.start_run,
            "Start a fresh run. The old one is kept as “Last run”.",
        )

    def _draw_challenge_learner(self, ui: UiBuilder, row: FRect, challenge_session: ChallengeSession) -> float:
        """Draw the learners that `challenge_session` allows in `row`, and return the y below it."""
        learners = {name: LEARNERS[name].title for name in challenge_session.challenge.learners}
        current_learner = self.training.run_config.learner
        if len(learners) > 1:
            ui.add_dropdown(
                "learner", row, learners, current_learner, challenge_session.select_learner, "The learning algorithm."
            )
        else:
            ui.canvas.draw_text(
                get_learner_class(current_learner).title, row.left, row.centery, 14, bold=True, width=row.width
            )
        return draw_network_design(ui, row, challenge_session, self.training)

    def _get_editable_settings(self, challenge_session: ChallengeSession) -> list[str]:
        return [
            name for name in challenge_session.challenge.spec.change if name in self.training.settings.get_used_fields()
        ]

    def _open_settings(self) -> None:
        self.stack.open_dialog(SettingsDialog(self.training, self.set_world, partial(update_setting, self.context)))

    def _select_learner(self, key: LearnerRef) -> None:
        if key == OPEN_LEARNER:
            prompt_for_learner(self.context)
        elif key == NEW_LEARNER:
            create_learner(self.context)
        else:
            self.training.start_run(RunConfig(key, seed=self.training.run_config.seed))

    def _cycle_learner(self, offset: int) -> None:
        """Select the learner `offset` entries from the current one, skipping entries that open a dialog."""
        learners = list(self.user_learners.get_learner_titles(self.training.target_world))
        current_learner = self.training.run_config.learner
        self._select_learner(
            learners[(learners.index(current_learner) + offset) % len(learners) if current_learner in learners else 0]
        )

    def _draw_dropdowns(self, ui: UiBuilder, row: FRect) -> float:
        """Draw the learner, preset and exploration dropdowns from `row` down, and return the y below them."""
        run_config = self.training.run_config
        settings = self.training.settings
        world = self.training.target_world
        learner_class = get_learner_class(run_config.learner)
        ui.add_dropdown(
            "learner",
            row,
            build_learner_menu(
                self.user_learners.get_learner_titles(world),
                {OPEN_LEARNER: "A learner of your own…", NEW_LEARNER: "Write a new learner…"},
            ),
            run_config.learner,
            self._select_learner,
            "The learning algorithm. Changing this starts a fresh run.",
            text=learner_class.title if learner_class.can_learn else f"{learner_class.title}, as saved",
        )
        ui.controls["learner"].on_adjust = self._cycle_learner
        left, right = split_columns(row.move(0, 35), (1, 1.1))
        tooltip = "A preset of hyperparameters. Choosing one starts a fresh run."
        preset_config = RunConfig(run_config.learner, run_config.preset)
        is_modified = run_config.build_settings(world) != preset_config.build_settings(world)
        if is_modified:
            tooltip = (
                f"The settings differ from {run_config.preset or 'the defaults'}. Choosing a preset starts a fresh run."
            )
        elif run_config.preset:
            tooltip = get_preset(world, run_config.preset)["about"]
        ui.add_dropdown(
            "preset",
            left,
            {name: name or "Defaults" for name in (None, *get_preset_names(world))},
            CHANGED_PRESET if is_modified else run_config.preset,
            lambda name: self.training.start_run(
                RunConfig.from_world(world, None if name else run_config.learner, name, seed=run_config.seed)
            ),
            tooltip,
            text=CHANGED_PRESET if is_modified else None,
        )
        if "exploration" in settings.unused_fields:
            return left.bottom
        ui.add_dropdown(
            "exploration",
            right,
            EXPLORATION_LABELS,
            settings.exploration,
            lambda name: self.training.update_settings({"exploration": name}),
            type(settings).model_fields["exploration"].description or "",
        )
        return left.bottom

    def _get_visible_settings(self) -> list[str]:
        """Return the names of the learner's main settings. Those that the lesson page names replace the last ones."""
        settings = self.training.settings
        lesson_session = self.lessons.current
        main_names = get_main_setting_names(settings)
        inapplicable = get_learner_class(self.training.run_config.learner).get_inapplicable_settings(
            self.training.target_world
        )
        # Exploration has its own dropdown.
        available_names = settings.get_used_fields() - inapplicable.keys() - {"exploration"}
        lesson_names = (
            [name for name in lesson_session.page.controls if name in available_names] if lesson_session else []
        )
        visible_names = [*dict.fromkeys([*lesson_names, *main_names])][: max(len(main_names), len(lesson_names))]
        return [name for name in dict.fromkeys([*main_names, *lesson_names]) if name in visible_names]

    def _draw_setting(self, ui: UiBuilder, rect: FRect, name: str) -> None:
        settings = self.training.settings
        field = type(settings).model_fields[name]
        value = getattr(settings, name)
        row = SettingRow(name, field, value, partial(update_setting, self.context), settings.requires_restart(name))
        if stops := get_slider_stops(field):
            metrics = (
                self.training.snapshot.learner_metrics
                if self.training.snapshot and self.training.are_settings_applied
                else {}
            )
            schedule = getattr(settings, f"{name}_schedule", "constant")
            draw_setting_slider(ui, rect, row._replace(value=metrics.get(name, value)), stops, schedule, self.stack)
        else:
            draw_setting(ui, rect.inflate(0, -6).move(0, -3), row)
