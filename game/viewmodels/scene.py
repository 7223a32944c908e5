"""The scene data that a mode produces and a view draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from qscope.agents.common.policy import Policy
from qscope.core.mdp import RUNNING, Array
from qscope.game.worlds import World
from qscope.game.worlds.world_types import State

from .update_terms import StateMark

MAX_TRACE_STEPS = 120


def get_policy_observation(world: World, state: State, policy: Policy | None) -> Array:
    """Return the observation of `state` in the form that `policy` expects, by default that of `world`."""
    observe = policy.observe if policy and policy.observe else world.observe
    return observe(state)


class TraceEntry(Protocol):
    @property
    def values(self) -> Array | None: ...
    @property
    def reward(self) -> float: ...


@dataclass(frozen=True)
class Banner:
    title: str
    detail: str = ""
    tone: Literal["good", "bad", "text"] = "text"


@dataclass(eq=False)
class Scene:
    world: World
    state: State
    status: int = RUNNING
    previous_state: State = None
    interpolation: float = 1.0  # animation progress from `previous_state` (0) to `state` (1)
    position_history: Sequence[Array] = ()  # the episode's recent observations
    policy: Policy | None = None
    values: Array | None = None  # Q-values of `state`; None if hidden or unavailable
    probabilities: Array | None = None
    recurrent_value: float | None = None  # V after the episode so far, if the policy has a hidden state
    visit_counts: Array | None = None
    has_overlay: bool = True  # False hides the map and the path, which reveal the solution
    heading: str = ""
    counter_text: str = ""
    banner: Banner | None = None
    seconds_since_step: float = math.inf
    cursor: tuple[int, int] | None = None  # the editor's cursor cell, unless the agent's position marks it
    route: Sequence[tuple[int, int]] = ()  # the cells of a maze that a challenge requires the agent to follow
    previous_observation: Array | None = None  # the observation before the last step
    action: int | None = None  # the action of the last step
    trace: Sequence[TraceEntry] = ()  # the episode's recent steps, each with the values before it
    updated_states: Sequence[Array] = ()  # the states that the last update changed
    state_marks: Sequence[StateMark] = ()  # the s and s′ of that update

    @property
    def is_probability_based(self) -> bool:
        """Whether the policy has no Q-values, so that action probabilities are displayed instead."""
        return self.policy is not None and not self.policy.has_q_values

    @property
    def action_scores(self) -> Array | None:
        """The Q-value or probability displayed for each action, or None once the episode has ended."""
        if self.status != RUNNING:
            return None
        return self.probabilities if self.is_probability_based else self.values

    @property
    def observation(self) -> Array:
        return self.world.observe(self.state)
