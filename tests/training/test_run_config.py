from contextlib import suppress

import pytest

from qscope.game.worlds import BadInput, open_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, parse_overrides
from tests.agents.helpers import GENERAL_LEARNERS, create_maze
from tests.training.helpers import list_preset_cases

FETCH = open_world("fetch")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": "sarsaa"}, "did you mean sarsa"),
        ({"preset": "quick"}, "unknown preset"),
        ({"preset": "tiny-net"}, "is for cartpole"),
        ({"preset": "fast", "learner": "dqn"}, "is for q-learning"),
        ({"seed": -1}, "seed cannot be"),
        ({"overrides": {"alpha": 0}}, "alpha cannot be 0"),
        ({"overrides": {"gamma": "nan"}}, "gamma cannot be"),
        ({"overrides": {"gama": 1}}, "did you mean gamma"),
        ({"overrides": {"trace": 1}}, "belongs to sarsa"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(BadInput, match=message):
        RunConfig.from_world(FETCH, **arguments)


def test_scheduled_value_without_an_end_value_is_constant():
    schedules = [
        RunConfig.from_world(FETCH, overrides=overrides).build_settings(FETCH).epsilon_schedule
        for overrides in ({"epsilon": 0.1}, {"epsilon": 0.5, "epsilon_end": 0.1})
    ]
    assert schedules == ["constant", "linear"]


@pytest.mark.parametrize("learner", GENERAL_LEARNERS)
def test_default_steps_grow_with_the_board(learner):
    small, large = (RunConfig(learner).build_settings(open_world(name)) for name in ("fetch:3", "fetch:8"))
    assert small.steps < large.steps


@pytest.mark.parametrize(("preset", "world_name"), list_preset_cases())
def test_from_settings_round_trips(preset, world_name):
    world = open_world(world_name)
    config = RunConfig.from_world(world, preset=preset)
    assert RunConfig.from_settings(world, config.learner, config.build_settings(world), 0).build_settings(
        world
    ) == config.build_settings(world)


def test_maze_provides_the_default_discount():
    cliff = open_world("cliff")
    assert RunConfig.from_world(cliff).build_settings(cliff).gamma == 1


def test_parse_overrides():
    assert parse_overrides(" Alpha = 0.1, --n-step=3  layers=8,8") == {"alpha": "0.1", "n_step": "3", "layers": "8,8"}
    with pytest.raises(BadInput, match="write name=value"):
        parse_overrides("alpha 0.1")


@pytest.mark.parametrize(
    ("arguments", "metric", "initial_value", "final_value"),
    [
        ({"overrides": {"alpha_end": 0.01}}, "alpha", 0.5, 0.01),
        ({"overrides": {"temperature": 0.1}}, "temperature", 0.1, 0.1),
        ({"overrides": {"temperature_end": 0.1}}, "temperature", 20, 0.1),
        ({"preset": "fast", "overrides": {"epsilon_end": 0.9}}, "epsilon", 0.1, 0.9),
    ],
)
def test_override_enables_the_settings_that_it_depends_on(arguments, metric, initial_value, final_value):
    learner = Run.from_config(FETCH, RunConfig.from_world(FETCH, **arguments)).learner
    assert learner.get_metrics()[metric] == initial_value
    learner.step_counters["steps"] = 10**7
    assert learner.get_metrics()[metric] == final_value


@pytest.mark.parametrize(
    ("learner", "overrides", "message"),
    [
        (
            "sarsa",
            {"temperature": 1, "epsilon": 0.1},
            "temperature would have no effect: exploration is epsilon-greedy",
        ),
        ("sarsa", {"exploration": "softmax", "epsilon": 0.1}, "epsilon would have no effect"),
        ("sarsa", {"epsilon": 0.1, "explore_steps": 9}, "explore_steps would have no effect: epsilon is constant"),
        ("sarsa", {"alpha_schedule": "average", "alpha": 0.1}, "alpha would have no effect"),
        ("dqn", {"replay": False, "batch": 8}, "replay is off"),
        ("dqn", {"target_network": False, "target_rate": 1}, "target_network is off"),
    ],
)
def test_inactive_setting_is_rejected(learner, overrides, message):
    with pytest.raises(BadInput, match=message):
        RunConfig.from_world(FETCH, learner, overrides=overrides)


ALTERNATIVE_VALUES = {
    "exploration": "softmax",
    **dict.fromkeys(("epsilon_schedule", "alpha_schedule", "learning_rate_schedule"), "exponential"),
    "temperature_schedule": "linear",
    **dict.fromkeys(("explore_unit", "alpha_unit", "learning_rate_unit"), "episodes"),
    "visits": "every",
    "layers": "8",
    "input": "tensor",
    "weights": "glorot",
    "loss_copies": 2,
    "warmup_steps": 200,
}


@pytest.mark.long
@pytest.mark.parametrize("learner", ["q-learning", "sarsa", "monte-carlo", "dqn"])
def test_each_setting_changes_the_q_values_or_is_rejected(learner):
    world = create_maze("X..#./S...G") if learner != "dqn" else create_maze("X./SG")
    small_network = {"worlds": 4, "batch": 8, "layers": "4"} if learner == "dqn" else {}
    base_config = RunConfig.from_world(world, learner, overrides={"explore_steps": 300, **small_network})

    def train_and_get_q_bytes(config):
        run = Run.from_config(world, config)
        run.learner.learn(600 if small_network else 2000)
        return run.policy(world.states).tobytes()

    for name, value in base_config.build_settings(world):
        alternative = ALTERNATIVE_VALUES.get(name) or (
            not value if isinstance(value, bool) else 3 if isinstance(value, int) else 0.37
        )
        with suppress(BadInput):
            config = base_config.with_strict_overrides(world, {name: alternative})
            assert name in ("steps", "check_steps") or train_and_get_q_bytes(config) != train_and_get_q_bytes(
                base_config
            ), name
