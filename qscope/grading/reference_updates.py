"""Reference implementations of the textbook updates, in each correct style and with each known bug."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

State = tuple[Any, ...]
QValues = Mapping[State, Sequence[float]]
SAMPLE_AVERAGE = 0.0  # a sentinel for alpha: the step size is 1/n on the nth update of a value


class Transition(NamedTuple):
    state: State
    action: int
    reward: float
    next_state: State
    terminated: bool
    truncated: bool
    next_action: int


class ValueUpdate(NamedTuple):
    """The update of one Q-value, with its formulas for display."""

    state: State
    action: int
    new_value: float
    target_formula: str
    update_formula: str


def format_operand(number: float) -> str:
    text = f"{number + 0:.5g}"
    return f"({text})" if number < 0 else text


# The display template and the function of each update, by bug.
# o: old value, a: α, t: target, r: reward, g: γ, v: next value.
UPDATE_FORMULAS: dict[str, tuple[str, Any]] = {
    "": ("{o} + {a} × ({t} − {o})", lambda o, a, t, r, g, v: o + a * (t - o)),
    "no-old": ("{o} + {a} × {t}", lambda o, a, t, r, g, v: o + a * t),
    "assigned": ("{a} × ({t} − {o})", lambda o, a, t, r, g, v: a * (t - o)),
    "no-alpha": ("{t}", lambda o, a, t, r, g, v: t),
    "swapped": ("{a} × {o} + (1 − {a}) × {t}", lambda o, a, t, r, g, v: a * o + (1 - a) * t),
    "reversed": ("{o} + {a} × ({o} − {t})", lambda o, a, t, r, g, v: o + a * (o - t)),
    "added": ("{o} + {a} × ({t} + {o})", lambda o, a, t, r, g, v: o + a * (t + o)),
    "twice": ("(1 − {a}) × {o} + {a} × ({t} − {o})", lambda o, a, t, r, g, v: (1 - a) * o + a * (t - o)),
    "doubled": ("{o} + (1 − {a}) × {o} + {a} × {t}", lambda o, a, t, r, g, v: (2 - a) * o + a * t),
    "old-outside": ("{o} + {a} × {t} − {o}", lambda o, a, t, r, g, v: a * t),
    "no-brackets": ("{o} + {a} × {r} + {g} × {v} − {o}", lambda o, a, t, r, g, v: a * r + g * v),
    "old-discounted": ("{o} + {a} × ({r} + {g} × ({v} − {o}))", lambda o, a, t, r, g, v: o + a * (r + g * (v - o))),
    "integer-table": ("int({o} + {a} × ({t} − {o}))", lambda o, a, t, r, g, v: int(o + a * (t - o))),
}


@dataclass
class ReferenceUpdateRule:
    """An update rule, which computes the expected updates from each transition and the learner's Q-values."""

    reference_algorithm: str
    alpha: float
    gamma: float
    epsilon: float = 0.0
    style: tuple[str, ...] = ()
    bug: str = ""
    # The current alpha or epsilon, if the learner's schedule has decayed it.
    decayed_hyperparameters: Mapping[str, float] = field(default_factory=dict)
    _update_counts: Counter[tuple[State, int]] = field(default_factory=Counter)
    _pending_steps: list[Transition] = field(default_factory=list)

    def compute_candidate_updates(self, transition: Transition, q: QValues) -> list[list[ValueUpdate]]:
        """Return each list of updates that this rule may apply to `q` for `transition`."""
        if self.reference_algorithm == "monte-carlo":
            return self._compute_monte_carlo_updates(transition, q)
        if "late" not in self.style:
            return self._compute_td_updates(transition, q)
        # The update is delayed until the next transition, whose action is the one to bootstrap from.
        pending_steps = self._pending_steps
        self._pending_steps = [] if transition.terminated or transition.truncated else [transition]
        updates = (
            self._compute_td_updates(pending_steps[0]._replace(next_action=transition.action), q)[0]
            if pending_steps
            else []
        )
        return (
            [updates]
            if self._pending_steps
            else [updates + candidate for candidate in self._compute_td_updates(transition, apply_updates(q, updates))]
        )

    def _compute_update(
        self,
        transition: Transition,
        old_value: float,
        target: float,
        target_formula: str,
        next_value: float = 0,
        gamma: float = 0,
    ) -> ValueUpdate:
        alpha = (
            self.decayed_hyperparameters.get("alpha", self.alpha)
            if self.alpha
            else 1 / self._update_counts[transition.state, transition.action]
        )
        template, apply_formula = UPDATE_FORMULAS.get(self.bug, UPDATE_FORMULAS[""])
        operands = {
            "o": old_value,
            "a": alpha,
            "t": target,
            "r": target - gamma * next_value,
            "g": gamma,
            "v": next_value,
        }
        new_value = apply_formula(**operands)
        update_formula = template.format(**{key: format_operand(number) for key, number in operands.items()})
        return ValueUpdate(
            transition.state, transition.action, new_value, target_formula, f"{update_formula} = {new_value:.5g}"
        )

    def _generate_bootstraps(self, transition: Transition, q: QValues) -> Iterator[float]:
        """Yield each value that this rule may use for the next state."""
        values = q[transition.state if self.bug == "wrong-state" else transition.next_state]
        epsilon = self.decayed_hyperparameters.get("epsilon", self.epsilon)
        max_value = max(values)
        action_count = len(values)
        total = sum(values)
        bootstrap_values = {
            "q-learning": max_value,
            "sarsa": values[transition.next_action],
            "expected-sarsa": (1 - epsilon) * max_value + epsilon * total / action_count,
            "same-action": values[transition.action],
            "least": min(values),
            "mean": total / action_count,
            "sum": total,
            "argmax": list(values).index(max_value),
            "floored": max(max_value, 0),
            "but-last": max(values[:-1]),
            "but-first": max(values[1:]),
            "greedy-short": (1 - epsilon) * max_value + epsilon * (total - max_value) / action_count,
            "others-only": (1 - epsilon) * max_value + epsilon * (total - max_value) / (action_count - 1),
            "probs-swapped": epsilon * max_value + (1 - epsilon) * total / action_count,
            "ties": (1 - epsilon) * max_value * list(values).count(max_value) + epsilon * total / action_count,
        }
        yield bootstrap_values.get(self.bug, bootstrap_values.get(self.reference_algorithm, 0))
        if self.bug == "redrawn" or ("blind" in self.style and transition.truncated):  # no next action is ever taken
            yield from (*values, bootstrap_values["expected-sarsa"])

    def _compute_td_updates(self, transition: Transition, q: QValues) -> list[list[ValueUpdate]]:
        bug = self.bug
        old_value = q[transition.state][transition.action]
        if {
            "skips-terminated": transition.terminated,
            "skips-truncated": transition.truncated,
            "skips-zeros": not transition.reward,
        }.get(bug):
            return [[]]
        self._update_counts[transition.state, transition.action] += 1
        terminal_overrides = {
            "terminal-bootstrap": False,
            "truncated-as-terminated": transition.terminated or transition.truncated,
            "no-bootstrap": True,
        }
        is_terminal = terminal_overrides.get(bug, transition.terminated != (bug == "inverted"))
        gamma = 1 if bug == "no-discount" else self.gamma
        reward = gamma * transition.reward if bug == "reward-discounted" else transition.reward
        reward = 0 if bug == "no-reward" or (bug == "last-reward-lost" and transition.terminated) else reward
        reward_text = (
            f"{format_operand(gamma)} × {format_operand(transition.reward)}"
            if bug == "reward-discounted"
            else format_operand(reward)
        )
        if is_terminal:
            return [[self._compute_update(transition, old_value, reward, f"{reward_text}, terminal state")]]
        candidates = []
        for next_value in self._generate_bootstraps(transition, q):
            target = reward + gamma * next_value
            target_formula = f"{reward_text} + {format_operand(gamma)} × {format_operand(next_value)} = {target:.5g}"
            candidates.append([self._compute_update(transition, old_value, target, target_formula, next_value, gamma)])
        return candidates

    def _compute_monte_carlo_updates(self, transition: Transition, q: QValues) -> list[list[ValueUpdate]]:
        self._pending_steps.append(transition)
        if not (transition.terminated or (transition.truncated and self.bug != "merges-truncated")):
            return [[]]
        episode = self._pending_steps
        self._pending_steps = episode if self.bug == "never-cleared" else []
        if transition.truncated and "cuts dropped" in self.style:
            return [[]]
        final_values = q[transition.next_state]
        gamma = 1 if self.bug == "no-discount" else self.gamma
        tail_values = {
            "cuts by best": max(final_values),
            "cuts by mean": (1 - self.epsilon) * max(final_values)
            + self.epsilon * sum(final_values) / len(final_values),
        }
        tail_value = (
            next((tail_values[style] for style in self.style if style in tail_values), 0) if transition.truncated else 0
        )
        tail_value = max(final_values) if self.bug == "terminal-bootstrap" else tail_value
        pairs = [(episode_step.state, episode_step.action) for episode_step in episode]
        rewards = [episode_step.reward for episode_step in episode]
        step_indices = [
            step_index
            for step_index, pair in enumerate(pairs)
            if "every" in self.style or pairs.index(pair) == step_index
        ]
        if self.bug == "last-visit":
            step_indices = [step_index for step_index, pair in enumerate(pairs) if pair not in pairs[step_index + 1 :]]
        if self.bug == "by-state":
            step_indices = [
                step_index
                for step_index, pair in enumerate(pairs)
                if [state for state, _ in pairs].index(pair[0]) == step_index
            ]
        updates: list[ValueUpdate] = []
        for step_index in step_indices if "forward" in self.style else reversed(step_indices):
            terms = {
                "earlier-rewards": rewards[step_index::-1],
                "whole-return": rewards,
                "own-reward": rewards[step_index : step_index + 1],
                "one-late": rewards[step_index + 1 :],
                "far-first": rewards[step_index:][::-1],
            }.get(self.bug, [*rewards[step_index:], tail_value] if tail_value else rewards[step_index:])
            exponent_offset = {"from-the-start": step_index, "reward-discounted": 1}.get(self.bug, 0)
            weights = [gamma ** (delay + exponent_offset) for delay in range(len(terms))]
            total = sum(weight * term for weight, term in zip(weights, terms, strict=True))
            term_texts = [
                format_operand(term) if weight == 1 else f"{weight:.4g} × {format_operand(term)}"
                for weight, term in zip(weights, terms, strict=True)
            ]
            self._update_counts[pairs[step_index]] += 1
            old_value = apply_updates(q, updates)[pairs[step_index][0]][pairs[step_index][1]]
            updates.append(
                self._compute_update(
                    episode[step_index], old_value, total, f"{' + '.join(term_texts) or 0} = {total:.5g}"
                )
            )
        return [updates]


def apply_updates(q: QValues, updates: Sequence[ValueUpdate]) -> dict[State, list[float]]:
    """Return a copy of `q` with `updates` applied."""
    updated_q = {state: list(values) for state, values in q.items()}
    for value_update in updates:
        updated_q[value_update.state][value_update.action] = value_update.new_value
    return updated_q
