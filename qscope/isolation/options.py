"""The options that apply to every worker process: `--call-timeout` and `--cores`."""

import math
import numbers
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from qscope.core.errors import BadInput

DEFAULT_CALL_TIMEOUT = 120.0
MAX_CORES = 1024


@dataclass(frozen=True)
class WorkerOptions:
    call_timeout: float = DEFAULT_CALL_TIMEOUT  # the limit, in seconds, on one call of the user's code
    cores: int | None = None  # how many workers share a batch of environments; None chooses by the step time


_stack = [WorkerOptions()]  # shared by all threads, since the window's threads serve one command


def get_worker_options() -> WorkerOptions:
    return _stack[-1]


def get_cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def use_worker_options(call_timeout: float | None = None, cores: int | None = None) -> Iterator[None]:
    """Override each option that is not None, or raise BadInput if it is out of range."""
    if call_timeout is not None and not (isinstance(call_timeout, numbers.Real) and 0 < call_timeout <= math.inf):
        raise BadInput(f"call_timeout cannot be {call_timeout!r:.40}: it must be a number of seconds above 0")
    if cores is not None and not (isinstance(cores, numbers.Integral) and 1 <= cores <= MAX_CORES):
        raise BadInput(f"cores cannot be {cores!r:.40}: it must be an integer from 1 to {MAX_CORES}")
    current = get_worker_options()
    options = replace(current, call_timeout=call_timeout or current.call_timeout, cores=cores or current.cores)
    _stack.append(options)
    try:
        yield
    finally:
        _stack[:] = [entry for entry in _stack if entry is not options]
