"""What one statement or function reads, binds, changes and calls, by its syntax alone."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from .definitions import FunctionNode, get_bound_name, walk_scope
from .imports import ENTRY_POINT_PATTERN
from .names import ENV_METHODS, PURE_CALLS, SCALAR_ATTRIBUTES

LOCAL_SEPARATOR = "@"  # a local variable is NAME@SCOPE, so it differs from a global one and from another function's
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Call(NamedTuple):
    path: str  # as in "np.random.seed"
    root: str  # the variable that `path` starts with, or an empty string
    arguments: dict[int | str, set[str]]  # the variables that each argument may alias, by position or keyword
    is_opening_for_write: bool

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def is_method(self) -> bool:
        return "." in self.path


@dataclass
class Effects:
    """The direct effects of a top-level statement, or of a function's body."""

    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    stores: set[str] = field(default_factory=set)  # the variables whose item or attribute is assigned
    calls: list[Call] = field(default_factory=list)
    has_loop: bool = False
    # The variables that a variable may share an object with, and those that its value is computed from.
    aliases: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    inputs: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    functions: list["Function"] = field(default_factory=list)  # those that it defines, methods too


class Function(NamedTuple):
    name: str
    class_name: str  # empty unless it is a method
    parameters: list[str]
    effects: Effects


def _get_call_path(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_get_call_path(node.value)}.{node.attr}"
    if isinstance(node, ast.Subscript | ast.Call):
        return _get_call_path(node.value if isinstance(node, ast.Subscript) else node.func)
    return node.id if isinstance(node, ast.Name) else ""


def _list_parameters(arguments: ast.arguments) -> list[str]:
    parameters = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [parameter.arg for parameter in parameters if parameter]


def _find_local_names(function: FunctionNode | ast.Lambda) -> set[str]:
    local_names = set(_list_parameters(function.args))
    global_names = set()
    for node in walk_scope(function):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            local_names.add(node.id)
        elif isinstance(node, ast.alias):
            local_names.add(get_bound_name(node))
        elif isinstance(node, ast.Global):
            global_names.update(node.names)
    return local_names - global_names


class _Collector:
    """Adds the effects of nodes to `effects`. The methods of a class share one `scope`, and so one `self`."""

    def __init__(self, effects: Effects, scope: str, local_names: Iterable[str] = ()) -> None:
        self._effects = effects
        self._scope = scope
        self._local_names = frozenset(local_names)

    def _qualify(self, name: str) -> str:
        return f"{name}{LOCAL_SEPARATOR}{self._scope}" if name in self._local_names else name

    def _get_root(self, node: ast.expr) -> str:
        return self._qualify(_get_call_path(node).partition(".")[0])

    def _find_aliases(self, value: ast.AST) -> set[str]:
        """Return the variables that the result of `value` may share a mutable object with."""
        aliases = set()
        pending = [value]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name):
                aliases.add(self._qualify(node.id))
            elif isinstance(node, ast.Subscript):
                pending.append(node.value)
            elif isinstance(node, ast.BinOp):  # of containers, it keeps their members
                pending += [side for side in (node.left, node.right) if isinstance(side, ast.List | ast.Call)]
            elif not (
                isinstance(node, ast.Compare | ast.UnaryOp | ast.JoinedStr)
                or (isinstance(node, ast.Attribute) and node.attr in SCALAR_ATTRIBUTES)
                or (isinstance(node, ast.Call) and self._returns_new_value(node))
            ):
                pending += ast.iter_child_nodes(node)
        return aliases

    @staticmethod
    def _returns_new_value(call: ast.Call) -> bool:
        name = _get_call_path(call.func).rpartition(".")[2]
        return name in PURE_CALLS or (name in ENV_METHODS and isinstance(call.func, ast.Attribute))

    def _add_assignment(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List | ast.Starred):
            for member in getattr(target, "elts", None) or ast.iter_child_nodes(target):
                if isinstance(member, ast.expr):
                    self._add_assignment(member, value)
            return
        variable = self._get_root(target)
        self._effects.aliases[variable] |= self._find_aliases(value)
        self._effects.inputs[variable] |= collect_effects(value, self._scope, self._local_names).reads

    def _add_call(self, node: ast.Call) -> None:
        values: dict[int | str, ast.expr] = dict(enumerate(node.args))
        values |= {keyword.arg or "**": keyword.value for keyword in node.keywords}
        path = _get_call_path(node.func)
        is_opening_for_write = path.rpartition(".")[2] == "open" and any(
            isinstance(value, ast.Constant) and value.value in ("w", "wb", "w+", "a", "ab", "a+", "x")
            for value in values.values()
        )
        arguments = {key: self._find_aliases(value) for key, value in values.items()}
        self._effects.calls.append(Call(path, self._get_root(node.func), arguments, is_opening_for_write))

    def _add_function(self, node: FunctionNode, class_name: str) -> None:
        body_collector = _Collector(Effects(), self._scope, self._local_names | _find_local_names(node))
        body_collector.add_nodes(node.body)
        parameters = [body_collector._qualify(name) for name in _list_parameters(node.args)]
        for parameter in parameters:
            body_collector._effects.aliases[parameter] |= self._find_aliases(node.args)  # its default
        for statement in walk_scope(node):
            if isinstance(statement, ast.Return) and not class_name:
                body_collector._effects.aliases[node.name] |= body_collector._find_aliases(statement)
        self._effects.functions += body_collector._effects.functions
        self._effects.functions.append(Function(node.name, class_name, parameters, body_collector._effects))
        self.add_nodes([*node.decorator_list, node.args, *filter(None, [node.returns])])

    def _add_class(self, node: ast.ClassDef) -> None:
        self.add_nodes([*node.decorator_list, *node.bases, *node.keywords])
        body_collector = _Collector(Effects(), self._scope, self._local_names)
        for statement in node.body:
            if isinstance(statement, FunctionNode):
                body_collector._add_function(statement, node.name)
            else:
                body_collector.add_nodes([statement])
        self._effects.reads |= body_collector._effects.reads
        self._effects.calls += body_collector._effects.calls
        self._effects.functions += body_collector._effects.functions

    def add_nodes(self, nodes: Iterable[ast.AST]) -> None:
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if isinstance(node, FunctionNode | ast.ClassDef):
                self._effects.binds.add(self._qualify(node.name))
                if isinstance(node, ast.ClassDef):
                    self._add_class(node)
                else:
                    self._add_function(node, "")
            elif isinstance(node, ast.Lambda):  # it may be called at once, as a sort key is
                self.add_nodes([node.args])
                self._enter_scope(_find_local_names(node)).add_nodes([node.body])
            elif isinstance(node, _COMPREHENSIONS):
                targets = [name for generator in node.generators for name in ast.walk(generator.target)]
                self.add_nodes([node.generators[0].iter])
                self._effects.has_loop = True
                inner_collector = self._enter_scope(name.id for name in targets if isinstance(name, ast.Name))
                inner_collector.add_nodes(ast.iter_child_nodes(node))
            else:
                self._add_node(node)
                pending += ast.iter_child_nodes(node)

    def _enter_scope(self, local_names: Iterable[str]) -> "_Collector":
        return _Collector(self._effects, self._scope, self._local_names.union(local_names))

    def _add_node(self, node: ast.AST) -> None:
        effects = self._effects
        effects.has_loop |= isinstance(node, ast.For | ast.While)
        match node:
            case ast.Name(name, ast.Load()):
                effects.reads.add(self._qualify(name))
            case ast.Name(name):
                effects.binds.add(self._qualify(name))
            case ast.alias():
                effects.binds.add(self._qualify(get_bound_name(node)))
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                effects.stores.add(self._get_root(node))
            case ast.AugAssign(ast.Name(name)):  # it changes an array or a list in place
                effects.reads.add(self._qualify(name))
                effects.stores.add(self._qualify(name))
            case ast.Assign(targets, value):
                for target in targets:
                    self._add_assignment(target, value)
            case (
                ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.NamedExpr(target, value)
                | ast.For(target, value)
                | ast.comprehension(target, value)
                | ast.withitem(value, ast.expr() as target)
            ):
                self._add_assignment(target, value)
            case ast.Call():
                self._add_call(node)
            case ast.Constant(str(text)) if entry_point := ENTRY_POINT_PATTERN.fullmatch(text):
                effects.reads.add(entry_point[2])


def collect_effects(node: ast.AST, scope: str, local_names: Iterable[str] = ()) -> Effects:
    """Return the effects of `node`. `scope` qualifies its local variables, of which `local_names` already exist."""
    effects = Effects()
    _Collector(effects, scope, local_names).add_nodes([node])
    return effects
