"""Levels, lessons and mazes accept keys in any letter case."""

import re
from dataclasses import replace

import pytest

from qscope.game.course import lessons, levels
from qscope.game.worlds import BadInput, open_world

LEVEL = """
title = "Door"
[maze]
name = "Hall"
step_reward = 0
map = "S.aG"
cells = { a = { reward = -2 } }
[world_settings]
max_steps = 50
[play]
over_par = 1
[train]
text = "Fix it."
steps = 100
settings = { gamma = 0 }
change = ["Gamma"]
at_least = 1
solution = { settings = { gamma = 0.9 } }
"""
LESSON = """
title = "Door"
chapter = "Mine"
world = "cliff"
[settings]
alpha = 0.25
[[part]]
text = "Run."
mode = "compare"
figure = "Length"
contender = [{ label = "A", settings = { gamma = 0.5 } }, { label = "B" }]
"""


def write_recased(path, text, convert_case):
    path.parent.mkdir(exist_ok=True)
    path.write_text(re.sub(r"(?m)\w+(?= =)|(?<=\[)\w+(?=\]+$)", lambda match: convert_case(match[0]), text))
    return str(path)


@pytest.mark.parametrize("convert_case", [str.upper, str.title])
def test_level_keys_are_case_insensitive(home, convert_case):
    level = levels.read_level(write_recased(home / "levels" / "door.toml", LEVEL, convert_case))
    assert (level.title, level.world.title, level.world.max_steps, level.play.over_par) == ("Door", "Hall", 50, 1)
    assert [
        config.overrides["gamma"]
        for config in (level.train.create_initial_config(), level.train.create_solution_config())
    ] == [0, 0.9]
    assert levels.list_levels()[-1][2:] == ("Your levels", "Door", ("play", "train"))


@pytest.mark.parametrize("convert_case", [str.upper, str.title])
def test_lesson_keys_are_case_insensitive(home, convert_case):
    expected = lessons.read_lesson(write_recased(home / "lower.toml", LESSON, str)).pages[0]
    page = lessons.read_lesson(write_recased(home / "lessons" / "door.toml", LESSON, convert_case)).pages[0]
    assert replace(page, world=expected.world) == expected and page.metric == "length"
    assert lessons.list_lessons()[-1][2:] == ("Mine", "Door")


def test_maze_keys_are_case_insensitive(home):
    text = 'name = "Hall"\nmap = "SAG"\n[cells]\na = { reward = -2 }\n[[change]]\nstep = 5\nmap = "S.G"'
    spec = open_world(write_recased(home / "hall.toml", text, str.upper)).spec
    assert (spec.name, spec.legend["A"].reward, spec.change[0].step) == ("Hall", -2, 5)


def test_keys_differing_only_in_case_are_rejected(home):
    with pytest.raises(BadInput, match="differ only in letter case"):
        levels.read_level(write_recased(home / "door.toml", f'Title = "Other"{LEVEL}', str))


@pytest.mark.parametrize("path", lessons.BUILTIN_LESSONS.values(), ids=lessons.BUILTIN_LESSONS)
def test_builtin_lesson_text_contains_no_questions(path):
    assert not any("?" in part["text"] for part in lessons.read_toml(path)["part"])
