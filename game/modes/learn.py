"""Learn mode: displays each training step at low step rates, and sample rollouts at high ones."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qscope.agents.deep.analysis.inspection import HighErrorTransition
from qscope.core.mdp import RUNNING, Array
from qscope.game.services.players import Player
from qscope.game.viewmodels.episode import INTERPOLATION_SECONDS, MAX_POSITION_HISTORY
from qscope.game.viewmodels.equation import Role
from qscope.game.viewmodels.explanation import UpdateExplanation, explain_last_update, explain_update
from qscope.game.viewmodels.formatting import format_compact
from qscope.game.viewmodels.scene import MAX_TRACE_STEPS, Banner, Scene
from qscope.game.viewmodels.update_terms import StateLocator, StateMark
from qscope.training.interactive.snapshot import RunSnapshot
from qscope.training.interactive.step_rate import AUTO_RATE, MAX_RATE, STEP_RATES
from qscope.training.learner_registry import get_learner_class

from .base import Mode
from .context import ModeContext

MAX_ANIMATED_STEP_RATE = 30
SAMPLE_STEP_RATE = 9
END_DELAY_SECONDS = 0.8
MAX_SAMPLE_STEPS = 60


class _TraceEntry(NamedTuple):
    values: Array | None
    reward: float


class LearnMode(Mode):
    step_rates = STEP_RATES

    def __init__(self, context: ModeContext) -> None:
        super().__init__(context)
        self._training = context.training
        self.is_draggable = self.world.capabilities.is_state_editable
        self._previous_snapshot: RunSnapshot | None = None
        self._explanation_snapshot: RunSnapshot | None = None
        self._explanation = UpdateExplanation()
        self._state_locator = StateLocator(self.world)
        self._marks_snapshot: RunSnapshot | None = None
        self._state_marks: list[StateMark] = []
        self._position_history: deque[Array] = deque(maxlen=MAX_POSITION_HISTORY)
        self._trace: deque[_TraceEntry] = deque(maxlen=MAX_TRACE_STEPS)
        self.replay_transition: HighErrorTransition | None = None  # the replay buffer transition currently displayed
        self._seconds_since_step = END_DELAY_SECONDS
        self._step_budget = 0.0
        self._is_single_step = False
        self._is_pause_applied = True  # the pause for a replay transition is in effect, so any later step is new

    @property
    def step_rate(self) -> float:  # type: ignore[override]
        return self._training.step_rate

    @property
    def is_running(self) -> bool:  # type: ignore[override]
        return self._training.status.is_running

    @property
    def is_sampling(self) -> bool:
        """Whether training is too fast to animate, so that a sample rollout is displayed instead."""
        return self.is_running and self._training.status.vector_step_rate > max(
            MAX_ANIMATED_STEP_RATE, self.world.controls.steps_per_second
        )

    @property
    def is_animating(self) -> bool:
        return self.is_running or self._seconds_since_step < END_DELAY_SECONDS + 0.05

    @property
    def agent(self) -> Player:
        return self.context.agents.get_player("learner")

    def set_step_rate(self, step_rate: float) -> None:
        self._training.set_step_rate(step_rate)

    def format_step_rate(self) -> str:
        return {AUTO_RATE: "Auto", MAX_RATE: "Max"}.get(self.step_rate) or f"{format_compact(self.step_rate)} steps/s"

    def toggle_running(self) -> None:
        self._training.toggle_running()

    def step_forward(self) -> None:
        self._training.step()

    def press_action(self, action: int) -> None:
        self._training.step_with_action(action)

    def step_back(self) -> None:
        self._training.step_back()

    def restart_episode(self) -> None:
        self.episode = self.create_episode()
        self.replay_transition = None

    def toggle_replay_transition(self, transition: HighErrorTransition) -> None:
        """Pause training and display `transition`, or hide it if it is already displayed."""
        self._training.pause()
        self.replay_transition = None if transition is self.replay_transition else transition
        self._is_pause_applied = False

    def set_state(self, state: Array) -> None:
        if self.is_sampling:
            self.episode = self.create_episode(state)
        else:  # the training environment's state must not be edited, so switch to Watch
            self.context.watch_from_state(state)

    def update(self, seconds: float) -> None:
        super().update(seconds)
        self._seconds_since_step += seconds
        snapshot = self._training.snapshot
        previous_snapshot = self._previous_snapshot
        if snapshot and (
            not previous_snapshot
            or (snapshot.run_id, snapshot.steps) != (previous_snapshot.run_id, previous_snapshot.steps)
        ):
            self._is_single_step = bool(
                previous_snapshot and snapshot.steps == previous_snapshot.steps + snapshot.n_envs
            )
            if (
                previous_snapshot
                and self._is_single_step
                and snapshot.env_snapshot.length
                and (last_step := snapshot.env_snapshot.last_step)
            ):
                self._position_history.append(self.world.observe(previous_snapshot.env_snapshot.state))
                self._trace.append(_TraceEntry(self._cached_values, last_step.reward))
            else:
                self._position_history.clear()
                self._trace.clear()
            self._seconds_since_step = 0.0
            if self._is_pause_applied:
                self.replay_transition = None
        self._previous_snapshot = snapshot
        self._is_pause_applied = self._is_pause_applied or self._training.worker.is_synced
        if snapshot and self.is_sampling:
            self._play_sample(snapshot, min(seconds, 0.1))

    def _play_sample(self, snapshot: RunSnapshot, seconds: float) -> None:
        episode = self.episode
        rate = self.world.controls.steps_per_second or SAMPLE_STEP_RATE
        if episode.status != RUNNING or (
            not self.world.controls.steps_per_second
            and episode.cursor >= MAX_SAMPLE_STEPS + self.world.max_steps // 100
        ):
            if episode.seconds_since_step > END_DELAY_SECONDS / 2:
                self.episode = self.create_episode(
                    self.world.sample_similar_start(episode.start, self.rng)
                    if self.world.capabilities.is_state_editable
                    else None
                )
            return
        self._step_budget += seconds * rate
        while self._step_budget >= 1:
            self._step_budget -= 1
            values = self.get_action_scores(self.agent, episode.state)
            if values is not None:
                action = snapshot.policy.sample_action(values, self.rng)
                episode.apply_action(action, values, "a sample", 1 / rate)

    def build_scenes(self) -> list[Scene]:
        snapshot = self._training.snapshot
        if snapshot is None:
            scene = self.populate_scene(self.episode.create_scene(), self.agent, 0, 0)
            scene.banner = None if self._training.worker.is_synced else Banner("One moment", "Starting the learner…")
            return [scene]
        if self.replay_transition:
            action = self.replay_transition.update.action
            scene = Scene(self.world, self.world.create_display_state(self.replay_transition.state), action=action)
            scene.heading = f"Replay buffer: here it took {self.world.actions[action].label}"
            self.populate_scene(scene, self.agent, 0, 0)
            scene.counter_text = "R returns"
            if scene.policy:
                scene.state_marks = [StateMark(Role.STATE, scene.observation)]
            return [scene]
        env_snapshot = snapshot.env_snapshot
        last_step = env_snapshot.last_step
        if self.is_sampling:
            scene = self.episode.create_scene()
            step_count = self.episode.cursor
            episode_return = self.episode.episode_return
            scene.heading = "Too fast to follow: " + ("a sample" if snapshot.policy.has_action_probs else "greedy play")
        elif last_step and last_step.status != RUNNING and self._seconds_since_step < END_DELAY_SECONDS:
            scene = Scene(self.world, last_step.next_state, last_step.status, last_step.observation)
            step_count = last_step.length
            episode_return = last_step.episode_return
        else:
            previous_state = (
                last_step.observation if last_step and self._is_single_step and last_step.status == RUNNING else None
            )
            scene = Scene(
                self.world, env_snapshot.state, RUNNING, previous_state, position_history=list(self._position_history)
            )
            step_count = env_snapshot.length
            episode_return = env_snapshot.episode_return
        if not self.is_sampling:
            scene.previous_observation = last_step.observation if last_step and step_count else None
            scene.seconds_since_step = self._seconds_since_step
            scene.action = last_step.action if last_step else None
            scene.trace = list(self._trace)
            max_seconds = (
                0.3 if self.world.controls.has_buffered_steering and self.is_running else INTERPOLATION_SECONDS
            )
            step_seconds = 1 / self._training.status.vector_step_rate if self.is_running else 1
            scene.interpolation = min(1, self._seconds_since_step / min(max_seconds, step_seconds))
            scene.heading = f"The first of {snapshot.n_envs} worlds" if snapshot.n_envs > 1 else ""
        self.populate_scene(scene, self.agent, step_count, episode_return)
        scene.banner = self.create_end_banner(scene.status, step_count, episode_return)
        if env_snapshot.progress_text:
            scene.counter_text = env_snapshot.progress_text
            if not self.is_sampling:
                scene.heading = "Sweeping the states"
        if snapshot.update and not self.is_sampling and self.world.tabular is not None:
            scene.updated_states = list(self.world.tabular.states[sorted({*snapshot.update.updated_states})])
        # The scene has no policy while the values are hidden. The network page, which traces, has its own s and s′.
        if scene.policy and not self.is_sampling and not snapshot.trace:
            scene.state_marks = self._get_state_marks(snapshot)
        if not snapshot.policy.has_action_probs:
            scene.probabilities = None
        elif scene.values is not None:
            repeated_action = None if self.is_sampling else env_snapshot.repeated_action
            scene.probabilities = (
                snapshot.policy.compute_action_probs(scene.values)
                if repeated_action is None
                else np.eye(len(scene.values))[repeated_action]
            )
        return [scene]

    def _get_state_marks(self, snapshot: RunSnapshot) -> list[StateMark]:
        if snapshot is not self._marks_snapshot:
            self._marks_snapshot = snapshot
            self._state_marks = self._state_locator.find_marks(snapshot.update)
        return self._state_marks

    def build_explanation(self) -> UpdateExplanation:
        snapshot = self._training.snapshot
        if self.replay_transition:
            return explain_update("A replayed transition", self.replay_transition.update, self.world.actions)
        if snapshot is not self._explanation_snapshot:  # the panel is drawn more often than a snapshot is published
            self._explanation_snapshot = snapshot
            self._explanation = explain_last_update(snapshot) if snapshot else UpdateExplanation()
        explanation = self._explanation
        if self.is_sampling and explanation.rows:
            return replace(explanation, title="Latest update, in another state")
        return explanation

    def get_buttons(self) -> list[tuple[str, str]]:
        back_buttons = [("Back", "back")] if self.world.is_rewindable else []
        return [*back_buttons, ("Step", "step"), ("Run to…", "run_to")]

    def get_key_hints(self) -> list[str]:
        back_hints = ["B back"] if self.world.is_rewindable else []
        key_names = "Digits" if self.world.actions[0].key.isdecimal() else "Arrows"
        action_hints = (
            [f"{key_names} take over"] if get_learner_class(self._training.run_config.learner).is_interactive else []
        )
        return ["Space train/pause", "N step", *back_hints, *action_hints, "+ − pace", "M map", "V values"]
