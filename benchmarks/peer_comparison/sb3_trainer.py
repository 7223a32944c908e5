"""Trainers that use Stable-Baselines3."""

import os
from collections.abc import Callable
from itertools import cycle
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper

from qscope.core.mdp import Array
from qscope.game.worlds.world_env import WorldEnv

from .harness import Harness
from .lookup_env import LookupEnv, build_transition_table

torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))


class ScaledVecEnv(VecEnvWrapper):
    """Scales observations and rewards per batch, which is cheaper than a wrapper on each environment."""

    def __init__(self, envs: DummyVecEnv, input_scale: Array, value_scale: float) -> None:
        super().__init__(envs)
        self._input_scale = input_scale
        self._value_scale = value_scale

    def reset(self) -> Array:
        return self.venv.reset() * self._input_scale

    def step_wait(self) -> tuple[Array, Array, Array, Any]:
        observations, rewards, dones, infos = self.venv.step_wait()
        for env_index in np.flatnonzero(dones):
            infos[env_index]["terminal_observation"] = infos[env_index]["terminal_observation"] * self._input_scale
        return observations * self._input_scale, rewards / self._value_scale, dones, infos


def _train_model(
    harness: Harness, model: DQN | PPO, total_steps: int, encode: Callable[[Array], Array], value_scale: float
) -> None:
    def compute_action_scores(states: Array) -> Array:
        with torch.no_grad():
            inputs = torch.from_numpy(encode(states))
            if isinstance(model, PPO):
                return model.policy.get_distribution(inputs).distribution.probs.numpy()
            return model.q_net(inputs).numpy() * value_scale

    harness.start_training_timer()
    model.learn(total_steps, callback=lambda *_: harness.record_progress(model.num_timesteps, compute_action_scores))
    if model.num_timesteps >= total_steps:
        harness.record_progress(model.num_timesteps, compute_action_scores, is_final=True)


def train_cartpole_dqn(harness: Harness) -> None:
    """Train with RL Baselines3 Zoo's hyperparameters for CartPole-v1."""
    model = DQN(
        "MlpPolicy",
        DummyVecEnv([lambda: gymnasium.make("CartPole-v1")]),
        learning_rate=0.0023,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        gamma=0.99,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [256, 256]},
        seed=harness.seed,
        device="cpu",
    )
    _train_model(harness, model, 50_000, lambda states: states.astype(np.float32), 1)


def train_lander_dqn(harness: Harness) -> None:
    """Train with RL Baselines3 Zoo's hyperparameters for LunarLander-v3."""
    model = DQN(
        "MlpPolicy",
        DummyVecEnv([lambda: gymnasium.make("LunarLander-v3")]),
        learning_rate=6.3e-4,
        batch_size=128,
        buffer_size=50_000,
        learning_starts=0,
        gamma=0.99,
        target_update_interval=250,
        train_freq=4,
        gradient_steps=-1,
        exploration_fraction=0.12,
        exploration_final_eps=0.1,
        policy_kwargs={"net_arch": [256, 256]},
        seed=harness.seed,
        device="cpu",
    )
    _train_model(harness, model, 100_000, lambda states: states.astype(np.float32), 1)


def train_lander_ppo(harness: Harness) -> None:
    """Train with RL Baselines3 Zoo's hyperparameters for LunarLander-v3."""
    envs = DummyVecEnv([lambda: gymnasium.make("LunarLander-v3")] * 16)
    options = {"n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
    model = PPO("MlpPolicy", envs, **options, seed=harness.seed, device="cpu")
    _train_model(harness, model, 1_000_000, lambda states: states.astype(np.float32), 1)


def _create_vec_env(harness: Harness) -> ScaledVecEnv:
    world = harness.world
    settings = harness.settings
    if settings.input == "planes":
        envs = DummyVecEnv([lambda: WorldEnv(world.name, input="planes")] * settings.worlds)
        return ScaledVecEnv(envs, np.ones(1, np.float32), settings.value_scale)
    encode = world.get_encoding("features").encode
    if not hasattr(world, "states"):
        envs = DummyVecEnv([lambda: gymnasium.make("CartPole-v1")] * settings.worlds)
        return ScaledVecEnv(envs, encode(np.ones((1, world.state_size)))[0], settings.value_scale)
    with harness.pause_timer():
        transitions = build_transition_table(world)
        features = encode(world.states)
    space = gymnasium.spaces.Box(0, 1, features.shape[1:])
    envs = DummyVecEnv([lambda: LookupEnv(world, transitions, features, space)] * settings.worlds)
    return ScaledVecEnv(envs, np.ones(1, np.float32), settings.value_scale)


def train_with_qscope_settings(harness: Harness) -> None:
    """Train with Qscope's hyperparameters, but with Huber loss and no Double DQN or action repeat."""
    settings = harness.settings
    layer_widths = cycle(settings.layers)
    model = DQN(
        "MlpPolicy",
        _create_vec_env(harness),
        learning_rate=lambda remaining_fraction: settings.compute_learning_rate(
            (1 - remaining_fraction) * settings.steps
        ),
        batch_size=settings.batch,
        buffer_size=settings.replay_size,
        learning_starts=settings.worlds * settings.n_step,
        gamma=settings.gamma,
        n_steps=settings.n_step,
        tau=settings.target_rate,
        target_update_interval=settings.worlds,
        train_freq=1,
        exploration_fraction=settings.explore_steps / settings.steps,
        exploration_final_eps=settings.epsilon_end,
        policy_kwargs={
            "net_arch": list(settings.layers),
            "activation_fn": lambda: torch.nn.Sequential(torch.nn.LayerNorm(next(layer_widths)), torch.nn.ReLU()),
            "optimizer_kwargs": {"fused": True, "betas": (0.9, settings.beta2)},
        },
        seed=harness.seed,
        device="cpu",
    )
    for network in (model.q_net, model.q_net_target):
        network.q_net[-1].bias.data += settings.initial_q / settings.value_scale
    _train_model(
        harness, model, settings.steps, harness.world.get_encoding(settings.input).encode, settings.value_scale
    )
