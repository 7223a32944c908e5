"""The base class of the world views."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pygame import FRect

from qscope.agents.common.policy import Policy
from qscope.agents.deep.analysis.inspection import SaliencyMap
from qscope.core.mdp import Array
from qscope.game.rendering.overlays.value_map import GreedyPath, ValueMap
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.placement import OccupiedRegions
from qscope.game.viewmodels.formatting import get_key_name
from qscope.game.viewmodels.network.state_slice import StateSlice
from qscope.game.viewmodels.scene import Scene
from qscope.isolation.background import BackgroundCaller


@dataclass(frozen=True)
class Overlay:
    map: ValueMap | None = None
    path: GreedyPath | None = None
    saliency: SaliencyMap | None = None


class MapAxis(NamedTuple):
    """A map axis: its name and its values at the left and right, or top and bottom, edges."""

    name: str
    first: float
    last: float


class DropdownSpec(NamedTuple):
    """A dropdown menu that the viewport displays over the view."""

    rect: FRect
    options: Mapping[int, str]
    current: int
    on_select: Callable[[int], object]
    tooltip: str


class WorldView(ABC):
    """Draws one world, and maps points in the last frame to states."""

    has_per_action_map = False  # the value map shows each action's Q-value, not only the maximum
    default_map = "value"
    custom_maps: Mapping[str, str] = {}  # titles by key of the maps that replace the value maps
    drag_hint = ""
    has_map = True
    has_path = True  # whether the greedy path is drawn
    occupied = OccupiedRegions()  # regions of the last frame that a banner should avoid
    dropdowns: Sequence[DropdownSpec] = ()  # the dropdowns of the last frame
    caller: BackgroundCaller | None = None  # set when drawing must not block on user code
    is_stale = False  # the last frame omitted content that user code had not yet returned

    def __init__(self, world: Any) -> None:
        self.world = world

    @abstractmethod
    def draw(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        """Draw `scene` with `overlay` in `area`."""

    def draw_policy(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        """Draw a compact summary of the policy of `scene` in `area`."""
        self.draw(canvas, area, scene, overlay)

    def get_action_names(self) -> list[str] | None:
        """Return names to display instead of the actions' keys if their arrows would mislead, or None."""
        return None

    def get_action_symbols(self, layer: int) -> list[str]:
        """Return the symbol of each action in the cells of a best-action map of `layer`."""
        return [get_key_name(self.world, action) for action in range(self.world.n_actions)]

    def track_scene(self, scene: Scene) -> None:
        """Extend the map axes to cover `scene`, if they follow visited states. Call before computing its map."""
        return

    def get_map_key(self, state: Array) -> Hashable:
        """Return a cache key for `state` that is equal for states with the same map."""
        return None

    def get_map_states(self, state: Array) -> tuple[Array, Array] | None:
        """Return the states [row, column, layer] of the map for `state`, and their nonterminal mask."""
        return None

    def create_state_slice(self, observation: Array) -> StateSlice | None:
        """Return the observations of the map through `observation`, or None if the world has no map."""
        map_states = self.get_map_states(observation)
        if map_states is None:
            return None
        states, mask = (array[:, :, self.get_layer_index(observation)] for array in map_states)
        axes = self.get_map_axes()
        caption = " and ".join(axis.name.partition(",")[0] for axis in axes) if axes else "the board"
        return StateSlice(states, mask, caption, is_board=axes is None).subsample()

    def get_map_axes(self) -> Any:
        """Return the horizontal and vertical MapAxis, or None if the map is a board."""
        return None

    def get_map_note(self, state: Array) -> str:
        """Return a caption suffix that describes the fields of `state` that the map keeps fixed."""
        return ""

    def get_column_labels(self) -> list[str]:
        """Return a label for each board column, or an empty list if the columns do not differ."""
        return []

    def get_map_landmarks(self, state: Array) -> dict[tuple[int, int], tuple[str, str]]:
        """Return the text and colour of each special cell of the board in `state`."""
        return {}

    def choose_map_kind(self, policy: Policy | None) -> str:
        """Return the most informative map kind for `policy`."""
        if policy is None or self.custom_maps or (policy.has_q_values and not policy.has_state_values):
            return self.default_map
        if policy.has_q_values or policy.target_policy_probs is not None:
            return "state"
        return "value" if self.has_per_action_map else "action"

    def find_drag_target(self, point: Point, state: Array) -> str | None:
        """Return the name of the object that a drag from `point` moves in `state`, or None."""
        return None

    def apply_drag(self, drag_target: str, point: Point, state: Array) -> Array:
        """Return the state that results from dragging `drag_target` to `point` in `state`."""
        return state

    def apply_rotation(self, state: Array, wheel_steps: int) -> Array:
        """Return the state that results from turning the mouse wheel by `wheel_steps` in `state`."""
        return state

    def get_cell_at(self, point: Point) -> tuple[int, int] | None:
        """Return the column and row of the map cell at `point`, or None."""
        return None

    def get_action_at(self, point: Point) -> int | None:
        """Return the action that a click at `point` selects, or None."""
        return None

    def get_cell_state_mask(self, cell: tuple[int, int]) -> Array:
        """Return a mask of the states with the agent on `cell`. A board state starts with x and y."""
        return (self.world.states[:, :2] == cell).all(axis=1)

    def get_layer_index(self, state: Array) -> int:
        """Return the index of the map layer that corresponds to `state`."""
        return 0

    def format_state_fields(self, state: Array) -> list[tuple[str, str]]:
        """Return the name and text of each field of `state` that the drawing does not show exactly."""
        return []
