"""The level panel: a level's three objectives and the description of the current one."""

from dataclasses import dataclass
from functools import partial

from pygame import FRect

from qscope.game.course.level_session import LevelManager, LevelSession
from qscope.game.course.reward_text import describe_rewards
from qscope.game.rendering.primitives.canvas import LINE_SPACING
from qscope.game.ui.actions.context import ActionContext
from qscope.game.ui.actions.course import run_next_action
from qscope.game.ui.actions.table import ACTIONS, add_action_button, bind_action
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.layer import Layer
from qscope.game.ui.toolkit.panel import PADDING, Panel

from .lesson import get_body_text_size

ROW_HEIGHT = 30
OBJECTIVE_WIDTH = 82
MIN_HINT_WIDTH = 520
REWARDS_TEXT_SIZE = 12
MIN_VERDICT_LINES = 2
OBJECTIVE_TOOLTIPS = {
    "play": "Play it well yourself, with the values hidden (1).",
    "beat": "Beat an agent at it (2).",
    "train": "Fix or design a learner so that it solves the level in time (3).",
}
MODE_INSTRUCTIONS = {
    "play": "Free play: you choose the actions, and the numbers are an agent's Q-values.",
    "race": "A free race: you and an agent play from the same start.",
    "watch": "An agent plays greedily: yours, once you have trained one. Space pauses, and N takes one step.",
    "learn": "Free training, with any learner and settings. Space trains or pauses, and N makes one update.",
    "duel": "A free duel: the agent balances, and ← and → poke the pole. Topple it with as few pokes as you can.",
    "edit": "Click or drag to paint a copy of this level's board. The copy is kept in Saves.",
}
OWN_RACE_TEXT = "Now you play, against the agent that you trained. Can you match it?"


def _get_objective(level_session: LevelSession) -> str:
    if level_session.is_racing_own_agent:
        return "This race earns no star. Train or 3 goes back to your design, and Page Down goes on."
    if level_session.is_in_objective_mode:
        return level_session.objective_text
    return f"This mode earns no star. The {level_session.objective.title()} star above goes back to the level."


def _get_descriptions(level_session: LevelSession) -> list[str]:
    """Return the objective's descriptions. A challenge has three: initial, after failure and after success."""
    if level_session.is_racing_own_agent:
        return [OWN_RACE_TEXT]
    if not level_session.is_in_objective_mode:
        return [MODE_INSTRUCTIONS[level_session.mode_name]]
    if level_session.challenge_session is None:
        return [getattr(level_session.level, level_session.objective).text]
    spec = level_session.challenge_session.challenge.spec
    return [spec.text, spec.hint or spec.text, spec.moral or spec.text]


def compute_level_height(level_session: LevelSession, layer: Layer, width: float) -> float:
    """Return the height that fits every description of `level_session` at `width`, for a stable layout."""
    width = width - 2 * PADDING
    font_size = get_body_text_size(layer)
    has_result_row = level_session.challenge_session is not None and level_session.is_in_objective_mode
    frame_height = ROW_HEIGHT + 6 + has_result_row * 1.3 * font_size * LINE_SPACING + 2 * PADDING - 4
    if has_result_row and level_session.is_network_visible:  # the diagram needs the height
        return frame_height
    line_count = max(
        len(layer.canvas.wrap_text(text, width, font_size)) if text else 0 for text in _get_descriptions(level_session)
    )
    objective_line_count = len(layer.canvas.wrap_text(_get_objective(level_session), width, font_size))
    if has_result_row and level_session.level.train and level_session.level.train.reward_design:
        objective_line_count = max(objective_line_count, MIN_VERDICT_LINES)
    rewards_lines = layer.canvas.wrap_text(describe_rewards(level_session.level.world), width, REWARDS_TEXT_SIZE)
    text_height = (line_count + objective_line_count) * font_size + len(rewards_lines) * REWARDS_TEXT_SIZE
    return frame_height + text_height * LINE_SPACING


@dataclass(eq=False)
class LevelPanel(Panel):
    levels: LevelManager
    context: ActionContext

    redraw_seconds = 0.25

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        level_session = self.levels.current
        canvas = ui.canvas
        font_size = get_body_text_size(ui.layer)
        if level_session is None:
            return
        objectives = level_session.level.objectives
        challenge_session = level_session.challenge_session if level_session.is_in_objective_mode else None
        title, *rects = split_columns(
            FRect(area.topleft, (area.width, ROW_HEIGHT)),
            [area.width - (OBJECTIVE_WIDTH + 4) * len(objectives), *[OBJECTIVE_WIDTH] * len(objectives)],
            4,
        )
        title.width = min(title.width, canvas.measure_text(level_session.level.title) + 50)
        add_action_button(ui, self.context, "levels", title, text=level_session.level.title, style="#choice")
        ui.controls["levels"].on_adjust = lambda offset: None
        for objective, rect in zip(objectives, rects, strict=True):
            text = f"{'★' if level_session.has_star(objective) else '☆'} {objective.title()}"
            style = "#accent" if objective == level_session.objective and level_session.is_in_objective_mode else ""
            ui.add_button(
                f"goal {objective}",
                rect,
                text,
                partial(level_session.select_objective, objective),
                OBJECTIVE_TOOLTIPS[objective],
                style=style,
            )
        is_won = bool(challenge_session and challenge_session.result and challenge_session.result.is_won)
        description = _get_descriptions(level_session)[
            2 if is_won else 1 if challenge_session and challenge_session.failed_attempts else 0
        ]
        available_rect = FRect(area.left, area.top + ROW_HEIGHT + 6, area.width, area.height - ROW_HEIGHT - 6)
        verdict = challenge_session.result.verdict if challenge_session and challenge_session.result else ""
        for message, size, colour in (
            (description, font_size, ui.theme.good if is_won else None),
            (describe_rewards(level_session.level.world), REWARDS_TEXT_SIZE, ui.theme.dim),
            (verdict or _get_objective(level_session), font_size, ui.theme.bad if verdict else ui.theme.best_text),
        ):
            if message and not (challenge_session and level_session.is_network_visible):
                available_rect.top = canvas.draw_paragraph(message, available_rect, size, colour)
        if challenge_session:
            self._draw_challenge_result(ui, level_session, FRect(area.left, area.bottom - 16, area.width, 16))

    def _draw_challenge_result(self, ui: UiBuilder, level_session: LevelSession, row: FRect) -> None:
        challenge_session = level_session.challenge_session
        theme = ui.theme
        assert challenge_session
        is_editing = level_session.mode_name == "edit"
        if challenge_session.result is None:
            instruction = f"{'T' if is_editing else 'Space'} trains it, and then it is evaluated."
            message = "Evaluating…" if challenge_session.is_evaluating else instruction
            ui.canvas.draw_text(message, row.left, row.centery, 13, theme.dim, width=row.width - 95)
            if not challenge_session.is_evaluating:
                callback, tooltip = bind_action(self.context, "judge")
                ui.add_link("judge", ACTIONS["judge"].title, row.right, row.centery, callback, tooltip, align=1)
            return
        is_won = challenge_session.result.is_won
        right = row.right
        if is_won:
            right = ui.add_link(
                "onward",
                "Space races it" if level_session.next_action == "race" else "Space goes on",
                right,
                row.centery,
                partial(run_next_action, self.context),
                level_session.next_action_text,
                1,
            ).left
        elif row.width > MIN_HINT_WIDTH:
            instruction = "Change a reward, then T" if is_editing else "Change a setting, then Space"
            right = ui.canvas.draw_text(instruction, right, row.centery, 13, theme.dim, align=1).left
        message = f"{'★ Won' if is_won else 'Lost'}:  {challenge_session.results_text}"
        ui.canvas.draw_text(
            message, row.left, row.centery, 13, theme.good if is_won else theme.bad, width=right - row.left - 6
        )
