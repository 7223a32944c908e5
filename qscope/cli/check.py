"""The `check` command: diagnose errors in an environment, a learner, a level or a lesson."""

from argparse import Namespace
from dataclasses import asdict

from qscope.api import diagnostics

from . import EXIT_FAILURE, EXIT_SUCCESS
from .console import print_json, print_line
from .flags import get_overrides


def print_diagnosis(args: Namespace) -> int:
    """Diagnose `args.world` and print the findings. Return EXIT_FAILURE if there are any."""
    diagnosis = diagnostics.check(args.world, like=args.like, seconds=args.seconds, **get_overrides(args))
    if args.json:
        print_json({name: value for name, value in asdict(diagnosis).items() if name != "verdict"})
    else:
        print_line(repr(diagnosis))
    return EXIT_FAILURE if diagnosis.findings else EXIT_SUCCESS
