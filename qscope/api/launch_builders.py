"""Build the window's launch options. Arguments are validated here, so an error is reported before a window opens."""

import inspect
import os
from typing import Any

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.services.players import create_player
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.maze.spec import MAZE_SUFFIXES
from qscope.game.worlds.maze.world import Maze
from qscope.game.worlds.munch.world import Munch
from qscope.game.worlds.python_files import detect_python_file_type
from qscope.game.worlds.registry import MAZE_PATHS, WORLD_CLASSES
from qscope.policies.agent_files import AgentFormat, get_agent_format
from qscope.policies.stable_baselines.checkpoints import CheckpointOptions, find_checkpoint, read_checkpoint
from qscope.training.curriculum import Curriculum
from qscope.training.interactive.step_rate import parse_step_rate
from qscope.training.learner_registry import UserLearnerRef

from .agent_loading import open_agent, reject_save_options
from .arguments import (
    NewRunOptions,
    Overrides,
    PathLike,
    WorldLike,
    parse_path,
    parse_settings,
    resolve_run_config,
    resolve_world,
    split_settings,
)
from .resume import load_state_for_resume

DEFAULT_WORLD = "fetch"


def _resolve_optional_world(world: WorldLike | None, settings: Overrides) -> World | None:
    """Return None if neither `world` nor `settings` is given, so that the window selects the world."""
    return resolve_world(world or DEFAULT_WORLD, settings) if world or settings else None


def create_play_launch(mode: str, world: WorldLike | None, settings: Overrides) -> LaunchOptions:
    """Return the options that open `mode` on `world` with its `settings`."""
    return LaunchOptions(mode, _resolve_optional_world(world, settings))


def _requires_argument(function: Any) -> bool:
    """Return whether `function` has a required parameter. One without is an environment factory."""
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # an extension function without a signature
        pass
    return False


def _is_agent(agent_or_world: Any) -> bool:
    if agent_or_world is None or isinstance(agent_or_world, World | type):
        return False
    if not isinstance(agent_or_world, str | os.PathLike):
        return not inspect.isroutine(getattr(agent_or_world, "func", agent_or_world)) or _requires_argument(
            agent_or_world
        )
    world_name = os.fspath(agent_or_world).partition(":")[0].strip().lower()
    path = parse_path(agent_or_world)
    if (
        world_name in (*WORLD_CLASSES, *MAZE_PATHS, "atari", "gym")
        or path.suffix.lower() in MAZE_SUFFIXES
        or detect_python_file_type(agent_or_world) == "world"
    ):
        return False
    return bool(path.suffix) or os.path.isfile(path) or find_checkpoint(path) is not None


def create_watch_launch(
    agent_or_world: Any,
    world: WorldLike | None,
    settings: Overrides,
    best: bool,
    learner: Any,
    checkpoint_options: CheckpointOptions,
) -> LaunchOptions:
    """Return the options that open Watch on `agent_or_world`. The other parameters are those of `qscope.watch`."""
    if not _is_agent(agent_or_world):
        if best or learner:
            raise BadInput(f"--{'best' if best else 'learner'} is for a save; name one, or leave it out")
        return create_play_launch("watch", agent_or_world or world, settings)
    path = parse_path(agent_or_world) if isinstance(agent_or_world, str | os.PathLike) else None
    checkpoint_path = find_checkpoint(path) if path else None
    if checkpoint_path and not (checkpoint_options.trust and world):  # the window asks for both
        reject_save_options(best, learner)
        read_checkpoint(checkpoint_path)
        named_world = resolve_world(world, parse_settings(settings)) if world else None
        if settings and not world:
            raise BadInput(f"the settings {', '.join(settings)} need a world; name it with --world")
        statistics_name = "none" if checkpoint_options.is_normalization_disabled else checkpoint_options.vecnormalize
        return LaunchOptions(
            "watch",
            named_world,
            file=checkpoint_path,
            trusted_world=named_world,
            statistics_name=str(statistics_name or ""),
        )
    if path and get_agent_format(path) is AgentFormat.PYTHON:
        world = world or DEFAULT_WORLD
    agent = open_agent(
        agent_or_world, world, settings, best, learner, load_timeout=0.5, checkpoint_options=checkpoint_options
    )
    resolved_world = agent.world
    if path and not (learner or checkpoint_path) and get_agent_format(path) is AgentFormat.SAVE:
        return LaunchOptions(
            "watch",
            resolved_world,
            file=path,
            trusted_world=resolved_world if world or settings else None,
            use_best=best,
        )
    window_world, player = create_player(agent)
    return LaunchOptions("watch", window_world, agent=player)


def create_learn_launch(
    world: WorldLike | None,
    settings: Overrides,
    options: NewRunOptions,
    *,
    resume: PathLike | None,
    pace: float | str | None,
) -> LaunchOptions:
    """Return the options that open Learn on `world` with `settings` and `options`, or on the save `resume`.

    `pace` is as in `qscope.learn`.
    """
    step_rate = None if pace is None else parse_step_rate(str(pace))
    world_settings, overrides = split_settings(settings)
    if resume:
        if overrides:
            raise BadInput("a saved run opens with its own settings; change them in the window's panel")
        run_state = load_state_for_resume(parse_path(resume), world, options, world_settings)
        if isinstance(run_state.learner, UserLearnerRef) and run_state.learner.origin:
            return LaunchOptions("learn", run_state.world, step_rate=step_rate, run_state=run_state)
        return LaunchOptions(
            "learn",
            run_state.world,
            step_rate=step_rate,
            file=parse_path(resume),
            trusted_world=run_state.world if world else None,
        )
    resolved_world = resolve_world(world or DEFAULT_WORLD, world_settings)
    config = resolve_run_config(resolved_world, options.learner, options.preset, options.seed, overrides)
    if options.ladder:
        Curriculum(resolved_world, config)  # raises BadInput if the world has no curriculum
    return LaunchOptions("learn", resolved_world, config, options.ladder, step_rate)


def create_lesson_launch(lesson: str) -> LaunchOptions:
    from qscope.game.course.lessons import read_lesson

    read_lesson(lesson)
    return LaunchOptions("learn", lesson=lesson)


def create_level_launch(level: str) -> LaunchOptions:
    from qscope.game.course.levels import read_level

    return LaunchOptions("play", read_level(level).world, level=level)


def create_replay_launch(recording: PathLike, world: str | None) -> LaunchOptions:
    """Return the options that replay `recording`. `world` names a world whose code may run."""
    from qscope.storage.recordings import read_recording

    recorded_world = read_recording(parse_path(recording), world).world
    return LaunchOptions(
        "watch", recorded_world, file=parse_path(recording), trusted_world=recorded_world if world else None
    )


def create_edit_launch(maze: WorldLike | None) -> LaunchOptions:
    world = _resolve_optional_world(maze, {})
    if world is not None and not isinstance(world, Maze | Munch):
        raise BadInput(
            f"{world.title} is not a maze; name a maze file, a board of munch, or one of {', '.join(MAZE_PATHS)}"
        )
    return LaunchOptions("edit", world)
