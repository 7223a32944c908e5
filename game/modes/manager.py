"""The current mode and the transitions between modes."""

from collections.abc import Callable

from qscope.agents.deep.analysis.inspection import HighErrorTransition
from qscope.core.mdp import Array
from qscope.game.services.comparison_registry import ComparisonRegistry
from qscope.game.worlds import World
from qscope.game.worlds.maze.world import Maze
from qscope.game.worlds.munch.world import Munch

from .base import Mode
from .context import ModeContext
from .duel import DuelMode
from .learn import LearnMode
from .maze_editor import MazeEditMode, create_blank_maze
from .munch_editor import BoardEditMode
from .play import PlayMode
from .race import RaceMode
from .watch import WatchMode

MODES: dict[str, type[Mode]] = {
    "play": PlayMode,
    "race": RaceMode,
    "watch": WatchMode,
    "learn": LearnMode,
    "edit": MazeEditMode,
    "duel": DuelMode,
}


class ModeManager:
    def __init__(
        self, context: ModeContext, comparisons: ComparisonRegistry, set_world: Callable[[World], object]
    ) -> None:
        self._context = context
        self._comparisons = comparisons
        self._set_world = set_world
        self._training = context.training
        self._agents = context.agents
        self.name = "play"
        self.current: Mode = PlayMode(context)

    def enter_mode(self, name: str) -> None:
        """Switch to the mode `name`. Entering "edit" in a world without an editor opens a blank maze."""
        self._training.apply_pending_edit()
        self.set_pending_mode(name)
        if name == "edit":
            self._agents.select_agent(None)
        if name == "edit" and not isinstance(self._training.world, Maze | Munch):
            self._set_world(create_blank_maze())
            return
        self._comparisons.hide_comparison()
        is_munch_editor = name == "edit" and isinstance(self._training.world, Munch)
        self.current = (BoardEditMode if is_munch_editor else MODES[name])(self._context)

    def set_pending_mode(self, name: str) -> None:
        """Record `name` as the mode to enter at the next world change, without creating the mode."""
        self.name = name
        self._agents.handle_mode_change(name)

    def handle_world_change(self) -> None:
        """Recreate the current mode for the new world, or enter Play if that world does not support it."""
        world = self._training.world
        is_supported = {"edit": isinstance(world, Maze | Munch), "duel": world.controls.supports_impulse}
        self.enter_mode(self.name if is_supported.get(self.name, True) else "play")

    @property
    def available_modes(self) -> list[str]:
        """The selectable modes. Duel replaces Edit; image worlds omit Edit, which would discard the replay buffer."""
        world = self._training.world
        is_supported = {
            "edit": not (world.controls.supports_impulse or world.frames),
            "duel": world.controls.supports_impulse,
        }
        return [name for name in MODES if is_supported.get(name, True)]

    def watch_from_state(self, state: Array) -> None:
        """Enter Watch mode, paused, with the learner in `state`."""
        self._agents.select_agent("learner")
        self.enter_mode("watch")
        self.current.toggle_running()  # Watch starts in the running state
        self.current.set_state(state)

    def toggle_replay_transition(self, transition: HighErrorTransition) -> None:
        """Enter Learn mode, and show or hide the replay buffer's `transition`."""
        if self.name != "learn":
            self.enter_mode("learn")
        if isinstance(self.current, LearnMode):
            self.current.toggle_replay_transition(transition)

    def toggle_training(self) -> None:
        """Start or pause training. Starting an untrained run enters Learn, except from Edit."""
        training = self._training
        is_untrained = not (training.snapshot and training.snapshot.steps)
        if is_untrained and not training.status.is_running and self.name not in ("learn", "edit"):
            self.enter_mode("learn")
        training.toggle_running()
