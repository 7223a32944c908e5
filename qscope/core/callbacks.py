"""Calls from compiled code back into Python."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_CALLBACK_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_double)


class Callback:
    """A C function pointer to a Python handler.

    Keep a reference to it while `address` may be called. No exception propagates through it, even KeyboardInterrupt.
    """

    def __init__(self, handler: Callable[[int, int, float], None]) -> None:
        self._pointer = _CALLBACK_TYPE(handler)
        self.address = ctypes.c_void_p.from_buffer(self._pointer).value or 0


@intrinsic
def call_python(context: Any, address: Any, array: Any, integer: Any, real: Any) -> tuple[Any, Callable[..., Any]]:
    """Call the Callback at `address` with a pointer to the data of `array`, `integer` and `real`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        pointer = context.make_array(array)(context, builder, arguments[1]).data
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, ir.IntType(64), ir.DoubleType()])
        builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), [pointer, *arguments[2:]])
        return context.get_dummy_value()

    return types.void(types.int64, array, types.int64, types.float64), generate_code
