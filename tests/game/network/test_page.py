"""The network page in the window: it shows the run's numbers, never changes the run, and fits at every size."""

import numpy as np
import pytest
from PIL import Image

import qscope
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.viewmodels.network.phases import Phase
from qscope.game.worlds import open_world
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.game.network.helpers import create_run_arguments
from tests.game.ui.screenshots import APPEARANCES, apply_appearance
from tests.game.ui.test_layout import find_layout_problems


def call_on_training_thread(app, function):
    results = []
    app.session.training.worker.send_command(lambda controller: results.append(function(controller)))
    app.wait_until(lambda: results)
    return results[0]


def get_state_bytes(run):
    return {name: array.tobytes() for name, array in run.learner.get_state_arrays().items() if name != "curve"}


def wait_for_page(app):
    """Wait for the training thread, and then for the jobs that drawing the diagram and the maps starts."""
    app.wait_until_idle()
    while not app.session.jobs.is_idle:
        app.wait_until_idle()


def open_page(open_app, name):
    """Return an app that has trained the run `name`, and has then opened the page on the paused run."""
    world, config, steps = create_run_arguments(name)
    app = open_app(LaunchOptions("learn", world, config, step_rate=1))
    app.session.training.pause()
    app.session.training.set_step_rate(MAX_RATE)
    app.session.agents.select_agent("learner")
    call_on_training_thread(app, lambda controller: controller.run.advance_to(steps))
    app.press_keys("i")
    app.wait_until(lambda: app.workspace.network_page.update or not world.is_rewindable)
    if not world.is_rewindable:
        app.press_keys("n", "4")
        app.wait_until(lambda: app.workspace.network_page.update)
    wait_for_page(app)
    return app


def get_panel_text(app, name):
    return "".join(text for text, _ in app.workspace.panel_manager.panels[name].drawn_texts)


def test_equation_table_and_diagram_show_the_numbers_of_the_update(open_app):
    app = open_page(open_app, "small")
    update = app.workspace.network_page.update
    app.press_keys("4", "down")
    wait_for_page(app)
    next_value = update.target_before(update.next_observations)[1].max()
    prediction = update.online_before(update.observations)[1, update.actions[1]]
    target = 1 + 0.99 * next_value
    text = get_panel_text(app, "phases")
    assert f"= 1 + 0.99 × {next_value:.2f} = {target:.2f}" in text
    assert f"= {target:.2f} − {prediction:.2f} = {target - prediction:+.2f}".replace("-", "−") in text
    assert f"{prediction:.2f}" in get_panel_text(app, "network")
    assert "Sampled transition 2 of 4" in app.get_texts()
    app.click("next state")
    assert f"{next_value:.2f}" in get_panel_text(app, "network")


@pytest.mark.long
@pytest.mark.parametrize("name", ["small", "cartpole", "pong"])
def test_phases_and_experiments_change_no_bit_and_back_is_exact_from_each_phase(open_app, name):
    app = open_page(open_app, name)
    page = app.workspace.network_page
    world, config, steps = create_run_arguments(name)
    reference_run = Run.from_config(world, config)
    expected_states = []
    for index in range(2):
        reference_run.advance_to(steps + index * reference_run.learner.env_count)
        expected_states.append(get_state_bytes(reference_run))

    def assert_step(index):
        wait_for_page(app)
        state = call_on_training_thread(app, lambda controller: get_state_bytes(controller.run))
        arrays = [name for name in state if not name.startswith("ring")]  # rows beyond a rewind stay in the buffer
        assert {name: state[name] for name in arrays} == {name: expected_states[index][name] for name in arrays}

    assert_step(0)
    first_targets = page.update.targets
    for phase in Phase if name == "small" else [Phase.GRADIENT]:
        app.press_keys("6", "n", *"n" * phase)
        assert_step(1)
        app.press_keys(str(phase + 1), "down")
        app.click("network tab")
        wait_for_page(app)
        controls = app.workspace.stack.base_layer.controls[app.workspace.panel_manager.panels["network"]]
        app.click(next(name for name in controls if name.startswith("unit")))
        assert page.selection.disabled_units
        assert_step(1)
        app.click("reset")
        app.press_keys(*"b" * (phase + 1))
        assert_step(0)
        assert page.selection.phase == Phase.TARGET_UPDATE
        assert (page.update.targets == first_targets).all()


@pytest.mark.long
def test_training_with_the_page_open_equals_training_without_a_window(open_app):
    world, config, _ = create_run_arguments("small")
    config = config.with_strict_overrides(world, {"steps": 600})
    app = open_app(LaunchOptions("learn", world, config, step_rate=MAX_RATE))
    app.press_keys("i")
    app.wait_until(lambda: app.session.training.snapshot and app.session.training.snapshot.steps == 600)
    reference_run = Run.from_config(world, config)
    reference_run.advance_to(600)
    assert call_on_training_thread(app, lambda controller: get_state_bytes(controller.run)) == get_state_bytes(
        reference_run
    )
    assert app.session.training.snapshot.trace
    app.press_keys("i", "n")
    app.wait_until_idle()
    assert app.session.training.snapshot.trace is None
    assert call_on_training_thread(app, lambda controller: controller.run.learner.update_trace) is None


@pytest.mark.long
def test_experiments_work_by_keyboard_alone(open_app):
    app = open_page(open_app, "small")
    page = app.workspace.network_page
    layer = app.workspace.stack.base_layer
    panel = app.workspace.panel_manager.panels["network"]

    def focus_control(name):
        for _ in range(60):
            app.press_keys("tab")
            if layer.focus[1] == name:
                return
        raise AssertionError(f"Tab does not reach {name}")

    original = panel.forward
    focus_control("input angle")
    app.press_keys("right", "right")
    wait_for_page(app)
    assert np.sign(panel.forward.observation - original.observation).tolist() == [0, 0, 1, 0]
    assert panel.forward.activations.q_values == pytest.approx(
        page.update.online_before(panel.forward.observation[None])
    )
    edited_values = panel.forward.activations.q_values
    focus_control(f"unit 1 {panel.forward.activations.hidden[1].argmax()}")
    app.press_keys("return")
    wait_for_page(app)
    assert (panel.forward.activations.q_values != edited_values).all()
    assert "WHAT THE EXPERIMENT CHANGED" in app.get_texts()
    focus_control("reset")
    app.press_keys("return")
    assert (panel.forward.activations.q_values == original.activations.q_values).all()
    app.press_keys("escape")
    assert not page.is_visible


@pytest.mark.long
@pytest.mark.parametrize("key", ["f4", "f5"])
def test_diagram_and_scene_show_the_same_q_values_in_running_frames(open_app, key):
    app = open_page(open_app, "small")
    app.press_keys(key, *["space"] * (key == "f5"))
    panel = app.workspace.panel_manager.panels["network"]
    distinct_values = set()

    def has_seen_enough():
        scene = app.workspace.viewport.scenes[0]
        if scene.values is not None and app.session.modes.current.is_running:
            assert (panel.forward.observation == scene.observation).all()
            assert panel.forward.activations.q_values[0] == pytest.approx(scene.policy(scene.observation[None])[0])
            distinct_values.add(scene.values.tobytes())
        return len(distinct_values) > 12

    app.wait_until(has_seen_enough)


@pytest.mark.long
def test_page_offers_a_network_to_a_tabular_learner(open_app):
    app = open_app(LaunchOptions("play", open_world("four-by-three"), RunConfig("q-learning")))
    app.press_keys("f5", "i")
    wait_for_page(app)
    app.click("Default network")
    app.wait_until(lambda: "REPLAY BUFFER" in app.get_texts())
    assert app.session.training.run_config.learner == "dqn"


@pytest.mark.long
@pytest.mark.parametrize("name", ["small", "linear", "fetch", "pixels", "munch", "pong", "acrobot", "taxi", "catch"])
def test_page_fits_in_every_appearance(open_app, name):
    app = open_page(open_app, name)
    problems = []

    def check_screen(label):
        wait_for_page(app)
        problems.extend(find_layout_problems(app, f"{label} at {appearance}"))

    appearances = APPEARANCES if name == "small" else (APPEARANCES[0], APPEARANCES[-1])
    for index, appearance in enumerate(appearances):
        app.session.preferences.update_preferences(theme=("dark", "light")[index % 2])
        apply_appearance(app, appearance)
        for key in "123456":
            app.press_keys(key)
            check_screen(f"phase {key}")
        app.click("inputs tab")
        check_screen("inputs")
    app.click("network tab")
    app.press_keys("f2")
    for appearance in appearances:
        apply_appearance(app, appearance)
        check_screen("play")
    assert not problems, "\n".join(problems)


def test_export_writes_a_slide_of_a_network_and_refuses_a_table(tmp_path):
    path = tmp_path / "network.png"
    qscope.train("cartpole", preset="tiny-net", steps=100).export(network=path)
    image = Image.open(path)
    assert image.size == (1920, 1080) and len(image.getcolors(2**24)) > 500
    with pytest.raises(qscope.BadInput, match="q-learning has no neural network"):
        qscope.train("cliff", steps=100).export(network=tmp_path / "table.png")
    assert not (tmp_path / "table.png").exists()
