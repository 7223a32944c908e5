"""Notebooks that are dropped on the window."""

import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from tests.isolation.scripts.samples import CORRIDOR, FATAL_TRAINING, IMPORTS, LEARNER, format_notebook, write_files


def drop_notebook(app, directory, name, *sources):
    path = write_files(directory, {name: format_notebook("!pip install gymnasium", IMPORTS, *sources)})
    app.post_event(pygame.DROPFILE, file=str(path))
    app.wait_until(lambda: f"{name}: skipped" in getattr(app.session.messages.current, "text", ""))
    return path


@pytest.mark.long
def test_notebook_opens_as_its_type_with_a_note_and_is_reloaded(open_app, tmp_path):
    app = open_app(LaunchOptions("play", open_world("cliff")))
    learners = app.session.user_learners
    path = drop_notebook(app, tmp_path, "learner.ipynb", LEARNER, FATAL_TRAINING)
    assert "alpha" in learners.current.learner_class.Settings.model_fields
    path.write_text(path.read_text().replace("alpha", "rate"))
    app.wait_until(lambda: learners.file_watcher.is_modified)
    learners.reload()
    app.wait_until(lambda: "rate" in learners.current.learner_class.Settings.model_fields)
    drop_notebook(app, tmp_path, "agent.ipynb", "def act(state): return 0")
    assert not app.session.messages.current.is_error
    drop_notebook(app, tmp_path, "world.ipynb", "REWARDS = [-1, -1, -1, 5]", CORRIDOR)
    app.wait_until(lambda: app.session.training.world.title == "Corridor")
