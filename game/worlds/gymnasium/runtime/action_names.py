"""Read the names that an environment gives to its actions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, EnumMeta
from typing import Any

import numpy as np

from qscope.isolation.activity import timed_call

from .old_gym.spaces import convert_space
from .wrappers import extends_library_class, has_attribute, iterate_layers

NAME_ATTRIBUTES = ("action_names", "get_action_meanings")
MAX_NAME_LENGTH = 40


def _format_name(name: Any) -> str:
    """Return `name` as one line of printable text, which is empty if `name` is not text or a number."""
    if isinstance(name, Enum):
        return name.name.replace("_", " ").capitalize()
    if isinstance(name, tuple | list):  # a combination of buttons
        name = "+".join(part for part in name if isinstance(part, str))
    if not isinstance(name, str | int | float | np.number):
        return ""
    text = " ".join("".join(character if character.isprintable() else " " for character in str(name)).split())
    return text if len(text) <= MAX_NAME_LENGTH else f"{text[: MAX_NAME_LENGTH - 1]}…"


def _number_duplicates(names: list[str]) -> list[str]:
    """Append its index to each of `names` that another equals in any case, since names become column headings."""
    counts = Counter(name.lower() for name in names)
    return [f"{name} ({index})" if name and counts[name.lower()] > 1 else name for index, name in enumerate(names)]


def _order_names(names: Any, actions: Sequence[Any]) -> list[Any]:
    """Return the entry of `names` for each of `actions`. A mapping may have the actions as its keys or its values."""
    if isinstance(names, EnumMeta):
        names = {member.value: member for member in list[Any](names)}
    if isinstance(names, Mapping):
        by_action = names if actions[0] in names else {action: name for name, action in names.items()}
        return [by_action[action] for action in actions] if len(by_action) == len(actions) else []
    return list(names) if isinstance(names, list | tuple | np.ndarray) else []


@timed_call("its constructor")
def read_action_names(env: Any, actions: Sequence[Any]) -> list[str]:
    """Return the name that `env` has for each of `actions`, which is empty where it has no valid one."""
    for layer in iterate_layers(env):
        if convert_space(getattr(layer, "action_space", None)) != env.action_space:
            break  # a wrapper has changed the actions
        for attribute in *NAME_ATTRIBUTES, "actions":
            with suppress(Exception):  # names are optional, so an error in them must not stop a run
                value = getattr(layer, attribute) if has_attribute(layer, attribute) else None
                if not isinstance(value, EnumMeta):
                    if attribute not in NAME_ATTRIBUTES:
                        continue
                    value = value() if callable(value) else value
                if len(names := _order_names(value, actions)) == len(actions):
                    return _number_duplicates([_format_name(name) for name in names])
        if extends_library_class(type(layer), "ActionWrapper"):
            break
    return [""] * len(actions)
