"""The `train` command: train an agent without a window."""

import math
from argparse import Namespace
from dataclasses import asdict, astuple

from qscope.api.progress import handle_stop_signals
from qscope.api.training import TrainingJob
from qscope.core.errors import UserCodeError
from qscope.core.formatting import format_table
from qscope.storage.outputs import validate_save_path

from . import EXIT_INTERRUPTED, EXIT_SUCCESS
from .console import flush_notes, print_json, print_line, print_note, print_result
from .flags import get_new_run_options, get_overrides


def train_agent(args: Namespace) -> int:
    """Train the agent that `args` specifies, save the run, print the result, and return the exit status."""
    job = TrainingJob(
        args.world or args.world_name,
        get_overrides(args),
        get_new_run_options(args),
        resume=args.resume,
        out=args.out,
        episodes=args.episodes,
        tensorboard=args.tensorboard,
    )
    validate_save_path(args.out)
    flush_notes()
    with handle_stop_signals(is_cli=True) as cancel_token:
        try:
            train_result = job.execute(args.until_solved, cancel_token)
        except UserCodeError as error:
            if not cancel_token.is_cancelled:
                raise
            print_note(str(error))
            return EXIT_INTERRUPTED
        path = job.save_run()
    result = asdict(train_result) | {"saved": str(path)}
    curriculum = job.curriculum
    if math.isnan(train_result.score):  # the interruption left no time to evaluate it
        result["score"] = None
    if job.is_interrupted:
        print_note(f"interrupted at step {job.run.steps:,}; to resume: {job.format_resume_command(path)}")
    elif args.json and not args.out:
        print_note(f"saved as {path}")
    if args.json:
        print_json(result | ({"stages": [asdict(stage) for stage in curriculum.stages]} if curriculum else {}))
    else:
        if curriculum:
            print_line(format_table([("stage", "steps", "seconds", "solved"), *map(astuple, curriculum.stages)]) + "\n")
        print_result(result, as_json=False)
    return EXIT_INTERRUPTED if cancel_token.is_cancelled else EXIT_SUCCESS
