"""A digest of users' code and of what it reads, to detect that a stored result is out of date."""

import ast
import dis
import hashlib
import importlib.machinery
import importlib.util
import io
import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from qscope.core.paths import PACKAGE_DIRECTORY, PYTHON_SUFFIXES, ROOT
from qscope.isolation.scripts.cells import ScriptError, parse_module

_CLASS_INTERNALS = ("__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__firstlineno__")
MAX_PATH_LENGTH = 1000


@cache
def _get_library_directories() -> tuple[Path, ...]:
    paths = sysconfig.get_paths()
    return tuple(Path(paths[name]).resolve() for name in ("stdlib", "platstdlib", "purelib", "platlib"))


@cache
def _is_installation_directory(directory: Path) -> bool:
    """Return whether `directory` holds installed packages, as one from `pip install --target` does."""
    is_site = directory.name in ("site-packages", "dist-packages")
    return is_site or (directory != Path.cwd() and any(directory.glob("*.dist-info/RECORD")))


def _is_library(module_name: str, path: str | Path | None) -> bool:
    """Return whether the module is Python's, Qscope's or an installed package's, and so is not edited by the user."""
    if module_name.partition(".")[0] in ("qscope", *sys.builtin_module_names):
        return True
    if not path:
        return False
    resolved = Path(path).resolve()
    if any(map(resolved.is_relative_to, _get_library_directories())):
        return True
    return any(map(_is_installation_directory, resolved.parents[: module_name.count(".") + 2]))


def _get_file_status(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class Fingerprint:
    """A hash of values, source files and their imports, and the files and environment variables that they name.

    Only string literals are followed: a path that is computed at run time is not covered.
    """

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._file_statuses: dict[Path, tuple[int, int] | None] = {}
        self._modules: set[tuple[str, Path]] = set()

    def get_digest(self) -> str:
        return self._hash.hexdigest()[:32]

    def is_current(self) -> bool:
        """Return whether every added file still has the same size and modification time."""
        return all(_get_file_status(path) == status for path, status in self._file_statuses.items())

    def add_value(self, value: Any) -> None:
        """Add the picklable `value`. User functions and classes are hashed by their code and their variables."""
        buffer = io.BytesIO()
        _CodePickler(buffer, self).dump(value)
        self._hash.update(buffer.getvalue())

    def add_file(self, path: Path, *, by_content: bool = True) -> None:
        """Add the file at `path` and any Python dependencies. Without `by_content`, add only its size and mtime."""
        path = path.resolve()
        if path in self._file_statuses:
            return
        status = _get_file_status(path)
        self._file_statuses[path] = status
        if not by_content:
            self._hash.update(repr((path, status)).encode())
            return
        with suppress(OSError), path.open("rb") as file:
            self._hash.update(hashlib.file_digest(file, "sha256").digest())
            if path.suffix.lower() in PYTHON_SUFFIXES:
                self._add_dependencies(path)

    def add_text(self, text: str, directory: Path) -> None:
        """Add the environment variable or the file, relative to `directory` or the working one, that `text` names."""
        if not 0 < len(text) < MAX_PATH_LENGTH:
            return
        with suppress(OSError, ValueError):
            self._hash.update(repr(os.environ.get(text)).encode())
            for path in (directory / os.path.expanduser(text), Path(text)):
                if path.is_file():
                    self.add_file(path)

    def add_named_files(self, value: Any) -> None:
        """Apply `add_text` to every string in the JSON `value`."""
        if isinstance(value, str):
            self.add_text(value, Path.cwd())
        elif isinstance(value, dict | list | tuple):
            for member in value.values() if isinstance(value, dict) else value:
                self.add_named_files(member)

    def add_module(self, name: str, directory: Path, *, include_submodules: bool = False) -> None:
        """Add the top-level package of module `name`, without importing it. `directory` is searched first.

        An installed package is hashed by its first file's mtime, or with `include_submodules` by every file's.
        """
        name = name.partition(".")[0]
        if (name, directory) in self._modules or not name:
            return
        self._modules.add((name, directory))
        spec = importlib.machinery.PathFinder.find_spec(name, [str(directory)])
        if not (spec and spec.origin):
            with suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(name) or spec
        if not spec:
            return
        paths = [Path(spec.origin)] if spec.origin and spec.has_location else []
        locations = [Path(location) for location in spec.submodule_search_locations or ()]
        is_library = _is_library(name, next(iter([*paths, *locations]), None))
        if include_submodules or not is_library:
            paths += sorted(path for location in locations for path in location.rglob("*.py"))
        for path in paths:
            self.add_file(path, by_content=not is_library)

    def _add_dependencies(self, path: Path) -> None:
        try:
            tree = parse_module(path, path.read_bytes())
        except (SyntaxError, ScriptError):
            return
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.add_module(alias.name, path.parent)
            elif isinstance(node, ast.ImportFrom):
                self.add_module(node.module or "", path.parent)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.add_text(node.value, path.parent)
                if ":" in node.value and node.value.replace(":", "_").replace(".", "_").isidentifier():
                    self.add_module(node.value.partition(":")[0], path.parent)  # an entry point, "module:Class"


@cache
def compute_runtime_digest() -> str:
    """Return a digest of Qscope's source and defaults, and of the libraries that a run's result depends on."""
    fingerprint = Fingerprint()
    sources = {
        path for directory in (PACKAGE_DIRECTORY, ROOT / "game", ROOT / "agents") for path in directory.rglob("*.py")
    }
    for path in sorted([*sources, *ROOT.glob("assets/defaults/*.toml")]):
        fingerprint.add_value(path.read_bytes())
    for name in ("qscope", "numpy", "numba", "torch", "gymnasium", "ale_py"):
        fingerprint.add_module(name, ROOT)
    return fingerprint.get_digest()


def _list_code_objects(code: CodeType) -> list[CodeType]:
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [code, *(inner for constant in nested for inner in _list_code_objects(constant))]


class _CodePickler(cloudpickle.Pickler):
    """A deterministic pickler for hashing. cloudpickle gives classes random ids, and pickles imported ones by name."""

    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint) -> None:
        super().__init__(file)
        self._fingerprint = fingerprint

    def persistent_id(self, value: Any) -> str | None:
        """Make the output independent of string interning and of the hash seed."""
        if isinstance(value, set | frozenset) and all(isinstance(member, str) for member in value):
            return sys.intern(repr(sorted(value)))
        return sys.intern(repr(value)) if type(value) is str else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return str, (), (value.co_code, value.co_consts, value.co_names, value.co_varnames)
        if not isinstance(value, ModuleType | FunctionType | type) or value is str:
            return NotImplemented
        module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
        path = getattr(sys.modules.get(module_name), "__file__", None)
        directory = Path(path).parent if path else Path.cwd()
        if _is_library(module_name, path):
            self._fingerprint.add_module(module_name, ROOT)
            closure = value.__closure__ if isinstance(value, FunctionType) else None
            return str, (), (module_name, getattr(value, "__qualname__", ""), closure)
        if isinstance(value, ModuleType):
            return str, (), {name: member for name, member in vars(value).items() if not name.startswith("__")}
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if name not in _CLASS_INTERNALS}
            return str, (), (value.__qualname__, value.__bases__, members)
        return str, (), self._describe_function(value, directory)

    def _describe_function(self, function: FunctionType, directory: Path) -> tuple[Any, ...]:
        variables = {}
        for code in _list_code_objects(function.__code__):
            for instruction in dis.get_instructions(code):
                argument = instruction.argval
                if instruction.opname == "IMPORT_NAME":
                    self._fingerprint.add_module(argument, directory)
                elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and argument in function.__globals__:
                    variables[argument] = function.__globals__[argument]
        inputs = [constant for code in _list_code_objects(function.__code__) for constant in code.co_consts]
        for text in (*inputs, *(function.__defaults__ or ()), *variables.values()):
            if isinstance(text, str | Path):
                self._fingerprint.add_text(str(text), directory)
        return function.__code__, function.__defaults__, function.__kwdefaults__, function.__closure__, variables
