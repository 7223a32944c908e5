"""Episodes that begin with `reset(seed=…)`, so that a user's own loop repeats them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.agents.common.rng import create_rng
from qscope.core.cancellation import CancelToken
from qscope.core.mdp import RESET_NOISE_SIZE, RUNNING, TRUNCATED, Array
from qscope.game.worlds import World
from qscope.game.worlds.atari.world import Atari
from qscope.game.worlds.world import ArrayWorld

from .evaluator import set_sampled_solved_flag
from .fixed_policy import compute_policy_values
from .metrics import EvaluationMetrics
from .rollouts import RESULT_DTYPE, StepRecorder, create_greedy_selector, get_batch_size, run_batch, run_rollouts
from .sampling import StochasticPolicy, summarize_episodes

ARRAY_BATCH_SIZE = 1024


class SeededEpisodes(NamedTuple):
    live_world: World  # the environment itself, where the world is its transition model
    acting_policy: Policy
    starts: Array
    results: Array


def _run_array_batch(
    world: ArrayWorld, policy: Policy, seeds: Sequence[int], cancel_token: CancelToken, recorder: StepRecorder | None
) -> tuple[Array, Array]:
    """Play the episodes of `seeds` with the random draws that `make(world)` takes."""
    generators = [np.random.default_rng(seed) for seed in seeds]
    starts = np.array([world.sample_start(generator) for generator in generators])
    states = starts.copy()
    results = np.zeros(len(seeds), RESULT_DTYPE)
    select_actions = (recorder.start_batch if recorder else create_greedy_selector)(policy, len(seeds))
    while len(active_envs := np.flatnonzero(results["status"] == RUNNING)):
        cancel_token.raise_if_cancelled()
        actions = select_actions(states[active_envs], active_envs)
        rewards = []
        for env, action in zip(active_envs.tolist(), actions.tolist(), strict=True):
            states[env], reward, status = world.step(states[env], action, generators[env].random())
            rewards.append(reward)
            result = results[env]
            result["score"] += reward
            result["length"] += 1
            result["status"] = TRUNCATED if status == RUNNING and result["length"] >= world.evaluation_limit else status
        if recorder:
            recorder.record_outcomes(None, active_envs, np.array(rewards), results)
    return starts, results


def _run_gym_batch(
    world: World, policy: Policy, seeds: Sequence[int], cancel_token: CancelToken, recorder: StepRecorder | None
) -> tuple[Array, Array]:
    from qscope.game.worlds.gymnasium.runtime.batch import SEED_COUNT  # Gymnasium is slow to import

    # This inverts `noise_to_seed` exactly, since SEED_COUNT is a power of two.
    noise = np.repeat(np.array(seeds)[:, None] / SEED_COUNT, RESET_NOISE_SIZE, axis=1)
    envs = world.create_envs(len(seeds))
    return run_batch(world, envs, policy, noise, cancel_token, create_rng(seeds[0]), recorder=recorder)


def _run_batches(
    world: World, policy: Policy, seeds: Sequence[int], cancel_token: CancelToken, recorder: StepRecorder | None
) -> Iterator[tuple[Array, Array]]:
    if isinstance(world, Atari):
        yield from (run_rollouts(world.with_seed(seed), policy, 1, cancel_token, recorder=recorder) for seed in seeds)
    elif isinstance(world, ArrayWorld):
        for offset in range(0, len(seeds), ARRAY_BATCH_SIZE):
            yield _run_array_batch(world, policy, seeds[offset : offset + ARRAY_BATCH_SIZE], cancel_token, recorder)
    else:
        batch_size = get_batch_size(world, len(seeds))
        for offset in range(0, len(seeds), batch_size):
            yield _run_gym_batch(world, policy, seeds[offset : offset + batch_size], cancel_token, recorder)


def play_seeded(
    world: World, policy: Policy, seeds: Sequence[int], cancel_token: CancelToken, recorder: StepRecorder | None
) -> SeededEpisodes:
    """Play one episode of `policy` in `world` for each of `seeds`. `recorder` observes every step."""
    live_world = world.tabular.live_world if world.tabular and world.tabular.live_world else world
    acting_policy = policy if policy.target_policy_probs is None else StochasticPolicy(policy, seeds[0])
    batches = _run_batches(live_world, acting_policy, seeds, cancel_token, recorder)
    starts, results = map(np.concatenate, zip(*batches, strict=True))
    return SeededEpisodes(live_world, acting_policy, starts, results)


def evaluate_seeded(
    world: World,
    policy: Policy,
    gamma: float,
    seeds: Sequence[int],
    cancel_token: CancelToken,
    recorder: StepRecorder | None,
) -> tuple[EvaluationMetrics, Array]:
    """Return the metrics of `policy` in `world` at `gamma` over one episode for each of `seeds`, and their results."""
    live_world, acting_policy, starts, results = play_seeded(world, policy, seeds, cancel_token, recorder)
    metrics = summarize_episodes(live_world, acting_policy, starts, results, len(seeds))
    if policy.target_policy_probs is not None:
        exact = compute_policy_values(world, policy.target_policy_probs, gamma).evaluate_estimates(policy)
        metrics = replace(metrics, solved=exact.solved, estimate=exact.estimate, value=exact.value, error=exact.error)
    elif world.tabular is not None:
        metrics = set_sampled_solved_flag(world.tabular, gamma, metrics, cancel_token)
    return metrics, results
