"""Sample user environments, valid and invalid."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv
from gymnasium.wrappers import TimeLimit, TransformReward


class ChainEnv(gymnasium.Env):
    """A chain of five states. A step has reward -2 and the last has 12, so the optimal return is 6."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2)

    def observe(self):
        return self.stair

    def get_info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stair = 0
        return self.observe(), self.get_info()

    def step(self, action):
        self.stair = max(self.stair + 2 * int(action) - 1, 0)
        terminated = self.stair == 4
        return self.observe(), 12 if terminated else -2, terminated, False, self.get_info()


class OffsetDiscreteEnv(ChainEnv):
    observation_space = spaces.Discrete(5, start=10)
    P = {
        10 + stair: [
            [(1, 10 + max(stair - 1, 0), -2, False)],
            [(1, 10 + min(stair + 1, 4), 12 if stair >= 3 else -2, stair >= 3)],
        ]
        for stair in range(5)
    }

    def observe(self):
        return 10 + self.stair


class ScalarPAttributeEnv(ChainEnv):
    P = 101.3


class WideBoxEnv(ChainEnv):
    observation_space = spaces.Box(0, 9, (200,))

    def observe(self):
        return np.full(200, self.stair + 0.5, np.float32)


class NestedDictEnv(ChainEnv):
    observation_space = spaces.Dict(
        [("climber", spaces.Dict([("up", spaces.Discrete(5)), ("hat", spaces.Discrete(2))])), ("aim", spaces.Text(9))]
    )

    def observe(self):
        return {"aim": "climb", "climber": {"up": self.stair, "hat": 1}}


class UndersizedSpaceEnv(ChainEnv):
    observation_space = spaces.Discrete(2)


class OutOfBoundsEnv(ChainEnv):
    observation_space = spaces.Box(0, 2, (1,))

    def observe(self):
        return np.array([self.stair + 0.25], np.float32)


class InfiniteObservationEnv(OutOfBoundsEnv):
    def observe(self):
        return np.array([np.inf if self.stair == 2 else 0.5], np.float32)


class NanRewardEnv(ChainEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, np.nan if observation == 3 else reward, *rest


class LegacyStepEnv(ChainEnv):
    def step(self, action):
        return *super().step(action)[:3], {}


class LegacyResetEnv(ChainEnv):
    def reset(self):
        self.stair = 0
        return 0


class RaisingStepEnv(ChainEnv):
    def step(self, action):
        assert self.stair != 3, "the stair gives way"
        return super().step(action)


class ActionMaskEnv(ChainEnv):
    """The action mask always excludes action 2, and an illegal action raises ValueError."""

    action_space = spaces.Discrete(3)

    def get_info(self):
        return {"action_mask": np.array([self.stair > 0, True, False])}

    def step(self, action):
        if not self.get_info()["action_mask"][action]:
            raise ValueError(f"illegal action {action}")
        return super().step(action)


class MaskedBoxEnv(ActionMaskEnv):
    observation_space = spaces.Box(0, 5, (1,))

    def observe(self):
        return np.array([self.stair + 0.5], np.float32)


class MultiDiscreteActionEnv(ChainEnv):
    action_space = spaces.MultiDiscrete([4, 6])

    def step(self, action):
        return super().step(action.tolist() == [3, 2])


class RenderableEnv(ChainEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": None}

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def render(self):
        return np.full((4, 4, 3), 50 * self.stair, np.uint8)


class UnseededEnv(RenderableEnv):
    def reset(self, *, seed=None, options=None):
        self.stair = random.randrange(4)
        return self.stair, {}


class RenderableBoxEnv(RenderableEnv, WideBoxEnv):
    pass


class LongEpisodeEnv(ChainEnv):
    """Terminates on step 1,200 with reward 30, and has no time limit."""

    def step(self, action):
        self.stair += 1
        return 0, 30 * (self.stair == 1200), self.stair == 1200, False, {}


class NonterminatingEnv(ChainEnv):
    def step(self, action):
        return action, 1, False, False, {}


class KeySequenceEnv(ChainEnv):
    """A correct action has reward 1, and a wrong one terminates the episode."""

    length = 36
    observation_space = spaces.Box(0, 36, (1,), np.int64)

    def observe(self):
        return np.array([self.stair], self.observation_space.dtype)

    def step(self, action):
        is_correct = int(action == (self.stair % 3 == 0))
        self.stair += is_correct
        return self.observe(), is_correct, not is_correct or self.stair == self.length, False, {}


class UnboundedKeySequenceEnv(KeySequenceEnv):
    length = 18
    observation_space = spaces.Box(-np.inf, np.inf, (1,))


class HiddenStateEnv(ChainEnv):
    """The terminal reward requires an earlier step down, which the observation omits."""

    def reset(self, *, seed=None, options=None):
        self.latched = False
        return super().reset(seed=seed)

    def step(self, action):
        self.latched |= bool(self.stair and not action)
        observation, reward, terminated, *rest = super().step(action)
        return observation, reward * (self.latched or not terminated), terminated, *rest


class RewardLoopEnv(gymnasium.Env):
    """A step toward the goal earns `praise` and a step away has no penalty, which creates a reward loop."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(boat=spaces.Discrete(7), quay=spaces.Discrete(7))

    def __init__(self, praise=0.3, cost=0.05, sinks=False):
        self.praise = praise
        self.cost = cost
        self.sinks = sinks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.boat, self.quay = self.np_random.choice(7, 2, replace=False).tolist()
        return {"boat": self.boat, "quay": self.quay}, {}

    def step(self, action):
        previous_distance = abs(self.boat - self.quay)
        target = self.boat + 2 * action - 1
        self.boat = min(max(target, 0), 6)
        docked = self.boat == self.quay
        reward = 1 if docked else self.praise * (abs(self.boat - self.quay) < previous_distance) - self.cost
        terminated = docked or (self.sinks and target != self.boat)
        return {"boat": self.boat, "quay": self.quay}, reward, terminated, False, {"is_success": docked}


class ConfigurableChainEnv(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, length=4, goal_reward=10, step_cost=0.1):
        self.length = length
        self.goal_reward = goal_reward
        self.step_cost = step_cost
        self.observation_space = spaces.Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {}

    def step(self, action):
        self.position = max(self.position + 1 - 2 * action, 0)
        is_success = self.position == self.length
        return (
            self.position,
            self.goal_reward if is_success else -self.step_cost,
            is_success,
            False,
            {"is_success": is_success},
        )


def create_reward_wrapped_lake():
    return TransformReward(FrozenLakeEnv(is_slippery=False), lambda reward: 50 * reward - 2)


class RewardOverrideLake(FrozenLakeEnv):
    def __init__(self):
        super().__init__(is_slippery=False)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 8 * reward - 0.5, *rest


class WrongProbabilitiesLake(FrozenLakeEnv):
    """`P` has the correct outcomes and the wrong probabilities."""

    def step(self, action):
        declared_model = self.P
        if not hasattr(self, "true_model"):
            self.true_model = FrozenLakeEnv(success_rate=0.8).P
        self.P = self.true_model
        result = super().step(action)
        self.P = declared_model
        return result


def create_fickle_taxi():
    return TimeLimit(TaxiEnv(fickle_passenger=True, fickle_probability=1), 60)


def create_random_lake(render_mode=None):
    return TimeLimit(FrozenLakeEnv(render_mode, map_name=None, is_slippery=False), 50)


class NoisyActionEnv(ChainEnv):
    """The action is inverted with probability 0.2."""

    def step(self, action):
        return super().step(action ^ (self.np_random.random() < 0.2))


class HiddenTimeLimitEnv(ChainEnv):
    """Moves at random among 30 states, and reports its time limit as termination."""

    observation_space = spaces.Discrete(30)
    penalty = 0

    def reset(self, **options):
        self.step_count = 0
        return super().reset(**options)

    def step(self, action):
        self.step_count += 1
        is_late = self.step_count >= 14
        return (
            int(self.np_random.integers(30)),
            action - self.penalty * is_late,
            is_late and not self.penalty,
            False,
            {},
        )


def create_late_penalty_env():
    env = HiddenTimeLimitEnv()
    env.penalty = 9
    return TimeLimit(env, 16)


class SuccessInfoEnv(ChainEnv):
    def get_info(self):
        return {"is_success": self.stair == 4, "height": 10 * self.stair, "pulse": self.np_random.random()}


def create_truncated_success_env():
    return TimeLimit(SuccessInfoEnv(), 3)


class HangingStepEnv(ChainEnv):
    def step(self, action):
        while self.stair == 3:
            pass
        return super().step(action)
