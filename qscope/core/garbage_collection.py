"""Exclusion of imported modules' objects from garbage collection."""

import gc
import sys
from typing import Any

_module_count = 0


def _freeze_new_modules(phase: str, info: dict[str, Any]) -> None:
    global _module_count
    if phase == "stop" and len(sys.modules) != _module_count:
        _module_count = len(sys.modules)
        gc.freeze()


def enable_import_freezing() -> None:
    """Call `gc.freeze` after each collection that follows a new import.

    torch, numba and matplotlib create hundreds of thousands of permanent objects. A full collection traverses them in
    0.1 s, which drops frames and occurs several times during a command's startup and exit. These libraries are imported
    lazily and on any thread, so their objects are frozen incrementally.
    """
    if _freeze_new_modules not in gc.callbacks:
        gc.callbacks.append(_freeze_new_modules)


def collect_frozen_garbage() -> None:
    """Run a full collection that includes frozen objects, among which are any that were live during an import."""
    was_frozen = gc.get_freeze_count() > 0
    gc.unfreeze()
    gc.collect()
    if was_frozen:
        gc.freeze()
