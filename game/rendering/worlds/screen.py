"""The view of image worlds: an Atari game with its joystick, or an environment with action labels."""

from typing import Any

from pygame import FRect

from qscope.game.rendering.overlays import joystick
from qscope.game.rendering.overlays.action_labels import draw_label_rows, measure_label_rows
from qscope.game.rendering.overlays.saliency import convert_to_rgb, draw_pixels, render_saliency
from qscope.game.rendering.primitives.canvas import Canvas, Point
from qscope.game.rendering.primitives.env_frames import EnvFrameRenderer
from qscope.game.rendering.primitives.placement import OccupiedRegions
from qscope.game.viewmodels.scene import Scene

from .base import Overlay, WorldView

SCREEN_ASPECT_RATIO = 4 / 3
MIN_TRACE_SIZE = (150, 60)
COMPACT_VIEWPORT_HEIGHT = 430
GAP = 10
SCORE_AREA_FRACTION = 0.12  # fraction of the screen's height, at the top, that shows the score


def _compute_layout(area: FRect, height: float) -> tuple[FRect, FRect, FRect]:
    """Return the screen, joystick and trace rectangles in `area`, arranged to maximize the screen's width."""
    aspect_rect = FRect(0, 0, SCREEN_ASPECT_RATIO * 300, 300)
    width = min(joystick.WIDTH, area.width)
    top_screen = aspect_rect.fit(FRect(area.topleft, (area.width, area.height - height - GAP)))
    side_screen = aspect_rect.fit(FRect(area.topleft, (max(area.width - width - GAP, 1), area.height)))
    if side_screen.width > top_screen.width:
        joystick_rect = FRect(area.right - width, side_screen.bottom - height, width, height)
        return (
            side_screen,
            joystick_rect,
            FRect(
                joystick_rect.left,
                side_screen.top,
                width,
                min(joystick_rect.top - GAP - side_screen.top, joystick.WIDTH),
            ),
        )
    top_screen.top = max(area.top, area.centery - (top_screen.height + height + GAP) / 2)
    joystick_rect = FRect(area.right - width, top_screen.bottom + GAP, width, height)
    if area.width - width - GAP < MIN_TRACE_SIZE[0]:
        return top_screen, joystick_rect.move_to(centerx=area.centerx), FRect()
    return top_screen, joystick_rect, FRect(area.left, joystick_rect.top, area.width - width - GAP, height)


class ScreenView(WorldView):
    default_map = "plain"
    has_path = False
    custom_maps = {"plain": "Plain screen", "looks": "Saliency"}

    def __init__(self, world: Any) -> None:
        super().__init__(world)
        self._renderer = EnvFrameRenderer()
        self._action_rects = dict[int, FRect]()

    def draw(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        if self.world.controls.has_joystick_actions:
            self._draw_game(canvas, area, scene, overlay)
            return
        image_area = FRect(area.topleft, (area.width, area.height - measure_label_rows(area, scene)))
        draw_label_rows(canvas, area, scene)
        uses_env_frame = self.world.can_render and not overlay.saliency  # saliency is drawn on the network's input
        if not (uses_env_frame and self._renderer.draw(canvas, image_area, self.world, scene.state, self.caller)):
            pixels = convert_to_rgb(self.world.get_observed_image(scene.observation))
            self._draw_screen(canvas, FRect((0, 0), pixels.shape[1::-1]).fit(image_area), pixels, overlay)
        self.is_stale = uses_env_frame and self._renderer.is_stale

    def _draw_game(self, canvas: Canvas, area: FRect, scene: Scene, overlay: Overlay) -> None:
        screen_rect, joystick_rect, trace_rect = _compute_layout(
            area, joystick.get_joystick_height(self.world) * (1 if area.height > COMPACT_VIEWPORT_HEIGHT else 0.9)
        )
        pixels = self.world.render(scene.state, scene.interpolation)
        if pixels is None:
            pixels = convert_to_rgb(scene.observation.reshape(self.world.frames)[-1])
        self._draw_screen(canvas, screen_rect, pixels, overlay)
        if trace_rect.width >= MIN_TRACE_SIZE[0] and trace_rect.height >= MIN_TRACE_SIZE[1]:
            joystick.draw_trace(canvas, trace_rect, scene)
        self._action_rects = joystick.draw_joystick(canvas, joystick_rect, scene)
        score_rect = FRect(screen_rect.topleft, (screen_rect.width, SCORE_AREA_FRACTION * screen_rect.height))
        self.occupied = OccupiedRegions([joystick_rect], [trace_rect], [score_rect], screen_rect)

    def _draw_screen(self, canvas: Canvas, rect: FRect, pixels: Any, overlay: Overlay) -> None:
        draw_pixels(canvas, rect, pixels)
        if overlay.saliency:
            pixel_rect = canvas.to_pixel_rect(rect)
            canvas.surface.blit(render_saliency(overlay.saliency, self.world.frames[1:3], pixel_rect.size), pixel_rect)

    def get_action_at(self, point: Point) -> int | None:
        return next((action for action, rect in self._action_rects.items() if rect.collidepoint(point)), None)
