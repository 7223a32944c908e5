"""Time worker processes on all cores, with a fast environment and a slow one. Requires Linux.

The fast environment is compared with Stable-Baselines3.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.reporting import (
    ROOT,
    describe_hardware,
    format_median_range,
    format_number,
    format_table,
    write_section,
)
from benchmarks.slow_simulator import create_env
from benchmarks.window.display import start_virtual_display

SLOW_WORLD = f"{ROOT / 'benchmarks' / 'slow_simulator.py'}:create_env"
SLOW_STEPS = 5000
BASELINE_STEPS = 200
COMMAND = sys.executable, str(ROOT / "main.py")


def time_cartpole(variant_index: int, seed: int, thread_count: int) -> float:
    """Return the training seconds of variant `variant_index` of the gym-cartpole job."""
    command = [
        sys.executable,
        "-m",
        "benchmarks.peer_comparison",
        "gym-cartpole",
        str(variant_index),
        str(seed),
        repr(time.time()),
    ]
    environ = os.environ | {"OMP_NUM_THREADS": str(thread_count)}
    return float(json.loads(subprocess.check_output(command, cwd=ROOT, env=environ))["seconds"])


def measure_fast_environment(seed_count: int) -> Iterator[tuple[str, str]]:
    time_cartpole(0, 0, 1)  # warm-up, to populate the compilation cache
    configurations = (0, 1), (1, 1), (1, os.cpu_count() or 1)
    rows = [
        [time_cartpole(variant_index, seed, thread_count) for variant_index, thread_count in configurations]
        for seed in range(seed_count)
    ]
    qscope_results, *peer_results = map(list, zip(*rows, strict=True))
    fastest_peer_results = min(peer_results, key=median)
    yield "`gym:CartPole-v1`, 96,000 steps of `dqn`, s", format_median_range(qscope_results)
    ratio = median(fastest_peer_results) / median(qscope_results)
    yield (
        "Stable-Baselines3 with the same settings, s",
        f"{format_median_range(fastest_peer_results)} **{format_number(ratio)}×**",
    )


def measure_baseline_rate() -> float:
    """Return the slow environment's steps per second in a single-process loop with no learner."""
    env = create_env()
    env.reset(seed=0)
    start_time = time.perf_counter()
    for step in range(BASELINE_STEPS):
        if any(env.step(step % 2)[2:4]):
            env.reset()
    return BASELINE_STEPS / (time.perf_counter() - start_time)


def measure_slow_environment() -> Iterator[tuple[str, str]]:
    baseline_rate = measure_baseline_rate()
    start_time = time.perf_counter()
    result = json.loads(subprocess.check_output([*COMMAND, "train", SLOW_WORLD, "--steps", str(SLOW_STEPS), "--json"]))
    process_seconds = time.perf_counter() - start_time
    rate = result["steps"] / result["train_seconds"]
    yield (
        "a 20 ms step, `dqn`, steps a second",
        f"{format_number(rate)}, **{format_number(rate / baseline_rate)}×** a plain loop",
    )
    yield (
        f"the share of that command's time that is training, for {SLOW_STEPS:,} steps",
        f"{result['train_seconds'] / process_seconds:.0%}",
    )


def measure_slow_window() -> Iterator[tuple[str, str]]:
    with start_virtual_display() as display:
        environ = os.environ | {"DISPLAY": display}
        start_time = time.perf_counter()
        with subprocess.Popen([*COMMAND, "learn", SLOW_WORLD, "--pace", "max"], env=environ) as process:
            search_command = ["xdotool", "search", "--onlyvisible", "--class", "qscope"]
            while (
                process.poll() is None and subprocess.run(search_command, env=environ, capture_output=True).returncode
            ):
                time.sleep(0.05)
            yield "`learn` on it, until a window shows, s", format_number(time.perf_counter() - start_time)
            time.sleep(15)
            start_time = time.perf_counter()
            process.terminate()
        yield "from closing it in mid-training to the exit, s", format_number(time.perf_counter() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds, starting at 0")
    parser.add_argument("--write", action="store_true", help="write the table to docs/speed.md")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ["QSCOPE_HOME"] = data_directory
        rows = [*measure_fast_environment(options.seeds), *measure_slow_environment(), *measure_slow_window()]
    text = f"On every core of: {describe_hardware()}.\n\n{format_table(('job', 'measured'), rows)}"
    print(text)
    if options.write:
        write_section("speed.md", "workers", text)


if __name__ == "__main__":
    main()
