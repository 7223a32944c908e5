"""One slippery corridor, written in the styles of each version of Gym, and a minimal `gym` package that runs them."""

from typing import NamedTuple

GYM_PACKAGE = {
    "__init__.py": "from . import error, spaces, utils\nfrom .core import Env, RewardWrapper, Wrapper\n",
    "error.py": "",
    "core.py": """
from .utils import seeding

class Env:
    unwrapped = property(lambda self: getattr(self, "env", self))

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.np_random = seeding.np_random(seed)[0]

class Wrapper(Env):
    def __init__(self, env):
        self.env = env

    def __getattr__(self, name):
        return getattr(self.env, name)

    def reset(self, **kwargs):
        return self.env.reset(**kwargs)

class RewardWrapper(Wrapper):
    def step(self, action):
        observation, reward, done, info = self.env.step(action)
        return observation, self.reward(reward), done, info
""",
    "spaces/__init__.py": "from .classes import Dict, Discrete, Tuple\n",
    "spaces/classes.py": """
class Discrete:
    def __init__(self, n):
        self.n = n

class Tuple:
    def __init__(self, spaces):
        self.spaces = spaces

class Dict:
    def __init__(self, spaces):
        self.spaces = spaces
""",
    "utils/__init__.py": "",
    "utils/seeding.py": """
import numpy as np

class Generator(np.random.Generator):
    def randint(self, high):
        return np.random.RandomState(self.bit_generator).randint(high)

    rand = np.random.Generator.random

def np_random(seed=None):
    return Generator(np.random.PCG64(seed)), seed
""",
}

TEMPLATE = """
import random
import numpy as np
{imports}

class Corridor({base}):
    def __init__(self):
        self.observation_space = {space}
        self.action_space = spaces.Discrete(2)
        {setup}

    def {prefix}reset(self{parameters}):
        {seeding}
        self.cell = int({start})
        return {reset_result}

    def {prefix}step(self, action):
        if {draw} < 0.8:
            self.cell = max(0, self.cell + 2 * action - 1)
        reward = 10 if self.cell == 5 else -1 - action / 4
        return {step_result}
{extra}
"""
SEED_METHOD = """
    def {}seed(self, seed=None):
        self.np_random, seed = seeding.np_random(seed)
        return [seed]
"""
WRAPPERS = """
class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

class Repeated(gym.Wrapper):
    def reset(self):
        return self.env.reset()

    def step(self, action):
        observation, total, done, info = self.env.step(action)
        if not done:
            observation, reward, done, info = self.env.step(action)
            total += reward
        return observation, total, done, info

def make_env():
    return Repeated(Doubled(Corridor()))
"""


class Style(NamedTuple):
    """The parts of TEMPLATE, and how a plain loop calls the result."""

    imports: str = "import gym\nfrom gym import error, spaces, utils\nfrom gym.utils import seeding"
    base: str = "gym.Env"
    space: str = "spaces.Discrete(6)"
    setup: str = ""
    prefix: str = ""
    parameters: str = ""
    seeding: str = ""
    start: str = "random.randrange(3)"
    draw: str = "random.random()"
    reset_result: str = "self.cell"
    step_result: str = "self.cell, reward, self.cell == 5, {}"
    extra: str = ""
    entry_name: str = "Corridor"

    @property
    def source(self):
        return TEMPLATE.format(**self._asdict())


OWN_GENERATOR = {"start": "self.np_random.randint(3)", "draw": "self.np_random.rand()"}
SEEDED_RESET = {
    "parameters": ", *, seed=None, options=None",
    "seeding": "super().reset(seed=seed)",
    "start": "self.np_random.integers(3)",
    "draw": "self.np_random.random()",
}
GYMNASIUM = {"imports": "import gymnasium\nfrom gymnasium import spaces", "base": "gymnasium.Env"}
STYLES = {
    "random": Style(),
    "numpy": Style(start="np.random.randint(3)", draw="np.random.rand()"),
    "seed-method": Style(setup="self.seed()", extra=SEED_METHOD.format(""), **OWN_GENERATOR),
    "underscores": Style(setup="self._seed()", prefix="_", extra=SEED_METHOD.format("_"), **OWN_GENERATOR),
    "return-info": Style(
        **SEEDED_RESET | {"parameters": ", seed=None, return_info=False, options=None"},
        reset_result="(self.cell, {}) if return_info else self.cell",
    ),
    "version-0.26": Style(
        **SEEDED_RESET, reset_result="self.cell, {}", step_result="self.cell, reward, self.cell == 5, False, {}"
    ),
    "gymnasium-base": Style(**GYMNASIUM),
    "gymnasium-old-step": Style(**GYMNASIUM, **SEEDED_RESET, reset_result="self.cell, {}"),
    "no-base": Style(imports="from gymnasium import spaces", base=""),
    "no-info": Style(step_result="self.cell, reward, self.cell == 5"),
    "list-and-none": Style(step_result="[self.cell, np.array([reward]), int(self.cell == 5), None]"),
    "pair": Style(
        space="spaces.Tuple((spaces.Discrete(6), spaces.Discrete(2)))",
        reset_result="self.cell, 1",
        step_result="(self.cell, 1), reward, self.cell == 5, {}",
    ),
    "pair-with-dict": Style(
        **GYMNASIUM,
        **SEEDED_RESET,
        space="spaces.Tuple((spaces.Discrete(6), spaces.Dict({'key': spaces.Discrete(2)})))",
        reset_result="self.cell, {'key': 1}",
        step_result="(self.cell, {'key': 1}), reward, self.cell == 5, {}",
    ),
    "wrappers": Style(
        setup="self.seed()", extra=SEED_METHOD.format("") + WRAPPERS, entry_name="make_env", **OWN_GENERATOR
    ),
}
