"""Play two agents on the same seeds, and find where their episodes differ."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qscope.core.mdp import Array
from qscope.evaluation.sampling import compute_standard_error
from qscope.evaluation.seeded_episodes import play_seeded
from qscope.evaluation.traces import TraceRecorder
from qscope.game.worlds import BadInput
from qscope.policies.agent_files import LoadedAgent
from qscope.policies.stable_baselines.checkpoints import CheckpointOptions

from .agent_loading import AgentLike, is_sb3_agent, open_agent
from .arguments import LearnerLike, WorldLike
from .evaluation import list_seeds, validate_episode_options
from .progress import report_evaluation
from .worker_options import accepts_worker_options


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The result of `diff`. Its fields are the keys of `diff --json`."""

    world: str
    mean_a: float
    mean_b: float
    mean_difference: float  # B − A
    difference_error: float | None  # the standard error of the paired differences; None for one episode
    episodes: list[dict[str, Any]] = field(repr=False)  # seed, return_a, return_b and first_differing_step
    note: str | None = None


def _play_episodes(agent: LoadedAgent, seeds: range) -> tuple[Array, list[Array]]:
    """Return the return and the actions of the episode of `agent` for each of `seeds`."""
    recorder = TraceRecorder(agent.world, agent.policy, has_details=False)
    with report_evaluation(agent.world) as status_token:
        results = play_seeded(agent.world, agent.policy, seeds, status_token, recorder).results
    return results["score"], recorder.build_trace().split_actions()


def _find_first_difference(actions_a: Array, actions_b: Array) -> int | None:
    common_length = min(len(actions_a), len(actions_b))
    differing_steps = np.flatnonzero(actions_a[:common_length] != actions_b[:common_length])
    if len(differing_steps):
        return int(differing_steps[0])
    return None if len(actions_a) == len(actions_b) else common_length


@accepts_worker_options
def diff(
    agent_a: AgentLike,
    agent_b: AgentLike,
    world: WorldLike | None = None,
    *,
    best: bool = False,
    learner: LearnerLike | None = None,
    episodes: int | None = None,
    seed: int = 0,
    trust: bool = False,
    vecnormalize: Any = None,
    **settings: Any,
) -> Difference:
    """Play `agent_a` and `agent_b` on the same seeds, as `qscope diff` does.

    Both play in the world in which `evaluate` would open `agent_a`. Episode i begins with `reset(seed=seed + i)`. The
    other parameters are those of `evaluate`, and apply to both agents.
    """
    validate_episode_options(episodes, seed)
    options_a = options_b = CheckpointOptions(trust, vecnormalize)
    if is_sb3_agent(agent_a) and not is_sb3_agent(agent_b):
        options_b = replace(options_b, vecnormalize=None)
    elif is_sb3_agent(agent_b) and not is_sb3_agent(agent_a):
        options_a = replace(options_a, vecnormalize=None)
    loaded_a = open_agent(agent_a, world, settings, best, learner, checkpoint_options=options_a)
    with closing(loaded_a.policy):
        shared_world = loaded_a.world.downsampled_world or loaded_a.world
        loaded_b = open_agent(
            agent_b, shared_world, {}, best, learner, keep_saved_settings=False, checkpoint_options=options_b
        )
        with closing(loaded_b.policy):
            if loaded_b.world.describe() != shared_world.describe():
                raise BadInput(f"{loaded_b.name} cannot play {shared_world.title} with the settings of {loaded_a.name}")
            seeds = list_seeds(shared_world, episodes, seed)
            returns_a, actions_a = _play_episodes(loaded_a, seeds)
            returns_b, actions_b = _play_episodes(loaded_b, seeds)
    is_repeatable = all(finding.kind != "not-seeded" for finding in shared_world.findings)
    return Difference(
        world=shared_world.title,
        mean_a=float(returns_a.mean()),
        mean_b=float(returns_b.mean()),
        mean_difference=float((returns_b - returns_a).mean()),
        difference_error=compute_standard_error(returns_b - returns_a),
        episodes=[
            {
                "seed": episode_seed,
                "return_a": float(returns_a[index]),
                "return_b": float(returns_b[index]),
                "first_differing_step": _find_first_difference(actions_a[index], actions_b[index]),
            }
            for index, episode_seed in enumerate(seeds)
        ],
        note=None if is_repeatable else "one seed gives different episodes, so the agents did not meet the same ones",
    )
