"""The container format of saves and recordings: safetensors, with a file type, a version and a checksum."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field

from qscope.agents.common.policy import Arrays
from qscope.core.mdp import Array
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.registry import restore_world
from qscope.game.worlds.validation import validate_fields
from qscope.game.worlds.world_types import Origin

from .files import atomic_write, translate_os_errors

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 100_000_000
MAX_FILE_BYTES = 2**33
_CHECKSUM_KEY = b'"checksum":"'
_CHECKSUM_PLACEHOLDER = b"0" * 64


class HeaderModel(BaseModel):
    """The base of header models. Unknown fields are ignored, so adding a field needs no new format version."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


HeaderT = TypeVar("HeaderT", bound=HeaderModel)


class FileSummary(HeaderModel):
    """The metadata that a file listing displays."""

    world: str
    learner: str
    score: float | None
    steps: int = Field(ge=0)
    cost: float | None = None  # seconds of training, and plus one for each user intervention


class WorldHeader(HeaderModel):
    name: str
    settings: dict[str, Any]
    plan: dict[str, Any] | None = None
    listed: bool = True  # for a Munch board: whether its states are enumerated
    layout: dict[str, Any] = {}  # for a Gymnasium environment; absent in format version 1

    def restore_world(self, trusted_origin: Origin | None) -> World:
        return restore_world(dict(self), trusted_origin)


def create_corrupt_file_error(reason: str) -> BadInput:
    return BadInput(f"the file is corrupt ({reason}); use another copy")


@contextmanager
def prefix_errors_with_path(path: Path) -> Iterator[None]:
    """Prefix `path` to any BadInput from the block, and convert an OSError to BadInput."""
    with translate_os_errors("read", path, "check the path"):
        try:
            yield
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from None


def _compute_checksum(content: bytes, *extra_chunks: memoryview) -> tuple[int, bytes]:
    """Return the checksum's offset in `content`, and the SHA-256 of `content` and `extra_chunks` with it zeroed."""
    checksum_offset = content.find(_CHECKSUM_KEY) + len(_CHECKSUM_KEY)
    view = memoryview(content)
    digest = hashlib.sha256(view[:checksum_offset])
    for chunk in (
        memoryview(_CHECKSUM_PLACEHOLDER),
        view[checksum_offset + len(_CHECKSUM_PLACEHOLDER) :],
        *extra_chunks,
    ):
        digest.update(chunk)
    return checksum_offset, digest.hexdigest().encode()


def write_container(
    path: Path, file_type: str, summary: FileSummary, header: Mapping[str, Any], arrays: Arrays
) -> None:
    """Atomically write `summary`, `header` and `arrays` to `path` as a container of `file_type`."""
    metadata = {
        "format": f"qscope-{file_type}",
        "version": str(FORMAT_VERSION),
        "checksum": _CHECKSUM_PLACEHOLDER.decode(),
        "summary": summary.model_dump_json(),
        "header": json.dumps(header, separators=(",", ":")),
    }
    # The safetensors writer would make two more copies of a large table, and hold the GIL while copying.
    names = sorted(arrays, key=lambda name: -arrays[name].itemsize)  # widest first, so that each is aligned
    table: dict[str, Any] = {"__metadata__": metadata}
    end_offset = 0
    for name in names:
        array = arrays[name]
        end_offset += array.nbytes
        dtype_name = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        table[name] = {
            "dtype": dtype_name,
            "shape": array.shape,
            "data_offsets": (end_offset - array.nbytes, end_offset),
        }
    text = json.dumps(table, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    header_bytes = len(text).to_bytes(8, "little") + text
    if len(text) > MAX_HEADER_BYTES or len(header_bytes) + end_offset > MAX_FILE_BYTES:
        raise BadInput(f"{path} was not written: it would be over the limit of {MAX_FILE_BYTES >> 30} GiB")
    body = [np.ascontiguousarray(arrays[name]).data for name in names]
    checksum_offset, checksum = _compute_checksum(header_bytes, *body)
    with atomic_write(path) as file:
        file.writelines(
            [header_bytes[:checksum_offset], checksum, header_bytes[checksum_offset + len(checksum) :], *body]
        )


def _read_metadata(file: BinaryIO, file_type: str) -> dict[str, Any]:
    """Return the metadata of `file`, reading only its header. Raise BadInput unless it is a valid `file_type`."""
    size = os.fstat(file.fileno()).st_size
    prefix = file.read(9)
    header_length = int.from_bytes(prefix[:8], "little")
    wrong_format_error = BadInput(f"this is not a Qscope {file_type}; choose another file")
    if not size:
        raise BadInput("the file is empty; use another copy")
    if prefix[8:] != b"{" or not 0 < header_length <= MAX_HEADER_BYTES:
        raise wrong_format_error
    if 8 + header_length > size:
        raise create_corrupt_file_error("it is truncated")
    try:
        table = json.loads(b"{" + file.read(header_length - 1))
        metadata = dict(table.pop("__metadata__", {}))
        if metadata.get("format") != f"qscope-{file_type}":
            raise wrong_format_error
        if int(metadata["version"]) > FORMAT_VERSION:
            raise BadInput(
                f"it comes from a newer version of Qscope (format {int(metadata['version'])}); upgrade Qscope"
            )
        expected_size = 8 + header_length + max(int(entry["data_offsets"][1]) for entry in table.values())
    except BadInput:
        raise
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise create_corrupt_file_error("its header cannot be read") from None
    if size != expected_size or size > MAX_FILE_BYTES:
        raise create_corrupt_file_error("it is truncated" if size < expected_size else "it is too long")
    return metadata


def _parse_header(model: type[HeaderT], text: Any) -> HeaderT:
    try:
        return validate_fields(model, json.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise create_corrupt_file_error(str(error)) from None


def read_summary(path: Path, file_type: str) -> FileSummary:
    """Return the summary of the `file_type` container at `path`. Only the header is read and validated."""
    with path.open("rb") as file:
        return _parse_header(FileSummary, _read_metadata(file, file_type).get("summary"))


class _WorldOnlyHeader(HeaderModel):
    world: WorldHeader


def read_world_name(path: Path, file_type: str) -> str:
    with prefix_errors_with_path(path), path.open("rb") as file:
        return _parse_header(_WorldOnlyHeader, _read_metadata(file, file_type).get("header")).world.name


def read_container(path: Path, file_type: str, model: type[HeaderT]) -> tuple[HeaderT, dict[str, Array], int]:
    """Return the header as a `model`, the arrays and the format version of the `file_type` container at `path`."""
    with path.open("rb") as file:
        metadata = _read_metadata(file, file_type)
        file.seek(0)
        content = file.read()
    checksum_offset, checksum = _compute_checksum(content)
    if content[checksum_offset : checksum_offset + len(checksum)] != checksum:
        raise create_corrupt_file_error("its checksum is wrong")
    try:
        arrays = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, ValueError):  # KeyError: a dtype that numpy lacks
        raise create_corrupt_file_error("its arrays cannot be read") from None
    return _parse_header(model, metadata.get("header")), arrays, int(metadata["version"])
