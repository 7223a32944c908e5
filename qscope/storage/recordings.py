"""Recordings: one episode, stored as its initial state and each step's action and noise value."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from qscope.agents.common.policy import Arrays
from qscope.core.mdp import RUNNING, Array
from qscope.game.worlds import World
from qscope.game.worlds.world_types import Origin, State

from . import container
from .container import FileSummary, HeaderModel, WorldHeader, create_corrupt_file_error

SUFFIX = ".qplay"
FILE_TYPE = "recording"
MAX_PLAYER_NAME_LENGTH = 300


@dataclass(frozen=True, eq=False)
class Recording:
    """One episode, which `world.step(state, action, noise)` replays from `initial_state`."""

    world: World
    player: str
    initial_state: State
    actions: tuple[int, ...]
    noises: tuple[float, ...]
    q_values: tuple[tuple[float, ...], ...] | None = None  # the Q-values shown before each action


class _Header(HeaderModel):
    world: WorldHeader
    player: str = Field(max_length=MAX_PLAYER_NAME_LENGTH)


def write_recording(path: Path, recording: Recording) -> None:
    world = recording.world
    step_count = len(recording.actions)
    player = recording.player.encode(errors="replace").decode()[:MAX_PLAYER_NAME_LENGTH]
    arrays: dict[str, Array] = {
        "start": np.array(world.pack_start(recording.initial_state), np.float64),
        "actions": np.array(recording.actions, np.int64),
        "lucks": np.array(recording.noises, np.float64),
    }
    if recording.q_values is not None:
        arrays["values"] = np.array(recording.q_values, np.float64).reshape(-1, world.n_actions)
    score = _compute_return(_parse_recording(world, player, arrays))
    summary = FileSummary(world=world.title, learner=player, score=score, steps=step_count)
    container.write_container(path, FILE_TYPE, summary, {"world": world.serialize(), "player": player}, arrays)


def read_recording(path: Path, trusted_origin: Origin | None = None) -> Recording:
    """Read and validate the recording at `path`. Only the world `trusted_origin` may import a module."""
    with container.prefix_errors_with_path(path):
        header, arrays, _ = container.read_container(path, FILE_TYPE, _Header)
        recording = _parse_recording(header.world.restore_world(trusted_origin), header.player, arrays)
        _compute_return(recording)
        return recording


def _parse_recording(world: World, player: str, arrays: Arrays) -> Recording:
    step_count = arrays["actions"].size if "actions" in arrays else 0
    expected_layouts: dict[str, tuple[tuple[int, ...], str]] = {
        "start": ((arrays["start"].size if "start" in arrays else 0,), "f8"),
        "actions": ((step_count,), "i8"),
        "lucks": ((step_count,), "f8"),
    }
    if "values" in arrays:
        expected_layouts["values"] = (step_count, world.n_actions), "f8"
    for name, layout in expected_layouts.items():
        if name not in arrays or (arrays[name].shape, arrays[name].dtype) != layout or np.isnan(arrays[name]).any():
            raise create_corrupt_file_error(f"its {name} array is invalid for {world.title}")
    start = world.unpack_start(arrays["start"])
    actions = arrays["actions"]
    noises = arrays["lucks"]
    if start is None:
        raise create_corrupt_file_error(f"its start is not a state of {world.title}")
    if not ((actions >= 0) & (actions < world.n_actions) & (noises >= 0) & (noises < 1)).all():
        raise create_corrupt_file_error("an action or its noise value is out of range")
    values = tuple(map(tuple, arrays["values"].tolist())) if "values" in arrays else None
    return Recording(world, player, start, tuple(actions.tolist()), tuple(noises.tolist()), values)


def _compute_return(recording: Recording) -> float:
    """Replay `recording` and return its undiscounted return. Raise BadInput if it has steps after the episode's end."""
    state = recording.initial_state
    status = RUNNING
    episode_return = 0.0
    for action, noise in zip(recording.actions, recording.noises, strict=True):
        if status != RUNNING:
            raise create_corrupt_file_error("it has steps after its episode ended")
        state, reward, status = recording.world.step(state, action, noise)
        episode_return += reward
    return episode_return
