"""The part of a learner that checkpoints and saves read and restore."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from qscope.core.mdp import TERMINATED_SUCCESS, Array, WorldSpec

from .actor import Actor
from .exploration import SAMPLED
from .policy import Arrays
from .statistics import MAX_CURVE_ROWS, get_completed_curve
from .structs import view_as_bytes


class Checkpointable(ABC):
    """A learner's state as named arrays, and the conditions that loaded arrays must satisfy."""

    world_spec: WorldSpec
    actor: Actor
    step_counters: Any  # the actor's record of counters

    constant_arrays: ClassVar[tuple[str, ...]] = ()  # arrays that are filled before its first step, and never change
    has_lost_replay = False  # restored without its replay buffer, so it cannot resume exactly

    @property
    def steps(self) -> int:
        return int(self.step_counters["steps"])

    @property
    def episodes(self) -> int:
        return int(self.step_counters["episodes"])

    @property
    def curve(self) -> Array:
        return get_completed_curve(self.get_actor_arrays())

    @abstractmethod
    def get_parameters(self) -> dict[str, Array]:
        """Return the policy's arrays, without copying: a table, or a neural network's weights."""

    def get_state_arrays(self) -> dict[str, Array]:
        """Return every array that is needed to resume exactly, without copying."""
        return self.get_actor_arrays() | self.get_parameters()

    def get_actor_arrays(self) -> dict[str, Array]:
        """Return the actor's live arrays. The keys are array names in saves, so they cannot change."""
        envs = self.actor.envs
        stats = self.actor.stats
        return {
            "rng": self.actor.rng,
            "holds": self.actor.action_repeats,
            "states": envs.states,
            "previous_states": envs.previous_states,
            "next_states": envs.next_states,
            "episodes": envs.episodes,
            "clock": stats.counters,
            "visits": stats.visit_counts,
            "curve": stats.curve,
            "last_step": stats.last_step,
            "last_update": stats.last_update,
            "reserved_rows": stats.reserved_rows,
        }

    @classmethod
    def to_saved_arrays(cls, world_spec: WorldSpec, arrays: Arrays) -> Arrays:
        """Return the `arrays` of a checkpoint or a policy in a form that can be stored outside this process."""
        return arrays

    def get_used_row_counts(self) -> dict[str, int]:
        """Return the number of rows in use in each array that fills during training."""
        return {"curve": int(self.step_counters["curve_rows"])}

    def create_checkpoint(self) -> dict[str, Array]:
        row_counts = self.get_used_row_counts()
        return {
            name: array
            if name in self.constant_arrays
            else view_as_bytes(array[: row_counts.get(name)]).copy().view(array.dtype)
            for name, array in self.get_state_arrays().items()
        }

    def restore_checkpoint(self, checkpoint: Arrays) -> None:
        for name, array in self.get_state_arrays().items():
            view_as_bytes(array)[: len(checkpoint[name])] = view_as_bytes(checkpoint[name])

    def can_replay_run(self, checkpoint: Arrays, steps: int) -> bool:
        """Return whether resuming from `checkpoint` reproduces the run up to step `steps`."""
        return True

    @property
    def state_range(self) -> tuple[int, int]:
        return 0, max(self.world_spec.n_states, 1) - 1

    @property
    def action_range(self) -> tuple[int, int]:
        return 0, self.world_spec.n_actions - 1

    def get_index_bounds(self) -> dict[str, tuple[int, int]]:
        """Return the inclusive range of each integer field that indexes an array. Compiled code checks no bounds."""
        return {
            "clock.curve_rows": (int(self.step_counters["curve_room"] > 0), MAX_CURVE_ROWS),
            "reserved_rows": (0, int(self.step_counters["curve_rows"])),
            "episodes.state": self.state_range,
            "episodes.length": (0, self.world_spec.max_steps - 1),
            "last_step.length": (0, self.world_spec.max_steps),
            **dict.fromkeys(("holds.action", "last_step.action", "last_update.action"), self.action_range),
            "last_step.why": (0, SAMPLED),
            "last_step.status": (0, TERMINATED_SUCCESS),
        }

    def find_inconsistency(self) -> str | None:
        """Return an error in the loaded arrays that `get_index_bounds` does not cover, or None."""
        if (self.curve["count"] < 1).any():
            return "a row of the curve has no episodes"
        if not self.world_spec.is_valid(self.get_stored_states()).all():
            return f"it holds a state that {self.world_spec.title} does not have"
        return None

    def get_stored_states(self) -> Array:
        """Return every state that the learner stores."""
        envs = self.actor.envs
        return np.vstack([envs.states, envs.previous_states, envs.next_states]) if self.steps else envs.states
