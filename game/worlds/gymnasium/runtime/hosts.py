"""The processes in which the copies of one environment run."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from qscope.game.worlds.findings import Finding
from qscope.game.worlds.world_types import WorldError
from qscope.isolation.host import LOCAL_HOST, Host
from qscope.isolation.messages import Sources
from qscope.isolation.server import claim_process
from qscope.isolation.worker import Worker, WorkerConfig

from .source import EnvSource

WORKER_MODULES = ("qscope.game.worlds.gymnasium.factory",)
VIEWPORT_OWNER = "stage"  # the owner of the episodes that the user plays or watches


def _create_error(text: str, kind: str) -> WorldError:
    return WorldError(text, Finding(kind, text))


@dataclass(eq=False)
class Lease:
    """A reservation of `host`. No other owner is assigned that host while the lease exists."""

    host: Host
    owner: Hashable


class EnvHosts:
    """The hosts of one environment.

    Each owner, such as a thread, has separate workers, so that slow training cannot block the viewport.
    """

    def __init__(self, source: EnvSource, is_local: bool, sources: Sources | None = None) -> None:
        self._source = source
        self.is_local = is_local or claim_process(source.path, sources)
        self._config = WorkerConfig(source.title, WORKER_MODULES, _create_error, sources=sources or {})
        self._workers: list[Worker] = []
        self._leases: WeakSet[Lease] = WeakSet()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return EnvHosts, (self._source, False, self._config.sources)

    @property
    def sources(self) -> Sources:
        return self._config.sources

    def acquire(self, count: int = 1, owner: Hashable = None) -> list[Lease]:
        """Return leases on `count` different workers, or on this process. `owner` is the calling thread by default."""
        owner = owner or threading.current_thread()
        if self.is_local:
            return [Lease(LOCAL_HOST, owner)]
        with self._lock:
            self._config.title = self._source.title
            self._workers = [worker for worker in self._workers if worker.is_alive]
            foreign_hosts = {lease.host for lease in self._leases if lease.owner != owner}
            own_hosts = {lease.host for lease in self._leases if lease.owner == owner}
            available = [worker for worker in self._workers if worker not in foreign_hosts]
            available.sort(key=lambda worker: worker not in own_hosts)
            while len(available) < count:
                available.append(Worker(self._config))
                self._workers.append(available[-1])
            leases = [Lease(worker, owner) for worker in available[:count]]
            self._leases.update(leases)
            return leases
