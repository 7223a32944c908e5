"""Write learning curves, Q-values and summaries as CSV."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.agents.common.statistics import get_completed_curve
from qscope.core.mdp import Array
from qscope.experiments.results import VariantResult
from qscope.game.worlds import BadInput, World
from qscope.storage.files import atomic_write
from qscope.training.curves import EPISODE_METRIC_COLUMNS, METRIC_TITLES, get_metric_value
from qscope.training.learner_registry import get_short_name
from qscope.training.run import Run
from qscope.training.run_state import EvaluationRecord, RunState

from . import ProgressCallback, ignore_progress

ROW_BATCH_SIZE = 2048
CURVE_COLUMNS = (
    *("episode", "steps", "episodes_in_row", "length", "shortest", "longest"),
    *("score", "lowest", "highest", "greedy_score"),
)
# The other metrics that a comparison can plot. The suffix distinguishes them from settings of the same name.
EVALUATION_COLUMNS = {
    f"{metric}_at_check": metric
    for metric in METRIC_TITLES
    if metric not in (*EPISODE_METRIC_COLUMNS, "greedy", "total")
}
Row = Sequence[Any]


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to a string `value` that a spreadsheet would execute as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def write_csv(path: Path, columns: Sequence[str], row_batches: Iterable[Iterable[Row]]) -> None:
    """Write the headings `columns`, and then each of `row_batches`, to `path` atomically."""
    with atomic_write(path) as file:
        file.write(_encode_rows([columns]))
        file.writelines(map(_encode_rows, row_batches))


def _encode_rows(rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="replace")


def _get_latest_metrics(curve: Array, evaluations: Sequence[EvaluationRecord], metrics: Collection[str]) -> list[Row]:
    """Return, for each row of `curve`, the `metrics` of the last of `evaluations` up to that row's step."""
    metric_rows: list[Row] = [
        [None] * len(metrics),
        *([get_metric_value(evaluation, name) for name in metrics] for evaluation in evaluations),
    ]
    evaluation_counts = np.searchsorted([evaluation.steps for evaluation in evaluations], curve["steps"], "right")
    return [metric_rows[count] for count in evaluation_counts.tolist()]


def _build_curve_columns(curve: Array, evaluations: Sequence[EvaluationRecord]) -> dict[str, list[Any]]:
    """Return the CURVE_COLUMNS of `curve` and `evaluations`, by name."""
    integer_columns = {name: curve[name].astype(int) for name in ("episodes", "steps", "count", "shortest", "longest")}
    columns = (
        *(integer_columns["episodes"], integer_columns["steps"], integer_columns["count"]),
        *(curve["total_length"] / curve["count"], integer_columns["shortest"], integer_columns["longest"]),
        *(curve["total_score"] / curve["count"], curve["lowest"], curve["highest"]),
    )
    evaluation_returns = [score for (score,) in _get_latest_metrics(curve, evaluations, ["greedy"])]
    return dict(zip(CURVE_COLUMNS, [*(column.tolist() for column in columns), evaluation_returns], strict=True))


def build_run_columns(curve: Array, evaluations: Sequence[EvaluationRecord]) -> dict[str, list[Any]]:
    """Return the CURVE_COLUMNS of `curve`, and a column for each metric in `evaluations`, such as loss and error."""
    names = dict.fromkeys(
        [*(name for evaluation in evaluations for name in evaluation.learner_metrics), "estimate", "error"]
    )
    metrics = [
        name for name in names if any(get_metric_value(evaluation, name) is not None for evaluation in evaluations)
    ]
    rows = _get_latest_metrics(curve, evaluations, metrics)
    return _build_curve_columns(curve, evaluations) | {
        name: [row[index] for row in rows] for index, name in enumerate(metrics)
    }


def write_curve(path: Path, run_state: RunState) -> None:
    """Write the learning curve of `run_state` to the CSV file `path`."""
    columns = build_run_columns(get_completed_curve(run_state.checkpoint.state_dict), run_state.evaluations)
    write_csv(path, list(columns), [zip(*columns.values(), strict=True)])


def write_records(path: Path, columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    """Write the `columns` of each of `records` to the CSV file `path`."""

    def format_cell(value: Any) -> Any:
        return str(value).lower() if isinstance(value, bool) else escape_formula(value)

    write_csv(path, columns, [([format_cell(record[name]) for name in columns] for record in records)])


def build_comparison_table(
    world: World, results: Sequence[VariantResult]
) -> tuple[Sequence[str], Iterator[Iterable[Row]]]:
    """Return the column names, and a batch of rows for each seed's curve in `results` on `world`.

    A setting has a column if it was overridden, differs between variants, or is one of a learner's main settings.
    """
    configs = [result.variant.config for result in results]
    settings = [result.variant.config.build_settings(result.world) for result in results]
    required_names = {name for model in settings for name in model.panel_fields}
    required_names |= {name for config in configs for name in config.overrides}
    names = [
        name
        for name in dict.fromkeys(name for model in settings for name, _ in model)
        if name in required_names or len({getattr(model, name) for model in settings if hasattr(model, name)}) > 1
    ]
    names += dict.fromkeys(name for result in results for name in result.variant.varied_settings if name not in names)

    def generate_batches() -> Iterator[Iterable[Row]]:
        for result, config, variant_settings in zip(results, configs, settings, strict=True):
            setting_values = [
                getattr(variant_settings, name, result.variant.varied_settings.get(name)) for name in names
            ]
            setting_values = [
                "x".join(map(str, value)) if isinstance(value, tuple) else escape_formula(value)
                for value in setting_values
            ]
            leading_cells = [
                escape_formula(text) for text in (world.title, result.variant.label, get_short_name(config.learner))
            ]
            for trial in result.trials:
                rows = zip(*_build_curve_columns(trial.curve, trial.evaluations).values(), strict=True)
                metric_rows = _get_latest_metrics(trial.curve, trial.evaluations, EVALUATION_COLUMNS.values())
                yield [
                    (*leading_cells, trial.seed, *row, *setting_values, *metrics)
                    for row, metrics in zip(rows, metric_rows, strict=True)
                ]

    # A setting may share its name with a column of the curve, as `steps` does.
    titles = [f"setting_{name}" if name in CURVE_COLUMNS else name for name in names]
    return ("world", "label", "learner", "seed", *CURVE_COLUMNS, *titles, *EVALUATION_COLUMNS), generate_batches()


def write_curves(path: Path, world: World, results: Sequence[VariantResult]) -> None:
    write_csv(path, *build_comparison_table(world, results))


def write_summary(path: Path, world: World, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write `rows`, one for each variant on `world`, to the CSV file `path`. Their keys may differ."""
    columns = list(dict.fromkeys(name for row in rows for name in ("world", *row)))
    write_records(path, columns, [{**dict.fromkeys(columns), "world": world.title, **row} for row in rows])


def _enumerate_states(run: Run) -> Array:
    """Return all states of the world of `run`, or else the centre of each bin, or else the learner's stored states."""
    if run.policy.has_state_values and (world := run.current_world.tabular) is not None:
        return world.states[world.tabular_mdp.nonterminal_states]
    states = (
        run.world.get_representative_states() if run.policy.supported_states is None else run.policy.supported_states
    )
    return run.learner.get_stored_states() if states is None else states


def _list_action_names(world: World) -> list[str]:
    return [action.label.lower().replace(" ", "_") for action in world.actions]


def list_action_columns(world: World, policy: Policy) -> list[str]:
    """Return the heading for the score that `policy` gives to each action of `world`."""
    return [f"{'q' if policy.has_q_values else 'p'}_{name}" for name in _list_action_names(world)]


def write_values(path: Path, run_state: RunState, progress: ProgressCallback = ignore_progress) -> None:
    """Write the action values of every state in `run_state` to the CSV file `path`, reporting `progress`."""
    world = run_state.world
    run = Run.from_state(run_state)
    if world.frames:
        raise BadInput(f"the states of {world.title} are images, which cannot be enumerated; use --gif, or `values`")
    states = _enumerate_states(run)
    policy = run.policy
    best_cells = np.array([escape_formula(name) for name in _list_action_names(world)])

    def generate_batches() -> Iterator[Iterable[Row]]:
        for index in range(0, len(states), ROW_BATCH_SIZE):
            progress(index / len(states))
            batch = states[index : index + ROW_BATCH_SIZE]
            values = policy(batch)
            value_columns = [policy.compute_state_values(batch).tolist()] if policy.has_state_values else []
            state_fields = batch[:, : len(world.field_names)].astype(int if world.tabular is not None else float)
            yield zip(
                *state_fields.T.tolist(),
                *value_columns,
                *values.T.tolist(),
                best_cells[values.argmax(axis=1)].tolist(),
                strict=True,
            )
        progress(1)

    action_columns = list_action_columns(world, policy)
    value_headings = ["v"] if policy.has_state_values else []
    write_csv(path, (*world.field_names, *value_headings, *action_columns, "best"), generate_batches())
