"""Schedules that the user did not set are fitted to the step or episode budget."""

import pytest

import qscope
from qscope.agents.common.budget import Budget
from qscope.api.arguments import NewRunOptions
from qscope.api.training import TrainingJob
from qscope.core.cancellation import CancelToken
from qscope.game.worlds import open_world
from qscope.storage.saves import read_save, write_save
from qscope.training.interactive.controller import TrainingController
from qscope.training.learner_registry import load_user_learner
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import get_state_bytes


def get_settings(world_name, learner, episodes=0, preset=None, **overrides):
    world = open_world(world_name)
    return RunConfig.from_world(world, learner, preset, overrides).with_episodes(episodes).build_settings(world)


def train(*arguments, **options):
    return qscope.train(*arguments, progress=False, **options)


def train_until_interrupted(path, **budget):
    """Save a SARSA run on Fetch that was interrupted after its first slice of steps."""
    episodes = budget.pop("episodes", None)
    options = NewRunOptions(learner="sarsa", seed=3)
    job = TrainingJob("fetch:2", budget, options, resume=None, out=path, episodes=episodes)
    job.run.advance_to(700)
    cancel_token = CancelToken()
    cancel_token.cancel()
    job.execute(False, cancel_token, progress=False)
    return job.save_run()


@pytest.mark.parametrize(("steps", "check_steps"), [(16_000, 1600), (160_000, 3200), (1_600_000, 3200)])
def test_each_schedule_keeps_its_fraction_of_a_step_budget(steps, check_steps):
    settings = get_settings("fetch", "dqn", steps=steps)
    assert settings.explore_steps == steps // 5
    assert settings.learning_rate_wait_steps == steps // 5
    assert settings.learning_rate_steps == steps
    assert settings.check_steps == check_steps


def test_an_episode_budget_counts_every_schedule_in_episodes():
    agent = train("fetch:2", "sarsa", episodes=100)
    assert (agent.settings["alpha_unit"], agent.settings["alpha_steps"]) == ("episodes", 100)
    assert agent.run.learner.get_metrics() == {"epsilon": 0.02, "alpha": 0.1}


@pytest.mark.long
def test_the_learning_rate_reaches_its_final_value_with_the_last_episode():
    agent = train("cartpole", "dqn", episodes=20, worlds=4)
    assert agent.run.learner.get_metrics()["learning_rate"] == agent.settings["learning_rate_end"]


@pytest.mark.parametrize("budget", [{"steps": 2000, "episodes": 1500}, {"steps": 10**9, "episodes": 50}])
def test_with_both_totals_the_schedules_end_with_whichever_comes_first(budget):
    assert train("fetch:2", "sarsa", **budget).run.learner.get_metrics() == {"epsilon": 0.02, "alpha": 0.1}


@pytest.mark.parametrize("budget", [{"steps": 20_000}, {"episodes": 500}])
def test_explicit_settings_are_not_fitted(budget):
    overrides = {"explore_steps": 77, "learning_rate_steps": 5000, "check_steps": 9999}
    settings = get_settings("fetch", "dqn", **budget, **overrides)
    assert {name: getattr(settings, name) for name in overrides} == overrides
    assert settings.explore_unit == settings.learning_rate_unit == "steps"


def test_a_preset_is_fitted_unless_it_counts_in_episodes():
    assert get_settings("cartpole", None, preset="tiny-net", steps=5000).explore_steps == 5000
    assert get_settings("fetch", None, preset="classic", steps=5000).explore_steps == 100_000


def test_the_warm_up_is_at_most_a_tenth_of_the_run():
    assert get_settings("atari:pong", "dqn", steps=3000).warmup_steps == 300


def test_user_learner_is_fitted_except_for_its_constructor_arguments():
    class ConstantLearner:
        def __init__(self, actions, alpha_steps=40, warmup_steps=900):
            self.action_count = actions

        def q_values(self, state):
            return [0.0] * self.action_count

        def learn(self, state, action, reward, next_state, terminated):
            pass

    settings = get_settings("cliff", load_user_learner(ConstantLearner), steps=1000)
    assert (settings.explore_steps, settings.alpha_steps, settings.warmup_steps) == (500, 40, 900)


@pytest.mark.long
@pytest.mark.parametrize("budget", [{"steps": 30_000}, {"episodes": 400}, {"steps": 9000, "episodes": 5000}])
def test_interrupted_run_resumes_to_identical_state(tmp_path, budget):
    expected = get_state_bytes(train("fetch:2", "sarsa", seed=3, **budget).run)
    path = train_until_interrupted(tmp_path / "run.qscope", **budget)
    assert get_state_bytes(train(resume=path).run) == expected
    assert get_state_bytes(train(resume=path, **budget).run) == expected


def test_a_larger_total_refits_only_the_fitted_schedules(tmp_path):
    path = tmp_path / "run.qscope"
    train("fetch:2", "sarsa", steps=1000, explore_steps=700, out=path)
    by_steps = train(resume=path, steps=4000).settings
    assert (by_steps["alpha_steps"], by_steps["explore_steps"]) == (4000, 700)
    by_episodes = train(resume=path, episodes=300)
    assert (by_episodes.settings["alpha_steps"], by_episodes.settings["alpha_unit"]) == (300, "episodes")
    assert (by_episodes.settings["explore_steps"], by_episodes.settings["explore_unit"]) == (700, "steps")
    refitted = train(resume=by_episodes, steps=90_000).settings
    assert (refitted["alpha_steps"], refitted["alpha_unit"]) == (90_000, "steps")


def test_a_save_with_no_budget_keeps_its_stored_schedules(tmp_path):
    world = open_world("cliff")
    settings = RunConfig("q-learning").build_settings(world).model_dump() | {"steps": 1000}
    run = Run(world, "q-learning", type(RunConfig("q-learning").build_settings(world))(**settings), 0)
    run.advance_to(1000)
    write_save(tmp_path / "old.qscope", run.get_state())
    assert read_save(tmp_path / "old.qscope").initial_settings.budget == Budget()
    assert train(resume=tmp_path / "old.qscope", steps=3000).settings["explore_steps"] == 2_500_000


def test_controller_refits_only_when_steps_changes():
    controller = TrainingController()
    controller.start_run(open_world("cliff"), RunConfig("q-learning"))
    controller.update_settings({"steps": 2000})
    assert controller.run.settings.explore_steps == 1000
    controller.run.advance_to(2000)
    controller.start_training()
    controller.update_settings({"gamma": 0.9})
    assert controller.run.settings.explore_steps == 1000


@pytest.mark.long
@pytest.mark.parametrize(("name", "budget"), [("cliff", {"steps": 20_000}), ("windy", {"episodes": 500})])
def test_q_learning_solves_the_textbook_worlds_in_a_textbook_budget(name, budget):
    scores = [train(name, seed=seed, **budget).score for seed in range(100, 103)]
    assert scores == [{"cliff": -13, "windy": -15}[name]] * 3
