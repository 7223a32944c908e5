"""The `book` command: reproduce the textbook's figures as slides."""

from argparse import Namespace

from qscope.api.book import write_book_figures
from qscope.api.progress import handle_stop_signals
from qscope.core import directories

from . import EXIT_INTERRUPTED, EXIT_SUCCESS
from .console import print_line, print_note


def write_book_slides(args: Namespace) -> int:
    """Write the figures in `args.names`, and return the exit status."""
    output_directory = args.out or directories.get_data_directory() / "book"
    try:
        with handle_stop_signals(is_cli=True) as cancel_token:
            for path in write_book_figures(output_directory, args.names, args.format, cancel_token):
                print_line(f"wrote {path}")
    except KeyboardInterrupt:
        print_note("interrupted")
        return EXIT_INTERRUPTED
    return EXIT_SUCCESS
