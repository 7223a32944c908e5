"""The API functions that open the window. Each returns when the window closes."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any

from qscope.core.cancellation import CancelToken
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.worlds.maze.files import UnplacedStartError
from qscope.isolation.waiting import PendingWait, wait_scope
from qscope.policies.stable_baselines.checkpoints import CheckpointOptions

from . import launch_builders
from .agent_loading import AgentLike
from .arguments import LearnerLike, NewRunOptions, PathLike, WorldLike
from .display import SPLASH_SCREEN, use_display
from .worker_options import accepts_worker_options

SPLASH_DELAY_SECONDS = 0.3


def open_window(create_launch: Callable[[], LaunchOptions]) -> int:
    """Run the window with the options from `create_launch`, and return the exit status.

    A splash window is shown while `create_launch` waits for a worker.
    """
    start_time = time.monotonic()

    def show_wait(wait: PendingWait) -> None:
        if SPLASH_SCREEN.is_open or time.monotonic() > start_time + SPLASH_DELAY_SECONDS:
            SPLASH_SCREEN.show_message(wait.describe())

    cancel_token = CancelToken(condition=lambda: SPLASH_SCREEN.is_cancelled)
    try:
        with closing(SPLASH_SCREEN), wait_scope(cancel_token, show_wait, grace_seconds=0):
            launch = create_launch()
    except CancelledError:
        return 0
    except UnplacedStartError as error:
        launch = LaunchOptions("edit", file=error.path)
    with use_display():
        from qscope.game.ui.main_window import run_window  # the only import that loads pygame_gui

        return run_window(launch)


@accepts_worker_options
def play(world: WorldLike | None = None, **settings: Any) -> None:
    """Open the window to play `world` by keyboard, with the world's `settings`."""
    open_window(lambda: launch_builders.create_play_launch("play", world, settings))


@accepts_worker_options
def watch(
    agent: AgentLike | WorldLike | None = None,
    world: WorldLike | None = None,
    *,
    best: bool = False,
    learner: LearnerLike | None = None,
    trust: bool = False,
    vecnormalize: Any = None,
    **settings: Any,
) -> None:
    """Open the window to watch `agent`, which is any agent that `evaluate` accepts, in `world`.

    Given only a world, the window trains an agent for it. `best` selects the best agent of a run instead of the latest,
    `learner` is the .py file or class for a save of your own learner, and `settings` are the world's settings. `trust`
    and `vecnormalize` are as in `evaluate`; without `trust`, the window asks before it unpickles a checkpoint.
    """
    options = CheckpointOptions(trust, vecnormalize)
    open_window(lambda: launch_builders.create_watch_launch(agent, world, settings, best, learner, options))


@accepts_worker_options
def learn(
    world: WorldLike | None = None,
    learner: LearnerLike | None = None,
    *,
    preset: str | None = None,
    seed: int | None = None,
    ladder: bool = False,
    resume: PathLike | None = None,
    pace: float | str | None = None,
    **settings: Any,
) -> None:
    """Open the window and start training `learner` on `world`.

    `pace` is the number of steps per second, "auto" or "max". `resume` is the path of a save to continue. `preset`,
    `seed`, `ladder` and `settings` are as in `train`.
    """
    options = NewRunOptions(learner=learner, preset=preset, seed=seed, ladder=ladder)
    open_window(lambda: launch_builders.create_learn_launch(world, settings, options, resume=resume, pace=pace))
