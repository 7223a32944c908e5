"""The state of a run after a failure in the user's code: its save, its step, its training time and its preview."""

import numpy as np
import pytest

import qscope
from qscope.core.errors import UserCodeError
from qscope.game.worlds import open_world
from qscope.isolation.waiting import find_longest_wait, limit_call_duration, stop_stalled_waits
from qscope.training.interactive.controller import TrainingController
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.interactive.training_thread import TrainingThread
from qscope.training.learner_registry import load_user_learner
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.isolation.user_code import FATAL_FAULTS, wait_until, write_environment, write_learner

SEGFAULT = FATAL_FAULTS["segfault"][0]


def start_run(world_name, path, **overrides):
    world = open_world(world_name)
    return Run.from_config(
        world, RunConfig.from_world(world, load_user_learner(path)).with_strict_overrides(world, overrides)
    )


def kill_worker(run):
    run.learner._hosted.host.close()


@pytest.mark.long
@pytest.mark.parametrize("statement", [SEGFAULT, "time.sleep(9999)", "1 / 0"])
def test_failure_of_q_values_during_a_save_leaves_a_save_that_resumes(tmp_path, monkeypatch, caplog, statement):
    monkeypatch.setattr("qscope.agents.user.learner.SAVE_CALL_TIMEOUT_SECONDS", 0.5)
    path = write_learner(tmp_path)
    header = "    def q_values(self, state):\n"
    fault = f"        if (DIRECTORY / 'trigger').exists():\n            {statement}\n"
    path.write_text(path.read_text().replace(header, header + fault))
    options = {"explore_steps": 300, "check_steps": 1000}
    agent = qscope.train("cartpole", path, steps=300, **options)
    (tmp_path / "trigger").touch()
    agent.save(save_path := tmp_path / "a.qscope")
    assert "without its sample of Q-values" in caplog.text
    (tmp_path / "trigger").unlink()
    assert qscope.load(save_path).curve == agent.curve
    resumed = qscope.train(resume=save_path, learner=path, steps=400)
    assert resumed.curve == qscope.train(resume=agent, steps=400).curve


@pytest.mark.long
def test_message_of_a_crash_gives_the_saved_step_and_resuming_is_exact(tmp_path):
    path = write_learner(tmp_path, SEGFAULT)
    options = {"steps": 3000, "check_steps": 1000, "fault_step": 1500}
    with pytest.raises(qscope.BadInput) as error:
        qscope.train("cliff", path, out=(save_path := tmp_path / "a.qscope"), **options)
    saved_steps = qscope.load(save_path).steps
    assert 1000 <= saved_steps < 1500 and f"up to step {saved_steps:,} is saved" in str(error.value)
    write_learner(tmp_path)
    resumed = qscope.train(resume=save_path, learner=path).run.learner.create_checkpoint()
    expected = qscope.train("cliff", path, **options).run.learner.create_checkpoint()
    assert all(resumed[name].tobytes() == expected[name].tobytes() for name in ("q", "rng", "states", "curve"))


def test_rollback_repeats_the_interventions_since_the_recovery_point(tmp_path, monkeypatch):
    monkeypatch.setattr("qscope.agents.user.learner.MIN_RECOVERY_SECONDS", 9999)
    path = write_learner(tmp_path)
    tables = []
    for is_killed in False, True:
        run = start_run("cliff", path)
        run.advance_to(20)
        run.add_intervention(settings=run.build_updated_settings({"explore_steps": 30}))
        run.advance_to(40)
        run.add_intervention(action=2)
        if is_killed:
            kill_worker(run)
        run.advance_to(100)
        tables.append(run.learner.get_parameters()["q"])
    assert np.array_equal(*tables)


def test_controller_names_the_step_that_a_crash_returns_to(tmp_path, monkeypatch):
    monkeypatch.setattr("qscope.agents.user.learner.MIN_RECOVERY_SECONDS", 9999)
    world = open_world("cliff")
    controller = TrainingController()
    controller.start_run(
        world,
        RunConfig.from_world(world, load_user_learner(write_learner(tmp_path, SEGFAULT))).merge_overrides(
            {"fault_step": 6}
        ),
    )
    with pytest.raises(UserCodeError, match="the run is back at step 0"):
        for _ in range(6):
            controller.step_forward()
    assert controller.run.steps == 0


def test_training_time_excludes_a_hung_call(tmp_path):
    run = start_run("cliff", write_learner(tmp_path, "time.sleep(9999)"), fault_step=150, check_steps=100)
    run.advance_to(100)
    seconds = run.seconds
    with pytest.raises(UserCodeError), limit_call_duration(1, {"learn"}):
        run.advance_to(200)
    assert (run.steps, run.seconds) == (100, seconds)


@pytest.mark.long
@pytest.mark.parametrize("is_persistent", [False, True])
def test_preview_evaluation_follows_a_stopped_call(tmp_path, is_persistent):
    removal = "" if is_persistent else "(DIRECTORY / 'trigger').unlink(); "
    world = open_world(str(write_environment(tmp_path, f"{removal}time.sleep(9999)")), {"env_args": {"fault_step": -1}})
    messages = []
    worker = TrainingThread(lambda run_state: None, messages.append)
    worker.start()
    try:
        config = RunConfig("q-learning").merge_overrides({"steps": 10**8, "check_steps": 10**7})
        for command in (
            lambda controller: controller.start_run(world, config),
            lambda controller: controller.set_step_rate(MAX_RATE),
            TrainingController.start_training,
        ):
            worker.send_command(command)
        wait_until(lambda: worker.status.snapshot and worker.status.snapshot.steps)
        (tmp_path / "trigger").touch()
        wait_until(lambda: (wait := find_longest_wait()) and wait.call_seconds >= 1)
        stop_stalled_waits()
        wait_until(lambda: messages)
        controller = worker._controller
        wait_until(lambda: controller._preview.is_current(controller.run), timeout=50)
        if not is_persistent:
            wait_until(lambda: worker.status.snapshot.latest_evaluation.steps == controller.run.steps)
        assert len(messages) == 1 and not worker.status.is_running
    finally:
        worker.close()
