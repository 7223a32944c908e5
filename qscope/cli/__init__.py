"""The command-line interface. Each command's module is imported only when that command runs."""

import importlib
import io
import os
import sys
from contextlib import closing

from qscope.api.display import SPLASH_SCREEN
from qscope.core import garbage_collection
from qscope.core.errors import BadInput
from qscope.core.paths import PYTHON_SUFFIXES
from qscope.core.signals import discard_output

from .base_parser import STANDALONE_FLAGS, WINDOW_COMMANDS, create_base_parser

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's arguments, and return its exit status."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # a user's environment may import it
    os.environ.pop("MPLBACKEND", None)  # plots need no backend, and Jupyter's fails to load outside a notebook
    os.environ["OMP_NUM_THREADS"] = "1"  # networks use one thread, so torch need not be configured on each call
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal's encoding may lack γ or a name's characters
    garbage_collection.enable_import_freezing()
    try:
        with closing(SPLASH_SCREEN):
            return _run_command(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # the reader closed the pipe, as `head` does; the final flush must not raise
        discard_output(sys.stdout.fileno())
        return EXIT_FAILURE


def _prepare_for_user_code(argv: list[str]) -> None:
    """If `argv` names user code, import its worker's modules on another core, and show any splash window at once."""
    if any(marker in argument.lower() for marker in (*PYTHON_SUFFIXES, "gym:") for argument in argv):
        from qscope.isolation.worker import preload_modules

        preload_modules(["qscope.game.worlds.gymnasium.factory"])
        if argv[0].lower() in WINDOW_COMMANDS and set(argv).isdisjoint(STANDALONE_FLAGS):
            SPLASH_SCREEN.show_message("Starting")


def _run_command(argv: list[str]) -> int:
    if argv and argv[0] in STANDALONE_FLAGS:
        create_base_parser()[0].parse_args(argv[:1])
    _prepare_for_user_code(argv)
    try:
        # These import numba, which is slow, so they must be inside the KeyboardInterrupt handler.
        from qscope.agents.common.learner import Diverged
        from qscope.api.progress import report_waits
        from qscope.isolation.options import use_worker_options

        from .console import capture_log_notes, print_note, redirect_user_output
        from .parser import parse_arguments, parse_worker_options
    except BadInput as error:
        print(f"qscope: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT
    try:
        with use_worker_options(*parse_worker_options(argv)), capture_log_notes(), report_waits():
            args = parse_arguments(argv)
            module_name, function_name = args.handler.split(".")
            with redirect_user_output():
                handler = getattr(importlib.import_module(f"{__name__}.{module_name}"), function_name)
                exit_status = handler(args)
            return EXIT_SUCCESS if exit_status is None else exit_status
    except BadInput as error:
        print_note(str(error))
        return EXIT_BAD_INPUT
    except Diverged as error:
        print_note(str(error))
        return EXIT_FAILURE
