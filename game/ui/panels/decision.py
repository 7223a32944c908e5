"""The decision panel: each action's Q, Q* and probability, and an explanation of the last step."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pygame import FRect

from qscope.agents.deep.policy import QNetworkPolicy
from qscope.core.mdp import Array, is_terminal
from qscope.game.modes.learn import LearnMode
from qscope.game.modes.manager import ModeManager
from qscope.game.services.agent_selector import AgentSelector
from qscope.game.services.background_solver import BackgroundSolver
from qscope.game.services.jobs import AsyncValue, JobRunner
from qscope.game.services.preference_store import PreferenceStore
from qscope.game.services.td_error_search import TdErrorSearch
from qscope.game.services.training_client import TrainingClient
from qscope.game.services.view_selection import ViewSelection
from qscope.game.ui.dialogs.env_info import ROW_HEIGHT as INFO_ROW_HEIGHT
from qscope.game.ui.dialogs.env_info import InfoDialog, draw_info
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.ui.toolkit.layout import GAME_MODES
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.ui.viewport import Viewport
from qscope.game.viewmodels.explanation import UpdateExplanation
from qscope.game.viewmodels.scene import Scene

from . import network_inspector
from .action_bars import STATE_VALUE_HEIGHT, draw_action_bars, draw_state_value
from .explanation_block import draw_explanation
from .inspectors import InspectedDecision, Inspector, create_inspector
from .linear_explanation import measure_weight_updates

LINE_HEIGHT = 17
GUTTER = 28
FIELD_PITCH = 19
FIELD_GAP = 14
UNITS_HEIGHT = 15
PATH_SUMMARY_HEIGHT = 50
WIDEST_CHARACTERS = str.maketrans("123456789−", "000000000+")
TAB_TOOLTIPS = {
    "why": "The inputs and weights that produce the Q-values.",
    "story": "The last step.",
    "memory": "The transitions in the replay buffer with the largest TD errors.",
}


def _layout_field_columns(ui: UiBuilder, area: FRect, fields: list[tuple[str, str]]) -> list[FRect]:
    """Split `area` into two columns for the names and texts of `fields`, or keep one if two do not fit."""
    # Every digit and sign is measured alike, so that the columns do not move as the values change.
    widths = [ui.canvas.measure_text(f"{name} {text.translate(WIDEST_CHARACTERS)}", 12) for name, text in fields]
    left_width, right_width = (max(widths[column::2], default=0) for column in range(2))
    available_width = area.width - FIELD_GAP
    if left_width + right_width > available_width:
        return [area]
    split_width = min(max(available_width / 2, left_width), available_width - right_width)
    return split_columns(area, (split_width, available_width - split_width), FIELD_GAP)


@dataclass(eq=False)
class DecisionPanel(Panel):
    modes: ModeManager
    training: TrainingClient
    agents: AgentSelector
    solver: BackgroundSolver
    preferences: PreferenceStore
    jobs: JobRunner
    viewport: Viewport
    stack: LayerStack
    selection: ViewSelection

    redraw_seconds = 0.08
    is_animated = True

    def __post_init__(self) -> None:
        self._q_differences: AsyncValue[Array] = AsyncValue(self.jobs)
        self._td_error_search = TdErrorSearch(self.training)
        self._tab = ""
        self.is_inspector_visible = False
        self._selected_action: int | None = None  # the action whose value is explained, if not the best
        self._drawn_key: tuple[object, ...] = ()
        self.viewport.decision_panel = self

    @property
    def is_urgent(self) -> bool:
        """Whether the viewport, which is painted first in a frame, shows a different decision from this panel."""
        return self.viewport.decision_key != self._drawn_key

    def _get_q_differences(self, scene: Scene) -> Array | None:
        """Return Q(s, 1) − Q(s, 0) over the recent states of a two-action `scene`, or None if unavailable."""
        policy = scene.policy
        recent_states = np.array(scene.position_history)
        if (
            scene.world.n_actions != 2
            or scene.world.frames
            or policy is None
            or not policy.has_q_values
            or policy.hidden_size
            or len(recent_states) < 2
        ):
            return None
        return self._q_differences.get_latest_result(
            (policy, recent_states.tobytes()), lambda: np.diff(policy(recent_states), axis=1)[:, 0], policy
        )

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        scene = self.viewport.scenes[0]
        self._drawn_key = self.viewport.decision_key
        if scene.world is not self.training.world:
            return
        if self.modes.name == "race" or (self.modes.name in GAME_MODES and not self.selection.is_training_visible):
            area = self._draw_train_buttons(ui, area)
        side_rect = None
        if area.width > 2 * area.height:  # below a wide viewport
            area, side_rect = split_columns(area, (1, 1.15), GUTTER)
        y = area.top + 8
        ui.draw_heading("DECISION", area.left, y)
        are_values_visible = self.preferences.current.show_values
        ui.add_link(
            "values",
            "hide" if are_values_visible else "show",
            area.left + 72,
            y,
            self.preferences.toggle_values,
            "Hide or show the values (V).",
        )
        if isinstance(scene.policy, QNetworkPolicy):
            tooltip = "Look inside the agent's neural network (I)."
            ui.add_link("network", "network", area.left + 114, y, self.selection.network.toggle_page, tooltip)
        if self.modes.name != "learn":
            is_racing = self.modes.name == "race"
            tooltip = "Whom you race." if is_racing else "Whose values are shown. In Watch, it plays."
            rect = FRect(area.left, y + 14, area.width, 27)
            agent_options = self.agents.get_options()
            selected_key = self.agents.selected_key
            text = (
                self.agents.get_player().pending_message
                or f"{'Opponent' if is_racing else 'Agent'}: {agent_options[selected_key]}"
            )
            ui.add_dropdown("agent", rect, agent_options, selected_key, self.agents.select_agent, tooltip, text=text)
            y += 54
        inspector = create_inspector(scene.policy)
        details_height = 255 if self.modes.name == "learn" else 180
        y = self._draw_bars(
            ui, area, y, scene, inspector, reserved_height=PATH_SUMMARY_HEIGHT if side_rect else details_height
        )
        if side_rect:
            ui.canvas.fill_rect(FRect(side_rect.left - GUTTER / 2, side_rect.top, 1, side_rect.height), ui.theme.line)
        else:
            ui.canvas.draw_hline(area.left, area.right, y, ui.theme.line)
        details_rect = side_rect or FRect(area.left, y + 6, area.width, area.bottom - y - 6)
        path = self.viewport.overlay_caches[0].overlay.path
        if path and not (inspector and inspector.hides_path_summary):
            path_summary, is_success = path.summary
            footer_rect = FRect(
                area.left, area.bottom - 17 * len(ui.canvas.wrap_text(path_summary, area.width, 12)), area.width, 36
            )
            details_rect.height = details_rect.height if side_rect else footer_rect.top - details_rect.top
            ui.canvas.draw_paragraph(path_summary, footer_rect, 12, ui.theme.good if is_success else ui.theme.bad)
        self.is_inspector_visible = (
            inspector is not None
            and scene.values is not None
            and self._draw_inspector(ui, details_rect, scene, inspector)
        )
        if self.is_inspector_visible:
            return
        explanation = self.modes.current.build_explanation()
        if not are_values_visible and self.modes.name in ("learn", "watch"):
            explanation = UpdateExplanation(explanation.title, note="The values are hidden. V shows them.")
        bottom = details_rect.bottom
        update = self.training.snapshot.update if self.training.snapshot and explanation.rule else None
        details_rect.top = draw_explanation(ui.canvas, details_rect, explanation, measure_weight_updates(update))
        details_rect.height = bottom - details_rect.top
        if not (inspector and inspector.draw_update(ui, details_rect, update)):
            self._draw_state_details(ui, details_rect, scene)

    def _draw_train_buttons(self, ui: UiBuilder, area: FRect) -> FRect:
        """Draw the training buttons at the bottom of `area`, and return the area above them."""
        row = FRect(area.left, area.bottom - 32, area.width, 32)
        training = self.training
        if self.modes.name != "race":
            row, rect = split_columns(row, (2, 1))
            ui.add_button("panel", rect, "Settings", self.selection.toggle_training_panel, "Open the training panel.")
        text = "Pause training" if training.status.is_running else "Watch it learn"
        tooltip = "Train an agent from scratch, and see each update (T)."
        ui.add_button("train", row, text, self.modes.toggle_training, tooltip, style="#accent")
        return FRect(area.topleft, (area.width, area.height - 38))

    def _draw_inspector(self, ui: UiBuilder, area: FRect, scene: Scene, inspector: Inspector) -> bool:
        """Draw the tabs of `inspector` for `scene`, and remove their height from `area` in place.

        Return True if an inspector tab was drawn instead of the explanation of the last step.
        """
        mode = self.modes.name
        is_current_learner = mode == "learn" or (self.agents.selected_key == "learner" and mode != "race")
        tabs = {"why": inspector.title, "story": "UPDATE" if mode == "learn" else "GAME"}
        if inspector.has_replay_buffer and is_current_learner:
            tabs["memory"] = "REPLAY BUFFER"
        default_tab = "why" if mode in inspector.default_modes else "story"
        tab = self._tab if self._tab in tabs else default_tab
        x = area.left
        for name, text in tabs.items():
            rect = ui.canvas.draw_text(
                text, x, area.top + 8, 12, ui.theme.accent if name == tab else ui.theme.dim, bold=True
            )
            if name == tab:
                ui.canvas.fill_rect(FRect(rect.left, rect.bottom + 3, rect.width, 2), ui.theme.accent)
            ui.add_hit_area(
                f"{name} of card", rect.inflate(12, 10), TAB_TOOLTIPS[name], on_activate=partial(self._select_tab, name)
            )
            x = rect.right + 16
        area.top += 22
        area.height -= 22
        if tab == "story":
            return False
        if tab == "memory":
            replay_transition = (
                self.modes.current.replay_transition if isinstance(self.modes.current, LearnMode) else None
            )
            network_inspector.draw_td_errors(
                ui,
                area,
                self._td_error_search.get_report(),
                scene.world.actions,
                replay_transition,
                self.modes.toggle_replay_transition,
            )
            return True
        assert scene.values is not None
        action = (
            int(scene.values.argmax()) if self._selected_action is None else self._selected_action % len(scene.values)
        )
        toggle_feature = self._toggle_feature if is_current_learner else None
        inspector.draw(ui, area, InspectedDecision(scene, action, self.viewport.overlay_caches[0], toggle_feature))
        return True

    def _select_tab(self, tab: str) -> None:
        self._tab = tab
        self._td_error_search.invalidate()

    def _toggle_selected_action(self, action: int) -> None:
        self._selected_action = None if action == self._selected_action else action
        self._tab = "why"

    def _toggle_feature(self, feature: str) -> None:
        self.training.update_settings(
            {"without": tuple(sorted({*getattr(self.training.settings, "without", ())} ^ {feature}))}
        )

    def _draw_bars(
        self, ui: UiBuilder, area: FRect, y: float, scene: Scene, inspector: Inspector | None, reserved_height: float
    ) -> float:
        solution = self.solver.solution
        is_solution_applicable = (
            solution
            and solution.gamma == self.modes.current.agent.gamma
            and scene.has_overlay
            and not is_terminal(scene.status)
        )
        true_policy = solution.get_true_values(scene.policy) if solution and is_solution_applicable else None
        exact_values = true_policy(scene.state[None])[0] if true_policy and scene.values is not None else None
        is_hidden = not self.preferences.current.show_values
        on_select = self._toggle_selected_action if inspector and inspector.is_per_action else None
        has_state_values = scene.policy is not None and scene.policy.has_state_values
        if scene.policy and scene.policy.units_note:
            reserved_height += UNITS_HEIGHT
        if scene.world.controls.has_joystick_actions:  # joystick actions have long names
            reserved_height += LINE_HEIGHT
        if has_state_values:
            reserved_height += STATE_VALUE_HEIGHT
        y = draw_action_bars(
            ui,
            area,
            y,
            scene,
            exact_values=exact_values,
            reserved_height=reserved_height,
            is_hidden=is_hidden,
            has_caption=self.modes.name == "learn",
            selected_action=self._selected_action,
            on_select=on_select,
        )
        if scene.policy and scene.policy.units_note:
            note_rect = ui.canvas.draw_text(
                scene.policy.units_note, area.left, y + 3, 11, ui.theme.dim, width=area.width
            )
            y = note_rect.bottom + 6
        return draw_state_value(ui, area, y, scene, true_policy) if has_state_values else y

    def _draw_info(self, ui: UiBuilder, area: FRect, info: dict[str, Any]) -> FRect:
        """Draw the entries of `info` that fit in `area`, and return the area below them."""
        row_count = min(len(info), int(area.height // INFO_ROW_HEIGHT) - 1)
        if not info or row_count < 0:
            return area
        ui.draw_heading("INFO", area.left, area.top + 9)
        if row_count < len(info):

            def open_info_dialog() -> None:
                self.stack.open_dialog(InfoDialog(info))

            tooltip = "Every entry of the environment's info dictionary."
            ui.add_link("info", f"all {len(info)}", area.right, area.top + 9, open_info_dialog, tooltip, align=1)
        draw_info(ui, area.move(0, INFO_ROW_HEIGHT), list(info.items())[:row_count])
        used_height = (row_count + 1) * INFO_ROW_HEIGHT + 4
        return FRect(area.left, area.top + used_height, area.width, area.height - used_height)

    def _draw_state_details(self, ui: UiBuilder, area: FRect, scene: Scene) -> None:
        """Draw as much as fits in `area`: the info entries, the state fields and a plot of the Q-value difference."""
        canvas = ui.canvas
        dim = ui.theme.dim
        area = self._draw_info(ui, area, scene.world.get_info(scene.state, scene.previous_observation))
        area.height = min(area.height, 170)
        state_fields = self.viewport.view.format_state_fields(scene.observation)
        columns = _layout_field_columns(ui, area, state_fields)
        row_count = -(-len(state_fields) // len(columns))
        if area.height < FIELD_PITCH * row_count:
            return
        for index, (name, text) in enumerate(state_fields):
            row, column = divmod(index, len(columns))
            y = area.bottom - (row_count - row - 0.5) * FIELD_PITCH
            canvas.draw_text(name, columns[column].left, y, 12, dim)
            canvas.draw_text(text, columns[column].right, y, 12, align=1)
        plot = FRect(area.left, area.top + 18, area.width, area.height - FIELD_PITCH * row_count - 24)
        if plot.height >= 20 and (q_differences := self._get_q_differences(scene)) is not None:
            first_label, second_label = (
                action.key if action.key.isalpha() else action.label for action in scene.world.actions
            )
            canvas.draw_text(
                f"Q({second_label}) − Q({first_label}), last {len(q_differences)} steps",
                area.left,
                area.top + 7,
                12,
                dim,
                width=area.width,
            )
            canvas.draw_hline(plot.left, plot.right, plot.centery, ui.theme.line)
            x_positions = plot.left + np.arange(len(q_differences)) * plot.width / 100
            canvas.draw_line(
                np.column_stack(
                    [x_positions, plot.centery - q_differences / (np.abs(q_differences).max() or 1) * plot.height / 2]
                ),
                ui.theme.best_text,
            )
