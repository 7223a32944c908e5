"""The worlds and their exact solvers."""

from typing import Any

from .registry import find_atari_game, open_world
from .validation import BadInput
from .world import FiniteWorld, World
from .world_types import Origin

__all__ = ["BadInput", "FiniteWorld", "World", "make", "open_world"]


def make(world: Origin = "fetch", **settings: Any) -> Any:
    """Return `world` with `settings` as a Gymnasium environment: `make("fetch:8")`, `make("my-maze.toml")`."""
    import gymnasium
    from gymnasium.envs.registration import EnvSpec

    from .world_env import WorldEnv

    entry_point: type[WorldEnv] = WorldEnv
    if find_atari_game(world, settings) is not None:
        from .atari_env import AtariEnv

        entry_point = AtariEnv
    return gymnasium.make(EnvSpec("qscope/World-v0", entry_point), world=world, **settings)
