"""The splash window that is shown while user code loads, before the main window opens."""

from contextlib import ExitStack, suppress

import pygame

from qscope.game.rendering.primitives.canvas import Canvas
from qscope.game.rendering.primitives.sprites import render_icon
from qscope.game.rendering.primitives.theme import THEMES

from .toolkit.process_settings import use_sdl_environment
from .toolkit.window_geometry import get_desktop_scale

WIDTH = 560
HEIGHT = 150


class SplashWindow:
    """A splash window. Without a display it does nothing, and the main window reports the error later."""

    def __init__(self) -> None:
        self.is_closed = False
        self._window: pygame.Window | None = None
        self._cleanup = ExitStack()
        self._cleanup.enter_context(use_sdl_environment())
        with suppress(pygame.error, AttributeError):  # plain pygame has no Window
            pygame.display.init()
            pygame.font.init()
            desktop_scale = get_desktop_scale()
            self._window = pygame.Window(
                "Opening…", (round(WIDTH * desktop_scale), round(HEIGHT * desktop_scale)), allow_high_dpi=True
            )
            self._cleanup.callback(self._window.destroy)
            self._window.set_icon(render_icon())

    def show_message(self, text: str) -> None:
        if self._window is None:
            return
        for event in pygame.event.get():
            is_escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            self.is_closed |= is_escape or event.type in (pygame.QUIT, pygame.WINDOWCLOSE)
        surface = self._window.get_surface()
        theme = THEMES["dark"]
        surface.fill(theme.back)
        canvas = Canvas(surface, surface.width / WIDTH, theme)
        canvas.draw_text("Qscope", WIDTH / 2, 40, 24, bold=True, align=0.5)
        canvas.draw_text(text, WIDTH / 2, 82, 14, align=0.5, width=WIDTH - 32)
        canvas.draw_text("Esc cancels", WIDTH / 2, 118, 13, theme.dim, align=0.5)
        self._window.flip()

    def close(self) -> None:
        self._cleanup.close()
