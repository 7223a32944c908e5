"""Expected SARSA (van Seijen and others, 2009)."""

from qscope.agents.common.acting import (
    Actor,
    compute_expected_value,
    get_discount,
    get_state_index,
    select_action,
    should_continue,
    step_env,
)
from qscope.agents.common.updates import EXPECTED_NEXT_Q
from qscope.core.jit import compiled

from .base import TabularLearner, ValueTable, apply_td_update


@compiled
def run_expected_sarsa(actor: Actor, table: ValueTable, until_step: int) -> None:
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        action = select_action(actor, 0, table.q[state])
        reward, next_state, status = step_env(actor, 0, action)
        bootstrap = compute_expected_value(actor, table.q[next_state])
        apply_td_update(actor, table, state, action, reward, get_discount(actor, status), bootstrap)


class ExpectedSarsa(TabularLearner):
    title = "Expected SARSA"
    bootstrap_symbol = EXPECTED_NEXT_Q
    update_note = "Bootstraps from the expected next Q-value under π."
    loop = run_expected_sarsa
