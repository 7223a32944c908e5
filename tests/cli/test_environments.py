from pathlib import Path

import pytest

import qscope as api
from tests.game.worlds.gymnasium import envs

REWARD_LOOP_ENV = f"{envs.__file__}:RewardLoopEnv"


@pytest.mark.long
def test_check_exits_with_1_and_lists_findings(qscope):
    result = qscope("check --json", REWARD_LOOP_ENV)
    assert (result.exit_code, '"kind": "reward-loop"' in result.stdout) == (1, True)
    assert qscope("check --env-arg praise=0 --json", REWARD_LOOP_ENV).json["findings"] == []
    assert [finding["kind"] for finding in api.check(envs.LegacyStepEnv).findings] == ["old-api"]


@pytest.mark.long
def test_env_args_are_parsed_and_saved(qscope):
    qscope("train gym:FrozenLake-v1 --env-arg is_slippery=FALSE --env-arg map_name=8x8 --until-solved --out a")
    result = qscope("evaluate a --json").json
    assert (result["score"], result["mean_steps"], result["score_error"]) == (1, 14, None)
    assert (
        qscope("train gym:FrozenLake-v1 --env-arg slippery").exit_code
        == qscope("train cliff --env-arg a=1").exit_code
        == 2
    )


@pytest.mark.long
def test_standard_error_decreases_with_the_episode_count(qscope):
    qscope("train --env-arg praise=0 --until-solved --out a", REWARD_LOOP_ENV)
    assert qscope("evaluate a").exit_code == 2
    few, many = (qscope(f"evaluate a --json --episodes {count} --world", REWARD_LOOP_ENV).json for count in (25, 400))
    assert 2.5 < few["score_error"] / many["score_error"] < 6
    assert abs(many["score"] - (1 - 0.05 * (8 / 3 - 1))) < 4 * many["score_error"]  # mean distance to the goal: 8/3


def test_default_step_limit_truncation_is_reported(qscope):
    assert (
        "100% of the episodes were truncated" in qscope("train --steps 10", f"{envs.__file__}:NonterminatingEnv").stderr
    )


@pytest.mark.long
def test_an_illegal_action_has_no_value(qscope):
    qscope("solve --out a", f"{envs.__file__}:ActionMaskEnv")
    assert qscope("values a --world", envs.__file__, stdin=b"3").stdout.endswith("12.0, null]\n")


def test_watch_distinguishes_a_world_from_an_agent(qscope, launches):
    Path("mine.py").write_text(
        "from tests.game.worlds.gymnasium.envs import ChainEnv\nimport gymnasium\nclass Mine(ChainEnv): pass"
    )
    assert qscope("watch mine.py").exit_code == 0
    assert (launches[0].world.title, launches[0].agent) == ("Mine", None)


def test_unevaluable_env_arg_is_a_string(qscope):
    assert qscope("solve cliff --env-arg a={[1]:2}").exit_code == 2
