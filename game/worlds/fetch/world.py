"""Fetch: a robot walks to a ball, picks it up and carries it to the goal."""

import re
from typing import Any

import numpy as np
from pydantic import Field

from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS, Array, Dynamics, Encoding
from qscope.game.worlds.observing import is_integer_below
from qscope.game.worlds.specs import Presentation
from qscope.game.worlds.validation import BadInput
from qscope.game.worlds.world import FiniteWorld, World
from qscope.game.worlds.world_types import Action, WorldSettings, compute_grid_step_limit

from . import encodings

SIDE_LENGTHS = range(2, 17)
X, Y, HEADING, BALL_X, BALL_Y, HAS_BALL = range(6)
TURN_LEFT, TURN_RIGHT, FORWARD, BACK, PICK_UP = range(5)
WIDTH, HEIGHT, HEADING_COUNT, STEP_REWARD, PICK_REWARD, GOAL_REWARD, FIXED_START = range(7)
HEADING_DX = np.array([0.0, 1, 1, 1, 0, -1, -1, -1])  # by heading, clockwise from north
HEADING_DY = np.array([-1.0, -1, 0, 1, 1, 1, 0, -1])


def reset(constants: Array, state: Array, noise: Array) -> None:
    width = int(constants[WIDTH])
    area = constants[WIDTH] * constants[HEIGHT]
    state[Y], state[X] = divmod(int(noise[0] * area), width)
    state[BALL_Y], state[BALL_X] = divmod(int(noise[1] * area), width)
    state[HEADING] = int(noise[2] * constants[HEADING_COUNT])
    state[HAS_BALL] = 0
    if constants[FIXED_START] >= 0:
        for field in range(HAS_BALL):
            state[field] = constants[FIXED_START + field]


def step(constants: Array, state: Array, action: int, noise: float) -> tuple[float, int]:
    reward = constants[STEP_REWARD]
    heading = int(state[HEADING])
    if action == PICK_UP:
        if not state[HAS_BALL] and state[X] == state[BALL_X] and state[Y] == state[BALL_Y]:
            state[HAS_BALL] = 1
            reward = constants[PICK_REWARD]
    elif constants[HEADING_COUNT] > 1 and action <= TURN_RIGHT:
        state[HEADING] = (heading + 2 * action - 1) & 7
    else:
        direction = (heading + 4 * (action - FORWARD)) & 7 if constants[HEADING_COUNT] > 1 else 2 * action
        state[X] = min(max(state[X] + HEADING_DX[direction], 0.0), constants[WIDTH] - 1)
        state[Y] = min(max(state[Y] + HEADING_DY[direction], 0.0), constants[HEIGHT] - 1)
    if state[HAS_BALL]:
        state[BALL_X] = state[X]
        state[BALL_Y] = state[Y]
        middle = int(constants[WIDTH]) // 2
        if state[Y] == constants[HEIGHT] - 1 and middle - 1 <= state[X] <= middle:
            return constants[GOAL_REWARD], TERMINATED_SUCCESS
    return reward, RUNNING


def get_state_index(constants: Array, state: Array) -> Any:
    width = constants[WIDTH]
    area = constants[WIDTH] * constants[HEIGHT]
    # A held ball is indexed as one additional ball position.
    ball = np.maximum(state[BALL_Y] * width + state[BALL_X], state[HAS_BALL] * area)
    return (ball * area + state[Y] * width + state[X]) * constants[HEADING_COUNT] + state[HEADING]


def _create_reward_field(default: float, title: str, description: str) -> Any:
    return Field(default, ge=-1000, le=1000, title=title, description=description)


class FetchSettings(WorldSettings):
    step_reward: float = _create_reward_field(-1, "Step reward", "The reward for an ordinary step.")
    pick_reward: float = _create_reward_field(5, "Pick-up reward", "The reward for picking up the ball.")
    goal_reward: float = _create_reward_field(20, "Goal reward", "The reward for bringing the ball to the goal.")
    start: str = Field(
        "any",
        max_length=60,
        title="Start",
        description="any, fixed (the top corners), or x,y,heading,ball_x,ball_y.",
    )


class Fetch(FiniteWorld):
    Settings = FetchSettings
    settings: FetchSettings
    base_name = "fetch"
    base_title = "Fetch"
    heading_count = 8
    family = "fetch"
    actions: tuple[Action, ...] = (
        Action("Turn left", "left"),
        Action("Turn right", "right"),
        Action("Forward", "up"),
        Action("Back", "down"),
        Action("Pick up", "use"),
    )
    field_names = ("x", "y", "heading", "ball_x", "ball_y", "held")
    dynamics = Dynamics(reset, step, get_state_index)
    input_types = ("features", "tensor", "pixels")
    is_solved_by_steps = True

    def __init__(self, size: str = "", /, **settings: Any) -> None:
        sides = re.fullmatch(r"(\d{1,4})(?:\s*[x×]\s*(\d{1,4}))?", size or "5")
        if not sides or any(int(side) not in SIDE_LENGTHS for side in sides.groups() if side):
            raise BadInput(f"the board cannot be {size!r}; each side is 2 to 16, as in fetch:8 or fetch:6x3")
        width = int(sides[1])
        height = int(sides[2] or sides[1])
        self.width = width
        self.height = height
        self.presentation = Presentation(
            view_name="fetch", objective="Fetch the ball, carry it to the red goal", aspect_ratio=width / height
        )
        self.name = f"{self.base_name}:{width}x{height}"
        self.title = f"{self.base_title} {width}×{height}"
        self.goal_cells = ((width // 2 - 1, height - 1), (width // 2, height - 1))
        self.n_states = (width * height + 1) * width * height * self.heading_count
        self._apply_settings(settings, compute_grid_step_limit(width, height))
        self._fixed_start_state = self._parse_fixed_start()
        if self._fixed_start_state is not None:
            self.title += ", fixed start"
        rewards = self.settings.step_reward, self.settings.pick_reward, self.settings.goal_reward
        fixed_start = [-1] if self._fixed_start_state is None else self._fixed_start_state
        self.constants = np.array([width, height, self.heading_count, *rewards, *fixed_start], dtype=np.float64)

    def _parse_fixed_start(self) -> Array | None:
        text = self.settings.start.strip().lower()
        if text == "any":
            return None
        if text == "fixed":
            return np.array([0.0, 0, 0, self.width - 1, 0, 0])
        tokens = text.strip("[]()").replace(",", " ").split()
        if all(token.isdecimal() for token in tokens) and (len(tokens) == 5 or tokens[5:] == ["0"]):
            state = np.array([*map(float, tokens[:5]), 0.0])
            if self.is_valid(state[None])[0]:
                return state
        raise BadInput(f"start cannot be {text!r}; give any, fixed, or x,y,heading,ball_x,ball_y on the board")

    def sample_similar_start(self, other: Array, rng: np.random.Generator) -> Array:
        state = self.sample_start(rng)
        state[[BALL_X, BALL_Y]] = other[[BALL_X, BALL_Y]]
        return state

    def list_states(self) -> Array:
        area = self.width * self.height
        ball, robot, heading = np.indices((area + 1, area, self.heading_count), np.int16).reshape(3, -1)
        held = ball == area
        y, x = np.divmod(robot, self.width)
        ball_y, ball_x = np.divmod(np.where(held, robot, ball), self.width)
        return np.stack([x, y, heading, ball_x, ball_y, held], axis=1)

    def list_starts(self) -> tuple[Array, Array]:
        if self._fixed_start_state is not None:
            return self.get_state_indices(self._fixed_start_state[None]), np.ones(1)
        count = (self.width * self.height) ** 2 * self.heading_count
        return np.arange(count), np.full(count, 1 / count)

    def is_valid(self, states: Array) -> Array:
        limits = self.width, self.height, self.heading_count, self.width, self.height, 2
        is_at_ball = (states[:, [X, Y]] == states[:, [BALL_X, BALL_Y]]).all(axis=1)
        return is_integer_below(states, limits) & ((states[:, HAS_BALL] == 0) | is_at_ball)

    def get_encoding(self, name: str) -> Encoding:
        return encodings.create_encoding(name, self.width, self.height, self.goal_cells)

    def build_curriculum(self) -> list[World]:
        sides = range(2, max(self.width, self.height))
        sizes = [f"{min(side, self.width)}x{min(side, self.height)}" for side in sides]
        stages = [("2", "fixed"), *((size, "any") for size in sizes)]
        shared_settings = self.settings.model_dump(exclude={"start"})
        easier_worlds = [type(self)(size, start=start, **shared_settings) for size, start in stages]
        return [*(world for world in easier_worlds if world.describe() != self.describe()), self]


class CompassFetch(Fetch):
    base_name = "fetch-compass"
    base_title = "Compass Fetch"
    heading_count = 1
    actions = (
        Action("Up", "up"),
        Action("Right", "right"),
        Action("Down", "down"),
        Action("Left", "left"),
        Action("Pick up", "use"),
    )
