"""Detect a time limit that is reported as `terminated`, with a policy that avoids known terminal transitions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.mdp import RUNNING, is_terminal
from qscope.game.worlds.findings import Finding
from qscope.game.worlds.gymnasium.runtime.runner import EnvRunner

from .explorer import Observation
from .probe import sample_random_action

MAX_EPISODES = 20
REQUIRED_EPISODES = 3  # that terminate unexpectedly on the same step


class SurvivalAction(NamedTuple):
    action: int
    can_terminate: bool  # it has been seen to terminate an episode in this state


def find_timeout_termination(
    runner: EnvRunner,
    policy: Mapping[Observation, SurvivalAction],
    step_limit: int,
    cancel_token: CancelToken = NEVER_CANCELLED,
) -> Finding | None:
    """Return a hidden-state finding if episodes of `policy` terminate unexpectedly on one step up to `step_limit`."""
    generator = np.random.default_rng(0)
    max_length = 0
    timeout_lengths: list[int] = []
    for seed in range(MAX_EPISODES):
        runner.reset(seed)
        status = RUNNING
        while status == RUNNING and len(runner.actions) < step_limit:
            cancel_token.raise_if_cancelled()
            choice = policy.get(tuple(runner.observation)) or SurvivalAction(
                sample_random_action(runner, generator), True
            )
            status = runner.step(choice.action)[1]
        max_length = max(max_length, len(runner.actions))
        if is_terminal(status) and not choice.can_terminate:
            timeout_lengths.append(len(runner.actions))
        if not is_terminal(status) or min(timeout_lengths, default=max_length) < max_length:
            return None
        if len(timeout_lengths) == REQUIRED_EPISODES:
            text = (
                f"episodes terminate on step {max_length:,}, by an observation and action that do not terminate one "
                "at other steps. Report a time limit as truncated, not terminated, or put the step count in the "
                "observation"
            )
            return Finding("hidden-state", text, runner.action_sequence)
    return None
