"""Export a run as files for other tools."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from qscope.export import plots, tables
from qscope.game.worlds import BadInput
from qscope.storage.outputs import GIF_FORMAT, ONNX_FORMAT, PLOT_FORMAT, PNG_FORMAT, TABLE_FORMAT, validate_outputs
from qscope.training.run_state import RunState

from .arguments import PathLike, parse_path
from .display import use_display
from .notebook import show_in_notebook
from .progress import open_progress_bar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXPORT_FILE_TYPES = {
    "curve": TABLE_FORMAT,
    "values": TABLE_FORMAT,
    "plot": PLOT_FORMAT,
    "gif": GIF_FORMAT,
    "learning_gif": GIF_FORMAT,
    "onnx": ONNX_FORMAT,
    "map": PLOT_FORMAT,
    "network": PNG_FORMAT,
}


def resolve_export_paths(requested_paths: Mapping[str, PathLike | None], *input_paths: Path) -> dict[str, Path]:
    """Return the non-empty `requested_paths` by export type, after validating that each is safe to write.

    No output may be the same file as another output or as one of `input_paths`.
    """
    output_paths = {export_type: parse_path(name) for export_type, name in requested_paths.items() if name}
    if not output_paths:
        raise BadInput(
            "specify what to export: --curve, --values, --map, --network, --plot, --gif, --learning-gif or --onnx, "
            "and a file"
        )
    paths = [*input_paths, *output_paths.values()]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise BadInput(
            f"duplicate path in {', '.join(map(str, paths))}; "
            "each export requires a distinct path, other than the save's"
        )
    validate_outputs({path: EXPORT_FILE_TYPES[export_type] for export_type, path in output_paths.items()})
    return output_paths


def write_export(export_type: str, path: Path, run_state: RunState, show: str = "both") -> None:
    """Write the `export_type` export of `run_state` to `path`. `show` selects the content of a map."""
    with open_progress_bar(path.name) as progress:
        if export_type == "curve":
            tables.write_curve(path, run_state)
        elif export_type == "values":
            tables.write_values(path, run_state, progress)
        elif export_type == "onnx":
            from qscope.export.onnx_graph import write_onnx

            write_onnx(path, run_state)
        elif export_type == "plot":
            plots.write_plot(path, run_state)
        else:
            # A Gymnasium environment initialises video and audio when it renders, and warns if there is no device.
            with use_display(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy"):
                from qscope.export import gifs, map_figure, network_figure  # these import pygame

                if export_type == "map":
                    map_figure.write_map(path, run_state, show)
                elif export_type == "network":
                    network_figure.write_network(path, run_state)
                elif export_type == "gif":
                    gifs.write_greedy_gif(path, run_state, progress)
                else:
                    gifs.write_learning_gif(path, run_state, progress)


def write_or_show_figure(figure: "Figure", path: PathLike | None) -> "Figure":
    """Write `figure` to `path`, or show it in a notebook if `path` is None, and return it."""
    if path is None:
        show_in_notebook(figure, lambda: plots.render_png(figure))
    else:
        plots.write_figure(resolve_export_paths({"plot": path})["plot"], figure)
    return figure
