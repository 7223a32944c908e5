"""Randomly generated environments, written to a file as a user would write them."""

from collections import OrderedDict

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

MASK_CONVENTIONS = ("none", "info", "method", "observation", "per-dimension")
OBSERVATION_TYPES = ("discrete", "box", "ordered-dict")
STEP_LIMIT = 15


class RandomChain(gymnasium.Env):
    """A chain of `shape[0]` states with six actions. Action 5 terminates the episode, and rarely costs 1,000.

    An illegal action costs 50 and is otherwise executed.
    """

    def __init__(self, seed=0, shape=(3, 2), rare_probability=0.0, mask="none", observation="discrete"):
        if type(shape) is not tuple:
            raise TypeError(f"shape={shape!r} is not a tuple")
        generator = np.random.default_rng(seed)
        self.state_count = shape[0] * shape[1]
        self.rare_probability = rare_probability
        self.mask_convention = mask
        self.observation_type = observation
        self.rewards = generator.integers(-3, 1, (self.state_count, 6)).tolist()
        self.moves = generator.integers(-1, 3, (self.state_count, 6)).tolist()
        self.dimension_masks = generator.random((self.state_count, 5)) < (0.7 if mask != "none" else 2)
        self.dimension_masks[:, [0, 3]] = True
        self.joint_masks = [np.outer(row[:3], row[3:]).ravel() for row in self.dimension_masks]
        self.action_space = spaces.MultiDiscrete([3, 2]) if mask == "per-dimension" else spaces.Discrete(6)
        self.observation_space = {
            "discrete": spaces.Discrete(self.state_count),
            "box": spaces.Box(0, self.state_count, (1,), np.float32),
            "ordered-dict": spaces.Dict(OrderedDict(y=spaces.Discrete(shape[0]), x=spaces.Discrete(shape[1]))),
        }[observation]
        self.width = shape[1]
        if mask == "observation":
            self.observation_space = spaces.Dict(state=self.observation_space, action_mask=spaces.MultiBinary(6))
        if mask == "method":
            self.action_masks = self.get_joint_mask

    def get_joint_mask(self):
        return self.joint_masks[self.state]

    def observe(self):
        observation = self.state
        if self.observation_type == "box":
            observation = np.array([self.state + 0.5], np.float32)
        if self.observation_type == "ordered-dict":
            observation = {"x": self.state % self.width, "y": self.state // self.width}
        if self.mask_convention == "observation":
            observation = {"state": observation, "action_mask": self.get_joint_mask().astype(np.int8)}
        if self.mask_convention == "per-dimension":
            mask = self.dimension_masks[self.state].astype(np.int8)
            return observation, {"action_mask": (mask[:3], mask[3:])}
        return observation, {"action_mask": self.get_joint_mask()} if self.mask_convention == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.observe()

    def step(self, action):
        index = 2 * action[0] + action[1] if self.mask_convention == "per-dimension" else action
        reward = float(self.rewards[self.state][index]) - 50 * (not self.get_joint_mask()[index])
        self.state = min(max(self.state + self.moves[self.state][index], 0), self.state_count - 1)
        terminated = index == 5 or self.state == self.state_count - 1
        if index == 5 and self.np_random.random() < self.rare_probability:
            reward -= 1000
        observation, info = self.observe()
        return observation, reward + 10 * terminated, bool(terminated), False, info


WRAPPERS = {
    "statistics": RecordEpisodeStatistics,
    "scaled": lambda env: TransformReward(env, lambda reward: 2 * reward - 1),
    "limit": lambda env: TimeLimit(env, 4),
}


def create_env(wrappers=(), **arguments):
    env = RandomChain(**arguments)
    for name in wrappers:
        env = WRAPPERS[name](env)
    return env


def write_env_file(directory, registered_arguments):
    """Write a file that registers `create_env` by a string entry point, and return its path."""
    path = directory / "chain_env.py"
    path.write_text(
        "import gymnasium\n"
        "from tests.game.worlds.gymnasium import generated\n\n"
        "def create_env(**arguments):\n"
        "    return generated.create_env(**arguments)\n\n"
        f"gymnasium.register('Chain-v0', 'chain_env:create_env', kwargs={registered_arguments!r}, "
        f"max_episode_steps={STEP_LIMIT})\n"
    )
    return path
