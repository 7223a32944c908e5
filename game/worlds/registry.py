"""Creation of worlds from names, files and stored descriptions."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .classic_control.cartpole import CartPole
from .classic_control.mountain_car import MountainCar
from .fetch.world import CompassFetch, Fetch
from .maze.files import read_map_spec
from .maze.spec import MAZE_SUFFIXES, MazeSpec, parse_maze_spec
from .maze.world import Maze
from .munch.board import Board
from .munch.enumeration import MAX_STATES
from .munch.world import Munch, open_board
from .python_files import parse_file_reference
from .validation import BadInput, create_unknown_name_error, validate_fields
from .world import World
from .world_types import Origin

WORLD_CLASSES: dict[str, type[World]] = {
    "fetch": Fetch,
    "fetch-compass": CompassFetch,
    "cartpole": CartPole,
    "mountain-car": MountainCar,
    "munch": Munch,
}
MAZE_PATHS = {path.stem: path for path in sorted((Path(__file__).parents[2] / "assets" / "mazes").glob("*.toml"))}
WORLD_SETTINGS = {
    name: field for world in WORLD_CLASSES.values() for name, field in world.Settings.model_fields.items()
}
WORLD_SETTINGS["slip"] = MazeSpec.model_fields["slip"]


def _create_from_spec(spec: MazeSpec | Board, name: str, settings: Mapping[str, Any]) -> World:
    return open_board(spec, "munch", dict(settings)) if isinstance(spec, Board) else Maze(spec, name, **settings)


def find_atari_game(origin: Origin, settings: Mapping[str, Any]) -> str | None:
    """Return the game that `origin` names, if any. With any other env_args, an ALE id is a generic gym:ID."""
    if not isinstance(origin, str | os.PathLike):
        return None
    prefix, _, suffix = (part.strip() for part in os.fspath(origin).partition(":"))
    if prefix.lower() == "atari":
        return suffix
    match = re.fullmatch(r"(?i)ALE/(\w+)(?:-v5)?", suffix)
    option_names = {"repeat_action_probability", "full_action_space", "mode", "difficulty"}
    env_args = settings.get("env_args") or {}
    if prefix.lower() == "gym" and match and isinstance(env_args, Mapping) and option_names.issuperset(env_args):
        return match[1]
    return None


def open_world(
    origin: Origin, settings: Mapping[str, Any] | None = None, layout: Mapping[str, Any] | None = None
) -> World:
    """Create the world that `origin` refers to, with `settings`.

    `origin` is a world name with an optional size, a maze name, a maze file, atari:GAME, gym:ID, FILE.py[:Name] or an
    environment factory. `layout` is the stored state layout of a Gymnasium environment.
    """

    def open_gym_world(env_origin: Origin) -> World:
        from .gymnasium import factory  # Gymnasium is slow to import

        return factory.open_gym_world(env_origin, settings or {}, layout)

    settings = settings or {}
    if not isinstance(origin, str | os.PathLike):
        return open_gym_world(origin)
    name = os.fspath(origin).strip()
    prefix, _, suffix = (part.strip() for part in name.partition(":"))
    prefix = prefix.lower()
    if prefix in WORLD_CLASSES:
        return WORLD_CLASSES[prefix].from_variant(suffix.lower(), **settings)
    if (game := find_atari_game(name, settings)) is not None:
        from .atari.world import Atari

        return Atari(game, **settings)
    if prefix == "gym":
        return open_gym_world(suffix)
    if parse_file_reference(name):
        return open_gym_world(name)
    if name.lower() in MAZE_PATHS:
        return _create_from_spec(read_map_spec(MAZE_PATHS[prefix]), prefix, settings)
    path = Path(os.path.expanduser(name))
    if path.suffix.lower() in MAZE_SUFFIXES:
        return _create_from_spec(read_map_spec(path), "maze", settings)
    raise create_unknown_name_error(
        "world",
        name,
        [*WORLD_CLASSES, *MAZE_PATHS, "atari:GAME", "gym:ID", "FILE.py", f"a maze file ({' '.join(MAZE_SUFFIXES)})"],
    )


def restore_world(description: Mapping[str, Any], trusted_origin: Origin | None = None) -> World:
    """Rebuild a world from `description`, the result of `World.describe`.

    No file is read and no module is imported, unless the user named that world as `trusted_origin`.
    """
    name = description["name"]
    settings = description["settings"]
    if "game" in (description.get("plan") or ()):
        spec = validate_fields(Board, description["plan"])
        return open_board(spec, name[:100], dict(settings), MAX_STATES if description.get("listed", True) else 0)
    if description.get("plan") is not None:
        return Maze(parse_maze_spec(description["plan"]), name if name in MAZE_PATHS else "maze", **settings)
    prefix, _, suffix = name.partition(":")
    layout = description.get("layout")
    file_reference = parse_file_reference(name)
    if prefix == "python" or file_reference:
        if trusted_origin is None or (
            isinstance(trusted_origin, str | os.PathLike) and not parse_file_reference(os.fspath(trusted_origin))
        ):
            if not file_reference:
                raise BadInput(
                    f"its world, {suffix}, was defined in Python code; pass that class or factory function as world"
                )
            quoted_name = f'"{name}"' if " " in name else name
            hint = f"if you trust that, add --world {quoted_name}, or open it first in the window"
            raise BadInput(f"its world is {file_reference[1]}, which was written in {file_reference[0]}; {hint}")
        stored_class = file_reference[1] if file_reference else None
        return open_world(_add_class_name(trusted_origin, stored_class), settings, layout)
    if prefix not in (*WORLD_CLASSES, "atari", "gym"):
        raise create_unknown_name_error("world", name, WORLD_CLASSES)
    if prefix == "gym" and ":" in suffix and name != str(trusted_origin or "").strip():
        raise BadInput(f"its world would import a module; if you trust it, add --world {name}")
    return open_world(name, settings, layout)


def _add_class_name(origin: Origin, stored_class: str | None) -> Origin:
    """Append `stored_class` to `origin` if that is a Python file without a class name."""
    file_reference = parse_file_reference(os.fspath(origin)) if isinstance(origin, str | os.PathLike) else None
    return (
        f"{file_reference[0]}:{stored_class}" if file_reference and stored_class and not file_reference[1] else origin
    )


def override_world_settings(world: World, overrides: Mapping[str, Any]) -> World:
    """Rebuild `world` with `overrides` applied to its settings. `env_args` is merged by key."""
    description = world.describe()
    settings = {**description["settings"], **overrides}
    if "env_args" in overrides:
        settings["env_args"] = {**description["settings"].get("env_args", {}), **overrides["env_args"]}
    return restore_world({**description, "settings": settings}, world.origin)
