"""Short runs of every architecture, for the tests of the network page."""

from pathlib import Path

from qscope.game.worlds import open_world
from qscope.training.run_config import RunConfig

SMALL = {"worlds": 1, "batch": 4, "n_step": 1, "layers": (6, 6), "layer_norm": False, "double": False, "hold": 1}
CATCH = f"{Path(__file__).parents[1] / 'worlds/gymnasium/image_envs.py'}:Catch"
# Each is a world, a preset, its overrides, and the steps to train.
RUNS = {
    "small": ("cartpole", None, SMALL, 150),
    "cartpole": ("cartpole", None, {"normalise": True}, 1280),
    "tiny-net": ("cartpole", "tiny-net", {}, 100),
    "linear": ("four-by-three", None, {**SMALL, "layers": (), "target_every": 7, "target_rate": 1}, 60),
    "fetch": ("fetch:4", None, {}, 640),
    "tensor": ("fetch:3", None, {"input": "tensor", "worlds": 8}, 160),
    "pixels": ("fetch:3", "pixels", {}, 640),
    "munch": ("munch:snack", None, {"warmup_steps": 0}, 640),
    "pong": (
        "atari:pong",
        None,
        {"warmup_steps": 120, "worlds": 2, "initial_q": 0.5},
        160,
    ),  # the first reward is at about step 60
    "acrobot": ("gym:Acrobot-v1", None, {"warmup_steps": 0, "worlds": 8}, 160),
    "taxi": ("gym:Taxi-v4", None, {"warmup_steps": 0, "worlds": 8}, 160),
    "catch": (CATCH, None, {"warmup_steps": 64}, 160),
}


def create_run_arguments(name):
    """Return the world, the run configuration and the step count of RUNS[name]. Its budget is far larger."""
    world_name, preset, overrides, steps = RUNS[name]
    world = open_world(world_name, {"max_steps": 75} if name in ("pong", "acrobot") else {})
    return world, RunConfig.from_world(world, "dqn", preset, overrides), steps
