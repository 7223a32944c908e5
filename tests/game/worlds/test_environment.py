"""Built-in worlds as Gymnasium environments."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from qscope.game.worlds import make
from qscope.game.worlds.registry import MAZE_PATHS
from tests.game.worlds.gymnasium.envs import ChainEnv


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["fetch", "fetch:6x3", "fetch-compass:2", *MAZE_PATHS])
def test_gymnasium_checker_passes_without_warnings(name):
    check_env(make(name).unwrapped)


def test_termination_and_truncation_are_distinct():
    env = make("fetch:2", start="0,1,0,0,1", goal_reward=7, max_steps=2)
    env.reset(seed=0)
    assert [env.step(0)[1:4] for _ in range(2)] == [(-1, False, False), (-1, False, True)]
    env.reset()
    assert [env.step(action)[1:4] for action in (0, 4)] == [(-1, False, False), (7, True, False)]


def test_out_of_range_action_is_rejected():
    env = make("cliff").unwrapped
    env.reset()
    with pytest.raises(ValueError, match="0 to 3"):
        env.step(np.int64(4))


def test_native_truncation_is_forwarded():
    class TruncatingEnv(ChainEnv):
        def step(self, action):
            observation, reward, terminated, _, info = super().step(action)
            return observation, reward, terminated, observation == 2, info

    env = make(TruncatingEnv)
    env.reset(seed=0)
    assert [env.step(1)[3] for _ in range(2)] == [False, True]
