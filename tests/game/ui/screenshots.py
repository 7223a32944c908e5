"""Render every mode on every type of world, and every dialog.

`python -m tests.game.ui.screenshots OUTPUT_DIRECTORY` saves a screenshot of each screen in each appearance.
"""

import os
import re
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

# Each appearance is (window size, is_large_text). The last has the least space.
APPEARANCES = (((1024, 640), False), ((1280, 800), False), ((2560, 1440), False), ((1024, 640), True))
WORLDS = {
    "fetch": ("fetch", {"steps": 400_000}),
    "fetch16": ("fetch:16", {"steps": 50_000}),
    "cartpole": ("cartpole", {"steps": 300_000}),
    "maze": ("four-by-three", {"steps": 20_000}),
    "windy": ("windy", {"steps": 50_000}),
    "gym-table": ("gym:Taxi-v4", {"steps": 50_000}),
    "gym-fields": (f"{Path(__file__).parents[1] / 'worlds/gymnasium/envs.py'}:NestedDictEnv", {"steps": 1000}),
    "gym-vector": ("gym:MountainCar-v0", {"steps": 320, "learner": "dqn"}),
    "munch": ("munch", {"steps": 3000}),
    "munch-dqn": ("munch:snack", {"steps": 640, "learner": "dqn"}),
    "dynamic-programming": ("four-by-three", {"steps": 30, "learner": "value-iteration"}),
    "policy-evaluation": ("random-walk", {"steps": 500, "learner": "td", "n_step": 3}),
    "policy-gradient": ("four-by-three", {"steps": 2000, "learner": "actor-critic"}),
    "tiles": ("mountain-car", {"steps": 20_050}),
    "pong": ("atari:pong", {"steps": 120, "warmup_steps": 60, "max_steps": 30}),
    "boxing": ("atari:boxing", {"steps": 120, "warmup_steps": 60, "max_steps": 30}),
    "images": (
        f"{Path(__file__).parents[1] / 'worlds/gymnasium/image_envs.py'}:Catch",
        {"steps": 160, "warmup_steps": 64},
    ),
    "pixels": ("fetch:3", {"steps": 640, "preset": "pixels"}),
}


def _train_learner(app, name, options):
    from qscope.game.worlds import open_world
    from qscope.training.interactive.step_rate import MAX_RATE
    from qscope.training.run_config import RunConfig

    session = app.session
    overrides = dict(options)
    world = open_world(name, {"max_steps": overrides.pop("max_steps", 0)})
    session.agents.select_agent("learner")
    session.modes.enter_mode("learn")
    session.set_world(
        world, RunConfig.from_world(world, overrides.pop("learner", None), overrides.pop("preset", None), overrides)
    )
    session.training.set_step_rate(MAX_RATE)
    session.modes.toggle_training()
    app.wait_until_idle()
    app.wait_until(lambda: not session.training.status.is_running and session.solver.solution)
    session.messages.clear()


def _patch_opponent_steps(steps):
    """Limit the race opponent's training to `steps`, because its default budget would dominate the run time."""
    from qscope.game.services import players
    from qscope.training.run_config import RunConfig

    return patch.object(players, "RunConfig", lambda learner: RunConfig(learner, overrides={"steps": steps}))


def iterate_screens(app):
    """Navigate `app` to each screen, and yield the screen's name."""
    from qscope.game.course.lessons import BUILTIN_LESSONS
    from qscope.game.ui.actions.table import run_action

    session = app.session
    workspace = app.workspace
    session.selection.is_training_visible = False
    app.wait_until_idle()
    yield "first-start"
    for label, (name, options) in WORLDS.items():
        _train_learner(app, name, options)
        for mode in ("learn", "watch", "play", "race")[
            : 2 if label in ("dynamic-programming", "policy-evaluation", "policy-gradient") else 4
        ]:
            with _patch_opponent_steps(options["steps"]):
                session.modes.enter_mode(mode)
                app.run_frames()  # a race starts training its opponent in this frame
            if mode == "watch":
                app.press_keys(*"nnnn" * (5 if session.training.world.controls.steps_per_second else 1))
            yield f"{label}-{mode}"
            if mode == "learn" and label in ("pong", "gym-vector"):
                for tab in "memory", "why", "story":
                    app.click(f"{tab} of card")
                    yield f"{label}-{tab}"
    session.modes.enter_mode("learn")
    app.redraw()
    for name, control_name in {"help": "Help", "settings": "more"}.items():
        app.click(control_name)
        yield name
        for page in range(1, 6) if name == "help" else ():
            app.press_keys("down")
            yield f"glossary-{page}"
        app.press_keys("escape")
    for appearance in APPEARANCES[-1], APPEARANCES[0]:  # a menu closes when the appearance changes
        apply_appearance(app, appearance)
        for name, control_name in {"worlds": "world", "exports": "Export", "lessons": "Lessons"}.items():
            app.click(control_name)
            yield name
            app.press_keys("escape")
    workspace.save_prompt.open_prompt()
    yield "save-prompt"
    app.press_keys("return")
    app.wait_until_idle()
    app.click("Saves")
    yield "saves"
    app.click("Delete")
    yield "delete-confirmation"
    app.press_keys("escape", "escape")
    app.click("edit")
    yield "editor"
    app.click("Compare")
    app.click("add", "add")
    yield "compare-empty"
    for name in BUILTIN_LESSONS:
        workspace.opener.open_lesson(name)
        app.wait_until_idle()
        pages = workspace.lessons.current.lesson.pages
        workspace.lessons.current.go_to_page(
            max(range(len(pages)), key=lambda index: len(pages[index].text + pages[index].question))
        )
        yield f"lesson-{name}"
    for name in "first-steps", "duel", "casino", "yard", "pong":
        workspace.opener.open_level(name)
        app.wait_until_idle()
        for objective_key in "123":
            app.press_keys(objective_key)
            yield f"level-{name}-{objective_key}"
        if name == "first-steps":
            app.press_keys("j")
            app.wait_until_idle()
            yield "level-lost"
    for appearance in APPEARANCES[-1], APPEARANCES[0]:
        apply_appearance(app, appearance)
        app.press_keys("l")
        yield "levels"
        app.press_keys("escape")
    for theme in "light", "dark":
        session.preferences.update_preferences(theme=theme)
        run_action(workspace.action_context, "Home")
        yield f"home-{theme}"
    _train_learner(app, "cliff", {"steps": 20_000})
    app.click("Compare")
    app.click("add", "add")
    session.comparisons.current.seeds = 2
    app.click("run")
    yield "compare"
    session.modes.enter_mode("learn")
    session.preferences.update_preferences(theme="light")
    yield "light"


def apply_appearance(app, appearance):
    size, is_large_text = appearance
    app.session.preferences.current = app.session.preferences.current.model_copy(update={"large_text": is_large_text})
    app.resize(size)


def render_screens(app):
    """Draw each screen in each appearance, and yield the screenshot's name."""
    workspace = app.workspace
    for name in iterate_screens(app):
        is_menu_open = any(not dialog.has_backdrop for dialog in workspace.stack.dialogs)
        for appearance in [None] if is_menu_open else APPEARANCES:
            if appearance:
                apply_appearance(app, appearance)
            app.wait_until_idle()
            screen_name = f"{name}-{app.window.size[0]}" + "-large" * app.session.preferences.current.large_text
            yield screen_name
            if workspace.stack.base_layer.widget_theme.is_compact and re.search("(learn|editor|^level-.*-3)$", name):
                for tab in ("progress", "settings"):
                    app.click(f"{tab} tab")
                    yield f"{screen_name}-{tab}"
                app.click("decision tab")
        if not is_menu_open:
            apply_appearance(app, APPEARANCES[0])


if __name__ == "__main__":
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    import pygame

    from tests.game.ui.app_driver import AppDriver

    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as os.environ["QSCOPE_HOME"], AppDriver() as app:
        for screen_name in render_screens(app):
            pygame.image.save(app.window.get_surface(), output_directory / f"{screen_name}.png")
