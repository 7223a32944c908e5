"""The part of a learner that reports its last step and update. Reading it never changes a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from qscope.core.mdp import RUNNING, Array, EnvBatch

from .actor import Actor
from .exploration import SOFTMAX, compute_exploration_level
from .policy import Exploration, Policy
from .updates import StateRef, Update


@dataclass(frozen=True, eq=False)
class LastStep:
    observation: Array
    next_state: Any  # the world's state
    action: int
    action_source: int
    status: int
    length: int
    reward: float
    episode_return: float


@dataclass(frozen=True, eq=False)
class EnvSnapshot:
    """The current state and the last step of the first environment."""

    state: Any  # the world's state
    length: int
    episode_return: float
    repeated_action: int | None
    last_step: LastStep | None
    progress_text: str = ""  # progress, for a learner that takes no environment steps


class Explainable(ABC):
    """What the window shows of a learner: its first environment, its last update and its metrics."""

    settings: Any
    envs: EnvBatch
    actor: Actor
    step_counters: Any  # the actor's record of counters

    update_condition = "more steps"  # what the next update waits for, shown on a step with no update
    is_tracing = False  # it also keeps the operands of its last update that only the network page shows

    @property
    def visit_counts(self) -> Array:
        return self.actor.stats.visit_counts

    @property
    def exploration(self) -> Exploration:
        params = self.actor.params[0]
        return Exploration(int(params["exploration"]), float(compute_exploration_level(params, self.step_counters)))

    def get_env_snapshot(self) -> EnvSnapshot:
        envs = self.actor.envs
        step_record = self.actor.stats.last_step[0]
        repeat = self.actor.action_repeats[0]
        next_state = self.envs.get_world_state(envs.next_states[0], is_episode_end=step_record["status"] != RUNNING)
        last_step = LastStep(
            observation=envs.previous_states[0].copy(),
            next_state=next_state,
            action=int(step_record["action"]),
            action_source=int(step_record["why"]),
            status=int(step_record["status"]),
            length=int(step_record["length"]),
            reward=float(step_record["reward"]),
            episode_return=float(step_record["score"]),
        )
        return EnvSnapshot(
            self.envs.get_world_state(envs.states[0]),
            int(envs.episodes[0]["length"]),
            float(envs.episodes[0]["score"]),
            int(repeat["action"]) if repeat["left"] else None,
            last_step if self.step_counters["steps"] else None,
        )

    def get_last_transition(self) -> tuple[StateRef, StateRef]:
        """Return the first environment's observations before and after its last step."""
        envs = self.actor.envs
        return tuple(envs.previous_states[0].tolist()), tuple(envs.next_states[0].tolist())

    @abstractmethod
    def get_last_update(self, policy: Policy) -> Update | None:
        """Return the update of the last step, or None if it made none. `policy` is the current policy."""

    def get_metrics(self) -> dict[str, float]:
        """Return the current value of each scheduled hyperparameter, and any other metric to plot."""
        if "exploration" in self.settings.unused_fields:
            return {}
        strategy, level = self.exploration
        return {"temperature" if strategy == SOFTMAX else "epsilon": level}
