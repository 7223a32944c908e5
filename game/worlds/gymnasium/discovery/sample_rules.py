"""The faults that a sample of episodes reveals. Each rule returns a finding or None, or raises CheckSkippedError."""

import numpy as np

from qscope.core.mdp import RUNNING, Array, is_terminal
from qscope.game.worlds.findings import Finding
from qscope.game.worlds.gymnasium.runtime.runner import EnvPool

from .baselines import MAX_STORED_FIELDS, MIN_SEEDS, Sample, SampledEpisode, get_constant_action_obstacle

MIN_EVIDENCE_STEPS = 200
MAX_NAMED_FIELDS = 5
MAX_SENSOR_FIELDS = 32  # a longer vector is often a grid or a padded list, whose fields may well be constant
MIN_TIME_LIMIT = 10


class CheckSkippedError(Exception):
    """A check that cannot decide. Its message is the reason."""


def _list_episodes(sample: Sample) -> list[SampledEpisode]:
    if len(sample.episodes.get(None, ())) < MIN_SEEDS:
        raise CheckSkippedError("too few episodes ended within --seconds")
    return sample.list_episodes()


def _stack_observations(episodes: list[SampledEpisode]) -> Array:
    observations = np.concatenate([episode.observations for episode in episodes])
    if not observations.size:
        raise CheckSkippedError(f"its observation is an image, or has over {MAX_STORED_FIELDS} numbers")
    return observations


def find_aliased_observation(pool: EnvPool, sample: Sample) -> Finding | None:
    if not sample.step_count:
        raise CheckSkippedError("no step ended within --seconds")
    if not sample.aliasing_sequence:
        return None
    text = (
        "step overwrites the observation that was returned before it, so a loop that keeps the state finds it equal to "
        "the next state. Return a new array, or a copy"
    )
    return Finding("aliased-observation", text, sample.aliasing_sequence)


def find_constant_observation(pool: EnvPool, sample: Sample) -> Finding | None:
    """Report an observation that never changes, or a constant real field among others that vary continuously."""
    episodes = _list_episodes(sample)
    observations = _stack_observations(episodes)
    if len(observations) < MIN_EVIDENCE_STEPS or max(episode.length for episode in episodes) == 1:
        return None  # a bandit needs no observation
    is_constant = (observations == observations[0]).all(axis=0)
    has_sensors = len(pool.fields) <= MAX_SENSOR_FIELDS and (observations[:, ~is_constant] % 1).any()
    descriptions = [
        f"{field.name} was {observations[0, index]:g}"
        for index, field in enumerate(pool.fields)
        if is_constant[index] and field.low < field.high and (is_constant.all() or has_sensors and not field.is_integer)
    ]
    if not descriptions:
        return None
    subject = ", ".join(descriptions[:MAX_NAMED_FIELDS]) + ", …" * (len(descriptions) > MAX_NAMED_FIELDS)
    text = (
        f"{subject} on all {len(observations):,} steps of {len(episodes):,} episodes. "
        "If it should vary, it is not updated; if not, leave it out of the observation"
    )
    return Finding("constant-observation", text)


def _is_last_step_observable(episodes: list[SampledEpisode]) -> bool:
    """Return whether the observations before the last step of `episodes` share values that no earlier one has."""
    last_observations = np.array([episode.observations[-1] for episode in episodes])
    is_shared = (last_observations == last_observations[0]).all(axis=0)
    earlier_observations = np.concatenate([episode.observations[:-1] for episode in episodes])
    return not (earlier_observations[:, is_shared] == last_observations[0, is_shared]).all(axis=1).any()


def find_timeout_as_termination(pool: EnvPool, sample: Sample) -> Finding | None:
    episodes = _list_episodes(sample)
    max_length = max(episode.length for episode in episodes)
    longest_episodes = [episode for episode in episodes if episode.length == max_length]
    # Equal episodes are one piece of evidence. Random play shows that the length does not follow from the actions.
    random_checksums = {episode.checksum for episode in sample.episodes[None] if episode.length == max_length}
    if (
        max_length < MIN_TIME_LIMIT
        or len(random_checksums) < max(MIN_SEEDS, len(sample.episodes[None]) / 4)
        or not all(is_terminal(episode.status) for episode in longest_episodes)
    ):
        return None
    _stack_observations(episodes)
    if _is_last_step_observable(longest_episodes):
        return None
    text = (
        f"{len(longest_episodes):,} of {len(episodes):,} episodes terminate on step {max_length:,}, none lasts longer, "
        "and the observation does not show that step. Report a time limit as truncated, not terminated, or put the "
        "step count in the observation"
    )
    return Finding("timeout-as-termination", text, longest_episodes[0].action_sequence)


def find_no_termination(pool: EnvPool, sample: Sample) -> Finding | None:
    episodes = _list_episodes(sample)
    if any(episode.status != RUNNING for episode in episodes):
        return None
    text = (
        f"none of {len(episodes):,} episodes was terminated or truncated within {episodes[0].length:,} steps, so a "
        "loop that waits for the end may never finish. Add a time limit, or give a continuing task --max-steps"
    )
    return Finding("no-termination", text)


def find_ignored_action(pool: EnvPool, sample: Sample) -> Finding | None:
    if obstacle := get_constant_action_obstacle(pool):
        raise CheckSkippedError(obstacle)
    _list_episodes(sample)
    checksums = {tuple(episode.checksum for episode in episodes) for episodes in sample.episodes.values()}
    step_count = sum(episode.length for episode in sample.episodes[None])
    if len(checksums) > 1 or len(pool.actions) == 1 or step_count < MIN_EVIDENCE_STEPS:
        return None
    text = (
        f"every constant action, and random play, gave the same observations and rewards on {step_count:,} steps. "
        "Check that step uses its action, and compares it with values of the action space"
    )
    return Finding("ignored-action", text)
