"""Step time of a user-defined learner in Qscope and in a minimal Gymnasium loop."""

import random
from collections.abc import Iterator
from typing import Any

import gymnasium

from benchmarks.reporting import format_number, measure_seconds
from benchmarks.user_q_learning import UserQLearning
from qscope.game.worlds import open_world
from qscope.training.learner_registry import load_user_learner
from qscope.training.run import Run
from qscope.training.run_config import RunConfig

STEPS = 100_000
EPSILON = 0.1


def _run_gymnasium_loop(env_id: str) -> None:
    env: Any = gymnasium.make(env_id)
    action_count = int(env.action_space.n)
    learner = UserQLearning(action_count)
    state, _ = env.reset(seed=0)
    for _ in range(STEPS):
        values = learner.q_values(state)
        action = random.randrange(action_count) if random.random() < EPSILON else values.index(max(values))
        next_state, reward, terminated, truncated, _ = env.step(action)
        learner.learn(state, action, reward, next_state, terminated)
        state = env.reset()[0] if terminated or truncated else next_state


def measure_user_learner_overhead() -> Iterator[list[str]]:
    for env_id in "FrozenLake-v1", "Taxi-v4":
        run = Run.from_config(
            open_world(f"gym:{env_id}"), RunConfig(load_user_learner(UserQLearning), overrides={"epsilon": EPSILON})
        )
        run.learner.learn(STEPS // 100)
        qscope_seconds = measure_seconds(run.learner.learn, run.steps + STEPS)
        loop_seconds = measure_seconds(_run_gymnasium_loop, env_id)
        yield [env_id, format_number(1e6 * qscope_seconds / STEPS), format_number(1e6 * loop_seconds / STEPS)]
