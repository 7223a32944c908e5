"""Watch mode: displays an agent's greedy rollout or a recording."""

from dataclasses import replace

from qscope.core.mdp import RUNNING, Array
from qscope.game.services.players import Player
from qscope.game.viewmodels.episode import INTERPOLATION_SECONDS, Episode
from qscope.game.viewmodels.explanation import SOURCE_KEY, UpdateExplanation
from qscope.game.viewmodels.formatting import format_count, format_number
from qscope.game.viewmodels.scene import Banner, Scene

from .base import Mode
from .context import ModeContext

STEP_RATES = (1, 2, 4, 8, 15, 30, 60)
SPEEDS = (0.02, 0.05, 0.1, 0.25, 0.5, 1, 2, 4)
RESTART_DELAY_SECONDS = 1.3


class WatchMode(Mode):
    def __init__(self, context: ModeContext) -> None:
        super().__init__(context)
        self.step_rates = SPEEDS if self.world.controls.steps_per_second else STEP_RATES
        self.step_rate = 1 if self.world.controls.steps_per_second else 4
        self.is_draggable = self.world.capabilities.is_state_editable
        self.is_running = True
        self.is_replaying = False
        self._step_budget = 0.0
        self._is_step_pending = False
        self._paused_agent: Player | None = None
        self._visited_states: dict[bytes, int] = {}
        self._visited_policy: object = None
        self.loop_length = 0  # length of the cycle that the agent has just completed, or 0

    @property
    def agent(self) -> Player:
        """The displayed agent. It is fixed while playback is paused, even if training continues."""
        latest_agent = self.context.agents.get_player()
        if (
            self.is_running
            or not self._paused_agent
            or self._paused_agent.name != latest_agent.name
            or self._paused_agent.pending_message
            or not self.context.training.status.is_running
        ):
            self._paused_agent = latest_agent
        return self._paused_agent

    def show_episode(self, episode: Episode, *, is_replaying: bool = False) -> None:
        """Display `episode`. With `is_replaying`, playback stops after its last transition."""
        self.episode = episode
        self.is_replaying = is_replaying
        self._step_budget = 0.0
        self._reset_loop_detection()

    def _reset_loop_detection(self) -> None:
        self._visited_states = {}
        self.loop_length = 0
        self._is_step_pending = False

    def build_explanation(self) -> UpdateExplanation:
        explanation = super().build_explanation()
        return replace(explanation, note=self.context.agents.untrained_notice or explanation.note)

    def format_step_rate(self) -> str:
        return (
            f"{format_number(self.step_rate)}×" if self.world.controls.steps_per_second else super().format_step_rate()
        )

    def toggle_running(self) -> None:
        self.is_running = not self.is_running
        self._is_step_pending = False
        if self.is_running and self.is_replaying and not self.episode.is_rewound:
            self.episode.seek(0)

    def restart_episode(self) -> None:
        self.show_episode(self.create_episode())

    def set_state(self, state: Array) -> None:
        self.show_episode(self.create_episode(state))
        self.is_running = self.is_running and bool(self.world.controls.steps_per_second)

    def press_action(self, action: int) -> None:
        self.is_running = self.is_running and bool(self.world.controls.steps_per_second)
        self.is_replaying = False
        self._reset_loop_detection()
        self.episode.apply_action(action, self.get_action_scores(self.agent, self.episode.state), SOURCE_KEY)

    def step_back(self) -> None:
        self.is_running = False
        self._reset_loop_detection()
        self.episode.seek(self.episode.cursor - 1)

    def step_forward(self) -> None:
        self.is_running = False
        self._is_step_pending = not self._advance_episode(INTERPOLATION_SECONDS)

    def update(self, seconds: float) -> None:
        super().update(seconds)
        if self._is_step_pending and not self.is_running:
            self.step_forward()
        if not self.is_running or (self.agent.pending_message and not self.agent.policy and not self.is_replaying):
            return
        if self.episode.status != RUNNING or self.loop_length:
            if self.episode.seconds_since_step > RESTART_DELAY_SECONDS:
                self._advance_episode(INTERPOLATION_SECONDS)
            return
        rate = self.step_rate * (self.world.controls.steps_per_second or 1)
        self._step_budget += min(seconds, 0.1) * rate
        while self._step_budget >= 1 and self.episode.status == RUNNING and not self.loop_length:
            self._step_budget -= 1
            if not self._advance_episode(1 / rate if self.world.controls.steps_per_second else min(0.16, 1 / rate)):
                self._step_budget = 1
                return

    def _advance_episode(self, seconds: float) -> bool:
        """Advance one step, animated for `seconds`. Return False if the agent or the world has not responded."""
        episode = self.episode
        agent = self.agent
        if episode.pending_step:
            return False
        if episode.is_rewound:
            episode.seek(episode.cursor + 1, seconds)
        elif self.is_replaying:
            self.is_running = False
        elif episode.status != RUNNING or self.loop_length:
            self.restart_episode()
        elif agent.policy or not agent.pending_message:
            values = self.get_action_scores(agent, episode.state)
            if agent.policy and values is None:
                return False
            if self._visited_policy is not agent.policy:  # an updated policy may select different actions
                self._visited_states = {}
                self._visited_policy = agent.policy
            self._visited_states[episode.observation.tobytes()] = episode.cursor
            action, action_source = agent.select_action(values, self.world.get_legal_actions(episode.state), self.rng)
            episode.apply_action(action, values, action_source, seconds)
            solution = self.context.solver.solution
            is_deterministic = (
                self.world.tabular is not None
                and solution
                and solution.optimal_metrics
                and solution.optimal_metrics.at_par is not None
            )
            if (
                is_deterministic
                and agent.policy
                and agent.policy.target_policy_probs is None
                and not agent.policy.hidden_size
                and episode.status == RUNNING
            ):
                last_visit = self._visited_states.get(episode.observation.tobytes(), episode.cursor)
                self.loop_length = episode.cursor - last_visit
        return True

    def build_scenes(self) -> list[Scene]:
        episode = self.episode
        agent = self.agent
        scene = self.populate_scene(episode.create_scene(), agent, episode.cursor, episode.episode_return)
        scene.banner = self.create_end_banner(episode.status, episode.cursor, episode.episode_return)
        if self.is_replaying:
            scene.heading = f"A recording of {episode.player}, {format_count(len(episode.transitions), 'step')}"
        elif self.loop_length:
            scene.banner = Banner(
                "Stuck in a loop", f"It would repeat {format_count(self.loop_length, 'step')} for ever.", "bad"
            )
        elif agent.pending_message and not agent.policy:
            scene.banner = Banner("One moment", agent.pending_message)
        return [scene]

    def get_buttons(self) -> list[tuple[str, str]]:
        return [("Back", "back"), ("Pause" if self.is_running else "Run", "toggle"), ("Step", "step")]

    def get_key_hints(self) -> list[str]:
        return ["Space run/pause", "N step", "B back", "R new episode", "+ − pace", "M map", "V values"]
