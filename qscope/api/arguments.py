"""Parse and resolve the user's arguments: worlds, learners, settings and paths."""

import numbers
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pydantic.fields import FieldInfo

from qscope.core.output_parsing import to_jsonable
from qscope.evaluation.fixed_policy import PolicyFile
from qscope.game import worlds
from qscope.game.worlds import BadInput, World, open_world
from qscope.game.worlds.findings import format_truncated
from qscope.game.worlds.maze.world import Maze
from qscope.game.worlds.registry import MAZE_PATHS, WORLD_SETTINGS, override_world_settings
from qscope.policies.policy_files import extract_run_policy, read_policy
from qscope.training.learner_registry import UserLearnerRef, get_short_name, is_user_learner, load_user_learner
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, get_learner_fields

from .progress import log

PathLike = str | os.PathLike[str]
WorldLike = PathLike | Callable[..., Any] | World
LearnerLike = PathLike | type
Overrides = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class NewRunOptions:
    """The arguments of `train` and `learn` that apply only to a new run. A resumed run must not conflict with them."""

    learner: LearnerLike | None = None
    preset: str | None = None
    seed: int | None = None
    ladder: bool = False


def get_setting_fields() -> dict[str, FieldInfo]:
    return {**get_learner_fields(), **WORLD_SETTINGS}


def parse_setting_value(name: str, value: Any) -> Any:
    """Normalise `value` for the model of setting `name`. An integer string may be written 2e6 or 2,000,000."""
    if name == "policy" and isinstance(value, str | os.PathLike):
        return os.fspath(value)  # a file's name keeps its case
    if name == "env_args":
        return value
    if not isinstance(value, str):
        return to_jsonable(value)
    text = value.strip().lower()
    field = get_setting_fields().get(name)
    if field is None:  # a user learner's argument, which may be any string
        return value.strip()
    if field.annotation is int:
        if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
            return text.replace(",", "")
        if re.fullmatch(r"\d{1,9}(\.\d+)?e\+?\d\d?", text) and float(text).is_integer():
            return f"{float(text):.0f}"
    return text


def parse_settings(settings: Overrides) -> Overrides:
    """Return `settings` with each value normalised, omitting those that are None."""
    return {name: parse_setting_value(name, value) for name, value in settings.items() if value is not None}


def split_settings(settings: Overrides) -> tuple[Overrides, Overrides]:
    """Parse `settings` and return two mappings: the world settings, and all others."""
    parsed_settings = parse_settings(settings)
    world_settings = {name: value for name, value in parsed_settings.items() if name in (*WORLD_SETTINGS, "env_args")}
    return world_settings, {name: value for name, value in parsed_settings.items() if name not in world_settings}


def parse_integer(name: str, value: Any) -> int:
    """Return `value` as an int, or raise BadInput that names the parameter `name`."""
    if not isinstance(value, numbers.Integral):
        raise BadInput(f"{name} cannot be {value!r:.40}: it must be an integer")
    return int(value)


def parse_path(name: PathLike) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise BadInput(f"{name!r:.60} is not the name of a file; give a string or a Path")
    return Path(os.path.expanduser(name))


def resolve_world(world: WorldLike, settings: Overrides | None = None) -> World:
    """Return the World that `world` specifies, with `settings` applied, and log its notes."""
    if isinstance(world, World):
        return override_world_settings(world, settings) if settings else world
    if isinstance(world, os.PathLike):
        world = os.fspath(world)
    if not (isinstance(world, str) or callable(world)):
        raise BadInput(
            f"{format_truncated(repr(world))} is not a world; "
            "give a world's name, or an environment's class or a function that makes one"
        )
    resolved_world = open_world(cast(Any, world), settings)
    if (
        isinstance(resolved_world, Maze) and resolved_world.name not in MAZE_PATHS
    ):  # lets the user confirm how the file was parsed
        log.info(f"read {world} as {resolved_world.width}×{resolved_world.height} cells (width × height)")
    for text in resolved_world.get_notes():
        log.info(text)
    return resolved_world


def get_trusted_origin(world: WorldLike | None) -> Any:
    """Return the origin of `world` as the user specified it, which authorises a file reader to run its code."""
    return world.origin if isinstance(world, World) else os.fspath(world) if isinstance(world, os.PathLike) else world


def resolve_learner(learner: Any) -> Any:
    """Load `learner` if it is a user's file or class, which executes its code; otherwise return it unchanged."""
    return load_user_learner(learner) if is_user_learner(learner) else learner


def resolve_policy(policy: Any, world: World) -> str | PolicyFile:
    """Return the `policy` setting for `world`, from a policy name, an agent's file or a trained agent."""
    if isinstance(policy, str):
        return read_policy(policy, world)
    if not isinstance(getattr(policy, "run", None), Run):
        raise BadInput(
            f"invalid policy={policy!r:.60}; "
            "expected random, optimum, a trained agent or an agent file (put a function in a .py file)"
        )
    return extract_run_policy(policy.run, f"your {get_short_name(policy.run.learner_ref)}", world)


def resolve_run_config(
    world: World, learner: Any, preset: str | None, seed: int | None, overrides: Overrides
) -> RunConfig:
    """Validate `learner`, `preset`, `seed` and `overrides`, and return the configuration of a run on `world`."""
    learner = resolve_learner(learner)
    if not isinstance(learner, str | UserLearnerRef | None):
        raise BadInput(f"learner cannot be {learner!r:.40}: it must be a name, a .py file or a class")
    if not isinstance(preset, str | None):
        raise BadInput(f"preset cannot be {preset!r:.40}: it must be a name")
    if "policy" in overrides and not isinstance(learner, UserLearnerRef):
        overrides = {**overrides, "policy": resolve_policy(overrides["policy"], world)}
    return RunConfig.from_world(world, learner, preset, overrides, parse_integer("seed", seed or 0))


def make(world: PathLike | Callable[..., Any] = "fetch", **settings: Any) -> Any:
    """Return `world` as a Gymnasium environment, with the world's `settings` applied."""
    return worlds.make(world, **settings)
