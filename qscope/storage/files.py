"""Atomic file writes, path reservations and safe file names."""

import itertools
import os
import re
import sys
import time
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from qscope.game.worlds import BadInput

MAX_NAME_BYTES = 180  # file systems allow 255; the rest is for a number, a suffix and the reservation suffix
TEMP_SUFFIX = ".qscope-scrap"
MAX_TEMP_AGE_SECONDS = 24 * 3600
REPLACE_RETRY_DELAYS_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, *[0.5] * 20)
_FORBIDDEN_CHARACTERS = re.compile(r'[/\\:*?"<>|\x00-\x1f\x7f\ud800-\udfff]')
_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)


@contextmanager
def translate_os_errors(action: str, path: Path, hint: str = "") -> Iterator[None]:
    """Convert an OSError to a one-line BadInput that names `action` and `path` and ends with `hint`."""
    try:
        yield
    except OSError as error:
        hint_suffix = f"; {hint}" if hint else ""
        raise BadInput(f"cannot {action} {path}: {error.strerror or error}{hint_suffix}") from None


@contextmanager
def _use_temp_sibling(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the resolved `path` and a temporary sibling path, which is deleted on exit."""
    with translate_os_errors("write", path, "choose another location"):
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise BadInput(f"cannot write {path}: it is a directory or a device; name a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise BadInput(f"cannot write {path}: it is read-only; choose another name")
        target.parent.mkdir(parents=True, exist_ok=True)
        temp_path = target.with_name(f".{uuid.uuid4().hex}{TEMP_SUFFIX}")
        try:
            yield target, temp_path
        finally:
            with suppress(OSError):
                temp_path.unlink()


def _replace_file(source: Path, target: Path) -> None:
    """Move `source` over `target`. Retry on Windows, where it fails while another process has either file open."""
    for delay in REPLACE_RETRY_DELAYS_SECONDS if sys.platform == "win32" else ():
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(delay)
        else:
            return
    source.replace(target)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` only after it is completely written and synced to disk."""
    try:
        with _use_temp_sibling(path) as (target, temp_path):
            with temp_path.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace_file(temp_path, target)
    finally:
        release_path(path)


def validate_writable(path: Path) -> None:
    """Raise BadInput if `atomic_write` could not write `path`. Call it before long work."""
    with _use_temp_sibling(path) as (_, temp_path):
        temp_path.touch()


def sanitize_file_name(text: str) -> str:
    """Return `text` as a single file name that is valid on every platform."""
    name = _FORBIDDEN_CHARACTERS.sub("_", unicodedata.normalize("NFC", " ".join(text.replace(": ", " ").split())))
    name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore").strip(". ")
    return f"_{name}" if _WINDOWS_DEVICE_PATTERN.fullmatch(name) else name or "untitled"


def _get_reservation_path(path: Path) -> Path:
    return path.parent / f".{path.name}{TEMP_SUFFIX}"


def reserve_path(path: Path) -> bool:
    """Reserve `path` against other processes until it is written or released. Return False if it is taken.

    The reservation is a hidden sibling file, so failed work leaves no empty file at `path`.
    """
    with translate_os_errors("write", path, "choose another location"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            _get_reservation_path(path).touch(exist_ok=False)
        except FileExistsError:
            return False
    if os.path.lexists(path):
        release_path(path)
        return False
    return True


def release_path(path: Path) -> None:
    """Remove the reservation of `path`, if there is one."""
    with suppress(OSError):
        _get_reservation_path(path).unlink()


def reserve_unique_path(directory: Path, name: str, suffix: str) -> Path:
    """Reserve and return the first unused path in `directory` among `name`, `name 2` and so on, with `suffix`."""
    stem = sanitize_file_name(name)
    stems = itertools.chain([stem], (f"{stem} {number}" for number in itertools.count(2)))
    paths = (directory / f"{candidate}{suffix}" for candidate in stems)
    return next(filter(reserve_path, paths))


class FileStat(NamedTuple):
    modified_time: float
    size_bytes: int
    path: Path


def list_newest_first(paths: Iterable[Path]) -> list[FileStat]:
    """Return the FileStat of each regular file in `paths`, newest first."""
    file_stats = []
    for path in paths:
        with suppress(OSError):  # another process may just have removed it
            if path.is_file():
                file_stats.append(FileStat(path.stat().st_mtime, path.stat().st_size, path))
    return sorted(file_stats, reverse=True)


def remove_stale_temp_files(directory: Path) -> None:
    """Delete the temporary and reservation files in `directory` that are older than MAX_TEMP_AGE_SECONDS."""
    for path in directory.glob(f".*{TEMP_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > MAX_TEMP_AGE_SECONDS:
                path.unlink()
