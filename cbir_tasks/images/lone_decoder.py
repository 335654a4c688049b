"""A process that decodes one file unheard, under our own Pillow settings. It speaks in pickles."""

import pickle
import sys
import warnings

from PIL import Image

from ..errors import BadImageError
from .decoding import decode_here


def main() -> None:
    data, crop, max_pixels, zoom = pickle.load(sys.stdin.buffer)
    Image.MAX_IMAGE_PIXELS = (max_pixels + 1) // 2  # Pillow refuses from twice this number on.
    warnings.simplefilter("ignore")
    outcome: object
    try:
        outcome = decode_here(data, crop, max_pixels, zoom, muted=True)
    except Image.DecompressionBombError:
        outcome = BadImageError(f"over the limit of {max_pixels:,} pixels")
    except (BadImageError, MemoryError) as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    main()
