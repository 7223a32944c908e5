"""Describe how an old Gym environment was read, and the changes that would port it to Gymnasium."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium

from qscope.game.worlds.gymnasium.runtime.wrappers import is_gym_class, is_library_code, is_wrapper, iterate_layers

from .adapter import OldGymAdapter, accepts_arguments, has_parameter, uses_gym
from .core import DiscreteEnv
from .modules import NUMPY_ALIASES
from .results import TRUNCATION_KEY

MAX_EXPRESSION_LENGTH = 60
GENERATOR_METHODS = {"randint": "integers", "rand": "random", "randn": "standard_normal", "random_sample": "random"}
_GLOBAL_DRAW_PATTERN = re.compile(r"(?<![\w.])((?:np\.|numpy\.)?random\.(?!seed|default_rng)[a-z_]+)\(")


class PortingReport(NamedTuple):
    note: str  # one line on how the environment was read
    changes: str  # every change for Gymnasium


def _read_source(value: Any) -> str:
    try:
        return textwrap.dedent(inspect.getsource(value))
    except (OSError, TypeError):  # it was typed into an interpreter
        return ""


def _list_return_statements(method: Any) -> list[ast.Return]:
    """Return the return statements of `method` in source order, or [] if its source is unavailable."""
    try:
        nodes = ast.walk(ast.parse(_read_source(method)))
    except SyntaxError:
        return []
    return sorted((node for node in nodes if isinstance(node, ast.Return)), key=lambda node: node.lineno)


def _list_returned_expressions(method: Any) -> list[str]:
    """Return the source of each value in the last return statement of `method`, or [] if that is unavailable."""
    statements = _list_return_statements(method)
    value = statements[-1].value if statements else None
    if value is None or len(ast.unparse(value)) > MAX_EXPRESSION_LENGTH:
        return []
    return [ast.unparse(item) for item in (value.elts if isinstance(value, ast.Tuple) else [value])]


def _get_user_method(layer: Any, name: str) -> Any:
    method = getattr(type(layer), name, None)
    return method if inspect.isfunction(method) and not is_library_code(method) else None


def _list_method_changes(layer: Any, adapter: OldGymAdapter) -> Iterator[str]:
    class_name = type(layer).__name__
    for name in "reset", "step", "render", "close", "observation", "reward", "action":
        if getattr(_get_user_method(layer, name), "__name__", "") == f"_{name}":
            yield f"rename {class_name}._{name} to {name}"
    if reset := _get_user_method(layer, "reset"):
        if not accepts_arguments(reset, layer, seed=0, options=None):
            first_call = (
                "self.env.reset(seed=seed, options=options)" if is_wrapper(layer) else "super().reset(seed=seed)"
            )
            yield f"declare {class_name}.reset(self, seed=None, options=None), and call {first_call} in it"
        if not adapter.has_reset_info or has_parameter(reset, "return_info"):
            expressions = _list_returned_expressions(reset) if not adapter.has_reset_info else []
            observation = ", ".join(expressions).join("()") if len(expressions) > 1 else "".join(expressions)
            yield f"end {class_name}.reset with return {observation or 'observation'}, {{}}"
    if (step := _get_user_method(layer, "step")) and adapter.step_value_count < 5:
        expressions = _list_returned_expressions(step)
        return_count = len(_list_return_statements(step))
        if return_count > 1 or len(expressions) not in (3, 4):
            expressions = ["observation", "reward", "done", "info"]
        values = ", ".join([*expressions[:3], "False", *(expressions[3:] or ["{}"])])
        scope = f" in each of its {return_count} return statements" if return_count > 1 else ""
        yield f"end {class_name}.step with return {values}{scope}, where the fourth value is True at a time limit"
    if seed := _get_user_method(layer, "seed"):
        yield f"delete {class_name}.{seed.__name__}, since reset takes the seed"
    if has_parameter(_get_user_method(layer, "render"), "mode"):
        yield f"move the mode of {class_name}.render to a render_mode parameter of its constructor"
    metadata = vars(type(layer)).get("metadata")
    for old_key, new_key in ("render.modes", "render_modes"), ("video.frames_per_second", "render_fps"):
        if isinstance(metadata, dict) and old_key in metadata:
            yield f'rename "{old_key}" to "{new_key}" in {class_name}.metadata'
    if isinstance(layer, DiscreteEnv):
        yield f"give {class_name} its own reset and step that sample P, since Gymnasium has no DiscreteEnv"
    elif not (isinstance(layer, gymnasium.Env) or is_gym_class(type(layer))):
        yield f"derive {class_name} from gymnasium.Env"


def _list_call_changes(layers: list[Any]) -> Iterator[str]:
    methods = [value for layer in layers for value in vars(type(layer)).values() if inspect.isfunction(value)]
    source = re.sub("#.*", "", "".join(map(_read_source, methods)))
    if global_draws := dict.fromkeys(_GLOBAL_DRAW_PATTERN.findall(source)):
        yield f"draw from self.np_random instead of {', '.join(global_draws)}"
    for old_name, new_name in GENERATOR_METHODS.items():
        if f"np_random.{old_name}(" in source:
            yield f"replace np_random.{old_name} with np_random.{new_name}"
    for old_name, new_name in NUMPY_ALIASES.items():
        if re.search(rf"\bnp\.{old_name}\b", source):
            yield f"replace np.{old_name} with np.{new_name}"


def create_porting_report(adapter: OldGymAdapter, title: str, common_length: int | None) -> PortingReport:
    """Return the report on `adapter`, which has been stepped, and whose environment is called `title`.

    `common_length` is the step on which many random episodes terminated and which none outlasted, if there is one.
    """
    user_layers = [layer for layer in iterate_layers(adapter.env) if not is_library_code(type(layer))][::-1]
    changes = ["import gymnasium instead of gym"] if uses_gym(adapter.env) else []
    changes += [change for layer in user_layers for change in _list_method_changes(layer, adapter)]
    changes += _list_call_changes(user_layers)
    note = f"read {title} as an old Gym environment"
    if adapter.step_value_count < 5 and common_length:
        note += (
            f"; done counts as terminated, also on step {common_length:,}, which looks like a time limit: "
            f'if it is one, set info["{TRUNCATION_KEY}"] = True there'
        )
    elif adapter.step_value_count < 5:
        note += f'; done counts as terminated, unless info["{TRUNCATION_KEY}"] is set'
    numbered_changes = [f"({number}) {change}" for number, change in enumerate(dict.fromkeys(changes), 1)]
    text = "; ".join(numbered_changes) or "return a tuple whose last value is a dict from reset and from step"
    return PortingReport(note, f"{title} has the old Gym's API, and runs here as it is. For Gymnasium: {text}")
