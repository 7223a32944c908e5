"""Benchmark jobs. The first variant of each job is Qscope, the reference for the ratios."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Variant:
    title: str
    trainer: str  # module.function in this package
    overrides: Mapping[str, Any] = field(default_factory=dict)  # overrides of Qscope's default settings
    max_seeds: int = 1000  # lowered for variants whose runs take many minutes


@dataclass(frozen=True)
class Job:
    title: str
    world: str
    learner: str
    eval_interval: int
    variants: tuple[Variant, ...]
    preset: str | None = None
    runs_full_budget: bool = False  # continue after the first solved evaluation
    requires_optimal: bool = False  # solved means optimal from every start
    solved_thresholds: tuple[float, float] | None = None  # minimum win rate and mean return
    overrides: Mapping[str, Any] = field(default_factory=dict)  # setting overrides for all variants


QSCOPE = Variant("Qscope", "qscope_trainer.train")
SB3_CURRENT_SETTINGS = Variant(
    "Stable-Baselines3, Qscope's default hyperparameters", "sb3_trainer.train_with_qscope_settings"
)
# The hyperparameters that Qscope's defaults were tuned from, kept as a fixed baseline.
BASELINE = {
    "worlds": 64,
    "batch": 256,
    "layers": (64, 64),
    "replay_size": 100_000,
    "epsilon": 1,
    "learning_rate_schedule": "linear",
    "learning_rate_end": 0,
}
BASELINE_CARTPOLE = {
    **BASELINE,
    "steps": 192_000,
    "explore_steps": 19_200,
    "epsilon_end": 0.05,
    "learning_rate": 0.003,
    "learning_rate_steps": 192_000,
    "beta2": 0.999,
    "target_rate": 0.1,
    "n_step": 4,
    "value_scale": 100,
    "initial_q": 50,
}
BASELINE_FETCH = {
    **BASELINE,
    "steps": 76_800,
    "explore_steps": 38_400,
    "epsilon_end": 0.1,
    "gamma": 0.9,
    "learning_rate": 0.01,
    "learning_rate_wait_steps": 38_400,
    "learning_rate_steps": 76_800,
    "beta2": 0.99,
    "target_rate": 0.2,
    "n_step": 1,
    "value_scale": 20,
    "initial_q": 0,
}
BASELINE_PIXELS = {
    **BASELINE_FETCH,
    "steps": 640_000,
    "explore_steps": 128_000,
    "learning_rate": 0.003,
    "learning_rate_wait_steps": 128_000,
    "learning_rate_steps": 640_000,
}
GYM_CARTPOLE = {
    "steps": 96_000,
    "explore_steps": 19_200,
    "learning_rate_steps": 96_000,
    "worlds": 64,
    "layers": (64, 64),
    "batch": 256,
    "n_step": 4,
    "value_scale": 10,
    "normalise": False,
    "double": False,  # Stable-Baselines3 has neither Double DQN nor action repeat
    "hold": 1,
    "replay_size": 100_000,
}

JOBS = {
    "cartpole": Job(
        "CartPole, deep",
        "cartpole",
        "dqn",
        1600,
        (
            QSCOPE,
            Variant("Stable-Baselines3, zoo settings", "sb3_trainer.train_cartpole_dqn"),
            Variant(
                "Stable-Baselines3, baseline hyperparameters",
                "sb3_trainer.train_with_qscope_settings",
                BASELINE_CARTPOLE,
            ),
            SB3_CURRENT_SETTINGS,
        ),
        runs_full_budget=True,
    ),
    "fetch": Job(
        "Fetch 5×5, deep",
        "fetch",
        "dqn",
        3200,
        (
            QSCOPE,
            Variant(
                "Stable-Baselines3, baseline hyperparameters", "sb3_trainer.train_with_qscope_settings", BASELINE_FETCH
            ),
            SB3_CURRENT_SETTINGS,
        ),
    ),
    "pixels": Job(
        "Fetch 5×5, pixels",
        "fetch",
        "dqn",
        12_800,
        (QSCOPE, Variant("plain torch, baseline hyperparameters", "torch_trainer.train", BASELINE_PIXELS)),
        preset="pixels",
    ),
    "table": Job(
        "Fetch 5×5, table, optimal from every start",
        "fetch",
        "q-learning",
        25_000,
        (QSCOPE, Variant("table-rl", "table_rl_trainer.train")),
        preset="fast",
        requires_optimal=True,
    ),
    "munch": Job(
        "Munch, to 90% wins and 1,800",
        "munch",
        "dqn",
        32_000,
        (QSCOPE, replace(SB3_CURRENT_SETTINGS, max_seeds=1)),
        solved_thresholds=(0.9, 1800),
    ),
    "gym-cartpole": Job(
        "Gymnasium's CartPole-v1, deep",
        "gym:CartPole-v1",
        "dqn",
        9600,
        (QSCOPE, Variant("Stable-Baselines3, the same settings", "sb3_trainer.train_with_qscope_settings")),
        runs_full_budget=True,
        overrides=GYM_CARTPOLE,
    ),
    "lander": Job(
        "Gymnasium's LunarLander-v3",
        "gym:LunarLander-v3",
        "dqn",
        8000,
        (
            QSCOPE,
            Variant("Stable-Baselines3 PPO, zoo settings", "sb3_trainer.train_lander_ppo", max_seeds=1),
            Variant("Stable-Baselines3 DQN, zoo settings", "sb3_trainer.train_lander_dqn", max_seeds=1),
        ),
    ),
    "own": Job(
        "An environment's own file, 1,024 states, table",
        str(Path(__file__).with_name("warehouse_env.py")),
        "q-learning",
        250_000,
        (QSCOPE, Variant("Qscope, stepping it in Python", "qscope_trainer.train_without_table", max_seeds=1)),
        runs_full_budget=True,
        overrides={"steps": 1_000_000, "explore_steps": 300_000},
    ),
}
