"""Which files count as images, by their names and sizes."""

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


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)
