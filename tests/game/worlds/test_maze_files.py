import pytest

from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.maze.files import read_map_spec
from qscope.game.worlds.registry import MAZE_PATHS

TEXT = "...G\n.#.X\nS...\n"
TOML = f'slip = 0.2\nmap = """\n{TEXT}"""\n\n[cells]\nG = {{ reward = 1, ends = true }}\n'
FORMAT_VARIANTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "indentation": lambda text: "  " + text.replace("\n", "\n\t  "),
    "spaces between cells": lambda text: text.replace(TEXT, " ".join(TEXT)),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").replace("\n", "\xa0\n"),
    "lower case": str.lower,
    "no last newline": str.rstrip,
}


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
@pytest.mark.parametrize(("name", "clean"), [("a.txt", TEXT), ("a.toml", TOML)], ids=["txt", "toml"])
def test_formatting_variants_parse_like_the_clean_file(write_file, name, clean, variant):
    expected = read_map_spec(write_file(name, clean))
    assert expected.rows == ["...G", ".#.X", "S..."]
    assert FORMAT_VARIANTS[variant](clean) != clean
    assert read_map_spec(write_file(name, FORMAT_VARIANTS[variant](clean))) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "S..\n..\n..G", "row 2 has 2 cells, but row 1 has 3"),
        ("a.txt", "S..\n.?G", r"row 2, column 2: unknown letter '\?'"),
        ("a.txt", "..G", "no start"),
        ("a.txt", "", "empty"),
        ("a.txt", "S" + "." * 100, "limit is 100×100"),
        ("a.txt", "S" + " " * 1_000_000, "limit of 1 MB"),
        ("a.txt", "SG".encode("utf-16"), "save it as UTF-8"),
        ("a.toml", 'slipp = 0.1\nmap = "SG"', "'slipp'; did you mean slip"),
        ("a.toml", 'map = "SG"\n[cells]\nG = { rewad = 1 }', "cells.G.rewad"),
        ("a.toml", 'map = "SG"\n[cells]\nslip = 0.1', "move it above"),
        ("a.toml", 'map = "SG"\nslip = 2', "slip cannot be 2"),
        ("a.toml", 'map = "SG"\nstep_reward = nan', "step_reward cannot be nan"),
        ("a.toml", 'map = "SG"\nwind = [1]', "each of the 2 columns"),
        ("a.toml", 'map = "SG"\nslip = 0,2', "line 2"),
        ("a.toml", 'map = "SG"\nname = My maze', "line 2.*straight quotes"),
        ("a.toml", "slip = 0.1", "map is missing"),
    ],
    ids=range(16),
)
def test_invalid_file_gives_one_line_with_the_location(write_file, name, content, message):
    with pytest.raises(BadInput, match=message) as error:
        open_world(str(write_file(name, content)))
    assert name in str(error.value)
    assert "\n" not in str(error.value)


def test_frozen_lake_letters_are_accepted(write_file):
    native, frozen_lake = (open_world(str(write_file("a.txt", text))) for text in ("S.X\n..G", "SFH\nFFG"))
    assert native.constants.tolist() == frozen_lake.constants.tolist()


def test_cell_entry_overrides_only_named_fields(write_file):
    goal = read_map_spec(write_file("a.toml", 'map = "SG"\n[cells]\nG = { reward = 3 }')).legend["G"]
    assert (goal.reward, goal.ends) == (3, True)


@pytest.mark.parametrize("name", MAZE_PATHS)
def test_spec_round_trips_through_toml(write_file, name):
    spec = read_map_spec(MAZE_PATHS[name]).model_copy(update={"name": 'מבוך "1" \\ 🙂'})
    restored = read_map_spec(write_file("a.toml", spec.to_toml()))
    assert (restored, restored.legend) == (spec, spec.legend)


@pytest.mark.parametrize("last_row", ["... # bottom row", "0 0 0  <- way round", ". . .  the corridor"])
def test_row_with_trailing_text_is_not_dropped_as_a_caption(tmp_path, last_row):
    (path := tmp_path / "a.txt").write_text(f"...\n.#.\nS#G\n{last_row}\n")
    with pytest.raises(BadInput, match="line 4.*may be a caption or a row"):
        open_world(str(path))


@pytest.mark.parametrize("text", ["My maze\n=======\nS..\n..G", "S..\n..G\n\nFig 1"])
def test_underlined_title_and_a_figures_number_are_captions(tmp_path, text):
    (path := tmp_path / "a.txt").write_text(text)
    assert open_world(str(path)).spec.rows == ["S..", "..G"]
