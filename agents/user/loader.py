"""Loading of a user's learner class: a file runs in a worker, and a class object in the calling process."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from qscope.isolation.host import LOCAL_HOST, Handle, Host, return_argument
from qscope.isolation.messages import Sources
from qscope.isolation.randomness import UnseededGeneratorError
from qscope.isolation.server import claim_process
from qscope.isolation.worker import Worker, WorkerConfig

from .introspection import inspect_learner_class, load_learner_spec
from .spec import LearnerSpec

T = TypeVar("T")
WORKER_MODULES = ("qscope.agents.user.hosted", "qscope.game.worlds")


class LearnerCode:
    """All the runs of one class share its host. After a failure, the next request starts a new worker."""

    def __init__(self, config: WorkerConfig, load: Callable[..., LearnerSpec], *args: Any, is_local: bool) -> None:
        self._config = config
        self._load = load
        self._args = args
        self._is_local = is_local
        self._learner_spec: Handle[LearnerSpec] | None = None
        self._lock = threading.Lock()

    @classmethod
    def from_file(
        cls, path: Path, name: str | None, sources: Sources | None = None, is_quiet: bool = False
    ) -> "LearnerCode":
        """Return the code of class `name` in `path`, with the `sources` of an earlier load, if given.

        With `is_quiet`, it runs in the directory of `path` and its output is discarded.
        """
        config = WorkerConfig(path.name, WORKER_MODULES, is_quiet=is_quiet, sources=sources or {})
        config.working_directory = path.parent if is_quiet else None
        return cls(config, load_learner_spec, path, name, is_local=claim_process(path, sources))

    @classmethod
    def from_class(cls, learner_class: type) -> "LearnerCode":
        config = WorkerConfig(learner_class.__name__, WORKER_MODULES)
        return cls(config, return_argument, inspect_learner_class(learner_class), is_local=True)

    @property
    def sources(self) -> Sources:
        return self._config.sources

    def get_learner_spec(self) -> Handle[LearnerSpec]:
        with self._lock:
            learner_spec = self._learner_spec
            if learner_spec is None or not learner_spec.host.is_alive:
                host: Host = LOCAL_HOST if self._is_local else Worker(self._config)
                learner_spec = host.create_object(self._load, *self._args)
                self._learner_spec = learner_spec
            return learner_spec

    def release_host(self) -> None:
        """Let the worker end with its last handle. A later request starts a new one."""
        self._learner_spec = None

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Return `function(learner_spec, *args)` from the host, or from a worker if only that is reproducible."""
        try:
            return self.get_learner_spec().call(function, *args)
        except UnseededGeneratorError:
            self.move_to_worker()
            return self.get_learner_spec().call(function, *args)

    def move_to_worker(self) -> None:
        self._is_local = False
        self.release_host()
