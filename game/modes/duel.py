"""Duel mode: an agent balances the pole, and the player topples it with as few impulses as possible."""

import math

from qscope.core.mdp import RUNNING, TERMINATED
from qscope.game.viewmodels.explanation import UpdateExplanation
from qscope.game.viewmodels.formatting import format_count
from qscope.game.viewmodels.scene import Banner, Scene

from .base import Mode
from .context import ModeContext

SPEED_FACTOR = 0.4
COOLDOWN_STEPS = 8
HIGH_SCORE_KEY = "duel"


class DuelMode(Mode):
    has_key_repeat = False

    def __init__(self, context: ModeContext) -> None:
        super().__init__(context)
        self.restart_episode()

    def restart_episode(self) -> None:
        self.episode = self.create_episode()
        self.is_running = False
        self._step_budget = 0.0
        self.poke_count = 0
        self._steps_since_poke = math.inf
        self.result: Banner | None = None

    def toggle_running(self) -> None:
        if self.result:
            self.restart_episode()
        else:
            self.is_running = not (self.is_running or self.agent.pending_message)

    def handle_focus_loss(self) -> None:
        self.is_running = False

    def press_action(self, action: int) -> None:
        if self.result or self.agent.pending_message or self._steps_since_poke < COOLDOWN_STEPS:
            return
        self.episode = self.create_episode(self.world.controls.apply_impulse(self.episode.state, 2 * action - 1))
        self.poke_count += 1
        self._steps_since_poke = 0
        self.is_running = True

    def update(self, seconds: float) -> None:
        super().update(seconds)
        rate = SPEED_FACTOR * self.world.controls.steps_per_second
        agent = self.agent
        if self.is_running:
            self._step_budget += min(seconds, 0.1) * rate
        while self._step_budget >= 1 and self.is_running:
            values = self.get_action_scores(agent, self.episode.state)
            if agent.policy and values is None:
                return
            self.episode.apply_action(agent.select_action(values, [0, 1], self.rng)[0], values, "greedily", 1 / rate)
            self._step_budget -= 1
            self._steps_since_poke += 1
            if self.episode.status == TERMINATED:
                self._finish_duel()
            elif self.episode.status != RUNNING:  # a duel has no time limit
                self.episode = self.create_episode(self.episode.state)

    @property
    def is_ranked(self) -> bool:
        """Whether the result counts toward the high score, which requires the background-trained agent."""
        return self.context.agents.selected_key == "tutor"

    @property
    def _best_poke_count(self) -> int | None:
        high_score = self.context.preferences.current.best.get(HIGH_SCORE_KEY)
        return None if high_score is None else -int(high_score)

    def _finish_duel(self) -> None:
        is_high_score = self.is_ranked and self.poke_count > 0 and self.poke_count < (self._best_poke_count or math.inf)
        if is_high_score:
            self.context.preferences.record_high_score(HIGH_SCORE_KEY, -self.poke_count)
        title = f"Beaten with {format_count(self.poke_count, 'poke')}" if self.poke_count else "It fell by itself"
        self.is_running = False
        self.result = Banner(title, "A new best. Space duels again." if is_high_score else "Space duels again.", "good")

    def build_scenes(self) -> list[Scene]:
        scene = self.populate_scene(self.episode.create_scene(), self.agent, 0, 0)
        scene.heading = "Topple the agent"
        scene.counter_text = format_count(self.poke_count, "poke")
        if self._steps_since_poke < COOLDOWN_STEPS and not self.result:
            scene.counter_text += "   recharging"
        if self.agent.pending_message:
            scene.banner = Banner("One moment", self.agent.pending_message)
        elif not self.is_running:
            scene.banner = self.result or Banner("Paused" if self.poke_count else "Ready?", "← and → poke the pole.")
        return [scene]

    def build_explanation(self) -> UpdateExplanation:
        high_score_text = "none yet" if self._best_poke_count is None else format_count(self._best_poke_count, "poke")
        note = "It saves the pole by moving the cart, and the track has ends. Its values estimate the remaining return."
        return UpdateExplanation("Your record", (("best", high_score_text),), note)

    def get_buttons(self) -> list[tuple[str, str]]:
        return [("Pause" if self.is_running else "Start", "toggle"), ("New duel", "restart")]

    def get_key_hints(self) -> list[str]:
        return ["← → poke", "Space start/pause", "R new duel", "V values"]
