"""The Learner for a user's class: a proxy that mirrors a HostedLearner in the class's host process."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qscope.agents.common.controls import NO_STOP
from qscope.agents.common.explaining import EnvSnapshot
from qscope.agents.common.policy import Arrays, Policy
from qscope.agents.common.updates import StateRef
from qscope.core.errors import BadInput, UserCodeError
from qscope.core.mdp import Array, WorldSpec
from qscope.isolation.background import BackgroundCaller
from qscope.isolation.host import Handle
from qscope.isolation.notes import FileNote, report_note
from qscope.isolation.randomness import UnseededGeneratorError
from qscope.isolation.waiting import cancel_only_if_stalled, limit_call_duration, shield_from_cancellation

from .adapter import InstanceFactory
from .hosted import HostedLearner, HostedSettings, HostedState
from .loader import LearnerCode
from .policies import MISSING_VALUE, InstanceCopy, InstancePolicy
from .spec import LearnerSpec
from .stored import LearnerMetadata, StoredLearner, build_learner_metadata
from .world_view import StateFormat

MAX_UPDATE_ROWS = 3
# A crash loses the steps since the last recovery point. Taking one may cost a twentieth of the training time.
MIN_RECOVERY_SECONDS = 0.25
RECOVERY_COST_FACTOR = 20
SAVE_CALL_TIMEOUT_SECONDS = 10.0  # for each `q_values` call of a save
# (world, whether the row index should come first) → the formats of its states
StateFormatLister = Callable[[Any, bool], Sequence[StateFormat]]


@dataclass(frozen=True)
class UserLearnerUpdate:
    """The change that one `learn` call made to the Q-values of its state."""

    action: int
    reward: float
    changed_actions: tuple[int, ...]
    old: tuple[float, ...]
    new: tuple[float, ...]
    step_label: str
    note: str
    state: StateRef
    next_states: tuple[StateRef, ...]
    updated_states = ()

    def format_rule(self) -> list[str]:
        """Return the call that made the update, since the rule inside it is the user's code."""
        return ["{new:Q(s, ·)} ← learn({old:s, a}, {reward:r}, {next_states:s′}, …)"]

    def format_rows(self) -> list[tuple[str, str]]:
        rows = [("update", f"{{action:action}}, for {self.step_label}"), ("reward", "{reward:plain}")]
        for index, action in enumerate(self.changed_actions[:MAX_UPDATE_ROWS]):
            name = "" if self.changed_actions == (self.action,) else f"{{changed_actions[{index}]:action}}: "
            rows.append(("Q", f"{name}{{old[{action}]}} → {{new[{action}]}}"))
        return rows


class _ClassSummary(NamedTuple):
    """What the calling process needs of a `LearnerSpec`, which stays in the host."""

    metadata: LearnerMetadata
    description: str
    is_native: bool
    is_sized_by_states: bool

    @classmethod
    def from_spec(cls, learner_spec: LearnerSpec) -> "_ClassSummary":
        roles = {*learner_spec.constructor.roles.values(), *learner_spec.world_globals.values()}
        is_sized_by_states = not roles.isdisjoint(("env", "state_count", "states"))
        return cls(
            build_learner_metadata(learner_spec), learner_spec.describe(), learner_spec.is_native, is_sized_by_states
        )


class _RecoveryPoint(NamedTuple):
    state: HostedState
    parameters: dict[str, Array]
    steps: int
    settings: Any
    phase: WorldSpec | None


class UserLearner(StoredLearner):
    """A user's learner. If its worker exits, it rolls back to the last recovery point and starts a new worker."""

    can_learn = True
    update_condition = "its next action"
    code: ClassVar[LearnerCode]
    description: ClassVar[str]  # how the class was interpreted; empty if it has Qscope's own form
    _summary: ClassVar[_ClassSummary]
    _list_state_formats: ClassVar[StateFormatLister]
    _reported_notes: ClassVar[set[str]]

    @classmethod
    def from_code(cls, code: LearnerCode, list_state_formats: StateFormatLister) -> Any:
        """Return the subclass for `code`. `list_state_formats` gives a world's spaces, which need Gymnasium."""
        summary = code.call(_ClassSummary.from_spec)
        return cls.create_subclass(
            summary.metadata,
            code=code,
            description=summary.description,
            _summary=summary,
            _list_state_formats=staticmethod(list_state_formats),
            _reported_notes=set(),
        )

    @classmethod
    def _create_factory(cls, world_spec: WorldSpec) -> InstanceFactory:
        if cls._summary.is_native:
            return InstanceFactory(world_spec.n_actions)
        return InstanceFactory(
            world_spec.n_actions, cls._list_state_formats(world_spec, cls._summary.is_sized_by_states)
        )

    def __init__(self, world_spec: WorldSpec, settings: Any, seed: int) -> None:
        super().__init__(world_spec, settings, seed)
        self._seed = seed
        self._factory = self._create_factory(world_spec)
        self._caller = BackgroundCaller()
        self._parameters: dict[str, Array] | None = None  # cached until the next training step
        self._recovery_point: _RecoveryPoint | None = None
        self._recovery_due_time = 0.0
        self._current_phase: WorldSpec | None = None  # of a world that changes during training
        try:
            self._hosted: Handle[HostedLearner] | None = self._create_hosted()
        except UnseededGeneratorError:
            self.code.move_to_worker()
            self._hosted = self._create_hosted()
        for note in self._run_command(HostedLearner.list_notes):
            if note not in self._reported_notes:
                self._reported_notes.add(note)
                report_note(FileNote("", note))

    # Requests

    def _get_hosted_settings(self) -> HostedSettings:
        arguments = {name: getattr(self.settings, name) for name in self.settings.arguments}
        return HostedSettings(self.settings.to_standard(), arguments)

    def _create_hosted(self) -> Handle[HostedLearner]:
        learner_spec = self.code.get_learner_spec()
        return learner_spec.host.create_object(
            HostedLearner, learner_spec, self._factory, self.world_spec, self._get_hosted_settings(), self._seed
        )

    def _run_command(self, command: Callable[..., Any] | None, *args: Any) -> Any:
        """Return `command(hosted, *args)`, and mirror the state that it leaves."""
        if self._hosted is None or not self._hosted.host.is_alive:
            self._restart_worker()
        assert self._hosted
        try:
            result, failure, state = self._hosted.call(
                HostedLearner.run_command, self._get_hosted_settings(), command, *args
            )
        except BaseException:
            if not self._hosted.host.is_alive:
                self._roll_back()
            raise
        self._mirror_state(state)
        if failure:
            raise failure
        return result

    def _mirror_state(self, state: HostedState) -> None:
        self._state = state
        super().restore_checkpoint(state.arrays)

    def _roll_back(self) -> None:
        self._hosted = None
        if self._recovery_point:
            self._mirror_state(self._recovery_point.state._replace(last_transition=None))
            self._parameters = self._recovery_point.parameters
            self._current_phase = self._recovery_point.phase
            super().update_settings(self._recovery_point.settings)

    def _update_recovery_point(self) -> None:
        """Store the current settings and phase in the recovery point, if it is at the current step."""
        if self._recovery_point and self._recovery_point.steps == self.steps:
            self._recovery_point = self._recovery_point._replace(settings=self.settings, phase=self._current_phase)

    def _restart_worker(self) -> None:
        self._roll_back()
        self._hosted = self._create_hosted()
        if recovery_point := self._recovery_point:
            self._run_command(
                HostedLearner.import_checkpoint, {**recovery_point.state.arrays, **recovery_point.parameters}
            )
            if not self.world_spec.is_rewindable:
                self._run_command(HostedLearner.reset_episodes)
            elif self._current_phase:
                self._run_command(HostedLearner.update_dynamics, self._current_phase)

    # Learning

    def update_settings(self, settings: Any) -> None:
        if any(getattr(settings, name) != getattr(self.settings, name) for name in settings.arguments):
            self._parameters = None
        super().update_settings(settings)
        self._update_recovery_point()

    def learn(self, until_step: int, action: int | None = None, stop_condition: int = NO_STOP) -> bool:
        if self._hosted is None or not self._hosted.host.is_alive:
            start_step = self.steps
            self._restart_worker()
            if self.steps != start_step:  # `until_step` and `action` were chosen for `start_step`
                return False
        assert self._hosted
        if not self._hosted.host.is_local and time.monotonic() > self._recovery_due_time:
            self._export_parameters(allow_stale_values=True)
        self._parameters = None
        return bool(self._run_command(HostedLearner.learn, until_step, action, stop_condition))

    def set_stop_states(self, states: Array) -> None:
        self._run_command(HostedLearner.set_stop_states, states)

    def update_dynamics(self, world_spec: WorldSpec) -> None:
        self._current_phase = world_spec
        self._update_recovery_point()
        self._run_command(HostedLearner.update_dynamics, world_spec)

    def reset_episodes(self) -> None:
        self._run_command(HostedLearner.reset_episodes)
        self._parameters = None

    # Parameters and policy

    def _export_parameters(self, allow_stale_values: bool) -> dict[str, Array]:
        """Return the parameters. With `allow_stale_values`, reuse the last Q-values if `q_values` raises."""
        if self._parameters is not None:
            return self._parameters
        start_time = time.monotonic()
        try:
            with cancel_only_if_stalled():  # killing the worker would lose the steps since the recovery point
                parameters = self._run_command(HostedLearner.export_parameters)
        except UserCodeError:
            if not allow_stale_values or self._hosted is None:
                raise
            return {**self.value_arrays, **self._run_command(HostedLearner.export_parameters, False)}
        self._set_parameters(parameters)
        seconds = time.monotonic() - start_time
        self._recovery_due_time = start_time + max(MIN_RECOVERY_SECONDS, RECOVERY_COST_FACTOR * seconds)
        return parameters

    def _set_parameters(self, parameters: dict[str, Array]) -> None:
        self._parameters = parameters
        self._recovery_point = _RecoveryPoint(self._state, parameters, self.steps, self.settings, self._current_phase)
        if "q" in parameters:
            self.value_arrays = {"q": parameters["q"]}

    def get_parameters(self) -> dict[str, Array]:
        return self._export_parameters(allow_stale_values=False)

    def snapshot_policy(self) -> Policy:
        return self.create_policy(self.get_parameters())  # they are never changed in place

    def create_policy(self, parameters: Arrays) -> Policy:
        if "q" in parameters:
            return super().create_policy(parameters)
        instance_copy = InstanceCopy(self.code, self._factory, self.world_spec, parameters["instance"])
        return InstancePolicy(
            instance_copy,
            self._caller,
            self.world_spec,
            parameters,
            None if self.metadata.has_act_method else self.exploration,
        )

    def can_warm_start(self, parameters: Arrays) -> bool:
        """Return whether `parameters` fit. A non-enumerable world never does: its save is restored only by replay."""
        return (
            self.world_spec.is_finite
            and "instance" in parameters
            and parameters["q"].shape == self.value_arrays["q"].shape
        )

    def warm_start(self, parameters: Arrays) -> None:
        self._run_command(HostedLearner.warm_start, parameters)
        self._parameters = None

    @classmethod
    def compute_values(cls, world_spec: WorldSpec, parameters: Arrays, states: Array) -> Array:
        """Return the values in `states` of the instance that is pickled in `parameters`."""
        return InstanceCopy(
            cls.code, cls._create_factory(world_spec), world_spec, parameters["instance"]
        ).compute_values(states)

    @classmethod
    def to_saved_arrays(cls, world_spec: WorldSpec, arrays: Arrays) -> Arrays:
        """Return `arrays` with Q-values in place of the pickled instance.

        If `q_values` fails, they are MISSING_VALUE. Resuming replays the steps, and does not need them.
        """
        stored = {name: array for name, array in arrays.items() if name != "instance"}
        if "q" not in stored:
            try:
                with shield_from_cancellation(), limit_call_duration(SAVE_CALL_TIMEOUT_SECONDS, {"q_values"}):
                    stored["q"] = cls.compute_values(world_spec, arrays, arrays["met"])
            except (BadInput, CancelledError) as error:
                cause = str(error) or f"{cls.title} was stopped"
                logging.getLogger("qscope").warning(f"the run is stored without its sample of Q-values: {cause}")
                stored["q"] = np.full((len(arrays["met"]), world_spec.n_actions), MISSING_VALUE)
        return stored

    @property
    def step_seconds(self) -> float:
        return self._state.step_seconds

    def get_env_snapshot(self) -> EnvSnapshot:
        return self._state.env_snapshot

    def get_last_update(self, policy: Policy) -> UserLearnerUpdate | None:
        if not self._state.last_transition:
            return None
        (state, action, reward, next_state, *_), old_values = self._state.last_transition
        padded_states = np.pad(np.array([state], float), ((0, 0), (0, self.world_spec.state_size - len(state))))
        new_values = policy(padded_states)[0].tolist()
        changed_actions = tuple(
            index
            for index in sorted(range(len(old_values)), key=action.__ne__)
            if old_values[index] != new_values[index]
        )
        note = "" if changed_actions else f"No value of that state changed; it stays {old_values[action]:.4g}."
        step_label = "the step before" if self._state.has_pending_step else "this step"
        return UserLearnerUpdate(
            action,
            reward,
            changed_actions,
            tuple(old_values),
            tuple(new_values),
            step_label,
            note,
            tuple(state),
            (tuple(next_state),),
        )

    # Checkpoints

    def get_state_arrays(self) -> dict[str, Array]:
        return self.get_actor_arrays()

    def create_checkpoint(self) -> dict[str, Array]:
        """Return a checkpoint, which is the last recovery point if the user's code fails."""
        if self._hosted and not self._hosted.host.is_alive:
            self._roll_back()
        try:
            parameters = self._export_parameters(allow_stale_values=True)
        except (UserCodeError, CancelledError):
            if self._recovery_point is None:
                raise
            if self._hosted:
                self._hosted.host.close()  # it may be stalled in another thread's request
            self._roll_back()
            parameters = self._recovery_point.parameters
        return super().create_checkpoint() | parameters

    def restore_checkpoint(self, checkpoint: Arrays) -> None:
        self._run_command(HostedLearner.import_checkpoint, checkpoint)
        self._set_parameters({name: checkpoint[name] for name in ("instance", "q", "met") if name in checkpoint})
