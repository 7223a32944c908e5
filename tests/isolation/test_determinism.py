"""One seed gives identical arrays in the caller's process, in one worker and in several."""

import runpy

import pytest

import qscope
from qscope.game.worlds import open_world
from qscope.training.interactive.controller import TrainingController
from qscope.training.learner_registry import load_user_learner
from qscope.training.run_config import RunConfig
from tests.isolation.user_code import read_pids, write_environment, write_learner


def get_state_bytes(run):
    return {name: array.tobytes() for name, array in run.learner.create_checkpoint().items() if name != "instance"}


@pytest.mark.long
def test_dqn_is_the_same_with_any_number_of_workers(tmp_path):
    path = write_environment(tmp_path)
    options = {"steps": 2000, "worlds": 8, "warmup_steps": 200, "seed": 3}
    local = qscope.train(runpy.run_path(path)["Walk"], "dqn", **options)
    for cores in 1, 3:
        (tmp_path / "events.log").unlink()
        agent = qscope.train(path, "dqn", cores=cores, **options)
        assert get_state_bytes(agent.run) == get_state_bytes(local.run)
        assert (agent.score, agent.score_error) == (local.score, local.score_error)
        assert len(set(read_pids(tmp_path, "construct"))) == cores


@pytest.mark.long
@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        ("q-learning", {}),
        pytest.param("q-learning", {"planning": 3, "priority": True}, marks=pytest.mark.long),
        pytest.param("sarsa", {"trace": 0.8}, marks=pytest.mark.long),
        pytest.param("monte-carlo", {}, marks=pytest.mark.long),
        pytest.param("linear-sarsa", {}, marks=pytest.mark.long),
        pytest.param("reinforce", {}, marks=pytest.mark.training),
    ],
)
def test_loop_in_the_worker_equals_a_loop_in_the_caller(tmp_path, learner, settings):
    path = write_environment(tmp_path)
    local = qscope.train(runpy.run_path(path)["Walk"], learner, steps=6000, **settings)
    remote = qscope.train(path, learner, steps=6000, **settings)
    assert remote.run.learner._replica._handle is not None
    assert get_state_bytes(remote.run) == get_state_bytes(local.run)
    assert remote.score == local.score
    assert (
        remote.run.learner.get_env_snapshot().state.action_sequence
        == local.run.learner.get_env_snapshot().state.action_sequence
    )


@pytest.mark.long
def test_step_back_is_exact_with_a_learner_in_a_worker(tmp_path):
    path = write_learner(
        tmp_path, setup="class Noisy:\n    __mul__ = lambda self, x: random.random() * x\nALPHA = Noisy()"
    )
    world = open_world("cliff")
    controller = TrainingController()
    controller.start_run(world, RunConfig.from_world(world, load_user_learner(path)))
    states = []
    for _ in range(30):
        controller.step_forward()
        states.append(get_state_bytes(controller.run))
    for expected in reversed(states[-6:-1]):
        controller.step_back()
        while controller.rewind:
            controller.run_slice()
        assert get_state_bytes(controller.run) == expected
