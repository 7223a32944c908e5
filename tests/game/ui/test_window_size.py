"""The window on small screens, and at sizes that only a window manager can impose."""

import ctypes
import os
import sys
from types import SimpleNamespace

import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.ui.actions.table import run_action
from qscope.game.ui.toolkit.window_geometry import WindowGeometry, compute_window_geometry, get_desktop_scale
from qscope.game.worlds import open_world
from qscope.storage.saves import read_save

EXTREME_SIZES = [(400, 20), (1, 1), (3000, 30), (30, 2000), (511, 319)]


@pytest.mark.long
@pytest.mark.parametrize(
    ("screen", "desktop_scale", "expected"),
    [
        ((1920, 1080), 1, WindowGeometry((1280, 800), (1024, 640), is_maximized=False)),
        ((1366, 768), 1, WindowGeometry((1280, 768), (1024, 640), is_maximized=True)),
        ((1280, 720), 1, WindowGeometry((1280, 720), (1024, 592), is_maximized=True)),
        ((800, 600), 1, WindowGeometry((800, 600), (800, 472), is_maximized=True)),
        ((1280, 720), 1.5, WindowGeometry((1280, 720), (1024, 528), is_maximized=True)),
        ((1366, 768), 1.5, WindowGeometry((1366, 768), (1024, 576), is_maximized=True)),
        ((1920, 1080), 1.5, WindowGeometry((1920, 1080), (1024, 640), is_maximized=True)),
        ((3840, 2160), 1.5, WindowGeometry((1920, 1200), (1024, 640), is_maximized=False)),
    ],
)
def test_window_geometry_leaves_space_for_desktop_bars(screen, desktop_scale, expected):
    assert compute_window_geometry(screen, desktop_scale) == expected


@pytest.mark.long
@pytest.mark.parametrize(("screen", "expected_count"), [((1366, 768), 1), ((1920, 1080), 0)])
def test_window_is_maximized_only_on_short_screen(open_app, monkeypatch, screen, expected_count):
    class CountingWindow(pygame.Window):
        maximize_count = 0

        def maximize(self):
            self.maximize_count += 1

    monkeypatch.setattr(pygame, "Window", CountingWindow)
    monkeypatch.setattr(pygame.display, "get_desktop_sizes", lambda: [screen])
    assert open_app().window.maximize_count == expected_count


@pytest.mark.long
def test_windows_dpi_awareness_is_set_before_display_init(open_app, monkeypatch):
    awareness_values = []
    init_display = pygame.display.init
    monkeypatch.delenv("SDL_WINDOWS_DPI_AWARENESS", raising=False)
    monkeypatch.setattr(
        pygame.display,
        "init",
        lambda: awareness_values.append(os.getenv("SDL_WINDOWS_DPI_AWARENESS")) or init_display(),
    )
    open_app()
    assert awareness_values[0] == "permonitorv2"


@pytest.mark.long
@pytest.mark.parametrize(
    ("user32", "desktop_scale"), [(SimpleNamespace(GetDpiForSystem=lambda: 144), 1.5), (object(), 1)]
)
def test_windows_desktop_scale_is_computed_from_dpi(monkeypatch, user32, desktop_scale):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(ctypes, "windll", SimpleNamespace(user32=user32), raising=False)
        actual_scale = get_desktop_scale()
    assert actual_scale == desktop_scale


def force_size(app, size):
    app.window.minimum_size = (1, 1)
    app.resize(size)
    assert app.window.get_surface().size == size


def get_window_bytes(app):
    return pygame.image.tobytes(app.window.get_surface(), "RGB")


@pytest.mark.long
@pytest.mark.parametrize("world", ["fetch:3", "cartpole", "cliff"])
def test_every_page_renders_at_extreme_sizes(open_app, world):
    app = open_app(LaunchOptions("play", open_world(world)))
    app.wait_until_idle()
    for size in EXTREME_SIZES:
        force_size(app, size)
        for name, mode in (("f3", "race"), ("f4", "watch"), ("f5", "learn"), ("f2", "play")):
            app.press_keys(name)
            assert app.session.modes.name == mode
        for action_id in ("Help", "Saves", "save"):
            run_action(app.workspace.action_context, action_id)
            app.redraw()
            app.press_keys("escape")
        run_action(app.workspace.action_context, "Compare")
        app.redraw()


@pytest.mark.long
def test_window_is_fully_redrawn_after_resize(open_app):
    app = open_app()
    app.wait_until_idle()
    force_size(app, (512, 320))
    expected_pixels = get_window_bytes(app)
    force_size(app, (400, 20))
    force_size(app, (512, 320))
    assert get_window_bytes(app) == expected_pixels


@pytest.mark.long
def test_closing_tiny_window_during_training_saves_run(open_app, home):
    with open_app(LaunchOptions("learn", open_world("fetch"), step_rate=300)) as app:
        app.wait_until(lambda: app.session.training.snapshot and app.session.training.snapshot.steps)
        force_size(app, (400, 20))
        steps = app.session.training.snapshot.steps
        app.wait_until(lambda: app.session.training.snapshot.steps > steps)
    (path,) = (home / "autosave").glob("*.qscope")
    assert read_save(path).checkpoint.steps > steps
