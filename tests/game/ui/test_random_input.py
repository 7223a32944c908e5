import random

import pygame
import pytest

from qscope.core.directories import get_data_directory
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.game.worlds.maze.files import read_map_spec
from qscope.storage import autosaves
from qscope.storage.saves import read_save
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_config import RunConfig

pytestmark = pytest.mark.long

KEYS = [*"wasdenbrmvt0123=-", "space", "space", "return", "escape", "escape", "tab", "up", "down", "left", "right"]
KEYS += ["f1", "f2", "f3", "f4", "f5", "backspace"]
TEXTS = ["0.5", "3", "-1", "nan", "1e999", "<b>", "../x", "שלום 🙂", "\0", "fetch:3", "%{a}.b", "alpha=2"]
WORLDS = ["fetch:3", "cartpole", "cliff", "gym:FrozenLake-v1", "gym:CartPole-v1", "fetch-compass:2", "noisy"]


def send_random_input(app, rng):
    area = app.workspace.stack.base_layer.widget_theme.area
    sample = rng.random()

    def sample_point():
        return rng.uniform(-5, area.width + 5), rng.uniform(-5, area.height + 5)

    # Running a comparison starts processes on every core, and is tested separately.
    if app.session.comparisons.is_visible and app.session.comparisons.current:
        app.session.comparisons.current.start_runs = lambda jobs: None
    if sample < 0.42:
        app.press_keys(rng.choice(KEYS), mod=pygame.KMOD_CTRL * (rng.random() < 0.03))
    elif sample < 0.5:
        app.post_key_event(rng.choice([pygame.KEYDOWN, pygame.KEYUP]), rng.choice(KEYS))
    elif sample < 0.75:
        rect = rng.choice(list(app.workspace.stack.top_layer.get_all_controls().values())).rect
        app.drag((rng.uniform(rect.left, rect.right), rng.uniform(rect.top, rect.bottom)))
    elif sample < 0.9:
        app.drag(*(sample_point() for _ in range(rng.randint(1, 3))))
    elif sample < 0.95:
        app.type_text(rng.choice(TEXTS))
    elif sample < 0.98:
        app.post_event(pygame.MOUSEWHEEL, x=0, y=rng.choice([-1, 1]))
    elif sample < 0.99:
        app.post_event(pygame.WINDOWFOCUSLOST)
    else:
        app.resize((rng.randint(1024, 1500), rng.randint(640, 900)))


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.training)])
def test_random_input_never_crashes_or_blocks_window(open_app, seed):
    app = open_app(LaunchOptions("learn", step_rate=MAX_RATE))
    rng = random.Random(seed)
    session = app.session
    visited_modes = set()
    for name in WORLDS:
        session.set_world(open_world(name))
        session.modes.toggle_training()
        for _ in range(220):
            send_random_input(app, rng)
            visited_modes.add(session.modes.name)
    assert visited_modes - {"duel"} == {"play", "race", "watch", "learn", "edit"}

    app.post_event(pygame.WINDOWFOCUSLOST)
    for _ in range(len(app.workspace.stack.dialogs)):
        app.press_keys("escape")
    assert not app.workspace.stack.dialogs
    app.wait_until(lambda: all(job.cancel() or job.is_done for job in list(session.jobs.active_jobs)))
    world = open_world("fetch:2")
    session.training.disable_curriculum()
    session.set_world(world, RunConfig.from_world(world))
    app.press_keys("f5")
    app.wait_until_idle()
    app.press_keys("n", "n")
    app.wait_until_idle()
    assert session.training.snapshot.steps == 2 and session.solver.solution.world is world


class SessionLog:
    """Records each run that the window displayed, and the latest spec of each edited maze."""

    def __init__(self):
        self.runs = []
        self.mazes = {}

    def record_session(self, session):
        snapshot = session.training.status.snapshot
        # The runs between a maze's edits share one autosave, as documented.
        if snapshot and snapshot.end_step and not snapshot.is_warm_start:
            self.runs.append(
                (snapshot.world.describe(), snapshot.learner, snapshot.end_step, snapshot.curve[:-1].tobytes())
            )
        if session.modes.name == "edit" and session.modes.current.undo_stack:
            self.mazes[session.modes.current] = session.modes.current.world.spec

    def assert_saved(self, home):
        run_states = [read_save(path) for path in home.rglob("*.qscope")]
        for world, learner, end_step, curve in self.runs:
            assert any(
                (run_state.world.describe(), run_state.learner) == (world, learner)
                and run_state.checkpoint.steps >= end_step
                and run_state.checkpoint.state_dict["curve"].tobytes().startswith(curve)
                for run_state in run_states
            ), (world, learner, end_step)
        saved_specs = [read_map_spec(path) for path in home.rglob("*.toml")]
        assert all(spec in saved_specs for spec in self.mazes.values())


def perform_random_operation(app, rng, hanging_agent_path):
    """Perform one random operation that creates user data or could discard it."""
    session = app.session
    operation = rng.choice(OPERATIONS)
    if operation == "paint":
        if session.modes.name != "edit" or session.comparisons.is_visible:
            app.click("edit")
        view = app.workspace.viewport.view
        app.drag(*(view.get_cell_rect(rng.randrange(3), rng.randrange(3)).center for _ in range(2)))
    elif operation == "save":
        app.press_keys("s", mod=pygame.KMOD_CTRL)
        app.type_text("mine")
        app.press_keys("return")
        if app.workspace.stack.dialogs:
            app.click("yes")
    elif operation == "open":
        for path in get_data_directory().glob("mine.qscope"):
            app.workspace.opener.open_file(path, "learn")
    elif operation == "last":
        with app.workspace.catch_errors():
            app.workspace.opener.open_last_run()
    elif operation == "lesson":
        app.workspace.opener.open_lesson(rng.choice(["one-update", "discount", "planning"]))
    elif operation == "hang":
        app.post_event(pygame.DROPFILE, file=str(hanging_agent_path))
    elif operation == "world":
        session.set_world(open_world(rng.choice(["fetch:2", "cliff", "noisy"])))
    elif operation == "jump":
        session.training.worker.send_command(
            lambda controller: controller.jump_to_step(controller.active_history.end_step // 2)
        )
    else:
        app.press_keys("f5", *operation.split())


OPERATIONS = [
    "paint",
    "save",
    "open",
    "last",
    "lesson",
    "hang",
    "world",
    "jump",
    "b",
    "b up",
    "n n n",
    "up left n",
    "t",
    "t",
]


@pytest.mark.parametrize("seed", range(4))
def test_random_operations_preserve_every_run_and_edited_maze(open_app, monkeypatch, tmp_path, seed):
    monkeypatch.setattr(autosaves, "MAX_RUNS_PER_SESSION", 200)  # eviction at the limit is tested separately
    (hanging_agent_path := tmp_path / "hangs.py").write_text("import time\ndef q_values(state):\n    time.sleep(9999)")
    app = open_app(LaunchOptions("learn", open_world("cliff"), step_rate=3000))
    rng = random.Random(seed)
    work_log = SessionLog()
    for _ in range(120):
        perform_random_operation(app, rng, hanging_agent_path)
        app.wait_until(
            lambda: app.session.training.status.completed_commands == app.session.training.worker.sent_commands
        )
        work_log.record_session(app.session)
    app.__exit__()
    assert len(work_log.runs) > 20 and work_log.mazes
    work_log.assert_saved(get_data_directory())
