"""The modules beside a user's file that it imports, directly or through each other, and the names that it uses."""

import ast
import importlib.util
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from qscope.core.output_parsing import OUTPUT_TYPES

from .cells import ScriptError, parse_module
from .definitions import get_bound_name

_LIBRARY_PREFIXES = (*(f"{path}{os.sep}" for path in (sys.prefix, sys.base_prefix)), "<")
ALL_NAMES = "*"
ENTRY_POINT_PATTERN = re.compile(r"([\w.]+):(\w+)")


def find_module_file(directory: Path, module_name: str) -> Path | None:
    """Return the source file of `module_name` under `directory`, or None."""
    base_path = directory.joinpath(*module_name.split("."))
    with suppress(OSError):  # the name is too long for a path
        return next(filter(Path.is_file, (base_path / "__init__.py", Path(f"{base_path}.py"))), None)
    return None


def is_library_file(path: str) -> bool:
    """Return whether `path` belongs to Python or to an installed package."""
    return path.startswith(_LIBRARY_PREFIXES) or f"{os.sep}site-packages{os.sep}" in path


def is_local_module(directory: Path, edits_import_path: bool, module_name: str) -> bool:
    """Return whether `module_name` is the user's own: it is in `directory`, or elsewhere outside the libraries.

    With `edits_import_path`, a module that cannot be found yet counts too.
    """
    top_name = module_name.partition(".")[0]
    if not top_name or find_module_file(directory, top_name) or any(directory.glob(f"{top_name}/*.py")):
        return True
    with suppress(ValueError):  # it is loaded, and has no spec
        spec = importlib.util.find_spec(top_name)
        return spec.has_location and not is_library_file(str(spec.origin)) if spec else edits_import_path
    return False


def _find_used_attributes(nodes: list[ast.AST], variable: str) -> set[str]:
    """Return the attributes that `nodes` access through `variable`, or ALL_NAMES if they use it in another way."""
    parents = {node.value: node for node in nodes if isinstance(node, ast.Attribute)}
    attributes = set()
    for node in nodes:
        if isinstance(node, ast.Name) and node.id == variable:
            parent = parents.get(node)
            if parent is None:
                return {ALL_NAMES}
            while parent:  # as in package.module.Class
                attributes.add(parent.attr)
                parent = parents.get(parent)
    return attributes


def _list_imports(module: ast.Module, path: Path, root: Path) -> Iterator[tuple[Path, str, set[str]]]:
    """Yield the directory, the module name and the used names of each import in `module`, the tree of `path`."""
    nodes = list(ast.walk(module))
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                if find_module_file(root, alias.name):
                    yield root, alias.name, _find_used_attributes(nodes, get_bound_name(alias))
        elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
            directory = path.parents[node.level - 1] if node.level else root
            for alias in node.names:
                if alias.name == "*":
                    variables = {name.id for name in nodes if isinstance(name, ast.Name)}
                    yield directory, node.module or "", variables.union(OUTPUT_TYPES)
                    continue
                yield directory, node.module or "", {alias.name}
                submodule_name = f"{node.module or ''}.{alias.name}"
                if find_module_file(directory, submodule_name):
                    yield directory, submodule_name, _find_used_attributes(nodes, get_bound_name(alias))
        elif isinstance(node, ast.Constant) and (match := ENTRY_POINT_PATTERN.fullmatch(str(node.value))):
            yield root, match[1], {match[2]}


def find_imported_names(path: Path, read_source: Callable[[Path], bytes] = Path.read_bytes) -> dict[Path, set[str]]:
    """Return the names that are used from each module under the directory of `path` that `path` depends on.

    `read_source` returns a file's content. A set contains ALL_NAMES if the module itself is used as a value.
    """
    used_names: defaultdict[Path, set[str]] = defaultdict(set)
    star_imports: list[tuple[Path, Path]] = []
    pending = [path]
    while pending:
        importer = pending.pop()
        try:
            module = parse_module(importer, read_source(importer))
        except (OSError, SyntaxError, ScriptError):  # running the file reports it
            continue
        has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(module))
        for directory, module_name, names in _list_imports(module, importer, path.parent):
            module_path = find_module_file(directory, module_name)
            if module_path is None or module_path == path:
                continue
            if module_path not in used_names:
                pending.append(module_path)
            used_names[module_path] |= names
            if has_star:
                star_imports.append((importer, module_path))
    for _ in star_imports:  # a chain of them exports the names of its last module
        for importer, module_path in star_imports:
            used_names[module_path] |= used_names.get(importer, set())
    return dict(used_names)
