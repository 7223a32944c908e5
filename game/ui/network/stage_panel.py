"""The network page's small substitute for the viewport: the game, or the states s and s′ of a transition."""

from dataclasses import dataclass
from functools import partial

from pygame import FRect

from qscope.core.mdp import Array
from qscope.game.rendering.overlays.saliency import convert_to_rgb, draw_pixels
from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.equations import draw_equation, get_role_colour
from qscope.game.rendering.scene_renderer import create_view
from qscope.game.rendering.worlds.base import Overlay, WorldView
from qscope.game.ui.network_model import NetworkPageModel
from qscope.game.ui.toolkit.builder import UiBuilder, split_columns
from qscope.game.ui.toolkit.panel import Panel
from qscope.game.viewmodels.equation import Role, Term, create_equation
from qscope.game.viewmodels.formatting import format_number
from qscope.game.viewmodels.network.phases import NEXT_STATE, STATE, Phase, create_field_table
from qscope.game.viewmodels.scene import Scene
from qscope.game.worlds import World

from .table import FOOTER_HEIGHT, draw_table

FULL_SIZE = (290, 230)  # a view is drawn at a smaller scale in a smaller area
MIN_LABEL_ZOOM = 0.75
STATE_TOOLTIPS = ("Show the online network at s.", "Show the network that gives the target, at s′.")


def _draw_zoomed(canvas: Canvas, area: FRect, view: WorldView, scene: Scene, min_zoom: float = 0) -> None:
    zoom = max(min(area.width / FULL_SIZE[0], area.height / FULL_SIZE[1], 1), min_zoom)
    zoomed_canvas = Canvas(canvas.surface, canvas.scale * zoom, canvas.theme)
    previous_clip = canvas.surface.get_clip()
    canvas.surface.set_clip(canvas.to_pixel_rect(area))
    view.draw(zoomed_canvas, FRect([length / zoom for length in area]), scene, Overlay())
    canvas.surface.set_clip(previous_clip)
    canvas.drawn_texts += [
        (text, FRect([length * zoom for length in rect])) for text, rect in zoomed_canvas.drawn_texts
    ]


def _can_draw_observation(world: World) -> bool:
    """Return whether an observation of `world` has an image without the episode that led to it."""
    is_gym = world.presentation.view_name == "gym"
    return not is_gym or (world.tabular is not None and world.can_render)  # type: ignore[attr-defined]


@dataclass(eq=False)
class StagePanel(Panel):
    page: NetworkPageModel

    redraw_seconds = 0.0
    is_animated = True

    def __post_init__(self) -> None:
        self._views: list[WorldView] = []  # for s and s′, since a view caches its layout

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        page = self.page
        viewport = page.viewport
        viewport.update_scenes()
        scene = viewport.scenes[0]
        viewport.view.track_scene(scene)
        if not self._views or self._views[0].world is not scene.world:
            self._views = [create_view(scene.world), create_view(scene.world)]
            for view in self._views:
                view.caller = viewport.view.caller
        body = FRect(area.left, area.top + 22, area.width, area.height - 42)
        footer_y = area.bottom - 5
        subject = page.get_subject()
        phase = page.inspected_phase if subject else None
        if phase is None:
            heading = self._draw_game(ui, body, footer_y, scene)
        else:
            heading = self._draw_transition(ui, body, footer_y, phase)
        ui.canvas.draw_text(heading, area.left, area.top + 8, 15, bold=True, width=area.width)

    def _draw_game(self, ui: UiBuilder, area: FRect, footer_y: float, scene: Scene) -> str:
        """Draw `scene` as the current mode plays it, and return its heading."""
        session = self.page.session
        view = self.page.viewport.view
        _draw_zoomed(ui.canvas, area, view, scene, MIN_LABEL_ZOOM)
        self.is_stale = view.is_stale
        snapshot = session.training.snapshot if self.page.has_phases else None
        text = scene.banner.title if scene.banner else ""
        if snapshot and snapshot.latest_evaluation:
            text = f"evaluation return {format_number(snapshot.latest_evaluation.metrics.score)}"
        right = ui.canvas.draw_text(text, area.right, footer_y, 12, ui.theme.best_text, align=1).left
        counter_text = ui.canvas.select_fitting_text((scene.counter_text, ""), right - area.left - 8, 12)
        ui.canvas.draw_text(counter_text, area.left, footer_y, 12, ui.theme.dim)
        return f"Training step {snapshot.steps:,}" if snapshot else session.modes.name.title()

    def _draw_transition(self, ui: UiBuilder, area: FRect, footer_y: float, phase: Phase) -> str:
        """Draw the transition that `phase` concerns, and return its heading."""
        page = self.page
        update = page.update
        assert page.snapshot
        world = page.snapshot.world
        is_sampled = phase >= Phase.SAMPLE
        if update and is_sampled:
            row = page.row
            heading = f"Sampled transition {row + 1} of {len(update.actions)}"
            observations = [update.observations[row].astype(float), update.next_observations[row].astype(float)]
            action = int(update.actions[row])
            reward = update.rewards[row]
        else:
            step = page.snapshot.env_snapshot.last_step
            assert step
            heading = f"Training step {page.snapshot.steps:,}"
            observations = [step.observation, world.observe(step.next_state)]
            action = step.action
            reward = step.reward
        label = world.actions[action].label[:18]
        footer = create_equation(f"a = {label}", "     r = ", Term(format_number(reward), Role.REWARD))
        draw_equation(ui.canvas, footer, area.centerx, footer_y, 13, align=0.5)
        rects = split_columns(area, (1, 1), 8)
        if world.frames or _can_draw_observation(world):
            for index, term in enumerate((STATE, NEXT_STATE)):
                self._draw_state(ui, rects[index], self._views[index], observations[index], term)
        else:
            table_rect = FRect(area.topleft, (area.width, area.height + FOOTER_HEIGHT / 2))
            draw_table(ui, table_rect, create_field_table(world, *observations))
        for index, tooltip in enumerate(STATE_TOOLTIPS) if is_sampled else ():
            show_state = partial(page.selection.show_next_state, bool(index))
            ui.add_hit_area(("state", "next state")[index], rects[index], tooltip, on_activate=show_state)
        return heading

    def _draw_state(self, ui: UiBuilder, area: FRect, view: WorldView, observation: Array, term: Term) -> None:
        world = view.world
        inner_rect = area.inflate(-8, -8)
        if world.frames:
            pixels = convert_to_rgb(observation[: world.frames.size].reshape(world.frames)[-1].astype("uint8"))
            draw_pixels(ui.canvas, FRect((0, 0), pixels.shape[1::-1]).fit(inner_rect), pixels)
        else:
            scene = Scene(world, world.create_display_state(observation), has_overlay=False)
            _draw_zoomed(ui.canvas, inner_rect, view, scene)
            self.is_stale |= view.is_stale
        colour = get_role_colour(ui.theme, term.role)
        is_selected = self.page.selection.shows_next_state == (term is NEXT_STATE)
        ui.canvas.draw_box(area, colour if is_selected else ui.theme.line, stroke=1.5)
        badge = FRect(area.left + 2, area.top + 2, 20, 20)
        ui.canvas.draw_box(badge, ui.theme.panel)
        ui.canvas.draw_text(term.text, *badge.center, 15, colour, bold=True, align=0.5)
