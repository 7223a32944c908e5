"""Parsing of references to worlds, learners and agents in scripts and notebooks."""

import ast
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from qscope.core.learner_conventions import UPDATE_METHOD_NAMES
from qscope.core.paths import PYTHON_SUFFIXES
from qscope.isolation.scripts.cells import ScriptError, parse_module
from qscope.isolation.scripts.definitions import (
    ENV_FACTORY_NAME,
    FunctionNode,
    find_env_classes,
    find_learner_classes,
    has_agent_function,
    has_env_base,
)

PythonFileType = Literal["world", "learner", "agent"]
_REFERENCE_PATTERN = re.compile(
    rf"(.+(?:{'|'.join(map(re.escape, PYTHON_SUFFIXES))}))(?::\s*(\w+|[\w/.-]+-v\d+|\w+/\w+))?",
    re.IGNORECASE | re.DOTALL,
)


def parse_file_reference(name: str) -> tuple[Path, str | None] | None:
    """Return the path and class name if `name` has the form FILE.py[:Name] or FILE.ipynb[:Name], or else None."""
    match = _REFERENCE_PATTERN.fullmatch(name.strip())
    return (Path(os.path.realpath(os.path.expanduser(match[1]))), match[2]) if match else None


def refers_to_env(origin: str | os.PathLike[str], world_name: str, *, ignore_directory: bool = False) -> bool:
    """Return whether the file or id `origin` refers to the Gymnasium environment named `world_name`."""
    requested = parse_file_reference(os.fspath(origin))
    stored = parse_file_reference(world_name)
    if not (requested and stored):
        return world_name.startswith("gym:") and world_name == os.fspath(origin).strip()
    is_same_file = requested[0].name == stored[0].name if ignore_directory else requested[0] == stored[0]
    return is_same_file and requested[1] in (None, stored[1])


def _is_gymnasium_env(class_node: ast.ClassDef) -> bool:
    """Return whether `class_node` declares spaces or may inherit them, which a script's own grid world does not."""
    return has_env_base(class_node) or "observation_space" in ast.unparse(class_node)


def _find_file_types(module: ast.Module, entry_name: str | None) -> list[PythonFileType]:
    """Return the types of the definitions in `module`, or that of `entry_name`, in order of precedence."""
    learner_classes = find_learner_classes(module)
    env_classes = [node for name, node in find_env_classes(module).items() if name not in learner_classes]
    if entry_name:
        return ["learner" if entry_name in learner_classes else "world"]
    has_factory = any(isinstance(node, FunctionNode) and node.name == ENV_FACTORY_NAME for node in module.body)
    matches: dict[PythonFileType, object] = {
        "agent": has_agent_function(module),
        "world": any(map(_is_gymnasium_env, env_classes)) or (not learner_classes and (env_classes or has_factory)),
        "learner": learner_classes,
    }
    return [file_type for file_type, is_match in matches.items() if is_match]


def find_defined_types(path: Path, entry_name: str | None = None) -> list[PythonFileType]:
    """Return the types that the script or notebook `path`, or its `entry_name`, defines, without running it.

    Raise OSError, SyntaxError or ScriptError if it cannot be parsed.
    """
    return _find_file_types(parse_module(path, path.read_bytes()), entry_name)


def _guess_file_type(source: bytes) -> PythonFileType:
    """Return the type of a file with no recognized definition. Loading it as that type gives the best error."""
    if re.search(rb"(?m)^(def +)?(q_values|probabilities|act)\b", source):
        return "agent"
    if re.search(rb"def +(%b) *\(\s*self" % "|".join(UPDATE_METHOD_NAMES).encode(), source):
        return "learner"
    is_world = re.search(rb"def +(step|make_env) *\(|register\w*\(", source)
    return "world" if is_world or (b"gymnasium" in source and b".step(" not in source) else "agent"


def detect_python_file_type(
    name: str | os.PathLike[str], preferred: PythonFileType | None = None
) -> PythonFileType | None:
    """Return what the script or notebook `name` defines, or None if `name` is neither. It is not executed.

    Of several types, the result is `preferred`, or else the first of agent, world and learner.
    """
    reference = parse_file_reference(os.fspath(name))
    if reference is None:
        return None
    path, entry_name = reference
    file_types = []
    source = b""
    with suppress(OSError, SyntaxError, ScriptError):
        source = path.read_bytes() if path.is_file() else b""
        file_types = _find_file_types(parse_module(path, source), entry_name)
    if preferred in file_types:
        return preferred
    guess = _guess_file_type(source)
    return file_types[0] if file_types else "world" if entry_name and guess == "agent" else guess
