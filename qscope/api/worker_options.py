"""The keywords `call_timeout` and `cores`, which the functions of the API share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from qscope.isolation.options import use_worker_options

from .progress import report_waits

Function = TypeVar("Function", bound=Callable[..., Any])


def accepts_worker_options(function: Function) -> Function:
    """Decorate `function` to apply the worker options in its `**settings`, and to report its long waits."""
    has_own_cores = "cores" in inspect.signature(function).parameters

    @wraps(function)
    def call_with_options(*args: Any, **kwargs: Any) -> Any:
        cores = None if has_own_cores else kwargs.pop("cores", None)
        with use_worker_options(kwargs.pop("call_timeout", None), cores), report_waits(kwargs.get("progress", True)):
            return function(*args, **kwargs)

    return cast(Function, call_with_options)
