"""The registry of world views, and rendering of a complete scene to a surface."""

from dataclasses import replace

from pygame import FRect, Surface

from qscope.agents.common.policy import Policy
from qscope.core.mdp import RUNNING, TERMINATED_SUCCESS, is_terminal
from qscope.game.viewmodels.scene import Banner, Scene, get_policy_observation
from qscope.game.worlds import World
from qscope.game.worlds.world_types import State

from .overlays.action_labels import compute_best_action_mask
from .overlays.banner import draw_banner
from .overlays.value_map import GreedyPath, ValueMap, compute_greedy_path, compute_value_map
from .primitives.canvas import Canvas
from .primitives.theme import THEMES
from .worlds.base import Overlay, WorldView
from .worlds.cartpole import CartPoleView
from .worlds.fetch import FetchView
from .worlds.gym import GymView
from .worlds.maze import MazeView
from .worlds.mountain_car import MountainCarView
from .worlds.munch import MunchView
from .worlds.screen import ScreenView

VIEW_CLASSES: dict[str, type[WorldView]] = {
    "fetch": FetchView,
    "cartpole": CartPoleView,
    "mountain-car": MountainCarView,
    "maze": MazeView,
    "munch": MunchView,
    "gym": GymView,
    "screen": ScreenView,
}


def create_view(world: World) -> WorldView:
    return VIEW_CLASSES[world.presentation.view_name](world)


def compute_scene_map(
    view: WorldView, scene: Scene, kind: str, reference_policy: Policy | None = None
) -> ValueMap | None:
    """Return the `kind` map of the policy of `scene`, or None if there is no policy or `view` has no map.

    The "error" map measures the difference from `reference_policy`.
    """
    axes = view.get_map_axes()
    states = view.get_map_states(scene.state)
    if states is None or scene.policy is None:
        return None
    value_map = compute_value_map(
        scene.world, *states, kind, scene.policy, reference_policy, scene.visit_counts, view.has_per_action_map
    )
    return replace(value_map, axes=axes)


def compute_scene_path(scene: Scene) -> GreedyPath | None:
    """Return the greedy path from the state of `scene`, or None if none should be drawn."""
    if (
        scene.policy is None
        or scene.policy.target_policy_probs is not None
        or scene.status != RUNNING
        or scene.world.tabular is None
        or not VIEW_CLASSES[scene.world.presentation.view_name].has_path
    ):
        return None
    if scene.policy.compute_arrow_scores(scene.state[None]) is not None:
        return None  # the arrows show the policy, which may differ from the greedy path
    if not compute_best_action_mask(scene.policy(scene.state[None])[0]).any():
        return None  # if all actions tie, the path would only reflect the action order
    return compute_greedy_path(scene.world.tabular, scene.policy, scene.state)


def render_still(
    world: World,
    state: State,
    policy: Policy | None,
    caption: str,
    status: int = RUNNING,
    size: tuple[int, int] = (560, 600),
) -> Surface:
    """Render `state` of `world` with the values of `policy`, in the dark theme, at `size` pixels."""
    canvas = Canvas(Surface(size, 0, 32), 1, THEMES["dark"])
    view = create_view(world)
    canvas.surface.fill(canvas.theme.panel)
    scene = Scene(world, state, status, policy=policy)
    action_scores = policy(get_policy_observation(world, state, policy)[None])[0] if policy else None
    if scene.is_probability_based:
        scene.probabilities = action_scores
    else:
        scene.values = action_scores
    view.track_scene(scene)
    area = FRect(16, 44, size[0] - 32, size[1] - 52)
    canvas.draw_text(caption, area.left, 24, 15, bold=True, width=area.width)
    overlay = Overlay(compute_scene_map(view, scene, view.choose_map_kind(policy)), compute_scene_path(scene))
    view.draw(canvas, area, scene, overlay)
    if is_terminal(status):
        banner = Banner("Won", tone="good") if status == TERMINATED_SUCCESS else Banner("Over", tone="bad")
        draw_banner(canvas, area, banner if world.evaluation.has_success_signal else Banner("Ended"), view.occupied)
    return canvas.surface
