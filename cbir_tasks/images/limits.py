"""What the decoder accepts. Planning reads this without loading a decoder."""

from ..errors import BadImageError

# Raise it when a file decodes to other pixels or tells more of itself. A store then reads each
# file again, and `upgrading` says which features are to be computed anew.
DECODER_VERSION = 2

MAX_PIXELS = 300_000_000
SHORT_SIDE, LONG_SIDE = 256, 384
"""A working image is halved for as long as its sides stay this long."""


def check_pixels(width: int, height: int, most: int) -> None:
    if width * height > most:
        raise BadImageError(f"over the limit of {most:,} pixels")


def room(width: float, height: float) -> float:
    """How many times a picture's sides exceed those that a working image needs."""
    return min(min(width, height) / SHORT_SIDE, max(width, height) / LONG_SIDE)
