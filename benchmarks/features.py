"""Time each feature without a window, on small and large worlds, in process and through the CLI."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.reporting import (
    ROOT,
    describe_hardware,
    format_number,
    format_table,
    measure_seconds,
    use_one_core,
    write_section,
)
from benchmarks.user_learner_overhead import measure_user_learner_overhead
from qscope.agents.registry import LEARNERS
from qscope.evaluation.evaluator import evaluate_policy
from qscope.game.worlds import open_world
from qscope.game.worlds.solver.optimal_values import solve_world
from qscope.storage.library import list_files
from qscope.storage.saves import read_save, write_save
from qscope.training.interactive.controller import TrainingController
from qscope.training.run import Run
from qscope.training.run_config import RunConfig, get_supported_learners

MAZE_SIDE = 100
SAVE_COUNT = 500
STATE_COUNT = 100_000
Row = list[str]
VARIANTS: list[tuple[str, dict[str, Any]]] = [
    ("td", {"n_step": 0}),
    ("td", {"n_step": 4}),
    ("sarsa", {"n_step": 4}),
    ("q-learning", {"planning": 5, "bonus": 0.001}),
    ("q-learning", {"planning": 5, "priority": True}),
]


def _measure_median_ms(function: Callable[..., Any], *arguments: Any) -> str:
    return format_number(1000 * median(measure_seconds(function, *arguments) for _ in range(3)))


def _write_maze(directory: Path) -> str:
    """Write a single-corridor maze, the solver's worst case, to `directory` and return its path."""
    walls = ("#" * (MAZE_SIDE - 1) + ".", "." + "#" * (MAZE_SIDE - 1))
    rows = [walls[y // 2 % 2] if y % 2 else "." * MAZE_SIDE for y in range(MAZE_SIDE)]
    path = directory / "maze-100x100.txt"
    path.write_text("S" + "\n".join(rows)[1 : -MAZE_SIDE - 1] + "\nG" + "#" * (MAZE_SIDE - 1))
    return str(path)


def _measure_step_rate(run: Run) -> str:
    def train_until(end_step: int) -> None:
        while run.steps < end_step:  # planners return early on convergence
            run.learner.learn(end_step)

    if run.learner.family == "net":
        step_count = 16_000
    elif run.world.has_named_features:
        step_count = 100_000
    else:
        step_count = 2_000_000
    train_until(step_count)
    return format_number(step_count / measure_seconds(train_until, 2 * step_count) / 1e6)


def measure_step_rates(worlds: Sequence[str]) -> Iterator[Row]:
    """Yield a row per learner with its step rate on each of `worlds`, in millions per second."""
    loaded_worlds = [open_world(name) for name in worlds]
    for learner, overrides in (*((name, {}) for name in LEARNERS), *VARIANTS):
        run_config = RunConfig(learner, overrides=overrides)
        step_rates = [
            _measure_step_rate(Run.from_config(world, run_config)) if learner in get_supported_learners(world) else ""
            for world in loaded_worlds
        ]
        yield [
            f"`{' '.join([learner, *(f'{name}={value}'.lower() for name, value in overrides.items())])}`",
            *step_rates,
        ]


def measure_sweep() -> str:
    learner = Run.from_config(open_world("fetch:16"), RunConfig("value-iteration")).learner
    state_count = len(learner.world_spec.tabular_mdp.nonterminal_states)
    sweep_seconds = median(measure_seconds(learner.learn, sweep * state_count) for sweep in range(1, 6))
    sweep_ms = format_number(1000 * sweep_seconds)
    return f"A sweep of value iteration over the {state_count:,} states of Fetch 16×16 takes {sweep_ms} ms."


def measure_world_sizes(worlds: Sequence[str], directory: Path) -> Iterator[Row]:
    """Yield a row for each of `worlds` with its solve, evaluation, save and load times, and its save size."""
    for name in worlds:
        world = open_world(name)
        path = directory / "sized.qscope"
        solve_ms = (
            format_number(1000 * measure_seconds(solve_world, world, world.gamma)) if world.tabular is not None else ""
        )
        runs = [Run.from_config(world, RunConfig(learner)) for learner in ("q-learning", "dqn")]
        for run, steps in zip(runs, (2_000_000, 16_000), strict=True):
            run.learner.learn(steps)
        evaluation_ms = [_measure_median_ms(evaluate_policy, world, run.policy, world.gamma) for run in runs]
        save_metrics = (
            _measure_median_ms(write_save, path, runs[0].get_state()),
            _measure_median_ms(read_save, path),
            format_number(path.stat().st_size / 1e6),
        )
        yield [Path(name).stem, f"{world.n_states:,}", solve_ms, *evaluation_ms, *save_metrics]


def _step_back(controller: TrainingController) -> None:
    controller.step_back()
    while controller.rewind:
        controller.run_slice()


def measure_rewind(runs: Sequence[tuple[str, str, dict[str, int]]]) -> Iterator[Row]:
    """Yield the step-back and jump times of each of `runs` (world, learner, overrides)."""
    for name, learner, overrides in runs:
        controller = TrainingController()
        controller.start_run(open_world(name), RunConfig(learner, overrides=overrides))
        controller.set_step_rate(float("inf"))
        controller.start_training()
        while controller.run_slice() is not None:
            pass
        end_step = controller.run.steps
        history_bytes = controller.active_history.nbytes
        back_seconds = [measure_seconds(_step_back, controller) for _ in range(20)]
        jump_seconds = [measure_seconds(controller.jump_to_step, end_step * index // 20) for index in range(21)]
        for index in range(1, 20, 2):
            controller.jump_to_step(end_step * index // 20)
            back_seconds.append(measure_seconds(_step_back, controller))
        duration_cells = (
            f"{format_number(1000 * median(durations))}, {format_number(1000 * max(durations))}"
            for durations in (back_seconds, jump_seconds)
        )
        yield [name, f"`{learner}`", f"{end_step:,}", *duration_cells, format_number(history_bytes / 2**20)]


def _time_command(command_line: str, directory: Path, stdin_text: str = "", checkout: Path = ROOT) -> float:
    start_time = time.perf_counter()
    command = [sys.executable, str(checkout / "main.py"), *command_line.split()]
    subprocess.run(command, cwd=directory, input=stdin_text.encode(), capture_output=True, check=True)
    return time.perf_counter() - start_time


def measure_commands(directory: Path) -> Iterator[Row]:
    """Yield the process time of each CLI command. The commands write their outputs to `directory`."""
    states = open_world("fetch:16").states[:STATE_COUNT].astype(int).tolist()  # type: ignore[attr-defined]
    states_json = "".join(f"{json.dumps(state)}\n" for state in states)
    for command_line in (
        "--help",
        "train fetch --out small.qscope",
        "train fetch:16 --steps 20000000 --out large.qscope",
        "train cartpole --learner dqn --out pole.qscope",
        "train fetch:16 --learner dqn --steps 16000 --out network.qscope",
        "solve fetch:16",
        "solve maze-100x100.txt",
        *(f"evaluate {save}.qscope" for save in ("small", "large", "pole")),
        *(f"values {save}.qscope" for save in ("large", "network")),
        *(f"export {save}.qscope --values out.csv" for save in ("small", "large")),
        "export small.qscope --curve out.csv",
        "export small.qscope --plot out.png",
        "export small.qscope --map out.png",
        "solve fetch:16 --policy random",
        *(f"export {save}.qscope --gif out.gif" for save in ("small", "pole")),
        "export small.qscope --learning-gif out.gif",
        "compare cliff --learner sarsa --learner q-learning --steps 100000 --seeds 20 --out compared",
    ):
        reads_stdin = command_line.startswith("values")
        # Take the faster of two runs, since the first may include compilation.
        min_seconds = min(_time_command(command_line, directory, states_json if reads_stdin else "") for _ in range(2))
        yield [
            f"`{command_line.partition(' --out')[0]}`" + (f", {STATE_COUNT:,} states" if reads_stdin else ""),
            format_number(min_seconds),
        ]


def measure_startup(directory: Path) -> Iterator[Row]:
    """Yield cold and warm start-up times, using a copy of the checkout with no compiled code."""
    checkout_copy = directory / "copy"
    for entry_name in ("qscope", "agents", "assets", "game"):
        shutil.copytree(ROOT / entry_name, checkout_copy / entry_name, ignore=shutil.ignore_patterns("__pycache__"))
    for entry_name in ("main.py", "pyproject.toml"):
        shutil.copy(ROOT / entry_name, checkout_copy)
    for command_line in ("train fetch --steps 1", "train cartpole --learner dqn --steps 1"):
        shutil.rmtree(checkout_copy / ".cache", ignore_errors=True)
        yield [
            f"`{command_line}`",
            *(format_number(_time_command(command_line, directory, checkout=checkout_copy)) for _ in ("cold", "warm")),
        ]
    shutil.rmtree(checkout_copy / ".cache")
    yield [
        "`compile`",
        *(format_number(_time_command("compile", directory, checkout=checkout_copy)) for _ in ("cold", "warm")),
    ]
    for command_line in ("train windy --learner sarsa --steps 1", "train munch:lanes --steps 1"):
        yield [
            f"`{command_line}`, after that",
            *(
                format_number(_time_command(command_line, directory, checkout=checkout_copy))
                for _ in ("first", "later")
            ),
        ]


def measure_save_listing(directory: Path) -> str:
    """Report the time to list SAVE_COUNT saves. `directory` must contain small.qscope."""
    data_directory = Path(os.environ["QSCOPE_HOME"])
    shutil.rmtree(data_directory, ignore_errors=True)
    data_directory.mkdir()
    for index in range(SAVE_COUNT):
        os.link(directory / "small.qscope", data_directory / f"{index}.qscope")
    return f"Listing {SAVE_COUNT} saves takes {_measure_median_ms(list_files)} ms."


@contextmanager
def _use_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        os.environ["QSCOPE_HOME"] = str(Path(name) / "home")
        yield Path(name)


def measure_features(directory: Path) -> Iterator[str]:
    """Yield the Markdown sections of the report, using `directory` for temporary files."""
    yield f"On one core of: {describe_hardware()}."
    worlds = ["fetch:2", "fetch:5", "fetch:8", "fetch:12", "fetch:16", "cartpole", "cliff", _write_maze(directory)]
    timed_worlds = ["fetch:2", "fetch:5", "fetch:16", "cliff", worlds[-1], "cartpole", "mountain-car", "munch"]
    yield format_table(
        ("millions of steps a second", *(Path(name).stem for name in timed_worlds)), measure_step_rates(timed_worlds)
    )
    yield measure_sweep()
    yield format_table(
        ("a user's own learner, µs a step", "in Qscope", "in a bare loop"), measure_user_learner_overhead()
    )
    list(measure_world_sizes(["fetch:3", "windy"], directory))  # warm-up, to load the compiled code
    size_columns = "solve, ms", "evaluate a table, ms", "evaluate a network, ms", "save, ms", "open, ms", "save, MB"
    yield format_table(("world", "states", *size_columns), measure_world_sizes(worlds, directory))
    long_run = {"steps": 100_000_000}
    runs = [("fetch:5", "q-learning", long_run), ("fetch:16", "q-learning", long_run), ("fetch:5", "dqn", {})]
    rewind_columns = "Back, ms: median, most", "jump, ms: median, most", "history, MiB"
    yield format_table(("world", "learner", "steps", *rewind_columns), measure_rewind([*runs, ("cartpole", "dqn", {})]))
    yield format_table(("command", "whole process, s"), measure_commands(directory))
    yield format_table(("start-up", "first ever, s", "later, s"), measure_startup(directory))
    yield measure_save_listing(directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="write the tables to docs/speed.md")
    options = parser.parse_args()
    sections = []
    use_one_core()
    with _use_temporary_directory() as directory:
        for section in measure_features(directory):
            print(section, end="\n\n", flush=True)
            sections.append(section)
    if options.write:
        write_section("speed.md", "features", "\n\n".join(sections))


if __name__ == "__main__":
    main()
