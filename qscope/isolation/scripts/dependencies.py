"""The data flow between the top-level statements of one file, through its functions and its aliases."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from qscope.core.learner_conventions import UPDATE_METHOD_NAMES

from . import names
from .cells import Cell
from .definitions import MIN_TRANSITION_ARGUMENTS, FunctionNode, get_bound_name
from .effects import LOCAL_SEPARATOR, Call, Effects, Function, collect_effects

# Variables that stand for state outside the module.
FILES = "<files>"
REGISTRY = "<registry>"
STAR_IMPORT = "*"
Graph = defaultdict[str, set[str]]


@dataclass(eq=False)
class Statement:
    """A top-level statement, with the effects of the file's functions that it calls."""

    node: ast.stmt
    cell: Cell
    effects: Effects  # without those of the functions
    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    mutates: set[str] = field(default_factory=set)  # by name; see `find_aliased` for the rest
    is_training: bool = False  # it steps an environment in a loop, updates a learner or calls a library's training
    has_loop: bool = False
    is_random: bool = False  # it draws from a library's global generator
    is_display: bool = False
    is_prompt: bool = False
    is_setup: bool = False  # it seeds, registers, patches a library or edits the import path

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, FunctionNode | ast.ClassDef)

    @property
    def imported_module(self) -> str:
        """The module that an import statement names, and otherwise an empty string."""
        if isinstance(self.node, ast.ImportFrom):
            return "." * self.node.level + (self.node.module or "")
        return self.node.names[0].name if isinstance(self.node, ast.Import) else ""


def _find_reachable(graph: Mapping[str, set[str]], start: Iterable[str], excluded: Container[str] = ()) -> set[str]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new_names = [name for name in graph.get(pending.pop(), ()) if name not in reached and name not in excluded]
        reached.update(new_names)
        pending += new_names
    return reached


def _is_env_call(call: Call) -> bool:
    """Return whether the root variable of `call` is an environment."""
    method_path = call.path.partition(".")[2]
    return method_path == "action_space.sample" or (method_path == "step" and len(call.arguments) == 1)


def _is_immutable(value: ast.expr, constants: Mapping[str, bool]) -> bool:
    """Return whether `value` is a scalar or a tuple of scalars. `constants` tells that of the earlier variables."""
    match value:
        case ast.Name(name):
            return constants.get(name, False)
        case ast.Attribute(attr=name) | ast.Call(ast.Name(name)) | ast.Subscript(ast.Attribute(attr=name)):
            return name in (*names.SCALAR_ATTRIBUTES, "len", "int", "float", "range")
        case ast.Tuple() | ast.UnaryOp() | ast.BinOp():
            operands = [node for node in ast.iter_child_nodes(value) if isinstance(node, ast.expr)]
            return all(_is_immutable(operand, constants) for operand in operands)
    return isinstance(value, ast.Constant)


def _is_constant(variable: str, value: ast.expr, constants: Mapping[str, bool]) -> bool:
    """Return whether `value` is immutable, or is a literal container that the upper case of `variable` marks so."""
    with suppress(ValueError, TypeError):
        ast.literal_eval(value)
        literals = {repr(node.value) for node in ast.walk(value) if isinstance(node, ast.Constant)}
        if variable.isupper() and len(literals) > 1:  # with one value, it may be a table of zeros
            return True
    return _is_immutable(value, constants)


class Dependencies:
    """The statements of a file, and the graphs of the variables that they share."""

    def __init__(
        self,
        nodes: Iterable[tuple[Cell, ast.stmt]],
        is_local_module: Callable[[str], bool],
        driven_classes: Container[str] | None,
    ) -> None:
        """Analyse `nodes`. `is_local_module` tells the user's own modules from libraries, by name.

        `driven_classes` are those that Qscope instantiates, so what their methods do to the file's variables is not
        counted. It is None for an agent, whose result is the state of those variables: every possible change counts.
        """
        self._driven_classes = driven_classes
        self.statements = [
            Statement(node, cell, collect_effects(node, str(index))) for index, (cell, node) in enumerate(nodes)
        ]
        self._functions: defaultdict[str, list[Function]] = defaultdict(list)
        self._references: Graph = defaultdict(set)  # the variables that using a variable may read
        self._aliases: Graph = defaultdict(set)
        self._modules: dict[str, str] = {}  # the source of each imported variable
        self.bound_names: set[str] = set()
        self.env_variables: set[str] = set()
        all_effects = [statement.effects for statement in self.statements]
        for statement in self.statements:
            self._add_definitions(statement)
            all_effects += [function.effects for function in statement.effects.functions]
        self.local_imports = {name for name, module in self._modules.items() if is_local_module(module)}
        self.display_variables = {
            name for name, module in self._modules.items() if names.is_in_packages(module, names.DISPLAY_PACKAGES)
        }
        for effects in all_effects:
            self.bound_names |= effects.binds
        for functions in self._functions.values():
            self.bound_names.update(*(function.parameters for function in functions))
        for effects in all_effects:
            self._add_edges(effects)
        self._unchanging_variables = self._find_unchanging_variables()
        for statement in self.statements:
            self._summarize(statement)

    def _add_definitions(self, statement: Statement) -> None:
        for function in statement.effects.functions:
            self._functions[function.name].append(function)
            if function.name == "__init__":
                self._functions[function.class_name].append(function)
        if statement.effects.functions:
            reads = statement.effects.reads.union(*(function.effects.reads for function in statement.effects.functions))
            defined_names = {function.class_name or function.name for function in statement.effects.functions}
            for name in defined_names & statement.effects.binds:
                self._references[name] |= reads
        call_paths = [call.path for call in statement.effects.calls]
        if isinstance(statement.node, ast.Assign) and any(map(names.ENV_CONSTRUCTOR_PATTERN.fullmatch, call_paths)):
            self.env_variables |= set(filter(names.ENV_VARIABLE_PATTERN.fullmatch, statement.effects.binds))
        if statement.is_definition:
            for name in statement.effects.binds:
                self._references[name] |= statement.effects.reads
        for node in ast.walk(statement.node):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
                self._modules |= {get_bound_name(alias): prefix + alias.name for alias in node.names}

    def get_callees(self, call: Call) -> list[Function]:
        """Return the file's functions that `call` may reach. A method is matched by its name alone."""
        if self._is_library(call.root):
            return []
        return [
            function
            for function in self._functions.get(call.name, ())
            if call.is_method == (function.name == call.name and bool(function.class_name))
        ]

    def _is_library(self, variable: str) -> bool:
        name = variable.partition(LOCAL_SEPARATOR)[0]
        return name in self._modules and name not in self.local_imports

    def _add_edges(self, effects: Effects) -> None:
        for variable, aliases in effects.aliases.items():
            self._aliases[variable] |= aliases
        for variable, inputs in effects.inputs.items():
            if LOCAL_SEPARATOR not in variable:
                self._references[variable] |= inputs
        for call in effects.calls:
            if _is_env_call(call):
                self.env_variables.add(call.root)
            elif call.name in names.INSERTION_METHODS and not self._is_library(call.root):
                self._aliases[call.root].update(*call.arguments.values())
                self._references[call.root].update(*call.arguments.values())
            for function in self.get_callees(call):
                parameters = function.parameters[bool(function.class_name) :]
                for key, aliases in call.arguments.items():
                    matches = [
                        parameter
                        for index, parameter in enumerate(parameters)
                        if key in (index, parameter.partition(LOCAL_SEPARATOR)[0])
                    ]
                    for parameter in matches or parameters:
                        self._aliases[parameter] |= aliases

    def _find_unchanging_variables(self) -> set[str]:
        """Return the variables that a change of one of their aliases does not affect."""
        unchanging = self.env_variables | (self._modules.keys() - self.local_imports)
        unchanging |= vars(builtins).keys() - self.bound_names
        if self._driven_classes is None:
            for variable, references in self._references.items():
                if variable in self._functions:  # a function may return a global, and a class may hold one
                    self._aliases[variable] |= references
            for variable in self.local_imports:  # the user's modules may share their state
                self._aliases[variable] |= self.local_imports
            return unchanging
        constants: dict[str, bool] = {}
        for statement in self.statements:
            for name in statement.effects.binds:
                node = statement.node
                is_constant = isinstance(node, ast.Assign) and _is_constant(name, node.value, constants)
                is_constant |= isinstance(node, ast.ClassDef)
                constants[name] = constants.get(name, True) and is_constant
        return unchanging | self.local_imports | {name for name, is_constant in constants.items() if is_constant}

    def _find_mutated(self, call: Call) -> set[str]:
        """Return the variables that `call` may change, apart from what the file's own functions do."""
        if call.name in names.PURE_CALLS or call.name in names.ACCESSOR_CALLS:
            return set()
        if call.name in names.IN_PLACE_FUNCTIONS or (call.name.endswith("_") and self._is_library(call.root)):
            return call.arguments.get(0, set()) | ({call.root} - self._modules.keys() if call.is_method else set())
        if self._is_library(call.root):
            return call.arguments.get("out", set())
        if call.root in self.env_variables and call.name in names.ENV_METHODS:
            return set()
        has_callees = bool(self.get_callees(call))
        is_imported = call.root in self.local_imports or (
            call.root not in self.bound_names and STAR_IMPORT in self.local_imports and not names.is_builtin(call.root)
        )
        mutated = set()
        if is_imported:
            is_object = call.is_method and "." in self._modules.get(call.root, "")  # not a module's function
            mutated = self.local_imports.copy() if self._driven_classes is None else {call.root} if is_object else set()
        elif call.root in self.bound_names and (call.is_method or call.root not in self._functions):
            mutated = {call.root}
        elif not has_callees:  # a built-in function
            return set()
        if not has_callees and call.name not in names.INSERTION_METHODS:
            arguments: set[str] = set().union(*call.arguments.values())
            mutated |= {name for name in arguments & self.bound_names if not self._is_library(name)}
        return mutated

    def _list_called_functions(self, effects: Effects) -> list[Function]:
        functions: dict[int, Function] = {}
        pending = [effects]
        while pending:
            current = pending.pop()
            # A function that is only named may be a callback.
            callees = [callee for name in current.reads for callee in self._functions.get(name, ())]
            callees = [callee for callee in callees if not callee.class_name]
            callees += [callee for call in current.calls for callee in self.get_callees(call)]
            new_callees = {id(callee): callee for callee in callees if id(callee) not in functions}
            functions |= new_callees
            pending += [callee.effects for callee in new_callees.values()]
        return list(functions.values())

    def _summarize(self, statement: Statement) -> None:
        functions = self._list_called_functions(statement.effects)
        statement.has_loop = statement.effects.has_loop or any(function.effects.has_loop for function in functions)
        for effects, class_name in [(statement.effects, ""), *((item.effects, item.class_name) for item in functions)]:
            statement.reads |= effects.reads
            if class_name not in (self._driven_classes or ()):
                statement.binds |= {name for name in effects.binds if LOCAL_SEPARATOR not in name}
                statement.mutates |= effects.stores.union(*map(self._find_mutated, effects.calls))
            statement.is_setup |= any(map(self._is_library, effects.stores - self.display_variables))
            for call in effects.calls:
                self._classify_call(statement, call)
        statement.is_training &= not statement.is_definition
        statement.is_display |= not (statement.is_definition or statement.reads.isdisjoint(self.display_variables))

    def _classify_call(self, statement: Statement, call: Call) -> None:
        is_defined = bool(self.get_callees(call))
        is_update = call.name in UPDATE_METHOD_NAMES and len(call.arguments) >= MIN_TRANSITION_ARGUMENTS
        is_step = statement.has_loop and call.is_method and call.name == "step" and bool(call.arguments)
        statement.is_training |= is_update or is_step or (call.name in names.TRAINING_CALLS and not is_defined)
        statement.is_display |= call.path in names.DISPLAY_FUNCTIONS or call.root == "get_ipython"
        statement.is_prompt |= call.name in names.PROMPT_FUNCTIONS and not is_defined
        if call.is_opening_for_write or (names.FILE_WRITE_PATTERN.fullmatch(call.name) and not is_defined):
            statement.mutates.add(FILES)
        elif names.FILE_READ_PATTERN.fullmatch(call.name):
            statement.reads.add(FILES)
        is_external = self._is_library(call.root) or call.root not in self.bound_names
        statement.is_random |= is_external and bool(names.RANDOM_CALL_PATTERN.fullmatch(call.path))
        if is_external and call.root not in self.display_variables:
            if call.name in names.REGISTRATION_CALLS:
                statement.mutates.add(REGISTRY)
            statement.is_setup |= REGISTRY in statement.mutates or bool(names.SETUP_CALL_PATTERN.fullmatch(call.path))

    def find_referenced(self, variables: Iterable[str], excluded: Container[str] = ()) -> set[str]:
        """Return `variables` and all that using them may read, except through the variables in `excluded`."""
        referenced = _find_reachable(self._references, variables, excluded)
        if not referenced.isdisjoint(names.REFLECTION_FUNCTIONS):
            return referenced | self.bound_names
        unbound_names = referenced - self.bound_names - {FILES, REGISTRY}
        return referenced if all(map(names.is_builtin, unbound_names)) else referenced | {STAR_IMPORT}

    def find_env_derived(self) -> set[str]:
        """Return the variables that hold an environment, or are assigned from one, as its action count is."""
        assignments = [statement for statement in self.statements if isinstance(statement.node, ast.Assign)]
        return self.env_variables.union(
            *(statement.binds for statement in assignments if statement.effects.reads & self.env_variables)
        )

    def find_aliased(self, variables: set[str]) -> set[str]:
        """Return `variables` and all that a change of their objects may change."""
        aliased = _find_reachable(self._aliases, variables, self._unchanging_variables)
        if self._driven_classes is None:  # a function may keep a table in its closure
            return aliased
        return {name for name in aliased if name in variables or name not in self._functions}

    def find_mutated_by(self, class_names: Container[str]) -> set[str]:
        """Return the variables that the methods of `class_names` change."""
        methods = [
            function.effects
            for functions in self._functions.values()
            for function in functions
            if function.class_name in class_names
        ]
        helpers = [function.effects for effects in methods for function in self._list_called_functions(effects)]
        mutated: set[str] = set()
        for effects in *methods, *helpers:
            mutated.update(effects.stores, *map(self._find_mutated, effects.calls))
        return self.find_aliased(mutated)

    def find_file_reads(self, variables: Iterable[str]) -> set[str]:
        """Return {FILES} if a function among `variables` reads a file when it is called, and otherwise nothing."""
        calls = [
            call
            for function in self._list_called_functions(Effects(reads=set(variables)))
            for call in function.effects.calls
        ]
        return {FILES} if any(names.FILE_READ_PATTERN.fullmatch(call.name) for call in calls) else set()
