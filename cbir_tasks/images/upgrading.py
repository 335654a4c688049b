"""Tell whether a file's features, computed by the decoder of release 0.1.0, still hold."""

import numpy as np
from PIL import Image

from ..kernels.arrays import Pixels
from .decoding import working_image
from .deep import bit_depth
from .formats import is_tiff, open_with_pillow
from .tiff import is_unusually_planar


def decoded_as_before(data: bytes, pixels: Pixels) -> bool:
    """Whether that decoder gave these `pixels` too. It differs only for TIFFs and deep samples."""
    try:
        image = open_with_pillow(data)
        if image and not is_tiff(data) and bit_depth(image, data) <= 8:
            return True
        # The Pillow of that release misread these, so today's cannot tell what it saw.
        if is_tiff(data) and is_unusually_planar(data):
            return False
        return bool(image and np.array_equal(working_image(_in_eight_bits(image)).pixels, pixels))
    except Exception:  # Computing again is never wrong.
        return False


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """As that decoder scaled gray, by its largest sample. Of color, Pillow keeps the top 8 bits."""
    if image.mode[0] not in "IF":
        return image
    samples = np.asarray(image)
    if samples.dtype.kind == "f":
        gray = np.minimum(samples * (255.0 if samples.max() < 2 else 1.0) + 0.5, 255)
    else:
        gray = samples >> next(bits - 8 for bits in (8, 12, 16) if int(samples.max()) < 1 << bits)
    gray = np.where(samples == image.info.get("transparency"), 255, gray)
    scaled = Image.fromarray(gray.astype(np.uint8))
    scaled.info = {key: image.info[key] for key in image.info.keys() & {"icc_profile", "exif"}}
    return scaled
