"""Policies of a user's learner, backed by a Q-table, a copy of the instance, or a save's sampled states."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from qscope.agents.common.masks import apply_action_mask
from qscope.agents.common.policy import Arrays, Exploration, QPolicy
from qscope.core.errors import CodeRequiredError
from qscope.core.mdp import ILLEGAL_VALUE, Array, WorldSpec
from qscope.isolation.background import BackgroundCaller
from qscope.isolation.host import Handle

from .adapter import InstanceFactory
from .instance import LearnerInstance
from .loader import LearnerCode
from .world_view import State

STATES_PER_REQUEST = 256
# Fills "q" in a save if `q_values` failed. No learner returns it, since `compute_values` clips at ILLEGAL_VALUE.
MISSING_VALUE = 2 * ILLEGAL_VALUE


def has_missing_values(parameters: Arrays) -> bool:
    return bool((parameters["q"] == MISSING_VALUE).all())


def create_state_reader(is_integer: tuple[bool, ...]) -> Callable[[list[float]], State]:
    """Return a function from an observation to the user's state tuple, with ints where `is_integer` is true."""
    field_count = len(is_integer)
    if all(is_integer):
        return lambda fields: tuple(map(int, fields[:field_count]))
    return lambda fields: tuple(
        [int(value) if is_integer_field else value for value, is_integer_field in zip(fields, is_integer, strict=False)]
    )


def compute_values(instance: LearnerInstance, is_integer: tuple[bool, ...], states: Array) -> Array:
    """Return the Q-values of `states`, clipped at ILLEGAL_VALUE. `instance` must be a copy, as calls may mutate it."""
    read_state = create_state_reader(is_integer)
    with instance.activate():
        values = [instance.q_values(read_state(row.tolist())) for row in states]
    return np.array(values, float).reshape(len(states), len(instance.actions)).clip(min=ILLEGAL_VALUE)


class InstanceCopy:
    """A pickled instance, which is unpickled in the host of `code` on its first use there."""

    def __init__(self, code: LearnerCode, factory: InstanceFactory, world_spec: WorldSpec, pickled: Array) -> None:
        self._code = code
        self._factory = factory
        self._world_spec = world_spec
        self._pickled = pickled
        self._handle: Handle[LearnerInstance] | None = None

    def compute_values(self, states: Array) -> Array:
        handle = self._handle
        if handle is None or not handle.host.is_alive:
            learner_spec = self._code.get_learner_spec()
            handle = learner_spec.host.create_object(
                InstanceFactory.deserialize_instance, self._factory, learner_spec, self._pickled
            )
            self._handle = handle
        # Several requests, so that training, which shares the host, runs between them.
        batches = [
            handle.call(compute_values, self._world_spec.is_integer, states[offset : offset + STATES_PER_REQUEST])
            for offset in range(0, len(states), STATES_PER_REQUEST)
        ]
        return np.vstack([np.zeros((0, self._world_spec.n_actions)), *batches])


class UserPolicy(QPolicy):
    def __init__(self, world_spec: WorldSpec, parameters: Arrays, exploration: Exploration | None) -> None:
        self.world_spec = world_spec
        self.parameters = parameters
        self.exploration = exploration
        self.has_action_probs = exploration is not None

    def __call__(self, states: Array) -> Array:
        values = self._get_values(states)
        return apply_action_mask(self.world_spec, states, np.where(values <= ILLEGAL_VALUE, -np.inf, values))

    def _get_values(self, states: Array) -> Array:
        return self.parameters["q"][self.world_spec.get_state_indices(states)]


class SampledPolicy(UserPolicy):
    """A saved policy for a non-enumerable state space, which has Q-values only for a sample of visited states."""

    def __init__(self, title: str, *policy_args: Any) -> None:
        super().__init__(*policy_args)
        self._title = title
        visited_states = self.parameters["met"]
        known_states = visited_states[:0] if has_missing_values(self.parameters) else visited_states
        self._row_by_state = {state.tobytes(): row for row, state in enumerate(known_states)}
        self.supported_states = visited_states[list(self._row_by_state.values())]

    def _get_values(self, states: Array) -> Array:
        rows = [self._row_by_state.get(state.tobytes(), -1) for state in states]
        if -1 in rows:
            raise self.missing_code_error
        return self.parameters["q"][rows]

    @property
    def missing_code_error(self) -> CodeRequiredError:
        return CodeRequiredError(
            f"on {self.world_spec.title} only the code of {self._title} can give its values, and a save holds no code; "
            "add --learner with its file (learner= in Python), or in the window open that file first"
        )


class InstancePolicy(UserPolicy):
    """A policy that runs the user's code on each call."""

    def __init__(self, instance_copy: InstanceCopy, caller: BackgroundCaller, *policy_args: Any) -> None:
        super().__init__(*policy_args)
        self._instance_copy = instance_copy
        self._caller = caller  # shared by all the policies of one run
        self.code_owner = caller
        self._last_request: tuple[bytes, Future[Array]] | None = None

    def _get_values(self, states: Array) -> Array:
        return self._instance_copy.compute_values(states)

    def poll_action_scores(self, state: Array) -> Array | None:
        if self._last_request is None or (self._last_request[0] != state.tobytes() and self._last_request[1].done()):
            self._last_request = state.tobytes(), self._caller.submit(lambda: self(state[None])[0])
        requested_state, future = self._last_request
        return (
            future.result() if requested_state == state.tobytes() and future.done() and not future.exception() else None
        )
