"""In every frame, the scene and the decision panel draw the same value and the same star for each action."""

import re
import time

import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.viewmodels.formatting import get_key_name
from qscope.game.worlds import open_world
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_config import RunConfig

NUMBER_PATTERN = r"[<>−]?[\d,]+(?:\.\d+)?(?:e−\d+)?%?"
# Each case is a world and its learner; None selects the world's default learner.
CASES = [
    ("fetch:4", "q-learning"),
    ("fetch:3", "dqn"),
    ("cliff", "sarsa"),
    ("four-by-three", "q-learning"),  # large cells, whose wedges serve as the action labels
    ("cliff", "actor-critic"),
    ("cartpole", "q-learning"),
    ("cartpole", "dqn"),
    ("cartpole", "reinforce"),
    ("mountain-car", None),
    ("munch", None),
    ("gym:FrozenLake-v1", None),
    ("gym:Acrobot-v1", "dqn"),
    ("atari:pong", None),
]
DISTINCT_READING_COUNT = 4
TIMEOUT_SECONDS = 60


@pytest.fixture
def is_bold_by_position(monkeypatch):
    """The top-left corner of each text, mapped to whether it was last drawn bold. Bold marks a best action."""
    is_bold = {}
    draw_text = Canvas.draw_text

    def record_text(self, *args, **kwargs):
        rect = draw_text(self, *args, **kwargs)
        is_bold[rect.topleft] = kwargs.get("bold", False)
        return rect

    monkeypatch.setattr(Canvas, "draw_text", record_text)
    return is_bold


def read_decision_panel(decision_panel, world, is_bold_by_position):
    """Return {action: (value text, is best)} from the leftmost number on each action's row."""
    readings = {}
    for action, (label, *_) in enumerate(world.actions):
        row = next((rect for text, rect in decision_panel.drawn_texts if text == label), None)
        numbers = [
            text
            for text, rect in sorted(decision_panel.drawn_texts, key=lambda item: item[1].left)
            if row
            and abs(rect.centery - row.centery) < 1
            and rect.left > row.right
            and re.fullmatch(NUMBER_PATTERN, text)
        ]
        if numbers:
            readings[action] = numbers[0], is_bold_by_position[row.topleft]
    return readings


def read_scene(viewport, world):
    """Return {action: (value text, is starred)} from the action labels, or from the wedges of the agent's cell."""
    texts = [text for text, _ in viewport.drawn_texts]
    readings = {}
    for action, (label, *_) in enumerate(world.actions):
        pattern = rf"{re.escape(get_key_name(world, action))}:? ({NUMBER_PATTERN})( ★)?"
        candidates = texts
        if world.presentation.view_name == "fetch":  # the value is drawn after the action's name
            pattern = rf"({NUMBER_PATTERN})( ★)?"
            candidates = [texts[texts.index(label) + 1]]
        for match in filter(None, (re.fullmatch(pattern, text) for text in candidates)):
            readings[action] = match[1], bool(match[2])
    if not readings and world.presentation.view_name == "maze":
        cell = viewport.view.get_cell_rect(*viewport.scenes[0].state)
        wedges = [
            re.fullmatch(rf"({NUMBER_PATTERN})(\s★)?", text)
            for text, rect in viewport.drawn_texts
            if cell.collidepoint(rect.center)
        ]
        readings = dict(enumerate((match[1], bool(match[2])) for match in wedges if match))
    return readings


def compare_running_frames(app, is_bold_by_position, advance):
    """Compare each frame until DISTINCT_READING_COUNT different readings were seen. `advance` runs before each."""
    viewport, decision_panel = (app.workspace.panel_manager.panels[name] for name in ("stage", "card"))
    world = app.session.training.world
    distinct_readings = set()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    frame_count = 0
    while len(distinct_readings) < DISTINCT_READING_COUNT or frame_count < 30:
        assert time.monotonic() < deadline, f"only these readings were drawn: {distinct_readings}"
        advance(frame_count)
        app.run_frames(1, 1 / 20)
        if viewport.scenes[0].action_scores is None:
            continue
        scene_readings = read_scene(viewport, world)
        panel_readings = read_decision_panel(decision_panel, world, is_bold_by_position)
        assert len(scene_readings) == world.n_actions
        assert len(panel_readings) >= min(world.n_actions, 4)
        assert panel_readings == {action: scene_readings[action] for action in panel_readings}
        scene = viewport.scenes[0]
        if not scene.is_probability_based:
            expected = scene.policy(scene.observation[None])[0]
            drawn_values = [float(text.replace("−", "-").replace(",", "")) for text, _ in scene_readings.values()]
            assert drawn_values == pytest.approx(expected, abs=0.0051, rel=5.1e-4)
        distinct_readings.add((viewport.scenes[0].counter_text, *scene_readings.values()))
        frame_count += 1


@pytest.mark.long
@pytest.mark.parametrize(("world_name", "learner"), CASES)
def test_scene_and_decision_panel_draw_equal_values_during_training(open_app, is_bold_by_position, world_name, learner):
    # Short Atari episodes keep the evaluation at step 0 brief.
    world = open_world(world_name, {"max_steps": 100} if world_name.startswith("atari") else None)
    app = open_app(
        LaunchOptions(
            "learn", world, RunConfig.from_world(world, learner, overrides={"steps": 10**10}), step_rate=MAX_RATE
        )
    )
    session = app.session
    app.wait_until(lambda: session.training.snapshot and session.training.snapshot.steps)
    assert session.modes.current.is_sampling
    compare_running_frames(app, is_bold_by_position, lambda frame: None)

    session.training.set_step_rate(20)
    app.wait_until(lambda: not session.modes.current.is_sampling)
    compare_running_frames(app, is_bold_by_position, lambda frame: time.sleep(0.005))

    def press_next_action(frame):
        mode = session.modes.current
        if mode.episode.is_done:
            mode.restart_episode()
        mode.press_action(frame % world.n_actions)
        mode.release_action(frame % world.n_actions)

    session.agents.select_agent("learner")
    session.modes.enter_mode("watch")
    compare_running_frames(app, is_bold_by_position, lambda frame: None)
    session.modes.enter_mode("play")
    session.modes.current.set_step_rate(0)
    compare_running_frames(app, is_bold_by_position, press_next_action)
    assert session.training.status.is_running


@pytest.mark.long
def test_small_map_matches_action_labels_during_training(open_app):
    world = open_world("cliff")
    app = open_app(
        LaunchOptions("learn", world, RunConfig.from_world(world, overrides={"steps": 10**10}), step_rate=MAX_RATE)
    )
    viewport = app.workspace.viewport
    app.wait_until(lambda: viewport.overlay_caches[0].overlay.map and app.session.modes.current.is_sampling)
    policies = set()

    def compare_map_with_labels():
        scene = viewport.scenes[0]
        if scene.action_scores is not None and app.session.jobs.is_idle:
            x, y = scene.state.astype(int)
            assert viewport.overlay_caches[0].overlay.map.q[y, x, 0].tolist() == scene.values.tolist()
            policies.add(scene.policy)
        return len(policies) > 5

    app.wait_until(compare_map_with_labels)
