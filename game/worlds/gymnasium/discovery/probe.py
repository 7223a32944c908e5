"""Measure the basic properties of an environment with short random rollouts."""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qscope.core.mdp import RESET_NOISE_SIZE, RUNNING, TRUNCATED, Array, decode_legal_actions, is_terminal
from qscope.game.worlds.findings import Finding
from qscope.game.worlds.gymnasium.runtime.batch import noise_to_seed
from qscope.game.worlds.gymnasium.runtime.old_gym.adapter import find_adapter
from qscope.game.worlds.gymnasium.runtime.old_gym.porting import PortingReport, create_porting_report
from qscope.game.worlds.gymnasium.runtime.runner import EnvPool, EnvRunner, GymState
from qscope.game.worlds.gymnasium.runtime.state_indexer import MAX_NARROW_ACTIONS
from qscope.game.worlds.gymnasium.runtime.wrappers import has_time_limit_expired, is_library_code, iterate_layers
from qscope.game.worlds.specs.capabilities import SLOW_STEP_SECONDS
from qscope.game.worlds.world_types import WorldError

from .randomness import capture_instance_states

DEFAULT_STEP_LIMIT = 1000
MAX_STEP_LIMIT = 100_000
MAX_COMPARED_SIZE = 10_000
MIN_TIMED_STEPS = 3
MAX_TIMED_STEPS = 21
TIMING_SECONDS = 0.2


class ProbeBudget(NamedTuple):
    random_steps: int
    max_episode_steps: int  # how long to wait for an episode to end, where no time limit is declared
    seed_count: int
    steps_per_seed: int
    rewind_seed_count: int


# Keyed by the maximum median step time. A budget in steps, unlike one in seconds, is reproducible.
BUDGETS = {
    SLOW_STEP_SECONDS: ProbeBudget(1000, 10_000, 12, 15, 4),
    0.1: ProbeBudget(40, 0, 2, 4, 2),
    float("inf"): ProbeBudget(6, 0, 1, 2, 2),
}


def get_budget(pool: EnvPool) -> ProbeBudget:
    """Return the probe budget for the step time of `pool`."""
    return next(budget for seconds, budget in BUDGETS.items() if pool.step_seconds <= seconds)


@dataclass(frozen=True)
class ProbeResult:
    observations: Array
    step_limit: int
    has_native_limit: bool  # False where the limit is Qscope's
    findings: list[Finding]
    initial_state: GymState
    porting_report: PortingReport | None  # if the environment has the old Gym's API


def sample_random_action(runner: EnvRunner, generator: np.random.Generator) -> int:
    """Return a legal action in the current state of `runner`, drawn uniformly with `generator`."""
    pool = runner.pool
    if not pool.mask_size:
        return int(generator.integers(len(pool.actions)))
    return int(generator.choice(decode_legal_actions(runner.observation[len(pool.fields) :], len(pool.actions))))


def run_random_rollout(
    runner: EnvRunner, step_count: int, step_limit: int, seed: int = 0
) -> tuple[Array, list[tuple[int, int]]]:
    """Take `step_count` random actions in `runner`, seeded by `seed`, with episodes of at most `step_limit` steps.

    Return the observation before each step, without its image, and the length and final status of each episode that
    ended.
    """
    generator = np.random.default_rng(seed)
    observations = []
    episode_ends = []
    runner.reset(noise_to_seed(generator.random(RESET_NOISE_SIZE)[0]))
    for _ in range(step_count):
        observations.append(runner.observation[runner.pool.image_size : len(runner.pool.fields)])
        status = runner.step(sample_random_action(runner, generator))[1]
        if status != RUNNING:
            episode_ends.append((len(runner.actions), status))
        if status != RUNNING or len(runner.actions) >= step_limit:
            runner.reset(noise_to_seed(generator.random(RESET_NOISE_SIZE)[0]))
    return np.array(observations, float), episode_ends


def _run_seeded_episodes(runner: EnvRunner, other_runner: EnvRunner | None = None) -> list[list[object]]:
    """Return a few short seeded episodes. `other_runner` is reset after the first step of each."""
    episodes: list[list[object]] = []
    budget = get_budget(runner.pool)
    step_limit = min(budget.steps_per_seed, runner.pool.time_limit or budget.steps_per_seed)
    for seed in range(budget.seed_count):
        generator = np.random.default_rng(seed)
        status = RUNNING
        episodes.append([runner.reset(seed)])
        while status == RUNNING and len(runner.actions) < step_limit:
            if other_runner and len(runner.actions) == 1:
                other_runner.reset(budget.seed_count + seed)
            reward, status = runner.step(sample_random_action(runner, generator))
            episodes[-1] += runner.observation, reward, status
    return episodes


def _has_unseeded_generator(runner: EnvRunner) -> bool:
    """Return whether the seed of `reset` leaves a generator unchanged, so that every copy would draw alike from it."""
    runner.reset(0)
    states = capture_instance_states(runner.env)
    runner.reset(1)
    pairs = zip(states, capture_instance_states(runner.env), strict=False)
    return any(first is not None and first == second for first, second in pairs)


def find_out_of_bounds(pool: EnvPool, observations: Array) -> list[Finding]:
    """Return a finding for the first continuous field of `pool` that is out of bounds in `observations`.

    Integer fields are validated on every step instead.
    """
    for field, column in zip(pool.fields[pool.image_size :], observations.T, strict=True):
        tolerance = 1e-6 * max(1, abs(column).max())
        for value in column[(column < field.low - tolerance) | (column > field.high + tolerance)][:1]:
            bounds = f"from {field.low:g} to {field.high:g}"
            return [Finding("outside-space", f"{field.name} was seen at {value:g}, but its space ranges {bounds}")]
    return []


def _is_time_limit_reached(pool: EnvPool, length: int) -> bool:
    """Return whether the truncation of random episodes after `length` steps is that of a TimeLimit."""
    runner = EnvRunner(pool)
    generator = np.random.default_rng(0)
    for seed in range(get_budget(pool).seed_count):
        runner.reset(seed)
        status = RUNNING
        while status == RUNNING and len(runner.actions) < length:
            status = runner.step(sample_random_action(runner, generator))[1]
        if status == TRUNCATED:
            return has_time_limit_expired(runner.env)
    return False


def _capture_attributes(runner: EnvRunner, seed: int = 0, pass_seed: bool = True) -> list[Any]:
    """Reset `runner`, and return the scalar and array attributes of the user's layers."""
    runner.reset(seed, pass_seed)
    layers = [layer for layer in iterate_layers(runner.env) if not is_library_code(type(layer))]
    attributes: list[Any] = []
    for value in (value for layer in layers for value in getattr(layer, "__dict__", {}).values()):
        if isinstance(value, int | float | str | np.generic):
            attributes.append(repr(value))
        elif isinstance(value, np.ndarray) and value.size <= MAX_COMPARED_SIZE:
            attributes.append(value.tobytes())
        elif isinstance(value, list | dict | set | deque):
            attributes.append(len(value))
        elif isinstance(value, Iterator):
            attributes.append(object())  # its position cannot be read, so it counts as changed
    return attributes


def _has_seeded_reset_counter(runner: EnvRunner) -> bool:
    """Return whether an attribute counts the resets since the last seeded one, as an index into a data set does."""
    histories = []
    for seed in range(get_budget(runner.pool).rewind_seed_count):
        try:
            resets = [_capture_attributes(runner, seed, pass_seed) for pass_seed in (True, False, False)]
        except WorldError:  # its reset requires a seed
            return False
        histories.append(list(zip(*resets, strict=False)))
    return any(
        len(set(by_seed)) == 1 and len(set(by_seed[0])) == len(by_seed[0]) for by_seed in zip(*histories, strict=False)
    )


def _measure_step_seconds(runner: EnvRunner) -> float:
    """Return the median time of a step, which a busy machine or a slow first step does not change."""
    generator = np.random.default_rng(0)
    durations: list[float] = []
    status = RUNNING
    while len(durations) < MIN_TIMED_STEPS or (len(durations) < MAX_TIMED_STEPS and sum(durations) < TIMING_SECONDS):
        if status != RUNNING:
            runner.reset(len(durations))
        action = sample_random_action(runner, generator)
        start_time = time.perf_counter()
        status = runner.step(action)[1]
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def _find_common_length(episode_ends: list[tuple[int, int]]) -> int | None:
    """Return the greatest length in `episode_ends`, if so many episodes terminate there that it may be a time limit."""
    max_length = max((length for length, _ in episode_ends), default=0)
    count = sum(length == max_length and is_terminal(status) for length, status in episode_ends)
    return max_length if max_length > 1 and count >= max(3, len(episode_ends) / 4) else None


def probe_env(pool: EnvPool) -> ProbeResult:
    """Probe the environment of `pool`, and record its masks, step time and seeding behavior in `pool`."""
    runner = EnvRunner(pool)
    runner.reset(0)
    # Some environments give a mask only from `step`. Every action is then legal at the start.
    if runner.has_mask() or (runner.step(0)[1] == RUNNING and runner.has_mask()):
        pool.enable_action_masks()
    runner.reset(0)
    initial_state = runner.get_state()
    pool.step_seconds = _measure_step_seconds(runner)
    budget = get_budget(pool)
    observations, episode_ends = run_random_rollout(runner, budget.random_steps, pool.time_limit or MAX_STEP_LIMIT)
    if not (episode_ends or pool.time_limit) and budget.max_episode_steps:
        episode_ends = run_random_rollout(runner, budget.max_episode_steps, budget.max_episode_steps)[1]
    episodes = _run_seeded_episodes(runner)
    adapter = find_adapter(runner.env)
    findings = []
    if _run_seeded_episodes(runner) != episodes:
        hint = "call super().reset(seed=seed), draw only from self.np_random, and restore all state in reset"
        problem = "one seed gives two different episodes"
        if adapter:  # which has seeded every generator
            hint = "restore all state in reset, and create no unseeded generator there"
        else:
            problem += ", so runs will not repeat"
            pool.source.is_construction_seeded = False
        findings.append(Finding("not-seeded", f"{problem}; {hint}"))
    pool.is_seeded_once = not pool.is_builtin and _has_seeded_reset_counter(runner)
    pool.are_copies_independent = (
        not (findings or pool.is_seeded_once)
        and _capture_attributes(runner) == _capture_attributes(runner)  # no index into a data set, for example
        and not _has_unseeded_generator(runner)
        and _run_seeded_episodes(runner, EnvRunner(pool)) == episodes
    )
    truncation_lengths = {length for length, status in episode_ends if status == TRUNCATED}
    native_limit = pool.time_limit or (min(truncation_lengths) if len(truncation_lengths) == 1 else None)
    if (
        pool.time_limit
        and len(truncation_lengths) == 1
        and pool.time_limit != min(truncation_lengths)
        and _is_time_limit_reached(pool, min(truncation_lengths))
    ):
        native_limit = min(truncation_lengths)  # a wrapper outside the TimeLimit repeats actions
    max_length = max((length for length, status in episode_ends if is_terminal(status) or not native_limit), default=0)
    fallback_limit = (
        DEFAULT_STEP_LIMIT
        if 2 * max_length <= DEFAULT_STEP_LIMIT
        else min(10 ** len(str(2 * max_length)), MAX_STEP_LIMIT)
    )
    findings += find_out_of_bounds(pool, observations)
    report = create_porting_report(adapter, pool.source.title, _find_common_length(episode_ends)) if adapter else None
    step_limit = native_limit or fallback_limit
    return ProbeResult(observations, step_limit, native_limit is not None, findings, initial_state, report)


def find_noop_actions(pool: EnvPool) -> tuple[int, ...]:
    """Return the actions to take in the environment of `pool` while no key is pressed.

    That is the action whose next observation is closest to the mean over all actions, or two actions to alternate.
    """
    if pool.image_space or len(pool.actions) > MAX_NARROW_ACTIONS:
        return (0,)
    if len(pool.actions) < 3 or pool.mask_size:
        return tuple(range(len(pool.actions)))[:2]
    runner = EnvRunner(pool)
    next_observations = []
    for action in range(len(pool.actions)):
        runner.reset(0)
        runner.step(action)
        next_observations.append(runner.observation)
    return (int(np.abs(next_observations - np.mean(next_observations, axis=0)).sum(axis=1).argmin()),)
