"""How the user plays a world with the keyboard."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qscope.core.mdp import Array


def _allow_move(state: Array, action: int) -> bool:
    return True


@dataclass(frozen=True, kw_only=True)
class Controls:
    steps_per_second: float = 0.0  # in real time; 0 in a turn-based world
    initial_speed: float = 0.15  # the fraction of `steps_per_second` at which play starts
    noop_actions: tuple[int, ...] = (0,)  # cycled in real time while no key is pressed
    has_joystick_actions: bool = False  # an action is a set of keys that are pressed together
    has_buffered_steering: bool = False  # the player keeps moving, and a key takes effect once `can_move` allows it
    can_move: Callable[[Array, int], bool] = _allow_move  # (state, action): False if a wall blocks the action
    impulse: tuple[float, ...] = ()  # what a push to the right adds to the state, in the duel

    @property
    def supports_impulse(self) -> bool:
        return bool(self.impulse)

    def apply_impulse(self, state: Array, direction: int) -> Array:
        """Return `state` after a push to the left (`direction` −1) or to the right (1)."""
        return state + direction * np.array(self.impulse)
