"""Follow each lesson's instructions with keys and clicks, and check that the labels it mentions are visible."""

import re
from unittest.mock import patch

import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.course.catalog import FEATURED_CHAPTER
from qscope.game.course.lessons import BUILTIN_LESSONS
from qscope.game.rendering.overlays.value_map import MAP_TITLES
from qscope.game.services.agent_selector import FILE_AGENT
from qscope.game.viewmodels.network.phases import Phase
from qscope.game.worlds import open_world
from qscope.training.curves import METRIC_TITLES
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_config import RunConfig, get_default_learner
from tests.game.ui.screenshots import APPEARANCES, apply_appearance
from tests.game.ui.test_user_learner import UPDATE_SOURCE, save_and_reload, wait_for_text

SMALL_APPEARANCE = APPEARANCES[0]
DEFAULT_APPEARANCE = APPEARANCES[1]
LARGE_APPEARANCE = APPEARANCES[-1]
# Maps a pattern in a page's text to the label that must then be visible.
EXPECTED_LABELS = {
    r"Press Run\b|press Run\b": "Run",
    r"decision panel": "DECISION",
    r"π": "π",
    r"map of visits": MAP_TITLES["visits"],
    r"the arrows turn": MAP_TITLES["action"],
    r"slider Discount γ": "Discount γ",
    r"curve.* fewer steps": METRIC_TITLES["length"],
    r"value there climbs|curve stays within": METRIC_TITLES["estimate"],
}
DEFERRED_LABELS = {"Write a new learner…", "Reload file"}  # in a menu, and once the file is saved


def choose_lesson(app, name):
    app.click("Lessons", name)
    app.wait_until_idle()


class LessonDriver:
    """Drives one lesson, and checks the labels of each page at two window sizes before advancing."""

    def __init__(self, app):
        self.app = app
        self.session = app.session
        self.workspace = app.workspace
        app.wait_until(lambda: self.workspace.lessons.current)
        self.wait_until_stopped()

    def get_texts(self):
        widgets = [control.text for control in self.workspace.stack.base_layer.get_all_controls().values()]
        panels = [
            panel
            for panel in self.workspace.panel_manager.visible_panels
            if panel is not self.workspace.panel_manager.panels["lesson"]
        ]
        return [*(text for panel in panels for text, _ in panel.drawn_texts), *widgets]

    def get_metric_text(self, name):
        texts = self.get_texts()
        return texts[texts.index(name) - 1]

    def get_hover_text(self, x, y):
        """Return the hover text of the cell at (`x`, `y`)."""
        with patch(
            "pygame.mouse.get_pos",
            return_value=self.app.to_pixels(self.workspace.viewport.view.get_cell_rect(x, y).center),
        ):
            return self.workspace.viewport.get_hover_text()

    def wait_until_stopped(self):
        self.app.wait_until_idle()
        self.app.wait_until(lambda: not self.session.training.status.is_running)
        self.app.wait_until_idle()

    def press_keys(self, *keys):
        self.app.press_keys(*keys)
        self.app.wait_until_idle()

    def set_max_step_rate(self):
        slider_rect = self.app.find_control("pace").rect
        self.app.drag((slider_rect.right - 1, slider_rect.centery))
        assert self.session.training.step_rate == MAX_RATE

    def train(self):
        self.set_max_step_rate()
        self.app.press_keys("space")
        self.wait_until_stopped()

    def run_to(self, option):
        self.app.click("run_to")
        rect = next(rect for text, rect in next(iter(self.workspace.stack.dialogs)).drawn_texts if text == option)
        self.app.drag(rect.center)
        self.wait_until_stopped()

    def assert_labels_visible(self):
        text = self.workspace.lessons.current.page.text
        expected_labels = re.findall(r'"(.+?)"', text) + [
            label for pattern, label in EXPECTED_LABELS.items() if re.search(pattern, text)
        ]
        for appearance in DEFAULT_APPEARANCE, SMALL_APPEARANCE:
            apply_appearance(self.app, appearance)
            self.app.wait_until_idle()
            assert text in " ".join(self.app.get_texts())
            texts = {label.removesuffix("…") for label in self.get_texts()}
            assert not set(expected_labels) - texts - DEFERRED_LABELS, (appearance, text)

    def go_to_next_page(self, answer=None):
        self.assert_labels_visible()
        if answer:
            assert answer not in " ".join(self.app.get_texts())
            self.app.click("next")
            assert answer in " ".join(self.app.get_texts())
        self.app.click("next")
        self.app.wait_until(lambda: self.session.training.worker.is_synced)
        self.app.run_frames()
        self.app.wait_until(lambda: not self.session.training.status.is_running)  # the page's `trained_steps`
        if self.session.modes.name != "watch":  # Watch mode runs continuously and is never idle
            self.app.wait_until_idle()


def follow_one_update(lesson):
    lesson.press_keys(*["right"] * 4)
    assert "0.00 + 0.5 × 10.00 = 5.00" in lesson.get_texts()
    lesson.go_to_next_page()
    lesson.press_keys(*["right"] * 3)
    assert {"0 + 0.9 × 5.000 = 4.500", "0.000 + 0.5 × 4.500 = 2.250"} <= set(lesson.get_texts())
    lesson.press_keys("b")
    assert lesson.get_metric_text("Steps") == "6"
    lesson.go_to_next_page()
    lesson.press_keys("m", "m", "m")
    assert lesson.app.find_control("map").text == "Error vs Q*"
    lesson.train()
    assert float(lesson.get_metric_text("Error vs Q*")) < 0.01


def follow_explore(lesson):
    for score in "1.00", "10.0":
        lesson.train()
        assert lesson.get_metric_text("Evaluation return") == score
        lesson.go_to_next_page()
    lesson.press_keys("n")
    lesson.app.run_frames(2, seconds=1)  # if that ended an episode, the next one has now begun
    assert "Temperature" in lesson.get_texts()
    lesson.go_to_next_page()


def follow_discount(lesson):
    lesson.train()
    assert "← 1.00" in lesson.get_hover_text(2, 0) and "→ 0.31" in lesson.get_hover_text(2, 0)
    lesson.go_to_next_page()
    slider_rect = lesson.app.find_control("gamma").rect
    lesson.app.drag((slider_rect.left + 6 + (slider_rect.width - 12) * 10 / 14, slider_rect.centery))
    lesson.train()
    assert lesson.get_metric_text("Discount γ") == "0.9" and "→ 5.90" in lesson.get_hover_text(2, 0)
    lesson.go_to_next_page()


def follow_loop(lesson):
    lesson.train()
    assert lesson.get_metric_text("Stuck in a loop") != "0%"
    lesson.go_to_next_page()
    lesson.app.click("worst")
    lesson.app.wait_until_idle()
    lesson.app.wait_until(lambda: lesson.app.press_keys("n") or lesson.session.modes.current.loop_length, timeout=20)
    assert lesson.workspace.viewport.scenes[0].banner.title == "Stuck in a loop"
    lesson.go_to_next_page()
    lesson.run_to("Solved")
    assert float(lesson.get_metric_text("Stuck in a loop").strip("<%")) < 1


def follow_cliff(lesson):
    lesson.train()
    assert lesson.get_metric_text("Steps to win").startswith("13.0")
    lesson.go_to_next_page(answer="the shortest path, 13 steps")
    lesson.train()
    assert lesson.get_metric_text("Steps to win").startswith(("15.0", "17.0"))
    lesson.go_to_next_page()


def follow_planning(lesson):
    for expected_cell_counts in range(1, 6), range(24, 48):
        lesson.run_to("The next win")
        lesson.run_to("The next win")
        assert (lesson.workspace.viewport.overlay_caches[0].overlay.map.q > 0).any(
            axis=(2, 3)
        ).sum() in expected_cell_counts
        lesson.go_to_next_page()


def follow_noise(lesson):
    for _ in range(2):
        lesson.train()
        assert any(label.startswith("true 1.4") for label in lesson.get_texts())
        lesson.press_keys("n")
        panel_text = " ".join(text for text, _ in lesson.workspace.panel_manager.panels["card"].drawn_texts)
        lesson.go_to_next_page()
    assert re.search(r"Q[₁₂]\(s, a\) ←", panel_text)


def follow_three_ways(lesson):
    lesson.press_keys("n", "n")
    lesson.run_to("The end of this episode")
    assert lesson.get_metric_text("Episodes") == "1"
    for _ in range(2):
        lesson.go_to_next_page()
        lesson.press_keys("n")
        assert "target" in lesson.get_texts()
    lesson.go_to_next_page()


def follow_pole(lesson):
    assert "Agent: Random" in " ".join(lesson.get_texts()) and lesson.session.modes.current.is_running
    lesson.press_keys("space")
    lesson.go_to_next_page()
    assert lesson.get_texts().count("6 ReLU") == 2
    lesson.go_to_next_page()
    assert lesson.session.training.snapshot.steps == 3000
    assert "computes max(0, " in lesson.app.find_control("unit 0 0").tooltip
    lesson.go_to_next_page()
    rect = lesson.app.find_control("input angle").rect
    lesson.app.drag(rect.center, rect.midright)
    lesson.app.wait_until_idle()
    assert "with another input" in " ".join(lesson.get_texts())
    lesson.go_to_next_page(answer="its weighted sum crosses 0")
    lesson.app.click(*(f"unit 1 {unit}" for unit in range(6)))
    lesson.app.wait_until_idle()
    assert "with 6 units off." in " ".join(lesson.get_texts())
    lesson.go_to_next_page(answer="the same Q-values")
    lesson.train()
    assert float(lesson.get_metric_text("Evaluation return")) >= 475
    lesson.go_to_next_page()
    lesson.press_keys("space")
    assert lesson.session.agents.selected_key == "learner" and "32 ReLU" in lesson.get_texts()
    assert lesson.session.training.snapshot.steps == 192_000 and not lesson.session.selection.network.has_experiment


def follow_dqn_update(lesson):
    assert "Training step 200" in lesson.get_texts()
    lesson.go_to_next_page()
    assert "It holds 200 of" in " ".join(lesson.get_texts())
    lesson.go_to_next_page()
    lesson.press_keys("down")
    assert "Sampled transition 2 of 4" in lesson.get_texts()
    lesson.go_to_next_page(answer="one corner of the maze")
    lesson.app.click("next state")
    assert "Target network at s′" in lesson.get_texts()
    lesson.go_to_next_page()
    lesson.go_to_next_page()
    lesson.press_keys("n")
    assert "Training step 201" in lesson.get_texts()


def follow_generalization(lesson):
    lesson.app.wait_until(lambda: "Table: 1 state" in lesson.get_texts(), timeout=20)
    lesson.go_to_next_page(answer="The same 86 weights")
    lesson.press_keys("n", "n", "5")
    lesson.go_to_next_page()
    q_values = []
    for key, answer in ("up", None), ("down", "catastrophic"):
        for name in [key, "right"] * 10:
            lesson.press_keys(name)
        q_values.append(float(re.search(r"→ (\S+)", lesson.get_hover_text(0, 0))[1].replace("−", "-")))
        lesson.go_to_next_page(answer)
    assert q_values[0] + 5 < q_values[1]
    assert lesson.session.training.settings.replay and lesson.session.training.snapshot.steps == 0


def follow_replay_and_target(lesson):
    for expected_text, answer in ("There is no target network", "So the target rises"), ("every 50", "It holds the"):
        for _ in range(7):
            lesson.press_keys("n")
        lesson.press_keys("6")
        assert expected_text in " ".join(lesson.get_texts()) and "update 2" in lesson.get_texts()
        lesson.go_to_next_page(answer)
    lesson.go_to_next_page()


def follow_overestimation(lesson):
    lesson.train()
    assert any(label.startswith("true 1.4") for label in lesson.get_texts())
    lesson.go_to_next_page()
    assert "The Bellman target" in " ".join(lesson.get_texts()) or "s′ is terminal" in " ".join(lesson.get_texts())
    lesson.go_to_next_page(answer="most positive")
    assert lesson.workspace.network_page.update.is_double
    lesson.go_to_next_page()


def follow_write_it_yourself(lesson):
    app = lesson.app
    lesson.press_keys("right")
    assert any(text.endswith("= −0.500") for text in lesson.get_texts())
    lesson.go_to_next_page()
    app.click("learner", "new")
    app.wait_until(lambda: lesson.session.user_learners.current)
    lesson.press_keys("escape", "right")
    assert any(text.startswith("No value") for text in lesson.get_texts())
    lesson.go_to_next_page()
    path = lesson.session.user_learners.current.file
    save_and_reload(app, path, path.read_text() + UPDATE_SOURCE)
    lesson.press_keys("right")
    assert "0.0000 → −0.5000" in lesson.get_texts()
    lesson.go_to_next_page()
    app.click("check", "q-learning")
    wait_for_text(app, "no discount")
    lesson.press_keys("escape")


def follow_table_runs_out(lesson):
    assert lesson.session.training.world.n_states == 360_229 + 1  # plus the terminal state
    lesson.go_to_next_page()
    lesson.train()
    assert float(lesson.get_metric_text("Evaluation return").split()[0].replace("−", "-")) < 0
    lesson.go_to_next_page()


def follow_features(lesson):
    lesson.train()
    texts = lesson.get_texts()
    assert texts[texts.index("ghost a step away") + 2].startswith("−")
    lesson.go_to_next_page()
    lesson.press_keys("n")
    lesson.app.click("story of card")
    assert {"moves by", "target"} <= set(lesson.get_texts())
    lesson.go_to_next_page()


def follow_hunter(lesson):
    lesson.press_keys("n", "n")
    assert {"INPUT", "walls"} <= set(lesson.get_texts())
    lesson.go_to_next_page()  # the full run is slow; test_lesson_claims.py covers it
    lesson.go_to_next_page()


def follow_sweeps(lesson):
    lesson.run_to("The end of this sweep")
    assert lesson.get_metric_text("Sweeps") == "1"
    lesson.go_to_next_page(answer="−2. After k sweeps")
    lesson.press_keys("n")
    assert any(text.endswith("the sum of") for text in lesson.get_texts())
    lesson.go_to_next_page()


def follow_policy_iteration(lesson):
    lesson.train()
    assert lesson.get_metric_text("Status") == "Solved"
    lesson.go_to_next_page(answer="It is optimal")
    lesson.train()
    assert "No action changed" in " ".join(lesson.get_texts())
    lesson.go_to_next_page()
    assert "Sweeps per policy" in lesson.get_texts()


def follow_prediction(lesson):
    lesson.run_to("The end of this episode")
    lesson.go_to_next_page(answer="One: that of the last cell")
    lesson.run_to("The end of this episode")
    assert "Monte Carlo" in lesson.get_texts() and len(lesson.workspace.viewport.scenes[0].updated_states) >= 3
    lesson.go_to_next_page()


def follow_n_steps(lesson):
    lesson.press_keys(*["right"] * 5)
    assert "Right, for 4 steps ago" in lesson.get_texts()
    lesson.go_to_next_page(answer="Four, to about 5")


def follow_short_cut(lesson):
    lesson.train()
    assert lesson.session.training.world.max_goal_distance == 10
    lesson.go_to_next_page(answer="Hardly ever")
    assert lesson.session.training.world.max_goal_distance == 16 and "Bonus κ ↻" in lesson.get_texts()
    lesson.go_to_next_page()


def follow_priority(lesson):
    for _ in range(2):
        lesson.run_to("The next win")
        assert 0 < len(lesson.workspace.viewport.scenes[0].updated_states) <= 5
        lesson.go_to_next_page()


def follow_tiles(lesson):
    lesson.go_to_next_page()
    lesson.press_keys("n", "n")
    assert "per tile" in lesson.get_texts()
    lesson.go_to_next_page(answer="All values start at 0")


def follow_looking(lesson):
    lesson.press_keys("space")
    assert "foreground" in lesson.get_texts()
    lesson.go_to_next_page()
    lesson.press_keys("space", *"n" * 20)
    assert lesson.workspace.viewport.overlay_caches[0].overlay.saliency.changes.any()
    lesson.go_to_next_page(answer="The ball and its own paddle")
    lesson.press_keys("space", "n", "n")
    assert "Best Q, and rewards" in lesson.get_texts()
    lesson.go_to_next_page()
    assert "REPLAY BUFFER" in lesson.get_texts()


def follow_reinforce(lesson):
    lesson.press_keys("left")
    assert "Left: 50.00% → 71.09%" in lesson.get_texts()
    lesson.go_to_next_page(answer="It rose")
    lesson.go_to_next_page()


def follow_actor_critic(lesson):
    lesson.press_keys("n")
    assert any(text.endswith("= −0.0400") for text in lesson.get_texts())
    lesson.go_to_next_page()


@pytest.mark.long
@pytest.mark.parametrize("name", BUILTIN_LESSONS)
def test_lesson_instructions_match_ui(open_app, name):
    lesson = LessonDriver(open_app(LaunchOptions("learn", lesson=name), size=SMALL_APPEARANCE[0]))
    globals()["follow_" + name.replace("-", "_")](lesson)
    lesson.assert_labels_visible()
    if lesson.workspace.lessons.current.page.answer:
        lesson.app.click("next")
    assert lesson.app.find_control("next").text == "More lessons"


@pytest.fixture
def open_user_lesson(open_app, home):
    def write_and_open(part):
        (home / "mine.toml").write_text(f'title = "Mine"\nworld = "cliff"\n[[part]]\n{part}', "utf-8")
        app = open_app(LaunchOptions("learn", lesson=str(home / "mine.toml")))
        app.wait_until_idle()
        return app

    return write_and_open


def test_user_lesson_shows_mentioned_and_listed_settings(open_user_lesson):
    app = open_user_lesson('sliders = ["hold", "alpha_end"]\ntext = "Raise Initial Q, and then lower Discount γ."')
    for appearance in SMALL_APPEARANCE, DEFAULT_APPEARANCE, LARGE_APPEARANCE:
        apply_appearance(app, appearance)
        assert {"Initial Q ↻", "Discount γ", "Random action repeat", "Final α"} <= set(app.get_texts())
    app.click("hold")
    app.press_keys("backspace", "backspace")
    app.type_text("7")
    app.press_keys("return")
    app.wait_until_idle()
    assert app.session.training.settings.hold == 7


@pytest.mark.long
def test_lesson_text_is_visible_in_race_mode(open_user_lesson):
    assert "Beat it." in open_user_lesson('mode = "race"\ntext = "Beat it."').get_texts()


@pytest.mark.long
def test_trained_steps_pause_exactly_and_leave_the_pace_and_the_budget(open_user_lesson):
    app = open_user_lesson('text = "A"\npace = 2\ntrained_steps = 12_345\n[[part]]\ntext = "B"\npace = 2')
    lesson = LessonDriver(app)
    training = app.session.training
    assert (training.snapshot.steps, training.status.vector_step_rate) == (12_345, 2)
    lesson.press_keys("n", "page down")
    assert training.snapshot.steps == 12_346
    lesson.press_keys("space")
    app.wait_until(lambda: training.snapshot.steps > 12_346)
    assert training.status.is_running and training.status.vector_step_rate == 2


@pytest.mark.long
@pytest.mark.parametrize("is_page_open", [False, True])
def test_leaving_lesson_restores_the_network_page(open_app, is_page_open):
    app = open_app(LaunchOptions("learn", open_world("cliff")))
    network = app.session.selection.network
    network.is_visible = is_page_open
    network.select_phase(Phase.GRADIENT)
    network.select_tab("inputs")
    choose_lesson(app, "discount" if is_page_open else "dqn-update")
    assert (network.is_visible, network.phase, network.tab) == (not is_page_open, Phase.ACT, "network")
    app.click("leave")
    assert (network.is_visible, network.phase, network.tab) == (is_page_open, Phase.GRADIENT, "inputs")


@pytest.mark.long
def test_home_offers_the_network_lessons_until_they_are_complete(open_app):
    app = open_app(LaunchOptions("learn", open_world("cliff")))
    app.press_keys("h")
    for appearance in DEFAULT_APPEARANCE, LARGE_APPEARANCE:
        apply_appearance(app, appearance)
        assert {"One update at a time", "What a unit computes"} <= set(app.get_texts())
    for lesson in app.workspace.catalog.group_by_chapter()[FEATURED_CHAPTER]:
        app.session.progress_store.complete_lesson(lesson)
    app.wait_until_idle()
    assert "Dynamic programming" in app.get_texts() and FEATURED_CHAPTER not in app.get_texts()


def choose_world(app):
    app.click("world", "cliff")


def open_save(app):
    app.click("Saves")
    app.wait_until_idle()
    app.click("Open")


def open_and_leave_other_lesson(app):
    choose_lesson(app, "cliff")
    app.click("leave")


def edit_maze(app):
    app.click("edit")
    app.drag(app.workspace.viewport.view.get_cell_rect(3, 0).center)
    app.press_keys("f5")


EXIT_ACTIONS = {
    "leave": lambda app: app.click("leave"),
    "world": choose_world,
    "lesson": open_and_leave_other_lesson,
    "edit": edit_maze,
    "last run": lambda app: app.click("last"),
    "save": open_save,
}


@pytest.mark.long
@pytest.mark.parametrize("exit_action", EXIT_ACTIONS)
def test_leaving_lesson_restores_settings(open_app, exit_action):
    app = open_app(LaunchOptions("learn", open_world("windy"), step_rate=4))
    session = app.session
    session.agents.select_agent("optimum")
    app.wait_until_idle()
    app.click("map", "action", "figure", "score")
    app.press_keys("n", "v")
    choose_lesson(app, "explore")
    assert (session.training.step_rate, session.selection.map_kind, session.preferences.current.show_values) == (
        15,
        "visits",
        True,
    )
    app.press_keys("n")
    app.click("figure", "epsilon")
    EXIT_ACTIONS[exit_action](app)
    app.wait_until_idle()
    app.wait_until_idle()
    assert app.workspace.lessons.current is None
    assert (session.training.step_rate, session.selection.map_kind, session.preferences.current.show_values) == (
        4,
        "action",
        False,
    )
    assert session.agents.requested_key in (
        ("optimum", FILE_AGENT) if exit_action in ("last run", "save") else ("optimum",)
    )
    assert app.find_control("figure").text == METRIC_TITLES["score"]
    assert session.training.snapshot.settings == RunConfig(get_default_learner(session.training.world)).build_settings(
        session.training.world
    )
    assert app.find_control("preset").text == "Defaults"


@pytest.mark.long
def test_leaving_lesson_restores_comparison_of_same_world(open_app):
    app = open_app(LaunchOptions("edit", open_world("cliff")))
    app.click("Compare")
    user_comparison = app.session.comparisons.current
    choose_lesson(app, "cliff")
    app.click("next", "next", "next")
    assert app.session.comparisons.is_visible and app.session.comparisons.current is not user_comparison
    app.click("leave")
    assert not app.session.comparisons.is_visible and app.session.comparisons.current is user_comparison


@pytest.mark.long
def test_preset_label_is_defaults_only_without_overrides(open_app):
    world = open_world("fetch:3")
    app = open_app(LaunchOptions("play", world, RunConfig.from_world(world, overrides={"gamma": 0.5})))

    def get_preset_label():
        app.wait_until_idle()
        return app.find_control("preset").text

    assert get_preset_label() == "Changed"
    app.click("preset", "None")
    assert (get_preset_label(), app.session.training.snapshot.settings.gamma) == ("Defaults", world.gamma)
    app.click("preset", "fast")
    assert get_preset_label() == "fast"
    app.click("gamma")
    assert get_preset_label() == "Changed"
