"""The displayed update rule gives the displayed result, and its symbols denote the values of the marked states."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from qscope.agents.registry import LEARNERS
from qscope.game.viewmodels.equation import Role, join_terms
from qscope.game.viewmodels.explanation import UpdateExplanation, explain_update
from qscope.game.viewmodels.update_terms import StateLocator
from qscope.game.worlds import open_world
from qscope.training.run import Run
from qscope.training.run_config import RunConfig
from tests.agents.helpers import RIGHT, create_maze, create_run, take_actions

NUMBER_PATTERN = r"−?\d[\d,]*(?:\.\d+)?(?:e−\d+)?"
TO_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉", "0123456789" * 2)
CONSTANT_ALPHA = {"alpha": 0.3, "alpha_schedule": "constant"}
TABLE = {**CONSTANT_ALPHA, "initial_q": 2}
EXPLORING_TABLE = {**TABLE, "exploration": "epsilon-greedy", "epsilon": 0.6, "epsilon_schedule": "constant"}
WEIGHTS = {"alpha": 0.02, "alpha_schedule": "constant"}
NETWORK = {"worlds": 1, "batch": 1, "layers": (8,), "warmup_steps": 5, "n_step": 1, "value_scale": 10}
# Each case is a world, a learner, its settings, and a part of the rule that the textbook gives it.
CASES = {
    "q-learning": ("maze", "q-learning", EXPLORING_TABLE, "α [r + γ maxₐ Q(s′, a) − Q(s, a)]"),
    "dyna": ("maze", "q-learning", {**EXPLORING_TABLE, "planning": 3}, "γ maxₐ Q(s′, a)"),
    "dyna-plus": ("maze", "q-learning", {**EXPLORING_TABLE, "planning": 3, "bonus": 0.01}, "γ maxₐ Q(s′, a)"),
    "priority": ("maze", "q-learning", {**EXPLORING_TABLE, "planning": 1, "priority": True}, "γ maxₐ Q(s′, a)"),
    "sarsa": ("maze", "sarsa", EXPLORING_TABLE, "α [r + γ Q(s′, a′) − Q(s, a)]"),
    "sarsa-traces": ("maze", "sarsa", {**EXPLORING_TABLE, "trace": 0.7}, "Q ← Q + α δ z"),
    "sarsa-n-step": ("maze", "sarsa", {**EXPLORING_TABLE, "n_step": 3}, "α [G − Q(s, a)]"),
    "expected-sarsa": ("maze", "expected-sarsa", EXPLORING_TABLE, "γ Σₐ π(a|s′) Q(s′, a)"),
    "double-q": ("maze", "double-q", EXPLORING_TABLE, "(s′, argmaxₐ Q"),
    "monte-carlo": ("maze", "monte-carlo", EXPLORING_TABLE, "α [G − Q(s, a)]"),
    "td": ("maze", "td", TABLE, "V(s) ← V(s) + α [r + γ V(s′) − V(s)]"),
    "td-traces": ("maze", "td", {**TABLE, "trace": 0.7}, "V ← V + α δ z"),
    "td-n-step": ("maze", "td", {**TABLE, "n_step": 4}, "V(s) ← V(s) + α ["),
    "td-monte-carlo": ("maze", "td", {**TABLE, "n_step": 0}, "α [G − V(s)]"),
    "linear-q": ("munch:tiny", "linear-q", WEIGHTS, "w ← w + α δ x(s, a)"),
    "linear-sarsa": ("mountain-car", "linear-sarsa", WEIGHTS, "δ = r + γ Q(s′, a′) − Q(s, a)"),
    "dqn": ("maze", "dqn", {**NETWORK, "double": False, "target_network": True}, "γ maxₐ Q_target(s′, a)"),
    "dqn-double": ("maze", "dqn", {**NETWORK, "n_step": 3, "double": True}, "Q_target(s′, argmaxₐ Q(s′, a))"),
    "dqn-online": ("maze", "dqn", {**NETWORK, "target_network": False}, "γ maxₐ Q(s′, a)"),
    "actor-critic": ("maze", "actor-critic", {**CONSTANT_ALPHA, "weighted": True}, "θ ← θ + α γᵗ δ ∇ln π(a|s)"),
    "actor-critic-tiles": ("mountain-car", "actor-critic", WEIGHTS, "w ← w + αʷ δ"),
    "reinforce": ("maze", "reinforce", CONSTANT_ALPHA, "δ = G − V(s)"),
    "reinforce-no-baseline": ("maze", "reinforce", {**CONSTANT_ALPHA, "baseline": False}, "G ∇ln π(a|s)"),
}
PLANNERS = ("value-iteration", "policy-iteration")
GAMMA = 0.9


class DisplayedUpdate(NamedTuple):
    explanation: UpdateExplanation
    marks: dict
    parameters_before: dict
    policy_before: object
    episode: list  # the steps of the current episode so far


def create_case_run(world_name, learner, overrides):
    if world_name == "maze":  # its episodes both terminate and are truncated
        world = create_maze("S../..G", max_steps=7, slip=0.2)
    else:
        world = open_world(world_name, {"max_steps": 25})
    overrides = {**overrides, "gamma": GAMMA, "check_steps": 10**9}
    return Run.from_config(world, RunConfig.from_world(world, learner, overrides=overrides))


@cache
def record_updates(case):
    """Return the run of `case`, and what is displayed for each update of its first 120 steps."""
    run = create_case_run(*CASES[case][:3])
    locator = StateLocator(run.world)
    displayed_updates = []
    episode = []
    for _ in range(120):
        policy = run.learner.snapshot_policy()
        run.advance_to(run.steps + 1)
        step = run.learner.get_env_snapshot().last_step
        episode = [*episode[: step.length - 1], step]
        if update := run.learner.get_last_update(run.policy):
            explanation = explain_update("", update, run.world.actions)
            marks = dict(locator.find_marks(update))
            displayed_updates.append(DisplayedUpdate(explanation, marks, policy.parameters, policy, episode))
    assert len(displayed_updates) >= 10
    return run, displayed_updates


def parse_numbers(text):
    return [float(number.replace("−", "-").replace(",", "")) for number in re.findall(NUMBER_PATTERN, text)]


def read_numbers(explanation, labels, role):
    """Return the numbers in the colour of `role` on the first row that has one of `labels`."""
    rows = (terms for (label, _), terms in zip(explanation.rows, explanation.row_terms, strict=True) if label in labels)
    return [number for term in next(rows, ()) if term.role == role for number in parse_numbers(term.text)]


def read_result(explanation, *labels):
    return parse_numbers(next(text for label, text in explanation.rows if label in labels))[-1]


def evaluate_expression(text, variables):
    """Evaluate `text`, which is in mathematical notation, with `variables`."""
    text = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda match: "**" + match[0].translate(TO_DIGITS), text)
    text = text.translate(str.maketrans("−×·[]", "-**()", ","))
    return eval(re.sub(r"(?<=[\w)]) +(?=[\w(])", " * ", text), {}, variables)


def execute_rule(explanation, variables):
    """Execute each statement of the displayed rule on `variables`. A coloured symbol is the variable of its colour."""
    for line in explanation.rule:
        names = {Role.STATE: "old", Role.NEXT_STATE: "bootstrap"}
        gradients = {"x(s, a)": "1", "π(a|s)": "1"}  # so that a weight's change is the displayed step
        text = "".join(gradients.get(text) or names.get(role, text) for text, role in line)
        text = re.sub(r"r₁ \+ .*r[₀-₉]+", "r", text)  # the row of the sum is checked separately
        text = re.sub(r"^(target|TD error|error|return) |batch mean of |∇ln |, for each.*| \+ barrier", "", text)
        text = re.sub(r"z\(.*?\)", "z", text).replace("αʷ", "value_alpha").replace("γᵗ", "weight")
        for statement in text.split(";"):
            name, expression = re.split(" [=←] ", statement.strip())
            variables[name] = evaluate_expression(expression, variables)
    return variables


def approx_displayed(value):
    return pytest.approx(value, abs=0.016, rel=0.002)


def read_operands(explanation):
    """Return the blue, green and pink operands of the rows. Each is 0 if the rows have none."""
    columns = (
        read_numbers(explanation, ("TD error", "error"), Role.STATE),
        read_numbers(explanation, ("target", "return"), Role.REWARD),
        read_numbers(explanation, ("target",), Role.NEXT_STATE),
    )
    return [numbers[0] if numbers else 0 for numbers in columns]


def test_cases_cover_every_learner():
    assert {learner for _, learner, *_ in CASES.values()} | set(PLANNERS) == set(LEARNERS)


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_displayed_rule_on_displayed_numbers_gives_displayed_result(case):
    run, displayed_updates = record_updates(case)
    settings = run.settings
    for explanation, *_, episode in displayed_updates:
        rule_text = " ".join(map(join_terms, explanation.rule))
        assert CASES[case][3] in rule_text
        old, reward, bootstrap = read_operands(explanation)
        is_weighted = run.learner_ref == "actor-critic" and settings.weighted
        variables = {"old": old, "Q": old, "V": old, "r": reward, "G": reward, "bootstrap": bootstrap}
        variables |= {"γ": GAMMA, "w": 0, "θ": 0, "z": 0, "weight": GAMMA ** (len(episode) - 1) if is_weighted else 1}
        for symbol, name in ("α", "alpha"), ("λ", "trace"), ("value_alpha", "value_alpha"):
            variables[symbol] = getattr(settings, name, None)
        execute_rule(explanation, variables)
        labels = dict(explanation.rows)
        family = run.learner.family
        if family == "net":
            assert variables["y"] == approx_displayed(read_result(explanation, "target"))
            assert variables["loss"] ** 0.5 == approx_displayed(read_result(explanation, "Q") ** 0.5)
        elif family == "linear":
            assert variables["w"] == pytest.approx(read_result(explanation, "α δ", "per tile"), rel=0.002, abs=4e-4)
        elif family == "gradient":
            assert variables["θ"] == approx_displayed(read_result(explanation, "step"))
        if new_label := next((label for label in labels if label.startswith("new ")), None):
            new_value = variables[new_label[4]] if "z ←" in rule_text else variables["old"]
            if "tile" in rule_text:
                new_value = old + settings.tilings * variables["w"]
            assert [approx_displayed(new_value)] == read_numbers(explanation, (new_label,), Role.STATE)[1:]
        else:
            assert family in ("net", "linear") or not settings.baseline


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_each_row_is_correct_arithmetic(case):
    for explanation, *_ in record_updates(case)[1]:
        for _, text in explanation.rows:
            expression, _, result = re.sub(r" \(γ\S*\)", "", text).partition(" = ")
            if result and "…" not in expression and "rewards" not in expression:
                assert evaluate_expression(expression, {"γ": GAMMA}) == approx_displayed(parse_numbers(result)[0]), text


def count_rewards(explanation):
    """Return the number of rewards in the displayed rule's target."""
    subscripts = re.findall(r"r([₀-₉]+)", join_terms(explanation.rule[0]))
    return int(subscripts[-1].translate(TO_DIGITS)) if subscripts else 1


@pytest.mark.long
@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith(("dqn", "priority"))])
def test_marks_and_reward_are_those_of_the_episode(case):
    run, displayed_updates = record_updates(case)
    for explanation, marks, *_, episode in displayed_updates:
        is_waiting_for_action = "a′" in join_terms(explanation.rule[0]) and not episode[-1].status
        reward_count = len(episode) if case.startswith("reinforce") else count_rewards(explanation)
        steps = episode[: len(episode) - is_waiting_for_action][-reward_count:]
        assert np.array_equal(marks[Role.STATE], steps[0].observation)
        has_next_state = any(term.role == Role.NEXT_STATE for line in explanation.rule for term in line)
        assert (Role.NEXT_STATE in marks) == has_next_state
        if has_next_state:
            assert np.array_equal(marks[Role.NEXT_STATE], run.world.observe(steps[-1].next_state))
        if has_next_state or episode[-1].status > 1:  # REINFORCE's truncated return includes V
            expected = sum(GAMMA**delay * step.reward for delay, step in enumerate(steps))
            assert read_operands(explanation)[1] == approx_displayed(expected)


@pytest.mark.long
@pytest.mark.parametrize(
    "case", ["q-learning", "priority", "sarsa", "expected-sarsa", "td", "linear-q", "dqn-online", "actor-critic"]
)
def test_coloured_numbers_are_the_values_of_the_marked_states(case):
    run, displayed_updates = record_updates(case)
    action_labels = [action.label for action in run.world.actions]
    for explanation, marks, _, policy, episode in displayed_updates:
        rows = dict(explanation.rows)
        if case == "sarsa" and episode[-1].status:  # it made two updates, and sampled an a′ that it did not take
            continue
        states = np.array([marks[Role.STATE], marks[Role.NEXT_STATE]])
        if policy.has_q_values:
            values, next_values = policy(states)
            value = values[
                action_labels.index(rows["update"].split(",")[0]) if "update" in rows else episode[-1].action
            ]
            next_value = {
                "sarsa": next_values[episode[-1].action],
                "expected-sarsa": 0.4 * next_values.max() + 0.6 * next_values.mean(),
            }.get(case, next_values.max())
        else:
            value, next_value = policy.compute_state_values(states)
        old, _, bootstrap = read_operands(explanation)
        assert (old, bootstrap) == approx_displayed((value, 0 if "terminal" in rows["target"] else next_value))


@pytest.mark.long
def test_double_q_names_the_table_that_selects_and_the_table_that_evaluates():
    run, displayed_updates = record_updates("double-q")
    updated_tables = set()
    for explanation, marks, parameters, _, episode in displayed_updates:
        rule = re.match(r"Q(.)\(s, a\) ←.* Q(.)\(s′, argmaxₐ Q(.)", join_terms(explanation.rule[0]))
        updated, evaluator, selector = ("₁₂".index(subscript) for subscript in rule.groups())
        indices = run.world.get_state_indices(np.array([marks[Role.STATE], marks[Role.NEXT_STATE]]))
        tables, next_tables = parameters["q"].reshape(-1, 2, 4)[indices]
        old, _, bootstrap = read_operands(explanation)
        assert old == approx_displayed(tables[updated, episode[-1].action])
        candidates = next_tables[evaluator, next_tables[selector] == next_tables[selector].max()]
        assert any(bootstrap == approx_displayed(value) for value in ([0] if episode[-1].status > 1 else candidates))
        updated_tables.add(updated)
    assert updated_tables == {0, 1}


@pytest.mark.long
def test_n_step_dqn_marks_the_state_n_steps_later():
    run = create_case_run(*CASES["dqn-double"][:3])
    run.advance_to(20)
    for _ in range(40):
        run.advance_to(run.steps + 1)
        marks = StateLocator(run.world).find_marks(run.learner.get_last_update(run.policy))
        assert np.array_equal([mark.observation for mark in marks], run.learner.batch.observations[:, 0])


@pytest.mark.long
@pytest.mark.parametrize("learner", PLANNERS)
def test_planner_rule_on_displayed_numbers_gives_displayed_result(learner):
    run = create_case_run("maze", learner, {"initial_q": 2, **({"sweeps": 2} if learner == PLANNERS[1] else {})})
    reductions = {"V(s) ← maxₐ Q(s, a)": max, "V(s) ← Σₐ π(a|s) Q(s, a)": np.mean}
    rules = set()
    for _ in range(20):
        run.advance_to(run.steps + 1)
        update = run.learner.get_last_update(run.policy)
        explanation = explain_update("", update, run.world.actions)
        action_value_rule, rule = map(join_terms, explanation.rule)
        rules.add(rule)
        assert action_value_rule == "Q(s, a) = Σ p(s′, r|s, a) [r + γ V(s′)]"
        outcomes = [text.replace(", terminal", "") for label, text in explanation.rows if not label]
        [action_value] = read_numbers(explanation, ("Q",), Role.STATE)
        assert sum(evaluate_expression(text, {}) for text in outcomes) == approx_displayed(action_value)
        action_values = read_numbers(explanation, ("max", "mean", "all Q"), Role.STATE)
        assert action_value in action_values
        if rule in reductions:
            assert reductions[rule](action_values) == approx_displayed(read_result(explanation, "V"))
        else:
            assert rule == "π(s) ← argmaxₐ Q(s, a)"
            for label in dict(explanation.rows)["now"].split(", "):
                action = [action.label for action in run.world.actions].index(label)
                assert action_values[action] == max(action_values)
        state_mark, *next_marks = StateLocator(run.world).find_marks(update)
        assert np.array_equal(state_mark.observation, run.learner.get_env_snapshot().state)
        pink_terms = [term for terms in explanation.row_terms for term in terms if term.role == Role.NEXT_STATE]
        assert len(next_marks) == len(pink_terms)
        for term, mark in zip(pink_terms, next_marks, strict=True):
            value = run.learner.get_source_values()[run.world.get_state_indices(mark.observation[None])]
            assert parse_numbers(term.text) == approx_displayed(value.tolist())
    assert len(rules) == (1 if learner == "value-iteration" else 2)


def explain_corridor_step(step_count, **overrides):
    run = take_actions(create_run(create_maze("S.G"), "q-learning", initial_q=4, **overrides), *[RIGHT] * step_count)
    return dict(explain_update("", run.learner.get_last_update(run.policy), run.world.actions).rows)


def test_terminal_state_has_value_zero():
    assert explain_corridor_step(2)["target"] == "10 + 0.9 × 0 = 10.00, terminal"


def test_zero_gamma_is_not_reported_as_terminal():
    assert explain_corridor_step(1, gamma=0)["target"] == "−1 + 0 × 4.000 = −1.000"
