"""The checks that need no transition model. They run in the environment's host."""

import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gymnasium.utils.env_checker import check_env

from qscope.core.cancellation import CancelToken
from qscope.game.worlds.findings import Baseline, CheckReport, Finding
from qscope.game.worlds.gymnasium.runtime.old_gym.adapter import find_adapter
from qscope.game.worlds.gymnasium.runtime.runner import EnvPool, EnvRunner
from qscope.isolation.activity import timed_call

from . import sample_rules
from .baselines import BaselineSampler, Sample
from .probe import find_out_of_bounds, get_budget, run_random_rollout
from .sample_rules import CheckSkippedError

RANDOM_SEARCH_ROUNDS = 10
CHECKER_CALL_COUNT = 15  # about as many resets, and as many steps, as Gymnasium's checker makes
MAX_CHECKER_SECONDS = 1.0  # all of its calls count as one towards the call timeout
MAX_MESSAGE_LENGTH = 300
SAMPLE_RULES: dict[str, Callable[[EnvPool, Sample], Finding | None]] = {
    "aliased-observation": sample_rules.find_aliased_observation,
    "constant-observation": sample_rules.find_constant_observation,
    "ignored-action": sample_rules.find_ignored_action,
    "timeout-as-termination": sample_rules.find_timeout_as_termination,
    "no-termination": sample_rules.find_no_termination,
}
SAMPLED_KINDS = (*SAMPLE_RULES, "gymnasium-checker")


class SamplingOptions(NamedTuple):
    seconds: float
    step_limit: int
    has_time_limit: bool  # the environment's own, or the user's
    has_model: bool  # discovery has tried every action in every state, so errors and terminations are known


def _summarize_baselines(pool: EnvPool, sample: Sample) -> list[Baseline]:
    return [
        Baseline(
            "random" if action is None else f"always {pool.action_labels[action]}",
            [episode.episode_return for episode in episodes],
        )
        for action, episodes in sample.episodes.items()
    ]


def _search_random_play(
    runner: EnvRunner, cancel_token: CancelToken, step_limit: int, deadline: float
) -> list[Finding]:
    """Return a finding for a field that leaves its bounds in further random play. Any other error is raised."""
    for seed in range(1, 1 + RANDOM_SEARCH_ROUNDS):
        cancel_token.raise_if_cancelled()
        if time.monotonic() > deadline:
            break
        observations = run_random_rollout(runner, get_budget(runner.pool).random_steps, step_limit, seed)[0]
        if findings := find_out_of_bounds(runner.pool, observations):
            return findings
    return []


@timed_call("step")
def _run_gymnasium_checker(runner: EnvRunner, sample: Sample) -> Finding | None:
    pool = runner.pool
    if find_adapter(runner.env):
        raise CheckSkippedError("it is written for the old Gym")
    if pool.mask_size:
        raise CheckSkippedError("that checker ignores action masks")
    if CHECKER_CALL_COUNT * (pool.step_seconds + sample.reset_seconds) > MAX_CHECKER_SECONDS:
        raise CheckSkippedError("its reset or its step is too slow")
    runner.env.action_space.seed(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            check_env(runner.env, skip_render_check=True, skip_close_check=True)
    except Exception as error:  # it reports with assertions and with errors of several types
        message = " ".join(str(error).split())[:MAX_MESSAGE_LENGTH] or type(error).__name__
        return Finding("gymnasium-checker", f"Gymnasium's check_env fails: {message}")
    return None


def run_sampled_checks(runner: EnvRunner, cancel_token: CancelToken, options: SamplingOptions) -> CheckReport:
    """Return the baselines of the environment of `runner`, and the results of the checks of SAMPLED_KINDS."""
    pool = runner.pool
    deadline = time.monotonic() + options.seconds
    sampler = BaselineSampler(runner, cancel_token, options.step_limit, deadline)
    sampler.play_episodes()
    sample = sampler.sample
    report = CheckReport(baselines=_summarize_baselines(pool, sample))
    if not options.has_model:
        observations = [episode.observations for episode in sample.episodes.get(None, ()) if episode.observations.size]
        report.findings += find_out_of_bounds(pool, np.concatenate(observations)) if observations else []
        report.findings += _search_random_play(runner, cancel_token, options.step_limit, deadline)
    rules = SAMPLE_RULES | {"gymnasium-checker": lambda pool, sample: _run_gymnasium_checker(runner, sample)}
    if options.has_time_limit or options.has_model:
        del rules["no-termination"]
    for kind, rule in rules.items():
        try:
            report.findings += filter(None, [rule(pool, sample)])
        except CheckSkippedError as error:
            report.skipped[kind] = str(error)
    return report
