"""The `export` command: write a save's contents as files for other tools."""

from argparse import Namespace

from qscope.api.export import EXPORT_FILE_TYPES, resolve_export_paths, write_export
from qscope.api.resume import load_run_state

from .console import print_line


def export_save(args: Namespace) -> None:
    """Write each export of `args.save` that `args` requests."""
    run_state = load_run_state(args.save, args.world_name, args.learner)
    requested_paths = {export_type: getattr(args, export_type) for export_type in EXPORT_FILE_TYPES}
    for export_type, path in resolve_export_paths(requested_paths, args.save).items():
        write_export(export_type, path, run_state, args.show)
        print_line(f"wrote {path}")
