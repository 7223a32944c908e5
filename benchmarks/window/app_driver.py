"""A driver that runs the app's main loop and times its frames."""

import math
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.reporting import ROOT
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.services.comparison_rows import VariantRow
from qscope.game.ui.main_window import App
from qscope.game.worlds import open_world
from qscope.training.interactive.step_rate import MAX_RATE
from qscope.training.learner_registry import is_user_learner, load_user_learner

UNLIMITED_STEPS = 10**12
TIMEOUT_SECONDS = 300


def get_rss_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def get_peak_rss_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


class AppDriver:
    def __init__(self, app: App) -> None:
        self.app = app
        self.workspace = app.workspace
        self._frames = app.iter_frames()
        self.session: Any = app.session

    @classmethod
    def start_training(cls, world_name: str, learner: str) -> "AppDriver":
        """Start unlimited training at the maximum rate. `learner` may end with name=value settings."""
        name, _, settings = learner.partition(" ")
        world = open_world(world_name)
        name = load_user_learner(ROOT / "benchmarks" / name) if is_user_learner(name) else name
        run_config = VariantRow(name, f"{settings} steps={UNLIMITED_STEPS}").build_variant(world).config
        driver = cls(App(LaunchOptions("learn", world, run_config, step_rate=MAX_RATE)))
        driver.wait_until(
            lambda: (
                driver.session.solver.solution
                and driver.session.training.snapshot
                and driver.session.training.snapshot.steps
            )
        )
        return driver

    def run_frames(
        self, seconds: float = math.inf, stop_condition: Callable[[], object] = lambda: False
    ) -> list[tuple[float, bool]]:
        """Run for `seconds` or until `stop_condition`; return (end time, was drawn) for each frame."""
        frames = []
        deadline = time.perf_counter() + seconds
        for was_drawn in self._frames:
            frames.append((time.perf_counter(), was_drawn))
            if self.session.messages.current and self.session.messages.current.is_error:
                raise RuntimeError(self.session.messages.current.text)
            if frames[-1][0] > deadline or stop_condition():
                return frames
        raise RuntimeError("the window was closed")

    def wait_until(self, condition: Callable[[], object]) -> list[tuple[float, bool]]:
        """Run frames until `condition` holds, and return them. Raise RuntimeError after TIMEOUT_SECONDS."""
        frames = self.run_frames(TIMEOUT_SECONDS, condition)
        if not condition():
            raise RuntimeError(f"condition was still false after {TIMEOUT_SECONDS} seconds")
        return frames

    def is_idle(self) -> bool:
        """Return whether the worker is synced, its status is displayed and no job is active."""
        session = self.session
        return (
            session.training.worker.is_synced
            and session.training.status is session.training.worker.status
            and not session.jobs.active_jobs
        )

    def __enter__(self) -> "AppDriver":
        return self

    def __exit__(self, *_: object) -> None:
        self.app.close()
