import pytest

import qscope
from qscope.api import window


@pytest.fixture
def launches(monkeypatch):
    launches = []
    monkeypatch.setattr(window, "open_window", lambda create_launch: launches.append(create_launch()))
    return launches


def test_watch_distinguishes_agents_from_worlds(launches):
    qscope.watch(agent := qscope.solve("cliff"))
    qscope.watch(lambda state: [0, 1], "cartpole")
    qscope.watch("windy", max_steps=70)
    trained, function, world = launches
    start = trained.world.parse_state([0, 3])
    assert trained.agent.peek_action_scores(start).tolist() == agent.q_values([0, 3]).tolist()
    assert (function.world.name, function.agent.name) == ("cartpole", "<lambda>")
    assert (world.world.name, world.world.max_steps, world.agent) == ("windy", 70, None)


def test_learn_opens_the_same_run_as_train(launches):
    options = {"learner": "sarsa", "seed": 4, "alpha": 0.25, "steps": 50, "step_reward": -2}
    qscope.learn("fetch:2", pace=30, **options)
    (launch,) = launches
    settings = launch.run_config.build_settings(launch.world).model_dump() | launch.world.settings.model_dump()
    assert (settings, launch.run_config.seed, launch.step_rate) == (qscope.train("fetch:2", **options).settings, 4, 30)
