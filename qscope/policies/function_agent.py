"""A policy from a function or an object in the caller's process."""

from typing import Any

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.mdp import Array
from qscope.core.output_parsing import OUTPUT_TYPES
from qscope.game.worlds import World

from .agent_host import AgentError, AgentFunction, format_agent_error
from .user_agent import build_requests, get_env_actions


def get_agent_name(agent: Any) -> str:
    return getattr(agent, "__name__", type(agent).__name__)


def is_function_agent(agent: Any) -> bool:
    return callable(agent) or any(callable(getattr(agent, name, None)) for name in OUTPUT_TYPES)


class FunctionAgent(Policy):
    """A policy from a function, or an object with `q_values`, `probabilities` or `act`, of a state in JSON form."""

    def __init__(self, agent: Any, world: World) -> None:
        namespace = {name: getattr(agent, name, None) for name in OUTPUT_TYPES}
        if not any(map(callable, namespace.values())):
            namespace = {get_agent_name(agent) if get_agent_name(agent) in OUTPUT_TYPES else OUTPUT_TYPES[0]: agent}
        self._world = world
        self._agent_function = AgentFunction(namespace, get_env_actions(world), get_agent_name(agent))
        self.has_q_values = self._agent_function.output_type == OUTPUT_TYPES[0]

    def _query_state(self, state: Any, action_mask: list[bool] | None) -> list[float]:
        try:
            return self._agent_function(state, action_mask)
        except Exception as error:
            raise AgentError(format_agent_error(error, state)) from error

    def __call__(self, states: Array) -> Array:
        action_scores = [self._query_state(*request) for request in build_requests(self._world, states)]
        self.is_stochastic = self._agent_function.is_stochastic
        return np.array(action_scores).reshape(len(states), self._world.n_actions)
