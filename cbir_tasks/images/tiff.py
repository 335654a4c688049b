"""TIFFs, through tifffile, which knows all their layouts. Pillow misreads many."""

import io
import math
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ..errors import BadImageError
from ..kernels.arrays import Array
from .limits import check_pixels
from .metadata import read_tags
from .quiet import quiet_logs
from .ranges import Range
from .samples import Samples

_MOST_BYTES = 8
"""For each pixel of the limit on pixels. More would be many bands of a large picture."""
_ORDINARY = (
    *(PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE),
    PHOTOMETRIC.SEPARATED,
)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_NO_DATA, _LAYERS, _DNG_VERSION = 42113, 37724, 50706


def may_be_raw(data: bytes) -> bool:
    """Most RAW files are TIFFs whose first picture is only a preview, or is none at all."""
    with quiet_logs(), suppress(Exception), tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if _DNG_VERSION in page.tags or data[8:10] == b"CR":
            return True
        odd = page.is_reduced or page.subifds or page.photometric == PHOTOMETRIC.CFA
        return bool("Make" in page.tags and (odd or not page.imagewidth))
    return False


def read_tiff(data: bytes, max_pixels: int) -> Samples | None:
    """The first page, or None for the few kinds that only Pillow reads."""
    with quiet_logs() as complaints, tifffile.TiffFile(io.BytesIO(data)) as file:
        if not file.pages:
            raise BadImageError("truncated or corrupt: the TIFF has no page")
        page = file.pages.first
        check_pixels(page.imagewidth, page.imagelength, max_pixels)
        if page.dtype is None or page.dtype.kind == "c":
            raise BadImageError("a TIFF whose samples are no real numbers of one kind")
        if page.nbytes > _MOST_BYTES * max_pixels:
            raise BadImageError(f"over the limit of {_MOST_BYTES * max_pixels:,} decoded bytes")
        if not _is_known(page):
            return None
        if _ends_early(page, data):
            raise BadImageError("truncated: the file ends before the picture does")
        samples = _samples(file, page, data)
        if any(complaint.endswith("samples) padded") for complaint in complaints):
            raise BadImageError("corrupt: a strip or a tile of the TIFF lacks pixels")
        return samples


def _ends_early(page: Any, data: bytes) -> bool:
    """Some writers count too many bytes for their last strip, so a short one may be whole."""
    spans = zip(page.dataoffsets, page.databytecounts, strict=False)
    if not (starts := [start for start, size in spans if start + size > len(data)]):
        return False
    if max(starts) >= len(data):
        return True
    if page.compression in _JPEG:
        return data.find(b"\xff\xd9", max(starts)) < 0
    with suppress(Exception):  # What tifffile makes up shows when it is filled in two ways.
        first, second = (page.asarray(fillvalue=fill, maxworkers=1) for fill in (0, 1))
        return not np.array_equal(first, second, equal_nan=True)
    return True


def is_unusually_planar(data: bytes) -> bool:
    """Whether its bands lie apart, and are not just red, green and blue in 8 bits."""
    with quiet_logs(), tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        return page.shaped[0] > 1 and (page.shaped[0], page.bitspersample) != (3, 8)


def _is_known(page: Any) -> bool:
    if page.compression == COMPRESSION.OJPEG or page.compression not in tifffile.TIFF.DECOMPRESSORS:
        return False
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression in _JPEG or not page.is_subsampled
    return page.photometric in _ORDINARY


def _planes(page: Any, data: bytes) -> Array:
    """The axes are planes, rows, columns and interleaved bands. One of the outer is single."""
    plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and page.imagedepth == 1
    if page.compression == COMPRESSION.LZW and plain and page.bitspersample in (8, 16):
        # libtiff unpacks these up to twice as fast, but is stricter.
        with suppress(imagecodecs.TiffError, ValueError):
            return np.asarray(imagecodecs.tiff_decode(data)).reshape(page.shaped)[:, 0]
    return np.asarray(page.asarray(squeeze=False, maxworkers=1)[:, 0])


def _samples(file: Any, page: Any, data: bytes) -> Samples:
    planes = _planes(page, data)
    values = planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0)
    values = values.view(np.uint8) if values.dtype == bool else values
    extras = enumerate(page.extrasamples, values.shape[2] - len(page.extrasamples))
    alphas = {band: kind for band, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED and band > 0}
    alpha = min(alphas, default=None)
    mode, bands = _mode(page, values.shape[2] if alpha is None else alpha)
    bits = int(np.max(page.bitspersample))
    unseen = {
        "several pages or frames": file.pages.is_multipage,
        "more than 8 bits": bits > 8,
        "more bands or layers": values.shape[2] > bands + len(alphas) or _LAYERS in page.tags,
    }
    return Samples(
        values[..., :bands],
        mode,
        alpha=None if alpha is None else values[..., alpha],
        premultiplied=alphas.get(alpha or 0) == EXTRASAMPLE.ASSOCALPHA,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=_no_data(page),
        palette=_palette(page.colormap) if mode == "P" else None,
        given_range=Range(0, 2**bits - 1) if bits < 8 and mode != "P" else None,
        format="TIFF",
        info={
            "tags": read_tags(data),
            "icc_profile": page.iccprofile,
            "unseen": next((words for words, holds in unseen.items() if holds), ""),
            "lossy": page.compression in (*_JPEG, COMPRESSION.WEBP, COMPRESSION.JPEGXL),
        },
    )


def _mode(page: Any, bands: int) -> tuple[str, int]:
    """Pillow's name for the colors, and how many of the bands they take."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        return "P", 1
    if page.photometric == PHOTOMETRIC.SEPARATED and bands >= 4:
        return "CMYK", 4
    if bands < 3:
        return "L", 1
    unconverted = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG
    return "YCbCr" if unconverted else "RGB", 3


def _palette(colors: Any) -> Any:
    """Its entries should have 16 bits, but some writers give them 8."""
    return (colors.T >> (8 if colors.max() > 255 else 0)).astype(np.uint8)


def _no_data(page: Any) -> float | None:
    with suppress(ValueError):
        value = float(str(page.tags.valueof(_NO_DATA)).replace(",", "."))
        return None if math.isnan(value) else value
    return None
