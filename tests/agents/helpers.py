"""Runs with explicit settings, so that tests do not depend on defaults."""

import numpy as np

from qscope.agents.registry import LEARNERS
from qscope.game.worlds import open_world
from qscope.game.worlds.maze.spec import parse_maze_spec
from qscope.game.worlds.maze.world import Maze
from qscope.training.run import Run
from qscope.training.run_config import RunConfig

UP, RIGHT, DOWN, LEFT = range(4)
TABULAR_LEARNERS = [name for name, learner in LEARNERS.items() if learner.family == "table"]
GENERAL_LEARNERS = [*TABULAR_LEARNERS, "dqn"]  # the others need a world that names features
COMMON_SETTINGS = {
    "steps": 1000,
    "gamma": 0.9,
    "initial_q": 0,
    "exploration": "epsilon-greedy",
    "epsilon": 0.2,
    "epsilon_schedule": "constant",
    "hold": 1,
    "check_steps": 10**9,
}
FAMILY_SETTINGS = {
    "table": {"alpha": 0.5, "alpha_schedule": "constant"},
    "linear": {"alpha": 0.01, "alpha_schedule": "constant"},
    "net": {
        "worlds": 4,
        "layers": (16,),
        "batch": 8,
        "replay": True,
        "replay_size": 200,
        "n_step": 1,
        "target_network": True,
        "target_rate": 0.1,
        "double": True,
        "learning_rate": 0.003,
        "learning_rate_schedule": "constant",
        "value_scale": 10,
    },
}
# Every learner, and every setting that adds learner state.
VARIANTS = {
    **{name: (name, {}) for name in GENERAL_LEARNERS},
    "dyna": ("q-learning", {"planning": 3}),
    "traces": ("sarsa", {"trace": 0.8}),
    "softmax": ("expected-sarsa", {"exploration": "softmax", "hold": 5, "alpha_schedule": "visits"}),
    "n-step": ("sarsa", {"n_step": 3}),
    "dyna-plus": ("q-learning", {"planning": 3, "bonus": 1e-6}),
    "dqn-n-step": ("dqn", {"n_step": 3, "normalise": True, "value_scale": 0, "hold": 5, "target_every": 3}),
    "dqn-online": ("dqn", {"worlds": 1, "replay": False, "target_network": False}),
}


def create_maze(rows, max_steps=0, **spec_fields):
    return Maze(parse_maze_spec({"map": rows.replace("/", "\n"), **spec_fields}), max_steps=max_steps)


def create_settings(variant, **overrides):
    learner, variant_overrides = VARIANTS[variant]
    return learner, LEARNERS[learner].Settings(
        **{**COMMON_SETTINGS, **FAMILY_SETTINGS[LEARNERS[learner].family], **variant_overrides, **overrides}
    )


def create_default_run(name, max_steps=0, env_args=None, **overrides):
    """Create a run with the world's defaults, which select its image input."""
    world = open_world(name, {"max_steps": max_steps, "env_args": env_args})
    return Run.from_config(world, RunConfig.from_world(world, overrides=overrides))


def create_run(world, variant, seed=0, q=None, **overrides):
    initial_parameters = None if q is None else {"q": np.array(q, float)}
    world = open_world(world) if isinstance(world, str) else world
    return Run(world, *create_settings(variant, **overrides), seed, initial_parameters)


def take_actions(run, *actions):
    for action in actions:
        run.add_intervention(action=action)
        run.advance_to(run.steps + 1)
    return run


def get_q_values(run):
    return run.learner.snapshot_policy()(run.world.states)


def get_state_bytes(run):
    return {name: array.tobytes() for name, array in run.learner.create_checkpoint().items()}
