"""Action masks in each convention, from the environment to a deployed agent."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import qscope
from qscope.agents.common.masks import decode_masked, encode_masked
from qscope.core.mdp import ILLEGAL_VALUE
from qscope.game.worlds.gymnasium.runtime.actions import ActionTable
from tests.game.worlds.gymnasium import envs


class Bandit(gymnasium.Env):
    """One step. The reward is the sum of the action's components, and the mask forbids the largest first one."""

    observation_space = spaces.Discrete(2)

    def __init__(self, sizes, convention):
        self.action_space = spaces.MultiDiscrete(sizes)
        if convention == "tuple-space":
            self.action_space = spaces.Tuple([spaces.Discrete(size) for size in sizes])
        self.mask = (np.int8(np.arange(sizes[0]) < sizes[0] - 1), np.ones(sizes[1], np.int8))
        self.convention = convention
        if convention == "method":
            self.action_masks = lambda: np.concatenate(self.mask).astype(bool)

    def reset(self, *, seed=None, options=None):
        return 0, {} if self.convention == "method" else {"action_mask": self.mask}

    def step(self, action):
        assert action in self.action_space
        return 1, sum(action), True, False, {}


@pytest.mark.long
@pytest.mark.parametrize("sizes", [(2, 2), (3, 2), (3, 3)])
@pytest.mark.parametrize("convention", ["info", "method", "tuple-space"])
def test_mask_for_each_dimension_is_applied(sizes, convention):
    agent = qscope.solve(lambda: gymnasium.Wrapper(Bandit(sizes, convention)))
    assert list(agent.act(0)) == [sizes[0] - 2, sizes[1] - 1]
    assert agent.score == sum(sizes) - 3


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiBinary(3), np.array([0, 2, 1], np.int8)),
        (spaces.Discrete(3, start=-1), np.array([1, 0, 1], np.int8)),
        (spaces.MultiDiscrete([2, 2], start=[1, 5]), (np.array([0, 1], np.int8), np.array([1, 1], np.int8))),
        (
            spaces.Dict(turn=spaces.Discrete(3), fire=spaces.MultiBinary(1)),
            {"turn": np.array([1, 0, 1], np.int8), "fire": np.array([1], np.int8)},
        ),
    ],
)
def test_legal_actions_are_those_that_gymnasium_samples(space, mask):
    env = gymnasium.Env()
    env.action_space = space
    table = ActionTable(env, "test")
    space.seed(0)
    legal = [action for action, is_legal in zip(table.values, table.parse_mask(mask), strict=True) if is_legal]
    expected = {tuple(spaces.flatten(space, space.sample(mask))) for _ in range(100)}
    assert {tuple(spaces.flatten(space, action)) for action in legal} == expected


@pytest.mark.long
def test_mask_that_only_step_gives_is_applied():
    class LateMaskEnv(envs.ChainEnv):
        def step(self, action):
            assert not (self.stair == 2 and action == 0)
            observation, *rest, _ = super().step(action)
            return observation, *rest, {"action_mask": [observation != 2, True]}

    assert qscope.solve(LateMaskEnv).score == 6


@pytest.mark.long
def test_agent_that_needs_a_mask_raises_without_one(tmp_path):
    agent = qscope.train(envs.MaskedBoxEnv, "q-learning", steps=500)
    for method in agent.act, agent.q_values, agent.probabilities, agent.value:
        with pytest.raises(qscope.BadInput, match="action_mask="):
            method([0.5])
    assert agent.act([1.5], action_mask=[1, 0, 0]) == 0
    assert agent.probabilities([1.5], action_mask=[0, 1, 0]).tolist() == [0, 1, 0]
    with pytest.raises(qscope.BadInput, match="one entry for each of the 3 actions"):
        agent.act([0.5], action_mask=[1, 0])
    agent.export(onnx=tmp_path / "a.onnx")
    with pytest.raises(ValueError, match="action_mask"):
        onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"states": np.float32([[0.5]])})


def test_mask_that_follows_from_the_observation_is_optional(tmp_path):
    agent = qscope.solve(envs.ActionMaskEnv)
    agent.export(onnx=tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    assert agent.q_values(0)[[0, 2]].tolist() == [-np.inf] * 2
    assert session.run(None, {"states": np.float32([[0]])})[0][0].tolist() == agent.q_values(0).tolist()


def test_mask_restricts_an_agent_that_was_trained_without_one():
    assert qscope.solve(envs.ChainEnv).act(0, action_mask=[1, 0]) == 0


class IllegalActionPenaltyEnv(envs.ChainEnv):
    """The third action is illegal. It terminates the episode with reward -70."""

    action_space = spaces.Discrete(3)

    def get_info(self):
        return {"action_mask": [1, 1, 0]}

    def step(self, action):
        return (self.stair, -70, True, False, self.get_info()) if action == 2 else super().step(action)


@pytest.mark.long
def test_users_agent_is_scored_by_the_action_that_it_takes(tmp_path):
    def act(state):
        return 2

    assert qscope.evaluate(act, IllegalActionPenaltyEnv).score == -70
    (tmp_path / "agent.py").write_text("def act(state, action_mask):\n    return 2 if action_mask[2] else 1\n")
    assert qscope.evaluate(tmp_path / "agent.py", IllegalActionPenaltyEnv).score == 6


@pytest.mark.parametrize("value", [0.0, 1.0, -1.0, 1e-25, -1e-25, 1e15, -1e15, 0.1 + 0.2])
def test_masking_a_value_is_reversible(value):
    assert encode_masked(value) <= ILLEGAL_VALUE
    assert decode_masked(encode_masked(value)) == decode_masked(value) == value


@pytest.mark.long
@pytest.mark.parametrize("learner", ["q-learning", "double-q", "monte-carlo"])
def test_table_keeps_its_values_where_one_observation_has_several_masks(learner):
    class MaskedBanditEnv(gymnasium.Env):
        """Action k has the reward k − 1, and each action but the first is legal half of the time."""

        observation_space = spaces.Discrete(1)
        action_space = spaces.Discrete(3)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {"action_mask": [1, *self.np_random.integers(2, size=2)]}

        def step(self, action):
            return 0, action - 1, True, False, {}

    agent = qscope.train(MaskedBanditEnv, learner, steps=2000)
    assert agent.q_values(0, action_mask=[1, 1, 1]) == pytest.approx([-1, 0, 1], abs=0.01)


def test_make_forwards_the_mask():
    assert qscope.make(IllegalActionPenaltyEnv).reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0]
