import gc
import re
import threading
import weakref

import numpy as np
import pygame
import pytest
from PIL import Image

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.maze.files import read_map_spec
from qscope.storage import autosaves
from qscope.storage.library import list_files
from qscope.storage.preferences import get_preferences_store
from qscope.storage.saves import read_save
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_config import RunConfig
from tests.agents.helpers import GENERAL_LEARNERS


@pytest.fixture
def open_learn_mode(open_app):
    def create_app(name="fetch:3", learner="q-learning", train=True, **overrides):
        world = open_world(name)
        app = open_app(
            LaunchOptions(
                "watch",
                world,
                RunConfig.from_world(world, learner, overrides={"steps": 6400, **overrides}),
                step_rate=MAX_RATE,
            )
        )
        app.session.agents.select_agent("learner")
        app.press_keys("f5", *["space"] * train)
        wait_until_stopped(app)
        return app

    return create_app


def wait_until_stopped(app):
    app.wait_until_idle()
    app.wait_until(lambda: not app.session.training.status.is_running)
    app.wait_until_idle()
    return app.session.training.snapshot


def get_parameter_bytes(snapshot):
    return [array.tobytes() for array in snapshot.policy.parameters.values()]


def parse_numbers(text):
    return [float(number.replace("−", "-")) for number in re.findall(r"−?\d+\.?\d*", text.replace(",", ""))]


@pytest.mark.long
@pytest.mark.parametrize("learner", GENERAL_LEARNERS)
def test_update_explanation_arithmetic_is_correct(open_learn_mode, learner):
    app = open_learn_mode(learner=learner)
    while not app.session.training.snapshot.update:
        app.press_keys("n")
        wait_until_stopped(app)
    texts = app.get_texts()
    update = app.session.training.snapshot.update
    assert "target" in texts
    *terms, target = parse_numbers(get_explanation(app)[0]["target"])
    if terms:
        assert terms[0] + terms[1] * terms[2] == pytest.approx(target, abs=0.02)
    assert target == pytest.approx(update.target, abs=0.005)
    if learner != "dqn":
        old, rate, error, new = parse_numbers(get_explanation(app)[0][f"new {update.value_symbol}"])
        assert (old + rate * error, target - old, new) == pytest.approx((new, error, update.new), abs=0.02)


@pytest.mark.long
def test_action_key_forces_learner_action(open_learn_mode):
    app = open_learn_mode("fetch", train=False)
    before = app.session.training.snapshot.env_snapshot.state
    app.press_keys("left")
    snapshot = wait_until_stopped(app)
    assert "Last step: Turn left, your key" in app.get_texts()
    assert snapshot.policy(before[None])[0].tolist() == [-snapshot.update.rate, 0, 0, 0, 0]


@pytest.mark.long
def test_timeline_rewinds_and_restores_final_parameters(open_learn_mode):
    app = open_learn_mode(steps=60_000)
    final_snapshot = app.session.training.snapshot
    timeline_rect = app.find_control("timeline").rect
    app.drag(timeline_rect.center)
    assert 0 < wait_until_stopped(app).steps < final_snapshot.steps and "Looking back" in app.get_texts()
    app.drag(timeline_rect.center, timeline_rect.midright)
    assert get_parameter_bytes(wait_until_stopped(app)) == get_parameter_bytes(final_snapshot)


@pytest.mark.long
def test_run_to_stops_on_clicked_cell(open_learn_mode):
    app = open_learn_mode("dyna-maze", train=False, steps=10**7)
    app.click("run_to", "cell")
    app.drag(app.workspace.viewport.view.get_cell_rect(5, 1).center)
    snapshot = wait_until_stopped(app)
    assert snapshot.env_snapshot.state.tolist() == [5, 1] and snapshot.visit_counts.reshape(6, 9)[1, 5] == 0


@pytest.mark.long
def test_valid_typed_setting_applies_and_invalid_one_is_rejected(open_learn_mode):
    app = open_learn_mode()
    for input_text, expected_message in (("7", "Alpha cannot be '7'"), (" 0.25 ", None)):
        app.session.messages.clear()
        app.click("alpha value")
        app.type_text(input_text)
        app.press_keys("return")
        assert (
            app.session.messages.current and app.session.messages.current.text[: len(expected_message)]
        ) == expected_message
    snapshot = wait_until_stopped(app)
    assert (snapshot.learner_metrics["alpha"], snapshot.setting_change_steps, snapshot.steps) == (0.25, (6400,), 6400)


@pytest.mark.long
@pytest.mark.parametrize("clicks", [["reset"], ["world", "cliff"], ["learner", "sarsa"]])
def test_last_button_restores_previous_run(open_learn_mode, clicks):
    app = open_learn_mode()
    before = app.session.training.snapshot
    app.click(*clicks)
    assert wait_until_stopped(app).steps == 0
    app.click("last")
    assert get_parameter_bytes(wait_until_stopped(app)) == get_parameter_bytes(before)


def test_run_stays_in_memory_when_autosave_fails(open_learn_mode, monkeypatch):
    def raise_disk_full(run_state):
        raise BadInput("the disk is full")

    monkeypatch.setattr(autosaves, "write_autosave", raise_disk_full)
    app = open_learn_mode()
    before = app.session.training.snapshot
    app.click("reset")
    wait_until_stopped(app)
    assert app.session.messages.current.text == "Could not autosave: the disk is full"
    app.click("last")
    assert get_parameter_bytes(wait_until_stopped(app)) == get_parameter_bytes(before)


@pytest.mark.parametrize("name", ["<b>é שלום 🙂", "../up", "=1+1 %{x}.y"])
@pytest.mark.long
def test_save_name_is_literal_and_overwrite_and_delete_need_confirmation(open_learn_mode, home, name):
    app = open_learn_mode()
    for _ in range(2):
        app.press_keys("s", mod=pygame.KMOD_CTRL)
        app.type_text(name)
        app.press_keys("return")
        app.wait_until_idle()
    assert any("Replace it?" in text for text in app.get_texts())
    app.press_keys("escape")
    (path,) = home.glob("*.qscope")
    app.click("Saves")
    app.wait_until_idle()
    assert path.stem in app.get_texts()
    app.click("Delete", "no")
    app.wait_until_idle()
    assert path.exists()
    app.click("Delete", "yes")
    app.wait_until_idle()
    assert not path.exists()


@pytest.mark.long
def test_dropped_files_open_or_are_rejected(open_learn_mode, home):
    app = open_learn_mode()
    app.session.agents.select_agent("optimum")  # from some starts the learner loops at once, and a new episode begins
    app.wait_until(lambda: app.session.agents.get_player().policy)
    app.press_keys("f4", "space", "r", "n", "n")
    recorded_episode = app.session.modes.current.episode
    app.click("Export", "recording")
    app.wait_until_idle()
    (recording,) = home.glob("*.qplay")
    (home / "bad.qscope").write_bytes(b"not a save")
    app.post_event(pygame.DROPFILE, file=str(home / "bad.qscope"))
    app.wait_until_idle()
    assert app.session.messages.current.is_error and app.session.training.snapshot.steps == 6400
    app.post_event(pygame.DROPFILE, file=str(recording))
    app.wait_until(lambda: app.session.modes.current.is_replaying and not app.session.modes.current.is_running)
    assert np.array_equal(
        app.session.modes.current.episode.state, recorded_episode.get_state_at(len(recorded_episode.transitions))
    )


@pytest.mark.long
def test_every_export_writes_its_file(open_learn_mode, home):
    app = open_learn_mode("fetch:2")
    app.press_keys("f4", "space", "r", "n")  # a second step might begin a new, empty episode
    for export_type in ("screenshot", "episode", "learning", "plot", "curve", "values"):
        app.click("Export", export_type)
        app.wait_until_idle()
        (path,) = (home / "exports").glob(f"* {export_type}.*")
        if path.suffix == ".csv":
            assert len(path.read_text().splitlines()) > 100
        else:
            with Image.open(path) as image:
                assert len(image.convert("RGB").getcolors(10**6)) > 20


@pytest.mark.long
def test_compare_opens_with_changed_and_previous_settings(open_learn_mode):
    app = open_learn_mode()
    app.session.training.update_settings({"alpha": 1})
    app.click("Compare")
    assert [row.settings_text for row in app.session.comparisons.current.rows] == [
        "steps=6400 alpha=1",
        "steps=6400",
    ]
    app.session.comparisons.current.seeds = 2
    app.press_keys("space")
    app.wait_until_idle()
    baseline_policy = app.session.comparisons.current.outcome.policies[1]
    assert (
        baseline_policy.parameters["q"].tobytes() == get_parameter_bytes(app.session.training.snapshot)[0]
    )  # seed 0 is the panel's run


@pytest.mark.long
def test_old_snapshots_are_freed_without_the_garbage_collector(open_learn_mode):
    app = open_learn_mode()
    gc.disable()
    try:
        snapshot_ref = weakref.ref(app.session.training.snapshot)
        app.press_keys("n")
        wait_until_stopped(app)
        assert snapshot_ref() is None
    finally:
        gc.enable()


@pytest.mark.long
def test_curriculum_advances_and_lists_its_stages(open_app):
    app = open_app(LaunchOptions("learn", open_world("fetch:3"), use_curriculum=True, step_rate=MAX_RATE))
    stages = wait_until_stopped(app).stages
    assert [(stage.title, stage.solved) for stage in stages] == [
        ("Fetch 2×2, fixed start", True),
        ("Fetch 2×2", True),
        ("Fetch 3×3", True),
    ]
    assert "Fetch 2×2" in app.get_texts()


@pytest.mark.long
def test_editor_solves_again_undoes_saves_and_preserves_learner_values(open_learn_mode, home):
    app = open_learn_mode("cliff")
    before = app.session.training.snapshot
    session = app.session
    app.click("edit", "Wall")
    view = app.workspace.viewport.view
    app.drag(view.get_cell_rect(5, 2).center, view.get_cell_rect(5, 1).center)
    assert get_parameter_bytes(wait_until_stopped(app)) == get_parameter_bytes(before)
    assert session.solver.solution.optimal_metrics.estimate == -17
    app.drag(view.get_cell_rect(5, 0).center)
    wait_until_stopped(app)
    assert "can be reached" in session.solver.solution.warning
    app.press_keys("b")
    app.click("save_maze")
    app.type_text("Walled")
    app.press_keys("return")
    wait_until_stopped(app)
    assert read_map_spec(home / "Walled.toml").rows[:3] == ["............", ".....#......", ".....#......"]


@pytest.mark.long
def test_fast_drag_paints_without_gaps(open_app):
    app = open_app(LaunchOptions("edit", open_world("cliff")))
    app.drag(
        app.workspace.viewport.view.get_cell_rect(2, 0).center, app.workspace.viewport.view.get_cell_rect(8, 0).center
    )
    assert app.session.training.world.spec.rows[0] == "..#######..."


@pytest.mark.long
def test_training_and_preferences_are_reachable_by_keyboard(open_app):
    app = open_app()

    def activate_by_keyboard(name):
        for _ in range(80):
            app.press_keys("tab")
            if app.workspace.stack.top_layer.focus[1] == name:
                return app.press_keys("return")
        pytest.fail(f"Tab never reaches {name}")

    activate_by_keyboard("train")
    app.wait_until(lambda: app.session.training.snapshot and app.session.training.snapshot.steps)
    for mode in ("play", "race", "watch", "edit", "learn"):
        activate_by_keyboard(mode)
        assert app.session.modes.name == mode
    app.press_keys("f1")
    activate_by_keyboard("theme")
    app.press_keys("tab", "return")  # the focus is preserved across the theme change
    app.wait_until_idle()
    assert (get_preferences_store().read().theme, get_preferences_store().read().large_text) == ("light", True)
    assert app.workspace.stack.base_layer.widget_theme.scale == 1.28


@pytest.mark.long
def test_pause_is_shown_while_worker_is_busy_and_no_step_follows(open_app):
    world = open_world("fetch")
    app = open_app(
        LaunchOptions("learn", world, RunConfig.from_world(world, overrides={"steps": 10**12}), step_rate=30)
    )
    app.wait_until(lambda: app.session.training.status.is_running and app.session.training.snapshot.steps)
    release_event = threading.Event()
    steps_at_pause = []
    app.session.training.worker.send_command(
        lambda controller: (steps_at_pause.append(controller.run.steps), release_event.wait(60))
    )
    app.press_keys("space")
    app.wait_until(lambda: not app.session.training.status.is_running, timeout=50)
    assert "Paused" in app.get_texts()
    assert app.session.training.worker.status.is_running
    release_event.set()
    app.wait_until_idle()
    assert (app.session.training.status.is_running, [app.session.training.snapshot.steps]) == (False, steps_at_pause)


def get_explanation(app):
    explanation = app.session.modes.current.build_explanation()
    return dict(explanation.rows), explanation.note


@pytest.mark.long
def test_explanation_names_updated_transition_and_expands_n_step_return(open_learn_mode):
    rows, _ = get_explanation(open_learn_mode("cartpole", "dqn", steps=1920, n_step=1, gamma=0.5))
    assert rows["update"].endswith("for a replayed transition") and "sum" not in rows
    app = open_learn_mode("cartpole", "dqn", steps=1920, n_step=3, gamma=0.5)
    while app.session.training.snapshot.update.discount != 0.125:
        app.press_keys("n")
        wait_until_stopped(app)
    rows, _ = get_explanation(app)
    assert rows["sum"].startswith("1 + γ·1 + γ²·1 = 1.75") and "0.125 (γ³) ×" in rows["target"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("learner", "update_condition"), [("monte-carlo", "the end of the episode"), ("sarsa", "its next action")]
)
def test_previous_episode_update_is_not_shown_for_new_step(open_learn_mode, learner, update_condition):
    app = open_learn_mode("cliff", learner, train=False)
    app.press_keys("up", *["right"] * 11, "down")
    wait_until_stopped(app)
    assert "update" in get_explanation(app)[0]
    app.press_keys("up")
    wait_until_stopped(app)
    assert get_explanation(app) == ({}, f"No value changed: the learner waits for {update_condition}.")


@pytest.mark.long
def test_saving_while_rewound_saves_complete_run(open_learn_mode, home):
    app = open_learn_mode()
    app.press_keys("b")
    assert wait_until_stopped(app).steps == 6399
    app.press_keys("s", mod=pygame.KMOD_CTRL)
    app.press_keys("return")
    app.wait_until_idle()
    assert [read_save(path).checkpoint.steps for path in home.glob("*.qscope")] == [6400]


@pytest.mark.long
def test_edited_maze_is_autosaved_on_close(open_app):
    app = open_app(LaunchOptions("edit", open_world("cliff")))
    app.drag(
        app.workspace.viewport.view.get_cell_rect(2, 0).center, app.workspace.viewport.view.get_cell_rect(4, 0).center
    )
    app.drag(app.workspace.viewport.view.get_cell_rect(7, 0).center)
    app.__exit__()
    assert [read_map_spec(entry.path).rows[0] for entry in list_files()] == ["..###..#...."]
