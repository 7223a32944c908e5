import gymnasium
import numpy as np

from qscope.core.mdp import TERMINATED_SUCCESS
from qscope.game.worlds import open_world


def test_steps_match_gymnasium():
    world = open_world("mountain-car")
    env = gymnasium.make("MountainCar-v0")
    rng = np.random.default_rng(0)
    assert (world.max_steps, world.evaluation.reward_threshold) == (
        env.spec.max_episode_steps,
        env.spec.reward_threshold,
    )
    env = env.unwrapped
    wall_contact_count = 0
    for seed in range(20):
        env.reset(seed=seed)
        state = np.array(env.state, float)
        terminated = False
        assert -0.6 <= world.sample_start(rng)[0] <= -0.4
        while not terminated:
            action = int(rng.integers(3)) if rng.random() < 0.2 else 2 * int(state[1] > 0)
            state, reward, status = world.step(state, action)
            _, expected_reward, terminated, *_ = env.step(action)
            assert (state.tolist(), reward, status == TERMINATED_SUCCESS) == (
                list(env.state),
                expected_reward,
                terminated,
            )
            wall_contact_count += state[0] == -1.2
    assert wall_contact_count
