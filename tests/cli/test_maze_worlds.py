"""A maze file is accepted wherever a world name is."""

from pathlib import Path

import pytest

from qscope.game.course.lessons import read_lesson
from qscope.storage.library import list_files

MAZE_CSV = "S,,#\n,,G\n"


@pytest.mark.long
@pytest.mark.parametrize(
    "line",
    [
        "solve {}",
        "train {} --steps 10 --epsilon 1 --out a",
        "evaluate mine.py --world {}",
        "compare {} --steps 10 --epsilon 1 --seeds 1 --cores 1",
    ],
)
def test_command_reports_the_size_only_of_a_maze_file(qscope, line):
    Path("room.csv").write_text(MAZE_CSV)
    Path("mine.py").write_text("def q_values(state):\n    return [0, 1, 0, 0]")
    result = qscope(line.format("room.csv"), "--json")
    assert (result.json["world"], result.stderr) == ("room", "qscope: read room.csv as 3×2 cells (width × height)\n")
    assert qscope(line.format("cliff")).stderr == ""


def test_csv_maze_opens_in_the_window_and_from_a_lesson(qscope, launches, home):
    Path("hall.csv").write_text(MAZE_CSV)
    (home / "room.csv").write_text(MAZE_CSV)
    qscope("watch hall.csv")
    (home / "a.toml").write_text('title = "T"\nworld = "room.csv"\n[[part]]\ntext = "Look."')
    assert launches[0].world.spec.rows == read_lesson(str(home / "a.toml")).world.spec.rows == ["S.#", "..G"]


def test_a_csv_maze_is_listed_and_an_export_is_not(qscope, home):
    (home / "room.csv").write_text(MAZE_CSV)
    qscope("train cliff --steps 2000 --out a")
    assert qscope("export a --curve", home / "c.csv", "--values", home / "v.csv").exit_code == 0
    assert [(entry.name, entry.file_type, entry.error) for entry in list_files()] == [("room", "maze", None)]
