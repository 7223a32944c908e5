"""Planning with a learned model (Sutton and Barto, chapter 8): Dyna-Q's model, and Dyna-Q+."""

import math

from qscope.agents.common.acting import (
    Actor,
    get_discount,
    get_state_index,
    make_struct_dtype,
    select_action,
    should_continue,
    step_env,
)
from qscope.agents.common.exploration import get_max_value
from qscope.agents.common.rng import sample_uniform
from qscope.core.jit import compiled, inlined
from qscope.core.mdp import ILLEGAL_VALUE, RUNNING, Array

from .base import ValueTable, apply_td_update

TRANSITION_DTYPE = make_struct_dtype("state action next_state status", "reward")
DynaModel = tuple[Array, Array, Array]  # transitions in first-visit order; their count; each pair's 1-based index
NO_STATE_INDEX = -1


@inlined
def apply_q_update(
    actor: Actor, table: ValueTable, state: int, action: int, reward: float, next_state: int, status: int
) -> None:
    """Apply the Q-learning update for one transition."""
    apply_td_update(
        actor, table, state, action, reward, get_discount(actor, status), get_max_value(table.q[next_state])
    )


@inlined
def update_model(model: DynaModel, state: int, action: int, reward: float, next_state: int, status: int) -> int:
    """Store the transition in `model` as the latest for (`state`, `action`), and return its index."""
    transitions, transition_count, pair_indices = model
    if pair_indices[state, action] == 0:
        transition_count[0] += 1
        pair_indices[state, action] = transition_count[0]
    transition = transitions[pair_indices[state, action] - 1]
    transition["state"] = state
    transition["action"] = action
    transition["reward"] = reward
    transition["next_state"] = next_state
    transition["status"] = status
    return pair_indices[state, action] - 1


@inlined
def apply_planning_update(
    actor: Actor, table: ValueTable, transitions: Array, transition_index: int, bonus: float
) -> int:
    """Update on `transitions[transition_index]` with `bonus` added to its reward. Return its state."""
    transition = transitions[transition_index]
    apply_q_update(
        actor,
        table,
        transition["state"],
        transition["action"],
        transition["reward"] + bonus,
        transition["next_state"],
        transition["status"],
    )
    return transition["state"]


@compiled
def run_dyna_q_plus(
    actor: Actor,
    table: ValueTable,
    until_step: int,
    transitions: Array,
    transition_count: Array,
    pair_indices: Array,
    planned_states: Array,
    last_tried_steps: Array,
) -> None:
    params = actor.params[0]
    counters = actor.stats.counters[0]
    model = (transitions, transition_count, pair_indices)
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        action = select_action(actor, 0, table.q[state])
        reward, next_state, status = step_env(actor, 0, action)
        for untried_action in range(table.q.shape[1]):  # modelled as a zero-reward self-loop, so that it gets the bonus
            if pair_indices[state, untried_action] == 0 and table.q[state, untried_action] > ILLEGAL_VALUE:
                update_model(model, state, untried_action, 0.0, state, RUNNING)
        last_tried_steps[update_model(model, state, action, reward, next_state, status)] = counters["steps"]
        for planning_index in range(params["planning"]):
            transition_index = int(sample_uniform(actor.rng) * transition_count[0])
            bonus = params["bonus"] * math.sqrt(max(counters["steps"] - last_tried_steps[transition_index], 0))
            planned_states[planning_index] = apply_planning_update(actor, table, transitions, transition_index, bonus)
        planned_states[params["planning"]] = NO_STATE_INDEX
        apply_q_update(actor, table, state, action, reward, next_state, status)
