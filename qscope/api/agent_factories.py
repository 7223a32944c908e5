"""The API functions that create an agent: `train`, `load` and `solve`."""

from pathlib import Path
from typing import Any

from qscope.storage.outputs import validate_save_path
from qscope.training.run import Run
from qscope.training.run_state import RunState
from qscope.training.train_result import create_train_result

from .agent import Agent, ExactAgent
from .arguments import LearnerLike, NewRunOptions, PathLike, WorldLike, parse_path
from .exact_solution import SolveJob
from .progress import handle_stop_signals, log
from .resume import load_run_state, validate_same_world
from .training import TrainingJob
from .worker_options import accepts_worker_options


def _resolve_resume_source(resume: Agent | PathLike) -> Path | RunState:
    return resume.run.get_state() if isinstance(resume, Agent) else parse_path(resume)


@accepts_worker_options
def train(
    world: WorldLike | None = None,
    learner: LearnerLike | None = None,
    *,
    preset: str | None = None,
    seed: int | None = None,
    until_solved: bool = False,
    ladder: bool = False,
    resume: Agent | PathLike | None = None,
    out: PathLike | None = None,
    episodes: int | None = None,
    tensorboard: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Agent:
    """Train and return an agent, as `qscope train` does. Ctrl-C returns the partly trained agent.

    Args:
        world: A world's name or file, or a class or function that creates a Gymnasium environment.
        learner: An algorithm's name, or your own learner's .py file or class. The default depends on the world.
        preset: The name of a set of hyperparameters.
        seed: The random seed; 0 by default.
        until_solved: Stop at the first evaluation that finds the world solved.
        ladder: Train on a curriculum of easier worlds first.
        resume: An agent or a save to continue training, until it has `steps` in total.
        out: The path of a save to write.
        episodes: Stop after this many episodes in total.
        tensorboard: A directory in which to log each evaluation for TensorBoard.
        progress: Whether to show a progress bar.
        **settings: Hyperparameters and world settings, named like their flags: `steps=20_000, alpha=0.5,
            step_reward=-1`. Also `call_timeout` and `cores`.
    """
    output_path = None if out is None else parse_path(out)
    resume_source = None if resume is None else _resolve_resume_source(resume)
    options = NewRunOptions(learner=learner, preset=preset, seed=seed, ladder=ladder)
    job = TrainingJob(
        world,
        settings,
        options,
        resume=resume_source,
        out=output_path,
        episodes=episodes,
        tensorboard=None if tensorboard is None else parse_path(tensorboard),
    )
    if output_path:
        validate_save_path(output_path)
    with handle_stop_signals() as cancel_token:
        result = job.execute(until_solved, cancel_token, progress)
        if output_path:
            job.save_run()
    if job.is_interrupted:
        log.warning(f"interrupted at step {job.run.steps:,}; to resume: qscope.train(resume=agent)")
    stages = tuple(job.curriculum.stages) if job.curriculum else ()
    return Agent(**vars(result), run=job.run, stages=stages, interrupted=job.is_interrupted, saved=output_path)


def load(path: PathLike, world: WorldLike | None = None, *, learner: LearnerLike | None = None) -> Agent:
    """Return the agent in the save at `path`.

    If restoring the save's world would run code, `world` must name that world. For a save of your own learner,
    `learner` is its .py file or class.
    """
    source = parse_path(path)
    run_state = load_run_state(source, world, learner)
    validate_same_world(source, run_state, world)
    run = Run.from_state(run_state)
    return Agent(**vars(create_train_result(run)), run=run, saved=source)


@accepts_worker_options
def solve(
    world: WorldLike, *, gamma: float | None = None, policy: Agent | PathLike | None = None, **settings: Any
) -> ExactAgent:
    """Return the agent whose values are Q* of the finite `world`, as `qscope solve` does.

    `gamma` is the discount factor, by default the world's, and `settings` are the world's settings. With `policy`
    ("random", "optimum", an agent or its file), the values are that policy's true V instead.
    """
    job = SolveJob(world, {"gamma": gamma, "policy": policy, **settings})
    metrics = job.compute_metrics()
    run = job.create_run()
    return ExactAgent(**vars(metrics), **vars(create_train_result(run)), run=run)
