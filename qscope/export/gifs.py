"""Render an episode, or the stages of a training run, as a GIF."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pygame
from PIL import Image

from qscope.agents.common.policy import Policy
from qscope.core.mdp import RUNNING, TERMINATED, TERMINATED_SUCCESS
from qscope.game.rendering.scene_renderer import render_still
from qscope.game.worlds import World
from qscope.game.worlds.world_types import State
from qscope.training.run import Run
from qscope.training.run_state import RunState

from . import ProgressCallback, ignore_progress
from .episodes import Trajectory, run_exploring_episode, run_greedy_episode, select_demo_start
from .gif_stream import Frame, write_gif

STAGE_FRACTIONS = (0, 0.01, 0.05, 0.2, 0.4, 1)  # fractions of the run's steps
MAX_GIF_STEPS = 1000
MAX_STAGE_STEPS = 36
STAGE_SECONDS = 4
# In milliseconds. A GIF's resolution is 10 ms, and viewers slow down any frame that is much shorter than these.
STEP_FRAME_MS = 400
FAST_STEP_FRAME_MS = 120
REAL_TIME_FRAME_MS = 40
LAST_FRAME_MS = 1200
EXPLORATION_FORMATS = {"epsilon": "ε {:.2f}", "temperature": "temperature {:.2g}"}
TERMINATION_LABELS = {TERMINATED_SUCCESS: "won", TERMINATED: "over"}


def _render_frames(
    world: World,
    episode: Trajectory,
    policy: Policy | None,
    caption_prefix: str,
    progress: ProgressCallback,
    progress_start: float = 0,
    progress_span: float = 1,
) -> Iterator[Frame]:
    """Yield the frames of `episode`, reporting `progress` from `progress_start` over `progress_span`."""
    last_step = len(episode.states) - 1
    stride = max(1, round(world.controls.steps_per_second * REAL_TIME_FRAME_MS / 1000))
    if world.controls.steps_per_second:
        frame_ms = round(1000 * stride / world.controls.steps_per_second)
    else:
        frame_ms = STEP_FRAME_MS if last_step < MAX_STAGE_STEPS else FAST_STEP_FRAME_MS
    for step in (*range(0, last_step, stride), last_step):
        progress(progress_start + progress_span * step / (last_step + 1))
        status = episode.status if step == last_step else RUNNING
        caption = f"{caption_prefix} · step {step:,}"
        if status in TERMINATION_LABELS:
            caption += f", {TERMINATION_LABELS[status]}"
        surface = render_still(world, episode.states[step], policy, caption, status)
        image = Image.frombytes("RGB", surface.get_size(), pygame.image.tobytes(surface, "RGB"))
        yield image, LAST_FRAME_MS if step == last_step else frame_ms


def write_episode_gif(
    path: Path,
    world: World,
    states: Sequence[State],
    policy: Policy | None,
    progress: ProgressCallback = ignore_progress,
    *,
    status: int = RUNNING,
) -> None:
    """Write the `states` of an episode in `world` to `path`, with the values of `policy`, reporting `progress`.

    `status` is the status of the last step.
    """
    write_gif(path, _render_frames(world, Trajectory(list(states), status), policy, world.title, progress))


def write_greedy_gif(path: Path, run_state: RunState, progress: ProgressCallback = ignore_progress) -> None:
    """Write one greedy rollout of the policy in `run_state` to `path`, reporting `progress`."""
    world = run_state.world.get_phase(run_state.checkpoint.steps)
    policy = Run.from_state(run_state).policy
    episode = run_greedy_episode(world, policy, select_demo_start(world, run_state.seed), MAX_GIF_STEPS, run_state.seed)
    write_episode_gif(path, world, episode.states, policy, progress, status=episode.status)


def write_learning_gif(path: Path, run_state: RunState, progress: ProgressCallback = ignore_progress) -> None:
    """Write rollouts from one start state at several stages of `run_state` to `path`, reporting `progress`.

    Each stage is replayed from step 0 and uses its own exploration rate. The last rollout is the final greedy policy.
    """
    write_gif(path, _render_learning_frames(run_state, progress))


def _render_learning_frames(run_state: RunState, progress: ProgressCallback) -> Iterator[Frame]:
    world = run_state.world
    final_step = run_state.checkpoint.steps
    run = Run.from_state_at_start(run_state)
    start = select_demo_start(world, run_state.seed)
    max_steps = round(world.controls.steps_per_second * STAGE_SECONDS) or MAX_STAGE_STEPS
    stages = sorted({int(fraction * final_step) for fraction in STAGE_FRACTIONS})
    progress_span = 1 / (len(stages) + 1)
    for stage_index, steps in enumerate(stages):
        if steps == final_step:
            run = Run.from_state(run_state)
        while run.steps < steps:
            progress(stage_index * progress_span)
            run.advance_slice(steps, seconds=0.1)
        metrics = run.learner.get_metrics()
        world = run.current_world
        exploration_labels = [
            text.format(metrics[name]) for name, text in EXPLORATION_FORMATS.items() if name in metrics
        ]
        caption_prefix = ", ".join([f"After {run.steps:,} steps", *exploration_labels])
        episode = run_exploring_episode(world, run.policy, start, max_steps, run.seed)
        yield from _render_frames(
            world, episode, run.policy, caption_prefix, progress, stage_index * progress_span, progress_span
        )
    episode = run_greedy_episode(world, run.policy, start, MAX_GIF_STEPS, run_state.seed)
    caption_prefix = "Finished, playing greedily" if run.policy.target_policy_probs is None else "Finished"
    yield from _render_frames(world, episode, run.policy, caption_prefix, progress, 1 - progress_span, progress_span)
