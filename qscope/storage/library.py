"""List, rename and delete the files in the data directory."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from qscope.core import directories
from qscope.game.worlds import BadInput
from qscope.game.worlds.maze.files import read_map_spec
from qscope.game.worlds.maze.spec import MAZE_SUFFIXES
from qscope.game.worlds.python_files import detect_python_file_type
from qscope.game.worlds.validation import read_text

from . import autosaves, container, recordings, saves
from .files import list_newest_first, release_path, reserve_path, sanitize_file_name, translate_os_errors

FileType = Literal["save", "autosave", "recording", "maze", "agent", "learner", "world", "lesson", "level"]

_TYPE_BY_DIRECTORY: dict[str, FileType] = {"lessons": "lesson", "levels": "level"}
_TYPE_BY_SUFFIX: dict[str, FileType] = {
    saves.SUFFIX: "save",
    recordings.SUFFIX: "recording",
    **dict.fromkeys(MAZE_SUFFIXES, "maze"),
    ".onnx": "agent",
    ".zip": "agent",
}


@dataclass(frozen=True)
class FileInfo:
    path: Path
    name: str
    file_type: FileType
    world: str = ""
    learner: str = ""  # for a recording, the player's name
    score: float | None = None
    steps: int | None = None
    modified_time: float = 0.0
    error: str | None = None


def detect_toml_file_type(path: Path) -> Literal["lesson", "level"] | None:
    """Return the type of the TOML file at `path` from its table headers alone, so an invalid file keeps its type."""
    with suppress(BadInput):
        text = read_text(path) if path.suffix.lower() == ".toml" else ""
        if heading := re.search(r"(?im)^[ \t]*\[+[ \t]*(part|play|beat|train)\b", text):
            return "lesson" if heading[1].lower() == "part" else "level"
    return None


def _detect_file_type(path: Path) -> FileType | None:
    if path.parent == autosaves.get_autosave_directory() and autosaves.FILE_NAME_PATTERN.fullmatch(path.name):
        return "autosave"
    directory_type = (
        _TYPE_BY_DIRECTORY.get(path.parent.name) if path.parent.parent == directories.get_data_directory() else None
    )
    if path.suffix.lower() == ".toml":
        return detect_toml_file_type(path) or directory_type or "maze"
    if directory_type:
        return None
    return _TYPE_BY_SUFFIX.get(path.suffix.lower()) or detect_python_file_type(path)


def _load_details(file_info: FileInfo) -> FileInfo:
    if file_info.file_type in ("agent", "learner", "world", "lesson", "level"):
        return file_info
    try:
        if file_info.file_type == "maze":
            return replace(file_info, world=read_map_spec(file_info.path).name)
        with translate_os_errors("read", file_info.path):
            file_type = recordings.FILE_TYPE if file_info.file_type == "recording" else saves.FILE_TYPE
            summary = container.read_summary(file_info.path, file_type)
        return replace(
            file_info, world=summary.world, learner=summary.learner, score=summary.score, steps=summary.steps
        )
    except BadInput as error:
        return replace(file_info, error=str(error).removeprefix(f"{file_info.path}: "))


def read_file_info(path: Path) -> FileInfo | None:
    """Return the metadata of the file at `path`, or None if Qscope does not support its type."""
    modified_time = path.stat().st_mtime
    file_type = _detect_file_type(path)
    name = "Autosave" if file_type == "autosave" else path.stem.encode(errors="replace").decode()
    return _load_details(FileInfo(path, name, file_type, modified_time=modified_time)) if file_type else None


def list_files() -> list[FileInfo]:
    """Return the user's files, newest first. Only headers are read, so other corruption is detected on opening."""
    file_infos: list[FileInfo] = []
    search_directories = (
        directories.get_data_directory(),
        autosaves.get_autosave_directory(),
        *(directories.get_data_directory() / name for name in _TYPE_BY_DIRECTORY),
    )
    for file in list_newest_first(path for directory in search_directories for path in directory.glob("[!.]*")):
        with suppress(OSError):
            file_infos += filter(None, [read_file_info(file.path)])
    # A CSV that does not parse as a maze is an export or another table, so it is omitted.
    return [file_info for file_info in file_infos if not (file_info.error and file_info.path.suffix.lower() == ".csv")]


def rename_file(file_info: FileInfo, new_name: str) -> Path:
    """Rename the file of `file_info` to `new_name` without overwriting another file, and return the new path.

    An autosave moves to the data directory, where it is never evicted.
    """
    if not new_name.strip():
        raise BadInput("the new name is empty; type one")
    directory = file_info.path.parent
    suffix = file_info.path.suffix
    directory = directories.get_data_directory() if directory == autosaves.get_autosave_directory() else directory
    path = directory / f"{sanitize_file_name(new_name.strip().removesuffix(suffix))}{suffix}"
    with translate_os_errors("rename", file_info.path):
        # On a case-insensitive file system, a name that differs only in case collides with the file itself.
        if not reserve_path(path) and not (path.exists() and path.samefile(file_info.path)):
            raise BadInput(f"there is already a file named {path.name}; choose another name")
        try:
            return file_info.path.rename(path)
        finally:
            release_path(path)


def delete_file(file_info: FileInfo) -> None:
    with translate_os_errors("delete", file_info.path):
        file_info.path.unlink(missing_ok=True)
