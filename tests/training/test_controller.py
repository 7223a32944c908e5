"""Running, stopping, step rates, the curriculum and divergence."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from qscope.agents.common.controls import STOP_AT_EPISODE_END, STOP_AT_STATE, STOP_AT_SUCCESS
from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS
from qscope.game.worlds import BadInput, open_world
from qscope.training.interactive import controller as controller_module
from qscope.training.interactive.controller import UNTIL_SOLVED, TrainingController
from qscope.training.interactive.step_rate import AUTO_RATE, MAX_RATE, parse_step_rate
from qscope.training.run import Run
from tests.agents.helpers import create_maze, create_run, get_state_bytes
from tests.training.helpers import create_config, create_controller, run_until_stopped, run_vector_steps

OPTIMISTIC_SETTINGS = {"alpha": 1, "initial_q": 25, "gamma": 0.95, "check_steps": 500, "steps": 1_000_000}


@pytest.fixture
def clock(monkeypatch):
    """A fake clock for the controller, which advances only when `now` is set."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(controller_module, "time", clock)
    return clock


def run_with_fake_clock(controller, clock):
    controller.start_training()
    while (delay := controller.run_slice()) is not None:
        clock.now += delay
    return controller.run


@pytest.mark.long
@pytest.mark.parametrize("variant", ["dyna", "traces", "monte-carlo", "dqn"])
@pytest.mark.parametrize("step_rate", [1, 30, 1000, AUTO_RATE, MAX_RATE])
def test_step_rate_does_not_change_state_or_evaluations(clock, variant, step_rate):
    reference_run = create_run("fetch:2", variant, steps=600, check_steps=100)
    controller = create_controller("fetch:2", variant, steps=600, check_steps=100)
    list(reference_run.train())
    controller.set_step_rate(step_rate)
    run = run_with_fake_clock(controller, clock)
    assert get_state_bytes(run) == get_state_bytes(reference_run)
    assert [evaluation.metrics for evaluation in run.get_past_evaluations()] == [
        evaluation.metrics for evaluation in reference_run.get_past_evaluations()
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("step_rate", "steps", "min_seconds", "max_seconds"),
    [(2, 21, 9.9, 10.1), (1000, 5000, 4.9, 5.1), (AUTO_RATE, 1_000_000, 20, 30), (AUTO_RATE, 3000, 18, 30)],
)
def test_training_time_matches_the_step_rate(clock, step_rate, steps, min_seconds, max_seconds):
    controller = create_controller("fetch:2", "q-learning", steps=steps)
    controller.set_step_rate(step_rate)
    run_with_fake_clock(controller, clock)
    assert min_seconds < clock.now < max_seconds


def test_parse_step_rate():
    assert [parse_step_rate(text) for text in (" Max", "auto", "2.5")] == [MAX_RATE, AUTO_RATE, 2.5]
    for text in "0", "-3", "nan", "fast", "":
        with pytest.raises(BadInput, match="pace cannot be"):
            parse_step_rate(text)


@pytest.mark.long
@pytest.mark.parametrize("variant", ["q-learning", "sarsa", "monte-carlo", "dqn"])
@pytest.mark.parametrize("stop_condition", [STOP_AT_EPISODE_END, STOP_AT_SUCCESS, STOP_AT_STATE])
def test_stop_condition_is_exact_at_the_maximum_step_rate(variant, stop_condition):
    world = create_maze("X.../S..G/X...", max_steps=15)
    settings = {"epsilon": 0.7, "steps": 10**6, "check_steps": 20}
    controller = create_controller(world, variant, **settings)
    stepped_run = create_run(world, variant, **settings)
    actor = stepped_run.learner.actor
    is_stop_reached = {
        STOP_AT_EPISODE_END: lambda: actor.stats.last_step[0]["status"] != RUNNING,
        STOP_AT_SUCCESS: lambda: actor.stats.last_step[0]["status"] == TERMINATED_SUCCESS,
        STOP_AT_STATE: lambda: actor.envs.next_states[0].tolist() == [2, 0],
    }[stop_condition]
    for _ in range(4):
        stepped_run.advance_to(stepped_run.steps + 1)
        while not is_stop_reached():
            stepped_run.advance_to(stepped_run.steps + 1)
        assert run_until_stopped(controller, stop_condition, np.arange(12) == 2).steps == stepped_run.steps


def test_reaching_the_step_limit_is_a_success_on_cartpole():
    controller = create_controller(open_world("cartpole", {"max_steps": 40}), "q-learning", epsilon=1, steps=10**6)
    assert run_until_stopped(controller, STOP_AT_SUCCESS).learner.actor.stats.last_step[0]["length"] == 40


def test_until_solved_stops_at_the_first_solved_evaluation_also_after_a_rewind():
    controller = create_controller("fetch:3", "q-learning", **OPTIMISTIC_SETTINGS)
    reference_run = create_run("fetch:3", "q-learning", **OPTIMISTIC_SETTINGS)
    list(reference_run.train(until_solved=True))
    assert [evaluation.metrics.solved for evaluation in reference_run.get_past_evaluations()][-2:] == [False, True]
    assert (
        run_until_stopped(controller, UNTIL_SOLVED).steps
        == reference_run.steps
        == reference_run.first_solved_evaluation.steps
    )
    run_until_stopped(controller)
    controller.jump_to_step(0)
    assert run_until_stopped(controller, UNTIL_SOLVED).steps == reference_run.steps


def test_finished_run_is_evaluated_and_can_continue():
    controller = create_controller("fetch:2", "dqn", steps=10)
    assert (
        run_until_stopped(controller).steps == controller.run.get_past_evaluations()[-1].steps == 12
    )  # a multiple of env_count
    assert run_until_stopped(controller).steps == 24


def test_invalid_or_restart_only_setting_changes_nothing():
    controller = create_controller("fetch:2", "dqn")
    before = run_vector_steps(controller, 5).settings
    for overrides, message in [({"gamma": 2}, "gamma cannot be 2"), ({"worlds": 9}, "start a new run")]:
        with pytest.raises(BadInput, match=message):
            controller.update_settings({"steps": 77, **overrides})
    assert (controller.run.settings, controller.run.interventions) == (before, {})


def test_run_is_autosaved_once_and_only_if_changed():
    autosaves = []
    controller = create_controller("cliff", "q-learning", autosaves.append)
    controller.start_run(open_world("windy"), create_config("sarsa"))
    controller.step_forward()
    controller.autosave_if_changed()
    controller.autosave_if_changed()
    controller.step_forward()
    controller.load_run(autosaves[0])
    controller.autosave_if_changed()
    assert [(run_state.world.name, run_state.checkpoint.steps) for run_state in autosaves] == [
        ("windy", 1),
        ("windy", 2),
    ]


def test_command_without_a_run_is_rejected():
    with pytest.raises(BadInput, match="there is no run"):
        TrainingController().step_forward()


def test_curriculum_advances_when_a_stage_is_solved():
    controller = create_controller("fetch:4x3", "q-learning", use_curriculum=True, **OPTIMISTIC_SETTINGS)
    run = run_until_stopped(controller)
    titles = ["Fetch 2×2, fixed start", "Fetch 2×2", "Fetch 3×3", "Fetch 4×3"]
    assert [(stage.title, stage.solved) for stage in controller.curriculum.stages] == [
        (title, True) for title in titles
    ]
    assert controller.curriculum.stages[-1].steps == run.steps == run.first_solved_evaluation.steps


def test_curriculum_stage_inherits_parameters_and_updated_settings():
    autosaves = []
    controller = create_controller(
        "fetch:2", "q-learning", autosaves.append, use_curriculum=True, **OPTIMISTIC_SETTINGS
    )
    controller.update_settings({"epsilon": 0.5})
    run = run_until_stopped(controller)
    assert run.initial_settings.epsilon == 0.5
    assert np.array_equal(run.initial_parameters["q"], autosaves[0].checkpoint.state_dict["q"])


def test_curriculum_ends_at_an_unsolved_stage():
    controller = create_controller(
        "fetch:5", "q-learning", use_curriculum=True, **OPTIMISTIC_SETTINGS | {"steps": 10_000}
    )
    assert run_until_stopped(controller).world.title == "Fetch 3×3"
    assert [stage.solved for stage in controller.curriculum.stages] == [True, True, False]
    with pytest.raises(BadInput, match="no easier stages"):
        create_controller("cliff", "q-learning", use_curriculum=True)


@pytest.mark.long
@pytest.mark.parametrize("name", ["cartpole", "gym:CartPole-v1"])
def test_divergence_restores_the_last_valid_state_and_training_can_continue(name):
    autosaves = []
    controller = create_controller(name, "dqn", autosaves.append, layers=(64, 64))
    valid_weights = run_vector_steps(controller, 50).learner.snapshot_policy().parameters["weights"]
    controller.update_settings({"learning_rate": 10, "steps": 4000})
    controller.step_forward()
    with pytest.raises(BadInput, match="diverged.*back at step 200"):
        controller.step_forward(action=1)
        run_until_stopped(controller)
    assert list(controller.run.interventions) == [200]  # the discarded branch's forced action is dropped
    controller.autosave_if_changed()
    assert not controller.is_running
    assert np.array_equal(Run.from_state(autosaves[0]).policy.parameters["weights"], valid_weights)
    controller.update_settings({"learning_rate": 0.003})
    assert run_vector_steps(controller, 100).steps == 600
    assert all(
        later.steps > earlier.steps for earlier, later in itertools.pairwise(controller.active_history.checkpoints)
    )
