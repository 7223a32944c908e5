import numpy as np
import pytest

from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.solver.optimal_values import compute_random_episode_length, get_transition_model, solve_world

LEFT, RIGHT, FORWARD, BACK, PICK_UP = range(5)


@pytest.mark.parametrize(
    ("name", "start_count", "mean_steps", "max_steps", "value", "random_length"),
    [
        ("fetch:2", 128, 2.84375, 5, 19.26437, 34.875),
        ("fetch:3", 648, 4.617284, 8, 17.53151, 98.851),
        ("fetch", 5000, 7.3656, 12, 13.69686, 318.503),
        ("fetch:8", 32768, 10.785889, 19, 9.05200, None),
        ("fetch:6x3", 2592, 6.123457, 11, 15.46298, 212.912),
        ("fetch-compass", 625, 7.0, 15, 14.33167, 241.455),
    ],
)
def test_model_metrics_match_the_reference(name, start_count, mean_steps, max_steps, value, random_length):
    world = open_world(name)
    model = get_transition_model(world)
    min_steps = model.min_steps_to_goal[model.start_indices]
    assert (len(min_steps), min_steps.max()) == (start_count, max_steps)
    assert min_steps.mean() == pytest.approx(mean_steps, abs=1e-6)
    assert solve_world(world, 0.95).start_value == pytest.approx(value, abs=1e-5)
    if random_length:
        assert compute_random_episode_length(world) == pytest.approx(random_length, abs=1e-3)


@pytest.mark.parametrize(
    ("state", "values"),
    [
        ([1, 2, 2, 4, 1, 0], [9.8527, 9.6205, 12.8205, 9.6205, 11.1795]),
        ([2, 3, 4, 2, 3, 1], [16.1, 18, 20, 16.1, 18]),
        ([1, 4, 0, 1, 4, 0], [18, 18, 16.1, 18, 20]),
    ],
)
def test_optimal_q_values_match_the_reference(state, values):
    world = open_world("fetch")
    assert solve_world(world, 0.95).q_values[world.get_state_indices(world.parse_states([state]))[0]] == pytest.approx(
        values, abs=1e-4
    )


@pytest.mark.parametrize(
    ("state", "action", "next_state", "reward", "status"),
    [
        ([2, 2, 0, 4, 4, 0], LEFT, [2, 2, 7, 4, 4, 0], -1, RUNNING),
        ([2, 2, 7, 4, 4, 0], RIGHT, [2, 2, 0, 4, 4, 0], -1, RUNNING),
        ([2, 2, 1, 4, 4, 0], FORWARD, [3, 1, 1, 4, 4, 0], -1, RUNNING),
        ([2, 2, 1, 4, 4, 0], BACK, [1, 3, 1, 4, 4, 0], -1, RUNNING),
        ([2, 0, 1, 4, 4, 0], FORWARD, [3, 0, 1, 4, 4, 0], -1, RUNNING),  # slides along the wall
        ([2, 2, 0, 4, 4, 0], PICK_UP, [2, 2, 0, 4, 4, 0], -1, RUNNING),
        ([4, 4, 0, 4, 4, 0], PICK_UP, [4, 4, 0, 4, 4, 1], 5, RUNNING),
        ([4, 4, 0, 4, 4, 1], PICK_UP, [4, 4, 0, 4, 4, 1], -1, RUNNING),
        ([4, 4, 6, 4, 4, 1], FORWARD, [3, 4, 6, 3, 4, 1], -1, RUNNING),
        ([3, 4, 6, 3, 4, 1], FORWARD, [2, 4, 6, 2, 4, 1], 20, TERMINATED_SUCCESS),
        ([1, 4, 0, 1, 4, 0], PICK_UP, [1, 4, 0, 1, 4, 1], 20, TERMINATED_SUCCESS),
    ],
)
def test_step_returns_the_expected_transition(state, action, next_state, reward, status):
    step = open_world("fetch").step(np.array(state, float), action)
    assert (step.state.tolist(), step.reward, step.status) == (next_state, reward, status)


def test_compass_actions_are_up_right_down_left():
    world = open_world("fetch-compass")
    middle = np.array([2.0, 2, 0, 0, 0, 0])
    assert [world.step(middle, action).state[:2].tolist() for action in range(4)] == [[2, 1], [3, 2], [2, 3], [1, 2]]


def test_rewards_and_the_start_are_settings():
    world = open_world("fetch:2", {"step_reward": -2, "pick_reward": 3, "goal_reward": 7, "start": "0,0,2,1,0"})
    state = world.sample_start(np.random.default_rng(0))
    rewards = []
    for action in FORWARD, PICK_UP, RIGHT, FORWARD:
        state, reward, status = world.step(state, action)
        rewards.append(reward)
    assert (rewards, status) == ([-2, 3, -2, 7], TERMINATED_SUCCESS)


@pytest.mark.parametrize("start", ["5,0,0,0,0", "0,0,8,0,0", "0,0", "-1,0,0,0,0", "corner"])
def test_start_off_the_board_is_rejected(start):
    with pytest.raises(BadInput, match="start cannot be"):
        open_world("fetch", {"start": start})


@pytest.mark.parametrize("state", [[5, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 1], [0.5, 0, 0, 0, 0, 0], [-1, 0, 0, 0, 0, 0]])
def test_impossible_states_are_rejected(state):
    with pytest.raises(BadInput, match="not a state"):
        open_world("fetch").parse_states([state])


def test_step_limit_is_40_a_cell_and_at_least_1000():
    assert [open_world(name).max_steps for name in ("fetch:2", "fetch:8", "fetch:16")] == [1000, 2560, 10240]
