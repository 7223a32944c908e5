import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds import open_world
from qscope.training.run_config import RunConfig


@pytest.mark.long
def test_step_budget_change_rescales_untrained_run_and_preserves_trained_run(open_app):
    world = open_world("fetch:4")
    app = open_app(LaunchOptions("play", world))
    training = app.session.training
    app.wait_until_idle()
    default_interval = training.snapshot.settings.check_steps
    training.update_settings({"steps": 500})
    app.wait_until_idle()
    expected = RunConfig.from_world(world, overrides={"steps": 500}).build_settings(world)
    assert training.snapshot.settings.check_steps == expected.check_steps < default_interval

    training.step()
    app.wait_until_idle()
    training.update_settings({"steps": 900})
    app.wait_until_idle()
    assert (training.snapshot.steps, training.snapshot.settings.steps) == (1, 900)
