"""Process-wide settings that the window needs, restored on exit where possible."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
DUMMY_AUDIO_DRIVER = "Dummy"  # SDL ignores case, so the capital distinguishes this from a user's value


@contextmanager
def use_sdl_environment() -> Iterator[None]:
    """Set the environment variables that SDL reads, and restore them on exit."""
    defaults = {
        "SDL_WINDOWS_DPI_AWARENESS": "permonitorv2",  # Windows ignores allow_high_dpi, and blurs
        "SDL_AUDIODRIVER": DUMMY_AUDIO_DRIVER,  # Gymnasium's rendering calls pygame.init(), which starts audio
    }
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        defaults["XDG_RUNTIME_DIR"] = "/"  # suppresses Wayland's own error message
    if sys.platform == "linux" and os.environ.get("DISPLAY") and not os.environ.get("WAYLAND_DISPLAY"):
        defaults["SDL_FRAMEBUFFER_ACCELERATION"] = "0"  # with no GPU, OpenGL takes half of each frame to show it
    overrides = {name: value for name, value in defaults.items() if name not in os.environ}
    overrides["SDL_VIDEO_X11_WMCLASS"] = "qscope"  # the window class by which the desktop identifies the window
    previous_values = {name: os.environ[name] for name in overrides if name in os.environ}
    os.environ.update(overrides)
    try:
        yield
    finally:
        for name in overrides:
            os.environ.pop(name, None)
        os.environ.update(previous_values)


@contextmanager
def use_low_latency_settings() -> Iterator[None]:
    """Configure malloc and the thread switch interval so that the window stays responsive during training.

    The glibc thresholds cannot be read, so they are not restored.
    """
    if platform.libc_ver()[0] == "glibc":  # glibc would retain freed tables per thread: over 100 MB on 16×16
        for option, size in ((M_MMAP_THRESHOLD, 4 << 20), (M_TRIM_THRESHOLD, 16 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(0.001)  # so that a busy thread releases the GIL within a frame
    try:
        yield
    finally:
        sys.setswitchinterval(previous_interval + 1e-9)  # the interval is truncated to microseconds
