"""Reward design: the player places rewards on a maze, so that a trained agent follows a given route."""

import string
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from qscope.agents.common.policy import Policy
from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS
from qscope.game.viewmodels.formatting import format_count
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.maze.spec import DIRECTIONS, FLOOR, START, parse_maze_spec
from qscope.game.worlds.maze.world import Maze

from .content_files import TomlModel
from .reward_text import format_reward

Cell = tuple[int, int]
PlacedRewards = Mapping[Cell, float]
MAX_REWARD_VALUES = 6
MAX_REWARD_COUNT = 99
DIRECTION_BY_LETTER = {direction[0].upper(): direction for direction in DIRECTIONS}


class RewardDesignConfig(TomlModel):
    """The `rewards` table of a level's `[train]` table."""

    route: str = Field(max_length=2000)
    count: int = Field(ge=1, le=MAX_REWARD_COUNT)
    values: list[Annotated[float, Field(ge=-1e6, le=1e6)]] = Field(min_length=1, max_length=MAX_REWARD_VALUES)

    @field_validator("route")
    @classmethod
    def _normalize_route(cls, route: str) -> str:
        letters = "".join(route.upper().replace(",", " ").split())
        if not letters or not set(letters) <= DIRECTION_BY_LETTER.keys():
            raise ValueError('it must be one letter U, R, D or L for each move, as in "RRDD"')
        return letters

    @field_validator("values")
    @classmethod
    def _remove_duplicates(cls, values: list[float]) -> list[float]:
        return list(dict.fromkeys(values))


class RouteResult(NamedTuple):
    fraction: float  # of the route's moves, which the greedy policy makes before its first deviation
    verdict: str  # empty if it follows the whole route


def _get_cell(state: Any) -> Cell:
    return int(state[0]), int(state[1])


class RewardDesign:
    """The rules of `spec` on the maze `world`. Construction raises BadInput if they do not apply to it."""

    def __init__(self, world: World, spec: RewardDesignConfig) -> None:
        if not isinstance(world, Maze):
            raise BadInput(f"train.rewards requires a maze, not {world.title}")
        if world.spec.slip or world.spec.change or any(world.spec.wind) or world.spec.map.count(START) > 1:
            raise BadInput("train.rewards requires a maze with one start, and without slip, wind or [[change]]")
        self.maze = world
        self.spec = spec
        self.route = self._trace_route()
        symbols = [symbol for symbol in string.ascii_uppercase + string.digits[2:] if symbol not in world.spec.legend]
        if len(symbols) < len(spec.values):
            raise BadInput("the maze's [cells] leave too few letters for train.rewards.values")
        self._symbol_by_value = dict(zip(spec.values, symbols, strict=False))

    def _trace_route(self) -> tuple[Cell, ...]:
        maze = self.maze
        cells = [_get_cell(np.argwhere(maze.symbols == START)[0, ::-1])]
        status = RUNNING
        for move_number, letter in enumerate(self.spec.route, 1):
            direction = DIRECTION_BY_LETTER[letter]
            if status != RUNNING:
                raise BadInput(f"train.rewards.route continues after move {move_number - 1}, which ends the episode")
            if direction not in maze.spec.actions:
                raise BadInput(f"move {move_number} of train.rewards.route is {direction}, which the maze disallows")
            state, _, status = maze.step(np.array(cells[-1], float), maze.spec.actions.index(direction))
            if _get_cell(state) in cells:
                problem = "is blocked" if _get_cell(state) == cells[-1] else "returns to an earlier cell"
                raise BadInput(f"move {move_number} of train.rewards.route, {direction}, {problem}")
            cells.append(_get_cell(state))
        if status != TERMINATED_SUCCESS:
            raise BadInput(f"train.rewards.route ends at {list(cells[-1])}, which is not a goal")
        return tuple(cells)

    def find_violation(self, rewards: PlacedRewards) -> str:
        """Return the rule that `rewards` break, or an empty string if they are allowed."""
        maze = self.maze
        for (x, y), value in rewards.items():
            is_inside = 0 <= x < maze.width and 0 <= y < maze.height
            if not (is_inside and maze.symbols[y, x] in (FLOOR, "F")):
                return f"a reward needs a floor cell, and [{x}, {y}] is not one"
            if value not in self.spec.values:
                return f"{value:g} is not one of train.rewards.values"
        if len(rewards) > self.spec.count:
            return f"this level allows {format_count(self.spec.count, 'reward')} at most"
        return ""

    def build_world(self, rewards: PlacedRewards) -> Maze:
        """Return the maze with `rewards`, each in place of its cell's step reward. Raise BadInput if disallowed."""
        if violation := self.find_violation(rewards):
            raise BadInput(violation)
        if not rewards:
            return self.maze
        values = self.maze.spec.to_dict()
        symbols = self.maze.symbols.copy()
        for (x, y), value in rewards.items():
            symbols[y, x] = self._symbol_by_value[value]
            values["cells"][self._symbol_by_value[value]] = {"reward": value}
        spec = parse_maze_spec({**values, "map": "\n".join(map("".join, symbols))})
        return Maze(spec, **self.maze.settings.model_dump())

    def read_rewards(self, world: World) -> PlacedRewards | None:
        """Return the rewards from which `build_world` builds `world`, or None if there are none."""
        if not isinstance(world, Maze):
            return None
        rewards = {
            (x, y): value
            for value, symbol in self._symbol_by_value.items()
            for y, x in np.argwhere(world.symbols == symbol).tolist()
        }
        if self.find_violation(rewards):
            return None
        expected_world = self.build_world(rewards)
        return rewards if (expected_world.spec, expected_world.settings) == (world.spec, world.settings) else None

    def evaluate_policy(self, world: World, policy: Policy) -> RouteResult:
        """Compare the route with the greedy path of `policy` in `world`, a result of `build_world`."""
        cells = [self.route[0]]
        rewards = []
        status = RUNNING
        while status == RUNNING and cells[-1] not in cells[:-1]:
            state = np.array(cells[-1], float)
            action = int(policy(state[None])[0].argmax())
            state, low_reward, status = world.step(state, action, 0.25)
            high_reward = world.step(np.array(cells[-1], float), action, 0.75).reward
            cells.append(_get_cell(state))
            rewards.append((low_reward + high_reward) / 2)  # the mean over both signs of the reward noise
        move_count = next((index for index, cell in enumerate(self.route[1:]) if cells[index + 1] != cell), None)
        if move_count is None:
            return RouteResult(1.0, "")
        verdict = f"It leaves the route at move {move_count + 1}, and "
        if status == RUNNING:
            verdict = _describe_loop(rewards[cells.index(cells[-1]) :])
        elif status == TERMINATED_SUCCESS:
            verdict += f"reaches a goal in {format_count(len(rewards), 'move')}."
        else:
            verdict += "ends its episode without a win."
        return RouteResult(move_count / len(self.spec.route), verdict)


def _describe_loop(rewards: Sequence[float]) -> str:
    if max(rewards) > 0:
        return f"Reward hacking: it loops to collect the {format_reward(max(rewards))} for ever, and never finishes."
    return "It is stuck in a loop: by its Q-values, going on is worse than staying."
