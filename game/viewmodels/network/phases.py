"""The equations, the note and the table that explain each phase of a deep learner's step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from qscope.agents.common.updates import format_gamma_power
from qscope.agents.deep.analysis.step_trace import StepTrace, TracedUpdate
from qscope.core.mdp import Array, is_terminal
from qscope.game.viewmodels.equation import Equation, Role, Term, create_equation
from qscope.game.viewmodels.explanation import ACTION_SOURCE_LABELS
from qscope.game.viewmodels.formatting import format_count, format_number, format_significant
from qscope.game.worlds import World
from qscope.training.interactive.snapshot import RunSnapshot

from .inputs import format_field


class Phase(IntEnum):
    ACT = 0
    STORE = 1
    SAMPLE = 2
    TARGETS = 3
    GRADIENT = 4
    TARGET_UPDATE = 5


PHASE_TITLES = ("Act", "Store", "Sample a batch", "Compute targets", "Gradient step", "Update target network")
SHORT_PHASE_TITLES = ("Act", "Store", "Sample", "Targets", "Gradient", "Target network")
STATE = Term("s", Role.STATE)
NEXT_STATE = Term("s′", Role.NEXT_STATE)
MIN_VISIBLE_CHANGE = 1e-4
PREDICTION = Term("Q(s, a)", Role.STATE)


@dataclass(frozen=True)
class Table:
    """Rows are formatted on request, since few of a large batch are visible."""

    headings: tuple[Term, ...]
    row_count: int
    format_row: Callable[[int], Sequence[str]]
    selected_row: int | None = None
    is_batch: bool = False  # its rows are the transitions of the batch
    footer: str = ""


@dataclass(frozen=True)
class PhaseExplanation:
    equations: tuple[Equation, ...] = ()
    note: str = ""
    table: Table | None = None


def get_last_phase(snapshot: RunSnapshot | None) -> Phase | None:
    """Return the last phase of the step in `snapshot`, or None if there is no step to show."""
    trace = snapshot.trace if snapshot else None
    if not (snapshot and trace and snapshot.env_snapshot.last_step) or trace.has_untraced_update:
        return None
    return Phase.TARGET_UPDATE if trace.update else Phase.STORE


def choose_decimals(update: TracedUpdate) -> int:
    """Return the number of decimals that suits the values in `update`."""
    magnitude = np.abs(update.targets).max()
    return 4 if magnitude < 1 else 3 if magnitude < 10 else 2


def _parenthesize_negative(text: str) -> str:
    return f"({text})" if text.startswith("−") else text


def explain_phase(snapshot: RunSnapshot, phase: Phase, row: int) -> PhaseExplanation:
    """Return the explanation of `phase` of the last step in `snapshot`, for transition `row` of its batch."""
    trace = snapshot.trace
    last_phase = get_last_phase(snapshot)
    if trace is None or last_phase is None:
        return PhaseExplanation(note="Press N to take a step and follow it phase by phase, or Space to train.")
    if phase > last_phase:
        return PhaseExplanation(note=f"This step made no update: the learner waits for {snapshot.update_condition}.")
    if phase == Phase.ACT:
        return _explain_action(snapshot, trace)
    if phase == Phase.STORE:
        return _explain_storing(snapshot, trace)
    assert trace.update
    explainer = _UpdateExplainer(snapshot, trace.update, row)
    return {
        Phase.SAMPLE: explainer.explain_sampling,
        Phase.TARGETS: explainer.explain_targets,
        Phase.GRADIENT: explainer.explain_gradient_step,
        Phase.TARGET_UPDATE: explainer.explain_target_update,
    }[phase]()


def _explain_action(snapshot: RunSnapshot, trace: StepTrace) -> PhaseExplanation:
    step = snapshot.env_snapshot.last_step
    assert step
    actions = snapshot.world.actions
    q_values = (trace.update.online_before if trace.update else snapshot.policy)(step.observation[None])[0]
    values = Term("Q(s, ·)", Role.STATE)
    if "epsilon" in snapshot.learner_metrics:
        rule = create_equation("a = argmax ", values, ", or random with probability ε")
        note = f"ε is now {format_number(snapshot.learner_metrics['epsilon'])}."
    else:
        rule = create_equation("a is sampled from softmax(", values, " / temperature)")
        note = ""
    if snapshot.n_envs > 1:
        note += f" This is the first of {snapshot.n_envs} parallel environments."
    return PhaseExplanation(
        (rule, create_equation(f"   = {actions[step.action].label} ({ACTION_SOURCE_LABELS[step.action_source]})")),
        f"One forward pass of the online network gives a Q-value for every action in s. {note}",
        Table(
            create_equation("action", PREDICTION, ""),
            len(actions),
            lambda action: (
                actions[action].label,
                format_significant(q_values[action]) if np.isfinite(q_values[action]) else "masked",
                "taken" if action == step.action else "",
            ),
            step.action,
        ),
    )


def create_field_table(world: World, observation: Array, next_observation: Array) -> Table:
    """Return the fields of `observation` and `next_observation`, both of `world`, side by side."""

    def format_row(field: int) -> tuple[str, ...]:
        texts = (format_field(world, values, field) for values in (observation, next_observation))
        return world.field_names[field], *texts

    return Table(create_equation("field", STATE, NEXT_STATE), len(world.field_names), format_row)


def _explain_storing(snapshot: RunSnapshot, trace: StepTrace) -> PhaseExplanation:
    step = snapshot.env_snapshot.last_step
    assert step
    world = snapshot.world
    observations = step.observation, world.observe(step.next_state)
    action = world.actions[step.action].label
    reward = Term(format_number(step.reward), Role.REWARD)
    notes = [
        "s′ is a terminal state." if is_terminal(step.status) else "",
        "The transition is not learnt from yet. It is stored, so that later batches can sample it many times.",
        snapshot.policy.units_note,
    ]
    return PhaseExplanation(
        (
            create_equation("replay buffer ← (", STATE, ", a, ", Term("r", Role.REWARD), ", ", NEXT_STATE, ")"),
            create_equation(f"a = {action}, r = ", reward),
            create_equation(f"It holds {trace.replay_size:,} of {trace.replay_capacity:,} transitions"),
        ),
        " ".join(filter(None, notes)),
        None if world.frames else create_field_table(world, *observations),
    )


class _UpdateExplainer:
    """Explains the phases of `update` for its transition `row`."""

    def __init__(self, snapshot: RunSnapshot, update: TracedUpdate, row: int) -> None:
        self._snapshot = snapshot
        self._update = update
        self._row = row
        self._decimals = choose_decimals(update)

    def _format(self, value: float, signed: bool = False) -> str:
        return format_significant(value, self._decimals, signed=signed)

    def _create_table(self, columns: dict[str | Term, Callable[[int], str]], footer: str = "") -> Table:
        actions = self._snapshot.world.actions
        update = self._update
        return Table(
            create_equation("#", "action", *columns),
            len(update.actions),
            lambda row: (str(row + 1), actions[update.actions[row]].label, *(cell(row) for cell in columns.values())),
            self._row,
            is_batch=True,
            footer=footer,
        )

    def _format_terminated(self, row: int) -> str:
        return "yes" if self._update.discounts[row] == 0 and self._update.settings.gamma else "no"

    def explain_sampling(self) -> PhaseExplanation:
        update = self._update
        assert self._snapshot.trace
        batch_text = format_count(len(update.actions), "transition")
        if update.settings.replay:
            rule = f"batch = {batch_text}, drawn at random from {self._snapshot.trace.replay_size:,}"
            note = "Consecutive steps are alike. A random batch mixes old and new ones, so no single episode dominates."
        else:
            rule = f"batch = the newest {batch_text}"
            note = "Replay is off, so each update follows the current episode."
        age_text = (
            f"Transition {self._row + 1} was stored {format_count(int(update.ages[self._row]), 'transition')} ago"
        )
        columns: dict[str | Term, Callable[[int], str]] = {
            Term("reward", Role.REWARD): lambda row: format_number(update.rewards[row]),
            "age": lambda row: f"{update.ages[row]:,}",
            "terminated": self._format_terminated,
        }
        return PhaseExplanation((create_equation(rule), create_equation(age_text)), note, self._create_table(columns))

    def _describe_target(self) -> tuple[Equation, str]:
        """Return the symbolic equation of the target, and a note on it."""
        update = self._update
        step_count = int(update.step_counts[self._row])
        reward = Term("r" if step_count == 1 else "Σ γᵏrₖ", Role.REWARD)
        notes = [f"It sums {step_count} rewards, and s′ is {step_count} steps after s."] if step_count > 1 else []
        if self._format_terminated(self._row) == "yes":
            return create_equation("y = ", reward), " ".join(["s′ is terminal, so the target has no Q-value.", *notes])
        if update.is_double:
            bootstrap = "Q_target(s′, argmax Q(s′, ·))"
            note = "Double DQN: the online network selects the next action, and the target network evaluates it."
        elif update.settings.target_network:
            bootstrap = "max Q_target(s′, ·)"
            note = "The Bellman target comes from the target network, which lags the online network."
        else:
            bootstrap = "max Q(s′, ·)"
            note = "There is no target network, so every gradient step also moves the targets."
        discount = f" + {format_gamma_power(step_count)} · "
        return create_equation("y = ", reward, discount, Term(bootstrap, Role.NEXT_STATE)), " ".join([note, *notes])

    def explain_targets(self) -> PhaseExplanation:
        update = self._update
        row = self._row
        errors = update.targets - update.predictions
        rule, note = self._describe_target()
        target = self._format(update.targets[row])
        reward = update.rewards[row]
        reward_text = format_number(reward) if update.step_counts[row] == 1 else self._format(reward)
        numbers = create_equation("   = ", Term(reward_text, Role.REWARD))
        if self._format_terminated(row) == "no":
            next_value = Term(_parenthesize_negative(self._format(update.next_values[row])), Role.NEXT_STATE)
            numbers += create_equation(f" + {format_number(update.discounts[row])} × ", next_value, f" = {target}")
        prediction = Term(_parenthesize_negative(self._format(update.predictions[row])), Role.STATE)
        error = create_equation(
            "TD error = y − ", PREDICTION, f" = {target} − ", prediction, f" = {self._format(errors[row], True)}"
        )
        columns: dict[str | Term, Callable[[int], str]] = {
            Term("reward", Role.REWARD): lambda row: format_number(update.rewards[row]),
            PREDICTION: lambda row: self._format(update.predictions[row]),
            "target y": lambda row: self._format(update.targets[row]),
            "TD error": lambda row: self._format(errors[row], True),
            "terminated": self._format_terminated,
        }
        footer = f"loss = mean squared TD error = {format_number(update.loss)}"
        return PhaseExplanation((rule, numbers, error), note, self._create_table(columns, footer))

    def explain_gradient_step(self) -> PhaseExplanation:
        update = self._update
        row = self._row
        changes = update.new_predictions - update.predictions
        typical_change = max(float(np.median(np.abs(changes))), MIN_VISIBLE_CHANGE)
        self._decimals = max(self._decimals, -math.floor(math.log10(typical_change)))
        directions = np.sign(changes * (update.targets - update.predictions))
        parameter_count = update.online_after.network.parameter_count
        note = (
            "∂loss/∂w is the gradient, and Adam averages it over recent batches. "
            f"All states share these {parameter_count:,} weights and biases, so Q changes in other states too."
        )
        if directions[row] < 0:
            note = (
                "This Q-value moved away from y. Adam averages the gradient ∂loss/∂w over this batch and recent ones, "
                "and their transitions share the weights."
            )
        old, new = (self._format(values[row]) for values in (update.predictions, update.new_predictions))
        columns: dict[str | Term, Callable[[int], str]] = {
            Term("Q before", Role.STATE): lambda row: self._format(update.predictions[row]),
            "target y": lambda row: self._format(update.targets[row]),
            "Q after": lambda row: self._format(update.new_predictions[row]),
            "ΔQ": lambda row: self._format(changes[row], True),
            "moved": lambda row: {1: "toward y", -1: "away"}.get(directions[row], "no"),
        }
        return PhaseExplanation(
            (
                create_equation("loss = mean (y − ", PREDICTION, f")² = {format_number(update.loss)}"),
                create_equation(f"w ← w − {format_number(update.learning_rate)} × Adam(∂loss/∂w)"),
                create_equation(
                    PREDICTION, ": ", Term(old, Role.STATE), f" → {new}, ΔQ = {self._format(changes[row], True)}"
                ),
            ),
            note,
            self._create_table(columns, f"{(directions > 0).sum()} of {len(changes)} moved toward their targets"),
        )

    def explain_target_update(self) -> PhaseExplanation:
        update = self._update
        settings = update.settings
        next_observation = update.next_observations[self._row : self._row + 1]
        before, after, online = (
            self._format(policy(next_observation).max())
            for policy in (update.target_before, update.target_after, update.online_after)
        )
        change = Term(f"{before} → {after}", Role.NEXT_STATE)
        if not settings.target_network:
            return PhaseExplanation(
                (create_equation("There is no target network"), create_equation("max Q(s′, ·): ", change)),
                "The step that moved Q(s, a) toward its target also moved the target, so the network chases itself.",
            )
        rule = "w_target ← w"
        if settings.target_rate < 1:
            rule = f"w_target ← w_target + {format_number(settings.target_rate)} × (w − w_target)"
        note = (
            "The target network is a delayed copy, so the targets move more slowly than the Q-values that chase them."
        )
        if settings.target_every > 1:
            remaining_count = -update.number % settings.target_every
            due_text = f"next in {remaining_count:,}" if remaining_count else "now"
            rule += f", every {settings.target_every:,} updates: {due_text}"
            note = "The target network is a frozen copy, so the targets stay fixed while the online network fits them."
        return PhaseExplanation(
            (
                create_equation(rule),
                create_equation(Term("max Q_target(s′, ·)", Role.NEXT_STATE), ": ", change),
                create_equation(f"The online network now gives {online}"),
            ),
            note,
        )
