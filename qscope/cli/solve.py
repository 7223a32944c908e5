"""The `solve` command: compute a finite world's exact values."""

from argparse import Namespace
from dataclasses import asdict

import numpy as np

from qscope.api.exact_solution import SolveJob
from qscope.core.formatting import format_table
from qscope.core.mdp import is_terminal
from qscope.game.worlds.maze.world import Maze
from qscope.storage.outputs import validate_save_path
from qscope.storage.saves import write_save

from .console import print_line, print_result
from .flags import get_overrides

MAX_PRINTED_SIDE = 20


def solve_world(args: Namespace) -> None:
    """Solve `args.world`, print the solution's metrics, and write a save if `args.out` is given."""
    job = SolveJob(args.world, get_overrides(args))
    if args.out:
        validate_save_path(args.out)
    result = {"world": job.world.title, "gamma": job.gamma, **asdict(job.compute_metrics())}
    if args.out:
        write_save(args.out, job.create_run().get_state())
    value_grid = _compute_value_grid(job)
    values = {"values": value_grid} if args.json and value_grid else {}
    print_result(result | values | {"saved": str(args.out) if args.out else None}, args.json)
    if value_grid and not args.json:
        rows = [[None if value is None else float(f"{value:.4g}") for value in row] for row in value_grid]
        print_line("\n" + format_table(rows))


def _compute_value_grid(job: SolveJob) -> list[list[float | None]]:
    """Return the fixed policy's values if `job` has a small maze: None for a wall, and 0 for a terminal state."""
    maze = job.world
    if not (job.is_prediction and isinstance(maze, Maze) and max(maze.width, maze.height) <= MAX_PRINTED_SIDE):
        return []
    values = np.where(
        is_terminal(maze.cell_types), 0, job.policy_values.true_policy.value_table.reshape(maze.cell_types.shape)
    )
    return np.where((maze.cell_types < 0) | ~np.isfinite(values), None, values).tolist()  # type: ignore[call-overload]
