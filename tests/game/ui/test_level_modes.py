"""Each mode inside a level: its result banner, agent, instructions and layout."""

import pygame
import pytest

from qscope.evaluation.evaluator import compute_optimal_q
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.course.levels import read_level
from qscope.game.services.players import Player
from qscope.game.ui.panels.level import MODE_INSTRUCTIONS
from qscope.game.worlds import open_world
from tests.game.ui.test_levels import open_level

FAR_GOAL_ROUTE = ["right"] * 3 + ["down"] * 2 + ["right"] * 3 + ["up"] * 2


def get_level_text(app):
    app.redraw()
    return " ".join(text for text, _ in app.workspace.panel_manager.panels["level"].drawn_texts)


@pytest.mark.long
def test_perfect_game_requires_optimal_return(open_app):
    app, _ = open_level(open_app, "two-prizes")
    play = app.session.modes.current
    app.press_keys("left", "left")
    assert (play.result.title, play.result.tone) == ("Won, 9 below the optimal return", "text")
    app.press_keys("r", *FAR_GOAL_ROUTE)
    assert (play.result.title, play.min_steps_to_goal) == ("Par! A perfect game", 10)


@pytest.mark.long
@pytest.mark.parametrize(
    ("opponent_name", "route", "expected_title"),
    [
        ("optimum", ["left", "left"], "The agent wins"),
        ("optimum", FAR_GOAL_ROUTE, "A draw"),
        ("optimum", ["up", *FAR_GOAL_ROUTE], "The agent wins"),
        ("near goal", FAR_GOAL_ROUTE, "You win"),
        ("near goal", ["left", "left"], "A draw"),
    ],
)
def test_race_ranks_by_return_then_steps(open_app, opponent_name, route, expected_title):
    world = read_level("two-prizes").world
    app = open_app(LaunchOptions("race", world))
    app.wait_until_idle()
    gamma = 0.95 if opponent_name == "optimum" else 0.1
    app.session.agents.set_active_agent(Player(opponent_name, gamma, compute_optimal_q(world, gamma)))
    app.press_keys(*route)
    app.wait_until(lambda: app.session.modes.current.result)
    assert app.session.modes.current.result.title == expected_title


@pytest.mark.long
@pytest.mark.parametrize("intermediate_keys", [[], ["f2"]])
def test_level_uses_learner_in_watch_and_tutor_in_play(open_app, intermediate_keys):
    app, _ = open_level(open_app, "cliff")
    session = app.session
    app.press_keys("f5", "n")
    app.wait_until_idle()
    app.press_keys(*intermediate_keys, "f4")
    assert session.modes.current.agent.policy is session.training.snapshot.policy
    app.press_keys("f2")
    assert session.agents.selected_key == "tutor"
    app.press_keys("f3")
    assert session.agents.selected_key == "pro"


@pytest.mark.long
def test_watch_selects_learner_trained_after_agent_selection(open_app):
    app = open_app(LaunchOptions("watch", open_world("cliff")))
    app.wait_until(lambda: app.session.training.snapshot)
    app.session.agents.select_agent("random")
    app.press_keys("f5", "n")
    app.wait_until_idle()
    app.press_keys("f4")
    assert app.session.agents.selected_key == "learner"
    app.session.agents.select_agent("random")
    app.press_keys("f2", "f4")
    assert app.session.agents.selected_key == "random"


@pytest.mark.long
@pytest.mark.parametrize("objective", ["play", "beat", "train"])
def test_non_objective_mode_shows_mode_instructions(open_app, objective):
    app, level_session = open_level(open_app, "cliff")
    level_session.select_objective(objective)
    for mode_name in ["watch", "edit"] if objective == "train" else ["watch", "edit", "learn"]:
        app.click(mode_name)
        text = get_level_text(app)
        assert (
            MODE_INSTRUCTIONS[mode_name] in text
            and level_session.objective_text not in text
            and "Evaluate now" not in text
        )
    app.click(f"goal {objective}")
    assert level_session.objective_text in get_level_text(app)


@pytest.mark.long
@pytest.mark.parametrize("objective", ["play", "train"])
def test_drag_in_level_paints_every_cell_without_moving_viewport(open_app, objective):
    app, level_session = open_level(open_app, "cliff")
    level_session.select_objective(objective)
    app.click("edit")
    app.wait_until_idle()
    viewport = app.workspace.viewport
    viewport_rect = viewport.rect.copy()
    points = {
        viewport.view.get_cell_at((x, y)): (x, y)
        for x in range(int(viewport_rect.left), int(viewport_rect.right), 6)
        for y in range(int(viewport_rect.top), int(viewport_rect.bottom), 6)
    }
    app.drag(*(points[x, 1] for x in range(2, 6)))
    app.wait_until_idle()
    assert app.session.training.world.spec.rows[:3] == ["............", "..####......", "............"]
    assert viewport.rect == viewport_rect
    app.click("goal play")
    assert app.session.training.world is level_session.level.world and app.workspace.levels.current is level_session


@pytest.mark.long
def test_tooltip_appears_only_for_user_moved_focus(open_app):
    app, _ = open_level(open_app, "cliff")
    tooltips = app.workspace._tooltips
    for key, is_expected in ("3", False), ("right", False), ("tab", True):
        app.press_keys(key)
        tooltips.last_input_time -= 1
        app.run_frames()
        assert bool(tooltips.text) == is_expected


def test_unrelated_levels_with_same_filename_have_separate_stars(open_app, tmp_path):
    app = open_app(LaunchOptions("play", open_world("cliff")))

    def open_level_file(directory_name, title):
        path = tmp_path / directory_name / "level.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'title = "{title}"\n[maze]\nmap = "SG"\n[play]')
        return app.workspace.opener.start_level(read_level(str(path)))

    first_session = open_level_file("week1", "First")
    app.press_keys("v", "right")
    assert first_session.has_star("play") and not open_level_file("week2", "Second").has_star("play")
    assert open_level_file("week1", "Retitled").has_star("play") and open_level_file("moved", "First").has_star("play")


def test_dialog_border_is_complete_at_every_position_in_smallest_window(open_app):
    app = open_app(LaunchOptions("play", open_world("cliff")), size=(1024, 640))
    stack = app.workspace.stack
    stack.open_confirmation("Delete it?", "Delete", lambda: None)
    dialog = stack.top_dialog
    layer = stack.top_layer
    for _ in range(20):
        dialog.rect.move_ip(1, 1)
        dialog.paint(layer)
        pixels = layer.canvas.to_pixel_rect(dialog.rect)
        edges = pixels.midtop, pixels.midleft, (pixels.right - 1, pixels.centery), (pixels.centerx, pixels.bottom - 1)
        assert all(layer.surface.get_at(point) == pygame.Color(layer.widget_theme.theme.line) for point in edges)
