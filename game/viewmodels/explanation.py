"""The explanation text of the decision panel."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.agents.common.updates import Update
from qscope.agents.planning.backups import BellmanBackup
from qscope.core.mdp import TERMINATED, Array
from qscope.game.worlds.world_types import Action
from qscope.training.interactive.snapshot import RunSnapshot
from qscope.training.learner_registry import get_learner_class

from .episode import Episode
from .equation import Equation, Role, Term, create_equation, join_terms
from .formatting import format_number, format_significant
from .scene import Scene, get_policy_observation
from .update_terms import STATE_SYMBOLS, RowFormatter, find_state_roles, parse_rule

SOURCE_KEY = "your key"
SOURCE_REPEATED_ACTION = "straight on"
SOURCE_AGENT = "the agent's choice"
SOURCE_NO_KEY = "no key"  # the source of an action that the player did not select
ACTION_SOURCE_LABELS = (
    "chosen greedily",
    "won a tie",
    "exploring",
    "still exploring",
    SOURCE_KEY,
    "its own choice",
    "sampled from π",
)
STATE_BATCH_SIZE = 200  # bounds memory use, since states may be images
Q_VALUE_NOTE = "Q is the expected discounted return of an action: the higher, the better."


@dataclass(frozen=True)
class UpdateExplanation:
    title: str = ""
    rows: tuple[tuple[str, str], ...] = ()
    note: str = ""
    rule: tuple[Equation, ...] = ()  # the lines of the update rule, in symbols
    row_terms: tuple[Equation, ...] = ()  # the text of each row, split by role; empty if the rows have no colours


def explain_last_update(snapshot: RunSnapshot) -> UpdateExplanation:
    """Return an explanation of the last update in `snapshot`, from the values that the learner recorded."""
    last_step = snapshot.env_snapshot.last_step
    update = snapshot.update
    actions = snapshot.world.actions
    if isinstance(update, BellmanBackup):
        return explain_update(update.title, update, actions)
    if not get_learner_class(snapshot.learner).is_interactive:
        return UpdateExplanation(
            "No sweep yet", note="It plans with the transition model. Press Space, or N for one state."
        )
    if last_step is None:
        return UpdateExplanation(
            "No step yet", note="Press Space to train, N for one step, or an action's key to take it."
        )
    title = f"Last step: {actions[last_step.action].label}, {ACTION_SOURCE_LABELS[last_step.action_source]}"
    if not get_learner_class(snapshot.learner).can_learn:
        return UpdateExplanation(
            title, note="A save holds a learner's values, and not its code, so this update cannot be shown."
        )
    if update is None:
        return UpdateExplanation(title, note=f"No value changed: the learner waits for {snapshot.update_condition}.")
    return explain_update(title, update, actions)


def explain_update(title: str, update: Update, actions: Sequence[Action]) -> UpdateExplanation:
    """Return an explanation headed `title` with the rule and the rows of `update`. `actions` gives the labels."""
    labels, templates = zip(*update.format_rows(), strict=True)
    row_terms = tuple(map(RowFormatter(update, templates, actions).format_row, templates))
    rows = tuple(zip(labels, map(join_terms, row_terms), strict=True))
    return UpdateExplanation(title, rows, update.note, tuple(map(parse_rule, update.format_rule())), row_terms)


def describe_scene_state(scene: Scene) -> Equation:
    """Return a phrase that locates the state of `scene` relative to the s and s′ of its update, or ()."""
    marks = scene.state_marks
    terms = [Term(STATE_SYMBOLS[role], role) for role in find_state_roles(marks, scene.observation)] if marks else []
    if len(terms) == 2 and len(marks) == 2:  # an expectation has other s′ too
        return create_equation("in ", terms[0], " = ", terms[1])
    if terms:
        return create_equation("in ", terms[0])
    if Role.NEXT_STATE in find_state_roles(marks, scene.previous_observation):
        return create_equation("a step after ", Term(STATE_SYMBOLS[Role.NEXT_STATE], Role.NEXT_STATE))
    return ()


def explain_transition(episode: Episode, has_q_values: bool) -> UpdateExplanation:
    """Return an explanation of the last transition of `episode`, with its Q-value if `has_q_values`."""
    transition = episode.last_transition
    if transition is None and not has_q_values:
        return UpdateExplanation(note="This agent has no Q-values. π is the probability of each action.")
    if transition is None:
        return UpdateExplanation(note=Q_VALUE_NOTE)
    rows = [("reward", format_number(transition.reward))]
    if transition.values is not None and has_q_values:
        values = transition.values
        q_text = f"{format_significant(values[transition.action])}, best {format_significant(values.max())}"
        rows.append(("its Q", q_text))
    return UpdateExplanation(
        f"Last step: {episode.world.actions[transition.action].label}, {transition.action_source}", tuple(rows)
    )


def compute_move_costs(episode: Episode, policy: Policy) -> Array:
    """Return max Q(s, ·) − Q(s, a) under `policy` for each transition of `episode`."""
    observations = (get_policy_observation(episode.world, state, policy) for state in episode.states[:-1])
    values = np.concatenate(
        [
            policy(np.array(list(islice(observations, STATE_BATCH_SIZE))))
            for _ in range(0, len(episode.transitions), STATE_BATCH_SIZE)
        ]
    )
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(values.max(axis=1) - values[np.arange(len(values)), episode.actions], posinf=np.inf)


def explain_move_costs(episode: Episode, costs: Array, evaluator_name: str, policy: Policy) -> UpdateExplanation:
    """Return a review of the player's moves in `episode`, given their `costs` under `policy`."""
    is_player_move = np.array(
        [transition.action_source not in (SOURCE_NO_KEY, SOURCE_AGENT) for transition in episode.transitions]
    )
    costs = np.where(is_player_move, costs, 0)

    def format_move(index: int) -> str:
        label = episode.world.actions[episode.transitions[index].action].label
        if not is_player_move[index]:
            source = episode.transitions[index].action_source
            return f"{label}: {'automatic, with no key held' if source == SOURCE_NO_KEY else source}"
        return f"{label}: cost {format_significant(costs[index])}" if costs[index] > 1e-9 else f"{label}: a best move"

    costliest_indices = [int(index) for index in np.argsort(-costs, kind="stable")[:3] if costs[index] > 1e-9]
    title = "Costliest moves, by move number" if costliest_indices else "Every move of yours was a best one"
    if not is_player_move.any():
        title = "You chose no move"
    if episode.is_rewound:
        title = f"Move {episode.cursor + 1} was {format_move(episode.cursor)}"
        if (
            episode.cursor + 1 == len(episode.transitions)
            and episode.transitions[-1].status == TERMINATED
            and episode.world.evaluation.has_success_signal
        ):
            title += ". It lost the game"
        if (
            costs[episode.cursor] > 1e-9
            and (values := policy.poll_action_scores(get_policy_observation(episode.world, episode.state, policy)))
            is not None
        ):
            title += f". {episode.world.actions[int(values.argmax())].label} was best"
    rows = tuple((f"#{index + 1}", format_move(index)) for index in sorted(costliest_indices))
    return UpdateExplanation(title, rows, f"Evaluated with {evaluator_name}. B and N step through the game.")
