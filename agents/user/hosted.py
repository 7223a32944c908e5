"""The part of a user's learner that runs in the same process as its code: the training loop and the instance."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qscope.agents.common.controls import NO_ACTION
from qscope.agents.common.explaining import EnvSnapshot
from qscope.agents.common.exploration import EPSILON_GREEDY
from qscope.agents.common.policy import Arrays
from qscope.agents.common.settings import Settings
from qscope.core.callbacks import Callback
from qscope.core.errors import UserCodeError
from qscope.core.jit import specialize_function
from qscope.core.mdp import (
    FAILED,
    ILLEGAL_VALUE,
    RUNNING,
    TRUNCATED,
    Array,
    WorldSpec,
    decode_legal_actions,
    is_terminal,
)

from . import loop
from .adapter import AdaptedInstance, Binding, InstanceFactory
from .policies import compute_values, create_state_reader
from .probing import find_binding
from .spec import LearnerSpec
from .stored import MAX_VISITED_STATES, StoredLearner

MAX_PROBED_FIELDS = 6


class HostedSettings(NamedTuple):
    standard: Settings
    arguments: dict[str, Any]  # of the user's constructor


class HostedState(NamedTuple):
    """The learner's state after a request."""

    arrays: Arrays
    env_snapshot: EnvSnapshot
    last_transition: tuple[Any, list[float]] | None  # a step, and the values of its state before that
    has_pending_step: bool
    step_seconds: float  # the mean so far in this host, without the requests' overhead; 0 before the first step


def _has_reentered_terminal_state(world_spec: WorldSpec) -> bool:
    """Return whether an episode of `world_spec` can terminate in a state in which other episodes continue."""
    mdp = world_spec.tabular_mdp
    transitions = mdp.transitions
    source_states = np.repeat(np.arange(len(transitions.row_offsets) - 1), np.diff(transitions.row_offsets))
    is_reached = np.isin(source_states // world_spec.n_actions, mdp.nonterminal_states)
    terminates = is_reached & is_terminal(transitions.statuses) & (transitions.rewards > ILLEGAL_VALUE)
    return bool(np.isin(transitions.next_states[terminates], mdp.nonterminal_states).any())


class HostedLearner(StoredLearner):
    """The owner of the live instance, which only training calls. Inspection uses a copy, so it has no side effects."""

    def __init__(
        self,
        learner_spec: LearnerSpec,
        factory: InstanceFactory,
        world_spec: WorldSpec,
        settings: HostedSettings,
        seed: int,
    ) -> None:
        super().__init__(world_spec, settings.standard, seed)
        self._learner_spec = learner_spec
        self._factory = factory
        binding = None if learner_spec.is_native else self._find_binding(settings.arguments)
        self._instance = factory.create_instance(learner_spec, seed, settings.arguments, binding)
        self._loop_seconds = 0.0
        self._loop_steps = 0
        self._message_buffer = np.zeros(loop.VALUES_OFFSET + world_spec.n_actions)
        self._failures: list[BaseException] = []
        self._needs_next_action = "next_action" in learner_spec.learn_parameters
        self._loop = specialize_function(
            loop.run_user_learner, self.actor, 0, 0, self._message_buffer, self._needs_next_action
        )
        self._visited_states = np.resize(
            self.actor.envs.states[0], (0 if world_spec.is_finite else MAX_VISITED_STATES, world_spec.state_size)
        )

    def _find_binding(self, arguments: dict[str, Any]) -> Binding:
        """Return the binding that works on the start state and on states that span the world."""
        world_spec = self.world_spec
        rows = [self.actor.envs.states[0]]
        if world_spec.is_finite:
            states = world_spec.get_representative_states()
            largest_rows = states[:, : len(world_spec.is_integer)].argmax(axis=0)[:MAX_PROBED_FIELDS]
            rows += [states[len(states) // 2], states[-1], *states[largest_rows]]
        read_state = create_state_reader(world_spec.is_integer)
        probe_states = list(dict.fromkeys(read_state(row.tolist()) for row in rows))
        return find_binding(
            self._learner_spec,
            self._factory.state_formats,
            probe_states,
            arguments,
            prefers_table=bool(world_spec.mask_offset),
        )

    def list_notes(self) -> list[str]:
        """Return what the user should know about the learner on this world, beyond `LearnerSpec.describe`."""
        instance = self._instance
        spec = self._learner_spec
        title = self.world_spec.title
        notes = []
        if (
            spec.bootstraps_at_termination
            and self.world_spec.is_finite
            and _has_reentered_terminal_state(self.world_spec)
        ):
            notes.append(
                f"{spec.title}.{spec.update.name} has no termination flag, and an episode of {title} can "
                "terminate in a state that has a value, so it learns wrong values; add a parameter terminated"
            )
        if isinstance(instance, AdaptedInstance):
            if instance.state_format.name == "index" and not self.world_spec.is_finite:
                notes.append(
                    f"{spec.title} needs integer states, so it gets {self.world_spec.n_states:,} bins of {title}"
                )
            is_mask_aware = not {"legal_actions", "action_mask"}.isdisjoint(spec.update.roles.values())
            if self.world_spec.mask_offset and not (instance.adapter.binding.table_access or is_mask_aware):
                notes.append(
                    f"{title} has illegal actions, and {spec.title}.{spec.update.name} may bootstrap from them; "
                    "add a parameter legal_actions, which lists those of the next state"
                )
        return notes

    def run_command(
        self, settings: HostedSettings, command: Callable[..., Any] | None, *args: Any
    ) -> tuple[Any, UserCodeError | None, HostedState]:
        """Return the result of `command(self, *args)` under `settings`, or its failure, and the state after it."""
        self.update_settings(settings.standard)
        self._instance.update_settings(settings.arguments)
        result = None
        failure = None
        try:
            result = command(self, *args) if command else None
        except UserCodeError as error:
            failure = error
        instance_state = self._instance.state
        step_seconds = self._loop_seconds / max(self._loop_steps, 1)
        state = HostedState(
            self.create_checkpoint(),
            self.get_env_snapshot(),
            instance_state.last_transition,
            bool(instance_state.pending_step),
            step_seconds,
        )
        return result, failure, state

    def run_training_loop(self, until_step: int) -> None:
        callback = Callback(self._create_callback())
        self._message_buffer[loop.RESULT_SLOT] = loop.SUCCEEDED
        with self._instance.activate():
            start_step = self.steps
            start_time = time.perf_counter()
            self._loop(self.actor, until_step, callback.address, self._message_buffer, self._needs_next_action)
            self._loop_seconds += time.perf_counter() - start_time
            self._loop_steps += self.steps - start_step
        if self._message_buffer[loop.RESULT_SLOT] == FAILED:
            raise self._failures.pop() if self._failures else UserCodeError(f"{self._learner_spec.title} was stopped")

    def _create_callback(self) -> Callable[[int, int, float], None]:
        """Return the loop's callback. It reads only local variables, for speed, since it runs twice per step."""
        instance = self._instance
        instance_state = self._instance.state
        envs = self.actor.envs
        world_spec = self.world_spec
        message_buffer = self._message_buffer.data
        values = self._message_buffer[loop.VALUES_OFFSET :]
        failures = self._failures
        current_row = envs.states[0].data
        next_row = envs.next_states[0].data
        read_state = create_state_reader(world_spec.is_integer)
        has_act_method = self._learner_spec.has_act_method
        needs_next_action = self._needs_next_action
        sample_state = None if world_spec.is_finite else self._sample_visited_state
        mask_offset = world_spec.mask_offset
        exploring = self._learner_spec.exploring
        needs_epsilon = exploring.is_epsilon_learned_from and self._learner_spec.is_overridden("epsilon")
        needs_epsilon &= "epsilon" in self._learner_spec.arguments
        state: Any = None
        state_values: Any = None

        def list_legal_actions(row: memoryview) -> list[int]:
            return decode_legal_actions(row[mask_offset:].tolist(), world_spec.n_actions)

        def handle_command(pointer: int, command: int, reward: float) -> None:
            nonlocal state, state_values
            try:
                if command == loop.LEARN:
                    action = int(message_buffer[loop.ACTION_SLOT])
                    status = message_buffer[loop.STATUS_SLOT]
                    step = (
                        state,
                        action,
                        reward,
                        read_state(next_row.tolist()),
                        is_terminal(status),
                        status == TRUNCATED,
                    )
                    if needs_next_action and status == RUNNING:
                        instance_state.pending_step = step
                    else:
                        instance_state.last_transition = (
                            step,
                            instance.q_values(state) if needs_next_action else state_values,
                        )
                        if needs_epsilon:
                            self._share_epsilon()
                        instance.learn(
                            (*step, int(message_buffer[loop.NEXT_ACTION_SLOT])),
                            list_legal_actions(next_row) if mask_offset else None,
                        )
                    if sample_state:
                        sample_state()
                elif command == loop.LEARN_PENDING:
                    pending_step = instance_state.pending_step
                    instance_state.pending_step = None
                    instance_state.last_transition = None
                    if pending_step:
                        instance_state.last_transition = pending_step, instance.q_values(pending_step[0])
                        instance.learn(
                            (*pending_step, int(message_buffer[loop.ACTION_SLOT])),
                            list_legal_actions(current_row) if mask_offset else None,
                        )
                else:
                    row = current_row if command == loop.EVALUATE_CURRENT else next_row
                    observation = read_state(row.tolist())
                    result = instance.q_values(observation)
                    values[:] = result
                    message_buffer[loop.USER_ACTION_SLOT] = (
                        instance.act(observation, list_legal_actions(row) if mask_offset else None)
                        if has_act_method
                        else NO_ACTION
                    )
                    if command == loop.EVALUATE_CURRENT:
                        state = observation
                        state_values = result
                message_buffer[loop.RESULT_SLOT] = loop.SUCCEEDED
            except BaseException as error:
                failures.append(error)

        return handle_command

    def _share_epsilon(self) -> None:
        """Give the learner the ε by which Qscope explores, since its update depends on it."""
        strategy, level = self.exploration
        if strategy == EPSILON_GREEDY:
            self._instance.assign_setting("epsilon", level)

    def _sample_visited_state(self) -> None:
        """Store the last state in a ring buffer: every step's until it is full, and then every fourth step's."""
        steps = self.steps
        if steps <= MAX_VISITED_STATES or steps % 4 == 0:
            self._visited_states[(steps if steps <= MAX_VISITED_STATES else steps // 4) % MAX_VISITED_STATES] = (
                self.actor.envs.previous_states[0]
            )

    def reset_episodes(self) -> None:
        super().reset_episodes()
        self._instance.state.pending_step = None

    def get_state_arrays(self) -> dict[str, Array]:
        return self.get_actor_arrays()

    def export_parameters(self, with_values: bool = True) -> dict[str, Array]:
        """Return the pickled instance, with its values in every state or else a sample of the visited states."""
        world_spec = self.world_spec
        parameters: dict[str, Array] = {"instance": np.frombuffer(self._instance.serialize(), np.uint8)}
        if not world_spec.is_finite:
            parameters["met"] = self._visited_states.copy()
        elif with_values:
            states = world_spec.get_representative_states()
            instance_copy = self._factory.deserialize_instance(self._learner_spec, parameters["instance"])
            parameters["q"] = np.zeros((world_spec.n_states, world_spec.n_actions))
            parameters["q"][world_spec.get_state_indices(states)] = compute_values(
                instance_copy, world_spec.is_integer, states
            )
        return parameters

    def import_checkpoint(self, checkpoint: Arrays) -> None:
        self.restore_checkpoint(checkpoint)
        self._instance = self._factory.deserialize_instance(self._learner_spec, checkpoint["instance"])
        self._visited_states = checkpoint.get("met", self._visited_states).copy()

    def warm_start(self, parameters: Arrays) -> None:
        self._instance = self._factory.deserialize_instance(self._learner_spec, parameters["instance"])
        self._instance.state.pending_step = None
        self._instance.state.last_transition = None
