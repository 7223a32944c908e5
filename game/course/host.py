"""The interface that lessons and levels require of the window's session."""

from typing import Protocol

from qscope.game.modes.manager import ModeManager
from qscope.game.services.agent_selector import AgentSelector
from qscope.game.services.background_solver import BackgroundSolver
from qscope.game.services.comparison_registry import ComparisonRegistry
from qscope.game.services.jobs import JobRunner
from qscope.game.services.messages import StatusMessages
from qscope.game.services.preference_store import PreferenceStore
from qscope.game.services.progress_store import ProgressStore
from qscope.game.services.training_client import TrainingClient
from qscope.game.services.view_selection import ViewSelection
from qscope.game.worlds import World
from qscope.training.run_config import RunConfig
from qscope.training.run_state import RunState


class CourseHost(Protocol):
    """The services and operations that a lesson or a level uses to configure the window."""

    agents: AgentSelector
    comparisons: ComparisonRegistry
    jobs: JobRunner
    messages: StatusMessages
    modes: ModeManager
    preferences: PreferenceStore
    progress_store: ProgressStore
    selection: ViewSelection
    solver: BackgroundSolver
    training: TrainingClient

    def set_world(self, world: World, run_config: RunConfig | None = None) -> None:
        """Switch to `world` and start a run, with `run_config` if it is not None."""

    def resume_run(self, run_state: RunState, mode_name: str) -> None:
        """Make `run_state` the current run, in the mode `mode_name`."""
