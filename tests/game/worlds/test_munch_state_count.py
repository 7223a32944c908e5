"""Open boards with too many states are recognised without listing those states."""

import random
import threading

import pytest

from qscope.game.worlds.munch import enumeration
from qscope.game.worlds.munch.board import parse_board
from qscope.game.worlds.munch.state_count import compute_min_state_count
from qscope.game.worlds.munch.world import open_board
from qscope.isolation.background import join_threads


def create_open_board(side, letters, seed=0, chase=0):
    cells = list(letters.ljust(side * side))
    random.Random(seed).shuffle(cells)
    return parse_board({"map": ["".join(cells[y * side :][:side]) for y in range(side)], "chase": chase})


@pytest.mark.long
@pytest.mark.parametrize("letters", ["P...o##", "PG.", "PG..#####"])
def test_bound_is_below_the_enumerated_count_and_near_it(letters):
    ratios = []
    for seed in range(6):
        board = create_open_board(9, letters, seed, chase=seed % 2 / 2)
        ratios.append(compute_min_state_count(board) / (open_board(board, "munch", {}).n_states - 1))
    assert 0.5 < max(ratios) <= 1


@pytest.mark.parametrize(("side", "letters"), [(28, "PG."), (20, "PG....."), (28, "P" + "." * 20)])
def test_large_open_board_is_not_explored(monkeypatch, side, letters):
    capacities = []
    explore = enumeration._expand_states

    def record_capacity(constants, lookup, states, *arguments):
        capacities.append(len(states))
        return explore(constants, lookup, states, *arguments)

    monkeypatch.setattr(enumeration, "_expand_states", record_capacity)
    assert not open_board(create_open_board(side, letters), "munch", {}).is_finite
    assert capacities == [20_000]


def test_shutdown_does_not_wait_for_enumeration(monkeypatch):
    explore = enumeration._expand_states
    entered = threading.Event()
    released = threading.Event()

    def block_listing(*arguments):
        entered.set()
        released.wait(20)
        return explore(*arguments)

    def open_empty_board():
        open_board(create_open_board(4, "P."), "munch", {})

    monkeypatch.setattr(enumeration, "_expand_states", block_listing)
    thread = threading.Thread(target=open_empty_board)
    thread.start()
    entered.wait()
    detached = join_threads({"listing": thread})
    released.set()
    thread.join()
    assert detached == ["listing"]
