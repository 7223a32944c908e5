"""The formats of agent files, and the loader of those that hold a policy without a run."""

from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from qscope.agents.common.policy import Policy
from qscope.core.mdp import Array
from qscope.core.paths import PYTHON_SUFFIXES
from qscope.game.worlds import World

from . import onnx_agent
from .user_agent import UserAgent

WorldDescription = dict[str, Any]


class AgentFormat(Enum):
    SAVE = auto()
    ONNX = auto()
    PYTHON = auto()


class LoadedAgent(NamedTuple):
    name: str
    world: World
    policy: Policy
    gamma: float
    visit_counts: Array | None = None


def get_agent_format(path: Path) -> AgentFormat:
    """Return the format of the agent file `path` by its suffix. A save may have any other suffix."""
    formats = dict.fromkeys(PYTHON_SUFFIXES, AgentFormat.PYTHON) | {onnx_agent.SUFFIX: AgentFormat.ONNX}
    return formats.get(path.suffix.lower(), AgentFormat.SAVE)


def load_agent_file(path: Path, select_world: Callable[[WorldDescription | None], World]) -> LoadedAgent:
    """Load the Python or ONNX agent at `path` for the world that `select_world` returns.

    `select_world` receives the description of the world that the file was exported from, or None if it has none.
    A Python agent is a UserAgent, which may still be loading.
    """
    if get_agent_format(path) is AgentFormat.PYTHON:
        world = select_world(None)
        return LoadedAgent(path.name, world, UserAgent(path, world), world.gamma)
    model = onnx_agent.open_model(path)
    world = select_world(onnx_agent.read_world_description(model))
    gamma = onnx_agent.read_gamma(model, world.gamma)
    return LoadedAgent(path.name, world, onnx_agent.OnnxAgent(model, path, world), gamma)
