from dataclasses import replace

import numpy as np
import pytest

from qscope.experiments.comparison import run_comparison
from qscope.game.worlds import open_world
from qscope.training.defaults import PRESET_FAMILIES
from qscope.training.interactive.controller import TrainingController
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.run_config import RunConfig
from tests.agents.helpers import create_settings

TIMEOUT_SECONDS = 120  # reached only by a hang


def create_config(variant, seed=0, **overrides):
    learner, settings = create_settings(variant, **overrides)
    return RunConfig(learner, None, dict(settings), seed)


def create_controller(world, variant, autosave=lambda run_state: None, use_curriculum=False, **overrides):
    controller = TrainingController(autosave)
    controller.start_run(
        open_world(world) if isinstance(world, str) else world, create_config(variant, **overrides), use_curriculum
    )
    controller.set_step_rate(MAX_RATE)
    return controller


def run_until_stopped(controller, *stop_arguments):
    """Start training, and run slices until `controller` stops."""
    controller.start_training(*stop_arguments)
    for _ in range(1_000_000):
        if controller.run_slice() is None:
            return controller.run
    pytest.fail("the controller never stopped")


def rewind_one_step(controller):
    controller.step_back()
    while controller.rewind:
        controller.run_slice()
    return controller.run


def run_vector_steps(controller, vector_step_count):
    controller.update_settings({"steps": controller.run.steps + vector_step_count * controller.run.learner.env_count})
    return run_until_stopped(controller)


def open_lesson_controllers(lesson, page_index, seed_count):
    """Yield a controller for the page on each of `seed_count` seeds, starting at the lesson's seed."""
    config = lesson.pages[page_index].config
    for offset in range(seed_count):
        controller = TrainingController()
        controller.start_run(lesson.pages[page_index].world, replace(config, seed=config.seed + offset))
        controller.set_step_rate(MAX_RATE)
        yield controller


def run_lesson_comparison(lesson, page_index, seeds=None):
    page = lesson.pages[page_index]
    return run_comparison(page.world, page.variants, seeds or page.seeds, episodes=page.episodes, cores=1)


def get_final_metrics(result, metric):
    return np.array([trial.evaluations[-1].metrics.to_dict()[metric] for trial in result.trials])


def list_preset_cases():
    """Return the name of each preset with that of a world, for each family that defines it."""
    return [
        (name, "cliff" if family == "table" else family)
        for name, families in PRESET_FAMILIES.items()
        for family in families
    ]
