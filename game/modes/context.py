"""The services available to a mode."""

from collections.abc import Callable
from dataclasses import dataclass

from qscope.core.mdp import Array
from qscope.game.services.agent_selector import AgentSelector
from qscope.game.services.autosaver import Autosaver
from qscope.game.services.background_solver import BackgroundSolver
from qscope.game.services.jobs import JobRunner
from qscope.game.services.messages import StatusMessages
from qscope.game.services.preference_store import PreferenceStore
from qscope.game.services.training_client import TrainingClient


@dataclass(frozen=True)
class ModeContext:
    training: TrainingClient
    agents: AgentSelector
    solver: BackgroundSolver
    preferences: PreferenceStore
    messages: StatusMessages
    jobs: JobRunner
    autosaver: Autosaver
    watch_from_state: Callable[[Array], object]  # switches to Watch mode, with the learner in the given state
