"""What the source file of a learner class shows: the values that it passes, and when it calls which method."""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from qscope.core.learner_conventions import CONFIG_CLASS, matches_pattern

from .code_usage import get_global_variables, list_source_functions

_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
_LOOPS = (ast.For, ast.While)
_PURE_FUNCTIONS = {"int": int, "float": float, "min": min, "max": max, "dict": dict}


class UnknownValueError(Exception):
    """The value of an expression does not follow from the file without running it."""


def _is_config_class(value: object) -> bool:
    """Return whether `value` is a class that by its name only holds settings."""
    return isinstance(value, type) and matches_pattern(value.__name__, CONFIG_CLASS)


def parse_function(function: Callable[..., Any]) -> ast.Module:
    """Return the syntax tree of `function`, which is empty if its source is unavailable."""
    with suppress(OSError, TypeError, SyntaxError):
        return ast.parse(textwrap.dedent(inspect.getsource(function)))
    return ast.Module([], [])


def list_assignments(tree: ast.AST) -> list[tuple[ast.expr, ast.expr]]:
    """Return the target and the value of each assignment in `tree`, with tuples unpacked."""
    pairs: list[tuple[ast.expr, ast.expr]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    pairs += zip(target.elts, node.value.elts, strict=False)
                else:
                    pairs.append((target, node.value))
    return pairs


def _get_receiver(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[0]


class Script:
    """The syntax tree of the file that defines a class, including the statements that were not run."""

    def __init__(self, cls: type) -> None:
        self._variables = get_global_variables(cls)
        self._tree = ast.Module([], [])
        for function in list_source_functions(cls)[:1]:
            with suppress(SyntaxError, ValueError):
                self._tree = ast.parse("".join(linecache.getlines(function.__code__.co_filename)).lstrip("\ufeff"))
        self._parents = {child: node for node in ast.walk(self._tree) for child in ast.iter_child_nodes(node)}
        self._assigned_values = dict(list_assignments(self._tree))

    def _list_ancestors(self, node: ast.AST, types: tuple[type, ...]) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            if isinstance(node, types):
                yield node

    def _find_ancestor(self, node: ast.AST, types: tuple[type, ...]) -> ast.AST | None:
        return next(self._list_ancestors(node, types), None)

    def find_calls(self, name: str) -> list[ast.Call]:
        """Return the calls of the class, function or method `name`."""
        return [
            node
            for node in self._parents
            if isinstance(node, ast.Call) and name in (getattr(node.func, "id", None), getattr(node.func, "attr", None))
        ]

    def is_called_in_loop(self, name: str) -> bool:
        return any(self._find_ancestor(call, _LOOPS) for call in self.find_calls(name))

    def is_called_beside(self, name: str, other_name: str) -> bool:
        """Return whether the innermost loop around a call of `other_name` also calls `name` unconditionally."""
        loops = {self._find_ancestor(call, _LOOPS) for call in self.find_calls(other_name)} - {None}
        return any(self._find_ancestor(call, (*_LOOPS, ast.If)) in loops for call in self.find_calls(name))

    def is_called_per_episode(self, name: str, update_name: str) -> bool:
        """Return whether `name` is called unconditionally in the loop that encloses the loop around `update_name`."""
        step_loops = filter(None, (self._find_ancestor(call, _LOOPS) for call in self.find_calls(update_name)))
        loops = {self._find_ancestor(loop, _LOOPS) for loop in step_loops} - {None}
        receivers = set(map(_get_receiver, self.find_calls(update_name)))
        calls = [call for call in self.find_calls(name) if _get_receiver(call) in receivers]
        return any(self._find_ancestor(call, (*_LOOPS, ast.If)) in loops for call in calls)

    def is_called_with_none(self, name: str) -> bool:
        """Return whether a call of `name` has None as a positional argument."""
        arguments = [argument for call in self.find_calls(name) for argument in call.args]
        return any(isinstance(argument, ast.Constant) and argument.value is None for argument in arguments)

    def is_result_stored(self, name: str) -> bool:
        """Return whether the file assigns the result of `name` to an item, as in `q[s, a] = name(…)`."""
        calls = self.find_calls(name)
        return any(
            isinstance(target, ast.Subscript) and value in calls for target, value in self._assigned_values.items()
        )

    def is_result_discarded(self, name: str) -> bool:
        """Return whether a call of `name` is a statement of its own."""
        return any(isinstance(self._parents[call], ast.Expr) for call in self.find_calls(name))

    def list_scheduled_attributes(self) -> set[str]:
        """Return the attributes to which a loop assigns a value that is not a constant."""
        return {
            node.attr
            for node in self._parents
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if self._find_ancestor(node, _LOOPS) and not isinstance(self._assigned_values.get(node), ast.Constant)
        }

    def find_arguments(self, name: str, parameter_names: Sequence[str]) -> dict[str, Any]:
        """Return the value of each of `parameter_names` to which every call of `name` gives the same known value."""
        calls = self.find_calls(name)
        values: dict[str, list[Any]] = {parameter: [] for parameter in parameter_names}
        for call in calls:
            is_starred = any(isinstance(argument, ast.Starred) for argument in call.args)
            expressions = {} if is_starred else dict(zip(parameter_names, call.args, strict=False))
            expressions |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
            for parameter in expressions.keys() & values.keys():
                with suppress(UnknownValueError):
                    values[parameter].append(self.evaluate(expressions[parameter]))
        return {
            parameter: found[0]
            for parameter, found in values.items()
            if found and len(found) == len(calls) and len(set(map(repr, found))) == 1
        }

    def evaluate(self, expression: ast.expr, local_variables: Mapping[str, Any] | None = None) -> Any:
        """Return the value of `expression`, in which `local_variables` come first, or raise UnknownValueError.

        It calls no function of the user's, except the constructor of a configuration class.
        """
        variables = dict(local_variables or {})
        for node in ast.walk(expression):
            if isinstance(node, ast.Call):
                name = getattr(node.func, "id", "")
                is_pure = name in _PURE_FUNCTIONS or getattr(node.func, "attr", None) == "get"
                if not (is_pure or _is_config_class(self._variables.get(name))):
                    raise UnknownValueError
            elif isinstance(node, ast.Name) and node.id not in variables and node.id not in _PURE_FUNCTIONS:
                variables[node.id] = self._evaluate_variable(node)
        try:
            return eval(compile(ast.Expression(expression), "<string>", "eval"), {**_PURE_FUNCTIONS, **variables})
        except Exception:
            raise UnknownValueError from None

    def _evaluate_variable(self, variable: ast.Name) -> Any:
        for depth, scope in enumerate(self._list_ancestors(variable, _SCOPES)):
            bindings = [
                node
                for node in ast.walk(scope)
                if (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)) or isinstance(node, ast.arg)
                if getattr(node, "id", getattr(node, "arg", None)) == variable.id
                if self._find_ancestor(node, _SCOPES) is scope
            ]
            if not bindings:
                continue
            if depth == 0:  # the statements of its own scope run in order
                earlier_bindings = [node for node in bindings if node.lineno < variable.lineno]
                bindings = sorted(earlier_bindings, key=lambda node: node.lineno)[-1:]
            if len(bindings) != 1 or bindings[0] not in self._assigned_values:
                raise UnknownValueError
            try:
                return self.evaluate(self._assigned_values[bindings[0]])
            except UnknownValueError:
                if scope is not self._tree:
                    raise
        if variable.id not in self._variables:
            raise UnknownValueError
        return self._variables[variable.id]
