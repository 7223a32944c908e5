"""A batch of Gymnasium environments for compiled code, spread over one or more hosts."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from qscope.core.cancellation import NEVER_CANCELLED, CancelToken
from qscope.core.mdp import Array
from qscope.game.worlds.callback_envs import (
    LAYOUT_OFFSET,
    QUEUE_END,
    QUEUE_READ,
    RESET_ACTION,
    REWARD,
    STATUS,
    CallbackEnvs,
)
from qscope.game.worlds.findings import ActionSequence
from qscope.isolation.host import LOCAL_HOST, Handle, PendingCall
from qscope.isolation.options import get_cpu_count, get_worker_options

from .hosts import EnvHosts, Lease
from .runner import EnvPool, GymState
from .runner_batch import BatchSummary, RunnerBatch

MIN_SHARD_SECONDS = 0.001  # of stepping; a faster shard saves less than its round trip costs
ENV_BOUND_SECONDS = 0.02  # with a batch this slow the learner mostly waits, and needs no core of its own
MAX_HOSTED_STEP_SECONDS = 0.001
SEED_COUNT = 2**24


def noise_to_seed(noise: float) -> int:
    """Return the reset seed for `noise`, a uniform sample from [0, 1)."""
    return int(noise * SEED_COUNT)


def choose_worker_count(pool: EnvPool, env_count: int) -> int:
    """Return the number of workers across which to shard `env_count` environments of `pool`."""
    if not pool.are_copies_independent:  # they share state, so the result would depend on the count
        return 1
    if cores := get_worker_options().cores:
        return min(cores, env_count)
    batch_seconds = pool.step_seconds * env_count
    available_cores = get_cpu_count() - (batch_seconds < ENV_BOUND_SECONDS)
    return max(1, min(available_cores, env_count, math.floor(batch_seconds / MIN_SHARD_SECONDS)))


class BatchSpec(NamedTuple):
    pool: EnvPool
    count: int  # type: ignore[assignment]
    state_size: int
    layout: Array
    step_limit: int


class _Shard(NamedTuple):
    lease: Lease
    batch: Handle[RunnerBatch]
    start: int
    stop: int


def _create_shards(spec: BatchSpec, hosts: EnvHosts) -> list[_Shard]:
    leases = hosts.acquire(choose_worker_count(spec.pool, spec.count))
    shards = []
    pending_calls = []
    for shard_index, lease in enumerate(leases):
        start = spec.count * shard_index // len(leases)
        stop = spec.count * (shard_index + 1) // len(leases)
        batch, pending = lease.host.submit_creation(RunnerBatch, spec.pool, stop - start)
        shards.append(_Shard(lease, batch, start, stop))
        pending_calls.append(pending)
    for lease, pending in zip(leases, pending_calls, strict=True):
        lease.host.wait_for_result(pending)
    return shards


class _BatchClient:
    """A client that sends requests to the shards, and writes their results to the queue that compiled code reads."""

    def __init__(self, spec: BatchSpec, hosts: EnvHosts | None, shards: list[_Shard], constants: Array) -> None:
        self._spec = spec
        self._hosts = hosts
        self._constants = constants
        self._queue_start = LAYOUT_OFFSET + len(spec.layout)
        self.pending_calls: list[tuple[_Shard, PendingCall]] = []
        self.shards = shards
        self.summary = BatchSummary()
        self.ignores_resets = False

    @property
    def is_lost(self) -> bool:
        return not all(shard.lease.host.is_alive for shard in self.shards)

    def clear_queue(self) -> None:
        self.pending_calls = []
        self._constants[QUEUE_READ] = self._constants[QUEUE_END] = self._queue_start

    def submit_steps(self, indices: Array, actions: Array, seeds: Array | None) -> None:
        self.clear_queue()
        for shard in self.shards:
            rows = slice(*indices.searchsorted((shard.start, shard.stop)).tolist())
            if rows.start < rows.stop:
                step_args = (indices[rows] - shard.start).tolist(), actions[rows].tolist()
                shard_seeds = None if seeds is None else seeds[rows].tolist()
                args = shard.batch, *step_args, shard_seeds, self._spec.step_limit
                self.pending_calls.append((shard, shard.lease.host.submit(RunnerBatch.step, *args)))

    def step(self, index: int, action: int) -> None:
        if not self.pending_calls:
            self.submit_steps(np.array([index]), np.array([action]), None)
        self._collect_results()

    def reset(self, index: int, seed: int) -> None:
        if self.ignores_resets:
            return
        if self._hosts and self.is_lost:
            self.shards = _create_shards(self._spec, self._hosts)
        shard = next(shard for shard in self.shards if index < shard.stop)
        self.pending_calls = [
            (shard, shard.lease.host.submit(RunnerBatch.reset, shard.batch, index - shard.start, seed))
        ]
        self._collect_results()

    def _collect_results(self) -> None:
        pending_calls = self.pending_calls
        self.clear_queue()
        queue_end = self._queue_start
        for shard, pending in pending_calls:
            entries, summary = shard.lease.host.wait_for_result(pending)
            self._constants[queue_end : queue_end + entries.size] = entries.ravel()
            queue_end += entries.size
            self.record_summary(shard, summary)
        self._constants[QUEUE_END] = queue_end

    def record_summary(self, shard: _Shard, summary: BatchSummary) -> None:
        self._spec.pool.has_success_key |= summary.has_success_key
        self._spec.pool.has_succeeded |= summary.has_succeeded
        if shard.start == 0:
            self.summary = summary


def _create_local_envs(batch: RunnerBatch, spec: BatchSpec) -> "GymEnvs":
    shard = _Shard(Lease(LOCAL_HOST, None), Handle(LOCAL_HOST, local_object=batch), 0, spec.count)
    return GymEnvs(spec, None, [shard])


def _call_with_local_envs(batch: RunnerBatch, function: Callable[..., Any], *args: Any) -> tuple[Any, BatchSummary]:
    return function(*args), batch.create_summary()


def _create_on_local_envs(envs: "GymEnvs", world: Any, factory: Callable[[Any], Any]) -> Any:
    world.create_envs = lambda count: envs
    with envs.ignore_resets():
        return factory(world)


class GymEnvs(CallbackEnvs):
    """A batch of Gymnasium environments that implements `mdp.HostedEnvBatch`."""

    def __init__(
        self, spec: BatchSpec, hosts: EnvHosts | None, shards: list[_Shard] | None = None, world: Any = None
    ) -> None:
        super().__init__(spec.count, spec.state_size, spec.layout, queue_capacity=2 * spec.count)
        self._spec = spec
        self._world = world
        self._indices = np.arange(spec.count)
        self._hosted_envs: Handle[GymEnvs] | None = None  # the same batch, for compiled code in its worker
        if hosts:
            shards = _create_shards(spec, hosts)
        assert shards
        self._client = client = _BatchClient(spec, hosts, shards, self.constants)
        self._local_batch = local_batch = shards[0].batch.local_object
        self.is_remote = local_batch is None
        is_fast = spec.pool.step_seconds < MAX_HOSTED_STEP_SECONDS
        self.prefers_hosted_loop = self.is_remote and len(shards) == 1 and is_fast
        rows = {row.ctypes.data: (index, row) for index, row in enumerate(self.states)}
        failures = self._failures
        constants = self.constants

        def handle_callback(pointer: int, action: int, noise: float) -> None:
            index, row = rows[pointer]
            try:
                if failures:
                    return
                if action == RESET_ACTION:
                    client.reset(index, noise_to_seed(noise))
                elif local_batch and not client.pending_calls:
                    runner = local_batch.runners[index]
                    constants[REWARD], constants[STATUS] = runner.step(action)
                    row[:] = runner.observation
                else:
                    client.step(index, action)
            except BaseException as error:
                failures.append(error)

        self._set_callback(handle_callback)

    @property
    def is_lost(self) -> bool:  # type: ignore[override]
        return self._client.is_lost

    @contextmanager
    def ignore_resets(self) -> Iterator[None]:
        """Keep the current episodes while a second learner is constructed on this batch, which would reset it."""
        self._client.ignores_resets = True
        try:
            yield
        finally:
            self._client.ignores_resets = False

    def add_failure(self, error: BaseException) -> None:
        self._failures.append(error)

    def _submit_to_client(self, indices: Array, actions: Array, seeds: Array | None) -> None:
        if not self._failures:
            self._client.submit_steps(indices, actions, seeds)

    def prefetch_steps(self, actions: Array, noises: Array) -> None:
        self._submit_to_client(self._indices, actions, (noises * SEED_COUNT).astype(np.int64))

    def submit_steps(self, indices: Array, actions: Array) -> None:
        self._submit_to_client(indices, actions, None)

    def _get_hosted_envs(self) -> "Handle[GymEnvs]":
        (shard,) = self._client.shards
        if self._hosted_envs is None or self._hosted_envs.host is not shard.lease.host:
            self._hosted_envs = shard.lease.host.create_object(_create_local_envs, shard.batch, self._spec)
        return self._hosted_envs

    def create_in_host(self, factory: Callable[[Any], Any]) -> Any:
        envs = self._get_hosted_envs()
        return envs.host.create_object(_create_on_local_envs, envs, self._world, factory)

    def call_in_host(
        self, function: Callable[..., Any], *args: Any, cancel_token: CancelToken = NEVER_CANCELLED
    ) -> Any:
        if self._failures:
            raise self.get_failure()
        (shard,) = self._client.shards
        host = shard.lease.host
        pending = host.submit(_call_with_local_envs, shard.batch, function, self._get_hosted_envs(), *args)
        result, summary = host.wait_for_result(pending, cancel_token)
        self._client.record_summary(shard, summary)
        return result

    def get_final_successes(self) -> Array:
        successes: list[Sequence[bool]] = [shard.batch.call(RunnerBatch.get_successes) for shard in self._client.shards]
        return np.concatenate(successes)

    def get_step_details(self, indices: Array) -> list[tuple[bool, dict[str, Any]]]:
        """Return `RunnerBatch.get_step_details` for the environments at the ascending `indices`."""
        details = []
        for shard in self._client.shards:
            shard_indices = indices[(shard.start <= indices) & (indices < shard.stop)] - shard.start
            details += shard.batch.call(RunnerBatch.get_step_details, shard_indices.tolist())
        return details

    def get_world_state(self, observation: Array, is_episode_end: bool = False) -> GymState:
        summary = self._local_batch.create_summary() if self._local_batch else self._client.summary
        if is_episode_end:
            return GymState(observation.copy(), ActionSequence(summary.previous_seed, tuple(summary.previous_actions)))
        return GymState(observation.copy(), ActionSequence(summary.seed, tuple(summary.actions)), summary.info)
