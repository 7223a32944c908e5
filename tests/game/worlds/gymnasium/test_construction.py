"""An environment is constructed as specified: arguments, registration, time limit and key order."""

import sys
from collections import OrderedDict
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

import qscope
from qscope.game.worlds import open_world
from qscope.game.worlds.registry import restore_world
from tests.game.worlds.gymnasium import envs


@pytest.mark.long
@pytest.mark.parametrize(
    "value",
    [
        (2, (3, [4])),
        {(0, 1): -1, 5: {"a": (1,)}},
        {3, 4},
        float("inf"),
        np.arange(4, dtype=np.int8).reshape(2, 2),
        np.float32(0.5),
        Path("map.txt"),
        range(1, 7, 2),
    ],
    ids=repr,
)
def test_argument_round_trips_through_a_save(value, tmp_path):
    received = []

    def create_env(argument):
        received.append(repr(argument))
        return envs.ChainEnv()

    qscope.train(create_env, steps=10, env_args={"argument": value}, out=tmp_path / "a.qscope")
    received_count = len(received)
    qscope.load(tmp_path / "a.qscope", create_env)
    assert len(received) > received_count and set(received) == {repr(value)}


def test_argument_that_a_save_cannot_store_is_rejected():
    with pytest.raises(qscope.BadInput, match="cannot store env_args of type object"):
        open_world(envs.ConfigurableChainEnv, {"env_args": {"length": object()}})


@pytest.mark.long
@pytest.mark.parametrize("max_steps", [0, 30])
def test_environment_that_cannot_terminate_is_not_solved(max_steps):
    assert not qscope.train(envs.NonterminatingEnv, steps=200, max_steps=max_steps).solved


@pytest.mark.long
def test_continuing_task_with_a_time_limit_can_be_solved():
    class ContinuingEnv(envs.ChainEnv):
        def step(self, action):
            return 0, action, False, False, {}

    assert [finding["kind"] for finding in qscope.check(ContinuingEnv).findings] == ["no-termination"]
    agent = qscope.train(ContinuingEnv, until_solved=True, max_steps=30)
    assert (agent.score, agent.solved) == (30, True)


SOURCE = """import gymnasium

class FixedRateEnv(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    def __init__(self, rate=0): self.rate = rate
    def reset(self, seed=None, options=None): return [0.5], {}
    def step(self, action): return [0.5], self.rate, False, False, {}

def register(env_id, entry_point, rate):
    gymnasium.register(env_id, entry_point, kwargs={"rate": rate}, max_episode_steps=7, reward_threshold=20)
"""


@pytest.fixture
def env_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path / "fixed_rate.py"


def evaluate_constant_policy(world, **settings):
    return qscope.evaluate(lambda state: [1, 0], world, episodes=2, **settings)


@pytest.mark.parametrize(
    "entry_point",
    [
        "FixedRateEnv",
        "'fixed_rate:FixedRateEnv'",
        "'package.fixed_rate:FixedRateEnv'",
        "'__main__:FixedRateEnv'",
        "lambda rate: FixedRateEnv(rate)",
    ],
)
def test_registration_applies_whatever_its_entry_point(env_path, entry_point):
    env_path.write_text(f"{SOURCE}register('FixedRateEnv-v0', {entry_point}, 3)")
    result = evaluate_constant_policy(env_path)
    assert (result.score, result.solved) == (21, True)
    assert evaluate_constant_policy(env_path, env_args={"rate": 1}).score == 7


def test_one_of_several_registrations_is_named_by_its_id(env_path, tmp_path):
    env_path.write_text(f"{SOURCE}register('Slow-v0', FixedRateEnv, 1)\nregister('Fast-v0', FixedRateEnv, 5)")
    with pytest.raises(qscope.BadInput, match="name one, as in fixed_rate.py:Slow-v0"):
        open_world(env_path)
    qscope.train(f"{env_path}:Fast-v0", "q-learning", steps=10, out=tmp_path / "a.qscope")
    assert qscope.evaluate(tmp_path / "a.qscope", env_path, episodes=2).score == 35


class ConstantRewardEnv(envs.WideBoxEnv):
    def step(self, action):
        return self.observe(), 1, False, False, {}


class ActionRepeatWrapper(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize(
    ("create_env", "native_limit"),
    [
        (lambda: RecordEpisodeStatistics(TimeLimit(ConstantRewardEnv(), 20)), 20),
        (lambda: TimeLimit(RecordEpisodeStatistics(TimeLimit(ConstantRewardEnv(), 20)), 90), 20),
        (lambda: ActionRepeatWrapper(TimeLimit(ConstantRewardEnv(), 20)), 10),
    ],
)
def test_max_steps_replaces_a_time_limit_at_any_depth(create_env, native_limit):
    scores = [evaluate_constant_policy(create_env, max_steps=max_steps).score for max_steps in (0, 5, 50)]
    assert scores == [native_limit, 5, 50]


def test_limit_inferred_from_random_rollouts_does_not_truncate_a_better_policy():
    class VariableTimeLimitEnv(ConstantRewardEnv):
        """It truncates on step 12 unless the first 12 actions were all 0, and otherwise on step 40."""

        def reset(self, **options):
            self.actions_taken = []
            return super().reset(**options)

        def step(self, action):
            self.actions_taken.append(action)
            limit = 12 if any(self.actions_taken[:12]) else 40
            return self.observe(), 1, False, len(self.actions_taken) >= limit, {}

    assert open_world(VariableTimeLimitEnv).max_steps == 12
    assert evaluate_constant_policy(VariableTimeLimitEnv).score == 40


@pytest.mark.long
@pytest.mark.parametrize("timeout", [40, 200, 5000])
def test_timeout_that_is_reported_as_termination_is_found_at_any_limit(timeout):
    class TerminatingTimeoutEnv(envs.SuccessInfoEnv):
        def reset(self, **options):
            self.step_count = 0
            return super().reset(**options)

        def step(self, action):
            self.step_count += 1
            observation, reward, terminated, *rest = super().step(action)
            return observation, reward, terminated or self.step_count >= timeout, *rest

    assert [finding["kind"] for finding in qscope.check(TerminatingTimeoutEnv).findings] == ["hidden-state"]


@pytest.mark.long
def test_success_on_the_truncating_step_is_a_win():
    class NonterminalSuccessEnv(envs.SuccessInfoEnv):
        def step(self, action):
            self.stair = min(self.stair + action, 4)
            return self.stair, self.stair == 4, False, False, self.get_info()

    result = qscope.evaluate(qscope.solve(lambda: TimeLimit(NonterminalSuccessEnv(), 6)))
    assert (result.score, result.win_rate, result.solved, result.note) == (3, 1, True, None)


@pytest.mark.long
def test_export_and_a_save_keep_their_arguments_unless_others_are_given(tmp_path):
    agent = qscope.solve(envs.ConfigurableChainEnv, env_args={"goal_reward": 3, "step_cost": 1})
    agent.export(onnx=tmp_path / "a.onnx")
    paths = [tmp_path / "a.onnx", agent.save(tmp_path / "a.qscope")]
    assert [qscope.evaluate(path, envs.ConfigurableChainEnv).score for path in paths] == [0, 0]
    rows = qscope.grade(paths, world=envs.ConfigurableChainEnv, env_args={"goal_reward": 8, "step_cost": 1})
    assert [row["score"] for row in rows] == [5, 5]


@pytest.mark.long
def test_grade_ignores_the_arguments_that_a_submission_stores(tmp_path):
    agent = qscope.solve(envs.ConfigurableChainEnv, env_args={"goal_reward": 1000})
    agent.export(onnx=tmp_path / "a.onnx")
    paths = [tmp_path / "a.onnx", agent.save(tmp_path / "a.qscope")]
    expected = qscope.evaluate(qscope.solve(envs.ConfigurableChainEnv)).score
    assert [row["score"] for row in qscope.grade(paths, world=envs.ConfigurableChainEnv)] == [expected, expected]


class OrderedDictObservationEnv(envs.ChainEnv):
    observation_space = spaces.Dict(OrderedDict(stair=spaces.Discrete(5), floor=spaces.Discrete(3)))

    def observe(self):
        return {"floor": 2, "stair": self.stair}


def test_dict_keys_of_mixed_types_keep_the_order_of_the_space():
    class MixedKeyEnv(envs.ChainEnv):
        observation_space = spaces.Dict({"stair": spaces.Discrete(5), 7: spaces.Discrete(3)})

        def observe(self):
            return {7: 2, "stair": self.stair}

    agent = qscope.solve(MixedKeyEnv)
    assert agent.run.world.field_names == ("stair", "7")
    assert agent.q_values({7: 2, "stair": 3})[1] == agent.q_values([3, 2])[1] == 12


@pytest.mark.long
def test_layout_of_revision_0_keeps_its_sorted_keys():
    class SortedKeyEnv(OrderedDictObservationEnv):
        observation_space = spaces.Dict(floor=spaces.Discrete(3), stair=spaces.Discrete(5))

    stored = open_world(SortedKeyEnv).serialize()
    del stored["layout"]["revision"]
    restored = restore_world(stored, OrderedDictObservationEnv)
    assert open_world(OrderedDictObservationEnv).field_names == ("stair", "floor")
    assert restored.field_names == ("floor", "stair") and restored.is_finite
