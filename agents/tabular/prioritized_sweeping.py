"""Prioritized sweeping (Moore and Atkeson, 1993): plan the largest TD errors first, then their predecessors."""

from typing import NamedTuple

import numpy as np

from qscope.agents.common.acting import Actor, get_discount, get_state_index, select_action, should_continue, step_env
from qscope.agents.common.exploration import get_max_value
from qscope.core.jit import compiled, inlined
from qscope.core.mdp import ILLEGAL_VALUE, Array

from .base import ValueTable
from .dyna import NO_STATE_INDEX, apply_planning_update, update_model

NULL_INDEX = -1


class PriorityIndex(NamedTuple):
    """Indexes into the model. They are derived from it and its priorities, so checkpoints omit them."""

    tournament_tree: Array  # over the transitions: [1] has the top priority; [n] has children [2n] and [2n + 1]
    predecessor_heads: Array  # for each state, the first of the transitions that lead to it
    predecessor_links: Array  # for each transition, [0] the previous and [1] the next in that list


def create_priority_index(q: Array) -> PriorityIndex:
    return PriorityIndex(
        np.zeros(2 * q.size, np.int32), np.full(len(q), NULL_INDEX, np.int32), np.zeros((q.size, 2), np.int32)
    )


@inlined
def _update_tree_node(index: PriorityIndex, priorities: Array, node: int) -> None:
    left = index.tournament_tree[2 * node]
    right = index.tournament_tree[2 * node + 1]
    is_left_higher = priorities[left] > priorities[right] or (priorities[left] == priorities[right] and left < right)
    index.tournament_tree[node] = left if is_left_higher else right


@inlined
def _set_priority(index: PriorityIndex, priorities: Array, transition_index: int, priority: float) -> None:
    priorities[transition_index] = priority
    node = (len(priorities) + transition_index) // 2
    while node:
        old_winner = index.tournament_tree[node]
        _update_tree_node(index, priorities, node)
        if old_winner == index.tournament_tree[node] != transition_index:  # so nothing changes further up
            return
        node //= 2


@inlined
def _link_predecessor(index: PriorityIndex, transition_index: int, state: int) -> None:
    index.predecessor_links[transition_index, 0] = NULL_INDEX
    index.predecessor_links[transition_index, 1] = index.predecessor_heads[state]
    if index.predecessor_heads[state] != NULL_INDEX:
        index.predecessor_links[index.predecessor_heads[state], 0] = transition_index
    index.predecessor_heads[state] = transition_index


@inlined
def _unlink_predecessor(index: PriorityIndex, transition_index: int, state: int) -> None:
    previous_index = index.predecessor_links[transition_index, 0]
    next_index = index.predecessor_links[transition_index, 1]
    if previous_index == NULL_INDEX:
        index.predecessor_heads[state] = next_index
    else:
        index.predecessor_links[previous_index, 1] = next_index
    if next_index != NULL_INDEX:
        index.predecessor_links[next_index, 0] = previous_index


@compiled
def rebuild_priority_index(index: PriorityIndex, transitions: Array, priorities: Array) -> None:
    for state in range(len(index.predecessor_heads)):
        index.predecessor_heads[state] = NULL_INDEX
    for transition_index in range(len(transitions)):
        _link_predecessor(index, transition_index, transitions[transition_index]["next_state"])
    for transition_index in range(len(priorities)):
        index.tournament_tree[len(priorities) + transition_index] = transition_index
    for node in range(len(priorities) - 1, 0, -1):
        _update_tree_node(index, priorities, node)


@inlined
def _enqueue_transition(
    actor: Actor, table: ValueTable, transitions: Array, index: PriorityIndex, priorities: Array, transition_index: int
) -> None:
    """Raise the priority of `transitions[transition_index]` to its absolute TD error, if above θ."""
    transition = transitions[transition_index]
    target = transition["reward"] + get_discount(actor, transition["status"]) * get_max_value(
        table.q[transition["next_state"]]
    )
    value = table.q[transition["state"], transition["action"]]
    if value > ILLEGAL_VALUE and abs(target - value) > max(actor.params[0]["threshold"], priorities[transition_index]):
        _set_priority(index, priorities, transition_index, abs(target - value))


@compiled
def run_prioritized_sweeping(
    actor: Actor,
    table: ValueTable,
    until_step: int,
    transitions: Array,
    transition_count: Array,
    pair_indices: Array,
    planned_states: Array,
    priorities: Array,
    tournament_tree: Array,
    predecessor_heads: Array,
    predecessor_links: Array,
) -> None:
    index = PriorityIndex(tournament_tree, predecessor_heads, predecessor_links)
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        action = select_action(actor, 0, table.q[state])
        reward, next_state, status = step_env(actor, 0, action)
        if pair_indices[state, action]:
            _unlink_predecessor(
                index, pair_indices[state, action] - 1, transitions[pair_indices[state, action] - 1]["next_state"]
            )
        transition_index = update_model(
            (transitions, transition_count, pair_indices), state, action, reward, next_state, status
        )
        _link_predecessor(index, transition_index, next_state)
        _enqueue_transition(actor, table, transitions, index, priorities, transition_index)
        actor.stats.last_update[0]["made"] = 0
        planning_index = 0
        while planning_index < actor.params[0]["planning"] and priorities[tournament_tree[1]] > 0:
            transition_index = tournament_tree[1]
            _set_priority(index, priorities, transition_index, 0.0)
            planned_states[planning_index] = apply_planning_update(actor, table, transitions, transition_index, 0.0)
            predecessor = predecessor_heads[planned_states[planning_index]]
            planning_index = planning_index + 1
            while predecessor != NULL_INDEX:
                _enqueue_transition(actor, table, transitions, index, priorities, predecessor)
                predecessor = predecessor_links[predecessor, 1]
        planned_states[planning_index] = NO_STATE_INDEX
