"""Loading a user's script or notebook in a worker, and locating an error in it."""

import importlib
import importlib.util
import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterable
from contextlib import suppress
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType

from qscope.core.paths import NOTEBOOK_SUFFIX, ROOT

from .activity import CallInterruptedError, timed_call
from .messages import Sources
from .notes import FileNote, report_note
from .scripts.cells import ScriptError, format_line, parse_cells
from .scripts.definitions import Role
from .scripts.execution import run_definitions
from .scripts.imports import find_imported_names, is_library_file
from .scripts.plan import Request

# With the separator, or a user's agents.py beside a checkout would count as Qscope's.
_QSCOPE_PREFIXES = tuple(f"{path}{os.sep}" for path in (Path(__file__).parents[1], ROOT / "game", ROOT / "agents"))

# It is imported by name, as a worker's other modules are, since it needs Gymnasium and few files need it.
_GYM_SUBSTITUTE_MODULE = "qscope.game.worlds.gymnasium.runtime.old_gym.modules"

# Every worker of one world or learner runs these versions, even if a file is edited after the first has read it.
pinned_sources: Sources = {}
unreported_sources: Sources = {}
# What the user's file takes from each module that it imports, by path. Any other module runs whole.
_import_requests: dict[str, Request] = {}


def _format_frame(path: str, line_number: int | None) -> str:
    if line_number and path.lower().endswith(NOTEBOOK_SUFFIX):
        with suppress(OSError, ScriptError):
            return f"{path}, {format_line(parse_cells(Path(path), _peek_source(Path(path))), line_number)}"
    return f"{path}, line {line_number}"


def format_location(frames: Iterable[tuple[str, int | None]]) -> str:
    """Return the innermost of `frames`, each a path and a line, that is the user's; failing that, a library's."""
    foreign_frames = [frame for frame in frames if not frame[0].startswith((*_QSCOPE_PREFIXES, "<string>"))]
    candidates = [frame for frame in foreign_frames if not is_library_file(frame[0])] or foreign_frames
    return _format_frame(*candidates[-1]) if candidates else ""


def format_user_error(error: BaseException) -> str:
    """Return `error` on one line, with the file and line that raised it."""
    if isinstance(error, ScriptError):
        return str(error)
    if isinstance(error, SyntaxError):
        return f"{_format_frame(str(error.filename), error.lineno)}: {type(error).__name__}: {error.msg}"
    type_name = "" if isinstance(error, CallInterruptedError) else type(error).__name__
    text = "it called exit()" if isinstance(error, SystemExit) and error.code is None else str(error)
    location = format_location((frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__))
    return ": ".join(filter(None, (location, type_name, " ".join(text.split()))))


def _pin_source(path: str) -> bytes:
    if path not in pinned_sources:
        pinned_sources[path] = unreported_sources[path] = Path(path).read_bytes()
    return pinned_sources[path]


def _peek_source(path: Path) -> bytes:
    """Return the content that `path` would run with. It is not pinned, since the file may never be imported."""
    return b"" if str(path).startswith(_QSCOPE_PREFIXES) else pinned_sources.get(str(path)) or path.read_bytes()


def _run_requested_code(path: Path, request: Request, module: ModuleType) -> None:
    is_first_load = str(path) not in pinned_sources  # of all the workers that share these sources
    content = _pin_source(str(path))
    if re.search(rb"\b(import|from) +gym\b", content) and not importlib.util.find_spec("gym"):
        importlib.import_module(_GYM_SUBSTITUTE_MODULE).install_gym_substitute()
    skipped_text = run_definitions(path, content, request, vars(module))
    if skipped_text and is_first_load:
        report_note(FileNote(path.name, skipped_text))


class _PinningLoader(machinery.SourceFileLoader):
    """A loader of pinned sources. It bypasses a user's .pyc files, which miss a same-size edit within one second."""

    def get_code(self, fullname: str) -> CodeType | None:
        if is_library_file(self.path) or self.path.startswith(_QSCOPE_PREFIXES):
            return super().get_code(fullname)
        return compile(_pin_source(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if self.path in _import_requests:
            _run_requested_code(Path(self.path), _import_requests[self.path], module)
        else:
            super().exec_module(module)


def install_pinning_loader() -> None:
    hook = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_PinningLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.clear()


@timed_call("its import")
def run_user_file(path: Path, role: Role, entry_name: str | None = None) -> ModuleType:
    """Run the script or notebook `path` as a module that is named for it and for its `role`.

    Training, plots and prompts are skipped, unless `entry_name`, or else any definition for `role`, depends on them.
    """
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    module = ModuleType(f"{path.stem}_{role}".replace(".", "_"))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with warnings.catch_warnings(action="ignore"):
        for module_path, imported_names in find_imported_names(path, _peek_source).items():
            if not str(module_path).startswith(_QSCOPE_PREFIXES):
                _import_requests[str(module_path)] = Request(role, path.parent, None, frozenset(imported_names))
        _run_requested_code(path, Request(role, path.parent, entry_name), module)
    return module
