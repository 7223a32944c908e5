"""Sizing of the window for the screen, and of the drawing surface for the window."""

import ctypes
import sys
from dataclasses import dataclass

from .layout import DEFAULT_WINDOW_SIZE, MIN_WINDOW_SIZE

Size = tuple[int, int]
DESKTOP_BARS_HEIGHT = 128  # maximum total height of the title bar, menu bar and task bar or dock
# Below this size text is illegible and lengths round to 0.
MIN_SURFACE_SIZE = (MIN_WINDOW_SIZE[0] // 2, MIN_WINDOW_SIZE[1] // 2)


@dataclass(frozen=True)
class WindowGeometry:
    size: Size
    minimum_size: Size
    is_maximized: bool


def get_desktop_scale() -> float:
    """Return the DPI scale on Windows (1.5 at 150%), or 1.0 on other systems, which scale windows themselves."""
    if sys.platform == "win32":
        user32 = ctypes.windll.user32
        if hasattr(user32, "GetDpiForSystem"):  # from Windows 10
            return float(user32.GetDpiForSystem() / 96)
    return 1.0


def compute_window_geometry(screen_size: Size, desktop_scale: float) -> WindowGeometry:
    """Return the initial window geometry for `screen_size` and `desktop_scale`.

    pygame does not report the usable desktop area, so the window is maximised if the screen may be too short.
    """
    width, height = (round(length * desktop_scale) for length in DEFAULT_WINDOW_SIZE)
    usable_height = screen_size[1] - round(DESKTOP_BARS_HEIGHT * desktop_scale)
    return WindowGeometry(
        size=(min(width, screen_size[0]), min(height, screen_size[1])),
        minimum_size=(min(MIN_WINDOW_SIZE[0], screen_size[0]), max(1, min(MIN_WINDOW_SIZE[1], usable_height))),
        is_maximized=height > usable_height,
    )


def clamp_surface_size(window_size: Size) -> Size:
    """Return `window_size`, raised to at least MIN_SURFACE_SIZE.

    A window manager may ignore the minimum size. The window then shows a corner of the surface.
    """
    return max(window_size[0], MIN_SURFACE_SIZE[0]), max(window_size[1], MIN_SURFACE_SIZE[1])
