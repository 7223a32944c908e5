"""Writing of a pygame surface as a PNG file."""

from pathlib import Path

import pygame
from PIL import Image  # unlike pygame, Pillow releases the GIL while it compresses

from qscope.storage.files import atomic_write


def write_png(path: Path, surface: pygame.Surface) -> None:
    """Write `surface` to the PNG file `path`."""
    with atomic_write(path) as file:
        Image.frombytes("RGB", surface.get_size(), pygame.image.tobytes(surface, "RGB")).save(file, "PNG")
