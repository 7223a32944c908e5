"""Drawing of an environment's rendered frames. Rendering runs user code, so it must not block the window."""

import os
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
import pygame
from pygame import FRect, Rect, Surface

from qscope.core.mdp import Array
from qscope.game.worlds.world_types import State
from qscope.isolation.background import BackgroundCaller

from .canvas import Canvas

STALE_SECONDS = 0.3
MAX_WAIT_SECONDS = 0.008  # half a frame; a slower image appears in a later frame


def array_to_surface(pixels: Array) -> Surface:
    """Convert `pixels` [row, column, channel] to an RGB surface."""
    pixel_bytes = np.ascontiguousarray(pixels[..., :3], np.uint8).tobytes()
    return pygame.image.frombuffer(pixel_bytes, pixels.shape[1::-1], "RGB")


class EnvFrameRenderer:
    def __init__(self) -> None:
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # environments call pygame.init(), which starts audio
        self.is_stale = False  # the frame for the last drawn state has not been rendered yet
        self._cached_frame: tuple[Hashable, Surface | None] = (None, None)
        self._pending_frame: tuple[Hashable, Future[Surface | None]] | None = None
        self._render_time = 0.0

    @staticmethod
    def _render_frame(world: Any, state: State, pixel_rect: Rect) -> Surface | None:
        pixels = world.render(state)
        if pixels is None:
            return None
        surface = array_to_surface(pixels)
        return pygame.transform.smoothscale(surface, surface.get_rect().fit(pixel_rect).size)

    def _update_frame(
        self, key: Hashable, render_frame: Callable[[], Surface | None], caller: BackgroundCaller | None
    ) -> None:
        if self._cached_frame[0] != key and caller is None:
            self._cached_frame = key, render_frame()
        elif self._cached_frame[0] != key and caller:
            self._pending_frame = self._pending_frame or (key, caller.submit(render_frame, MAX_WAIT_SECONDS))
            if self._pending_frame[1].done():
                frame_key, future = self._pending_frame
                self._pending_frame = None
                self._cached_frame = (frame_key, future.result())
                self._render_time = time.monotonic()
        self.is_stale = self._cached_frame[0] != key
        if not self.is_stale:
            self._render_time = time.monotonic()

    def draw(self, canvas: Canvas, area: FRect, world: Any, state: State, caller: BackgroundCaller | None) -> bool:
        """Draw `state` of `world` in `area`. Return False if the environment cannot render that state."""
        pixel_rect = canvas.to_pixel_rect(area)
        self._update_frame(
            (world.observe(state).tobytes(), pixel_rect.size),
            partial(self._render_frame, world, state, pixel_rect),
            caller,
        )
        if self.is_stale and (not self._cached_frame[1] or time.monotonic() > self._render_time + STALE_SECONDS):
            text = f"Waiting for {world.title} to answer…"
            canvas.draw_text(text, *area.center, 14, canvas.theme.dim, align=0.5, width=area.width)
        elif self._cached_frame[1]:
            canvas.draw_sprite(self._cached_frame[1], area.center)
        return self.is_stale or self._cached_frame[1] is not None
