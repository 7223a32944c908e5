"""Opening a Stable-Baselines3 checkpoint in the window, which first asks the user to trust it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from qscope.game.services.jobs import Job
from qscope.game.services.players import create_player
from qscope.game.worlds import BadInput, World, open_world
from qscope.policies.stable_baselines.checkpoints import Checkpoint, CheckpointOptions, read_checkpoint
from qscope.policies.stable_baselines.companion_files import find_statistics, suggest_world

from .session import Session

if TYPE_CHECKING:
    from qscope.policies.stable_baselines.loading import LoadedModel


@dataclass(frozen=True)
class CheckpointRequest:
    """The contents of the question. The user may edit `world_name` and `statistics_name`."""

    checkpoint: Checkpoint
    mode_name: str
    world_name: str
    statistics_name: str  # the value of --vecnormalize; if it is empty, `found_statistics` is used where needed
    found_statistics: Path | None
    error: str = ""  # why the previous attempt failed


def _get_world_name(world: World) -> str:
    return world.name if world.name.startswith("gym:") or not world.source_path else str(world.origin)


def _name_dialog_fields(message: str) -> str:
    """Return the error `message` with the question's fields instead of command-line flags."""
    return message.replace("add --vecnormalize", "set VecNormalize to").replace(
        "--vecnormalize", "the field VecNormalize"
    )


class CheckpointOpener:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.ask_for_trust: Callable[[CheckpointRequest], object] = lambda request: None  # set by the window

    def request_trust(self, path: Path, mode_name: str, is_world_named: bool, statistics_name: str) -> None:
        """Describe the checkpoint `path` without unpickling it, and ask whether to open it in the mode `mode_name`.

        The question offers `statistics_name`, and the current world if `is_world_named`, or if no other is recorded and
        it has as many actions as the checkpoint.
        """
        world = self._session.training.world

        def create_request(job: Job) -> CheckpointRequest:
            checkpoint = read_checkpoint(path)
            world_name = "" if is_world_named else suggest_world(path) or ""
            if is_world_named or (not world_name and checkpoint.spaces_text.endswith(f"Discrete({world.n_actions})")):
                world_name = _get_world_name(world)
            return CheckpointRequest(checkpoint, mode_name, world_name, statistics_name, find_statistics(path).selected)

        self._session.jobs.start_job(create_request, lambda request: self.ask_for_trust(request))

    def open_trusted(self, request: CheckpointRequest) -> None:
        """Load the checkpoint of `request`, which the user has confirmed. After a failure, ask again with the cause."""
        session = self._session
        current_world = session.training.world

        def open_target_world() -> World:
            if not request.world_name:
                raise BadInput("World is empty; enter the world that the model was trained in")
            is_current = request.world_name == _get_world_name(current_world)
            return current_world if is_current else open_world(request.world_name)

        def load_model(job: Job) -> "LoadedModel | BadInput":
            from qscope.policies.stable_baselines.loading import open_checkpoint  # it imports Gymnasium

            options = CheckpointOptions(trust=True, vecnormalize=request.statistics_name or None)
            try:
                return open_checkpoint(request.checkpoint, open_target_world, options)
            except BadInput as error:
                return error

        def show_model(result: "LoadedModel | BadInput") -> None:
            if isinstance(result, BadInput):
                self.ask_for_trust(replace(request, error=_name_dialog_fields(str(result))))
                return
            world, player = create_player(result.agent)
            if world is not session.training.world:
                session.set_world(world)
            session.show_mode(request.mode_name)
            session.agents.set_active_agent(player)
            session.messages.show_message(result.description)

        session.jobs.start_job(load_model, show_model, "Opening")
