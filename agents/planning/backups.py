"""One state's Bellman backup, formatted as a rule and as rows for the decision panel."""

from dataclasses import dataclass

import numpy as np

from qscope.core.mdp import ILLEGAL_VALUE, is_terminal

from .base import DynamicProgrammingLearner, fill_q_values, unpack_action_bits

MAX_LISTED_OUTCOMES = 3
MAX_LISTED_ACTIONS = 5
ACTION_VALUE_RULE = "{q:Q(s, a)} = Σ p(s′, r|s, a) [{rewards:r} + γ {next_values:V(s′)}]"
REDUCTION_RULES = {
    "max": "{new:V(s)} ← maxₐ {terms:Q(s, a)}",
    "mean": "{new:V(s)} ← Σₐ π(a|s) {terms:Q(s, a)}",
    "": "{new_actions:π(s)} ← argmaxₐ {terms:Q(s, a)}",
}


@dataclass(frozen=True)
class BellmanBackup:
    """The Q-value of `action` as a sum over its transitions, and the state's new value or actions."""

    title: str
    reduction: str  # "max" or "mean", of `terms`; empty where the policy changed, and not the value
    terms: tuple[float, ...]
    action: int
    q: float
    transition_probs: tuple[float, ...]
    rewards: tuple[float, ...]
    discounts: tuple[float, ...]
    next_values: tuple[float, ...]
    old: float
    new: float
    old_actions: tuple[int, ...]  # the policy's actions in the state
    new_actions: tuple[int, ...]
    note: str
    state: int
    next_states: tuple[int, ...]  # those whose values are listed
    updated_states = ()

    @classmethod
    def from_learner(cls, learner: DynamicProgrammingLearner, title: str, reduction: str, note: str) -> "BellmanBackup":
        """Return the last backup of `learner`, whose Q-values were reduced by `reduction`."""
        model = learner.mdp.transitions
        progress = learner.progress
        action_count = learner.world_spec.n_actions
        state = int(progress["state"])
        gamma = float(learner.settings.gamma)
        source_values = learner.get_source_values()
        q_rows = np.empty((1, action_count))
        fill_q_values(model, source_values, gamma, np.array([state]), q_rows)
        q = q_rows[0]
        action_bits = np.array([progress["old_choice"], learner.sweep.greedy_action_bits[state]])
        old_mask, new_mask = unpack_action_bits(action_bits, action_count)
        term_mask = new_mask if reduction == "mean" else q > ILLEGAL_VALUE
        action = int(np.where(term_mask, q, -np.inf).argmax())
        pair_index = state * action_count + action
        indices = np.arange(model.row_offsets[pair_index], model.row_offsets[pair_index + 1])
        indices = indices[np.argsort(-model.transition_probs[indices], kind="stable")]
        listed_indices = indices[:MAX_LISTED_OUTCOMES]
        return cls(
            title=title,
            reduction=reduction,
            terms=tuple(q[term_mask].tolist()),
            action=action,
            q=float(q[action]),
            transition_probs=tuple(model.transition_probs[indices].tolist()),
            rewards=tuple(model.rewards[indices].tolist()),
            discounts=tuple((gamma * ~is_terminal(model.statuses[indices])).tolist()),
            next_values=tuple(source_values[model.next_states[indices]].tolist()),
            old=float(progress["old"]),
            new=float(learner.sweep.values[state]),
            old_actions=tuple(np.flatnonzero(old_mask).tolist()),
            new_actions=tuple(np.flatnonzero(new_mask).tolist()),
            note=note,
            state=state,
            next_states=tuple(model.next_states[listed_indices[~is_terminal(model.statuses[listed_indices])]].tolist()),
        )

    def _format_transition(self, index: int) -> str:
        target_text = f"{{rewards[{index}]:plain}} + {{discounts[{index}]:plain}} × {{next_values[{index}]}}"
        target_text = target_text if self.discounts[index] else f"{{rewards[{index}]:plain}}, terminal"
        return (
            f"{{transition_probs[{index}]:plain}} × ({target_text})" if len(self.transition_probs) > 1 else target_text
        )

    def _format_list(self, name: str, spec: str = "") -> str:
        count = len(getattr(self, name))
        items = [f"{{{name}[{index}]{spec}}}" for index in range(min(count, MAX_LISTED_ACTIONS))]
        if count > MAX_LISTED_ACTIONS:
            items.append("…")
        return ", ".join(items)

    def format_rule(self) -> list[str]:
        return [ACTION_VALUE_RULE, REDUCTION_RULES[self.reduction]]

    def format_rows(self) -> list[tuple[str, str]]:
        transition_texts = [
            self._format_transition(index) for index in range(min(len(self.transition_probs), MAX_LISTED_OUTCOMES))
        ]
        count_text = (
            f" {len(self.transition_probs)}, among them" if len(self.transition_probs) > len(transition_texts) else ""
        )
        if len(transition_texts) == 1:
            result_text = " = {q}" if self.discounts[0] else ""
            rows = [("Q", f"{{action:action}}: {transition_texts[0]}{result_text}")]
        else:
            rows = [
                ("Q", f"{{action:action}} = {{q}}, the sum of{count_text}"),
                *(("", text) for text in transition_texts),
            ]
        if not self.reduction:
            return [
                *rows,
                ("all Q", self._format_list("terms")),
                ("was", self._format_list("old_actions", ":action")),
                ("now", self._format_list("new_actions", ":action")),
            ]
        return [*rows, (self.reduction, self._format_list("terms")), ("V", "{old} → {new}")]
