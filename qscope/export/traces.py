"""Write a trace as CSV, with one row for each step."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.mdp import Array
from qscope.evaluation.traces import Trace, list_traced_fields
from qscope.game.worlds import World

from .tables import ROW_BATCH_SIZE, Row, escape_formula, list_action_columns, write_csv

MAX_EXACT_INTEGER = 2**53


def _format_action(world: World, action: int) -> Any:
    """Return the index `action` as the `step` of `world` takes it: a number, or else JSON."""
    value = world.to_env_action(action)
    return value if isinstance(value, int) else json.dumps(value, default=lambda item: item.tolist())


def _format_numbers(values: Array) -> list[Any]:
    """Return the cells for `values`. A whole number has no decimal point, and NaN or an infinity is empty."""
    if (values == np.trunc(values)).all() and np.abs(values).max() < MAX_EXACT_INTEGER:
        return list(values.astype(np.int64).tolist())
    cells: list[Any] = values.tolist()
    return cells if np.isfinite(values).all() else [cell if math.isfinite(cell) else None for cell in cells]


def _make_unique(names: Iterable[str], used_names: set[str], prefix: str) -> list[str]:
    """Return `names`, with `prefix` before any that is in `used_names`, and add them to `used_names`."""
    unique_names = []
    for name in names:
        while name in used_names:
            name = prefix + name
        used_names.add(name)
        unique_names.append(name)
    return unique_names


def _list_headings(world: World, policy: Policy, trace: Trace) -> list[str]:
    index_names = ["episode_seed", "step"]
    outcome_names = ["action", "reward", "terminated", "truncated"]
    used_names = {*index_names, *outcome_names}
    value_names = ["v"] * ("state_values" in trace.details) + list_action_columns(world, policy)
    value_names = _make_unique(value_names, used_names, "_")
    info_names = _make_unique((f"info_{key}" for key in trace.info_columns), used_names, "_")
    field_names = _make_unique((world.field_names[index] for index in list_traced_fields(world)), used_names, "obs_")
    return [*index_names, *map(escape_formula, field_names), *outcome_names, *value_names, *info_names]


def write_trace(path: Path, world: World, policy: Policy, seeds: Sequence[int], trace: Trace) -> None:
    """Write `trace`, which has details, of `policy` in `world` to `path`. `seeds` has the seed of each episode."""
    details = trace.details
    episode_seeds = np.array(seeds)[trace.episode_indices]
    action_cells = [_format_action(world, action) for action in range(world.n_actions)]
    value_columns = [details["state_values"]] if "state_values" in details else []
    trailing_columns = [*value_columns, *details["action_scores"].T, *trace.info_columns.values()]

    def generate_batches() -> Iterator[Iterable[Row]]:
        for start in range(0, len(episode_seeds), ROW_BATCH_SIZE):
            rows = slice(start, start + ROW_BATCH_SIZE)
            yield zip(
                episode_seeds[rows].tolist(),
                trace.step_indices[rows].tolist(),
                *map(_format_numbers, details["observations"][rows].T),
                [action_cells[action] for action in trace.actions[rows].tolist()],
                _format_numbers(details["rewards"][rows]),
                *(np.where(details[name][rows], "true", "false").tolist() for name in ("terminated", "truncated")),
                *(_format_numbers(column[rows]) for column in trailing_columns),
                strict=True,
            )

    write_csv(path, _list_headings(world, policy, trace), generate_batches())
