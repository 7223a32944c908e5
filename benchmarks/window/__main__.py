"""Measure the window's frame times, action latency, start-up time and memory under Xvfb. Requires Linux."""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.reporting import ROOT, format_number, format_table, write_section
from qscope.core import garbage_collection

from .display import start_virtual_display

MAZE_FILE_NAME = "maze-100x100.txt"
PIXEL_DQN_CONFIG = "dqn preset=pixels"
TRAINING_CASES = [
    *(
        ("fetch", learner)
        for learner in ("q-learning", "q-learning planning=50", "sarsa trace=0.9", "dqn", PIXEL_DQN_CONFIG)
    ),
    *(("cartpole", learner) for learner in ("monte-carlo", "dqn", "dqn preset=tiny-net")),
    *(("fetch:16", learner) for learner in ("q-learning", "double-q", "dqn", PIXEL_DQN_CONFIG)),
    *((MAZE_FILE_NAME, learner) for learner in ("expected-sarsa", "dqn")),
    *(("munch", learner) for learner in ("linear-q", "dqn")),
    *(("fetch", learner) for learner in ("td", "actor-critic")),
    ("mountain-car", "linear-sarsa"),
    ("fetch", "user_q_learning.py"),
    ("gym:Taxi-v4", "q-learning"),
    ("gym:Acrobot-v1", "dqn"),
    ("atari:pong", "dqn"),
]
NETWORK_CASES = [
    ("cartpole", "dqn preset=teaching"),
    *((world, "dqn") for world in ("cartpole", "fetch:16", "munch", "atari:pong")),
]
ACTION_CASES = [
    ("fetch", "q-learning"),
    ("fetch:16", "q-learning"),
    ("fetch:16", "dqn"),
    (MAZE_FILE_NAME, "q-learning"),
    ("cartpole", "dqn"),
]
MEMORY_CASES = [("fetch", "q-learning"), ("fetch:16", "double-q"), ("fetch:16", "dqn"), ("atari:pong", "dqn")]


def _write_maze(path: Path) -> None:
    maze = np.where(np.random.default_rng(0).random((100, 100)) < 0.15, "#", ".")
    maze[:3, :3] = "."
    maze[-3:, -3:] = "."
    maze[0, 0] = "S"
    maze[-1, -1] = "G"
    path.write_text("\n".join(map("".join, maze)))


def _run_subprocess(function_path: str, *arguments: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as directory:
        _write_maze(Path(directory, MAZE_FILE_NAME))
        command = [sys.executable, "-m", "benchmarks.window", "--child", function_path, *arguments]
        environ = {**os.environ, "QSCOPE_HOME": str(Path(directory, "home")), "PYTHONPATH": str(ROOT)}
        stdout = subprocess.run(command, cwd=directory, env=environ, check=True, stdout=subprocess.PIPE).stdout
    metrics = json.loads(stdout.splitlines()[-1])
    print(*arguments, metrics, file=sys.stderr)
    return metrics


def _format_case(world: str, learner: str) -> str:
    return f"{world.removesuffix('.txt')}, `{learner}`"


def create_training_table(cases: list[tuple[str, str]], page: str, options: argparse.Namespace) -> str:
    def measure_row(case: tuple[str, str]) -> list[str]:
        metrics = _run_subprocess("training.measure_frames", *case, page)
        times = (f"{metrics[name]:.0f}" for name in ("fps", "p99", "worst"))
        pause = f"{metrics['pause']:.0f}, {metrics['slowest pause']:.0f}"
        return [_format_case(*case), *times, pause, f"{metrics['memory']:.0f}", f"{metrics['speed fraction']:.0%}"]

    columns = "mean fps", "99% within, ms", "worst frame, ms", "Pause, ms: median, most", "peak MiB", "speed kept"
    return format_table(("training at Max", *columns), map(measure_row, cases))


def create_actions_table(options: argparse.Namespace) -> str:
    cases = [_run_subprocess("actions.measure_actions", *case) for case in ACTION_CASES]
    rows = (
        [name, *(f"{format_number(case[name][0])} ({case[name][1]:.0f})" if name in case else "" for case in cases)]
        for name in max(cases, key=len)
    )
    return format_table(("ms until done (longest frame)", *(_format_case(*case) for case in ACTION_CASES)), rows)


def create_startup_summary(options: argparse.Namespace) -> str:
    samples = [_run_subprocess("startup.measure_startup", str(time.time())) for _ in range(5)]
    medians = {name: median(sample[name] for sample in samples) for name in samples[0]}
    return (
        f"Home shows after {medians['first frame']:.2f} s, and idles at {medians['home']:.0%} of a core. "
        f"Enter brings a game with live values in {medians['values']:.2f} s, which idles at {medians['idle']:.0%}. "
        f"A step by key shows in frame {medians['step']}."
    )


def create_memory_table(options: argparse.Namespace) -> str:
    def measure_row(case: tuple[str, str]) -> list[str]:
        metrics = _run_subprocess("training.measure_memory", *case, str(options.minutes))
        sizes = (f"{metrics[name]:.0f}" for name in ("early", "late", "peak"))
        return [
            _format_case(*case),
            format_number(metrics["steps"] / 1e6),
            *sizes,
            f"{metrics['late'] / metrics['early'] - 1:+.1%}",
        ]

    columns = f"MiB at {min(options.minutes, 10)} min", f"MiB at {options.minutes} min", "peak MiB", "change"
    with ThreadPoolExecutor(len(MEMORY_CASES)) as pool:  # concurrent, because each case takes an hour
        return format_table(("training at Max", "millions of steps", *columns), pool.map(measure_row, MEMORY_CASES))


SECTIONS: dict[str, Callable[[argparse.Namespace], str]] = {
    "training": partial(create_training_table, TRAINING_CASES, ""),
    "network": partial(create_training_table, NETWORK_CASES, "network"),
    "actions": create_actions_table,
    "opening": create_startup_summary,
    "memory": create_memory_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--section", action="append", choices=SECTIONS, help="run only this section; memory is opt-in")
    parser.add_argument("--minutes", type=int, default=60, help="the training duration of the memory section")
    parser.add_argument("--write", action="store_true", help="write the tables to docs/speed.md")
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        garbage_collection.enable_import_freezing()  # precedes the imports, as in the application
        module_name, function_name = options.child[0].split(".")
        print(
            json.dumps(
                getattr(importlib.import_module(f"{__package__}.{module_name}"), function_name)(*options.child[1:])
            )
        )
        return
    with start_virtual_display() as os.environ["DISPLAY"]:
        for name in options.section or ("training", "network", "actions", "opening"):
            text = SECTIONS[name](options)
            print(text, end="\n\n", flush=True)
            if options.write:
                write_section("speed.md", name, text)


if __name__ == "__main__":
    main()
