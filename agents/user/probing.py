"""Finding a class's `Binding` by trial: each candidate gets a few synthetic episodes on an instance of its own.

A candidate is confirmed only if the values that it reads have changed for exactly the pairs that were updated.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

from qscope.core.errors import UserCodeError
from qscope.isolation.activity import timed_call

from .adapter import BUILT_IN_KEY_FUNCTIONS, AdaptedInstance, Binding
from .code_usage import get_global_variables
from .spec import LearnerSpec
from .tables import LAYOUTS, MISSING, TableAccess, collect_numbers
from .world_view import ACTION_FORMS, STATE_FORMS, ArgumentForms, State, StateFormat

EPISODE_COUNT = 4
EPISODE_LENGTH = 12
REWARD = 10.0
# With these, every update changes a value, and acting both explores and exploits.
PROBE_SETTINGS = {"alpha": 0.5, "epsilon": 0.5}


class UnconfirmedBindingError(UserCodeError):
    """The update runs, but Qscope cannot read its result."""


class _Prober:
    def __init__(
        self,
        learner_spec: LearnerSpec,
        state_formats: Sequence[StateFormat],
        states: Sequence[State],
        settings: Mapping[str, Any],
    ) -> None:
        self._spec = learner_spec
        self._formats = state_formats
        self._states = states
        self._action_count = int(state_formats[0].action_space.n)
        self._pairs = [(state, index % self._action_count) for index, state in enumerate(states)]
        self._settings = {
            **settings,
            **{name: PROBE_SETTINGS[name] for name in PROBE_SETTINGS.keys() & self._spec.arguments},
        }
        self.failures: list[tuple[int, UserCodeError]] = []  # each with the number of stages that came before it
        self.has_stored_values = False  # an update wrote a number to the table, under whatever key
        self.unconfirmed: list[tuple[bool, Binding]] = []  # those that read values, and whether any value changed

    def _create_instance(self, binding: Binding) -> AdaptedInstance:
        return AdaptedInstance.create(self._spec, self._formats, 0, self._settings, binding)

    def _generate_constructions(self) -> Iterator[Binding]:
        """Yield each combination of a state format and of types for the constructor's arguments."""
        roles = {*self._spec.constructor.roles.values(), *self._spec.exploring.explorer_constructor.roles.values()}
        state_forms = dict.fromkeys(form for role in STATE_FORMS if role in roles for form in STATE_FORMS[role])
        action_forms = ACTION_FORMS if "actions" in roles else ACTION_FORMS[:1]
        for index, states, actions in product(range(len(self._formats)), state_forms or ACTION_FORMS[:1], action_forms):
            yield Binding(index, ArgumentForms(states, actions))

    def _generate_labelings(self, instance: AdaptedInstance) -> Iterator[Binding]:
        """Yield the binding of `instance` with each list of its own actions, and then with numbered actions."""
        binding = instance.adapter.binding
        variables = get_global_variables(self._spec.cls)
        for name in self._spec.label_variables:
            labels = getattr(instance.state.learner, name, variables.get(name))
            if (
                isinstance(labels, list | tuple | dict)
                and len(labels) == self._action_count
                and list(labels) != instance.actions
            ):
                yield replace(binding, action_labels=tuple(labels))
                if self._spec.has_act_method:
                    yield replace(binding, action_labels=tuple(labels), is_update_labeled=False)
        yield binding

    def _generate_readers(self, binding: Binding, prefers_table: bool) -> Iterator[Binding]:
        sources: list[TableAccess | None] = [TableAccess(layout) for layout in LAYOUTS if self._spec.table]
        if self._spec.getter:
            sources.insert(len(sources) if prefers_table else 0, None)
        key_functions = (*self._spec.key_functions, "", *BUILT_IN_KEY_FUNCTIONS)
        for table_access, key_function in product(sources, key_functions):
            yield replace(binding, table_access=table_access, key_function=key_function)

    def _play_episodes(self, instance: AdaptedInstance) -> None:
        with instance.activate():
            for step in range(EPISODE_COUNT * EPISODE_LENGTH):
                state, action = self._pairs[step % len(self._pairs)]
                next_state, next_action = self._pairs[(step + 1) % len(self._pairs)]
                if self._spec.has_act_method:
                    instance.act(state)
                is_last = (step + 1) % EPISODE_LENGTH == 0
                instance.learn((state, action, REWARD, next_state, is_last, False, next_action))

    def _play_step(self, binding: Binding, reward: float, terminated: bool) -> AdaptedInstance:
        instance = self._create_instance(binding)
        state, action = self._pairs[0]
        with instance.activate():
            if self._spec.has_act_method:
                instance.act(state)
            instance.learn((state, action, reward, self._states[-1], terminated, False, action))
        return instance

    def _read_values(self, instance: AdaptedInstance, binding: Binding) -> list[list[float]]:
        instance.adapter.binding = binding
        with instance.activate():
            return [instance.q_values(state) for state in self._states]

    @timed_call("q_values")
    def _read_entries(self, instance: AdaptedInstance, state: State) -> list[Any]:
        """Return the entries that the table of `instance` holds for `state`. A method has no missing ones."""
        table_access = instance.adapter.binding.table_access
        with instance.activate():
            if table_access is None:
                return instance.q_values(state)
            return list(table_access.read_entries(instance.table, instance.get_key(state), instance.labels, False))

    def _confirm_reader(self, binding: Binding, initial: AdaptedInstance, trained: AdaptedInstance) -> bool:
        """Return whether `binding` reads the updates that distinguish `trained` from `initial`."""
        try:
            old_values = self._read_values(initial, binding)
            new_values = self._read_values(trained, binding)
        except UserCodeError as error:
            self.failures.append((2, error))
            return False
        is_explicit = not binding.table_access and self._spec.getter and self._spec.getter.name == "q_values"
        if is_explicit and not binding.key_function:
            return True
        entries = [self._read_entries(trained, state) for state in self._states]
        changes = {
            (index, action)
            for index, action in product(range(len(self._states)), range(self._action_count))
            if entries[index][action] is not MISSING and new_values[index][action] != old_values[index][action]
        }
        self.unconfirmed.append((bool(changes), binding))
        return changes.issuperset((index, action) for index, (_, action) in enumerate(self._pairs))

    def _try_binding(self, binding: Binding, prefers_table: bool) -> Binding | None:
        initial = self._create_instance(binding)
        trained = self._create_instance(binding)
        self._play_episodes(trained)
        initial_table, table = (
            getattr(item.state.learner, self._spec.table or "", None) for item in (initial, trained)
        )
        if isinstance(table, dict):
            # A defaultdict's initial value appears too, and only an update gives a second one.
            self.has_stored_values |= len(collect_numbers(table) - collect_numbers(initial_table)) > 1
        for reader in self._generate_readers(binding, prefers_table):
            if self._confirm_reader(reader, initial, trained):
                return reader
        for reader in self._generate_readers(binding, True) if self._spec.is_result_stored else ():
            if reader.table_access:
                with suppress(UserCodeError):
                    storing_reader = replace(reader, stores_result=True)
                    trained = self._create_instance(storing_reader)
                    self._play_episodes(trained)
                    if self._confirm_reader(storing_reader, initial, trained):
                        return storing_reader
        return None

    def find_confirmed_binding(self, prefers_table: bool) -> Binding | None:
        for construction in self._generate_constructions():
            try:
                initial = self._create_instance(construction)
            except UserCodeError as error:
                self.failures.append((0, error))
                continue
            for labeling in self._generate_labelings(initial):
                try:
                    if binding := self._try_binding(labeling, prefers_table):
                        return binding
                except UserCodeError as error:
                    self.failures.append((-1 if labeling.action_labels else 1, error))
        return None

    def infer_initial_values(self, binding: Binding) -> Binding:
        """Return `binding` with the value that the class gives to an entry that its dict does not have yet."""
        table_access = binding.table_access
        state, action = self._pairs[0]
        initial = self._create_instance(binding)
        if table_access is None or not any(entry is MISSING for entry in self._read_entries(initial, state)):
            return binding
        if self._read_values(initial, binding) != self._read_values(initial, binding):  # a defaultdict's factory
            return replace(binding, table_access=replace(table_access, has_random_values=True))
        entries = self._read_entries(self._play_step(binding, 0.0, True), state)
        other_values = {float(entry) for index, entry in enumerate(entries) if index != action and entry is not MISSING}
        value = next(iter(other_values)) if len(other_values) == 1 else 0.0
        if not other_values and entries[action] is not MISSING and (offset := float(entries[action])):
            # A terminal update is linear in the reward, and changes nothing if that equals the initial value.
            slope = float(self._read_entries(self._play_step(binding, 1.0, True), state)[action]) - offset
            value = 0.0 if math.isclose(slope, 1) else round(offset / (1 - slope), 9)
        return replace(
            binding, table_access=replace(table_access, missing_value=value, has_random_values=len(other_values) > 1)
        )

    def infer_done_meaning(self, binding: Binding) -> Binding:
        """Return `binding` with `done` true at truncations too, if updates are delayed and it is the only flag."""
        roles = self._spec.update.roles.values()
        if "done" not in roles or "truncated" in roles:
            return binding
        first_values, second_values = (
            self._read_values(self._play_step(binding, reward, False), binding)[0] for reward in (REWARD, -REWARD)
        )
        return replace(binding, is_done_at_truncation=first_values == second_values)


def _explain_unconfirmed(learner_spec: LearnerSpec, has_changed: bool, is_checkable: bool) -> str:
    source = f"{learner_spec.getter.name}()" if learner_spec.getter else learner_spec.table
    update = f"{learner_spec.title}.{learner_spec.update.name}"
    if has_changed:
        problem = f"{update} changes {source}, but not at the state and the action that it is given"
    else:
        problem = f"{update} changes no value that Qscope can read from {source}"
    return (
        f"{problem}; if it stores values under other keys, add `def q_values(self, state): return …`, with a value "
        "for each action" + ", and otherwise find the bug with `qscope check FILE --like q-learning`" * is_checkable
    )


def find_binding(
    learner_spec: LearnerSpec,
    state_formats: Sequence[StateFormat],
    states: Sequence[State],
    settings: Mapping[str, Any],
    *,
    prefers_table: bool = False,
    allow_unconfirmed: bool = False,
) -> Binding:
    """Return how to call `learner_spec` with `settings` on a world that has `state_formats` and the sample `states`.

    With `prefers_table`, values are read from the table even if there is a getter. Raise UserCodeError if no candidate
    is confirmed, unless `allow_unconfirmed`, which is for finding the bug in an update, and one can read the updates.
    """
    prober = _Prober(learner_spec, state_formats, states, settings)
    binding = prober.find_confirmed_binding(prefers_table)
    if binding is None and not prober.unconfirmed:
        raise max(prober.failures, key=lambda failure: failure[0])[1]
    if binding is None:
        has_changed, binding = max(prober.unconfirmed, key=lambda candidate: candidate[0])
        is_checkable = has_changed or not prober.has_stored_values
        if not (allow_unconfirmed and is_checkable):
            raise UnconfirmedBindingError(_explain_unconfirmed(learner_spec, has_changed, is_checkable))
    return prober.infer_done_meaning(prober.infer_initial_values(binding))
