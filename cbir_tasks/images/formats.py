"""Open a file with the Pillow plugin for its format."""

import io
from contextlib import suppress
from importlib import import_module

from PIL import Image, UnidentifiedImageError

# Naming the formats keeps Pillow from handing a mislabelled file to Ghostscript.
_PLUGINS = ("Jpeg", "Png", "Gif", "Bmp", "Ppm", "Tiff", "WebP", "Avif", "Jpeg2K")
_REGISTERED_AS = {"Jpeg2K": "JPEG2000"}


def open_image(data: bytes) -> Image.Image:
    """As `Image.open`, but without its limit on pixels.

    That limit refuses phone photos, and could only be raised for the whole process.
    """
    for name in _PLUGINS:
        import_module(f"PIL.{name}ImagePlugin")
        factory, accepts = Image.OPEN[_REGISTERED_AS.get(name, name.upper())]
        if accepts and accepts(data[:16]) is True:
            with suppress(SyntaxError):  # This is how a plugin says that a file is not for it.
                return factory(io.BytesIO(data), "")
    import pillow_heif

    if pillow_heif.is_supported(data):
        with suppress(SyntaxError):
            return pillow_heif.HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]
    raise UnidentifiedImageError
