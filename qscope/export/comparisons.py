"""Plot a comparison, and write its output files."""

import csv
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qscope.core.mdp import Array
from qscope.experiments.results import VariantResult
from qscope.experiments.variants import Variant
from qscope.game.worlds import World
from qscope.storage import saves
from qscope.storage.files import sanitize_file_name, translate_os_errors
from qscope.storage.outputs import PLOT_FORMAT, SAVE_FORMAT, SUMMARY_FORMAT, TABLE_FORMAT, OutputFormat
from qscope.training.curves import CurveSeries, compute_mean_with_interval, get_metric_titles, get_metric_value

from .plot_axes import LOG_SCALE_RATIO, fit_axes
from .plots import COLOURS, LINE_STYLES, create_subplots, draw_line, get_default_metric, style_axes, write_figure
from .tables import write_curves, write_summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CURVES_CSV = "curves.csv"
CURVES_PNG = "curves.png"
SENSITIVITY_PNG = "against.png"
SUMMARY_CSV = "table.csv"
MAX_INSET_LEGEND_ENTRIES = 6  # a longer legend goes below the axes
MAX_LEGEND_ROW_CHARS = 150


def cycle_line_styles() -> Iterator[dict[str, str]]:
    pairs = zip(itertools.cycle(COLOURS), itertools.cycle(LINE_STYLES))
    return ({"color": colour, "linestyle": line_style} for colour, line_style in pairs)


def _add_legend(figure: "Figure", axes: "Axes", labels: Sequence[str]) -> None:
    if len(labels) <= MAX_INSET_LEGEND_ENTRIES:
        legend = axes.legend(axes.get_lines(), labels, fontsize="small")
    else:
        column_count = max(1, MAX_LEGEND_ROW_CHARS // (max(map(len, labels)) + 8))
        legend = figure.legend(
            axes.get_lines(), labels, loc="outside lower center", ncols=column_count, fontsize="small"
        )
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(labels) // column_count))
    for text in legend.get_texts():
        text.set_parse_math(False)


def _select_metrics(
    world: World, results: Sequence[VariantResult], metric: str | None
) -> tuple[tuple[str, str], dict[str, str]]:
    """Return the two metrics to plot for `results`, with `metric` first if given, and the title of every metric."""
    is_prediction = bool(results) and all(result.is_prediction for result in results)
    default_metrics = {get_default_metric(world, result.variant.config.learner) for result in results}
    if metric not in (None, "greedy"):
        first_metric = metric
    else:
        first_metric = "error" if "error" in default_metrics else min(default_metrics, default="score")
    titles = get_metric_titles(is_prediction)
    if not is_prediction and any(result.is_prediction for result in results):
        titles = {**titles, "error": "Error against each one's true values"}
    return (str(first_metric), "estimate" if is_prediction else "greedy"), titles


def _format_heading(world: World, results: Sequence[VariantResult]) -> str:
    seed_count = max((result.seed_count for result in results), default=0)
    if seed_count > 1:
        return f"{world.title}: mean of {seed_count} seeds, with 95% confidence bands"
    sample_text = "one seed" if seed_count else "scores"
    return f"{world.title}: {sample_text}"


def _format_label(result: VariantResult) -> str:
    if len(result.trials) == result.seed_count:
        return result.variant.label
    return f"{result.variant.label} ({len(result.trials)} of {result.seed_count} seeds finished)"


def create_comparison_figure(
    world: World, results: Sequence[VariantResult], metric: str | None = None, agent_scores: Mapping[str, float] = {}
) -> "Figure":
    """Plot `metric`, a key of METRIC_TITLES, beside the evaluation return, for each of `results` on `world`.

    Each of `agent_scores`, a trained agent's return by label, is drawn as a horizontal line.
    """
    metrics, titles = _select_metrics(world, results, metric)
    with create_subplots(_format_heading(world, results)) as figure:
        for axes, name in zip(figure.axes, metrics, strict=True):
            lines = [result.compute_series(name) for result in results]
            if name == "greedy":
                x_range = np.array([0, max([1, *(line.x[-1] for line in lines if len(line.x))])])
                lines += [CurveSeries(x_range, np.full(2, score)) for score in agent_scores.values()]
            for line, style in zip(lines, cycle_line_styles(), strict=False):
                draw_line(axes, line, **style)
            x_labels = sorted({result.get_x_label(name) for result in results})
            style_axes(axes, titles[name], " or ".join(x_labels) or "Steps")
            fit_axes(axes, name, lines)
        _add_legend(figure, axes, [*map(_format_label, results), *agent_scores])
    return figure


def _compute_axis_positions(values: Sequence[Any]) -> tuple[dict[str, float], bool]:
    """Return the x position of each of a setting's `values`, and whether all of them are numeric."""
    texts = list(dict.fromkeys(map(str, values)))
    try:
        return {text: float(text) for text in texts}, True
    except ValueError:
        return {text: index for index, text in enumerate(texts)}, False


def _compute_mean_line(x: Array, samples: Sequence[Sequence[float | None]]) -> CurveSeries:
    """Return the mean of `samples[index]` at each `x[index]`. Their sizes may differ, and an empty one is skipped."""
    columns = [np.array(values, float)[:, None] for values in samples]
    observed = np.concatenate(columns)
    points = [
        compute_mean_with_interval(x[[index]], column, observed) for index, column in enumerate(columns) if len(column)
    ]
    if not points:
        return CurveSeries(np.zeros(0), np.zeros(0))
    parts = ([point.y if part is None else part for part in point] for point in points)
    return CurveSeries(*map(np.concatenate, zip(*parts, strict=True)))


def create_sensitivity_figure(
    world: World, results: Sequence[VariantResult], setting: str, metric: str | None = None
) -> "Figure":
    """Plot the training mean of `metric` and the final evaluation of `results` on `world` against `setting`.

    Each combination of the other varied settings has its own line.
    """
    (first_metric, second_metric), titles = _select_metrics(world, results, metric)
    unvaried_results = [result for result in results if setting not in result.variant.varied_settings]
    results = [result for result in results if result not in unvaried_results]
    final_metric = "error" if second_metric == "estimate" else second_metric
    positions, is_numeric = _compute_axis_positions([result.variant.varied_settings[setting] for result in results])
    groups: dict[str, list[VariantResult]] = {}
    for result in sorted(results, key=lambda result: positions[str(result.variant.varied_settings[setting])]):
        groups.setdefault(result.variant.format_label_without(setting), []).append(result)
    groups |= {result.variant.label: [result, result] for result in unvaried_results}  # a horizontal line
    with create_subplots(_format_heading(world, results)) as figure:
        for group, style in zip(groups.values(), cycle_line_styles(), strict=False):
            is_horizontal = group[0] in unvaried_results
            x_range = [min(positions.values()), max(positions.values())]
            x = np.array(
                x_range
                if is_horizontal
                else [positions[str(result.variant.varied_settings[setting])] for result in group]
            )
            training_means: list[list[float | None]] = [
                [trial.compute_mean(first_metric) for trial in result.trials] for result in group
            ]
            final_values = [
                [get_metric_value(trial.evaluations[-1], final_metric) for trial in result.trials] for result in group
            ]
            for axes, samples in zip(figure.axes, (training_means, final_values), strict=True):
                draw_line(axes, _compute_mean_line(x, samples), **style)
                axes.get_lines()[-1].set_marker("" if is_horizontal else "o")
        for axes, title in zip(
            figure.axes, (f"{titles[first_metric]}, while learning", f"{titles[final_metric]}, at the end"), strict=True
        ):
            style_axes(axes, title, setting)
            if is_numeric and 0 < 2 * LOG_SCALE_RATIO * min(positions.values()) < max(positions.values()):
                axes.set_xscale("log")
                axes.minorticks_off()
            if len(positions) <= 2 * LOG_SCALE_RATIO or not is_numeric:
                axes.set_xticks(list(positions.values()), list(positions), parse_math=False)
        _add_legend(figure, axes, list(groups))
    return figure


def format_agent_path(index: int, variant: Variant) -> str:
    return f"agents/{sanitize_file_name(f'{index + 1:02} {variant.label}')}{saves.SUFFIX}"


def get_output_files(variants: Sequence[Variant], against: str | None) -> dict[str, OutputFormat]:
    """Return the format of each file that a comparison of `variants` writes. `against` adds the sensitivity plot."""
    agents = {format_agent_path(index, variant): SAVE_FORMAT for index, variant in enumerate(variants)}
    return {
        CURVES_CSV: TABLE_FORMAT,
        CURVES_PNG: PLOT_FORMAT,
        SUMMARY_CSV: SUMMARY_FORMAT,
        **({SENSITIVITY_PNG: PLOT_FORMAT} if against else {}),
        **agents,
    }


def _read_table(directory: Path) -> list[dict[str, str]]:
    """Return the rows of the table that an earlier comparison wrote in `directory`, if any."""
    with suppress(OSError, ValueError, csv.Error), (directory / SUMMARY_CSV).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
    return []


def has_complete_comparison(directory: Path) -> bool:
    """Return whether `directory` contains the table of a comparison with no unfinished runs."""
    rows = _read_table(directory)
    return bool(rows) and all(row.get("unfinished") in (None, "0") for row in rows)


def _delete_earlier_outputs(directory: Path, preserved: Collection[Path]) -> None:
    """Delete the agents that the table in `directory` lists, and its sensitivity plot, except those in `preserved`."""
    rows = _read_table(directory)
    listed_agents = {row.get("agent") for row in rows}
    paths = [path for path in directory.glob(f"agents/*{saves.SUFFIX}") if f"agents/{path.name}" in listed_agents]
    resolved = {path.resolve() for path in preserved}
    for path in [*paths, directory / SENSITIVITY_PNG] if rows else ():
        if path.resolve() not in resolved:
            with translate_os_errors("delete", path, "choose another directory"):
                path.unlink(missing_ok=True)


def write_comparison(
    output_directory: Path,
    world: World,
    results: Sequence[VariantResult],
    metric: str | None = None,
    against: str | None = None,
    agent_rows: Sequence[Mapping[str, Any]] = (),
    input_paths: Collection[Path] = (),
) -> None:
    """Write `results` on `world` to `output_directory`, replacing an earlier comparison but none of `input_paths`.

    `metric` is plotted, also against the setting `against` if given. `agent_rows` are the trained agents' table rows.
    """
    rows = []
    for index, result in enumerate(results):
        name = format_agent_path(index, result.variant)
        varied_settings = result.variant.varied_settings
        if result.best_run:
            saves.write_save(output_directory / name, result.best_run)
        best = {"best_seed": result.best_run.seed, "agent": name} if result.best_run else {}
        rows.append(
            {
                **result.compute_summary(),
                **best,
                **{key: _parse_number(value) for key, value in varied_settings.items()},
            }
        )
    _delete_earlier_outputs(
        output_directory, [*input_paths, *(output_directory / row["agent"] for row in rows if "agent" in row)]
    )
    write_curves(output_directory / CURVES_CSV, world, results)
    write_summary(output_directory / SUMMARY_CSV, world, [*rows, *agent_rows])
    agent_scores = {row["label"]: row["score"] for row in agent_rows}
    write_figure(output_directory / CURVES_PNG, create_comparison_figure(world, results, metric, agent_scores))
    if against:
        write_figure(output_directory / SENSITIVITY_PNG, create_sensitivity_figure(world, results, against, metric))


def _parse_number(value: Any) -> Any:
    """Convert a numeric string `value` to a float, so that -1 is not escaped as a spreadsheet formula."""
    try:
        return float(value) if isinstance(value, str) and not value.isdecimal() else value
    except ValueError:
        return value
