"""The contract that every world satisfies."""

import json
import math
import pickle
from functools import cache

import numba
import numpy as np
import pytest

from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS, TRUNCATED, is_terminal
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.munch.board import Board, UnreachableDotError
from qscope.game.worlds.registry import MAZE_PATHS, WORLD_CLASSES, override_world_settings, restore_world
from qscope.game.worlds.solver.optimal_values import get_transition_model
from qscope.game.worlds.validation import validate_fields

WORLD_NAMES = [
    *WORLD_CLASSES,
    "fetch:6x3",
    "munch:tiny",
    *MAZE_PATHS,
    "gym:FrozenLake-v1",
    "gym:Taxi-v4",
    "gym:MountainCar-v0",
    "gym:Blackjack-v1",
]
FINITE_WORLD_NAMES = [
    name for name in WORLD_NAMES if name not in ("cartpole", "mountain-car", "munch") and "MountainCar" not in name
]
open_cached_world = cache(open_world)  # model discovery takes seconds


def run_random_steps(world, seed, steps=300):
    """Return a random rollout as (observation, action, noise, step) tuples."""
    rng = np.random.default_rng(seed)
    state = world.sample_start(rng)
    transitions = []
    for _ in range(steps):
        action = int(rng.choice(world.get_legal_actions(state)))
        noise = rng.random()
        step = world.step(state, action, noise)
        transitions.append((world.observe(state), action, noise, step._replace(state=world.observe(step.state))))
        state = world.sample_start(rng) if step.status else step.state
    return transitions


def get_trajectory(world, seed):
    return [
        (world.to_jsonable_state(step.state), step.reward, step.status) for *_, step in run_random_steps(world, seed)
    ]


@pytest.fixture(params=WORLD_NAMES)
def world(request):
    return open_cached_world(request.param)


@pytest.mark.long
def test_rollout_states_are_valid(world):
    transitions = run_random_steps(world, 0)
    states = np.array([state for state, *_ in transitions] + [step.state for *_, step in transitions])
    assert world.is_valid(states).all()
    assert not world.n_states or set(world.get_state_indices(states)) <= set(range(world.n_states))
    assert all(
        math.isfinite(step.reward) and step.status in (RUNNING, TRUNCATED, TERMINATED, TERMINATED_SUCCESS)
        for *_, step in transitions
    )


def test_only_a_finite_world_is_tabular(world):
    assert (world.tabular is not None) == world.is_finite


@pytest.mark.parametrize("name", ["cartpole", "munch:tiny", "fetch:6x3"])
def test_world_records_survive_pickling(name):
    original = open_cached_world(name)
    restored = pickle.loads(pickle.dumps(original))
    assert (restored.evaluation, restored.capabilities) == (original.evaluation, original.capabilities)
    assert restored.controls.steps_per_second == original.controls.steps_per_second
    assert restored.presentation.aspect_ratio == original.presentation.aspect_ratio


def test_is_terminal_accepts_arrays_and_compiled_callers():
    statuses = [RUNNING, TRUNCATED, TERMINATED, TERMINATED_SUCCESS]
    expected = [False, False, True, True]
    compiled_caller = numba.njit(lambda status: is_terminal(status))
    assert is_terminal(np.array(statuses)).tolist() == [compiled_caller(status) for status in statuses] == expected


def test_unreachable_dot_raises_its_own_exception_type():
    with pytest.raises(UnreachableDotError):
        validate_fields(Board, {"name": "Walled", "map": "#####\n#P#.#\n#####"})


def test_step_does_not_mutate_its_state(world):
    state = world.sample_start(np.random.default_rng(0))
    before = world.observe(state).copy()
    world.step(state, 1, 0.9)
    assert np.array_equal(world.observe(state), before)


@pytest.mark.long
def test_restored_world_is_deterministic_per_seed(world):
    restored = restore_world(json.loads(json.dumps(world.describe())))
    assert get_trajectory(restored, 1) == get_trajectory(world, 1) != get_trajectory(world, 2)


def test_step_from_a_start_state_is_repeatable(world):
    start = world.sample_start(np.random.default_rng(3))
    first = world.step(start, 0, 0.3)
    second = world.step(start, 0, 0.3)
    assert np.array_equal(world.observe(first.state), world.observe(second.state)) and first[1:] == second[1:]


def test_states_round_trip_through_json(world):
    jsonable_states = [world.to_jsonable_state(state) for state, *_ in run_random_steps(world, 0, 50)]
    assert [
        world.to_jsonable_state(state) for state in world.parse_states(json.loads(json.dumps(jsonable_states)))
    ] == jsonable_states


@pytest.mark.parametrize("invalid_state", [None, "1", [], [0] * 7, [[None]], math.nan])
def test_invalid_state_is_rejected(world, invalid_state):
    with pytest.raises(BadInput, match="state"):
        world.parse_states([invalid_state])


def test_encodings_have_declared_shape_and_distinguish_states(world):
    states = np.array([state for state, *_ in run_random_steps(world, 0, 100)])
    state_count = len({json.dumps(world.to_jsonable_state(state)) for state in states})
    for name in world.input_types:
        encoding = world.get_encoding(name)
        encoded = encoding.encode(states)
        assert encoded.shape == (len(states), *encoding.shape)
        encoding_count = len(np.unique(encoded.reshape(len(states), -1), axis=0))
        assert (
            state_count / 2 < encoding_count <= state_count if name == "planes" else encoding_count == state_count
        )  # planes are a local view


def test_action_keys_are_unique(world):
    assert len({action.key for action in world.actions}) == world.n_actions


@pytest.mark.long
def test_step_limit_is_a_setting(world):
    assert override_world_settings(world, {"max_steps": 7}).max_steps == 7
    with pytest.raises(BadInput, match="did you mean max_steps"):
        override_world_settings(world, {"max_step": 7})


@pytest.mark.parametrize("name", FINITE_WORLD_NAMES)
def test_finite_world_lists_ordered_states_and_start_distribution(name):
    world = open_cached_world(name)
    assert np.array_equal(world.get_state_indices(world.states), np.arange(world.n_states))
    starts, probabilities = world.list_starts()
    rng = np.random.default_rng(0)
    sampled_indices = world.get_state_indices(np.array([world.sample_start(rng) for _ in range(3000)]))
    assert set(sampled_indices) <= set(starts)
    assert probabilities.sum() == pytest.approx(1)
    assert world.states[sampled_indices].mean(axis=0) == pytest.approx(probabilities @ world.states[starts], rel=0.06)


@pytest.mark.parametrize("name", FINITE_WORLD_NAMES)
def test_transition_model_contains_every_sampled_step(name):
    world = open_cached_world(name)
    model = get_transition_model(world)
    assert np.add.reduceat(model.transition_probs, model.row_offsets[:-1]) == pytest.approx(1)
    for state, action, _, step in run_random_steps(world, 0):
        _, indices = model.get_transition_indices(world.get_state_indices(state[None]), np.array([action]))
        outcome = world.get_state_indices(step.state[None])[0], step.status
        assert outcome in zip(model.next_states[indices], model.statuses[indices], strict=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fech", "did you mean fetch"),
        ("", "unknown world"),
        ("fetch:1", "2 to 16"),
        ("fetch:5x17", "2 to 16"),
        ("fetch:big", "2 to 16"),
        ("cartpole:3", "no size"),
        ("missing.txt", "cannot read"),
        ("~nobody-at-all/maze.txt", "cannot read"),
    ],
)
def test_invalid_world_name_reports_the_cause(name, message):
    with pytest.raises(BadInput, match=message):
        open_world(name)
