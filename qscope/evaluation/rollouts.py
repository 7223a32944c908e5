"""Batched rollouts, for worlds or policies that cannot be evaluated exactly."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from qscope.agents.common.acting import make_struct_dtype
from qscope.agents.common.masks import get_action_masks, is_illegal
from qscope.agents.common.policy import Policy
from qscope.agents.common.rng import create_rng, sample_uniform
from qscope.agents.tabular.base import QTable
from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.jit import compiled, specialize_function
from qscope.core.mdp import (
    FAILED,
    RESET_NOISE_SIZE,
    RUNNING,
    TERMINATED_SUCCESS,
    TRUNCATED,
    Array,
    EnvBatch,
    EnvStepError,
    HostedEnvBatch,
)
from qscope.game.worlds import World
from qscope.isolation.activity import REQUEST_CANCEL_TOKEN

RESULT_DTYPE = make_struct_dtype("length status", "score")
RANDOM_ACTION = -1
MAX_IMAGE_ENVS = 10
MAX_RECURRENT_ENVS = 1024  # each holds a hidden state
MAX_STALL_STEPS = 900  # one minute of an Atari game
EVALUATION_SEED = 20_250_101  # a separate random stream, identical for every evaluation
SelectActions = Callable[[Array, Array], Array]  # takes the observations and the indices of the running episodes


class StepRecorder(Protocol):
    """An observer of each step of a batch of episodes. It selects the actions, so that it sees the policy's outputs."""

    def start_batch(self, acting_policy: Policy, episode_count: int) -> SelectActions:
        """Return the action selection of `acting_policy` for the next `episode_count` episodes."""

    def record_outcomes(self, envs: EnvBatch | None, active_envs: Array, rewards: Array, results: Array) -> None:
        """Record the step that `active_envs` of `envs` just took. `results` has a row for each episode of the batch."""


@compiled
def _reset_envs(reset: Callable[..., None], constants: Array, states: Array, noise: Array) -> None:
    for env in range(len(states)):
        reset(constants, states[env], noise[env])


@compiled
def _step_envs(
    step: Callable[..., tuple[float, int]],
    index: Callable[..., int],
    constants: Array,
    index_constants: Array,
    states: Array,
    results: Array,
    active_envs: Array,
    actions: Array,
    by_index: bool,
    step_count: int,
    step_limit: int,
    rng: Array,
    n_actions: int,
    mask_offset: int,
) -> None:
    for position in range(len(active_envs)):
        state = states[active_envs[position]]
        result = results[active_envs[position]]
        for _ in range(step_count):
            action = actions[int(index(index_constants, state)) if by_index else position]
            while action == RANDOM_ACTION or (
                not by_index and actions[position] == RANDOM_ACTION and is_illegal(state, mask_offset, action)
            ):
                action = int(sample_uniform(rng) * n_actions)
            reward, status = step(constants, state, action, sample_uniform(rng))
            if status == FAILED:
                raise EnvStepError
            result["score"] = result["score"] + reward
            result["length"] = result["length"] + 1
            result["status"] = TRUNCATED if status == RUNNING and result["length"] >= step_limit else status
            if result["status"] != RUNNING:
                break


class _StallDetector:
    """Truncates episodes with no new observation or reward for MAX_STALL_STEPS, which would run to the step limit."""

    def __init__(self, episodes: int) -> None:
        self._visited_hashes: list[set[int]] = [set() for _ in range(episodes)]
        self._last_novel_steps = np.zeros(episodes, np.int64)

    def truncate_stalled(self, active_envs: Array, states: Array, results: Array) -> None:
        for env in active_envs.tolist():
            result = results[env]
            visited_hashes = self._visited_hashes[env]
            state_hash = zlib.crc32(states[env].astype(np.uint8), zlib.crc32(result["score"]))
            if state_hash not in visited_hashes:
                visited_hashes.add(state_hash)
                self._last_novel_steps[env] = result["length"]
            elif result["status"] == RUNNING and result["length"] >= self._last_novel_steps[env] + MAX_STALL_STEPS:
                result["status"] = TRUNCATED


def create_shared_envs(world: World) -> EnvBatch | None:
    """Return the one environment that plays all the episodes of an evaluation, if `world` needs that."""
    return world.create_envs(1) if world.evaluation.has_sequential_episodes else None


def get_batch_size(world: World, episodes: int) -> int:
    """Return how many of `episodes` episodes of `world` are played in parallel."""
    if world.evaluation.has_sequential_episodes:
        return 1
    if world.capabilities.is_fast:
        return episodes
    return min(MAX_IMAGE_ENVS, world.evaluation.batch_size) if world.frames else world.evaluation.batch_size


def run_rollouts(
    world: World,
    policy: Policy | None,
    episodes: int,
    cancel_token: CancelToken = NEVER_CANCELLED,
    seed: int = EVALUATION_SEED,
    truncate_stalls: bool = False,
    first_episode: int = 0,
    shared_envs: EnvBatch | None = None,
    recorder: StepRecorder | None = None,
) -> tuple[Array, Array]:
    """Return the first observations and the results of greedy play by `policy`, or of random play if it is None.

    The starts are those of `seed`, from the index `first_episode` on.
    `truncate_stalls` applies where `world.evaluation.can_stall`.
    `shared_envs` continues the sequence of episodes of an earlier call.
    """
    noise = np.random.default_rng(seed).random((first_episode + episodes, RESET_NOISE_SIZE))[first_episode:]
    rng = create_rng(seed + first_episode)
    shared_envs = shared_envs or create_shared_envs(world)
    batch_size = get_batch_size(world, episodes)
    if policy and policy.hidden_size:
        batch_size = min(batch_size, MAX_RECURRENT_ENVS)
    batches = []
    for offset in range(0, episodes, batch_size):
        batch_noise = noise[offset : offset + batch_size]
        stall_detector = _StallDetector(len(batch_noise)) if truncate_stalls and world.evaluation.can_stall else None
        envs = shared_envs or world.create_envs(len(batch_noise))
        batches.append(run_batch(world, envs, policy, batch_noise, cancel_token, rng, stall_detector, recorder))
        del envs  # the next batch reuses its environments, which may each hold a process or a licence
    return np.concatenate([starts for starts, _ in batches]), np.concatenate([results for _, results in batches])


class _ActionSelector(NamedTuple):
    """How compiled code gets its actions. `select` is called before every `stride` steps."""

    select: SelectActions | None
    stride: int
    table: Array | None = None  # replaces `select`: the action by state index, or by the result of `rule`
    rule: tuple[Callable[..., int], Array] | None = None


class _RolloutLimits(NamedTuple):
    step_limit: int
    action_count: int
    mask_offset: int


def _get_hosted_envs(envs: EnvBatch) -> HostedEnvBatch | None:
    """Return `envs` if it is hosted. `isinstance` with a protocol would take longer than a short episode."""
    return cast(HostedEnvBatch, envs) if hasattr(envs, "is_remote") else None


def _compute_greedy_table(world: World, policy: Policy | None) -> Array | None:
    if isinstance(policy, QTable) and policy.world_spec.n_states == world.n_states and not world.mask_offset:
        return policy.get_values(np.arange(world.n_states)).argmax(axis=1)
    return None


def create_greedy_selector(policy: Policy, episode_count: int) -> SelectActions:
    """Return the greedy action selection of `policy`, with a hidden state for each of `episode_count` episodes."""
    if not policy.hidden_size:
        return lambda states, active_envs: policy(states).argmax(axis=1)
    hidden_states = np.zeros((episode_count, policy.hidden_size))

    def select_actions(states: Array, active_envs: Array) -> Array:
        step = policy.step_episodes(states, hidden_states[active_envs])
        hidden_states[active_envs] = step.hidden_states
        return step.action_scores.argmax(axis=1)

    return select_actions


def _create_selector(world: World, envs: EnvBatch, policy: Policy | None, noise: Array) -> _ActionSelector:
    stride = 1000 if world.capabilities.is_fast else 20
    hosted_envs = _get_hosted_envs(envs)
    is_remote = hosted_envs is not None and hosted_envs.is_remote
    if policy is None and hosted_envs:  # the same draws, wherever the environments run
        generator = np.random.default_rng(noise.view(np.uint64).ravel())

        def select_random(states: Array, active_envs: Array) -> Array:
            masks = get_action_masks(world, states) if world.mask_offset else 1
            return ((1 + generator.random((len(states), world.n_actions))) * masks).argmax(axis=1)

        return _ActionSelector(select_random, 1)
    if policy is None:
        return _ActionSelector(lambda states, active_envs: np.full(len(states), RANDOM_ACTION), stride)
    if not is_remote and (rule := policy.compile_greedy_selector()):
        return _ActionSelector(None, stride, np.arange(world.n_actions), rule)
    table = _compute_greedy_table(world, policy)
    if table is not None and (not is_remote or cast(HostedEnvBatch, envs).prefers_hosted_loop):
        return _ActionSelector(None, stride, table)
    return _ActionSelector(create_greedy_selector(policy, len(noise)), 1)


def run_batch(
    world: World,
    envs: EnvBatch,
    policy: Policy | None,
    noise: Array,
    cancel_token: CancelToken,
    rng: Array,
    stall_detector: _StallDetector | None = None,
    recorder: StepRecorder | None = None,
) -> tuple[Array, Array]:
    """Play one episode of `policy` in each of `envs` of `world`. A row of `noise` resets it, and `rng` steps it."""
    if recorder and policy:
        selector = _ActionSelector(recorder.start_batch(policy, len(noise)), 1)
    else:
        selector = _create_selector(world, envs, policy, noise)
    args = (
        selector,
        _RolloutLimits(world.evaluation_limit, world.n_actions, world.mask_offset),
        noise,
        rng,
        stall_detector,
    )
    if (hosted_envs := _get_hosted_envs(envs)) and hosted_envs.is_remote and selector.table is not None:
        return hosted_envs.call_in_host(_run_episodes, *args, REQUEST_CANCEL_TOKEN, cancel_token=cancel_token)
    return _run_episodes(envs, *args, cancel_token, recorder)


def _run_episodes(
    envs: EnvBatch,
    selector: _ActionSelector,
    limits: _RolloutLimits,
    noise: Array,
    rng: Array,
    stall_detector: _StallDetector | None,
    cancel_token: CancelToken,
    recorder: StepRecorder | None = None,
) -> tuple[Array, Array]:
    results = np.zeros(len(noise), RESULT_DTYPE)
    active_envs = np.arange(len(noise))
    _reset_envs(envs.dynamics.reset, envs.constants, envs.states, noise)
    starts = envs.states.copy()
    hosted_envs = _get_hosted_envs(envs)
    index, index_constants = selector.rule or (envs.dynamics.index, envs.constants)
    leading_args = envs.dynamics.step, index, envs.constants, index_constants, envs.states, results
    trailing_args = (
        selector.table is not None,
        selector.stride,
        limits.step_limit,
        rng,
        limits.action_count,
        limits.mask_offset,
    )
    step_envs = specialize_function(_step_envs, *leading_args, active_envs, active_envs, *trailing_args)
    while len(active_envs):
        cancel_token.raise_if_cancelled()
        actions: Any = selector.select(envs.states[active_envs], active_envs) if selector.select else selector.table
        if hosted_envs and hosted_envs.is_remote:
            hosted_envs.submit_steps(active_envs, actions)
        if recorder:  # a difference of two returns would round the reward
            previous_returns = results["score"].copy()
            results["score"] = 0
        try:
            step_envs(*leading_args, active_envs, actions, *trailing_args)
        except EnvStepError:
            raise envs.get_failure() from None
        if recorder:
            recorder.record_outcomes(envs, active_envs, results["score"][active_envs], results)
            results["score"] += previous_returns
        if stall_detector:
            stall_detector.truncate_stalled(active_envs, envs.states, results)
        active_envs = np.flatnonzero(results["status"] == RUNNING)
    if hosted_envs:
        results["status"][hosted_envs.get_final_successes()] = TERMINATED_SUCCESS
    return starts, results
