"""JIT compilation with numba, with a disk cache that is versioned by the source code."""

import hashlib
import logging
import os
import shutil
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from .errors import BadInput
from .mdp import Dynamics, is_terminal
from .paths import IS_CHECKOUT, ROOT

if numba.config.DISABLE_JIT:
    raise BadInput("NUMBA_DISABLE_JIT is set, but Qscope's learners run only as compiled code; unset it")

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_CACHE_VERSIONS = 8
# Compiled code reads none of the constants of these packages.
ADAPTER_PACKAGES = ("gymnasium", "runtime", "old_gym", "discovery", "atari", "user", "analysis")
PICKLE_TRAILER = b"\x94."  # the last bytes of every numba cache file
MIN_CACHE_BYTES = 64  # an index begins with numba's version, which is a short pickle of its own
# The loops allocate nothing, so they do without numba's reference counting, which would halve their speed.
_NO_ALLOCATION_OPTIONS = {"error_model": "numpy", "_nrt": False}
_VECTOR_TYPE = numba.float64[::1]
_DYNAMICS_SIGNATURES = (
    numba.void(_VECTOR_TYPE, _VECTOR_TYPE, _VECTOR_TYPE),
    numba.types.Tuple((numba.float64, numba.int64))(_VECTOR_TYPE, _VECTOR_TYPE, numba.int64, numba.float64),
    numba.int64(_VECTOR_TYPE, _VECTOR_TYPE),
)
_cache_directory_lock = threading.RLock()


@cache
def log_compilation_notice() -> None:
    """Log once that compilation has started, if stderr is a terminal."""
    if sys.stderr and sys.stderr.isatty():
        logging.getLogger("qscope").warning("compiling, which each learner and each kind of world needs once")


class _VersionedCache(FunctionCache):
    """A faster function cache: numba's initializes the compiler before a lookup, a third of a short command."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # numba resolves the cache directory here. Restore it afterwards for the user's own functions.
        with _cache_directory_lock:
            previous_directory = numba.config.CACHE_DIR
            numba.config.CACHE_DIR = str(get_cache_directory())
            try:
                super().__init__(function)
            finally:
                numba.config.CACHE_DIR = previous_directory

    def save_overload(self, signature: Any, result: Any) -> None:
        """Save under a file lock: concurrent saves of different signatures would share a file and load wrong code."""
        from filelock import FileLock

        with suppress(OSError), FileLock(get_cache_directory() / "save.lock"):
            super().save_overload(signature, result)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            if overload := self._load_overload(signature, context):
                return overload
        log_compilation_notice()
        return None


def _jit_with_cache(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = _VersionedCache(function)
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile `function`, which must not allocate. It releases the GIL, so that the window keeps rendering."""
    return _jit_with_cache(function, nogil=True, **_NO_ALLOCATION_OPTIONS)


def compiled_allocating(function: Function) -> Function:
    """Compile `function`, which may allocate arrays. It releases the GIL."""
    return _jit_with_cache(function, nogil=True, error_model="numpy")


def compiled_and_inlined(function: Function) -> Function:
    """Compile `function` for Python callers, and inline it into compiled callers."""
    return _jit_with_cache(function, forceinline=True, **_NO_ALLOCATION_OPTIONS)


def inlined(function: Function) -> Function:
    """Inline `function` into compiled callers. Python callers run it uncompiled."""
    return cast(Function, register_jitable(forceinline=True, **_NO_ALLOCATION_OPTIONS)(function))


inlined(is_terminal)  # registered here, since `qscope.core.mdp` does not import numba


def specialize_function(function: Any, *examples: Any) -> Callable[..., Any]:
    """Return `function` compiled for the types of `examples`, which avoids type dispatch on each call."""
    return function.compile(tuple(map(_get_numba_type, examples)))


def _get_numba_type(value: Any) -> Any:
    """Return the numba type of `value`. `numba.typeof` takes a millisecond on an actor's records."""
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types([*map(_get_numba_type, value)], type(value))
    if isinstance(value, np.ndarray) and value.flags.carray:
        return _get_array_type(value.dtype, value.ndim)
    return numba.typeof(value)


@cache
def _get_array_type(dtype: np.dtype[Any], ndim: int) -> Any:
    return numba.typeof(np.zeros((0,) * ndim, dtype))


def _compile_function_pointer(function: Callable[..., Any], signature: Any) -> Any:
    import numba.experimental.function_type  # noqa: F401 - registers function pointer types; slow to import

    pointer: Any = CFunc(function, (signature.args, signature.return_type), {}, dict(_NO_ALLOCATION_OPTIONS))
    pointer._cache = _VersionedCache(function)
    pointer.compile()
    # With numba's wrapper address protocol, a call that passes the pointer does not compare signatures in Python.
    pointer.__wrapper_address__ = pointer.address.__int__
    return pointer


@cache
def compile_dynamics(dynamics: Dynamics) -> Dynamics:
    """Compile `dynamics` to function pointers, so that one compiled learner works with every world."""
    return Dynamics(*map(_compile_function_pointer, dynamics, _DYNAMICS_SIGNATURES))


@cache
def compile_feature_function(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function`, which takes three vectors, to a function pointer."""
    return _compile_function_pointer(function, _DYNAMICS_SIGNATURES[0])


@cache
def compile_action_selector(function: Callable[..., int]) -> Callable[..., int]:
    """Compile `function`, which maps two vectors to an integer, to a function pointer."""
    return _compile_function_pointer(function, _DYNAMICS_SIGNATURES[2])


@cache
def get_cache_directory() -> Path:
    """Return the cache directory for the current version of the compiled source code.

    numba detects neither an edit to a function called from another file nor a change of bounds checking, and would keep
    running stale code.
    """
    version = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    core_paths = map(Path(__file__).with_name, ("jit.py", "callbacks.py", "mdp.py"))
    for path in sorted([*core_paths, *(ROOT / "agents").rglob("*.py"), *(ROOT / "game" / "worlds").rglob("*.py")]):
        source = path.read_bytes()
        if path.parent.name not in ADAPTER_PACKAGES or b"@compiled" in source or b"@inlined" in source:
            version.update(source)
    cache_root = ROOT / ".cache" if IS_CHECKOUT else platformdirs.user_cache_path("qscope", appauthor=False)
    directory = cache_root / f"numba-{version.hexdigest()[:16]}"
    if not directory.exists():
        for stale_directory in sorted(cache_root.glob("numba-*"), key=os.path.getmtime)[:-MAX_CACHE_VERSIONS]:
            shutil.rmtree(stale_directory, ignore_errors=True)
    remove_truncated_files(directory)
    return directory


def remove_truncated_files(directory: Path) -> None:
    """Delete the cache files in `directory` that a crash left empty or truncated.

    numba recompiles if a file is missing, but fails permanently on a truncated one.
    """
    for path in directory.glob("*/*.nb[ic]"):
        with suppress(OSError):  # another process may delete the file concurrently
            with path.open("rb", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - len(PICKLE_TRAILER), 0))
                is_complete = size >= MIN_CACHE_BYTES and file.read() == PICKLE_TRAILER
            if not is_complete:
                path.unlink()
