"""Garbage collection of the external worlds that the window has left, which stops their worker processes."""

import time
from weakref import WeakSet

from qscope.core.garbage_collection import collect_frozen_garbage
from qscope.game.worlds import World

from .jobs import JobRunner

RETRY_DELAYS_SECONDS = (1, 4, 15)  # before each collection; a panel or a thread may still refer to the world


class WorldCollector:
    """A world is part of reference cycles and may be frozen, so no automatic collection is certain to free it."""

    def __init__(self, world: World, jobs: JobRunner) -> None:
        self._world = world
        self._jobs = jobs
        self._previous_worlds: WeakSet[World] = WeakSet()
        self._delays: list[float] = []
        self._delay_start_time = 0.0

    def update(self, world: World) -> None:
        """Note that `world` is the current world, and collect the previous ones if that is due."""
        now = time.monotonic()
        if world is not self._world:
            if self._world.capabilities.is_external:
                self._previous_worlds.add(self._world)
                self._delays = list(RETRY_DELAYS_SECONDS)
                self._delay_start_time = now
            self._previous_worlds.discard(world)
            self._world = world
        if not (self._delays and self._previous_worlds):
            return
        if any(job.is_cancelled for job in self._jobs.active_jobs):  # it may still use a previous world
            self._delay_start_time = now
        elif now >= self._delay_start_time + self._delays[0]:
            del self._delays[0]
            self._delay_start_time = now
            collect_frozen_garbage()
