"""Parsing and validation of the values that a user's agent or learner returns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

OUTPUT_TYPES = ("q_values", "probabilities", "act")  # the first of these that an agent defines is used


class InvalidOutputError(Exception):
    """A user function returned an invalid value. The caller prefixes the message with the function's name."""


def _parse_floats(output: Any, n_actions: int) -> list[float]:
    if hasattr(output, "tolist"):  # an array or a tensor
        output = output.tolist()
    if isinstance(output, Mapping) and output.keys() == set(range(n_actions)):
        output = [output[action] for action in range(n_actions)]
    if type(output) is not list:
        if isinstance(output, Mapping | str) or not isinstance(output, Iterable):  # a dict would yield its keys
            raise InvalidOutputError(f"returned a {type(output).__name__}; expected a list of {n_actions} numbers")
        output = list(output)
    if len(output) == 1 and isinstance(output[0], Iterable) and getattr(output[0], "ndim", None) != 0:  # a batch of one
        return _parse_floats(output[0], n_actions)
    try:
        return [*map(float, output)]
    except (TypeError, ValueError):
        raise InvalidOutputError(f"returned {output!r:.60}; expected a list of {n_actions} numbers") from None


def parse_q_values(output: Any, n_actions: int) -> list[float]:
    """Return `output` as `n_actions` Q-values, or raise InvalidOutputError."""
    values = _parse_floats(output, n_actions)
    if len(values) != n_actions or not (sum(values) < math.inf and max(values) > -math.inf):
        raise InvalidOutputError(
            f"returned {values[:12]}; expected {n_actions} finite numbers, or -inf for an illegal action"
        )
    return values


def parse_probabilities(output: Any, n_actions: int) -> list[float]:
    """Return `output` as `n_actions` normalized probabilities, or raise InvalidOutputError."""
    probabilities = _parse_floats(output, n_actions)
    if len(probabilities) != n_actions or not (min(probabilities) >= 0 and abs(sum(probabilities) - 1) < 0.01):
        raise InvalidOutputError(f"returned {probabilities[:12]}; expected {n_actions} probabilities that sum to 1")
    return [probability / sum(probabilities) for probability in probabilities]


def to_jsonable(value: Any) -> Any:
    """Return `value` with its arrays, tensors, tuples and NumPy numbers as JSON would hold them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: to_jsonable(item) for key, item in value.items()}
    return [to_jsonable(item) for item in value] if isinstance(value, list | tuple) else value


def parse_action(output: Any, actions: Sequence[Any]) -> int:
    """Return the index of `output` in `actions`, which are in the form that the environment's `step` takes."""
    if isinstance(output, tuple) and len(output) == 2 and output[1] is None:  # as Stable-Baselines3 predicts
        output = output[0]
    json_value = to_jsonable(output)
    for action in json_value, *(json_value if isinstance(json_value, list) and len(json_value) == 1 else ()):
        if action in actions:
            return actions.index(action)
    raise InvalidOutputError(f"returned {output!r:.40}; expected an action from {actions[0]} to {actions[-1]}")


def parse_action_scores(output: Any, output_type: str, actions: Sequence[Any]) -> list[float]:
    """Return a score for each of `actions` from `output`, the result of `output_type` in OUTPUT_TYPES."""
    if output_type == "act":
        selected_action = parse_action(output, actions)
        return [float(action == selected_action) for action in range(len(actions))]
    return (parse_q_values if output_type == "q_values" else parse_probabilities)(output, len(actions))
