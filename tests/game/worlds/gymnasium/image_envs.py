"""Environments whose observations are images."""

import gymnasium
import numpy as np
from gymnasium import spaces


class StepEncodingEnv(gymnasium.Env):
    """Each image encodes an episode id and the step. Episodes truncate or terminate within `longest` steps."""

    observation_space = spaces.Box(0, 255, (20, 20), np.uint8)
    action_space = spaces.Discrete(2)

    def __init__(self, longest=9):
        self.longest = longest

    def _render_image(self):
        image = np.zeros((20, 20), np.uint8)
        image[0, :3] = self.stamp, self.step_count, self.length
        return image

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.stamp = self.np_random.integers(256)
        self.step_count = 0
        self.length = 1 + self.np_random.integers(self.longest)
        return self._render_image(), {}

    def step(self, action):
        self.step_count += 1
        done = self.step_count == self.length
        return (
            self._render_image(),
            float(self.step_count),
            bool(done and self.stamp % 2),
            bool(done and not self.stamp % 2),
            {},
        )


def upscale_image(cells, factor):
    return cells.repeat(factor, 0).repeat(factor, 1)


class Catch(gymnasium.Env):
    """A ball falls down a board of 7×7 cells, and the bat must be under it; `upside` inverts the success condition."""

    action_space = spaces.Discrete(3)
    FORMS = {
        "colour": (spaces.Box(0, 255, (84, 84, 3), np.uint8), lambda cells: upscale_image(200 * cells + 30, 12)),
        "planes": (spaces.Box(0, 1, (7, 7, 6), bool), lambda cells: np.dstack([cells, cells])),
        "first": (spaces.Box(-1, 1, (3, 14, 14), np.float32), lambda cells: upscale_image(cells, 2).transpose(2, 0, 1)),
        "grey": (spaces.Box(-np.inf, np.inf, (21, 21)), lambda cells: upscale_image(cells @ [5, -2, 0], 3)),
    }

    def __init__(self, form="colour", extras=False):
        self.space, self.paint = self.FORMS[form]
        self.extras = extras
        self.observation_space = self.space
        if extras:
            self.observation_space = spaces.Dict({"image": self.space, "upside": spaces.Discrete(2)})

    def _observe(self):
        cells = np.zeros((7, 7, 3))
        cells[self.y, self.x, 0] = cells[6, self.bat, 1] = 1
        image = self.paint(cells).astype(self.space.dtype)
        if not self.extras:
            return image, {}
        return {"image": image, "upside": self.upside}, {"action_mask": [self.bat > 0, True, self.bat < 6]}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.integers(7)
        self.y = 0
        self.bat = 3
        self.upside = int(self.np_random.integers(2)) if self.extras else 0
        return self._observe()

    def step(self, action):
        assert not self.extras or 0 <= self.bat + action - 1 <= 6
        self.bat = min(max(self.bat + action - 1, 0), 6)
        self.y += 1
        observation, info = self._observe()
        is_success = bool((self.bat == self.x) != self.upside)
        return (
            observation,
            (self.y == 6) * (2.0 * is_success - 1),
            self.y == 6,
            False,
            {**info, "is_success": is_success},
        )
