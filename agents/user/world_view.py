"""A world as a user's learner receives it: the format of its states, its spaces, and a stand-in for `env`."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from qscope.core.learner_conventions import WORLD_PARAMETERS, find_role

State = tuple[Any, ...]
MAX_LISTED_STATES = 200_000
# The types that a parameter such as `action_space` has in users' code.
SpaceForm = Literal["count", "space", "list", "shape"]
STATE_FORMS: dict[str, tuple[SpaceForm, ...]] = {
    "state_count": ("count", "shape"),
    "states": ("count", "space", "list", "shape"),
}
ACTION_FORMS: tuple[SpaceForm, ...] = ("count", "space", "list")


class StateFormat(NamedTuple):
    """One representation of a world's states, with the Gymnasium spaces that go with it."""

    name: Literal["integer", "index", "tuple", "observation"]
    convert: Callable[[State], Any]  # from the tuple of a state's fields
    observation_space: Any
    action_space: Any
    state_count: int
    shape: tuple[int, ...]  # of an array that such a state can index; empty if there is none


@dataclass(frozen=True)
class ArgumentForms:
    states: SpaceForm = "count"
    actions: SpaceForm = "count"


class EnvStandIn:
    """The `env` of a user's learner. It has the spaces and sizes of a world, and cannot be stepped."""

    def __init__(self, state_format: StateFormat, seed: int) -> None:
        self.observation_space = copy.deepcopy(state_format.observation_space)
        self.action_space = copy.deepcopy(state_format.action_space)
        self.observation_space.seed(seed)
        self.action_space.seed(seed)
        self.spec = SimpleNamespace(id="World-v0", name="World")  # tutorials print these
        self._state_count = state_format.state_count
        self._shape = state_format.shape
        self._is_scalar = state_format.name in ("integer", "index")

    @property
    def unwrapped(self) -> "EnvStandIn":
        return self

    def __repr__(self) -> str:
        return f"env({self.observation_space}, {self.action_space})"

    def __getattr__(self, name: str) -> Any:
        role = None if name.startswith("_") else find_role(name, WORLD_PARAMETERS)
        if role in (None, "env", "seed", "rng"):
            raise AttributeError(
                f"env has no attribute {name}: Qscope steps the world itself, and passes an env with only "
                "observation_space, action_space and their sizes"
            )
        return self.get_value(role, ArgumentForms("list", "list") if role in ("states", "actions") else ArgumentForms())

    def list_actions(self, state: Any = None) -> list[int]:
        return list(range(self.action_space.n))

    def get_value(self, role: str | None, forms: ArgumentForms, seed: int = 0) -> Any:
        """Return the value for `role`, a key of WORLD_PARAMETERS, in the type that `forms` selects."""
        if role == "actions":
            values = {"count": int(self.action_space.n), "space": self.action_space, "list": self.list_actions()}
            return values[forms.actions]
        if role in STATE_FORMS:
            form = forms.states if forms.states in STATE_FORMS[role] else "count"
            if form == "list":
                return self._list_states()
            return {"count": self._state_count, "space": self.observation_space, "shape": self._shape}[form]
        # A square grid holds the states whichever of its sides a class takes for the rows.
        side = math.isqrt(max(self._state_count - 1, 0)) + 1 if self._is_scalar else max(self._shape, default=0)
        return {
            "env": self,
            "action_count": int(self.action_space.n),
            "grid_side": side,
            "action_function": self.list_actions,
            "seed": seed,
            "rng": np.random.default_rng(seed),
        }[role or ""]

    def _list_states(self) -> list[Any]:
        if self._is_scalar:
            start = int(self.observation_space.start)
            return list(range(start, start + self._state_count))
        is_listable = self._shape and math.prod(self._shape) <= MAX_LISTED_STATES
        return list(product(*map(range, self._shape))) if is_listable else []
