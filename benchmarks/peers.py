"""Compare Qscope with Stable-Baselines3 and table-rl, using the same seeds, core and evaluator."""

import argparse
import json
import math
import os
import subprocess
import sys
import time
import venv
from collections.abc import Iterator
from importlib.metadata import version
from itertools import product
from statistics import median

from benchmarks.peer_comparison.harness import RunResult
from benchmarks.peer_comparison.jobs import JOBS
from benchmarks.reporting import (
    ROOT,
    describe_hardware,
    format_median_range,
    format_number,
    format_table,
    use_one_core,
    write_section,
)

PEERS = ("stable-baselines3==2.9.2", "table-rl==0.3.0", "torch==2.13.0", "box2d==2.3.10")
# These are installed at the same versions as in the current environment.
SHARED_PACKAGES = ("gymnasium", "numba", "numpy", "platformdirs", "pydantic", "pygame-ce", "scipy")
VENV = ROOT / ".cache" / "peers"
PEER_PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install_peers() -> None:
    """Install the peer libraries in VENV, unless it already has the required versions."""
    requirements = [*PEERS, *(f"{name}=={version(name)}" for name in SHARED_PACKAGES)]
    stamp_path = VENV / "installed.txt"
    if not stamp_path.exists() or stamp_path.read_text().split() != requirements:
        print(f"Installing the peers in {VENV}", file=sys.stderr)
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([PEER_PYTHON, "-m", "pip", "install", "--quiet", *requirements], check=True)
        stamp_path.write_text("\n".join(requirements))


def run_variant(job_name: str, variant_index: int, seed: int) -> RunResult:
    """Run variant `variant_index` of the job `job_name` with `seed` in a subprocess."""
    command = [
        str(PEER_PYTHON),
        "-m",
        "benchmarks.peer_comparison",
        job_name,
        str(variant_index),
        str(seed),
        repr(time.time()),
    ]
    result = RunResult(**json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout))
    print(f"{job_name}, {JOBS[job_name].variants[variant_index].title}, seed {seed}: {result}", file=sys.stderr)
    return result


def _format_with_ratio(peer_results: list[float], qscope_results: list[float]) -> str:
    ratio = median(peer_results) / median(qscope_results)
    return format_median_range(peer_results) + (
        f" **{format_number(ratio)}×**" if peer_results != qscope_results and 0 < ratio < math.inf else ""
    )


def _format_first_solved(peer_results: list[RunResult], qscope_results: list[RunResult]) -> Iterator[str]:
    yield f"{sum(run.solved_steps < math.inf for run in peer_results)}/{len(peer_results)}"
    yield format_number(median(run.solved_steps for run in peer_results))
    yield _format_with_ratio(*([run.solved_seconds for run in results] for results in (peer_results, qscope_results)))
    yield _format_with_ratio(
        *([run.solved_process_seconds for run in results] for results in (peer_results, qscope_results))
    )
    yield _format_with_ratio(
        *([1e6 * run.seconds / run.steps for run in results] for results in (peer_results, qscope_results))
    )


def _format_full_run(peer_results: list[RunResult], qscope_results: list[RunResult]) -> Iterator[str]:
    yield f"{sum(run.ends_solved for run in peer_results)}/{len(peer_results)}"
    yield format_number(median(run.steps for run in peer_results))
    yield _format_with_ratio(*([run.seconds for run in results] for results in (peer_results, qscope_results)))
    yield _format_with_ratio(*([run.process_seconds for run in results] for results in (peer_results, qscope_results)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="the number of seeds, starting at 0")
    parser.add_argument("--job", action="append", choices=JOBS, help="run only this job; may be repeated")
    parser.add_argument("--write", action="store_true", help="write the tables to docs/speed.md")
    options = parser.parse_args()
    install_peers()
    use_one_core()
    first_solved_rows = []
    full_run_rows = []
    for name in options.job or JOBS:
        job = JOBS[name]
        run_variant(name, 0, 0)  # warm-up, to populate the compilation cache
        # Interleave the variants by seed, so that changes in machine load affect all of them equally.
        variant_results: list[list[RunResult]] = [[] for _ in job.variants]
        for seed, (index, variant) in product(range(options.seeds), enumerate(job.variants)):
            if seed < variant.max_seeds:
                variant_results[index].append(run_variant(name, index, seed))
        for variant, results in zip(job.variants, variant_results, strict=True):
            label = job.title if results is variant_results[0] else "", variant.title
            first_solved_rows.append([*label, *_format_first_solved(results, variant_results[0])])
            if job.runs_full_budget:
                full_run_rows.append([*label, *_format_full_run(results, variant_results[0])])
    time_columns = "training, s", "process, s"
    sections = [f"Seeds 0 to {options.seeds - 1}, on one core of: {describe_hardware()}."]
    sections.append(
        format_table(
            ("until first solved", "trainer", "seeds solved", "steps", *time_columns, "µs a step"), first_solved_rows
        )
    )
    if full_run_rows:
        sections.append(
            format_table(("the whole run", "trainer", "ends solved", "steps", *time_columns), full_run_rows)
        )
    text = "\n\n".join(sections)
    print(text)
    if options.write:
        write_section("speed.md", "peers", text)


if __name__ == "__main__":
    main()
