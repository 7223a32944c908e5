import enum

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import qscope as api
from qscope.core.mdp import decode_legal_actions
from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.gymnasium.runtime.actions import ActionTable
from qscope.game.worlds.gymnasium.runtime.runner import EnvPool
from qscope.game.worlds.gymnasium.runtime.source import EnvSource
from tests.game.worlds.gymnasium.envs import ChainEnv


class SignalEnv(gymnasium.Env):
    """In each of three steps, the last field tells which of the last two actions has reward 1. Three are legal."""

    def __init__(self, field_count, action_count):
        self.observation_space = spaces.Box(0, 1, (field_count,))
        self.action_space = spaces.Discrete(action_count)
        self.mask = np.isin(np.arange(action_count), [0, action_count - 2, action_count - 1])

    def observe(self):
        self.signal = int(self.np_random.integers(2))
        observation = np.zeros(self.observation_space.shape, np.float32)
        observation[-1] = 0.25 + self.signal / 2
        return observation

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.observe(), {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action]
        self.step_count += 1
        reward = float(action == self.action_space.n - 1 - self.signal)
        return self.observe(), reward, self.step_count == 3, False, {"action_mask": self.mask}


@pytest.mark.long
@pytest.mark.parametrize(("field_count", "action_count"), [(8192, 3), (2, 4096)])
def test_largest_spaces_train_save_and_export(tmp_path, field_count, action_count):
    env_args = {"field_count": field_count, "action_count": action_count}
    settings = {"steps": 2400, "batch": 32, "gamma": 0, "warmup_steps": 100, "replay_size": 500}
    agent = api.train(SignalEnv, env_args=env_args, progress=False, out=tmp_path / "a.qscope", **settings)
    assert agent.score == api.evaluate(tmp_path / "a.qscope", SignalEnv, episodes=20).score == 3
    agent.export(onnx=tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    env = SignalEnv(**env_args)
    for seed in range(4):
        observation, _ = env.reset(seed=seed)
        inputs = {session.get_inputs()[0].name: observation[None], "action_mask": env.mask[None]}
        q_values = session.run(None, inputs)[0][0]
        np.testing.assert_allclose(q_values, agent.q_values(observation, env.mask), atol=1e-4)
        assert env.step(agent.act(observation, env.mask))[1] == 1


class WideChainEnv(ChainEnv):
    """Of its 4,096 actions, the last goes up and the first goes down."""

    action_space = spaces.Discrete(4096)

    def get_info(self):
        return {"action_mask": np.arange(4096) % 4095 == 0}

    def step(self, action):
        return super().step({0: 0, 4095: 1}[action])


@pytest.mark.long
def test_masked_actions_have_an_exact_model():
    agent = api.train(WideChainEnv, until_solved=True, progress=False)
    assert (agent.run.world.is_finite, agent.score, agent.act(0)) == (True, 6, 4095)


def test_mask_bits_decode_to_the_legal_actions():
    mask = np.random.default_rng(0).random(4096) < 0.02
    bits = ActionTable(WideChainEnv(), "chain").pack_mask(mask)
    assert decode_legal_actions(bits, 4096) == np.flatnonzero(mask).tolist()


def create_pool(**attributes):
    return EnvPool(EnvSource(type("Custom", (ChainEnv,), attributes), {}))


def test_several_grids_are_read_as_numbers():
    grid = spaces.Box(0, 9, (24, 18), np.uint8)
    pool = create_pool(observation_space=spaces.Dict({"board": grid, "piece": grid}))
    board = np.arange(432).reshape(24, 18) % 10
    observation = pool.flatten({"board": board, "piece": 9 - board})
    assert pool.image_space is None and observation == [*board.flat, *(9 - board).flat]
    assert pool.integer_bounds.contains(observation) and not pool.integer_bounds.contains([*observation[1:], 10])
    assert create_pool(observation_space=grid).image_space


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"observation_space": spaces.MultiBinary(10**9)}, "1,000,000,000 numbers"),
        ({"observation_space": spaces.Tuple([spaces.Box(0, 1, (5000,))] * 2)}, "10,000 numbers"),
        ({"observation_space": spaces.Tuple([spaces.Box(0, 1, (80, 80))] * 2)}, "2 images, and 12,800 numbers"),
        ({"action_space": spaces.Discrete(10**12)}, "1,000,000,000,000 actions; the limit is 4,096"),
        ({"action_space": spaces.MultiBinary(20_000)}, "at least .* actions; the limit is 4,096"),
    ],
)
def test_space_past_a_limit_is_refused(attributes, message):
    with pytest.raises(BadInput, match=message):
        create_pool(**attributes)


UNNAMED = "Action 0", "Action 1"


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"action_names": ["down", "UP"]}, ("down", "UP")),
        ({"action_names": np.array(["down", "up"])}, ("down", "up")),
        ({"action_names": {1: "up", 0: "down"}}, ("down", "up")),
        ({"action_names": {"up": 1, "down": 0}}, ("down", "up")),
        ({"action_names": enum.Enum("Move", {"UP": 1, "GO_DOWN": 0})}, ("Go down", "Up")),
        ({"get_action_meanings": lambda self: ["NOOP", ["right", "A"]]}, ("NOOP", "right+A")),
        ({"action_names": ["<b>$x$</b>", "a\0\n\ud800b"]}, ("<b>$x$</b>", "a b")),
        ({"action_names": ["x" * 99, None]}, ("x" * 39 + "…", "Action 1")),
        ({"action_names": ["go", "Go"]}, ("go (0)", "Go (1)")),
        ({"action_names": ["one"]}, UNNAMED),
        ({"action_names": "ab"}, UNNAMED),
        ({"action_names": {0: "down", 5: "up"}}, UNNAMED),
        ({"get_action_meanings": lambda self: 1 / 0}, UNNAMED),
    ],
)
def test_actions_take_the_names_of_the_environment(attributes, expected):
    assert create_pool(**attributes).action_labels == expected


def test_names_are_ignored_behind_a_wrapper_that_changes_the_actions():
    env = type("Named", (ChainEnv,), {"action_names": ["down", "up"]})()
    assert ActionTable(gymnasium.wrappers.TimeLimit(env, 9), "chain").labels == ("down", "up")
    swapped_env = gymnasium.wrappers.TransformAction(env, lambda action: 1 - action, env.action_space)
    assert ActionTable(swapped_env, "chain").labels == UNNAMED


@pytest.mark.long
def test_names_stay_text_in_a_table_of_values(tmp_path):
    world = open_world(type("Named", (ChainEnv,), {"action_names": ["down", "=1+1"]}))
    api.train(world, until_solved=True, progress=False).export(values=tmp_path / "values.csv")
    header, first_row = (tmp_path / "values.csv").read_text().splitlines()[:2]
    assert header == "state,q_down,q_=1+1,best" and first_row.endswith(",'=1+1")
