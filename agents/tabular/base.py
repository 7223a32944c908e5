"""The base of the tabular learners: the value table, the step size and the TD update."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from qscope.agents.common.acting import Actor, struct_to_dict
from qscope.agents.common.exploration import compute_scheduled_alpha
from qscope.agents.common.learner import Diverged, Learner
from qscope.agents.common.masks import apply_action_mask, decode_masked, encode_masked
from qscope.agents.common.policy import Arrays, Exploration, Policy, QPolicy
from qscope.agents.common.settings import (
    FRACTION_STOPS,
    Schedule,
    ScheduleUnit,
    Settings,
    create_steps_setting,
    create_unit_setting,
    define_setting,
)
from qscope.agents.common.statistics import record_td_operands
from qscope.agents.common.updates import MAX_NEXT_Q, TDUpdate
from qscope.core.jit import inlined, specialize_function
from qscope.core.mdp import ILLEGAL_VALUE, Array, WorldSpec

MAX_UPDATE_COUNT = 2**32 - 1
DIVERGENCE_THRESHOLD = 1e15


class TableSettings(Settings):
    panel_fields = ("alpha", "gamma", "epsilon", "initial_q")

    alpha: float = define_setting(
        0.5,
        "Step size α",
        "The fraction of the TD error by which a value moves toward its target.",
        gt=0,
        le=1,
        slider_stops=FRACTION_STOPS[1:],
    )
    alpha_end: float = define_setting(0.1, "Final α", "The value of α at the end of its schedule.", ge=0, le=1)
    alpha_schedule: Literal[Schedule, "visits", "average"] = define_setting(
        "constant",
        "α schedule",
        "Decay over time; by each value's visit count n, as α × n^−power; or 1/n, the sample average.",
    )
    alpha_steps: int = create_steps_setting("α decays for", "How long α takes to reach its final value.")
    alpha_unit: ScheduleUnit = create_unit_setting()
    alpha_power: float = define_setting(
        0.6, "α power", "The exponent of α's decay with a value's visit count.", gt=0, le=1
    )

    def get_inactive_settings(self) -> dict[str, str]:
        timing_names = ("alpha_steps", "alpha_unit")
        unused_by_schedule = {"visits": timing_names, "average": ("alpha", "alpha_end", *timing_names, "alpha_power")}
        names = unused_by_schedule.get(self.alpha_schedule, ("alpha_power",))
        inactive = dict.fromkeys(names, f"alpha_schedule is {self.alpha_schedule}, which does not use it")
        return super().get_inactive_settings() | inactive | self._get_inactive_schedule("alpha", *timing_names)

    def get_implied_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return super().get_implied_overrides(overrides) | (
            {"alpha_schedule": "visits"} if "alpha_power" in overrides else {}
        )


VISIT_SCHEDULE, AVERAGE_SCHEDULE = (
    TableSettings.get_option_index("alpha_schedule", name) for name in ("visits", "average")
)


class ValueTable(NamedTuple):
    q: Array
    update_counts: Array  # how often each value has been updated


@inlined
def compute_step_size(params: Any, counters: Any, count: int) -> float:
    """Return the step size α for a value's `count`th update."""
    if params["alpha_schedule"] == AVERAGE_SCHEDULE:
        return 1 / count
    if params["alpha_schedule"] == VISIT_SCHEDULE:
        return max(params["alpha_end"], params["alpha"] * float(count) ** -params["alpha_power"])
    return compute_scheduled_alpha(params, counters)


@inlined
def apply_td_update(
    actor: Actor, table: ValueTable, state: int, action: int, reward: float, discount: float, bootstrap: float
) -> float:
    """Apply Q(s, a) += α × (reward + discount × bootstrap − Q(s, a)). Record it, and return the change."""
    count = min(int(table.update_counts[state, action]) + 1, MAX_UPDATE_COUNT)
    table.update_counts[state, action] = count
    alpha = compute_step_size(actor.params[0], actor.stats.counters[0], count)
    target = reward + discount * bootstrap
    old_value = table.q[state, action]
    is_masked = actor.maskable_q is not None and old_value <= ILLEGAL_VALUE  # by a later visit to the same row
    if is_masked:
        old_value = decode_masked(old_value)
    change = alpha * (target - old_value)
    table.q[state, action] = encode_masked(old_value + change) if is_masked else old_value + change
    update = actor.stats.last_update[0]
    record_td_operands(update, action, reward, discount, bootstrap, old_value, alpha)
    update["row"] = state
    update["new"] = old_value + change
    return change


@dataclass(frozen=True, eq=False)
class QTable(QPolicy):
    world_spec: WorldSpec
    q: Array
    exploration: Exploration | None = None

    @property
    def parameters(self) -> Arrays:  # type: ignore[override]
        return {"q": self.q}

    def __call__(self, states: Array) -> Array:
        return apply_action_mask(self.world_spec, states, self.get_values(self.world_spec.get_state_indices(states)))

    def get_values(self, indices: Array) -> Array:
        """Return the Q-values of the state `indices`, averaged over the tables if there are two."""
        values = self.q.reshape(self.world_spec.n_states, -1, self.world_spec.n_actions).take(indices, axis=0)
        if self.world_spec.mask_offset:
            values = np.where(np.isfinite(values), decode_masked(np.nan_to_num(values)), values)
        return values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)


class TabularLearner(Learner):
    """A learner with a value table. A subclass defines `loop(actor, table, until_step, *buffers)`."""

    family = "table"
    Settings: ClassVar[type[TableSettings]] = TableSettings
    loop: ClassVar[Any]
    table_count: ClassVar[int] = 1
    value_symbol: ClassVar[str] = "Q"  # or V, whose table has one column
    bootstrap_symbol: ClassVar[str] = MAX_NEXT_Q  # in the displayed update rule
    update_note: ClassVar[str] = ""

    @classmethod
    def validate_env(cls, world_spec: WorldSpec) -> str | None:
        return None if world_spec.n_states else f"{world_spec.title} has too many states for a table"

    def __init__(self, world_spec: WorldSpec, settings: TableSettings, seed: int) -> None:
        shape = (world_spec.n_states * self.table_count, world_spec.n_actions if self.value_symbol == "Q" else 1)
        self.table = ValueTable(np.full(shape, float(settings.initial_q)), np.zeros(shape, np.uint32))
        q_by_state = self.table.q.reshape(world_spec.n_states, self.table_count, -1)
        super().__init__(
            world_spec,
            settings,
            seed,
            maskable_q=q_by_state if world_spec.mask_offset and self.value_symbol == "Q" else None,
        )
        self.buffers = self.create_buffers()
        self._loop = specialize_function(self.select_loop(), self.actor, self.table, 0, *self.buffers.values())

    def select_loop(self) -> Any:
        return type(self).loop

    def create_buffers(self) -> dict[str, Array]:
        """Return the loop's extra arrays. Checkpoints omit those whose name starts with an underscore."""
        return {}

    def run_training_loop(self, until_step: int) -> None:
        self._loop(self.actor, self.table, until_step, *self.buffers.values())
        update = self.actor.stats.last_update[0]
        if self.can_diverge and abs(update["new"] - update["old"]) > DIVERGENCE_THRESHOLD:
            raise Diverged("the values diverged; lower the step size α or the trace λ")

    def get_parameters(self) -> dict[str, Array]:
        return {"q": self.table.q}

    def create_policy(self, parameters: Arrays) -> Policy:
        return QTable(self.world_spec, parameters["q"], self.exploration)

    def get_state_arrays(self) -> dict[str, Array]:
        saved_buffers = {name: array for name, array in self.buffers.items() if not name.startswith("_")}
        return {**super().get_state_arrays(), "counts": self.table.update_counts, **saved_buffers}

    def get_metrics(self) -> dict[str, float]:
        params = self.actor.params[0]
        if params["alpha_schedule"] in (VISIT_SCHEDULE, AVERAGE_SCHEDULE):
            return super().get_metrics()  # each value has its own α
        return {**super().get_metrics(), "alpha": float(compute_step_size(params, self.step_counters, 1))}

    def describe_update(self) -> str:
        return self.update_note

    def get_updated_row(self) -> int:
        """Return the table row of the last update."""
        return int(self.actor.stats.last_update[0]["row"])

    def get_last_update(self, policy: Policy) -> TDUpdate | None:
        """Return the recorded update, as that of the last step. A subclass corrects this if it updates another."""
        update = self.actor.stats.last_update[0]
        if not update["made"]:
            return None
        state, next_state = self.get_last_transition()
        return TDUpdate(
            **struct_to_dict(update, "action reward discount bootstrap target old new rate"),
            gamma=self.settings.gamma,
            value_symbol=self.value_symbol,
            bootstrap_symbol=self.bootstrap_symbol,
            note=self.describe_update(),
            state=state,
            next_states=(next_state,),
        )
