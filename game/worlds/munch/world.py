"""The Munch world. A board with few enough states is a finite world."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from qscope.core.jit import compile_feature_function
from qscope.core.mdp import (
    MASK_BITS_PER_FIELD,
    TERMINATED_SUCCESS,
    Array,
    Dynamics,
    Encoding,
    NamedFeatures,
    TransitionModel,
    is_terminal,
)
from qscope.game.worlds.observing import is_integer_below
from qscope.game.worlds.specs import Controls, EvaluationSpec, Presentation
from qscope.game.worlds.state_lookup import find_state_indices, get_lookup_states
from qscope.game.worlds.validation import BadInput, create_unknown_name_error, validate_fields
from qscope.game.worlds.world import ArrayWorld, FiniteWorld, World
from qscope.game.worlds.world_types import Action, StepResult, WorldSettings

from . import dynamics as munch_dynamics
from . import encodings, enumeration
from .board import DIRECTION_OFFSETS, DOT, GHOST, WALL, Board, parse_board
from .dynamics import FIRST_GHOST, GHOST_SIZE, HEADING, SCARED_TIMER, WIN_REWARD

BOARD_PATHS = {path.stem[3:]: path for path in sorted((Path(__file__).parents[3] / "assets" / "boards").glob("*.toml"))}
STEPS_PER_DOT = 3  # ensures that the step limit allows a success
STATE_FORMAT = '{"player": [x, y], "ghosts": [[x, y, heading, scared], …], "dots": [[x, y], …], "powers": [[x, y], …]}'


class MunchSettings(WorldSettings):
    chase: float = Field(
        0, ge=0, le=1, title="Chase", description="The probability that a ghost moves toward the player."
    )


class Munch(ArrayWorld):
    Settings = MunchSettings
    family = "munch"
    actions = (Action("Up", "up"), Action("Right", "right"), Action("Down", "down"), Action("Left", "left"))
    dynamics = Dynamics(munch_dynamics.reset, munch_dynamics.step, munch_dynamics.get_state_index)
    input_types = ("planes",)
    gamma = 0.97
    n_states = 0
    has_named_features = True
    evaluation = EvaluationSpec(
        is_score_based=True,
        solved_success_rate=0.8,
        max_terminal_reward=WIN_REWARD,
        eval_episodes=200,
        quick_eval_episodes=40,
    )

    @classmethod
    def from_variant(cls, board_name: str, /, **settings: Any) -> World:
        board_name = board_name or "classic"
        if board_name not in BOARD_PATHS:
            raise create_unknown_name_error("board", board_name, BOARD_PATHS)
        return open_board(
            parse_board(tomllib.loads(BOARD_PATHS[board_name].read_text("utf-8"))), f"munch:{board_name}", settings
        )

    def __init__(self, board: Board, name: str, constants: Array, settings: dict[str, Any]) -> None:
        self.spec = board
        self.name = name
        self.title = board.name
        self.constants = constants
        self._apply_settings({**settings, "chase": board.chase}, max(1000, STEPS_PER_DOT * board.map.count(DOT)))
        self.wall_mask = np.array([[letter == WALL for letter in row] for row in board.rows])
        self.height, self.width = self.wall_mask.shape
        self._bit_cells = munch_dynamics.list_bit_cells(board)
        self._bits_offset = FIRST_GHOST + GHOST_SIZE * board.map.count(GHOST)
        self._dot_bit_count = int(constants[munch_dynamics.DOT_WORD_COUNT]) * MASK_BITS_PER_FIELD
        ghost_fields = ("x", "y", "heading", "scared")
        self.field_names = (
            *ghost_fields[:2],
            *(f"ghost{ghost + 1}_{field}" for ghost in range(board.map.count(GHOST)) for field in ghost_fields),
            *(
                f"{'dots' if bit < self._dot_bit_count else 'powers'}{bit // MASK_BITS_PER_FIELD + 1}"
                for bit in range(0, len(self._bit_cells), MASK_BITS_PER_FIELD)
            ),
        )
        self.initial_state = self.sample_start(np.random.default_rng(0))

    # These two dataclasses hold bound methods, so storing them would create a reference cycle.

    @property
    def controls(self) -> Controls:  # type: ignore[override]
        return Controls(steps_per_second=6.0, initial_speed=1.0, has_buffered_steering=True, can_move=self.can_move)

    @property
    def presentation(self) -> Presentation:  # type: ignore[override]
        return Presentation(
            view_name="munch",
            objective="Eat every dot. Dodge the ghosts",
            aspect_ratio=self.width / self.height,
            format_status=self.format_status,
            get_sound_event=self.get_sound_event,
        )

    @property
    def is_integer(self) -> tuple[bool, ...]:
        return (True,) * len(self.field_names)

    @property
    def bounds(self) -> tuple[Array, Array]:
        ghost_count = len(self.get_ghosts(self.initial_state))
        words = self.initial_state[self._bits_offset :]
        lows = np.array([0, 0, *[0, 0, munch_dynamics.NO_HEADING, 0] * ghost_count, *0 * words], int)
        ghost_highs = self.width - 1, self.height - 1, 3, munch_dynamics.SCARED_STEPS
        return lows, np.array([*ghost_highs[:2], *ghost_highs * ghost_count, *words], int)

    @property
    def named_features(self) -> NamedFeatures:
        return NamedFeatures(
            encodings.FEATURE_TITLES, compile_feature_function(encodings.compute_features), self.constants
        )

    def get_encoding(self, name: str) -> Encoding:
        return encodings.create_plane_encoding(self.constants)

    @property
    def _lookup(self) -> Array:
        return self.constants[int(self.constants[munch_dynamics.LOOKUP_OFFSET]) :]

    def get_state_indices(self, states: Array) -> Array:
        return find_state_indices(self._lookup, states)

    def get_ghosts(self, state: Array) -> Array:
        """Return a view of `state` with one row per ghost."""
        return state[FIRST_GHOST : self._bits_offset].reshape(-1, GHOST_SIZE)

    def get_dots_and_powers(self, state: Array) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
        """Return the cells of the remaining dots and power dots in `state`."""
        set_bits = np.flatnonzero(
            state[self._bits_offset :, None].astype(int) >> np.arange(MASK_BITS_PER_FIELD) & 1
        ).tolist()
        cells: Sequence[Any] = self._bit_cells
        dots = [cells[bit] for bit in set_bits if bit < self._dot_bit_count]
        return dots, [cells[bit] for bit in set_bits[len(dots) :]]

    def can_move(self, state: Array, action: int) -> bool:
        cell = munch_dynamics.get_cell(self.constants, state, 0)
        return bool(munch_dynamics.get_cell_field(self.constants, cell, munch_dynamics.NEXT_CELL + action) != cell)

    def get_sound_event(self, previous_observation: Array, next_state: Array, status: int) -> str:
        if is_terminal(status):
            return "won" if status == TERMINATED_SUCCESS else "caught"
        dots, powers = self.get_dots_and_powers(previous_observation)
        dots_left, powers_left = self.get_dots_and_powers(next_state)
        if self.find_eaten_ghosts(previous_observation, next_state):
            return "ghost"
        if len(powers_left) < len(powers):
            return "power"
        return "dot" if len(dots_left) < len(dots) else ""

    def find_eaten_ghosts(self, state: Array, next_state: Array) -> list[int]:
        """Return the indices of the ghosts eaten between `state` and `next_state`.

        Such a ghost's scared timer has dropped to 0 from above 1.
        """
        has_eaten_power = len(self.get_dots_and_powers(next_state)[1]) < len(self.get_dots_and_powers(state)[1])
        scared_steps = np.where(has_eaten_power, munch_dynamics.SCARED_STEPS, self.get_ghosts(state)[:, SCARED_TIMER])
        return np.flatnonzero((scared_steps > 1) & (self.get_ghosts(next_state)[:, SCARED_TIMER] == 0)).tolist()

    def format_status(self, state: Array, step_count: int, score: float) -> str:
        dot_count = len(self.get_dots_and_powers(state)[0])
        noun = "dot" if dot_count == 1 else "dots"
        return f"score {score:,.0f}   {dot_count:,} {noun} left".replace("-", "−")

    def is_valid(self, states: Array) -> Array:
        lows, highs = self.bounds
        valid = is_integer_below(states - lows, (highs - lows + 1).tolist())
        safe_states = np.where(valid[:, None], states, self.initial_state).astype(np.int64)
        valid &= ~(safe_states[:, self._bits_offset :] & ~highs[self._bits_offset :]).any(axis=1)
        for offset in 0, *range(FIRST_GHOST, self._bits_offset, GHOST_SIZE):
            valid &= ~self.wall_mask[safe_states[:, offset + 1], safe_states[:, offset]]
        floor = np.pad(~self.wall_mask, 1)
        # A ghost with a heading must have come from a floor cell.
        for offset in range(FIRST_GHOST, self._bits_offset, GHOST_SIZE):
            dx, dy = np.array([*DIRECTION_OFFSETS, (0, 0)])[safe_states[:, offset + HEADING]].T
            valid &= floor[safe_states[:, offset + 1] + 1 - dy, safe_states[:, offset] + 1 - dx]
        return valid

    def parse_state(self, value: Any) -> Array:
        if not isinstance(value, dict):  # the flat observation of the Gymnasium environment
            if isinstance(value, list) and len(value) == len(self.field_names):
                return super().parse_state(value)
            raise BadInput(f"invalid state {value!r:.60} of {self.title}; expected {STATE_FORMAT}")
        try:
            item_cells = [{*map(tuple, value[name])} for name in ("dots", "powers")]
            bits = [cell in item_cells[bit >= self._dot_bit_count] for bit, cell in enumerate(self._bit_cells)]
            has_valid_shape = len(value["player"]) == 2 and all(len(ghost) == GHOST_SIZE for ghost in value["ghosts"])
            numbers = [*value["player"], *(number for ghost in value["ghosts"] for number in ghost)]
        except (KeyError, TypeError):
            has_valid_shape = False
        if not has_valid_shape or len(numbers) != self._bits_offset or sum(bits) != sum(map(len, item_cells)):
            raise BadInput(
                f"invalid state {value!r:.60} of {self.title}; "
                f"expected {STATE_FORMAT}, with this board's ghost count and dot positions"
            )
        return super().parse_state([*numbers, *munch_dynamics.pack_bits(bits).tolist()])

    def to_jsonable_state(self, state: Array) -> Any:
        dots, powers = ([[*cell] for cell in cells] for cells in self.get_dots_and_powers(state))
        ghosts = self.get_ghosts(state).astype(int).tolist()
        return {"player": state[:2].astype(int).tolist(), "ghosts": ghosts, "dots": dots, "powers": powers}

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "plan": self.spec.to_dict(), "listed": self.is_finite}


class FiniteMunch(Munch, FiniteWorld):
    """A Munch world with enumerated states. The last row represents all others, including terminal states."""

    family = "munch-finite"

    def __init__(self, board: Board, name: str, constants: Array, settings: dict[str, Any]) -> None:
        super().__init__(board, name, constants, settings)
        self.n_states = len(self.list_states())

    def list_states(self) -> Array:
        return get_lookup_states(self._lookup)

    def get_representative_states(self) -> Array:
        return self.states[:-1]

    def list_starts(self) -> tuple[Array, Array]:
        return np.zeros(1, int), np.ones(1)

    def compute_transitions(self) -> TransitionModel:
        return enumeration.tabulate_transitions(self.constants, self._lookup)

    def get_most_likely_step(self, state: Array, action: int) -> tuple[StepResult, bool]:
        return self.step(state, action, 0.5), not len(self.get_ghosts(state))


def open_board(board: Board, name: str, settings: dict[str, Any], max_states: int = enumeration.MAX_STATES) -> Munch:
    """Create the world `name` from `board` and `settings`. It is finite if it has at most `max_states` states."""
    if "chase" in settings:
        board = validate_fields(Board, {**board.to_dict(), "chase": settings["chase"]})
    world = Munch(board, name, munch_dynamics.build_constants(board), settings)
    if not max_states:
        return world
    lookup = enumeration.enumerate_states(board, world.constants, world.initial_state, max_states)
    return world if lookup is None else FiniteMunch(board, name, np.append(world.constants[:-1], lookup), settings)
