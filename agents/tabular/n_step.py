"""n-step returns (Sutton and Barto, chapter 7): n sampled rewards plus a bootstrapped value."""

from dataclasses import replace
from typing import Any

import numpy as np

from qscope.agents.common.acting import Actor, make_struct_dtype
from qscope.agents.common.settings import define_setting
from qscope.agents.common.statistics import UPDATE_DTYPE
from qscope.agents.common.updates import TDUpdate
from qscope.core.jit import inlined
from qscope.core.mdp import RUNNING, Array

from .base import ValueTable, apply_td_update

TRAJECTORY_DTYPE = make_struct_dtype("state action", "reward returns discount")
MAX_REPORTED_STEPS = 600  # the limit on listed rewards and highlighted states


def create_n_step_setting(tooltip: str, minimum: int) -> Any:
    return define_setting(
        1,
        "n-step",
        tooltip,
        requires_restart=True,
        ge=minimum,
        le=1000,
        slider_stops=(0, 1, 2, 3, 4, 8, 16, 32, 64)[minimum:],
    )


def validate_n_step_and_trace(settings: Any) -> Any:
    if settings.n_step != 1 and settings.trace:
        raise ValueError("n_step and trace are mutually exclusive; set n_step to 1 or trace to 0")
    return settings


def create_trajectory_buffers(max_steps: int) -> dict[str, Array]:
    return {"trajectory": np.zeros(max_steps, TRAJECTORY_DTYPE), "_oldest": np.zeros(1, UPDATE_DTYPE)}


@inlined
def store_step(trajectory: Array, time: int, state: int, action: int, reward: float) -> None:
    step = trajectory[time]
    step["state"] = state
    step["action"] = action
    step["reward"] = reward
    step["returns"] = 0.0
    step["discount"] = 0.0


@inlined
def apply_n_step_updates(
    actor: Actor,
    table: ValueTable,
    buffers: tuple[Array, Array],
    times: tuple[int, int, int],
    bootstrap_terms: tuple[float, float],
) -> None:
    """Update the steps in [start_time, end_time) toward their returns.

    `times` is (start_time, end_time, last_time). Each return sums the rewards through last_time and then uses
    `bootstrap_terms`, which is (discount, bootstrap).
    """
    (trajectory, oldest_update) = buffers
    (start_time, end_time, last_time) = times
    (discount, bootstrap) = bootstrap_terms
    gamma = actor.params[0]["gamma"]
    discounted_return = 0.0
    for time in range(last_time, start_time - 1, -1):
        discounted_return = trajectory[time]["reward"] + gamma * discounted_return
        trajectory[time]["returns"] = discounted_return
        trajectory[time]["discount"] = discount
        discount *= gamma
    for time in range(start_time, end_time):
        step = trajectory[time]
        apply_td_update(actor, table, step["state"], step["action"], step["returns"], step["discount"], bootstrap)
        if time == start_time and end_time > start_time + 1:
            oldest_update[0] = actor.stats.last_update[0]
    if end_time > start_time + 1:
        actor.stats.last_update[0] = oldest_update[0]
    actor.stats.last_update[0]["span"] = last_time - start_time + 1


def get_trajectory_length(actor: Actor) -> int:
    """Return the step count of the episode that contains the last step, even if it has ended."""
    return int(max(actor.stats.last_step[0]["length"], actor.envs.episodes[0]["length"]))


def annotate_n_step_update(update: TDUpdate, actor: Actor, trajectory: Array, lag: int) -> TDUpdate:
    """Return `update`, the last step's oldest, with its rewards and states from `trajectory`.

    While the episode is running, the rewards end `lag` steps before the last step.
    """
    last_step = actor.stats.last_step[0]
    step_count = int(actor.stats.last_update[0]["span"])
    is_done = last_step["status"] != RUNNING
    start_time = max(int(last_step["length"]) - step_count - (0 if is_done else lag), 0)
    steps = trajectory[start_time : start_time + step_count]
    steps_ago = int(last_step["length"]) - 1 - start_time
    return replace(
        update,
        state=int(actor.stats.last_update[0]["row"]) if steps_ago else update.state,
        next_states=(tuple(actor.envs.previous_states[0].tolist()),) if lag and not is_done else update.next_states,
        n_steps=step_count,
        rewards=tuple(steps["reward"].tolist()) if step_count <= MAX_REPORTED_STEPS else (),
        step_label="this step"
        if steps_ago == 0
        else "the step before"
        if steps_ago == 1
        else f"{steps_ago:,} steps ago",
        note="The episode ended, so every later step was updated too." if is_done and steps_ago else update.note,
        updated_states=tuple(steps["state"][: MAX_REPORTED_STEPS if is_done else 1].tolist()),
    )
