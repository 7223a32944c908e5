"""Validate output paths: an output must have a suffix of its format, and may replace only a file of that format.

This also protects every input, under any name or link: mazes, agents and recordings match no output format, and the
only save that is both read and written is one being resumed.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from qscope.core import directories
from qscope.core.paths import PYTHON_SUFFIXES
from qscope.game.worlds import BadInput
from qscope.game.worlds.maze.spec import MAZE_SUFFIXES

from . import recordings, saves
from .files import translate_os_errors, validate_writable

MAX_SIGNATURE_BYTES = 65536


class OutputFormat(NamedTuple):
    title: str
    suffixes: tuple[str, ...]
    signature_pattern: bytes  # a regular expression that matches the start of such a file


SAVE_FORMAT = OutputFormat("a Qscope save", (saves.SUFFIX,), rb'(?s).{8}\{.*"format": ?"qscope-save"')
TABLE_FORMAT = OutputFormat(
    "a CSV export", (".csv",), rb"episode,steps,episodes_in_row,|world,label,learner,seed,|.*,[qp]_.*,best\r?\n"
)
SUMMARY_FORMAT = OutputFormat("a comparison's table", (".csv",), rb"world,label,learner,seeds,")
PLOT_FORMAT = OutputFormat("a plot", (".png", ".svg", ".pdf"), rb"(?s)\x89PNG|%PDF|<\?xml.*<svg")
ONNX_FORMAT = OutputFormat("an ONNX export", (".onnx",), rb"(?s)\x08.\x12\x06qscope")
GRADES_FORMAT = OutputFormat("a table of grades", (".csv",), rb"(\xef\xbb\xbf)?file,passed,reason,[a-z_,]*\r?\n")
TRACE_FORMAT = OutputFormat("a trace", (".csv",), rb"episode_seed,step,")
PNG_FORMAT = OutputFormat("a PNG image", (".png",), rb"\x89PNG")
GIF_FORMAT = OutputFormat("a GIF", (".gif",), rb"GIF8")

# A save or a directory may have any other suffix, as `alpha0.5` has.
_RESERVED_SUFFIXES = {
    *(
        *SAVE_FORMAT.suffixes,
        *TABLE_FORMAT.suffixes,
        *PLOT_FORMAT.suffixes,
        *GIF_FORMAT.suffixes,
        *MAZE_SUFFIXES,
        recordings.SUFFIX,
        *PYTHON_SUFFIXES,
    ),
    *(".json", ".yaml", ".yml", ".md", ".html", ".tsv", ".xlsx", ".docx", ".jpg", ".jpeg", ".mp4", ".zip"),
    *(".npy", ".npz", ".pkl", ".pt", ".pth", ".onnx"),
}


def validate_outputs(outputs: Mapping[Path, OutputFormat]) -> None:
    """Raise BadInput if any path in `outputs` is unsafe for its format or is not writable."""
    for path, output_format in outputs.items():
        _validate_existing_content(path, output_format)
        _validate_suffix(path, output_format)
    for path in outputs:
        validate_writable(path)


def validate_save_path(output_path: Path | None) -> None:
    """Validate `output_path` for a save. If it is None, validate that the data directory is writable."""
    if output_path:
        validate_outputs({output_path: SAVE_FORMAT})
    else:
        validate_writable(directories.get_data_directory() / f"new{saves.SUFFIX}")


def validate_output_directory(directory: Path, outputs: Mapping[str, OutputFormat]) -> None:
    """Raise BadInput unless `directory` can be a directory and each of `outputs` can be written in it."""
    if not os.path.isdir(directory) and (os.path.exists(directory) or directory.suffix.lower() in _RESERVED_SUFFIXES):
        raise BadInput(f"{directory} names a file; name a directory for {' and '.join(list(outputs)[:2])}")
    validate_outputs({directory / name: output_format for name, output_format in outputs.items()})


def _validate_suffix(path: Path, output_format: OutputFormat) -> None:
    for name in (path, Path(os.path.realpath(path))):
        suffix = name.suffix.lower()
        if (
            suffix
            and suffix not in output_format.suffixes
            and (output_format is not SAVE_FORMAT or suffix in _RESERVED_SUFFIXES)
        ):
            raise BadInput(
                f"cannot write {output_format.title} as {name}; end its name with {' or '.join(output_format.suffixes)}"
            )


def _validate_existing_content(path: Path, output_format: OutputFormat) -> None:
    if not os.path.isfile(path):
        return
    with translate_os_errors("replace", path, "choose another name"), path.open("rb") as file:
        leading_bytes = file.read(MAX_SIGNATURE_BYTES)
    if leading_bytes and not re.match(
        output_format.signature_pattern, leading_bytes
    ):  # an empty file, as from mktemp, is safe to replace
        raise BadInput(f"will not replace {path}, which is not {output_format.title}; choose another name")
