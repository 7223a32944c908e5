"""The formats in which a user's learner may receive the states of a world, each with its Gymnasium spaces."""

import math
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from qscope.agents.user.world_view import State, StateFormat
from qscope.game.worlds import World
from qscope.game.worlds.gymnasium.runtime.spaces import list_fields, list_subspaces
from qscope.game.worlds.gymnasium.world import GymWorld

MAX_TABLE_CELLS = 2_000_000  # no larger shape is offered to a constructor


class _StateIndexer:
    """Maps a state to its row in the world's Q-table."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._indices: dict[State, int] = {}

    def __call__(self, state: State) -> int:
        index = self._indices.get(state)
        if index is None:
            padding = (0,) * (self._world.state_size - len(state))  # for the bits of an action mask
            index = int(self._world.get_state_indices(np.array([state + padding], float))[0])
            if self._world.is_finite:
                self._indices[state] = index
        return index


def _take_observation(space: spaces.Space[Any], fields: list[Any]) -> Any:
    """Remove one observation of `space` from the start of `fields`, and return it as the environment does."""
    if isinstance(space, spaces.Tuple):
        return tuple(_take_observation(subspace, fields) for _, subspace in list_subspaces(space))
    if isinstance(space, spaces.Dict):
        return {key: _take_observation(subspace, fields) for key, subspace in list_subspaces(space)}
    if isinstance(space, spaces.Discrete):
        return fields.pop(0)
    shape = space.shape or ()
    return np.array([fields.pop(0) for _ in range(math.prod(shape))], space.dtype).reshape(shape)


def _convert_to_observation(space: spaces.Space[Any], state: State) -> Any:
    return _take_observation(space, list(state))


def _get_table_shape(space: spaces.Space[Any]) -> tuple[int, ...]:
    """Return the shape of an array that each tuple of the fields of `space` indexes, or () if there is none."""
    fields = list_fields(space)
    if not all(field.is_integer and math.isfinite(field.high - field.low) for field in fields):
        return ()
    shape = tuple(int(field.high - min(field.low, 0)) + 1 for field in fields)
    return shape if math.prod(shape) <= MAX_TABLE_CELLS else ()


def create_formats(space: spaces.Space[Any], action_count: int) -> list[StateFormat]:
    """Return the formats of an observation of `space`, in a world with `action_count` actions, in order of preference.

    A tuple of the fields comes before an array or a dict, since it can be a key and an index too.
    """
    action_space = spaces.Discrete(action_count)
    shape = _get_table_shape(space)
    if isinstance(space, spaces.Discrete):
        return [StateFormat("integer", itemgetter(0), space, action_space, int(space.n), shape)]
    count = math.prod(shape) if shape else len(list_fields(space))
    return [
        StateFormat("tuple", tuple, space, action_space, count, shape),
        StateFormat("observation", partial(_convert_to_observation, space), space, action_space, count, shape),
    ]


def _create_observation_space(world: World) -> spaces.Space[Any]:
    if isinstance(world, GymWorld):
        return world.pool.observation_space
    if bounds := world.bounds:
        return spaces.MultiDiscrete(bounds[1] - bounds[0] + 1, start=bounds[0])
    lows, highs = world.extent or (-np.inf, np.inf)
    return spaces.Box(lows, highs, (len(world.field_names),), np.float64)


def list_state_formats(world: World, prefers_index: bool) -> Sequence[StateFormat]:
    """Return the formats of the states of `world`, in order of preference.

    The row index of the world's own Q-table is the last. With `prefers_index`, it is the first on a built-in world.
    """
    formats = create_formats(_create_observation_space(world), world.n_actions)
    if world.n_states:
        index_format = StateFormat(
            "index",
            _StateIndexer(world),
            spaces.Discrete(world.n_states),
            formats[0].action_space,
            world.n_states,
            (world.n_states,),
        )
        is_first = prefers_index and not isinstance(world, GymWorld)
        formats.insert(0 if is_first else len(formats), index_format)
    return formats
