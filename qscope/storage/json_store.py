"""Small JSON files in the data directory, which several processes may update concurrently."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from qscope.core import directories

from .files import atomic_write, reserve_unique_path, translate_os_errors

ModelT = TypeVar("ModelT", bound=BaseModel)
LOCK_TIMEOUT_SECONDS = 10


class JsonStore(Generic[ModelT]):
    """A pydantic model that is persisted as a JSON file, and updated under a file lock."""

    def __init__(
        self, name: str, model: type[ModelT], report_warning: Callable[[str], object] = lambda text: None
    ) -> None:
        self._name = name
        self._model = model
        self._report_warning = report_warning

    @property
    def _path(self) -> Path:
        return directories.get_data_directory() / f"{self._name}.json"

    def _load_model(self) -> tuple[ModelT, bytes | None]:
        """Return the model of the file's valid fields, and the file's bytes if any part of it is invalid."""
        try:
            content = self._path.read_bytes()
        except FileNotFoundError:
            return self._model(), None
        values: Any = None
        try:
            values = json.loads(content)
            return self._model.model_validate(values), None
        except ValidationError as validation_error:
            invalid_names = {error["loc"][0] for error in validation_error.errors() if error["loc"]}
            valid_values = (
                {name: value for name, value in values.items() if name not in invalid_names} if invalid_names else {}
            )
            return self._model.model_validate(valid_values), content
        except (ValueError, RecursionError):
            return self._model(), content

    def read(self) -> ModelT:
        """Return the stored model. A corrupt file is backed up immediately, so that the user gets a warning."""
        with suppress(OSError, ValueError):  # a later `update` reports the error
            value, corrupt_content = self._load_model()
            return value if corrupt_content is None else self.update(lambda unchanged: unchanged)
        return self._model()

    def update(self, transform: Callable[[ModelT], ModelT]) -> ModelT:
        """Apply `transform` to the model now on disk, preserving other processes' changes, and return the result."""
        path = self._path
        with translate_os_errors("write", path), FileLock(path.with_name(f".{path.name}.lock"), LOCK_TIMEOUT_SECONDS):
            value, corrupt_content = self._load_model()
            if corrupt_content is not None:
                backup_path = reserve_unique_path(
                    path.parent, f"{self._name} damaged {time.strftime('%Y-%m-%d')}", ".json"
                )
                with atomic_write(backup_path) as file:
                    file.write(corrupt_content)
                self._report_warning(f"{path.name} was corrupt, and is backed up as “{backup_path.name}”.")
            with atomic_write(path) as file:
                value = transform(value)
                file.write(value.model_dump_json(indent=2).encode())
        return value
