"""The inspectors that explain a policy's values in the decision panel, registered by the type of policy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch

from pygame import FRect

from qscope.agents.common.policy import Policy
from qscope.agents.common.updates import Update
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.agents.linear.policies import LinearPolicy, LinearUpdate, TilePolicy
from qscope.game.ui.overlay_cache import OverlayCache
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.viewmodels.scene import Scene

from . import linear_explanation, network_inspector


@dataclass(frozen=True)
class InspectedDecision:
    """The decision that an inspector explains."""

    scene: Scene
    action: int
    overlay_cache: OverlayCache
    toggle_feature: Callable[[str], None] | None  # None unless the policy is that of the run in training

    @property
    def action_label(self) -> str:
        return self.scene.world.actions[self.action].label


@dataclass(frozen=True, kw_only=True)
class Inspector:
    """A tab of the decision panel, and how the panel behaves around it."""

    draw: Callable[[UiBuilder, FRect, InspectedDecision], None]
    title: str = "WHY"
    default_modes: tuple[str, ...] = ("learn", "watch")  # the modes in which this tab is selected at first
    is_per_action: bool = True  # a click on an action's bar selects the action to explain
    has_replay_buffer: bool = False
    hides_path_summary: bool = False
    # Draws an update below its equation, and returns whether it did.
    draw_update: Callable[[UiBuilder, FRect, Update | None], bool] = lambda ui, area, update: False


@singledispatch
def create_inspector(policy: Policy | None) -> Inspector | None:
    """Return the inspector for `policy`, or None if its type has none."""
    return None


@create_inspector.register
def _create_tile_inspector(policy: TilePolicy) -> Inspector:
    def draw(ui: UiBuilder, area: FRect, decision: InspectedDecision) -> None:
        linear_explanation.draw_tile_weights(
            ui, area, policy, decision.scene.observation, decision.action, decision.action_label
        )

    return Inspector(draw=draw, default_modes=("watch",))


@create_inspector.register
def _create_feature_inspector(policy: LinearPolicy) -> Inspector:
    def draw(ui: UiBuilder, area: FRect, decision: InspectedDecision) -> None:
        linear_explanation.draw_feature_contributions(
            ui, area, policy, decision.scene.state, decision.action, decision.action_label, decision.toggle_feature
        )

    def draw_update(ui: UiBuilder, area: FRect, update: Update | None) -> bool:
        if not isinstance(update, LinearUpdate):
            return False
        linear_explanation.draw_weight_updates(ui, area.move(0, -4), policy, update)
        return True

    return Inspector(draw=draw, draw_update=draw_update)


@create_inspector.register
def _create_network_inspector(policy: QNetworkPolicy) -> Inspector:
    def draw(ui: UiBuilder, area: FRect, decision: InspectedDecision) -> None:
        saliency = decision.overlay_cache.get_saliency(policy, decision.scene.observation)
        network_inspector.draw_network_input(ui, area.move(0, 4), policy, decision.scene.observation, saliency)

    return Inspector(
        draw=draw,
        title="INPUT",
        default_modes=() if policy.encoding.segments else ("learn", "watch"),
        is_per_action=False,
        has_replay_buffer=True,
        hides_path_summary=bool(policy.encoding.patch_size),
    )
