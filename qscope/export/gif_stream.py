"""A GIF written one frame at a time. Pillow's own `save_all` would hold every frame in memory."""

from collections.abc import Iterable
from pathlib import Path

from PIL import GifImagePlugin, Image, ImageChops

from qscope.storage.files import atomic_write

Frame = tuple[Image.Image, int]  # an RGB image, and its duration in milliseconds
_TRAILER = b";"
_DO_NOT_DISPOSE = 1


def write_gif(path: Path, frames: Iterable[Frame]) -> None:
    """Write `frames` to `path`. Each frame stores only the bounding box that changed, with a local palette."""
    with atomic_write(path) as file:
        previous_image = None
        for image, duration_ms in frames:
            if previous_image is None:
                box = (0, 0, *image.size)
            else:
                box = ImageChops.difference(image, previous_image).getbbox() or (0, 0, 1, 1)
            patch = image.crop(box).quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
            if previous_image is None:
                file.writelines(GifImagePlugin.getheader(patch.copy(), info={"loop": 0})[0])
            options = {"duration": duration_ms, "disposal": _DO_NOT_DISPOSE, "include_color_table": True}
            data = GifImagePlugin.getdata(patch, box[:2], **options)
            file.writelines(data)
            data.clear()
            previous_image = image
        file.write(_TRAILER)
