"""Evaluate an agent's greedy policy."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qscope.agents.common.settings import Settings
from qscope.core.output_parsing import to_jsonable
from qscope.evaluation.evaluator import (
    evaluate_policy,
    format_truncation_note,
    format_unconfirmed_note,
    get_solvability_warning,
)
from qscope.evaluation.seeded_episodes import evaluate_seeded
from qscope.evaluation.traces import TraceRecorder
from qscope.export.traces import write_trace
from qscope.game.worlds import World
from qscope.game.worlds.validation import BadInput, validate_fields
from qscope.policies.stable_baselines.checkpoints import CheckpointOptions
from qscope.storage.outputs import TRACE_FORMAT, validate_outputs

from .agent_loading import AgentLike, open_agent
from .arguments import LearnerLike, PathLike, WorldLike, parse_integer, parse_path, parse_setting_value
from .progress import report_evaluation
from .worker_options import accepts_worker_options

MAX_EPISODES = 1_000_000
MAX_SEED = 2**48


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The result of `evaluate`. Its fields are the keys of `evaluate --json`; `EvaluationMetrics` defines them."""

    score: float
    solved: bool
    win_rate: float | None
    mean_steps: float | None
    estimate: float | None
    stuck: float | None
    at_par: float | None
    value: float | None
    error: float | None
    worst: Any  # a state in its JSON form
    score_error: float | None
    cut: float | None
    episodes: int | None
    world: str
    gamma: float
    note: str | None = None
    judged: bool = False  # a fixed policy was evaluated, and `error` is measured against its true V
    # With `seed` or `trace`, one entry for each episode
    episode_seeds: list[int] | None = field(default=None, repr=False)
    episode_returns: list[float] | None = field(default=None, repr=False)
    episode_lengths: list[int] | None = field(default=None, repr=False)


def validate_episode_options(episodes: int | None, seed: int | None) -> None:
    """Raise BadInput unless the count `episodes` and the first `seed` are None or within their limits."""
    if episodes is not None and not 1 <= parse_integer("episodes", episodes) <= MAX_EPISODES:
        raise BadInput(f"episodes cannot be {episodes}: it must be from 1 to {MAX_EPISODES:,}")
    if seed is not None and not 0 <= parse_integer("seed", seed) <= MAX_SEED:
        raise BadInput(f"seed cannot be {seed}: it must be from 0 to {MAX_SEED:,}")


def list_seeds(world: World, episodes: int | None, seed: int | None) -> range:
    """Return `episodes` consecutive seeds from `seed`. The defaults are the evaluation episodes of `world`, and 0."""
    first_seed = int(seed or 0)
    return range(first_seed, first_seed + int(episodes or world.evaluation.eval_episodes))


@accepts_worker_options
def evaluate(
    agent: AgentLike,
    world: WorldLike | None = None,
    *,
    best: bool = False,
    learner: LearnerLike | None = None,
    gamma: float | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    trace: PathLike | None = None,
    trust: bool = False,
    vecnormalize: Any = None,
    **settings: Any,
) -> Evaluation:
    """Evaluate the greedy policy of `agent`, as `qscope evaluate` does.

    Args:
        agent: A trained agent, a save, an .onnx file, a .py file, a function from a state to its Q-values, or a
            Stable-Baselines3 model or checkpoint. The last three require `world`.
        world: The world in which to evaluate; the agent's own by default.
        best: Evaluate the best agent of a run instead of the latest.
        learner: For a save of your own learner, its .py file or class.
        gamma: The discount factor of Q*; the agent's or the world's by default.
        episodes: The number of rollouts, where the return cannot be computed exactly.
        seed: Play episodes in any world, and begin episode i with `reset(seed=seed + i)`.
        trace: A CSV file to write, with a row for each step. It implies `seed=0`, unless `seed` is given.
        trust: Allow a Stable-Baselines3 checkpoint to be unpickled, which can run any code.
        vecnormalize: The file of a checkpoint's VecNormalize statistics, or False for none; by default, the file
            beside it.
        **settings: The world's settings. Also `call_timeout` and `cores`.
    """
    validate_episode_options(episodes, seed)
    trace_path = None if trace is None else parse_path(trace)
    validate_outputs({trace_path: TRACE_FORMAT} if trace_path else {})
    options = CheckpointOptions(trust, vecnormalize)
    _, agent_world, policy, agent_gamma, _ = open_agent(
        agent, world, settings, best, learner, checkpoint_options=options
    )
    episode_fields: dict[str, Any] = {}
    with closing(policy), report_evaluation(agent_world) as status_token:
        gamma = validate_fields(
            Settings, {"gamma": agent_gamma if gamma is None else parse_setting_value("gamma", gamma)}
        ).gamma
        if seed is None and not trace_path:
            episode_count = None if episodes is None else int(episodes)
            metrics = evaluate_policy(agent_world, policy, gamma, episodes=episode_count, cancel_token=status_token)
        else:
            seeds = list_seeds(agent_world, episodes, seed)
            recorder = TraceRecorder(agent_world, policy, has_details=True) if trace_path else None
            metrics, results = evaluate_seeded(agent_world, policy, gamma, seeds, status_token, recorder)
            if trace_path and recorder:
                write_trace(trace_path, agent_world, policy, seeds, recorder.build_trace())
            episode_fields = {
                "episode_seeds": list(seeds),
                "episode_returns": results["score"].tolist(),
                "episode_lengths": results["length"].tolist(),
            }
    fields = to_jsonable(metrics.to_dict()) | episode_fields
    if metrics.worst is not None:
        fields["worst"] = agent_world.to_jsonable_state(np.array(metrics.worst))
    is_fixed_policy = policy.target_policy_probs is not None
    truncation_note = format_truncation_note(agent_world, metrics)
    solvability_warning = None if is_fixed_policy else get_solvability_warning(agent_world, gamma)
    note = "; ".join(
        filter(None, (truncation_note, solvability_warning, format_unconfirmed_note(agent_world, metrics)))
    )
    return Evaluation(**fields, world=agent_world.title, gamma=gamma, note=note or None, judged=is_fixed_policy)
