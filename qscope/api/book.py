"""Reproduce the figures of Sutton and Barto's book that assets/book.toml specifies, as slides."""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qscope.core.cancellation import CancelToken
from qscope.core.directories import ASSETS_DIRECTORY
from qscope.experiments.comparison import run_comparison
from qscope.experiments.results import VariantResult
from qscope.experiments.run_cache import RunCache
from qscope.experiments.variants import Variant
from qscope.export import plots
from qscope.export.comparisons import cycle_line_styles
from qscope.game.worlds import open_world
from qscope.game.worlds.validation import create_unknown_name_error
from qscope.storage.outputs import PLOT_FORMAT, validate_output_directory
from qscope.training.curves import get_metric_titles
from qscope.training.run_config import RunConfig

from .progress import open_progress_bar

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def read_figure_specs() -> dict[str, dict[str, Any]]:
    return tomllib.loads((ASSETS_DIRECTORY / "book.toml").read_text("utf-8"))


def run_figure_comparison(
    spec: dict[str, Any], cancel_token: CancelToken, seeds: int | None = None, cache: RunCache | None = None
) -> list[VariantResult]:
    """Run the comparison in `spec` on `seeds` seeds, reusing the runs in `cache`.

    Raise KeyboardInterrupt if `cancel_token` is cancelled before it finishes.
    """
    world = open_world(spec["world"], spec.get("world_settings"))
    variants = []
    for label, line_settings in spec["lines"].items():
        settings = spec["settings"] | line_settings
        variants.append(Variant(label, RunConfig.from_world(world, settings.pop("learner"), overrides=settings)))
    with open_progress_bar(spec["title"]) as show_progress:
        results = run_comparison(
            world,
            variants,
            seeds or spec["seeds"],
            episodes=spec.get("episodes"),
            progress=show_progress,
            cancel_token=cancel_token,
            store=cache,
        )
    if results is None:
        raise KeyboardInterrupt
    return results


def _create_slide(spec: dict[str, Any], results: Sequence[VariantResult]) -> "Figure":
    metric = spec["figure"]
    with plots.create_subplots(spec["title"], 1, (13.33, 7.5)) as figure:
        axes = figure.axes[0]
        first_result = results[0]
        figure.texts[0].set_fontsize(26)
        for result, style in zip(results, cycle_line_styles(), strict=False):
            line = result.compute_series(metric)
            plots.draw_line(axes, line, **style, linewidth=3, label=result.variant.label)
        plots.style_axes(axes, "", "")
        axes.set(**{"xlim": (0, line.x[-1]), **spec.get("axes", {})})
        if ticks := spec.get("ticks"):
            axes.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
            axes.minorticks_off()
        axes.set_title(
            f"{spec['about']}. Mean of {len(first_result.trials)} runs, with 95% confidence bands", fontsize=15
        )
        axes.set_xlabel(first_result.get_x_label(metric), fontsize=20)
        unit = " (RMS)" if first_result.is_prediction else ""
        axes.set_ylabel(get_metric_titles(first_result.is_prediction)[metric] + unit, fontsize=20)
        axes.tick_params(labelsize=17)
        for step in first_result.world.phases:
            axes.axvline(step, color="grey", linestyle=":", linewidth=2)
        axes.legend(fontsize=18, frameon=False, handlelength=3)
    return figure


def write_book_figures(
    output_directory: Path, names: Sequence[str], suffix: str, cancel_token: CancelToken
) -> Iterator[Path]:
    """Write the figures in `names`, or all if it is empty, to `output_directory`, and yield each path.

    `suffix` is the file format. Cancelling `cancel_token` raises KeyboardInterrupt.
    """
    specs = read_figure_specs()
    file_names = {name.strip().lower(): f"{name.strip().lower()}.{suffix}" for name in names or specs}
    for name in file_names.keys() - specs.keys():
        raise create_unknown_name_error("figure", name, specs)
    validate_output_directory(output_directory, dict.fromkeys(file_names.values(), PLOT_FORMAT))
    for name, file_name in file_names.items():
        cache = RunCache()
        results = run_figure_comparison(specs[name], cancel_token, cache=cache)
        plots.write_figure(output_directory / file_name, _create_slide(specs[name], results))
        cache.delete_runs()
        yield output_directory / file_name
