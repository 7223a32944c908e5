"""The main panel of the network page, with tabs for the diagram, the inputs and the replay buffer."""

import time
from dataclasses import dataclass
from functools import partial

from pygame import FRect

from qscope.agents.deep.policy import QNetworkPolicy
from qscope.game.rendering.network.diagram_renderer import DiagramRenderer, ForwardPass
from qscope.game.rendering.primitives.equations import get_role_colour
from qscope.game.ui.network_model import NetworkPageModel, Subject
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.viewmodels.formatting import format_count
from qscope.game.viewmodels.network.diagram import NetworkDiagram, describe_diagram
from qscope.training.defaults import get_preset_names
from qscope.training.run_config import RunConfig, get_supported_learners

from .diagram_controls import DiagramControls
from .inputs_tab import draw_inputs_tab
from .phase_panel import PhasePanel
from .replay_tab import draw_replay_tab

TABS = {
    "network": ("NETWORK", "Every layer, from the observation to each action's Q-value."),
    "inputs": ("INPUTS", "The observation as the network receives it, and the parts that matter most."),
    "replay": ("REPLAY BUFFER", "The stored transitions, and those of this batch."),
    "update": ("UPDATE", "The equations of this phase."),
}
TEACHING_PRESET = "teaching"
GRADIENT_FRAME_SECONDS = 0.03
HEADER_HEIGHT = 28
CAPTION_LINE_HEIGHT = 17


@dataclass(eq=False)
class DiagramPanel(Panel):
    page: NetworkPageModel
    phase_panel: PhasePanel

    is_animated = True

    def __post_init__(self) -> None:
        self.renderer = DiagramRenderer()
        self.forward: ForwardPass | None = None  # of the last frame
        self._controls = DiagramControls(self.page)
        self._drawn_key: tuple[object, ...] = ()

    @property
    def redraw_seconds(self) -> float:  # type: ignore[override]
        return GRADIENT_FRAME_SECONDS if self.page.selection.shows_gradients else Panel.redraw_seconds

    @property
    def is_urgent(self) -> bool:
        """Whether the stage, which is painted first in a frame, shows a different decision from this panel."""
        return self.page.viewport.decision_key != self._drawn_key

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        page = self.page
        self._drawn_key = page.viewport.decision_key
        subject = page.get_subject()
        header = FRect(area.left, area.top - 4, area.width, HEADER_HEIGHT)
        close_rect = FRect(header.right - 26, header.top, 28, header.height)
        ui.add_button("close network", close_rect, "×", page.selection.toggle_page, "Close the network page (I).")
        header.width -= close_rect.width + 2
        body = FRect(area.left, header.bottom + 4, area.width, area.bottom - header.bottom)
        if subject is None:
            ui.draw_heading("NETWORK", header.left, header.centery)
            self._draw_empty_state(ui, body)
            return
        tab = self._draw_tabs(ui, header)
        diagram = page.get_diagram(subject)
        self.forward = page.compute_forward_pass(subject)
        if tab == "inputs":
            draw_inputs_tab(ui, body, page, subject, self.forward)
        elif tab == "update":
            self.phase_panel.draw_explanation(ui, body)
        elif tab == "replay":
            draw_replay_tab(ui, body, page, diagram)
        elif diagram:
            self._draw_title(ui, header, subject)
            self._draw_diagram(ui, body, subject, diagram, self.forward)

    def _draw_tabs(self, ui: UiBuilder, header: FRect) -> str:
        """Draw the tabs, remove their width from `header` in place, and return the selected one."""
        selection = self.page.selection
        has_phases = self.page.has_phases
        is_available = {"replay": has_phases, "update": has_phases and self.phase_panel.is_collapsed}
        names = [name for name in TABS if is_available.get(name, True)]
        selected_tab = selection.tab if selection.tab in names else "network"
        right = header.right
        for name in names:
            text, tooltip = TABS[name]
            text = text.split()[-1] if is_available["update"] else text
            colour = ui.theme.accent if name == selected_tab else ui.theme.dim
            rect = ui.canvas.draw_text(text, header.left, header.centery, 12, colour, bold=True)
            if name == selected_tab:
                ui.canvas.fill_rect(FRect(rect.left, rect.bottom + 5, rect.width, 2), colour)
            ui.add_hit_area(
                f"{name} tab", rect.inflate(12, 14), tooltip, on_activate=partial(selection.select_tab, name)
            )
            header.left = rect.right + (14 if ui.is_compact else 22)
        header.width = right - header.left
        return selected_tab

    def _draw_title(self, ui: UiBuilder, header: FRect, subject: Subject) -> None:
        selection = self.page.selection
        right = header.right
        if self.page.update:
            width = 172 if ui.is_compact else 200
            views = {
                "Activations": (False, "The forward pass, from left to right. Edges are weights."),
                "Gradients": (True, "The last update's gradient, which backpropagation computes from right to left."),
            }
            rects = split_columns(FRect(right - width, header.top, width, header.height), (1.08, 1), 4)
            for (text, (shows_gradients, tooltip)), rect in zip(views.items(), rects, strict=True):
                style = "#accent" if shows_gradients == selection.shows_gradients else ""
                ui.add_button(
                    text, rect, text, partial(selection.show_gradients, shows_gradients), tooltip, style=style
                )
            right -= width + 12
        if ui.canvas.measure_text(subject.title, 13, True) <= right - header.left:
            colour = get_role_colour(ui.theme, subject.role)
            ui.canvas.draw_text(subject.title, right, header.centery, 13, colour, bold=True, align=1)

    def _draw_diagram(
        self, ui: UiBuilder, area: FRect, subject: Subject, diagram: NetworkDiagram, forward: ForwardPass
    ) -> None:
        selection = self.page.selection
        line_count = 2 if area.height > 260 else 1
        caption_rect = FRect(area.left, 0, area.width, line_count * CAPTION_LINE_HEIGHT).move_to(bottom=area.bottom)
        diagram_rect = FRect(area.topleft, (area.width, caption_rect.top - area.top - 4))
        self.renderer.draw(ui.canvas, diagram_rect, diagram, forward, time.monotonic())
        self._controls.add_controls(ui, self.renderer.columns, diagram, forward)
        self.is_stale = diagram.gradients is not None  # they are animated
        changes = [format_count(len(selection.disabled_units), "unit") + " off"] if selection.disabled_units else []
        if selection.edited_observation is not None:
            changes.append("another input")
        if changes:
            y = caption_rect.bottom - CAPTION_LINE_HEIGHT / 2
            link = ui.add_link("reset", "Reset", area.right, y, selection.reset_experiment, "End the experiment.", 1)
            text = f"An experiment on a copy, with {' and '.join(changes)}. The agent is unchanged."
            ui.canvas.draw_text(text, area.left, y, 13, ui.theme.best_text, width=link.left - area.left - 12)
            return
        hint = "" if diagram.gradients else " Click a unit to switch it off"
        if hint and any(value.field is not None for value in forward.input_values):
            hint += "; drag an input to change it"
        text = describe_diagram(diagram)
        if hint and len(ui.canvas.wrap_text(f"{text}{hint}.", area.width, 12)) <= line_count:
            text += f"{hint}."
        elif len(ui.canvas.wrap_text(text, area.width, 12)) > line_count:
            text = text.partition(". ")[0] + "."
        ui.canvas.draw_paragraph(text, caption_rect, 12, ui.theme.dim)

    def _draw_empty_state(self, ui: UiBuilder, area: FRect) -> None:
        session = self.page.session
        world = session.training.world
        agent = session.modes.current.agent
        offers_training = False
        if isinstance(agent.policy, QNetworkPolicy):
            text = "The values are hidden. V shows them, and the network."
        elif agent.pending_message or (self.page.has_phases and not session.training.snapshot):
            text = agent.pending_message or "Starting the learner…"
        else:
            text = "This agent is not one of Qscope's neural networks. Deep Q-learning (DQN) trains one."
            offers_training = "dqn" in get_supported_learners(world)
        text_rect = FRect(area.left + 20, area.centery - 50, area.width - 40, 60)
        y = ui.canvas.draw_paragraph(text, text_rect, 14, ui.theme.dim, 0.5)
        if not offers_training:
            return
        presets: dict[str, str | None] = {"Default network": None}
        if TEACHING_PRESET in get_preset_names(world):
            presets = {"Small network": TEACHING_PRESET, **presets}
        row = FRect(0, y + 12, 140 * len(presets), 32).move_to(centerx=area.centerx)
        for index, ((title, preset), rect) in enumerate(
            zip(presets.items(), split_columns(row, [1] * len(presets)), strict=True)
        ):
            tooltip = "Start a new run of DQN. The current run is autosaved."
            ui.add_button(
                title, rect, title, partial(self._start_dqn, preset), tooltip, style="" if index else "#accent"
            )

    def _start_dqn(self, preset: str | None) -> None:
        session = self.page.session
        session.training.start_run(RunConfig("dqn", preset))
        session.show_mode("learn")
