"""CartPole, with dynamics identical to Gymnasium's CartPole-v1."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from qscope.core.mdp import RUNNING, TERMINATED, Array, Dynamics, Encoding, FeatureSpec
from qscope.game.worlds.discretization import build_bin_constants, compute_bin_centers, compute_bin_index
from qscope.game.worlds.specs import Controls, Presentation
from qscope.game.worlds.validation import BadInput
from qscope.game.worlds.world import ArrayWorld
from qscope.game.worlds.world_types import Action

GRAVITY = 9.8
CART_MASS = 1.0
POLE_MASS = 0.1
POLE_HALF_LENGTH = 0.5
FORCE = 10.0
TIME_STEP_SECONDS = 0.02
MAX_POSITION = 2.4
MAX_ANGLE = math.radians(12)
IMPULSE_ANGULAR_VELOCITY = 0.6  # rad/s
BIN_EDGES = np.array([2.4, 2.0, 0.21, 2.0])
BIN_COUNTS = (6, 8, 12, 12)
FEATURE_SCALE = np.array([1 / 1.2, 1, 10, 1], np.float32)
FIELD_LABELS = ("position", "velocity", "angle", "angular velocity")  # for the window; files use `field_names`


def reset(constants: Array, state: Array, noise: Array) -> None:
    for field in range(4):
        state[field] = 0.1 * noise[field] - 0.05


def step(constants: Array, state: Array, action: int, noise: float) -> tuple[float, int]:
    velocity = state[1]
    angle = state[2]
    angular_velocity = state[3]
    sine = math.sin(angle)
    cosine = math.cos(angle)
    total_mass = CART_MASS + POLE_MASS
    pole_mass_length = POLE_MASS * POLE_HALF_LENGTH
    force_per_mass = (
        (FORCE if action == 1 else -FORCE) + pole_mass_length * (angular_velocity * angular_velocity) * sine
    ) / total_mass
    inertia = POLE_HALF_LENGTH * (4 / 3 - POLE_MASS * (cosine * cosine) / total_mass)
    angular_acceleration = (GRAVITY * sine - cosine * force_per_mass) / inertia
    state[0] += TIME_STEP_SECONDS * velocity
    state[1] += TIME_STEP_SECONDS * (force_per_mass - pole_mass_length * angular_acceleration * cosine / total_mass)
    state[2] += TIME_STEP_SECONDS * angular_velocity
    state[3] += TIME_STEP_SECONDS * angular_acceleration
    return 1.0, TERMINATED if abs(state[0]) > MAX_POSITION or abs(state[2]) > MAX_ANGLE else RUNNING


class CartPole(ArrayWorld):
    name = "cartpole"
    family = "cartpole"
    title = "CartPole"
    presentation = Presentation(view_name="cartpole", objective="Keep the pole upright")
    actions = (Action("Push left", "left"), Action("Push right", "right"))
    field_names = ("position", "speed", "angle", "spin")
    dynamics = Dynamics(reset, step, compute_bin_index)
    constants = build_bin_constants(list(-BIN_EDGES), list(BIN_EDGES), BIN_COUNTS)
    bin_constants = constants
    n_states = math.prod(BIN_COUNTS)
    extent = -BIN_EDGES, BIN_EDGES
    gamma = 0.99
    controls = Controls(
        steps_per_second=1 / TIME_STEP_SECONDS, noop_actions=(0, 1), impulse=(0, 0, 0, IMPULSE_ANGULAR_VELOCITY)
    )

    def __init__(self, size: str = "", /, **settings: Any) -> None:
        if size:
            raise BadInput(f"cartpole takes no size, but got {size!r}; use cartpole")
        self._apply_settings(settings, 500)
        self.success_return = self.max_steps
        self.evaluation = replace(self.evaluation, reward_threshold=0.95 * self.max_steps)

    def get_representative_states(self) -> Array:
        return compute_bin_centers(*self.extent, BIN_COUNTS)

    def get_encoding(self, name: str) -> Encoding:
        return FeatureSpec(FEATURE_SCALE, np.zeros(4), np.zeros(4, int)).create_encoding(FIELD_LABELS)
