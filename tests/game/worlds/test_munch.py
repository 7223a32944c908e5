import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import qscope
from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS
from qscope.evaluation.rollouts import run_rollouts
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.munch import enumeration
from qscope.game.worlds.munch.board import parse_board
from qscope.game.worlds.munch.world import BOARD_PATHS, open_board
from qscope.game.worlds.solver.optimal_values import solve_world

UP, RIGHT, DOWN, LEFT = range(4)


def create_world(*rows, chase=0, most=enumeration.MAX_STATES):
    return open_board(parse_board({"map": list(rows), "chase": chase}), "munch", {}, most)


def step_from_state(world, action, noise=0.0, **overrides):
    state = world.parse_states([{**world.to_jsonable_state(world.initial_state), **overrides}])[0]
    state, reward, status = world.step(state, action, noise)
    return world.to_jsonable_state(state), reward, status


@pytest.mark.parametrize(
    ("name", "chase", "states", "values"),
    [
        ("tiny", 0, 12_273, [112.8534, 341.1853, 341.6040, 341.1853]),
        ("tiny", 0.5, 12_273, [-195.7872, 347.6771, 342.7077, 346.9360]),
        ("snack", 0.5, 1329, [530.2696, 533.9912, 530.2696, 564.1802]),
    ],
)
def test_exact_values_of_small_boards(name, chase, states, values):
    exact = qscope.solve(f"munch:{name}", chase=chase)
    start = exact.run.world.to_jsonable_state(exact.run.world.initial_state)
    assert exact.states == states and exact.q_values(start) == pytest.approx(values, abs=5e-5)


def test_random_policy_return_on_classic():
    assert run_rollouts(open_world("munch"), None, 40_000)[1]["score"].mean() == pytest.approx(-446, abs=1.5)


def test_dot_power_dot_and_last_dot_rewards():
    world = create_world("#######", "#.Po.G#", "#######")
    assert step_from_state(world, LEFT)[1:] == (9, RUNNING) and step_from_state(world, UP)[1:] == (-1, RUNNING)
    assert step_from_state(world, RIGHT)[0]["ghosts"] == [[4, 1, LEFT, 39]]
    assert step_from_state(world, LEFT, dots=[[1, 1]], ghosts=[[1, 1, -1, 0]])[1:] == (509, TERMINATED_SUCCESS)


def test_ghost_collision_before_and_after_its_move():
    world = create_world("########", "#.P   G#", "########")
    assert step_from_state(world, RIGHT, ghosts=[[3, 1, LEFT, 0]])[1:] == (-501, TERMINATED)
    assert step_from_state(world, RIGHT, ghosts=[[4, 1, LEFT, 0]])[1:] == (-501, TERMINATED)
    state, reward, _ = step_from_state(world, RIGHT, ghosts=[[3, 1, LEFT, 5]])
    assert (state["ghosts"], reward) == ([[5, 1, LEFT, 0]], 199)  # it respawns, then moves
    assert step_from_state(world, RIGHT, ghosts=[[4, 1, LEFT, 5]])[0]["ghosts"] == [[4, 1, LEFT, 4]]
    assert step_from_state(world, RIGHT, ghosts=[[4, 1, LEFT, 2]])[0]["ghosts"] == [[6, 1, -1, 0]]
    assert step_from_state(world, UP, ghosts=[[6, 1, RIGHT, 0]])[0]["ghosts"] == [[5, 1, LEFT, 0]]  # a dead end


@pytest.mark.long
@given(st.integers(0, 2**32), st.sampled_from([0, 0.3, 1]))
def test_transition_model_matches_sampled_steps(seed, chase):
    rng = np.random.default_rng(seed)
    cells = rng.permutation([*"PGG.o###    "]).reshape(3, 4)
    try:
        world = create_world(*map("".join, cells), chase=chase, most=20_000)
    except BadInput as error:
        assert "cannot reach" in str(error)
        return
    if world.is_finite:
        model = world.compute_transitions()
        pair = int(rng.integers(4 * (world.n_states - 1)))
        outcome_slice = slice(*model.row_offsets[pair : pair + 2])
        steps = [world.step(world.states[pair // 4], pair % 4, noise) for noise in np.arange(0.5, 200) / 200]
        assert model.transition_probs[outcome_slice].sum() == pytest.approx(1)
        next_indices = np.where(
            [step.status for step in steps],
            world.n_states - 1,
            world.get_state_indices(np.array([step.state for step in steps])),
        )
        probabilities = np.bincount(
            model.next_states[outcome_slice], model.transition_probs[outcome_slice], world.n_states
        )
        assert np.abs(np.bincount(next_indices, minlength=world.n_states) / 200 - probabilities).max() < 0.03


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#####\n#. G#\n#####", "no player"),
        ("#####\n#Po #\n#####", "no dots"),
        ("######\n#P.#.#\n######", "row 2, column 5: the player cannot reach"),
        ("#####\n#P.#\n#####", "row 2 has 4 cells"),
        ("#####\n#P.P#\n#####", "row 2, column 4: a second player"),
        ("#####\n#P.x#\n#####", "row 2, column 4: unknown letter 'x'"),
        ("P.GGGGGGGGG", "column 11: the map has 9 ghosts"),
        ("P" + "." * 60, "the limit is 60×60"),
    ],
)
def test_invalid_board_is_rejected_with_its_location(tmp_path, text, message):
    (path := tmp_path / "mine.lay").write_text(text)
    with pytest.raises(BadInput, match=f"mine.lay: .*{message}"):
        open_world(path)


def test_enclosed_ghost_stays_and_edges_block():
    world = create_world("P .#G")
    assert step_from_state(world, LEFT)[0] == world.to_jsonable_state(world.initial_state)
    assert solve_world(world, 0.5).start_value == -1 + 0.5 * 509


def test_hand_formatted_and_editor_files_load(tmp_path):
    tiny = open_world("munch:tiny").spec
    text = "\r\n\r\n".join(f"  {row} " for row in tiny.map.replace("#", "%").lower().split("\n"))
    (path := tmp_path / "MINE.LAY").write_text(f"\ufeff\r\n{text}\r\n", "utf-8", newline="")
    assert open_world(path).spec.map == tiny.map
    open_spec = create_world(" P. ", "    ", chase=0.25).spec
    (path := tmp_path / "mine.toml").write_text(open_spec.to_toml())
    assert open_world(path).spec == open_spec


def test_board_is_finite_up_to_max_states():
    rows = open_world("munch:snack").spec.rows
    assert [create_world(*rows, most=most).is_finite for most in (1329, 1328)] == [True, False]


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in BOARD_PATHS if name != "yard"])
def test_linear_q_wins_on_every_board(name):
    agent = qscope.train(f"munch:{name}", "linear-q", steps=8000, check_steps=10**6)
    assert qscope.evaluate(agent, episodes=50).win_rate > 0


@pytest.mark.parametrize("options", [{}, {"input": "planes"}])
def test_gymnasium_checker_passes(options):
    check_env(qscope.make("munch", **options).unwrapped)


def test_planes_are_centred_on_the_player():
    world = create_world("#########", "#o   P.G#", "#########")
    planes = dict(
        zip(
            world.get_encoding("planes").plane_names,
            world.get_encoding("planes").encode(world.initial_state[None])[0],
            strict=True,
        )
    )
    middle = len(planes["dots"]) // 2
    offsets = {name: (np.argwhere(plane) - middle).tolist() for name, plane in planes.items() if name != "walls"}
    assert offsets == {
        "dots": [[0, 1]],
        "powers": [[0, -3]],
        "ghosts": [[0, 2]],
        "scared": [],
        "came from": [],
        "way": [[0, 1]],
    }
