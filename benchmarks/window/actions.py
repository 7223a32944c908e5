"""Duration and longest frame time of each UI action."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pygame

from qscope.core.directories import get_data_directory
from qscope.game.services.comparison import Comparison
from qscope.game.services.comparison_rows import VariantRow
from qscope.game.ui.actions.table import run_action
from qscope.game.ui.dialogs.export_menu import EXPORT_LABELS
from qscope.game.worlds.maze.world import Maze

from .app_driver import AppDriver

TRAINING_SECONDS = 3
SAVE_COUNT = 500
EPISODE_STEPS = 30
COMPARED_SEEDS = 4
Action = tuple[str, Callable[[], object]]


def _iter_actions(driver: AppDriver) -> Iterator[Action]:
    """Yield (name, callback) pairs. Setup between the yields is not timed."""
    session = driver.session
    workspace = driver.workspace
    context = workspace.action_context
    path = get_data_directory() / "run.qscope"
    yield "Step", partial(run_action, context, "step")
    yield "Back", partial(run_action, context, "back")
    end_step = session.training.snapshot.end_step
    yield "timeline", lambda: session.training.seek_to_step(end_step // 3)
    session.training.seek_to_step(end_step)
    for kind in reversed(workspace.viewport.get_map_options()):
        yield "a map", partial(session.selection.select_map, kind)
    yield "save", lambda: workspace.saver.save_run(path)
    for kind in ("screenshot", "values", "curve", "plot", "learning"):
        yield f"export: {EXPORT_LABELS[kind]}", partial(workspace.exports.run_export, kind)
    for mode in ("play", "race", "watch"):
        yield "a mode", partial(session.modes.enter_mode, mode)
    world = session.training.world
    for _ in range(world.max_steps if world.controls.steps_per_second else EPISODE_STEPS):
        if not session.modes.current.episode.is_done and not session.modes.current.loop_length:
            run_action(context, "step")
    for kind in ("episode", "recording"):
        yield f"export: {EXPORT_LABELS[kind]}", partial(workspace.exports.run_export, kind)
    session.modes.enter_mode("learn")
    yield "Reset", session.training.start_run
    yield "open", lambda: workspace.opener.open_file(path, "learn")
    for index in range(SAVE_COUNT):
        os.link(path, get_data_directory() / f"{index}.qscope")
    yield f"Saves, with {SAVE_COUNT} files", partial(run_action, context, "Saves")
    workspace.stack.dialogs.clear()
    yield "another theme", lambda: session.preferences.update_preferences(theme="light")
    if isinstance(session.training.world, Maze):
        session.modes.enter_mode("edit")
        yield (
            "a stroke in the editor",
            lambda: (session.modes.current.press_action(1), run_action(context, "run_or_advance")),
        )
    row = VariantRow.from_config(session.training.initial_config.merge_overrides({"steps": end_step // 8}))
    comparison = Comparison(
        session.training.world, [row, VariantRow(row.learner, f"{row.settings_text} gamma=0.9")], COMPARED_SEEDS
    )
    session.comparisons.show_comparison(comparison)
    yield "Compare", partial(run_action, context, "run_or_advance")
    yield "export: the comparison", lambda: workspace.exports.export_comparison(comparison)


def measure_actions(world: str, learner: str) -> dict[str, tuple[float, float]]:
    """Return (duration, longest frame) in ms by action name, with the maximum for repeated names."""
    metrics: dict[str, tuple[float, float]] = {}
    with AppDriver.start_training(world, learner) as driver:
        driver.run_frames(TRAINING_SECONDS)
        driver.session.modes.toggle_training()
        driver.wait_until(driver.is_idle)
        for name, action in _iter_actions(driver):
            driver.wait_until(driver.is_idle)
            start_time = time.perf_counter()
            action()
            pygame.event.post(pygame.Event(pygame.WINDOWEXPOSED))  # forces a full redraw, as a click does
            timestamps = [start_time, *(timestamp for timestamp, _ in driver.wait_until(driver.is_idle))]
            total_ms, max_frame_ms = metrics.get(name, (0, 0))
            metrics[name] = (
                max(total_ms, 1000 * (timestamps[-1] - start_time)),
                max(max_frame_ms, 1000 * np.diff(timestamps).max()),
            )
    return metrics
