"""Mazes in other programs' symbols that are dropped on the window."""

import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world


def drop_maze(app, path, text):
    path.write_text(text)
    app.post_event(pygame.DROPFILE, file=str(path))
    app.wait_until(lambda: app.session.training.world.title == path.stem)


@pytest.mark.long
def test_a_maze_opens_with_its_reading_and_one_with_no_start_opens_in_the_editor(open_app, tmp_path):
    app = open_app(LaunchOptions("edit", open_world("cliff")))
    session = app.session
    drop_maze(app, tmp_path / "marked.txt", "*****\n*A B*\n*****")
    assert "Read A as the start, B as the goal, * as a wall" in session.messages.current.text
    session.show_mode("watch")
    drop_maze(app, tmp_path / "unmarked.txt", "#####\n#..E#\n#...#\n#####")
    assert session.modes.name == "edit" and "has no start" in session.messages.current.text
    app.press_keys("down", "space")
    assert session.training.world.spec.rows == ["#####", "#..G#", "#S..#", "#####"]
    app.press_keys("right", "space")
    assert session.training.world.spec.rows[2] == "#SS.#"
