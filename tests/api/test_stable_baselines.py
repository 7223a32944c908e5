"""A Stable-Baselines3 or sb3-contrib model gets the same return as its `predict` loop."""

import warnings
from contextlib import nullcontext

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qscope
from qscope.api.agent_loading import open_agent

pytestmark = pytest.mark.long


class OffsetObservationEnv(gymnasium.Env):
    """Twelve deterministic steps, with observations far from zero. The action of the highest reward is illegal."""

    observation_space = spaces.Box(-1000, 1000, (2,), np.float32)
    action_space = spaces.Discrete(4)

    def observe(self):
        return np.array([self.temperature, 500 + 7 * self.step_count], np.float32)

    def action_masks(self):
        return np.arange(4) != self.step_count % 4

    def reset(self, *, seed=None, options=None):
        self.temperature = 290.5
        self.step_count = 0
        return self.observe(), {}

    def step(self, action):
        reward = 100.0 if not self.action_masks()[action] else float(np.sin(self.temperature) + action)
        self.temperature += action - 1.25
        self.step_count += 1
        return self.observe(), reward, self.step_count == 12, False, {}


def get_algorithm(name):
    import sb3_contrib
    import stable_baselines3

    return getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)


def train_model(name, env):
    options = {"learning_starts": 10} if name == "DQN" else {"n_steps": 32, "batch_size": 32, "n_epochs": 1}
    return get_algorithm(name)("MlpPolicy", env, seed=0, **options).learn(64)


def run_predict_loop(model, normalize=lambda observation: observation, env_class=OffsetObservationEnv):
    env = env_class()
    observation, _ = env.reset()
    episode_return = 0
    for _ in range(12):
        options = {"action_masks": env.action_masks()} if type(model).__name__ == "MaskablePPO" else {}
        action, _ = model.predict(normalize(observation), deterministic=True, **options)
        observation, reward, *_ = env.step(action)
        episode_return += reward
    return episode_return


@pytest.mark.parametrize("name", ["DQN", "PPO", "MaskablePPO"])
def test_a_loaded_model_scores_as_its_predict_loop(name, tmp_path):
    train_model(name, OffsetObservationEnv()).save(tmp_path / "model")
    model = get_algorithm(name).load(tmp_path / "model")
    result = qscope.evaluate(model, OffsetObservationEnv, episodes=2)
    assert result.score == pytest.approx(run_predict_loop(model))
    assert (result.score < 100) == (name == "MaskablePPO")
    assert (result.estimate is not None) == (name == "DQN")


@pytest.mark.parametrize("name", ["DQN", "PPO"])
def test_a_normalized_model_is_scored_with_its_statistics_and_refused_without(name, tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    normalizer = VecNormalize(DummyVecEnv([OffsetObservationEnv]))
    train_model(name, normalizer).save(tmp_path / "model")
    with pytest.raises(qscope.BadInput, match="trained under VecNormalize"):
        qscope.evaluate(get_algorithm(name).load(tmp_path / "model"), OffsetObservationEnv)
    model = get_algorithm(name).load(tmp_path / "model", env=normalizer)
    expected = run_predict_loop(model, normalizer.normalize_obs)
    assert qscope.evaluate(model, OffsetObservationEnv, episodes=2).score == pytest.approx(expected)


class TwoDimensionalActionEnv(OffsetObservationEnv):
    action_space = spaces.MultiDiscrete([3, 2])

    def action_masks(self):
        return np.append(np.arange(3) != self.step_count % 3, [True, True])

    def step(self, action):
        self.step_count += 1
        return self.observe(), float(action[0] + 0.1 * action[1]), self.step_count == 12, False, {}


@pytest.mark.parametrize("name", ["PPO", "MaskablePPO"])
def test_a_model_with_multi_discrete_actions_scores_as_its_predict_loop(name):
    model = train_model(name, TwoDimensionalActionEnv())
    expected = run_predict_loop(model, env_class=TwoDimensionalActionEnv)
    assert qscope.evaluate(model, TwoDimensionalActionEnv, episodes=2).score == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_normalized", [False, True])
def test_vec_normalize_is_inferred_from_the_checkpoint_of_a_dqn(seed, is_normalized, tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = DummyVecEnv([lambda: gymnasium.make("CartPole-v1")])
    dqn = get_algorithm("DQN")
    model = dqn("MlpPolicy", VecNormalize(env) if is_normalized else env, seed=seed, learning_starts=1000)
    model.learn(200).save(tmp_path / "model")
    with pytest.raises(qscope.BadInput, match="VecNormalize") if is_normalized else nullcontext():
        open_agent(dqn.load(tmp_path / "model"), "cartpole", {}, False)


@pytest.mark.parametrize("name", ["DQN", "PPO"])
def test_a_normalized_model_that_is_loaded_with_another_environment_is_not_scored_silently(name, tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    train_model(name, VecNormalize(DummyVecEnv([OffsetObservationEnv]))).save(tmp_path / "model")
    model = get_algorithm(name).load(tmp_path / "model", env=VecNormalize(DummyVecEnv([OffsetObservationEnv])))
    with pytest.raises(qscope.BadInput, match="statistics are not loaded"):
        open_agent(model, OffsetObservationEnv, {}, False)
    model = get_algorithm(name).load(tmp_path / "model", env=OffsetObservationEnv())
    message = "VecNormalize"
    with pytest.warns(match=message) if name == "DQN" else pytest.raises(qscope.BadInput, match=message):
        open_agent(model, OffsetObservationEnv, {}, False)
    model._last_original_obs = None
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*VecNormalize")
        open_agent(model, OffsetObservationEnv, {}, False)


class IndependentObservationEnv(OffsetObservationEnv):
    """Its observations are independent, so a normalized one is as plausible as any other."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        return super().reset()

    def observe(self):
        return self.np_random.normal(1, 2, 2).astype(np.float32)


def test_an_undecidable_normalization_is_refused_until_an_environment_is_attached(tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    normalizer = VecNormalize(DummyVecEnv([IndependentObservationEnv]))
    train_model("DQN", normalizer).save(tmp_path / "model")
    with pytest.raises(qscope.BadInput, match="cannot tell whether the DQN was trained under VecNormalize"):
        open_agent(get_algorithm("DQN").load(tmp_path / "model"), IndependentObservationEnv, {}, False)
    model = get_algorithm("DQN").load(tmp_path / "model", env=normalizer)
    assert open_agent(model, IndependentObservationEnv, {}, False).policy.has_q_values


def test_an_actor_critic_model_gives_its_state_values():
    model = train_model("PPO", OffsetObservationEnv())
    observation = np.float32([[290.5, 500]])
    expected = model.policy.predict_values(model.policy.obs_to_tensor(observation)[0]).item()
    policy = open_agent(model, OffsetObservationEnv, {}, False).policy
    assert policy.has_state_values and policy.compute_state_values(np.append(observation, 0)[None]) == pytest.approx(
        [expected]
    )


def test_a_model_of_another_world_is_refused():
    with pytest.raises(qscope.BadInput, match="do not fit"):
        qscope.evaluate(train_model("DQN", OffsetObservationEnv()), "fetch:2")
