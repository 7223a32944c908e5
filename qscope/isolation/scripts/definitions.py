"""Recognizing learners, environments and agents in a syntax tree, without running it."""

import ast
from collections.abc import Callable, Iterator
from typing import Literal

from qscope.core.learner_conventions import UPDATE_METHOD_NAMES, is_update_method
from qscope.core.output_parsing import OUTPUT_TYPES

Role = Literal["learner", "environment", "agent"]
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
ENV_FACTORY_NAME = "make_env"
MIN_TRANSITION_ARGUMENTS = 3  # a state, an action and a reward


def walk_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the descendants of `node`, without entering the functions and classes among them."""
    pending = list(ast.iter_child_nodes(node))[::-1]
    while pending:
        yield (child := pending.pop())
        if not isinstance(child, FunctionNode | ast.ClassDef | ast.Lambda):
            pending += list(ast.iter_child_nodes(child))[::-1]


def get_methods(class_node: ast.ClassDef) -> dict[str, FunctionNode]:
    """Return the methods that the body of `class_node` defines, by name."""
    return {node.name: node for node in walk_scope(class_node) if isinstance(node, FunctionNode)}


def get_bound_name(alias: ast.alias) -> str:
    """Return the variable that the import of `alias` binds."""
    return alias.asname or alias.name.partition(".")[0]


def has_env_base(class_node: ast.ClassDef) -> bool:
    """Return whether the name of a base of `class_node` ends in Env or Wrapper."""
    return any(ast.unparse(base).partition("[")[0].endswith(("Env", "Wrapper")) for base in class_node.bases)


def _is_env_class(class_node: ast.ClassDef) -> bool:
    return has_env_base(class_node) or {"step", "reset"} <= get_methods(class_node).keys()


def _is_learner_class(class_node: ast.ClassDef) -> bool:
    methods = get_methods(class_node)
    if "learn" in methods:
        return True
    if any(is_update_method(name, [item.arg for item in method.args.args]) for name, method in methods.items()):
        return True
    parameter_counts = [
        len(method.args.args) + len(method.args.kwonlyargs) - 1
        for name, method in methods.items()
        if name in UPDATE_METHOD_NAMES
    ]
    return not has_env_base(class_node) and max(parameter_counts, default=0) >= MIN_TRANSITION_ARGUMENTS


def _find_classes(module: ast.Module, is_match: Callable[[ast.ClassDef], bool]) -> dict[str, ast.ClassDef]:
    classes: dict[str, ast.ClassDef] = {}
    for node in walk_scope(module):
        if isinstance(node, ast.ClassDef) and (
            is_match(node) or any(ast.unparse(base) in classes for base in node.bases)
        ):
            classes[node.name] = node
    return classes


def find_learner_classes(module: ast.Module) -> dict[str, ast.ClassDef]:
    """Return the classes of `module` that have an update method, and their subclasses, by name."""
    return _find_classes(module, _is_learner_class)


def find_env_classes(module: ast.Module) -> dict[str, ast.ClassDef]:
    """Return the classes of `module` that have `reset` and `step` or an environment as a base, by name."""
    return _find_classes(module, _is_env_class)


def has_agent_function(module: ast.Module) -> bool:
    """Return whether `module` binds one of OUTPUT_TYPES by `def`, an import, a lambda or another function's name."""
    names: list[str] = []
    for node in walk_scope(module):
        if isinstance(node, FunctionNode):
            names.append(node.name)
        elif isinstance(node, ast.ImportFrom):
            names += map(get_bound_name, node.names)
    for node in module.body:
        if isinstance(node, ast.Assign):
            # A script's `q_values` is usually its table, and so are its `probabilities`.
            is_function = isinstance(node.value, ast.Lambda)
            names += [name for name in map(ast.unparse, node.targets) if is_function or name == "act"]
    return not set(names).isdisjoint(OUTPUT_TYPES)
