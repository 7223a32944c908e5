"""The `compare` command: compare learners or hyperparameters on the same seeds."""

from argparse import Namespace

from qscope.api.comparison import ComparisonJob
from qscope.api.progress import handle_stop_signals
from qscope.core import directories
from qscope.export.comparisons import has_complete_comparison
from qscope.game.worlds import BadInput
from qscope.storage.files import release_path, reserve_unique_path, validate_writable
from qscope.storage.outputs import validate_output_directory

from . import EXIT_BAD_INPUT, EXIT_INTERRUPTED, EXIT_SUCCESS
from .console import flush_notes, print_json, print_line, print_note
from .flags import get_checkpoint_options, get_overrides


def _parse_vary_flags(texts: list[str]) -> dict[str, list[str]]:
    vary: dict[str, list[str]] = {}
    for text in texts:
        name, _, values_text = text.partition("=")
        values = [value for value in values_text.split(",") if value.strip()]
        if not values:
            raise BadInput(f"cannot read --vary {text!r}; write a setting and its values, as in alpha=0.1,0.5")
        vary.setdefault(name.strip().lower().replace("-", "_"), []).extend(values)
    return vary


def compare_learners(args: Namespace) -> int:
    """Run the comparison that `args` specifies, write its files, and return the exit status."""
    job = ComparisonJob(
        args.world,
        get_overrides(args),
        learners=args.learner,
        vary=_parse_vary_flags(args.vary),
        seeds=args.seeds,
        seed=args.seed,
        preset=args.preset,
        cores=args.cores,
        episodes=args.episodes,
        figure=args.figure,
        against=args.against,
        checkpoint_options=get_checkpoint_options(args),
    )
    if args.out:
        validate_output_directory(args.out, job.output_files)
    else:
        validate_writable(directories.get_data_directory() / "new comparison")
    flush_notes()
    with handle_stop_signals(is_cli=True) as cancel_token:  # a second signal does not interrupt writing the files
        comparison = job.execute(cancel_token)
        is_interrupted = comparison.count_runs("unfinished") > 0
        if is_interrupted and (not comparison.count_runs("seeds") or (args.out and has_complete_comparison(args.out))):
            print_note(f"interrupted; {args.out} is unchanged" if args.out else "interrupted before any run finished")
            job.release_cache(comparison)
            return EXIT_INTERRUPTED
        directory = args.out or reserve_unique_path(directories.get_data_directory(), "comparison", "")
        try:
            comparison.save(directory)
        finally:
            release_path(directory)
        job.release_cache(comparison)
    if args.json:
        results = comparison.results
        print_json({"world": comparison.world, "seeds": args.seeds, "results": results, "saved": str(directory)})
    else:
        print_line(f"{comparison}\nwrote the table, the curves and each best agent in {directory}")
    if is_interrupted:
        return EXIT_INTERRUPTED
    return EXIT_BAD_INPUT if comparison.count_runs("failed") else EXIT_SUCCESS
