"""The training thread, through the interface that the window uses."""

import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from qscope.game.worlds import open_world
from qscope.training import autosaving
from qscope.training import run as run_module
from qscope.training.interactive.controller import TrainingController
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.interactive.training_thread import TrainingThread
from tests.agents.helpers import create_run, get_q_values
from tests.training.helpers import TIMEOUT_SECONDS, create_config

WORLD = open_world("fetch:3")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture
def received():
    return SimpleNamespace(autosaves=[], errors=[])


@pytest.fixture
def training_thread(received):
    training_thread = TrainingThread(received.autosaves.append, received.errors.append)
    training_thread.start()
    yield training_thread
    training_thread.close()


def execute_commands(training_thread, *commands):
    for command in commands:
        training_thread.send_command(command)
    wait_until(lambda: training_thread.is_synced)
    return training_thread.status


def start_run(training_thread, variant, **overrides):
    return execute_commands(
        training_thread,
        lambda controller: controller.start_run(WORLD, create_config(variant, **overrides)),
        lambda controller: controller.set_step_rate(MAX_RATE),
    )


@pytest.mark.long
@pytest.mark.parametrize(("variant", "steps"), [("dyna", 300_000), ("dqn", 2000)])
def test_pauses_steps_and_rate_changes_do_not_change_the_q_values(training_thread, received, variant, steps):
    start_run(training_thread, variant, steps=steps, check_steps=200)
    for step_rate in 1, 300, 3000:
        start_step = execute_commands(
            training_thread,
            lambda controller, step_rate=step_rate: controller.set_step_rate(step_rate),
            TrainingController.start_training,
        ).snapshot.steps
        wait_until(lambda start_step=start_step: training_thread.status.snapshot.steps > start_step)
        execute_commands(
            training_thread,
            TrainingController.pause,
            TrainingController.step_forward,
            TrainingController.step_back,
            TrainingController.step_back,
        )
    execute_commands(
        training_thread,
        lambda controller: controller.jump_to_step(0),
        lambda controller: controller.update_settings({"steps": steps}),
    )
    execute_commands(
        training_thread, lambda controller: controller.set_step_rate(MAX_RATE), TrainingController.start_training
    )
    wait_until(lambda: not training_thread.status.is_running)
    reference_run = create_run(WORLD, variant, steps=steps)
    list(reference_run.train())
    assert (training_thread.status.snapshot.steps, received.errors) == (steps, [])
    assert np.array_equal(training_thread.status.snapshot.policy(WORLD.states), get_q_values(reference_run))


def test_pause_publishes_the_current_step_and_snapshots_are_immutable(training_thread, received):
    start_run(training_thread, "q-learning", steps=10**12)
    first_snapshot = execute_commands(training_thread, TrainingController.start_training).snapshot
    copies = first_snapshot.policy(WORLD.states).copy(), first_snapshot.visit_counts.copy(), first_snapshot.curve.copy()
    wait_until(lambda: training_thread.status.snapshot.steps > first_snapshot.steps + 10_000)
    status = execute_commands(training_thread, TrainingController.pause)
    training_thread.close()
    assert not status.is_running
    assert status.snapshot.steps == received.autosaves[-1].checkpoint.steps
    assert all(
        map(
            np.array_equal,
            copies,
            (first_snapshot.policy(WORLD.states), first_snapshot.visit_counts, first_snapshot.curve),
        )
    )


@pytest.mark.parametrize("variant", ["q-learning", "dqn"])
def test_close_during_training_autosaves_and_stops_the_thread(training_thread, received, variant):
    start_run(training_thread, variant, steps=10**12)
    execute_commands(training_thread, TrainingController.start_training)
    wait_until(lambda: training_thread.status.snapshot.steps)
    training_thread.close()
    assert received.autosaves[-1].checkpoint.steps >= training_thread.status.snapshot.steps
    assert not training_thread._thread.is_alive()


def test_error_is_reported_and_the_run_continues(training_thread, received, capsys):
    start_run(training_thread, "q-learning")
    status = execute_commands(
        training_thread, TrainingController.step_forward, lambda controller: controller.update_settings({"alpha": 7})
    )
    assert "alpha cannot be 7" in received.errors[0]
    assert not capsys.readouterr().err
    assert (
        execute_commands(training_thread, lambda controller: 1 / 0, TrainingController.step_forward).snapshot.steps
        == status.snapshot.steps + 1
    )
    assert "ZeroDivisionError" in received.errors[1]
    assert "Traceback" in capsys.readouterr().err


def test_divergence_while_running_pauses_with_finite_values(training_thread, received):
    start_run(training_thread, "dqn", learning_rate=10, layers=(64, 64), steps=10**6)
    execute_commands(training_thread, TrainingController.start_training)
    wait_until(lambda: not training_thread.status.is_running)
    assert ["diverged" in message for message in received.errors] == [True]
    assert np.isfinite(training_thread.status.snapshot.policy(WORLD.states)).all()


def test_unsupported_learner_leaves_no_run(training_thread, received):
    start_run(training_thread, "q-learning")
    status = execute_commands(
        training_thread,
        TrainingController.step_forward,
        lambda controller: controller.start_run(open_world("cliff"), create_config("dqn", input="pixels")),
    )
    assert (status.snapshot, len(received.autosaves)) == (None, 1)
    assert "no pixels input" in received.errors[0]


def test_only_the_newest_coalesced_command_runs(training_thread):
    release_event = threading.Event()
    executed = []
    training_thread.send_command(lambda controller: release_event.wait(TIMEOUT_SECONDS))
    for index in range(5):
        training_thread.send_command(lambda controller, index=index: executed.append(index), coalesce_key="drag")
    release_event.set()
    execute_commands(training_thread)
    assert executed == [4]


def test_command_cancels_a_long_evaluation(training_thread, monkeypatch):
    evaluation_started = threading.Event()
    release_event = threading.Event()

    def evaluate_until_released(*arguments, cancel_token, **options):
        evaluation_started.set()
        while not release_event.wait(0.001):
            cancel_token.raise_if_cancelled()
        return evaluate_policy(*arguments)

    evaluate_policy = run_module.evaluate_policy
    monkeypatch.setattr(run_module, "evaluate_policy", evaluate_until_released)
    try:
        start_run(training_thread, "q-learning")
        assert evaluation_started.wait(TIMEOUT_SECONDS)
        assert execute_commands(training_thread, TrainingController.pause).snapshot.latest_evaluation is None
    finally:
        release_event.set()
    wait_until(lambda: training_thread.status.snapshot.latest_evaluation)


def test_paused_run_is_autosaved(monkeypatch, received):
    monkeypatch.setattr(autosaving, "AUTOSAVE_SECONDS", 0.05)
    training_thread = TrainingThread(received.autosaves.append, received.errors.append)
    training_thread.start()
    try:
        start_run(training_thread, "q-learning")
        execute_commands(training_thread, TrainingController.step_forward)
        wait_until(lambda: received.autosaves)
    finally:
        training_thread.close()
    assert [run_state.checkpoint.steps for run_state in received.autosaves] == [1]
