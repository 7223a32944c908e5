"""Stepping back, jumping along the timeline, and branching."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qscope.game.worlds import BadInput, open_world
from qscope.storage.saves import read_save
from qscope.training.interactive import controller as controller_module
from qscope.training.interactive import rewind
from qscope.training.interactive.controller import TrainingController
from qscope.training.interactive.history import MAX_CHECKPOINTS, MAX_HISTORY_BYTES, CheckpointHistory
from qscope.training.interactive.snapshot import create_snapshot
from qscope.training.run import Run
from tests.agents.helpers import VARIANTS, create_run, get_state_bytes
from tests.training.helpers import create_config, create_controller, rewind_one_step, run_vector_steps

WORLD = open_world("fetch:2", {"max_steps": 12})
COMMON_OVERRIDES = [{"gamma": 0.5}, {"gamma": 0.99}, {"epsilon": 0.9}, {"exploration": "softmax"}, {"hold": 3}]
LEARNER_OVERRIDES = {
    "q-learning": [{"planning": 0}, {"planning": 2}],
    "sarsa": [{"trace": 0}, {"trace": 0.5}],
    "monte-carlo": [{"visits": "every"}],
    "dqn": [{"batch": 3}, {"n_step": 2}, {"replay": False}, {"replay": True}, {"target_network": False}],
}


def create_command_strategy(learner):
    argument_strategies = {
        "run": st.integers(1, 25),
        "step": st.none(),
        "back": st.integers(1, 4),
        "jump": st.floats(0, 1),
        "update": st.sampled_from(COMMON_OVERRIDES + LEARNER_OVERRIDES.get(learner, [])),
        "force": st.integers(0, 4),
        "reload": st.none(),
    }
    return st.lists(
        st.one_of(st.tuples(st.just(command), value) for command, value in argument_strategies.items()),
        min_size=6,
        max_size=20,
    )


def replay_script(variant, script, steps):
    """Return a run that follows `script` with no checkpoints, evaluations or intervention log."""
    run = create_run(WORLD, variant, check_steps=40)
    learner = run.learner
    while run.steps < steps:
        action = None
        for command, value in script.get(run.steps, []):
            if command == "update":
                learner.update_settings(learner.settings.model_copy(update=value))
            else:
                action = value
        learner.learn(run.steps + 1, action)
    return run


@pytest.mark.long
@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=30)
@given(data=st.data())
def test_any_command_sequence_matches_a_direct_replay(variant, data):
    controller = create_controller(WORLD, variant, check_steps=40)
    script = {}
    env_count = controller.run.learner.env_count
    for command, value in data.draw(create_command_strategy(VARIANTS[variant][0])):
        current_step = controller.run.steps
        if command == "update" and not value.keys().isdisjoint(controller.run.settings.get_inactive_settings()):
            continue  # it would be rejected, or would imply other overrides
        if command == "update" and variant == "n-step" and "trace" in value:
            continue
        if command == "force" or (command == "update" and not value.items() <= dict(controller.run.settings).items()):
            updates = [entry for entry in script.get(current_step, []) if entry[0] == "update"]
            script = {step: entries for step, entries in script.items() if step < current_step} | {
                current_step: [*updates, (command, value)]
            }
        if command == "run":
            assert run_vector_steps(controller, value).steps == current_step + value * env_count
        elif command in ("step", "force"):
            controller.step_forward(value)
            assert controller.run.steps == current_step + env_count
        elif command == "back":
            for _ in range(value):
                rewind_one_step(controller)
            assert controller.run.steps == max(0, current_step - value * env_count)
        elif command == "jump":
            controller.jump_to_step(int(value * controller.active_history.end_step))
        elif command == "update":
            controller.update_settings(value)
        else:
            run_state = controller.get_run_state()
            controller = TrainingController()
            controller.load_run(run_state)
            controller.set_step_rate(np.inf)
            script = {step: entries for step, entries in script.items() if step <= current_step}
    assert get_state_bytes(controller.run) == get_state_bytes(replay_script(variant, script, controller.run.steps))
    run_vector_steps(controller, 15)  # also covers state that get_state_bytes omits
    assert get_state_bytes(controller.run) == get_state_bytes(replay_script(variant, script, controller.run.steps))


def test_rewinding_keeps_history_until_the_run_branches():
    autosaves = []
    controller = create_controller(WORLD, "q-learning", autosaves.append, check_steps=40)
    final_state = get_state_bytes(run_vector_steps(controller, 500))
    run_id = controller.run.run_id
    row_count = len(controller.run.curve)
    controller.jump_to_step(100)
    rewind_one_step(controller)
    controller.step_forward()
    snapshot = create_snapshot(controller.active_history)
    assert (snapshot.steps < 200, snapshot.end_step, len(snapshot.curve), autosaves) == (True, 500, row_count, [])
    controller.jump_to_step(500)
    assert get_state_bytes(controller.run) == final_state

    controller.jump_to_step(100)
    controller.update_settings({"alpha": 0.1})
    assert (
        controller.active_history.end_step
        == controller.run.steps
        == create_snapshot(controller.active_history).setting_change_steps[0]
    )
    assert [run_state.run_id for run_state in autosaves] == [run_id] != [controller.run.run_id]
    assert get_state_bytes(Run.from_state(autosaves[0])) == final_state


def test_best_agent_is_the_best_up_to_the_current_step():
    controller = create_controller(WORLD, "q-learning", check_steps=100)
    run_vector_steps(controller, 8000)
    for step in [checkpoint.steps for checkpoint in controller.active_history.checkpoints]:
        controller.jump_to_step(step)
        assert controller.run.best.evaluation.rank == max(
            evaluation.rank for evaluation in controller.run.get_past_evaluations()
        )


@pytest.fixture
def sliced_rewind(monkeypatch):
    """Defer every rewind that replays steps to `run_slice`."""
    monkeypatch.setattr(controller_module, "BLOCKING_REWIND_SECONDS", 0)
    monkeypatch.setattr(rewind, "SLICE_SECONDS", 1e-4)


def load_into_controller(run, autosave=lambda run_state: None):
    controller = TrainingController(autosave)
    controller.load_run(run.get_state())
    return controller


def create_trained_run(world, variant, steps):
    run = create_run(world, variant)
    run.advance_to(steps)
    return run


@pytest.mark.long
@pytest.mark.parametrize(
    ("world", "variant", "steps"),
    [("fetch", "q-learning", 10**7), ("fetch:16", "double-q", 10**7), (WORLD, "dqn", 2000)],
)
def test_step_back_in_a_loaded_save_is_exactly_one_step(world, variant, steps):
    reference_run = create_trained_run(world, variant, steps - 8)
    env_count = reference_run.learner.env_count
    expected = []
    while reference_run.steps < steps:
        expected.append(hash(reference_run.policy.parameters["weights" if env_count > 1 else "q"].tobytes()))
        reference_run.advance_to(reference_run.steps + 1)
    controller = load_into_controller(reference_run)
    for count in (1, 2):
        run = rewind_one_step(controller)
        assert run.steps == steps - count * env_count
        assert hash(run.policy.parameters["weights" if env_count > 1 else "q"].tobytes()) == expected[-count]
    assert controller.get_final_run_state().checkpoint.steps == steps


@pytest.mark.long
def test_sliced_rewind_reports_progress_accumulates_steps_and_can_be_cancelled(sliced_rewind):
    run = create_trained_run(WORLD, "q-learning", 200_000)
    controller = load_into_controller(run)
    controller.step_back()
    controller.run_slice()
    assert 0 < controller.rewind.progress < 1
    controller.cancel_rewind()
    assert get_state_bytes(controller.run) == get_state_bytes(run)
    for command in (
        TrainingController.step_back,
        TrainingController.step_back,
        TrainingController.step_back,
        TrainingController.step_forward,
    ):
        command(controller)
    assert get_state_bytes(rewind_one_step(controller)) == get_state_bytes(
        create_trained_run(WORLD, "q-learning", 199_997)
    )


def test_save_that_does_not_replay_is_left_unchanged():
    run = create_trained_run(WORLD, "q-learning", 500)
    controller = TrainingController()
    controller.load_run(replace(run.get_state(), seed=1))
    with pytest.raises(BadInput, match="cannot rewind before step 500"):
        rewind_one_step(controller)
    assert get_state_bytes(rewind_one_step(controller)) == get_state_bytes(run)


@pytest.mark.parametrize("learner", ["q-learning", "sarsa", "expected-sarsa", "double-q", "monte-carlo"])
def test_step_back_works_in_version_1_saves(learner):
    controller = TrainingController()
    controller.load_run(read_save(Path(__file__).parents[1] / "storage" / "fixtures" / f"v1-{learner}.qscope"))
    assert rewind_one_step(controller).steps == 1999


def test_loaded_run_is_autosaved_under_a_new_id_before_branching():
    run = create_trained_run(WORLD, "q-learning", 500)
    autosaves = []
    controller = load_into_controller(run, autosaves.append)
    rewind_one_step(controller)
    controller.step_forward(action=1)
    controller.autosave_if_changed()
    assert get_state_bytes(Run.from_state(autosaves[0])) == get_state_bytes(run)
    assert len({run.run_id, *(run_state.run_id for run_state in autosaves)}) == 3


def test_preview_evaluation_is_of_the_current_step_and_is_not_recorded():
    controller = create_controller(WORLD, "q-learning")
    for _ in range(3):
        controller.step_forward()
    while controller.run_slice() is not None:
        pass
    snapshot = create_snapshot(controller.active_history, (), controller.preview_evaluation)
    assert (snapshot.latest_evaluation.steps, snapshot.latest_evaluation.metrics) == (
        3,
        controller.run.compute_evaluation().metrics,
    )
    assert list(controller.run.evaluations) == [0]
    controller.step_forward()
    assert controller.preview_evaluation is None


def test_maze_edits_share_one_autosave_distinct_from_the_original_run():
    autosaves = []
    controller = create_controller("cliff", "q-learning", autosaves.append)
    for limit in range(50, 74):
        run_vector_steps(controller, 10)
        controller.start_run(open_world("cliff", {"max_steps": limit}), create_config("q-learning"), warm_start=True)
    assert len({run_state.run_id for run_state in autosaves[1:]} - {autosaves[0].run_id}) == 1


def test_history_respects_its_memory_limit_and_keeps_the_first_and_last_checkpoints(request):
    run = create_run("fetch:16", "q-learning")
    run.record_evaluation = lambda *_: None  # skips the exact solution of this board
    tracemalloc.start()
    request.addfinalizer(tracemalloc.stop)
    history = CheckpointHistory(run)
    for steps in range(1000, 13_000, 1000):
        run.learner.learn(steps)
        history.add_checkpoint()
        assert tracemalloc.get_traced_memory()[0] <= MAX_HISTORY_BYTES == 200 * 2**20
    checkpoint_steps = [checkpoint.steps for checkpoint in history.checkpoints]
    assert (checkpoint_steps[0], checkpoint_steps[-1]) == (0, 12_000)
    assert 5 <= len(checkpoint_steps) < 13


@pytest.mark.long
def test_evicted_history_covers_the_run_and_is_densest_at_its_ends():
    run = create_run(WORLD, "q-learning")
    history = CheckpointHistory(run)
    for steps in range(1, 1001):
        run.advance_to(steps)
        history.add_checkpoint()
    gaps = np.diff([checkpoint.steps for checkpoint in history.checkpoints])
    assert len(history.checkpoints) == MAX_CHECKPOINTS
    assert gaps[0] == gaps[-1] == 1
    assert gaps.max() < 30


@pytest.mark.long
def test_unrestorable_world_rejects_rewinds_and_resumes_from_a_new_episode():
    controller = create_controller("gym:MountainCar-v0", "sarsa")
    before = run_vector_steps(controller, 50).learner.snapshot_policy().parameters["q"]
    for command in TrainingController.step_back, lambda controller: controller.jump_to_step(0):
        with pytest.raises(BadInput, match="cannot be restored"):
            command(controller)
    controller.load_run(controller.get_run_state())
    assert (controller.run.steps, create_snapshot(controller.active_history).env_snapshot.length) == (50, 0)
    assert np.array_equal(controller.run.policy.parameters["q"], before)
    assert run_vector_steps(controller, 300).episodes == 1


def test_warm_start_applies_only_to_compatible_parameters():
    controller = create_controller("cliff", "q-learning")
    learned = run_vector_steps(controller, 500).learner.snapshot_policy().parameters["q"]
    for _ in range(2):  # two edits with no step between them
        controller.start_run(open_world("cliff", {"max_steps": 50}), create_config("sarsa"), warm_start=True)
        assert (controller.run.steps, controller.run.policy.parameters["q"].tolist()) == (0, learned.tolist())
    controller.start_run(open_world("windy"), create_config("sarsa"), warm_start=True)
    assert not controller.run.policy.parameters["q"].any()
