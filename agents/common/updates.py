"""A learner's last update, with its operands, formatted as a rule and as rows for the decision panel."""

from dataclasses import dataclass
from typing import Protocol

SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# The symbols of the values that a TD target bootstraps from, in the notation of Sutton and Barto (2018).
MAX_NEXT_Q = "maxₐ Q(s′, a)"
SAMPLED_NEXT_Q = "Q(s′, a′)"
EXPECTED_NEXT_Q = "Σₐ π(a|s′) Q(s′, a)"
NEXT_V = "V(s′)"

StateRef = int | tuple[float, ...]  # a state index, or an observation


class Update(Protocol):
    @property
    def note(self) -> str: ...

    @property
    def state(self) -> StateRef | None:
        """The state s of the rule, or None if it was not recorded."""

    @property
    def next_states(self) -> tuple[StateRef, ...]:
        """The state s′ of the rule if it was recorded, or each s′ of an expectation."""

    @property
    def updated_states(self) -> tuple[int, ...]:
        """The indices of the updated states, if they are not just the last state."""

    def format_rule(self) -> list[str]:
        """Return each line of the update rule. `{name:symbol}` is the symbol of this update's attribute `name`."""

    def format_rows(self) -> list[tuple[str, str]]:
        """Return each row's label and a format string over this update's attributes.

        A number is formatted as a value unless its spec is `plain` (minimal digits), `signed`, `share` (a percentage)
        or `action` (the action's name). A negative number after an operator is parenthesized.
        """


def format_gamma_power(exponent: int) -> str:
    """Return γ with `exponent` as a superscript, unless it is 1."""
    return "γ" + str(exponent).translate(SUPERSCRIPTS) if exponent > 1 else "γ"


def format_reward_symbols(step_count: int) -> str:
    """Return the rule template of the discounted sum of `step_count` rewards, elided beyond three terms."""
    if step_count == 1:
        return "{reward:r}"

    def format_term(delay: int) -> str:
        symbol = f"{{reward:r{str(delay + 1).translate(SUBSCRIPTS)}}}"
        return f"{format_gamma_power(delay)} {symbol}" if delay else symbol

    middle_terms = {2: [], 3: [format_term(1)]}.get(step_count, ["…"])
    return " + ".join([format_term(0), *middle_terms, format_term(step_count - 1)])


@dataclass(frozen=True, kw_only=True)
class TDTarget:
    """A value `old` of `action` in `state`, and its target = reward + discount × bootstrap."""

    action: int
    reward: float  # the discounted sum over `n_steps` steps
    discount: float  # γⁿ, or 0 if s′ is terminal
    bootstrap: float
    target: float
    old: float
    gamma: float
    n_steps: int = 1
    value_symbol: str = "Q"  # the updated table: Q, Q₁ or Q₂, or V for state values
    bootstrap_symbol: str = MAX_NEXT_Q
    note: str = ""
    state: StateRef | None = None
    next_states: tuple[StateRef, ...] = ()
    updated_states: tuple[int, ...] = ()

    terminal_value = 0

    @property
    def error(self) -> float:
        error = self.target - self.old
        return error if abs(error) > 1e-12 * abs(self.old) else 0.0  # suppresses rounding error

    @property
    def is_terminal(self) -> bool:
        """Whether s′ is terminal. It is False at γ = 0, where the target does not depend on that."""
        return self.discount == 0 and self.gamma > 0

    @property
    def gamma_power(self) -> float:
        return self.gamma**self.n_steps

    def format_value_symbol(self) -> str:
        """Return the rule template of the updated value."""
        return f"{{old:{self.value_symbol}({'s' if self.value_symbol == 'V' else 's, a'})}}"

    def format_target_symbols(self) -> str:
        """Return the rule template of the target."""
        discount = format_gamma_power(self.n_steps)
        return f"{format_reward_symbols(self.n_steps)} + {discount} {{bootstrap:{self.bootstrap_symbol}}}"

    def format_error_rule(self) -> str:
        """Return the rule template that defines the TD error δ."""
        return f"TD error δ = {self.format_target_symbols()} − {self.format_value_symbol()}"

    def format_target_row(self) -> tuple[str, str]:
        """Return the row that substitutes the operands into the target."""
        reward = "{reward:plain}" if self.n_steps == 1 else "{reward}"
        power = "" if self.n_steps == 1 else f" ({format_gamma_power(self.n_steps)})"
        if self.is_terminal:
            return (
                "target",
                reward + " + {gamma_power:plain}" + power + " × {terminal_value:plain} = {target}, terminal",
            )
        return "target", reward + " + {discount:plain}" + power + " × {bootstrap} = {target}"


@dataclass(frozen=True, kw_only=True)
class TDUpdate(TDTarget):
    """An update of a value toward its target, by a table's step size or by a gradient step."""

    new: float | None  # None if the update has not been applied
    rate: float | None = None  # α, where new = old + α × error
    loss: float | None = None  # set if a gradient step made the change
    step_label: str = "this step"
    rewards: tuple[float, ...] = ()  # the terms of `reward`, if they are kept
    trace: float = 0  # λ
    is_monte_carlo: bool = False  # the rewards run to the end of the episode

    @property
    def trace_decay(self) -> float:
        return self.gamma * self.trace

    @property
    def _is_complete_return(self) -> bool:
        """Whether the target is a Monte Carlo return that does not bootstrap."""
        return self.is_monte_carlo and not self.discount

    def format_rule(self) -> list[str]:
        value = self.format_value_symbol()
        target = self.format_target_symbols()
        if self.rate is None:
            return [f"target y = {target}", f"loss = batch mean of (y − {value})²"]
        if self.trace:
            table = self.value_symbol
            index = "s" if table == "V" else "s, a"
            return [self.format_error_rule(), f"z ← γ λ z;  z({index}) ← 1;  {table} ← {table} + α δ z"]
        if self._is_complete_return:
            return [
                f"target {{reward:G}} = {format_reward_symbols(self.n_steps)}",
                f"{value} ← {value} + α [{{reward:G}} − {value}]",
            ]
        if self.n_steps > 1 or self.is_monte_carlo:
            return [f"target G = {target}", f"{value} ← {value} + α [G − {value}]"]
        return [f"{value} ← {value} + α [{target} − {value}]"]

    def format_error_rows(self) -> list[tuple[str, str]]:
        """Return the rows that lead from the rewards to the TD error."""
        sum_rows = [("sum", self._format_reward_sum() + " = {reward}")] if self.n_steps > 1 else []
        if self._is_complete_return:
            return [*sum_rows, ("target", "{reward}"), ("error", "{reward} − {old} = {error:signed}")]
        return [*sum_rows, self.format_target_row(), ("TD error", "{target} − {old} = {error:signed}")]

    def format_subject_row(self) -> tuple[str, str]:
        """Return the row that names the updated action and its step."""
        step_text = f"for {self.step_label}"
        return "update", step_text if self.value_symbol == "V" else f"{{action:action}}, {step_text}"

    def format_rows(self) -> list[tuple[str, str]]:
        if self.new is None:
            return [("action", "{action:action}"), *self.format_error_rows()]
        rows = [self.format_subject_row(), *self.format_error_rows()]
        if self.rate is None:
            return [*rows, ("Q", "{old} → {new}, loss {loss:plain}")]
        rows.append((f"new {self.value_symbol}", "{old} + {rate:plain} × {error} = {new}"))
        if self.trace:
            rows.append(("γ λ", "{gamma:plain} × {trace:plain} = {trace_decay:plain}"))
        return rows

    def _format_reward_sum(self) -> str:
        """Return the format string of the discounted sum, as in 1 + γ·1 + γ²·1, elided beyond four terms."""
        if not self.rewards:
            return f"{self.n_steps:,} rewards, discounted"
        terms = ["{rewards[0]:plain}"]
        terms += [f"{format_gamma_power(index)}·{{rewards[{index}]:plain}}" for index in range(1, self.n_steps)]
        return " + ".join(terms if len(terms) <= 4 else [*terms[:2], "…", terms[-1]])
