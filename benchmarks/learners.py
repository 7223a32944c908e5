"""Evaluate the default settings and presets over many seeds, and write the tables of docs/learners.md."""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from statistics import mean, median

import numpy as np

from benchmarks.budgets import create_budget_table
from benchmarks.mazes import generate_perfect_maze
from benchmarks.reporting import (
    describe_hardware,
    format_median_range,
    format_number,
    format_table,
    use_one_core,
    write_section,
)
from qscope.agents.registry import LEARNERS
from qscope.evaluation.evaluator import evaluate_policy
from qscope.evaluation.metrics import EvaluationMetrics
from qscope.game.worlds import open_world
from qscope.game.worlds.maze.spec import parse_maze_spec
from qscope.game.worlds.maze.world import Maze
from qscope.game.worlds.munch.world import BOARD_PATHS
from qscope.game.worlds.registry import MAZE_PATHS, WORLD_CLASSES
from qscope.training.defaults import PRESET_FAMILIES, get_preset
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, get_supported_learners

COLUMNS = ("ends solved", "first solved, steps", "first solved, s", "whole run, steps", "whole run, s", "score")
CLAIM_SEED_COUNT = 100
FIRST_HELD_OUT_SEED = 1000
VECTOR_ENV_IDS = "CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3"
DISCRETE_ENV_IDS = "Blackjack-v1", "MiniGrid-Empty-8x8-v0", "MiniGrid-DoorKey-5x5-v0"
Q_LEARNERS = [name for name, learner in LEARNERS.items() if learner.family in ("table", "net")]
get_world = cache(open_world)
Row = list[str]


@dataclass(frozen=True)
class Trial:
    metrics: EvaluationMetrics
    first_solved: tuple[float, float]  # steps and seconds until the first solved evaluation
    full_run: tuple[float, float]  # total steps and seconds


def _train_run(world: str, learner: str, preset: str | None, seed: int) -> Run:
    run = Run.from_config(get_world(world), RunConfig(learner, preset, seed=seed))
    list(run.train())
    return run


@cache
def run_trial(world: str, learner: str, preset: str | None, seed: int) -> Trial:
    """Train `learner` on `world` with `preset` and `seed`, and return its final metrics and timings."""
    run = _train_run(world, learner, preset, seed)
    metrics = run.record_evaluation(is_quick=False).metrics
    first_solved = run.first_solved_evaluation
    return Trial(
        metrics,
        (first_solved.steps, first_solved.seconds) if first_solved else (math.inf, math.inf),
        (run.steps, run.seconds),
    )


def measure_row(world: str, learner: str, seed_count: int, preset: str | None = None, first_seed: int = 0) -> Row:
    """Return a table row that aggregates `seed_count` trials, with seeds from `first_seed`."""
    trials = [run_trial(world, learner, preset, seed) for seed in range(first_seed, first_seed + seed_count)]
    medians = [
        median(column) for column in zip(*((*trial.first_solved, *trial.full_run) for trial in trials), strict=True)
    ]
    solved_text = f"{sum(trial.metrics.solved for trial in trials)}/{seed_count}"
    score_text = format_number(mean(trial.metrics.score for trial in trials))
    cells = [f"`{world}`", f"`{preset or learner}`", solved_text, *map(format_number, medians), score_text]
    print(*cells, file=sys.stderr)
    return cells


def create_built_in_table() -> str:
    worlds = [name for name in (*WORLD_CLASSES, *MAZE_PATHS) if name != "munch"]
    rows = (
        measure_row(world, learner, 10)
        for world in worlds
        for learner in get_supported_learners(get_world(world))
        if learner in Q_LEARNERS
    )
    return format_table(("world", "learner", *COLUMNS), rows)


def _measure_summary_cell(world: str, learner: str) -> str:
    if learner not in get_supported_learners(get_world(world)):
        return ""
    seed_count = 10 if LEARNERS[learner].is_interactive else 1
    trials = [
        run_trial(world, learner, None, seed) for seed in range(FIRST_HELD_OUT_SEED, FIRST_HELD_OUT_SEED + seed_count)
    ]
    mean_metric = mean(trial.metrics.error if learner == "td" else trial.metrics.score for trial in trials)
    solved_count = sum(trial.metrics.solved for trial in trials)
    median_seconds = median(trial.full_run[1] for trial in trials)
    cell = (
        f"{solved_count}/{seed_count}, {format_number(mean_metric)}, {format_number(float(f'{median_seconds:.2g}'))} s"
    )
    print(world, learner, cell, file=sys.stderr)
    return cell


def create_course_table() -> str:
    learners = [name for name in LEARNERS if name not in Q_LEARNERS]
    rows = (
        [f"`{world}`", *(_measure_summary_cell(world, learner) for learner in learners)]
        for world in (*WORLD_CLASSES, *MAZE_PATHS)
    )
    return format_table(("world", *(f"`{name}`" for name in learners)), rows)


def _measure_claims(seed_count: int) -> Iterator[Row]:
    def collect_metrics(world: str, learner: str) -> list[EvaluationMetrics]:
        return [run_trial(world, learner, None, seed).metrics for seed in range(seed_count)]

    optimal_count = sum(metrics.at_par == 1 for metrics in collect_metrics("fetch", "q-learning"))
    yield ["`q-learning` ends optimal from every start of Fetch 5×5", f"{optimal_count}/{seed_count}"]
    for learner, world in (("q-learning", "cartpole"), ("dqn", "fetch"), ("dqn", "cartpole")):
        solved_count = sum(metrics.solved for metrics in collect_metrics(world, learner))
        yield [f"`{learner}` ends solved on {get_world(world).title}", f"{solved_count}/{seed_count}"]
    error = mean(metrics.error or 0 for metrics in collect_metrics("fetch", "dqn"))
    yield ["`dqn`'s mean error against Q\\* on Fetch 5×5", format_number(error)]
    estimate = mean(metrics.estimate for metrics in collect_metrics("cartpole", "dqn"))
    yield ["`dqn`'s mean value for a start of CartPole, where never falling is worth 100", f"{estimate:.1f}"]
    run = _train_run("cartpole", "dqn", None, 0)
    score = evaluate_policy(open_world("gym:CartPole-v1"), run.policy, run.settings.gamma).score
    yield ["score in Gymnasium's CartPole-v1 of `dqn` trained on ours, seed 0", format_number(score)]


def create_claims_table() -> str:
    return format_table((f"seeds 0 to {CLAIM_SEED_COUNT - 1}", "result"), _measure_claims(CLAIM_SEED_COUNT))


def create_presets_table() -> str:
    small_worlds = {("online", "fetch"): "fetch:2", ("teaching", "fetch"): "fetch:2", ("teaching", "table"): "cliff"}
    cases = [
        (name, small_worlds.get((name, family), family))
        for name, families in PRESET_FAMILIES.items()
        for family in families
    ]
    rows = (measure_row(world, get_preset(open_world(world), name)["learner"], 5, name) for name, world in cases)
    return format_table(("world", "preset", *COLUMNS), rows)


def create_boards_table() -> str:
    seed_counts = {"fetch:2": 5, "fetch:3": 5, "fetch:6x3": 5, "fetch:8": 3, "fetch:16": 1}
    rows = (
        measure_row(world, learner, seed_count)
        for world, seed_count in seed_counts.items()
        for learner in ("q-learning", "dqn")
    )
    return format_table(("world", "learner", *COLUMNS), rows)


def _measure_maze_optimality(side: int, step_reward: int, learner: str, seed_count: int) -> str:
    optimal_count = 0
    first_optimal_steps = []
    for seed in range(seed_count):
        world = Maze(
            parse_maze_spec(
                {"map": generate_perfect_maze(side, np.random.default_rng(seed)), "step_reward": step_reward}
            )
        )
        run = Run.from_config(world, RunConfig(learner, seed=seed))
        run.advance_to(run.total_steps)
        optimal_count += run.record_evaluation().metrics.at_par == 1
        first_optimal_steps.append(
            next(
                (evaluation.steps for evaluation in run.get_past_evaluations() if evaluation.metrics.at_par == 1),
                math.inf,
            )
        )
    return f"{optimal_count}/{seed_count}, {format_number(median(first_optimal_steps))}"


def create_mazes_table() -> str:
    seed_counts = dict.fromkeys(Q_LEARNERS, 5) | {"q-learning": 10, "dqn": 2}
    rows = (
        [
            f"{side}×{side}",
            reward_label,
            *(_measure_maze_optimality(side, step_reward, learner, seed_counts[learner]) for learner in Q_LEARNERS),
        ]
        for side in (11, 21, 41)
        for step_reward, reward_label in ((-1, "−1"), (0, "0"))
    )
    return format_table(("maze", "step reward", *(f"`{name}`" for name in Q_LEARNERS)), rows)


def _measure_munch(board: str, learner: str, seed_count: int, episode_count: int = 0) -> Row:
    """Return a table row for `board`. A nonzero `episode_count` replaces the step budget."""
    seed_metrics = []
    training_seconds = []
    for seed in range(FIRST_HELD_OUT_SEED, FIRST_HELD_OUT_SEED + seed_count):
        run = Run.from_config(get_world(f"munch:{board}"), RunConfig(learner, seed=seed))
        while run.episodes < episode_count:
            run.learner.learn(run.steps + 1)
        run.advance_to(run.steps if episode_count else run.total_steps)
        seed_metrics.append(evaluate_policy(run.world, run.policy, run.settings.gamma))
        training_seconds.append(run.seconds)
    win_rates = sorted(metrics.win_rate or 0 for metrics in seed_metrics)
    scores = sorted(metrics.score for metrics in seed_metrics)
    cells = [f"`{board}`", f"`{learner}`" + (f", {episode_count} games" if episode_count else ""), str(seed_count)]
    win_rate_text = f"{median(win_rates):.0%}" + (
        f" ({win_rates[0]:.0%}–{win_rates[-1]:.0%})" if win_rates[0] < win_rates[-1] else ""
    )
    cells += [
        win_rate_text,
        format_median_range(scores),
        "" if episode_count else format_number(median(training_seconds)),
    ]
    print(*cells, file=sys.stderr)
    return cells


def create_munch_table() -> str:
    rows = [_measure_munch("classic", "linear-q", 10, episode_count=50)]
    rows += [_measure_munch(board, "linear-q", 10 if board == "classic" else 3) for board in BOARD_PATHS]
    rows += [_measure_munch(board, "dqn", 10 if board == "classic" else 1) for board in BOARD_PATHS]
    return format_table(("board", "learner", "seeds", "wins", "score", "training, s"), rows)


def create_gymnasium_table() -> str:
    tabular_env_ids = ("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4")
    rows = [measure_row(f"gym:{name}", "q-learning", 10) for name in tabular_env_ids]
    rows += [measure_row(f"gym:{name}", "dqn", 10, first_seed=FIRST_HELD_OUT_SEED) for name in VECTOR_ENV_IDS]
    rows += [measure_row(f"gym:{name}", "q-learning", 3, first_seed=FIRST_HELD_OUT_SEED) for name in DISCRETE_ENV_IDS]
    return format_table(("world", "learner", *COLUMNS), rows)


SECTIONS: dict[str, Callable[[], str]] = {
    "claims": create_claims_table,
    "built-in": create_built_in_table,
    "course": create_course_table,
    "budgets": create_budget_table,
    "presets": create_presets_table,
    "boards": create_boards_table,
    "labyrinths": create_mazes_table,
    "munch": create_munch_table,
    "gymnasium": create_gymnasium_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--section", action="append", choices=SECTIONS, help="write only this table; may be repeated")
    section_names = parser.parse_args().section or SECTIONS
    use_one_core()
    print(describe_hardware())
    for name in section_names:
        text = SECTIONS[name]()
        print(text, end="\n\n", flush=True)
        write_section("learners.md", name, text)


if __name__ == "__main__":
    main()
