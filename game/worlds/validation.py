"""Validation of user input, with one-line error messages."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from qscope.core.errors import BadInput

ModelT = TypeVar("ModelT", bound=BaseModel)
MAX_TEXT_BYTES = 1_000_000
# Names of some settings in the literature. `lambda` is a reserved word in Python.
SETTING_SYNONYMS = {"lambda": "trace", "kappa": "bonus", "discount": "gamma", "lr": "learning_rate", "n": "n_step"}


def find_closest_name(name: str, valid_names: Iterable[str], min_similarity: float = 0.6) -> str | None:
    """Return the synonym or closest match of `name` in `valid_names`, or None below `min_similarity`."""
    names = list(valid_names)
    if (canonical_name := SETTING_SYNONYMS.get(name.lower().rstrip("_"))) in names:
        return canonical_name
    return next(iter(difflib.get_close_matches(name, names, n=1, cutoff=min_similarity)), None)


def create_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> BadInput:
    """Return the error for an unknown `name` of `category`, with a suggestion from `valid_names`."""
    names = list(valid_names)
    closest_name = find_closest_name(str(name), names)
    hint = f"did you mean {closest_name}?" if closest_name else f"choose from {', '.join(names)}"
    return BadInput(f"unknown {category} {str(name)[:60]!r}; {hint}")


def validate_fields(model: type[ModelT], values: Mapping[str, Any]) -> ModelT:
    """Build `model` from `values`, or raise BadInput for the first invalid value."""
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        errors = failure.errors()
    # A misspelt name also leaves the right one missing; the misspelling is the cause.
    error = min(errors, key=lambda candidate: candidate["type"] != "extra_forbidden")
    location = ".".join(map(str, error["loc"]))
    if not location and isinstance(cause := error.get("ctx", {}).get("error"), BadInput):
        raise cause  # a model validator's own exception keeps its type
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    if error["type"] == "extra_forbidden":
        if len(error["loc"]) == 1:
            raise create_unknown_name_error("setting", location, model.model_fields)
        raise BadInput(f"unknown setting {location!r}; check its spelling and its section")
    if error["type"] == "missing":
        raise BadInput(f"{location} is missing")
    # the input is an entire TOML table
    if location and error["type"] == "value_error" and isinstance(error["input"], dict):
        raise BadInput(f"{location}: {reason}")
    raise BadInput(f"{location} cannot be {error['input']!r:.40}: {reason}" if location else reason)


def normalize_keys(table: Any, upper: bool = False) -> Any:
    """Return the dict `table` with its keys in lower case, or in `upper` case. Return any other value unchanged."""
    if not isinstance(table, dict):
        return table
    normalized = {(key.upper() if upper else key.lower()): value for key, value in table.items()}
    if len(normalized) < len(table):
        raise BadInput(f"two of {', '.join(table)} differ only in letter case; keep one")
    return normalized


def read_text(path: Path) -> str:
    """Return the content of the UTF-8 file `path`. Raise BadInput if it is unreadable or exceeds MAX_TEXT_BYTES."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise BadInput("the file is over the limit of 1 MB")
        return path.read_text(encoding="utf-8-sig").replace("\xa0", " ")  # non-breaking spaces come from pasted text
    except OSError as error:
        raise BadInput(f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput("the file is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = '; put text in straight quotes, as in "Cliff", and write true and false in lower case'
        message = f"{error}{hint}" if str(error).startswith("Invalid value") else str(error)
        raise BadInput(message) from None
