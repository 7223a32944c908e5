"""Choosing which statements of a file to run, so that its definitions behave as they do in the whole file.

A statement runs unless it is recognized as training, a plot or a prompt, or follows training that is skipped. Even
then it runs if the requested definitions depend on it. A file without such statements therefore runs whole.
"""

import ast
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qscope.core.output_parsing import OUTPUT_TYPES

from . import names
from .cells import Cell, ScriptError
from .definitions import ENV_FACTORY_NAME, Role, find_env_classes, find_learner_classes, walk_scope
from .dependencies import FILES, REGISTRY, STAR_IMPORT, Dependencies, Statement
from .effects import LOCAL_SEPARATOR
from .imports import ALL_NAMES, is_local_module

TRAINING = "training"
PLOTS = "plots"
PROMPTS = "prompts"
FILE_OUTPUT = "file output"
UNUSED = "unused"  # skipping it cannot matter, so it is not reported
DEPENDENT = "dependent"  # it follows or reads from a statement that is skipped
_MAIN_TESTS = ("__name__ == '__main__'", "'__main__' == __name__")
_BARE_LOOP_TEXTS = {
    "learner": "has no learner: it trains in a bare loop and defines no class; move its table and its update into a "
    "class with q_values(self, state) and learn(self, state, action, reward, next_state, terminated)",
    "agent": "has no function q_values(state), probabilities(state) or act(state), only a training loop; "
    "to use the table that it trains, add: def q_values(state): return {table}[state]",
    "environment": "has no Gymnasium environment: it trains in a bare loop and defines no class; "
    "name the environment that it uses, as gym:ID",
}


@dataclass(frozen=True)
class Request:
    """What Qscope takes from a file."""

    role: Role
    directory: Path  # of the file that the user named, where its own modules are
    entry_name: str | None = None  # the Name of FILE:Name
    imported_names: frozenset[str] | None = None  # for a module that the user's file imports, the names that are used


@dataclass(frozen=True)
class Plan:
    statements: list[Statement]
    skip_reasons: dict[Statement, str]
    required: set[Statement]  # the requested definitions depend on these, so an error in one is reported
    is_script: bool  # it trains or is a notebook, so an error in any other statement only skips that statement


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) in _MAIN_TESTS


def _is_plain_assignment(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Assign) and not (statement.effects.calls or statement.mutates)


def _is_run_call(statement: Statement) -> bool:
    """Return whether `statement` is a call such as `experiment.run_sarsa(100)`, whose code may be in another file."""
    call = getattr(statement.node, "value", None)
    return isinstance(call, ast.Call) and re.match("run(_|$)", getattr(call.func, "attr", "")) is not None


def _list_nodes(cells: list[Cell]) -> Iterator[tuple[Cell, ast.stmt]]:
    """Yield the top-level statements. A notebook is the main module, and a script is not."""
    for cell in cells:
        for node in cell.statements:
            if isinstance(node, ast.If) and _is_main_guard(node):
                yield from ((cell, child) for child in (node.body if cell.number else node.orelse))
            elif isinstance(node, ast.Import):
                for alias in node.names:  # one of them may be missing
                    single_import = copy.copy(node)
                    single_import.names = [alias]
                    yield cell, single_import
            elif not isinstance(node, ast.Pass):
                yield cell, node


def _find_driven_classes(module: ast.Module, request: Request) -> set[str]:
    """Return the classes of `module` that may be the learner or the environment."""
    classes = set((find_learner_classes if request.role == "learner" else find_env_classes)(module))
    if request.imported_names is not None:
        return classes
    return classes or {node.name for node in walk_scope(module) if isinstance(node, ast.ClassDef)}


class _Planner:
    def __init__(self, cells: list[Cell], request: Request) -> None:
        nodes = list(_list_nodes(cells))
        self._request = request
        self.module = ast.Module([node for _, node in nodes], [])
        self._classes = set() if request.role == "agent" else _find_driven_classes(self.module, request)
        is_local = partial(is_local_module, request.directory, any(b"sys.path" in cell.source for cell in cells))
        self.dependencies = Dependencies(nodes, is_local, None if request.role == "agent" else self._classes)
        self.statements = self.dependencies.statements
        self._learned_variables = self.dependencies.find_mutated_by(self._classes)
        self._class_users = set(self._list_class_users())
        self._drivers = {statement for statement in self._class_users if statement.is_training}
        for statement in self._class_users:  # a learner with a loop of its own may give its methods any names
            if request.role == "learner":
                statement.is_training |= (statement.has_loop and self._calls_code(statement)) or _is_run_call(statement)
        self.roots = self._find_roots()
        self._overrides = self._find_overrides()

    def _list_class_users(self) -> Iterator[Statement]:
        """Yield the statements that use one of the driven classes that are defined before them, or an instance."""
        classes: set[str] = set()
        for statement in self.statements:
            if classes and not statement.is_definition and classes & self.dependencies.find_referenced(statement.reads):
                yield statement
            classes |= self._classes & statement.effects.binds

    def _calls_code(self, statement: Statement) -> bool:
        """Return whether `statement` calls a function or a method of the file, other than a constructor."""
        callees = [callee for call in statement.effects.calls for callee in self.dependencies.get_callees(call)]
        return any(callee.name != "__init__" for callee in callees)

    def _find_roots(self) -> set[str]:
        request = self._request
        bound_names = self.dependencies.bound_names
        roots = {REGISTRY} if request.role == "environment" else set()
        if request.imported_names is not None:
            roots |= bound_names if ALL_NAMES in request.imported_names else request.imported_names
            roots |= self.dependencies.local_imports  # the user's other modules see a change of these
            roots |= {FILES} if request.role == "agent" else set()
        elif request.role == "agent":
            roots |= bound_names.intersection(OUTPUT_TYPES) or {STAR_IMPORT}
        elif request.entry_name and request.entry_name in bound_names:
            roots.add(request.entry_name)
        else:
            roots |= self._classes | {STAR_IMPORT}
            roots |= bound_names & {ENV_FACTORY_NAME} if request.role == "environment" else set()
        return roots | self.dependencies.find_file_reads(roots) if request.role == "agent" else roots

    def _find_overrides(self) -> set[Statement]:
        """Return the assignments after a learner's training, such as `epsilon = 0`, that replace what it ran with."""
        overrides: set[Statement] = set()
        bound_names: set[str] = set()
        has_trained = False
        for statement in self.statements if self._request.role == "learner" else ():
            if statement.is_definition and statement.binds & self._classes:
                overrides.clear()
                has_trained = False
            elif statement in self._drivers and statement.has_loop:
                has_trained = True
            elif has_trained and isinstance(statement.node, ast.Assign):
                if statement.binds and statement.binds <= bound_names:
                    overrides.add(statement)
            else:
                bound_names |= statement.binds
        return overrides

    def _find_writes(self, statement: Statement, pending_reads: set[str]) -> set[str]:
        """Return the variables that `statement` sets. `pending_reads` are those that later needed statements read."""
        mutated = statement.mutates
        if self._request.role == "learner" and statement in self._class_users:
            # A learner's methods change its own table, and not the arguments that it was constructed with.
            # The `self` of `super(Agent, self).__init__()` is a new object.
            mutated = {name for name in mutated if not name.startswith(f"self{LOCAL_SEPARATOR}")}
            instances = {name for name in mutated if self._classes & self.dependencies.find_referenced([name])}
            mutated = self.dependencies.find_aliased(mutated - instances) | instances
        else:
            mutated = self.dependencies.find_aliased(mutated)
        writes = statement.binds | mutated
        # A method call on a new instance, as in `Agent().train()`, does not change the class.
        unchanged_classes = self._classes - statement.effects.stores if statement in self._drivers else set()
        if self._request.role != "learner" or not statement.is_training:
            return writes - unchanged_classes
        if statement not in self._drivers:
            return writes - (self.dependencies.env_variables - pending_reads)
        # Qscope replaces this loop, and starts from the table and the schedule as they were before it.
        results = statement.effects.binds if isinstance(statement.node, ast.Assign) else set()
        direct_writes = (statement.mutates - statement.binds) | results
        return ((writes & pending_reads) | (direct_writes - self._learned_variables)) - unchanged_classes

    def find_needed(self, excluded: set[str]) -> tuple[set[Statement], set[str]]:
        """Return the statements and the variables that the roots depend on, except through those in `excluded`."""
        live_variables = self.dependencies.find_referenced(self.roots, excluded)
        pending_reads: set[str] = set()
        needed = set()
        for statement in reversed(self.statements):
            is_setup = statement.is_setup and not (statement.is_training or statement.is_display)
            if statement in self._overrides:
                continue
            if is_setup or not self._find_writes(statement, pending_reads).isdisjoint(live_variables):
                needed.add(statement)
                if isinstance(statement.node, ast.Assign):
                    pending_reads -= statement.effects.binds
                pending_reads |= statement.reads
                live_variables |= self.dependencies.find_referenced(statement.reads, excluded)
        return needed, live_variables

    def _find_replayed(self, needed: set[Statement]) -> set[Statement]:
        """Return the statements before the last of `needed` that trains or draws random numbers.

        They may advance an environment or a generator, so its result depends on them. Qscope seeds a learner itself.
        """
        indices = [
            index
            for index, statement in enumerate(self.statements)
            if statement in needed and (statement.is_training or statement.is_random)
        ]
        return set(self.statements[: indices[-1]]) if indices and self._request.role != "learner" else set()

    def find_skip_reasons(self, needed: set[Statement], is_script: bool, uses_display: bool) -> dict[Statement, str]:
        """Return why each statement that is not `needed` is skipped. With `uses_display`, the roots draw plots too."""
        reasons = {}
        has_skipped_training = False
        replayed = self._find_replayed(needed)
        is_training_skipped = any(statement.is_training for statement in set(self.statements) - needed - replayed)
        unused_packages = names.DISPLAY_PACKAGES + (names.TRAINING_PACKAGES if is_script else ())
        skips_display = is_script or not uses_display
        for statement in self.statements:
            if statement in needed or statement.is_definition:
                continue
            if module_name := statement.imported_module:
                is_display = not statement.binds.isdisjoint(self.dependencies.display_variables)
                if skips_display and (is_display or names.is_in_packages(module_name, unused_packages)):
                    reasons[statement] = UNUSED
            elif statement.is_training and statement in replayed:
                continue
            elif statement.is_training:
                reasons[statement] = TRAINING
                has_skipped_training = True
            elif statement.is_display and skips_display:
                reasons[statement] = PLOTS
            elif statement.is_prompt:
                reasons[statement] = PROMPTS
            elif has_skipped_training and (statement in self._overrides or not _is_plain_assignment(statement)):
                reasons[statement] = DEPENDENT
            elif is_training_skipped and FILES in statement.mutates:  # it would replace the user's results
                reasons[statement] = FILE_OUTPUT
            elif is_training_skipped and [call.path for call in statement.effects.calls[:1]] == ["print"]:
                reasons[statement] = UNUSED
        return reasons


def _raise_needed_syntax_error(cells: list[Cell], planner: _Planner, live_variables: set[str]) -> None:
    """Raise the SyntaxError of a cell that may set what the definitions use, or that may be the missing definition."""
    has_definition = not planner.roots.isdisjoint(planner.dependencies.bound_names - {STAR_IMPORT})
    for cell in cells:
        if cell.error is None:
            continue
        text = cell.source.decode()
        redefined_names = {
            name
            for statement in planner.statements
            if statement.cell.number > cell.number and statement.is_definition
            for name in statement.binds
        }
        assigned_names = set(re.findall(r"(?m)^\s*(?:def\s+|(?=\w+\s*(?:[-+*/]?=|[.\[,])))(\w+)", text))
        class_names = set(re.findall(r"(?m)^\s*class\s+(\w+)", text))
        assigned_names = assigned_names & live_variables - planner.dependencies.display_variables
        is_needed = (class_names or assigned_names) - redefined_names
        if is_needed or not has_definition or "register(" in text:
            raise cell.error


def _reject_bare_loop(path: Path, planner: _Planner, role: Role) -> None:
    """Raise ScriptError if the file of `planner` trains, and neither defines nor imports anything for `role`."""
    dependencies = planner.dependencies
    has_class = role != "agent" and any(isinstance(node, ast.ClassDef) for node in ast.walk(planner.module))
    mutated_names = dependencies.bound_names.union(*(statement.mutates for statement in planner.statements))
    tables = [name for name in sorted(dependencies.bound_names) if re.fullmatch(r"(?i)q_?(table|values)?", name)]
    is_training = any(
        statement.is_training or (statement.has_loop and statement.mutates.intersection(tables))
        for statement in planner.statements
    )
    if is_training and not (has_class or dependencies.local_imports or planner.roots & mutated_names):
        raise ScriptError(f"{path} {_BARE_LOOP_TEXTS[role].format(table=tables[0] if tables else 'TABLE')}")


def _find_side_effect_imports(dependencies: Dependencies) -> set[Statement]:
    """Return each `import NAME` whose name is never used, so that it may be there to register or patch something."""
    used_names = dependencies.display_variables.union(
        node.id
        for statement in dependencies.statements
        for node in ast.walk(statement.node)
        if isinstance(node, ast.Name)
    )
    return {
        statement
        for statement in dependencies.statements
        if isinstance(statement.node, ast.Import) and not statement.node.names[0].asname
        if statement.binds.isdisjoint(used_names)
    }


def create_plan(path: Path, cells: list[Cell], request: Request) -> Plan:
    """Return which statements in `cells`, the code of `path`, to run for `request`.

    Raise SyntaxError for a needed cell that Python rejects, and ScriptError if `path` has only a training loop.
    """
    planner = _Planner(cells, request)
    dependencies = planner.dependencies
    needed, live_variables = planner.find_needed(set())
    _raise_needed_syntax_error(cells, planner, live_variables)
    is_training = any(statement.is_training for statement in planner.statements)
    if request.imported_names is None:
        _reject_bare_loop(path, planner, request.role)
    is_script = is_training or any(cell.number for cell in cells)
    if not is_script and request.role != "learner":  # homework often has imports that it never uses
        needed |= _find_side_effect_imports(planner.dependencies)
    uses_display = not live_variables.isdisjoint(dependencies.display_variables)
    # Qscope replaces a learner's global environment and its sizes, so the script's own need not be available.
    required = planner.find_needed(dependencies.find_env_derived())[0] if request.role == "learner" else needed
    return Plan(planner.statements, planner.find_skip_reasons(needed, is_script, uses_display), required, is_script)
