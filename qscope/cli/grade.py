"""The `grade` command: grade learners or agents into a CSV file."""

from argparse import Namespace

from qscope.api import grading
from qscope.core import directories
from qscope.storage.files import release_path, reserve_unique_path

from . import EXIT_INTERRUPTED, EXIT_SUCCESS
from .console import print_json, print_line
from .flags import get_overrides


def grade_submissions(args: Namespace) -> int:
    """Grade `args.files`, write the results, and return the exit status."""
    output_path = args.out or reserve_unique_path(directories.get_data_directory(), "marks", ".csv")
    try:
        results = grading.grade_files(
            args.files,
            args.like,
            args.world_name,
            output_path,
            args.seconds,
            get_overrides(args),
            trust=args.trust,
            is_cli=True,
        )
    finally:
        release_path(output_path)
    if args.json:
        print_json({"marks": results, "skipped": results.skipped, "saved": str(output_path)})
    else:
        print_line(f"{sum(result['passed'] for result in results)} of {len(results)} passed; wrote {output_path}")
    return EXIT_INTERRUPTED if results.interrupted else EXIT_SUCCESS
