"""Play random actions and each constant action from the same seeds."""

import time
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qscope.core.cancellation import CancelToken
from qscope.core.mdp import RUNNING, Array
from qscope.game.worlds.findings import ActionSequence
from qscope.game.worlds.gymnasium.runtime.runner import EnvPool, EnvRunner

from .probe import sample_random_action

MAX_SEEDS = 200
MAX_STEPS = 20_000  # no further seed is started after this many
MIN_SEEDS = 3  # they are played whatever their steps
MAX_CONSTANT_ACTIONS = 16
MAX_STORED_FIELDS = 64
ALIASING_STEPS = 10  # the first steps of each episode, on which the previous observation is read again


class SampledEpisode(NamedTuple):
    action_sequence: ActionSequence
    episode_return: float
    status: int  # RUNNING if it reached the step limit
    observations: Array  # [step, field], before each step; no fields for an image or over MAX_STORED_FIELDS
    checksum: int  # of every observation and reward

    @property
    def length(self) -> int:
        return len(self.action_sequence.actions)


@dataclass
class Sample:
    """The episodes of each constant action, and of random play under None. Each list has the same seeds."""

    episodes: dict[int | None, list[SampledEpisode]] = field(default_factory=dict)
    aliasing_sequence: ActionSequence | None = None  # its last step modified the observation before it
    step_count: int = 0
    reset_seconds: float = 0  # of the last reset

    def list_episodes(self) -> list[SampledEpisode]:
        return [episode for episodes in self.episodes.values() for episode in episodes]


def get_constant_action_obstacle(pool: EnvPool) -> str:
    """Return why the constant actions of `pool` are not played, or an empty string if they are."""
    if pool.mask_size:
        return "it has action masks, so a constant action may be illegal"
    return f"it has over {MAX_CONSTANT_ACTIONS} actions" if len(pool.actions) > MAX_CONSTANT_ACTIONS else ""


def _is_modified(pool: EnvPool, raw_observation: Any, observation: list[Any]) -> bool:
    """Return whether `raw_observation` no longer flattens to `observation`."""
    try:
        return bool(pool.flatten(raw_observation) != observation[: len(pool.fields)])
    except (TypeError, LookupError, ValueError):
        return True


class BaselineSampler:
    """Plays episodes of at most `step_limit` steps in `runner`, until the monotonic time `deadline`."""

    def __init__(self, runner: EnvRunner, cancel_token: CancelToken, step_limit: int, deadline: float) -> None:
        self.sample = Sample()
        self._runner = runner
        self._cancel_token = cancel_token
        self._step_limit = step_limit
        self._deadline = deadline

    def play_episodes(self) -> None:
        """Fill `sample`. A seed is left out unless every policy finishes its episode before the deadline."""
        pool = self._runner.pool
        actions = [None, *(() if get_constant_action_obstacle(pool) else range(len(pool.actions)))]
        for seed in range(MAX_SEEDS):
            if seed >= MIN_SEEDS and self.sample.step_count >= MAX_STEPS:
                return
            episodes = {}
            for action in actions:
                if (episode := self._play_episode(seed, action)) is None:
                    return
                episodes[action] = episode
            for action, episode in episodes.items():
                self.sample.episodes.setdefault(action, []).append(episode)

    def _play_episode(self, seed: int, action: int | None) -> SampledEpisode | None:
        runner = self._runner
        pool = runner.pool
        stored_count = 0 if pool.image_space or len(pool.fields) > MAX_STORED_FIELDS else len(pool.fields)
        generator = np.random.default_rng([seed, 1])  # the seed alone would repeat the environment's own draws
        start_time = time.monotonic()
        checksum = zlib.crc32(np.array(runner.reset(seed), float).data)
        self.sample.reset_seconds = time.monotonic() - start_time
        observations = []
        episode_return = 0.0
        status = RUNNING
        while status == RUNNING and len(runner.actions) < self._step_limit:
            self._cancel_token.raise_if_cancelled()
            if time.monotonic() > self._deadline:
                return None
            previous_observations = runner.raw_observation, runner.observation
            observations.append(runner.observation[:stored_count])
            reward, status = runner.step(sample_random_action(runner, generator) if action is None else action)
            episode_return += reward
            checksum = zlib.crc32(np.append(runner.observation, reward).data, checksum)
            self.sample.step_count += 1
            is_inspected = len(runner.actions) <= ALIASING_STEPS and not self.sample.aliasing_sequence
            if is_inspected and _is_modified(pool, *previous_observations):
                self.sample.aliasing_sequence = runner.action_sequence
        return SampledEpisode(runner.action_sequence, episode_return, status, np.array(observations, float), checksum)
