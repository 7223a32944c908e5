"""The attributes, globals and literals that methods use, found in their bytecode, which needs no source file."""

import dis
import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


@dataclass
class CodeUsage:
    loads: Counter[str] = field(default_factory=Counter)  # attributes of `self`, including methods
    appends: Counter[str] = field(default_factory=Counter)  # those loads that are followed by `.append`
    stores: set[str] = field(default_factory=set)  # assigned attributes of any object, and assigned globals
    global_names: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # every attribute and global name
    keys: set[str] = field(default_factory=set)  # string constants
    literals: set[float] = field(default_factory=set)


def list_definitions(cls: type, name: str) -> list[FunctionType]:
    """Return the Python functions that define the method or property `name` of `cls`, most derived first."""
    members = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
    functions = [
        member.fget if isinstance(member, property) else getattr(member, "__func__", member) for member in members
    ]
    return [inspect.unwrap(function) for function in functions if isinstance(function, FunctionType)]


def list_methods(cls: type) -> dict[str, list[inspect.Parameter]]:
    """Return the parameters of each public or private method of `cls`, without `self`."""
    methods = {}
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        if not name.startswith("__") and isinstance(member, FunctionType | staticmethod | classmethod):
            parameters = list(inspect.signature(getattr(cls, name)).parameters.values())
            methods[name] = parameters[1:] if isinstance(member, FunctionType) else parameters
    return methods


def get_global_variables(cls: type) -> dict[str, Any]:
    """Return the global variables of the first method that `cls` or a base defines in a file."""
    return next((function.__globals__ for function in list_source_functions(cls)), {})


def list_source_functions(cls: type) -> list[FunctionType]:
    """Return the methods of `cls`, most derived first, except those that a dataclass generates."""
    return [
        function
        for base in cls.__mro__
        for function in vars(base).values()
        if isinstance(function, FunctionType) and function.__globals__.get("__name__") == base.__module__
        if function.__code__.co_filename != "<string>"
    ]


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _is_self_load(instruction: dis.Instruction) -> bool:
    variable = (
        instruction.argval[-1] if isinstance(instruction.argval, tuple) and instruction.argval else instruction.argval
    )
    return ("LOAD_FAST" in instruction.opname or instruction.opname == "LOAD_DEREF") and variable == "self"


def _add_code(usage: CodeUsage, code: CodeType) -> None:
    usage.names.update(code.co_names)
    usage.keys.update(constant for constant in code.co_consts if type(constant) is str)
    usage.literals.update(constant for constant in code.co_consts if type(constant) is float)
    instructions = [item for item in dis.get_instructions(code) if item.opname not in ("COPY", "EXTENDED_ARG")]
    for previous, current, following in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if current.opname in _ATTRIBUTE_LOADS and _is_self_load(previous):
            usage.loads[current.argval] += 1
            usage.appends[current.argval] += following.opname in _ATTRIBUTE_LOADS and following.argval == "append"
    usage.stores.update(item.argval for item in instructions if item.opname in ("STORE_ATTR", "STORE_GLOBAL"))
    usage.global_names.update(item.argval for item in instructions if item.opname == "LOAD_GLOBAL")


def trace_usage(cls: type, method_names: Iterable[str]) -> CodeUsage:
    """Return what `method_names` of `cls` use, including through the methods and same-file functions that they call."""
    usage = CodeUsage()
    base_names = {"super", *(base.__name__ for base in cls.__mro__[1:])}
    pending = [function for name in method_names for function in list_definitions(cls, name)[:1]]
    visited: set[FunctionType] = set()
    while pending:
        function = pending.pop()
        if function in visited:
            continue
        visited.add(function)
        for code in _walk_code(function.__code__):
            _add_code(usage, code)
            if base_names.intersection(code.co_names):
                pending += [definition for name in code.co_names for definition in list_definitions(cls, name)]
            callees = (function.__globals__.get(name) for name in usage.global_names.intersection(code.co_names))
            pending += [
                callee
                for callee in callees
                if isinstance(callee, FunctionType) and callee.__globals__ is function.__globals__
            ]
        pending += [definition for name in usage.loads for definition in list_definitions(cls, name)[:1]]
    return usage
