"""Text rendering. Markup is not parsed, and unprintable characters are replaced."""

import re
import threading
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import pygame

from qscope.core.directories import ASSETS_DIRECTORY

FONTS = {
    False: ASSETS_DIRECTORY / "fonts" / "Inter-Regular.otf",
    True: ASSETS_DIRECTORY / "fonts" / "Inter-SemiBold.otf",
}
_FALLBACK_FONT_PATTERN = re.compile("[\u0530-\u1cff∇\u2c00-\U0010ffff]")
_HEBREW_PATTERN = re.compile("[\u0590-\u05ff]+(?: +[\u0590-\u05ff]+)*")
_font_lock = threading.Lock()  # exports draw on another thread


@cache
def _load_font(pixel_size: int, bold: bool, needs_fallback: bool) -> pygame.Font:
    pygame.font.init()
    # Matplotlib's DejaVu Sans covers Hebrew, Arabic and some emoji.
    if needs_fallback and (spec := find_spec("matplotlib")) and spec.origin:
        return pygame.Font(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", pixel_size)
    return pygame.Font(FONTS[bold], pixel_size)


def sanitize_text(text: str) -> str:
    """Return `text` with each unprintable character replaced by a space."""
    return text if text.isprintable() else "".join(character if character.isprintable() else " " for character in text)


@lru_cache(maxsize=8192)
def measure_text(text: str, pixel_size: int, bold: bool) -> int:
    """Return the width of `text` in pixels."""
    with _font_lock:
        return _load_font(pixel_size, bold, bool(_FALLBACK_FONT_PATTERN.search(text))).size(sanitize_text(text))[0]


@lru_cache(maxsize=4096)
def render_text(text: str, pixel_size: int, bold: bool, colour: str) -> pygame.Surface:
    """Render `text` on one line. The returned surface is cached and shared."""
    # Reverse Hebrew runs, since the font lays out glyphs from left to right.
    display_text = _HEBREW_PATTERN.sub(lambda match: match[0][::-1], sanitize_text(text))
    with _font_lock:
        font = _load_font(pixel_size, bold, bool(_FALLBACK_FONT_PATTERN.search(text)))
        return font.render(display_text if font.size(display_text)[0] else " ", True, colour)


@lru_cache(maxsize=2048)
def truncate_text(text: str, pixel_size: int, bold: bool, width: int) -> str:
    """Return `text`, shortened with an ellipsis if it exceeds `width` pixels."""
    if measure_text(text, pixel_size, bold) <= width:
        return text
    length = min(len(text), width * len(text) // measure_text(text, pixel_size, bold) + 4)
    while length and measure_text(text[:length] + "…", pixel_size, bold) > width:
        length -= 1
    return text[:length] + "…"


@lru_cache(maxsize=512)
def wrap_text(text: str, pixel_size: int, bold: bool, width: int) -> tuple[str, ...]:
    """Split `text` at whitespace into lines of at most `width` pixels. A longer word is not split."""
    lines: list[str] = []
    for word in text.split():
        if lines and measure_text(f"{lines[-1]} {word}", pixel_size, bold) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return tuple(lines)
