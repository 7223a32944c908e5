"""An episode in the viewport, with a cursor that can seek to any step."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS, TRUNCATED, Array
from qscope.game.worlds import World
from qscope.game.worlds.world_types import State, StepResult
from qscope.isolation.background import BackgroundCaller
from qscope.storage.recordings import Recording

from .scene import MAX_TRACE_STEPS, Scene

INTERPOLATION_SECONDS = 0.11
WAIT_NOTICE_SECONDS = 0.5
EFFECT_SECONDS = 0.9
MAX_POSITION_HISTORY = 60


@dataclass(frozen=True, eq=False)
class Transition:
    action: int
    noise: float
    values: Array | None  # the agent's action scores before the action
    action_source: str
    state: State
    reward: float
    episode_return: float
    status: int


class Episode:
    """A sequence of transitions. With `caller`, a slow step stays in `pending_step` until it is polled."""

    def __init__(
        self,
        world: World,
        start: State,
        seed: int,
        *,
        player: str = "agent",
        has_step_limit: bool = True,
        caller: BackgroundCaller | None = None,
    ) -> None:
        self._caller = caller
        self.pending_step: tuple[Future[StepResult], Callable[[StepResult], None]] | None = None
        self.world = world
        self.start = start
        self.seed = seed
        self.player = player
        self.has_step_limit = has_step_limit or world.tabular is None
        self.transitions: list[Transition] = []
        self.cursor = 0  # number of transitions that precede the displayed state
        self._noises: list[float] = []  # fixed by the seed, so that an undo does not resample a slip
        self._rng = np.random.default_rng(seed)
        self._previous_state: State = None
        self._interpolation_seconds = INTERPOLATION_SECONDS
        self.seconds_since_step = INTERPOLATION_SECONDS

    @classmethod
    def from_recording(cls, recording: Recording, world: World) -> "Episode":
        """Return the episode that replaying `recording` in `world` produces, with the cursor at its start."""
        episode = cls(world, recording.initial_state, 0, player=recording.player, has_step_limit=False)
        episode._noises = list(recording.noises)
        for index, action in enumerate(recording.actions):
            q_values = np.array(recording.q_values[index]) if recording.q_values else None
            episode.apply_action(action, q_values, "as recorded")
        episode.seek(0)
        return episode

    def to_recording(self) -> Recording:
        """Return the episode as a recording. It has Q-values only if every transition has finite ones."""
        step_values = [
            tuple(transition.values.tolist()) for transition in self.transitions if transition.values is not None
        ]
        values = (
            tuple(step_values) if len(step_values) == len(self.transitions) and np.isfinite(step_values).all() else None
        )
        noises = tuple(transition.noise for transition in self.transitions)
        return Recording(self.world, self.player, self.start, tuple(self.actions), noises, values)

    def get_state_at(self, cursor: int) -> State:
        """Return the state after `cursor` transitions."""
        return self.transitions[cursor - 1].state if cursor else self.start

    @property
    def last_transition(self) -> Transition | None:
        return self.transitions[self.cursor - 1] if self.cursor else None

    @property
    def state(self) -> State:
        return self.get_state_at(self.cursor)

    @property
    def observation(self) -> Array:
        return self.world.observe(self.state)

    @property
    def states(self) -> list[State]:
        return [self.start, *(transition.state for transition in self.transitions)]

    @property
    def actions(self) -> list[int]:
        return [transition.action for transition in self.transitions]

    @property
    def state_indices(self) -> Array:
        """The table index of each of `states`. Defined only for a finite world."""
        return self.world.get_state_indices(np.array(self.states))

    @property
    def status(self) -> int:
        return self.last_transition.status if self.last_transition else RUNNING

    @property
    def episode_return(self) -> float:
        return self.last_transition.episode_return if self.last_transition else 0.0

    @property
    def is_won(self) -> bool:
        is_success = self.status == TERMINATED_SUCCESS or (
            self.status != RUNNING and self.episode_return >= self.world.success_return
        )
        return is_success and self.world.evaluation.has_success_signal

    @property
    def is_done(self) -> bool:
        """Whether the last transition ends the episode, regardless of `cursor`."""
        return bool(self.transitions) and self.transitions[-1].status != RUNNING

    @property
    def is_rewound(self) -> bool:
        return self.cursor < len(self.transitions)

    @property
    def is_animating(self) -> bool:
        effect_seconds = EFFECT_SECONDS if self.world.controls.has_buffered_steering else 0.0
        animation_seconds = max(self._interpolation_seconds + 0.05, effect_seconds)
        return self.seconds_since_step < animation_seconds or self.pending_step is not None

    def apply_action(
        self, action: int, values: Array | None, action_source: str, seconds: float = INTERPOLATION_SECONDS
    ) -> None:
        """Take `action` at the cursor, discarding later transitions, and animate the step for `seconds`."""
        if self.status != RUNNING or self.pending_step or (self.is_rewound and not self.world.is_rewindable):
            return
        if action not in self.world.get_legal_actions(self.state):
            return
        del self.transitions[self.cursor :]
        if len(self._noises) <= self.cursor:
            self._noises.append(self._rng.random())
        noise = self._noises[self.cursor]
        previous_state = self.state
        previous_return = self.episode_return

        def record_step(step: StepResult) -> None:
            state, reward, status = step
            if status == RUNNING and self.has_step_limit and len(self.transitions) + 1 >= self.world.max_steps:
                status = TRUNCATED
            self.transitions.append(
                Transition(action, noise, values, action_source, state, reward, previous_return + reward, status)
            )
            self.seek(len(self.transitions), seconds)

        if self._caller:
            self.pending_step = self._caller.submit(lambda: self.world.step(previous_state, action, noise)), record_step
            self.poll_pending_step()
        else:
            record_step(self.world.step(previous_state, action, noise))

    def poll_pending_step(self) -> bool:
        """Record the pending step if it has completed, and return whether it has."""
        if not (self.pending_step and self.pending_step[0].done()):
            return False
        future, record_step = self.pending_step
        self.pending_step = None
        record_step(future.result())
        return True

    def seek(self, cursor: int, seconds: float = INTERPOLATION_SECONDS) -> None:
        """Move to `cursor`, clamped to the episode. A single step is animated for `seconds`."""
        cursor = min(max(cursor, 0), len(self.transitions))
        self._previous_state = self.state if abs(cursor - self.cursor) == 1 else None
        self.cursor = cursor
        self.seconds_since_step = 0.0
        self._interpolation_seconds = seconds

    def create_scene(self) -> Scene:
        """Return the scene at the cursor, without an agent's values."""
        first_index = max(0, self.cursor - (1 if self.world.frames else MAX_POSITION_HISTORY))
        observations = [self.world.observe(self.get_state_at(cursor)) for cursor in range(first_index, self.cursor)]
        heading = (
            f"Waiting for {self.world.title} to answer…"
            if self.pending_step and self.seconds_since_step > WAIT_NOTICE_SECONDS
            else ""
        )
        return Scene(
            self.world,
            self.state,
            self.status,
            self._previous_state,
            min(1, self.seconds_since_step / self._interpolation_seconds),
            observations,
            heading=heading,
            previous_observation=observations[-1] if observations else None,
            seconds_since_step=self.seconds_since_step,
            action=self.last_transition.action if self.last_transition else None,
            trace=self.transitions[max(0, self.cursor - MAX_TRACE_STEPS) : self.cursor],
        )
