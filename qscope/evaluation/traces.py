"""The steps of evaluation episodes: observations, actions, rewards, the agent's values and `info` entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.mdp import TRUNCATED, Array, EnvBatch, is_terminal
from qscope.game.worlds import BadInput, World

from .rollouts import SelectActions, create_greedy_selector

MAX_TRACE_NUMBERS = 2**27  # 1 GiB
Columns = dict[str, Array]


@dataclass(frozen=True)
class Trace:
    """One row for each step, in the order of the episodes and then of their steps."""

    episode_indices: Array
    step_indices: Array
    actions: Array
    details: Columns  # see `TraceRecorder`
    info_columns: Columns  # NaN where a step's `info` lacks the key

    def split_actions(self) -> list[Array]:
        """Return the actions of each episode."""
        return np.split(self.actions, np.flatnonzero(self.step_indices == 0)[1:])


def list_traced_fields(world: World) -> range:
    """Return the indices of the observation fields of `world` that a trace holds, which excludes an image."""
    return range(world.field_names.count("pixel") if world.frames else 0, len(world.field_names))


def _build_info_columns(infos: Sequence[dict[str, Any]]) -> Columns:
    columns: Columns = {}
    for row, info in enumerate(infos):
        for key, value in info.items():
            if isinstance(value, int | float):
                if key not in columns:
                    columns[key] = np.full(len(infos), np.nan)
                columns[key][row] = value
    return columns


class TraceRecorder:
    """A `rollouts.StepRecorder` for consecutive batches of episodes of `policy` in `world`.

    With `has_details`, it records `info` and the columns observations, action_scores, state_values (if the policy has
    them), rewards, terminated and truncated.
    """

    def __init__(self, world: World, policy: Policy, has_details: bool) -> None:
        self._world = world
        self._policy = policy
        self._has_details = has_details
        self._field_indices = np.array(list_traced_fields(world), int)
        self._episode_count = 0
        self._number_count = 0
        self._steps: list[Columns] = []
        self._infos: list[Columns] = []

    def start_batch(self, acting_policy: Policy, episode_count: int) -> SelectActions:
        first_episode = self._episode_count
        self._episode_count += episode_count
        first_step = len(self._steps)
        hidden_states = np.zeros((episode_count, self._policy.hidden_size))
        # A fixed stochastic policy is sampled by `acting_policy`, whose scores include noise.
        sample_actions = None if acting_policy is self._policy else create_greedy_selector(acting_policy, episode_count)

        def select_actions(states: Array, active_envs: Array) -> Array:
            action_scores, state_values = self._call_policy(states, hidden_states, active_envs)
            actions = sample_actions(states, active_envs) if sample_actions else action_scores.argmax(axis=1)
            step_indices = np.full(len(actions), len(self._steps) - first_step)
            step = {"episode_indices": first_episode + active_envs, "step_indices": step_indices, "actions": actions}
            if self._has_details:
                step |= {"observations": states[:, self._field_indices], "action_scores": action_scores.copy()}
                step |= {} if state_values is None else {"state_values": state_values}
            self._steps.append(step)
            return actions

        return select_actions

    def _call_policy(self, states: Array, hidden_states: Array, active_envs: Array) -> tuple[Array, Array | None]:
        policy = self._policy
        with_values = self._has_details and policy.has_state_values
        if not policy.hidden_size:
            return policy(states), policy.compute_state_values(states) if with_values else None
        action_scores, state_values, hidden_states[active_envs] = policy.step_episodes(
            states, hidden_states[active_envs], with_values
        )
        return action_scores, state_values

    def record_outcomes(self, envs: EnvBatch | None, active_envs: Array, rewards: Array, results: Array) -> None:
        step = self._steps[-1]
        info_columns: Columns = {}
        if self._has_details:
            statuses = results["status"][active_envs]
            is_truncated = statuses == TRUNCATED
            # A status does not say whether a terminating step was also truncated.
            if get_step_details := getattr(envs, "get_step_details", None):
                truncation_flags, infos = zip(*get_step_details(active_envs), strict=True)
                is_truncated |= truncation_flags
                info_columns = _build_info_columns(infos)
            step |= {"rewards": rewards, "terminated": is_terminal(statuses), "truncated": is_truncated}
        self._infos.append(info_columns)
        self._number_count += sum(column.size for column in (*step.values(), *info_columns.values()))
        if self._number_count > MAX_TRACE_NUMBERS:
            raise BadInput(f"the steps of these episodes exceed {MAX_TRACE_NUMBERS:,} numbers; lower --episodes")

    def build_trace(self) -> Trace:
        """Return the recorded steps."""
        order = np.concatenate([step["episode_indices"] for step in self._steps]).argsort(kind="stable")
        columns = {name: np.concatenate([step[name] for step in self._steps])[order] for name in self._steps[0]}
        missing_values = [np.broadcast_to(np.nan, len(step["actions"])) for step in self._steps]
        info_columns = {
            key: np.concatenate(
                [info.get(key, missing) for info, missing in zip(self._infos, missing_values, strict=True)]
            )[order]
            for key in dict.fromkeys(key for info in self._infos for key in info)
        }
        index_columns = [columns.pop(name) for name in ("episode_indices", "step_indices", "actions")]
        return Trace(index_columns[0], index_columns[1], index_columns[2], columns, info_columns)
