"""CartPole with 20 ms of CPU time per step, to model a traffic or robot simulator."""

import time
from typing import Any

import gymnasium

STEP_SECONDS = 0.02


class StepDelayWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        end_time = time.thread_time() + STEP_SECONDS
        while time.thread_time() < end_time:
            pass
        return super().step(action)


def create_env() -> gymnasium.Env[Any, Any]:
    return StepDelayWrapper(gymnasium.make("CartPole-v1"))
