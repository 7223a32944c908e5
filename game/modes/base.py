"""The base class of the interaction modes."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import default_rng

from qscope.agents.common.policy import Policy
from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS, Array, is_terminal
from qscope.game.services.players import Player
from qscope.game.viewmodels.episode import Episode
from qscope.game.viewmodels.explanation import UpdateExplanation, explain_transition
from qscope.game.viewmodels.formatting import format_count, format_number, get_key_name
from qscope.game.viewmodels.recurrent_trace import RecurrentTrace, TraceStep
from qscope.game.viewmodels.scene import Banner, Scene, get_policy_observation
from qscope.game.worlds.world_types import State
from qscope.isolation.background import BackgroundCaller

from .context import ModeContext

AGENT_WAIT_SECONDS = 0.25


class Mode(ABC):
    """An interaction mode, which handles input and builds the scenes that the viewport draws."""

    step_rates: Sequence[float] = ()
    step_rate = 0.0
    is_running = False
    has_key_repeat = True  # a held key repeats its action
    is_draggable = False
    is_space_fire_key = False  # Space is currently the fire button, and does not run or pause

    def __init__(self, context: ModeContext) -> None:
        self.context = context
        self.world = context.training.world
        self.rng = default_rng()
        self.caller = None if self.world.get_cached_start() is None else BackgroundCaller()
        self.episode = self.create_episode()
        self._values_cache_key: tuple[object, ...] = ()
        self._cached_values: Array | None = None
        self._last_pending_time = -math.inf
        self._traces: WeakKeyDictionary[Episode, RecurrentTrace] = WeakKeyDictionary()

    def create_episode(self, start: State = None, *, player: str = "agent") -> Episode:
        """Return a new episode from `start`, by default a sampled start state.

        If `player` is "you", a finite world has no step limit.
        """
        start = self._sample_start_state() if start is None else start
        seed = int(self.rng.integers(2**32))
        return Episode(self.world, start, seed, player=player, has_step_limit=player != "you", caller=self.caller)

    def _sample_start_state(self) -> State:
        if self.caller is None:
            return self.world.sample_start(self.rng)
        start = self.caller.submit(partial(self.world.sample_start, self.rng.spawn(1)[0]))
        return start.result() if start.done() else self.world.get_cached_start()

    @property
    def agent(self) -> Player:
        return self.context.agents.get_player()

    @property
    def is_animating(self) -> bool:
        """Whether the viewport must be redrawn on every frame."""
        return self.is_running or self.episode.is_animating or self.is_waiting_for_agent

    @abstractmethod
    def build_scenes(self) -> list[Scene]:
        """Return the scenes to draw, from left to right."""

    @abstractmethod
    def get_key_hints(self) -> list[str]:
        """Return the hints for the currently active keys."""

    @abstractmethod
    def get_buttons(self) -> list[tuple[str, str]]:
        """Return the label and the action ID of each viewport button."""

    @abstractmethod
    def press_action(self, action: int) -> None:
        """Handle a press of the key for `action`."""

    def update(self, seconds: float) -> None:
        """Advance the mode by `seconds` of real time."""
        self.episode.seconds_since_step += seconds
        if self.episode.poll_pending_step():
            self.handle_delayed_step()

    def handle_delayed_step(self) -> None:
        """Handle the completion of a pending world step."""
        return

    def build_explanation(self) -> UpdateExplanation:
        """Return the contents of the decision panel."""
        policy = self.agent.policy
        return explain_transition(self.episode, policy is None or policy.has_q_values)

    def format_step_rate(self) -> str:
        return f"{format_number(self.step_rate)} steps/s"

    def set_step_rate(self, step_rate: float) -> None:
        self.step_rate = step_rate

    def adjust_step_rate(self, index_offset: int) -> None:
        """Select the step rate `index_offset` entries away in `step_rates`, clamped to its ends."""
        if self.step_rates:
            index = int(np.searchsorted(self.step_rates, self.step_rate))
            self.set_step_rate(self.step_rates[min(max(index + index_offset, 0), len(self.step_rates) - 1)])

    def release_action(self, action: int) -> None:
        """Handle a release of the key for `action`."""
        return

    def hold_action(self, action: int) -> None:
        """Set `action` as held: it matches the joystick keys that remain pressed after a key release."""
        return

    def handle_focus_loss(self) -> None:
        """Handle the window's loss of keyboard focus."""
        return

    def set_state(self, state: Array) -> None:
        """Handle the user dragging the scene to `state`."""
        return

    def toggle_running(self) -> None:
        """Handle the run/pause command (Space)."""
        return

    def step_forward(self) -> None:
        """Handle the single-step command (N)."""
        return

    def step_back(self) -> None:
        """Handle the step-back or undo command (B)."""
        return

    def restart_episode(self) -> None:
        """Handle the restart command (R)."""
        return

    def get_action_hints(self) -> list[str]:
        """Return the key hints of the actions. Directions, and labels with the same first word, are grouped."""
        if self.world.controls.has_joystick_actions:
            can_fire = any("use" in action.key for action in self.world.actions)
            return ["Arrows move", "Space fire"] if can_fire else ["Arrows move"]
        groups: dict[str, list[str]] = {}
        for action_index, action in enumerate(self.world.actions):
            if not action.key:
                continue
            label = action.label.lower()
            key = get_key_name(self.world, action_index)
            if key.isdecimal():
                group_name = "act"
            elif label == action.key:
                group_name = "move"
            else:
                group_name = label.split()[0]
            is_grouped = group_name in ("act", "move") or label.endswith(action.key)
            groups.setdefault(group_name if is_grouped else label, []).append(key)
        return [f"{' '.join(keys)} {label}" for label, keys in groups.items()]

    def get_episodes(self) -> list[Episode]:
        """Return the episodes that the viewport shows."""
        return [self.episode]

    def _poll_recurrent_step(self, policy: Policy, world_state: State) -> TraceStep | None:
        """Return the outputs of `policy` after the episode that has led to `world_state`, or None until it responds."""
        episode = next((episode for episode in self.get_episodes() if episode.state is world_state), None)
        if episode is None:
            return None
        if episode not in self._traces or self._traces[episode].policy is not policy:
            self._traces[episode] = RecurrentTrace(policy)
        return self._traces[episode].poll_step(episode)

    def _poll_action_scores(self, agent: Player, world_state: State) -> Array | None:
        if agent.policy and agent.policy.hidden_size:
            step = self._poll_recurrent_step(agent.policy, world_state)
            return step.action_scores if step else None
        observation = get_policy_observation(self.world, world_state, agent.policy)
        if self._cached_values is None or self._values_cache_key != (agent.policy, observation.tobytes()):
            self._cached_values = agent.peek_action_scores(observation)
            self._values_cache_key = (agent.policy, observation.tobytes())
        return self._cached_values

    def get_action_scores(self, agent: Player, world_state: State) -> Array | None:
        """Return the action scores of `agent` in `world_state`, or None if they are not available."""
        action_scores = self._poll_action_scores(agent, world_state)
        if agent.policy and action_scores is None:
            self._last_pending_time = time.monotonic()
        return action_scores

    @property
    def is_waiting_for_agent(self) -> bool:
        """Whether a response from an agent is pending."""
        return time.monotonic() < self._last_pending_time + AGENT_WAIT_SECONDS

    def populate_scene(self, scene: Scene, agent: Player, step_count: int, episode_return: float) -> Scene:
        """Add the values and greedy probabilities of `agent` and the counters to `scene`, and return it."""
        scene.heading = scene.heading or self.world.presentation.objective
        step_text = (
            f"step {step_count} / {self.world.max_steps}"
            if self.world.controls.steps_per_second
            else f"move {step_count}"
        )
        default_text = (
            step_text if episode_return == step_count else f"{step_text}   return {format_number(episode_return)}"
        )
        format_status = self.world.presentation.format_status
        scene.counter_text = format_status(scene.state, step_count, episode_return) if format_status else default_text
        if self.context.preferences.current.show_values:
            scene.policy = agent.policy
            scene.visit_counts = agent.visit_counts
            scene.values = None if is_terminal(scene.status) else self.get_action_scores(agent, scene.state)
            if agent.policy and agent.policy.hidden_size:
                scene.has_overlay = False  # its values are not a function of the state
                step = None if scene.values is None else self._poll_recurrent_step(agent.policy, scene.state)
                scene.recurrent_value = step.state_value if step else None
            if scene.values is not None and agent.policy and not agent.policy.has_q_values:
                scene.values, scene.probabilities = None, scene.values
            elif scene.values is not None:
                scene.probabilities = np.eye(len(scene.values))[scene.values.argmax()]
            elif (
                agent.policy and not is_terminal(scene.status) and self.episode.seconds_since_step > AGENT_WAIT_SECONDS
            ):
                scene.heading = f"Waiting for {agent.name} to answer…"
        return scene

    def create_end_banner(self, status: int, step_count: int, episode_return: float) -> Banner | None:
        """Return the banner for an episode that ended with `status`, or None if it is still running."""
        if status == RUNNING:
            return None
        detail = format_count(step_count, "step") + (
            "" if episode_return == step_count else f", return {format_number(episode_return)}"
        )
        if self.world.evaluation.is_score_based:
            detail = f"score {format_number(episode_return)} in {format_count(step_count, 'step')}"
        if status == TERMINATED and self.world.evaluation.is_score_based:
            return (
                Banner("Caught", detail, "bad")
                if self.world.evaluation.has_success_signal
                else Banner("Game over", detail)
            )
        if is_terminal(status) and not self.world.evaluation.has_success_signal:
            return Banner("Ended", detail)
        if status == TERMINATED_SUCCESS or episode_return >= self.world.success_return:
            return Banner("Won", detail, "good")
        return Banner("Over" if status == TERMINATED else "Out of time", detail, "bad")
