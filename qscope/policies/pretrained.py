"""The pretrained agents that ship with Qscope, for worlds that take too long to train interactively."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from qscope.agents.common.policy import Arrays, Policy
from qscope.core.directories import ASSETS_DIRECTORY
from qscope.game.worlds import World
from qscope.storage.files import atomic_write
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, get_default_learner


def get_pretrained_path(world: World) -> Path:
    return ASSETS_DIRECTORY / "agents" / f"{world.name.replace(':', '-')}.safetensors"


def has_pretrained_agent(world: World) -> bool:
    return (
        not world.describe()["settings"].get("env_args", {}).get("full_action_space")
        and get_pretrained_path(world).is_file()
    )


def write_pretrained_agent(world: World, snapshots: Mapping[str, Arrays]) -> None:
    """Write `snapshots` as the pretrained agent of `world`, with the weights rounded to half precision."""
    arrays = {
        f"{snapshot_name}/{name}": array.astype(np.float16) if name == "weights" else array
        for snapshot_name, parameters in snapshots.items()
        for name, array in parameters.items()
    }
    with atomic_write(get_pretrained_path(world)) as file:
        file.write(safetensors.numpy.save(arrays))


def read_pretrained_policies(world: World) -> dict[str, Policy]:
    """Return the pretrained policies of `world` by snapshot name. They come from a run with its default settings."""
    learner = Run.from_config(world, RunConfig(get_default_learner(world))).learner
    arrays = safetensors.numpy.load_file(get_pretrained_path(world))
    return {
        snapshot_name: learner.create_policy(
            {
                name: arrays[f"{snapshot_name}/{name}"].astype(template.dtype)
                for name, template in learner.get_parameters().items()
            }
        )
        for snapshot_name in {key.partition("/")[0] for key in arrays}
    }
