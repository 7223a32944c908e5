"""The `teaching` preset, which several world families define. It was tuned on seeds from 1000."""

import numpy as np
import pytest

from qscope.game.worlds import BadInput, open_world
from qscope.training.defaults import get_preset_names
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import create_maze


def train_teaching_run(world_name, seed):
    world = open_world(world_name)
    run = Run.from_config(world, RunConfig.from_world(world, preset="teaching", seed=seed))
    run.learner.learn(run.total_steps)
    return run


@pytest.mark.parametrize(("world_name", "layers"), [("cartpole", (6, 6)), ("cliff", (8, 8))])
def test_each_family_has_its_own_plain_dqn(world_name, layers):
    world = open_world(world_name)
    settings = RunConfig.from_world(world, preset="Teaching").build_settings(world)
    assert (settings.worlds, settings.batch, settings.n_step, settings.layers) == (1, 4, 1, layers)
    assert settings.target_network and not (settings.double or settings.layer_norm)


def test_preset_survives_an_edit_that_changes_the_maze_family():
    labyrinth = create_maze("S" + "." * 23 + "\n" + "#" * 23 + ".\nG" + "." * 23)
    assert labyrinth.family == "labyrinth" and get_preset_names(labyrinth) == ["teaching"]
    assert RunConfig("dqn", "teaching").build_settings(labyrinth).batch == 4


def test_error_names_every_family_that_has_the_preset():
    with pytest.raises(BadInput, match="the preset teaching is for cartpole or a maze, not Fetch"):
        RunConfig.from_world(open_world("fetch"), preset="teaching")


@pytest.mark.training
def test_cartpole_return_is_well_over_100_after_15_000_steps():
    runs = [train_teaching_run("cartpole", seed) for seed in range(6)]
    scores = [run.record_evaluation().metrics.score for run in runs]
    print(scores)
    assert runs[0].steps == 15_000
    assert min(scores) > 100 and np.median(scores) > 200


@pytest.mark.training
@pytest.mark.parametrize("world_name", ["two-corners", "four-by-three"])
def test_greedy_policy_reaches_the_goal_of_a_small_maze(world_name):
    for seed in range(3):
        assert train_teaching_run(world_name, seed).record_evaluation().metrics.win_rate > 0.9
