"""Generate the rollouts that a GIF shows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.core.mdp import RUNNING, TRUNCATED, Array
from qscope.game.viewmodels.episode import Episode
from qscope.game.worlds import World
from qscope.game.worlds.solver.optimal_values import get_transition_model
from qscope.game.worlds.solver.transition_model import UNREACHABLE
from qscope.game.worlds.world_types import State

START_CANDIDATE_COUNT = 8


class Trajectory(NamedTuple):
    states: list[State]
    status: int


def select_demo_start(world: World, seed: int) -> State:
    """Return a start state of `world` sampled with `seed`; in a finite world, the sample farthest from a goal."""
    rng = np.random.default_rng(seed)
    if world.tabular is None:
        return world.sample_start(rng)
    starts = np.array([world.sample_start(rng) for _ in range(START_CANDIDATE_COUNT)])
    min_steps = get_transition_model(world.tabular).min_steps_to_goal[world.get_state_indices(starts)]
    return starts[np.where(min_steps == UNREACHABLE, 0, min_steps).argmax()]


def _run_episode(
    world: World, policy: Policy, start: State, select_action: Callable[[Array], int], max_steps: int, seed: int
) -> Trajectory:
    episode = Episode(world, start, seed)
    while episode.status == RUNNING and episode.cursor < max_steps:
        episode.apply_action(int(select_action(policy(episode.observation[None])[0])), None, "")
    return Trajectory(episode.states, episode.status)


def run_greedy_episode(world: World, policy: Policy, start: State, max_steps: int, seed: int) -> Trajectory:
    """Return a greedy rollout of `policy` in `world` from `start`, with `seed` and at most `max_steps` steps.

    A deterministic rollout that cycles is truncated after two cycles. A fixed policy is sampled instead.
    """
    if policy.target_policy_probs is not None:
        return run_exploring_episode(world, policy, start, max_steps, seed)
    trajectory = _run_episode(world, policy, start, lambda values: int(values.argmax()), max_steps, seed)
    if (
        world.tabular is not None
        and get_transition_model(world.tabular).is_deterministic
        and trajectory.status in (RUNNING, TRUNCATED)
    ):
        return Trajectory(trajectory.states[: 2 * len({state.tobytes() for state in trajectory.states}) + 1], RUNNING)
    return trajectory


def run_exploring_episode(world: World, policy: Policy, start: State, max_steps: int, seed: int) -> Trajectory:
    """Return a rollout that samples `policy` in `world` from `start`, with `seed` and at most `max_steps` steps."""
    rng = np.random.default_rng([seed, 1])
    return _run_episode(world, policy, start, lambda values: policy.sample_action(values, rng), max_steps, seed)
