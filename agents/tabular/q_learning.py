"""Q-learning (Watkins, 1989), and Dyna-Q (Sutton, 1990) when it plans."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from qscope.agents.common.acting import Actor, get_state_index, select_action, should_continue, step_env
from qscope.agents.common.policy import Arrays, Policy
from qscope.agents.common.rng import sample_uniform
from qscope.agents.common.settings import define_setting
from qscope.agents.common.updates import TDUpdate
from qscope.core.jit import compiled
from qscope.core.mdp import TERMINATED_SUCCESS, Array, WorldSpec

from .base import TableSettings, TabularLearner, ValueTable
from .dyna import NO_STATE_INDEX, TRANSITION_DTYPE, apply_planning_update, apply_q_update, run_dyna_q_plus, update_model
from .prioritized_sweeping import PriorityIndex, create_priority_index, rebuild_priority_index, run_prioritized_sweeping

MAX_PLANNING_STEPS = 1000


class QLearningSettings(TableSettings):
    panel_fields = ("alpha", "gamma", "epsilon", "planning")

    planning: int = define_setting(
        0,
        "Planning",
        "Dyna-Q: simulated transitions from the learned model for each real step.",
        ge=0,
        le=MAX_PLANNING_STEPS,
        slider_stops=(0, 1, 2, 5, 10, 20, 50, 100),
    )
    bonus: float = define_setting(
        0,
        "Bonus κ",
        "Dyna-Q+: planning adds κ × √(steps since the action was last tried) to the reward.",
        requires_restart=True,
        ge=0,
        le=1e6,
        slider_stops=(0, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1),
    )
    priority: bool = define_setting(
        False,
        "Priority",
        "Prioritized sweeping: plan the largest TD errors first, then their predecessors.",
        requires_restart=True,
    )
    threshold: float = define_setting(
        1e-4, "Min. priority θ", "Transitions with a smaller TD error are not queued.", ge=0, le=1e6
    )

    def get_inactive_settings(self) -> dict[str, str]:
        inactive = super().get_inactive_settings()
        if not self.priority:
            inactive["threshold"] = "priority is off"
        if self.bonus and not self.planning:
            inactive["bonus"] = "it applies only in planning, and planning is 0"
        return inactive


@compiled
def run_q_learning(
    actor: Actor,
    table: ValueTable,
    until_step: int,
    transitions: Array,
    transition_count: Array,
    pair_indices: Array,
    planned_states: Array,
) -> None:
    planning_steps = actor.params[0]["planning"]
    while should_continue(actor, until_step):
        state = get_state_index(actor)
        action = select_action(actor, 0, table.q[state])
        reward, next_state, status = step_env(actor, 0, action)
        if planning_steps:
            update_model((transitions, transition_count, pair_indices), state, action, reward, next_state, status)
            for planning_index in range(planning_steps):
                planned_states[planning_index] = apply_planning_update(
                    actor, table, transitions, int(sample_uniform(actor.rng) * transition_count[0]), 0.0
                )
        # After planning, so that the recorded update is the real step's and is still current.
        apply_q_update(actor, table, state, action, reward, next_state, status)
    planned_states[planning_steps] = NO_STATE_INDEX


class QLearning(TabularLearner):
    title = "Q-learning"
    Settings = QLearningSettings
    loop = run_q_learning
    update_condition = "a TD error above θ"  # with priority; otherwise it never waits

    @classmethod
    def validate_settings(cls, world_spec: WorldSpec, settings: Any) -> str | None:
        if settings.priority and settings.bonus:
            return "bonus and priority are mutually exclusive; choose one"
        if settings.priority and not settings.planning:
            return "priority requires planning above 0, got 0; set planning too, as in 5"
        return None

    def __init__(self, world_spec: WorldSpec, settings: QLearningSettings, seed: int) -> None:
        super().__init__(world_spec, settings, seed)
        self._rebuild_priority_index()

    def select_loop(self) -> Any:
        if self.settings.priority:
            return run_prioritized_sweeping
        return run_dyna_q_plus if self.settings.bonus else run_q_learning

    def create_buffers(self) -> dict[str, Array]:
        q = self.table.q
        buffers = {
            "model": np.zeros(q.size, TRANSITION_DTYPE),
            "known": np.zeros(1, np.int64),
            "_places": np.zeros(q.shape, np.int32),
            "_planned": np.full(MAX_PLANNING_STEPS + 1, NO_STATE_INDEX),
        }
        if self.settings.priority:
            index = {f"_{name}": array for name, array in create_priority_index(q)._asdict().items()}
            return {**buffers, "priorities": np.zeros(q.size), **index}
        return buffers | ({"tried_at": np.zeros(q.size, np.int64)} if self.settings.bonus else {})

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        update = super().get_last_update(policy)
        planned_states = self.buffers["_planned"][: self.settings.planning].tolist()
        updated_states = tuple(takewhile(NO_STATE_INDEX.__ne__, planned_states))
        if update and self.settings.priority:
            note = "It plans the largest TD errors first"
            if updated_states:
                note += f", and this was the last of {len(updated_states)}"
            state = self.get_updated_row()
            model = self.buffers["model"][: self.get_used_row_counts()["model"]]
            next_states = model["next_state"][(model["state"] == state) & (model["action"] == update.action)]
            return replace(
                update,
                step_label="a simulated step",
                note=f"{note}.",
                state=state,
                next_states=tuple(next_states.tolist()),
                updated_states=updated_states,
            )
        return replace(update, updated_states=updated_states) if update else None

    def describe_update(self) -> str:
        note = "Off-policy: bootstraps from the max next Q."
        if not self.settings.planning:
            return note
        bonus_text = ", with the bonus κ√τ" if self.settings.bonus else ""
        return f"{note} Planned {self.settings.planning} more{bonus_text}."

    def get_used_row_counts(self) -> dict[str, int]:
        buffer_names = self.buffers.keys() & {"model", "priorities", "tried_at"}
        return {**super().get_used_row_counts(), **dict.fromkeys(buffer_names, int(self.buffers["known"][0]))}

    def restore_checkpoint(self, checkpoint: Arrays) -> None:
        for name in self.buffers.keys() & {"priorities", "tried_at"}:  # rows beyond the checkpoint's must be 0
            self.buffers[name][:] = 0
        super().restore_checkpoint(checkpoint)
        model = checkpoint["model"]
        pair_indices = self.buffers["_places"]
        pair_indices[:] = 0
        self.buffers["_planned"][:] = NO_STATE_INDEX
        pair_indices[model["state"], model["action"]] = np.arange(1, len(model) + 1)
        self._rebuild_priority_index()

    def _rebuild_priority_index(self) -> None:
        if self.settings.priority:
            buffers = self.buffers
            index = PriorityIndex(*(self.buffers[f"_{name}"] for name in PriorityIndex._fields))
            rebuild_priority_index(index, buffers["model"][: buffers["known"][0]], buffers["priorities"])

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        states = dict.fromkeys(("model.state", "model.next_state"), self.state_range)
        return {
            **super().get_index_bounds(),
            **states,
            "model.action": self.action_range,
            "model.status": (0, TERMINATED_SUCCESS),
        }

    def find_inconsistency(self) -> str | None:
        model = self.buffers["model"][: self.get_used_row_counts()["model"]]
        has_duplicates = len(np.unique(model[["state", "action"]])) < len(model)
        return "its model lists a state–action pair twice" if has_duplicates else super().find_inconsistency()
