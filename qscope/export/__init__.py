"""Writers of tables, plots, GIFs and ONNX models for other tools. Each may be called from any thread."""

from collections.abc import Callable

ProgressCallback = Callable[[float], None]  # receives the fraction done; raising cancels and leaves no file


def ignore_progress(fraction: float) -> None:
    """Discard `fraction`. This is the default ProgressCallback."""
