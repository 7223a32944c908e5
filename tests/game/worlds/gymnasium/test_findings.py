import numpy as np
import pytest

from qscope.experiments.world_checks import diagnose_world
from qscope.game.worlds import open_world
from qscope.game.worlds.gymnasium.discovery import model_cache
from qscope.game.worlds.gymnasium.inspection import inspect_environment
from qscope.game.worlds.gymnasium.runtime.source import EnvSource
from qscope.game.worlds.registry import restore_world
from qscope.game.worlds.solver.optimal_values import get_transition_model
from qscope.game.worlds.world_types import WorldError
from qscope.isolation.options import use_worker_options
from tests.game.worlds.gymnasium import envs


def get_findings(env_factory, **env_args):
    try:
        world = open_world(env_factory, {"env_args": env_args})
    except WorldError as error:
        return [error.finding]
    return diagnose_world(world, world.gamma).findings


@pytest.mark.long
@pytest.mark.parametrize(
    ("env_factory", "args", "kind", "expected_text"),
    [
        (envs.RewardLoopEnv, {}, "reward-loop", "earns 0.2 every 2 steps"),
        (envs.RewardLoopEnv, {"praise": 0, "cost": 2, "sinks": True}, "early-exit", "after 1 step with a return of -2"),
        (envs.ConfigurableChainEnv, {"goal_reward": -20}, "reward-loop", "success earns -20 once"),
        (envs.ConfigurableChainEnv, {"goal_reward": -5}, "no-prize", "the success reward is -5, far below"),
        (
            envs.ConfigurableChainEnv,
            {"goal_reward": 0, "step_cost": 0},
            "no-prize",
            "the success reward is 0, like every other reward",
        ),
        (envs.ConfigurableChainEnv, {"length": 1200}, "no-success", "raise its limit of 1,000 steps, with --max-steps"),
        (envs.HiddenStateEnv, {}, "hidden-state", "action 1 in state 3"),
        (envs.HiddenTimeLimitEnv, {}, "hidden-state", "on step 14 100% of its actions terminate the episode"),
        (envs.create_late_penalty_env, {}, "hidden-state", "its mean reward is -8"),
        (envs.create_truncated_success_env, {}, "no-success", "raise its limit of 3 steps"),
        (envs.NonterminatingEnv, {}, "no-termination", "no episode can terminate"),
        (
            envs.UndersizedSpaceEnv,
            {},
            "outside-space",
            "action 1 in state [1]: the observation 2 is not in Discrete(2)",
        ),
        (envs.OutOfBoundsEnv, {}, "outside-space", "s0 was seen at 2.25"),
        (envs.NanRewardEnv, {}, "not-finite", "action 1 in state [2]: the reward is nan"),
        (envs.InfiniteObservationEnv, {}, "not-finite", "the observation is array([inf]"),
        (envs.UnseededEnv, {}, "not-seeded", "self.np_random"),
        (envs.LegacyStepEnv, {}, "old-api", "LegacyStepEnv.step with return observation, reward, done, False, info"),
        (envs.LegacyResetEnv, {}, "old-api", "seed=None"),
        (envs.RaisingStepEnv, {}, "raises", "envs.py, line"),
    ],
)
def test_each_defect_gives_exactly_one_finding(env_factory, args, kind, expected_text):
    (finding,) = get_findings(env_factory, **args)
    assert finding.kind == kind and expected_text in finding.text


VALID_ENV_IDS = """FrozenLake-v1 FrozenLake8x8-v1 CliffWalking-v1 CliffWalkingSlippery-v1 Taxi-v4 Blackjack-v1
CartPole-v1 MountainCar-v0 Acrobot-v1"""


@pytest.mark.long
@pytest.mark.parametrize(
    "env_factory",
    [
        *(f"gym:{name}" for name in VALID_ENV_IDS.split()),
        envs.ChainEnv,
        envs.ActionMaskEnv,
        envs.NoisyActionEnv,
        envs.SuccessInfoEnv,
    ],
)
def test_valid_environment_has_no_findings(env_factory):
    assert get_findings(env_factory) == []


@pytest.mark.long
def test_hanging_step_is_reported():
    with use_worker_options(call_timeout=2):
        (finding,) = get_findings(f"{envs.__file__}:HangingStepEnv")
    assert finding.kind == "hangs" and "from step in 2 s" in finding.text and "envs.py, line" in finding.text


def test_info_shows_only_values_constant_per_transition():
    assert open_world(envs.SuccessInfoEnv).get_info(np.array([2.0]), np.array([1.0])) == {
        "is_success": False,
        "height": 20,
        "pulse": "(varies)",
    }


@pytest.mark.long
def test_only_builtin_gymnasium_models_are_cached(monkeypatch, tmp_path):
    def inspect_source(origin, **env_args):
        return inspect_environment(EnvSource(origin, env_args), 0, None).model

    monkeypatch.setattr(model_cache, "get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr(model_cache, "MIN_CACHED_SECONDS", 0)
    slippery_model = inspect_source("FrozenLake-v1")
    assert inspect_source("FrozenLake-v1", is_slippery=False) != slippery_model
    inspect_source(envs.ChainEnv)
    assert len(list(tmp_path.iterdir())) == 2
    monkeypatch.setattr("qscope.game.worlds.gymnasium.inspection.TransitionExplorer", None)
    assert inspect_source("FrozenLake-v1") == slippery_model


@pytest.mark.long
def test_corrected_reward_has_no_findings():
    assert get_findings(envs.RewardLoopEnv, praise=0) == []
    assert get_findings(envs.ConfigurableChainEnv, goal_reward=-0.1) == []


@pytest.mark.long
def test_higher_step_limit_finds_a_distant_goal_also_on_restore():
    world = open_world(envs.ConfigurableChainEnv, {"env_args": {"length": 1200}, "max_steps": 5000})
    assert (
        not world.findings and not world.is_model_estimated and get_transition_model(world).min_steps_to_goal[0] == 1200
    )
    assert np.array_equal(restore_world(world.serialize(), envs.ConfigurableChainEnv).constants, world.constants)
