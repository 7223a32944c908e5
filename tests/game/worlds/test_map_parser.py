import pytest
from hypothesis import given
from hypothesis import strategies as st

from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.maze.files import read_map_spec
from qscope.game.worlds.maze.spec import parse_maze_spec

ROWS = ["S.#.", "....", ".#.G"]
TEXT = "\n".join(ROWS) + "\n"


def format_cells(delimiter, floor=""):
    return "".join(delimiter.join(row).replace(".", floor) + "\r\n" for row in ROWS)


@pytest.fixture
def read_spec(tmp_path):
    def read_spec(content, name="a.txt"):
        (tmp_path / name).write_bytes(content.encode())
        return open_world(str(tmp_path / name)).spec

    return read_spec


MAP_FORMATS = {
    "tabs": format_cells("\t"),
    "commas": format_cells(","),
    "semicolons": format_cells(";"),
    "commas and spaces": format_cells(", "),
    "quoted cells": '"S","","#",""\n"","","",""\n"","#","","G"',
    "quoted cells and tabs": '"S"\t""\t"#"\t""\n""\t""\t""\t""\n""\t"#"\t""\t"G"',
    "pasted from Markdown": f"```text\n{TEXT}```",
    "short rows of cells": "S,,#\n,\n,#,,G",
    "some floor cells filled": "S,.,#,\n,,,\n,#,.,G",
    "a margin round full cells": ",,,,,\n" + "".join(f",{','.join(row)},\n" for row in ROWS) + ",,,,,",
    "indented and spaced by tabs": "\t" + format_cells("\t", ".").replace("\n", "\n\t\t"),
    "a title": "Week 3: first steps\n\n" + TEXT,
    "a title as wide as the map, set apart": "Maze\n\n" + TEXT,
    "a comment and a key": f"# My maze\n{TEXT}S = start\nG = goal",
    "a title over cells": "Room one,,,\n" + format_cells(","),
    "JSON": '["S.#.", "....", ".#.G"]',
    "Python": "desc = [  # the lake\n    's.#.',  # top\n    '....',\n    '.#.g',\n]\n",
    "a list with no commas": '[\n"S.#."\n"...."\n".#.G"\n]',
    "a list with no brackets": '"S.#.",\n"....",\n".#.G"',
    "a list with spaces": '["S # ", "    ", " # G"]',
    "lists of cells": 'np.array([["S", 0, 1, 0], [0, 0, 0, 0], [0, 1, 0, "G"]])',
    "digits": "S010\n0000\n010G",
    "spaced digits": "S 0 1 0\n0 0 0 0\n0 1 0 G",
    "ones in empty cells": format_cells(",").replace("#", "1"),
}


@pytest.mark.parametrize("map_format", MAP_FORMATS)
@pytest.mark.parametrize("name", ["a.txt", "a.CSV"])
def test_every_map_format_gives_the_same_maze(read_spec, map_format, name):
    assert read_spec(MAP_FORMATS[map_format], name) == read_spec(TEXT)
    assert read_spec(TEXT).rows == ROWS


@pytest.mark.parametrize(
    ("map_text", "rows"),
    [
        ("#S   #\n#   G#", "#S...#/#...G#"),
        ("\t#S   #  \n\n\t#   G#", "#S...#/#...G#"),
        ("S  #\n #\n   G", "S..#/.#../...G"),
        ("Room one\n\nS  #\n    \n # G", "S..#/..../.#.G"),
        ("S\t\t\n\t\tG", "S../..G"),
        ("S # G\n# X #", "S#G/#X#"),
        ("S#\n    XG", "S#/XG"),
        ("\tS\t#\n\tX\tG", "S#/XG"),
        ("S  . .\n . .   G", "S../..G"),
    ],
)
def test_blanks_are_floor_only_when_not_spacing(read_spec, map_text, rows):
    assert read_spec(map_text).rows == rows.split("/")


@pytest.mark.parametrize(
    ("map_text", "message"),
    [
        ("S   G", "floor or only spacing; type ."),
        ("S # \n # G", "floor or only spacing"),
        ("# # # #\n# S   #\n#   G #", "every second column"),
        ("  S  #\n   # G", "down its side"),
        ("S  #\n\n # G", "blank line"),
        ("#S \t#\n#  G#", "tabs do not separate"),
        ("S\t.\t\n\t.\tG", "extra tabs"),
        ("Room one,,\n,,\nS,,G", "beside the caption.*delete it"),
        ("S,.\n,\n.,G", "empty row"),
        ("ABC.\nS..G", "line 1, 'ABC.'.*blank line"),
        ("wall,,wall\nS,,G", "line 1"),
        ("S.1#G", "both 1 and #"),
        ("S.0G", "both 0 and ."),
    ],
)
def test_ambiguous_map_is_rejected_with_a_hint(read_spec, map_text, message):
    with pytest.raises(BadInput, match=f"two ways: .*{message}"):
        read_spec(map_text)


@pytest.mark.parametrize(
    ("map_text", "message"),
    [
        (".O..\n\nS..G", "row 1, column 2: unknown letter 'O'"),
        ("WWWW\nS..G", "unknown letter 'W'"),
        ("S..G\nand more\n....", "row 2"),
        ("#####\n#S  #\n#  G #", "row 3 has 6 cells"),
        ("S,.,.\n.,G", "row 2 has 2 cells"),
        ("S,,\n,wall,\n,,G", "row 2, column 2 holds 'wall'"),
        ('["S.", ".G"', "cannot read the list"),
        ('["S.", 11]', "in quotes"),
        ("S" + "," * 5000 + "\n,G" * 5000, "limit is 100×100"),
    ],
    ids=range(9),
)
def test_malformed_map_is_rejected(read_spec, map_text, message):
    with pytest.raises(BadInput, match=message):
        read_spec(map_text)


def test_toml_map_may_be_an_array(read_spec):
    assert read_spec(f"map = {ROWS}", "a.toml").rows == ROWS


@pytest.mark.parametrize("letter", "01,;[\"'")
def test_letter_defined_under_cells_keeps_its_meaning(tmp_path, letter):
    rows = [f"{letter}S#{letter}", f"{letter}.G{letter}"]
    spec = parse_maze_spec({"map": "\n".join(map(" ".join, rows)), "cells": {letter: {"reward": 2}}})
    (tmp_path / "a.toml").write_text(spec.to_toml(), "utf-8")
    assert read_map_spec(tmp_path / "a.toml").rows == spec.rows == rows


@given(st.lists(st.text("S.#G01 \t,;\"'[]ab", max_size=6), max_size=4))
def test_any_text_is_rejected_or_round_trips(lines):
    try:
        spec = parse_maze_spec({"map": "\n".join(lines)})
    except BadInput as error:
        assert "\n" not in str(error)
    else:
        assert parse_maze_spec(spec.to_dict()) == spec
