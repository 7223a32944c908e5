"""The symbols, numbers and states of a learner's update, each with its role."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import Formatter
from typing import Any, NamedTuple

import numpy as np

from qscope.agents.common.updates import StateRef, Update
from qscope.core.mdp import Array
from qscope.game.worlds import World
from qscope.game.worlds.world_types import Action

from .equation import Equation, Role, Term, merge_terms
from .formatting import format_number, format_percent, format_significant

# The attributes of an update by role. A symbol and its number name the same attribute, so their colours agree.
FIELD_ROLES = {
    **dict.fromkeys(("action", "old", "new", "features", "q", "terms"), Role.STATE),
    **dict.fromkeys(("action_prob", "new_action_prob", "old_actions", "new_actions", "changed_actions"), Role.STATE),
    **dict.fromkeys(("reward", "rewards"), Role.REWARD),
    **dict.fromkeys(("bootstrap", "terminal_value", "next_values", "next_states"), Role.NEXT_STATE),
}
STATE_SYMBOLS = {Role.STATE: "s", Role.NEXT_STATE: "s′"}
_TRAILING_OPERATOR_PATTERN = re.compile(r"([+−×] |·)$")


class StateMark(NamedTuple):
    """The state s or s′ of the displayed update."""

    role: Role
    observation: Array


def _get_field_role(name: str) -> Role:
    return FIELD_ROLES.get(name.partition("[")[0], Role.PLAIN)


@lru_cache(maxsize=256)
def parse_rule(template: str) -> Equation:
    """Return the symbols of `template`, a line of `Update.format_rule`."""
    terms: list[Term] = []
    for text, name, symbol, _ in Formatter().parse(template):
        terms += map(Term, text.partition("∇"))  # a term of its own, since it is drawn in the fallback font
        terms.append(Term(symbol or "", _get_field_role(name or "")))
    return tuple(term for term in terms if term.text)


class RowFormatter(Formatter):
    """Formats the `templates` of the rows of `update`, with equal decimals and the labels of `actions`."""

    def __init__(self, update: Update, templates: Sequence[str], actions: Sequence[Action]) -> None:
        self._update = update
        self._actions = actions
        magnitudes = [
            abs(self._get_field_value(name))
            for template in templates
            for _, name, spec, _ in self.parse(template)
            if name and not spec
        ]
        max_magnitude = max(magnitudes, default=0)
        if max_magnitude < 1:
            self._decimals = 4
        else:
            self._decimals = 3 if max_magnitude < 10 else 2

    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return getattr(self._update, str(key))

    def _get_field_value(self, name: str) -> Any:
        return self.get_field(name, (), {})[0]

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "action":
            return self._actions[value].label
        if format_spec == "share":
            return f"{value:.2%}" if 0.0001 <= value <= 0.9999 else format_percent(value)
        if format_spec == "plain":
            return format_number(value)
        return format_significant(value, self._decimals, signed=bool(format_spec))

    def format_row(self, template: str) -> Equation:
        """Return the terms of `template`, parenthesizing each negative number that follows an operator."""
        terms = []
        for text, name, spec, _ in self.parse(template):
            terms.append(Term(text))
            if name:
                value_text = self.format_field(self._get_field_value(name), spec or "")
                if value_text.startswith("−") and _TRAILING_OPERATOR_PATTERN.search(text):
                    value_text = f"({value_text})"
                terms.append(Term(value_text, _get_field_role(name)))
        return merge_terms(terms)


class StateLocator:
    """Finds the observations of the states that the updates of a learner on `world` refer to."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._indexed_states: Array | None = None

    def _find_observation(self, state: StateRef | None) -> Array | None:
        world = self._world
        if state is None:
            return None
        if isinstance(state, tuple):  # a user's learner receives no action mask
            return np.array(state + (0,) * (world.state_size - len(state)), float)
        if self._indexed_states is None:  # a bin of a continuous world is represented by its centre
            self._indexed_states = world.tabular.states if world.tabular else world.get_representative_states()
        states = self._indexed_states
        if states is None or not 0 <= state < len(states) or not world.is_valid(states[state : state + 1])[0]:
            return None  # the row stands for all unknown states, or the index is from a corrupt save
        return states[state]

    def find_marks(self, update: Update | None) -> list[StateMark]:
        """Return the mark of s, and then of each s′, that `update` recorded. An image has no cell to mark."""
        if update is None or self._world.frames:
            return []
        states = [(Role.STATE, update.state), *((Role.NEXT_STATE, state) for state in update.next_states)]
        observations = [(role, self._find_observation(state)) for role, state in states]
        return [StateMark(role, observation) for role, observation in observations if observation is not None]


def find_state_roles(marks: Sequence[StateMark], observation: Array | None) -> list[Role]:
    """Return the roles in which `marks` contain `observation`: none, s, s′ or both."""
    roles = [mark.role for mark in marks if observation is not None and np.array_equal(mark.observation, observation)]
    return list(dict.fromkeys(roles))
