"""What a deep Q-learner records about its last update, for the window and the metrics."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qscope.agents.common.acting import struct_to_dict
from qscope.agents.common.exploration import get_schedule_time
from qscope.agents.common.learner import Learner
from qscope.agents.common.policy import Policy
from qscope.agents.common.updates import MAX_NEXT_Q, StateRef, TDUpdate
from qscope.core.jit import compiled, specialize_function
from qscope.core.mdp import Array

from .replay_buffer import ReplayBuffer
from .settings import MAX_N_STEP, DQNSettings
from .transitions import Batch

if TYPE_CHECKING:
    from .networks import Parameters


class UpdateResult(NamedTuple):
    """The quantities of one gradient step, in reward units."""

    update_count: int
    loss: float
    next_values: Array
    targets: Array
    first_observation: Array  # of the batch
    first_prediction: float  # its Q(s, a) before the step


class UpdateTrace(NamedTuple):
    """The operands of a gradient step that the step itself, or a later change of settings, replaces."""

    online_weights: Array
    target_weights: Array
    learning_rate: float
    settings: DQNSettings
    batch: Batch


# This runs on every update, where the equivalent NumPy calls slow a step measurably.
@compiled
def _write_record(records: Array, batch: Batch, next_values: Array, targets: Array, prediction: float) -> None:
    record = records[0]
    sample = batch.samples[0]
    record["made"] = 1
    record["row"] = sample["index"]
    record["action"] = batch.actions[0, 0]
    record["span"] = sample["n_steps"]
    record["reward"] = sample["reward"]
    record["discount"] = sample["discount"]
    record["bootstrap"] = next_values[0]
    record["target"] = targets[0]
    record["old"] = prediction


def get_bootstrap_symbol(settings: DQNSettings) -> str:
    """Return the symbol of the value that a TD target bootstraps from under `settings`."""
    if not settings.target_network:
        return MAX_NEXT_Q
    return "Q_target(s′, argmaxₐ Q(s′, a))" if settings.double else "maxₐ Q_target(s′, a)"


class ReportingLearner(Learner):
    """The reporting of `DeepQLearner`, which creates the attributes that are only declared here."""

    settings: DQNSettings
    online: "Parameters"
    target: "Parameters"
    replay_buffer: ReplayBuffer
    counters: Any  # a record of the replay buffer
    batch: Batch
    update_trace: UpdateTrace | None = None  # of the last step, if it made an update while `is_tracing`
    update_result: UpdateResult  # of the last update
    _update_settings: DQNSettings | None = None  # of the last update, unless it was restored from a checkpoint

    def create_update_record(self) -> None:
        """Create the record of the last update, and compile the function that writes it."""
        records = self.actor.stats.last_update
        self._update_record = records[0]
        self.recorded_observation = self.actor.envs.states[:1].copy()  # of the transition in the record
        values = np.zeros(len(self.batch.samples))
        self._write_record = specialize_function(_write_record, records, self.batch, values, values, 0.0)

    def get_learning_rate(self) -> float:
        """Return the current value of the learning rate schedule."""
        params = self.actor.params[0]
        time = get_schedule_time(params, self.step_counters, params["learning_rate_unit"])
        return self.settings.compute_learning_rate(float(time))

    def clear_update_record(self) -> None:
        """Record that the current step made no update."""
        self._update_record["made"] = 0
        self.update_trace = None

    def record_parameters(self) -> None:
        """Record the parameters before a gradient step, if `is_tracing`."""
        self.update_trace = None
        if self.is_tracing:
            self.update_trace = UpdateTrace(
                self.online.get_state(), self.target.get_state(), self.get_learning_rate(), self.settings, self.batch
            )

    @property
    def has_untraced_update(self) -> bool:
        """Whether the last step made an update, of which there is no `update_trace`."""
        return bool(self._update_record["made"]) and self.update_trace is None

    def record_update(self, result: UpdateResult) -> None:
        """Record the loss in `result`, and the first transition of the batch, for `last_update`."""
        self._write_record(
            self.actor.stats.last_update, self.batch, result.next_values, result.targets, result.first_prediction
        )
        self.recorded_observation[0] = result.first_observation
        self.counters["loss"] = result.loss
        self.update_result = result
        self._update_settings = self.settings

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        """Return the recorded update, if the last step made one, with its new Q-value under `policy`."""
        record = self._update_record
        if not record["made"]:
            return None
        if self.settings.replay:
            source = "a replayed transition"
        else:
            source = "this step" if record["span"] == 1 else "a recent step"
        new_value = float(policy(self.recorded_observation)[0, record["action"]])
        note = f"1 of a batch of {len(self.batch.samples)}; {self._describe_replay_buffer()}."
        if (new_value - record["old"]) * (record["target"] - record["old"]) < 0:
            cause = "Other samples" if len(self.batch.samples) > 1 else "Adam's momentum"
            note += f" {cause} pulled Q away from this target."
        settings = self._update_settings or self.settings
        return TDUpdate(
            **struct_to_dict(record, "action reward discount bootstrap target old"),
            gamma=settings.gamma,
            n_steps=int(record["span"]),
            bootstrap_symbol=get_bootstrap_symbol(settings),
            new=new_value,
            loss=float(self.counters["loss"]),
            step_label=source,
            note=note,
            rewards=self._get_recorded_rewards(),
            state=None if self.world_spec.frames else tuple(self.recorded_observation[0].tolist()),
            next_states=self._get_recorded_next_states(),
        )

    def _get_recorded_next_states(self) -> tuple[StateRef, ...]:
        """Return the s′ of the recorded transition, or () if it is an image or has left the replay buffer."""
        if self.has_lost_replay or self.world_spec.frames:
            return ()
        storage = self.replay_buffer.storage
        index = self._update_record["row"] % len(storage.transitions)  # it may come from a file
        if not np.array_equal(storage.observations[index, 0], self.recorded_observation[0]):
            return ()
        for _ in range(min(self._update_record["span"], MAX_N_STEP) - 1):
            index = storage.transitions[index]["next"]
        return (tuple(storage.observations[index, 1].tolist()),)

    def _get_recorded_rewards(self) -> tuple[float, ...]:
        """Return the terms of the recorded n-step return, or () if they are gone or γ has changed since."""
        if self.has_lost_replay:
            return ()
        record = self._update_record
        rewards = self.replay_buffer.get_rewards(int(record["row"]), record["span"])
        total = sum(self.settings.gamma**delay * reward for delay, reward in enumerate(rewards))
        return rewards if len(rewards) == record["span"] and math.isclose(total, record["reward"]) else ()

    def _describe_replay_buffer(self) -> str:
        if self.has_lost_replay:
            return "resuming here starts with an empty replay buffer"
        if not self.settings.replay:
            return "no replay"
        return f"replay buffer {min(self.replay_buffer.size / self.settings.replay_size, 1):.0%} full"

    def get_metrics(self) -> dict[str, float]:
        """Return the scheduled values, and the loss of the last update if there was one."""
        metrics = {**super().get_metrics(), "learning_rate": self.get_learning_rate()}
        if self.counters["updates"]:
            metrics["loss"] = float(self.counters["loss"])
        return metrics
