"""Call a user's agent and validate its outputs. This module has few imports, so that a worker starts quickly."""

import inspect
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qscope.core.errors import BadInput
from qscope.core.output_parsing import OUTPUT_TYPES, InvalidOutputError, parse_action_scores
from qscope.isolation.activity import USER_CODE_ERRORS, timed_call
from qscope.isolation.user_files import format_user_error, run_user_file

MAX_REQUEST_SECONDS = 0.002  # then partial results are returned, so that an overlay cannot delay the viewport


class AgentError(BadInput):
    """The user's agent failed."""


def _takes_action_mask(function: Callable[..., Any]) -> bool:
    try:
        return "action_mask" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # a built-in function may have no signature
        return False


class AgentFunction:
    """An agent's function, with validated outputs. `actions` are in the form that the environment's `step` takes."""

    def __init__(self, namespace: Mapping[str, Any], actions: Sequence[Any], source: str) -> None:
        self.output_type = next((name for name in OUTPUT_TYPES if callable(namespace.get(name))), "")
        if not self.output_type and callable(namespace.get("make_env")):
            raise InvalidOutputError(f"{source} defines an environment and no agent; name it as {source}:make_env")
        if not self.output_type:
            raise InvalidOutputError(
                f"{source} has no function q_values(state), probabilities(state) or act(state); define one"
            )
        self._function: Callable[..., Any] = timed_call(self.output_type)(namespace[self.output_type])
        self._takes_action_mask = _takes_action_mask(self._function)
        self._actions = actions
        self._source = source
        self.is_stochastic = False  # `act` has returned different actions for one state

    def __call__(self, state: Any, action_mask: list[bool] | None) -> list[float]:
        """Return the action scores in `state` under `action_mask`. An action from `act` is kept even if illegal."""
        action_scores = self._query_state(state, action_mask)
        if self.output_type == "act":
            self.is_stochastic = self.is_stochastic or self._query_state(state, action_mask) != action_scores
        if self.output_type == "act" or action_mask is None:
            return action_scores
        if self.output_type == "q_values":
            return [
                value if is_legal else -math.inf for value, is_legal in zip(action_scores, action_mask, strict=True)
            ]
        weights = [probability * is_legal for probability, is_legal in zip(action_scores, action_mask, strict=True)]
        return [weight / sum(weights) for weight in weights] if any(weights) else action_scores

    def _query_state(self, state: Any, action_mask: list[bool] | None) -> list[float]:
        options = {"action_mask": action_mask or [True] * len(self._actions)} if self._takes_action_mask else {}
        try:
            return parse_action_scores(self._function(state, **options), self.output_type, self._actions)
        except InvalidOutputError as error:
            raise InvalidOutputError(f"{self._source}: {self.output_type}({_format_state(state)}) {error}") from None


def _format_state(state: Any) -> str:
    return f"an array of shape {state.shape}" if hasattr(state, "shape") else " ".join(str(state).split())[:80]


def format_agent_error(error: BaseException, state: Any = None) -> str:
    """Return `error` on one line, with the `state` in which it occurred, if given."""
    state_text = "" if state is None else f", in state {_format_state(state)}"
    return str(error) if isinstance(error, InvalidOutputError) else format_user_error(error) + state_text


class AgentResponse(NamedTuple):
    values: list[list[float]]  # the action scores of a prefix of the requested states
    output_type: str
    is_stochastic: bool


def load_agent(path: Path, actions: Sequence[Any], title: str) -> AgentFunction:
    """Run the agent file `path`, and return its function over `actions`. Messages refer to it as `title`."""
    try:
        return AgentFunction(vars(run_user_file(Path(os.path.realpath(path)), "agent")), actions, title)
    except USER_CODE_ERRORS as error:
        raise AgentError(format_agent_error(error)) from None


def query_agent(agent_function: AgentFunction, requests: Sequence[tuple[Any, list[bool] | None]]) -> AgentResponse:
    """Call `agent_function` on each (state, action mask) of `requests`, until MAX_REQUEST_SECONDS have passed."""
    values = []
    deadline = time.perf_counter() + MAX_REQUEST_SECONDS
    for state, action_mask in requests:
        try:
            values.append(agent_function(state, action_mask))
        except USER_CODE_ERRORS as error:
            raise AgentError(format_agent_error(error, state)) from None
        if time.perf_counter() > deadline:
            break
    return AgentResponse(values, agent_function.output_type, agent_function.is_stochastic)
