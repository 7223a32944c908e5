"""Copying a user's learner, with the variables of its classes and its module."""

import io
import os
import pickle
import sys
import threading
from contextlib import suppress
from operator import attrgetter
from types import FunctionType, GeneratorType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle

from .spec import LearnerSpec

_SHARED_TYPES = (
    type,
    ModuleType,
    io.IOBase,
    GeneratorType,
    threading.Thread,
    type(threading.Lock()),
    type(threading.RLock()),
)
_shared_objects: dict[int, Any] = {}  # objects that copies share with their original, by id
_initial_variables: WeakKeyDictionary[LearnerSpec, bytes] = WeakKeyDictionary()


def _get_shared_object(pid: int, key: int) -> Any:
    """Return the shared object `key`, or None if process `pid`, which owned it, is not this process."""
    return _shared_objects[key] if pid == os.getpid() else None


def _is_importable(obj: Any) -> bool:
    if isinstance(obj, ModuleType):
        return sys.modules.get(obj.__name__) is obj
    module_name = getattr(obj, "__module__", "__main__")
    with suppress(KeyError, AttributeError):
        if module_name == "builtins" and isinstance(obj, type):  # cloudpickle knows those that have no name there
            return True
        return module_name != "__main__" and attrgetter(obj.__qualname__)(sys.modules[module_name]) is obj
    return False


class _Pickler(cloudpickle.Pickler):
    """A pickler whose output is read only where the same code is loaded, and never from a file."""

    def reducer_override(self, obj: Any) -> Any:
        is_named_function = isinstance(obj, FunctionType) and "<" not in obj.__qualname__
        if (isinstance(obj, _SHARED_TYPES) or is_named_function) and not _is_importable(obj):
            _shared_objects[id(obj)] = obj
            return _get_shared_object, (os.getpid(), id(obj))
        return super().reducer_override(obj)


class _GilReleasingBuffer(io.BytesIO):
    """A buffer with Python-level methods, so that the UI thread gets the GIL while a large table is copied."""

    def write(self, data: Any) -> int:
        return super().write(data)

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size)


def pickle_object(obj: Any) -> bytes:
    buffer = _GilReleasingBuffer()
    _Pickler(buffer).dump(obj)
    return buffer.getvalue()


def get_namespaces(learner_spec: LearnerSpec) -> list[Any]:
    classes = [
        base_class for base_class in learner_spec.cls.__mro__ if base_class.__module__ == learner_spec.cls.__module__
    ]
    return [*classes, *filter(None, [learner_spec.module])]


def _get_data_variables(learner_spec: LearnerSpec) -> dict[tuple[int, str], Any]:
    """Return the data variables of the classes and module of `learner_spec`, by namespace index and name."""
    return {
        (index, name): value
        for index, namespace in enumerate(get_namespaces(learner_spec))
        for name, value in vars(namespace).items()
        if not (name.startswith(("__", "_abc_")) or callable(value) or hasattr(value, "__get__"))
        and not isinstance(value, _SHARED_TYPES)
    }


def copy_initial_variables(learner_spec: LearnerSpec) -> dict[tuple[int, str], Any]:
    if learner_spec not in _initial_variables:
        copyable = {}
        for key, value in _get_data_variables(learner_spec).items():
            with suppress(Exception):  # such as a plot window, which is not learned state
                pickle.loads(pickle_object(value))
                copyable[key] = value
        _initial_variables[learner_spec] = pickle_object(copyable)
    return pickle.loads(_initial_variables[learner_spec])


def unpickle_object(pickled: Any) -> Any:
    return pickle.load(_GilReleasingBuffer(pickled))
