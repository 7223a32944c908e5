"""Probing, discovery and evaluation take time proportional to the run."""

import gymnasium
import numpy as np
import pytest

import qscope
from qscope.game.worlds import open_world
from tests.isolation.user_code import read_pids, write_environment


@pytest.mark.long
def test_training_fraction_of_a_slow_environments_steps_exceeds_70_percent(tmp_path):
    path = write_environment(tmp_path, "log_event('step', 0); time.sleep(0.003)")
    (tmp_path / "trigger").touch()
    qscope.train(path, "q-learning", steps=1500, check_steps=50, max_steps=20, env_args={"fault_step": -1})
    assert 1500 / len(read_pids(tmp_path, "step")) > 0.7


def test_slow_run_confirms_is_solved_and_states_its_sample(tmp_path, caplog):
    path = write_environment(tmp_path, "time.sleep(0.003); self.x = 3")  # every episode is won in one step
    (tmp_path / "trigger").touch()
    agent = qscope.train(path, "q-learning", steps=20, env_args={"fault_step": -1})
    metrics = agent.run.evaluations[agent.steps].metrics
    assert agent.solved and metrics.episodes == 100
    assert f"the mean of {metrics.episodes} episodes, with a standard error of 0" in caplog.text


@pytest.mark.parametrize("until_solved", [False, True])
def test_success_that_is_slow_to_confirm_is_solved_only_on_request(tmp_path, monkeypatch, until_solved):
    monkeypatch.setattr("qscope.evaluation.evaluator.CONFIRMATION_SECONDS", 0)
    monkeypatch.setattr("qscope.training.evaluation_schedule.MIN_FINAL_EVALUATION_STEPS", 8)
    path = write_environment(tmp_path, "time.sleep(0.003); self.x = 3")  # every episode is won in one step
    (tmp_path / "trigger").touch()
    agent = qscope.train(path, "q-learning", steps=20, until_solved=until_solved, env_args={"fault_step": -1})
    assert agent.solved == until_solved
    assert agent.run.evaluations[agent.steps].metrics.episodes == (100 if until_solved else 8)
    assert until_solved or "evaluate --episodes 100" in agent.note


@pytest.mark.long
def test_slow_batch_is_spread_over_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr("qscope.game.worlds.gymnasium.runtime.batch.get_cpu_count", lambda: 3)
    path = write_environment(tmp_path, "time.sleep(0.005)")
    (tmp_path / "trigger").touch()
    qscope.train(path, "dqn", steps=12, worlds=6, env_args={"fault_step": -1})
    assert len(set(read_pids(tmp_path, "construct"))) == 3


@pytest.mark.long
def test_discovery_stops_early_where_nearly_every_state_is_new():
    class RandomObservationEnv(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, (16,), np.uint8)
        action_space = gymnasium.spaces.Discrete(4)
        step_count = 0

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            return np.zeros(16, np.uint8), {}

        def step(self, action):
            RandomObservationEnv.step_count += 1
            return self.np_random.integers(256, size=16, dtype=np.uint8), 0, self.np_random.random() < 0.02, False, {}

    world = open_world(RandomObservationEnv)
    assert "too many states" in world.get_notes()[-1] and RandomObservationEnv.step_count < 6000
