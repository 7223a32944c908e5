"""Reproducible use of torch, whatever global state the caller has set."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from qscope.core.mdp import Array


@contextmanager
def isolate_torch() -> Iterator[None]:
    """Run on one thread, with gradients and without autocast, whatever the caller's torch state; then restore it.

    One thread is fastest for small nets, is bit-reproducible, and never starts OpenMP's pool, which does not survive
    a fork. The default dtype and device need no isolation, because every tensor is created with explicit ones.
    """
    thread_count = torch.get_num_threads()
    if thread_count != 1:
        torch.set_num_threads(1)
    try:
        if torch.is_grad_enabled() and not (torch.is_inference_mode_enabled() or torch.is_autocast_enabled("cpu")):
            yield
        else:
            with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
                yield
    finally:
        if thread_count != 1:
            torch.set_num_threads(thread_count)


def copy_to_tensor(array: Array) -> Tensor:
    """Return a copy of `array` in memory that torch has aligned, since alignment can change a result's last bit."""
    return torch.from_numpy(array).clone()
