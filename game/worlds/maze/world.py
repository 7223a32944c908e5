"""Mazes: gridworlds of floor, wall and reward cells, with slip, wind and reward noise."""

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from qscope.core.jit import inlined
from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS, Array, Dynamics, Encoding, EnvBatch, encode_one_hot
from qscope.game.worlds.observing import is_integer_below
from qscope.game.worlds.specs import Presentation
from qscope.game.worlds.validation import validate_fields
from qscope.game.worlds.world import FiniteWorld, World
from qscope.game.worlds.world_types import Action, compute_grid_step_limit

from .spec import DIRECTIONS, GOAL, START, WALL, MazeSpec, TranslatedMazeSpec

# Layout of the constants: these six fields, each action's direction, (type, reward, wind) for each cell, and the cell
# index of each start.
WIDTH, HEIGHT, SLIP, REWARD_NOISE, START_COUNT, STARTS_OFFSET, DIRECTIONS_OFFSET = range(7)
CELLS_OFFSET = DIRECTIONS_OFFSET + len(DIRECTIONS)
CELL_TYPE, REWARD, WIND = range(3)
# Any other cell type is the step status on entering the cell.
WALL_CELL = -1
RESTART_CELL = -2
DIRECTION_DX = (0, 1, 0, -1)
DIRECTION_DY = (-1, 0, 1, 0)
MAX_ONE_HOT_CELLS = 400
GAMMA_CANDIDATES = (0.95, 0.99, 0.995, 0.999, 0.9999)
MIN_LONG_PATH_STEPS = 45  # from this length on, the first of GAMMA_CANDIDATES is too small


@inlined
def _get_cell_field(constants: Array, x: int, y: int, field: int) -> float:
    return constants[CELLS_OFFSET + 3 * (y * int(constants[WIDTH]) + x) + field]


@inlined
def _compute_next_position(constants: Array, x: int, y: int, direction: int) -> tuple[int, int]:
    next_x = x + DIRECTION_DX[direction]
    next_y = y + DIRECTION_DY[direction]
    is_inside = 0 <= next_x < constants[WIDTH] and 0 <= next_y < constants[HEIGHT]
    return (
        (next_x, next_y) if is_inside and _get_cell_field(constants, next_x, next_y, CELL_TYPE) != WALL_CELL else (x, y)
    )


@inlined
def _move_to_start(constants: Array, state: Array, noise: float) -> None:
    start_index = min(int(noise * constants[START_COUNT]), int(constants[START_COUNT]) - 1)
    state[1], state[0] = divmod(int(constants[int(constants[STARTS_OFFSET]) + start_index]), int(constants[WIDTH]))


def reset(constants: Array, state: Array, noise: Array) -> None:
    _move_to_start(constants, state, noise[0])


def step(constants: Array, state: Array, action: int, noise: float) -> tuple[float, int]:
    # `noise` samples the reward noise's sign, the slip and the restart; it is rescaled to [0, 1) after each.
    is_noise_positive = noise >= 0.5
    action = int(constants[DIRECTIONS_OFFSET + action])
    noise = 2 * noise - is_noise_positive
    slip = constants[SLIP]
    if noise < slip:
        slips_right = noise >= slip / 2
        action = (action + (1 if slips_right else 3)) & 3
        noise = 2 * noise / slip - slips_right
    else:
        noise = (noise - slip) / (1 - slip)
    x = int(state[0])
    y = int(state[1])
    wind = int(_get_cell_field(constants, x, y, WIND))
    x, y = _compute_next_position(constants, x, y, action)
    for _ in range(abs(wind)):
        x, y = _compute_next_position(constants, x, y, 0 if wind > 0 else 2)
    state[0] = x
    state[1] = y
    cell_type = int(_get_cell_field(constants, x, y, CELL_TYPE))
    reward = _get_cell_field(constants, x, y, REWARD)
    if cell_type >= TERMINATED:
        return reward, cell_type
    if cell_type == RESTART_CELL:
        _move_to_start(constants, state, noise)
    return reward + (constants[REWARD_NOISE] if is_noise_positive else -constants[REWARD_NOISE]), RUNNING


def get_state_index(constants: Array, state: Array) -> Any:
    return state[1] * constants[WIDTH] + state[0]


class Maze(FiniteWorld):
    field_names = ("x", "y")
    dynamics = Dynamics(reset, step, get_state_index)

    def __init__(self, spec: MazeSpec, name: str = "maze", /, **settings: Any) -> None:
        if overrides := {key: settings.pop(key) for key in sorted(settings.keys() & {"step_reward", "slip"})}:
            spec = validate_fields(type(spec), {**dict(spec), **overrides})
        self.actions = tuple(Action(direction.capitalize(), direction) for direction in spec.actions)
        self.action_directions = [DIRECTIONS.index(direction) for direction in spec.actions]
        self.spec = spec
        self.name = name
        self.title = spec.name
        self.symbols = np.array([list(row) for row in spec.rows])
        self.height, self.width = self.symbols.shape
        self.n_states = self.symbols.size
        self.presentation = Presentation(
            view_name="maze", objective="Reach the goal", aspect_ratio=self.width / self.height
        )
        self._apply_settings(settings, compute_grid_step_limit(self.width, self.height))
        self.cell_types = np.zeros(self.symbols.shape)
        rewards = np.zeros(self.symbols.shape)
        for letter, cell in spec.legend.items():
            reward = spec.step_reward if cell.reward is None else cell.reward
            cell_type = RESTART_CELL if cell.restarts else RUNNING
            if cell.ends:
                cell_type = TERMINATED_SUCCESS if letter == GOAL or reward > 0 else TERMINATED
            self.cell_types[self.symbols == letter] = WALL_CELL if letter == WALL else cell_type
            rewards[self.symbols == letter] = reward
        self.evaluation = replace(
            self.evaluation, max_terminal_reward=float(rewards[self.cell_types == TERMINATED_SUCCESS].max(initial=0))
        )
        wind = np.broadcast_to(spec.wind or 0, self.symbols.shape)
        self._start_indices = np.flatnonzero(self.symbols == START)
        header = (
            self.width,
            self.height,
            spec.slip,
            spec.reward_noise,
            len(self._start_indices),
            CELLS_OFFSET + 3 * self.n_states,
        )
        cells = np.stack([self.cell_types, rewards, wind], -1).ravel()
        # Reserve one entry per cell, so that the constants of every phase have the same size.
        starts = np.resize(self._start_indices, self.n_states)
        self.constants = np.concatenate([header, np.resize(self.action_directions, len(DIRECTIONS)), cells, starts])
        self.noise_outcomes = self._list_noise_outcomes()
        # A cell that is open in any map is a valid state in all, since a map change may put a wall on the agent.
        maps = [spec.map, *(change.map for change in spec.change)]
        self._open_cell_mask: Any = np.array(
            [[letter != WALL for letter in map_text if letter != "\n"] for map_text in maps]
        ).any(axis=0)

    @cached_property
    def phases(self) -> dict[int, World]:
        phases: dict[int, World] = {}
        for change in self.spec.change:
            spec = self.spec.apply_change(change).model_copy(update={"gamma": self.gamma})
            phase = Maze(spec, self.name, **self.settings.model_dump())
            phases[change.step] = phase
            phase._open_cell_mask = self._open_cell_mask
        return phases

    def get_notes(self) -> list[str]:
        return [self.spec.reading] if isinstance(self.spec, TranslatedMazeSpec) else []

    def create_envs(self, count: int) -> EnvBatch:
        envs = super().create_envs(count)
        envs.constants = self.constants.copy()  # a map change overwrites them
        return envs

    def get_nonterminal_mask(self) -> Array:
        return self.cell_types.ravel() == RUNNING

    @cached_property
    def max_goal_distance(self) -> int:
        """The shortest path length from the starts to the farthest goal, considering only walls and terminal cells."""
        floor, goals = (
            np.pad(self.cell_types == cell_type, 1).ravel().tolist() for cell_type in (RUNNING, TERMINATED_SUCCESS)
        )
        frontier = np.flatnonzero(np.pad(self.symbols == START, 1)).tolist()
        visited = set(frontier)
        distance = 0
        max_distance = 0
        row_stride = self.width + 2
        while frontier:
            neighbours = {cell + offset for cell in frontier for offset in (-row_stride, 1, row_stride, -1)} - visited
            visited |= neighbours
            frontier = [cell for cell in neighbours if floor[cell]]
            distance = distance + 1
            max_distance = distance if any(goals[cell] for cell in neighbours) else max_distance
        return max_distance

    @property
    def family(self) -> str:  # type: ignore[override]
        return "labyrinth" if self.max_goal_distance >= MIN_LONG_PATH_STEPS else "table"

    @property
    def gamma(self) -> float:  # type: ignore[override]
        """The specified discount factor, or the smallest candidate that keeps 0.1 of the goal reward at the start."""
        if self.spec.gamma is not None:
            return self.spec.gamma
        return next(gamma for gamma in GAMMA_CANDIDATES if gamma**self.max_goal_distance >= 0.1)

    def _list_noise_outcomes(self) -> list[tuple[float, float]]:
        slip = self.spec.slip
        sign_count = 2 if self.spec.reward_noise else 1
        slip_intervals = [
            (low, probability)
            for low, probability in ((0, slip / 2), (slip / 2, slip / 2), (slip, 1 - slip))
            if probability
        ]
        start_count = len(self._start_indices) if (self.cell_types == RESTART_CELL).any() else 1
        return [
            ((sign + low + probability * (start_index + 0.5) / start_count) / 2, probability / sign_count / start_count)
            for sign, (low, probability), start_index in product(range(sign_count), slip_intervals, range(start_count))
        ]

    def list_states(self) -> Array:
        return np.indices(self.symbols.shape).reshape(2, -1).T[:, ::-1]

    def list_starts(self) -> tuple[Array, Array]:
        return self._start_indices, np.full(len(self._start_indices), 1 / len(self._start_indices))

    def is_valid(self, states: Array) -> Array:
        valid = is_integer_below(states, (self.width, self.height))
        valid[valid] = self._open_cell_mask[self.get_state_indices(states[valid])]
        return valid

    def get_encoding(self, name: str) -> Encoding:
        if self.n_states <= MAX_ONE_HOT_CELLS:
            cells = [self.n_states]
            return Encoding(
                (self.n_states,),
                lambda states: encode_one_hot(self.get_state_indices(states)[:, None], cells),
                segments=(("cell", self.n_states),),
            )
        sides = [self.width, self.height]
        segments = tuple(zip(self.field_names, sides, strict=True))
        return Encoding((sum(sides),), lambda states: encode_one_hot(states, sides), segments=segments)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "plan": self.spec.to_dict()}
