"""A driver that runs the real App in this process and posts Pygame input events to it."""

import time

import pygame

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.ui.main_window import App


class AppDriver:
    def __init__(self, launch=None, size=(1280, 800), show_panel=True):
        """If `show_panel` is true, the training panel is also visible during a game, as after a click on Settings."""
        self.app = App(launch or LaunchOptions())
        self.window = self.app.window
        self.workspace = self.app.workspace
        self.session = self.app.session
        self.is_closed = False
        self.session.selection.is_training_visible = show_panel
        self.resize(size)
        pygame.event.clear()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.is_closed:
            self.is_closed = True
            self.app.close()

    def run_frames(self, frame_count=1, seconds=1 / 60):
        for _ in range(frame_count):
            self.app.run_frame(seconds)

    def wait_until(self, condition, timeout=360):
        """Run frames until `condition()` is true, and fail after `timeout` seconds.

        The default is long because training the opponent for a large board takes minutes on a loaded machine.
        """
        deadline = time.monotonic() + timeout
        self.run_frames()
        while not condition():
            assert time.monotonic() < deadline, (
                f"timed out after {timeout} s; status message: {self.session.messages.current}"
            )
            time.sleep(0.004)
            self.run_frames()

    def wait_until_idle(self):
        session = self.session
        self.wait_until(
            lambda: (
                session.training.worker.is_synced
                and session.training.status is session.training.worker.status
                and session.jobs.is_idle
            )
        )
        self.redraw()

    def redraw(self):
        self.post_event(pygame.WINDOWEXPOSED)

    def resize(self, size):
        self.window.size = size
        self.run_frames(2)

    def post_event(self, event_type, **attributes):
        pygame.event.post(pygame.Event(event_type, **attributes))
        self.run_frames()

    def post_key_event(self, event_type, name, mod=0):
        scancode = getattr(pygame, f"KSCAN_{name.upper()}", 0)
        self.post_event(event_type, key=pygame.key.key_code(name), scancode=scancode, mod=mod, unicode="")

    def press_keys(self, *names, mod=0):
        for name in names:
            self.post_key_event(pygame.KEYDOWN, name, mod)
            self.post_key_event(pygame.KEYUP, name, mod)

    def type_text(self, text):
        self.post_event(pygame.TEXTINPUT, text=text)

    def to_pixels(self, point):
        return tuple(round(coordinate * self.workspace.stack.base_layer.widget_theme.scale) for coordinate in point)

    def drag(self, *points):
        self.post_event(pygame.MOUSEBUTTONDOWN, pos=self.to_pixels(points[0]), button=1)
        for point in points[1:]:
            self.post_event(pygame.MOUSEMOTION, pos=self.to_pixels(point), rel=(0, 0), buttons=(1, 0, 0))
        self.post_event(pygame.MOUSEBUTTONUP, pos=self.to_pixels(points[-1]), button=1)

    def find_control(self, name):
        return next(
            control
            for (_, control_name), control in self.workspace.stack.top_layer.get_all_controls().items()
            if control_name == name
        )

    def click(self, *names):
        for name in names:
            self.drag(self.find_control(name).rect.center)

    def get_texts(self):
        return [
            text
            for panel in [*self.workspace.panel_manager.visible_panels, *self.workspace.stack.dialogs]
            for text, _ in panel.drawn_texts
        ]
