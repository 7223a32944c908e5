"""Small environments, barely trained Stable-Baselines3 models, and their own `predict` loop as the reference."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

SEEDS = range(40, 46)
SEED_OPTIONS = {"seed": SEEDS.start, "episodes": len(SEEDS)}


class SignalEnv(gymnasium.Env):
    """A random walk of random length, whose return depends on every action. One action is masked on each step."""

    observation_space = spaces.Box(np.float32([-50, -60, -70]), np.float32([50, 60, 70]))
    action_space = spaces.Discrete(3)

    def observe(self):
        return self.signal.astype(np.float32)

    def action_masks(self):
        return np.arange(3) != self.remaining_steps % 3

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signal = self.np_random.normal(size=3)
        self.remaining_steps = int(self.np_random.integers(8, 20))
        return self.observe(), {}

    def step(self, action):
        reward = float(self.signal[action % 3] + action)
        self.signal = 0.5 * self.signal + self.np_random.normal(size=3) * [0.3, 1, 1] - 0.1 * action
        self.remaining_steps -= 1
        return self.observe(), reward, self.remaining_steps == 0, False, {}


class DictSignalEnv(SignalEnv):
    observation_space = spaces.Dict([("signal", SignalEnv.observation_space), ("phase", spaces.Discrete(3))])
    action_space = spaces.MultiDiscrete([3, 2])

    def observe(self):
        return {"signal": super().observe(), "phase": self.remaining_steps % 3}

    def action_masks(self):
        return np.append(super().action_masks(), [True, True])

    def step(self, action):
        return super().step(action[0] + 3 * action[1])


class ImageSignalEnv(SignalEnv):
    observation_space = spaces.Box(0, 255, (12, 10, 3), np.uint8)

    def observe(self):
        return (128 + 120 * np.sin(np.arange(120).reshape(12, 10, 1) * self.signal)).astype(np.uint8)


def get_algorithm(name):
    import sb3_contrib
    import stable_baselines3

    return getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)


def train_model(name, env, step_count=32, policy=None, callback=None, **policy_options):
    """Train briefly, and then randomize the weights, so that the action depends on the observation."""
    import torch

    torch.set_num_threads(1)
    options = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
    if name in ("DQN", "QRDQN"):
        options = {"learning_starts": 10, "buffer_size": 100}
    elif name == "A2C":
        options = {}
    prefix = "MultiInput" if isinstance(env.observation_space, spaces.Dict) else "Mlp"
    policy = policy or prefix + ("LstmPolicy" if name == "RecurrentPPO" else "Policy")
    model = get_algorithm(name)(policy, env, seed=0, policy_kwargs={"net_arch": [16], **policy_options}, **options)
    model.learn(step_count, callback=callback)
    for parameter in model.policy.parameters():
        torch.nn.init.normal_(parameter, std=2 / parameter[0].numel() ** 0.5 if parameter.dim() > 1 else 0.01)
    return model


def create_vec_env(env_factory):
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([env_factory])


def run_predict_loop(model, vec_env, keeps_state=True):
    """Return the return of each of SEEDS in `vec_env`, with the LSTM state carried along if `keeps_state`."""
    returns = []
    for seed in SEEDS:
        vec_env.seed(seed)
        observations = vec_env.reset()
        state = None
        is_done = False
        returns.append(0.0)
        while not is_done:
            is_maskable = type(model).__name__ == "MaskablePPO"
            options = {"action_masks": np.array(vec_env.env_method("action_masks"))} if is_maskable else {}
            actions, state = model.predict(observations, state if keeps_state else None, deterministic=True, **options)
            observations, rewards, (is_done,), _ = vec_env.step(actions)
            returns[-1] += float(rewards[0])
    return returns


def freeze_statistics(normalizer):
    normalizer.training = normalizer.norm_reward = False


def encode_pickle(payload):
    return {":type:": "<class 'object'>", ":serialized:": base64.b64encode(payload).decode()}


def edit_checkpoint(path, edit_data=lambda data: None, **entries):
    """Rewrite the checkpoint `path` with `edit_data` applied to its JSON, and with `entries` replaced by stem."""
    with zipfile.ZipFile(path) as archive:
        contents = {name: entries.get(Path(name).stem) or archive.read(name) for name in archive.namelist()}
    data = json.loads(contents["data"])
    edit_data(data)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (contents | {"data": json.dumps(data)}).items():
            archive.writestr(name, content)


class MarkerPickle:
    """Unpickling it creates the file `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path.absolute(),)


def write_marker_checkpoint(path, marker_path):
    """Write a PPO checkpoint for CartPole and its statistics, in which every pickle creates `marker_path`."""
    payload = pickle.dumps(MarkerPickle(marker_path))
    data = {
        "policy_class": encode_pickle(payload),
        "policy_kwargs": encode_pickle(payload),
        "observation_space": encode_pickle(payload) | {":type:": "<class 'gymnasium.spaces.box.Box'>", "_shape": [4]},
        "action_space": encode_pickle(payload) | {":type:": "<class 'gymnasium.spaces.discrete.Discrete'>", "n": "2"},
        "clip_range": encode_pickle(payload),
        "num_timesteps": 1000,
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps(data))
        archive.writestr("policy.pth", payload)
    path.with_name("vecnormalize.pkl").write_bytes(pickle.dumps(["VecNormalize", MarkerPickle(marker_path)]))
