"""Compare budget-fitted schedules with manual ones, at 0.1 and 10 times the default budget."""

from functools import cache
from statistics import mean
from typing import Any, NamedTuple

from benchmarks.reporting import format_number, format_table
from benchmarks.user_q_learning import UserQLearning
from qscope.agents.common.budget import MAX_STEPS, SCHEDULE_LENGTHS
from qscope.agents.registry import LEARNERS
from qscope.game.worlds import World, open_world
from qscope.training.learner_registry import load_user_learner
from qscope.training.run import Run
from qscope.training.run_config import RunConfig

USER_LEARNER = "a user's Q-learning"
LEARNER_NAMES = [*(name for name, learner in LEARNERS.items() if learner.is_interactive), USER_LEARNER]
SEEDS_BY_FACTOR = {0.1: range(2000, 2003), 10: range(2000, 2001)}
HIGH_VARIANCE_SEEDS = range(
    2000, 2020
)  # for `dqn` at 0.1 times its steps, where the return varies by about 80 across seeds
UNITS = ("steps", "episodes")
MANUAL_SCHEDULE_FRACTIONS = {
    "explore_steps": 0.5,
    "alpha_steps": 1,
    "learning_rate_steps": 1,
    "learning_rate_wait_steps": 0,
}
get_world = cache(open_world)


class BudgetResults(NamedTuple):
    """Mean final greedy returns; for `td`, mean errors."""

    fitted: float
    hand_set: float


def get_world_name(learner: str) -> str:
    return "cartpole" if learner.startswith("linear") else "fetch:2"


def _train_run(world: World, run_config: RunConfig) -> Run:
    run = Run.from_config(world, run_config)
    if run_config.episodes:
        run.total_steps = MAX_STEPS
    for _ in run.train(episodes=run_config.episodes or MAX_STEPS, should_evaluate=False):
        pass
    return run


def _create_run_config(learner: str, seed: int) -> RunConfig:
    return RunConfig(load_user_learner(UserQLearning) if learner == USER_LEARNER else learner, seed=seed)


@cache
def _measure_default_budget(learner: str) -> dict[str, int]:
    run = _train_run(get_world(get_world_name(learner)), _create_run_config(learner, 0))
    return {"steps": run.steps, "episodes": run.episodes}


def _create_manual_overrides(world: World, run_config: RunConfig, unit: str, total: int) -> dict[str, Any]:
    """Return conventional schedules: ε decays over half of `total`; α and the learning rate over all of it."""
    defaults = run_config.build_settings(world)
    overrides: dict[str, Any] = {"alpha_power": defaults.alpha_power} if hasattr(defaults, "alpha_power") else {}
    for unit_name, length_names in SCHEDULE_LENGTHS.items():
        if defaults.is_standard_setting(unit_name):
            overrides |= {
                unit_name: unit,
                **{name: int(MANUAL_SCHEDULE_FRACTIONS[name] * total) for name in length_names},
            }
    return overrides


@cache
def measure_scores(learner: str, unit: str, factor: float) -> BudgetResults:
    """Return the scores of `learner` with `factor` times its default budget, in `unit` (steps or episodes)."""
    world = get_world(get_world_name(learner))
    total = round(factor * _measure_default_budget(learner)[unit])
    fitted_scores = []
    manual_scores = []
    is_noisy = learner == "dqn" and unit == "steps" and factor < 1
    for seed in HIGH_VARIANCE_SEEDS if is_noisy else SEEDS_BY_FACTOR[factor]:
        default_config = _create_run_config(learner, seed)
        fitted_config = (
            default_config.merge_overrides({"steps": total}) if unit == "steps" else default_config.with_episodes(total)
        )
        manual_config = fitted_config.merge_overrides(_create_manual_overrides(world, default_config, unit, total))
        fitted_scores.append(_train_and_evaluate(world, fitted_config))
        fitted_settings = fitted_config.build_settings(world)
        inactive_settings = fitted_settings.get_inactive_settings()
        has_same_settings = all(
            value == getattr(fitted_settings, name) or name in inactive_settings
            for name, value in manual_config.build_settings(world)
        )
        manual_scores.append(fitted_scores[-1] if has_same_settings else _train_and_evaluate(world, manual_config))
    return BudgetResults(mean(fitted_scores), mean(manual_scores))


def _train_and_evaluate(world: World, run_config: RunConfig) -> float:
    metrics = _train_run(world, run_config).compute_evaluation(is_quick=False).metrics
    return metrics.error if run_config.learner == "td" else metrics.score


def create_budget_table() -> str:
    columns = [(unit, factor) for factor in SEEDS_BY_FACTOR for unit in UNITS]
    rows = (
        [
            learner if learner == USER_LEARNER else f"`{learner}`",
            f"`{get_world_name(learner)}`",
            *(", ".join(map(format_number, measure_scores(learner, *column))) for column in columns),
        ]
        for learner in LEARNER_NAMES
    )
    return format_table(("learner", "world", *(f"`--{unit}` × {factor}" for unit, factor in columns)), rows)
