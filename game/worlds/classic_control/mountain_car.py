"""Mountain car (Moore, 1990), with dynamics identical to Gymnasium's MountainCar-v0."""

import math
from typing import Any

import numpy as np

from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS, Array, Dynamics, Encoding, FeatureSpec
from qscope.game.worlds.discretization import build_bin_constants, compute_bin_centers, compute_bin_index
from qscope.game.worlds.specs import Controls, EvaluationSpec, Presentation
from qscope.game.worlds.validation import BadInput
from qscope.game.worlds.world import ArrayWorld
from qscope.game.worlds.world_types import Action

FORCE = 0.001
GRAVITY = 0.0025
MIN_POSITION = -1.2
MAX_POSITION = 0.6
GOAL_POSITION = 0.5
MAX_SPEED = 0.07
LOWS = np.array([MIN_POSITION, -MAX_SPEED])
HIGHS = np.array([MAX_POSITION, MAX_SPEED])
BIN_COUNTS = (32, 32)


def reset(constants: Array, state: Array, noise: Array) -> None:
    state[0] = -0.6 + 0.2 * noise[0]
    state[1] = 0.0


def step(constants: Array, state: Array, action: int, noise: float) -> tuple[float, int]:
    velocity = state[1] + ((action - 1) * FORCE + math.cos(3 * state[0]) * -GRAVITY)
    velocity = min(max(velocity, -MAX_SPEED), MAX_SPEED)
    position = min(max(state[0] + velocity, MIN_POSITION), MAX_POSITION)
    state[0] = position
    state[1] = 0.0 if position == MIN_POSITION and velocity < 0 else velocity
    return -1.0, TERMINATED_SUCCESS if position >= GOAL_POSITION and state[1] >= 0 else RUNNING


class MountainCar(ArrayWorld):
    name = "mountain-car"
    family = "mountain-car"
    title = "Mountain car"
    presentation = Presentation(view_name="mountain-car", objective="Swing up to the flag")
    actions = (Action("Push left", "left"), Action("Coast", "down"), Action("Push right", "right"))
    field_names = ("position", "speed")
    dynamics = Dynamics(reset, step, compute_bin_index)
    constants = build_bin_constants(list(LOWS), list(HIGHS), BIN_COUNTS)
    bin_constants = constants
    n_states = math.prod(BIN_COUNTS)
    extent = (LOWS, HIGHS)
    gamma = 1.0
    controls = Controls(steps_per_second=30.0, initial_speed=1.0, noop_actions=(1,))
    evaluation = EvaluationSpec(reward_threshold=-110.0, quick_eval_episodes=20)

    def __init__(self, size: str = "", /, **settings: Any) -> None:
        if size:
            raise BadInput(f"mountain-car takes no size, but got {size!r}; use mountain-car")
        self._apply_settings(settings, 200)

    def get_representative_states(self) -> Array:
        return compute_bin_centers(LOWS, HIGHS, BIN_COUNTS)

    def get_encoding(self, name: str) -> Encoding:
        features = FeatureSpec(np.array([2, 30], np.float32), np.zeros(2), np.zeros(2, int))
        return features.create_encoding(self.field_names)
