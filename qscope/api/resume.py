"""Resume a saved run, and reject options that conflict with it."""

from pathlib import Path

from qscope.game.worlds import BadInput, World
from qscope.game.worlds.python_files import parse_file_reference
from qscope.policies.stable_baselines.checkpoints import find_checkpoint, read_checkpoint
from qscope.storage.saves import read_save
from qscope.training.learner_registry import UserLearnerRef, get_learner_class
from qscope.training.run import Run
from qscope.training.run_replay import rebuild_by_replay
from qscope.training.run_state import RunState

from .arguments import (
    LearnerLike,
    NewRunOptions,
    Overrides,
    WorldLike,
    get_trusted_origin,
    resolve_learner,
    resolve_world,
)
from .progress import log, open_progress_bar


def _get_world_key(world: World) -> tuple[str, object]:
    return world.name, world.describe().get("plan")


def validate_same_world(source_name: object, run_state: RunState, world: WorldLike | None) -> None:
    """Raise BadInput about `source_name` if `world` is given and is not the world of `run_state`."""
    if (
        world
        and not run_state.world.is_named_by(get_trusted_origin(world))
        and _get_world_key(resolve_world(world)) != _get_world_key(run_state.world)
    ):
        raise BadInput(f"{source_name} was trained on {run_state.world.title}, not {world}; leave the world out")


def _read_run_save(path: Path, world: WorldLike | None) -> RunState:
    if checkpoint_path := find_checkpoint(path):
        raise BadInput(
            f"{checkpoint_path} is a Stable-Baselines3 {read_checkpoint(checkpoint_path).algorithm}, and not a save of "
            "a Qscope run; it is an agent for evaluate, watch, compare, grade and values"
        )
    return read_save(path, get_trusted_origin(world))


def load_run_state(path: Path, world: WorldLike | None, learner: LearnerLike | UserLearnerRef | None) -> RunState:
    """Read the save at `path`, trusting the code of `world`. With `learner`, rebuild the run with that user code."""
    run_state = _read_run_save(path, world)
    user_learner = resolve_learner(learner)
    if user_learner is not None and not (
        isinstance(user_learner, UserLearnerRef) and isinstance(run_state.learner, UserLearnerRef)
    ):
        raise BadInput("--learner applies only to the save of a user-defined learner, and specifies its file; omit it")
    return run_state if user_learner is None else _rebuild_with_code(run_state, user_learner)


def _rebuild_with_code(run_state: RunState, user_learner: UserLearnerRef) -> RunState:
    with open_progress_bar("Replaying the run") as show_progress:
        return rebuild_by_replay(run_state, user_learner, show_progress)


def load_state_for_resume(
    source: Path | RunState, world: WorldLike | None, options: NewRunOptions, world_settings: Overrides
) -> RunState:
    """Return the run state in `source`. Raise BadInput if `world`, `options` or `world_settings` conflict with it."""
    run_state = source if isinstance(source, RunState) else _read_run_save(source, world)
    user_learner = resolve_learner(options.learner)
    # A user learner may be named again, because its file may have moved.
    is_user_run = isinstance(user_learner, UserLearnerRef) and isinstance(run_state.learner, UserLearnerRef)
    requested_values = {
        "learner": None if is_user_run else user_learner,
        "preset": options.preset,
        "seed": options.seed,
        "ladder": options.ladder or None,
        **world_settings,
    }
    for name, value in requested_values.items():
        if value not in (None, {"learner": str(run_state.learner), "seed": run_state.seed}.get(name)):
            flag = "env-arg" if name == "env_args" else name.replace("_", "-")
            raise BadInput(f"--{flag} cannot change in a saved run; leave it out, or leave out --resume")
    validate_same_world("the agent" if source is run_state else source, run_state, world)
    if is_user_run and not get_learner_class(run_state.learner).can_learn:
        return _rebuild_with_code(run_state, user_learner)
    return run_state


def resume_run(run_state: RunState, overrides: Overrides) -> Run:
    """Return the run in `run_state` with the setting `overrides` applied, ready to continue training."""
    if not get_learner_class(run_state.learner).can_learn:
        learner_hint = run_state.learner if parse_file_reference(str(run_state.learner)) else "with its class"
        raise BadInput(
            f"the save contains a learner's values but not its code; to resume training, add --learner {learner_hint}"
        )
    run = Run.from_state(run_state)
    settings = run.build_updated_settings(overrides)
    if "steps" not in overrides and run.steps >= run.total_steps:
        raise BadInput(f"the run has completed its {run.steps:,} steps; give a larger total with --steps or --episodes")
    if run.steps >= settings.steps + run.learner.env_count:
        raise BadInput(f"the run already has {run.steps:,} steps; --steps is the total, so give a larger one")
    if run.world.frames and run.steps:
        log.warning(
            "a save omits the replay buffer of image observations, so training resumes with new episodes and refills it"
        )
    run.total_steps = settings.steps
    run.assign_new_id()  # an autosave with the old id may contain a later checkpoint
    if settings != run.settings:
        run.add_intervention(settings=settings)
    return run
