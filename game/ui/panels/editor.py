"""The editor panel: brushes and settings for a maze or a Munch board."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pygame import FRect

from qscope.agents.common.settings import FRACTION_STOPS
from qscope.game.course.reward_design_mode import RewardDesignMode
from qscope.game.modes.editor import EditMode
from qscope.game.modes.manager import ModeManager
from qscope.game.modes.maze_editor import REWARD_BRUSHES, MazeEditMode
from qscope.game.services.agent_selector import AgentSelector
from qscope.game.services.background_solver import BackgroundSolver
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.layer_stack import LayerStack
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.viewmodels.formatting import capitalize_first, format_fixed, format_number
from qscope.game.worlds import BadInput
from qscope.game.worlds.munch.board import MAX_SIDE_CELLS

from .design import draw_reward_design

SIDE_LENGTHS = (*range(2, 21), 25, 30, 40, 50, 75, 100)
SLIDERS = {
    "slip": ("Slip", "The probability of moving sideways.", (0, 0.05, 0.1, 0.2, 0.3, 0.5, 2 / 3, 0.8, 1)),
    "step_reward": (
        "Step reward",
        "The reward for a step onto an empty cell.",
        (-5, -2, -1, -0.5, -0.1, -0.04, -0.01, 0, 0.1, 1),
    ),
    "gamma": (
        "Discount γ",
        "The default discount factor for this maze.",
        (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 1),
    ),
    "reward_noise": ("Noise", "Added to or subtracted from each step's reward.", (0, 0.5, 1, 2, 5, 11, 20)),
}
BRUSH_REWARDS = (-100, -50, -20, -10, -5, -2, -1, 0, 1, 2, 5, 10, 20, 50, 100)


@dataclass(eq=False)
class EditorPanel(Panel):
    modes: ModeManager
    agents: AgentSelector
    solver: BackgroundSolver
    stack: LayerStack

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        mode = self.modes.current
        if not isinstance(mode, EditMode):
            return
        if isinstance(mode, RewardDesignMode):
            draw_reward_design(ui, area, mode)
            return
        maze = mode.world
        ui.draw_heading("BRUSH", area.left, area.top + 8)
        brush_row_height, row_height, gap = (29, 38, 6) if ui.is_compact else (34, 46, 12)
        columns = split_columns(FRect(area.left, area.top + 24, area.width, brush_row_height - 4), (1, 1, 1), 5)
        for index, brush in enumerate(mode.brushes):
            tooltip = "A cell with the reward set below." if brush in REWARD_BRUSHES else f"Paint: {brush.lower()}."
            rect = columns[index % 3].move(0, index // 3 * brush_row_height)
            ui.add_button(
                brush,
                rect,
                brush,
                partial(setattr, mode, "brush", brush),
                tooltip,
                style="#accent" if brush == mode.brush else "",
            )
        row = FRect(area.left, rect.bottom + gap, area.width, 34)
        if not isinstance(mode, MazeEditMode):
            self._draw_board_settings(ui, FRect(row.topleft, (row.width, area.bottom - row.top)), mode, row_height)
            return
        self._draw_slider(
            ui,
            "amount",
            row,
            "Cell reward",
            mode.brush_reward,
            BRUSH_REWARDS,
            "The reward of the cells that reward brushes paint.",
        )
        ui.draw_heading("MAZE", area.left, row.bottom + gap + 8)
        halves = split_columns(row.move(0, 48 + 2 * gap), (1, 1), 16)
        self._draw_slider(ui, "width", halves[0], "Width", maze.width, SIDE_LENGTHS, "Columns, up to 100.")
        self._draw_slider(ui, "height", halves[1], "Height", maze.height, SIDE_LENGTHS, "Rows, up to 100.")
        for index, (name, (label, tooltip, stops)) in enumerate(SLIDERS.items()):
            value = maze.gamma if name == "gamma" else getattr(maze.spec, name)
            self._draw_slider(
                ui, name, halves[index % 2].move(0, (1 + index // 2) * row_height), label, value, stops, tooltip
            )
        dropdown_rect = FRect(area.left, halves[0].bottom + 2 * row_height + gap, area.width, 28)
        tooltip = "The exact values, or your learner's, which it keeps across an edit."
        ui.add_dropdown(
            "agent",
            dropdown_rect,
            self.agents.get_options(),
            self.agents.selected_key,
            self.agents.select_agent,
            tooltip,
            text=f"Values: {mode.agent.name}",
        )
        solution = self.solver.solution
        message_rect = FRect(
            area.left, dropdown_rect.bottom + gap, area.width, area.bottom - dropdown_rect.bottom - gap
        )
        if solution and solution.warning:
            ui.canvas.draw_paragraph(f"{capitalize_first(solution.warning)}.", message_rect, 13, ui.theme.bad)
        elif solution and solution.optimal_metrics and solution.optimal_metrics.estimate is not None:
            start_value = format_fixed(solution.optimal_metrics.estimate)
            text = f"The start state's value is {start_value}. Train, paint on, and watch it adapt."
            ui.canvas.draw_paragraph(text, message_rect, 13, ui.theme.dim)

    def _draw_board_settings(self, ui: UiBuilder, area: FRect, mode: EditMode, row_height: float) -> None:
        board = mode.world
        sides = [side for side in (*SIDE_LENGTHS, MAX_SIDE_CELLS) if side <= MAX_SIDE_CELLS]
        ui.draw_heading("BOARD", area.left, area.top + 8)
        halves = split_columns(FRect(area.left, area.top + 26, area.width, 34), (1, 1), 16)
        self._draw_slider(ui, "width", halves[0], "Width", board.width, sides, "Columns, up to 60.")
        self._draw_slider(ui, "height", halves[1], "Height", board.height, sides, "Rows, up to 60.")
        self._draw_slider(
            ui,
            "chase",
            halves[0].union(halves[1]).move(0, row_height),
            "Chase",
            board.spec.chase,
            FRACTION_STOPS,
            "The probability that a ghost moves toward the player.",
        )
        text = (
            f"{board.n_states - 1:,} states, so it has exact values." if board.is_finite else "Play tries it at once."
        )
        ui.canvas.draw_text(text, area.left, halves[0].bottom + row_height + 22, 13, ui.theme.dim, width=area.width)

    def _draw_slider(
        self, ui: UiBuilder, name: str, rect: FRect, label: str, value: float, stops: Sequence[float], tooltip: str
    ) -> None:
        def prompt_for_value() -> None:
            self.stack.open_prompt(
                f"{label}. {tooltip}", "Set", f"{value:g}", lambda input_text: self._apply_setting(name, input_text)
            )

        ui.add_slider(
            f"maze {name}",
            rect,
            label,
            format_number(value),
            stops,
            value,
            lambda stop: self._apply_setting(name, stop),
            tooltip,
            on_edit=prompt_for_value,
            commit_on_release=True,
        )

    def _apply_setting(self, name: str, raw_value: float | str) -> None:
        mode = self.modes.current
        if not isinstance(mode, EditMode):
            return
        try:
            value = float(str(raw_value).replace("−", "-"))
        except ValueError:
            raise BadInput(f"{name} cannot be {raw_value!r}: it must be a number") from None
        if name == "amount" and isinstance(mode, MazeEditMode):
            mode.brush_reward = value
        elif name in (*SLIDERS, "chase"):
            mode.update_plan(**{name: value})
        elif value not in range(1, SIDE_LENGTHS[-1] + 1):
            raise BadInput(f"{name} cannot be {raw_value}: it must be an integer from 1 to {SIDE_LENGTHS[-1]}")
        else:
            mode.resize(**{"width": mode.world.width, "height": mode.world.height, name: int(value)})
        mode.finish_stroke()
