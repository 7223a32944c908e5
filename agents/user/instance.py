"""An instance of a user's learner, with its module variables and the global random number generators' state.

Instances may share a class. Each runs only within `activate`, which installs its variables and generator state.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any, NoReturn

from qscope.core.errors import UserCodeError
from qscope.core.output_parsing import InvalidOutputError, parse_action, parse_q_values
from qscope.isolation.activity import USER_CODE_ERRORS, timed_call
from qscope.isolation.randomness import RngState, seed_new_generators, use_rng_state
from qscope.isolation.user_files import format_user_error

from .pickling import copy_initial_variables, get_namespaces, pickle_object
from .spec import LEARN_PARAMETERS, LearnerArgument, LearnerSpec
from .world_view import State

MAX_CALL_TEXT_LENGTH = 300


def _uses_torch(learner_spec: LearnerSpec) -> bool:
    global_variables = getattr(getattr(learner_spec.cls, learner_spec.update.name), "__globals__", {})
    return any(
        isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "torch"
        for value in global_variables.values()
    )


@dataclass
class InstanceState:
    variables: dict[tuple[int, str], Any]
    rng_state: RngState
    learner: Any = None
    settings: dict[str, Any] = field(default_factory=dict)  # the values last passed to it
    pending_step: tuple[Any, ...] | None = None  # a transition that has not been passed to `learn`
    last_transition: tuple[Any, list[float]] | None = None  # the last one passed, and its state's prior Q-values
    adapter: Any = None  # the AdapterState of an AdaptedInstance

    @classmethod
    def from_seed(cls, learner_spec: LearnerSpec, seed: int, settings: Mapping[str, Any]) -> "InstanceState":
        """Return the state of an instance of `learner_spec` with `seed` and `settings`, before its construction."""
        rng_state = RngState.from_seed(seed, _uses_torch(learner_spec))
        with use_rng_state(rng_state):  # no other instance may hold the variables meanwhile
            return cls(copy_initial_variables(learner_spec), rng_state, settings=dict(settings))


class LearnerInstance:
    """An instance of a class that has Qscope's own form. `AdaptedInstance` serves any other."""

    def __init__(self, learner_spec: LearnerSpec, action_count: int, instance_state: InstanceState) -> None:
        self.learner_spec = learner_spec
        self.actions = list(range(action_count))
        self.state = instance_state

    @timed_call("its constructor")
    def construct(self, seed: int) -> None:
        """Create the user's object, with `seed` for its random number generators."""
        with self.activate(), seed_new_generators(seed + 1):
            self._call_constructors(seed)

    def _call_constructors(self, seed: int) -> None:
        spec = self.learner_spec
        values = {"action_count": len(self.actions), "seed": seed}
        provided_arguments = {name: values[role] for name, role in spec.constructor.roles.items()}
        arguments = {spec.arguments[name].name: value for name, value in self.state.settings.items()}
        try:
            self.state.learner = spec.cls(**provided_arguments, **arguments)
        except USER_CODE_ERRORS as error:
            self.raise_user_error(error, "__init__")

    @timed_call("pickling")
    def serialize(self) -> bytes:
        try:
            return pickle_object(self.state)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise UserCodeError(
                f"{self.learner_spec.title} contains an object that cannot be serialized ({cause})"
            ) from None

    @cached_property
    def _namespaces(self) -> list[Any]:
        return get_namespaces(self.learner_spec)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Install this instance's variables and generator state, and capture them again on exit."""
        instance_state = self.state
        namespaces = self._namespaces
        with use_rng_state(instance_state.rng_state):
            for (index, name), value in instance_state.variables.items():
                setattr(namespaces[index], name, value)
            try:
                yield
            finally:
                instance_state.rng_state = RngState.capture(instance_state.rng_state.torch is not None)
                instance_state.variables = {
                    (index, name): vars(namespaces[index]).get(name) for index, name in instance_state.variables
                }

    def _store_argument(self, argument: LearnerArgument, value: Any) -> None:
        if argument.attribute:
            setattr(self.state.learner, argument.attribute, value)

    def update_settings(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            # If the value is the same, an ε that it decays itself must not be reset.
            if self.learner_spec.arguments[name].is_adjustable and value != self.state.settings[name]:
                self.assign_setting(name, value)

    def assign_setting(self, name: str, value: Any) -> None:
        self._store_argument(self.learner_spec.arguments[name], value)
        self.state.settings[name] = value

    # These must be called within `activate`.

    @timed_call("q_values")
    def q_values(self, state: State) -> list[float]:
        try:
            return parse_q_values(self.state.learner.q_values(state), len(self.actions))
        except USER_CODE_ERRORS as error:
            self.raise_user_error(error, f"q_values({state})")

    @timed_call("act")
    def act(self, state: State, legal_actions: list[int] | None = None) -> int:
        """Return the user's action in `state`, which must be among `legal_actions` if the world has masks."""
        try:
            action = parse_action(self.state.learner.act(state), self.actions)
            if legal_actions and action not in legal_actions:
                hint = "leave act out, and Qscope explores among the legal ones"
                raise InvalidOutputError(f"returned {action}, which is illegal there; {hint}")
        except USER_CODE_ERRORS as error:
            self.raise_user_error(error, f"act({state})")
        return action

    @timed_call("learn")
    def learn(self, step: tuple[Any, ...], next_legal_actions: list[int] | None = None) -> None:
        """Call the user's update. `step` has one value for each of LEARN_PARAMETERS."""
        try:
            self.state.learner.learn(**{name: step[index] for name, index in self._argument_indices})
        except USER_CODE_ERRORS as error:
            self.raise_user_error(error, self.format_update_call(step))

    @cached_property
    def _argument_indices(self) -> list[tuple[str, int]]:
        return [(name, LEARN_PARAMETERS.index(name)) for name in self.learner_spec.learn_parameters]

    # Messages

    def format_update_call(self, step: tuple[Any, ...]) -> str:
        """Return the call of the user's update for `step`, as source text."""
        return f"learn({', '.join(f'{name}={step[index]}' for name, index in self._argument_indices)})"

    def format_state(self, state: State) -> str:
        """Return `state` as the learner receives it."""
        return str(state)

    def suggest_fix(self, error: BaseException) -> str:
        """Return advice on the user's `error`, or an empty string."""
        return ""

    def raise_user_error(self, error: BaseException, call_text: str) -> NoReturn:
        if len(call_text) > MAX_CALL_TEXT_LENGTH:
            call_text = call_text[:MAX_CALL_TEXT_LENGTH] + "…)"
        call_text = f"{self.learner_spec.title}.{call_text}"
        raise UserCodeError(
            f"{call_text} {error}"
            if isinstance(error, InvalidOutputError)
            else "; ".join(filter(None, (f"{format_user_error(error)}, in {call_text}", self.suggest_fix(error))))
        ) from None
