"""Open a Stable-Baselines3 model or checkpoint as an agent in a world."""

import math
import os
import shlex
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from qscope.game.worlds import BadInput, World
from qscope.game.worlds.atari.standard import FRAME_SHAPE, StandardAtari
from qscope.game.worlds.gymnasium.world import GymWorld
from qscope.isolation.host import LOCAL_HOST, Handle
from qscope.isolation.worker import Worker, WorkerConfig
from qscope.policies.agent_files import LoadedAgent
from qscope.policies.agent_host import AgentError

from . import unpickling
from .checkpoints import Checkpoint, CheckpointOptions, format_file_names
from .companion_files import find_statistics, is_statistics_file, list_zoo_env_options, suggest_world
from .normalization import has_initial_statistics, infer_normalization
from .observations import ObservationReader, find_reader, list_sources
from .policy import AtariWrapperPolicy, Sb3Policy, get_action_sizes
from .runner import ModelInfo, ModelRunner
from .space_specs import SINGLE_KEY, describe_space, format_specs


class LoadedModel(NamedTuple):
    agent: LoadedAgent
    description: str  # how the model was read


def _fits_actions(info: ModelInfo, world: World) -> bool:
    sizes = get_action_sizes(info)
    if info.action_spec.low.any() or math.prod(sizes) != world.n_actions:
        return False
    if len(sizes) == 1:
        return True
    spec = describe_space(world.pool.action_table.space).get(SINGLE_KEY) if isinstance(world, GymWorld) else None
    return spec is not None and (spec.high - spec.low + 1).ravel().tolist() == sizes


def _connect_runner(runner: Handle[ModelRunner], title: str, world: World) -> tuple[ModelInfo, ObservationReader]:
    """Configure `runner` for the observations of `world`, or raise BadInput if the model `title` does not fit it."""
    info: ModelInfo = runner.call(ModelRunner.get_info)
    reader = find_reader(info.observation_specs, world)
    if reader is None or not _fits_actions(info, world):
        is_atari_model = any(spec.shape[-2:] == FRAME_SHAPE[:2] for spec in info.observation_specs.values())
        hint = "name the world that it was trained on, with the same wrappers"
        raise BadInput(
            f"{title} takes {format_specs(info.observation_specs)} and {info.action_spec.format_size()}, which do not "
            f"fit {world.title}, with {format_specs(next(list_sources(world)).specs)} and {world.n_actions} actions; "
            + ("name its game as atari:GAME, if it is an Atari model" if is_atari_model and not reader else hint)
        )
    runner.call(ModelRunner.set_frame_stacks, reader.stacks)
    return info, reader


def _create_model(
    name: str, runner: Handle[ModelRunner], info: ModelInfo, reader: ObservationReader, summary: str, statistics: str
) -> LoadedModel:
    world = reader.source.world
    policy = (AtariWrapperPolicy if isinstance(world, StandardAtari) else Sb3Policy)(runner, info, reader)
    frame_counts = [stack.frame_count for stack in reader.stacks.values()]
    details = [reader.source.description, f"VecFrameStack of {frame_counts[0]}" if frame_counts else "", statistics]
    description = summary + (f", with {' and '.join(filter(None, details))}" if any(details) else "")
    if isinstance(world, StandardAtari) and world.ale_options.repeat_action_probability:
        description += "; actions are sticky, unless you add --env-arg repeat_action_probability=0"
    gamma = world.gamma if info.gamma is None else float(info.gamma)
    return LoadedModel(LoadedAgent(name, world, policy, gamma), description)


def _validate_normalization(model: Any, normalizer: Any, info: ModelInfo, reader: ObservationReader) -> None:
    """Raise BadInput if `model` lacks the VecNormalize statistics of its training, or may lack them.

    Where the checkpoint is ambiguous, an environment that the user attached to `model` decides it.
    """
    lacks_statistics = has_initial_statistics(model, normalizer) if normalizer else infer_normalization(info, reader)
    name = type(model).__name__
    load_call = f"{name}.load(path, env=VecNormalize.load(statistics_path, make_vec_env(…)))"
    if lacks_statistics:
        raise BadInput(
            f"the {name} was trained under VecNormalize, and its statistics are not loaded; load it as {load_call}. "
            "If its observations were not normalized, pass vecnormalize=False"
        )
    if lacks_statistics is None and model.get_env() is None:
        raise BadInput(
            f"cannot tell whether the {name} was trained under VecNormalize; "
            f"load it as {load_call} if it was, and pass vecnormalize=False if not"
        )
    if lacks_statistics is None:
        text = f"the {name} is evaluated without VecNormalize, like the environment that it was loaded with"
        warnings.warn(text, stacklevel=2)


def open_model(model: Any, world: World, options: CheckpointOptions) -> LoadedModel:
    """Return the object `model` as an agent in `world`. `options.vecnormalize` may be a VecNormalize object."""
    name = type(model).__name__
    runner = LOCAL_HOST.create_object(ModelRunner, f"the {name}", model.policy, vars(model))
    info, reader = _connect_runner(runner, f"the {name}", world)
    normalizer = None
    if not options.is_normalization_disabled:
        normalizer = options.vecnormalize or model.get_vec_normalize_env()
        if normalizer and not hasattr(normalizer, "normalize_obs"):
            raise BadInput(
                f"invalid vecnormalize={normalizer!r:.60} for a loaded model; "
                "pass a VecNormalize object, or name the model by its path with trust=True"
            )
        _validate_normalization(model, normalizer, info, reader)
    if normalizer:
        runner.call(ModelRunner.set_normalizer, normalizer, "its VecNormalize")
    return _create_model(
        name, runner, info, reader, f"read the model as a {name}", "VecNormalize" if normalizer else ""
    )


def get_named_statistics(options: CheckpointOptions) -> Path | None:
    """Return the statistics file that `options` names, if any. Raise BadInput if it is not one."""
    if options.vecnormalize is None or options.is_normalization_disabled:
        return None
    if not isinstance(options.vecnormalize, str | os.PathLike):
        raise BadInput(f"invalid vecnormalize={options.vecnormalize!r:.60} for a checkpoint; expected a path or False")
    path = Path(os.path.expanduser(options.vecnormalize))
    if not is_statistics_file(path):
        cause = "it was not written by VecNormalize.save" if os.path.exists(path) else "no such file"
        raise BadInput(f"cannot read --vecnormalize {path}: {cause}")
    return path


def _select_statistics(checkpoint: Checkpoint, info: ModelInfo, reader: ObservationReader) -> Path | None:
    """Return the statistics beside `checkpoint` if it needs them. Raise BadInput if it may need some that are not."""
    if info.last_original_observation is None and checkpoint.step_count:
        return None
    search = find_statistics(checkpoint.path)
    if search.is_paired:
        return search.selected
    is_normalized = infer_normalization(info, reader)
    if is_normalized is False or search.selected:
        return None if is_normalized is False else search.selected
    cause = f"cannot tell whether {checkpoint.path} was" if is_normalized is None else f"{checkpoint.path} was"
    hint = "name the file of VecNormalize.save with --vecnormalize, since none beside it is its own"
    if search.candidates:
        hint = f"if its statistics are those beside it, add --vecnormalize {shlex.quote(str(search.candidates[0]))}"
    if search.candidates[1:]:
        hint += f" (there is also {format_file_names(search.candidates[1:])})"
    raise BadInput(
        f"{cause} trained under VecNormalize; {hint}; if its observations were not normalized, add --vecnormalize none"
    )


def validate_arguments(checkpoint: Checkpoint, options: CheckpointOptions, has_world: bool) -> None:
    """Raise BadInput, with the flags to add, unless `options` trust `checkpoint` and the user has named its world."""
    if options.trust and has_world:
        return
    world_name = None if has_world else suggest_world(checkpoint.path)
    world_flag = f" --world {world_name}" if world_name else ""
    summary = f"{checkpoint.path} is a Stable-Baselines3 {checkpoint.algorithm}"
    hints = []
    if not options.trust:
        statistics_path = find_statistics(checkpoint.path).selected if options.vecnormalize is None else None
        subject = f"it and {statistics_path}" if statistics_path else "it"
        hints.append(
            f"it is a pickle, which can run any code, so if you trust {subject}, "
            f"add --trust{world_flag} (trust=True in Python)"
        )
    elif world_flag:
        hints.append(f"for the environment that RL Zoo recorded, add{world_flag}")
    if not (has_world or world_name):
        hints.append(f"name its world with --world: it has {checkpoint.spaces_text}")
    raise BadInput("; ".join([summary, *hints]))


def open_checkpoint(
    checkpoint: Checkpoint, open_target_world: Callable[[], World], options: CheckpointOptions
) -> LoadedModel:
    """Unpickle `checkpoint` in a worker while `open_target_world` runs, and return it as an agent in that world.

    Raise BadInput unless `options.trust` is set.
    """
    validate_arguments(checkpoint, options, has_world=True)
    statistics_path = get_named_statistics(options)
    title = str(checkpoint.path)
    config = WorkerConfig(title, (unpickling.__name__,), lambda text, kind: AgentError(text))
    with ExitStack() as cleanup:
        worker = Worker(config)
        cleanup.callback(worker.close)
        runner, pending_load = worker.submit_creation(unpickling.load_runner, checkpoint)
        world = open_target_world()
        worker.wait_for_result(pending_load)
        info, reader = _connect_runner(runner, title, world)
        if options.vecnormalize is None:
            statistics_path = _select_statistics(checkpoint, info, reader)
        if statistics_path:
            runner.call(unpickling.load_statistics, statistics_path)
        cleanup.pop_all()
    summary = f"read {title} as {checkpoint.algorithm} after {checkpoint.step_count:,} steps"
    statistics_text = f"the VecNormalize statistics of {statistics_path}" if statistics_path else ""
    agent, description = _create_model(checkpoint.path.name, runner, info, reader, summary, statistics_text)
    if option_names := list_zoo_env_options(checkpoint.path):
        description += f"; RL Zoo trained it with {' and '.join(option_names)}, which its world must apply itself"
    return LoadedModel(agent, description)
