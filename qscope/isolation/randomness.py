"""Control the global random number generators around a call of the user's code, so that a seed is reproducible."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import bit_generator

from .server import is_worker_process
from .waiting import poll_scopes

LOCK_POLL_SECONDS = 0.05
_locks = [threading.RLock()]


class RngState(NamedTuple):
    """The state of `random`, of `numpy.random`, and optionally of torch's generator."""

    python: Any
    numpy: Any
    torch: Any = None

    @classmethod
    def capture(cls, with_torch: bool) -> "RngState":
        torch = sys.modules["torch"].get_rng_state().numpy() if with_torch else None
        return cls(random.getstate(), np.random.get_state(), torch)

    @classmethod
    def from_seed(cls, seed: int, with_torch: bool = False) -> "RngState":
        torch = sys.modules["torch"].Generator().manual_seed(seed).get_state().numpy() if with_torch else None
        return cls(random.Random(seed).getstate(), np.random.RandomState(seed % 2**32).get_state(), torch)

    def install(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        if self.torch is not None:
            sys.modules["torch"].set_rng_state(sys.modules["torch"].tensor(self.torch))


@contextmanager
def use_rng_state(state: RngState) -> Iterator[None]:
    """Install `state`, and restore the caller's afterwards. One thread at a time may do so."""
    while not (lock := _locks[0]).acquire(timeout=LOCK_POLL_SECONDS):
        poll_scopes()
    try:
        outer_state = RngState.capture(state.torch is not None)
        state.install()
        try:
            yield
        finally:
            outer_state.install()
    finally:
        lock.release()


def replace_rng_lock() -> None:
    """At shutdown, let other threads use the generators that a hung class in this process holds."""
    _locks[0] = threading.RLock()


class UnseededGeneratorError(Exception):
    """The user's code created a generator with no seed, which only a worker process can make repeatable."""


@contextmanager
def _replace_entropy(seed: int) -> Iterator[None]:
    entropy = random.Random(seed)
    original_seed = random.Random.seed
    original_randbits = bit_generator.randbits  # type: ignore[attr-defined]

    def seed_generator(generator: random.Random, a: Any = None, version: int = 2) -> None:
        original_seed(generator, entropy.getrandbits(64) if a is None else a, version)

    bit_generator.randbits = entropy.getrandbits  # type: ignore[attr-defined]
    random.Random.seed = seed_generator  # type: ignore[assignment]
    try:
        yield
    finally:
        bit_generator.randbits = original_randbits  # type: ignore[attr-defined]
        random.Random.seed = original_seed  # type: ignore[method-assign]


@contextmanager
def _reject_entropy() -> Iterator[None]:
    """Raise UnseededGeneratorError on exit if the block created a generator from system entropy.

    Detection uses a profile function, which observes only the calling thread and patches nothing.
    """
    entropy_calls: list[str] = []

    def inspect_call(frame: FrameType, event: str, argument: object) -> None:
        code = frame.f_code
        if event == "call" and (
            code is random.SystemRandom.getrandbits.__code__
            or (code is random.Random.seed.__code__ and frame.f_locals["a"] is None)
        ):
            entropy_calls.append(code.co_name)

    outer_profiler: Any = sys.getprofile()
    sys.setprofile(inspect_call)
    try:
        yield
    finally:
        if hasattr(outer_profiler, "enable"):  # cProfile
            outer_profiler.enable()
        else:
            sys.setprofile(outer_profiler)
    if entropy_calls:
        raise UnseededGeneratorError


@contextmanager
def seed_new_generators(seed: int, *, verify: bool = True) -> Iterator[None]:
    """Make generators that are created with no seed, as by `default_rng()`, follow from `seed`.

    The caller's own process is never patched. There, with `verify`, such a generator raises UnseededGeneratorError.
    """
    if is_worker_process():
        with _replace_entropy(seed):
            yield
    elif verify:
        with _reject_entropy():
            yield
    else:
        yield
