"""The policies that query a model's runner, in a worker or in this process."""

from functools import partial

import numpy as np

from qscope.agents.common.masks import get_action_masks
from qscope.agents.common.policy import PolicyStep, QPolicy
from qscope.core.mdp import Array
from qscope.game.worlds.atari.standard import StandardAtari
from qscope.isolation.host import Handle
from qscope.policies.polling import PolledCalls

from .observations import ObservationReader
from .runner import ModelInfo, ModelRunner

MAX_BATCH_SIZE = 1024
NOOP_ACTION = 0
FIRE_RESET_ACTIONS = (1, 2)  # the actions of FireResetEnv


def get_action_sizes(info: ModelInfo) -> list[int]:
    """Return the number of values in each dimension of the actions of the model of `info`."""
    return np.ravel(info.action_spec.high - info.action_spec.low + 1).astype(int).tolist()


class Sb3Policy(QPolicy):
    """A policy that acts as the model's `predict` does, from its Q-values or its action probabilities.

    An episode's hidden state has the model's LSTM states and stacked frames. Both are zero when the episode starts.
    """

    def __init__(self, runner: Handle[ModelRunner], info: ModelInfo, reader: ObservationReader) -> None:
        self.world = reader.source.world
        self._runner = runner
        self._info = info
        self._reader = reader
        self._polled_steps = PolledCalls[PolicyStep]()
        self.code_owner = None if runner.host.is_local else runner.host
        self.has_q_values = info.has_q_values
        self.has_state_values = not info.has_q_values
        self.hidden_size = info.lstm_size + sum(
            (stack.frame_count - 1) * reader.source.specs[key].low.size for key, stack in reader.stacks.items()
        )

    def close(self) -> None:
        self._runner.host.close()

    def _build_masks(self, states: Array) -> Array:
        """Return the masks of `states` as sb3-contrib takes them, with those of the dimensions side by side."""
        masks = get_action_masks(self.world, states).reshape(len(states), *get_action_sizes(self._info))
        axes = set(range(1, masks.ndim))
        return np.hstack([masks.any(axis=tuple(axes - {axis})) for axis in sorted(axes)])

    def step_episodes(self, states: Array, hidden_states: Array, with_values: bool = False) -> PolicyStep:
        masks = self._build_masks(states) if self._info.accepts_masks else None
        frames = self._reader.read_frames(states)
        return PolicyStep(*self._runner.call(ModelRunner.run_step, frames, masks, hidden_states, with_values))

    def _run_first_steps(self, states: Array, with_values: bool) -> list[PolicyStep]:
        batches = (states[offset : offset + MAX_BATCH_SIZE] for offset in range(0, len(states), MAX_BATCH_SIZE))
        return [self.step_episodes(batch, np.zeros((len(batch), self.hidden_size)), with_values) for batch in batches]

    def __call__(self, states: Array) -> Array:
        steps = self._run_first_steps(states, False)
        return np.vstack([np.zeros((0, self.world.n_actions)), *(step.action_scores for step in steps)])

    def compute_state_values(self, states: Array) -> Array:
        steps = self._run_first_steps(states, True)
        return np.concatenate([np.zeros(0), *(step.state_values for step in steps if step.state_values is not None)])

    def poll_step(self, state: Array, hidden_state: Array) -> PolicyStep | None:
        run_step = partial(self.step_episodes, state[None].copy(), hidden_state[None], True)
        key = state.tobytes() + hidden_state.tobytes()
        return self._polled_steps.poll_result(key, run_step) if self.code_owner else run_step()

    def poll_action_scores(self, state: Array) -> Array | None:
        step = self.poll_step(state, np.zeros(self.hidden_size))
        return None if step is None else step.action_scores[0]

    def poll_state_value(self, state: Array) -> float | None:
        step = self.poll_step(state, np.zeros(self.hidden_size))
        return None if step is None or step.state_values is None else float(step.state_values[0])

    def compute_action_probs(self, action_scores: Array) -> Array:
        return super().compute_action_probs(action_scores) if self.has_q_values else action_scores


class AtariWrapperPolicy(Sb3Policy):
    """A model with the actions that AtariWrapper takes for it, at the start of a game and after the loss of a life.

    The model never sees those steps, and its episode restarts after them. The hidden state has three more numbers:
    whether the game has started, the count of the wrapper's remaining actions, and the previous count of lives.
    """

    world: StandardAtari
    units_note = "AtariWrapper clips each reward to ±1 in training."

    def __init__(self, runner: Handle[ModelRunner], info: ModelInfo, reader: ObservationReader) -> None:
        super().__init__(runner, info, reader)
        self._model_hidden_size = self.hidden_size
        self.hidden_size += 3
        has_fire_action = "FIRE" in self.world.action_names
        self._restart_actions = np.array([NOOP_ACTION, *(FIRE_RESET_ACTIONS if has_fire_action else ())])

    def step_episodes(self, states: Array, hidden_states: Array, with_values: bool = False) -> PolicyStep:
        model_states, counters = np.hsplit(hidden_states, [self._model_hidden_size])
        has_started, remaining_counts, previous_lives = counters.astype(int).T
        lives = self.world.get_lives(states)
        restart_length = len(self._restart_actions)
        remaining_counts = np.where(has_started, remaining_counts, restart_length - 1)  # a game starts without NOOP
        remaining_counts = np.where((lives > 0) & (lives < previous_lives), restart_length, remaining_counts)
        is_forced = remaining_counts > 0
        scores, values, model_states = super().step_episodes(states, model_states, with_values)
        is_forced_action = np.arange(self.world.n_actions) == self._restart_actions[-remaining_counts, None]
        forced_scores = np.where(is_forced_action, scores, -np.inf) if self.has_q_values else is_forced_action
        next_states = np.column_stack(
            [model_states * ~is_forced[:, None], np.ones(len(states)), remaining_counts - is_forced, lives * ~is_forced]
        )
        return PolicyStep(np.where(is_forced[:, None], forced_scores, scores), values, next_states)
