import random

import pytest

from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.maze.files import UnplacedStartError, read_map_spec

ROWS = ["#######", "#S..#.#", "#.#...#", "#.#.#G#", "#######"]


def write_map(directory, text, name="a.txt"):
    path = directory / name
    path.write_text(text, encoding="utf-8")
    return path


def draw_map(rows, symbols, separator=""):
    return "\n".join(separator.join(row.translate(str.maketrans("#.SG", symbols))) for row in rows) + "\n"


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        (draw_map(ROWS, "# AB"), "read A as the start, B as the goal"),
        (draw_map(ROWS, "# SE"), "read E as the goal"),
        (draw_map(ROWS, "#.SF"), "read F as the goal"),
        (draw_map(ROWS, "# SZ"), "read Z as the goal"),
        (draw_map(ROWS, "* SG"), "read * as a wall"),
        (draw_map(ROWS, "█ ab"), "read A as the start, B as the goal, █ as a wall"),
        (draw_map(ROWS, "X-SE"), "read E as the goal, X as a wall, - as floor"),
        (draw_map(ROWS, "% P."), "read P as the start, . as the goal, % as a wall"),
        (draw_map(ROWS, "10SE", ","), "read E as the goal"),
        ("+-----+\n|B  | |\n| |   |\n| | |E|\n+-----+", "read B as the start, E as the goal, + - | as a wall"),
        ("5 7\n" + draw_map(ROWS, "#.SG"), "read the numbers above the map as its size"),
        ("7\n5\n" + draw_map(ROWS, "# SE"), "read E as the goal, the numbers above the map as its size"),
        ("Maze from A to B\n----------------\n" + draw_map(ROWS, "# AB"), "read A as the start, B as the goal"),
    ],
    ids=range(13),
)
def test_other_symbols_give_the_same_maze_and_a_note(tmp_path, text, reading):
    world = open_world(write_map(tmp_path, text), {"slip": 0.1})
    assert world.spec.rows == ROWS
    assert world.get_notes() == [reading]
    assert "reading" not in world.spec.to_toml()


@pytest.mark.parametrize("seed", range(30))
def test_generated_maps_are_the_same_in_any_symbols(tmp_path, seed):
    rng = random.Random(seed)
    width = rng.randint(4, 12)
    cells = [rng.choice("#..") for _ in range(width * rng.randint(2, 8))]
    cells[:4] = rng.choice(["S..G", "G..S"])
    rows = ["#" + "".join(cells[offset : offset + width]) + "#" for offset in range(0, len(cells), width)]
    rows = ["#" * (width + 2), *rows, "#" * (width + 2)]
    symbols = rng.choice("#*█%W@") + rng.choice(" ._-") + rng.choice(["AB", "SE", "SG", "BE", "ST", "PG"])
    assert read_map_spec(write_map(tmp_path, draw_map(rows, symbols))).rows == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#####\n#S*G#\n#####", r"unknown letter '\*'"),
        ("#####\n#SEG#\n#####", "unknown letter 'E'"),
        ("#####\n#SEE#\n#####", "2 cells 'E'; if each is a goal, write G"),
        ("A.X\n..B", "X may be a wall or a pit"),
        ("3 9\n" + draw_map(ROWS, "# SE"), "begins with 3 and 9, but the map is 7×5"),
    ],
)
def test_a_symbol_with_two_readings_is_refused(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read_map_spec(write_map(tmp_path, text))


def test_the_documented_symbols_keep_their_meaning(tmp_path):
    assert open_world(write_map(tmp_path, "S.F\n.XG")).spec.rows == ["S.F", ".XG"]
    assert open_world(write_map(tmp_path, "S.F\n.XG")).get_notes() == []
    enclosed = open_world(write_map(tmp_path, "XXXXX\nXS.GX\nXXXXX"))
    assert enclosed.spec.rows[1] == "XS.GX" and enclosed.get_notes() == ["read X as a pit; write # for a wall"]


@pytest.mark.parametrize(
    ("symbols", "row"), [("#..G", "#.#.#G#"), ("*  E", "#.#.#G#"), ("#..F", "#.#.#G#"), ("1000", "#.#.#.#")]
)
def test_a_map_with_no_start_is_refused_with_a_draft_for_the_editor(tmp_path, symbols, row):
    path = write_map(tmp_path, draw_map(ROWS, symbols))
    with pytest.raises(UnplacedStartError, match="qscope edit") as error:
        open_world(path)
    assert error.value.draft.rows == [*ROWS[:3], row, ROWS[4]]


def test_surplus_walls_in_the_last_row_of_a_board_are_ignored(tmp_path):
    board = read_map_spec(write_map(tmp_path, "%%%%%\n%P.G%\n%%%%%%\n", "a.lay"))
    assert board.rows == ["#####", "#P.G#", "#####"]
    with pytest.raises(BadInput, match="row 2 has 6 cells"):
        read_map_spec(write_map(tmp_path, "%%%%%\n%P..G%\n%%%%%\n", "a.lay"))
