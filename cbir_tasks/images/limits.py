"""What counts as an image. Planning reads this without loading a decoder."""

# Part of every fingerprint: raise it whenever some file decodes to other pixels.
DECODER_VERSION = 1

MAX_PIXELS = 300_000_000
MAX_BYTES = 2 * 1024**3

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".webp"),
    *(".tif", ".tiff", ".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"),
)


def too_large(size: int) -> str | None:
    """The reason to refuse a file of this many bytes, if there is one."""
    if size > MAX_BYTES:
        return f"{size:,} bytes is over the limit of {MAX_BYTES:,}"
    return None
