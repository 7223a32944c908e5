"""File lookup, and the world and learner tables, that lessons and levels share. Opening such a file runs no code."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from qscope.agents.tabular.td import BUILTIN_POLICIES
from qscope.core.directories import ASSETS_DIRECTORY, get_data_directory
from qscope.game.worlds import BadInput, World, open_world
from qscope.game.worlds.maze.spec import MAZE_SUFFIXES, parse_maze_spec
from qscope.game.worlds.maze.world import Maze
from qscope.game.worlds.python_files import parse_file_reference
from qscope.game.worlds.validation import create_unknown_name_error, normalize_keys, read_toml
from qscope.training.learner_registry import get_learner_class
from qscope.training.run_config import RunConfig, get_learner_fields

CASE_INSENSITIVE_FIELDS = ("mode", "map", "agent", "tab", "opponent", "measure", "figure", "sliders", "change")


class TomlModel(BaseModel):
    """The base of the TOML tables: unknown keys are rejected, and keys and option names are normalized."""

    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalize_field_names(cls, table: Any) -> Any:
        return normalize_keys(table)

    @field_validator("settings", "world_settings", "maze", mode="before", check_fields=False)
    @classmethod
    def _normalize_table_keys(cls, table: Any) -> Any:
        return normalize_keys(table)

    @field_validator(*CASE_INSENSITIVE_FIELDS, mode="before", check_fields=False)
    @classmethod
    def _normalize_names(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [cls._normalize_names(item) for item in value]
        return value.strip().lower() if isinstance(value, str) else value


class LearnerConfig(TomlModel):
    """The keys that select a learner and its settings."""

    learner: str | None = None
    preset: str | None = None
    seed: int | None = None
    settings: dict[str, Any] = {}


class EnvConfig(TomlModel):
    """The keys that select a world and its settings."""

    world: str | None = None
    maze: dict[str, Any] | None = None
    world_settings: dict[str, Any] = {}


class ContentDirectory:
    """The built-in and user files of one content type, "lesson" or "level"."""

    def __init__(self, content_type: str) -> None:
        self._content_type = content_type
        self.builtin_paths = {
            path.stem.partition("-")[2]: path for path in sorted(ASSETS_DIRECTORY.glob(f"{content_type}s/*.toml"))
        }

    def get_user_directory(self) -> Path:
        return get_data_directory() / f"{self._content_type}s"

    def _list_user_files(self) -> dict[str, Path]:
        files = sorted(self.get_user_directory().glob("[!.]*"), key=lambda path: path.name.lower())
        return {path.stem.lower(): path for path in files if path.suffix.lower() == ".toml"}

    def get_name(self, path: Path) -> str:
        """Return the name of the file at `path`. User files are prefixed, so they never share a built-in's progress."""
        return next(
            (name for name, builtin_path in self.builtin_paths.items() if builtin_path == path),
            f"own/{path.stem.lower()}",
        )

    def find_path(self, name_or_path: str) -> Path:
        """Return the path for `name_or_path`. Raise BadInput if it is neither a known name nor a .toml path."""
        name = name_or_path.strip()
        paths_by_name = self._list_user_files() | self.builtin_paths
        path = paths_by_name.get(name.lower(), Path(os.path.expanduser(name)))
        if path.suffix.lower() != ".toml":
            raise create_unknown_name_error(
                self._content_type, name, [*paths_by_name, f"a .toml {self._content_type} file"]
            )
        return path

    def read_files(self, fallback: dict[str, Any]) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yield each path with its unvalidated values, built-in files first. An unreadable file yields `fallback`."""
        for path in (*self.builtin_paths.values(), *self._list_user_files().values()):
            values = fallback
            with suppress(BadInput):
                values = normalize_keys(read_toml(path))
            if "map" not in values:  # a file with a map is a maze that a sibling file uses
                yield path, values


def create_world(env_config: EnvConfig, content_type: str, title: str, directory: Path) -> World:
    """Return the world of `env_config`. Raise BadInput if opening it would run code.

    An inline maze is named `title`, and a maze file is resolved against `directory`. `content_type` is used in error
    messages.
    """
    if env_config.maze is not None and env_config.world is None:
        return Maze(parse_maze_spec({"name": title, **env_config.maze}), **env_config.world_settings)
    if env_config.world is None or env_config.maze is not None:
        raise BadInput(f'a {content_type} needs one world: either world = "cliff" or a [maze] table')
    if env_config.world.count(":") > 1 or parse_file_reference(env_config.world):  # content files are untrusted
        raise BadInput(f"a {content_type} cannot open {env_config.world!r}, which would run code")
    is_maze_file = Path(env_config.world).suffix.lower() in MAZE_SUFFIXES
    return open_world(
        str(directory / os.path.expanduser(env_config.world)) if is_maze_file else env_config.world,
        env_config.world_settings,
    )


def create_run_config(world: World, configs: Sequence[LearnerConfig], is_shared: bool = False) -> RunConfig:
    """Return the run configuration in `world` that results from applying `configs` in order.

    Settings of all but the last config are skipped if the learner does not have them. Those of the last must all take
    effect, unless `is_shared` is true because other runs use it too.
    """
    learner_config = next((config for config in reversed(configs) if config.learner or config.preset), configs[0])
    seed = next((config.seed for config in reversed(configs) if config.seed is not None), 0)
    run_config = RunConfig.from_world(world, learner_config.learner, learner_config.preset, seed=seed)
    unsupported_fields = get_learner_fields().keys() - get_learner_class(run_config.learner).Settings.get_used_fields()
    if any(str(config.settings.get("policy", "random")).strip().lower() not in BUILTIN_POLICIES for config in configs):
        raise BadInput("settings.policy must be random or optimum, because a lesson or level cannot open an agent file")
    for config in configs[:-1]:
        run_config = run_config.with_overrides(
            world, {name: value for name, value in config.settings.items() if name not in unsupported_fields}
        )
    if is_shared:
        return run_config.with_overrides(world, configs[-1].settings)
    return run_config.with_strict_overrides(world, configs[-1].settings)
