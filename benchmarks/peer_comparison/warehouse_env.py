"""A typical user-defined environment: a cart crosses a 32×32 warehouse and avoids its shelves."""

from typing import Any

import gymnasium
import numpy as np

SIDE_LENGTH = 32
MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])


class WarehouseEnv(gymnasium.Env[Any, Any]):
    observation_space = gymnasium.spaces.Box(0, SIDE_LENGTH - 1, (2,), np.int64)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = np.array([0, self.np_random.integers(SIDE_LENGTH)])
        return self.position.copy(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.position = np.clip(self.position + MOVES[action], 0, SIDE_LENGTH - 1)
        x, y = self.position
        is_at_goal = bool(x == y == SIDE_LENGTH - 1)
        is_on_shelf = x % 4 == 2 and y % 8 > 1
        step_reward = -3.0 if is_on_shelf else -1.0
        return self.position.copy(), 100.0 if is_at_goal else step_reward, is_at_goal, False, {"is_success": is_at_goal}
