"""`check --like`: finds the first update of a user's learner that differs from the textbook's, and the likely bug.

Each update is computed from the learner's Q-values just before it, so its initial values and its rounding do not
matter. All correct styles are tracked in parallel, and the learner fails when none of them matches.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product, takewhile
from typing import Any, NamedTuple

from qscope.agents.user.instance import LearnerInstance
from qscope.agents.user.loader import LearnerCode
from qscope.agents.user.spec import LearnerSpec
from qscope.core.errors import BadInput, UserCodeError
from qscope.core.learner_conventions import HYPERPARAMETERS as HYPERPARAMETER_PATTERNS
from qscope.core.learner_conventions import find_role

from .known_bugs import REFERENCE_ALGORITHMS, get_known_bugs
from .reference_updates import (
    SAMPLE_AVERAGE,
    QValues,
    ReferenceUpdateRule,
    State,
    Transition,
    ValueUpdate,
    apply_updates,
)
from .subject import prepare_subject
from .transitions import generate_transitions

# For each hyperparameter: its test value, and common values if a learner hard-codes it.
HYPERPARAMETERS = {
    "alpha": (0.25, (0.5, 0.1, 0.2, 0.25, 0.3, 0.4, 0.8, 0.05, 0.01)),
    "gamma": (0.8, (0.95, 0.9, 0.99, 0.98, 0.8, 0.5, 0.97, 0.999)),
    "epsilon": (0.4, (0.1, 0.05, 0.2, 0.01, 0.3)),
}
MIN_EXPLAINED_STEPS = 8
TRUNCATION_STYLES = ("cuts by mean", "cuts as ends", "cuts by best", "cuts dropped")


class ObservedUpdate(NamedTuple):
    step: Transition
    q_before: QValues
    q_after: QValues
    # The values that the learner's own schedule has decayed, before and after the step.
    decayed_hyperparameters: tuple[dict[str, float], dict[str, float]]


@dataclass(frozen=True)
class ConformanceResult:
    matched_step_count: int | None  # None if the worker exited
    finding_kind: str = ""  # empty if the learner conforms
    summary: str = ""
    comparison_rows: tuple[tuple[str, str, str], ...] = ()  # (label, expected, actual)
    known_bug: str = ""

    @property
    def text(self) -> str:
        rows = [("", "textbook", "yours"), *self.comparison_rows] if self.comparison_rows else []
        width = max((len(row[1]) for row in rows), default=0)
        table = [f"  {label:8}{expected:{width}}   {actual}" for label, expected, actual in rows]
        return "\n".join(filter(None, (self.summary, *table, self.known_bug)))

    @property
    def single_line_text(self) -> str:
        """`text` on one line, with the likely bug first and ASCII operators, for spreadsheets."""
        differences = [
            f"{label}: {expected}, but yours {actual}"
            for label, expected, actual in self.comparison_rows
            if expected != actual
        ]
        line = "; ".join(
            filter(None, (self.known_bug.rstrip("."), *map(str.strip, self.summary.splitlines()), *differences))
        )
        return line.translate({ord("×"): "*", ord("−"): "-", ord("→"): "->", ord("ε"): "epsilon"})


def parse_reference_algorithm(reference_algorithm: str) -> str:
    """Return `reference_algorithm` normalized to a member of REFERENCE_ALGORITHMS, or raise BadInput."""
    name = str(reference_algorithm).strip().lower().replace("_", "-")
    if name not in REFERENCE_ALGORITHMS:
        raise BadInput(f"invalid like={reference_algorithm!r:.40}; expected one of {', '.join(REFERENCE_ALGORITHMS)}")
    return name


def check_conformance(code: LearnerCode, reference_algorithm: str) -> ConformanceResult:
    """Compare the updates of the learner in `code` with those of `reference_algorithm`."""
    try:
        return code.call(_run_conformance_test, parse_reference_algorithm(reference_algorithm))
    except UserCodeError as error:  # its worker crashed or timed out
        return ConformanceResult(None, "raises", str(error))


def _run_conformance_test(learner_spec: LearnerSpec, reference_algorithm: str) -> ConformanceResult:
    test = _ConformanceTest(learner_spec, reference_algorithm)
    try:
        return test.run()
    except UserCodeError as error:
        return ConformanceResult(test.matched_step_count, "raises", str(error))


def _is_close(first: float, second: float) -> bool:
    return first == second or math.isclose(first, second, rel_tol=2e-5, abs_tol=2e-5)  # float32 passes


def _find_differences(first: QValues, second: QValues) -> Iterator[tuple[State, int]]:
    return (
        (state, action)
        for state in first
        for action in range(len(first[state]))
        if not _is_close(first[state][action], second[state][action])
    )


class _ConformanceTest:
    def __init__(self, learner_spec: LearnerSpec, reference_algorithm: str) -> None:
        self.learner_spec = learner_spec
        self.reference_algorithm = reference_algorithm
        self.matched_step_count = 0
        self.argument_names = {
            hyperparameter: name
            for hyperparameter in HYPERPARAMETERS
            for name in sorted(learner_spec.arguments, key=lambda name: (name == hyperparameter, -len(name)))
            if find_role(name, HYPERPARAMETER_PATTERNS) == hyperparameter
            if learner_spec.is_native or name == hyperparameter
        }
        # The learner selects its next action, so the transitions must use that action.
        self.is_learner_driven = (
            reference_algorithm == "sarsa"
            and learner_spec.has_act_method
            and "next_action" not in learner_spec.learn_parameters
        )
        self.observed_updates: list[ObservedUpdate] = []
        self.instance: LearnerInstance

    def _get_candidate_values(self, hyperparameter: str) -> list[float]:
        test_value, common_values = HYPERPARAMETERS[hyperparameter]
        defaults = [
            argument.default for argument in self.learner_spec.arguments.values() if type(argument.default) is float
        ]
        own_values = [*defaults, *self.learner_spec.literals]
        candidate_values = dict.fromkeys([*common_values, *(value for value in own_values if 0 < value < 1)])
        return [test_value] if hyperparameter in self.argument_names else list(candidate_values)

    def _build_reference_rules(self) -> list[ReferenceUpdateRule]:
        is_monte_carlo = self.reference_algorithm == "monte-carlo"
        alphas = self._get_candidate_values("alpha")
        styles: list[tuple[str, ...]] = [()]
        if is_monte_carlo:
            styles = list(product(("first", "every"), ("backward", "forward"), TRUNCATION_STYLES))
        elif self.reference_algorithm == "sarsa" and "next_action" not in self.learner_spec.learn_parameters:
            styles = [("blind",), ("blind", "late")] if self.is_learner_driven else [("blind", "late")]
        if is_monte_carlo and "alpha" not in self.argument_names:
            alphas = [SAMPLE_AVERAGE, *alphas]  # the first is used to explain a mismatch
        elif is_monte_carlo or "alpha" not in self.argument_names:
            alphas = [*alphas, SAMPLE_AVERAGE]
        epsilons = self._get_candidate_values("epsilon")[: None if self.reference_algorithm == "expected-sarsa" else 1]
        combinations = product(alphas, self._get_candidate_values("gamma"), epsilons, styles)
        return [ReferenceUpdateRule(self.reference_algorithm, *combination) for combination in combinations]

    def _get_decayed_hyperparameters(self, instance: LearnerInstance) -> dict[str, float]:
        """Return the hyperparameters that the learner's own schedule has decayed."""
        decayed_values = {}
        for hyperparameter, name in self.argument_names.items():
            argument = self.learner_spec.arguments[name]
            value = getattr(instance.state.learner, argument.attribute or argument.name, None)
            if (
                hyperparameter != "gamma"
                and isinstance(value, float)
                and 0 < value < HYPERPARAMETERS[hyperparameter][0]
            ):
                decayed_values[hyperparameter] = value
        return decayed_values

    def _observe_updates(self) -> Iterator[ObservedUpdate]:
        settings = {name: HYPERPARAMETERS[hyperparameter][0] for hyperparameter, name in self.argument_names.items()}
        self.instance, states = prepare_subject(self.learner_spec, settings)
        instance = self.instance
        next_action = None
        for step in generate_transitions(states, len(instance.actions)):
            with instance.activate():
                if self.learner_spec.has_act_method:
                    selected_action = instance.act(step.state) if next_action is None else next_action
                    step = step._replace(action=selected_action) if self.is_learner_driven else step
                q_before = {state: instance.q_values(state) for state in states}
                decayed_before = self._get_decayed_hyperparameters(instance)
                instance.learn(step)
                q_after = {state: instance.q_values(state) for state in states}
                next_action = (
                    instance.act(step.next_state)
                    if self.is_learner_driven and not (step.terminated or step.truncated)
                    else None
                )
            step = step if next_action is None else step._replace(next_action=next_action)
            yield ObservedUpdate(step, q_before, q_after, (decayed_before, self._get_decayed_hyperparameters(instance)))

    def run(self) -> ConformanceResult:
        rules = self._build_reference_rules()
        observations = self._observe_updates()
        for observation in observations:
            self.observed_updates.append(observation)
            if not (matching_rules := [rule for rule in rules if _match_update(rule, observation) is not None]):
                with suppress(UserCodeError):  # later steps distinguish between bugs that explain this one
                    self.observed_updates += observations
                return self._explain_mismatch(rules[0])
            rules = matching_rules
            self.matched_step_count += 1
        return ConformanceResult(self.matched_step_count)

    def _match_observed_updates(self, rule: ReferenceUpdateRule) -> list[list[ValueUpdate]]:
        """Return the updates of `rule` for each step up to the first that differs from the learner's."""
        matches = (_match_update(rule, observed) for observed in self.observed_updates)
        return list(takewhile(lambda updates: updates is not None, matches))  # type: ignore[arg-type]

    def _explain_mismatch(self, default_rule: ReferenceUpdateRule) -> ConformanceResult:
        step, q_before, q_after, decayed_values = self.observed_updates[self.matched_step_count]
        reference_rule = _copy_without_history(default_rule)
        for observation in self.observed_updates[: self.matched_step_count]:
            _match_update(reference_rule, observation)
        reference_rule.decayed_hyperparameters = decayed_values[0]
        expected_updates = reference_rule.compute_candidate_updates(step, q_before)[0]
        if "late" in default_rule.style and not expected_updates:
            # Report this step's update, although this style delays it.
            immediate_rule = replace(_copy_without_history(default_rule), style=())
            expected_updates = immediate_rule.compute_candidate_updates(step, q_before)[0]
        mismatches = list(_find_differences(apply_updates(q_before, expected_updates), q_after))
        mismatches = mismatches or list(_find_differences(q_before, q_after))
        state, action = next(
            (pair for pair in mismatches if any(update[:2] == pair for update in expected_updates)), mismatches[0]
        )
        bug, actual_updates = self._diagnose_bug(default_rule, expected_updates)
        expected_update, actual_update = (
            next((update for update in updates[::-1] if update[:2] == (state, action)), None)
            for updates in (expected_updates, actual_updates)
        )
        old_value = q_before[state][action]
        new_value = q_after[state][action]
        change_text = (
            f"{old_value:.5g} → {new_value:.5g}" if not _is_close(old_value, new_value) else f"stays {old_value:.5g}"
        )
        unknown_text = "not known" if old_value != new_value else "none"
        rows = []
        if expected_update or actual_update:
            expected_target = expected_update.target_formula if expected_update else "none"
            rows.append(("target", expected_target, actual_update.target_formula if actual_update else unknown_text))
        rows.append(
            (
                "new Q",
                expected_update.update_formula if expected_update else f"stays {old_value:.5g}",
                actual_update.update_formula if actual_update else change_text,
            )
        )
        call_text = self.instance.format_update_call(step)
        if step.truncated and "truncated" not in self.learner_spec.learn_parameters:
            call_text += ", on a truncated step"
        format_state = self.instance.format_state
        hyperparameter_text = ", ".join(
            f"{name} {HYPERPARAMETERS[hyperparameter][0]:g}" for hyperparameter, name in self.argument_names.items()
        )
        entry_text = f"Q[{format_state(state)}][{action}]"
        summary = f"step {self.matched_step_count + 1} differs from {self.reference_algorithm} in {entry_text}"
        if hyperparameter_text:
            summary += f", with {hyperparameter_text}"
        if not self.learner_spec.is_native and "alpha" not in self.argument_names:
            summary += "; its alpha was not found, so only common values and the numbers in its code were tried"
        summary += f"\n  {call_text}"
        next_values_text = ", ".join(f"{value:.5g}" for value in q_before[step.next_state])
        summary += f"\n  where Q[{format_state(step.next_state)}] was [{next_values_text}]"
        if (
            self.reference_algorithm == "sarsa"
            and "next_action" not in self.learner_spec.learn_parameters
            and expected_update
            and not step.terminated
        ):
            summary += f", and the next action is {step.next_action}"
        return ConformanceResult(
            self.matched_step_count, "update-differs", summary, tuple(rows), f"Likely bug: {bug}." if bug else ""
        )

    def _diagnose_bug(
        self, default_rule: ReferenceUpdateRule, expected_updates: list[ValueUpdate]
    ) -> tuple[str, list[ValueUpdate]]:
        step, q_before, q_after, _ = self.observed_updates[self.matched_step_count]
        known_bugs = get_known_bugs(self.reference_algorithm)
        changed_entries = list(_find_differences(q_before, q_after))
        rules = self._build_reference_rules()
        if not any(True for _, old_q, new_q, _ in self.observed_updates for _ in _find_differences(old_q, new_q)):
            spec = self.learner_spec
            source = (
                f"in {spec.table}"
                if spec.table and not spec.getter
                else f"that {spec.getter.name if spec.getter else 'q_values'} returns"
            )
            return f"{spec.update.name} changes nothing {source}: write the update, and store its result", []
        if (
            len(changed_entries) > max(len(expected_updates), 1)
            and len({q_after[state][action] for state, action in changed_entries}) == 1
        ):
            if len({state for state, _ in changed_entries}) > 1:
                return "several states share one list of values: make a new list for each state", []
            return "every action of the state is updated: update only the one that was taken", []
        if self.reference_algorithm == "sarsa" and "next_action" not in self.learner_spec.learn_parameters:
            rules += [replace(rule, style=()) for rule in rules]
        candidate_bugs = [
            *((text, {"bug": bug}) for bug, text in known_bugs.items()),
            *self._generate_hyperparameter_bugs(default_rule),
        ]
        matches = (
            (text, self._match_observed_updates(replace(_copy_without_history(rule), **rule_fields)))
            for (text, rule_fields), rule in product(candidate_bugs, rules)
        )
        text, updates = max(matches, key=lambda match: len(match[1]))
        entry_message = self._diagnose_wrong_entry(step, expected_updates, changed_entries)
        # A bug that explains only a few steps may match by coincidence.
        required_count = self.matched_step_count + (
            len(self.observed_updates) if entry_message else MIN_EXPLAINED_STEPS
        )
        if len(updates) >= min(required_count, len(self.observed_updates)):
            return text, updates[self.matched_step_count]
        return entry_message, []

    def _generate_hyperparameter_bugs(self, default_rule: ReferenceUpdateRule) -> Iterator[tuple[str, dict[str, Any]]]:
        yield "alpha and gamma are swapped", {"alpha": default_rule.gamma, "gamma": default_rule.alpha}
        yield "alpha is used instead of gamma", {"gamma": default_rule.alpha}
        yield "gamma is used instead of alpha", {"alpha": default_rule.gamma}
        for hyperparameter, name in self.argument_names.items():
            for value in (self.learner_spec.arguments[name].default, *HYPERPARAMETERS[hyperparameter][1]):
                if isinstance(value, float):
                    yield f"the argument {name} is not used: it is always {value:g}", {hyperparameter: value}

    def _diagnose_wrong_entry(
        self, step: Transition, expected_updates: list[ValueUpdate], changed_entries: list[tuple[State, int]]
    ) -> str:
        if self.reference_algorithm == "monte-carlo" and changed_entries and not expected_updates:
            return "it updates before the episode ends: store the steps, and update when terminated or truncated"
        unexpected_entries = [
            pair for pair in changed_entries if all(update[:2] != pair for update in expected_updates)
        ]
        if unexpected_entries and unexpected_entries[0][0] == step.next_state != step.state:
            return "it updates next_state, and should update state"
        if unexpected_entries:
            state, action = unexpected_entries[0]
            entry_text = f"Q[{self.instance.format_state(state)}][{action}]"
            return f"it changes {entry_text}, which is not the value of the action that was taken"
        return ""


def _copy_without_history(rule: ReferenceUpdateRule) -> ReferenceUpdateRule:
    return ReferenceUpdateRule(rule.reference_algorithm, rule.alpha, rule.gamma, rule.epsilon, rule.style)


def _match_update(rule: ReferenceUpdateRule, observation: ObservedUpdate) -> list[ValueUpdate] | None:
    """Advance `rule` by `observation`. Return its updates if they match the learner's, and otherwise None."""
    step, q_before, q_after, (decayed_before, decayed_after) = observation
    # A learner may decay a hyperparameter either before or after its update.
    choices = [{(name, values.get(name)) for values in (decayed_before, decayed_after)} for name in decayed_after]
    combinations = [{name: value for name, value in combination if value} for combination in product(*choices)]
    for candidate_rule, combination in zip(
        [rule, *(deepcopy(rule) for _ in combinations[1:])], combinations, strict=True
    ):
        candidate_rule.decayed_hyperparameters = combination
        for updates in candidate_rule.compute_candidate_updates(step, q_before):
            if not any(_find_differences(apply_updates(q_before, updates), q_after)):
                return updates
    return None
