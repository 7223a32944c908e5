"""Plot learning curves with matplotlib."""

import io
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from qscope.agents.common.statistics import get_completed_curve
from qscope.game.worlds import World
from qscope.storage.files import atomic_write
from qscope.training.curves import (
    EPISODE_METRIC_COLUMNS,
    CurveSeries,
    compute_episode_series,
    compute_evaluation_series,
    get_metric_titles,
)
from qscope.training.learner_registry import LearnerRef, get_learner_class
from qscope.training.run_state import RunState

from .plot_axes import fit_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, with dashes, so that lines differ without hue.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LINE_STYLES = ("-", "--", "-.", ":")


def _use_default_style() -> AbstractContextManager[None]:
    """Return a context that ignores the user's matplotlibrc, which may require a missing LaTeX installation."""
    from matplotlib import style  # slow to import

    return style.context("default")


@contextmanager
def create_subplots(title: str, axes_count: int = 2, size: tuple[float, float] = (11, 4.6)) -> Iterator["Figure"]:
    """Yield a figure named `title` of `size` inches with `axes_count` axes in a row, in the default style."""
    from matplotlib.figure import Figure  # pyplot requires the main thread

    with _use_default_style():
        figure = Figure(figsize=size, dpi=130, layout="constrained")
        figure.suptitle(title.encode(errors="replace").decode(), parse_math=False, fontweight="bold")
        figure.subplots(1, axes_count)
        yield figure


def _render_figure(figure: "Figure", file: BinaryIO, file_format: str) -> None:
    with _use_default_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # a glyph that the font lacks
        figure.savefig(file, format=file_format)


def render_png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    _render_figure(figure, buffer, "png")
    return buffer.getvalue()


def write_figure(path: Path, figure: "Figure") -> None:
    with atomic_write(path) as file:
        _render_figure(figure, file, path.suffix.lower().lstrip(".") or "png")


def draw_line(axes: "Axes", line: CurveSeries, **style: Any) -> None:
    (artist,) = axes.plot(line.x, line.y, marker="o" if len(line.x) == 1 else "", **style)
    if line.low is not None and line.high is not None:
        axes.fill_between(line.x, line.low, line.high, color=artist.get_color(), alpha=0.18, linewidth=0)


def style_axes(axes: "Axes", title: str, x_label: str) -> None:
    axes.set(title=title, xlabel=x_label)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def get_default_metric(world: World, learner: LearnerRef) -> str:
    """Return the name of the metric to plot by default for `learner` on `world`."""
    if get_learner_class(learner).constant_arrays or not get_learner_class(learner).is_interactive:
        return "error"
    return "length" if world.tabular is not None and world.tabular.is_solved_by_steps else "score"


def create_run_figure(run_state: RunState) -> "Figure":
    """Plot the mean and range of the training episodes in `run_state`, beside its evaluation return."""
    learner_class = get_learner_class(run_state.learner)
    metric = get_default_metric(run_state.world, run_state.learner)
    curve = get_completed_curve(run_state.checkpoint.state_dict)
    with create_subplots(f"{learner_class.title} on {run_state.world.title}") as figure:
        for axes, name in zip(
            figure.axes, (metric, "estimate" if learner_class.constant_arrays else "greedy"), strict=True
        ):
            line = (
                compute_episode_series(curve, name)
                if name in EPISODE_METRIC_COLUMNS
                else compute_evaluation_series(run_state.evaluations, name)
            )
            draw_line(axes, line, color=COLOURS[0])
            style_axes(axes, get_metric_titles(bool(learner_class.constant_arrays))[name], "Steps")
            fit_axes(axes, name, [line])
    return figure


def write_plot(path: Path, run_state: RunState) -> None:
    write_figure(path, create_run_figure(run_state))
