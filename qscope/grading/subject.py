"""Preparing a user's learner for a conformance test: an instance, and synthetic states in a format that it accepts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from qscope.agents.user.adapter import Binding, InstanceFactory
from qscope.agents.user.instance import LearnerInstance
from qscope.agents.user.probing import UnconfirmedBindingError, find_binding
from qscope.agents.user.spec import Exploring, LearnerSpec
from qscope.core.errors import UserCodeError
from qscope.core.learner_conventions import DECAY_METHOD, matches_pattern

from .reference_updates import State
from .transitions import ACTION_COUNT, STATE_COUNT, STATE_FACTORIES

OTHER_ACTION_COUNTS = (2, 6, 3, 5, 8, 9)  # for a class that hard-codes those of its own environment
INTEGER_STATE_LIMIT = 5
FLOAT_STATE_LIMIT = 5.0


def _list_state_sets(learner_spec: LearnerSpec) -> list[list[State]]:
    """Return the states in each format. A learner with no termination flag gets one more, as a terminal state."""
    state_count = STATE_COUNT + learner_spec.bootstraps_at_termination
    return [[create_state(index) for index in range(state_count)] for create_state in STATE_FACTORIES]


def _prepare_native_subject(
    learner_spec: LearnerSpec, settings: Mapping[str, Any]
) -> tuple[LearnerInstance, list[State]]:
    factory = InstanceFactory(ACTION_COUNT)
    errors = []
    for states in _list_state_sets(learner_spec):
        instance = factory.create_instance(learner_spec, 0, settings)
        try:
            with instance.activate():
                for state in states:
                    instance.q_values(state)
            return factory.create_instance(learner_spec, 0, settings), states
        except UserCodeError as error:
            errors.append(error)
    raise errors[0]


def _generate_worlds(learner_spec: LearnerSpec) -> Iterator[tuple[InstanceFactory, list[State]]]:
    """Yield each synthetic world to try, beginning with integer states and ACTION_COUNT actions."""
    from gymnasium import spaces  # slow to import, and a class in Qscope's own form does not need it

    from qscope.training.state_formats import create_formats

    roles = {*learner_spec.constructor.roles.values(), *learner_spec.world_globals.values()}
    is_action_count_passed = not roles.isdisjoint(("env", "actions", "action_count", "action_function"))
    for action_count in ACTION_COUNT, *(() if is_action_count_passed else OTHER_ACTION_COUNTS):
        for states in sorted(_list_state_sets(learner_spec), key=lambda states: len(states[0])):
            field_count = len(states[0])
            space: spaces.Space[Any] = spaces.Box(-FLOAT_STATE_LIMIT, FLOAT_STATE_LIMIT, (field_count,))
            if isinstance(states[0][0], int):
                field_space = spaces.Discrete(INTEGER_STATE_LIMIT)
                space = field_space if field_count == 1 else spaces.Tuple([field_space] * field_count)
            yield InstanceFactory(action_count, create_formats(space, action_count)), states


def _find_world(learner_spec: LearnerSpec, settings: Mapping[str, Any]) -> tuple[InstanceFactory, list[State], Binding]:
    """Return the first synthetic world on which the learner's values can be read, preferring a confirmed binding."""
    errors = []
    for allow_unconfirmed in False, True:
        for factory, states in _generate_worlds(learner_spec):
            try:
                probe_states = states[:STATE_COUNT]
                binding = find_binding(
                    learner_spec, factory.state_formats, probe_states, settings, allow_unconfirmed=allow_unconfirmed
                )
                return factory, states, binding
            except UserCodeError as error:
                errors.append(error)
    raise next((error for error in errors if isinstance(error, UnconfirmedBindingError)), errors[0])


def _remove_decay_methods(learner_spec: LearnerSpec) -> Exploring:
    """Return the exploration of `learner_spec` without the schedules that would change the test's hyperparameters."""
    exploring = learner_spec.exploring
    episode_hooks = tuple(hook for hook in exploring.episode_hooks if not matches_pattern(hook.name, DECAY_METHOD))
    return replace(exploring, step_hooks=(), episode_hooks=episode_hooks)


def prepare_subject(learner_spec: LearnerSpec, settings: Mapping[str, Any]) -> tuple[LearnerInstance, list[State]]:
    """Return an instance of `learner_spec` with `settings`, and states for it, or raise UserCodeError."""
    if learner_spec.is_native:
        return _prepare_native_subject(learner_spec, settings)
    learner_spec = replace(learner_spec, exploring=_remove_decay_methods(learner_spec))
    factory, states, binding = _find_world(learner_spec, settings)
    instance = factory.create_instance(learner_spec, 0, settings, binding)
    if binding.table_access and binding.table_access.has_random_values:
        with instance.activate():  # a plain dict has no values to compare with until an update creates them
            for state in states[:STATE_COUNT]:
                instance.learn((state, 0, 0.0, state, True, False, 0))
    return instance, states
