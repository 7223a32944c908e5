"""Play mode: the player selects the actions, with an agent's values as hints."""

import math

from qscope.core.mdp import TERMINATED, Array
from qscope.evaluation.optimal_play import OptimalityGap, OptimalPlayTable
from qscope.game.services.jobs import AsyncValue
from qscope.game.viewmodels.episode import INTERPOLATION_SECONDS, Episode
from qscope.game.viewmodels.explanation import (
    Q_VALUE_NOTE,
    SOURCE_AGENT,
    SOURCE_KEY,
    UpdateExplanation,
    compute_move_costs,
    explain_move_costs,
)
from qscope.game.viewmodels.formatting import capitalize_first, format_number
from qscope.game.viewmodels.scene import Banner, Scene

from .base import Mode
from .context import ModeContext
from .real_time_input import RealTimeInput
from .scoring import HighScoreTracker, format_grade, has_goal, has_return_deficit, is_ranked_by_streak

TURN_BASED_SPEED = 0.0  # the speed at which a real-time world waits for each key
SPEEDS = (TURN_BASED_SPEED, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1.0)
COUNTDOWN_SECONDS = 2.1
STEERED_SPEEDS = (TURN_BASED_SPEED, 0.5, 0.75, 1.0, 1.25, 1.5)
RESTART_DELAY_SECONDS = 0.8
AGENT_MOVE_LABEL = "Its move"


class PlayMode(Mode):
    def __init__(self, context: ModeContext) -> None:
        super().__init__(context)
        speeds = STEERED_SPEEDS if self.world.controls.has_buffered_steering else SPEEDS
        is_timed = bool(self.world.controls.steps_per_second)
        self.step_rates = speeds if is_timed else ()
        self.step_rate = self.world.controls.initial_speed if is_timed else TURN_BASED_SPEED
        self._input = RealTimeInput(self.world)
        self.high_scores = HighScoreTracker(self.world, context.preferences)
        self.start_episode()

    def start_episode(self, start: Array | None = None) -> None:
        """Start a paused episode from `start`, by default a sampled start state."""
        self.episode = self.create_episode(start, player="you")
        self.is_running = False
        self.countdown_seconds = 0.0
        self._step_budget = 0.0
        self._input.discard_buffered_actions()
        self.has_undone = False
        self.is_assisted = False
        self.min_speed = math.inf
        self.result: Banner | None = None
        self._move_costs: AsyncValue[Array] = AsyncValue(self.context.jobs)

    @property
    def is_real_time(self) -> bool:
        return self.step_rate != TURN_BASED_SPEED

    @property
    def has_key_repeat(self) -> bool:  # type: ignore[override]
        return not self.is_real_time

    @property
    def is_space_fire_key(self) -> bool:  # type: ignore[override]
        if self.result:  # a late press of the fire button must not start the next game
            return self.world.controls.has_joystick_actions and self.episode.seconds_since_step < RESTART_DELAY_SECONDS
        return self.world.controls.has_joystick_actions and (self.is_running or not self.is_real_time)

    @property
    def can_undo(self) -> bool:
        return self.world.is_rewindable and (self.world.controls.has_joystick_actions or not self.is_real_time)

    @property
    def min_steps_to_goal(self) -> int | None:
        solution = self.context.solver.solution
        return solution.get_optimal_steps(self.episode.start) if solution and has_goal(self.world) else None

    @property
    def optimal_play_table(self) -> OptimalPlayTable | None:
        solution = self.context.solver.solution
        return solution.optimal_play_table if solution else None

    def grade_episode(self) -> OptimalityGap | None:
        """Return the episode's optimality gap, or None if it is not a win or optimal play is unknown."""
        episode = self.episode
        if not (episode.is_won and self.optimal_play_table):
            return None
        return self.optimal_play_table.grade_win(episode.state_indices, episode.actions, episode.episode_return)

    def format_step_rate(self) -> str:
        return f"{format_number(self.step_rate)}×" if self.is_real_time else "1 a key"

    def set_step_rate(self, step_rate: float) -> None:
        self.step_rate = step_rate
        self.is_running = self.is_running and step_rate != TURN_BASED_SPEED

    def press_action(self, action: int) -> None:
        if self.result:
            return
        if not self.is_real_time:
            self.apply_action(action)
            return
        self._input.press_action(action)
        if self.world.controls.has_buffered_steering:
            self._handle_steering_action(action)
        elif not self.is_running:
            self.toggle_running()

    def _handle_steering_action(self, action: int) -> None:
        episode = self.episode
        world = self.world
        if not self.is_running or self.countdown_seconds > 0:
            self.is_running = True
            self.countdown_seconds = 0.0
            self._step_budget = 1.0
        elif self._input.is_late_turn(episode, action):
            episode.seek(episode.cursor - 1)
            self._input.turn_buffer.clear()
            self.apply_action(
                action, seconds=(1 - self._step_budget) / (world.controls.steps_per_second * self.step_rate)
            )
            return
        self._input.turn_buffer.queue_action(action)

    def release_action(self, action: int) -> None:
        self._input.release_action(action)

    def hold_action(self, action: int) -> None:
        self._input.pressed_actions.append(action)

    def handle_focus_loss(self) -> None:
        self._input.release_all_actions()
        self.is_running = False

    def toggle_running(self) -> None:
        if self.result:
            self.restart_episode()
        elif self.is_real_time:
            self.is_running = not self.is_running
            self.countdown_seconds = COUNTDOWN_SECONDS

    def restart_episode(self) -> None:
        if self.episode.transitions and not self.result:
            self.high_scores.streak = 0
        self.start_episode()

    def step_forward(self) -> None:
        if self.result:
            self.episode.seek(self.episode.cursor + 1)
        elif self.world.controls.has_joystick_actions and not self.is_running:
            self.apply_action(self.world.controls.noop_actions[0])
        elif (
            not self.world.controls.has_joystick_actions
            and (values := self.get_action_scores(self.agent, self.episode.state)) is not None
        ):
            self.is_running = False
            self.is_assisted = True
            action, _ = self.agent.select_action(values, self.world.get_legal_actions(self.episode.state), self.rng)
            self.apply_action(action, SOURCE_AGENT)

    def step_back(self) -> None:
        if self.result:
            self.episode.seek(self.episode.cursor - 1)
        elif self.episode.cursor and self.can_undo:
            self.undo_step()

    def undo_step(self) -> None:
        self.episode.seek(self.episode.cursor - 1)
        self.has_undone = True
        self.is_running = False

    def update(self, seconds: float) -> None:
        super().update(seconds)
        if self.episode.transitions and not self.result:  # viewing the values between moves also counts as assistance
            self.is_assisted |= self.context.preferences.current.show_values
        if not self.is_running:
            return
        if self.countdown_seconds > 0:
            self.countdown_seconds -= seconds
            self._input.tapped_action = None
            return
        rate = self.world.controls.steps_per_second * self.step_rate
        self._step_budget += min(seconds, 0.1) * rate
        while self._step_budget >= 1 and self.is_running:
            if self.episode.pending_step:
                self._step_budget = 1
                return
            action, action_source = self._input.select_action(self.episode)
            self._step_budget -= 1
            self.apply_action(action, action_source, 1 / rate)

    def apply_action(
        self, action: int, action_source: str = SOURCE_KEY, seconds: float = INTERPOLATION_SECONDS
    ) -> None:
        """Take `action`, labelled with `action_source`, animate it for `seconds`, and update `result`."""
        show_values = self.context.preferences.current.show_values
        self.is_assisted = self.is_assisted or show_values
        self.min_speed = min(self.min_speed, self.step_rate)
        values = self.get_action_scores(self.agent, self.episode.state) if show_values else None
        self.episode.apply_action(action, values, action_source, seconds)
        self._update_result(seconds)

    def handle_delayed_step(self) -> None:
        self._update_result(INTERPOLATION_SECONDS)

    def _update_result(self, seconds: float) -> None:
        self.result = self.finish_episode(seconds)
        self.is_running = self.is_running and not self.result

    def _get_high_score_key(self) -> str:
        is_assisted = self.is_assisted if self.episode.transitions else self.context.preferences.current.show_values
        return self.high_scores.build_key(is_assisted, min(self.min_speed, self.step_rate))

    def finish_episode(self, seconds: float) -> Banner | None:
        """Return the result banner and update the streak and high score, or return None if still running.

        `seconds` is the animation time of the last step.
        """
        episode = self.episode
        end_banner = self.create_end_banner(episode.status, episode.cursor, episode.episode_return)
        if end_banner is None:
            return None
        title = end_banner.title
        detail = end_banner.detail
        has_review = self.world.controls.has_buffered_steering and episode.status == TERMINATED
        review_hint = " B shows what went wrong." if has_review else ""
        grade = self.grade_episode()
        has_deficit = grade is not None and has_return_deficit(grade)
        if grade:
            title = format_grade(grade, has_par=self.min_steps_to_goal is not None)
        key = self._get_high_score_key()
        is_optimal = grade is not None and grade.is_within_extra_moves(0) and not self.has_undone
        self.high_scores.update_streak(key, is_optimal)
        if any(transition.action_source == SOURCE_AGENT for transition in episode.transitions):
            self.high_scores.streak = 0
            detail = f"{detail}. No record, since the agent moved for you"
        elif self.has_undone:
            detail += ". No record after an undo"
        elif self.high_scores.record_score(key, episode) and not has_deficit:
            streak = self.high_scores.streak
            detail += f". New best: {streak} at par in a row" if is_ranked_by_streak(self.world) else ". A new best"
        tone = "text" if has_deficit else end_banner.tone
        return Banner(title, f"{capitalize_first(detail)}. Space plays again.{review_hint}", tone)

    def create_waiting_banner(self) -> Banner | None:
        """Return the ready, paused or countdown banner of a real-time game, or None if none applies."""
        if not self.is_real_time or (self.is_running and self.countdown_seconds <= 0):
            return None
        if self.is_running:
            return Banner(str(math.ceil(3 * self.countdown_seconds / COUNTDOWN_SECONDS)), "Get ready")
        instruction = (
            "Press an arrow to go." if self.world.controls.has_buffered_steering else "Press Space or an action's key."
        )
        if self.has_undone and self.episode.is_rewound:
            return Banner("Undone", "Space plays on from here.")
        return Banner("Paused" if self.episode.transitions else "Ready?", instruction)

    def build_player_scene(self, episode: Episode) -> Scene:
        """Return the scene for `episode`, with the overlays hidden until there is a result."""
        scene = self.populate_scene(episode.create_scene(), self.agent, episode.cursor, episode.episode_return)
        scene.has_overlay = self.result is not None
        if not scene.is_probability_based:
            scene.probabilities = None
        return scene

    def build_scenes(self) -> list[Scene]:
        scene = self.build_player_scene(self.episode)
        if self.min_steps_to_goal:
            scene.counter_text += f"   par {self.min_steps_to_goal}"
        if self.result:
            scene.banner = None if self.episode.is_rewound else self.result
        else:
            scene.banner = self.create_waiting_banner()
        return [scene]

    def build_explanation(self) -> UpdateExplanation:
        solution = self.context.solver.solution
        optimal_q = solution.optimal_q if solution else None
        policy = optimal_q or self.agent.policy
        evaluator_name = (
            f"exact Q* at γ {format_number(solution.gamma)}" if solution and optimal_q else "the agent's values"
        )
        if self.result and self.agent.pending_message and not optimal_q:
            return UpdateExplanation("Evaluating your moves…", note="The agent that evaluates them is still training.")
        if self.result and policy and policy.has_q_values and not policy.hidden_size and self.episode.transitions:
            episode = self.episode
            costs = self._move_costs.get_latest_result(policy, lambda: compute_move_costs(episode, policy), policy)
            return (
                UpdateExplanation("Evaluating your moves…")
                if costs is None
                else explain_move_costs(episode, costs, evaluator_name, policy)
            )
        if self.episode.last_transition and self.episode.last_transition.action_source == SOURCE_AGENT:
            return super().build_explanation()
        rows = self.high_scores.format_rows(self._get_high_score_key())
        title = f"Your record, values {'shown' if self.context.preferences.current.show_values else 'hidden'}"
        return UpdateExplanation(title, rows, self.context.agents.untrained_notice or Q_VALUE_NOTE)

    def get_buttons(self) -> list[tuple[str, str]]:
        if self.result:
            return [("Back", "back"), ("Step", "step"), ("New game", "restart")]
        buttons = []
        if self.is_real_time:
            buttons.append(("Pause" if self.is_running else "Start", "toggle"))
        if self.can_undo:
            buttons.append(("Undo", "back"))
        if not self.step_rates:
            buttons.append((AGENT_MOVE_LABEL, "step"))
        return [*buttons, ("New game", "restart")]

    def get_key_hints(self) -> list[str]:
        if self.result:
            return ["Space new game", "B N review", "M map", "V values"]
        has_joystick = self.world.controls.has_joystick_actions
        playback_hints = []
        if self.is_real_time:
            playback_hints.append("Esc pause" if has_joystick else "Space start/pause")
        if self.can_undo:
            playback_hints.append("B undo")
        if not has_joystick:
            playback_hints.append("N its move")
        if self.step_rates:
            playback_hints.append("+ − speed")
        return [*self.get_action_hints(), *playback_hints, "R new game", "V values"]
