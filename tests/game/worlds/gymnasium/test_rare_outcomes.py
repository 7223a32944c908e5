"""A transition model is exact only if no randomness was drawn, and a reported score holds in the environment."""

import os
import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qscope
from qscope.game.worlds import open_world
from qscope.game.worlds.gymnasium.discovery import explorer, model_cache, probe, search
from qscope.game.worlds.registry import restore_world
from tests.game.worlds.gymnasium import envs

CHAIN_LENGTH = 30
SHORTCUT_STATE = 12
SAFE_RETURN = -(CHAIN_LENGTH - 1) + 20


class RareFailureEnv(gymnasium.Env):
    """Walk to the end, or jump there from one state. The jump fails with `probability`, for −5,000."""

    observation_space = spaces.Discrete(CHAIN_LENGTH + 1)
    action_space = spaces.Discrete(3)

    def __init__(self, probability=0.02, source="np_random"):
        self.probability = probability
        self.source = source
        self.generator = np.random.default_rng(None if source == "attribute" else 0)

    def sample_random_value(self):
        return {
            "np_random": lambda: self.np_random.random(),
            "attribute": self.generator.random,
            "random": random.random,
            "numpy": np.random.random,
            "reset": lambda: self.reset_draw,
            "untracked": lambda: int.from_bytes(os.urandom(4)) / 2**32,
        }[self.source]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        if self.source == "reset":
            self.reset_draw = self.np_random.random()
        return 0, {}

    def step(self, action):
        if action == 2 and self.position == SHORTCUT_STATE:
            has_failed = self.sample_random_value() < self.probability
            return CHAIN_LENGTH, -5000 if has_failed else 20, True, False, {"is_success": not has_failed}
        self.position = max(self.position + (1, -1, 0)[action], 0)
        is_success = self.position == CHAIN_LENGTH
        return self.position, 20 if is_success else -1, is_success, False, {"is_success": is_success}


@pytest.mark.long
@pytest.mark.parametrize("source", ["np_random", "attribute", "random", "numpy"])
def test_draw_makes_the_model_an_estimate_even_if_no_outcome_varied(source):
    assert open_world(RareFailureEnv, {"env_args": {"probability": 0, "source": source}}).is_model_estimated


def advance_cpu_time(monkeypatch, step_count, seconds):
    """Make every explorer's CPU time increase by `seconds` at step `step_count`."""
    step = explorer.TransitionExplorer._step

    def step_slowly(self, *arguments):
        if self.step_count == step_count:
            self._cpu_start -= seconds
        return step(self, *arguments)

    monkeypatch.setattr(explorer.TransitionExplorer, "_step", step_slowly)


def get_sample_counts(world):
    return [dict(state.action_counts) for state in world._nodes.values()]


@pytest.mark.long
def test_slow_machine_samples_the_same_model(monkeypatch):
    expected = get_sample_counts(open_world(envs.NoisyActionEnv))
    advance_cpu_time(monkeypatch, 6000, 2 * explorer.TIMEOUT_SECONDS)
    assert get_sample_counts(open_world(envs.NoisyActionEnv)) == expected


@pytest.mark.parametrize("step_count", [1500, 6000])
def test_timeout_discards_the_model(monkeypatch, step_count):
    advance_cpu_time(monkeypatch, step_count, search.SAMPLING_TIMEOUT_SECONDS)
    world = open_world(envs.NoisyActionEnv)
    assert not world.is_finite and "did not finish" in world.get_notes()[-1]


@pytest.mark.long
def test_sampling_has_no_timeout_if_a_save_needs_the_model(monkeypatch):
    expected = open_world(envs.NoisyActionEnv)
    advance_cpu_time(monkeypatch, 6000, search.SAMPLING_TIMEOUT_SECONDS)
    assert get_sample_counts(restore_world(expected.serialize(), envs.NoisyActionEnv)) == get_sample_counts(expected)


@pytest.mark.usefixtures("shipped_discovery_settings")
def test_sampling_does_not_start_if_steps_are_too_slow(monkeypatch):
    monkeypatch.setattr(probe, "_measure_step_seconds", lambda runner: 0.002)
    assert "too slow to sample" in open_world(envs.NoisyActionEnv).get_notes()[-1]


def test_timeout_is_not_cached(monkeypatch, tmp_path):
    cache_path = tmp_path / "model"
    monkeypatch.setattr(model_cache, "_get_cache_path", lambda pool, budget: cache_path)
    monkeypatch.setattr(model_cache, "MIN_CACHED_SECONDS", 0)
    with monkeypatch.context() as patch:
        advance_cpu_time(patch, 1, explorer.TIMEOUT_SECONDS)
        assert not open_world(envs.NoisyActionEnv).is_finite
    assert open_world(envs.NoisyActionEnv).is_finite and cache_path.exists()


def test_model_is_exact_if_nothing_is_drawn():
    class Corridor(RareFailureEnv):
        def sample_random_value(self):
            return 1

    world = open_world(Corridor)
    assert not world.is_model_estimated and not world.is_return_estimated


@pytest.mark.long
@pytest.mark.usefixtures("shipped_discovery_settings")
@pytest.mark.parametrize(("source", "probability"), [("np_random", 0.02), ("reset", 0.02), ("untracked", 0.2)])
def test_safe_route_is_learnt(source, probability):
    agent = qscope.train(RareFailureEnv, until_solved=True, env_args={"source": source, "probability": probability})
    assert (agent.score, agent.solved) == (SAFE_RETURN, True)


@pytest.mark.long
def test_outcome_that_the_model_lacks_is_in_the_reported_score():
    class AdjustableFailureEnv(RareFailureEnv):
        failure_probability = 0

        def sample_random_value(self):
            return -1 if self.np_random.random() < AdjustableFailureEnv.failure_probability else 1

    agent = qscope.train(AdjustableFailureEnv, until_solved=True)
    assert agent.score == 20 - SHORTCUT_STATE
    AdjustableFailureEnv.failure_probability = 0.01
    result = qscope.evaluate(agent, episodes=5000)
    assert result.score == pytest.approx(0.99 * 20 - 0.01 * 5000 - SHORTCUT_STATE, abs=4 * result.score_error)
    assert (result.episodes, result.solved) == (5000, False)


@pytest.mark.long
@pytest.mark.usefixtures("shipped_discovery_settings")
def test_fickle_taxi_has_hidden_state_and_delivers_every_passenger():
    agent = qscope.train("gym:Taxi-v4", env_args={"fickle_passenger": True})
    result = qscope.evaluate(agent)
    assert [finding.kind for finding in agent.run.world.findings] == ["hidden-state"]
    assert result.score == pytest.approx(8.30, abs=0.05 + 3 * result.score_error)
    assert (result.win_rate, result.note) == (1, None)


@pytest.mark.training
@pytest.mark.usefixtures("shipped_discovery_settings")
def test_blackjack_is_sampled_until_the_error_is_small(monkeypatch):
    monkeypatch.setattr("qscope.evaluation.sampling.MAX_CPU_SECONDS", np.inf)
    monkeypatch.setattr("qscope.evaluation.sampling.MAX_WALL_SECONDS", np.inf)
    agent = qscope.train("gym:Blackjack-v1", steps=3_000_000)
    optimal_return = -0.043
    assert not agent.run.world.findings and agent.score_error < 0.005
    assert agent.score == pytest.approx(optimal_return, abs=0.02)
    assert agent.best_score <= optimal_return + 3 * agent.score_error


@pytest.mark.long
def test_score_of_a_fixed_policy_comes_from_the_environment():
    class GaussianBanditEnv(gymnasium.Env):
        observation_space = spaces.Discrete(2)
        action_space = spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return 1, 100 + 10 * action + self.np_random.normal(), True, False, {}

    agent = qscope.solve(GaussianBanditEnv, policy="random")
    assert agent.score_error == pytest.approx(np.hypot(5, 1) / np.sqrt(1600), rel=0.1)
    assert agent.score == pytest.approx(105, abs=4 * agent.score_error)


def test_generator_that_the_constructor_seeds_still_gives_independent_episodes():
    class FixedSeedEnv(RareFailureEnv):
        observation_space = spaces.Box(0, CHAIN_LENGTH + 1, (1,))

        def __init__(self):
            super().__init__(probability=0.5, source="attribute")
            self.generator = np.random.default_rng(0)

        def reset(self, **options):
            return [super().reset(**options)[0] + 0.5], {}

        def step(self, action):
            position, *rest = super().step(action)
            return [position + 0.5], *rest

    result = qscope.evaluate(lambda state: np.eye(3)[2 * (state[0] > SHORTCUT_STATE)], FixedSeedEnv, episodes=50)
    assert result.win_rate == pytest.approx(0.5, abs=0.25)


@pytest.mark.long
def test_environment_that_iterates_over_a_data_set_is_scored_on_all_of_it():
    class DataSet(gymnasium.Env):
        observation_space = spaces.Box(0, 1, (1,))
        action_space = spaces.Discrete(2)
        index = 0

        def reset(self, *, seed=None, options=None):
            self.index += 1
            return [0.5], {}

        def step(self, action):
            return [0.5], self.index % 4000 >= 2000, True, False, {}

    assert qscope.evaluate(lambda state: [1, 0], DataSet, episodes=4000).score == 0.5


@pytest.mark.long
@pytest.mark.parametrize("is_discrete", [False, True])
def test_data_set_that_a_seed_rewinds_is_learnt_and_scored_on_all_of_it(is_discrete):
    class DataSet(gymnasium.Env):
        """Action 0 earns 1 on the first 100 of 400 tasks, and action 1 on the rest."""

        observation_space = spaces.Discrete(1) if is_discrete else spaces.Box(0, 1, (1,))
        action_space = spaces.Discrete(2)
        observation = 0 if is_discrete else [0.5]

        def reset(self, *, seed=None, options=None):
            self.index = 0 if seed is not None else (self.index + 1) % 400
            return self.observation, {}

        def step(self, action):
            return self.observation, int(action == (self.index >= 100)), True, False, {}

    assert qscope.train(DataSet, "q-learning", steps=4000, alpha_schedule="average").score == 0.75


def test_copies_that_share_state_are_scored_one_at_a_time():
    shared = {}

    class SharedStateEnv(gymnasium.Env):
        observation_space = spaces.Box(0, 1, (1,))
        action_space = spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            shared["step_count"] = 0
            return [0.5], {}

        def step(self, action):
            shared["step_count"] += 1
            return [0.5], 1, shared["step_count"] >= 5, False, {}

    assert qscope.evaluate(lambda state: [1, 0], SharedStateEnv, episodes=10).score == 5


@pytest.mark.long
def test_best_score_is_that_of_an_independent_evaluation(monkeypatch):
    class CoinToss(gymnasium.Env):
        """Every policy has an expected return of 0, so the best of many evaluations is only noise."""

        observation_space = spaces.Box(0, 1, (1,))
        action_space = spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.np_random.random(1), {}

        def step(self, action):
            return [0.5], 1 if action == self.np_random.integers(2) else -1, True, False, {}

    monkeypatch.setattr("qscope.evaluation.sampling.MAX_STEPS", 3200)
    agents = [qscope.train(CoinToss, "q-learning", steps=1000, check_steps=50, seed=seed) for seed in range(4)]
    assert all(agent.best_score <= 4 * agent.score_error for agent in agents)
    assert any(agent.run.best.evaluation.steps < agent.steps for agent in agents)
    assert [agent.best_score for agent in agents] == [qscope.evaluate(agent, best=True).score for agent in agents]


@pytest.mark.long
def test_resuming_after_a_reward_was_edited_scores_the_best_agent_again(tmp_path, caplog):
    class EditableRewardEnv(RareFailureEnv):
        def sample_random_value(self):
            return 1

        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward - 15 * (reward > 0) * EditableRewardEnv.is_edited, *rest

    EditableRewardEnv.is_edited = False
    first = qscope.train(EditableRewardEnv, until_solved=True, out=tmp_path / "a.qscope")
    assert qscope.train(EditableRewardEnv, resume=tmp_path / "a.qscope", steps=first.steps + 100).best_score == 8
    assert "has changed" not in caplog.text
    EditableRewardEnv.is_edited = True
    resumed = qscope.train(EditableRewardEnv, resume=tmp_path / "a.qscope", steps=first.steps + 5000)
    assert resumed.best_score == 8 - 15
    assert "its best agent scored 8 and now scores -7" in caplog.text
