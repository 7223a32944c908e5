import gymnasium
import numpy as np
import pytest

from qscope.core.mdp import TERMINATED
from qscope.game.worlds import open_world


def test_push_right_from_rest():
    assert open_world("cartpole").step(np.zeros(4), 1).state == pytest.approx([0, 0.195122, 0, -0.292683], abs=1e-6)


@pytest.mark.parametrize("control_probability", [0, 0.6])  # with partial control the cart also leaves the track
def test_steps_match_gymnasium(control_probability):
    world = open_world("cartpole")
    env = gymnasium.make("CartPole-v1")
    rng = np.random.default_rng(0)
    off_track_count = 0
    for seed in range(40):
        env.reset(seed=seed)
        state = np.array(env.unwrapped.state)
        done = False
        while not done:
            action = (
                int(state[2] + 0.3 * state[3] > 0.02) if rng.random() < control_probability else int(rng.integers(2))
            )
            _, reward, terminated, truncated, _ = env.step(action)
            state, actual_reward, status = world.step(state, action)
            assert np.array_equal(state, env.unwrapped.state)
            assert (actual_reward, status == TERMINATED) == (reward, terminated)
            done = terminated or truncated
        off_track_count += abs(state[0]) > 2.4
    assert off_track_count or not control_probability


def test_limit_threshold_and_starts_match_gymnasium():
    world = open_world("cartpole")
    spec = gymnasium.spec("CartPole-v1")
    rng = np.random.default_rng(0)
    assert (world.max_steps, world.evaluation.reward_threshold) == (spec.max_episode_steps, spec.reward_threshold)
    starts = np.array([world.sample_start(rng) for _ in range(2000)])
    assert starts.min(axis=0) == pytest.approx(-0.05, abs=5e-4)
    assert starts.max(axis=0) == pytest.approx(0.05, abs=5e-4)


def test_out_of_range_states_map_to_the_outermost_bins():
    world = open_world("cartpole")
    assert world.get_state_indices(np.array([[-1e20] * 4, [1e20] * 4])).tolist() == [0, world.n_states - 1]
