"""Environments in users' files, their arguments, their rendering and their saves."""

import sys
from enum import IntEnum

import numpy as np
import pytest

from qscope.game.worlds import BadInput, open_world
from qscope.game.worlds.solver.optimal_values import solve_world
from qscope.storage.saves import read_save, write_save
from qscope.training.run import Run
from tests.game.worlds.gymnasium import envs
from tests.game.worlds.gymnasium.helpers import evaluate_run, train_until_solved

ENV_SOURCE = """import gymnasium
from agents import REWARD

class BanditEnv(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,), int), gymnasium.spaces.Discrete(2)
    def __init__(self, bonus=0): self.bonus = bonus
    def reset(self, seed=None, options=None): return [0], {}
    def step(self, action): return [1 + action], REWARD * action + self.bonus, True, False, {}
"""


@pytest.fixture
def env_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "agents.py").write_text("REWARD = 5")
    (path := tmp_path / "my coin.py").write_bytes(b"\xef\xbb\xbf" + ENV_SOURCE.replace("\n", "\r\n").encode())
    yield path
    sys.modules.pop("agents", None)


@pytest.mark.long
def test_unregistered_file_and_sibling_modules_are_reloaded(env_path):
    assert solve_world(open_world(env_path), 0.9).start_value == 5
    env_path.with_name("agents.py").write_text("REWARD = 7")
    assert solve_world(open_world(f"{env_path}:BanditEnv", {"env_args": {"bonus": 1}}), 0.9).start_value == 8


@pytest.mark.long
def test_save_keeps_env_args_and_runs_only_a_named_file(env_path, tmp_path):
    write_save(tmp_path / "run", train_until_solved(env_path, env_args={"bonus": 2}).get_state())
    with pytest.raises(BadInput, match="if you trust that, add --world"):
        read_save(tmp_path / "run")
    assert evaluate_run(Run.from_state(read_save(tmp_path / "run", str(env_path)))).score == 7


@pytest.mark.long
def test_save_keeps_values_when_the_state_set_changes(env_path, tmp_path):
    run = train_until_solved(env_path)
    write_save(tmp_path / "run", run.get_state())
    env_path.write_text(ENV_SOURCE.replace("1 + action", "5 * action"))
    assert (
        Run.from_state(read_save(tmp_path / "run", str(env_path))).policy(np.zeros((1, 1)))
        == run.policy(np.zeros((1, 1)))
    ).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "no Gymnasium environment"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
        (ENV_SOURCE + "class Other(BanditEnv): pass", "BanditEnv, Other"),
    ],
)
def test_invalid_file_reports_the_cause(env_path, text, message):
    env_path.write_text(text)
    with pytest.raises(BadInput, match=message):
        open_world(env_path)


def test_random_lake_is_identical_in_every_instance():
    first, second = (open_world(envs.create_random_lake) for _ in range(2))
    assert not first.findings and not first.is_model_estimated
    assert np.array_equal(solve_world(first, 0.9).q_values, solve_world(second, 0.9).q_values)


@pytest.mark.long
@pytest.mark.parametrize("env_factory", [envs.RenderableEnv, envs.UnseededEnv, envs.RenderableBoxEnv])
def test_render_matches_the_state_or_returns_none(env_factory):
    world = open_world(env_factory)
    rng = np.random.default_rng(0)
    render_count = 0
    for _ in range(10):
        state = world.sample_start(rng)
        for action in 0, 1:
            state = world.step(state, action).state
            if (image := world.render(state)) is not None:
                render_count += 1
                assert image[0, 0, 0] == 50 * int(world.observe(state)[0])
    assert render_count == 20 or env_factory is envs.UnseededEnv


def test_fields_are_named_and_text_is_omitted():
    world = open_world(envs.NestedDictEnv)
    assert (world.field_names, world.controls.steps_per_second) == (("climber.up", "climber.hat"), 0)
    assert world.get_notes() == ["aim is text, so it is left out of the observation"]
    assert world.to_jsonable_state(world.sample_start(np.random.default_rng(0))) == {"climber": {"hat": 1, "up": 0}}


def test_mountain_car_noop_is_coasting():
    assert open_world("gym:MountainCar-v0").controls.noop_actions == (1,)


@pytest.mark.long
def test_duck_typed_environment_may_name_its_actions():
    class DuckTypedEnv:
        observation_space = envs.ChainEnv.observation_space
        action_space = envs.ChainEnv.action_space
        actions = IntEnum("Actions", "stay go_on", start=0)

        def reset(self, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return action, action, True, False, {}

    assert [action.label for action in open_world(DuckTypedEnv).actions] == ["Stay", "Go on"]


def test_action_keys_are_the_action_numbers():
    class OffsetActionEnv(envs.ChainEnv):
        action_space = envs.spaces.Discrete(2, start=1)

        def step(self, action):
            return super().step(action - 1)

    assert open_world(OffsetActionEnv).actions == (("Action 1", "1"), ("Action 2", "2"))


def test_non_mapping_env_args_are_rejected():
    with pytest.raises(BadInput, match="env_args must be a mapping"):
        open_world("gym:FrozenLake-v1", {"env_args": 5})
