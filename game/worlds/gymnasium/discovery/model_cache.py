"""A disk cache of the transition models of Gymnasium's own environments, which can take many seconds to sample."""

import hashlib
import pickle
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import gymnasium
import numpy as np

from qscope.core.jit import get_cache_directory
from qscope.game.worlds.gymnasium.runtime.runner import EnvPool

T = TypeVar("T")
MIN_CACHED_SECONDS = 1


def _get_cache_path(pool: EnvPool, cache_key: object) -> Path | None:
    """Return the cache file for `pool` and `cache_key`, or None if the environment is not built into Gymnasium.

    Any other environment may depend on modules or files that change.
    """
    if not pool.is_builtin:
        return None
    digest = hashlib.sha256(repr((pool.first_env.spec, cache_key, gymnasium.__version__, np.__version__)).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return get_cache_directory() / f"table-{digest.hexdigest()[:32]}"


def load_or_discover(
    pool: EnvPool, cache_key: object, discover: Callable[[], T], is_cacheable: Callable[[T], bool]
) -> T:
    """Return the cached result for `pool` and `cache_key`, or call `discover`.

    A new result is cached if `is_cacheable` accepts it and it took over MIN_CACHED_SECONDS.
    """
    path = _get_cache_path(pool, cache_key)
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        if path:
            return pickle.loads(path.read_bytes())
    start_time = time.monotonic()
    result = discover()
    if path and is_cacheable(result) and time.monotonic() - start_time > MIN_CACHED_SECONDS:
        with suppress(OSError):
            temp_path = path.with_name(uuid.uuid4().hex)
            temp_path.write_bytes(pickle.dumps(result))
            temp_path.replace(path)
    return result
