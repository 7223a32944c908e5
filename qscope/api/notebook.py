"""Detect Jupyter and other IPython notebooks, and display images in them, without importing IPython."""

import sys
from collections.abc import Callable
from typing import Any


def get_notebook_shell() -> Any:
    """Return the IPython shell, or None outside a notebook."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if hasattr(shell, "kernel") else None


def show_in_notebook(displayed_object: Any, render_png: Callable[[], bytes]) -> None:
    """Display the image from `render_png` once, even if `displayed_object` is also the value of the current cell."""
    shell = get_notebook_shell()
    last_execution_count = None

    def display_once() -> None:
        nonlocal last_execution_count
        if last_execution_count != shell.execution_count:
            last_execution_count = shell.execution_count
            display = sys.modules["IPython"].display
            display.display(display.Image(render_png()))

    if shell:
        displayed_object._ipython_display_ = display_once
        display_once()
