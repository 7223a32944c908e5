"""The application window and its event loop."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

import pygame

from qscope.core.signals import handle_signals
from qscope.game.app.launch_options import LaunchOptions
from qscope.game.app.session import Session
from qscope.game.rendering.primitives.sprites import render_icon
from qscope.game.worlds import BadInput, open_world

from .toolkit.keyboard_layout import KeyEventTranslator
from .toolkit.process_settings import use_low_latency_settings, use_sdl_environment
from .toolkit.window_geometry import clamp_surface_size, compute_window_geometry, get_desktop_scale

FRAME_SECONDS = 1 / 60


def _open_display() -> pygame.Window:
    if not getattr(pygame, "IS_CE", False):
        raise BadInput(
            "plain pygame is installed over pygame-ce; run: pip uninstall -y pygame pygame-ce && pip install pygame-ce"
        )
    try:
        pygame.display.init()  # not pygame.init(), which starts audio
        if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
            raise pygame.error
    except pygame.error:
        raise BadInput(
            "there is no display for the window; run it on a desktop, or use train, which needs none"
        ) from None
    pygame.font.init()
    geometry = compute_window_geometry(pygame.display.get_desktop_sizes()[0], get_desktop_scale())
    window = pygame.Window("Qscope", geometry.size, resizable=True, allow_high_dpi=True)
    window.minimum_size = geometry.minimum_size
    if geometry.is_maximized:
        window.maximize()  # afterwards, since setting the minimum also sets the size
    window.set_icon(render_icon())
    window.get_surface()
    return window


class App:
    def __init__(self, launch: LaunchOptions) -> None:
        self.exit_code: int | None = None
        self._is_fullscreen_requested = False
        self._is_fullscreen = False
        self._keyboard = KeyEventTranslator()
        self._surface_size = (0, 0)
        with ExitStack() as cleanup:  # unwound now if opening fails, and otherwise by `close`
            cleanup.enter_context(use_sdl_environment())
            self.window = _open_display()
            cleanup.callback(self.window.destroy)
            # pygame_gui, which these modules import, cannot be imported beside plain pygame.
            from .actions.navigation import show_home
            from .workspace import Workspace

            session = Session(launch.world or open_world("fetch"), launch.run_config)
            self.session = session
            session.training.set_curriculum(launch.use_curriculum)
            session.modes.enter_mode(launch.mode)
            if launch.step_rate is not None:
                session.training.set_step_rate(launch.step_rate)
            self.workspace = Workspace(session)
            if launch.show_home:
                show_home(self.workspace.action_context, is_from_game=False)
            pygame.event.clear((pygame.QUIT, pygame.WINDOWCLOSE))  # left over from an earlier window
            self.run_frame(0)
            cleanup.enter_context(use_low_latency_settings())
            session.start()
            cleanup.callback(self.workspace.close)
            self._apply_launch_options(launch)
            self._cleanup = cleanup.pop_all()

    def _apply_launch_options(self, launch: LaunchOptions) -> None:
        if launch.agent:
            self.session.agents.set_active_agent(launch.agent)
        elif launch.run_state:
            self.session.resume_run(launch.run_state, launch.mode)
        elif launch.file:
            self.workspace.opener.open_file(
                launch.file,
                launch.mode,
                use_best=launch.use_best,
                trusted_world=launch.trusted_world,
                statistics_name=launch.statistics_name,
            )
        elif launch.lesson:
            self.workspace.opener.open_lesson(launch.lesson)
        elif launch.level:
            self.workspace.opener.open_level(launch.level)
        elif launch.mode == "learn":
            self.session.modes.toggle_training()

    def run_frame(self, seconds: float) -> bool:
        """Process pending events, advance by `seconds` and draw. Return whether a new frame was displayed."""
        for event in filter(None, map(self._keyboard.translate_event, pygame.event.get())):
            if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
                self.exit_code = 0
            elif event.type == pygame.KEYDOWN and event.key == pygame.K_F11:
                self._is_fullscreen_requested = not self._is_fullscreen_requested
            elif seconds:
                self.workspace.handle_event(event)
        is_fullscreen = self._is_fullscreen_requested or self.session.selection.is_presenting
        if is_fullscreen != self._is_fullscreen:
            self._is_fullscreen = is_fullscreen
            if is_fullscreen:
                self.window.set_fullscreen(desktop=True)
            else:
                self.window.set_windowed()
        return self._draw_frame(seconds)

    def _draw_frame(self, seconds: float) -> bool:
        workspace = self.workspace
        surface = self.window.get_surface()
        size = clamp_surface_size(surface.size)
        workspace.resize(size, surface.width / self.window.size[0])
        if surface.size != self._surface_size:  # a resized surface is blank even at the same clamped size
            self._surface_size = surface.size
            workspace.handle_event(pygame.Event(pygame.WINDOWEXPOSED))
        has_drawn = workspace.run_frame(seconds, surface)
        if has_drawn:
            self.window.flip()
        return has_drawn

    def run(self) -> int:
        def request_exit(signal_number: int, frame: object) -> None:
            self.exit_code = 128 + signal_number if signal_number == signal.SIGINT else 0  # as a shell reports it

        with handle_signals(request_exit), closing(self):  # a second Ctrl+C cannot interrupt the autosave
            for _ in self.iter_frames():
                pass
        return self.exit_code or 0

    def iter_frames(self) -> Iterator[bool]:
        """Run 60 frames per second until the window closes, and yield the result of each `run_frame`."""
        last_frame_time = time.perf_counter()
        next_frame_time = last_frame_time
        while self.exit_code is None:
            now = time.perf_counter()
            yield self.run_frame(max(now - last_frame_time, 1e-6))
            last_frame_time = now
            next_frame_time = max(next_frame_time + FRAME_SECONDS, now)
            time.sleep(max(0.0, next_frame_time - time.perf_counter()))

    def close(self) -> None:
        self.window.hide()
        self._cleanup.close()
        if self.session.autosaver.error_message:
            print(f"qscope: {self.session.autosaver.error_message}", file=sys.stderr)


def run_window(launch: LaunchOptions) -> int:
    """Open the window with the options in `launch`, run it until it closes, and return the exit code."""
    return App(launch).run()
