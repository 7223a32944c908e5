"""Load any supported type of agent as a policy in a world."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from qscope.game.worlds import BadInput, World
from qscope.game.worlds.registry import restore_world
from qscope.policies import onnx_agent
from qscope.policies.agent_files import AgentFormat, LoadedAgent, WorldDescription, get_agent_format, load_agent_file
from qscope.policies.function_agent import FunctionAgent, get_agent_name, is_function_agent
from qscope.policies.run_agent import create_run_agent
from qscope.policies.stable_baselines.checkpoints import (
    CheckpointOptions,
    find_checkpoint,
    is_sb3_model,
    read_checkpoint,
)
from qscope.policies.user_agent import UserAgent, validate_agent_file
from qscope.training.learner_registry import UserLearnerRef
from qscope.training.run import Run

from .agent import Agent
from .arguments import (
    LearnerLike,
    Overrides,
    PathLike,
    WorldLike,
    get_trusted_origin,
    parse_path,
    parse_settings,
    resolve_world,
)
from .progress import log
from .resume import load_run_state


class Sb3Model(Protocol):
    """A Stable-Baselines3 model."""

    policy: Any


AgentLike = Agent | PathLike | Callable[[Any], Any] | Sb3Model


def is_sb3_agent(agent: Any) -> bool:
    """Return whether `agent` is a Stable-Baselines3 model, or the path of a checkpoint."""
    return (
        find_checkpoint(parse_path(agent)) is not None if isinstance(agent, str | os.PathLike) else is_sb3_model(agent)
    )


def _open_sb3_agent(
    agent: Any, world: WorldLike | None, settings: Overrides, options: CheckpointOptions
) -> LoadedAgent:
    from qscope.policies.stable_baselines import loading  # it imports Gymnasium, which is slow

    if is_sb3_model(agent):
        if not world:
            raise BadInput(f"{get_agent_name(agent)} requires a world; pass the one that it was trained on")
        model = loading.open_model(agent, resolve_world(world, settings), options)
    else:
        checkpoint = read_checkpoint(find_checkpoint(parse_path(agent)) or agent)
        loading.validate_arguments(checkpoint, options, bool(world))
        assert world
        model = loading.open_checkpoint(checkpoint, lambda: resolve_world(world, settings), options)
    log.info(model.description)
    return model.agent


def reject_save_options(best: bool, learner: object) -> None:
    """Raise BadInput if `best` or `learner` is given, for an agent that is not a save."""
    if best or learner:
        raise BadInput(f"--{'best' if best else 'learner'} is for a save; leave it out")


def open_agent(
    agent: AgentLike,
    world: WorldLike | None,
    settings: Overrides,
    best: bool,
    learner: LearnerLike | UserLearnerRef | None = None,
    load_timeout: float | None = None,
    keep_saved_settings: bool = True,
    checkpoint_options: CheckpointOptions | None = None,
) -> LoadedAgent:
    """Return `agent` as a policy in `world`, or by default in its own world, with the world `settings` applied.

    For a save, `best` selects the best agent instead of the latest, and `learner` supplies a user learner's code.
    `load_timeout` is the number of seconds to wait for a user's file to load and report its errors. With
    `keep_saved_settings`, naming the environment of a save or an export keeps its stored arguments.
    `checkpoint_options` apply to a Stable-Baselines3 model, whose checkpoint is not unpickled without their `trust`.
    """
    settings = parse_settings(settings)
    checkpoint_options = checkpoint_options or CheckpointOptions()
    if is_sb3_agent(agent):
        reject_save_options(best, learner)
        return _open_sb3_agent(agent, world, settings, checkpoint_options)
    if checkpoint_options.vecnormalize is not None:
        raise BadInput("--vecnormalize is for a Stable-Baselines3 model; leave it out")
    if isinstance(agent, Agent):
        return create_run_agent(f"Your {agent.learner}", agent.run, _open_agent_world(agent, world, settings), best)
    path = parse_path(agent) if isinstance(agent, str | os.PathLike) else None
    if path:
        validate_agent_file(path, {} if isinstance(world, World) else {"world": get_trusted_origin(world), **settings})
    if path and get_agent_format(path) is AgentFormat.SAVE:
        run = Run.from_state(load_run_state(path, world, learner))
        if not keep_saved_settings and isinstance(world, World) and world.describe() != run.world.describe():
            target_world = resolve_world(world, settings)
        else:
            target_world = _open_run_world(run, world, settings)
        return create_run_agent(path.name, run, target_world, best)
    if not (path or is_function_agent(agent)):
        raise BadInput(
            f"{agent!r:.60} is not an agent; give a trained one, a save, a .py or .onnx file, "
            "a function from a state to its Q-values, or a Stable-Baselines3 model"
        )
    reject_save_options(best, learner)
    if path and not os.path.isfile(path):
        raise BadInput(f"{path}: no such file; check the path")
    if not (world or (path and get_agent_format(path) is AgentFormat.ONNX)):
        raise BadInput(f"{path or get_agent_name(agent)} requires a world; specify one, as in --world fetch")
    if path:

        def select_world(description: WorldDescription | None) -> World:
            is_ignored = world and not keep_saved_settings
            return _open_file_world(None if is_ignored else description, path, world, settings).with_full_resolution()

        loaded_agent = load_agent_file(path, select_world)
        if isinstance(loaded_agent.policy, UserAgent):
            loaded_agent.policy.wait_until_loaded(load_timeout)
        if isinstance(loaded_agent.policy, onnx_agent.OnnxAgent) and loaded_agent.policy.returns_actions:
            log.info(f"read the first output of {path} as the action, for observations that are not normalized")
        return loaded_agent
    assert world
    target_world = resolve_world(world, settings).with_full_resolution()
    return LoadedAgent(get_agent_name(agent), target_world, FunctionAgent(agent, target_world), target_world.gamma)


def _apply_settings(source_world: World, world: WorldLike | None, settings: Overrides) -> World:
    """Return `source_world` with `settings` and the non-default settings of `world` applied."""
    if isinstance(world, World):
        source_settings = source_world.describe()["settings"]
        defaults = {name: field.default for name, field in world.Settings.model_fields.items()}
        for name, value in world.describe()["settings"].items():
            if value not in (defaults.get(name), source_settings.get(name)):
                settings = {name: value, **settings}
    return resolve_world(source_world, settings)


def _open_file_world(
    description: WorldDescription | None, path: Path, world: WorldLike | None, settings: Overrides
) -> World:
    """Return the world for the agent file `path`. If `world` names that of `description`, its arguments are kept."""
    if not world:
        return resolve_world(onnx_agent.restore_model_world(description, path), settings)
    is_open = isinstance(world, World) and world.describe() == description
    if is_open or not (description and onnx_agent.is_exported_from(description, get_trusted_origin(world))):
        return resolve_world(world, settings)
    return _apply_settings(restore_world(description, get_trusted_origin(world)), world, settings)


def _open_run_world(run: Run, world: WorldLike | None, settings: Overrides) -> World:
    """Return the world for the agent of `run`. If `world` names the run's world, its training settings are kept."""
    if world and not run.world.is_named_by(get_trusted_origin(world)):
        return resolve_world(world, settings)
    return _apply_settings(run.current_world, world, settings)


def _open_agent_world(agent: Agent, world: WorldLike | None, settings: Overrides) -> World:
    """Return the world for `agent`. If `world` names its environment, the code is read again, as it is for a save."""
    source_world = agent.run.world
    if (
        world
        and not isinstance(world, World)
        and source_world.capabilities.is_external
        and source_world.is_named_by(get_trusted_origin(world))
    ):
        return resolve_world(restore_world(source_world.serialize(), get_trusted_origin(world)), settings)
    return _open_run_world(agent.run, world, settings)
