"""Imports of optional dependencies."""

from importlib import import_module
from typing import Any

from .errors import BadInput


def import_optional(module: str, extra: str, feature: str) -> Any:
    """Import `module`, or raise BadInput saying that `feature` needs it from the package extra `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        package = module.replace("_", "-")
        raise BadInput(f"{feature} needs {package}, of the extra qscope[{extra}]; run: pip install {package}") from None
