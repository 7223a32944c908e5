"""Finding the files to grade under the paths that the user named."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from qscope.core.paths import PYTHON_SUFFIXES
from qscope.game.worlds import BadInput
from qscope.game.worlds.python_files import PythonFileType, find_defined_types
from qscope.isolation.scripts.cells import ScriptError, parse_module
from qscope.isolation.scripts.definitions import find_learner_classes
from qscope.isolation.scripts.imports import find_imported_names
from qscope.policies.stable_baselines.checkpoints import SUFFIX as ZIP_SUFFIX
from qscope.policies.stable_baselines.checkpoints import list_checkpoints

MAX_FILES = 10_000
GENERATED_DIRECTORIES = ("__pycache__", "__MACOSX")
MODEL_SUFFIXES = (".onnx", ".qscope", ZIP_SUFFIX)
# The names of classes that implement each reference algorithm, without underscores. The first match counts.
CLASS_NAME_PATTERNS = {
    "": re.compile(r"(?i:double|dyna|deep|dqn|lambda|nstep)"),
    "expected-sarsa": re.compile(r"(?i:exp(ected)?sarsa|^esarsa)"),
    "sarsa": re.compile(r"(?i:sarsa)"),
    "monte-carlo": re.compile(r"(?i:montecarlo)|MC"),
    "q-learning": re.compile(r"Q|(?i:qlearn)"),
}


class Submissions(NamedTuple):
    files: list[str]
    skipped: dict[str, str]  # the reason, by path


def _get_directory_skip_reason(directory: Path) -> str | None:
    if directory.name.startswith("."):
        return "hidden"
    if directory.name in GENERATED_DIRECTORIES:
        return "generated"
    if any(os.path.exists(directory / marker) for marker in ("pyvenv.cfg", "conda-meta")):
        return "a virtual environment"
    return "a link to a directory" if directory.is_symlink() else None


def _search_directory(root: Path, suffixes: tuple[str, ...], skipped: dict[str, str]) -> list[Path]:
    def record_error(error: OSError) -> None:
        skipped[str(error.filename)] = "unreadable"

    files: list[Path] = []
    for directory, subdirectories, names in os.walk(root, onerror=record_error):
        if not (subdirectories or names):
            skipped[directory] = "empty"
        for name in list(subdirectories):
            if reason := _get_directory_skip_reason(path := Path(directory, name)):
                skipped[str(path)] = reason
                subdirectories.remove(name)
        checkpoint_paths = list_checkpoints(Path(directory)) if ZIP_SUFFIX in suffixes else []
        for name in names:
            path = Path(directory, name)
            if name.startswith("."):
                skipped[str(path)] = "hidden"
            elif name.lower().endswith(suffixes) and (
                not name.lower().endswith(ZIP_SUFFIX) or path in checkpoint_paths
            ):
                files.append(path)
            else:
                skipped[str(path)] = "another file type"
        if len(files) > MAX_FILES:
            raise BadInput(f"{root} contains more than {MAX_FILES:,} files to grade, which is the limit")
    if not files:
        raise BadInput(f"{root} contains no {' or '.join(suffixes)} file")
    return sorted(files)


def _find_supporting_files(files: list[Path], file_type: PythonFileType) -> dict[Path, str]:
    """Return the reason why each of `files` that only supports another one, which defines `file_type`, is skipped."""
    is_definition: dict[Path, bool] = {}  # a file that cannot be parsed is left out, so it gets a row with its error
    for path in files:
        with suppress(OSError, SyntaxError, ScriptError):
            if path.suffix.lower() in PYTHON_SUFFIXES and path.is_file():
                is_definition[path] = file_type in find_defined_types(path)
    imports = {path: find_imported_names(path).keys() & is_definition.keys() for path in is_definition}
    importers = defaultdict(list)
    for path, imported_paths in imports.items():
        for imported_path in imported_paths:
            importers[imported_path].append(path)
    reasons = {}
    for path in is_definition:
        if is_definition[path]:
            is_abstract = re.search(rb"@(abc\.)?abstractmethod|raise NotImplementedError", path.read_bytes())
            if is_abstract and any(is_definition[importer] for importer in importers[path]):
                reasons[path] = "a base class of a submission"
        elif path.name == "__init__.py" or any(importer not in imports[path] for importer in importers[path]):
            reasons[path] = "a helper module"
        elif any(is_definition[imported_path] for imported_path in imports[path]):
            reasons[path] = "a script that imports a submission"
    return reasons


def find_learner_name(path: Path, reference_algorithm: str) -> str | None:
    """Return the learner class of `path` that is named for `reference_algorithm`, if others are named for others."""
    try:
        class_names = find_learner_classes(parse_module(path, path.read_bytes()))
    except (OSError, SyntaxError, ScriptError):  # loading the file reports it
        return None
    names_by_algorithm = defaultdict(list)
    for name in class_names:
        matches = [key for key, pattern in CLASS_NAME_PATTERNS.items() if pattern.search(name.replace("_", ""))]
        for algorithm in matches[:1]:
            names_by_algorithm[algorithm].append(name)
    names = names_by_algorithm.get(reference_algorithm, [])
    return names[0] if len(names) == 1 and len(names_by_algorithm) > 1 else None


def find_submissions(paths: Iterable[Path], file_type: PythonFileType) -> Submissions:
    """Return each file in `paths`, and the files under each directory that may be a `file_type` of their own."""
    suffixes = PYTHON_SUFFIXES + (MODEL_SUFFIXES if file_type == "agent" else ())
    files: list[Path] = []
    skipped: dict[str, str] = {}
    for path in paths:
        found_files = _search_directory(path, suffixes, skipped) if path.is_dir() else [path]
        reasons = _find_supporting_files(found_files, file_type) if path.is_dir() else {}
        skipped |= {str(file): reason for file, reason in reasons.items()}
        files += [file for file in found_files if file not in reasons]
        if len(files) > MAX_FILES:
            raise BadInput(f"there are over {MAX_FILES:,} files to grade, which is the limit")
    graded = {*files, *(parent for file in files for parent in file.parents)}
    return Submissions(
        list(dict.fromkeys(map(str, files))),
        {path: reason for path, reason in sorted(skipped.items()) if Path(path) not in graded},
    )
